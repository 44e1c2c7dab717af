"""Meinshausen's quantile regression forest."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.ensemble import BaseEnsemble
from sklearn.metrics import r2_score

from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints, read_coverage
from .._model.quantiles import Quantiles, check_quantiles, is_mean, leaf_samples, read_quantiles
from .._model.spec import ForestSpec
from .._sklearn import Between
from .access import out_of_bag_of
from .backtests import Splits, new_rows_of
from .docs import documented
from .forests import ForestRegressor
from .parameters import OobScore, Seed, current_criterion


# It is no RandomForestRegressor to scikit-learn's tools, which would take it to predict the mean.
@documented
class RandomForestQuantileRegressor(
    ForestRegressor, RegressorMixin, MultiOutputMixin, BaseEnsemble
):
    """A random forest that predicts quantiles of the target, and calibrated intervals.

    This is Meinshausen's quantile regression forest. In each tree, the training rows in the new
    row's leaf share a weight of 1. These weights are averaged over the trees, and the prediction is
    a weighted quantile of the training targets, without interpolation.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = rforest.RandomForestQuantileRegressor(random_state=0).fit(X, y)
    >>> model.predict(X[:4], quantiles=[0.1, 0.5, 0.9]).shape
    (4, 3)
    >>> low, high = model.predict_interval(X[:4], coverage=0.9).T
    """

    _rules: ClassVar = {
        "aggregation": [{"mean"}],
        "monotonic_cst": [None],  # it would bind the means, and not the quantiles
        "default_quantiles": [Between(Real, 0, 1, "both"), {"mean"}, "array-like"],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: ArrayLike = 0.5,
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

    def _spec(self) -> ForestSpec:
        if not is_mean(self.default_quantiles):
            check_quantiles(self.default_quantiles, "default_quantiles")
        reducer = Quantiles(self.default_quantiles)
        return replace(super()._spec(), payload=leaf_samples, reducer=reducer, tags_rows=True)

    def predict(self, X: TableLike, quantiles: ArrayLike | None = None) -> Array:
        """Return quantiles of each row's target.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        quantiles : float, array-like of float, "mean" or None
            Numbers in [0, 1]. None stands for `default_quantiles`.

        Returns
        -------
        ndarray
            Its shape is (n_samples,), then outputs if several, then quantiles if given as a list.
        """
        forest, asked = self._fitted(), self.default_quantiles if quantiles is None else quantiles
        reduce = read_quantiles(forest.ensemble, asked)
        return forest.outcome.predictions(self._map_rows(forest, X, reduce))

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> Array:
        """Return prediction intervals that contain the given fraction of new targets.

        As many targets fall below them as above. They are calibrated on the out-of-bag rows of the
        fit, or on those given to `calibrate`, and their width adapts to the row.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        coverage : float
            Between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper ends, both of which belong to the interval.
        """
        forest = self._fitted()
        assert isinstance(forest.reducer, Quantiles)
        reduce = forest.reducer.intervals(forest.ensemble, read_coverage(coverage))
        return forest.outcome.predictions(self._map_rows(forest, X, reduce))

    def calibrate(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        *,
        cv: Splits = None,
    ) -> Self:
        """Calibrate the intervals on rows that `fit` has not seen, such as the latest period.

        This replaces any earlier calibration. The trees, and so `predict`, stay as they are.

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
        self._wrap(rows.learnt().forest, self.__dict__)
        return self

    def oob_quantiles(
        self, X: TableLike, y: ArrayLike, quantiles: ArrayLike | None = None
    ) -> Array:
        """Return quantiles for the training data, each from the trees that did not draw its row."""
        rows = out_of_bag_of(self, X, y)
        asked = self.default_quantiles if quantiles is None else quantiles
        found = rows.map_rows(read_quantiles(rows.forest.ensemble, asked))
        return rows.forest.outcome.predictions(found)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R^2 of `predict`, or of the median if `default_quantiles` is a list."""
        return r2_score(y, super().predict(X), sample_weight=sample_weight)
