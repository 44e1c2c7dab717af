"""How large the next stage's trees are, and whether there is a next stage.

The tuning numbers were chosen by test scores on the `TUNED` tables of bench/compare_boosting.py,
and on others like them.
"""

import math

import numpy as np

from ..._core.grow.newton import Margins
from ..types import Array
from .rows import TrainingRows

N_PAIRS = 3  # of trees in a stage; each has twice the leaves of the one before

_FIRST_LEAVES, _FEWEST_LEAVES = 12, 4  # in the middle pair
# Doublings of the trees' size in a stage, per unit of the learning rate: at any rate, and for each
# standard error by which the largest pair has done better than the smallest.
_STEADY_GROWTH, _GROWTH_PER_ERROR = 1 / 6, 0.4

# A row's neighbours have residuals that lean away from its target, which earlier stages have
# fitted. So the held-out loss is too high, and is lowest this many times too early.
_OVERRUN = 2
_FEWEST_STAGES = 4  # that are tried
# In standard errors. Hundreds of rows of pure noise get there a few times in a hundred.
_SIGNIFICANT, _SIGNIFICANT_IN_ONE = 2.5, 0.7
_UNCLIPPED_SHARE = 0.9


def standard_score(gains: Array) -> float:
    """Return the sum of the units' gains, in standard errors if they were all luck."""
    return float(gains.sum() / (math.sqrt(np.square(gains).sum()) or 1))


class TreeSizes:
    """Trees start small, which finds main effects with little noise, and grow while that pays."""

    def __init__(self, learning_rate: float, most_leaves: int) -> None:
        self._learning_rate, self._most_leaves = learning_rate, most_leaves
        self._middle = min(_FIRST_LEAVES, float(most_leaves))

    def budgets(self) -> list[int]:
        """Return the most leaves for the trees of each pair."""
        sizes = (self._middle * 2 ** (pair - N_PAIRS // 2) for pair in range(N_PAIRS))
        return [min(max(int(size), 2), self._most_leaves) for size in sizes]

    def update(self, preferences: Array, largest_tree: int) -> None:
        """Learn from a stage. A budget beyond what the trees can spend would tell nothing."""
        growth = _STEADY_GROWTH + _GROWTH_PER_ERROR * standard_score(preferences)
        self._middle *= 2 ** min(max(self._learning_rate * growth, -1), 1)
        self._middle = max(min(self._middle, 2 * largest_tree), _FEWEST_LEAVES)


class EarlyStopping:
    def __init__(self, rows: TrainingRows, margins: Margins) -> None:
        #: Whether any stage has predicted held-out rows better than luck would.
        self.has_signal = False
        self._rows, self._margins = rows, margins
        # One very heavy row would decide alone. As in truncated importance sampling, no weight
        # counts for more than the square root of the rows.
        capped = np.minimum(rows.weights, math.sqrt(len(rows.with_weight)))
        whole, part = (np.bincount(rows.unit_of_row, own) for own in (rows.weights, capped))
        self._shares = part / np.where(whole > 0, whole, 1)
        self._first_losses = self._shares * margins.held_out_losses
        self._totals = [self._first_losses.sum()]

    def is_over(self) -> bool:
        """Take in one more stage."""
        losses = self._shares * self._margins.held_out_losses
        self._totals.append(losses.sum())
        self.has_signal = (
            self.has_signal
            or _is_beyond_luck(self._first_losses - losses)
            or _is_beyond_luck(self._agreements())
        )
        best_stage = int(np.argmin(self._totals))
        return len(self._totals) > max(_OVERRUN * best_stage + 1, _FEWEST_STAGES)

    def _agreements(self) -> Array:
        """Return how far each unit's held-out margins have moved towards the ranks of its targets.

        Unlike in the loss, a few extreme targets or weights do not drown out the others.
        """
        rows = self._rows
        moves = self._margins.held_out_margins - rows.baseline
        limit = np.quantile(np.abs(moves[rows.with_weight]), _UNCLIPPED_SHARE)
        products = (rows.centred_ranks * moves.clip(-limit, limit)).sum(axis=1)
        return np.bincount(rows.unit_of_row, products)


def _is_beyond_luck(gains: Array) -> bool:
    """Few units can show little, and a missed signal costs more than fitted noise."""
    n_bearing = standard_score(np.abs(gains)) ** 2
    return standard_score(gains) > min(_SIGNIFICANT, _SIGNIFICANT_IN_ONE * n_bearing**0.25)
