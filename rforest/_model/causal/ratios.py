"""Ratios of two sums over rows, with standard errors that respect the rows' units."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..._forest.types import Array

_ROUNDING = 1e-6  # of the values' spread; enough for a mean that was taken in single precision


class Error(NamedTuple):
    size: float
    degrees_of_freedom: float


class Estimate(NamedTuple):
    value: float
    errors: tuple[Error, ...]  # by several methods, of which the most cautious counts

    @property
    def error(self) -> float:
        return max(error.size for error in self.errors)

    def interval(self, coverage: float) -> tuple[float, float]:
        level = (1 + coverage) / 2
        reach = max(size * float(stdtrit(freedom, level)) for size, freedom in self.errors)
        return self.value - reach, self.value + reach


def estimate_ratio(numerators: Array, denominators: Array, units: Array) -> Estimate:
    return estimate_sum_of_ratios([(numerators, denominators)], units)


def estimate_sum_of_ratios(
    ratios: Iterable[tuple[Array, Array]], units: Array, arms: Sequence[Array] = ()
) -> Estimate:
    """The error is the jackknife's, for Kish's effective number of units.

    `arms` holds the rows' weights in each of the means that the numerators compare. A unit that
    fills much of an arm has drawn that mean towards itself, so its residual shows too little.
    """
    total, changes, n_units = 0.0, np.zeros(units.max() + 1), np.inf
    deviations, leverages, largest = np.zeros(len(units)), np.zeros(len(units)), 0.0
    for numerators, denominators in ratios:
        ratio = numerators.sum() / denominators.sum()
        own = (numerators - ratio * denominators) / denominators.sum()
        of_rows = np.array([_shares(masses) for masses in (denominators, *arms)])
        shares = np.array([np.bincount(units, one) for one in of_rows])
        total, n_units = total + ratio, min(n_units, max(1 / np.square(shares).sum(1).max(), 2))
        changes += np.bincount(units, own) / np.maximum(1 - shares.max(0), np.finfo(float).eps)
        deviations, leverages = deviations + own, np.maximum(leverages, of_rows.max(0))
        largest = max(largest, shares.max())
    size = root_mean_square(changes) * np.sqrt(len(changes) * (1 - 1 / n_units))
    errors = [Error(float(size), float(n_units - 1))]
    if arms:
        errors.append(_hidden_error(deviations, leverages, units, largest))
    return Estimate(float(total), tuple(errors))


def _hidden_error(deviations: Array, leverages: Array, units: Array, largest: float) -> Error:
    """Return the error that the unit with the `largest` share can hide from the jackknife.

    Its residual keeps (1 - share)² of its variance, and is a single draw. So the variances of a
    unit's luck and of a row's are pooled over all units, with an equal say for each.
    """
    scale = abs(deviations).max() or 1.0  # against overflow
    terms = deviations / scale, np.square(deviations / scale), leverages, np.square(leverages)
    totals = np.array([np.bincount(units, own) for own in terms])
    sums, squares, masses, of_one_row = totals[:, totals[-1] > 0]
    of_pairs = np.square(masses) - of_one_row
    products = ((np.square(sums) - squares) / np.square(masses)).sum()
    covariance = max(products, 0) / ((of_pairs / np.square(masses)).sum() or 1.0)
    variance = covariance * of_pairs.sum() + np.mean(squares / of_one_row) * of_one_row.sum()
    return Error(float(scale * np.sqrt(variance * largest * (2 - largest))), len(sums) - 1)


def _shares(masses: Array) -> Array:
    return masses / (masses.sum() or 1.0)


def centred(values: Array, weights: Array) -> Array:
    return values - np.average(values, 0, weights)


def differ(values: Array, others: Array, weights: Array) -> Array:
    """Flag the values that differ from the others by more than rounding."""
    return abs(values - others) > _ROUNDING * root_mean_square(centred(values, weights), weights)


def means_within(groups: Array, values: Array, weights: Array) -> Array:
    """Return each group's mean, or 0 if it has no weight."""
    masses = np.bincount(groups, weights)
    return np.bincount(groups, weights * values) / np.where(masses > 0, masses, 1)


def root_mean_square(values: Array, weights: Array | None = None) -> float:
    largest = abs(values).max() or 1.0  # against overflow
    return float(largest * np.sqrt(np.average(np.square(values / largest), weights=weights)))
