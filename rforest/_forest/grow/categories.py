"""What a tree's encodings (see encodings.py) are learnt from: the rows' levels and targets."""

from dataclasses import dataclass

import numpy as np

from ..._core.encoding.encoder import draw_folds, draw_scores, look_up_ranks, sum_levels
from ..copies import count_distinct
from ..sampling import Sampling
from ..targets import Targets
from ..types import Array, Matrix
from .encodings import EncodingPlan, Encodings, LevelCounts

_FOLD_STREAM, _SCORE_STREAM = 1 << 62, 1 << 63  # keep these draws apart from a seed's others


@dataclass(frozen=True, eq=False)
class LevelRows:
    """Rows in the order in which a table stores them. Threads share this."""

    plan: EncodingPlan
    levels: Array  # a line per target encoding; see `read_levels`
    units: (
        Array  # int64: each row's number, or that of its group or copies. A unit lies in one fold.
    )
    targets: Array  # classes numbered through all outputs, or centred numbers with finite squares
    n_values: int  # all classes, or the outputs
    weight_scale: float  # brings weights near 1
    originals: Array | None = None  # the row whose weight each row adds to, if there are copies

    def folds(self, seed: int) -> Array:
        return draw_folds(self.units, seed ^ _FOLD_STREAM)

    def sums(self, weights: Array, folds: Array, seed: int) -> Array:
        """Return what a tree's encodings are made from. Those of two sets of rows can be added."""
        if self.originals is not None:  # a level's copies would pass for many rows that agree
            weights = np.bincount(self.originals, weights, len(weights))
        scores = draw_scores(self.targets, self.n_values, seed ^ _SCORE_STREAM)
        return sum_levels(self.levels, self.plan.starts, folds, scores, weights, self.weight_scale)

    def encode(self, encodings: Encodings, folds: Array, codes: Array) -> None:
        """Fill a line of `codes` for each encoding, with each row's place among its values."""
        look_up_ranks(self.levels, self.plan.starts, folds, encodings.ranks, codes)


def read_level_rows(
    X: Matrix,
    n_categories: Array,
    targets: Targets,
    sampling: Sampling,
    copies: Array | None,
    row_order: Array | None,
) -> LevelRows:
    """Prepare the encodings of a forest on X, which has categories."""
    features = np.flatnonzero(n_categories >= 0)
    assert isinstance(X, np.ndarray)  # a sparse matrix has none
    levels = read_levels(X, features, n_categories)
    counts = np.zeros((len(LevelCounts._fields), len(n_categories)), np.int64)
    groups = sampling.groups if copies is None else copies
    counts[:, features] = _count_levels(levels, sampling.weights, groups)
    n_units = sampling.n_rows if sampling.groups is None else sampling.groups.max() + 1
    share_drawn = 1 if sampling.n_draws is None else sampling.n_draws / n_units
    plan = EncodingPlan.choose(n_categories, LevelCounts(*counts), share_drawn, copies is not None)
    rows = slice(None) if row_order is None else row_order
    units = (np.arange(sampling.n_rows) if groups is None else groups)[rows].astype(np.int64)
    return LevelRows(
        plan,
        levels=np.ascontiguousarray(levels[features.searchsorted(plan.encoded)][:, rows]),
        units=units,
        targets=np.ascontiguousarray(_targets_to_order_by(targets)[rows]),
        n_values=sum(targets.n_classes) or targets.n_outputs,
        weight_scale=1 / sampling.weigh(np.ones(sampling.n_rows)).max(),
        originals=None if copies is None else np.unique(units, return_index=True)[1][units],
    )


def read_levels(X: Array, features: Array, n_categories: Array) -> Array:
    """Return a line for each of the features: each row's code + 1, or 0 in place of NaN."""
    narrowest = np.min_scalar_type(n_categories[features].max(initial=0))
    levels = np.empty((len(features), X.shape[0]), narrowest)
    for line, feature in zip(levels, features, strict=True):
        line[:] = np.fmax(X[:, feature] + 1.0, 0)
    return levels


def lie_in_one_unit(levels: Array, units: Array) -> Array:
    """Tell for each level whether it has rows, and all of them are of one unit."""
    some_unit = np.full(levels.max(initial=0) + 1, -1)
    some_unit[levels] = units
    return (some_unit >= 0) & (np.bincount(levels, some_unit[levels] != units, len(some_unit)) == 0)


def _count_levels(levels: Array, weights: Array | None, groups: Array | None) -> Array:
    """Return the fields of `LevelCounts`, for each line."""
    rows = slice(None) if weights is None else weights != 0
    counts = []
    for line in levels[:, rows]:
        n_units = len(line)
        if groups is not None:
            n_units = count_distinct(groups[rows].astype(np.int64) << 32 | line)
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
