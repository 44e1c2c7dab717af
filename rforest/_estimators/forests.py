"""Random forests and extra-trees."""

from functools import partialmethod
from typing import Any, ClassVar

import sklearn.ensemble

from .._forest.types import Array
from . import trees
from .base import Classifier
from .docs import documented
from .forest_base import Forest
from .parameters import (
    CLASSIFIER_CRITERIA,
    REGRESSOR_CRITERIA,
    current_criterion,
    forest_constraints,
)


class ForestClassifier(Forest, Classifier):
    _aggregations: ClassVar = {"mean", "vote"}
    _parameter_constraints = forest_constraints(
        sklearn.ensemble.RandomForestClassifier, CLASSIFIER_CRITERIA, _aggregations
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        aggregation: str = "mean",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any) -> Array:
        """Return the most likely class of each row."""
        ensemble = self._ensemble()
        combine = self._reduction(ensemble)
        # Choosing chunk by chunk, the shares of all rows and classes never exist at once.
        indices = self._map_rows(ensemble, X, lambda leaves: self._most_likely(combine(leaves)))
        return self._labels(indices)

    def predict_proba(self, X: Any) -> Array | list[Array]:
        """Return each class's mean share, or share of votes; a list of these if multi-output."""
        shares = self._predict_values(X)
        return self._probabilities(shares)

    def predict_trees(self, X: Any) -> Array:
        """Return every tree's class, as (n_samples, n_estimators), then outputs if several."""
        indices = self._each_tree(X)
        return self._labels(indices)


class ForestRegressor(Forest):
    _aggregations: ClassVar = {"mean", "median"}
    _parameter_constraints = forest_constraints(
        sklearn.ensemble.RandomForestRegressor, REGRESSOR_CRITERIA, _aggregations
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        aggregation: str = "mean",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_parameters(locals())

    def predict(self, X: Any) -> Array:
        """Return the mean, or the median, of the trees' predictions."""
        values = self._predict_values(X)
        return self._from_values(values)

    def predict_trees(self, X: Any) -> Array:
        """Return every tree's prediction, as (n_samples, n_estimators), then outputs if several."""
        values = self._each_tree(X)
        return values[:, :, 0] if self.n_outputs_ == 1 else values


@documented
class RandomForestClassifier(ForestClassifier, sklearn.ensemble.RandomForestClassifier):
    """A random forest of classification trees with exact splits."""

    _member_class = trees.DecisionTreeClassifier


@documented
class RandomForestRegressor(ForestRegressor, sklearn.ensemble.RandomForestRegressor):
    """A random forest of regression trees with exact splits."""

    _member_class = trees.DecisionTreeRegressor


@documented
class ExtraTreesClassifier(ForestClassifier, sklearn.ensemble.ExtraTreesClassifier):
    """A forest of classification trees that try one random cut per drawn feature."""

    _member_class = trees.ExtraTreeClassifier
    __init__ = partialmethod(ForestClassifier.__init__, bootstrap=False)


@documented
class ExtraTreesRegressor(ForestRegressor, sklearn.ensemble.ExtraTreesRegressor):
    """A forest of regression trees that try one random cut per drawn feature."""

    _member_class = trees.ExtraTreeRegressor
    __init__ = partialmethod(ForestRegressor.__init__, bootstrap=False)
