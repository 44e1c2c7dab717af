"""Which models the tools take, and what they explain of one."""

from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._estimators.base import Estimator
from .._estimators.convert import from_sklearn
from .._estimators.forest_base import Forest
from .._forest.explain.mean import TreeMean
from .._forest.types import Array, Matrix
from .._input.containers import TableLike

Output = Literal["prediction", "mean"]
#: The ways of combining trees that are sums over them.
SUMS = ("mean", "vote")


def require_model(model: object, kind: type, name: str) -> None:
    _refuse_wrapper(model)
    if not isinstance(model, kind):
        raise TypeError(f"model must be an rforest {name}, not {type(model).__name__}.")


def _refuse_wrapper(model: object) -> None:
    if isinstance(model, Pipeline):
        raise TypeError(
            "model is a Pipeline. Pass its last step, model[-1], and the rows as that step sees "
            "them, model[:-1].transform(X)."
        )
    if hasattr(model, "best_estimator_"):
        raise TypeError(f"model is a search ({type(model).__name__}); pass its best_estimator_.")


def as_ours(model: BaseEstimator) -> Estimator:
    """Return a fitted estimator of ours whose leaves hold something to explain."""
    _refuse_wrapper(model)
    ours = model if isinstance(model, Estimator) else from_sklearn(model)
    ours._require_fitted()
    if response_of(ours) is None:
        raise TypeError(f"{type(model).__name__} predicts nothing that could be explained.")
    return ours


def response_of(model: Estimator) -> str | None:
    """Name what the leaves hold. A new kind of forest says so in `_leaf_meaning`."""
    return getattr(model, "_leaf_meaning", "probability" if model._class_lists() else "prediction")


def combination_of(model: Estimator, output: Output) -> str:
    """Name the way of combining the trees that is to be explained."""
    if output not in ("prediction", "mean"):
        raise ValueError(f"output must be 'prediction' or 'mean', not {output!r}.")
    if output == "mean" or not isinstance(model, Forest):
        return "mean"
    combination = model._combination()
    return "quantile" if combination == "mean" and not model._adds_up() else combination


def tree_mean(model: Estimator, vote: bool) -> TreeMean:
    return TreeMean(model._ensemble(), vote, model._schema.column_of_feature)


def read_finite(model: Estimator, X: TableLike) -> Matrix:
    matrix = model._read_features(X)
    if isinstance(matrix, np.ndarray):  # reading has checked a sparse one
        ends = np.array([np.fmin.reduce(matrix, None), np.fmax.reduce(matrix, None)])
        if beyond_float32(ends):
            raise model._schema.too_large_error(matrix)
    return matrix


def beyond_float32(numbers: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.isinf(numbers.astype(np.float32)).any())
