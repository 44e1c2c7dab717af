"""The values at which a column's partial dependence is found."""

import math
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from .._forest.types import Array
from .._input.kinds import Booleans, Categories
from .._input.schema import Schema

_RESOLUTION = 100
DATE_RESOLUTION = 1000  # a coarser grid would show a weekly rhythm as noise
#: Where a curve is found in one walk of the trees, so many dates cost little more.
DATES_OF_A_FAST_VIEW = 10_000


def has_levels(schema: Schema, column: int) -> bool:
    return isinstance(schema.kind_of(column), Categories | Booleans)


def read_resolution(given: int | None, schema: Schema, columns: list[int]) -> int:
    if given is not None:
        return check_scalar(given, "grid_resolution", Integral, min_val=2)
    is_one_date = [schema.kind_of(column).name for column in columns] == ["date"]
    return DATE_RESOLUTION if is_one_date else _RESOLUTION


def default_grid(
    schema: Schema, column: int, numbers: Array, resolution: int, percentiles: tuple[float, float]
) -> Array:
    """Choose from a column's `numbers`, and return values of the kind that the user gave."""
    kind, known = schema.kind_of(column), _known(schema, column, numbers)
    grid, counts = np.unique(known, return_counts=True)
    if len(grid) > resolution and has_levels(schema, column):
        grid = grid[np.sort(np.argsort(-counts, kind="stable")[:resolution])]
    elif len(grid) > resolution:
        low, high = np.quantile(known, percentiles)
        if low == high:
            low, high = grid[0], grid[-1]
        spread = np.linspace(low, high, resolution)
        # A date between those of X could have an hour or a weekday that never occurs.
        grid = np.unique(grid[grid.searchsorted(spread)]) if kind.name == "date" else spread
    is_truth = kind.name == "boolean" and np.isin(grid, (0, 1)).all()
    return grid.astype(bool) if is_truth else schema.decode_column(column, grid)


def sample_of_dates(schema: Schema, column: int, numbers: Array, resolution: int) -> Array:
    """Take a random date from each of some equal runs. Even steps could keep to one weekday."""
    dates = np.unique(_known(schema, column, numbers))
    starts = np.linspace(0, len(dates), min(resolution, len(dates)) + 1, dtype=int)
    chosen = np.random.default_rng(0).integers(starts[:-1], starts[1:])
    return schema.decode_column(column, dates[chosen])


def _known(schema: Schema, column: int, numbers: Array) -> Array:
    known = numbers[~np.isnan(numbers) & (numbers != schema.kind_of(column).read(math.nan))]
    if not len(known):
        raise ValueError(
            f"Column {schema.feature_name(column)!r} has no value in X that the model knows. "
            "Give its grid in custom_values."
        )
    return known
