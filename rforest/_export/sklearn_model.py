"""Make plain scikit-learn estimators out of ours."""

import copy
from collections.abc import Sequence
from numbers import Real

import narwhals
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.tree import DecisionTreeRegressor

from .._forest.sampling import Sampling
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.kinds import Categories
from .._input.schema import Schema
from .._model.fitted import FittedForest
from .._sklearn import HAS_CATEGORIES
from .limits import ExportError, require_exportable
from .sklearn_nodes import MISSING_CODE
from .sklearn_tree import column_obstacle, copy_of

#: The fitted attributes that both libraries have, and that do not follow from the forest.
SHARED_RESULTS = (
    "feature_names_in_",
    "max_features_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
)
_SHARED_ATTRIBUTES = (*SHARED_RESULTS, "n_features_in_", "n_outputs_", "classes_", "n_classes_")


def bootstrap_attributes(sampling: Sampling | None) -> dict[str, object]:
    """Return the attributes from which scikit-learn and other libraries recompute a bootstrap."""
    if sampling is None:
        return {}
    sizes = {"_n_samples": sampling.n_rows, "_n_samples_bootstrap": sampling.n_draws}
    return sizes | {"_sample_weight": sampling.weights}


def to_sklearn(
    model: BaseEstimator, forest: FittedForest, members: Sequence[BaseEstimator] | None = None
) -> BaseEstimator:
    """Return scikit-learn's version of a tree, or of a forest with its `members`."""
    schema = require_exportable(forest, model).schema
    if forest.reducer.name != "mean":
        raise ExportError(
            "scikit-learn's forests only average; they cannot give "
            f"aggregation={forest.reducer.name!r}."
        )
    if forest.reducer.threshold is not None:
        raise ExportError(
            "scikit-learn's forests have no decision_threshold. Set it to None, and put the copy "
            f"in a FixedThresholdClassifier with threshold={forest.reducer.threshold}."
        )
    for column in () if schema.is_numeric else range(schema.n_columns):
        if reason := column_obstacle(schema, column):
            raise ExportError(reason)
        if isinstance(kind := schema.kind_of(column), Categories) and kind.has_spellings:
            raise ExportError(
                f"Some levels of {schema.column_title(column)} are written in more than one way, "
                "which scikit-learn would take for other levels. Strip the text before fitting."
            )
    result, codes = _namesake_of(model, schema), {}
    if schema.levels:
        _fit_encoder(result, model, schema)
        theirs = zip(sorted(schema.levels), result._categorical_encoder.categories_, strict=True)
        codes = {column: _our_codes(schema, column, levels) for column, levels in theirs}
    if members is not None:
        result.estimators_ = [_namesake_of(member, schema) for member in members]
        result.estimator_, result.n_estimators = result.estimator, len(members)
        if (sampling := forest.bags[0].sampling) and sampling.is_scikit_learns:
            vars(result).update(bootstrap_attributes(sampling))
    for holder, tree in zip(
        getattr(result, "estimators_", [result]), forest.ensemble.trees, strict=True
    ):
        holder.tree_ = copy_of(tree, schema, codes)
    return result


def preprocessor_of(model: BaseEstimator, schema: Schema) -> ColumnTransformer:
    """Return what scikit-learn, from version 1.10, would fit to encode the model's categories."""
    holder = DecisionTreeRegressor()
    holder.is_categorical_ = model.is_categorical_
    _fit_encoder(holder, model, schema)
    return holder._preprocessor


def _fit_encoder(holder: BaseEstimator, model: BaseEstimator, schema: Schema) -> None:
    holder._preprocess_X(_every_level(model, schema), reset=True)
    holder._categorical_encoder.encoded_missing_value = MISSING_CODE


def _namesake_of(model: BaseEstimator, schema: Schema) -> BaseEstimator:
    """Return the scikit-learn estimator with a model's parameters and attributes, but no trees."""
    result = next(cls for cls in type(model).__mro__ if cls.__module__.startswith("sklearn."))()
    parameters = {name: getattr(model, name) for name in result.get_params(deep=False)}
    # These only matter to a later fit.
    if parameters["criterion"] == "misclassification":
        parameters["criterion"] = "gini"
    if isinstance(parameters.get("oob_score"), str):
        parameters["oob_score"] = True
    if isinstance(parameters["monotonic_cst"], dict):
        parameters["monotonic_cst"] = schema.directions(parameters["monotonic_cst"])
    if HAS_CATEGORIES:
        parameters["categorical_features"] = result.is_categorical_ = model.is_categorical_
        result._preprocessor = result._categorical_encoder = result._categorical_counts = None
    result.set_params(**copy.deepcopy(parameters))
    vars(result).update(
        copy.deepcopy({k: v for k, v in vars(model).items() if k in _SHARED_ATTRIBUTES})
    )
    return result


def _our_codes(schema: Schema, column: int, levels: Array) -> Array:
    """NaN, if it is among scikit-learn's levels, has no code there."""
    present = [level for level in levels.tolist() if level == level]
    return np.array(list(map(schema.kind_of(column).read, present)), np.intp)


def _values_of(schema: Schema, column: int) -> list[object]:
    """To scikit-learn, None is a level and NaN is not. To our own models, both are missing."""
    levels: list[object] = list(schema.levels.get(column, [0.0]))
    if not levels or not np.isnan(schema.kind_of(column).read(np.nan)):
        is_numeric = any(isinstance(level, Real) for level in levels)
        return [level for level in levels if level is not None or not is_numeric] + [np.nan]
    return levels


def _every_level(model: BaseEstimator, schema: Schema) -> TableLike:
    """Return a table from which scikit-learn's encoder learns all our levels."""
    for column, levels in schema.levels.items():
        if not any(all(isinstance(level, kind | None) for level in levels) for kind in (str, Real)):
            raise ExportError(
                f"scikit-learn's categories are all text or all numbers, unlike those of "
                f"{schema.column_title(column)}. Turn them into text before fitting."
            )
    columns = [_values_of(schema, column) for column in range(schema.n_columns)]
    n_rows = max(map(len, columns))
    columns = [levels + levels[-1:] * (n_rows - len(levels)) for levels in columns]
    is_text = [any(isinstance(level, str | None) for level in levels) for levels in columns]
    if not hasattr(model, "feature_names_in_"):
        return np.array(columns, object if any(is_text) else np.float64).T
    names = model.feature_names_in_.tolist()
    if pandas := narwhals.dependencies.get_pandas():  # whose own type of text has no None
        named = zip(names, columns, is_text, strict=True)
        return pandas.DataFrame(
            {name: pandas.Series(own, dtype=object if text else None) for name, own, text in named}
        )
    present = [[level if level == level else None for level in levels] for levels in columns]
    return narwhals.from_dict(dict(zip(names, present, strict=True)), backend="polars").to_native()
