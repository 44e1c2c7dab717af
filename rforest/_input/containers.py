"""Tell which container holds the user's data, and wrap it as a table or an array."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from narwhals.dependencies import (
    get_pyarrow,
    is_into_dataframe,
    is_into_series,
    is_narwhals_dataframe,
    is_pandas_dataframe,
    is_pandas_series,
)
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._forest.types import MAX_COLUMNS, MAX_ROWS, Array
from .cells import Cells, object_array
from .frames import ColumnarFrame, PandasFrame
from .table import Table

if TYPE_CHECKING:
    import pyarrow as pa


class Frame(Protocol):
    @property
    def columns(self) -> object: ...


#: What users pass as X.
TableLike: TypeAlias = (
    ArrayLike
    | Frame
    | scipy.sparse.sparray
    | scipy.sparse.spmatrix
    | Sequence[Mapping[str, object]]
)

_LARGEST_EXACT_FLOAT = 2**53


def is_frame(X: object) -> bool:
    return not isinstance(X, np.ndarray) and is_into_dataframe(X)


def is_batch(X: object) -> TypeGuard["pa.RecordBatch"]:
    return (pyarrow := get_pyarrow()) is not None and isinstance(X, pyarrow.RecordBatch)


def is_records(X: object) -> TypeGuard[Sequence[Mapping[str, object]]]:
    return isinstance(X, (list, tuple)) and len(X) > 0 and isinstance(X[0], (dict, Mapping))


def as_table(X: TableLike, names: Sequence[str] | None = None) -> Table:
    """Check that X has rows and columns. Records are read by `names`, or else by their keys."""
    table = wrap(X, names)
    shape, source = table.shape, table.source
    if len(shape) != 2 or 0 in shape or (type(table) is Table and source.dtype.kind == "c"):
        # scikit-learn's messages for these are the ones that users know.
        refused = source if type(table) is Table else np.empty(shape)
        check_array(refused, accept_sparse=True, dtype=None, ensure_all_finite=False)
        raise ValueError(f"X must have rows and columns, but its shape is {shape}.")
    if shape[0] > MAX_ROWS or shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {shape}; the limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
        )
    return table


def wrap(X: TableLike, names: Sequence[str] | None = None) -> Table:
    """Return X as a table, whatever its shape."""
    if is_records(X):
        return _table_of_records(X, names or _keys_of(X))
    if isinstance(X, np.ndarray | list):  # asking narwhals would take longer than a prediction
        return _table_of_array(X)
    if is_narwhals_dataframe(X):
        X = X.to_native()
    if is_pandas_dataframe(X):
        return PandasFrame(X)
    if is_frame(X):
        return ColumnarFrame(X)
    if scipy.sparse.issparse(X):
        return Table(X)
    if is_batch(X):
        return ColumnarFrame(get_pyarrow().table(X))
    if isinstance(X, Mapping):
        raise ValueError("X is a dict. Pass one record as [record], and columns as a data frame.")
    if hasattr(X, "collect"):
        raise ValueError("X is a lazy frame; pass X.collect().")
    return _table_of_array(X)


def _table_of_array(X: object) -> Table:
    array = as_array(X)
    # NumPy makes every cell complex for one, and mangles the members of enumerations of text.
    is_changed = array.dtype.kind in "Uc" and isinstance(X, list | tuple)
    return Table(np.asarray(X, object) if is_changed else array)


def cells_of(values: ArrayLike) -> Cells:
    """Read one column that comes on its own."""
    if is_into_series(values):
        return wrap(nw.from_native(values, series_only=True).to_frame()).column(0)
    return Cells(as_array(values))


def take_rows(X: TableLike, rows: Array) -> TableLike:
    """Return some rows of X, in the same kind of container."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    table = wrap(X)
    if is_pandas_dataframe(source := table.source):
        return source.iloc[rows]
    if is_frame(source):
        return nw.from_native(source, eager_only=True)[rows].to_native()
    return (source.tocsr() if table.is_sparse else source)[rows]


def _keys_of(records: Sequence[Mapping[str, object]]) -> list[str]:
    keys = (key for record in records if isinstance(record, Mapping) for key in record)
    return list(dict.fromkeys(keys))


def _table_of_records(records: Sequence[Mapping[str, object]], names: Sequence[str]) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise ValueError(f"Row {row} of X is a {type(record).__name__}, but row 0 is a dict.")
        if lacking := [name for name in names if name not in record]:
            raise ValueError(
                f"Record {row} lacks {', '.join(map(repr, lacking))}. Give every column a key, "
                "with None for a missing value."
            )
    cells = object_array([record[name] for record in records for name in names])
    return Table(cells.reshape(len(records), len(names)), list(names))


def as_array(data: object) -> Array:
    """Convert without loss: a masked cell is missing, and a list's cells keep their types."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        values = np.asarray(data)
        if values.dtype.kind in "mM":
            return np.ma.filled(data, values.dtype.type("NaT"))
        is_exact = values.dtype.kind in "biuf" and not _has_large_integers(values, values)
        return np.ma.filled(data.astype(float if is_exact else object), np.nan)
    if is_pandas_series(data) and (data.dtype.type is str or data.dtype.name == "category"):
        # NumPy alone would get a new object for each cell.
        indices, distinct = data.factorize(use_na_sentinel=False)
        return np.asarray(distinct)[indices]
    array = np.asarray(data)
    if not isinstance(data, list | tuple):
        return array
    if array.dtype.kind in "USmM":
        cells = np.asarray(data, object)
        if len({np.dtype(type_).kind for type_ in set(map(type, cells.flat))}) > 1:
            return cells
    is_rounded = array.dtype.kind == "f" and _has_large_integers(array, data)
    return np.asarray(data, object) if is_rounded else array


def _has_large_integers(array: Array, data: object) -> bool:
    if array.itemsize < 8 or not (is_large := np.abs(array) >= _LARGEST_EXACT_FLOAT).any():
        return False
    return any(isinstance(cell, int | np.integer) for cell in np.asarray(data, object)[is_large])
