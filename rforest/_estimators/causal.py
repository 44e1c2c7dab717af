"""The causal forest of Athey, Tibshirani and Wager."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import ClassVar, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags

from .._forest.grow.backends import count_threads
from .._forest.moments import Moment
from .._forest.predict.errors import FEWEST_TREES
from .._forest.settings import Gain
from .._forest.stored import require
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, read_coverage
from .._input.treatment import check_order, index_checksums, read_subset
from .._model.causal.effects import LocalEffect, Moments, effect_importances
from .._model.causal.fitting import Given, fit_causal_forest
from .._model.causal.study import TARGETS, Study
from .._model.fitting import read_training_data
from .._model.samplers import Sampler
from .._model.spec import Columns, ForestSpec, Growth
from .._sklearn import Between
from .base import Estimator, column_names, warn_of_column
from .docs import documented
from .parameters import Seed, draw_seeds, from_parameters, refuse_misnamed

_POINTS_ON_CURVE = 51
# A forest smooths the effects, which no standard error shows. Intervals are wider by this factor,
# which was chosen on the simulations of bench/compare_causal.py.
_ROOM_FOR_BIAS = 1.125


@documented
class CausalForest(Estimator, BaseEstimator):
    """Estimates the effect of a treatment on y for each row, with confidence intervals.

    The effects are causal only if the treatment was assigned at random, or as good as at random
    among rows with the same X. The guide to causal forests says what that takes.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.random((2000, 3)), rng.random(2000) < 0.5
    >>> y = X[:, 1] + treated * 4 * (X[:, 0] > 0.5) + rng.normal(size=2000) / 4
    >>> model = rforest.CausalForest(random_state=0).fit(X, y, treatment=treated)
    >>> abs(model.predict([[0.2, 0.5, 0.5], [0.8, 0.5, 0.5]])).round().tolist()
    [0.0, 4.0]
    >>> round(model.average_effect().estimate)
    2
    """

    _rules: ClassVar = {"n_estimators": [Between(Integral, FEWEST_TREES, None, "left")]}
    _docs: ClassVar = {
        "n_estimators": (
            "int",
            f"The number of trees, at least {FEWEST_TREES}. Effects settle with a few hundred, and "
            "more make their intervals narrower and `heterogeneity_test` steadier.",
        ),
        "min_samples_leaf": (
            "int or float",
            "The fewest treated rows, and the fewest untreated ones, in a leaf. It counts only the "
            "quarter of the rows that choose a tree's splits. Larger values give smoother effects. "
            "A float is a fraction of all rows.",
        ),
        "max_samples": (
            "int, float or None",
            "How many rows or groups each tree draws from its half of them. A float is a share of "
            "that half, and None is all of it. Fewer give a smaller model and a faster fit.",
        ),
        "oob_prediction_": (
            "ndarray of shape (n_samples,)",
            "The effect for each training row, from the trees that did not draw it.",
        ),
        "propensity_": (
            "ndarray of shape (n_samples,)",
            "Each training row's probability of a binary treatment, or the expected value of any "
            "other treatment. Unless you gave it, it is estimated from the other rows.",
        ),
        "feature_importances_": (
            "ndarray of shape (n_features,)",
            "Each column's share of the differences in effect that the splits find. A column that "
            "changes y, but not the effect, gets little. If the effect hardly varies, this is "
            "noise, and favours columns with many values.",
        ),
        "estimators_": None,
        "estimator_": None,
        "estimators_samples_": None,
    }

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float = 5,
        max_features: float | str | None = 0.7,
        max_samples: float | None = None,
        categorical_features: CategoricalFeatures = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _spec(self) -> ForestSpec:
        return ForestSpec(
            sampler=from_parameters(Sampler, self, bootstrap=True, growing_share=0.5),
            targets=Moments,
            gain=Gain.QUADRATIC,
            reducer=LocalEffect(),
            columns=from_parameters(Columns, self),
            growth=from_parameters(Growth, self),
        )

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        propensity: ArrayLike | None = None,
        expected_outcome: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **misnamed: Never,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
            What was known of each row before its treatment.
        y : array-like of shape (n_samples,)
            The outcome: numbers, or True and False.
        treatment : array-like of shape (n_samples,)
            With two values, an effect is the change in y from the lower to the higher. With more,
            it is the change in y for one unit more.
        propensity : float or array-like of shape (n_samples,), optional
            The probability of the higher of two treatment values, given X. For a treatment with
            more values, its expected value. Pass it if you know it, as in an experiment.
            Otherwise it is estimated out of bag.
        expected_outcome : float or array-like of shape (n_samples,), optional
            The expected y, given X but not the treatment. By default it is estimated out of bag.
            Your own must come from models that did not see the row, as by `cross_val_predict`.
        sample_weight : array-like of shape (n_samples,), optional
            How much of the population each row stands for. Only the ratios matter: a weight of 2
            does not make a row as certain as two rows.
        sample_groups : array-like of shape (n_samples,), optional
            A label per row, for rows that are not independent, such as the pupils of one school.
            Groups are drawn and held out whole, and standard errors count them, not the rows.

        Raises
        ------
        ValueError
            If the treatment has one value, too few rows are treated or untreated, the overlap is
            poor, or the treatments contradict the propensity.
        """
        refuse_misnamed(self, misnamed)
        spec, n_threads = self._checked_spec(), count_threads(self.n_jobs)
        unguarded = replace(spec, columns=replace(spec.columns, guards_categories=False))
        data = read_training_data(
            unguarded, X, y, sample_weight, sample_groups, n_threads=n_threads
        )
        warn_of_column(y)
        given = Given(treatment, propensity, expected_outcome, index_checksums(X))
        check_order(given.row_order, y=y, sample_weight=sample_weight, sample_groups=sample_groups)
        check_order(given.row_order, **given._asdict())
        (seed,) = draw_seeds(self.random_state, 1)
        forest = fit_causal_forest(
            spec, data, given, self.n_estimators, seed, self.n_jobs, bool(self.verbose)
        )
        self._wrap(forest, column_names(forest))
        return self

    def predict(self, X: TableLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return each row's effect: the average for rows with its X.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        return_std : bool
            Whether to return each effect's standard error as well.
        """
        forest = self._fitted()
        if return_std:
            return self._predict_with_errors(forest, X)
        return forest.outcome.predictions(self._values(forest, X))

    def predict_interval(self, X: TableLike, coverage: float = 0.95) -> Array:
        """Return a confidence interval for each row's effect.

        It is an eighth wider than the standard error would make it, since a forest also smooths.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        coverage : float
            Between 0 and 1. Intervals cover less than this where the effect peaks or jumps.

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        reach = _ROOM_FOR_BIAS * ndtri((1 + read_coverage(coverage)) / 2)
        effects, errors = self._predict_with_errors(self._fitted(), X)
        return np.column_stack([effects - reach * errors, effects + reach * errors])

    def average_effect(
        self, target: str = "all", *, subset: ArrayLike | None = None, coverage: float = 0.95
    ) -> Bunch:
        """Return the doubly robust estimate of the average effect in the training rows.

        Parameters
        ----------
        target : {"all", "treated", "untreated"}
            The rows to average over. The last two need a binary treatment.
        subset : array-like of bool, of shape (n_samples,), optional
            The training rows to include. Choose them by what was known before the treatment, and
            not by y or by this model's effects.
        coverage : float
            The confidence level of the interval, between 0 and 1.

        Returns
        -------
        Bunch
            `estimate`, `standard_error`, and `interval` as a pair.
        """
        study, coverage = self._study(), read_coverage(coverage)
        if not (isinstance(target, str) and target in TARGETS):
            raise ValueError(f"target must be one of {TARGETS}. Pass rows as subset=....")
        check_order(study.index, subset=subset)
        found = study.average_effect(target, read_subset(subset, len(study.units)))
        return Bunch(
            estimate=found.value, standard_error=found.error, interval=found.interval(coverage)
        )

    def heterogeneity_test(self) -> Bunch:
        """Test whether the effect varies with X at all.

        The rows are split into five folds at random. For each fold but the first, a small forest
        that is fitted on the earlier folds predicts the effects, and the test asks whether the
        fold's outcomes agree. This is repeated once for every 500 trees, at most four times, and
        the results are averaged.

        Returns
        -------
        Bunch
            `statistic`, a z-score, and its one-sided `p_value`. With several repeats the test is
            conservative. A large p-value does not show that the effect is constant.
        """
        statistic = self._study().heterogeneity
        return Bunch(statistic=statistic, p_value=float(ndtr(-statistic)))

    def gain_curve(self, coverage: float = 0.95) -> Bunch:
        """Return the gain from treating the rows with the highest effects first.

        Rows are ranked by the small forests of `heterogeneity_test`, so this model does at least
        about as well. If the treatment is a number, treating a row means giving it one unit more.

        Parameters
        ----------
        coverage : float
            The confidence level of the interval at each point of the curve, between 0 and 1.

        Returns
        -------
        Bunch
            `rforest.plot.gain_curve` draws it.

            - `shares`: the fraction of the rows that are treated, from 0 to 1.
            - `gain`: the rise in the mean y of all rows, over treating none.
            - `at_random`: the same if the rows are chosen at random.
            - `interval`: (n_shares, 2), for the difference between the two.
        """
        study, coverage = self._study(), read_coverage(coverage)
        shares = np.linspace(0, 1, _POINTS_ON_CURVE)
        at_random = shares * self.average_effect().estimate
        advantages = list(map(study.advantage, shares))
        return Bunch(
            shares=shares,
            gain=at_random + [one.value for one in advantages],
            at_random=at_random,
            interval=np.array([one.interval(coverage) for one in advantages]),
        )

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the differences in effect that the splits find."""
        forest = self._fitted()
        total = sum(map(effect_importances, forest.trees), np.zeros(forest.schema.n_features))
        return forest.shares_by_column(total)

    def _study(self) -> Study:
        study = self._fitted().outcome
        assert isinstance(study, Study)
        return study

    def _check_loaded(self) -> None:
        super()._check_loaded()
        forest = self._fitted()
        kinds = type(forest.outcome), type(forest.reducer)
        require(kinds == (Study, LocalEffect), "it is no causal forest")
        weights = (tree.leaf_values[Moment.WEIGHT :: len(Moment)] for tree in forest.trees)
        require(all(own.min() > 0 for own in weights), "a leaf has no weight")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
