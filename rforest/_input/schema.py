"""Turn the user's X into a matrix of numbers, with categories as codes."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from .._forest.types import MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS, Array, Matrix
from . import containers
from .containers import column_of, is_frame, is_missing


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    n_columns: int
    categories: dict[int, list[Any]]  # sorted, for each categorical column
    names: tuple[str, ...] | None = field(default=None, compare=False)

    @property
    def n_features(self) -> int:
        return self.n_columns

    @property
    def levels(self) -> dict[int, list[Any]]:
        return self.categories

    @property
    def is_numeric(self) -> bool:
        return not self.categories

    @cached_property
    def column_of_feature(self) -> Array:
        return np.arange(self.n_features, dtype=np.int32)

    def features_of(self, column: int) -> Array:
        return np.flatnonzero(self.column_of_feature == column)

    def sum_by_column(self, values: Array, axis: int = -1) -> Array:
        return values

    def feature_name(self, feature: int) -> str:
        return self.names[feature] if self.names else f"x{feature}"

    def describe_cut(self, feature: int, threshold: float, decimals: int = 2) -> tuple[str, str]:
        return f"<= {threshold:.{decimals}f}", f"> {threshold:.{decimals}f}"

    def encode_column(self, column: int, values: Any) -> Array:
        levels = {0: self.categories[column]} if column in self.categories else {}
        return Schema(1, levels).encode(containers.as_array(values)[:, None])

    def decode_column(self, column: int, numbers: Array) -> Array:
        if column not in self.categories:
            return numbers
        levels = np.array([*self.categories[column], None], object)
        return levels[np.nan_to_num(numbers, nan=-1).astype(np.intp)]

    @cached_property
    def n_categories(self) -> Array:
        counts = np.full(self.n_features, -1, np.int32)
        counts[list(self.categories)] = [len(levels) for levels in self.categories.values()]
        return counts

    @cached_property
    def _codes(self) -> dict[int, dict[Any, int]]:
        return {
            index: {level: code for code, level in enumerate(levels)}
            for index, levels in self.categories.items()
        }

    @classmethod
    def of(cls, table: Any, categorical_features: Any) -> "Schema":
        categories = {}
        for index in categorical_indices(table, categorical_features):
            _refuse_sparse(table)
            levels = containers.in_order(containers.factorize(column_of(table, index))[0])
            if len(levels) > MAX_CATEGORIES:
                raise ValueError(f"{name_of(table, index)} has over {MAX_CATEGORIES:,} categories.")
            categories[index] = levels
        labels = containers.column_labels(table) if is_frame(table) else [None]
        names = tuple(labels) if all(isinstance(label, str) for label in labels) else None
        return cls(table.shape[1], categories, names)

    def encode(self, table: Any) -> Matrix:
        """Return the result of `as_table` as numbers. Infinities are left to the kernels."""
        if self.categories:
            _refuse_sparse(table)
        elif (cells := containers.numeric_cells(table)) is not None:
            return cells if isinstance(cells, np.ndarray) else _canonical(cells)
        cells = np.empty(table.shape, order="F")
        for index in range(self.n_features):
            encode = self._category_codes if index in self.categories else _numbers
            cells[:, index] = encode(table, index)
        return cells

    def _category_codes(self, table: Any, index: int) -> Array:
        distinct, indices = containers.factorize(column_of(table, index))
        codes = np.array([*(self._codes[index].get(value, np.nan) for value in distinct), np.nan])
        if np.isnan(codes).all():
            _refuse_other_type(name_of(table, index), distinct, self.categories[index])
        return codes[indices]


def as_table(X: Any) -> Any:
    """Return X as a frame, a sparse matrix or an array, of two dimensions and allowed size."""
    if not (is_frame(X) or scipy.sparse.issparse(X)):
        X = containers.as_array(X)
    if len(X.shape) != 2 or 0 in X.shape or (not is_frame(X) and X.dtype.kind == "c"):
        # scikit-learn's messages for these are the ones that users know.
        refused = np.empty(X.shape) if is_frame(X) else X
        check_array(refused, accept_sparse=True, dtype=None, ensure_all_finite=False)
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
    if X.shape[0] > MAX_ROWS or X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {X.shape}; the limits are {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
        )
    return X


def name_of(table: Any, index: int) -> str:
    return f"column {containers.column_labels(table)[index] if is_frame(table) else index!r}"


def too_large_error(table: Any, matrix: Matrix) -> ValueError:
    """Name the cell for which a kernel raised OverflowError."""
    with np.errstate(over="ignore"):
        if isinstance(matrix, np.ndarray):
            row, index = np.argwhere(np.isinf(matrix.astype(np.float32)))[0]
        else:
            cells = matrix.tocoo()
            cell = np.isinf(cells.data.astype(np.float32)).argmax()
            row, index = cells.row[cell], cells.col[cell]
    return ValueError(
        "Input X contains infinity or a value too large for dtype('float32'): "
        f"{matrix[row, index]} in row {row} of {name_of(table, int(index))}."
    )


def categorical_indices(table: Any, declared: Any) -> list[int]:
    n_features = table.shape[1]
    if isinstance(declared, str):
        indices = range(n_features if is_frame(table) else 0)
        return [i for i in indices if containers.has_category_type(column_of(table, i))]
    if declared is None or len(declared) == 0:
        return []
    chosen = containers.as_array(declared)
    if chosen.dtype.kind == "b":
        if chosen.shape != (n_features,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"got: {chosen.shape}"
            )
        return np.flatnonzero(chosen).tolist()
    if chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= n_features:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1]"
            )
        return np.unique(chosen).tolist()
    if not all(isinstance(name, str) for name in chosen):
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, "
            f"got: {chosen.dtype.name}."
        )
    return _indices_of_names(table, chosen.tolist())


def _indices_of_names(table: Any, names: list[str]) -> list[int]:
    if not is_frame(table):
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when X has no column names."
        )
    labels = containers.column_labels(table)
    if unknown := [name for name in names if name not in labels]:
        raise ValueError(
            f"categorical_features has an item value {unknown[0]!r} which is not a valid feature "
            f"name; the columns are {labels}."
        )
    return sorted({labels.index(name) for name in names})


def _refuse_sparse(table: Any) -> None:
    if scipy.sparse.issparse(table):
        raise NotImplementedError("Categorical features not supported with sparse inputs.")


def _refuse_other_type(name: str, values: list[Any], levels: list[Any]) -> None:
    """Refuse '1' for 1, and 1 for '1', which would all silently count as unseen."""
    given, known = (
        {"text" if isinstance(value, str) else "numbers" for value in some if not is_missing(value)}
        for some in (values, levels[:1] + levels[-1:])
    )
    if given and known and not given & known:
        raise ValueError(f"{name} holds {given.pop()}, but it was fitted on {known.pop()}.")


def _numbers(table: Any, index: int) -> Array:
    column = column_of(table, index)
    if containers.holds_times(column):
        raise ValueError(
            f"{name_of(table, index)} holds dates or durations. Convert them to numbers in a unit "
            "of your choice, such as seconds since 1970."
        )
    cells = np.asarray(column)
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name_of(table, index)}.")
    with suppress(TypeError, ValueError, OverflowError):
        return cells.astype(np.float64)
    numbers = np.empty(len(cells))
    for row, value in enumerate(cells.tolist()):
        try:
            numbers[row] = np.nan if is_missing(value) else float(value)
        except OverflowError:
            numbers[row] = np.inf
        except TypeError as error:
            raise TypeError(f"{name_of(table, index)}, row {row}: {error}") from None
        except ValueError:
            raise ValueError(
                f"{name_of(table, index)} holds text ({value!r} in row {row}). If {value!r} marks "
                f"a missing value, read the file with na_values={value!r}; if the column is a "
                "category, list it in categorical_features."
            ) from None
    return numbers


def _canonical(X: Any) -> Matrix:
    """Return the matrix that `X.toarray()` shows, with one sorted entry per cell."""
    compressed = {"csr": scipy.sparse.csr_array, "csc": scipy.sparse.csc_array}
    if X.format in compressed:
        X = compressed[X.format]((X.data, X.indices, X.indptr), X.shape)
        X.check_format(full_check=True)
    elif X.format == "coo":
        X = scipy.sparse.coo_array((X.data, (X.row, X.col)), X.shape)  # checks the indices
    X = scipy.sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if np.isnan(X.data).any():
        raise ValueError("Input X contains NaN, which sparse input cannot hold; pass a dense X.")
    with np.errstate(over="ignore"):
        if np.isinf(X.data.astype(np.float32, copy=False)).any():
            raise too_large_error(X, X)
    return X
