"""Statistics of censored times."""

import numpy as np

from .._core.reduce.survival import weigh_pairs
from .targets import Targets
from .types import Array


def time_ranks(targets: Targets) -> Array:
    assert targets.labels is not None
    return targets.labels[:, 0]


def outcomes_of(targets: Targets) -> Array:
    """Return each row's event and time as one number (see _core/reduce/survival.pyx)."""
    return 2 * time_ranks(targets).astype(np.int64) + (targets.values[:, 0] == 0)


def events_by_time(targets: Targets, weights: Array | None) -> Array:
    """Return the weight of the events at each distinct time."""
    events = targets.values[:, 0]
    return np.bincount(time_ranks(targets), events if weights is None else events * weights)


def log_rank_scores(targets: Targets, weights: Array | None) -> Array:
    """Return each row's event, less the Nelson-Aalen cumulative hazard at its time."""
    ranks = time_ranks(targets)
    at_risk = np.bincount(ranks, weights)[::-1].cumsum()[::-1]
    hazards = events_by_time(targets, weights) / np.where(at_risk > 0, at_risk, 1)
    return targets.values[:, 0] - hazards.cumsum()[ranks]


def concordance(targets: Targets, risks: Array, weights: Array | None) -> float:
    """Return Harrell's index, or NaN if no pair is comparable. A pair weighs its rows' product."""
    outcomes = outcomes_of(targets)
    order = (-outcomes).argsort(kind="stable")
    ranks = np.unique(risks, return_inverse=True)[1]
    shares = np.ones(len(order)) if weights is None else weights[order] / weights.max()
    concordant, comparable = weigh_pairs(outcomes[order], ranks[order], shares)
    return concordant / comparable if comparable else np.nan
