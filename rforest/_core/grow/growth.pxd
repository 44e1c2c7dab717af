"""A tree while it grows: its open nodes, and the step that turns one into a split.

A node's random stream follows from its path. So nodes may be split in any order and by any thread,
and a tree with a depth limit is the upper part of the tree without it.
"""
from libc.stdint cimport int32_t, uint64_t, uint32_t

from ..base.arena cimport Arena
from ..base.lanes cimport bit_length, specialised
from ..base.random cimport next_random
from ..base.runtime cimport ASSERTIONS, expect, scratch
from ..criterion.counts cimport has_one_class
from ..data.settings cimport COUNT_BITS, Rows, Settings
from ..data.table cimport Table
from ..search.row_sets cimport MAX_TINY_ROWS
from ..split.light cimport LightBatch
from ..split.splitter cimport Splitter, describe_node, rows_of, split_node
from ..split.tiny_subtree cimport TinySubtree
from ..tree.monotonic cimport Range, any_value, divide_range
from ..tree.structure cimport Span, Split
from .filling cimport constrained_value_of
from .leaves cimport Summary


cdef enum:
    # Small nodes wait until there are some of each size. Those are split as a batch, or in a row,
    # which lets the processor predict its branches. Queue q holds nodes of up to 2^q rows, and
    # queue 0 takes what needs no split. The last takes the large nodes, and any that no batch can.
    LARGE_QUEUE = 6
    N_QUEUES = LARGE_QUEUE + 1
    MAX_SMALL_ROWS = 1 << (LARGE_QUEUE - 1)
    NODES_BEFORE_SMALL = 32  # large ones, split between two rounds of the small
    NODES_IN_BATCH = NODES_BEFORE_SMALL  # more would need longer queues


cdef struct OpenNode:
    # A node that has yet to be split.
    Span span
    int32_t depth
    int32_t link  # twice the number of its parent's split, plus one on the right
    uint64_t seed
    Range allowed


cdef struct WaitingNode:
    # An open node of a tiny subtree.
    OpenNode node
    const TinySubtree* subtree
    uint32_t members  # their places, as bits


cdef struct TinyPool:
    # The tiny subtrees that wait to grow together (see tiny.pxd).
    TinySubtree* subtrees
    int32_t n_subtrees
    Arena of_subtrees
    Arena of_nodes
    WaitingNode* queue_starts[MAX_TINY_ROWS + 1]
    WaitingNode* queue_ends[MAX_TINY_ROWS + 1]


cdef struct Growth:
    const Settings* settings
    const Table* table
    Splitter splitter
    TinyPool tiny
    LightBatch light
    Summary summary
    Split* splits  # those of the tree's `Structure`
    int32_t next_split
    OpenNode* queue_starts[N_QUEUES]
    OpenNode* queue_ends[N_QUEUES]


cdef inline Py_ssize_t queue_size(const Growth* growth, int queue) noexcept nogil:
    if queue == LARGE_QUEUE:
        return growth.table.n_rows // 2  # small nodes may join them
    # A round's new small nodes have at most so many rows, and those that still wait have fewer.
    # Each node that they give has two or more.
    return 2 * NODES_BEFORE_SMALL * MAX_SMALL_ROWS


cdef inline int allocate_queues(Growth* growth, list memory) except -1:
    cdef int queue
    for queue in range(N_QUEUES):
        growth.queue_starts[queue] = growth.queue_ends[queue] = <OpenNode*>scratch(
            memory, queue_size(growth, queue), sizeof(OpenNode)
        )
    return 0


cdef inline OpenNode root_node(int32_t n_rows, uint64_t seed) noexcept nogil:
    return OpenNode(Span(0, n_rows), 0, 0, next_random(&seed), any_value())


cdef inline double value_within(Growth* growth, int32_t start, int32_t stop) noexcept nogil:
    return constrained_value_of(&growth.summary, rows_of(&growth.splitter, Span(start, stop)))


cdef inline bint may_split(const Growth* growth, int32_t n_rows, int32_t depth) noexcept nogil:
    return (n_rows >= growth.settings.min_samples_split) & (depth < growth.settings.max_depth)


cdef inline void check_rows(const Growth* growth, Span span) noexcept nogil:
    cdef const int32_t* rows = growth.splitter.rows
    cdef const int32_t* tags = growth.splitter.tags
    cdef int32_t i, step
    for i in range(span.start + 1, span.stop if ASSERTIONS else 0):
        step = (tags[i] >> COUNT_BITS) - (tags[i - 1] >> COUNT_BITS)
        step *= growth.splitter.finder.plan.counts_classes
        expect(0 <= rows[i - 1] and rows[i] < growth.table.n_rows, "a row does not exist")
        expect(step > 0 if step else rows[i - 1] < rows[i], "a node's rows are out of order")


cdef inline int find_split(Growth* growth, const OpenNode* node, Split* split) except -1 nogil:
    """Return False for a leaf. The tree does not have the split yet."""
    check_rows(growth, node.span)
    return (
        may_split(growth, node.span.stop - node.span.start, node.depth)
        and describe_node(&growth.splitter, node.span, node.seed, &node.allowed)
        and split_node(&growth.splitter, node.span, split)
    )


cdef inline specialised link_split(
    Growth* growth, const OpenNode* node, int32_t number
) noexcept nogil:
    cdef const Split* split = growth.splits + number
    expect(0 < number < growth.table.n_rows, "a split's number is out of range")
    expect(0 <= split.feature < growth.table.n_features, "a split's feature does not exist")
    expect(node.span.start < split.middle < node.span.stop, "a split has an empty side")
    expect(not growth.splits[node.link >> 1].children[node.link & 1], "a node is split twice")
    growth.splits[node.link >> 1].children[node.link & 1] = number


cdef inline specialised make_split(
    Growth* growth, const OpenNode* node, int32_t number, OpenNode* left, OpenNode* right
) noexcept nogil:
    """Link the split into the tree, and write its children. Any of the three may share a place."""
    cdef const Split* split = growth.splits + number
    cdef int32_t start = node.span.start, stop = node.span.stop, depth = node.depth + 1
    cdef uint64_t seed = node.seed
    link_split(growth, node, number)
    if growth.settings.is_monotonic:
        left.allowed = right.allowed = node.allowed
        if growth.table.features[split.feature].direction:
            divide_range(
                growth.table.features[split.feature].direction,
                value_within(growth, start, split.middle), value_within(growth, split.middle, stop),
                &left.allowed, &right.allowed,
            )
    right.span, right.depth, right.link = Span(split.middle, stop), depth, 2 * number + 1
    right.seed = next_random(&seed)
    left.span, left.depth, left.link = Span(start, split.middle), depth, 2 * number
    left.seed = next_random(&seed)


cdef inline Py_ssize_t count_waiting(const Growth* growth, int queue) noexcept nogil:
    return growth.queue_ends[queue] - growth.queue_starts[queue]


cdef inline OpenNode* take_last(Growth* growth, int queue) noexcept nogil:
    growth.queue_ends[queue] -= 1
    return growth.queue_ends[queue]


cdef inline OpenNode* place_in(Growth* growth, int queue) noexcept nogil:
    expect(count_waiting(growth, queue) <= queue_size(growth, queue), "a queue of nodes is full")
    growth.queue_ends[queue] += 1
    return growth.queue_ends[queue] - 1


cdef inline OpenNode* enqueue(Growth* growth, int32_t n_rows, int32_t depth) noexcept nogil:
    """Return a place for a node."""
    cdef int queue = min(bit_length(n_rows - 1), <int>LARGE_QUEUE)
    return place_in(growth, queue & -may_split(growth, n_rows, depth))  # 0 for a leaf


cdef inline OpenNode* enqueue_child(
    Growth* growth, int32_t start, int32_t stop, int32_t depth, bint is_grouped
) noexcept nogil:
    """Where rows are grouped by class, a pure child shows at once. It counts as empty."""
    cdef Rows rows = Rows(NULL, growth.splitter.tags + start, stop - start)
    return enqueue(growth, rows.n * (not (is_grouped and has_one_class(rows))), depth)


cdef inline specialised keep_split(
    Growth* growth, const OpenNode* node, bint is_grouped
) noexcept nogil:
    """Link the split that has the next number into the tree, and enqueue the node's children."""
    cdef int32_t middle = growth.splits[growth.next_split].middle, depth = node.depth + 1
    growth.queue_ends[0] = growth.queue_starts[0]
    cdef OpenNode* right = enqueue_child(growth, middle, node.span.stop, depth, is_grouped)
    cdef OpenNode* left = enqueue_child(growth, node.span.start, middle, depth, is_grouped)
    make_split(growth, node, growth.next_split, left, right)
    growth.next_split += 1
