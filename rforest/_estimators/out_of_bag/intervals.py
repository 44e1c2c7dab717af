"""Conformal intervals around a quantile forest's median.

An interval reaches out from the median by a multiple of the row's own spread on each side. The
multiple is the one that covers the wanted share of the training rows, out of bag.
"""

import math
from typing import TypedDict

import numpy as np

from ..._forest.types import Array
from ..._persist.storage import is_array, is_count, require

#: The quantiles that give a row's centre and spread. Levels further out depend on the number of
#: trees, which is lower out of bag: with 20 trees, 0.05 and 0.95 covered up to 9 points too much.
LEVELS = np.array([0.1, 0.5, 0.9])
#: This many rows fix any coverage to a standard error of 0.005.
MOST_ROWS = 10_000

# Ties can leave a side, or a row, with no spread. So each side takes a share of the other's, and a
# share of the typical error. On four real tables these narrowed 90% intervals by about a tenth.
_SHARE_OF_OTHER_SIDE = 0.1
_SHARE_OF_TYPICAL_ERROR = 0.3
_SLACK = 1e-9  # rounding must not shut out rows that lie just on an end


class IntervalScores(TypedDict):
    """Plain values, so that they are stored as they are."""

    n_trees: int
    least_spreads: Array  # per output
    multiples: Array  # (rows, outputs), rising: what each row needed to be covered


def choose_rows(n_rows: int, weights: Array | None, copies: Array | None) -> tuple[Array, Array]:
    """Return the rows to learn from, and their weights. One row stands for all its copies."""
    rows, weights = np.arange(n_rows), np.ones(n_rows) if weights is None else weights
    if copies is not None:
        rows, weights = np.unique(copies, return_index=True)[1], np.bincount(copies, weights)
    chosen = np.flatnonzero(weights > 0)
    if len(chosen) > MOST_ROWS:
        chosen = np.sort(np.random.default_rng(0).choice(chosen, MOST_ROWS, False))
    return rows[chosen], weights[chosen]


def learn_intervals(
    quantiles: Array, y: Array, weights: Array | None, n_trees: int
) -> IntervalScores | None:
    """Learn from rows' out-of-bag `LEVELS`, as (rows, outputs, 3); NaN where there are none."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    known = ~np.isnan(quantiles[:, 0, 0]) & (weights > 0)
    if not known.any():
        return None
    quantiles, weights = quantiles[known], weights[known]
    errors = y[known] - quantiles[:, :, 1]
    typical = [np.median(np.abs(e[e != 0])) if e.any() else 0.0 for e in errors.T]
    least_spreads = _SHARE_OF_TYPICAL_ERROR * np.array(typical)
    below, above = _spreads(quantiles, least_spreads)
    multiples = np.divide(
        errors, np.where(errors > 0, above, -below), out=np.zeros_like(errors), where=errors != 0
    )
    evened = np.column_stack([_without_weights(output, weights) for output in multiples.T])
    return {"n_trees": n_trees, "least_spreads": least_spreads, "multiples": evened}


def check_intervals(scores: IntervalScores, n_outputs: int) -> None:
    """Raise ValueError unless loaded scores are sound."""
    spreads, multiples = scores["least_spreads"], scores["multiples"]
    is_sound = (
        is_count(scores["n_trees"])
        and is_array(spreads, "f", n_outputs)
        and is_array(multiples, "f", None, n_outputs)
        and (spreads >= 0).all()
        and (multiples >= 0).all()
        and (multiples[1:] >= multiples[:-1]).all()
    )
    require(is_sound, "the calibration of intervals is malformed")


def _without_weights(values: Array, weights: Array) -> Array:
    """Return a rising sample with the same distribution, and the same effective size."""
    size = int(weights.sum() ** 2 / np.square(weights).sum() * (1 + _SLACK))
    order = values.argsort(kind="stable")
    cdf = weights[order].cumsum()
    return values[order[cdf.searchsorted((np.arange(size) + 0.5) / size * cdf[-1])]]


def multiples_for(scores: IntervalScores, coverage: float) -> Array:
    """Return each output's multiple. A new row is as likely to take any rank among the old ones."""
    n_rows = len(scores["multiples"])
    rank = math.ceil((n_rows + 1) * coverage * (1 - _SLACK))
    if rank > n_rows:
        raise ValueError(
            f"coverage={coverage} is more than {n_rows:,} out-of-bag rows can vouch for. Ask for "
            f"at most {math.floor(1e4 * n_rows / (n_rows + 1)) / 1e4}."
        )
    return scores["multiples"][rank - 1] * (1 + _SLACK)


def interval_ends(scores: IntervalScores, quantiles: Array, multiples: Array) -> Array:
    """Turn rows' `LEVELS` into the ends of their intervals, as (rows, outputs, 2)."""
    below, above = _spreads(quantiles, scores["least_spreads"])
    medians = quantiles[:, :, 1]
    return np.stack([medians - multiples * below, medians + multiples * above], axis=-1)


def _spreads(quantiles: Array, least_spreads: Array) -> tuple[Array, Array]:
    below, above = np.moveaxis(np.diff(quantiles), -1, 0)
    shift = _SHARE_OF_OTHER_SIDE * (above - below)
    return below + shift + least_spreads, above - shift + least_spreads
