"""Give a table back in the user's container: with some cells replaced, or with fewer columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    get_polars,
    get_pyarrow,
    is_pandas_dataframe,
    is_pyarrow_table,
)

from .._forest.types import Array
from .cells import Cells, object_array
from .containers import Table, TableLike, is_frame, is_records, without_views
from .levels import as_level
from .schema import column_title
from .times import zone_named

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


class Patch(NamedTuple):
    """New values for some rows of a column."""

    rows: Array
    values: Array
    zone: str | None = None  # NumPy's dates are then in UTC

    @property
    def is_zoned(self) -> bool:
        return self.zone is not None and self.values.dtype.kind == "M"

    @property
    def holds_numbers(self) -> bool:
        return Cells(self.values).numbers is not None

    def objects(self) -> Array:
        """Return the values as Python's own."""
        if self.values.dtype.kind in "mM":
            return object_array([as_level(value, self.zone) for value in self.values])
        return self.values.astype(object)

    def cells(self, whole: bool) -> Array | list[object]:
        """Return what a library makes a column from. A cast would cut numbers off, not round."""
        if whole and any(isinstance(value, float | np.floating) for value in self.values):
            return np.rint(self.values.astype(np.float64))
        return list(self.values) if self.values.dtype.kind == "O" else self.values

    def positions(self, n_rows: int) -> Array:
        """Return where each row's cell is, among the old cells followed by the new."""
        positions = np.arange(n_rows)
        positions[self.rows] = n_rows + np.arange(len(self.rows))
        return positions


def take_columns(X: TableLike, table: Table, columns: Sequence[int]) -> TableLike:
    """Return some columns of X, which has been read as `table`."""
    source = table.source
    if is_records(X):
        names = [(table.names or ())[index] for index in columns]
        return [{name: record[name] for name in names} for record in X]
    if is_pandas_dataframe(source):
        return source.iloc[:, columns]
    if is_frame(source):
        return nw.from_native(source, eager_only=True)[:, columns].to_native()
    return _array_of(X, table)[:, columns]


def patched(X: TableLike, table: Table, patches: Mapping[int, Patch]) -> TableLike:
    """Return a copy of X, which has been read as `table`, with a patch on some columns.

    Columns keep their types, but for one whose type only says that it has no values.
    """
    source = table.source
    if is_records(X):
        return _patched_records(X, table.names or (), patches)
    if not is_frame(source):
        return _patched_array(_array_of(X, table), patches)

    def column(index: int, patch_column: Callable[[Any, Patch], object], old: object) -> Any:
        try:
            return patch_column(old, patches[index])
        except Exception as error:  # each library has errors of its own for a cast
            raise ValueError(
                f"{column_title(table.labels, index)} has a type that cannot hold the values "
                f"that it had in fit, such as {patches[index].objects()[0]!r}: {error}"
            ) from error

    if is_pandas_dataframe(source):
        source = source.copy()
        for index in patches:
            source.isetitem(index, column(index, _patched_pandas, source.iloc[:, index]))
    elif is_pyarrow_table(source):
        for index in patches:
            new = column(index, _patched_arrow, source.column(index))
            source = source.set_column(index, source.field(index).with_type(new.type), new)
    else:
        source = source.with_columns(column(i, _patched_polars, source[:, i]) for i in patches)
    return source


def in_library(X: Any, library: str) -> TableLike:
    """Convert a frame to "pandas" or "polars", with its types. Leave anything else as it is."""
    if library == "default" or not is_frame(X):
        return X
    frame = nw.from_native(X, eager_only=True)
    return frame.to_pandas() if library == "pandas" else frame.to_polars()


def _array_of(X: TableLike, table: Table) -> Any:
    """A masked array keeps its mask, and a list of rows becomes an array."""
    if table.is_sparse:
        return table.source.tocsr()
    return X if isinstance(X, np.ma.MaskedArray) else table.source


def _patched_records(
    X: Sequence[Mapping[str, object]], names: Sequence[str], patches: Mapping[int, Patch]
) -> list[dict[str, object]]:
    records = [dict(record) for record in X]
    for index, patch in patches.items():
        for row, value in zip(patch.rows.tolist(), patch.objects(), strict=True):
            records[row][names[index]] = value
    return records


def _patched_array(X: Array, patches: Mapping[int, Patch]) -> Array:
    X = X.copy(order="K")
    for index, patch in patches.items():
        kinds, values = {X.dtype.kind, patch.values.dtype.kind}, patch.values
        if X.dtype.kind in "SU":
            values = patch.objects().astype(X.dtype.kind)
            X = X.astype(np.result_type(X, values), copy=False)  # which may be longer text
        elif kinds <= set("biuf") or kinds in ({"m"}, {"M"}):
            values = np.asarray(patch.cells(whole=X.dtype.kind != "f"))
        else:
            X, values = X.astype(object, copy=False), patch.objects()
        X[patch.rows, index] = values
    return X


def _patched_pandas(column: "pd.Series", patch: Patch) -> "pd.Series":
    pandas, dtype = get_pandas(), column.dtype
    new = pandas.Series(patch.cells(whole=dtype.kind in "iu"), column.index[patch.rows])
    if patch.is_zoned:
        new = new.dt.tz_localize("UTC").dt.tz_convert(zone_named(patch.zone))
    # pandas takes a column of only NaN for floats, and one of only NaT for dates without a zone.
    is_guess = isinstance(dtype, np.dtype) and dtype.kind in "fM" and len(new) == len(column)
    if is_guess and not (patch.holds_numbers and dtype.kind == "f"):
        return new
    if dtype == "category":
        column = column.cat.add_categories(new[~new.isin(dtype.categories)].unique())
    column = column.copy()
    column.iloc[patch.rows] = patch.objects() if dtype == "O" else new.astype(column.dtype).array
    return column


def _patched_polars(column: "pl.Series", patch: Patch) -> "pl.Series":
    polars, dtype = get_polars(), column.dtype
    new = polars.Series(column.name, patch.cells(whole=dtype.is_integer()), strict=False)
    if patch.is_zoned:
        new = new.dt.replace_time_zone("UTC")
    if dtype == polars.Null or (dtype.is_float() and not patch.holds_numbers):
        return new
    return polars.concat([column, new.cast(dtype)]).gather(patch.positions(len(column)))


def _patched_arrow(column: "pa.ChunkedArray", patch: Patch) -> "pa.ChunkedArray":
    arrow, old = get_pyarrow(), without_views(column)
    new = arrow.array(patch.cells(whole=arrow.types.is_integer(old.type)))
    if patch.is_zoned:
        new = new.cast(arrow.timestamp(new.type.unit, "UTC"))
    if old.type == arrow.null() or (arrow.types.is_floating(old.type) and not patch.holds_numbers):
        return arrow.chunked_array([new])
    if arrow.types.is_dictionary(old.type):
        new = new.cast(old.type.value_type).dictionary_encode()
    both = arrow.chunked_array([*old.chunks, new.cast(old.type)])
    return both.take(patch.positions(len(column))).cast(column.type)
