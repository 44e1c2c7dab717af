"""A tree as linked splits, and the choice of those that it keeps: by a budget, and by pruning."""
from libc.stdint cimport int32_t, uint8_t

from ..base.lanes cimport prefetch
from ..base.runtime cimport scratch


cdef enum:
    # Splits are numbered in about the order of a depth-first walk, to within so many. A walk thus
    # finds them in the cache if it fetches them by number.
    SPLITS_AHEAD = 1024
    ONLY_MISSING = 0x7FFFFFFF  # above a gap, if only missing values go right


cdef struct Span:
    # A node, as a range of the tree's rows. A descendant's span lies within it.
    int32_t start
    int32_t stop


cdef struct Gap:
    # The node's keys on either side of a cut.
    int32_t below
    int32_t above


cdef struct Split:
    double gain
    double threshold  # at first only a random one
    Gap gap  # its codes; or, for a feature that keeps no uniques, rows that have them
    int32_t feature
    int32_t middle  # where the right child's rows start
    int32_t children[2]  # the numbers of their splits; 0 for a leaf
    int32_t node  # its place in the finished tree
    uint8_t has_missing  # among the node's rows
    uint8_t missing_right  # if so
    uint8_t kind  # as in nodes.pxd, once the threshold is final


cdef struct Structure:
    Split* splits  # by number. Number 0 has the root as its left child.
    int32_t* order  # the splits that are kept. The children of entry i are nodes 2i + 1 and 2i + 2.
    Py_ssize_t n_splits

    # Scratch.
    int32_t* waiting  # the numbers of splits: a stack, or a heap with the best first
    Py_ssize_t n_waiting
    double* profits  # by number


cdef inline int allocate_structure(Structure* tree, list memory, Py_ssize_t n_numbers) except -1:
    tree.splits = <Split*>scratch(memory, n_numbers, sizeof(Split))
    tree.order = <int32_t*>scratch(memory, n_numbers, sizeof(int32_t))
    tree.waiting = <int32_t*>scratch(memory, n_numbers, sizeof(int32_t))
    tree.profits = <double*>scratch(memory, n_numbers, sizeof(double))
    tree.n_splits = tree.n_waiting = 0
    return 0


cdef inline void list_depth_first(Structure* tree) noexcept nogil:
    """Masks take the place of branches, which could not be predicted."""
    cdef const Split* splits = tree.splits
    cdef int32_t* order = tree.order
    cdef int32_t* stack = tree.waiting  # of right children, above a 0 that ends the list
    cdef int32_t left, right, top, number = splits[0].children[0]
    cdef Py_ssize_t n = 0, height = 0
    stack[0] = 0
    while number:
        order[n] = number
        n += 1
        left, right, top = splits[number].children[0], splits[number].children[1], stack[height]
        prefetch(splits + n + SPLITS_AHEAD)
        stack[height + 1] = right
        height += (left != 0) + (right != 0) - 1
        number = left | (right | top & -(right == 0)) & -(left == 0)
    tree.n_splits = n


cdef inline bint goes_first(const Structure* tree, int32_t number, int32_t other) noexcept nogil:
    cdef double gain = tree.splits[number].gain, other_gain = tree.splits[other].gain
    return gain > other_gain or (gain == other_gain and number < other)


cdef inline void offer(Structure* tree, int32_t number) noexcept nogil:
    """Let a split compete for the budget of leaves."""
    cdef int32_t* heap = tree.waiting
    cdef Py_ssize_t at = tree.n_waiting
    tree.n_waiting += 1
    while at and goes_first(tree, number, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = number


cdef inline int32_t take_best(Structure* tree) noexcept nogil:
    """Keep the offered split that gains most, and return its number."""
    cdef int32_t* heap = tree.waiting
    tree.n_waiting -= 1
    cdef Py_ssize_t at = 0, child = 1, n = tree.n_waiting
    cdef int32_t best = heap[0], last = heap[n]
    while child < n:
        child += child + 1 < n and goes_first(tree, heap[child + 1], heap[child])
        if goes_first(tree, last, heap[child]):
            break
        heap[at] = heap[child]
        at = child
        child = 2 * at + 1
    heap[at] = last
    tree.order[tree.n_splits] = best
    tree.n_splits += 1
    return best


cdef inline void prune(Structure* tree, double leaf_price) noexcept nogil:
    """Keep the smallest subtree that minimises impurity + price * leaves, listed depth first.

    A split that is linked but not listed must have a profit of 0.
    """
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
