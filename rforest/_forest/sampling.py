"""Which rows each tree sees, and with what weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.data.draws import count_draws, draw_by_odds, draw_uniformly
from .types import Array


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
    def _weights_are_odds(self) -> bool:
        return self.n_draws is not None and self.replace and self.groups is None

    @cached_property
    def units(self) -> Array:
        """The rows, or groups, that can be drawn."""
        units = np.arange(self.n_rows) if self.groups is None else self.groups
        return np.unique(units if self.weights is None else units[self.weights != 0]).astype("i4")

    @cached_property
    def _cdf_and_guide(self) -> tuple[Array, Array]:
        assert self.weights is not None
        # These steps, and the draws below, give the rows that scikit-learn's forests draw.
        cdf = np.cumsum(self.weights / self.weights.sum())
        cdf /= cdf[-1]
        size = 1 << self.n_rows.bit_length()
        return cdf, cdf.searchsorted(np.arange(size) / size, "right").astype(np.int32)

    def _draw_units(self, seed: int) -> Array:
        assert self.n_draws is not None
        if not self.replace:
            return np.random.default_rng(seed).choice(self.units, self.n_draws, replace=False)
        if self.groups is not None:
            return self.units[draw_uniformly(seed, len(self.units), self.n_draws)]
        if self.weights is None:
            return draw_uniformly(seed, self.n_rows, self.n_draws)
        return draw_by_odds(seed, *self._cdf_and_guide, self.n_draws)


def balancing_weights(labels: Array, weights: Array | None) -> Array:
    """Return the factor per row that gives all classes of each output the same total weight."""
    factors = np.ones(len(labels))
    for column in labels.T:
        totals = np.bincount(column, weights).astype(float)
        share = totals.sum() / np.count_nonzero(totals)
        factors *= np.divide(share, totals, out=np.zeros_like(totals), where=totals != 0)[column]
    return factors
