"""Decide between two classes by a threshold on the probability of the second."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._forest.types import Array

if TYPE_CHECKING:
    from .out_of_bag import Estimates

#: One threshold, one for each row, or None for the most likely class.
Thresholds: TypeAlias = float | Array | None
#: Scores confusion matrices, which come as (true class, predicted class, thresholds).
Formula: TypeAlias = Callable[[Array], Array]


def decide(probabilities: Array, thresholds: Thresholds) -> Array:
    """Return values whose largest is that of the class to predict."""
    if thresholds is None:
        return probabilities
    is_second = probabilities[:, 1] >= thresholds
    return np.column_stack([~is_second, is_second])


def confusions(estimates: "Estimates") -> tuple[Array, Array]:
    """Return the thresholds that decide differently, and the confusion matrix of each."""
    known, weights = estimates.known, estimates.weights
    distinct, indices = np.unique(estimates.values[known, 1], return_inverse=True)
    cells = estimates.targets.codes[known, 0] * np.intp(len(distinct) + 1) + indices + 1
    totals = np.bincount(cells, None if weights is None else weights[known], 2 * len(distinct) + 2)
    below = totals.reshape(2, -1).cumsum(axis=1) / totals.sum()
    # Halfway between two probabilities, a threshold leaves the most room for new rows.
    thresholds = np.r_[0, (distinct + np.r_[distinct[1:], 1]) / 2]
    first = below[:, distinct.searchsorted(thresholds)]
    return thresholds, np.stack([first, below[:, -1:] - first], axis=1)


def best_of(thresholds: Array, scores: Array) -> float:
    """Of several that are equally good, return the middle one."""
    if np.isnan(scores).all():
        raise ValueError("The score of decision_threshold is NaN at every threshold.")
    best = np.flatnonzero(scores == np.nanmax(scores))
    return float(thresholds[best[len(best) // 2]])


def negative_cost(matrices: Array, costs: Array) -> Array:
    return -(matrices * costs[:, :, None]).sum(axis=(0, 1))


def accuracy(matrices: Array) -> Array:
    return matrices[0, 0] + matrices[1, 1]


def balanced_accuracy(matrices: Array) -> Array:
    return accuracy(matrices / matrices.sum(axis=1, keepdims=True)) / 2


def f_score(matrices: Array, positive: int, beta: float) -> Array:
    true, predicted = matrices[positive].sum(axis=0), matrices[:, positive].sum(axis=0)
    return _ratio((1 + beta**2) * matrices[positive, positive], beta**2 * true + predicted)


def matthews_correlation(matrices: Array) -> Array:
    spread = matrices.sum(axis=0).prod(axis=0) * matrices.sum(axis=1).prod(axis=0)
    covariance = matrices[0, 0] * matrices[1, 1] - matrices[0, 1] * matrices[1, 0]
    return _ratio(covariance, np.sqrt(spread))


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
