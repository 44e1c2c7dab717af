"""Random forests and extra-trees."""

from collections.abc import Callable
from functools import partialmethod
from typing import ClassVar

import numpy as np
import sklearn.ensemble
from sklearn.utils._param_validation import StrOptions

from .._forest.predict.ensemble import followed_by
from .._forest.targets import Targets
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints
from . import trees
from .base import Classifier
from .docs import documented
from .forest_base import Forest
from .out_of_bag.calibration import (
    Calibration,
    calibrate,
    check_calibration,
    cross_fitted,
    learn_calibration,
)
from .parameters import (
    CLASSIFIER_CRITERIA,
    REGRESSOR_CRITERIA,
    ClassWeight,
    Metric,
    OobScore,
    Seed,
    current_criterion,
    forest_constraints,
)


class ForestClassifier(Forest, Classifier):
    _aggregations: ClassVar = {"mean", "vote"}
    _parameter_constraints = forest_constraints(
        sklearn.ensemble.RandomForestClassifier, CLASSIFIER_CRITERIA, _aggregations
    ) | {"calibration": [StrOptions({"sigmoid", "isotonic"}), None]}
    _fitted_attributes = ("_calibration",)
    _calibration: Calibration | None = None
    calibration: str | None = None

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
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = None,
        aggregation: str = "mean",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        skip_constant_features: bool = False,
        calibration: str | None = None,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: TableLike) -> Array:
        """Return the most likely class of each row."""
        ensemble = self._ensemble()
        # Choosing chunk by chunk, the shares of all rows and classes never exist at once.
        choose = followed_by(
            self._reduction(ensemble), lambda shares: self._most_likely(self._calibrated(shares))
        )
        return self._labels(self._map_rows(ensemble, X, choose))

    def predict_proba(self, X: TableLike) -> Array | list[Array]:
        """Return each class's probability; a list of such arrays if multi-output.

        That is its mean share of the leaves, or its share of the votes, after any calibration.
        """
        shares = self._predict_values(X)
        return self._probabilities(self._calibrated(shares))

    def predict_trees(self, X: TableLike) -> Array:
        """Return every tree's class, as (n_samples, n_estimators), then outputs if several."""
        indices = self._each_tree(X)
        return self._labels(indices)

    def _combination(self) -> str:
        return self.aggregation if self._calibration is None else f"calibrated {self.aggregation}"

    def _check_fitted(self) -> None:
        super()._check_fitted()
        if self._calibration is not None:
            check_calibration(self._calibration, self._shape().n_values)

    def _learns_from_estimates(self) -> bool:
        return bool(self.oob_score or self.calibration)

    def _calibrate_on(self, values: Array, targets: Targets, weights: Array | None) -> None:
        if self.calibration is not None:
            self._calibration = learn_calibration(
                self.calibration, self.aggregation, values, targets, weights
            )
            self._tell_members()

    def _cross_fitted(
        self, values: Array, targets: Targets, weights: Array | None, units: Array | None
    ) -> Callable[[Array], Array]:
        if self._calibration is None:
            return self._calibrated
        self._calibrated(values[:0])  # refuses another aggregation
        return cross_fitted(self._calibration, values, targets, weights, units)

    def _calibrated(self, values: Array) -> Array:
        if self._calibration is None:
            return values
        if (learnt_for := self._calibration["aggregation"]) != self.aggregation:
            raise ValueError(
                f"The calibration was learnt for aggregation={learnt_for!r}. Set that back, or "
                "fit again."
            )
        return calibrate(self._calibration, values, tuple(map(len, self._class_lists())))

    def _set_estimates(self, values: Array) -> None:
        parts = self._by_output(values)
        shares = np.zeros((len(values), np.max(self.n_classes_), len(parts)))
        shares[np.isnan(values[:, 0])] = np.nan
        for output, part in enumerate(parts):
            shares[:, : part.shape[1], output] = part
        self.oob_decision_function_ = shares[:, :, 0] if len(parts) == 1 else shares

    def _targets_as_y(self, targets: Targets) -> Array:
        return self._labels(targets.codes)

    def _score_by_metric(self, metric: Metric, values: Array, targets: Targets) -> float:
        # scikit-learn shows the metric a column of codes for each output, not labels.
        indices = self._most_likely(values)
        return metric(
            targets.codes.astype(float), indices[:, 0] if self.n_outputs_ == 1 else indices
        )

    def _score_values(self, values: Array, targets: Targets, weights: Array | None) -> float:
        is_right = (self._most_likely(values) == targets.codes).all(axis=1)
        return float(np.average(is_right, weights=weights))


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
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = None,
        aggregation: str = "mean",
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
        skip_constant_features: bool = False,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_parameters(locals())

    def predict(self, X: TableLike) -> Array:
        """Return the mean, or the median, of the trees' predictions."""
        values = self._predict_values(X)
        return self._from_values(values)

    def predict_trees(self, X: TableLike) -> Array:
        """Return every tree's prediction, as (n_samples, n_estimators), then outputs if several."""
        values = self._each_tree(X)
        return values[:, :, 0] if self.n_outputs_ == 1 else values

    def _score_by_metric(self, metric: Metric, values: Array, targets: Targets) -> float:
        # scikit-learn shows the metric even a single output as a column.
        return metric(targets.values, self._from_values(values))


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
