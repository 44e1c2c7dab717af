"""The rows' side of keys (see keys.py): their levels, and the targets that keys are learnt from."""

from dataclasses import dataclass

import numpy as np

from ..._core.levels.rows import draw_folds, draw_scores, look_up_ranks, sum_levels
from ..sampling import Sampling
from ..targets import Targets
from ..types import Array, Matrix
from .keys import KeyPlan, Keys, LevelCounts

_FOLD_STREAM, _SCORE_STREAM = 1 << 62, 1 << 63  # keep these draws apart from a seed's others


@dataclass(frozen=True, eq=False)
class KeyedRows:
    """Rows in the order in which a table stores them. Threads share this."""

    plan: KeyPlan
    levels: Array  # a line per learnt key; see `read_levels`
    units: Array  # int64: each row's number, or its group's. A unit lies in one fold.
    targets: Array  # classes numbered through all outputs, or centred numbers with finite squares
    n_values: int  # all classes, or the outputs
    weight_scale: float  # brings weights near 1

    def folds(self, seed: int) -> Array:
        return draw_folds(self.units, seed ^ _FOLD_STREAM)

    def sums(self, weights: Array, folds: Array, seed: int) -> Array:
        """Return what a tree's keys are made from. Those of two sets of rows can be added."""
        scores = draw_scores(self.targets, self.n_values, seed ^ _SCORE_STREAM)
        return sum_levels(self.levels, self.plan.starts, folds, scores, weights, self.weight_scale)

    def encode(self, keys: Keys, folds: Array, codes: Array) -> None:
        """Fill a line of `codes` for each key, with each row's place among that key's values."""
        look_up_ranks(self.levels, self.plan.starts, folds, keys.ranks, codes)


def key_rows(
    X: Matrix, n_categories: Array, targets: Targets, sampling: Sampling, row_order: Array | None
) -> KeyedRows | None:
    """Prepare the keys of a forest on X, or return None if X has no categories."""
    features = np.flatnonzero(n_categories >= 0)
    if not len(features):
        return None
    assert isinstance(X, np.ndarray)  # a sparse matrix has none
    levels = read_levels(X, features, n_categories)
    counts = np.zeros((len(LevelCounts._fields), len(n_categories)), np.int64)
    counts[:, features] = _count_levels(levels, sampling)
    units = np.arange(sampling.n_rows) if sampling.groups is None else sampling.groups
    share_drawn = 1 if sampling.n_draws is None else sampling.n_draws / (units.max() + 1)
    plan = KeyPlan.choose(n_categories, LevelCounts(*counts), share_drawn)
    rows = slice(None) if row_order is None else row_order
    return KeyedRows(
        plan,
        levels=np.ascontiguousarray(levels[features.searchsorted(plan.learnt)][:, rows]),
        units=units[rows].astype(np.int64),
        targets=np.ascontiguousarray(_targets_to_order_by(targets)[rows]),
        n_values=sum(targets.n_classes) or targets.n_outputs,
        weight_scale=1 / sampling.weigh(np.ones(sampling.n_rows)).max(),
    )


def read_levels(X: Array, features: Array, n_categories: Array) -> Array:
    """Return a line for each of the features: each row's code + 1, or 0 where it is missing."""
    narrowest = np.min_scalar_type(n_categories[features].max(initial=0))
    levels = np.empty((len(features), X.shape[0]), narrowest)
    for line, feature in zip(levels, features, strict=True):
        line[:] = np.fmax(X[:, feature] + 1.0, 0)
    return levels


def _count_levels(levels: Array, sampling: Sampling) -> Array:
    """Return the fields of `LevelCounts`, for each line."""
    rows = slice(None) if sampling.weights is None else sampling.weights != 0
    counts = []
    for line in levels[:, rows]:
        n_units = len(line)
        if sampling.groups is not None:
            n_units = len(np.unique(sampling.groups[rows].astype(np.int64) << 32 | line))
        counts.append((np.count_nonzero(np.bincount(line)), len(line), n_units))
    return np.array(counts).T


def _targets_to_order_by(targets: Targets) -> Array:
    if targets.numbers is None:
        return targets.values
    if targets.labels is None:
        return (targets.numbers - np.median(targets.numbers, axis=0)) * targets.scale
    # For absolute error: the mean of ranks heeds outliers as little as a median does.
    return np.column_stack([_mid_ranks(column) for column in targets.numbers.T])


def _mid_ranks(numbers: Array) -> Array:
    _, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(numbers))[places]
