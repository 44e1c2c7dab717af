"""The parameter `decision_threshold`: a number, or a rule by which held-out rows choose one."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import metrics

from .._forest.stored import is_array, is_number
from .._forest.types import Array
from .._model import thresholds
from .._model.fitted import FittedForest
from .._model.out_of_bag import Estimates, HeldOut
from .._model.outcomes import Outcome
from .._model.thresholds import Formula, Thresholds
from .base import Estimator, is_rule, refuse_bool_threshold, require_two_classes
from .scoring import Scorer

_MOST_TRIED = 100  # thresholds for a scorer without a formula, as in scikit-learn's tuner
_FORMULAS: dict[object, Formula] = {
    metrics.accuracy_score: thresholds.accuracy,
    metrics.balanced_accuracy_score: thresholds.balanced_accuracy,
    metrics.matthews_corrcoef: thresholds.matthews_correlation,
}
_METRICS_BY_CLASS = (
    metrics.f1_score,
    metrics.fbeta_score,
    metrics.jaccard_score,
    metrics.precision_score,
    metrics.recall_score,
)
_TIE_DECIMALS = 12  # scores that are equal in counts can differ in the last bits in shares


class Decision:
    """How a model decides between classes. It need not be fitted, nor have the parameter."""

    def __init__(self, model: Estimator, outcome: Outcome) -> None:
        self._setting = setting = vars(model).get("decision_threshold")
        self._outcome = outcome
        self._formula: Formula | None = None
        refuse_bool_threshold(model)
        if setting is not None:
            require_two_classes(outcome)
        if isinstance(setting, str) or callable(setting):
            self._scorer = Scorer(model, outcome, setting)
            if not self._scorer.may_read_labels:
                raise ValueError(
                    f"decision_threshold={setting!r} scores probabilities, which no threshold "
                    "changes. Give a score of predicted classes, such as 'f1'."
                )
            scorer, classes = self._scorer.for_new_rows(1), outcome.classes[0].tolist()
            _check_options(scorer, classes)
            self._formula = _formula_of(scorer, classes)
            self._in_one_call = _in_one_call(scorer, classes)
        elif is_rule(setting):
            self._formula = partial(thresholds.negative_cost, costs=_read_costs(setting))

    def learn(self, rows: HeldOut) -> FittedForest:
        """Return the forest with its threshold, which a rule chooses on these rows."""
        forest, threshold = rows.forest, self._setting
        if is_rule(threshold):
            self._check(estimates := rows.linked)
            threshold = self._choose(estimates)
        return forest.with_threshold(threshold)

    def for_training_rows(self, estimates: Estimates) -> Estimates:
        """Give each row the threshold that the other folds choose, so no score is flattered."""

        @cache
        def find_thresholds() -> Thresholds:
            if not is_rule(self._setting):
                return self._setting
            self._check(estimates)
            folds = estimates.stratified_folds()
            found = np.empty(len(folds))
            for fold in np.unique(folds):
                is_own = folds == fold
                others = replace(
                    estimates, values=np.where(is_own[:, None], np.nan, estimates.values)
                )
                found[is_own] = self._choose(others if _has_both(others) else estimates)
            return found

        return replace(estimates, find_thresholds=find_thresholds)

    def _check(self, estimates: Estimates) -> None:
        """Refuse rows, or a scorer, that can give no sensible threshold."""
        if not _has_both(estimates):
            raise ValueError(
                "decision_threshold is chosen on held-out rows of both classes, but a class has "
                "none with weight. Grow more trees, lower max_samples, or give a number."
            )
        if self._formula is not None:
            return
        score_at, is_second = partial(self._score_at, estimates), estimates.targets.codes[:, 0]
        perfect = score_at(np.where(is_second, 0, np.inf))
        if perfect <= score_at(np.where(is_second, np.inf, 0)):
            raise ValueError(
                f"decision_threshold={self._setting!r} scores right classes no higher than wrong "
                "ones. Give a score of predicted classes in which higher is better, such as 'f1' "
                "or 'balanced_accuracy'."
            )
        if perfect <= max(score_at(0), score_at(np.inf)):
            raise ValueError(
                f"decision_threshold={self._setting!r} gets its best score by always predicting "
                "one class. Give a score that counts both kinds of error, such as 'f1', or costs."
            )

    def _choose(self, estimates: Estimates) -> float:
        tried, matrices = thresholds.confusions(estimates)
        if self._formula is not None:
            return thresholds.best_of(tried, self._formula(matrices))
        picked = _spread_evenly(matrices)
        if self._in_one_call is not None:
            scores = self._in_one_call(matrices[:, :, picked])
        else:
            scores = np.array([self._score_at(estimates, one) for one in tried[picked]])
        return thresholds.best_of(tried[picked], scores)

    def _score_at(self, estimates: Estimates, threshold: Thresholds) -> float:
        return self._scorer(replace(estimates, find_thresholds=lambda: threshold))


def _has_both(estimates: Estimates) -> bool:
    return bool(np.bincount(estimates.targets.codes[estimates.known, 0], minlength=2).all())


def _spread_evenly(matrices: Array) -> Array:
    """Pick thresholds at equal steps along the ROC curve, which gives a rare class half of them."""
    way = (matrices[:, 0] / matrices.sum(axis=1)).sum(axis=0)
    if len(way) <= _MOST_TRIED:
        return np.arange(len(way))
    return np.unique(way.searchsorted(np.linspace(0, way[-1], _MOST_TRIED)))


def _metric_of(scorer: Any) -> tuple[Any, dict[str, Any]]:
    """Return what `make_scorer` was given, or None for a loss or another kind of scorer."""
    if getattr(scorer, "_sign", None) != 1:
        return None, {}
    return getattr(scorer, "_score_func", None), dict(getattr(scorer, "_kwargs", {}))


def _check_options(scorer: object, classes: list[object]) -> None:
    """A metric that goes by class must give one number, for a class that exists."""
    metric, options = _metric_of(scorer)
    if metric not in _METRICS_BY_CLASS:
        return
    label, average = options.get("pos_label", 1), options.get("average", "binary")
    if average is None:
        raise ValueError(
            "decision_threshold needs one score, but average=None gives one per class."
        )
    if metric is metrics.precision_score and average == "binary":
        raise ValueError(
            "decision_threshold would get the best precision by giving a class to almost no row. "
            "To favour precision, give make_scorer(fbeta_score, beta=0.5), or costs."
        )
    if average == "binary" and label not in classes:
        named = ", ".join(f"{k}={v!r}" for k, v in (options | {"pos_label": classes[1]}).items())
        raise ValueError(
            f"decision_threshold scores the class {label!r}, but the classes are {classes}. Name "
            f"one, as in make_scorer({metric.__name__}, {named})."
        )


def _formula_of(scorer: object, classes: list[object]) -> Formula | None:
    """Know scikit-learn's usual scorers, whose calls would take longer than a small fit."""
    metric, options = _metric_of(scorer)
    if metric not in (metrics.f1_score, metrics.fbeta_score):
        return None if options else _FORMULAS.get(metric)
    label, beta = options.pop("pos_label", 1), options.pop("beta", 1)
    if options.pop("average", "binary") != "binary" or options:
        return None
    return partial(thresholds.f_score, positive=classes.index(label), beta=beta)


def _in_one_call(scorer: object, classes: list[object]) -> Formula | None:
    """Let a metric that scores class by class take all thresholds at once.

    Each threshold gets two classes of its own, and a weighted row for each cell of its matrix.
    """
    metric, options = _metric_of(scorer)
    label, average = options.pop("pos_label", 1), options.pop("average", "binary")
    drops_classes = "labels" in options or options.get("zero_division", 0) not in (0, 1, "warn")
    if metric not in _METRICS_BY_CLASS or drops_classes:
        return None

    def score(matrices: Array) -> Array:
        if average == "micro":  # each of these metrics then rises with the accuracy
            return thresholds.accuracy(matrices)
        true, predicted, steps = np.indices(matrices.shape).reshape(3, -1)
        y, found = 2 * steps + true, 2 * steps + predicted
        by_class = metric(y, found, sample_weight=matrices.ravel(), average=None, **options)
        by_class = by_class.reshape(-1, 2).T
        if average == "binary":
            return by_class[classes.index(label)]
        return np.average(by_class, 0, matrices.sum(axis=1) if average == "weighted" else None)

    return lambda matrices: score(matrices).round(_TIE_DECIMALS)


def _read_costs(table: object) -> Array:
    costs = np.array(table, object)
    if not (is_array(costs, "O", 2, 2) and all(map(is_number, costs.flat))):
        raise ValueError(
            "A table of costs in decision_threshold has 2 x 2 numbers: a row for each true class, "
            f"and a column for each predicted one. Got {table!r}."
        )
    if costs[0, 1] <= costs[0, 0] or costs[1, 0] <= costs[1, 1]:
        raise ValueError(
            "In each row of decision_threshold, the wrong class must cost more than the right one, "
            f"as in [[0, 1], [5, 0]]. A gain is a negative cost. Got {table!r}."
        )
    return costs.astype(np.float64)
