"""Leave out the columns in which no level repeats, such as names and e-mail addresses.

No such level says anything about a new row, so a model should neither split on it nor store it.
"""

from dataclasses import replace

import numpy as np

from .._forest.grow.encodings import FEW_LEVELS
from .._forest.types import Array
from .._input.schema import Schema
from .training_data import TrainingData


def are_identifiers(counts: Array, may_repeat: float = 0.0) -> bool:
    """Judge levels by how many units have each: rows, groups, or sets of copies.

    A share of the units `may_repeat` a level that another has.
    """
    are_few_repeats = counts[counts > 1].sum() <= may_repeat * counts.sum()
    return bool(np.count_nonzero(counts) > FEW_LEVELS and are_few_repeats)


def without_identifiers(data: TrainingData, earlier: Schema | None) -> TrainingData:
    """A warm start gives the `earlier` schema, whose levels old trees need."""
    columns = [
        column
        for column, levels in data.schema.levels.items()
        if len(levels) > FEW_LEVELS
        and (earlier is None or earlier.kind_of(column).name in ("identifier", "empty"))
    ]
    found = [column for column in columns if _identifies(data, column, data.groups)]
    data = _leave_out(data, found)
    columns = [column for column in columns if column not in found]
    if not columns or data.copies is None:
        return data
    return _leave_out(data, [c for c in columns if _identifies(data, c, data.copies)])


def _identifies(data: TrainingData, column: int, units: Array | None) -> bool:
    # In most columns, a level repeats among the first rows already.
    first_rows = slice(2 * len(data.schema.levels[column]))
    if _count_units(data, column, units, first_rows).max(initial=0) > 1:
        return False
    return are_identifiers(_count_units(data, column, units, slice(None)))


def _count_units(data: TrainingData, column: int, units: Array | None, among: slice) -> Array:
    """Return how many units have each level, among some first rows."""
    codes = data.features[among, column]
    counts = (codes >= 0) & (codes != data.schema.kind_of(column).read(None))
    rows = np.flatnonzero(counts if data.weights is None else counts & (data.weights[among] != 0))
    levels = codes[rows].astype(np.int64)
    if units is not None:
        pairs = np.sort(levels << 32 | units[rows])
        levels = pairs[np.diff(pairs, prepend=-1) > 0] >> 32
    return np.bincount(levels)


def _leave_out(data: TrainingData, columns: list[int]) -> TrainingData:
    """The features change in place: a table with categories never is the user's own array."""
    schema = data.schema
    if not 0 < len(columns) < np.count_nonzero(schema.n_categories):
        return data
    for column in columns:
        is_missing = data.features[:, column] == schema.kind_of(column).read(None)
        data.features[:, column] = np.where(is_missing, 0, np.nan)
    return replace(data, schema=schema.without_levels(columns))
