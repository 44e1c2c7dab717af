"""The nodes that rows pass on their way to a leaf."""

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from ..._core.tree.topology import write_paths
from ..tree import Tree
from ..types import Array


def decision_paths(
    trees: list[Tree], leaf_ids: Array, csr: type[csr_array] | type[csr_matrix]
) -> tuple[csr_array | csr_matrix, Array]:
    """Return which nodes each row passes, and where each tree's nodes start among the columns."""
    routes = [tree.routes for tree in trees]
    lengths = np.full(leaf_ids.shape[1], len(trees), np.int64)
    for (_, node_depths), ids in zip(routes, leaf_ids, strict=True):
        lengths += node_depths[ids]
    row_starts = np.cumsum(np.concatenate([[0], lengths]))
    tree_starts = np.cumsum([0, *(tree.n_nodes for tree in trees)])

    index_type = np.int32 if max(row_starts[-1], tree_starts[-1]) < 2**31 else np.int64
    columns = np.empty(row_starts[-1], index_type)
    ends = row_starts[:-1].copy()
    for (parents, node_depths), ids, start in zip(routes, leaf_ids, tree_starts, strict=False):
        write_paths(ids.astype(np.int32), parents, node_depths, start, ends, columns)
    parts = np.ones(len(columns), np.intp), columns, row_starts.astype(index_type)
    return csr(parts, shape=(len(lengths), tree_starts[-1])), tree_starts
