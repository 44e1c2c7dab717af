"""Meinshausen's quantiles, and conformal intervals around the median.

An interval reaches out from the median by a multiple of the row's own spread on each side. Each
end has its own multiple, which leaves half of the misses beyond it among held-out rows.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._forest.grow.samples import LeafSamples
from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.settings import Criterion
from .._forest.stored import is_array, is_count, require
from .._forest.tree import Shape
from .._forest.types import Array
from .out_of_bag import Estimates, HeldOut, UnknownBagsError
from .reducers import Reducer
from .training_data import TrainingData

# The quantiles that give a row's centre and spread. Those further out depend on the number of
# trees, which is lower out of bag: with 20 trees, 0.05 and 0.95 covered up to 9 points too much.
_SPREAD_QUANTILES = np.array([0.1, 0.5, 0.9])
_MOST_ROWS = 10_000  # these fix any coverage to a standard error of 0.005

# Ties can leave a side, or a row, with no spread. So each side takes a share of the other's, and a
# share of the typical error. On four real tables these narrowed 90% intervals by about a tenth.
_SHARE_OF_OTHER_SIDE = 0.1
_SHARE_OF_TYPICAL_ERROR = 0.3
_SLACK = 1e-9  # rounding must not shut out rows that lie just on an end

NEGATIVE_WEIGHTS = "Negative weights give no distribution, and so no quantiles."


def leaf_samples(data: TrainingData) -> LeafSamples:
    """The payload from which quantiles are read."""
    require(data.weights is None or data.weights.min() >= 0, NEGATIVE_WEIGHTS)
    return LeafSamples(data.targets, data.weights)


@dataclass(frozen=True, eq=False)
class Quantiles(Reducer, name="quantiles"):
    """A row's value is the mean or the one quantile that is the default, or else the median."""

    parameters: ClassVar = ("default_quantiles",)
    learns_out_of_bag = True

    default_quantiles: ArrayLike = 0.5
    # These calibrate intervals.
    n_trees: int | None = None
    least_spreads: Array | None = None  # per output
    #: As (rows, outputs), rising: how many spreads each row lay above its median, or below it.
    multiples: Array | None = None
    #: Per output: 1 if no target was negative, -1 if none was positive, or else 0. Older models
    #: have None, and multiples without a sign, of which one serves both ends.
    signs: Array | None = None

    @property
    def name(self) -> str:
        return self.summed or "quantile"

    description = "quantiles"

    @property
    def summed(self) -> str | None:
        return "mean" if is_mean(self.default_quantiles) else None

    @property
    def _point(self) -> ArrayLike:
        return 0.5 if np.ndim(self.default_quantiles) else self.default_quantiles

    def reduction(self, ensemble: Ensemble) -> Reduction:
        return read_quantiles(ensemble, self._point)

    def running(self, ensemble: Ensemble) -> Reduction | None:
        if self.summed:
            return None
        return partial(ensemble.running_quantiles, quantile=float(np.asarray(self._point)))

    def learn(self, rows: HeldOut) -> Self:
        with suppress(UnknownBagsError):  # quantiles need no calibration
            sample = rows.sample(partial(read_quantiles, quantiles=_SPREAD_QUANTILES), _MOST_ROWS)
            if sample is not None and not np.isnan(sample.values).all():
                return replace(self._calibrated(sample), n_trees=len(rows.forest.trees))
        return self

    def _calibrated(self, sample: Estimates) -> Self:
        known = ~np.isnan(sample.values[:, 0, 0])
        weights = np.ones(len(known)) if sample.weights is None else sample.weights
        quantiles, weights = sample.values[known], (weights / weights.max())[known]
        targets = sample.targets.values[known]
        errors = targets - quantiles[:, :, 1]
        typical = [np.median(np.abs(e[e != 0])) if e.any() else 0.0 for e in errors.T]
        least_spreads = _SHARE_OF_TYPICAL_ERROR * np.array(typical)
        below, above = _spreads(quantiles, least_spreads)
        multiples = np.divide(
            errors, np.where(errors > 0, above, below), out=np.zeros_like(errors), where=errors != 0
        )
        periods = np.zeros(len(weights)) if sample.periods is None else sample.periods[known]
        evened = np.column_stack([_expected(output, weights, periods) for output in multiples.T])
        signs = np.sign(np.sign(targets.min(axis=0)) + np.sign(targets.max(axis=0)))
        return replace(self, least_spreads=least_spreads, multiples=evened, signs=signs)

    def intervals(self, ensemble: Ensemble, coverage: float) -> Reduction:
        """Return the reduction to the ends of intervals, as (rows, outputs, 2)."""
        multiples, least_spreads = self.multiples, self.least_spreads
        if multiples is None or least_spreads is None or self.n_trees != len(ensemble.trees):
            raise ValueError(
                "Intervals are calibrated on out-of-bag rows during fit, and these trees have no "
                "such calibration. Fit again, with bootstrap=True and rows that trees leave out. "
                "To add trees on other data, set warm_start=True in every fit. Or call calibrate "
                "with rows that the trees have not seen."
            )
        ends = _multiples_of_ends(multiples, coverage, has_two_tails=self.signs is not None)
        signs = np.zeros((1, 1)) if self.signs is None else self.signs[:, None]

        def reduce(leaves: Array) -> Array:
            quantiles = ensemble.quantiles(leaves, _SPREAD_QUANTILES)
            below, above = (side[..., None] for side in _spreads(quantiles, least_spreads))
            found = quantiles[:, :, 1:2] + ends * np.where(ends > 0, above, below)
            # An end stops at 0 if neither a held-out target nor this row's quantiles cross it.
            keeps_sign = (signs * quantiles >= 0).all(axis=-1, keepdims=True)
            return np.where(keeps_sign & (signs * found < 0), 0, found)

        return reduce

    def check_for(self, shape: Shape) -> None:
        spreads, multiples = self.least_spreads, self.multiples
        fault = "the intervals are malformed"
        if self.n_trees is spreads is multiples is None:
            return
        require(is_count(self.n_trees) and is_array(spreads, "f", shape.n_outputs), fault)
        require(is_array(multiples, "f", None, shape.n_outputs), fault)
        spreads, multiples = np.asarray(spreads), np.asarray(multiples)
        require((spreads >= 0).all() and (multiples[1:] >= multiples[:-1]).all(), fault)
        if self.signs is None:
            require((multiples >= 0).all(), fault)
        else:
            require(is_array(self.signs, "f", shape.n_outputs), fault)
            require(np.isin(self.signs, (-1, 0, 1)).all(), fault)


def is_mean(quantiles: ArrayLike) -> bool:
    return isinstance(quantiles, str) and quantiles == "mean"


def read_quantiles(ensemble: Ensemble, quantiles: ArrayLike) -> Reduction:
    """Return the reduction to (rows, outputs), and then quantiles if they come as a list."""
    if is_mean(quantiles):
        if ensemble.trees[0].criterion is Criterion.ABSOLUTE_ERROR:
            raise ValueError("With criterion='absolute_error', leaves hold medians, and no mean.")
        return ensemble.reduction("mean")
    checked = check_quantiles(quantiles, "quantiles")
    kept = slice(None) if np.ndim(quantiles) else 0
    return lambda leaves: ensemble.quantiles(leaves, checked)[:, :, kept]


def check_quantiles(quantiles: ArrayLike, name: str) -> Array:
    values = np.atleast_1d(quantiles)
    is_list = values.ndim == 1 and len(values) > 0 and values.dtype.kind in "fiu"
    if not (is_list and ((values >= 0) & (values <= 1)).all()):
        raise ValueError(
            f'{name} must be "mean", or one or more numbers in [0, 1], got {quantiles!r}.'
        )
    return values.astype(np.float64)


def _multiples_of_ends(multiples: Array, coverage: float, has_two_tails: bool) -> Array:
    """Return them as (outputs, 2). A new row is as likely to take any rank among the old ones."""
    n_rows, n_tails = len(multiples), 1 + has_two_tails
    n_outside = (n_rows + 1 - math.ceil((n_rows + 1) * coverage * (1 - _SLACK))) // n_tails
    if n_outside < 1:
        most = math.floor(1e4 * (n_rows + 1 - n_tails) / (n_rows + 1)) / 1e4
        raise ValueError(
            f"coverage={coverage} is more than {n_rows:,} held-out rows can vouch for. Ask for at "
            f"most {most}."
        )
    high = multiples[-n_outside]
    ends = np.column_stack([multiples[n_outside - 1] if has_two_tails else -high, high])
    return ends * (1 + _SLACK * np.sign(ends) * [-1, 1])


def _expected(values: Array, weights: Array, periods: Array) -> Array:
    """Return a rising sample of what new rows will give, of the same effective size.

    A few periods show less than the next may bring. So each quantile moves outward by its standard
    error over the periods, without which 90% intervals held 85 to 89% of five real tables.
    """
    size = int(weights.sum() ** 2 / np.square(weights).sum() * (1 + _SLACK))
    levels = (np.arange(size) + 0.5) / size
    pooled = _weighted_quantiles(values, weights, levels)
    if not np.ptp(periods):
        return pooled
    masks = (periods == period for period in np.unique(periods))
    each = [_weighted_quantiles(values[own], weights[own], levels) for own in masks]
    errors = np.std(each, axis=0, ddof=1) / math.sqrt(len(each))
    return np.sort(pooled + np.sign(levels - 0.5) * errors)


def _weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    order = values.argsort(kind="stable")
    cdf = weights[order].cumsum()
    return values[order[cdf.searchsorted(levels * cdf[-1])]]


def _spreads(quantiles: Array, least_spreads: Array) -> tuple[Array, Array]:
    below, above = np.moveaxis(np.diff(quantiles), -1, 0)
    shift = _SHARE_OF_OTHER_SIDE * (above - below)
    return below + shift + least_spreads, above - shift + least_spreads
