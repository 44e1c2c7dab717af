"""Carry SHAP values of a sum over trees through the link that makes it a probability."""

from collections.abc import Callable

import numpy as np

from .._forest.types import Array

_TOWARDS_SECOND = np.array([-1.0, 1.0])


def as_probabilities(
    link: Callable[[Array], Array], values: Array, bases: Array, sums: Array
) -> tuple[Array, Array]:
    """Return values and base values for two classes. The given ones are shares, or log odds.

    A row's positive values get one factor and its negative ones another, which share the change in
    probability as two players of a Shapley game would. A single factor would be a slope of the
    link. Under an isotonic curve, that gave values beyond 2, and 8% of rows no reason at all.
    """
    n_entries, second = sums.shape[1], values[..., -1]
    by_column = second.sum(axis=2) if second.ndim == 3 else second
    rises, falls = by_column.clip(min=0).sum(axis=1), by_column.clip(max=0).sum(axis=1)

    def probability(step: Array) -> Array:
        moved = bases + step[:, None] * _TOWARDS_SECOND[-n_entries:]
        return link(moved.clip(0, 1) if n_entries == 2 else moved)[:, 1]

    base_values = link(bases.copy())
    change = link(sums.copy())[:, 1] - base_values[:, 1]
    # What the rises alone would do, and the falls alone.
    risen, fallen = (probability(step) - base_values[:, 1] for step in (rises, falls))
    of_rises = (risen + change - fallen) / 2
    up, down = (
        np.divide(share, total, out=np.zeros_like(total), where=total != 0).clip(min=0)[:, None]
        for share, total in ((of_rises, rises), (change - of_rises, falls))
    )
    factors = np.where(by_column > 0, up, down)
    rescaled = _rescale_pairs(second, factors) if second.ndim == 3 else second * factors
    return rescaled[..., None] * _TOWARDS_SECOND, base_values


def _rescale_pairs(pairs: Array, factors: Array) -> Array:
    """Keep each matrix symmetric, and its rows adding up to the columns' rescaled values."""
    rescaled = pairs * (factors[:, :, None] + factors[:, None, :]) / 2
    own = np.arange(factors.shape[1])
    rescaled[:, own, own] += factors * pairs.sum(axis=2) - rescaled.sum(axis=2)
    return rescaled
