"""Apply scikit-learn's scorers to out-of-bag values, which no call of `predict` could give."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring, make_scorer
from sklearn.utils.metaestimators import available_if

from .._forest.types import Array
from .base import Classifier
from .out_of_bag import OutOfBag


class _Replay(BaseEstimator):
    """Answers for a forest with values that are already known, whatever rows it is shown."""

    def __init__(self, forest: Any, values: Array) -> None:
        self.forest, self.values = forest, values
        if isinstance(forest, Classifier):
            self.classes_ = forest.classes_

    def __sklearn_tags__(self) -> Any:
        return self.forest.__sklearn_tags__()

    def predict(self, X: Any) -> Array:
        return self.forest._from_values(self.values)

    @available_if(lambda self: isinstance(self.forest, Classifier))
    def predict_proba(self, X: Any) -> Array:
        return self.forest._probabilities(self.values)

    def score(self, X: Any, y: Any) -> float:
        return type(self.forest).score(self, X, y)


def scorer_of(out_of_bag: OutOfBag, scoring: Any) -> Callable[[Array], float]:
    """Return a function from all rows' values to the score of the rows that have any."""
    score = out_of_bag.default_score
    if scoring is not None:
        if isinstance(scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one name, scorer or metric, not several.")
        scorer = make_scorer(scoring) if _is_metric(scoring) else scoring
        score = partial(_apply, check_scoring(out_of_bag.forest, scorer), out_of_bag)

    def score_known(values: Array) -> float:
        known = ~np.isnan(values[:, 0])
        if known.all():
            return score(values, slice(None))
        return score(values[known], known) if known.any() else np.nan

    return score_known


def _apply(scorer: Any, out_of_bag: OutOfBag, values: Array, rows: Array | slice) -> float:
    forest, truth = out_of_bag.forest, out_of_bag.truth[rows]
    y = forest._labels(truth) if isinstance(forest, Classifier) else forest._from_values(truth)
    return float(scorer(_Replay(forest, values), out_of_bag.matrix[rows], y))


def _is_metric(scoring: Any) -> bool:
    """Tell `metric(y_true, y_pred)`, as `oob_score` takes, from `scorer(estimator, X, y)`."""
    if not callable(scoring):
        return False
    parameters = inspect.signature(scoring).parameters.values()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return sum(p.default is p.empty for p in positional) == 2 and not (
        len(positional) > 2 and positional[2].name == "y"
    )
