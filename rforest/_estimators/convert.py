"""Make our estimators out of fitted scikit-learn ones."""

import copy
from typing import Any

import sklearn.ensemble
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from .._forest.sampling import Sampling
from .._input.containers import in_order
from .._input.schema import Schema
from . import forests
from .base import Estimator
from .members import adopt, copy_fitted, give_one_width

_FORESTS = (
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
)


def from_sklearn(model: Any) -> Any:
    """Return the rforest estimator that predicts as a fitted scikit-learn tree or forest does."""
    if isinstance(model, Estimator):
        return copy.deepcopy(model)
    names = [
        name for name in _FORESTS if isinstance(model, getattr(sklearn.ensemble._forest, name))
    ]
    if not (names or isinstance(model, BaseDecisionTree)):
        raise TypeError(f"Expected a scikit-learn tree or forest, but got {type(model).__name__}.")
    check_is_fitted(model)
    schema = _schema_of(model)
    if not names:
        return adopt(model, schema)

    forest = getattr(forests, names[0])()
    copy_fitted(model, forest, schema)
    forest.estimators_ = [adopt(tree, schema) for tree in model.estimators_]
    give_one_width(forest.estimators_)
    if hasattr(model, "_n_samples"):
        # Before version 1.9 there is no `_sample_weight`, and weights did not steer the draw.
        weights = getattr(model, "_sample_weight", None)
        weights = None if weights is None else weights.astype(float)
        sampling = Sampling(model._n_samples, model._n_samples_bootstrap, True, weights)
        forest._publish_sampling(sampling)
        for member in forest.estimators_:
            member._sampling = sampling
    return forest


def _schema_of(model: Any) -> Schema:
    if getattr(model, "is_categorical_", None) is None:
        return Schema(model.n_features_in_, {})
    if model._categorical_encoder is None:
        raise ValueError("This tree leaves its categories to its forest; convert the forest.")
    indices = model.is_categorical_.nonzero()[0].tolist()
    levels = [in_order(found.tolist()) for found in model._categorical_encoder.categories_]
    return Schema(model.n_features_in_, dict(zip(indices, levels, strict=True)))
