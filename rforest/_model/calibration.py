"""Turn class shares into probabilities by a curve for each class, and log odds by a line."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit, xlogy
from sklearn.isotonic import IsotonicRegression

from .._forest.sampling import with_mean_one
from .._forest.stored import is_array, is_rising, require
from .._forest.targets import first_classes
from .._forest.tree import Shape
from .._forest.types import Array
from .out_of_bag import Estimates
from .reducers import Aggregation

# A sigmoid reads log((share + offset) / (1 - share + offset)). A large offset makes that linear in
# the share, as scikit-learn has it up to 1.9, and a small one the logit, as it has from 1.10.
_OFFSETS = (0.01, 0.1, 10.0)
_NEWTON_STEPS, _TOLERANCE = 50, 1e-12


@dataclass(frozen=True, eq=False)
class Calibrated(Aggregation, name="calibrated"):
    learns_out_of_bag = True

    method: str = "sigmoid"
    # These are learnt.
    learnt_for: str = ""  # the aggregation
    n_classes: tuple[int, ...] = ()
    #: Per class: slope, intercept and offset; or the knots' x and y.
    curves: list[Array] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"calibrated {self.aggregation}"

    def learnt_from(self, estimates: Estimates, may_use: Array | bool = True) -> Self:
        shares, weights, targets = estimates.values, estimates.weights, estimates.targets
        weights = np.ones(len(shares)) if weights is None else weights
        known = estimates.known & may_use
        if not known.any():
            raise ValueError(
                "calibration is learnt from out-of-bag rows, but every tree drew every row. Set "
                "bootstrap=True, grow more trees, or lower max_samples."
            )
        shares, labels, weights = shares[known], targets.values[known], weights[known]
        weights = with_mean_one(weights)  # the priors below count rows
        fit_curve = _fit_sigmoid if self.method == "sigmoid" else _fit_isotonic
        curves = [
            fit_curve(*_merge_ties(shares[:, label], (labels == label).any(axis=1), weights))
            for label in range(shares.shape[1])
        ]
        return replace(
            self, learnt_for=self.aggregation, n_classes=targets.n_classes, curves=curves
        ).with_mean_of(estimates)

    def link(self, values: Array) -> Array:
        """Return probabilities, which sum to one for each output."""
        if self.learnt_for != self.aggregation:
            raise ValueError(
                f"The calibration was learnt for aggregation={self.learnt_for!r}. Set that back, "
                "or fit again."
            )
        result = np.empty_like(values)
        for label, curve in enumerate(self.curves):
            if self.method == "sigmoid":
                result[:, label] = expit(_log_odds(curve, values[:, label]))
            else:
                result[:, label] = np.interp(values[:, label], *curve)
        totals = np.add.reduceat(result, first_classes(self.n_classes), axis=1)
        return result / totals.repeat(self.n_classes, axis=1)

    def link_for_training_rows(self, estimates: Estimates) -> Callable[[Array], Array]:
        """Give each row an isotonic curve from the other folds.

        On 500 rows of 8 classes, the log loss read 0.11 too low without. A sigmoid's read true.
        """
        self.link(estimates.values[:0])
        if self.method == "sigmoid" or self.is_recalibrated:
            return self.link
        folds = estimates.stratified_folds()
        if not np.ptp(folds[estimates.known]):
            return self.link
        of_others = {fold: self.learnt_from(estimates, folds != fold) for fold in np.unique(folds)}

        def link_by_fold(values: Array) -> Array:
            result = np.empty_like(values)
            for fold, reducer in of_others.items():
                result[folds == fold] = reducer.link(values[folds == fold])
            return result

        return link_by_fold

    def check_for(self, shape: Shape) -> None:
        require(self.method in ("sigmoid", "isotonic"), "the calibration's method does not exist")
        require(self.learnt_for in ("mean", "vote"), "the calibration is for no aggregation")
        require(self.n_classes == shape.n_classes, "the calibration is for other classes")
        require(len(self.curves) == shape.n_values, "a class has no calibration curve")
        for curve in self.curves:
            if self.method == "sigmoid":
                is_sound = is_array(curve, "f", 3) and np.isfinite(curve).all() and curve[2] > 0
            else:
                is_sound = is_array(curve, "f", 2, None) and is_rising(curve[0])
                is_sound = is_sound and ((curve[1] > 0) & (curve[1] <= 1)).all()
            require(is_sound, "a calibration curve is malformed")


def _merge_ties(shares: Array, is_class: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Make one row of all that are alike. Deep trees leave only a few hundred."""
    distinct, indices = np.unique(shares, return_inverse=True)
    totals = np.bincount(2 * indices + is_class, weights)
    kept = np.flatnonzero(totals)
    return distinct[kept // 2], kept % 2, totals[kept]


def _soften(is_class: Array, weights: Array) -> Array:
    """Platt's priors keep a finite sample from claiming certainty."""
    of_rest, of_class = np.bincount(is_class, weights, 2)
    return np.where(is_class, (of_class + 1) / (of_class + 2), 1 / (of_rest + 2))


def sigmoid_probabilities(shares: Array, is_class: Array, weights: Array) -> Array:
    """Calibrate the out-of-bag shares of one of two classes. The weights have a mean of 1."""
    return expit(_log_odds(_fit_sigmoid(shares, is_class, weights), shares))


def fit_scaling(estimates: Estimates) -> tuple[float, Array]:
    """Return one slope and an intercept for each margin, which make log odds fit the classes.

    For two classes this is Platt's scaling, and for more it is temperature scaling with biases.
    """
    known, (n_classes,) = estimates.known, estimates.targets.n_classes
    margins, labels = estimates.values[known], estimates.targets.codes[known, 0]
    weights = np.ones(len(labels)) if estimates.weights is None else estimates.weights[known]
    weights = weights / weights.sum()
    doubts = 1 / (np.bincount(labels, weights) * len(labels) + 2)[labels, None]  # Platt's priors
    targets = np.where(labels[:, None] == range(n_classes), 1 - doubts, doubts / (n_classes - 1))
    centres = np.average(margins, 0, weights)
    # The first of two classes has a margin of 0.
    centred = np.pad(margins - centres, [(0, 0), (n_classes - len(centres), 0)])

    def loss_and_gradient(line: Array) -> tuple[float, Array]:
        logs = log_softmax(line[0] * centred + line[1:], axis=1)
        excess = weights[:, None] * (np.exp(logs) - targets)
        loss = -(weights[:, None] * targets * logs).sum()
        return loss, np.r_[(excess * centred).sum(), excess.sum(axis=0)]

    start, bounds = np.r_[1, np.zeros(n_classes)], [(0, None)] + [(None, None)] * n_classes
    line = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=_TOLERANCE).x
    intercepts = np.diff(line[1:]) if n_classes == 2 else line[1:]
    return float(line[0]), intercepts - line[0] * centres


def _fit_sigmoid(shares: Array, is_class: Array, weights: Array) -> Array:
    targets, weights = _soften(is_class, weights), weights / weights.sum()
    curves = [
        np.append(_fit_rising_logistic(_stretch(shares, offset), targets, weights), offset)
        for offset in _OFFSETS
    ]
    return min(curves, key=lambda curve: _log_loss(_log_odds(curve, shares), is_class, weights))


def _fit_rising_logistic(x: Array, targets: Array, weights: Array) -> Array:
    """Return the slope and the intercept, by Newton's method. The weights add up to 1.

    Leaving a row out tilts its estimate against its own class, so where the forest has found
    little, the best slope can be negative. It would reverse the forest's order on new rows.
    """
    centre, mean = (weights * x).sum(), (weights * targets).sum()
    x, best = x - centre, np.array([0.0, logit(mean)])
    if (weights * x * (targets - mean)).sum() <= _TOLERANCE:
        return best  # the loss is convex, and does not fall as the slope rises from 0

    def loss_at(line: Array) -> float:
        return _log_loss(line[0] * x + line[1], targets, weights)

    loss = loss_at(best)
    for _ in range(_NEWTON_STEPS):
        fitted = expit(best[0] * x + best[1])
        step = _fit_line(x, weights * (targets - fitted), weights * fitted * (1 - fitted))
        while (lower := loss_at(best + step)) > loss + _TOLERANCE:
            step /= 2
        best, gain, loss = best + step, loss - lower, lower
        if gain <= _TOLERANCE:
            break
    return np.array([best[0], best[1] - best[0] * centre])


# BLAS and NumPy's logarithm round differently from one processor to the next, so these avoid them.


def _fit_line(x: Array, weighted_y: Array, weights: Array) -> Array:
    """Return the slope and the intercept, by least squares."""
    centre = (weights * x).sum() / weights.sum()
    spread = (weights * (x - centre) ** 2).sum()
    slope = (weighted_y * (x - centre)).sum() / spread if spread > 0 else 0.0
    return np.array([slope, weighted_y.sum() / weights.sum() - slope * centre])


def _log_loss(log_odds: Array, targets: Array, weights: Array) -> float:
    return -float((weights * (log_expit(log_odds) - (1 - targets) * log_odds)).sum())


def _stretch(shares: Array, offset: float) -> Array:
    return xlogy(1 + offset, (shares + offset) / (1 - shares + offset))


def _log_odds(curve: Array, shares: Array) -> Array:
    slope, intercept, offset = curve
    return slope * _stretch(shares, offset) + intercept


def _fit_isotonic(shares: Array, is_class: Array, weights: Array) -> Array:
    fitted = IsotonicRegression().fit(shares, _soften(is_class, weights), weights)
    return np.stack([fitted.X_thresholds_, fitted.y_thresholds_])
