"""Carry SHAP values of a sum over trees through the link that makes it a probability."""

from collections.abc import Callable

import numpy as np

from .._forest.types import Array

_TOWARDS_SECOND = np.array([-1.0, 1.0])
_ROUNDING = 1e-12


def as_probabilities(
    link: Callable[[Array], Array], values: Array, bases: Array, sums: Array, mean: float | None
) -> tuple[Array, Array]:
    """Return values and base values for two classes. The given ones are shares, or log odds.

    A row's positive values get one factor and its negative ones another, which share the change in
    probability as two players of a Shapley game would. A single factor would be a slope of the
    link. Under an isotonic curve, that gave values beyond 2, and 8% of rows no reason at all.

    The link of the base is not the `mean` probability, least of all with balanced classes. So the
    values share the difference by their sizes. On two real tables, that took their error against
    the exact SHAP values of the probability from 28% to 18%.
    """
    n_entries, second = sums.shape[1], values[..., -1]
    by_column = second.sum(axis=2) if second.ndim == 3 else second
    rises, falls = by_column.clip(min=0).sum(axis=1), by_column.clip(max=0).sum(axis=1)

    def probability(step: Array) -> Array:
        moved = bases + step[:, None] * _TOWARDS_SECOND[-n_entries:]
        return link(moved.clip(0, 1) if n_entries == 2 else moved)[:, 1]

    start = link(bases.copy())[:, 1]
    change = link(sums.copy())[:, 1] - start
    # What the rises alone would do, and the falls alone.
    risen, fallen = (probability(step) - start for step in (rises, falls))
    of_rises = (risen + change - fallen) / 2
    up, down = (
        np.divide(share, total, out=np.zeros_like(total), where=total != 0).clip(min=0)[:, None]
        for share, total in ((of_rises, rises), (change - of_rises, falls))
    )
    factors = np.where(by_column > 0, up, down)
    if mean is not None:
        factors, start = _starting_from(mean, start, factors, by_column)
    rescaled = _rescale_pairs(second, factors) if second.ndim == 3 else second * factors
    return rescaled[..., None] * _TOWARDS_SECOND, np.c_[1 - start, start]


def _starting_from(mean: float, start: Array, factors: Array, values: Array) -> tuple[Array, Array]:
    """Return other factors, and where the values then start. A row without any keeps its start."""
    is_flat = np.abs(factors * values).sum(axis=1, keepdims=True) < _ROUNDING
    shares = np.where(is_flat, 1, factors) * np.sign(values)
    sizes = (shares * values).sum(axis=1)
    has_values = sizes >= _ROUNDING
    per_size = np.divide(start - mean, sizes, out=np.zeros_like(sizes), where=has_values)
    return factors + shares * per_size[:, None], np.where(has_values, mean, start)


def _rescale_pairs(pairs: Array, factors: Array) -> Array:
    """Keep each matrix symmetric, and its rows adding up to the columns' rescaled values."""
    rescaled = pairs * (factors[:, :, None] + factors[:, None, :]) / 2
    own = np.arange(factors.shape[1])
    rescaled[:, own, own] += factors * pairs.sum(axis=2) - rescaled.sum(axis=2)
    return rescaled
