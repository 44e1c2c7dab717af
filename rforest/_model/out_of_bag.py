"""The training rows, as the trees that held them out see them."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.predict.visits import in_bag_bits
from .._forest.row_tags import find_rows
from .._forest.sampling import Bag, Sampling
from .._forest.targets import Targets
from .._forest.types import Array
from .._input.containers import TableLike
from .fitted import FittedForest
from .thresholds import Thresholds
from .training_data import TrainingData

# A score is unfair if rows that hold this share of the weight, of their class or of all rows, are
# so heavy that fewer than this many trees left them out.
_MATERIAL_SHARE = 0.01
_FEWEST_TREES = 5
# Copies are lost whatever their targets, so the other rows still give a true score.
_MOST_COPIES_LOST = 0.5
_ROWS_NAMED = 5
_N_FOLDS = 10


class UnknownBagsError(ValueError):
    """Most trees may have seen any of the rows."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """What the trees that held each training row out say of it, and all that a score needs."""

    values: Array  # NaN if no tree has a say
    targets: Targets
    weights: Array | None
    units: Array | None = None  # rows with one number belong together
    X: TableLike | None = None  # as the user gave it
    #: Gives a forest and the rows' leaves in it, for scorers that need quantiles or curves.
    find_leaves: Callable[[], tuple[FittedForest, Array]] | None = None
    #: Gives the thresholds between two classes, for scorers that need labels.
    find_thresholds: Callable[[], Thresholds] | None = None
    periods: Array | None = None  # in a backtest, the number of each row's split

    @property
    def known(self) -> Array:
        """Flags the rows that have both values and weight."""
        return ~np.isnan(self.values[:, 0]) & (self.weights is None or self.weights > 0)

    def stratified_folds(self) -> Array:
        """Deal out the units, or else the rows, class by class."""
        labels = self.targets.values[:, 0]
        units = np.arange(len(labels)) if self.units is None else self.units
        _, firsts, units = np.unique(units, return_index=True, return_inverse=True)
        turns = np.random.default_rng(0).random(len(firsts))
        return (np.lexsort([turns, labels[firsts]]).argsort() % _N_FOLDS)[units]


class HeldOut:
    """A grown forest with rows that its trees have held out, wherever those are kept."""

    forest: FittedForest

    @cached_property
    def estimates(self) -> Estimates:
        """Every row's values, before the link."""
        raise NotImplementedError

    @property
    def linked(self) -> Estimates:
        """The same after the link, as `predict_proba` would give them."""
        return replace(self.estimates, values=self.forest.reducer.link(self.estimates.values))

    def sample(self, reader: Callable[[Ensemble], Reduction], most_rows: int) -> Estimates | None:
        """Reduce the leaves of some random rows with weight; None if no tree holds rows out."""
        raise NotImplementedError

    def learnt(self) -> Self:
        """Let the forest's reducer learn from these rows."""
        self.forest = self.forest.with_rules(self.forest.outcome, self.forest.reducer.learn(self))
        return self


class OutOfBag(HeldOut):
    """A tree has a say on the rows that it is known to lack. Bags are drawn when first needed."""

    def __init__(
        self, forest: FittedForest, data: TrainingData, fingerprints: Container[int]
    ) -> None:
        self.forest, self.data = forest, data
        self._own = [
            one
            for one in forest.samplings
            if one.fingerprint in fingerprints and one.n_rows == data.n_rows
        ]

    @cached_property
    def estimates(self) -> Estimates:
        forest, sampling = self.forest, self.sampling
        values = self.map_rows(forest.reducer.reduction(forest.ensemble))

        def find_leaves() -> tuple[FittedForest, Array]:
            return self.forest, self.map_rows(np.transpose).T

        targets, X = self.data.targets, self.data.source
        return Estimates(values, targets, sampling.sample_weight, self._units, X, find_leaves)

    def sample(self, reader: Callable[[Ensemble], Reduction], most_rows: int) -> Estimates | None:
        """One row stands for all its copies, with their weight."""
        if not self._own or self.sampling.n_draws is None:
            return None
        rows, weights = np.arange(self.data.n_rows), self.sampling.sample_weight
        weights = np.ones(len(rows)) if weights is None else weights
        if (copies := self._copies) is not None:
            rows, weights = np.unique(copies, return_index=True)[1], np.bincount(copies, weights)
        chosen = some_with_weight(weights, most_rows)
        values = self.map_rows(reader(self.forest.ensemble), rows[chosen])
        return Estimates(values, self.data.targets.of_rows(rows[chosen]), weights[chosen])

    def map_rows(self, reduce: Reduction, rows: Array | None = None) -> Array:
        """Reduce the out-of-bag leaves of some rows, or of all."""
        matrix, in_bag = self.data.matrix, self.in_bag
        if rows is not None:
            matrix, in_bag = matrix[rows], np.packbits(~_is_left_out(in_bag, rows), axis=1)
        return self.forest.ensemble.map_rows(matrix, reduce, self.data.n_threads, in_bag)

    @cached_property
    def in_bag(self) -> Array:
        """A bit for each tree and row, set if the tree has no say on the row."""
        # The tools are not given the groups again.
        tags = self.sampling.row_tags
        places: dict[Sampling, Array] = {}
        for other in self.forest.samplings:
            if other.row_tags is not None and other not in self._own:
                found = find_rows(self.data.row_tags if tags is None else tags, other.row_tags)
                places |= {} if found is None else {other: found}
        known = {*self._own, *places}
        bags = [bag if bag.sampling in known else Bag(None, None) for bag in self.forest.bags]
        if 2 * (n_unknown := bags.count(Bag(None, None))) > len(bags):
            raise UnknownBagsError(
                f"{n_unknown} of the {len(bags)} trees were grown on other data, and may have seen "
                "these rows, so out-of-bag results would be false. Fit from the start, or set "
                "warm_start=True in every fit, with any sample_groups: trees then know their rows."
            )
        in_bag = in_bag_bits(bags, self.data.n_rows, self.data.n_threads, self._units, places)
        for sampling in self._own:
            self._refuse_if_unfair(sampling, in_bag)
        return in_bag

    @property
    def sampling(self) -> Sampling:
        """That of the newest trees that were grown on this data."""
        if not self._own:
            raise ValueError(
                "Out-of-bag estimates need the training data: X and y must be the ones that "
                "rforest fitted this model on, in the same order."
            )
        return self._own[-1]

    @property
    def _copies(self) -> Array | None:
        return self.data.copies if self.sampling.groups is None else None

    @property
    def _units(self) -> Array | None:
        return self._copies if self.sampling.groups is None else self.sampling.groups

    def _refuse_if_unfair(self, sampling: Sampling, in_bag: Array) -> None:
        weights = np.ones(sampling.n_rows) if sampling.weights is None else sampling.weights
        at_risk = [("The weights", sampling.heavy_rows, _MATERIAL_SHARE)]
        if (copies := self._copies) is not None and sampling.copies is None:
            copied = np.flatnonzero(np.bincount(copies)[copies] > 2)
            at_risk.append(("Their copies", copied, _MOST_COPIES_LOST))
        for cause, rows, most in at_risk:
            lost = rows[_is_left_out(in_bag, rows).sum(axis=0) < _FEWEST_TREES]
            for output, classes in enumerate(self.forest.outcome.classes if len(lost) else ()):
                codes = self.data.targets.codes[:, output]
                lost_weight = np.bincount(codes[lost], weights[lost], len(classes))
                if (hit := lost_weight > most * np.bincount(codes, weights)).any():
                    raise _unfair_error(cause, lost[hit[codes[lost]]], classes[hit])
            if weights[lost].sum() > most * weights.sum():
                raise _unfair_error(cause, lost)


def some_with_weight(weights: Array, most_rows: int) -> Array:
    rows = np.flatnonzero(weights > 0)
    if len(rows) <= most_rows:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most_rows, False))


def _is_left_out(in_bag: Array, rows: Array) -> Array:
    """Tell for each tree, and each of some rows, whether the tree has a say on the row."""
    return in_bag[:, rows // 8] & (0x80 >> rows % 8).astype(np.uint8) == 0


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
