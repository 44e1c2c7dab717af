"""Find each tree's crown: the splits that many rows pass (see rowsets.pxd)."""
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from ..tree.nodes cimport KIND_BITS, KIND_MASK, feature_bits, feature_of, infinite_key, offset_of
from .rowsets cimport MAX_EXITS, RowSet, Step, gray_code
from ..base.runtime cimport address

STEP = np.dtype(
    [("beyond", "u4"), ("present", "u4"), ("first", "u2"), ("middle", "u2"), ("end", "u2")],
    align=True,
)
N_EXITS = MAX_EXITS

# A split that a smaller share of the rows passes is cheaper to walk.
cdef double LEAST_SHARE = 1.0 / 300


cdef struct CrownSplit:
    uint32_t node
    int32_t depth
    int32_t first
    int32_t middle
    int32_t end


cdef struct Trimming:
    const uint32_t* nodes
    int feature_bits
    const int64_t* n_rows  # per node
    double least_rows
    CrownSplit splits[MAX_EXITS]
    int32_t n_splits
    int32_t* exits
    int64_t rows_passing  # summed over the crown's splits
    int64_t rows_left  # that leave the crown above their leaf


cdef int64_t count_rows(
    const uint32_t* nodes, Py_ssize_t n_nodes, int n_bits, const uint32_t* leaf_rows,
    int64_t* n_rows,
) noexcept nogil:
    """Fill in each node's rows, and return their sum over the splits."""
    cdef Py_ssize_t node, offset, leaf = n_nodes // 2
    cdef int64_t below, is_split, total = 0
    for node in range(n_nodes - 1, -1, -1):
        offset = offset_of(nodes[2 * node + 1], n_bits)
        is_split = -<int64_t>(offset != 0)
        below = (n_rows[node + offset] + n_rows[node + offset + 1]) & is_split
        n_rows[node] = below + (leaf_rows[max(leaf, 0)] & ~is_split)
        total += below
        leaf -= is_split + 1
    return total


cdef int32_t trim(Trimming* tree, Py_ssize_t node, int32_t depth, int32_t first) noexcept nogil:
    """Number the exits below `node` from `first` on. Return the next number; -1 for too many."""
    cdef uint32_t key = tree.nodes[2 * node], link = tree.nodes[2 * node + 1]
    if not link or link & KIND_MASK or tree.n_rows[node] < tree.least_rows:
        tree.exits[gray_code(first)] = ~node if link else key - infinite_key(&key)
        tree.rows_left += tree.n_rows[node] if link else 0
        return first + 1
    if tree.n_splits == MAX_EXITS - 1:
        return -1
    cdef CrownSplit* split = tree.splits + tree.n_splits
    cdef Py_ssize_t left = node + offset_of(link, tree.feature_bits)
    tree.n_splits += 1
    tree.rows_passing += tree.n_rows[node]
    split.node = node
    split.depth = depth
    split.first = first
    split.middle = trim(tree, left, depth + 1, first)
    split.end = -1 if split.middle < 0 else trim(tree, left + 1, depth + 1, split.middle)
    return split.end


cdef void trim_to_fit(Trimming* tree) noexcept nogil:
    tree.least_rows = max(tree.n_rows[0], 1) * LEAST_SHARE
    while True:
        tree.n_splits = tree.rows_passing = tree.rows_left = 0
        if trim(tree, 0, 0, 0) > 0:
            return
        tree.least_rows *= 1.25


cdef void write_steps(const Trimming* tree, Step* steps, uint64_t* tests) noexcept nogil:
    """List the splits level by level, so that none has to wait for the one before it."""
    cdef int32_t starts[MAX_EXITS + 1]
    cdef int32_t i, at
    cdef const CrownSplit* split
    cdef uint32_t link
    memset(starts, 0, sizeof(starts))
    for i in range(tree.n_splits):
        starts[tree.splits[i].depth + 1] += 1
    for i in range(tree.n_splits):
        starts[i + 1] += starts[i]
    for i in range(tree.n_splits):
        split = tree.splits + i
        link = tree.nodes[2 * split.node + 1]
        at = starts[split.depth]
        starts[split.depth] += 1
        tests[at] = <uint64_t>feature_of(link, tree.feature_bits) << 32 | tree.nodes[2 * split.node]
        steps[at] = Step(
            0, link >> (KIND_BITS + tree.feature_bits) & 1,
            split.first * sizeof(RowSet), split.middle * sizeof(RowSet), split.end * sizeof(RowSet),
        )


def trim_trees(list trees, steps, tests, int32_t[:, ::1] exits):
    """Fill in each tree's exits, and its splits as steps and as a feature above a key.

    A step's `present` only tells whether missing values go right. Return where each tree's splits
    start, and three sums of the trees' means per training row: the steps inside the crown, the
    steps below it, and the walks that go on below it.
    """
    cdef Step* all_steps = <Step*>address(steps)
    cdef uint64_t* all_tests = <uint64_t*>address(tests)
    cdef int64_t[::1] n_rows = np.zeros(max(len(tree.nodes) for tree in trees) + 1, np.int64)
    cdef const uint32_t* leaf_rows
    cdef Py_ssize_t t, n_nodes, start = 0
    cdef double n_all, all_passing, inside = 0, below = 0, walks = 0
    cdef Trimming crown
    cdef int n_bits = feature_bits(trees[0].shape.n_features)
    crown.feature_bits = n_bits
    crown.n_rows = &n_rows[0]
    starts = [0]
    for t, tree in enumerate(trees):
        counts = tree.leaf_rows.astype(np.uint32)
        leaf_rows = <const uint32_t*>address(counts)
        n_nodes = len(tree.nodes)
        crown.nodes = <const uint32_t*>address(tree.nodes)
        crown.exits = &exits[t, 0]
        with nogil:
            all_passing = count_rows(crown.nodes, n_nodes, n_bits, leaf_rows, &n_rows[0])
            trim_to_fit(&crown)
            write_steps(&crown, all_steps + start, all_tests + start)
        start += crown.n_splits
        starts.append(start)
        n_all = max(n_rows[0], 1)
        inside += crown.rows_passing / n_all
        below += (all_passing - crown.rows_passing) / n_all
        walks += crown.rows_left / n_all
    return starts, inside, below, walks
