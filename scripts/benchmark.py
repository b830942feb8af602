"""Time symlik beside its peers, and print a Markdown table of the ratios.

A ratio is to the fastest peer whose estimates are within a hundredth of a standard error of symlik's. Each time is the
least of several calls after a first one, so compilation is left out; a peer gets the better of one and all threads.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NamedTuple

# These would slow the peers' BLAS.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
from threadpoolctl import threadpool_limits
from workloads import ROWS, Draw

PEERS = ("numba", "numpy", "scipy", "scikit-learn", "statsmodels", "glum", "lifelines", "lmfit", "iminuit", "jax")
SCRIPT = "import numpy as np; x = np.c_[np.ones(500), np.arange(500) / 500]; y = np.arange(500) % 4; "
STARTS = {
    "symlik": SCRIPT + "import symlik as sl; sl.fit('poisson', y, mu=x).params",
    "statsmodels": SCRIPT + "import statsmodels.api as sm; sm.Poisson(y, x).fit(disp=0).params",
}


class Row(NamedTuple):
    title: str
    goal: float
    ours: float
    peer: str
    theirs: float
    floor: float = np.nan
    our_memory: float = np.nan
    their_memory: float = np.nan
    newton: float = np.nan  # the fastest peer's time, leaving out L-BFGS, which gives no Hessian

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        times = [
            f"{1e3 * seconds:.3g}" if seconds < 1 else f"{1e3 * seconds:.0f}"
            for seconds in (self.ours, self.theirs, self.floor)
        ]
        without = f" ({self.newton / self.ours:.1f})" if self.newton > self.theirs else ""
        cells = [self.title, f"**{self.ratio:.1f}**{without}", f"{self.goal:g}", times[0], self.peer, *times[1:]]
        cells += [f"{size / 1e6:.1f}" for size in (self.our_memory, self.their_memory)]
        return f"| {' | '.join('' if cell == 'nan' else cell for cell in cells)} |"


def least_time(call: Callable[[], Any], seconds: float = 1.0, at_least: int = 3) -> float:
    time.sleep(0.2)  # the last caller's BLAS threads may still be spinning
    times: list[float] = []
    while len(times) < at_least or sum(times) < seconds:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_memory(call: Callable[[], Any]) -> float:
    """The most that Python and NumPy hold during a call, beyond what they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def agrees(theirs: Any, ours: Any, se: Any) -> bool:
    theirs, ours, se = (np.asarray(values, dtype=float) for values in (theirs, ours, se))
    errors = abs(theirs - ours[: len(theirs)]) / (se if se.ndim == ours.ndim else se[:, None])[: len(theirs)]
    return bool(errors.max() < 0.01)


def measure(key: str, draw: Draw, verbose: bool) -> Row:
    title, goal, make = ROWS[key]
    work = make(draw)

    def ours() -> Any:
        return work.answer(work.ours())

    answer, se = ours(), work.ours().se
    rough: dict[tuple[str, int | None], float] = {}
    for name, peer in work.peers.items():
        if name.partition(", tol")[0] in {known.partition(", tol")[0] for known, _ in rough}:
            continue
        if not agrees(peer(), answer, se):
            print(f"  {name} stops short of the optimum" * verbose, end="\n" * verbose, file=sys.stderr)
            continue
        for threads in (1, None):
            with threadpool_limits(threads):
                rough[name, threads] = least_time(peer, 0.2, 1)
            print(
                f"  {name}, {threads or 'all'}: {rough[name, threads]:.4f} s" * verbose,
                end="\n" * verbose,
                file=sys.stderr,
            )
    if not rough:
        raise SystemExit(f"{title}: no peer reaches the same optimum.")
    name, threads = min(rough, key=rough.__getitem__)
    with threadpool_limits(threads):
        theirs = min(rough[name, threads], least_time(work.peers[name]))
    newton = min(seconds for (peer, _), seconds in rough.items() if "lbfgs" not in peer) if "lbfgs" in name else theirs
    floor = least_time(lambda: [values.max() for values in work.data], 0.1)
    memory = peak_memory(ours), np.nan if "jax" in name else peak_memory(work.peers[name])
    return Row(title, goal, least_time(ours), name.partition(", tol")[0], theirs, floor, *memory, newton)


def new_process() -> Row:
    ours, theirs = (
        least_time(lambda code=code: subprocess.check_call([sys.executable, "-c", code]), at_least=6)  # type: ignore[misc]
        for code in STARTS.values()
    )
    return Row("A new process that imports and fits", 1, ours, "statsmodels", theirs)


def chart(rows: list[Row], path: str) -> None:
    import matplotlib.pyplot as plt

    rows = sorted((row for row in rows if row.goal > 1), key=lambda row: row.ratio)
    figure, axes = plt.subplots(figsize=(8.5, 0.34 * len(rows) + 0.9), layout="constrained")
    bars = axes.barh([row.title for row in rows], [row.ratio - 1 for row in rows], 0.65, left=1, color="#2a6f97")
    axes.bar_label(
        bars,
        [f"{row.ratio:.{row.ratio < 10:d}f}x {row.peer.split()[-1 if 'jax' in row.peer else 0]}" for row in rows],
        padding=4,
    )
    axes.set(xscale="log", xlim=(1, 5 * rows[-1].ratio), xlabel="times faster than the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(ROWS)}, process")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--awkward", action="store_true", help="correlated, uncentred, sorted, column-major data")
    parser.add_argument("--chart", metavar="FILE")
    parser.add_argument("--verbose", action="store_true", help="show every peer's time")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}", end=", ")
    print(", ".join(f"{name} {version(name)}" for name in PEERS), end="\n\n")
    print("| Workload | Ratio | Goal | symlik, ms | Fastest peer | Peer, ms | One read, ms | symlik, MB | Peer, MB |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|")
    rows = []
    for key in options.rows or [*ROWS, "process"]:
        draw = Draw(options.seed, options.scale, options.awkward)
        rows.append(new_process() if key == "process" else measure(key, draw, options.verbose))
        print(rows[-1], flush=True)
    if options.chart:
        chart(rows, options.chart)


if __name__ == "__main__":
    main()
