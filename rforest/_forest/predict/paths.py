"""The nodes that rows pass on their way to a leaf."""

from itertools import accumulate

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from ..._core.tree.topology import count_paths, write_paths
from ..tree import Tree
from ..types import Array


def decision_paths(
    trees: list[Tree], leaf_ids: Array, csr: type[csr_array] | type[csr_matrix]
) -> tuple[csr_array | csr_matrix, Array]:
    """Return which nodes each row passes, and where each tree's nodes start among the columns."""
    row_starts = np.zeros(leaf_ids.shape[1] + 1, np.int64)
    for tree, ids in zip(trees, leaf_ids, strict=True):
        count_paths(ids, tree.routes[1], row_starts[1:])
    row_starts.cumsum(out=row_starts)
    tree_starts = [0, *accumulate(tree.n_nodes for tree in trees)]

    index_type = np.int32 if max(row_starts[-1], tree_starts[-1]) < 2**31 else np.int64
    columns, ends = np.empty(row_starts[-1], index_type), row_starts[1:].copy()
    for t in reversed(range(len(trees))):
        write_paths(leaf_ids[t], *trees[t].routes, tree_starts[t], ends, columns)
    parts = np.ones(len(columns), np.intp), columns, row_starts.astype(index_type)
    return csr(parts, shape=(len(ends), tree_starts[-1])), np.array(tree_starts)
