"""Choose the fastest way from some rows to their leaves. All ways reach the same."""

import numpy as np
from scipy.sparse import csr_array

from ..._core.predict.walk import Walker
from ..threads import InterruptCheck
from ..tree import Shape, Tree, of_one_width
from ..types import Array, Matrix, as_floats, sparse_pattern
from .repeats import find_repeats
from .trunks import GrowingTrunks, Trunks
from .visits import Visits

_FEWEST_VECTOR_ROWS = 64
_MANY_CELLS_PER_TREE = 3000  # with which fewer rows will do, since vectors read float32 in place
_FEWEST_TRUNK_ROWS = 96  # a strip costs much the same however few rows it holds
_MOST_VECTOR_FEATURES = 1 << 21  # with which 32 bits address the cells of a block
_MANY_OUTPUTS = 32  # whose totals, for a block of rows, do not stay in the cache
_FEWEST_SPARSE_ROWS = 32
_SPARSE_CELLS_PER_STORED = 12


class Router:
    """Its walks raise OverflowError for a value beyond float32."""

    def __init__(self, trees: list[Tree], shape: Shape) -> None:
        trees = of_one_width(trees)
        self.walker = Walker(trees, shape)
        self.trunks = GrowingTrunks(trees)
        self._shape, self._n_trees = shape, len(trees)
        self.n_values = shape.n_values
        self._fits_vectors = not trees[0].is_wide and shape.n_features <= _MOST_VECTOR_FEATURES
        self._adds_while_walking = self.walker.has_wide_vectors and shape.n_outputs < _MANY_OUTPUTS

    def expect(self, X: Matrix) -> None:
        """Prepare, in one thread, for walks of all of X."""
        if self._suits_vectors(X) and X.shape[0] >= _FEWEST_TRUNK_ROWS:
            self.trunks.expect_rows(X.shape[0])

    def find_leaves(
        self,
        X: Matrix,
        check_interrupt: InterruptCheck,
        visits: Visits | None = None,
        replacement: tuple[Array, Array] | None = None,
    ) -> Array:
        """Return the leaf of each tree and row, or of each of the visits.

        Visits may have a `replacement`: some features (int32), and their values (float64, rows by
        features).
        """
        n_rows = self._count_rows(X)
        leaves = np.empty((self._n_trees, n_rows) if visits is None else len(visits.rows), np.int32)
        walker, from_exits = self.walker, False
        if visits is None and self._suits_vectors(X):
            X, trunks = as_floats(X), self._trunks_for(n_rows)
            if from_exits := trunks is not None or walker.has_wide_vectors:
                walker.walk_many_rows(
                    X,
                    trunks,
                    leaves,
                    totals=None,
                    vote=False,
                    only_largest=False,
                    check_interrupt=check_interrupt,
                )
            if walker.has_wide_vectors:
                return leaves
        if not isinstance(X, np.ndarray) and visits is None and self._suits_columns(X):
            walker.walk_sparse_rows(_parts(X), leaves, check_interrupt)
        else:
            rows = as_floats(X) if isinstance(X, np.ndarray) else _parts(X)
            walker.walk_few_rows(
                rows, n_rows, leaves, check_interrupt, visits, replacement, from_exits
            )
        return leaves

    def find_means(
        self, X: Matrix, vote: bool, only_largest: bool, check_interrupt: InterruptCheck
    ) -> Array:
        """Return the means of the rows' leaves, if possible without keeping those."""
        repeats = find_repeats(X, self._n_trees)
        X = X if repeats is None else X[repeats.distinct]
        totals = np.zeros((self._count_rows(X), self.n_values))
        if self._adds_while_walking and self._suits_vectors(X):
            trunks = self._trunks_for(len(totals))
            self.walker.walk_many_rows(
                as_floats(X), trunks, None, totals, vote, only_largest, check_interrupt
            )
        else:
            self.walker.add_up(self.find_leaves(X, check_interrupt), totals, vote)
        self.walker.divide(totals)
        return totals if repeats is None else totals.take(repeats.originals, axis=0)

    def average(self, totals: Array, counts: Array) -> Array:
        """Turn the totals of so many trees into means. A row that no tree counts gets NaN."""
        with np.errstate(invalid="ignore"):
            return totals / (counts * self.walker.shrink)[:, None]

    def _count_rows(self, X: Matrix) -> int:
        n_rows, n_features = X.shape
        if n_features != self._shape.n_features:
            raise ValueError(f"The trees need {self._shape.n_features} features, not {n_features}.")
        return n_rows

    def _suits_vectors(self, X: Matrix) -> bool:
        if not isinstance(X, np.ndarray) or not self._fits_vectors:
            return False
        has_long_rows = X.size >= _MANY_CELLS_PER_TREE * self._n_trees and X.dtype == np.float32
        return len(X) >= _FEWEST_VECTOR_ROWS or has_long_rows

    def _trunks_for(self, n_rows: int) -> Trunks | None:
        return self.trunks.current if n_rows >= _FEWEST_TRUNK_ROWS else None

    def _suits_columns(self, X: csr_array) -> bool:
        n_rows, n_features = X.shape
        is_empty_enough = _SPARSE_CELLS_PER_STORED * X.nnz < n_rows * n_features
        return (
            is_empty_enough and n_rows >= _FEWEST_SPARSE_ROWS and self.walker.suits_columns(n_rows)
        )


def _parts(X: csr_array) -> tuple[Array, Array, Array]:
    starts, indices = sparse_pattern(X)
    return np.require(X.data, np.float64, ["C", "A"]), indices, starts
