"""What a tree's encodings (see encodings.py) are learnt from: the rows' levels and targets."""

from dataclasses import dataclass

import numpy as np

from ..copies import count_distinct
from ..sampling import Sampling
from ..targets import Targets
from ..types import Array, Matrix
from .encodings import EncodingPlan, LevelCounts

_SPARE_CELLS = 3  # the kernels read four bytes at a time


@dataclass(frozen=True, eq=False)
class LevelRows:
    """Rows in the order in which a table stores them. Threads share this."""

    plan: EncodingPlan
    levels: Array  # a line per target encoding; see `read_levels`
    # int64: each row's number, or that of its group or copies. A unit lies in one fold.
    units: Array
    targets: Array  # int32 classes through all outputs, or centred float64 with finite squares
    n_values: int  # all classes, or the outputs
    weight_scale: float  # brings weights near 1
    originals: Array | None = None  # the row whose weight each row adds to, if there are copies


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
    levels = read_levels(X, features, n_categories, row_order)
    rows = slice(None) if row_order is None else row_order
    groups = sampling.groups if copies is None else copies
    units = (np.arange(sampling.n_rows) if groups is None else groups)[rows].astype(np.int64)
    counted = slice(len(X)) if sampling.weights is None else np.flatnonzero(sampling.weights[rows])
    counts = np.zeros((len(LevelCounts._fields), len(n_categories)), np.int64)
    counts[:, features] = _count_levels(
        levels[:, counted], None if groups is None else units[counted]
    )
    n_units = sampling.n_rows if sampling.groups is None else sampling.groups.max() + 1
    share_drawn = 1 if sampling.n_draws is None else sampling.n_draws / n_units
    plan = EncodingPlan.choose(n_categories, LevelCounts(*counts), share_drawn, copies is not None)
    return LevelRows(
        plan,
        levels=levels[features.searchsorted(plan.encoded)],
        units=units,
        targets=np.ascontiguousarray(_targets_to_order_by(targets)[rows]),
        n_values=sum(targets.n_classes) or targets.n_outputs,
        weight_scale=1 / sampling.weigh(np.ones(sampling.n_rows)).max(),
        originals=None if copies is None else np.unique(units, return_index=True)[1][units],
    )


def read_levels(
    X: Array, features: Array, n_categories: Array, row_order: Array | None = None
) -> Array:
    """Return a line for each of the features: each row's code + 1, or 0 in place of NaN.

    Each line ends in some spare cells.
    """
    narrowest = np.min_scalar_type(n_categories[features].max(initial=0))
    levels = np.zeros((len(features), len(X) + _SPARE_CELLS), narrowest)
    for line, feature in zip(levels[:, : len(X)], features, strict=True):
        line[:] = np.fmax(X[:, feature] + 1.0, 0)
        if row_order is not None:
            line[:] = line.take(row_order)
    return levels


def lie_in_one_unit(levels: Array, units: Array) -> Array:
    """Tell for each level whether it has rows, and all of them are of one unit."""
    some_unit = np.full(levels.max(initial=0) + 1, -1)
    some_unit[levels] = units
    return (some_unit >= 0) & (np.bincount(levels, some_unit[levels] != units, len(some_unit)) == 0)


def _count_levels(levels: Array, units: Array | None) -> Array:
    """Return the fields of `LevelCounts`, for each line."""
    counts = []
    for line in levels:
        n_units = len(line) if units is None else count_distinct(units << 32 | line)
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
