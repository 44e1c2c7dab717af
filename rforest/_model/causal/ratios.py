"""Ratios of two sums over rows, with standard errors that respect the rows' units."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..._forest.types import Array


class Estimate(NamedTuple):
    value: float
    error: float
    degrees_of_freedom: float

    def interval(self, coverage: float) -> tuple[float, float]:
        reach = self.error * float(stdtrit(self.degrees_of_freedom, (1 + coverage) / 2))
        return self.value - reach, self.value + reach


def estimate_ratio(numerators: Array, denominators: Array, units: Array) -> Estimate:
    return estimate_sum_of_ratios([(numerators, denominators)], units)


def estimate_sum_of_ratios(
    ratios: Iterable[tuple[Array, Array]], units: Array, arms: Iterable[Array] = ()
) -> Estimate:
    """The error is the jackknife's, for Kish's effective number of units.

    `arms` holds the rows' weights in each of the means that the numerators compare. A unit that
    fills much of an arm has drawn that mean towards itself, so its residual shows too little.
    """
    in_arms = [_shares(np.bincount(units, arm)) for arm in arms]
    total, changes, n_units = 0.0, np.zeros(units.max() + 1), np.inf
    for numerators, denominators in ratios:
        sums, masses = np.bincount(units, numerators), np.bincount(units, denominators)
        ratio, shares = sums.sum() / masses.sum(), np.array([_shares(masses), *in_arms])
        total, n_units = total + ratio, min(n_units, max(1 / np.square(shares).sum(1).max(), 2))
        rest = np.maximum(1 - shares.max(axis=0), np.finfo(float).eps)
        changes += (sums / masses.sum() - ratio * shares[0]) / rest
    error = root_mean_square(changes) * np.sqrt(len(changes) * (1 - 1 / n_units))
    return Estimate(float(total), float(error), float(n_units - 1))


def _shares(masses: Array) -> Array:
    return masses / (masses.sum() or 1.0)


def centred(values: Array, weights: Array) -> Array:
    return values - np.average(values, 0, weights)


def root_mean_square(values: Array, weights: Array | None = None) -> float:
    largest = abs(values).max() or 1.0  # against overflow
    return float(largest * np.sqrt(np.average(np.square(values / largest), weights=weights)))
