"""Predict with a list of trees. Everything starts from the leaves that rows reach."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ..._core.predict.paths import look_up_ids
from ..._core.reduce.quantiles import QuantileReader, running_middles
from ..statistics import leaf_predictions
from ..threads import InterruptCheck, allow_signals, count_worth_starting, map_in_threads
from ..tree import Tree
from ..types import Array, Matrix
from .router import Router
from .visits import Visits, are_out_of_bag

#: From the leaves of some rows, with shape (trees, rows), to a result per row.
#: A negative leaf means that the tree has no say on the row.
Reduction: TypeAlias = Callable[[Array], Array]

#: What a long reduction calls now and then, so that it stops when another thread has failed.
_check_interrupt: ContextVar[InterruptCheck] = ContextVar("check", default=allow_signals)

_LEAVES_PER_CHUNK = 1 << 22
_SUMMED_LEAVES_PER_CHUNK = 1 << 24  # most of these never need a table
_CELLS_PER_CHUNK = 1 << 24
_LEAVES_PER_THREAD = 1 << 15  # any fewer take less time than starting a thread
_LOW_SHARE_IN_BAG = 0.55  # below this, walking all rows in lanes beats picking out the others


@dataclass(slots=True)
class _Means:
    """The reduction that a walk can make as it goes, with no table of leaves."""

    router: Router
    vote: bool
    finish: Callable[[Array], Array] = np.asarray
    only_largest: bool = False

    def __call__(self, leaves: Array) -> Array:
        totals = np.zeros((leaves.shape[1], self.router.n_values))
        self.router.walker.add_up(leaves, totals, self.vote)
        return self.finish(self.router.average(totals, (leaves >= 0).sum(axis=0)))


def followed_by(
    reduce: Reduction, finish: Callable[[Array], Array], only_largest: bool = False
) -> Reduction:
    """Chain a step, row by row, to a reduction. Unlike a lambda, this keeps a fast one fast.

    A step that reads `only_largest`, the index of each output's largest share, may be given the
    shares of just enough trees to settle that.
    """
    if isinstance(reduce, _Means):
        return _Means(
            reduce.router, reduce.vote, lambda means: finish(reduce.finish(means)), only_largest
        )
    return lambda leaves: finish(reduce(leaves))


class Ensemble:
    """Threads split rows, never a sum, so no result depends on their number."""

    def __init__(self, trees: list[Tree]) -> None:
        self.trees = trees
        self.shape = trees[0].shape
        self.router = Router(trees, self.shape)
        self._means = _Means(self.router, False), _Means(self.router, True)

    def map_rows(
        self,
        X: Matrix,
        reduce: Reduction,
        n_threads: int,
        in_bag: Array | None = None,
        rows_last: bool = False,
    ) -> Array:
        """Walk X and reduce the leaves, a chunk of rows at a time. Rows in a bag skip its tree.

        Raises OverflowError for a value beyond float32.
        """
        n_rows, n_columns = X.shape
        walks_all = in_bag is None or np.unpackbits(in_bag[0]).mean() < _LOW_SHARE_IN_BAG
        if walks_all and n_rows > 1:
            self.router.expect(X)
        if in_bag is None and n_rows * (len(self.trees) + n_columns) <= _LEAVES_PER_THREAD:
            return self._reduce_rows(X, reduce, allow_signals)

        def reduce_chunk(rows: slice, check_interrupt: InterruptCheck) -> Array:
            chunk = X if rows == slice(0, n_rows) else X[rows]  # slicing copies sparse rows
            if in_bag is None:
                return self._reduce_rows(chunk, reduce, check_interrupt)
            if walks_all:
                leaves = self.router.find_leaves(chunk, check_interrupt)
                return reduce(np.where(are_out_of_bag(in_bag, rows), leaves, -1))
            visits = Visits.out_of_bag(in_bag, rows)
            table = np.full((len(self.trees), rows.stop - rows.start), -1, np.int32)
            leaves = self.router.find_leaves(chunk, check_interrupt, visits)
            return reduce(visits.spread(leaves, table))

        chunks = self._chunks(X, n_threads, type(reduce) is not _Means)
        if len(chunks) == 1:
            return reduce_chunk(chunks[0], allow_signals)
        # Reducing one row shows what a result looks like.
        first = reduce(np.zeros((len(self.trees), 1), np.int32))
        shape = (*first.shape[:-1], n_rows) if rows_last else (n_rows, *first.shape[1:])
        result = np.empty(shape, first.dtype)

        def fill(rows: slice, check_interrupt: InterruptCheck) -> None:
            token = _check_interrupt.set(check_interrupt)
            try:
                result[(..., rows) if rows_last else rows] = reduce_chunk(rows, check_interrupt)
            finally:
                _check_interrupt.reset(token)

        map_in_threads(lambda check: lambda rows: fill(rows, check), chunks, n_threads)
        return result

    def _reduce_rows(self, X: Matrix, reduce: Reduction, check_interrupt: InterruptCheck) -> Array:
        if type(reduce) is _Means:
            return reduce.finish(
                reduce.router.find_means(X, reduce.vote, reduce.only_largest, check_interrupt)
            )
        return reduce(self.router.find_leaves(X, check_interrupt))

    def order_rows(self, X: Matrix, n_threads: int) -> Array:
        """Sort rows by their leaves in the first tree. Neighbours then share other nodes too."""
        leaves = self._first_tree.map_rows(X, lambda found: found[0], n_threads)
        items = leaves.astype(np.int64) << 32 | np.arange(len(leaves))
        items.sort()
        return items.astype(np.int32)

    @cached_property
    def _first_tree(self) -> "Ensemble":
        return Ensemble(self.trees[:1])

    def _chunks(self, X: Matrix, n_threads: int, keeps_leaves: bool) -> list[slice]:
        """Cut the rows into runs of bounded memory, evenly for the threads, at multiples of 8."""
        n_rows, n_columns = X.shape
        n_leaves = n_rows * len(self.trees)
        n_cells = n_rows * (self.shape.n_values + (n_columns if isinstance(X, np.ndarray) else 0))
        most_leaves = _LEAVES_PER_CHUNK if keeps_leaves else _SUMMED_LEAVES_PER_CHUNK
        n_chunks = max(n_leaves // most_leaves, n_cells // _CELLS_PER_CHUNK) + 1
        n_threads = count_worth_starting(n_threads, (n_leaves + n_cells // 8) // _LEAVES_PER_THREAD)
        n_chunks += -n_chunks % n_threads
        size = -(-n_rows // (8 * n_chunks)) * 8
        return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]

    # Reductions

    def reduction(self, aggregation: str) -> Reduction:
        """Return the forest's prediction."""
        return self._median if aggregation == "median" else self._means[aggregation == "vote"]

    def each_tree(self, leaves: Array) -> Array:
        """Return each tree's numbers, or its most likely classes, as (trees, outputs, rows)."""
        found = zip(self._leaf_predictions, leaves, strict=True)
        return np.stack([table.take(row, axis=1, mode="clip") for table, row in found])

    def sum_of(self, name: str, leaves: Array) -> Array:
        """Return the sum over the trees of one of their `leaf_arrays`, as (rows, entries)."""
        totals = np.zeros(())
        for tree, own in zip(self.trees, leaves, strict=True):
            if name not in tree.leaf_arrays:
                raise ValueError(f"A tree has no {name!r} in its leaves: it is of another kind.")
            found = tree.leaf_arrays[name].reshape(tree.n_leaves, -1)[own]
            totals = totals + np.where(own[:, None] >= 0, found, 0)
        return totals

    def node_ids(self, leaves: Array) -> Array:
        return look_up_ids(self.trees, leaves)

    def quantiles(self, leaves: Array, quantiles: Array) -> Array:
        out = np.empty((leaves.shape[1], self.shape.n_outputs, len(quantiles)))
        self._quantile_reader.read(leaves, quantiles, out, _check_interrupt.get())
        return out

    def running_quantiles(self, leaves: Array, quantile: float) -> Array:
        """Return a quantile from the trees up to each, as (trees, rows, outputs).

        Where a leaf is negative, the result is NaN.
        """
        found = np.full((*leaves.shape, self.shape.n_outputs), np.nan)
        self._quantile_reader.read_running(leaves, quantile, found, allow_signals)
        return found

    def running_medians(self, leaves: Array) -> Array:
        """Return the median of the trees' values in the same way."""
        values = np.where(leaves[:, None] >= 0, self.each_tree(leaves), np.nan)
        middles = np.full((*values.shape, 2), np.nan)
        n_trees = len(leaves)
        running_middles(values.reshape(n_trees, -1), middles.reshape(n_trees, -1, 2), allow_signals)
        return _halfway(middles[..., 0], middles[..., 1]).transpose(0, 2, 1)

    def _median(self, leaves: Array) -> Array:
        values, counts = self.each_tree(leaves), np.full(leaves.shape[1], len(leaves))
        if leaves.min() < 0:
            values = np.where(leaves[:, None] >= 0, values, np.nan)
            counts = (leaves >= 0).sum(axis=0)
        # NumPy's vector sort beats its selection at this length. NaN sorts last.
        ordered = np.ascontiguousarray(values.T)
        ordered.sort(axis=-1)
        rows = np.arange(len(counts))
        low, high = ordered[rows, :, (counts - 1) // 2], ordered[rows, :, counts // 2]
        return _halfway(low, high)

    @cached_property
    def _leaf_predictions(self) -> list[Array]:
        return [leaf_predictions(tree).T for tree in self.trees]

    @cached_property
    def _quantile_reader(self) -> QuantileReader:
        if not all(tree.samples for tree in self.trees):
            raise ValueError("Quantiles need trees that a quantile forest has grown.")
        return QuantileReader(self.trees)


def _halfway(low: Array, high: Array) -> Array:
    return low + (high - low) / 2
