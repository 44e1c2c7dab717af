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
_SIGNIFICANT = 2.5  # standard errors; pure noise gets there a few times in a hundred
_UNCLIPPED_SHARE = 0.9
_FEW_UNITS, _MOST_DISSENT = 20, 0.1  # the share of their gains, in size, that may be losses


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
        self._first_losses = margins.held_out_losses.copy()
        self._totals = [self._first_losses.sum()]

    def is_over(self) -> bool:
        """Take in one more stage."""
        losses = self._margins.held_out_losses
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
        limit = np.quantile(np.abs(moves[rows.weights > 0]), _UNCLIPPED_SHARE)
        products = (rows.centred_ranks * moves.clip(-limit, limit)).sum(axis=1)
        return np.bincount(rows.unit_of_row, products)


def _is_beyond_luck(gains: Array) -> bool:
    """A few groups cannot reach the standard errors, so it is enough that they all but agree."""
    if standard_score(gains) > _SIGNIFICANT:
        return True
    dissent = -gains[gains < 0].sum()
    return bool(
        np.count_nonzero(gains) <= _FEW_UNITS and dissent < _MOST_DISSENT * abs(gains).sum()
    )
