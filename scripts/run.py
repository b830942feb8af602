"""Run a task in the checkout's own environment, `.venv`, which is set up on first use. It needs only Python 3.11+.

python scripts/run.py example          declare a family and fit it to real data
python scripts/run.py test [ARGS]      the tests; ARGS go to pytest
python scripts/run.py lint             ruff, mypy, and whether generated/ is up to date
python scripts/run.py package          install the wheel, and a git URL, in empty environments and fit there
python scripts/run.py benchmark [ARGS] time symlik beside its peers
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".venv"
EXTRAS = ".[plot,dask,sklearn]"
ELSEWHERE = """
import sys
from symlik.generated import gamma
print(gamma.fit([1.2, 3.4, 2.2, 5.1]))
assert "sympy" not in sys.modules and "jinja2" not in sys.modules and "site-packages" in gamma.__file__

import symlik as sl
from sympy import exp

@sl.family
def lindley(y: sl.NonNegative, theta: sl.Positive):
    return theta**2 / (1 + theta) * (1 + y) * exp(-theta * y)

print(lindley.fit([1.2, 3.4, 2.2, 5.1]))
"""


def program(environment: Path, name: str = "python") -> Path:
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def call(*command: str | Path, folder: str | Path = ROOT) -> None:
    """Run a command, and stop if it fails."""
    if status := subprocess.call(command, cwd=folder):
        sys.exit(status)


def python(*arguments: str | Path) -> None:
    call(program(HOME), *arguments)


def install(target: str, *groups: str) -> None:
    """Install the checkout with some dependency groups, unless that was done since pyproject.toml last changed."""
    settings = (ROOT / "pyproject.toml").read_text("utf-8")
    stamp = HOME / f"installed-{'-'.join(groups)}"
    if stamp.exists() and stamp.read_text("utf-8") == settings:
        return
    print(f"Setting up {HOME} ...", flush=True)
    if not HOME.exists():
        venv.create(HOME)
    if not list(program(HOME).parent.glob("uv*")):
        subprocess.run([program(HOME), "-m", "ensurepip"], capture_output=True, check=True)
        python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
    wanted = [name for group in groups for name in tomllib.loads(settings)["dependency-groups"][group]]
    python("-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", HOME, "-e", target, *wanted)
    stamp.write_text(settings, "utf-8")


def example() -> None:
    install(".")
    python("scripts/example.py")


def test(*arguments: str) -> None:
    install(EXTRAS, "dev")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the test processes already fill the cores
    python("-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "loadfile", *arguments)


def lint() -> None:
    install(EXTRAS, "dev")
    python("-m", "ruff", "check")
    python("-m", "ruff", "format", "--check")
    python("-m", "mypy")
    python("scripts/regenerate.py", "--check")


def package() -> None:
    install(".")
    with tempfile.TemporaryDirectory() as folder:
        python("-m", "uv", "build", "--quiet", "--out-dir", folder)
        for place, source in enumerate([*map(str, Path(folder).glob("*.whl")), f"git+{ROOT.as_uri()}"]):
            empty = Path(folder) / f"environment{place}"
            venv.create(empty)
            python("-m", "uv", "pip", "install", "--quiet", "--python", empty, source)
            call(program(empty), "-c", ELSEWHERE, folder=folder)
            call(program(empty, "symlik"), "fit", "weibull", "days", ROOT / "docs/examples/strikes.csv", folder=folder)


def benchmark(*arguments: str) -> None:
    install(EXTRAS, "benchmark")
    python("scripts/benchmark.py", *arguments)


if __name__ == "__main__":
    tasks: dict[str, Callable[..., None]] = {task.__name__: task for task in (example, test, lint, package, benchmark)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks or sys.version_info < (3, 11):
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
