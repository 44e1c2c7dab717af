"""Make our estimators out of fitted scikit-learn ones."""

import copy

import sklearn.ensemble
from sklearn.base import BaseEstimator
from sklearn.tree import BaseDecisionTree
from sklearn.utils._missing import is_scalar_nan
from sklearn.utils.validation import check_is_fitted

from .._forest.sampling import Sampling
from .._forest.tree import of_one_width
from .._input.kinds import Categories, Kind
from .._input.levels import as_level
from .._input.schema import Schema
from . import forests
from .base import Estimator
from .members import adopt, copy_fitted

_FORESTS = (
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
)


def from_sklearn(model: BaseEstimator) -> Estimator:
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
    # Predicting would otherwise widen the narrow trees' nodes anew, if any tree's are wide.
    for member, tree in zip(forest, of_one_width([one._tree for one in forest]), strict=True):
        member._tree = tree
    if hasattr(model, "_n_samples"):
        # Before version 1.9 there is no `_sample_weight`, and weights did not steer the draw.
        weights = getattr(model, "_sample_weight", None)
        weights = None if weights is None else weights.astype(float)
        sampling = Sampling(model._n_samples, model._n_samples_bootstrap, True, weights)
        forest._publish_sampling(sampling)
        for member in forest.estimators_:
            member._sampling = sampling
    return forest


def _schema_of(model: BaseEstimator) -> Schema:
    kinds: dict[int, Kind] = {}
    if getattr(model, "is_categorical_", None) is not None:
        if model._categorical_encoder is None:
            raise ValueError("This tree leaves its categories to its forest; convert the forest.")
        columns = model.is_categorical_.nonzero()[0].tolist()
        for column, found in zip(columns, model._categorical_encoder.categories_, strict=True):
            # scikit-learn gives a code to None and to blank text. Only NaN, the last, has none.
            levels = [value for value in found if not is_scalar_nan(value)]
            levels = [str(one) if isinstance(one, str) else as_level(one) for one in levels]
            kinds[column] = Categories(levels, trims=False)
    names = getattr(model, "feature_names_in_", None)
    return Schema(model.n_features_in_, kinds, None if names is None else tuple(names))
