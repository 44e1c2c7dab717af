"""The share of a fit that only one thread can work on, and the gain that it leaves many cores.

Each fit is planned for many threads, but one thread does all their work, while a timer samples
whether it holds the GIL. So any machine will do, if it has a C compiler and POSIX signals.
"""

import ctypes
import gc
import math
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from benchmarks.cases import forest_for
from benchmarks.datasets import Data, split
from benchmarks.real_data import PACKAGED, raw_tables, sets_in
from benchmarks.tables import orders
from command import make_parser
from sklearn.base import BaseEstimator
from timing import print_header, print_row

from rforest._forest import threads

CORES = (16, 64)
SECONDS_PER_SAMPLE, LEAST_SECONDS = 2.5e-4, 1.5

# A handler in Python would run only once it has the GIL.
SAMPLER = """
#include <signal.h>
int PyGILState_Check(void);
volatile long counts[2];
static void sample(int number) { counts[PyGILState_Check()]++; }
void start(void) { signal(SIGALRM, sample); }
"""


def start_sampler() -> ctypes.Array:
    """Return the running counts of the samples without the GIL, and with it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sampler.so"
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", path, "-"]
        subprocess.run(command, input=SAMPLER, text=True, check=True)
        library = ctypes.CDLL(str(path))
    library.start()
    return (ctypes.c_long * 2).in_dll(library, "counts")


@dataclass
class Fits:
    """Totals over some fits."""

    n_fits: int = 0
    seconds: float = 0  # of the processor
    samples: int = 0
    parallel: int = 0  # the samples in work that threads share, and without the GIL
    saved: float = 0  # by sharing those evenly

    @property
    def seconds_in_threads(self) -> float:
        """What one fit would take if each thread had a core."""
        return self.seconds / self.n_fits * (1 - self.saved / self.samples)


def sample_fit(counts: ctypes.Array, model: BaseEstimator, data: Data, fits: Fits) -> None:
    def finish_alone(work: threads._SharedWork, n_helpers: int) -> list[object]:
        """Start as many workers as the threads would, but one after another."""
        free, parallel, saved = counts[0], fits.parallel, fits.saved
        items = [item for _, item in reversed(work._waiting)]
        n_threads, results = n_helpers + 1, []
        for own in np.array_split(np.arange(len(items)), n_threads):
            worker = work._start_worker(threads.allow_signals)
            results += [worker(items[index]) for index in own]
        # Items may have shared their own work, which is counted already.
        free, n_rounds = counts[0] - free, math.ceil(len(items) / n_threads)
        fits.parallel = parallel + free
        fits.saved += (free - (fits.saved - saved)) * (1 - n_rounds / len(items))
        return results

    with mock.patch.object(threads._SharedWork, "finish", finish_alone):
        first = sum(counts)
        signal.setitimer(signal.ITIMER_REAL, SECONDS_PER_SAMPLE, SECONDS_PER_SAMPLE)
        start = time.process_time()
        model.fit(data.X, data.y)
        fits.seconds += time.process_time() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
    fits.samples += sum(counts) - first
    fits.n_fits += 1


def sample_fits(counts: ctypes.Array, data: Data, n_trees: int) -> dict[int, Fits]:
    """Take turns between the numbers of threads, so that a change in load affects all alike."""
    by_threads = {n_jobs: Fits() for n_jobs in (1, 2, *CORES)}
    forest_for(data, n_estimators=1).fit(data.X, data.y)  # imports are no part of a fit
    gc.freeze()  # nor is collecting this script's garbage
    while by_threads[1].seconds < LEAST_SECONDS:
        for n_jobs, fits in by_threads.items():
            sample_fit(counts, forest_for(data, n_estimators=n_trees, n_jobs=n_jobs), data, fits)
    return by_threads


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--sets", nargs="+", help="default: all")
    arguments = parser.parse_args()
    readers = PACKAGED | {"orders, raw": lambda: split(*orders(12_500))}
    if arguments.data:
        readers |= sets_in(arguments.data)
        readers |= {f"{name}, raw": lambda d=data: d for name, data in raw_tables(arguments.data)}
    counts = start_sampler()
    estimates = (f"estimate for {n} cores" for n in CORES)
    print_header("data", "rows", "one thread, ms", "serial, %", *estimates)
    for name in arguments.sets or readers:
        data = readers[name]()
        by_threads = sample_fits(counts, data, arguments.trees)
        alone, two = by_threads[1].seconds_in_threads, by_threads[2]
        gains = [alone / by_threads[n].seconds_in_threads for n in CORES]
        print_row(name, len(data.y), alone * 1e3, 100 * (1 - two.parallel / two.samples), *gains)


if __name__ == "__main__":
    main()
