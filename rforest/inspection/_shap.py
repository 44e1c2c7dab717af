"""What each column contributes to each row's prediction."""

from __future__ import annotations

from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from .._estimators.access import forest_of, threads_of
from .._forest.explain.shapley import Shapley
from .._forest.progress import progress
from .._forest.types import Array, Matrix
from .._input.cells import Cells, is_missing
from .._input.containers import TableLike, as_table
from .._input.kinds import Categories, Numbers
from .._input.schema import Schema
from .._model.fitted import FittedForest
from ._models import SUMS, as_ours, read_finite, tree_mean
from ._rescaling import as_probabilities

_MISSING = "missing"


class ShapValues(Bunch):
    """A Bunch in which `values` is the array, as in shap, and not the method of a dict."""

    @property
    def values(self) -> Array:
        return self["values"]


def shap_values(
    model: BaseEstimator,
    X: TableLike,
    *,
    background: TableLike | None = None,
    interactions: bool = False,
    output: Literal["prediction", "probability", "mean"] = "prediction",
) -> ShapValues:
    """Return exact SHAP values: how far each column moves each row's prediction from the base.

    A row's values and its base value add up to `predict`, or for a classifier to `predict_proba`.
    Those of a boosted classifier add up to its log odds, which `decision_function` returns.
    The model's `n_jobs` and `verbose` apply.

    Parameters
    ----------
    model : a fitted tree or forest, from rforest or scikit-learn
    X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        The rows to explain.
    background : the same kind of table, optional
        Rows whose values stand in for columns that are left out, which gives interventional
        values. Every row is used, and the time grows with their number. By default a column that is
        left out sends a row down both sides of its splits, in the shares that the training rows
        took, which gives path-dependent values.
    interactions : bool
        Whether to divide each value further, into a matrix. An entry off its diagonal is half of
        the interaction of two columns, and each of its rows adds up to a column's value.
    output : {"prediction", "probability", "mean"}
        Medians, quantiles and calibrated probabilities are not sums over the trees, and
        "prediction" refuses them. "probability" is for two classes: it rescales each row's
        values, so that they add up to `predict_proba` of a calibrated or boosted model too, from
        the mean probability. They are then no longer exact SHAP values. "mean" explains the plain
        mean of the trees, whatever the model predicts.

    Returns
    -------
    Bunch
        ``shap.Explanation(**result)`` takes it.

        - `values`: (n_samples, n_features), with `n_features` twice for interactions, and then an
          axis of classes or of several outputs. The classes of several outputs follow each other.
        - `base_values`: (n_samples,), and then the same last axis.
        - `data`: X, for plots. Levels and dates are text, in an array of objects.
        - `feature_names`: a list.
    """
    model = as_ours(model)
    forest = forest_of(model)
    mean = tree_mean(forest, vote=_sum_to_explain(type(model).__name__, forest, output) == "vote")
    matrix = read_finite(model, X)
    stand_ins = None if background is None else read_finite(model, background)
    shapley = Shapley(mean, stand_ins, bool(interactions))
    n_rows, schema = matrix.shape[0], forest.schema
    with progress(n_rows, "Explaining", "row", bool(getattr(model, "verbose", 0))) as advance:
        values = shapley.values(matrix, threads_of(model, n_rows), advance)
    base_values = np.tile(shapley.base_values, (n_rows, 1))
    if output == "probability" and forest.reducer.name not in SUMS:
        sums, link = mean.predict(matrix, threads_of(model, n_rows)), forest.reducer.link
        usual = forest.reducer.mean_probability
        if stand_ins is not None:
            usual = link(mean.predict(stand_ins, 1))[:, 1].mean()
        values, base_values = as_probabilities(link, values, base_values, sums, usual)
    elif mean.shape.n_outputs == 1 and not mean.shape.n_classes:
        values, base_values = values[..., 0], base_values[:, 0]
    return ShapValues(
        values=values,
        base_values=base_values,
        data=_as_shown(X, matrix, schema),
        feature_names=list(map(schema.feature_name, range(schema.n_columns))),
    )


def _sum_to_explain(name: str, forest: FittedForest, output: str) -> str:
    """Return one of the `SUMS`."""
    reducer, has_two_classes = forest.reducer, list(map(len, forest.outcome.classes)) == [2]
    if output not in ("prediction", "probability", "mean"):
        raise ValueError(f"output must be 'prediction', 'probability' or 'mean', not {output!r}.")
    if not reducer.has_plain_mean:
        raise ValueError(
            f"{name} has no SHAP values: its {reducer.name} is no sum over "
            "the trees. Use partial_dependence, or explain a forest fitted to its predictions."
        )
    if output == "probability" and not has_two_classes:
        raise ValueError(
            "output='probability' is for a classifier of two classes and one output, which this "
            f"{name} is not. Pass output='prediction' or 'mean'."
        )
    if output == "mean" or reducer.sums_log_odds:
        return "mean"
    combination = reducer.summed if output == "probability" else reducer.name
    if combination is None or combination not in SUMS:
        rescaling = "output='probability' to rescale them so that they do, or "
        raise ValueError(
            f"This model predicts by the {reducer.name} of its trees, which is not a sum, so "
            "SHAP values would not add up to it. Pass "
            f"{rescaling * bool(has_two_classes and reducer.summed)}output='mean' to explain the "
            "trees' plain mean instead."
        )
    return combination


def _as_shown(X: TableLike, matrix: Matrix, schema: Schema) -> Matrix:
    """shap's plots take a column of numbers or of text, but no dates, and no None in text."""
    if schema.is_numeric:
        return matrix
    table = as_table(X, schema.names)
    shown, matrix = np.empty(table.shape, object), schema.encode(table)  # before any `prepare`
    for column in range(schema.n_columns):
        kind = schema.kind_of(column)
        if isinstance(kind, Numbers):
            shown[:, column] = matrix[:, column]
        elif isinstance(kind, Categories):
            shown[:, column] = _levels_shown(table.column(column))  # the matrix lacks unseen ones
        else:
            numbers, places = np.unique(matrix[:, column], return_inverse=True)
            texts = [
                _MISSING if np.isnan(one) else kind.describe(one, 2) for one in numbers.tolist()
            ]
            shown[:, column] = np.array(texts, object)[places]
    return shown


def _levels_shown(cells: Cells) -> Array:
    if cells.numbers is not None:
        return cells.spread(cells.numbers)
    cells = cells.distinct
    texts = [_MISSING if is_missing(level) else str(level) for level in cells.values]
    return np.array([*texts, _MISSING], object)[cells.indices]
