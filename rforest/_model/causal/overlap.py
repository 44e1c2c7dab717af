"""The treatment that each row could expect, and whether enough is left to chance to compare."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import boxcox, inv_boxcox

from ..._forest.sampling import with_mean_one
from ..._forest.types import Array
from ..._input.treatment import read_row_numbers
from ..calibration import sigmoid_probabilities
from ..fitted import FittedForest
from ..spec import ForestSpec
from .centring import expected_values, main_features
from .design import vary_in_blocks
from .ratios import centred, differ, estimate_ratio, means_within, root_mean_square
from .rows import Rows
from .study import FEWEST_IN_ARM, count_in_arms

_FOR_GROUPS = " If rows were treated together, as the pupils of a class are, pass sample_groups."
_FEWEST_UNITS = 20
# The overlap is poor if the rows least likely to be in an arm hold under this share of their due:
# of what they would hold by lot. They are as many as are due a quarter of the arm's units, within
# these bounds, and at least this share of all rows. Fewer could lack the arm by chance.
_LEAST_OF_DUE, _BOUNDS_OF_DUE, _SMALLEST_TAIL = 0.04, (8, 50), 0.02
# A few stray units must not hide a large region without the arm. So twice as many rows, or half of
# all, must hold this share of their due, or else enough units to compare.
_LEAST_OF_WIDE_DUE = 0.1
_LEAST_UNEXPLAINED = 0.05  # of the variance of a treatment that is a number
_LEAST_IN_TAIL = 0.01  # of that unexplained variance, in the rows where it is expected to be least
# A propensity is refused if its error has this share of the unexplained variance, and lies so many
# standard errors from 0. A model that is roughly right passes, however many rows there are.
_MOST_ERROR, _CHANCE_DEVIATIONS = 0.02, 5
# Rows weigh in by the inverse of their treatment's variance, so an estimated one is kept above a
# share of the usual one.
_FLOOR_IF_BINARY, _FLOOR_OF_NUMBERS = 0.05, 0.01
_MOST_RATIO = 20  # of a square to its variance; a higher one would steer its neighbours'


class Assignment(NamedTuple):
    """How the treatment was assigned."""

    propensity: Array
    variances: Array
    drivers: Array | None  # the features that an estimated propensity mostly follows


def check_arms(rows: Rows, treatment: Array, is_binary: bool) -> None:
    noun = "rows" if rows.data.groups is None else "groups"
    if rows.n_units < _FEWEST_UNITS:
        hint = " If the groups are few sites, make them a column of X." * (noun == "groups")
        raise ValueError(
            f"A causal forest needs at least {_FEWEST_UNITS} {noun} with weight, but there are "
            f"{rows.n_units}.{hint}"
        )
    is_upper = treatment > np.average(treatment, weights=rows.weights)
    sides = ("below the mean treatment", "above the mean treatment")
    counts = count_in_arms(is_upper, rows.weights, rows.units)
    for arm, count in zip(("untreated", "treated") if is_binary else sides, counts, strict=True):
        if count < FEWEST_IN_ARM:
            raise ValueError(
                f"Only {count} {noun} with weight are {arm}. A causal forest needs at least "
                f"{FEWEST_IN_ARM} in each arm, and hundreds to see how the effect varies."
            )


def find_chances(
    spec: ForestSpec, rows: Rows, treatment: Array, given: ArrayLike | None
) -> Assignment:
    """Return each row's chance of a binary treatment, and the variance that follows."""
    if given is None:
        shares, forest = expected_values(spec, rows, treatment)
        _check_tails(rows, treatment > 0, shares, forest)
        if rows.design.blocks is not None:
            return _chances_in_blocks(spec, rows, treatment)
        chances = _calibrated(shares, treatment, rows.weights)
        return Assignment(chances, _variances(rows, treatment, chances), main_features(forest))
    chances = read_row_numbers(given, "propensity", len(treatment))
    if (is_wrong := (chances <= 0) | (chances >= 1)).any():
        raise ValueError(
            f"propensity is {chances[is_wrong.argmax()]:g} in row {is_wrong.argmax()}. It must be "
            "the chance of treatment, above 0 and below 1: drop the rows that had no choice."
        )
    _check_given(spec, rows, treatment, chances)
    _check_tails(rows, treatment > 0, chances, None)
    return Assignment(chances, chances * (1 - chances), None)


def _chances_in_blocks(spec: ForestSpec, rows: Rows, treatment: Array) -> Assignment:
    """A block with one arm had no choice, so its chance is 0 or 1."""
    shares, forest = _expected_in_blocks(spec, rows, treatment)
    had_choice = differ(treatment, shares, rows.weights)
    chances = _calibrated(shares, treatment, with_mean_one(rows.weights * had_choice))
    chances = np.where(had_choice, chances, treatment)
    return Assignment(chances, _variances(rows, treatment, chances), main_features(forest))


def _calibrated(shares: Array, treatment: Array, weights: Array) -> Array:
    return sigmoid_probabilities(shares.clip(0, 1), treatment > 0, weights)


def _variances(rows: Rows, treatment: Array, chances: Array) -> Array:
    overall = np.average(treatment, weights=rows.weights)
    return np.maximum(chances * (1 - chances), _FLOOR_IF_BINARY * overall * (1 - overall))


def _expected_in_blocks(
    spec: ForestSpec, rows: Rows, treatment: Array
) -> tuple[Array, FittedForest]:
    """The design fixed each block's mean treatment. X can only say who got more than that."""
    blocks, has_weight = rows.design.blocks, rows.weights > 0
    assert blocks is not None
    means = means_within(blocks, treatment, has_weight)[blocks]
    varies = vary_in_blocks(blocks, treatment, rows.weights)
    rows = replace(rows, weights=with_mean_one(rows.weights * varies))
    excess, forest = expected_values(spec, rows, treatment - means)
    return np.where(varies, means + excess, treatment), forest


def _check_given(spec: ForestSpec, rows: Rows, treatment: Array, propensity: Array) -> None:
    """What a true propensity leaves of the treatment has a mean of 0, whatever X is."""
    weights, left = rows.weights, treatment - propensity
    left = left / (root_mean_square(left, weights) or 1.0)

    def is_borne_out(errors: Array) -> bool:
        found = estimate_ratio(weights * errors * left, weights, rows.units)
        return found.value > max(_MOST_ERROR, _CHANCE_DEVIATIONS * found.error)

    if is_borne_out(np.full(len(left), mean := np.average(left, weights=weights))):
        given, seen = (np.average(own, weights=weights) for own in (propensity, treatment))
        raise ValueError(
            f"propensity averages {given:.3g}, but the treatment averages {seen:.3g}. It must be "
            "the chance of the higher arm, or the expected dose, among the rows that you pass."
        )
    errors, forest = expected_values(spec, rows, left)
    if is_borne_out(errors - mean):
        raise ValueError(
            "The treatment depends on X in a way that propensity does not show, "
            f"{_cause(forest)}. Leave out any column that follows from the treatment, or leave "
            f"propensity to be estimated.{_FOR_GROUPS * (rows.data.groups is None)}"
        )


def _count_draws(rows: Rows, is_upper: Array) -> list[int]:
    """Count each arm's groups, and not their blocks, which would make the tails too wide."""
    groups = rows.units if rows.data.groups is None else rows.data.groups
    return count_in_arms(is_upper, rows.weights, groups)


def _tail(rows: Rows, scores: Array, n_in_arm: int, is_wide: bool = False) -> Array:
    """Flag the rows with the lowest scores."""
    has_weight = rows.weights > 0
    share = max(np.clip(n_in_arm / 4, *_BOUNDS_OF_DUE) / n_in_arm, _SMALLEST_TAIL)
    share = min(2 * share, max(share, 0.5)) if is_wide else share
    return has_weight & (scores <= np.quantile(scores[has_weight], share))


def _check_tails(rows: Rows, is_treated: Array, scores: Array, forest: FittedForest | None) -> None:
    """Count the treatments that were given, since estimated chances never get as low as 0."""
    has_weight, counts = rows.weights > 0, _count_draws(rows, is_treated)
    arms = ("untreated", ~is_treated, -scores), ("treated", is_treated, scores)
    for (arm, is_in_arm, leanings), count in zip(arms, counts, strict=True):
        for is_wide, least in (False, _LEAST_OF_DUE), (True, _LEAST_OF_WIDE_DUE):
            tail = is_in_arm[_tail(rows, leanings, count, is_wide)]
            # Known chances may be low, since they weigh these rows rightly.
            has_enough = (is_wide or forest is None) and tail.sum() >= FEWEST_IN_ARM
            if tail.mean() < least * is_in_arm[has_weight].mean() and not has_enough:
                symptom = f"the {len(tail):,} rows least likely to be {arm} hold {tail.sum():,} "
                raise _poor_overlap(rows, symptom + f"of the {arm}", forest)


def find_doses(
    spec: ForestSpec, rows: Rows, treatment: Array, given: ArrayLike | None
) -> Assignment:
    """Return each row's expected value of a treatment that is a number, and its variance.

    Rows count by the inverse of that, so a small variance must be as right as a large one, in
    proportion. That is why logarithms are smoothed.
    """
    forest, weights = None, rows.weights
    if given is None:
        doses, forest = expected_values(spec, rows, treatment)
    else:
        doses = read_row_numbers(given, "propensity", len(treatment))
        _check_given(spec, rows, treatment, doses)
    residuals = treatment - doses
    left = root_mean_square(centred(residuals, weights), weights)
    share = (left / root_mean_square(centred(treatment, weights), weights)) ** 2
    if share < _LEAST_UNEXPLAINED:
        raise _poor_overlap(rows, f"X explains {1 - share:.0%} of the treatment's variance", forest)

    squares = np.square(residuals / left)
    logs, forest = expected_values(spec, rows, _log(squares + _FLOOR_OF_NUMBERS))
    tail = _tail(rows, logs, min(_count_draws(rows, centred(treatment, weights) > 0)))
    if min(treatment[tail].var(), residuals[tail].var()) < _LEAST_IN_TAIL * left**2:
        raise _poor_overlap(rows, f"the treatment hardly varies in {tail.sum():,} rows", forest)
    rough, drivers = _scaled_to_fit(logs, squares, weights), None
    if given is None:
        expect = expected_values if rows.design.blocks is None else _expected_in_blocks
        doses, forest = expect(spec, rows.by_precision(rough), treatment)
        squares, drivers = np.square((treatment - doses) / left), main_features(forest)
    # The mean of logarithms is noisy, and depends on the dose's shape. One step of Fisher's scoring
    # leads from it to the logarithm of the mean.
    logs, _ = expected_values(spec, rows, _log(rough) + np.minimum(squares / rough, _MOST_RATIO))
    return Assignment(doses, _scaled_to_fit(logs, squares, weights) * left**2, drivers)


def _scaled_to_fit(logs: Array, squares: Array, weights: Array) -> Array:
    """Return variances with these logarithms, but for a constant. The squares' mean is about 1."""
    variances = _exp(centred(logs, weights))
    variances *= np.average(squares / variances, weights=weights)
    return np.maximum(variances, _FLOOR_OF_NUMBERS)


def _log(values: Array) -> Array:
    """This and `_exp` are the C library's. The bits of NumPy's depend on the instruction set."""
    return boxcox(values, 0)


def _exp(values: Array) -> Array:
    return inv_boxcox(values, 0)


def _cause(forest: FittedForest | None) -> str:
    if forest is None:
        return "according to the propensity that was given"
    return f"mostly because of {forest.schema.column_title(int(forest.importances().argmax()))}"


def _poor_overlap(rows: Rows, symptom: str, forest: FittedForest | None) -> ValueError:
    return ValueError(
        f"The overlap is poor: {symptom}, {_cause(forest)}. Such rows have too few like them with "
        "another treatment, so their effects cannot be estimated. Fit on the rows whose treatment "
        "could have differed, and leave out any column that follows from the treatment."
        + _FOR_GROUPS
        * (rows.data.groups is None)
    )
