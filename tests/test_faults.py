"""Threads, processes, damaged caches and interrupts."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sympy import exp

import symlik as sl
from symlik.numerics import cache

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
SAMPLE = "import symlik as sl; print(sl.fit('rayleigh', [1.0, 2.0, 4.0]).params['sigma'] ** 2)"


@sl.family
def lindley(y: sl.NonNegative, theta: sl.Positive):
    return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)


def regression(seed=0, n=150_000):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 5))])
    fit = sl.fit("poisson", rng.poisson(np.exp(x[:, 1] / 3)), mu=x)
    return [*fit.params, *fit.se, fit.loglik]


def start(code, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment, **pipes)


def printed(process):
    out, errors = process.communicate(timeout=600)
    assert (process.returncode, errors) == (0, "")
    return float(out)


@pytest.fixture
def partly_cold(tmp_path):
    """A cache with the shared runtime, which is slow to compile, and with no family's kernels."""
    sl.fit("rayleigh", [1.0, 2.0, 4.0])
    shutil.copytree(cache.folder(), tmp_path / "cache", ignore=shutil.ignore_patterns("_*", "module-*", "*.draft"))
    return tmp_path / "cache"


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    found = []
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("SYMLIK_THREADS", threads)
        found.append(regression())
    assert found[0] == found[1] == found[2]


def test_many_threads_fit_at_once():
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(regression, range(12)))
    assert together == [regression(seed) for seed in range(12)]


def test_threads_and_processes_share_a_cold_cache(partly_cold):
    code = """
from concurrent.futures import ThreadPoolExecutor
import symlik as sl
from sympy import exp

def fit(_):
    @sl.family
    def waiting(y: sl.Positive, mean: sl.Positive):
        return exp(-y / mean) / mean
    return waiting.fit([1.0, 2.0, 6.0]).params["mean"] + sl.fit("rayleigh", [1.0, 2.0, 4.0]).params["sigma"] ** 2

(only,) = set(ThreadPoolExecutor(4).map(fit, range(4)))
print(only)
"""
    processes = [start(code, SYMLIK_CACHE=str(partly_cold)) for _ in range(3)]
    assert [printed(process) for process in processes] == pytest.approx([6.5] * 3)
    assert not list(partly_cold.glob("*.draft"))


def test_damaged_cache_files_are_written_again(partly_cold):
    before = set(partly_cold.iterdir())
    printed(start(SAMPLE, SYMLIK_CACHE=str(partly_cold)))
    sizes = {entry: entry.stat().st_size for entry in set(partly_cold.iterdir()) - before}
    assert len(sizes) > 2
    for place, (entry, size) in enumerate(sizes.items()):
        entry.write_bytes(entry.read_bytes()[: size * place // len(sizes)])
    assert printed(start(SAMPLE, SYMLIK_CACHE=str(partly_cold))) == pytest.approx(3.5)
    assert all(cache.unsealed(entry.read_bytes()) for entry in sizes)


def test_nothing_needs_to_be_writable(tmp_path):
    # A file where the folder should be stops even the superuser.
    (tmp_path / "home").touch()
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "SYMLIK_CACHE"], str(tmp_path / "home"))
    assert printed(start(SAMPLE, PYTHONDONTWRITEBYTECODE="1", **home)) == pytest.approx(3.5)


def test_an_edited_helper_reaches_its_compiled_callers(tmp_path):
    (tmp_path / "caller.py").write_text(
        "from helper import factor\nfrom symlik.numerics.jit import compiled\n"
        "@compiled\ndef scaled(x):\n    return factor() * x\n"
    )
    environment = {"PYTHONPATH": str(tmp_path), "SYMLIK_CACHE": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    for value in (2, 3):
        source = f"from symlik.numerics.jit import inlined\n@inlined\ndef factor():\n    return {value}\n"
        (tmp_path / "helper.py").write_text(source)
        assert printed(start("from caller import scaled; print(scaled(1.5))", **environment)) == 1.5 * value


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_a_fit_fits(monkeypatch):
    monkeypatch.setenv("SYMLIK_THREADS", "2")
    here = regression()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(regression, [0, 0]).get(120) == [here, here]


def test_joblib_carries_a_declared_family_and_its_fits(rng):
    samples = rng.gamma(2, size=(2, 40))
    fits = joblib.Parallel(2)(joblib.delayed(lindley.fit)(y) for y in samples)
    for fit, y in zip(fits, samples, strict=True):
        assert fit.confint().equals(lindley.fit(y).confint())


@posix
@pytest.mark.parametrize(
    "work",
    [
        "sl.fit('gamma', y[:n], censored=y[:n] > 2, mu=np.c_[np.ones(n), y[::-1][:n]], shape=y[1:n + 1, None])",
        "sl.fit_many('gamma', np.broadcast_to(y[:200], (2 * n, 200)))",
    ],
)
def test_an_interrupt_stops_a_long_fit_midway(work):
    code = f"""
import signal, numpy as np, symlik as sl
signal.signal(signal.SIGINT, signal.default_int_handler)
y = np.random.default_rng(0).gamma(2, size=4_000_001)
for n in (200, 4_000_000):
    print("starting", flush=True)
    {work}
"""
    process = start(code)
    assert [process.stdout.readline() for _ in range(2)] == ["starting\n"] * 2
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert errors.endswith("KeyboardInterrupt\n")
    assert f"symlik{os.sep}" in errors
