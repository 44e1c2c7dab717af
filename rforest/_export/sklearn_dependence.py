"""Partial dependence for the models that scikit-learn's recursion over `tree_` cannot serve."""

import inspect
from collections.abc import Callable

import numpy as np
from sklearn.inspection import partial_dependence

from .._forest.explain.dependence import Grid, each_row
from .._forest.types import Array, Matrix
from .._input.containers import TableLike
from .._input.schema import Schema
from .predictor import ExportError


def table_of_caller() -> TableLike:
    """Return the X of the call of scikit-learn's `partial_dependence` that is under way.

    That function picks recursion by the estimator's class, and then withholds X. But a median of
    trees has no partial dependence without rows, and a subclass has no other way to get them.
    """
    code, frame = inspect.unwrap(partial_dependence).__code__, inspect.currentframe()
    while frame is not None:
        if frame.f_code is code:
            return frame.f_locals["X"]
        frame = frame.f_back
    raise ExportError("Recursion over tree_ would misread this model; pass method='brute'.")


def mean_predictions(
    predict: Callable[[Array], Array], features: Matrix, schema: Schema, grid: Array, columns: Array
) -> Array:
    """Return, as (outputs, points), the mean prediction with the columns set to each point."""
    replaced = np.concatenate([schema.features_of(column) for column in columns])
    points = np.hstack([schema.encode_column(*axis) for axis in zip(columns, grid.T, strict=True)])
    sums: list[Array | int] = [0] * len(points)
    for _, point, predictions in each_row(predict, features, Grid(replaced, points)):
        sums[point] += predictions.sum(axis=0)
    return np.array(sums).T / features.shape[0]
