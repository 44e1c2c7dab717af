"""Grow a tree's structure: split nodes until none is left, or the best first within a budget.

A node's random stream follows from its path. So nodes may be split in any order and by any thread,
and a tree with a depth limit is the top of the tree without it.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ..base.lanes cimport bit_length, lowest_bit, specialised
from ..base.random cimport next_random
from ..base.runtime cimport scratch
from ..criterion.describe cimport Range
from ..data.settings cimport Settings
from ..data.table cimport Table
from ..search.tiny cimport MAX_TINY_ROWS, Members, list_members
from ..split.candidates cimport Span
from ..split.kept cimport KeptOrders, drop_if_held, holds
from ..split.splitter cimport Split, Splitter, describe_node, rows_of, split_node
from ..split.tiny cimport LEAF, SPLIT, UNDECIDED, Outcome, TinySubtree, split_members, start_subtree
from .leaves cimport Summary, constrained_value, start_summary


cdef enum:
    # Small nodes wait until there are some of each size. Splitting those in a row lets the processor
    # predict its branches. Queue q holds nodes of up to 2^q rows; queue 0 takes what needs no split.
    LARGE_QUEUE = 5
    N_QUEUES = LARGE_QUEUE + 1
    MAX_SMALL_ROWS = 1 << (LARGE_QUEUE - 1)
    NODES_BEFORE_SMALL = 32  # large ones, split between two rounds of the small


cdef struct OpenNode:
    # A node that has yet to be split.
    Span span
    int32_t depth
    int32_t link  # twice the number of its parent's split, plus one on the right
    uint64_t seed
    Range allowed


cdef struct TinyNode:
    OpenNode node
    uint32_t members  # as bits
    int64_t total


cdef struct Growth:
    const Settings* settings
    const Table* table
    Splitter splitter
    bint has_tiny_subtrees
    TinySubtree tiny
    Summary summary
    Split* splits  # the tree's, by number. Number 0 has the root as its left child.
    int32_t next_split
    OpenNode* queue_starts[N_QUEUES]
    OpenNode* queue_ends[N_QUEUES]


cdef inline int allocate_queues(Growth* growth, list memory) except -1:
    cdef int queue
    for queue in range(N_QUEUES):
        growth.queue_starts[queue] = growth.queue_ends[queue] = <OpenNode*>scratch(
            memory,
            growth.table.n_rows // MAX_SMALL_ROWS if queue == LARGE_QUEUE
            else NODES_BEFORE_SMALL * MAX_SMALL_ROWS,
            sizeof(OpenNode),
        )
    return 0


cdef inline OpenNode root_node(int32_t n_rows, uint64_t seed) noexcept nogil:
    return OpenNode(Span(0, n_rows), 0, 0, next_random(&seed), Range(-INFINITY, INFINITY))


cdef inline double clip(Range allowed, double value) noexcept nogil:
    return min(max(value, allowed.lower), allowed.upper)


cdef inline void divide_range(
    Growth* growth, const Split* split, Span span, Range* left, Range* right
) noexcept nogil:
    """Both start as the parent's. Under a constraint, keep one child's values below the other's."""
    cdef int direction = growth.table.features[split.feature].direction
    if not direction:
        return
    start_summary(&growth.summary, rows_of(&growth.splitter, Span(span.start, split.middle)))
    cdef double middle = constrained_value(&growth.summary) / 2
    start_summary(&growth.summary, rows_of(&growth.splitter, Span(split.middle, span.stop)))
    middle = clip(left[0], middle + constrained_value(&growth.summary) / 2)
    (left if direction > 0 else right).upper = middle
    (right if direction > 0 else left).lower = middle


cdef inline bint may_split(const Growth* growth, int32_t n_rows, int32_t depth) noexcept nogil:
    return (n_rows >= growth.settings.min_samples_split) & (depth < growth.settings.max_depth)


cdef inline int find_split(Growth* growth, const OpenNode* node, Split* split) except -1 nogil:
    """Return False for a leaf. The tree does not have the split yet."""
    return (
        may_split(growth, node.span.stop - node.span.start, node.depth)
        and describe_node(&growth.splitter, node.span, node.seed, &node.allowed)
        and split_node(&growth.splitter, node.span, split)
    )


cdef inline specialised make_split(
    Growth* growth, const OpenNode* node, int32_t number, OpenNode* left, OpenNode* right
) noexcept nogil:
    """Link the split into the tree, and write its children. Any of the three may share a place."""
    cdef const Split* split = growth.splits + number
    cdef int32_t start = node.span.start, stop = node.span.stop, depth = node.depth + 1
    cdef uint64_t seed = node.seed
    growth.splits[node.link >> 1].children[node.link & 1] = number
    if growth.settings.is_monotonic:
        left.allowed = right.allowed = node.allowed
        divide_range(growth, split, Span(start, stop), &left.allowed, &right.allowed)
    right.span, right.depth, right.link = Span(split.middle, stop), depth, 2 * number + 1
    right.seed = next_random(&seed)
    left.span, left.depth, left.link = Span(start, split.middle), depth, 2 * number
    left.seed = next_random(&seed)


cdef inline OpenNode* enqueue(Growth* growth, int32_t n_rows, int32_t depth) noexcept nogil:
    """Return a place for a node."""
    cdef int queue = min(bit_length(n_rows - 1), <int>LARGE_QUEUE) & -may_split(growth, n_rows, depth)
    growth.queue_ends[queue] += 1
    return growth.queue_ends[queue] - 1


cdef inline specialised place_row(Growth* growth, int place, int32_t position) noexcept nogil:
    growth.splitter.rows[position] = growth.tiny.rows[place]
    growth.splitter.tags[position] = growth.tiny.tags[place]


cdef inline bint grow_tiny_subtree(Growth* growth, const OpenNode* root) noexcept nogil:
    """Grow all below the node that has been described. Return False if not even it could be split."""
    cdef TinyNode stack[MAX_TINY_ROWS]
    cdef TinyNode* top = stack
    cdef TinyNode* left
    cdef Members members, left_members
    cdef Split* split
    cdef Outcome outcome
    cdef int i, n_rows = root.span.stop - root.span.start
    list_members(&members, (1U << n_rows) - 1)
    if not start_subtree(&growth.tiny, &growth.splitter, &members):
        return False
    top.node, top.total = root[0], growth.splitter.node.total_words[0]
    while True:
        members.total = top.total
        split = growth.splits + growth.next_split
        outcome = LEAF
        if may_split(growth, members.n, top.node.depth):
            outcome = split_members(
                &growth.tiny, &growth.splitter, &members, top.node.span, top.node.seed, split,
                &left_members,
            )
        if outcome == SPLIT:
            # A child of one row is put in place and left. The left child goes on top.
            left = top + (top.node.span.stop - split.middle > 1)
            place_row(growth, lowest_bit(members.bits ^ left_members.bits), split.middle)
            place_row(growth, lowest_bit(left_members.bits), top.node.span.start)
            make_split(growth, &top.node, growth.next_split, &left.node, &top.node)
            top.members, top.total = members.bits ^ left_members.bits, members.total - left_members.total
            left.members, left.total = left_members.bits, left_members.total
            growth.next_split += 1
            top = left + (left_members.bits & left_members.bits - 1 != 0)
        elif members.n == n_rows:
            return outcome == LEAF
        else:
            for i in range(members.n):
                place_row(growth, members.places[i], top.node.span.start + i)
            if outcome == UNDECIDED:
                drop_if_held(&growth.splitter.chooser.kept, top.node.span)
                enqueue(growth, members.n, top.node.depth)[0] = top.node
        if top == stack:
            return True
        top -= 1
        list_members(&members, top.members)


cdef inline bint leaves_kept_orders(const Growth* growth, const OpenNode* node) noexcept nogil:
    cdef const KeptOrders* kept = &growth.splitter.chooser.kept
    return kept.most_rows and not holds(kept, node.span)


cdef inline bint has_small(const Growth* growth) noexcept nogil:
    cdef int queue
    for queue in range(1, LARGE_QUEUE):
        if growth.queue_ends[queue] != growth.queue_starts[queue]:
            return True
    return False


cdef inline int split_from_queue(Growth* growth, int queue, Py_ssize_t most) except -1 nogil:
    cdef const OpenNode* node
    cdef OpenNode* right
    cdef Split* split
    while most and growth.queue_ends[queue] != growth.queue_starts[queue]:
        if most > 0 and leaves_kept_orders(growth, growth.queue_ends[queue] - 1) and has_small(growth):
            break
        most -= 1
        growth.queue_ends[queue] -= 1
        growth.queue_ends[0] = growth.queue_starts[0]
        node = growth.queue_ends[queue]
        split = growth.splits + growth.next_split
        if not describe_node(&growth.splitter, node.span, node.seed, &node.allowed):
            continue
        if queue < LARGE_QUEUE and growth.has_tiny_subtrees and grow_tiny_subtree(growth, node):
            continue
        if split_node(&growth.splitter, node.span, split):
            right = enqueue(growth, node.span.stop - split.middle, node.depth + 1)
            make_split(
                growth, node, growth.next_split,
                enqueue(growth, split.middle - node.span.start, node.depth + 1), right,
            )
            growth.next_split += 1
    return 0


cdef inline int grow_subtree(Growth* growth, OpenNode root) except -1 nogil:
    """A subtree numbers its splits from the start of its span, so no two use the same numbers."""
    cdef int queue
    growth.next_split = root.span.start + 1
    growth.queue_ends[0] = growth.queue_starts[0]
    enqueue(growth, root.span.stop - root.span.start, root.depth)[0] = root
    while True:
        for queue in range(LARGE_QUEUE, 0, -1):
            split_from_queue(growth, queue, NODES_BEFORE_SMALL if queue == LARGE_QUEUE else -1)
        if growth.queue_ends[<int>LARGE_QUEUE] == growth.queue_starts[<int>LARGE_QUEUE]:
            return 0


cdef inline int split_alone(Growth* growth, OpenNode node, OpenNode* children) except -1 nogil:
    """Split only this node, under a number that neither child's subtree uses. False for a leaf."""
    cdef Split split
    if not find_split(growth, &node, &split):
        return False
    growth.splits[split.middle] = split
    make_split(growth, &node, split.middle, children, children + 1)
    return True
