"""Read arrays, lists, records and data frames, a column or a few rows at a time.

narwhals reads the columns of frames. A frame's own methods are called only where narwhals has no
counterpart, or would take longer than a prediction.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard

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
    is_pyarrow_table,
)
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .._forest.threads import Result, map_columns
from .._forest.types import MAX_COLUMNS, MAX_ROWS, Array
from .cells import Cells, object_array
from .times import zone_name

if TYPE_CHECKING:
    import pandas as pd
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
_FEW_CELLS = 500  # read as Python values in less time than narwhals takes to wrap a frame


class Table:
    """An array or a sparse matrix with rows and columns. Each column is read at most once."""

    #: Whether even a table of numbers is read faster with `rows` than with `numbers`.
    is_faster_by_row = False
    n_threads = 1  # that may read its columns

    def __init__(self, source: Any, labels: Sequence[Hashable] | None = None) -> None:
        self.source = source  # of whichever library the user chose
        self.shape: tuple[int, int] = source.shape
        self.labels = labels
        self._columns: dict[int, Cells] = {}

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The labels, if they are text."""
        labels = self.labels or ()
        names = tuple(str(label) for label in labels if isinstance(label, str))
        if 0 < len(names) < len(labels):
            raise TypeError(
                "Feature names are only supported if all input features have string names, but "
                f"your input has {sorted({type(label).__qualname__ for label in labels})} as "
                "feature name / column name types. If you want feature names to be stored and "
                "validated, you must convert them all to strings, by using X.columns = "
                "X.columns.astype(str) for example. Otherwise you can remove feature / column "
                "names from your input data, or convert them all to a non-string data type."
            )
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has several columns named {repeated!r}; rename or drop them.")
        return names or None

    @property
    def is_sparse(self) -> bool:
        return scipy.sparse.issparse(self.source)

    @cached_property
    def numbers(self) -> Array | None:
        """The table as one matrix, dense or sparse, if all its columns have a numeric type."""
        return self.source if self.source.dtype.kind in "biuf" else None

    def boolean_columns(self) -> list[int]:
        """Return the columns of `numbers` that held booleans."""
        return []

    def rows(self) -> Sequence[Sequence[object]] | None:
        """Return the cells as Python values, unless that would change any."""
        return self.source.tolist() if self.source.dtype.kind in "OU" else None

    def column(self, index: int) -> Cells:
        if index not in self._columns:
            self._columns[index] = self._read_column(index)
        return self._columns[index]

    def map_columns(self, read: Callable[[int], Result], indices: Sequence[int]) -> list[Result]:
        """The first is read alone: a frame builds its look-ups on first use, without a lock."""
        first = list(map(read, indices[:1]))
        return first + map_columns(read, indices[1:], self.shape[0], self.n_threads)

    def array_of(self, index: int) -> Array:
        """Return a column in the type that NumPy gives it."""
        return self.source[:, index]

    def _read_column(self, index: int) -> Cells:
        return Cells(self.array_of(index))


class _ColumnarFrame(Table):
    """A polars frame or an Arrow table."""

    def __init__(self, source: Any) -> None:
        self._is_arrow = is_pyarrow_table(source)
        super().__init__(source, source.schema.names if self._is_arrow else source.columns)
        self.is_faster_by_row = self.shape[0] * self.shape[1] <= _FEW_CELLS

    @cached_property
    def _frame(self) -> nw.DataFrame:
        return nw.from_native(self.source, eager_only=True)

    @cached_property
    def numbers(self) -> Array | None:
        is_numeric = all(map(_is_machine_number, self._frame.schema.dtypes()))
        return self._frame.to_numpy() if is_numeric else None

    def rows(self) -> Sequence[Sequence[object]] | None:
        if self._is_arrow:
            return list(zip(*(column.to_pylist() for column in self.source.columns), strict=True))
        units = [getattr(dtype, "time_unit", None) for dtype in self.source.dtypes]
        return None if "ns" in units else self.source.rows()  # polars would drop nanoseconds

    def array_of(self, index: int) -> Array:
        return np.asarray(self._frame[:, index].to_native())

    def _read_column(self, index: int) -> Cells:
        series = self._frame[:, index]
        if _is_measured(series.dtype):
            return _measured_cells(series)
        if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
            return Cells(object_array(series.to_list()))
        values = series
        if self._is_arrow:
            series = nw.from_native(column := without_views(series.to_native()), series_only=True)
            # Arrow cannot always join the dictionaries of chunks.
            plain = column.cast(getattr(column.type, "value_type", column.type))
            values = nw.from_native(plain, series_only=True)
        is_present = ~values.is_null()
        present, indices = values.filter(is_present), np.full(len(values), -1)
        if distinct := present.unique().to_list():
            positions = present.replace_strict(
                distinct, range(len(distinct)), return_dtype=nw.Int32
            )
            indices[is_present.to_numpy()] = positions.to_numpy()
        return _distinct_cells(series, distinct, indices, None)


class _PandasFrame(Table):
    def __init__(self, source: "pd.DataFrame") -> None:
        super().__init__(source, source.columns.tolist())

    @cached_property
    def _dtypes(self) -> Array:
        return self.source.dtypes.to_numpy()

    @cached_property
    def numbers(self) -> Array | None:
        dtypes = set(self._dtypes)
        if not {dtype.kind for dtype in dtypes} <= set("biuf"):
            return None
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return self.source.to_numpy(np.result_type(*dtypes))
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return self.source.sparse.to_coo()
        return self.source.to_numpy(np.float64, na_value=np.nan)

    def boolean_columns(self) -> list[int]:
        return [index for index, dtype in enumerate(self._dtypes) if dtype.kind == "b"]

    def rows(self) -> Sequence[Sequence[object]] | None:
        # One row comes fastest as a series, which leaves cells as they are if their types differ.
        if self.shape[0] == 1 and (row := self.source.iloc[0]).dtype.kind == "O":
            return [row.tolist()]
        return self.source.to_numpy(object).tolist()

    def array_of(self, index: int) -> Array:
        return np.asarray(self.source.iloc[:, index])

    def _read_column(self, index: int) -> Cells:
        column = self.source[self.names[index]] if self.names else self.source.iloc[:, index]
        if isinstance(column.dtype, np.dtype):
            return Cells(column.to_numpy())
        if hasattr(column.dtype, "pyarrow_dtype"):
            return wrap(get_pyarrow().table({"cells": column})).column(0)
        if column.dtype.type is str:
            indices, distinct = column.factorize()
            return Cells(np.asarray(distinct, object), indices, is_distinct=True)
        series = nw.from_native(column.rename("cells"), series_only=True)
        if _is_measured(series.dtype):
            return _measured_cells(series)
        indices, distinct = column.factorize()
        return _distinct_cells(series, distinct.tolist(), indices, np.nan)


def without_views(column: "pa.ChunkedArray") -> "pa.ChunkedArray":
    """Few of Arrow's functions take its newest layout of text, which polars produces."""
    pyarrow, old = get_pyarrow(), column.type
    if str(getattr(old, "value_type", old)) != "string_view":
        return column
    text = pyarrow.large_string()
    is_dictionary = pyarrow.types.is_dictionary(old)
    return column.cast(
        pyarrow.dictionary(old.index_type, text, old.ordered) if is_dictionary else text
    )


def _is_machine_number(dtype: nw.dtypes.DType) -> bool:
    return dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def _is_measured(dtype: nw.dtypes.DType) -> bool:
    """Tell whether NumPy has a type for such values."""
    return _is_machine_number(dtype) or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration)


def _measured_cells(series: nw.Series) -> Cells:
    """Keep missing values apart: as NaN they would turn large integers into floats."""
    indices, zone = None, None
    if series.null_count():
        is_present = ~series.is_null().to_numpy()
        indices, series = np.where(is_present, is_present.cumsum() - 1, -1), series.drop_nulls()
    if not len(series):
        return Cells(np.empty(0), indices)
    if series.dtype == nw.Date:
        series = series.cast(nw.Datetime("ms"))
    elif getattr(series.dtype, "time_zone", None):
        zone = zone_name(series[:1].to_list()[0])
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return Cells(series.to_numpy(), indices, zone)


def _distinct_cells(
    series: nw.Series, values: list[object], indices: Array, missing: float | None
) -> Cells:
    is_category = series.dtype in (nw.Categorical, nw.Enum)
    order: list[object] | None = None
    if isinstance(series.dtype, nw.Enum):
        order = list(series.dtype.categories)
    elif is_category and nw.is_ordered_categorical(series):
        order = series.cat.get_categories().to_list()
    return Cells(
        object_array(values),
        indices,
        missing=missing,
        is_distinct=True,
        is_category=is_category,
        order=order,
    )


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
        return _PandasFrame(X)
    if is_frame(X):
        return _ColumnarFrame(X)
    if scipy.sparse.issparse(X):
        return Table(X)
    if is_batch(X):
        return _ColumnarFrame(get_pyarrow().table(X))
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
