"""Make our estimators out of fitted scikit-learn ones."""

import copy
from dataclasses import replace

import sklearn.ensemble
from sklearn.base import BaseEstimator
from sklearn.tree import BaseDecisionTree
from sklearn.utils.validation import check_is_fitted

from .._forest.sampling import Bag, Sampling
from .._forest.tree import of_one_width
from .._input.kinds import Categories, Kind
from .._input.levels import as_level
from .._input.schema import Schema
from .._model.fitted import FittedForest
from .._model.reducers import Aggregation
from . import forests, members
from .base import Estimator

_FORESTS: dict[type, type[forests.Forest]] = {
    getattr(sklearn.ensemble, name): getattr(forests, name)
    for name in (
        "RandomForestClassifier",
        "RandomForestRegressor",
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
    )
}


def from_sklearn(model: BaseEstimator) -> Estimator:
    """Return the rforest estimator that predicts as a fitted scikit-learn tree or forest does."""
    if isinstance(model, Estimator):
        return copy.deepcopy(model)
    kinds = [ours for theirs, ours in _FORESTS.items() if isinstance(model, theirs)]
    if not (kinds or isinstance(model, BaseDecisionTree)):
        raise TypeError(f"Expected a scikit-learn tree or forest, but got {type(model).__name__}.")
    check_is_fitted(model)
    schema = _schema_of(model)
    if not kinds:
        return members.adopt_tree(model, schema)

    blank = FittedForest(schema, members.outcome_of(model), Aggregation(), [], [], [])
    forest, sampling = members.join_members(blank, model.estimators_), _sampling_of(model)
    bags = [Bag(sampling, tree.random_state if sampling else None) for tree in model.estimators_]
    # Predicting would otherwise widen the narrow trees' nodes anew, if any tree's are wide.
    forest = replace(forest, trees=of_one_width(forest.trees), bags=bags)
    ours = members.copy_of(model, kinds[0])
    trees = members.make_members(forest, map(members.describe, model.estimators_))
    ours._wrap(forest, vars(ours) | {"estimators_": trees})
    return ours


def _sampling_of(model: BaseEstimator) -> Sampling | None:
    if not hasattr(model, "_n_samples"):
        return None
    # Before version 1.9 there is no `_sample_weight`, and weights did not steer the draw.
    weights = getattr(model, "_sample_weight", None)
    weights = None if weights is None else weights.astype(float)
    return Sampling(model._n_samples, model._n_samples_bootstrap, True, weights)


def _schema_of(model: BaseEstimator) -> Schema:
    kinds: dict[int, Kind] = {}
    if getattr(model, "is_categorical_", None) is not None:
        if model._categorical_encoder is None:
            raise ValueError("This tree leaves its categories to its forest; convert the forest.")
        columns = model.is_categorical_.nonzero()[0].tolist()
        for column, found in zip(columns, model._categorical_encoder.categories_, strict=True):
            # scikit-learn gives a code to None and to blank text. Only NaN, the last, has none.
            levels = [value for value in found if value == value]
            levels = [str(one) if isinstance(one, str) else as_level(one) for one in levels]
            kinds[column] = Categories(levels, trims=False)
    names = getattr(model, "feature_names_in_", None)
    return Schema(model.n_features_in_, kinds, None if names is None else tuple(names))
