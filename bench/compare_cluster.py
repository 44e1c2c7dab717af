"""Compare fits on Dask partitions with local fits, and measure one on data larger than memory.

Memory is read from /proc, and traffic from the loopback interface, so that part needs Linux and an
otherwise quiet machine. It writes about 2 GB to a temporary folder, and the workers twice as much.
"""

import logging
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from benchmarks.real_data import read_frame
from command import make_parser
from distributed import Client, LocalCluster
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from timing import peak_bytes, print_header, print_row

import rforest
import rforest.dask

PARTITION_COUNTS = (4, 16, 64)
REAL_SETS = {"california_housing": "r2", "covertype": "accuracy", "kdd04_bio": "average_precision"}
MOST_ROWS = 150_000

N_WORKERS, WORKER_MEGABYTES = 2, 700
N_COLUMNS, ROWS_PER_FILE, FEWEST_FILES = 200, 15_000, 8  # a file is a partition of 24 MB


def data_sets(folder: Path | None) -> Iterator[tuple[str, str, NDArray, NDArray]]:
    if folder is None:
        yield "friedman", "r2", *make_friedman1(20_000, noise=1, random_state=0)
        rare = make_classification(50_000, n_informative=6, weights=[0.98], random_state=0)
        yield "rare class", "average_precision", *rare
        return
    for name, scoring in REAL_SETS.items():
        frame = read_frame(folder, name)
        frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
        yield name, scoring, frame.iloc[:, :-1].to_numpy(np.float32), frame["target"].to_numpy()


def compare_accuracy(folder: Path | None, n_trees: int) -> None:
    """Sort the rows by target, so that each partition alone is as misleading as it can be."""
    print_header("Data", "Score", "local", *(f"{n} partitions" for n in PARTITION_COUNTS))
    for name, scoring, X, y in data_sets(folder):
        X, X_test, y, y_test = train_test_split(X, y, random_state=0)
        X, y = X[y.argsort(kind="stable")], np.sort(y)
        kind = rforest.RandomForestRegressor if scoring == "r2" else rforest.RandomForestClassifier
        model = kind(n_trees, random_state=0)
        fitted = [clone(model).fit(X, y)]
        with dask.config.set(scheduler="synchronous"):
            for n in PARTITION_COUNTS:
                partitions = da.from_array(X, (-(-len(X) // n), -1))
                fitted.append(rforest.dask.fit(clone(model), partitions, y))
        print_row(name, scoring, *(f"{get_scorer(scoring)(m, X_test, y_test):.4f}" for m in fitted))


def make_rows(seed: int) -> pd.DataFrame:
    X, y = make_friedman1(ROWS_PER_FILE, N_COLUMNS, noise=1, random_state=seed)
    return pd.DataFrame(X).rename(columns=str).assign(target=y)


def measure_fit(model: BaseEstimator, files: list[Path], scratch: Path) -> None:
    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        memory_limit=f"{WORKER_MEGABYTES} MB",
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=scratch,
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        frame, workers = dd.read_parquet(files), set(client.nthreads())
        busy = sum(client.run(time.process_time).values())
        sent, start = psutil.net_io_counters(pernic=True)["lo"].bytes_sent, time.perf_counter()
        rforest.dask.fit(model, frame.drop(columns="target"), frame["target"])
        seconds = time.perf_counter() - start
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
        peaks = client.run(peak_bytes)
        busy = sum(client.run(time.process_time).values()) - busy
    test = make_rows(seed=len(files))
    print_row(
        len(files) * ROWS_PER_FILE,
        len(files) * ROWS_PER_FILE * (N_COLUMNS + 1) * 8 // 10**6,
        round(seconds),
        round(busy),
        max(peaks.values()) // 10**6,
        peak_bytes() // 10**6,
        sent // 10**6,
        len(workers - peaks.keys()),
        model.score(test.drop(columns="target"), test["target"]),
    )


def measure_memory() -> None:
    model = rforest.RandomForestRegressor(3, min_samples_leaf=20, max_features=0.2, random_state=0)
    print(
        f"\n{model.n_estimators} trees from Parquet, {N_WORKERS} workers of {WORKER_MEGABYTES} MB"
    )
    print_header(
        *("Rows", "Data, MB", "Seconds", "CPU seconds of the workers"),
        *("Peak of a worker, MB", "Peak of the client, MB"),
        *("Sent, MB", "Workers lost", "R2"),
    )
    # Dask's default for this buffer is larger than these workers.
    small_buffer = dask.config.set({"distributed.p2p.comm.buffer": "50 MB"})
    with small_buffer, tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.parquet") for number in range(10 * FEWEST_FILES)]
        for seed, file in enumerate(files):
            make_rows(seed).to_parquet(file, compression=None, use_dictionary=False)
        for n_files in (FEWEST_FILES, len(files)):
            measure_fit(model, files[:n_files], Path(folder))


def main() -> None:
    parser = make_parser(__doc__, ["memory", "accuracy"])
    parser.add_argument("--trees", type=int, default=40, help="for the accuracy")
    options = parser.parse_args()
    if "memory" in options.only:  # first, while the client's peak is still its own
        measure_memory()
    if "accuracy" in options.only:
        compare_accuracy(options.data, options.trees)


if __name__ == "__main__":
    main()
