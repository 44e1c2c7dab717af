"""The targets of a causal tree, whose means give the slope of an outcome y on a treatment w."""

from enum import IntEnum

import numpy as np

from .types import Array

# Added to a variance of w, which is 1 over all rows. Where w does not vary, the slope is then 0.
_RIDGE = 1e-6


class Moment(IntEnum):
    """Each is times the row's weight. They are in the order of _core/criterion/effects.pxd."""

    WEIGHT = 0
    Y = 1
    W = 2
    YW = 3
    WW = 4


def moments_of(y: Array, w: Array, weights: Array) -> Array:
    """Return a row of moments for each row."""
    return np.column_stack([weights, weights * y, weights * w, weights * y * w, weights * w * w])


def slopes(means: Array) -> Array:
    """Return the slope, by least squares, for each row of mean moments."""
    return _fit_lines(means)[0]


def explained_variances(means: Array) -> Array:
    """Return by how much a slope through the origin lowers the weighted mean square of y."""
    ridge = _RIDGE * means[:, Moment.WEIGHT]
    return np.square(means[:, Moment.YW]) / (means[:, Moment.WW] + ridge)


def influence_factors(means: Array) -> Array:
    """Return by how much each of the `slopes` changes with each of its means."""
    slope, y, w, variance = _fit_lines(means)
    intercept = y - slope * w
    factors = [w * intercept, -w, slope * w - intercept, np.ones(len(w)), -slope]
    return np.column_stack(factors) / (variance * means[:, Moment.WEIGHT])[:, None]


def _fit_lines(means: Array) -> tuple[Array, Array, Array, Array]:
    """Return the slopes, the means of y and of w, and the variances of w."""
    _, y, w, yw, ww = means.T / means[:, Moment.WEIGHT]
    variance = np.maximum(ww - w * w, 0) + _RIDGE
    return (yw - y * w) / variance, y, w, variance
