"""Fit a logistic regression to simulated Parquet files that are larger than the workers' memory.

python scripts/scale.py                    50 million rows by 10, on two workers of 1 GB each
python scripts/scale.py --rows 5000000     a tenth of that
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import symlik as sl
from symlik.model.plan import EXACT

COLUMNS = [f"x{j}" for j in range(10)]
TRUTH = np.linspace(-0.5, 0.5, 11)  # the intercept, then the slopes
FORMULA = f"y ~ {' + '.join(COLUMNS)}"
ROWS_PER_FILE = 500_000


def write_file(number: int, folder: Path, rows: int) -> None:
    rng = np.random.default_rng(number)
    x = rng.normal(size=(min(ROWS_PER_FILE, rows - number * ROWS_PER_FILE), len(COLUMNS)))
    y = rng.logistic(size=len(x)) < TRUTH[0] + x @ TRUTH[1:]
    frame = pd.DataFrame(x, columns=COLUMNS).assign(y=y.astype(np.int8))
    frame.to_parquet(folder / f"part.{number:05}.parquet", index=False, use_dictionary=False)


def peak_memory() -> float:
    """This process's greatest resident size so far, in MB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def loopback_bytes() -> int:
    return sum(each.bytes_sent for name, each in psutil.net_io_counters(pernic=True).items() if name.startswith("lo"))


def write_files(folder: Path, rows: int) -> None:
    files = -(-rows // ROWS_PER_FILE)
    with ProcessPoolExecutor() as pool:  # so that the peaks of memory are those of the fit
        list(pool.map(partial(write_file, folder=folder, rows=rows), range(files)))
    size = sum(file.stat().st_size for file in folder.iterdir()) / 1e9
    print(f"data               {rows:,} rows by {len(COLUMNS)}, in {files} Parquet files of {size:.2f} GB in all")


def measure(client: Client, folder: Path) -> None:
    data, workers = dd.read_parquet(folder), client.run(lambda: psutil.Process().pid)
    sl.fit("bernoulli", FORMULA, data.partitions[: len(workers)])  # compiles, and starts each worker's imports

    began = time.perf_counter()
    fit = sl.fit("bernoulli", FORMULA, data)
    print(f"fit                {time.perf_counter() - began:.1f} s, {fit.iterations} iterations on all the rows")
    print(f"error              at most {np.max(abs(fit.params - TRUTH) / fit.se):.2f} standard errors from the truth")

    estimate = fit._fitted.estimate
    began, sent = time.perf_counter(), loopback_bytes()
    sums = estimate.likelihood.sums(estimate.theta, EXACT)
    print(f"one iteration      {time.perf_counter() - began:.1f} s, reading the files again")
    print(f"  sent             {loopback_bytes() - sent:,} bytes on the loopback interface, scheduling included")
    print(f"  of which sums    at most {sums.nbytes:,} bytes for each of {data.npartitions} partitions")
    peaks = ", ".join(f"{peak:.0f} MB" for peak in client.run(peak_memory).values())
    print(f"peak memory        workers {peaks}; this process, with the scheduler, {peak_memory():.0f} MB")
    if client.run(lambda: psutil.Process().pid) != workers:
        print("A worker was restarted during the fit, so its peak is understated.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1GB", help="each worker's limit")
    parser.add_argument("--folder", type=Path, help="where to put the files, which take 80 bytes a row, for the run")
    options = parser.parse_args()
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "env": {"SYMLIK_THREADS": "1"}}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        write_files(Path(folder), options.rows)
        print(f"cluster            {options.workers} workers, each of one thread and {options.memory}")
        cluster = LocalCluster(n_workers=options.workers, memory_limit=options.memory, **settings)
        with cluster, Client(cluster) as client:
            measure(client, Path(folder))


if __name__ == "__main__":
    main()
