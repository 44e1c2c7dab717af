"""Make plain scikit-learn estimators out of ours."""

import copy
from collections.abc import Sequence
from numbers import Real

import narwhals
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.tree import DecisionTreeRegressor

from .._forest.types import Array
from .._input.containers import TableLike
from .._input.kinds import Categories
from .._input.schema import Schema
from .predictor import ExportError, Predictor, column_name
from .sklearn_nodes import HAS_CATEGORIES
from .sklearn_tree import column_obstacle, copy_of

#: The fitted attributes that both libraries have.
SHARED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "max_features_", "classes_"),
    *("n_classes_", "oob_score_", "oob_decision_function_", "oob_prediction_"),
)


def copy_attributes(source: BaseEstimator, target: BaseEstimator) -> None:
    for name in SHARED_ATTRIBUTES:
        if name in vars(source):
            setattr(target, name, copy.deepcopy(vars(source)[name]))


def to_sklearn(
    model: BaseEstimator, predictor: Predictor, members: Sequence[BaseEstimator] | None = None
) -> BaseEstimator:
    """Return scikit-learn's version of a tree, or of a forest with its `members`."""
    schema = predictor.schema
    if predictor.aggregation != "mean":
        raise ExportError(
            "scikit-learn's forests only average; they cannot give "
            f"aggregation={predictor.aggregation!r}."
        )
    for column in () if schema.is_numeric else range(schema.n_columns):
        if reason := column_obstacle(schema, column):
            raise ExportError(reason)
        if isinstance(kind := schema.kind_of(column), Categories) and kind.has_spellings:
            raise ExportError(
                f"Some levels of {column_name(schema, column)} are written in more than one way, "
                "which scikit-learn would take for other levels. Strip the text before fitting."
            )
    result, codes = _namesake_of(model, schema), {}
    if schema.levels:
        result._preprocess_X(_every_level(model, schema), reset=True)
        theirs = zip(sorted(schema.levels), result._categorical_encoder.categories_, strict=True)
        codes = {column: _our_codes(schema, column, levels) for column, levels in theirs}
    if members is not None:
        result.estimators_ = [_namesake_of(member, schema) for member in members]
        result.estimator_, result.n_estimators = result.estimator, len(members)
    for holder, tree in zip(getattr(result, "estimators_", [result]), predictor.trees, strict=True):
        holder.tree_ = copy_of(tree, schema, codes)
    return result


def preprocessor_of(model: BaseEstimator, schema: Schema) -> ColumnTransformer:
    """Return what scikit-learn, from version 1.10, would fit to encode the model's categories."""
    holder = DecisionTreeRegressor()
    holder.is_categorical_ = model.is_categorical_
    holder._preprocess_X(_every_level(model, schema), reset=True)
    return holder._preprocessor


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
    copy_attributes(model, result)
    return result


def _our_codes(schema: Schema, column: int, levels: Array) -> Array:
    codes = schema.encode_column(column, levels)[:, 0]
    return codes[~np.isnan(codes)].astype(np.intp)


def _every_level(model: BaseEstimator, schema: Schema) -> TableLike:
    """Return a table from which scikit-learn's encoder learns all our levels."""
    for column, levels in schema.levels.items():
        if not any(all(isinstance(level, kind) for level in levels) for kind in (str, Real)):
            raise ExportError(
                f"scikit-learn's categories are all text or all numbers, unlike those of "
                f"{column_name(schema, column)}. Turn them into text before fitting."
            )
    columns = [list(schema.levels.get(at, [0.0])) or [np.nan] for at in range(schema.n_columns)]
    n_rows = max(map(len, columns))
    columns = [levels + levels[-1:] * (n_rows - len(levels)) for levels in columns]
    if hasattr(model, "feature_names_in_"):
        named = dict(zip(model.feature_names_in_, columns, strict=True))
        if narwhals.dependencies.get_pandas() is None:
            return narwhals.from_dict(named, backend="polars").to_native()
        return narwhals.from_dict(named, backend="pandas").to_native()
    has_text = any(isinstance(levels[-1], str) for levels in columns)
    return np.array(columns, object if has_text else np.float64).T
