"""The columns that a model was fitted on, and the features that its trees see."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .._core.data.hashes import has_duplicates
from .._forest.types import Array, Matrix, sparse_pattern
from .cells import Cells
from .containers import as_table, cells_of
from .kinds import (
    CAST_NUMBERS,
    NUMBERS,
    Categories,
    Dates,
    Identifiers,
    Kind,
    MisfitError,
    Numbers,
    Ordered,
)
from .levels import as_level, family_of, key_of
from .parameters import Constraints, read_directions
from .table import Table
from .times import CALENDAR_PARTS

# Up to here, reading cell by cell takes less time than the calls that fetch a frame's columns.
_FEW_ROWS = 100
#: The types that NumPy turns into the right float by itself.
_PLAIN_NUMBERS = frozenset(
    {float, int, bool, NoneType, np.float64, np.float32, np.int64, np.int32, np.int16, np.bool_}
)
#: Cell-by-cell reading gives up on these. Reading by column then succeeds or names the cause.
_CELL_ERRORS = (LookupError, TypeError, ValueError, OverflowError, NotImplementedError)


@dataclass(frozen=True)
class Schema:
    """Column `i` gives feature `i`. The calendar parts of dates follow as further features."""

    n_columns: int
    kinds: dict[int, Kind]  # a column without one holds numbers
    names: tuple[str, ...] | None = field(default=None, compare=False)
    casts: bool = field(default=False, compare=False)  # see `CastNumbers`

    def kind_of(self, column: int) -> Kind:
        return self.kinds.get(column, CAST_NUMBERS if self.casts else NUMBERS)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether a matrix of numbers holds the features as they are."""
        return all(isinstance(kind, Numbers) for kind in self.kinds.values())

    @cached_property
    def levels(self) -> dict[int, list[Hashable]]:
        """The levels of each feature that trees split into sets; a level's code is its position."""
        return {
            index: kind.levels
            for index, kind in sorted(self.kinds.items())
            if isinstance(kind, Categories) and not isinstance(kind, Ordered)
        }

    def without_levels(self, columns: Iterable[int]) -> "Schema":
        """Return the schema in which some categories are identifiers."""
        left_out = {column: Identifiers.of(self.levels[column]) for column in columns}
        return replace(self, kinds=self.kinds | left_out)

    def of_features(self, features: Iterable[int]) -> "Schema":
        """Return the schema of a matrix whose columns are these features, encoded already."""
        kinds = [self.kinds[one] if one in self.levels else None for one in features]
        return Schema(len(kinds), {index: kind for index, kind in enumerate(kinds) if kind})

    @cached_property
    def dates_with_parts(self) -> list[tuple[int, Dates]]:
        by_column = sorted(self.kinds.items())
        return [
            (index, kind) for index, kind in by_column if isinstance(kind, Dates) and kind.parts
        ]

    @cached_property
    def _parts(self) -> list[tuple[int, str]]:
        return [(index, part) for index, kind in self.dates_with_parts for part in kind.parts]

    @cached_property
    def n_features(self) -> int:
        return self.n_columns + len(self._parts)

    @cached_property
    def n_categories(self) -> Array:
        counts = np.full(self.n_features, -1, np.int32)
        counts[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        return counts

    @cached_property
    def column_of_feature(self) -> Array:
        return np.r_[: self.n_columns, [index for index, _ in self._parts]].astype(np.int32)

    def features_of(self, column: int) -> Array:
        parts = [self.n_columns + k for k, (index, _) in enumerate(self._parts) if index == column]
        return np.array([column, *parts])

    def sum_by_column(self, values: Array) -> Array:
        """Turn numbers per feature, on the last axis, into numbers per column."""
        if not self._parts:
            return values
        sums = values[..., : self.n_columns].copy()
        for feature, (index, _) in enumerate(self._parts, self.n_columns):
            sums[..., index] += values[..., feature]
        return sums

    def directions(self, monotonic_cst: Constraints) -> Array | None:
        """Return each feature's monotonic constraint as int8, or None if there is none."""
        by_column = read_directions(monotonic_cst, self.names, self.n_columns)
        if not by_column.any():
            return None
        for index in self.levels:
            if by_column[index]:
                raise ValueError(
                    "Categorical features cannot have monotonic constraints. If the levels of "
                    f"{self.column_title(index)} have an order, make it an ordered category."
                )
        for index, _ in self._parts:
            if by_column[index]:
                raise ValueError(
                    f"A warm start cannot add a monotonic constraint on the dates in "
                    f"{self.column_title(index)}, whose calendar parts old trees use."
                )
        return np.pad(by_column, (0, len(self._parts)))

    # Showing features

    def column_title(self, column: int) -> str:
        return column_title(self.names, int(column))

    def feature_name(self, feature: int) -> str:
        if feature < self.n_columns:
            return self.names[feature] if self.names else f"x{feature}"
        index, part = self._parts[feature - self.n_columns]
        return f"{self.feature_name(index)} ({part})"

    def describe_threshold(
        self, feature: int, threshold: float, decimals: int = 2
    ) -> tuple[str, str]:
        """Say which values go left and which right, at a split that is not of categories."""
        if math.isinf(threshold):
            return "is not missing", "is missing"
        if feature < self.n_columns:
            return self.kind_of(feature).describe_threshold(threshold, decimals)
        shown = CALENDAR_PARTS[self._parts[feature - self.n_columns][1]].describe(int(threshold))
        return f"<= {shown}", f"> {shown}"

    def decode_column(self, column: int, numbers: Array) -> Array:
        """Turn the numbers of a column's first feature back into its values."""
        return self.kind_of(column).decode(np.asarray(numbers, np.float64))

    # Reading values

    def encode(self, table: Table, sort: bool = True) -> Matrix:
        """Return a table's features. Infinities in dense input are left to the kernels.

        Without `sort`, the cells of a sparse row may keep their order, which no walk minds.
        """
        n_rows, n_columns = table.shape
        if (
            self.is_numeric
            and not table.is_faster_by_row
            and (numbers := table.numbers) is not None
        ):
            return numbers if isinstance(numbers, np.ndarray) else self._canonical(numbers, sort)
        refuse_sparse(table)
        with suppress(*_CELL_ERRORS):
            if n_rows <= _FEW_ROWS and (rows := table.rows()) is not None:
                return self._encode_rows(rows)
        features = np.empty((n_rows, self.n_features), order="F")

        def encode_column(index: int) -> None:
            with naming_errors(table.labels or self.names, index):
                self._encode_cells(index, table.column(index), features, self.features_of(index))

        table.map_columns(encode_column, range(n_columns))
        return features

    def encode_records(self, records: Sequence[Mapping[str, object]]) -> Matrix:
        """Return the features of dicts, whose keys are the names of the columns."""
        if (names := self.names) is None:
            raise ValueError(
                "Records are matched by name, but the model was fitted without column names. "
                "Fit it on a data frame, or pass each row as a list."
            )
        try:
            return self._encode_rows(map(record.__getitem__, names) for record in records)
        except (*_CELL_ERRORS, AttributeError):
            pass
        return self.encode(as_table(records, names))

    def encode_column(self, column: int, values: ArrayLike) -> Array:
        """Return the features of one column's values, as (values, `features_of(column)`)."""
        cells = cells_of(values)
        features = np.empty((len(cells), len(self.features_of(column))))
        with naming_errors(self.names, column):
            self._encode_cells(column, cells, features, np.arange(features.shape[1]))
        return features

    def _encode_cells(self, column: int, cells: Cells, out: Array, places: Array) -> None:
        kind = self.kind_of(column)
        try:
            out[:, places[0]] = numbers = kind.encode(cells)
        except MisfitError as error:
            raise ValueError(_describe_misfit(error, kind)) from None
        if isinstance(kind, Dates) and kind.parts:
            out[:, places[1:]] = kind.parts_of(numbers, cells)

    @cached_property
    def _readers(self) -> list[tuple[int, Callable[[object], float]]]:
        others = (item for item in self.kinds.items() if not isinstance(item[1], Numbers))
        return [(index, kind.reader) for index, kind in others if not getattr(kind, "parts", ())]

    def _encode_rows(self, rows: Iterable[Iterable[object]]) -> Array:
        features: list[object] = []
        for cells in rows:
            row: list[Any] = list(cells)
            for index, kind in self.dates_with_parts:
                row[index] = kind.read(date := row[index])
                row += kind.parts_of_one(row[index], date)
            for index, read in self._readers:
                row[index] = read(row[index])
            if not _PLAIN_NUMBERS.issuperset(map(type, row)):
                for index, cell in enumerate(row):
                    if type(cell) not in _PLAIN_NUMBERS:
                        row[index] = self.kind_of(index).read(cell)
            features += row
        return np.fromiter(features, np.float64, len(features)).reshape(-1, self.n_features)

    def _canonical(self, X: scipy.sparse.sparray, sort: bool) -> Matrix:
        """Return what `X.toarray()` shows, with one entry per cell. CSC stays CSC."""
        compressed = {"csr": scipy.sparse.csr_array, "csc": scipy.sparse.csc_array}
        if X.format in compressed:
            X = compressed[X.format]((X.data, X.indices, X.indptr), X.shape)
            X.check_format(full_check=True)
        elif X.format == "coo":
            X = scipy.sparse.coo_array((X.data, (X.row, X.col)), X.shape).tocsr()  # checks indices
        else:
            X = scipy.sparse.csr_array(X)
        if not X.has_canonical_format and (
            sort or has_duplicates(*sparse_pattern(X), max(X.shape))
        ):
            # Converting twice sorts long rows in less time than SciPy's sort.
            X = X.tocsc().tocsr() if X.format == "csr" else X.copy()
            X.sum_duplicates()
        extremes = np.array([X.data.min(initial=0), X.data.max(initial=0)])
        if np.isnan(extremes).any():
            raise ValueError(
                "Input X contains NaN, which sparse input cannot hold; pass a dense X."
            )
        if is_too_large(extremes).any():
            raise self.too_large_error(X)
        return X

    def refuse_too_large(self, matrix: Matrix) -> Matrix:
        """Check features that no kernel is about to check. `encode` has checked sparse ones."""
        if isinstance(matrix, np.ndarray):
            ends = np.array([np.fmin.reduce(matrix, None), np.fmax.reduce(matrix, None)])
            if is_too_large(ends).any():
                raise self.too_large_error(matrix)
        return matrix

    def too_large_error(self, matrix: Matrix) -> ValueError:
        """Name the cell for which a kernel raised OverflowError."""
        if isinstance(matrix, np.ndarray):
            row, index = np.argwhere(is_too_large(matrix))[0]
        else:
            cells = matrix.tocoo()
            cell = is_too_large(cells.data).argmax()
            row, index = cells.row[cell], cells.col[cell]
        return ValueError(
            "Input X contains infinity or a value too large for dtype('float32'): "
            f"{matrix[row, index]} in row {row} of {self.column_title(index)}."
        )

    def __reduce__(self) -> tuple[type["Schema"], tuple[object, ...]]:
        return Schema, (self.n_columns, self.kinds, self.names, self.casts)


def is_too_large(numbers: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.isinf(numbers.astype(np.float32))


def _describe_misfit(error: MisfitError, kind: Kind) -> str:
    level = as_level(error.value)
    shown = repr(level) if isinstance(level, str) else level
    return (
        f"holds {family_of(key_of(level))} ({shown} in row {error.row}), but it was fitted on "
        f"{kind.holds}. {kind.advice}"
    )


def column_title(labels: Sequence[Hashable] | None, index: int) -> str:
    return f"column {labels[index] if labels else index!r}"


@contextmanager
def naming_errors(labels: Sequence[Hashable] | None, index: int) -> Iterator[None]:
    """Put the column's name before an error, whose message says what the column holds."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{column_title(labels, index)} {error}.") from None


def refuse_sparse(table: Table) -> None:
    if table.is_sparse:
        raise NotImplementedError("Categorical features not supported with sparse inputs.")
