"""From the importances of columns and shadows, round by round, to p-values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.stats import binom, gumbel_r

from .._forest.types import Array

_CHANCE_OF_REVERSAL = 0.05  # below which a kept column needs no further rounds
_LEAST_DIVISOR = 1e-9  # no tree may use any shadow, or one shadow may have all the importance


class Evidence:
    """A permutation test on the largest score, stepping down (Westfall and Young, 1993).

    Importance in impurity favours columns with many values or levels. But it favours a column's
    shadow just as much, so a *score* measures a column against its own shadow: it is their
    mean difference, in standard deviations of one round's. With two forests, a column has the
    highest of its scores in each and in their mean, and so has a shadow.
    """

    def __init__(self, importances: Sequence[Array]) -> None:
        """Take the importances as (rounds, 2, forests, columns), with the shadows' last."""
        shares = np.array(importances)
        if shares.shape[2] > 1:
            # What both forests see is clearer in their mean, which has twice the trees.
            shares = np.concatenate([shares, shares.mean(axis=2, keepdims=True)], axis=2)
        # Those of noise are skewed as a chi-squared is, and the cube root makes that near normal.
        columns, shadows = np.cbrt(shares).swapaxes(0, 1)
        # A column is the same in all rounds, so its ups and downs are mostly the trees' own noise,
        # and its mean takes their place. But importances are shares, so luck counts twice: what a
        # shadow gains, the others lose. A column keeps that part, or shadows would score too low.
        left_by_shadow = np.cbrt(1 - shares[:, 1])
        usually_left = np.maximum(left_by_shadow.mean(axis=0), _LEAST_DIVISOR)
        leads = shadows - left_by_shadow * columns.mean(axis=0) / usually_left
        self.n_rounds = n = len(leads)
        mean, variance = leads.mean(axis=0), leads.var(axis=0)
        # A few rounds tell little of one column's variance, so that of all has half the say.
        pooled = variance.mean(axis=1, keepdims=True)
        pooled[pooled == 0] = 1
        self.scores = (-mean / np.sqrt((variance + pooled) / 2)).max(axis=0)
        # Like a column, a shadow is measured against rounds that do not include itself.
        excess = (leads - mean) * n / (n - 1)
        of_others = np.maximum(variance * n / (n - 1) - excess**2 / n, 0)
        self.shadow_scores = (excess / np.sqrt((of_others + pooled) / 2)).max(axis=1)

    @cached_property
    def _rivals(self) -> Array:
        """Per round and column: the best score of its shadow and those of weaker columns."""
        rising = self.scores.argsort(kind="stable")
        return np.maximum.accumulate(self.shadow_scores[:, rising], axis=1)[:, rising.argsort()]

    @cached_property
    def _defeats(self) -> Array:
        """In how many rounds a column was beaten. None may do better than a stronger one."""
        falling = self.scores.argsort(kind="stable")[::-1]
        counts = (self._rivals >= self.scores).sum(axis=0)
        return np.maximum.accumulate(counts[falling])[falling.argsort()]

    @property
    def p_values(self) -> Array:
        return (self._defeats + 1) / (self.n_rounds + 1)

    def is_settled(self, alpha: float, max_iter: int) -> bool:
        """Tell whether the rounds up to `max_iter` would be unlikely to change any verdict.

        A column is out once it has more defeats than even all rounds would allow. For the others,
        the chance of a defeat comes from Gumbel's distribution, which is that of a maximum.
        """
        n_allowed = np.count_nonzero(np.arange(1, max_iter + 2) / (max_iter + 1) <= alpha) - 1
        is_in = self._defeats <= n_allowed
        if (self.p_values[is_in] > alpha).any():
            return False
        rivals = self._rivals[:, is_in]
        scale = np.maximum(rivals.std(axis=0, ddof=1) / gumbel_r.std(), _LEAST_DIVISOR)
        chances = gumbel_r.sf((self.scores[is_in] - rivals.mean(axis=0)) / scale + gumbel_r.mean())
        reversals = binom.sf(n_allowed - self._defeats[is_in], max_iter - self.n_rounds, chances)
        return bool((reversals < _CHANCE_OF_REVERSAL).all())
