"""Shapley values of a mean over trees, a chunk of rows at a time."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from ..._core.explain.shapley import Interventional, PathDependent, measure_trees
from ..threads import InterruptCheck, map_in_threads
from ..types import Array, Matrix
from .mean import TreeMean, sum_in_order

_FEWEST_CHUNK_ROWS = 256  # for which preparing a tree is a few percent of the work
_PAIRS_PER_CHUNK = 1 << 19  # of a row and a node; small trees take more rows, to repay a call
_CELLS_PER_CHUNK = 1 << 21
_VECTOR_ROWS, _GROUP_ROWS = 8, 32  # in the widest build; chunks are whole ones
_PADDING = (0, _VECTOR_ROWS)


class Extent(NamedTuple):
    """The most that any tree has."""

    n_nodes: int
    depth: int
    n_players: int  # on one path
    n_points: int


class Quadrature(NamedTuple):
    n_points: int
    points: Array  # padded, as are the weights
    weights: Array


class Shapley:
    """The values of any rows: path-dependent, or interventional if there is a background."""

    def __init__(self, mean: TreeMean, background: Matrix | None, interactions: bool) -> None:
        self._mean, self._interactions = mean, interactions
        self._background: Array | None = None
        leaf_sums = np.zeros(mean.shape.n_values)
        depths, players = measure_trees(mean, leaf_sums).T.tolist()
        # A tree that is one leaf adds to the base value alone.
        self._trees = [item for item in zip(mean.trees, players, strict=True) if item[1]]
        most_nodes = max(tree.n_nodes for tree in mean.trees)
        self._extent = Extent(most_nodes, max(depths), max(players), points_for(max(players)))
        if background is None:
            self.base_values = mean.finish(leaf_sums, whole=1)
        else:
            n_stand_ins = background.shape[0]
            self.base_values = (mean.predict(background, 1) / n_stand_ins).sum(axis=0)
            self._background = mean.cells_of(background, mean.ensemble.order_rows(background, 1))
            self._betas = beta_table(self._extent.n_players) / n_stand_ins

    def values(self, X: Matrix, n_threads: int, advance: Callable[[int], None]) -> Array:
        """Return (rows, columns, entries), with the columns twice for interactions."""
        n_rows, mean = X.shape[0], self._mean
        n_axes, n_entries = 1 + self._interactions, mean.shape.n_values
        values = np.zeros((n_rows, *[mean.column_of_feature.max() + 1] * n_axes, n_entries))
        places = [*[mean.columns] * n_axes, np.arange(n_entries)]
        size = self._chunk_size(n_rows, math.prod(map(len, places)) + len(mean.features), n_threads)
        # The pairs of two blocks reach fewer nodes if the rows within each are alike.
        order = None if self._background is None else mean.ensemble.order_rows(X, n_threads)

        def start_worker(check_interrupt: InterruptCheck) -> Callable[[int], None]:
            def fill(start: int) -> None:
                stop = min(start + size, n_rows)
                rows = np.arange(start, stop) if order is None else order[start:stop]
                totals = self._totals(mean.cells_of(X, rows), check_interrupt)
                values[np.ix_(rows, *places)] = self._arranged(np.moveaxis(totals, -1, 0))
                advance(len(rows))

            return fill

        map_in_threads(start_worker, range(0, n_rows, size), n_threads)
        return values

    def _chunk_size(self, n_rows: int, cells_per_row: int, n_threads: int) -> int:
        wanted = max(_FEWEST_CHUNK_ROWS, _PAIRS_PER_CHUNK // self._extent.n_nodes)
        most = min(wanted, _CELLS_PER_CHUNK // cells_per_row + 1, math.ceil(n_rows / n_threads))
        unit = _VECTOR_ROWS if most <= _VECTOR_ROWS else _GROUP_ROWS
        return math.ceil(most / unit) * unit

    def _totals(self, X: Array, check_interrupt: InterruptCheck) -> Array:
        common = (X, self._mean, self._extent, self._interactions, check_interrupt)
        if self._background is None:
            by_covers = PathDependent(*common)
            for tree, n_players in self._trees:
                by_covers.add_tree(tree, quadrature(points_for(n_players)))
            return by_covers.totals
        by_background = Interventional(*common, self._background, self._betas)
        for tree, _ in self._trees:
            by_background.add_tree(tree)
        return by_background.totals

    def _arranged(self, totals: Array) -> Array:
        """Finish totals by row, plane, player and entry (see _core/explain/rows.pxd)."""
        values = totals[:, 0]
        if self._interactions:
            pairs = (totals[:, 1:] + totals[:, 1:].swapaxes(1, 2)) / 2
            players = np.arange(values.shape[1])
            pairs[:, players, players] = 0
            pairs[:, players, players] = values - sum_in_order(pairs, axis=1)
            values = pairs
        return self._mean.finish(values, whole=0)


def points_for(n_players: int) -> int:
    """Return how many points integrate the polynomials of a path with so many players.

    Half as many are exact. Long paths need fewer: a polynomial is a product of n factors that are
    linear and within [0, 1], so its Chebyshev coefficients beyond degree 2 q, which are all that q
    points miss, add up to less than 2 exp(-4 q^2 / n). That is below rounding at q = 3.2 sqrt(n).
    """
    return math.ceil(min(n_players / 2, 3.2 * math.sqrt(n_players)))


@cache
def quadrature(n_points: int) -> Quadrature:
    points, weights = roots_sh_legendre(n_points)
    return Quadrature(n_points, np.pad(points, _PADDING, "edge"), np.pad(weights, _PADDING))


def beta_table(n_players: int) -> Array:
    """Return the integrals of t^p (1 - t)^q over [0, 1], by p and q."""
    p, q = np.ogrid[: n_players + 1, : n_players + 1]
    return np.cumprod(np.maximum(q, 1) / (p + q + 1), axis=1)
