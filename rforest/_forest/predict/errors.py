"""Standard errors of a forest of honest trees, by the bootstrap of little bags.

The trees of a block (see `Draw`) are two small forests on the two halves of the rows. Those are
independent, so half their difference varies as much as their mean does from one data set to the
next. Part of that is the noise of having few trees, which shows within each half, and is taken off.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import gammainc, gammaincinv

from ..._core.data.draws import TREES_PER_BLOCK
from ..._core.reduce.halves import HalfComparer
from ..sampling import Bag
from ..tree import Tree
from ..types import Array

FEWEST_TREES = 4 * TREES_PER_BLOCK
_TREES_PER_HALF = TREES_PER_BLOCK // 2
_LEAST_CHANCE = 1e-200
_ROOM_FOR_FACTORS = 2.0**-400


class StandardErrors:
    def __init__(self, trees: list[Tree], bags: Sequence[Bag]) -> None:
        if not all(sampling and sampling.growing_share for sampling, _ in bags):
            raise ValueError("Standard errors need honest trees. Fit with honest=True.")
        if len({sampling and sampling.fingerprint for sampling, _ in bags}) > 1:
            raise ValueError(
                "Standard errors need trees of one training set, but a warm start gave this "
                "forest other data. Fit on all rows at once."
            )
        blocks = _whole_blocks(bags)
        if blocks.size < FEWEST_TREES:
            raise ValueError(
                f"Standard errors need at least {FEWEST_TREES} trees, in the whole blocks of "
                f"{TREES_PER_BLOCK} in which they were grown. Raise n_estimators; 1,000 is good."
            )
        self._comparer, self._n_blocks = HalfComparer(trees, blocks), len(blocks)
        self._scale = trees[0].scale * _ROOM_FOR_FACTORS  # keeps squares finite, and above 0

    def of_means(self, leaves: Array, factors: Array, first: int) -> Array:
        """Return the error of each row's mean values, from the `first` on, times its `factors`."""
        leaves, n_blocks = np.ascontiguousarray(leaves), self._n_blocks
        if leaves.min() < 0:
            raise ValueError("Standard errors need every tree, so there are none out of bag.")
        factors = np.ascontiguousarray(factors * self._scale)
        between, within = self._comparer.compare(leaves, factors, first)
        noise = within / (n_blocks * 2 * (_TREES_PER_HALF - 1) * TREES_PER_BLOCK)
        variance = _expected_excess(between / 4, noise, n_blocks)
        # The whole forest has some noise left.
        return np.sqrt(variance + noise / n_blocks) / self._scale


def _whole_blocks(bags: Sequence[Bag]) -> Array:
    """Return the numbers of the trees, as (blocks, halves, trees). Users may have removed some."""
    blocks: dict[int, dict[int, int]] = defaultdict(dict)
    for tree, (_, seed) in enumerate(bags):
        block, place = divmod(seed or 0, TREES_PER_BLOCK)
        blocks[block][place] = tree
    places = np.arange(TREES_PER_BLOCK).reshape(-1, 2).T.tolist()
    whole = (own for own in blocks.values() if len(own) == TREES_PER_BLOCK)
    return np.array([[[own[p] for p in half] for half in places] for own in whole], np.int32)


def _expected_excess(squares: Array, noise: Array, n: int) -> Array:
    """Return by how much a variance exceeds the noise, given the sum of n squared draws.

    Subtracting could give a negative number. This is the posterior mean, under Jeffreys' prior for
    the variance cut off below the noise, so it is positive.
    """
    squares = np.maximum(squares, 2 * gammaincinv(n / 2, _LEAST_CHANCE) * noise)
    limit = np.divide(squares, 2 * noise, out=np.full(len(noise), np.inf), where=noise > 0)
    total = squares / (n - 2) * gammainc(n / 2 - 1, limit) / gammainc(n / 2, limit)
    return np.maximum(total - noise, 0)
