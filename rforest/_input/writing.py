"""Give a table back in the user's container: with some cells replaced, or with fewer columns."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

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
from .containers import (
    TableLike,
    cells_of,
    is_batch,
    is_frame,
    is_records,
    wrap,
)
from .frames import without_views
from .levels import as_level
from .schema import column_title
from .table import Table
from .times import zone_named

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

# A number may be rounded to a whole one, or to the narrowest float, and still count as held.
_ABSOLUTE_ROUNDING, _RELATIVE_ROUNDING = 0.5, 1e-3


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

    @property
    def holds_floats(self) -> bool:
        return all(isinstance(value, float | np.floating) for value in self.values)

    def gives_type(self, n_rows: int, kind: str = "f") -> bool:
        """Tell whether a column of this kind has only gaps, which say nothing of its type.

        NaN passes for floats, None for objects, and NaT for dates without a zone.
        """
        is_other = {"M": True, "f": not self.holds_floats, "O": self.values.dtype.kind != "O"}
        return len(self.rows) == n_rows and is_other.get(kind, False)

    def objects(self) -> Array:
        """Return the values as Python's own."""
        if self.values.dtype.kind in "mM":
            return object_array([_time_object(value, self.zone) for value in self.values])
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


def _time_object(value: Any, zone: str | None) -> object:
    """Only pandas has objects for nanoseconds. Without it, they are dropped."""
    time: Any = as_level(value, zone)
    if isinstance(time, str) and (pandas := get_pandas()):
        is_date = isinstance(value, np.datetime64)
        time = pandas.Timestamp(value, tz=zone and "UTC") if is_date else pandas.Timedelta(value)
    elif isinstance(time, str):
        time = as_level(value.astype(f"{value.dtype.char}8[us]"), zone)
    return time.astimezone(zone_named(zone)) if zone and hasattr(time, "astimezone") else time


def take_columns(X: TableLike, table: Table, columns: Sequence[int]) -> TableLike:
    """Return some columns of X, which has been read as `table`."""
    source = table.source
    if is_records(X):
        names = [(table.names or ())[index] for index in columns]
        return [{name: record[name] for name in names} for record in X]
    if is_pandas_dataframe(source):
        return source.iloc[:, columns]
    if is_batch(X) or is_pyarrow_table(X):
        return X.select(columns)
    if is_frame(source):
        # Unlike select, this keeps the rows even if no column is left.
        return source.drop(np.delete(source.columns, columns).tolist())
    return _array_of(X, table)[:, columns]


def patched(X: TableLike, table: Table, patches: Mapping[int, Patch]) -> TableLike:
    """Return a copy of X, which has been read as `table`, with a patch on some columns.

    Columns keep their types, but for one whose type only says that it has no values.
    """
    source = table.source
    if is_records(X):
        return _patched_records(X, table.names or (), patches)

    def column(index: int, patch_column: Callable[[Any, Patch], Any], old: object) -> Any:
        try:
            return _checked(patch_column(old, patches[index]), patches[index])
        except Exception as error:  # each library has errors of its own for a cast
            raise ValueError(
                f"{column_title(table.labels, index)} has a type that cannot hold the values "
                f"that it had in fit, such as {patches[index].objects()[0]!r}: {error}"
            ) from error

    if not is_frame(source):
        array = _array_of(X, table)
        if isinstance(array, np.ma.MaskedArray):
            array = array.copy().soften_mask()  # a hard mask would ignore the fills
        elif isinstance(X, list | tuple) and not all(p.holds_numbers for p in patches.values()):
            array = np.array(X, object)  # the user chose no type
        new = {index: column(index, _patched_numpy, array[:, index]) for index in patches}
        filled: Any = _with_columns(array, new)
        return filled.harden_mask() if getattr(X, "hardmask", False) else filled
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
    return source.combine_chunks().to_batches()[0] if is_batch(X) else source


def in_library(X: Any, library: str) -> TableLike:
    """Convert a frame to "pandas" or "polars", with its types. Leave anything else as it is."""
    if library == "default" or not (is_frame(X) or is_batch(X)):
        return X
    frame = nw.from_native(wrap(X).source, eager_only=True)
    return frame.to_pandas() if library == "pandas" else frame.to_polars()


def renamed(X: Any, names: list[str]) -> TableLike:
    """Give the columns of a frame other names, if they have any. Leave anything else as it is."""
    if not (is_frame(X) or is_batch(X)) or not names or not wrap(X).names:
        return X
    if is_batch(X):
        return X.rename_columns(names)
    frame = nw.from_native(X, eager_only=True)
    return frame.rename(dict(zip(frame.columns, names, strict=True))).to_native()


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


def _checked(column: Any, patch: Patch) -> Any:
    """A cast may silently turn 300 into 44, True or infinity."""
    if patch.holds_numbers and (found := (cells := cells_of(column)).numbers) is not None:
        found, wanted = cells.spread(found)[patch.rows].astype(float), patch.values.astype(float)
        if not (is_held := np.isclose(found, wanted, _RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING)).all():
            raise ValueError(f"{wanted[~is_held][0]:g} would become {found[~is_held][0]:g}")
    return column


def _with_columns(X: Array, columns: Mapping[int, Array]) -> Array:
    """The type widens only for longer text, or for a column that had no proper type."""
    X = X.astype(np.result_type(X.dtype, *(one.dtype for one in columns.values())))
    for index, column in columns.items():
        X[:, index] = column
    return X


def _patched_numpy(column: Array, patch: Patch) -> Array:
    try:
        new = _cast(patch, column.dtype)
    except (TypeError, ValueError):
        if column.dtype.kind != "f" or not patch.gives_type(len(column)):
            raise
        return patch.objects()
    column = column.astype(np.result_type(column.dtype, new.dtype))
    column[patch.rows] = new
    return column


def _cast(patch: Patch, dtype: np.dtype) -> Array:
    """Unlike NumPy, this takes no date for a number, and no number for a date."""
    if dtype.kind == "O":
        return patch.objects()
    if dtype.kind in "SUT":
        return patch.objects().astype(dtype if dtype.kind == "T" else dtype.kind)
    if dtype.kind in "mM":
        times = list(map(as_level, patch.objects()))
        if patch.holds_numbers or any(getattr(one, "tzinfo", None) for one in times):
            raise TypeError(f"the array holds {dtype}")
        exact = (
            patch.values if patch.values.dtype.kind == dtype.kind else np.array(times, dtype.char)
        )
        new = exact.astype(dtype)
        if np.can_cast(exact.dtype, dtype) and (new.astype(exact.dtype) != exact).any():
            raise ValueError(f"that is out of the range of {dtype}")
        return new
    if patch.values.dtype.kind in "mM":
        raise TypeError(f"the array holds {dtype}")
    if dtype.kind == "b" and not patch.holds_numbers:
        raise TypeError("the array holds booleans")
    with np.errstate(all="ignore"):  # the result is checked
        return np.asarray(patch.cells(whole=dtype.kind != "f")).astype(dtype)


def _patched_pandas(column: "pd.Series", patch: Patch) -> "pd.Series":
    pandas, dtype = get_pandas(), column.dtype
    if isinstance(dtype, pandas.SparseDtype):
        dense = _patched_pandas(column.sparse.to_dense(), patch)
        return dense.astype(dtype) if dense.dtype.kind in "f" + dtype.kind else dense
    new = pandas.Series(patch.cells(whole=dtype.kind in "iu"), column.index[patch.rows])
    if patch.is_zoned:
        new = new.dt.tz_localize("UTC").dt.tz_convert(zone_named(patch.zone))
    if isinstance(dtype, np.dtype) and patch.gives_type(len(column), dtype.kind):
        return new
    if dtype == "category":
        column = _with_levels(column, pandas.Index(new))
    column = column.copy()
    column.iloc[patch.rows] = patch.objects() if dtype == "O" else new.astype(column.dtype).array
    return column


def _with_levels(column: "pd.Series", needed: "pd.Index") -> "pd.Series":
    known = column.cat.categories
    if not len(unseen := needed.difference(known, sort=False)):
        return column
    if column.cat.ordered:
        raise ValueError(f"its ordered categories have no place for {unseen[0]!r}")
    # add_categories would join unsigned and signed integers as floats.
    levels = get_pandas().Index([*known, *unseen], tupleize_cols=False)
    with suppress(TypeError, ValueError, OverflowError):
        if (typed := levels.astype(known.dtype)).tolist() == levels.tolist():
            levels = typed
    return column.cat.set_categories(levels)


def _patched_polars(column: "pl.Series", patch: Patch) -> "pl.Series":
    polars, dtype = get_polars(), column.dtype
    if (own := patch.values.dtype).kind in "mM":  # polars has no unit above milliseconds
        unit = np.promote_types(own, f"{own.char}8[ms]")
        patch = patch._replace(values=patch.values.astype(unit))
    new = polars.Series(column.name, patch.cells(whole=dtype.is_integer()), strict=False)
    if patch.is_zoned:
        new = new.dt.replace_time_zone("UTC")
    if dtype == polars.Null or (dtype.is_float() and patch.gives_type(len(column))):
        # polars knows zones only by name, and not by their offset.
        is_named = patch.is_zoned and isinstance(zone_named(patch.zone), ZoneInfo)
        return new.dt.convert_time_zone(patch.zone) if is_named else new
    return polars.concat([column, new.cast(dtype)]).gather(patch.positions(len(column)))


def _patched_arrow(column: "pa.ChunkedArray", patch: Patch) -> "pa.ChunkedArray":
    arrow, old = get_pyarrow(), without_views(column)
    new = arrow.array(patch.cells(whole=arrow.types.is_integer(old.type)))
    if patch.is_zoned:
        new = new.cast(arrow.timestamp(new.type.unit, zone_named(patch.zone)))
    is_float = arrow.types.is_floating(old.type)
    if old.type == arrow.null() or (is_float and patch.gives_type(len(column))):
        return arrow.chunked_array([new])
    if arrow.types.is_dictionary(old.type):
        new = new.cast(old.type.value_type).dictionary_encode()
    both = arrow.chunked_array([*old.chunks, new.cast(old.type)])
    return both.take(patch.positions(len(column))).cast(column.type)
