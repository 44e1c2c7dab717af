"""From the importances of columns and shadows, round by round, to p-values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.stats import binom

from .._forest.types import Array

# A column is out of doubt if its score is this many times the best that any shadow has had, or
# if shadows have beaten it so often that a p-value of alpha would give that with this chance.
_CLEAR_LEAD, _CHANCE_OF_RECOVERY = 1.5, 0.01
# A shadow that comes this near a column beats it. The shadows' spreads are only estimates, and
# without this allowance 7% of 700 small tables of noise had a p-value of 0.05.
_NEARLY = 0.9


class Evidence:
    """A permutation test on the largest score, stepping down (Westfall and Young, 1993).

    Importance in impurity favours columns with many values or levels. But it favours a column's
    shadow just as much, so a *score* measures a column against its own shadow: it is their
    difference, in standard deviations of the shadow.
    """

    def __init__(self, importances: Sequence[Array]) -> None:
        """Take the importances as (rounds, 2, columns), with the shadows' last."""
        # Those of noise are skewed as a chi-squared is, and the cube root makes that near normal.
        columns, shadows = np.cbrt(importances).transpose(1, 0, 2)
        self.n_rounds = n = len(shadows)
        mean, variance = shadows.mean(axis=0), shadows.var(axis=0)
        # A few rounds tell little of one shadow's variance, so that of all has half the say.
        pooled = variance.mean() or 1.0
        self.scores = (columns.mean(axis=0) - mean) / np.sqrt((variance + pooled) / 2)
        # Like a column, a shadow is measured against rounds that do not include itself.
        excess = (shadows - mean) * n / (n - 1)
        of_others = np.maximum(variance * n / (n - 1) - excess**2 / n, 0)
        self.shadow_scores = excess / np.sqrt((of_others + pooled) / 2)

    @cached_property
    def _defeats(self) -> Array:
        """In how many rounds a column was beaten by its shadow, or by that of a weaker column."""
        rising = self.scores.argsort(kind="stable")
        best_shadows = np.maximum.accumulate(self.shadow_scores[:, rising], axis=1)
        counts = (best_shadows >= _NEARLY * self.scores[rising]).sum(axis=0)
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
