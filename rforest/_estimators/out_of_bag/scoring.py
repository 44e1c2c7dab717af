"""Score out-of-bag values, which no call of `predict` could give."""

import inspect
import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import check_scoring, make_scorer
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.containers import TableLike, take_rows
from ..base import Classifier, Estimator

#: A scorer's name, ``scorer(estimator, X, y)``, ``metric(y_true, y_pred)``, or the default score.
Scoring: TypeAlias = str | Callable[..., float] | None


class Scorer:
    """A function from the values of all training rows to the score of the rows that have any.

    `X` is only shown to scorers that the user wrote.
    """

    def __init__(
        self,
        forest: Estimator,
        targets: Targets,
        scoring: Scoring,
        X: TableLike | None = None,
        weights: Array | None = None,
    ) -> None:
        self._forest, self._targets, self._weights = forest, targets, weights
        self._scorer = None if scoring is None else read_scoring(forest, scoring)
        self._X = None if _response_methods(self._scorer) else X

    def __call__(self, values: Array) -> float:
        known = ~np.isnan(values[:, 0])
        if self._weights is not None:
            known &= self._weights > 0
        if not known.any():
            return np.nan
        rows = slice(None) if known.all() else known
        forest = self._forest
        targets = self._targets if isinstance(rows, slice) else self._targets.of_rows(rows)
        values = forest._calibrated(values[rows])
        weights = None if self._weights is None else self._weights[rows]
        if self._scorer is None:
            return float(forest._score_values(values, targets, weights))
        y = forest._targets_as_y(targets)
        X = self._X if self._X is None or known.all() else take_rows(self._X, np.flatnonzero(known))
        weighting = {} if weights is None else {"sample_weight": weights}
        return float(self._scorer(_Replay(forest, X, values, targets), X, y, **weighting))


def read_scoring(forest: Estimator, scoring: Scoring) -> Callable[..., float]:
    """Return ``scorer(estimator, X, y)``."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring must be one name, scorer or metric, not several.")
    if isinstance(scoring, str) and not (is_classifier(forest) or is_regressor(forest)):
        raise ValueError(
            f"scoring={scoring!r} is for classifiers or regressors, and {type(forest).__name__} is "
            "neither. Leave it at None for the forest's own score, or give a function."
        )
    is_metric = callable(scoring) and not _is_scorer(scoring)
    scorer = check_scoring(forest, make_scorer(scoring) if is_metric else scoring)
    if (methods := _response_methods(scorer)) and not any(hasattr(forest, m) for m in methods):
        needed, kind = " or ".join(methods), type(forest).__name__
        raise ValueError(f"scoring={scoring!r} needs {needed}, which {kind} lacks.")
    return scorer


def _response_methods(scorer: object) -> list[str]:
    """Return the methods that one of scikit-learn's scorers can use; none for a user's own."""
    methods = getattr(scorer, "_response_method", ())
    return [methods] if isinstance(methods, str) else list(methods)


def _is_scorer(function: Callable[..., float]) -> bool:
    """Tell ``scorer(estimator, X, y)`` from ``metric(y_true, y_pred)``."""
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return len(positional) > 2 and (
        positional[2].default is inspect.Parameter.empty or positional[2].name == "y"
    )


class _Replay(BaseEstimator):
    """Answers for a forest with the values that are already known for the rows of X."""

    def __init__(
        self, forest: Estimator, X: TableLike | None, values: Array, targets: Targets
    ) -> None:
        self.forest, self.X, self.values, self.targets = forest, X, values, targets
        if isinstance(forest, Classifier):
            self.classes_ = forest.classes_

    def __sklearn_tags__(self) -> Tags:
        return self.forest.__sklearn_tags__()

    def predict(self, X: object) -> Array:
        return self.forest._from_values(self._values_of(X))

    @available_if(lambda self: isinstance(self.forest, Classifier))
    def predict_proba(self, X: object) -> Array:
        return self.forest._probabilities(self._values_of(X))

    def score(self, X: object, y: object, sample_weight: Array | None = None) -> float:
        return self.forest._score_values(self._values_of(X), self.targets, sample_weight)

    def _values_of(self, X: object) -> Array:
        if X is not self.X:
            raise ValueError(
                "Out-of-bag predictions exist only for the very X that the scorer is given. "
                "Predict on that, and then select from the result."
            )
        return self.values


def r_squared(truth: Array, predicted: Array, weights: Array | None) -> float:
    """As `sklearn.metrics.r2_score`, whose input checks would cost more than a walk."""
    if len(truth) < 2:
        return np.nan
    weights = None if weights is None else weights / weights.max()  # against overflow
    error = np.average(np.square(truth - predicted), 0, weights)
    spread = np.average(np.square(truth - np.average(truth, 0, weights)), 0, weights)
    return float(np.mean(1 - np.divide(error, spread, out=1.0 * (error > 0), where=spread > 0)))


def refuse_unscorable(n_classes: tuple[int, ...]) -> None:
    if len(n_classes) > 1 and max(n_classes) > 2:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates: accuracy is not defined "
            "for multiclass-multioutput targets."
        )


def set_attributes(forest: Estimator, values: Array, targets: Targets, X: TableLike | None) -> None:
    """Give a forest its `oob_score_`, and the estimates that it comes from."""
    known = ~np.isnan(values[:, 0])
    if not known.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~known)} of "
            "the rows. They are NaN, and left out of oob_score_. More trees would cover them.",
            stacklevel=6,
        )
    forest._set_estimates(values)
    scoring = forest.oob_score
    if callable(scoring) and not _is_scorer(scoring) and known.any():
        forest.oob_score_ = forest._score_by_metric(scoring, values[known], targets.of_rows(known))
    else:
        is_named = isinstance(scoring, str) or callable(scoring)
        forest.oob_score_ = Scorer(forest, targets, scoring if is_named else None, X)(values)
