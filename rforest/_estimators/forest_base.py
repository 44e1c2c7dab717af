"""What all forests share."""

import warnings
from collections.abc import Callable
from functools import reduce
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state

from .._export import sklearn_model
from .._export.exportable import Exportable
from .._export.predictor import ExportError
from .._forest.grow.backends import count_threads, grow_trees
from .._forest.grow.growing import MAX_SEED, ForestPlan
from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.sampling import Sampling
from .._forest.settings import Settings
from .._forest.targets import Targets
from .._forest.tree import Tree, of_one_width
from .._forest.types import Array
from .._input import labels
from .._input.containers import TableLike, is_frame
from .._persist import state
from .._persist.storage import State
from . import members, out_of_bag
from .base import TrainingData
from .out_of_bag.scoring import r_squared
from .parameters import Metric, OobScore, read_sampling, read_settings
from .recipe import Recipe
from .trees import TreeEstimator

_FEW_ROWS = 16  # too few to be worth asking joblib about threads


def _is_column(y: ArrayLike) -> bool:
    return np.shape(y if is_frame(y) else np.asarray(y))[1:] == (1,)


class Forest(Exportable, Recipe):
    _member_class: ClassVar[type[TreeEstimator]]
    _aggregations: ClassVar[set[str]] = {"mean"}
    _leaves_out_identifiers = True

    # What a kind of forest gets if it lacks the parameter.
    aggregation = "mean"
    oob_score: OobScore = False
    replace = True
    skip_constant_features = False

    estimator_params: tuple[str, ...] = (
        *("criterion", "max_depth", "min_samples_split", "min_samples_leaf"),
        *("min_weight_fraction_leaf", "max_features", "max_leaf_nodes", "min_impurity_decrease"),
        *("random_state", "ccp_alpha", "monotonic_cst", "categorical_features"),
        "skip_constant_features",
    )

    @property
    def estimator(self) -> TreeEstimator:
        """An unfitted tree of the kind that the forest grows."""
        return self._member_class()

    @property
    def estimator_(self) -> TreeEstimator:
        """The same as `estimator`, once fitted."""
        self._require_fitted()
        return self.estimator

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            In a plain bootstrap, the odds of drawing each row; otherwise its weight in the tree.
        sample_groups : array-like of shape (n_samples,), optional
            A label per row. Each tree then draws whole groups, and `max_samples` counts groups.
        """
        with self._fitting() as draft:
            is_warm = self.warm_start and len(getattr(self, "estimators_", ())) > 0
            earlier = self._schema if is_warm else None
            data = draft._read_training_data(X, y, sample_weight, sample_groups, earlier)
            if data.targets.n_outputs == 1 and _is_column(y):
                message = "A column-vector y was passed when a 1d array was expected; use ravel()."
                warnings.warn(message, DataConversionWarning, stacklevel=2)
            draft.estimators_ = self._trees_to_keep(draft) if is_warm else []
            draft._grow(data)
        self._tell_members()
        return self

    def _grow(self, data: TrainingData) -> None:
        """Add the trees that `estimators_` lacks."""
        plan = self._plan(data)
        seeds = self._draw_seeds()[len(self.estimators_) :]
        grown = grow_trees(plan, seeds, self.n_jobs, bool(self.verbose))
        self._add_trees(grown, seeds, plan.sampling, plan.settings.max_features)
        self._finish_fit(data, plan)

    def _trees_to_keep(self, draft: Self) -> list[TreeEstimator]:
        n_trees = len(self.estimators_)
        if self.n_estimators < n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_trees} when warm_start==True"
            )
        now = draft._identity()
        for what, before in self._identity().items():
            if before != now[what]:
                raise ValueError(
                    f"A warm start needs the same {what} as the first fit, or old and new trees "
                    "would mean different things. Set warm_start=False to start over."
                )
        if self.n_estimators == n_trees:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        return members.carry_over(self, draft)

    def _identity(self) -> dict[str, object]:
        return {
            "number of outputs": self.n_outputs_,
            "classes": [classes.tolist() for classes in self._class_lists()],
        }

    def _balances_each_draw(self) -> bool:
        return getattr(self, "class_weight", None) == "balanced_subsample" and bool(self.bootstrap)

    def _read_sampling(self, data: TrainingData) -> Sampling:
        class_weight, weights = getattr(self, "class_weight", None), data.weights
        if class_weight is not None and not self._balances_each_draw():
            weights = labels.weigh_classes(class_weight, weights, data.targets, self._class_lists())
        if isinstance(class_weight, str) and self.warm_start:
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for '
                "warm_start: each fit balances only the data that it is given.",
                stacklevel=5,
            )
        if self.oob_score:
            out_of_bag.refuse_unscorable(data.targets.n_classes)
        return read_sampling(self, data, weights)

    def _read_settings(self, n_rows: int) -> Settings:
        return read_settings(
            self,
            n_rows,
            random_cuts=self.estimator.splitter == "random",
            balance_each_draw=self._balances_each_draw(),
        )

    def _level_targets(self, data: TrainingData) -> Targets | None:
        return data.targets

    def _draw_seeds(self) -> list[int]:
        """Return a seed for each tree: the ones that scikit-learn draws."""
        random = check_random_state(self.random_state)
        return random.randint(MAX_SEED, size=self.n_estimators).tolist()

    def _add_trees(
        self, grown: list[Tree], seeds: list[int], sampling: Sampling, max_features: int
    ) -> None:
        self.estimators_ += members.make_members(
            self, of_one_width(grown), seeds, sampling, max_features
        )
        self._publish_sampling(sampling)

    def _finish_fit(self, data: TrainingData, plan: ForestPlan) -> None:
        """Learn what needs both the grown trees and the training data."""
        if self._learns_from_estimates():
            found = out_of_bag.OutOfBag(self, data, {plan.sampling.fingerprint})
            self._learn_from_estimates(
                found.estimates(), data.targets, data.weights, data.source, found.units
            )

    def _needs_out_of_bag(self) -> bool:
        """Tell whether the fit relies on every kind of row being out of some bags."""
        return self._learns_from_estimates()

    def _learns_from_estimates(self) -> bool:
        return bool(self.oob_score)

    def _learn_from_estimates(
        self,
        estimates: out_of_bag.Estimates,
        targets: Targets,
        weights: Array | None,
        X: TableLike | None,
        units: Array | None,
    ) -> None:
        """Take in the training rows' out-of-bag estimates. Rows of one unit belong together."""
        self._calibrate_on(estimates.values, targets, weights)
        if self.oob_score:
            calibrate = self._cross_fitted(estimates.values, targets, weights, units)
            estimates = estimates._replace(values=calibrate(estimates.values))
            scorer = out_of_bag.Scorer(self, targets, None, X, weights)
            out_of_bag.set_attributes(self, estimates, scorer)

    def _calibrate_on(self, values: Array, targets: Targets, weights: Array | None) -> None:
        """Learn what `_calibrated` does, from out-of-bag values."""

    def _cross_fitted(
        self, values: Array, targets: Targets, weights: Array | None, units: Array | None
    ) -> Callable[[Array], Array]:
        """Return `_calibrated` for the training rows, given their out-of-bag values."""
        return self._calibrated

    def _calibrated(self, values: Array) -> Array:
        """Turn the trees' combined values into the forest's."""
        return values

    def _set_estimates(self, values: Array) -> None:
        """Publish the training rows' out-of-bag values."""
        self.oob_prediction_ = self._from_values(values)

    def _targets_as_y(self, targets: Targets) -> Array:
        """Return targets in the form that `score` takes."""
        return self._from_values(targets.values)

    def _score_by_metric(self, metric: Metric, values: Array, targets: Targets) -> float:
        """Return `oob_score_` if `oob_score` is a function, given the rows that have values."""
        return metric(self._targets_as_y(targets), self._from_values(values))

    def _score_values(self, values: Array, targets: Targets, weights: Array | None) -> float:
        """Return what `score` would for rows with these values."""
        return r_squared(targets.values * targets.scale, values * targets.scale, weights)

    def _publish_sampling(self, sampling: Sampling) -> None:
        """Set the attributes from which other libraries recompute scikit-learn's bootstrap."""
        self._n_samples, self._n_samples_bootstrap = sampling.n_rows, sampling.n_draws
        self._sample_weight = sampling.weights

    def set_params(self, **params: object) -> Self:
        """Set parameters. `aggregation` and `n_jobs` take effect without fitting again."""
        super().set_params(**params)
        self._tell_members()
        return self

    def _tell_members(self) -> None:
        combined_by = self._combination()
        for member in getattr(self, "estimators_", []):
            if isinstance(member, TreeEstimator):
                member._combined_by = combined_by

    def _combination(self) -> str:
        """Name the way in which the trees are combined."""
        return self.aggregation

    def _reduction(self, ensemble: Ensemble) -> Reduction:
        if self.aggregation not in self._aggregations:
            self._validate_params()
        return ensemble.reduction(self.aggregation)

    def _adds_up(self) -> bool:
        """Tell whether a prediction is a sum over the trees, which can be updated tree by tree."""
        return bool(self.aggregation != "median")

    def _level(self) -> float:
        """Return the quantile that a prediction is, if it does not add up."""
        return 0.5

    def _n_threads(self, n_rows: int) -> int:
        return 1 if n_rows < _FEW_ROWS else count_threads(self.n_jobs)

    def _ensemble(self) -> Ensemble:
        """Return the trees that are in `estimators_` now."""
        self._require_fitted()
        cache = self._cache
        if cache.ensemble is not None and cache.members == list(self.estimators_):
            return cache.ensemble
        if not len(self.estimators_):
            raise ValueError("estimators_ is empty, so there is nothing to predict with.")
        current = members.checked_members(self)
        for member in current:
            member._cache.add_dependent(cache)
        cache.ensemble = Ensemble([member._tree for member in current])
        cache.members = current
        return cache.ensemble

    def apply(self, X: TableLike) -> Array:
        """Return the id of each row's leaf in each tree, as (n_samples, n_estimators)."""
        return self._apply(X).T

    def decision_path(self, X: TableLike) -> tuple[csr_matrix | csr_array, Array]:
        """Return a sparse matrix of the nodes that rows pass, and each tree's first column."""
        return self._decision_paths(X)

    def _each_tree(self, X: TableLike) -> Array:
        """Return each tree's numbers or class indices, as (rows, trees, outputs)."""
        ensemble = self._ensemble()
        return self._map_rows(ensemble, X, ensemble.each_tree, rows_last=True).transpose(2, 0, 1)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the decrease in impurity, averaged over the trees."""
        total = reduce(np.add, (tree.importances() for tree in self._ensemble().trees))
        return self._schema.sum_by_column(total / (total.sum() or 1))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew."""
        self._require_fitted()
        samples = []
        for member in members.checked_members(self):
            if member._sampling is None:
                raise ExportError("The rows are not known for a tree that was grown elsewhere.")
            samples.append(member._sampling.draw_rows(member.random_state))
        return samples

    def to_sklearn(self) -> BaseEstimator:
        """Return a plain scikit-learn forest that predicts the same, or raise ValueError."""
        predictor, own = self._predictor(), members.checked_members(self)
        result = sklearn_model.to_sklearn(self, predictor, own)
        sampling = own[0]._sampling
        if sampling and sampling.is_scikit_learns:
            Forest._publish_sampling(result, sampling)
        return result

    def __getstate__(self) -> State:
        own = members.checked_members(self) if self.__sklearn_is_fitted__() else []
        stored = state.export_state(self, [member._tree for member in own])
        return stored | {"members": members.export_members(own)}

    def __setstate__(self, stored: State) -> None:
        with state.reading(stored):
            if (grown := state.import_state(self, stored)) is not None:
                self.estimators_ = members.import_members(stored["members"], grown, self._schema)
                if self.estimators_:
                    self._ensemble()  # which would otherwise slow the first prediction
