"""Predictions for rows in which the points of a grid replace some features."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.explain.dependence import GridAverager
from ..statistics import node_statistics
from ..threads import InterruptCheck, map_in_threads
from ..types import Array, Matrix, dense
from .mean import TreeMean

_CELLS_PER_CHUNK = 1 << 21
_TREES_PER_TASK = 4  # fixed, so that the order of a sum does not depend on the threads


class Grid(NamedTuple):
    features: Array
    points: Array  # float64, as (points, features)


def average_over_rows(
    mean: TreeMean, X: Matrix, shares: Array, grid: Grid, n_threads: int
) -> Array:
    """Return the mean prediction at each point, as (points, entries). The rows' shares sum to 1."""

    def add_chunk(rows: slice) -> Array:
        cells = mean.cells_of(X, np.arange(rows.start, rows.stop))
        return _add_trees(mean, cells, shares[rows], grid, n_threads)

    return mean.finish(
        np.sum([*map(add_chunk, _chunks(X.shape[0], len(mean.features)))], axis=0), whole=1
    )


def average_by_recursion(mean: TreeMean, grid: Grid, n_threads: int) -> Array:
    """The same without rows: a split on another feature divides as it did the training rows."""
    return mean.finish(
        _add_trees(mean, np.zeros((1, len(mean.features))), None, grid, n_threads), whole=1
    )


def _add_trees(
    mean: TreeMean, cells: Array, shares: Array | None, grid: Grid, n_threads: int
) -> Array:
    averager = GridAverager(
        mean, cells, np.ones(1) if shares is None else shares, grid.points, grid.features
    )
    zeros = partial(np.zeros, (len(grid.points), mean.shape.n_values))

    def add_some(check_interrupt: InterruptCheck, start: int) -> Array:
        sums = zeros()
        for tree in mean.trees[start : start + _TREES_PER_TASK]:
            covers = node_statistics(tree).weights.copy() if shares is None else None
            averager.add_tree(tree, covers, sums, check_interrupt)
        return sums

    starts = range(0, len(mean.trees), _TREES_PER_TASK)
    return sum(map_in_threads(lambda check: partial(add_some, check), starts, n_threads), zeros())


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
