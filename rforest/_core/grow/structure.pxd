"""From linked splits to a tree's nodes, in the order in which they are stored."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from ..base.runtime cimport scratch
from ..criterion.describe cimport Range
from ..split.candidates cimport Span
from ..split.splitter cimport Split
from .growth cimport Growth, divide_range


cdef struct GrownNode:
    Span span
    int32_t split  # its number, or 0 for a leaf


cdef struct Structure:
    Split* splits  # by number
    int32_t* order  # the splits' numbers. The children of entry i are nodes 2i + 1 and 2i + 2.
    Py_ssize_t n_splits
    GrownNode* nodes
    Range* ranges  # per node, under monotonic constraints; otherwise NULL

    # Scratch.
    int32_t* stack
    double* profits  # by number


cdef inline int allocate_structure(
    Structure* tree, list memory, Py_ssize_t n_rows, bint is_monotonic
) except -1:
    tree.splits = <Split*>scratch(memory, n_rows, sizeof(Split))
    tree.order = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    tree.nodes = <GrownNode*>scratch(memory, 2 * n_rows, sizeof(GrownNode))
    tree.ranges = <Range*>scratch(memory, 2 * n_rows, sizeof(Range)) if is_monotonic else NULL
    tree.stack = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    tree.profits = <double*>scratch(memory, n_rows, sizeof(double))
    return 0


cdef inline void list_depth_first(Structure* tree) noexcept nogil:
    cdef const Split* splits = tree.splits
    cdef int32_t* stack = tree.stack
    cdef int32_t left, right, waiting, number = splits[0].children[0]
    cdef Py_ssize_t n = 0, top = 0
    stack[0] = 0
    while number:
        tree.order[n] = number
        n += 1
        left, right = splits[number].children[0], splits[number].children[1]
        waiting = stack[top]
        stack[top + 1] = right
        top += (left != 0) + (right != 0) - 1
        number = left | right & -(left == 0) | waiting & -((left | right) == 0)
    tree.n_splits = n


cdef inline void prune(Structure* tree, double leaf_price) noexcept nogil:
    """Keep the smallest subtree that minimises impurity + price * leaves."""
    cdef double* profits = tree.profits  # what the best subtree gains, less its splits' price
    cdef Split* split
    cdef Py_ssize_t i
    cdef int32_t number
    cdef int side
    for i in range(tree.n_splits - 1, -2, -1):
        number = tree.order[i] if i >= 0 else 0
        split = tree.splits + number
        profits[number] = split.gain - leaf_price
        for side in range(2):
            if split.children[side] and profits[split.children[side]] > 0:
                profits[number] += profits[split.children[side]]
            else:
                split.children[side] = 0
    list_depth_first(tree)


cdef inline void place_nodes(Structure* tree, Growth* growth, int32_t n_rows) noexcept nogil:
    cdef Split* splits = tree.splits
    cdef GrownNode* nodes = tree.nodes
    cdef Range* ranges = tree.ranges
    cdef Split* split
    cdef Span span
    cdef int32_t i, left
    nodes[0] = GrownNode(Span(0, n_rows), splits[0].children[0])
    splits[nodes[0].split].node = 0
    if ranges:
        ranges[0] = Range(-INFINITY, INFINITY)
    for i in range(tree.n_splits):
        split = splits + tree.order[i]
        span = nodes[split.node].span
        left = 2 * i + 1
        nodes[left] = GrownNode(Span(span.start, split.middle), split.children[0])
        nodes[left + 1] = GrownNode(Span(split.middle, span.stop), split.children[1])
        splits[split.children[0]].node = left
        splits[split.children[1]].node = left + 1
        if ranges:
            ranges[left] = ranges[left + 1] = ranges[split.node]
            divide_range(growth, split, span, ranges + left, ranges + left + 1)
