"""Random forests and extra-trees."""

from __future__ import annotations

from dataclasses import replace
from functools import partialmethod
from typing import ClassVar, Self

import sklearn.ensemble
from numpy.typing import ArrayLike

from .._forest.predict.ensemble import followed_by
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints
from .._model.calibration import Calibrated
from .._model.spec import ForestSpec
from .._model.thresholds import decide
from . import trees
from .backtests import Splits, new_rows_of
from .base import is_rule
from .decisions import Decision
from .docs import documented
from .ensemble import Forest
from .parameters import (
    CLASSIFIER_GAINS,
    REGRESSOR_GAINS,
    ClassWeight,
    DecisionThreshold,
    OobScore,
    Seed,
    current_criterion,
)


class ForestClassifier(Forest):
    _member_class: ClassVar[type[trees.TreeEstimator]] = trees.DecisionTreeClassifier
    _rules: ClassVar = {
        "criterion": [set(CLASSIFIER_GAINS)],
        "aggregation": [{"mean", "vote"}],
        "calibration": [{"sigmoid", "isotonic"}, None],
    }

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
        decision_threshold: DecisionThreshold = None,
    ) -> None:
        self._store_parameters(locals())

    def _spec(self) -> ForestSpec:
        spec, method = super()._spec(), vars(self).get("calibration")
        is_chosen = is_rule(vars(self).get("decision_threshold"))
        if (method or is_chosen) and not self.bootstrap:
            name = "calibration" if method else "decision_threshold"
            raise ValueError(f"{name} is learnt from out-of-bag rows, so it needs bootstrap=True.")
        reducer = Calibrated(self.aggregation, method) if method else spec.reducer
        return replace(spec, reducer=reducer, chooses_threshold=is_chosen, tags_rows=True)

    def calibrate(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        *,
        cv: Splits = None,
    ) -> Self:
        """Calibrate the probabilities on rows that `fit` has not seen, such as the latest period.

        This uses the method in `calibration`, or else 'sigmoid', and replaces any earlier
        calibration. If `decision_threshold` is a scorer or a table of costs, the threshold is tuned
        again on these rows. The trees, `oob_score_` and `oob_decision_function_` do not change.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
        sample_groups : array-like of shape (n_samples,), optional
            With `cv`, each row's group: for the splits and the clones, as `fit` was given them.
        cv : int, splitter or iterable of splits, optional
            A cross-validation splitter, such as ``TimeSeriesSplit``. A clone is fitted on each
            split, and the clones' test predictions calibrate this model. X may then be the
            training data.
        """
        rows = new_rows_of(self, X, y, sample_weight, sample_groups, cv)
        method = vars(self).get("calibration") or "sigmoid"
        reducer = Calibrated(self.aggregation, method, is_recalibrated=True)
        rows.forest = rows.forest.with_rules(rows.forest.outcome, reducer)
        self._wrap(Decision(self, rows.forest.outcome).learn(rows.learnt()), self.__dict__)
        return self

    @property
    def decision_threshold_(self) -> float | None:
        """The probability at or above which the second class is predicted, or None."""
        return self._fitted_to_decide().reducer.threshold

    def predict(self, X: TableLike) -> Array:
        """Return each row's most likely class, or the one that `decision_threshold_` gives."""
        forest = self._fitted_to_decide()
        outcome, reducer = forest.classification, forest.reducer
        # Choosing chunk by chunk, the probabilities of all rows and classes never exist at once.
        choose = followed_by(
            reducer.reduction(forest.ensemble),
            lambda found: outcome.most_likely(decide(reducer.link(found), reducer.threshold)),
            only_largest=reducer.predicts_largest_sum,
        )
        return outcome.labels_of(self._map_rows(forest, X, choose))

    def predict_proba(self, X: TableLike) -> Array | list[Array]:
        """Return each class's probability; a list of such arrays if multi-output.

        That is the class's fraction of the row's leaf, averaged over the trees. With
        ``aggregation="vote"``, it is the fraction of the votes. Any calibration is then applied.
        """
        forest = self._fitted()
        return forest.classification.probabilities(self._values(forest, X))

    def predict_trees(self, X: TableLike) -> Array:
        """Return every tree's class, as (n_samples, n_estimators), then outputs if several."""
        forest = self._fitted()
        return forest.classification.labels_of(self._each_tree(forest, X))


class ForestRegressor(Forest):
    _rules: ClassVar = {"criterion": [set(REGRESSOR_GAINS)], "aggregation": [{"mean", "median"}]}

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
        honest: bool = False,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_parameters(locals())

    def _spec(self) -> ForestSpec:
        spec = super()._spec()
        if not vars(self).get("honest"):
            return spec
        return replace(spec, sampler=replace(spec.sampler, growing_share=0.5))

    def predict(self, X: TableLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the mean, or the median, of the trees' predictions.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        return_std : bool
            Whether to return each prediction's standard error as well: how much it would vary from
            one training set to the next. This needs ``honest=True``, and about 1,000 trees.
        """
        forest = self._fitted()
        if return_std:
            return self._predict_with_errors(forest, X)
        return forest.outcome.predictions(self._values(forest, X))

    def predict_trees(self, X: TableLike) -> Array:
        """Return every tree's prediction, as (n_samples, n_estimators), then outputs if several."""
        values = self._each_tree(self._fitted(), X)
        return values[:, :, 0] if self.n_outputs_ == 1 else values


@documented
class RandomForestClassifier(ForestClassifier, sklearn.ensemble.RandomForestClassifier):
    """A random forest of classification trees with exact splits.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = rforest.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.95
    True
    >>> model.predict_proba(X[:2]).shape
    (2, 3)
    """


@documented
class RandomForestRegressor(ForestRegressor, sklearn.ensemble.RandomForestRegressor):
    """A random forest of regression trees with exact splits.

    Examples
    --------
    >>> flats = [{"town": "Oslo", "area": 40}, {"town": "Rome", "area": None}] * 20
    >>> model = rforest.RandomForestRegressor(random_state=0).fit(flats, [1500, 900] * 20)
    >>> model.predict(flats[:2]).round().tolist()
    [1500.0, 900.0]
    """


@documented
class ExtraTreesClassifier(ForestClassifier, sklearn.ensemble.ExtraTreesClassifier):
    """A forest of classification trees that try one random threshold per drawn feature.

    Examples
    --------
    >>> model = rforest.ExtraTreesClassifier(random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> model.predict([[0.9]]).tolist()
    ['yes']
    """

    _member_class = trees.ExtraTreeClassifier
    __init__ = partialmethod(ForestClassifier.__init__, bootstrap=False)


@documented
class ExtraTreesRegressor(ForestRegressor, sklearn.ensemble.ExtraTreesRegressor):
    """A forest of regression trees that try one random threshold per drawn feature.

    Examples
    --------
    >>> model = rforest.ExtraTreesRegressor(1000, random_state=0).fit([[0], [10]], [0, 10])
    >>> model.predict([[3]]).round().tolist()
    [3.0]
    """

    _member_class = trees.ExtraTreeRegressor
    __init__ = partialmethod(ForestRegressor.__init__, bootstrap=False)
