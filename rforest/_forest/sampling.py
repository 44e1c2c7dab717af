"""Which rows each tree sees, and with what weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.data.draws import count_draws, draw_by_odds, draw_uniformly
from .._core.data.subsets import draw_subset
from .types import Array

# A bootstrap is unfair to a row that it leaves out this many times less often than a row of a plain
# one. Such a row can expect 7 of 100 trees, so it is still all but sure to get an estimate.
_UNFAIR_RATIO = 5
_LARGEST_EXPONENT = 700  # that gives a finite float
_SIT_OUT_STREAM = 1  # keeps these draws apart from the others that a tree's seed starts


def is_too_heavy(share: float | Array, n_rows: int, n_draws: int) -> np.bool_ | Array:
    """Tell whether a row with this share of the odds is left out too seldom for an estimate."""
    return share * n_draws > max(n_draws / n_rows, 1) + np.log(_UNFAIR_RATIO)


class SittingOut:
    """Bars a heavy row from some trees, so that it is out of bag about as often as without weights.

    Its odds in the other trees rise to make up for that. `odds` are shares of the weight of all
    `n_rows` rows, and may be those of only some of them.
    """

    def __init__(self, odds: Array, n_rows: int, n_draws: int) -> None:
        shortfalls = np.exp(-n_draws / n_rows) - np.exp(-n_draws * odds)
        self._odds = odds
        self._rows = np.flatnonzero(shortfalls > 0)
        self._chances = shortfalls[self._rows]

    def odds_in_tree(self, seed: int) -> Array:
        draws = np.random.default_rng([seed, _SIT_OUT_STREAM]).random(len(self._rows))
        odds = self._odds.copy()
        odds[self._rows] *= (draws >= self._chances) / (1 - self._chances)
        return odds


@dataclass(frozen=True, eq=False)
class Sampling:
    """A way to draw rows from one data set. With a tree's seed, it gives that tree's rows.

    In a plain bootstrap, `weights` are the odds of drawing a row. Otherwise every row or group
    that has weight is as likely as any other, and the weights go to the criterion.
    """

    n_rows: int
    n_draws: int | None  # None: every row, once
    replace: bool = True
    weights: Array | None = None
    groups: Array | None = None  # numbered from 0
    fingerprint: int = 0  # of X and y
    sit_out: bool = False  # see `SittingOut`
    by_odds: bool = False  # whether weights are odds without replacement too

    def draw_rows(self, seed: int) -> Array:
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=np.int32)
        if self.groups is None:
            return self._draw_units(seed)
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.count(seed).astype(np.intp))

    def count(self, seed: int) -> Array:
        """Return how often each row is drawn, as float64."""
        if self.n_draws is None:
            return np.ones(self.n_rows)
        counts = count_draws(self._draw_units(seed), self.n_rows)
        return counts if self.groups is None else counts[self.groups]

    def weigh(self, counts: Array) -> Array:
        """Return the weights that the criterion sees."""
        return counts if self.weights is None or self._weights_are_odds else counts * self.weights

    @property
    def is_scikit_learns(self) -> bool:
        """Whether scikit-learn's forests draw the same rows from a seed."""
        return self.replace and self.groups is None and not self.sit_out

    @property
    def is_unfair(self) -> bool:
        """Whether the weights keep some rows in nearly every bag."""
        return not self.sit_out and len(self.heavy_rows) > 0

    @property
    def relative_share_left_out(self) -> float:
        """How often the odds leave the weight out of bag, as a share of how often equal ones do."""
        if self.weights is None or self.n_draws is None or not self._weights_are_odds:
            return 1.0
        return float(
            self._odds
            @ np.exp(np.minimum(self.n_draws * (1 / self.n_rows - self._odds), _LARGEST_EXPONENT))
        )

    @cached_property
    def heavy_rows(self) -> Array:
        """The rows whose odds would keep them in nearly every bag."""
        if self.weights is None or self.n_draws is None or not self._weights_are_odds:
            return np.empty(0, np.intp)
        return np.flatnonzero(is_too_heavy(self._odds, self.n_rows, self.n_draws))

    @property
    def _weights_are_odds(self) -> bool:
        return self.n_draws is not None and (self.replace or self.by_odds) and self.groups is None

    @cached_property
    def units(self) -> Array:
        """The rows, or groups, that can be drawn."""
        rows = np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)
        return (rows if self.groups is None else np.unique(self.groups[rows])).astype(np.int32)

    @cached_property
    def _odds(self) -> Array:
        assert self.weights is not None
        return self.weights / self.weights.sum()

    @cached_property
    def _cdf_and_guide(self) -> tuple[Array, Array]:
        return _cdf_and_guide(self._odds)

    @cached_property
    def _sitting_out(self) -> SittingOut:
        assert self.n_draws is not None
        return SittingOut(self._odds, self.n_rows, self.n_draws)

    def _draw_units(self, seed: int) -> Array:
        assert self.n_draws is not None
        if self.by_odds and not self.replace and self.weights is None:
            return draw_subset(seed, self.n_rows, self.n_draws)
        if not self.replace:
            has_odds = self.weights is not None and self._weights_are_odds
            shares = self._odds[self.units] if has_odds else None
            return np.random.default_rng(seed).choice(self.units, self.n_draws, False, shares)
        if self.groups is not None:
            return self.units[draw_uniformly(seed, len(self.units), self.n_draws)]
        if self.weights is None:
            return draw_uniformly(seed, self.n_rows, self.n_draws)
        # Rows sit out only if that leaves any.
        if self.sit_out and (odds := self._sitting_out.odds_in_tree(seed)).any():
            return draw_by_odds(seed, *_cdf_and_guide(odds), self.n_draws)
        return draw_by_odds(seed, *self._cdf_and_guide, self.n_draws)


def _cdf_and_guide(odds: Array) -> tuple[Array, Array]:
    """Return what `draw_by_odds` reads. These steps give the rows that scikit-learn draws."""
    cdf = np.cumsum(odds)
    cdf /= cdf[-1]
    size = 1 << len(odds).bit_length()
    return cdf, np.bincount(np.ceil(cdf * size).astype(np.intp))[:size].cumsum(dtype=np.int32)


def balancing_weights(labels: Array, weights: Array | None) -> Array:
    """Return the factor per row that gives all classes of each output the same total weight."""
    factors = np.ones(len(labels))
    for column in labels.T:
        totals = np.bincount(column, weights).astype(float)
        share = totals.sum() / np.count_nonzero(totals)
        factors *= np.divide(share, totals, out=np.zeros_like(totals), where=totals != 0)[column]
    return factors
