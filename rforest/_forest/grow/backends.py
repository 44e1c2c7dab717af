"""Follow joblib's configuration: how many threads, and whether trees grow in other processes."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError

import joblib
import numpy as np
from joblib.parallel import (
    ParallelBackendBase,
    SequentialBackend,
    ThreadingBackend,
    get_active_backend,
)

from ..progress import progress
from ..tree import Tree
from .growing import ForestPlan

_BATCHES_PER_WORKER = 4
_ATTEMPTS = 3


def count_threads(n_jobs: int | None) -> int:
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use 1 for one thread, or -1 for all cores.")
    backend, configured = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    n_jobs = n_jobs or configured or 1
    return n_jobs if n_jobs > 0 else max(joblib.cpu_count() + 1 + n_jobs, 1)


def grow_trees(
    plan: ForestPlan, seeds: Sequence[int], n_jobs: int | None, verbose: bool
) -> list[Tree]:
    if not seeds:
        return []
    with progress(len(seeds), "Growing", "tree", verbose) as advance:
        return _grow(plan, seeds, n_jobs, advance)


def _grow(
    plan: ForestPlan, seeds: Sequence[int], n_jobs: int | None, advance: Callable[[int], None]
) -> list[Tree]:
    backend, _ = get_active_backend(prefer="threads")
    if isinstance(backend, ThreadingBackend | SequentialBackend):
        return plan.grow(seeds, count_threads(n_jobs), lambda: advance(1))

    trees: list[Tree] = []
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            for batch in _grow_remotely(plan, seeds[len(trees) :], n_jobs, backend):
                trees += batch
                advance(len(batch))
            break
        except CancelledError:  # Dask lost the data with the only worker that had it so far
            if not attempts_left:
                raise
    return trees


def _grow_remotely(
    plan: ForestPlan, seeds: Sequence[int], n_jobs: int | None, backend: ParallelBackendBase
) -> Iterable[list[Tree]]:
    n_batches = min(len(seeds), _BATCHES_PER_WORKER * max(joblib.effective_n_jobs(n_jobs), 1))
    batches = [batch.tolist() for batch in np.array_split(seeds, n_batches)]
    # The plan is an argument of its own, so that the backend can share it between batches.
    tasks = (joblib.delayed(ForestPlan.grow)(plan, batch, 1) for batch in batches)
    return_as = "generator" if backend.supports_return_generator else "list"
    return joblib.Parallel(n_jobs, return_as=return_as, batch_size=1)(tasks)
