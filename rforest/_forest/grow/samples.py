"""The leaf payload that keeps the targets of each leaf's rows."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.reduce import sample_lists
from ..samples import Samples, SampleTable
from ..targets import Targets
from ..tree import Tree
from ..types import MAX_DRAWS, Array


class _Index(NamedTuple):
    """A table of each output's distinct targets, and the rows in its order."""

    table: SampleTable
    rows: list[Array]
    entries: list[Array]  # of those rows

    @classmethod
    def of(cls, targets: Array, weights: Array | None) -> "_Index":
        rows, entries, firsts, n_entries = [], [], [], 0
        for column in targets.T:
            keys = [column] if weights is None else [weights, column]
            order = column.argsort(kind="stable") if weights is None else np.lexsort(keys)
            is_new = np.r_[True, np.diff([key[order] for key in keys]).any(axis=0)]
            rows.append(order.astype(np.int32))
            entries.append((n_entries - 1 + is_new.cumsum()).astype(np.uint32))
            firsts.append(order[is_new])
            n_entries += len(firsts[-1])
        values = [column[first] for column, first in zip(targets.T, firsts, strict=True)]
        own_weights = None if weights is None else weights[np.concatenate(firsts)]
        return cls(SampleTable(np.concatenate(values), own_weights), rows, entries)

    def samples(self, leaf_of_row: Array, counts: Array, n_leaves: int) -> Samples:
        sizes = np.bincount(leaf_of_row[counts != 0], minlength=n_leaves)
        ends = np.tile(sizes, len(self.rows)).cumsum(dtype=np.int64).reshape(-1, n_leaves)
        out = np.empty(ends[-1, -1], np.uint32), np.empty(ends[-1, -1], np.int64)
        for rows, entries, starts in zip(self.rows, self.entries, ends - sizes, strict=True):
            sample_lists.group_by_leaf(rows, entries, leaf_of_row, counts, starts, *out)
        return Samples(self.table, *sample_lists.encode(ends.ravel(), *out))


class LeafSamples:
    """Trees share one table if their weights are whole numbers, or such times `row_weights`."""

    def __init__(self, targets: Targets, row_weights: Array | None = None) -> None:
        self._targets, self._row_weights = targets.values, row_weights

    @cached_property
    def _unweighted(self) -> _Index:
        return _Index.of(self._targets, None)

    @cached_property
    def _weighted(self) -> _Index:
        return _Index.of(self._targets, self._row_weights)

    def filled(self, tree: Tree, leaf_of_row: Array, weights: Array) -> Tree:
        if (counts := _counts(weights, 1.0)) is not None:
            index = self._unweighted
        elif (
            self._row_weights is not None
            and (counts := _counts(weights, self._row_weights)) is not None
        ):
            index = self._weighted
        else:
            index, counts = _Index.of(self._targets, weights), (weights != 0).astype(np.int64)
        return replace(tree, samples=index.samples(leaf_of_row, counts, tree.n_leaves))


def _counts(weights: Array, units: Array | float) -> Array | None:
    """Return the whole numbers that give the weights when multiplied by `units`, if any do."""
    with np.errstate(all="ignore"):
        counts = np.where(weights != 0, (weights / units).round().clip(0, MAX_DRAWS), 0)
    return counts.astype(np.int64) if (counts * units == weights).all() else None
