"""Predict with a list of trees. Everything starts from the leaves that rows reach."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._core import Walker
from .._core.quantiles import QuantileReader
from .sampling import Sampling
from .statistics import leaf_predictions
from .threads import Pulse, keep_going, map_in_threads
from .tree import Tree, of_one_width
from .types import Array, Matrix, as_floats

#: From the leaves of some rows, with shape (trees, rows), to a result per row.
#: A negative leaf means that the tree has no say on the row.
Reduction: TypeAlias = Callable[[Array], Array]

WANTED, LEFT_OUT = -1, -2
_LEAVES_PER_CHUNK = 1 << 22
_CELLS_PER_CHUNK = 1 << 24
_LEAVES_PER_THREAD = 1 << 15  # any fewer take less time than starting a thread


class Ensemble:
    """Threads split rows, never a sum, so no result depends on their number."""

    def __init__(self, trees: list[Tree]) -> None:
        self.trees = trees
        self.shape = trees[0].shape
        self._walker = Walker(of_one_width(trees), self.shape.n_categories, self.shape.n_outputs)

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
        if n_rows * (len(self.trees) + n_columns) <= _LEAVES_PER_THREAD and in_bag is None:
            return reduce(self.find_leaves(X, keep_going))

        def reduce_chunk(rows: slice, pulse: Pulse) -> Array:
            wanted = None if in_bag is None else out_of_bag_leaves(in_bag, rows)
            return reduce(self.find_leaves(X[rows], pulse, wanted))

        chunks = self.chunks(X, n_threads)
        if len(chunks) == 1:
            return reduce_chunk(chunks[0], keep_going)
        # Reducing one row shows what a result looks like.
        first = reduce(np.zeros((len(self.trees), 1), np.int32))
        shape = (*first.shape[:-1], n_rows) if rows_last else (n_rows, *first.shape[1:])
        result = np.empty(shape, first.dtype)

        def start_worker(pulse: Pulse) -> Callable[[slice], None]:
            def fill(rows: slice) -> None:
                result[(..., rows) if rows_last else rows] = reduce_chunk(rows, pulse)

            return fill

        map_in_threads(start_worker, chunks, n_threads)
        return result

    def chunks(self, X: Matrix, n_threads: int) -> list[slice]:
        """Cut the rows into runs of bounded memory, evenly for the threads, at multiples of 8."""
        n_rows, n_columns = X.shape
        n_leaves = n_rows * len(self.trees)
        n_cells = n_rows * (self.shape.n_values + (n_columns if isinstance(X, np.ndarray) else 0))
        n_chunks = max(n_leaves // _LEAVES_PER_CHUNK, n_cells // _CELLS_PER_CHUNK) + 1
        n_threads = max(min(n_threads, (n_leaves + n_cells // 8) // _LEAVES_PER_THREAD), 1)
        n_chunks += -n_chunks % n_threads
        size = -(-n_rows // (8 * n_chunks)) * 8
        return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]

    def find_leaves(
        self,
        X: Matrix,
        pulse: Pulse,
        leaves: Array | None = None,
        replacement: tuple[int, Array] | None = None,
    ) -> Array:
        """Return the leaf of each tree and row; given `leaves`, fill in only the WANTED ones."""
        if X.shape[1] != self.shape.n_features:
            raise ValueError(f"The trees need {self.shape.n_features} features, not {X.shape[1]}.")
        only_wanted = leaves is not None
        if leaves is None:
            leaves = np.empty((len(self.trees), X.shape[0]), np.int32)
        self._walker.find_leaves(_walkable(X), leaves, pulse, only_wanted, replacement)
        return leaves

    # Reductions

    def reduction(self, aggregation: str, partial: bool = False) -> Reduction:
        """Return the forest's prediction; if `partial`, one that allows negative leaves."""
        if aggregation == "median":
            return self._partial_median if partial else self._median
        vote = aggregation == "vote"

        def average(leaves: Array) -> Array:
            counts = (leaves >= 0).sum(axis=0, dtype=np.int32) if partial else None
            out = np.zeros((leaves.shape[1], self.shape.n_values))
            if self.shape.n_classes:
                self._walker.average_shares(leaves, out, counts, vote)
            else:
                self._walker.average_values(leaves, out, counts)
            return out

        return average

    def each_tree(self, leaves: Array) -> Array:
        """Return each tree's numbers, or its most likely classes, as (trees, outputs, rows)."""
        found = zip(self._leaf_predictions, leaves, strict=True)
        return np.stack([table.take(row, axis=1, mode="clip") for table, row in found])

    def node_ids(self, leaves: Array) -> Array:
        ids = np.empty(leaves.shape, np.intp)
        for tree, found, out in zip(self.trees, leaves, ids, strict=True):
            out[:] = tree.leaf_ids.take(found)
        return ids

    def quantiles(self, leaves: Array, quantiles: Array) -> Array:
        out = np.empty((leaves.shape[1], self.shape.n_outputs, len(quantiles)))
        self._quantile_reader.read(leaves, quantiles, out)
        return out

    def _median(self, leaves: Array) -> Array:
        return self._middle(self.each_tree(leaves), np.full(leaves.shape[1], len(leaves)))

    def _partial_median(self, leaves: Array) -> Array:
        values = np.where(leaves[:, None] >= 0, self.each_tree(leaves), np.nan)
        return self._middle(values, (leaves >= 0).sum(axis=0))

    @staticmethod
    def _middle(values: Array, counts: Array) -> Array:
        # NumPy's vector sort beats its selection at this length. NaN sorts last.
        ordered = np.ascontiguousarray(values.T)
        ordered.sort(axis=-1)
        rows = np.arange(len(counts))
        low, high = ordered[rows, :, (counts - 1) // 2], ordered[rows, :, counts // 2]
        return low + (high - low) / 2

    @cached_property
    def _leaf_predictions(self) -> list[Array]:
        return [leaf_predictions(tree).T for tree in self.trees]

    @cached_property
    def _quantile_reader(self) -> QuantileReader:
        if not all(len(tree.sample_starts) for tree in self.trees):
            raise ValueError("Quantiles need trees that a quantile forest has grown.")
        return QuantileReader(self.trees)


def in_bag_bits(bags: Sequence[tuple[Sampling, int] | None], n_rows: int, n_threads: int) -> Array:
    """Return a bit for each tree and row, set if the tree drew it. No bag counts as all rows."""

    def draw_again(bag: tuple[Sampling, int] | None) -> Array:
        return np.packbits(np.ones(n_rows, bool) if bag is None else bag[0].count(bag[1]) > 0)

    return np.stack(map_in_threads(lambda _: draw_again, bags, n_threads))


def out_of_bag_leaves(in_bag: Array, rows: slice) -> Array:
    """Return WANTED or LEFT_OUT for each tree and row. The rows start at a multiple of 8."""
    drawn = np.unpackbits(in_bag[:, rows.start // 8 :], axis=1, count=rows.stop - rows.start)
    return np.subtract(WANTED, drawn, dtype=np.int32)


def _walkable(X: Matrix) -> Array | tuple[Array, Array, Array]:
    if not isinstance(X, np.ndarray):
        values = np.require(X.data, np.float64, ["C", "A"])
        return values, np.require(X.indices, np.int32, ["C", "A"]), X.indptr.astype(np.int64)
    return as_floats(X)
