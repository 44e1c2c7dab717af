"""Boosted forests: stages of small forests, each fitted to what those before it got wrong."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral, Real
from typing import ClassVar, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from .._forest.boost.stages import FEW_ROWS, TREES_PER_STAGE, Boosting
from .._forest.grow.backends import count_threads
from .._forest.settings import Gain
from .._forest.stored import is_array, require
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints
from .._model.boosting import (
    LogOdds,
    Softmax,
    StageSampler,
    fit_boosted_forest,
    rescaled,
    staged_values,
)
from .._model.fitted import FittedForest
from .._model.fitting import read_training_data
from .._model.outcomes import Regression
from .._model.reducers import Aggregation
from .._model.spec import Columns, ForestSpec, Growth
from .._sklearn import Between
from .backtests import Splits, new_rows_of
from .base import Estimator, column_names, warn_of_column
from .decisions import Decision
from .docs import documented
from .parameters import (
    ClassWeight,
    DecisionThreshold,
    Seed,
    draw_seeds,
    from_parameters,
    refuse_misnamed,
)


class BoostedForest(Estimator):
    _rules: ClassVar = {
        "learning_rate": [Between(Real, 0, 1, "right")],
        "max_iter": [Between(Integral, 1, None, "left")],
        "l2_regularization": [Between(Real, 0, None, "left"), None],
        "min_samples_leaf": [Between(Integral, 1, None, "left"), None],
        "early_stopping": ["boolean"],
        "class_weight": [dict, {"balanced"}, None],
    }
    _docs: ClassVar = {
        "learning_rate": (
            "float",
            "The share of each stage's correction that is applied. Halving it, and doubling "
            "`max_iter`, doubles the time and the size of the model for a slightly better score.",
        ),
        "max_iter": ("int", f"The most stages. Each is a forest of {TREES_PER_STAGE} trees."),
        "max_leaf_nodes": (
            "int or None",
            "The most leaves in a tree, which bounds the size of the model. Trees start small, and "
            "grow from stage to stage while larger ones do better on held-out rows.",
        ),
        "min_samples_leaf": (
            "int or None",
            "The fewest rows in a leaf, among those that the tree drew. It draws at most half of "
            "the rows, and at most 40 times the square root of their number. None is 2, or 1 for "
            f"a table of under {FEW_ROWS} rows.",
        ),
        "l2_regularization": (
            "float or None",
            "The penalty on the squares of the leaves' values, with weights scaled to a mean of 1. "
            "None is 10 for a regressor, and 6 divided by the number of classes for a classifier. "
            f"Under {FEW_ROWS} rows, it falls with their number.",
        ),
        "max_features": (
            "int, float, {'sqrt', 'log2'} or None",
            "How many columns each node draws to look for its split. A float is a fraction of the "
            "columns. Every other stage has extra-trees, which draw 2.5 times as many.",
        ),
        "early_stopping": (
            "bool",
            "Whether to choose the number of stages by `stopping_loss_`, which needs no validation "
            "set. If no stage does better than chance, none is kept, and the model predicts the "
            "mean of `y` or the frequencies of its classes.",
        ),
        "class_weight": (
            "dict, 'balanced' or None",
            "A weight for each class, which multiplies the weights of its rows. 'balanced' gives "
            "all classes the same total.",
        ),
        "n_outputs_": ("int", "Always 1."),
        "n_iter_": ("int", "The number of stages in the model."),
        "train_loss_": (
            "ndarray of shape (n_stages + 1,)",
            "The weighted mean squared error, or log loss, of the training rows: before the first "
            "stage, and after each.",
        ),
        "stopping_loss_": (
            "ndarray of shape (n_stages + 1,)",
            "The same loss, with each row predicted by the trees that held it out. It is higher "
            "than the loss on new rows, and starts to rise too early. So do not report it as a "
            "score: use cross-validation for that.",
        ),
        "feature_importances_": (
            "ndarray of shape (n_features,)",
            "Each column's share of the gain of all splits. This favours columns with many values, "
            "which `sklearn.inspection.permutation_importance` on test rows does not.",
        ),
    }

    def _spec(self) -> ForestSpec:
        return ForestSpec(
            sampler=from_parameters(StageSampler, self, replace=False),
            targets=LogOdds if is_classifier(self) else Regression,
            gain=Gain.QUADRATIC,
            reducer=Softmax() if is_classifier(self) else Aggregation(),
            tags_rows=is_classifier(self),
            boosting=from_parameters(Boosting, self),
            columns=from_parameters(Columns, self),
            growth=from_parameters(Growth, self),
        )

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **misnamed: Never,
    ) -> Self:
        """Grow the stages. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight in the loss. Only their ratios matter.
        sample_groups : array-like of shape (n_samples,), optional
            A group label for each row. Trees then hold out whole groups, so early stopping uses the
            loss on groups that they have not seen.
        """
        refuse_misnamed(self, misnamed)
        spec, n_threads = self._checked_spec(), count_threads(self.n_jobs)
        data = read_training_data(spec, X, y, sample_weight, sample_groups, n_threads=n_threads)
        warn_of_column(y)
        (seed,) = draw_seeds(self.random_state, 1)
        decision = Decision(self, data.outcome)
        rows, losses = fit_boosted_forest(spec, data, seed, bool(self.verbose))
        results = {"train_loss_": losses[0], "stopping_loss_": losses[1]}
        self._wrap(decision.learn(rows), results | column_names(rows.forest))
        return self

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all splits. Early stages gain most."""
        forest = self._fitted()
        total = np.zeros(forest.schema.n_features)
        for tree in forest.trees:
            total[tree.used_features()] += tree.gains
        return forest.shares_by_column(total)

    def _derived_attributes(self, forest: FittedForest) -> dict[str, object]:
        n_stages = len(forest.trees) // TREES_PER_STAGE
        return super()._derived_attributes(forest) | {"n_iter_": n_stages}

    def _check_loaded(self) -> None:
        super()._check_loaded()
        forest, spec, n_trees = self._fitted(), self._spec(), 1 + TREES_PER_STAGE * self.n_iter_
        require(
            type(forest.outcome) is spec.targets
            and (type(forest.reducer), forest.reducer.summed) == (type(spec.reducer), "mean")
            and forest.weights == [n_trees] + forest.weights[-1:] * (n_trees - 1)
            and forest.trees[0].n_leaves == 1,
            "it is no boosted forest",
        )
        for losses in self.train_loss_, self.stopping_loss_:
            require(is_array(losses, "f", self.n_iter_ + 1), "the losses by stage are missing")

    def _staged_values(self, X: TableLike) -> Iterator[Array]:
        forest = self._fitted()
        matrix = forest.schema.refuse_too_large(self._read_features(forest, X))
        return staged_values(forest, matrix, self._n_threads(matrix.shape[0]))

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """Yield what `predict` would return after each stage."""
        return map(self._fitted_to_decide().predictions, self._staged_values(X))

    def predict(self, X: TableLike) -> Array:
        """Return the predicted values or classes. Classes follow any `decision_threshold_`."""
        forest = self._fitted_to_decide()
        return forest.predictions(self._values(forest, X))


@documented
class BoostedForestRegressor(BoostedForest, RegressorMixin, BaseEstimator):
    """Gradient boosting of small forests, for squared error. It needs no tuning.

    It is usually more accurate than a random forest, and stops by itself.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = rforest.BoostedForestRegressor(random_state=0).fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.95
    True
    """

    def __init__(
        self,
        *,
        learning_rate: float = 0.25,
        max_iter: int = 200,
        max_leaf_nodes: int | None = 1024,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        l2_regularization: float | None = None,
        max_features: float | str | None = 0.4,
        early_stopping: bool = True,
        categorical_features: CategoricalFeatures = None,
        monotonic_cst: Constraints = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class BoostedForestClassifier(BoostedForest, ClassifierMixin, BaseEstimator):
    """Gradient boosting of small forests, for the log loss of any number of classes.

    It is usually more accurate than a random forest, needs no tuning, and stops by itself.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = rforest.BoostedForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    """

    _docs: ClassVar = BoostedForest._docs | {
        "classes_": ("ndarray", "The labels, in the order of the columns of `predict_proba`."),
        "n_classes_": ("int", "The number of classes."),
    }

    def __init__(
        self,
        *,
        learning_rate: float = 0.25,
        max_iter: int = 200,
        max_leaf_nodes: int | None = 1024,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        l2_regularization: float | None = None,
        max_features: float | str | None = 0.4,
        early_stopping: bool = True,
        categorical_features: CategoricalFeatures = None,
        monotonic_cst: Constraints = None,
        class_weight: ClassWeight = None,
        decision_threshold: DecisionThreshold = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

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

        This multiplies the log odds by one factor and adds an intercept for each class. It replaces
        any earlier calibration. If `decision_threshold` is a scorer or a table of costs, the
        threshold is tuned again on these rows.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        sample_groups : array-like of shape (n_samples,), optional
            With `cv`, each row's group: for the splits and the clones, as `fit` was given them.
        cv : int, splitter or iterable of splits, optional
            A cross-validation splitter, such as ``TimeSeriesSplit``. A clone is fitted on each
            split, and the clones' test predictions calibrate this model. X may then be the
            training data.
        """
        rows = rescaled(new_rows_of(self, X, y, sample_weight, sample_groups, cv))
        self._wrap(Decision(self, rows.forest.outcome).learn(rows), self.__dict__)
        return self

    @property
    def decision_threshold_(self) -> float | None:
        """The probability at or above which the second class is predicted, or None."""
        return self._fitted_to_decide().reducer.threshold

    def predict_proba(self, X: TableLike) -> Array:
        """Return each class's probability, in the order of `classes_`."""
        return self._values(self._fitted(), X)

    def decision_function(self, X: TableLike) -> Array:
        """Return the raw scores. For two classes, they are the log odds of the second.

        With more classes there is a column for each, and the probabilities are their softmax.
        """
        forest = self._fitted()
        margins = self._map_rows(forest, X, forest.reducer.reduction(forest.ensemble))
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def staged_predict_proba(self, X: TableLike) -> Iterator[Array]:
        """Yield what `predict_proba` would return after each stage."""
        return self._staged_values(X)
