"""Turn a forest's class shares into probabilities, by a curve for each class against the rest."""

from typing import TypedDict

import numpy as np
from scipy.special import expit, log_expit
from sklearn.calibration import _SigmoidCalibration
from sklearn.isotonic import IsotonicRegression

from ..._forest.targets import Targets, first_classes
from ..._forest.types import Array

# A sigmoid reads log((share + offset) / (1 - share + offset)). A large offset makes that linear in
# the share, as scikit-learn has it up to 1.9, and a small one the logit, as it has from 1.10.
_OFFSETS = (0.01, 0.1, 10.0)


class Calibration(TypedDict):
    """Plain values, so that it is stored as it is."""

    method: str
    aggregation: str  # of the shares that it was learnt from
    curves: list[Array]  # per class: slope, intercept and offset; or the knots' x and y


def learn_calibration(
    method: str, aggregation: str, shares: Array, targets: Targets, weights: Array | None
) -> Calibration:
    """Learn from the out-of-bag shares of the training rows; NaN where there are none."""
    weights = np.ones(len(shares)) if weights is None else weights
    known = ~np.isnan(shares[:, 0]) & (weights > 0)
    if not known.any():
        raise ValueError(
            "calibration is learnt from out-of-bag rows, but every tree drew every row. Grow more "
            "trees, or lower max_samples."
        )
    shares, labels, weights = shares[known], targets.values[known], weights[known]
    weights = weights / weights.mean()  # the priors below count rows
    fit_curve = _fit_sigmoid if method == "sigmoid" else _fit_isotonic
    curves = [
        fit_curve(*_merge_ties(shares[:, label], (labels == label).any(axis=1), weights))
        for label in range(shares.shape[1])
    ]
    return {"method": method, "aggregation": aggregation, "curves": curves}


def calibrate(calibration: Calibration, shares: Array, n_classes: tuple[int, ...]) -> Array:
    """Return probabilities, which sum to one for each output."""
    result = np.empty_like(shares)
    for label, curve in enumerate(calibration["curves"]):
        if calibration["method"] == "sigmoid":
            result[:, label] = expit(_log_odds(curve, shares[:, label]))
        else:
            result[:, label] = np.interp(shares[:, label], *curve)
    totals = np.add.reduceat(result, first_classes(n_classes), axis=1)
    return result / totals.repeat(n_classes, axis=1)


def _merge_ties(shares: Array, is_class: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Make one row of all that are alike. Deep trees leave only a few hundred."""
    distinct, indices = np.unique(shares, return_inverse=True)
    totals = np.bincount(2 * indices + is_class, weights)
    kept = np.flatnonzero(totals)
    return distinct[kept // 2], kept % 2, totals[kept]


def _fit_sigmoid(shares: Array, is_class: Array, weights: Array) -> Array:
    def fit(offset: float) -> Array:
        fitted = _SigmoidCalibration().fit(_stretch(shares, offset), is_class, weights)
        return np.array([-fitted.a_, -fitted.b_, offset])

    def log_likelihood(curve: Array) -> float:
        return float(weights @ log_expit(_log_odds(curve, shares) * (2 * is_class - 1)))

    return max(map(fit, _OFFSETS), key=log_likelihood)


def _stretch(shares: Array, offset: float) -> Array:
    return np.log((shares + offset) / (1 - shares + offset)) * (1 + offset)


def _log_odds(curve: Array, shares: Array) -> Array:
    slope, intercept, offset = curve
    return slope * _stretch(shares, offset) + intercept


def _fit_isotonic(shares: Array, is_class: Array, weights: Array) -> Array:
    # Platt's priors, which the sigmoid has too, keep a finite sample from claiming certainty.
    of_rest, of_class = np.bincount(is_class, weights, 2)
    softened = np.where(is_class, (of_class + 1) / (of_class + 2), 1 / (of_rest + 2))
    fitted = IsotonicRegression().fit(shares, softened, weights)
    return np.stack([fitted.X_thresholds_, fitted.y_thresholds_])
