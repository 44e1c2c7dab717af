"""Score out-of-bag values, which no call of `predict` could give."""

import inspect
import warnings
from collections.abc import Callable
from functools import cached_property, partial, wraps
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring, make_scorer

from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.containers import TableLike, take_rows
from ..base import Classifier, Estimator, KnownLeaves

#: A scorer's name, ``scorer(estimator, X, y)``, ``metric(y_true, y_pred)``, or None for the score
#: that the forest's `oob_score` names.
Scoring: TypeAlias = str | Callable[..., float] | None


class Estimates(NamedTuple):
    """What the trees that left each training row out say of it."""

    values: Array  # NaN if no tree has a say
    #: Gives a forest and the rows' leaves in it, for scorers that need quantiles or curves.
    find_leaves: Callable[[], tuple[Estimator, Array]] | None = None


class Scorer:
    """A function from the training rows' estimates to their score, weighted by `weights`.

    `X` is only shown to scorers that the user wrote.
    """

    def __init__(
        self,
        forest: Estimator,
        targets: Targets,
        scoring: Scoring,
        X: TableLike | None,
        weights: Array | None,
    ) -> None:
        self._forest, self._targets, self._weights = forest, targets, weights
        #: A metric in `oob_score` is called as scikit-learn calls it, and may be a loss.
        self._metric = (
            forest.oob_score if scoring is None and _is_metric(forest.oob_score) else None
        )
        scoring = own_scoring(forest) if scoring is None else scoring
        self._scorer = None if self._metric or scoring is None else read_scoring(forest, scoring)
        self._X = None if _response_methods(self._scorer) else X
        function = self._metric or self._scorer
        self._is_weighted = weights is not None and takes_weights(function, weights)

    def __call__(self, estimates: Estimates) -> float:
        known = ~np.isnan(estimates.values[:, 0])
        if self._weights is not None:
            known &= self._weights > 0
        if not known.any():
            return np.nan
        rows = slice(None) if known.all() else np.flatnonzero(known)
        forest, targets = self._forest, self._targets.of_rows(rows)
        values = estimates.values[rows]
        weights = self._weights[rows] if self._is_weighted and self._weights is not None else None
        weighting = {} if weights is None else {"sample_weight": weights}
        if self._metric is not None:
            return forest._score_by_metric(partial(self._metric, **weighting), values, targets)
        if self._scorer is None:
            return float(forest._score_values(values, targets, weights))
        X = self._X if self._X is None or isinstance(rows, slice) else take_rows(self._X, rows)
        replay = _Replay(forest, X, values, targets, estimates, rows)
        return float(self._scorer(replay, X, forest._targets_as_y(targets), **weighting))

    @cached_property
    def sign(self) -> int:
        """-1 if the score is a loss, which perfect predictions make lower than shuffled ones."""
        if self._metric is None:
            return 1
        perfect = _perfect_values(self._targets)
        best, worse = (
            self._forest._score_by_metric(self._metric, values, self._targets)
            for values in (perfect, np.random.default_rng(0).permutation(perfect))
        )
        return -1 if best < worse else 1

    def for_new_rows(self) -> Callable[..., float]:
        """Return ``scorer(estimator, X, y)`` for the same score, by which higher is better."""
        if self._metric is None:
            return self._scorer or check_scoring(self._forest)
        classes, metric = self._forest._class_lists(), self._metric
        if len(classes) == 1:
            metric = partial(_on_class_indices, metric, classes[0])
        return make_scorer(metric, greater_is_better=self.sign > 0)


def _perfect_values(targets: Targets) -> Array:
    if targets.numbers is None:
        return np.eye(sum(targets.n_classes))[targets.values].sum(axis=1)
    if targets.has_times:
        return -np.asarray(targets.labels, float)
    return 0.99 * targets.numbers + 0.01 * targets.numbers.mean(axis=0)  # a deviance refuses 0


def _on_class_indices(
    metric: Callable[..., float], classes: Array, y: Array, predicted: Array, **options: object
) -> float:
    return metric(classes.searchsorted(y), classes.searchsorted(predicted), **options)


def own_scoring(forest: Estimator) -> Scoring:
    """Return the score that `oob_score` names, or None for that of the forest's `score`."""
    is_named = isinstance(forest.oob_score, str) or callable(forest.oob_score)
    return forest.oob_score if is_named else None


def read_scoring(forest: Estimator, scoring: Scoring) -> Callable[..., float]:
    """Return ``scorer(estimator, X, y)``."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring must be one name, scorer or metric, not several.")
    if isinstance(scoring, str) and not (is_classifier(forest) or is_regressor(forest)):
        raise ValueError(
            f"scoring={scoring!r} is for classifiers or regressors, and {type(forest).__name__} is "
            "neither. Leave it at None for the forest's own score, or give a function."
        )
    scorer = check_scoring(forest, make_scorer(scoring) if _is_metric(scoring) else scoring)
    if (methods := _response_methods(scorer)) and not any(hasattr(forest, m) for m in methods):
        needed, kind = " or ".join(methods), type(forest).__name__
        raise ValueError(f"scoring={scoring!r} needs {needed}, which {kind} lacks.")
    return scorer


def takes_weights(scorer: Callable[..., float] | None, weights: Array) -> bool:
    """Tell whether a scorer or metric can weigh rows. If not, warn as GridSearchCV does."""
    if scorer is None:
        return True
    function = getattr(scorer, "_score_func", scorer)
    parameters = inspect.signature(function).parameters.values()
    if any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters):
        return True
    if np.ptp(weights[weights != 0]):
        name = getattr(function, "__name__", function)
        warnings.warn(
            f"The scoring {name} takes no sample_weight, so all rows with weight count equally.",
            stacklevel=2,
        )
    return False


def _response_methods(scorer: object) -> list[str]:
    """Return the methods that one of scikit-learn's scorers can use; none for a user's own."""
    methods = getattr(scorer, "_response_method", ())
    return [methods] if isinstance(methods, str) else list(methods)


def _is_metric(scoring: object) -> bool:
    """Tell ``metric(y_true, y_pred)`` from ``scorer(estimator, X, y)``."""
    if not callable(scoring):
        return False
    parameters = inspect.signature(scoring).parameters.values()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return len(positional) <= 2 or not (
        positional[2].default is inspect.Parameter.empty or positional[2].name == "y"
    )


class _Replay:
    """Stands in for a forest, and answers for the rows of X with their out-of-bag estimates."""

    _FROM_LEAVES = ("predict_survival_function", "predict_cumulative_hazard_function")

    def __init__(
        self,
        forest: Estimator,
        X: TableLike | None,
        values: Array,
        targets: Targets,
        estimates: Estimates,
        rows: Array | slice,
    ) -> None:
        self._forest, self._X, self._values, self._targets = forest, X, values, targets
        self._find_leaves, self._rows = estimates.find_leaves, rows
        if isinstance(forest, Classifier):
            self.predict_proba = wraps(forest.predict_proba)(partial(self._proba))
            self.predict_log_proba = self._log_proba

    def __getattr__(self, name: str) -> object:
        found = getattr(self._forest, name)
        if name in self._FROM_LEAVES:
            return partial(self._from_leaves, name)
        if name.startswith(("predict", "apply", "decision", "estimators_")):
            raise ValueError(f"An out-of-bag score cannot use {name}, which would see every tree.")
        return found

    def predict(self, X: object, *arguments: object, **options: object) -> Array:
        if arguments or options:
            return self._from_leaves("predict", X, *arguments, **options)
        return self._forest._from_values(self._values_of(X))

    def score(self, X: object, y: object, sample_weight: Array | None = None) -> float:
        return self._forest._score_values(self._values_of(X), self._targets, sample_weight)

    def _proba(self, X: object) -> Array | list[Array]:
        return self._forest._probabilities(self._values_of(X))

    def _log_proba(self, X: object) -> Array | list[Array]:
        return self._forest._probabilities(np.log(self._values_of(X)))

    def _from_leaves(self, method: str, X: object, *arguments: object, **options: object) -> Array:
        self._values_of(X)
        if self._find_leaves is None:
            raise ValueError(f"In this fit, a scorer cannot give {method} further arguments.")
        forest, leaves = self._find_leaves()
        known = KnownLeaves(np.ascontiguousarray(leaves[:, self._rows]))
        return getattr(forest, method)(known, *arguments, **options)

    def _values_of(self, X: object) -> Array:
        if X is not self._X:
            raise ValueError(
                "Out-of-bag predictions exist only for the very X that the scorer is given. "
                "Predict on that, and then select from the result."
            )
        return self._values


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


def set_attributes(forest: Estimator, estimates: Estimates, scorer: Scorer) -> None:
    """Give a forest its `oob_score_`, and the estimates that it comes from."""
    if n_unknown := np.count_nonzero(np.isnan(estimates.values[:, 0])):
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {n_unknown} of the rows. They "
            "are NaN, and left out of oob_score_. More trees would cover them.",
            stacklevel=6,
        )
    forest._set_estimates(estimates.values)
    forest.oob_score_ = scorer(estimates)
