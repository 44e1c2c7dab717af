"""Read arrays, lists and data frames column by column, importing neither pandas nor polars."""

import sys
from typing import Any

import numpy as np

from .._forest.types import Array


def is_pandas(data: Any, kind: str = "DataFrame") -> bool:
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def is_polars(data: Any, kind: str = "DataFrame") -> bool:
    return "polars" in sys.modules and isinstance(data, getattr(sys.modules["polars"], kind))


def is_frame(data: Any) -> bool:
    return is_pandas(data) or is_polars(data)


def column_labels(frame: Any) -> list[Any]:
    return frame.columns.tolist() if is_pandas(frame) else frame.columns


def as_array(data: Any) -> Array:
    """Convert without loss: a masked cell is missing, and a number next to text stays a number."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(float if data.dtype.kind in "biuf" else object), np.nan)
    array = np.asarray(data)
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        objects = np.asarray(data, object)
        if not all(isinstance(cell, str | bytes) for cell in objects.flat):
            return objects
    return array


def column_of(table: Any, index: int) -> Any:
    if is_pandas(table):
        return table.iloc[:, index]
    return table.to_series(index) if is_polars(table) else table[:, index]


def numeric_cells(table: Any) -> Any:
    """Return the table as a numeric matrix, or None unless every column has a numeric type."""
    if is_pandas(table):
        dtypes = set(table.dtypes.to_numpy())
        kinds = {dtype.kind for dtype in dtypes}
        if not kinds <= set("biuf"):
            return None
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return table.to_numpy(np.result_type(*dtypes))
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return table.sparse.to_coo()
        return table.to_numpy(np.float64, na_value=np.nan)
    if is_polars(table):
        if not all(dtype.is_float() or dtype.is_integer() for dtype in table.dtypes):
            return None
        table = table.to_numpy()
    return table if table.dtype.kind in "biuf" else None


def has_category_type(column: Any) -> bool:
    if is_polars(column, "Series"):
        return column.dtype.base_type().__name__ in ("Categorical", "Enum")
    return bool(column.dtype.name == "category")


def holds_times(column: Any) -> bool:
    return column.dtype.is_temporal() if is_polars(column, "Series") else column.dtype.kind in "mM"


def is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA will not say
        return True


def factorize(column: Any) -> tuple[list[Any], Array]:
    """Return a column's distinct values, and each cell's index among them.

    A missing cell has the index -1, or that of a value for which `is_missing` holds.
    """
    if is_pandas(column, "Series"):
        indices, distinct = column.factorize()
        return distinct.tolist(), indices
    if is_polars(column, "Series"):
        column = column.cast(str) if has_category_type(column) else column
        if column.null_count() == len(column):
            return [], np.full(len(column), -1)
        indices = column.rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
        return column.drop_nulls().unique().sort().to_list(), indices
    if column.dtype.kind != "O":
        return _factorize_array(np.ascontiguousarray(column))
    cells = column.tolist()
    index_of = {value: index for index, value in enumerate(dict.fromkeys(cells))}
    distinct = [value.item() if isinstance(value, np.generic) else value for value in index_of]
    return distinct, np.fromiter(map(index_of.__getitem__, cells), np.intp, len(cells))


def _factorize_array(column: Array) -> tuple[list[Any], Array]:
    # Labels and codes are mostly small whole numbers, which need no sorting.
    if (
        column.dtype.kind in "iuf"
        and len(column) > 256
        and 0 <= column.min() <= column.max() < 2**14
    ):
        whole = column.astype(np.intp)
        if column.dtype.kind != "f" or (whole == column).all():
            occurs = np.bincount(whole) > 0
            index_of = occurs.cumsum() - 1
            return np.flatnonzero(occurs).astype(column.dtype).tolist(), index_of[whole]
    distinct = np.unique(column)
    return distinct.tolist(), distinct.searchsorted(column)


def in_order(values: list[Any]) -> list[Any]:
    """Sort the values that are not missing. Numbers come before text."""
    present = (value for value in values if not is_missing(value))
    return sorted(present, key=lambda value: (isinstance(value, str), value))
