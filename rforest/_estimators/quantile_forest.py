"""Meinshausen's quantile regression forest."""

from contextlib import suppress
from numbers import Real
from typing import ClassVar, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble._forest import ForestRegressor as SklearnForestRegressor
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Interval, StrOptions

from .._export.predictor import ExportError
from .._forest.grow.growing import ForestPlan
from .._forest.grow.samples import LeafSamples
from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.settings import Criterion
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints
from . import trees
from .base import TrainingData
from .docs import documented
from .forests import ForestRegressor
from .out_of_bag import OutOfBag, UnknownBagsError, intervals
from .parameters import OobScore, Seed, current_criterion

#: One level, several, or "mean".
Quantiles: TypeAlias = ArrayLike


# It is no RandomForestRegressor to scikit-learn's tools, which would take it to predict the mean.
@documented
class RandomForestQuantileRegressor(ForestRegressor, SklearnForestRegressor):
    """A random forest that predicts quantiles of the target, and calibrated intervals.

    A training row weighs in by its share of the leaf that it has in common with the new row,
    averaged over the trees. A quantile is the least target at which those weights reach it.
    """

    _member_class = trees.DecisionTreeRegressor
    _aggregations: ClassVar = {"mean"}
    _parameter_constraints = ForestRegressor._parameter_constraints | {
        "aggregation": [StrOptions(_aggregations)],
        "monotonic_cst": [None],  # it would bind the means, and not the quantiles
        "default_quantiles": [
            Interval(Real, 0, 1, closed="both"),
            StrOptions({"mean"}),
            "array-like",
        ],
    }
    _fitted_attributes = ("_interval_scores",)
    _interval_scores: intervals.IntervalScores | None = None
    default_quantiles: Quantiles = 0.5

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Quantiles = 0.5,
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

    def predict(self, X: TableLike, quantiles: Quantiles | None = None) -> Array:
        """Return quantiles of each row's target.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        quantiles : float, array-like of float, "mean" or None
            Levels in [0, 1]. None stands for `default_quantiles`.

        Returns
        -------
        ndarray
            Its shape is (n_samples,), then outputs if several, then quantiles if given as a list.
        """
        ensemble = self._ensemble()
        reduce = _reader(ensemble, self.default_quantiles if quantiles is None else quantiles)
        return self._from_values(self._map_rows(ensemble, X, reduce))

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> Array:
        """Return intervals that hold the given share of new targets.

        They are calibrated on the out-of-bag rows of the fit, and their width adapts to the row.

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
        ensemble, scores = self._ensemble(), self._interval_scores
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be a number between 0 and 1, got {coverage!r}.")
        if scores is None or scores["n_trees"] != len(ensemble.trees):
            raise ValueError(
                "Intervals are calibrated on out-of-bag rows during fit, and these trees have no "
                "such calibration. Fit again, with bootstrap=True and rows that trees leave out. "
                "To add trees on other data, set warm_start=True in every fit."
            )
        multiples = intervals.multiples_for(scores, float(coverage))
        quantiles = self._map_rows(ensemble, X, _reader(ensemble, intervals.LEVELS))
        return self._from_values(intervals.interval_ends(scores, quantiles, multiples))

    def oob_quantiles(
        self, X: TableLike, y: ArrayLike, quantiles: Quantiles | None = None
    ) -> Array:
        """Return what `predict` does for the training data, from trees that did not see the row."""
        out_of_bag = OutOfBag.of_given_data(self, X, y)
        asked = self.default_quantiles if quantiles is None else quantiles
        return self._from_values(out_of_bag.map_rows(_reader(out_of_bag.ensemble, asked)))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R^2 of `predict`; of the median if `default_quantiles` is a list."""
        return r2_score(y, self.predict(X, self._point_estimate()), sample_weight=sample_weight)

    def _predictor(self) -> NoReturn:
        raise ExportError(
            "Neither ONNX's nor scikit-learn's trees can give quantiles. To deploy the model, use "
            "rforest.save."
        )

    def _level(self) -> float:
        is_level = not (self._adds_up() or np.ndim(self.default_quantiles))
        return float(np.asarray(self.default_quantiles)) if is_level else 0.5

    def _point_estimate(self) -> Quantiles:
        return "mean" if self._adds_up() else self._level()

    def _reduction(self, ensemble: Ensemble) -> Reduction:
        return _reader(ensemble, self._point_estimate())

    def _adds_up(self) -> bool:
        return _is_mean(self.default_quantiles)

    def _leaf_payload(self, data: TrainingData) -> LeafSamples:
        if data.weights is not None and data.weights.min() < 0:
            raise ValueError("Negative weights give no distribution, and so no quantiles.")
        return LeafSamples(data.targets, data.weights)

    def _needs_out_of_bag(self) -> bool:
        return True

    def _check_fitted(self) -> None:
        super()._check_fitted()
        if self._interval_scores is not None:
            intervals.check_intervals(self._interval_scores, self.n_outputs_)

    def _validate_params(self) -> None:
        super()._validate_params()
        if not _is_mean(self.default_quantiles):
            _read_levels(self.default_quantiles, "default_quantiles")

    def _finish_fit(self, data: TrainingData, plan: ForestPlan) -> None:
        super()._finish_fit(data, plan)
        fingerprint, newest = plan.sampling.fingerprint, self.estimators_[-1]._sampling
        if self.bootstrap and newest is not None and newest.fingerprint == fingerprint:
            with suppress(UnknownBagsError):  # quantiles need no calibration
                self._calibrate_intervals(OutOfBag(self, data, {fingerprint}))

    def _calibrate_intervals(self, out_of_bag: OutOfBag) -> None:
        y = out_of_bag.targets.values
        rows, weights = intervals.choose_rows(len(y), out_of_bag.weights, out_of_bag.copies)
        quantiles = out_of_bag.map_rows(_reader(out_of_bag.ensemble, intervals.LEVELS), rows)
        self._interval_scores = intervals.learn_intervals(
            quantiles, y[rows], weights, len(self.estimators_)
        )


def _is_mean(quantiles: Quantiles) -> bool:
    return isinstance(quantiles, str) and quantiles == "mean"


def _reader(ensemble: Ensemble, quantiles: Quantiles) -> Reduction:
    """Return the reduction to (rows, outputs), and then levels if they come as a list."""
    if _is_mean(quantiles):
        if ensemble.trees[0].criterion is Criterion.ABSOLUTE_ERROR:
            raise ValueError("With criterion='absolute_error', leaves hold medians, and no mean.")
        return ensemble.reduction("mean")
    levels, kept = _read_levels(quantiles, "quantiles"), slice(None) if np.ndim(quantiles) else 0
    return lambda leaves: ensemble.quantiles(leaves, levels)[:, :, kept]


def _read_levels(quantiles: Quantiles, name: str) -> Array:
    levels = np.atleast_1d(quantiles)
    is_list = levels.ndim == 1 and len(levels) > 0 and levels.dtype.kind in "fiu"
    if not (is_list and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError(
            f'{name} must be "mean", or one or more numbers in [0, 1], got {quantiles!r}.'
        )
    return levels.astype(np.float64)
