"""The nodes that rows pass on their way to a leaf."""

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from ..._core.predict.paths import trace_paths
from ..tree import Tree
from ..types import Array


def decision_paths(
    trees: list[Tree], leaf_ids: Array, csr: type[csr_array] | type[csr_matrix]
) -> tuple[csr_array | csr_matrix, Array]:
    """Return which nodes each row passes, and where each tree's nodes start among the columns."""
    nodes, row_starts, tree_starts = trace_paths(trees, leaf_ids)
    parts = np.ones(len(nodes), np.intp), nodes, row_starts
    return csr(parts, shape=(leaf_ids.shape[1], int(tree_starts[-1]))), tree_starts
