"""The parameters that say something about each column."""

from collections.abc import Mapping, Sequence, Set
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._forest.types import Array
from .containers import as_array
from .table import Table

CategoricalFeatures: TypeAlias = ArrayLike | None
Constraints: TypeAlias = ArrayLike | Mapping[str, int] | Mapping[int, int] | None


def declared_categories(table: Table, declared: CategoricalFeatures) -> list[int]:
    """Return the columns that `categorical_features` picks."""
    n_features = table.shape[1]
    if isinstance(declared, str):
        indices = range(n_features if table.numbers is None else 0)
        return [index for index in indices if table.column(index).is_category]
    if declared is None:
        return []
    chosen = as_array(list(declared) if isinstance(declared, Set) else declared)
    if chosen.size == 0:
        return []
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


def _indices_of_names(table: Table, names: list[str]) -> list[int]:
    if (labels := table.labels) is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when X has no column names."
        )
    if unknown := [name for name in names if name not in labels]:
        raise ValueError(
            f"categorical_features has an item value {unknown[0]!r} which is not a valid feature "
            f"name; the columns are {labels}."
        )
    return sorted({labels.index(name) for name in names})


def read_directions(setting: Constraints, names: Sequence[str] | None, n_columns: int) -> Array:
    """Return `monotonic_cst` as -1, 0 or 1 for each column."""
    if setting is None:
        return np.zeros(n_columns, np.int8)
    if isinstance(setting, Mapping):
        directions = np.zeros(n_columns, object)
        for label, direction in setting.items():
            if (column := find_column(label, names, n_columns)) is None:
                known = f"the columns are {list(names)}" if names else "X has no column names"
                raise ValueError(
                    f"monotonic_cst has the key {label!r}, which is not a column: {known}."
                )
            directions[column] = direction
    else:
        directions = np.asarray(setting)
    if directions.shape != (n_columns,):
        raise ValueError(
            f"monotonic_cst has shape {', '.join(map(str, directions.shape)) or '()'} "
            f"but the input data X has {n_columns} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        given = setting if directions.dtype == object else np.unique(directions)
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {given}"
        )
    return directions.astype(np.int8)


def find_column(label: object, names: Sequence[str] | None, n_columns: int) -> int | None:
    """Return the position of a column that is given by its position or its name, if it exists."""
    if isinstance(label, Integral) and 0 <= int(label) < n_columns:
        return int(label)
    return names.index(label) if names and isinstance(label, str) and label in names else None


def read_coverage(coverage: float) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
    return float(coverage)
