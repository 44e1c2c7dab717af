"""Ishwaran, Kogalur, Blackstone and Lauer's random survival forest."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import BaseEnsemble
from sklearn.utils import Tags

from .._forest.predict.curves import mean_curves
from .._forest.survival import concordance
from .._forest.targets import Targets
from .._forest.types import Array
from .._input import labels
from .._input.containers import TableLike
from .._input.events import check_weights, read_events, read_times
from .._model.spec import ForestSpec
from .._model.survival import MeanRisk, Survival, leaf_risks
from .docs import documented
from .ensemble import Forest
from .parameters import OobScore, Seed, refuse_misnamed


@documented
class RandomSurvivalForest(Forest, BaseEnsemble):
    """A random forest for times until an event, of which some are censored.

    Nodes are split by log-rank scores. A row's curve is the mean, over the trees, of the
    Kaplan-Meier or Nelson-Aalen curve of its leaf. Parameters and methods are scikit-survival's.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"load": [1, 9] * 20})
    >>> y = pd.DataFrame({"failed": [False, True] * 20, "months": [24, 6] * 20})
    >>> model = rforest.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> model.predict_survival_function(X[:2], times=12).ravel().tolist()
    [1.0, 0.0]
    """

    _rules: ClassVar = {"oob_score": ["boolean", callable], "low_memory": ["boolean"]}
    _docs: ClassVar = {
        "oob_score": (
            "bool or callable",
            "Whether to score each training row by the trees that did not draw it: by concordance, "
            "or by a ``metric(y_true, risks)``.",
        ),
        "low_memory": (
            "bool",
            "Whether to store only risk scores. The model then cannot predict curves.",
        ),
        "unique_times_": ("ndarray", "The distinct times in `y`, sorted."),
        "is_event_time_": ("ndarray of bool", "Whether an event happened at each of those times."),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: float | None = None,
        low_memory: bool = False,
        categorical_features: ArrayLike | None = None,
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _spec(self) -> ForestSpec:
        payload = partial(leaf_risks, keep_samples=not self.low_memory)
        return replace(super()._spec(), targets=Survival, payload=payload, reducer=MeanRisk())

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **misnamed: Never,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : structured array with two fields, or frame with two columns
            Whether each row had its event, and then the time of the event or of the censoring.
        sample_weight, sample_groups : array-like of shape (n_samples,), optional
            As for `RandomForestRegressor`.
        """
        refuse_misnamed(self, misnamed)
        return super().fit(X, y, sample_weight, sample_groups)

    def predict(self, X: TableLike) -> Array:
        """Return each row's risk: its cumulative hazard, summed over the training events' times."""
        return self._values(self._fitted(), X)[:, 0]

    def predict_survival_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return each row's probability of having had no event by each time.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        return_array : bool
            Whether to return an array of the values at `unique_times_` in place of functions.
        times : float or array-like of float, optional
            Return an array of the values at these times instead.

        Returns
        -------
        ndarray
            With `times` or `return_array`, probabilities of shape (n_samples, n_times). Otherwise
            a step function for each row, whose attributes `x` and `y` hold its times and values.
        """
        return self._curves(X, return_array, times, of_survival=True)

    def predict_cumulative_hazard_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return each row's cumulative hazard, in the forms of `predict_survival_function`."""
        return self._curves(X, return_array, times, of_survival=False)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's concordance index: the fraction of comparable pairs ranked correctly.

        A pair is comparable if one row's event is known to come first. Equal risks count half, and
        a pair's weight is the product of its rows' weights.
        """
        risks = self.predict(X)
        targets = Targets.of_survival(*read_events(labels.target_columns(y)))
        labels.check_length(len(targets.values), len(risks))
        index = concordance(
            targets, risks, check_weights(labels.read_weights(sample_weight, len(risks)))
        )
        if np.isnan(index):
            raise ValueError("y has no comparable pairs: no row is known to outlast any event.")
        return index

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _curves(
        self, X: TableLike, as_array: bool, times: ArrayLike | None, of_survival: bool
    ) -> Array:
        forest = self._fitted()
        samples = [tree.samples for tree in forest.ensemble.trees if tree.samples is not None]
        if len(samples) < len(forest.trees):
            raise NotImplementedError("Curves need a forest fitted with low_memory=False.")
        asked = self.unique_times_ if times is None else read_times(times)
        curves = self._map_rows(
            forest, X, mean_curves(samples, self.unique_times_, asked, of_survival)
        )
        if as_array or times is not None:
            return curves
        functions = (StepFunction(asked, curve, float(of_survival)) for curve in curves)
        return np.fromiter(functions, object, len(curves))


sys.modules[f"{__name__}.step_function"] = sys.modules[__name__]  # as pickles of 0.2.0 name it


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A function that is `y[i]` from `x[i]` until the next `x`, and `start` before the first.

    Attributes
    ----------
    x : ndarray
        Rising times.
    y : ndarray
        The value at each of them.
    start : float
        1 for survival, and 0 for a cumulative hazard.
    """

    x: Array
    y: Array
    start: float

    @property
    def domain(self) -> tuple[float, float]:
        """The times that were observed. Beyond them, the function keeps its last value."""
        return 0.0, float(self.x[-1])

    def __call__(self, times: ArrayLike) -> float | Array:
        """Return the value at a time, or at each of several."""
        steps = self.x.searchsorted(times, "right")
        values = np.where(steps > 0, self.y[steps - 1], self.start)
        return np.where(np.isnan(times), np.nan, values)[()]
