"""Survival and cumulative hazard at given times, from the leaves that rows reach."""

import numpy as np

from ..._core.reduce.survival import add_steps
from ..samples import Samples
from ..types import Array
from .ensemble import Reduction


def mean_curves(
    samples: list[Samples], known_times: Array, times: Array, of_survival: bool
) -> Reduction:
    """Return the reduction to the mean of the leaves' Kaplan-Meier or Nelson-Aalen curves.

    `samples` are the trees', and rank the `known_times`. `times` may come in any order.
    """
    grid, column_of_asked = np.unique(times, return_inverse=True)
    column_of_time = grid.searchsorted(known_times).astype(np.int32)
    columns = slice(len(grid)) if np.array_equal(grid, times) else column_of_asked

    def reduce(leaves: Array) -> Array:
        curves = np.zeros((leaves.shape[1], len(grid) + 1))  # the last column takes later steps
        for of_tree, found in zip(samples, leaves, strict=True):
            add_steps(of_tree, found, column_of_time, of_survival, curves)
        curves.cumsum(axis=1, out=curves)
        curves /= (leaves >= 0).sum(axis=0)[:, None]
        if of_survival:
            np.subtract(1, curves, out=curves).clip(min=0, out=curves)
        return curves[:, columns]

    return reduce
