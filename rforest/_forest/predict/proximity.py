"""How often rows share a leaf."""

import numpy as np
import scipy.sparse

from ..._core.reduce.neighbours import count_meetings
from ..threads import map_in_threads
from ..tree import Tree
from ..types import Array

_TASKS_PER_THREAD = 4


def shares_of_trees(
    trees: list[Tree], leaves: Array, others: Array, most: int | None, n_threads: int
) -> scipy.sparse.csr_array:
    """Return, for the leaves of two sets of rows, the share of trees in which each pair meets."""
    firsts = np.cumsum([0, *(tree.n_leaves for tree in trees)], dtype=np.int64)
    n_rows, n_others = leaves.shape[1], others.shape[1]

    def list_members(tree: int) -> tuple[Array, Array]:
        sizes = np.bincount(others[tree], minlength=trees[tree].n_leaves)
        return sizes, others[tree].argsort().astype(np.int32)

    listed = map_in_threads(lambda _: list_members, range(len(trees)), n_threads)
    leaf_starts = np.concatenate([[0], *(sizes for sizes, _ in listed)]).cumsum(dtype=np.int64)
    members = np.concatenate([rows for _, rows in listed])
    most = min(most or n_others, n_others)

    parts = map_in_threads(
        lambda check_interrupt: (
            lambda chunk: count_meetings(
                np.add(chunk.T, firsts[:-1], order="C"),
                leaf_starts,
                members,
                n_others,
                most,
                check_interrupt,
            )
        ),
        np.array_split(leaves, min(_TASKS_PER_THREAD * n_threads, n_rows), axis=1),
        n_threads,
    )
    lengths, columns, counts = map(np.concatenate, zip(*parts, strict=True))
    starts = np.r_[0, lengths].cumsum(dtype=np.int32 if len(columns) < 2**31 else np.int64)
    return scipy.sparse.csr_array((counts / len(trees), columns, starts), (n_rows, n_others))
