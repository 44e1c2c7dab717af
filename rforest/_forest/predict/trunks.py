"""The trunks of a forest's trees, arranged to take many rows at once.

_core/predict/rowsets.pxd describes them. They are never stored: a model finds them when it has
predicted enough rows to repay that, and larger ones when it has predicted more.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._core.predict.trunks import lay_out_index, sort_by_feature, trim_trees
from ..tree import Tree
from ..types import Array

# Costs, in steps of one row down a tree. For each row:
_PER_TREE, _PER_SPLIT, _PER_FEATURE, _PER_RANK_BIT = 0.7, 1 / 300, 0.7, 0.12
# And once, to find the trunks:
_TO_START, _TO_COUNT_A_NODE, _TO_ADD_A_SPLIT = 200_000, 2, 40

_GROWTH = 4  # of the rows predicted, from one size of trunks to the next
_MOST_SETS = 1 << 16


@dataclass(frozen=True, eq=False)
class Trunks:
    splits: Array
    split_starts: Array
    exits: Array
    features: Array
    keys: Array
    n_sets: int
    has_low_digits: bool


def find_trunks(trees: list[Tree], least_share: float) -> Trunks | None:
    """Return None where walking is faster, as for few trees on many features."""
    splits, starts, exits, tested, items, steps_saved = trim_trees(trees, least_share)
    if not len(splits):
        return None
    counts = np.bincount(tested).astype(np.int64)
    cost = _PER_TREE * len(trees) + _PER_SPLIT * len(splits)
    cost += _PER_FEATURE * np.count_nonzero(counts)
    if cost >= steps_saved:
        return None
    items = sort_by_feature(tested, items, counts.cumsum() - counts)
    features, keys, n_sets = lay_out_index(items, counts, splits)
    cost += _PER_RANK_BIT * (features["low_bits"] + features["high_bits"]).sum()
    if cost >= steps_saved or n_sets > _MOST_SETS:
        return None
    return Trunks(splits, starts, exits, features, keys, n_sets, bool(features["low_bits"].any()))


class GrowingTrunks:
    """The trunks that the rows predicted so far would have paid for."""

    def __init__(self, trees: list[Tree]) -> None:
        self.current: Trunks | None = None
        self._trees = trees
        self._n_rows = 0
        n_nodes = trees[0].n_nodes
        cost = _TO_START / len(trees) + _TO_COUNT_A_NODE * n_nodes
        self._next_size = math.inf if trees[0].is_wide else 2 * cost / math.log2(n_nodes + 1)

    def expect_rows(self, n_rows: int) -> None:
        self._n_rows += n_rows
        if self._n_rows >= self._next_size:
            least_share = max(_TO_ADD_A_SPLIT / self._n_rows, _PER_SPLIT)
            self._next_size = _GROWTH * self._n_rows if least_share > _PER_SPLIT else math.inf
            self.current = find_trunks(self._trees, least_share)
