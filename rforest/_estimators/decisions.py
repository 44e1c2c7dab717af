"""The parameter `decision_threshold`: a number, or a rule by which held-out rows choose one."""

from dataclasses import replace
from functools import cache, partial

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
                raise _no_gain_error(setting)
            self._formula = _formula_of(self._scorer.for_new_rows(1), outcome.classes[0].tolist())
        elif is_rule(setting):
            self._formula = partial(thresholds.negative_cost, costs=_read_costs(setting))

    def learn(self, rows: HeldOut) -> FittedForest:
        """Return the forest with its threshold, which a rule chooses on these rows."""
        forest, threshold = rows.forest, self._setting
        if is_rule(threshold):
            threshold = self._choose(rows.linked)
        return forest.with_threshold(threshold)

    def for_training_rows(self, estimates: Estimates) -> Estimates:
        """Give each row the threshold that the other folds choose, so no score is flattered."""

        @cache
        def find_thresholds() -> Thresholds:
            if not is_rule(self._setting):
                return self._setting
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

    def _choose(self, estimates: Estimates) -> float:
        if not _has_both(estimates):
            raise ValueError(
                "decision_threshold is chosen on held-out rows of both classes, but a class has "
                "none with weight. Grow more trees, lower max_samples, or give a number."
            )
        tried, matrices = thresholds.confusions(estimates)
        if self._formula is not None:
            return thresholds.best_of(tried, self._formula(matrices))

        def score_at(threshold: Thresholds) -> float:
            return self._scorer(replace(estimates, find_thresholds=lambda: threshold))

        is_second = estimates.targets.codes[:, 0]
        perfect = score_at(np.where(is_second, 0, np.inf))
        if perfect <= score_at(np.where(is_second, np.inf, 0)):
            raise _no_gain_error(self._setting)
        if perfect <= max(score_at(0), score_at(np.inf)):
            raise ValueError(
                f"decision_threshold={self._setting!r} gets its best score by always predicting "
                "one class. Give a score that counts both kinds of error, such as 'f1', or costs."
            )
        tried = tried[_spread_evenly(matrices)]
        return thresholds.best_of(tried, np.array(list(map(score_at, tried))))


def _has_both(estimates: Estimates) -> bool:
    return bool(np.bincount(estimates.targets.codes[estimates.known, 0], minlength=2).all())


def _spread_evenly(matrices: Array) -> Array:
    """Pick thresholds at equal steps along the ROC curve, which gives a rare class half of them."""
    way = (matrices[:, 0] / matrices.sum(axis=1)).sum(axis=0)
    if len(way) <= _MOST_TRIED:
        return np.arange(len(way))
    return np.unique(way.searchsorted(np.linspace(0, way[-1], _MOST_TRIED)))


def _formula_of(scorer: object, classes: list[object]) -> Formula | None:
    """Know scikit-learn's usual scorers, whose calls would take longer than a small fit."""
    metric, options = getattr(scorer, "_score_func", None), dict(getattr(scorer, "_kwargs", {}))
    if getattr(scorer, "_sign", None) != 1:
        return None
    if metric not in (metrics.f1_score, metrics.fbeta_score):
        return None if options else _FORMULAS.get(metric)
    label, beta = options.pop("pos_label", 1), options.pop("beta", 1)
    if options.pop("average", "binary") != "binary" or options:
        return None
    if label not in classes:
        raise ValueError(
            f"decision_threshold scores the class {label!r}, but the classes are {classes}. Name "
            f"one, as in make_scorer(f1_score, pos_label={classes[1]!r})."
        )
    return partial(thresholds.f_score, positive=classes.index(label), beta=beta)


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


def _no_gain_error(setting: object) -> ValueError:
    return ValueError(
        f"decision_threshold={setting!r} scores right classes no higher than wrong ones. Give a "
        "score of predicted classes in which higher is better, such as 'f1' or 'balanced_accuracy'."
    )
