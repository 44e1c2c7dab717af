"""Predictions for rows in which the points of a grid replace some features."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._core.explain.dependence import GridAverager
from ..threads import InterruptCheck, map_in_threads
from ..tree import Tree
from ..types import Array, Matrix
from .mean import TreeMean, dense

_CELLS_PER_CHUNK = 1 << 21
_TREES_PER_TASK = 4  # fixed, so that the order of a sum does not depend on the threads


class Grid(NamedTuple):
    features: Array
    points: Array  # float64, as (points, features)


def average_over_rows(
    mean: TreeMean, X: Matrix, shares: Array, grid: Grid, n_threads: int
) -> Array:
    """Return the mean prediction at each point, as (points, entries). The rows' shares sum to 1."""
    tasks = [
        mean.trees[start : start + _TREES_PER_TASK]
        for start in range(0, len(mean.trees), _TREES_PER_TASK)
    ]
    shape = (len(grid.points), mean.shape.n_values)

    def add_chunk(rows: slice) -> Array:
        cells = mean.cells_of(X, np.arange(rows.start, rows.stop))
        averager = GridAverager(mean, cells, shares[rows], grid.points, grid.features)

        def start_worker(check_interrupt: InterruptCheck) -> Callable[[list[Tree]], Array]:
            def add_trees(trees: list[Tree]) -> Array:
                sums = np.zeros(shape)
                for tree in trees:
                    averager.add_tree(tree, sums, check_interrupt)
                return sums

            return add_trees

        return sum(map_in_threads(start_worker, tasks, n_threads), np.zeros(shape))

    chunks = _chunks(X.shape[0], len(mean.features))
    return mean.finish(sum(map(add_chunk, chunks), np.zeros(shape)), whole=1)


def each_row(
    predict: Callable[[Array], Array], X: Matrix, grid: Grid
) -> Iterator[tuple[slice, int, Array]]:
    """Yield a chunk of rows, a point, and those rows' predictions there."""
    for rows in _chunks(*X.shape):
        changed = np.array(dense(X[rows]), np.float64, order="C")
        for index, point in enumerate(grid.points):
            changed[:, grid.features] = point
            yield rows, index, predict(changed)


def _chunks(n_rows: int, n_features: int) -> list[slice]:
    size = _CELLS_PER_CHUNK // n_features + 1
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
