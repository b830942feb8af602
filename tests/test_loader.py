"""Generated modules: staleness, links, the cache, and travel between processes."""

import math
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import special, stats

import symlik as sl
from symlik import loader
from symlik.emit import files
from symlik.generated import bernoulli, gamma
from symlik.loader import catalogue_names, curve_code, relinked, resolve
from symlik.numerics.modules import from_source

ROOT = Path(__file__).parent.parent
CAUCHIT = sl.Link("cauchit", lambda p: sympy.tan(sympy.pi * (p - 0.5)), lambda eta: 0.5 + sympy.atan(eta) / sympy.pi)


def python(*arguments, **variables):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_generated_files_are_not_stale():
    assert "Up to date" in python(ROOT / "scripts" / "regenerate.py", "--check", PYTHONHASHSEED="random")


def test_a_family_is_found_by_name_module_or_itself():
    assert resolve("gamma") is resolve(gamma) is resolve(gamma.family)
    assert len(catalogue_names()) == 42
    with pytest.raises(sl.DataError, match="Did you mean 'weibull'"):
        resolve("Weibul")
    with pytest.raises(sl.DataError, match="catalogue name"):
        resolve(stats.gamma)


@pytest.mark.parametrize(
    ("link", "inverse", "predictors"),
    [
        ("probit", special.ndtr, sl.Interval()),
        ("cloglog", lambda eta: -math.expm1(-math.exp(eta)), sl.Interval()),
        ("log", math.exp, sl.Interval(high=0)),
        ("identity", lambda eta: eta, sl.Interval(0, 1)),
        ("inverse", lambda eta: 1 / eta, sl.Interval(1)),
        ("sqrt", lambda eta: eta**2, sl.Interval(0, 1)),
        (CAUCHIT, stats.cauchy.cdf, sl.Interval()),
    ],
)
def test_links(link, inverse, predictors):
    code = relinked(bernoulli.code, {"p": link})
    (eta,) = code.link(0.3)
    step = 1e-4
    below, here, above = (inverse(eta + side * step) for side in (-1, 0, 1))
    expected = [0.3, (above - below) / (2 * step), (above - 2 * here + below) / step**2]
    assert here == pytest.approx(0.3, rel=1e-14)
    assert code.inverse_link(eta) == pytest.approx(expected, abs=1e-7)
    assert code.density([0, 1], eta)[0] + code.constant([0, 1])[0] == pytest.approx(-np.log([0.7, 0.3]))
    assert code.parameters[0].predictors == predictors
    for outside in filter(math.isfinite, [predictors.low - 0.1, predictors.high + 0.1]):
        assert code.density([0, 1], outside)[0].tolist() == [math.inf, math.inf]


def test_a_link_may_reach_only_part_of_the_domain():
    guessing = sl.Link("guessing", lambda p: sympy.log((p - 0.5) / (1 - p)), lambda eta: 1 - 0.5 / (1 + sympy.exp(eta)))
    trials = {"x": [0, 1], "right": [60, 90]}
    fit = sl.fit("binomial", "right ~ x", trials, n=100, links={"p": guessing})
    assert fit.params.tolist() == pytest.approx([math.log(0.25), math.log(16)])


def test_a_probability_of_one_is_allowed_where_the_data_agree():
    code = relinked(bernoulli.code, {"p": "log"})
    assert code.density([1, 0, 1], [0, 0, 1e-9])[0].tolist() == [0, math.inf, math.inf]
    assert code.density(1, 0).tolist() == [0, -1, 0]


def test_the_same_links_give_the_same_code():
    assert relinked(gamma.code, {"mu": "log"}) is gamma.code
    assert relinked(bernoulli.code, {"p": "probit"}).link.function.__module__.startswith("symlik.generated.")
    for links, cause in [
        ({"m": "log"}, "Unknown parameter"),
        ({"mu": "logg"}, "'log'"),
        ("log", "maps"),
        ({"mu": 1}, "Link"),
    ]:
        with pytest.raises(sl.DataError, match=cause):
            relinked(gamma.code, links)


def test_impossible_data_have_an_infinite_constant():
    assert resolve("binomial").code.constant([3, 4], 3)[0, 1] == math.inf
    assert resolve("zero_truncated_poisson").code.constant([0, 1])[0, 0] == math.inf


def test_another_process_uses_the_cache_and_pickles_without_sympy(tmp_path):
    linked, curve = relinked(gamma.code, {"mu": "inverse"}), curve_code("a*x**2", {"a": sl.Interval()})
    (tmp_path / "codes").write_bytes(pickle.dumps((gamma.code, linked, curve)))
    script = """
import pathlib, pickle, sys
import symlik as sl
from symlik.generated import gamma
from symlik.loader import curve_code, relinked
codes = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
assert codes == (gamma.code, relinked(gamma.code, {"mu": "inverse"}), curve_code("a*x**2", {"a": sl.Interval()}))
print(codes[2].curve(3, 2).tolist(), {"sympy", "jinja2"} & set(sys.modules))
"""
    assert python("-c", script, tmp_path / "codes") == "[18.0, 9.0] set()\n"


def test_a_damaged_stale_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMLIK_CACHE", str(tmp_path))
    derived = []

    def load(key="key"):
        return loader._cached(key, lambda: derived.append(key) or "code = 7")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(load, ["key"] * 8)) == [7] * 8
    assert len(derived) == 1
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"8")
    assert (load(), len(derived)) == (7, 2)
    monkeypatch.setattr(loader, "_toolchain", lambda: "after an upgrade")
    assert (load(), len(derived)) == (7, 3)
    monkeypatch.setenv("SYMLIK_CACHE", str(entry / "not a folder"))
    assert load() == 7


def test_an_edited_declaration_gets_new_kernels():
    def declared(power):
        @sl.family
        def edited(y: sl.Positive, a: sl.Positive):
            return a**power * sympy.exp(-(a**power) * y)

        return edited

    assert [declared(power).nll([1.0], a=2)[0] for power in (1, 2)] == pytest.approx([2 - math.log(2), 4 - math.log(4)])


def test_a_module_for_another_contract_is_refused():
    source = Path(gamma.__file__).read_text().replace("require_version(1,", "require_version(0,")
    with pytest.raises(ImportError, match=r"python scripts/regenerate\.py gamma"):
        from_source(source)


def test_written_families_import_and_nothing_else_is_overwritten(tmp_path):
    wanted = files.family_files([sl.shifted("poisson", by=2).code], tmp_path, "mine.py", "symlik generate mine.py")
    (path,) = wanted
    assert "+++" in files.difference(wanted)
    assert (files.write(wanted), files.write(wanted), files.difference(wanted)) == ([path], [], "")
    script = "import sys, shifted_poisson as f; print(f.nll([2], mu=3).round(9), 'sympy' in sys.modules)"
    assert python("-c", script, PYTHONPATH=str(tmp_path)) == "[3.] False\n"
    path.write_text("mine = 1\n")
    with pytest.raises(sl.DataError, match="will not overwrite"):
        files.write(wanted)
    assert path.read_text() == "mine = 1\n"
