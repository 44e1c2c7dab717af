"""The tables of pandas, polars and Arrow.

narwhals reads the columns of frames. A frame's own methods are called only where narwhals has no
counterpart, or would take longer than a prediction.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow, is_pyarrow_table

from .._forest.types import Array
from .cells import Cells, object_array
from .table import Table
from .times import zone_name

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_FEW_CELLS = 500  # read as Python values in less time than narwhals takes to wrap a frame


class ColumnarFrame(Table):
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


class PandasFrame(Table):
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
            return ColumnarFrame(get_pyarrow().table({"cells": column})).column(0)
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
