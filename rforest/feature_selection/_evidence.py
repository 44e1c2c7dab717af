"""From the importances of columns and shadows, round by round, to p-values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.stats import binom

from .._forest.types import Array

# A column is out of doubt if its score is this many times the best that any shadow has had, or
# if shadows have beaten it so often that a p-value of alpha would give that with this chance.
_CLEAR_LEAD, _CHANCE_OF_RECOVERY = 1.5, 0.01


class Evidence:
    """A permutation test on the largest score, stepping down (Westfall and Young, 1993).

    Importance in impurity favours columns with many values or levels. But it favours a column's
    shadow just as much, so a *score* measures a column against its own shadow: it is their
    mean difference, in standard deviations of one round's. A column has the higher of its scores
    if there are two forests, and so has a shadow.
    """

    def __init__(self, importances: Sequence[Array]) -> None:
        """Take the importances as (rounds, 2, forests, columns), with the shadows' last."""
        # Those of noise are skewed as a chi-squared is, and the cube root makes that near normal.
        columns, shadows = np.cbrt(importances).swapaxes(0, 1)
        # Importances are shares, so luck counts twice: what one gains, the other loses. Only the
        # difference shows that for a shadow's luck as it does for the column's.
        leads = shadows - columns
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
    def _defeats(self) -> Array:
        """In how many rounds a column was beaten by its shadow, or by that of a weaker column."""
        rising = self.scores.argsort(kind="stable")
        best_shadows = np.maximum.accumulate(self.shadow_scores[:, rising], axis=1)
        counts = (best_shadows >= self.scores[rising]).sum(axis=0)
        # No column may do better than a stronger one.
        return np.maximum.accumulate(counts[::-1])[::-1][rising.argsort()]

    @property
    def p_values(self) -> Array:
        return (self._defeats + 1) / (self.n_rounds + 1)

    def is_settled(self, alpha: float) -> bool:
        """Tell whether further rounds would be unlikely to change any column's verdict."""
        is_ahead = self.scores > _CLEAR_LEAD * self.shadow_scores.max()
        is_behind = binom.sf(self._defeats - 1, self.n_rounds, alpha) < _CHANCE_OF_RECOVERY
        return bool((is_ahead & (self.p_values <= alpha) | is_behind).all())
