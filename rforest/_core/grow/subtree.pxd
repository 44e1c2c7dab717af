"""Split the nodes below an open node until none is left."""
from ..split.splitter cimport describe_node, split_node
from ..tree.structure cimport Split
from .growth cimport (
    LARGE_QUEUE, NODES_BEFORE_SMALL, NODES_IN_BATCH, Growth, OpenNode, check_rows, count_waiting,
    enqueue, find_split, keep_split, make_split, take_last,
)
from .light cimport grow_batch
from .tiny cimport add_tiny_subtree, grow_tiny_subtrees


cdef inline int grow_node(Growth* growth, const OpenNode* node, bint is_tiny) except -1 nogil:
    """Split a node and enqueue its children, or add it to the tiny subtrees."""
    check_rows(growth, node.span)
    if not describe_node(&growth.splitter, node.span, node.seed, &node.allowed):
        return 0
    if is_tiny and add_tiny_subtree(growth, node):
        return 0
    if split_node(&growth.splitter, node.span, growth.splits + growth.next_split):
        keep_split(growth, node, growth.splitter.finder.plan.counts_classes)
    return 0


cdef inline bint has_large(const Growth* growth) noexcept nogil:
    return count_waiting(growth, LARGE_QUEUE) > 0


cdef inline int grow_small_nodes(Growth* growth, int queue) except -1 nogil:
    cdef const OpenNode* node = growth.queue_starts[queue]
    if growth.splitter.finder.plan.batches_light_nodes:
        # While more can come, nodes wait for a full batch.
        while count_waiting(growth, queue) > NODES_IN_BATCH * has_large(growth):
            grow_batch(growth, queue)
        return 0
    # The oldest comes first, since it need not wait for the split before it.
    while node != growth.queue_ends[queue]:
        grow_node(growth, node, growth.splitter.finder.plan.grows_tiny_subtrees)
        node += 1
    growth.queue_ends[queue] = growth.queue_starts[queue]
    return 0


cdef inline int grow_subtree(Growth* growth, OpenNode root) except -1 nogil:
    """A subtree numbers its splits from the start of its span, so no two use the same numbers."""
    cdef int queue, _count
    growth.next_split = root.span.start + 1
    growth.queue_ends[0] = growth.queue_starts[0]
    enqueue(growth, root.span.stop - root.span.start, root.depth)[0] = root
    while True:
        # The last large node comes first, while its rows are in the cache.
        for _count in range(NODES_BEFORE_SMALL):
            if has_large(growth):
                grow_node(growth, take_last(growth, LARGE_QUEUE), False)
        for queue in range(LARGE_QUEUE - 1, 0, -1):
            grow_small_nodes(growth, queue)
        if growth.tiny.n_subtrees and not has_large(growth):
            grow_tiny_subtrees(growth)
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
