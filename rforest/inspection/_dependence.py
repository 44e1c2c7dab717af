"""How the prediction changes with one column, or with a few."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.extmath import cartesian

from .._estimators.access import forest_of, threads_of
from .._forest.explain.dependence import Grid, average_over_rows, each_row
from .._forest.types import Array, Matrix, dense
from .._input.containers import TableLike
from .._input.kinds import Dates
from .._input.labels import read_weights
from .._input.parameters import find_column
from .._input.schema import Schema, is_too_large
from .._model.fitted import FittedForest
from ._calendar import NAMED_VIEWS, VIEWS, view_of_dates
from ._grids import (
    DATE_RESOLUTION,
    DATES_OF_A_FAST_VIEW,
    default_grid,
    has_levels,
    read_resolution,
    sample_of_dates,
)
from ._models import SUMS, as_ours, read_finite, response_of, tree_mean

Column = int | str


def partial_dependence(
    model: BaseEstimator,
    X: TableLike,
    features: Column | Sequence[Column],
    *,
    sample_weight: ArrayLike | None = None,
    percentiles: tuple[float, float] = (0.05, 0.95),
    grid_resolution: int | None = None,
    custom_values: Mapping[Column, ArrayLike] | None = None,
    kind: Literal["average", "individual", "both"] = "average",
    by: Literal["weekday", "season", "trend", "hour", "day of month"] | None = None,
) -> Bunch:
    """Return the mean prediction over the rows of X, as a column takes each value of a grid.

    Columns may hold numbers, levels or dates, with missing values. The result is what `predict`, or
    `predict_proba`, gives for the changed rows.

    Parameters
    ----------
    model : a fitted tree or forest, from rforest or scikit-learn
    X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
    features : int or str, or a list of them
        Positions or names. Several columns vary together, over all combinations of their grids.
    sample_weight : array-like of shape (n_samples,), optional
        The rows' weights in the mean.
    percentiles : pair of floats in [0, 1]
        The ends of the grid, for a column with more values than `grid_resolution`.
    grid_resolution : int, optional
        The most values in a column's grid: by default 100, or 1,000 for a date alone, and up to
        10,000 with `by`. Of more levels than that, the most frequent are taken.
    custom_values : dict, optional
        Grids of your own, by column.
    kind : {"average", "individual", "both"}
        "individual" gives each row's own curve.
    by : {"weekday", "season", "trend", "hour", "day of month"}, optional
        For a column of dates, whose plain curve mixes all of these. The curve over the dates of X
        is averaged by weekday, by month of the year and so on, once the others are taken out of
        it. `percentiles` do not apply to the dates.

    Returns
    -------
    Bunch
        `rforest.plot.partial_dependence` draws it.

        - `average`: (n_outputs, and an axis per column). A classifier has an output per class, or
          for two classes only the second.
        - `individual`: (n_outputs, n_samples, and an axis per column), if asked for.
        - `missing`: (n_outputs,), the average when the column is missing. It is None unless there
          is one column, and that has missing values in X.
        - `grid_values`, `feature_names`, `is_categorical`: lists, with an entry per column.
        - `output_names`: a list. `response`: what is averaged, such as "probability".
        - `by`: a list, with the argument for the column of dates and None for the others.
    """
    if kind not in ("average", "individual", "both"):
        raise ValueError(f"kind must be 'average', 'individual' or 'both', not {kind!r}.")
    if len(percentiles) != 2 or not 0 <= percentiles[0] < percentiles[1] <= 1:
        raise ValueError(f"percentiles must be two rising numbers in [0, 1], not {percentiles!r}.")
    model = as_ours(model)
    forest = forest_of(model)
    matrix, schema = read_finite(model, X), forest.schema
    columns = _read_columns(schema, features)
    views = _read_views(schema, columns, by)
    resolution = read_resolution(grid_resolution, schema, columns)
    grids = _read_custom_values(schema, custom_values or {})
    numbers = dense(matrix[:, columns]).astype(np.float64)
    is_fast = forest.reducer.name in SUMS and kind == "average" and len(columns) == 1
    n_dates = grid_resolution or (DATES_OF_A_FAST_VIEW if is_fast else DATE_RESOLUTION)
    for column, own, view in zip(columns, numbers.T, views, strict=True):
        if column not in grids and view:
            grids[column] = sample_of_dates(schema, column, own, n_dates)
        elif column not in grids:
            grids[column] = default_grid(schema, column, own, resolution, percentiles)
    grid_values = [grids[column] for column in columns]
    missing = schema.kind_of(columns[0]).read(np.nan)
    has_missing = len(columns) == 1 and bool((np.isnan(numbers) | (numbers == missing)).any())
    grid = _grid_of(schema, columns, grid_values, has_missing)
    shares = _read_shares(sample_weight, len(numbers))
    average, individual = _predict_on_grid(
        forest, matrix, shares, grid, kind != "average", threads_of(model, len(shares))
    )

    outputs, shape = _shown_outputs(forest, len(average)), tuple(map(len, grid_values))
    result = Bunch(
        missing=average[list(outputs), -1] if has_missing else None,
        grid_values=grid_values,
        feature_names=list(map(schema.feature_name, columns)),
        is_categorical=[has_levels(schema, column) for column in columns],
        output_names=list(outputs.values()),
        response=response_of(forest),
        by=views,
    )
    for name, found in ("average", average), ("individual", individual):
        if kind in (name, "both"):
            on_grid = found[list(outputs), ..., : np.prod(shape)]
            result[name] = on_grid.reshape(*on_grid.shape[:-1], *shape)
    return _seen_by(result, by, schema, columns[views.index(by)]) if by else result


def _read_views(schema: Schema, columns: list[int], by: str | None) -> list[str | None]:
    if by not in (None, *VIEWS):
        raise ValueError(f"by must be one of {', '.join(map(repr, VIEWS))}, not {by!r}.")
    are_dates = [isinstance(schema.kind_of(column), Dates) for column in columns]
    if by and sum(are_dates) != 1:
        names = list(map(schema.feature_name, columns))
        raise ValueError(f"by={by!r} needs one column of dates, and {names} has {sum(are_dates)}.")
    return [by if is_date else None for is_date in are_dates]


def _seen_by(result: Bunch, by: str, schema: Schema, column: int) -> Bunch:
    """Turn the result's axis of dates into one of weekdays, say."""
    place, kind = result.by.index(by), schema.kind_of(column)
    assert isinstance(kind, Dates)
    seconds = schema.encode_column(column, result.grid_values[place])[:, 0]
    if np.isnan(seconds).any():
        raise ValueError(f"With by={by!r}, custom_values must hold no missing date.")
    view, axis = view_of_dates(kind, seconds, by), place - len(result.by)
    for name in result.keys() & {"average", "individual"}:
        result[name] = np.moveaxis(np.moveaxis(result[name], axis, -1) @ view.weights.T, -1, axis)
    result.grid_values[place], result.is_categorical[place] = view.values, by in NAMED_VIEWS
    return result


def _position(schema: Schema, column: Column) -> int:
    if (position := find_column(column, schema.names, schema.n_columns)) is not None:
        return position
    names = f", or one of the names {list(schema.names)}" if schema.names else ""
    raise ValueError(
        f"There is no column {column!r}. Give a position below {schema.n_columns}{names}."
    )


def _read_columns(schema: Schema, features: Column | Sequence[Column]) -> list[int]:
    columns = [_position(schema, column) for column in np.array(features, object, ndmin=1)]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"features must name one or more columns, each once; got {features!r}.")
    return columns


def _read_custom_values(
    schema: Schema, custom_values: Mapping[Column, ArrayLike]
) -> dict[int, Array]:
    grids = {}
    for key, values in custom_values.items():
        column = _position(schema, key)
        if np.ndim(values) != 1 or not np.size(values):
            raise ValueError(f"custom_values[{key!r}] must be a list of one or more values.")
        numbers = schema.encode_column(column, values)[:, 0]
        if is_too_large(numbers).any():
            raise ValueError(f"custom_values[{key!r}] holds a value too large for float32.")
        is_levels = has_levels(schema, column)
        grids[column] = (
            np.array(values, object) if is_levels else schema.decode_column(column, numbers)
        )
    return grids


def _read_shares(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    weights = read_weights(sample_weight, n_rows)
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


def _grid_of(schema: Schema, columns: list[int], values: list[Array], with_missing: bool) -> Grid:
    """Combine the columns' values, the last varying fastest. A missing value is one more point."""
    choices = cartesian([np.arange(len(own)) for own in values]).T
    parts = zip(columns, values, choices, strict=True)
    points = np.hstack([schema.encode_column(c, own)[chosen] for c, own, chosen in parts])
    if with_missing:
        points = np.vstack([points, schema.encode_column(columns[0], [np.nan])])
    return Grid(np.concatenate([schema.features_of(column) for column in columns]), points)


def _predict_on_grid(
    forest: FittedForest, X: Matrix, shares: Array, grid: Grid, keep_rows: bool, n_threads: int
) -> tuple[Array, Array]:
    """Return the average as (entries, points), and the rows kept as (entries, rows, points)."""
    reducer, n_points = forest.reducer, len(grid.points)
    n_entries = sum(map(len, forest.outcome.classes)) or forest.outcome.n_outputs
    individual = np.empty((n_entries, len(shares) * keep_rows, n_points))
    if reducer.name in SUMS and not keep_rows:
        mean = tree_mean(forest, vote=reducer.name == "vote")
        return average_over_rows(mean, X, shares, grid, n_threads).T, individual

    def predict(rows: Array) -> Array:
        return reducer.link(forest.map_rows(rows, reducer.reduction(forest.ensemble), n_threads))

    average = np.zeros((n_entries, n_points))
    for rows, point, predicted in each_row(predict, X, grid):
        average[:, point] += (shares[rows, None] * predicted).sum(axis=0)
        if keep_rows:
            individual[:, rows, point] = predicted.T
    return average, individual


def _shown_outputs(forest: FittedForest, n_entries: int) -> dict[int, str]:
    """Name the entries of a prediction, but for the first of two classes."""
    class_lists = forest.outcome.classes
    if not class_lists and n_entries == 1:
        return {0: str(response_of(forest))}
    if not class_lists:
        return {k: f"output {k}" for k in range(n_entries)}
    entries = [
        (f"output {k}, " * (len(class_lists) > 1) + f"class {label}", len(classes) != 2 or index)
        for k, classes in enumerate(class_lists)
        for index, label in enumerate(classes)
    ]
    return {entry: name for entry, (name, is_shown) in enumerate(entries) if is_shown}
