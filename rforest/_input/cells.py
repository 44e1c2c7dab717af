"""One column's cells, in a form that does not depend on their container."""

import datetime
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from .._core.data.hashes import ids_of, number_distinct
from .._forest.types import Array
from .times import offset_of

_NUMBER_TYPES = (int, float, Decimal, np.integer, np.floating, np.bool_, type(None))
#: These equal values that are read otherwise: the same instant by another clock, or a number.
_FALSE_FRIENDS = (datetime.datetime, np.timedelta64, complex)
_FEWEST_TO_COUNT, _LARGEST_TO_COUNT = 256, 2**14


@dataclass(frozen=True, eq=False)
class Cells:
    """Row `i` holds `values[i]`, or with indices `values[indices[i]]`, where -1 is missing."""

    values: Array
    indices: Array | None = None
    zone: str | None = None  # dates are then in UTC
    missing: float | None = np.nan  # what the container calls a missing value
    is_distinct: bool = False
    is_category: bool = False
    order: list[object] | None = None  # of ordered categories

    def __len__(self) -> int:
        return len(self.values if self.indices is None else self.indices)

    @cached_property
    def distinct(self) -> "Cells":
        """The same cells, with each value once, as a Python object."""
        if self.is_distinct:
            return self
        try:
            values, indices = factorize(self.values)
        except TypeError:  # whoever reads such a cell decides whether to refuse it
            return self
        return replace(
            self, values=object_array(values), indices=self.spread(indices, -1), is_distinct=True
        )

    @cached_property
    def numbers(self) -> Array | None:
        """The values as a numeric array, if all have a numeric type."""
        if self.values.dtype.kind != "O":
            return self.values if self.values.dtype.kind in "biuf" else None
        types = set(map(type, self.values.tolist()))
        if np.timedelta64 in types or not all(issubclass(type_, _NUMBER_TYPES) for type_ in types):
            return None
        try:
            return self.values.astype(np.float64)
        except OverflowError:
            return None

    def spread(self, results: Array, for_missing: float = np.nan) -> Array:
        """Turn a result for each value into one for each row."""
        return results if self.indices is None else np.append(results, for_missing)[self.indices]

    def count_values(self) -> tuple[Array, Array]:
        """Return how many rows hold each value, and the first that does."""
        n_values = len(self.values)
        indices = np.arange(n_values) if self.indices is None else self.indices
        firsts, _, sizes = number_distinct(np.ascontiguousarray(indices, np.int64).view(np.uint64))
        # The last entries are for the missing cells.
        counts, first_rows = np.zeros(n_values + 1, np.int64), np.full(n_values + 1, len(self))
        counts[indices[firsts]], first_rows[indices[firsts]] = sizes, firsts
        return counts[:-1], first_rows[:-1]

    def first_row_of(self, position: int) -> int:
        return position if self.indices is None else int((self.indices == position).argmax())


def object_array(values: list[object]) -> Array:
    """Unlike `np.array`, this does not look inside the values."""
    return np.fromiter(values, object, len(values))


def is_missing(value: object) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA will not say
        return True


def with_nan_for_missing(values: Array) -> Array:
    """Give an array of objects the type that its values have. Leave any other as it is."""
    if values.dtype.kind != "O":
        return values
    return np.array([np.nan if is_missing(value) else value for value in values])


def factorize(values: Array) -> tuple[list[Any], Array]:
    """Return the distinct values, missing ones too, and each value's index among them.

    They are sorted, unless the array holds Python objects.
    """
    if values.dtype.kind not in "OT":
        typed, indices = _factorize_typed(np.ascontiguousarray(values))
        # `tolist` would turn some dates and durations into counts of their unit.
        return list(typed) if values.dtype.kind in "mM" else typed.tolist(), indices
    if values.dtype.kind == "O" and len(values) > _FEWEST_TO_COUNT:
        # Most cells of a long column are the very object that an earlier one is.
        firsts, numbers, _ = number_distinct(ids_of(values))
        distinct, indices = _factorize_objects(values[firsts])
        return distinct, indices[numbers]
    return _factorize_objects(values)


def _factorize_objects(values: Array) -> tuple[list[Any], Array]:
    cells = values.tolist()
    try:
        distinct = list(dict.fromkeys(cells))
    except TypeError:
        raise unreadable(next(cell for cell in cells if not _is_hashable(cell))) from None
    if any(issubclass(type_, _FALSE_FRIENDS) for type_ in set(map(type, cells))):
        typed = object_array([(cell, (type(cell), offset_of(cell))) for cell in cells])
        pairs, indices = _factorize_objects(typed)
        return [cell for cell, _ in pairs], indices
    index_of = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(index_of.__getitem__, cells), np.intp, len(cells))


def _factorize_typed(values: Array) -> tuple[Array, Array]:
    # Labels and codes are mostly small whole numbers, which need no sorting.
    if (
        values.dtype.kind in "iuf"
        and len(values) > _FEWEST_TO_COUNT
        and 0 <= values.min() <= values.max() < _LARGEST_TO_COUNT
    ):
        whole = values.astype(np.intp)
        if values.dtype.kind != "f" or (whole == values).all():
            occurs = np.bincount(whole) > 0
            return np.flatnonzero(occurs).astype(values.dtype), (occurs.cumsum() - 1)[whole]
    distinct = np.unique(values)
    return distinct, distinct.searchsorted(values)


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def unreadable(value: object) -> TypeError:
    return TypeError(
        f"holds a {type(value).__name__}; the argument must be a string, a number, a date, a time "
        "or a duration in each cell"
    )
