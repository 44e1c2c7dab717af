"""Make plain scikit-learn estimators out of ours."""

import copy
from typing import Any

import numpy as np

from .._estimators.base import Estimator
from .._forest.tree import Tree
from .sklearn_tree import HAS_CATEGORIES, ExportError, to_sklearn_tree

#: The fitted attributes that both libraries have.
SHARED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "max_features_", "classes_"),
    *("n_classes_", "oob_score_", "oob_decision_function_", "oob_prediction_"),
)


def copy_attributes(source: Any, target: Any) -> None:
    for name in SHARED_ATTRIBUTES:
        if name in vars(source):
            setattr(target, name, copy.deepcopy(vars(source)[name]))


def namesake_of(model: Estimator, encodes_categories: bool = True) -> Any:
    """Return the scikit-learn estimator with a model's parameters and attributes, but no trees."""
    kind: Any = next(cls for cls in type(model).__mro__ if cls.__module__.startswith("sklearn."))
    result = kind()
    parameters = {name: getattr(model, name) for name in result.get_params(deep=False)}
    if parameters["criterion"] == "misclassification":
        parameters["criterion"] = "gini"  # it only matters to a later fit
    result.set_params(**copy.deepcopy(parameters))
    copy_attributes(model, result)
    if HAS_CATEGORIES:
        result.is_categorical_ = model.is_categorical_
        result._preprocessor = result._categorical_encoder = result._categorical_counts = None
        if model._columns.categories and encodes_categories:
            result._preprocess_X(_every_category(model), reset=True)
    elif model._columns.categories:
        raise ExportError("scikit-learn's trees take categorical features only from version 1.10.")
    return result


class SklearnEncoders:
    """How scikit-learn's tools, from version 1.10, get from categories to the codes in `tree_`."""

    @property
    def _preprocessor(self: Any) -> Any:
        # A forest's trees have none: the forest encodes for them.
        return namesake_of(self, encodes_categories=not self._is_member)._preprocessor

    @property
    def _categorical_encoder(self: Any) -> Any:
        return namesake_of(self, encodes_categories=not self._is_member)._categorical_encoder

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Any:
        model: Any = self
        if model._columns.categories.keys() & set(np.ravel(target_features).tolist()):
            raise ExportError("Recursion would take categories for codes; pass method='brute'.")
        return super()._compute_partial_dependence_recursion(grid, target_features)  # type: ignore[misc]

    @property
    def _is_member(self) -> bool:
        return "_forest_names" in vars(self)


def tree_to_sklearn(model: Estimator, tree: Tree, names: Any, encodes_categories: bool) -> Any:
    result = namesake_of(model, encodes_categories)
    result.tree_ = to_sklearn_tree(tree, names)
    return result


def _every_category(model: Estimator) -> Any:
    """Return a table from which scikit-learn's encoder learns our codes: both sort the levels."""
    categories = model._columns.categories
    n_rows = max(max(map(len, categories.values())), 1)
    columns = [(categories.get(index, [0.0]) or [np.nan]) for index in range(model.n_features_in_)]
    columns = [levels + levels[-1:] * (n_rows - len(levels)) for levels in columns]
    if hasattr(model, "feature_names_in_"):
        import narwhals  # scikit-learn requires it from version 1.9

        named = dict(zip(model.feature_names_in_, columns, strict=True))
        backend = "polars" if narwhals.dependencies.get_pandas() is None else "pandas"
        return narwhals.from_dict(named, backend=backend).to_native()  # type: ignore[arg-type]
    has_text = any(isinstance(levels[-1], str) for levels in columns)
    return np.array(columns, object if has_text else np.float64).T
