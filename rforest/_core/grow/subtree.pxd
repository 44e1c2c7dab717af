"""Split the nodes below an open node until none is left."""
from libc.stdint cimport int32_t

from ..criterion.counts cimport has_one_class
from ..split.splitter cimport describe_node, rows_of, split_node
from ..tree.structure cimport Span, Split
from .growth cimport (
    LARGE_QUEUE, NODES_BEFORE_SMALL, Growth, OpenNode, check_rows, enqueue, find_split, make_split,
)
from .tiny cimport grow_tiny_subtree


cdef inline OpenNode* enqueue_child(Growth* growth, Span span, int32_t depth) noexcept nogil:
    """Where rows are grouped by class, a pure child shows at once. It counts as empty."""
    cdef int32_t n_rows = span.stop - span.start
    if growth.splitter.finder.plan.counts_classes:
        n_rows *= not has_one_class(rows_of(&growth.splitter, span))
    return enqueue(growth, n_rows, depth)


cdef inline int grow_node(Growth* growth, const OpenNode* node) except -1 nogil:
    """Split a node and enqueue its children, or grow all of its subtree if that is tiny."""
    cdef Split* split = growth.splits + growth.next_split
    cdef int32_t n_rows = node.span.stop - node.span.start
    cdef OpenNode* right
    growth.queue_ends[0] = growth.queue_starts[0]
    check_rows(growth, node.span)
    if not describe_node(&growth.splitter, node.span, node.seed, &node.allowed):
        return 0
    if n_rows <= growth.splitter.finder.plan.most_tiny_rows and grow_tiny_subtree(growth, node):
        return 0
    if split_node(&growth.splitter, node.span, split):
        right = enqueue_child(growth, Span(split.middle, node.span.stop), node.depth + 1)
        make_split(
            growth, node, growth.next_split,
            enqueue_child(growth, Span(node.span.start, split.middle), node.depth + 1), right,
        )
        growth.next_split += 1
    return 0


cdef inline bint has_large(const Growth* growth) noexcept nogil:
    return growth.queue_ends[<int>LARGE_QUEUE] != growth.queue_starts[<int>LARGE_QUEUE]


cdef inline int grow_subtree(Growth* growth, OpenNode root) except -1 nogil:
    """A subtree numbers its splits from the start of its span, so no two use the same numbers."""
    cdef const OpenNode* node
    cdef int queue, _count
    growth.next_split = root.span.start + 1
    growth.queue_ends[0] = growth.queue_starts[0]
    enqueue(growth, root.span.stop - root.span.start, root.depth)[0] = root
    while True:
        # The last large node comes first, while its rows are in the cache.
        for _count in range(NODES_BEFORE_SMALL):
            if has_large(growth):
                growth.queue_ends[<int>LARGE_QUEUE] -= 1
                grow_node(growth, growth.queue_ends[<int>LARGE_QUEUE])
        # The oldest small one comes first, since it need not wait for the split before it.
        for queue in range(LARGE_QUEUE - 1, 0, -1):
            node = growth.queue_starts[queue]
            while node != growth.queue_ends[queue]:
                grow_node(growth, node)
                node += 1
            growth.queue_ends[queue] = growth.queue_starts[queue]
        if not has_large(growth):
            return 0


cdef inline int split_alone(Growth* growth, OpenNode node, OpenNode* children) except -1 nogil:
    """Split only this node, under a number that neither child's subtree uses. False for a leaf."""
    cdef Split split
    if not find_split(growth, &node, &split):
        return False
    growth.splits[split.middle] = split
    make_split(growth, &node, split.middle, children, children + 1)
    return True
