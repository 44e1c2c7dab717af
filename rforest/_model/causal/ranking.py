"""Rank rows by their effects in a way that lets their own outcomes judge the ranking.

Out-of-bag effects will not do. Each row's depends on the other rows, so the products of effects and
outcomes are correlated; and among rows that are alike, the highest outcome gets the lowest effect.
Here a fold is ranked by a forest of the folds before it, which know of it only by the centring.
"""

from dataclasses import replace
from numbers import Integral

import numpy as np

from ..._forest.types import Array
from ..spec import ForestSpec
from .ratios import centred, root_mean_square
from .rows import Rows, grow_effects

_N_FOLDS, _N_TREES = 5, 96
# Later deals only steady the test. With 48 trees in each, its statistic fell by 4%.
_N_TREES_AGAIN = 64
# A forest that has seen more rows finds more, so later folds count for more in the test.
_FACTORS = np.sqrt(np.arange(1, _N_FOLDS) / np.arange(1, _N_FOLDS).sum())
# The folds are dealt once for so many of the model's trees, which keeps their share of the time.
_TREES_PER_DEAL, _MOST_DEALS = 500, 4


def rank_and_test(
    spec: ForestSpec, rows: Rows, y: Array, w: Array, n_trees: int
) -> tuple[Array, float]:
    """Return the ranks of one deal of the folds, and the mean statistic of several.

    Ranks from several deals would let each row's outcome into the others' ranks, and theirs into
    its own. The mean of the statistics varies less than one does, but it is skewed: scaled up by
    the spread that it lost, it would reject too often.
    """
    n_deals = min(max(n_trees // _TREES_PER_DEAL, 1), _MOST_DEALS)
    ranks, first = _rank_in_turn(spec, rows, y, w, _N_TREES)
    others = sum(_rank_in_turn(spec, rows, y, w, _N_TREES_AGAIN)[1] for _ in range(1, n_deals))
    return ranks, (first + others) / n_deals


def _rank_in_turn(
    spec: ForestSpec, rows: Rows, y: Array, w: Array, n_trees: int
) -> tuple[Array, float]:
    """Return the share of each row's fold that has higher effects, and a test statistic.

    The first fold gets NaN. If all effects are equal, the statistic is standard normal. Both y and
    w are centred.
    """
    folds, ranks = rows.deal_folds(_N_FOLDS, rows.units), np.full(len(y), np.nan)
    spec, statistics = _drawing_a_share(spec, rows.n_units), []
    for fold in range(1, _N_FOLDS):
        forest = grow_effects(spec, rows, y, w, rows.weights * (folds < fold), n_trees).forest
        own = rows.random.permutation(np.flatnonzero(folds == fold))  # which breaks ties
        reduce = forest.reducer.reduction(forest.ensemble)
        means = forest.map_rows(rows.data.matrix[own], reduce, rows.data.n_threads)
        effects, weights = forest.reducer.link(means)[:, 0], rows.weights[own]
        order = np.argsort(-effects, kind="stable")
        ranks[own[order]] = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
        statistics.append(_score_test(effects, y[own], w[own], weights, rows.units[own]))
    return ranks, float((_FACTORS * statistics).sum())


def _drawing_a_share(spec: ForestSpec, n_units: int) -> ForestSpec:
    """A number of draws that suits all the units may be more than a fold has."""
    if not isinstance(asked := spec.sampler.max_samples, Integral):
        return spec
    share = min(int(asked) / (n_units // 2), 1.0)
    return replace(spec, sampler=replace(spec.sampler, max_samples=share))


def _score_test(effects: Array, y: Array, w: Array, weights: Array, units: Array) -> float:
    """Return the z statistic of whether the slope of y on w rises with the effects."""
    w = w / (root_mean_square(w, weights) or 1.0)
    if not (information := weights * w * w).any() or not np.ptp(effects):
        return 0.0
    slope = (weights * w * y).sum() / information.sum()
    contrast = centred(effects, information)
    contrast /= abs(contrast).max()
    scores = np.bincount(units, weights * contrast * w * (y - slope * w))
    spread = root_mean_square(scores) * np.sqrt(len(scores))
    return float(scores.sum() / spread) if spread else 0.0
