"""Split the nodes below an open node until none is left."""
from ..split.kept cimport KeptOrders, holds
from ..split.splitter cimport describe_node, split_node
from ..tree.structure cimport Split
from .growth cimport (
    LARGE_QUEUE, NODES_BEFORE_SMALL, Growth, OpenNode, check_rows, enqueue, find_split, make_split,
)
from .tiny cimport grow_tiny_subtree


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
        node = growth.queue_ends[queue] - 1
        if most > 0 and leaves_kept_orders(growth, node) and has_small(growth):
            break
        most -= 1
        growth.queue_ends[queue] -= 1
        growth.queue_ends[0] = growth.queue_starts[0]
        split = growth.splits + growth.next_split
        check_rows(growth, node.span)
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
