"""Time published densities from their declaration to their first fit, each in a new process.

python scripts/declarations.py               ten of them
python scripts/declarations.py rice borel    any of those in tests/published.py

Each process finds only the shared runtime in its cache. `import` is the time to load symlik and SymPy beforehand.
"""

import argparse
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TEN = """lindley dagum generalized_beta_2 exponentiated_weibull rice generalized_normal johnson_unbounded wrapped_cauchy
borel consul_jain"""
ROWS = 1000


def published() -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).resolve().parent.parent / "tests" / "published.py"))["PUBLISHED"]


def simulate(folder: Path, names: list[str]) -> None:
    """Draw each sample, since a timed process must not meet its family beforehand."""
    import symlik as sl

    densities = published()
    for name in names:
        density, at = densities[name]
        (folder / f"{name}.json").write_text(json.dumps(sl.family(density).sample(ROWS, rng=1, **at).tolist()))


def compile_runtime() -> None:
    """Fit with and without sufficient statistics, by families whose kernels no other shares."""
    import symlik as sl

    for name in ("gamma", "weibull"):
        sl.fit(name, [1 + row % 17 for row in range(ROWS)])


def measure(folder: Path, name: str) -> None:
    y = json.loads((folder / f"{name}.json").read_text())
    begun = time.perf_counter()
    import sympy

    import symlik as sl

    (density, at), declare, fit = published()[name], sl.family, sl.fit
    imported = time.perf_counter()
    family = declare(density)
    declared = time.perf_counter()
    estimates = fit(family, y, **{each: at[each] for each in family.code.known}).params
    fitted = time.perf_counter()
    information = family.derive().fisher
    entries = [information[i, j] for i in range(len(estimates)) for j in range(i + 1)]
    closed = sum(not entry.has(sympy.Integral, sympy.Sum) for entry in entries)
    seconds = (imported - begun, declared - imported, fitted - declared, fitted - imported)
    print(f"| {name} | {closed} of {len(entries)} | " + " | ".join(f"{each:.2f}" for each in seconds) + " |")


def run(cache: Path, call: str) -> None:
    """Make one of the calls above in a new process that uses this cache."""
    script = f"import runpy; from pathlib import Path; globals().update(runpy.run_path({__file__!r})); {call}"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"SYMLIK_CACHE": str(cache)}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=TEN.split())
    names = parser.parse_args().names
    if unknown := set(names) - set(published()):
        parser.error(f"tests/published.py has no {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        simulate(folder, names)
        run(folder / "runtime", "compile_runtime()")
        print("| Density | Information entries closed | Import, s | Declaration, s | First fit, s | Both, s |")
        print("|---|---|---|---|---|---|", flush=True)
        for name in names:
            shutil.copytree(folder / "runtime", folder / name)
            run(folder / name, f"measure(Path({temporary!r}), {name!r})")


if __name__ == "__main__":
    main()
