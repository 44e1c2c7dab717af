"""Score out-of-bag estimates with scikit-learn's scorers, as if `predict` had given them."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import check_scoring, make_scorer

from .._forest.targets import Targets
from .._forest.types import Array
from .._input.containers import take_rows
from .._model.fitted import KnownLeaves
from .._model.out_of_bag import Estimates, HeldOut
from .._model.outcomes import Classification, Outcome
from .._model.thresholds import decide
from .base import Estimator

#: A scorer's name, ``scorer(estimator, X, y)``, ``metric(y_true, y_pred)``, or None for the score
#: that the forest's `oob_score` names.
Scoring: TypeAlias = str | Callable[..., float] | None


class Scorer:
    """A function from estimates to their score. The model need not be fitted."""

    def __init__(self, model: Estimator, outcome: Outcome, scoring: Scoring = None) -> None:
        self.model, self.outcome = model, outcome
        own = getattr(model, "oob_score", None)
        # A metric in `oob_score` is called as scikit-learn calls it, and may be a loss.
        self._metric = own if scoring is None and _is_metric(own) else None
        if scoring is None and not self._metric and (isinstance(own, str) or callable(own)):
            scoring = own
        self._scorer = None if scoring is None else _read_scoring(model, scoring)

    @property
    def may_read_labels(self) -> bool:
        return "predict" in (_response_methods(self._scorer) or ["predict"])

    def __call__(self, estimates: Estimates) -> float:
        if not (known := estimates.known).any():
            return np.nan
        rows = slice(None) if known.all() else np.flatnonzero(known)
        decided, targets = estimates.values, estimates.targets.of_rows(rows)
        if estimates.find_thresholds and self.may_read_labels:
            decided = decide(decided, estimates.find_thresholds())
        decided, weights = decided[rows], estimates.weights
        weights = None if weights is None else weights[rows]
        if self._metric is not None:
            arguments = self.outcome.metric_arguments(decided, targets)
            return self._metric(*arguments, **weighting(self._metric, weights))
        if self._scorer is None:
            return self.outcome.score(decided, targets, weights)
        # Only a user's own scorer reads X.
        X = None if _response_methods(self._scorer) else estimates.X
        X = X if X is None or isinstance(rows, slice) else take_rows(X, rows)
        scored = replace(estimates, values=estimates.values[rows], targets=targets, X=X)
        replay, y = _Replay(self, scored, decided, rows), self.outcome.as_y(targets)
        return float(self._scorer(replay, X, y, **weighting(self._scorer, weights)))

    def sign(self, targets: Targets) -> int:
        """Return -1 for a loss, which perfect predictions make lower than shuffled ones."""
        if self._metric is None:
            return 1
        perfect = self.outcome.perfect_values(targets)
        best, worse = (
            self._metric(*self.outcome.metric_arguments(values, targets))
            for values in (perfect, np.random.default_rng(0).permutation(perfect))
        )
        return -1 if best < worse else 1

    def for_new_rows(self, sign: int) -> Callable[..., float]:
        """Return ``scorer(estimator, X, y)`` for the score times a sign."""
        if (metric := self._metric) is None:
            return self._scorer or check_scoring(self.model)
        if len(self.outcome.classes) == 1:
            metric = _OnClassIndices(metric, self.outcome.classes[0])
        return make_scorer(metric, greater_is_better=sign > 0)


class _OnClassIndices:
    def __init__(self, metric: Callable[..., float], classes: Array) -> None:
        self.__wrapped__, self.__name__, self._classes = metric, repr(metric), classes

    def __call__(self, y: Array, predicted: Array, **options: object) -> float:
        return self.__wrapped__(*map(self._classes.searchsorted, (y, predicted)), **options)


def weighting(scorer: Callable[..., float], weights: Array | None) -> dict[str, Array]:
    """Return the arguments that weigh a scorer's or metric's rows. Warn as GridSearchCV does."""
    if weights is None:
        return {}
    function = getattr(scorer, "_score_func", scorer)
    parameters = inspect.signature(function).parameters.values()
    if any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters):
        return {"sample_weight": weights}
    if np.ptp(weights):
        name = getattr(function, "__name__", function)
        message = (
            f"The scoring {name} takes no sample_weight, so all rows with weight count equally."
        )
        warnings.warn(message, stacklevel=2)
    return {}


def _read_scoring(model: Estimator, scoring: Scoring) -> Callable[..., float]:
    """Return ``scorer(estimator, X, y)``."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring must be one name, scorer or metric, not several.")
    if isinstance(scoring, str) and not (is_classifier(model) or is_regressor(model)):
        raise ValueError(
            f"scoring={scoring!r} is for classifiers or regressors, and {type(model).__name__} is "
            "neither. Leave it at None for the forest's own score, or give a function."
        )
    scorer = check_scoring(model, make_scorer(scoring) if _is_metric(scoring) else scoring)
    if (methods := _response_methods(scorer)) and not any(hasattr(model, m) for m in methods):
        needed, kind = " or ".join(methods), type(model).__name__
        raise ValueError(f"scoring={scoring!r} needs {needed}, which {kind} lacks.")
    return scorer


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
    """Stands in for a model, and answers for the rows of X with their out-of-bag estimates."""

    def __init__(
        self, scorer: Scorer, estimates: Estimates, decided: Array, rows: Array | slice
    ) -> None:
        self._model, self._outcome = scorer.model, scorer.outcome
        self._estimates, self._decided, self._rows = estimates, decided, rows
        vars(self).update(self._outcome.attributes())

    def __getattr__(self, name: str) -> object:
        found = getattr(self._model, name)
        if name.startswith("predict") and name != "predict_trees":
            return wraps(found)(partial(self._predict, name))
        if name.startswith(("predict", "apply", "decision_path", "decision_func", "estimators_")):
            raise ValueError(f"An out-of-bag score cannot use {name}, which would see every tree.")
        return found

    def score(self, X: object, y: object, sample_weight: Array | None = None) -> float:
        self._require_own(X)
        return self._outcome.score(self._decided, self._estimates.targets, sample_weight)

    def _predict(self, method: str, X: object, *arguments: object, **options: object) -> object:
        self._require_own(X)
        values, outcome = self._estimates.values, self._outcome
        if method == "predict" and not (arguments or options):
            return outcome.predictions(self._decided)
        if isinstance(outcome, Classification):
            return outcome.probabilities(values if method == "predict_proba" else np.log(values))
        if self._estimates.find_leaves is None:
            raise ValueError(f"In a Dask fit, a scorer can call only predict(X), and not {method}.")
        forest, leaves = self._estimates.find_leaves()
        model = type(self._model)(**self._model.get_params(deep=False))
        model._wrap(forest, {})
        return getattr(model, method)(
            KnownLeaves(leaves[:, self._rows].copy()), *arguments, **options
        )

    def _require_own(self, X: object) -> None:
        if X is not self._estimates.X:
            raise ValueError(
                "Out-of-bag predictions exist only for the very X that the scorer is given. "
                "Predict on that, and then select from the result."
            )


def refuse_unscorable(outcome: Outcome) -> None:
    if len(outcome.classes) > 1 and max(map(len, outcome.classes)) > 2:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates: accuracy is not defined "
            "for multiclass-multioutput targets."
        )


def out_of_bag_results(
    model: Estimator, rows: HeldOut, with_thresholds: Callable[[Estimates], Estimates]
) -> dict[str, object]:
    """Return `oob_score_`, and the estimates that it comes from."""
    estimates, outcome = rows.estimates, rows.forest.outcome
    values = rows.forest.reducer.link_for_training_rows(estimates)(estimates.values)
    is_unknown = np.isnan(values[:, 0])
    if is_unknown.any():
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {is_unknown.sum()} of the rows. "
            "They are NaN, and left out of oob_score_. More trees would cover them.",
            stacklevel=5,
        )
    results: dict[str, object] = {
        "oob_score_": Scorer(model, outcome)(with_thresholds(replace(estimates, values=values)))
    }
    if not isinstance(outcome, Classification):
        return results | {"oob_prediction_": outcome.predictions(values)}
    shares = np.zeros((len(values), max(map(len, outcome.classes)), outcome.n_outputs))
    shares[is_unknown] = np.nan
    for output, part in enumerate(outcome.by_output(values)):
        shares[:, : part.shape[1], output] = part
    return results | {
        "oob_decision_function_": shares[:, :, 0] if outcome.n_outputs == 1 else shares
    }
