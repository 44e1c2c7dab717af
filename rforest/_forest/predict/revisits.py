"""Out-of-bag predictions again and again: with a column shuffled, or with fewer trees."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from ..._core.tree.topology import first_tests
from ..threads import InterruptCheck, allow_signals
from ..types import Array, Matrix
from .ensemble import Ensemble, Reduction
from .visits import Visits

_MEDIANS_PER_CHUNK = 1 << 22

#: Every row's values, and a function that gives the table of leaves behind them.
Found: TypeAlias = tuple[Array, Callable[[], Array]]


class Revisits:
    """The leaves that rows reach in the trees that did not draw them.

    A sum of votes or values is updated where it changes. A median, of the trees' numbers or of
    their samples, is made anew by `reduce`.
    """

    def __init__(
        self, ensemble: Ensemble, X: Matrix, in_bag: Array, vote: bool, reduce: Reduction | None
    ) -> None:
        self._ensemble, self._X, self._vote, self._reduce = ensemble, X, vote, reduce
        self._walker, self._n_rows = ensemble.router.walker, X.shape[0]
        self._visits = Visits.out_of_bag(in_bag, slice(0, self._n_rows))
        self._leaves = ensemble.router.find_leaves(X, allow_signals, self._visits)
        self._counts = np.bincount(self._visits.rows, minlength=self._n_rows)

    def as_trees_are_added(self, reduce_running: Reduction | None) -> Iterator[Found]:
        """Yield every row's values from the first tree, the first two, and so on.

        `reduce_running` finds all those at once, where they are no sums.
        """
        running: Iterator[Array]
        if self._reduce is None:
            running = self._running_means()
        elif reduce_running is None:
            running = map(self._reduce, map(self._table_up_to, range(len(self._table))))
        else:
            running = self._running_medians(reduce_running)
        for last, values in enumerate(running):
            yield values, partial(self._table_up_to, last)

    def _table_up_to(self, last: int) -> Array:
        return np.where(np.arange(len(self._table))[:, None] <= last, self._table, -1)

    def _table_with(self, visits: Visits, leaves: Array) -> Array:
        return visits.spread(leaves, self._table.copy())

    def _running_means(self) -> Iterator[Array]:
        totals, counts = self._no_totals(), np.zeros(self._n_rows)
        for tree in range(len(self._ensemble.trees)):
            own = self._visits.of_tree(tree)
            visits = self._visits.subset(np.arange(own.start, own.stop), self._visits.nodes)
            counts[visits.rows] += 1
            self._walker.add_up_visits(self._leaves[own], totals, self._vote, visits)
            yield self._ensemble.router.average(totals, counts)

    def _running_medians(self, reduce_running: Reduction) -> Iterator[Array]:
        n_cells = self._table.size * self._ensemble.shape.n_outputs
        n_chunks = min(n_cells // _MEDIANS_PER_CHUNK + 1, self._n_rows)
        chunks = []  # of rows: for each tree, the new medians of those that it left out
        for leaves in np.array_split(self._table, n_chunks, axis=1):
            medians = reduce_running(leaves)
            chunks.append([found[own >= 0] for found, own in zip(medians, leaves, strict=True)])
        latest = self._no_totals() + np.nan
        for tree, pieces in enumerate(zip(*chunks, strict=True)):
            latest[self._visits.rows[self._visits.of_tree(tree)]] = np.concatenate(pieces)
            yield latest.copy()

    def with_columns(
        self, features: Sequence[int], blocks: Iterable[Array], check_interrupt: InterruptCheck
    ) -> Iterator[Found]:
        """Yield every row's values with each block, of rows by features, in place of the features.

        Only rows whose path tests one of them walk again, from the first node that does.
        """
        replaced = np.array(features, np.int32)
        is_replaced = np.zeros(self._ensemble.shape.n_features, np.uint8)
        is_replaced[replaced] = True
        starts = np.full(len(self._leaves), -1, np.int32)
        for tree, (lefts, tested, used) in enumerate(self._splits):
            if not used.isdisjoint(features):
                own = self._visits.of_tree(tree)
                starts[own] = first_tests(lefts, is_replaced[tested]).take(self._leaves[own])
        visits = self._visits.subset(np.flatnonzero(starts >= 0), starts)
        if self._reduce is None:
            unchanged, rest = np.flatnonzero(starts < 0), self._no_totals()
            others = self._visits.subset(unchanged, starts)
            self._walker.add_up_visits(self._leaves[unchanged], rest, self._vote, others)
        rows, X, walks = self._rows_for(visits)
        for block in blocks:
            check_interrupt()
            replacement = replaced, np.ascontiguousarray(block[rows], np.float64)
            leaves = self._ensemble.router.find_leaves(X, check_interrupt, walks, replacement)
            find_table = partial(self._table_with, visits, leaves)
            if self._reduce is None:
                totals = rest.copy()
                self._walker.add_up_visits(leaves, totals, self._vote, visits)
                yield self._ensemble.router.average(totals, self._counts), find_table
            else:
                yield self._reduce(find_table()), find_table

    def _rows_for(self, visits: Visits) -> tuple[Array | slice, Matrix, Visits]:
        """Return the rows to walk, their table, and the visits as counted in that table.

        A walk reads every cell that it is given, and in a wide table few rows meet any one column.
        """
        if not 0 < len(visits.rows) < self._n_rows // 2:
            return slice(None), self._X, visits
        rows, places = np.unique(visits.rows, return_inverse=True)
        return rows, self._X[rows], replace(visits, rows=places.astype(np.int32))

    @cached_property
    def used_features(self) -> list[int]:
        return sorted(set().union(*(used for _, _, used in self._splits)))

    def _no_totals(self) -> Array:
        return np.zeros((self._n_rows, self._ensemble.shape.n_values))

    @cached_property
    def _table(self) -> Array:
        table = np.full((len(self._ensemble.trees), self._n_rows), -1, np.int32)
        return self._visits.spread(self._leaves, table)

    @cached_property
    def _splits(self) -> list[tuple[Array, Array, set[int]]]:
        splits = []
        for tree in self._ensemble.trees:
            branches = tree.branches()
            used = set(tree.used_features().tolist())
            splits.append((branches["left"].copy(), branches["feature"].copy(), used))
        return splits
