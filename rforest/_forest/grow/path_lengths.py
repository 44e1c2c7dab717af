"""The leaf payload of isolation trees (Liu, Ting and Zhou, 2008)."""

from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from ..._core.tree.topology import depths
from ..tree import Tree
from ..types import Array


def expected_path_lengths(n_rows: Array) -> Array:
    """Return how many random splits it takes, on average, to isolate one among so many rows."""
    n = np.maximum(n_rows, 2.0, dtype=np.float64)
    harmonic = xlogy(1, n - 1) + np.euler_gamma  # NumPy's log rounds differently with AVX-512
    return np.where(n_rows > 2, 2 * (harmonic - (n - 1) / n), n_rows == 2)


_FOR_SMALL_LEAVES = expected_path_lengths(np.arange(256))


class PathLengths:
    """A leaf's value is its depth, plus the splits that its rows would still have needed."""

    def filled(self, tree: Tree, leaf_of_row: Array, weights: Array) -> Tree:
        lefts, n_rows = tree.branches()["left"], tree.leaf_rows
        is_small = n_rows.dtype == np.uint8
        splits_needed = (
            _FOR_SMALL_LEAVES.take(n_rows) if is_small else expected_path_lengths(n_rows)
        )
        lengths = depths(lefts)[lefts == 0] + splits_needed
        return replace(tree, leaf_values=lengths, leaf_impurities=np.empty(0))
