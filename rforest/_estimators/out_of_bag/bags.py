"""Which trees have a say on which training rows."""

from collections.abc import Container
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._forest.grow.backends import count_threads
from ..._forest.predict.ensemble import Reduction
from ..._forest.predict.visits import in_bag_bits
from ..._forest.sampling import Sampling
from ..._forest.types import Array
from ..._input.containers import TableLike
from ..base import Estimator, TrainingData
from ..members import checked_members

# A score is unfair if rows that hold this share of the weight, of their class or of all rows, are
# so heavy that fewer than this many trees left them out.
_MATERIAL_SHARE = 0.01
_FEWEST_TREES = 5
_ROWS_NAMED = 5


class OutOfBag:
    """A forest with its training data. Trees grown on other data have no say."""

    def __init__(self, forest: Estimator, data: TrainingData, fingerprints: Container[int]) -> None:
        n_rows = data.features.shape[0]
        bags = [
            (tree._sampling, tree.random_state)
            if tree._sampling is not None
            and tree._sampling.fingerprint in fingerprints
            and tree._sampling.n_rows == n_rows
            else None
            for tree in checked_members(forest)
        ]
        if not any(bags):
            raise ValueError(
                "Out-of-bag estimates need the training data: X and y must be the ones that "
                "rforest fitted this model on, in the same order."
            )
        self.forest = forest
        self.ensemble = forest._ensemble()
        self.matrix = data.matrix
        self.source = data.source
        self.targets = data.targets
        self.n_threads = count_threads(forest.n_jobs)
        self.in_bag = in_bag_bits(bags, n_rows, self.n_threads)
        for sampling in dict.fromkeys(bag[0] for bag in bags if bag):
            if sampling.is_unfair:
                self._refuse_if_heavy_rows_drop_out(sampling)

    @classmethod
    def of_given_data(cls, forest: Estimator, X: TableLike, y: ArrayLike) -> Self:
        """Check that X and y are the forest's training data."""
        forest._require_fitted()
        if not forest.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        data = forest._reread_training_data(X, y)
        out_of_bag = cls(forest, data, data.fingerprints(count_threads(forest.n_jobs)))
        always_in_bag = np.bitwise_and.reduce(out_of_bag.in_bag)
        if np.unpackbits(always_in_bag, count=data.features.shape[0]).all():
            raise ValueError(
                "Every tree drew every row, so none is out of bag. Fit with a lower max_samples."
            )
        return out_of_bag

    def map_rows(self, reduce: Reduction, rows: Array | None = None) -> Array:
        """Reduce the out-of-bag leaves of some rows, or of all."""
        matrix, in_bag = self.matrix, self.in_bag
        if rows is not None:
            matrix, in_bag = matrix[rows], np.packbits(~self._is_left_out(rows), axis=1)
        return self.ensemble.map_rows(matrix, reduce, self.n_threads, in_bag)

    def values(self) -> Array:
        """Return each row's combined values; NaN if every tree saw it."""
        return self.map_rows(self.forest._reduction(self.ensemble, partial=True))

    def _is_left_out(self, rows: Array) -> Array:
        """Tell for each tree, and each of some rows, whether the tree has a say on the row."""
        return self.in_bag[:, rows // 8] & (0x80 >> rows % 8).astype(np.uint8) == 0

    def _refuse_if_heavy_rows_drop_out(self, sampling: Sampling) -> None:
        weights, heavy = sampling.weights, sampling.heavy_rows
        assert weights is not None
        lost = heavy[self._is_left_out(heavy).sum(axis=0) < _FEWEST_TREES]
        for output, classes in enumerate(self.forest._class_lists()):
            codes = self.targets.codes[:, output]
            lost_weight = np.bincount(codes[lost], weights[lost], len(classes))
            if (hit := lost_weight > _MATERIAL_SHARE * np.bincount(codes, weights)).any():
                raise _unfair_error(lost[hit[codes[lost]]], classes[hit])
        if weights[lost].sum() > _MATERIAL_SHARE * weights.sum():
            raise _unfair_error(lost)


def _unfair_error(rows: Array, classes: Array | None = None) -> ValueError:
    named = ", ".join(map(str, rows[:_ROWS_NAMED].tolist()))
    if len(rows) > _ROWS_NAMED:
        named += f" and {len(rows) - _ROWS_NAMED:,} more"
    if classes is not None:
        named += f", of class {' and '.join(map(repr, classes.tolist()))},"
    return ValueError(
        f"The weights put row{'s' * (len(rows) > 1)} {named} in nearly every tree's bag, so an "
        "out-of-bag result would be false. Fit with oob_score=True, which lets each row sit out "
        "of its share of the trees."
    )
