"""Which trees have a say on which training rows."""

from collections.abc import Container
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._forest.copies import find_tagged, tag_rows
from ..._forest.grow.backends import count_threads
from ..._forest.predict.ensemble import Reduction
from ..._forest.predict.visits import Bag, in_bag_bits
from ..._forest.sampling import Sampling
from ..._forest.types import Array
from ..._input.containers import TableLike
from ..base import Estimator, TrainingData
from ..members import checked_members
from .scoring import Estimates

# A score is unfair if rows that hold this share of the weight, of their class or of all rows, are
# so heavy that fewer than this many trees left them out.
_MATERIAL_SHARE = 0.01
_FEWEST_TREES = 5
# Copies are lost whatever their targets, so the other rows still give a true score.
_MOST_COPIES_LOST = 0.5
_ROWS_NAMED = 5


class UnknownBagsError(ValueError):
    """Most trees may have seen any of the rows."""


class OutOfBag:
    """A forest with its training data. A tree has a say on the rows that it is known to lack."""

    def __init__(self, forest: Estimator, data: TrainingData, fingerprints: Container[int]) -> None:
        members, n_rows = checked_members(forest), data.features.shape[0]
        samplings = dict.fromkeys(tree._sampling for tree in members if tree._sampling is not None)
        own = [one for one in samplings if one.fingerprint in fingerprints and one.n_rows == n_rows]
        if not own:
            raise ValueError(
                "Out-of-bag estimates need the training data: X and y must be the ones that "
                "rforest fitted this model on, in the same order."
            )
        self.forest = forest
        self.ensemble = forest._ensemble()
        self.matrix = data.matrix
        self.source = data.source
        self.targets = data.targets
        self.weights = own[-1].sample_weight
        self.n_threads = count_threads(forest.n_jobs)
        self.copies = data.copies if own[-1].groups is None else None
        self.units = self.copies if own[-1].groups is None else own[-1].groups

        places: dict[Sampling, Array | None] = dict.fromkeys(own)
        for other in samplings.keys() - own:
            if other.row_tags is not None:
                places[other] = find_tagged(tag_rows(data.features), other.row_tags)
        bags = [
            Bag(tree._sampling, tree.random_state, places[tree._sampling])
            if tree._sampling is not None and tree._sampling in places
            else None
            for tree in members
        ]
        if 2 * bags.count(None) > len(bags):
            raise UnknownBagsError(
                f"{bags.count(None)} of the {len(bags)} trees were grown on other data, and may "
                "have seen these rows, so out-of-bag results would be false. Fit from the start, "
                "or set warm_start=True in every fit: trees then remember their rows."
            )
        self.in_bag = in_bag_bits(bags, n_rows, self.n_threads, self.copies)
        for sampling in own:
            self._refuse_if_unfair(sampling)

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

    def estimates(self) -> Estimates:
        values = self.map_rows(self.forest._reduction(self.ensemble))
        return Estimates(values, lambda: (self.forest, self.leaves()))

    def leaves(self) -> Array:
        return self.map_rows(np.transpose).T

    def _is_left_out(self, rows: Array) -> Array:
        """Tell for each tree, and each of some rows, whether the tree has a say on the row."""
        return self.in_bag[:, rows // 8] & (0x80 >> rows % 8).astype(np.uint8) == 0

    def _refuse_if_unfair(self, sampling: Sampling) -> None:
        weights = np.ones(sampling.n_rows) if sampling.weights is None else sampling.weights
        self._refuse_if_lost(sampling.heavy_rows, weights, _MATERIAL_SHARE, "The weights")
        if self.copies is not None and sampling.copies is None:
            copied = np.flatnonzero(np.bincount(self.copies)[self.copies] > 2)
            self._refuse_if_lost(copied, weights, _MOST_COPIES_LOST, "Their copies")

    def _refuse_if_lost(self, rows: Array, weights: Array, most: float, cause: str) -> None:
        lost = rows[self._is_left_out(rows).sum(axis=0) < _FEWEST_TREES]
        for output, classes in enumerate(self.forest._class_lists() if len(lost) else ()):
            codes = self.targets.codes[:, output]
            lost_weight = np.bincount(codes[lost], weights[lost], len(classes))
            if (hit := lost_weight > most * np.bincount(codes, weights)).any():
                raise _unfair_error(cause, lost[hit[codes[lost]]], classes[hit])
        if weights[lost].sum() > most * weights.sum():
            raise _unfair_error(cause, lost)


def _unfair_error(cause: str, rows: Array, classes: Array | None = None) -> ValueError:
    named = ", ".join(map(str, rows[:_ROWS_NAMED].tolist()))
    if len(rows) > _ROWS_NAMED:
        named += f" and {len(rows) - _ROWS_NAMED:,} more"
    if classes is not None:
        named += f", of class {' and '.join(map(repr, classes.tolist()))},"
    return ValueError(
        f"{cause} put row{'s' * (len(rows) > 1)} {named} in nearly every tree's bag, so an "
        "out-of-bag result would be false. Fit with oob_score=True, which lets each row sit out "
        "of its share of the trees."
    )
