"""The training rows of a causal forest, and what can be said of their effects taken together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._forest.stored import is_array, is_number, require
from ..._forest.types import Array
from .effects import Moments
from .ratios import Estimate, estimate_ratio

FEWEST_IN_ARM = 10  # units
TARGETS = ("all", "treated", "untreated")


@dataclass(frozen=True, eq=False)
class Study(Moments, name="study"):
    """Each array has an entry for each row."""

    weights: Array
    units: Array
    treatment: Array
    is_binary: bool
    propensity: Array  # the expected treatment
    variances: Array  # of the treatment
    residuals: Array  # y, less what X alone says of it
    effects: Array  # out of bag
    #: From `ranking.py`: the share of rows that come before this one, or NaN; and a test statistic.
    ranks: Array
    heterogeneity: float

    def attributes(self) -> dict[str, object]:
        own = {"oob_prediction_": self.effects.copy(), "propensity_": self.propensity.copy()}
        return super().attributes() | own

    def average_effect(self, target: str, subset: Array) -> Estimate:
        """Return the mean of doubly robust scores: each row's effect, corrected by its residual."""
        weights, treatment = self.weights * subset, self.treatment
        if target != "all" and not self.is_binary:
            raise ValueError(f"target={target!r} needs a binary treatment, and this is a number.")
        is_upper = treatment > (0 if self.is_binary else self.propensity)
        if (count := min(count_in_arms(is_upper, weights, self.units))) < FEWEST_IN_ARM:
            raise ValueError(
                f"One arm of the subset has only {count} rows or groups, and each needs "
                f"{FEWEST_IN_ARM}. For the effect on the treated rows, pass target='treated'."
            )
        belongs, chance = {
            "all": (np.ones(len(weights)), 1),
            "treated": (treatment, self.propensity),
            "untreated": (1 - treatment, 1 - self.propensity),
        }[target]
        scores = belongs * self.effects + chance * self._corrections
        return estimate_ratio(weights * scores, weights * belongs, self.units)

    def advantage(self, share: float) -> Estimate:
        """Return the gain per row from treating this share by rank, over doing so at random."""
        is_ranked = ~np.isnan(self.ranks)
        weights, scores = self.weights[is_ranked], (self.effects + self._corrections)[is_ranked]
        is_chosen = self.ranks[is_ranked] < share
        terms = (scores - np.average(scores, weights=weights)) * (
            is_chosen - np.average(is_chosen, weights=weights)
        )
        return estimate_ratio(weights * terms, weights, self.units[is_ranked])

    @cached_property
    def _corrections(self) -> Array:
        surprise = self.treatment - self.propensity
        return surprise / self.variances * (self.residuals - self.effects * surprise)

    def check(self) -> None:
        require(is_array(self.units, "i", None), "the rows have no groups")
        n_rows = len(self.units)
        require(self.units.min() >= 0 and self.units.max() < n_rows, "a group does not exist")
        given = self.weights, self.treatment, self.propensity
        for array in *given, self.variances, self.residuals, self.effects:
            require(is_array(array, "f", n_rows) and np.isfinite(array).all(), "rows are missing")
        require(is_array(self.ranks, "f", n_rows), "the rows have no ranks")
        require(self.weights.min() >= 0 < self.variances.min(), "a weight is negative")
        require(isinstance(self.is_binary, bool), "the kind of treatment is unknown")
        require(is_number(self.heterogeneity), "the test has no result")


def count_in_arms(is_upper: Array, weights: Array, units: Array) -> list[int]:
    """Return how many units have weight in the lower arm, and in the upper."""
    totals = (np.bincount(units, weights * arm) for arm in (~is_upper, is_upper))
    return [int(np.count_nonzero(total)) for total in totals]
