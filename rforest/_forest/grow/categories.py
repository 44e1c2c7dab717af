"""What a tree's encodings (see encodings.py) are learnt from: the rows' levels and targets."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..copies import count_distinct
from ..sampling import Sampling
from ..targets import Targets
from ..threads import map_columns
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
    n_threads: int = 1,
) -> LevelRows:
    """Prepare the encodings of a forest on X, which has categories."""
    features = np.flatnonzero(n_categories >= 0)
    assert isinstance(X, np.ndarray)  # a sparse matrix has none
    levels = read_levels(X, features, n_categories, row_order, n_threads)
    rows = slice(None) if row_order is None else row_order
    groups = sampling.groups if copies is None else copies
    units = (np.arange(sampling.n_rows) if groups is None else groups)[rows].astype(np.int64)
    counted = slice(len(X)) if sampling.weights is None else np.flatnonzero(sampling.weights[rows])
    counts = np.zeros((len(LevelCounts._fields), len(n_categories)), np.int64)
    count = partial(_count_levels, units=None if groups is None else units[counted])
    counts.T[features] = map_columns(count, list(levels[:, counted]), len(X), n_threads)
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
    X: Array,
    features: Array,
    n_categories: Array,
    row_order: Array | None = None,
    n_threads: int = 1,
) -> Array:
    """Return a line for each of the features: each row's code + 1, or 0 in place of NaN.

    Each line ends in some spare cells.
    """
    narrowest = np.min_scalar_type(n_categories[features].max(initial=0))
    levels = np.zeros((len(features), len(X) + _SPARE_CELLS), narrowest)

    def read_line(index: int) -> None:
        line = levels[index, : len(X)]
        line[:] = np.fmax(X[:, features[index]] + 1.0, 0)
        if row_order is not None:
            line[:] = line.take(row_order)

    map_columns(read_line, range(len(features)), len(X), n_threads)
    return levels


def lie_in_one_unit(levels: Array, units: Array) -> Array:
    """Tell for each level whether it has rows, and all of them are of one unit."""
    some_unit = np.full(levels.max(initial=0) + 1, -1)
    some_unit[levels] = units
    return (some_unit >= 0) & (np.bincount(levels, some_unit[levels] != units, len(some_unit)) == 0)


def _count_levels(levels: Array, units: Array | None) -> tuple[int, int, int]:
    """Return one feature's `LevelCounts`."""
    n_units = len(levels) if units is None else count_distinct(units << 32 | levels)
    return int(np.count_nonzero(np.bincount(levels))), len(levels), n_units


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
