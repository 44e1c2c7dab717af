"""Leave out the columns in which no level repeats, such as names and e-mail addresses.

No such level says anything about a new row, so a model should neither split on it nor store it.
"""

from dataclasses import replace

import numpy as np

from .._forest.grow.categories import lie_in_one_unit
from .._forest.grow.keys import FEW_LEVELS
from .._forest.types import Array
from .._input.schema import Schema
from .training_data import TrainingData


def without_identifiers(data: TrainingData, earlier: Schema | None) -> TrainingData:
    """A warm start gives the `earlier` schema, whose levels old trees need."""
    columns = [
        column
        for column, levels in data.schema.levels.items()
        if len(levels) > FEW_LEVELS
        and (earlier is None or earlier.kind_of(column).name in ("identifier", "empty"))
    ]
    found = [column for column in columns if _never_repeats(data, column, data.groups)]
    data = _leave_out(data, found)
    columns = [column for column in columns if column not in found]
    if not columns or data.copies is None:
        return data
    return _leave_out(data, [c for c in columns if _never_repeats(data, c, data.copies)])


def _never_repeats(data: TrainingData, column: int, units: Array | None) -> bool:
    """Tell whether each of many levels lies in one unit: a row, a group or a set of copies."""
    codes = data.features[:, column]
    counts = (codes >= 0) & (codes != data.schema.kind_of(column).read(None))
    rows = np.flatnonzero(counts if data.weights is None else counts & (data.weights != 0))
    levels = codes[rows].astype(np.intp)
    is_alone = lie_in_one_unit(levels, rows if units is None else units[rows])
    return bool(np.count_nonzero(is_alone) > FEW_LEVELS and is_alone[levels].all())


def _leave_out(data: TrainingData, columns: list[int]) -> TrainingData:
    """The features change in place: a table with categories never is the user's own array."""
    schema = data.schema
    if not 0 < len(columns) < np.count_nonzero(schema.n_categories):
        return data
    for column in columns:
        is_missing = data.features[:, column] == schema.kind_of(column).read(None)
        data.features[:, column] = np.where(is_missing, 0, np.nan)
    return replace(data, schema=schema.without_levels(columns))
