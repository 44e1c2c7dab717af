"""How often rows share a leaf. Leaves are given as (trees, rows)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from ..._core.reduce.neighbours import count_shared_leaves, find_nearest
from ..threads import InterruptCheck, map_in_threads
from ..tree import Tree
from ..types import Array

#: For some rows: how many neighbours each has, and all those neighbours and their shared leaves.
_Neighbours: TypeAlias = tuple[Array, Array, Array]
_Finder: TypeAlias = Callable[[Array, InterruptCheck], _Neighbours]

_TASKS_PER_THREAD = 4
# Counting visits every row of a row's leaves. A search may beat that if those hold more rows than:
_LARGE_LEAF, _LARGE_LEAF_PER_NEIGHBOUR, _LARGE_LEAF_PER_ROW = 100, 2, 1 / 1000
# A search gives up once it has cost a few times what counting would. Sooner measured slower.
_COMPARISONS_PER_LEAF_ROW = 8.0


def shares_of_trees(
    trees: list[Tree], leaves: Array, others: Array, most: int | None, n_threads: int
) -> csr_array:
    """Return, for the leaves of two sets of rows, the share of trees in which each pair meets."""
    n_others = others.shape[1]
    most = min(most or n_others, n_others)
    sizes = [np.bincount(own, minlength=t.n_leaves) for t, own in zip(trees, others, strict=True)]

    def count(own: Array) -> csr_array:
        return _find_shares(_counter(others, sizes, most, n_threads), own, n_others, n_threads)

    if _mean_leaf_sizes(sizes, leaves).mean() <= max(
        _LARGE_LEAF, _LARGE_LEAF_PER_NEIGHBOUR * most, _LARGE_LEAF_PER_ROW * n_others
    ):
        return count(leaves)
    index = LeafIndex(others)
    # Rows that are alike, one after another, find the same parts of the index in the cache.
    order = index.rows if leaves is others else _alike_together(leaves)
    shares = _find_shares(index.finder(sizes, most), leaves[:, order], n_others, n_threads)
    is_found = np.diff(shares.indptr) > 0
    if not is_found.all():
        shares = csr_array(vstack([shares[is_found], count(leaves[:, order[~is_found]])], "csr"))
        order = np.r_[order[is_found], order[~is_found]]
    return shares[order.argsort()]


def _mean_leaf_sizes(sizes: list[Array], leaves: Array) -> Array:
    """Return for each row how many of the other rows its leaf holds, on average over the trees."""
    return np.divide(sum(size[own] for size, own in zip(sizes, leaves, strict=True)), len(sizes))


def _find_shares(find: _Finder, leaves: Array, n_others: int, n_threads: int) -> csr_array:
    n_trees, n_rows = leaves.shape
    chunks = np.array_split(leaves, min(_TASKS_PER_THREAD * n_threads, n_rows), axis=1)
    parts = map_in_threads(lambda check: lambda chunk: find(chunk, check), chunks, n_threads)
    lengths, columns, counts = map(np.concatenate, zip(*parts, strict=True))
    starts = np.r_[0, lengths].cumsum(dtype=np.int32 if len(columns) < 2**31 else np.int64)
    return csr_array((counts / n_trees, columns, starts), (n_rows, n_others))


def _counter(others: Array, sizes: list[Array], most: int, n_threads: int) -> _Finder:
    first_leaves = np.cumsum([0, *map(len, sizes[:-1])], dtype=np.int64)
    leaf_starts = np.concatenate([[0], *sizes]).cumsum(dtype=np.int64)
    members = np.concatenate(
        map_in_threads(lambda _: lambda own: own.argsort().astype("i4"), list(others), n_threads)
    )

    def count(leaves: Array, check_interrupt: InterruptCheck) -> _Neighbours:
        numbered = np.add(leaves.T, first_leaves, order="C")
        return count_shared_leaves(
            numbered, leaf_starts, members, others.shape[1], most, check_interrupt
        )

    return count


def _alike_together(leaves: Array) -> Array:
    """Return the rows in the order of their leaves. NumPy sorts narrow integers by radix."""
    return np.lexsort(leaves[::-1].astype(np.min_scalar_type(leaves.max()))).astype(np.int32)


class LeafIndex:
    """The arrays that _core/reduce/nearest.pxd searches."""

    bucket_rows = 8

    def __init__(self, leaves: Array) -> None:
        self.rows = _alike_together(leaves)
        self.leaves = np.ascontiguousarray(leaves[:, self.rows].T)
        starts = np.arange(0, len(self.rows), self.bucket_rows)
        n_nodes = 1 << (len(starts) - 1).bit_length()  # of the lowest level
        self.leaf_bits = np.zeros((2 * n_nodes, len(leaves)), np.uint32)
        self.first_rows = np.full(2 * n_nodes, len(self.rows), np.int32)
        buckets = slice(n_nodes, n_nodes + len(starts))
        self.leaf_bits[buckets] = np.bitwise_or.reduceat(1 << self.leaves.view("u4") % 32, starts)
        self.first_rows[buckets] = np.minimum.reduceat(self.rows, starts)
        while n_nodes := n_nodes // 2:
            for array, join in (self.leaf_bits, np.bitwise_or), (self.first_rows, np.minimum):
                children = array[2 * n_nodes : 4 * n_nodes]
                join(children[::2], children[1::2], out=array[n_nodes : 2 * n_nodes])

    def finder(self, sizes: list[Array], most: int) -> _Finder:
        """A row gets no neighbours if the bounds rule out too few, as they do for small leaves."""

        def find(leaves: Array, check_interrupt: InterruptCheck) -> _Neighbours:
            scores = np.empty((leaves.shape[1], most), np.int64)
            budgets = _COMPARISONS_PER_LEAF_ROW * _mean_leaf_sizes(sizes, leaves)
            find_nearest(self, np.ascontiguousarray(leaves.T), budgets, scores, check_interrupt)
            rows = np.iinfo(np.int32).max - scores.astype(np.int32)
            rising = rows.argsort(axis=1)
            rows, counts = (np.take_along_axis(a, rising, 1) for a in (rows, scores >> 32))
            return np.count_nonzero(counts, axis=1), rows[counts > 0], counts[counts > 0]

        return find
