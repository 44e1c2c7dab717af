"""The training rows of a causal forest, and what can be said of their effects taken together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._forest.stored import is_array, is_number, require
from ..._forest.types import Array
from ..._input.labels import count_groups
from .effects import Moments
from .ratios import Estimate, differ, estimate_ratio, estimate_sum_of_ratios

FEWEST_IN_ARM = 10  # units
_NO_CHOICE = ", outside blocks of one arm and any rows that the fit set apart for lack of a block"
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
    index: Array | None = None  # two checksums, if X had a pandas index

    def attributes(self) -> dict[str, object]:
        own = {"oob_prediction_": self.effects.copy(), "propensity_": self.propensity.copy()}
        return super().attributes() | own

    def average_effect(self, target: str, subset: Array) -> Estimate:
        """Return the mean of doubly robust scores: each row's effect, corrected by its residual."""
        weights, treatment = self.weights * subset, self.treatment
        if target != "all" and not self.is_binary:
            raise ValueError(f"target={target!r} needs a binary treatment, and this is a number.")
        is_upper = treatment > (0 if self.is_binary else self.propensity)
        count = min(count_in_arms(is_upper, weights * self._had_choice, self.units))
        if count < FEWEST_IN_ARM and not subset.all():  # the fit has checked the whole study
            has_one_arm_blocks = not self._had_choice[subset].all()
            is_all_treated = self.is_binary and treatment[subset].all()
            hint = " For the effect on the treated rows, pass target='treated' and no subset."
            raise ValueError(
                f"Each arm of the subset needs {FEWEST_IN_ARM} rows or groups with weight, but one "
                f"has {count}{_NO_CHOICE * has_one_arm_blocks}."
                f"{hint * bool(is_all_treated and not has_one_arm_blocks)}"
            )
        if not self.is_binary:
            # A dose's variances are rough. Unless they are rescaled to fit, part of the forest's
            # error stays in the average, and its standard error does not show it.
            masses = weights * self._information
            ratios = (weights * self.effects, weights), (weights * self._corrections, masses)
            return estimate_sum_of_ratios(ratios, self.units, self._arms(weights))
        belongs, chance = {
            "all": (np.ones(len(weights)), 1),
            "treated": (treatment, self.propensity),
            "untreated": (1 - treatment, 1 - self.propensity),
        }[target]
        scores = belongs * self.effects + chance * self._corrections_for(weights * chance)
        ratio = weights * scores, weights * belongs
        return estimate_sum_of_ratios([ratio], self.units, self._arms(weights * chance))

    def advantage(self, share: float) -> Estimate:
        """Return the gain per row from treating this share by rank, over doing so at random."""
        is_ranked = ~np.isnan(self.ranks)
        scores = self.effects + self._corrections_for(self.weights)
        weights, scores = self.weights[is_ranked], scores[is_ranked]
        is_chosen = self.ranks[is_ranked] < share
        terms = (scores - np.average(scores, weights=weights)) * (
            is_chosen - np.average(is_chosen, weights=weights)
        )
        return estimate_ratio(weights * terms, weights, self.units[is_ranked])

    def _arms(self, weights: Array) -> list[Array]:
        """Return how much each row's outcome counts, below the expected treatment and above."""
        factors = weights * (self.treatment - self.propensity) / self.variances
        return [np.maximum(-factors, 0), np.maximum(factors, 0)]

    def _corrections_for(self, weights: Array) -> Array:
        """Blocks of one arm compare nothing, so the other rows with these weights count for more.

        A constant factor in the variances cancels, and those of some saved models have one.
        """
        share = 1 if self._had_choice.all() else np.average(self._information, weights=weights)
        return self._corrections / share

    @cached_property
    def _had_choice(self) -> Array:
        return differ(self.treatment, self.propensity, self.weights)

    @property
    def _information(self) -> Array:
        """This is 1 on average in the rows that had a choice, and 0 in the others."""
        return np.square(self.treatment - self.propensity) / self.variances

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
        require(self.weights[~np.isnan(self.ranks)].any(), "no row has a rank and a weight")
        # Rounding can put a last row without weight just above 1.
        require(not (abs(self.ranks - 0.5) > 0.5 + 1e-6).any(), "a rank is out of range")
        require(self.index is None or is_array(self.index, "i", 2), "the index has no checksums")
        require(self.weights.min() >= 0 < self.variances.min(), "a weight is negative")
        require(isinstance(self.is_binary, bool), "the kind of treatment is unknown")
        if self.is_binary:
            require(np.isin(self.treatment, (0, 1)).all(), "a treatment is not binary")
            require(abs(self.propensity - 0.5).max() <= 0.5, "a chance is out of range")
        require(is_number(self.heterogeneity), "the test has no result")


def count_in_arms(is_upper: Array, weights: Array, units: Array) -> list[int]:
    """Return how many units have weight in the lower arm, and in the upper."""
    return [count_groups(units, weights * arm) for arm in (~is_upper, is_upper)]
