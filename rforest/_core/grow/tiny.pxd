"""Grow several tiny subtrees (see search/row_sets.pxd) together.

Their nodes are split from the largest down, in batches of one size. Loops then have lengths that
the processor can predict, and it overlaps the steps of one node with those of the next.
"""
from libc.stdint cimport int32_t, uint32_t

from ..base.arena cimport Arena, allocate_arena, count_taken
from ..base.lanes cimport PADDING, count_bits, lowest_bit, specialised
from ..base.runtime cimport expect, scratch
from ..search.row_sets cimport MAX_TINY_ORDERS, MAX_TINY_ROWS, set_bar, take_place
from ..search.tiny_cuts cimport estimate_all_cuts, list_cuts_of_two
from ..search.tiny_random_cuts cimport draw_cuts, draw_precise_cuts, estimate_random_cuts
from ..split.finder cimport Finder
from ..split.tiny cimport (
    LEAF, SPLIT, UNDECIDED, Outcome, TinyNode, choose_order, open_node, write_split,
)
from ..split.tiny_subtree cimport TinySubtree, start_subtree
from ..tree.structure cimport Split
from .growth cimport (
    LARGE_QUEUE, Growth, OpenNode, TinyPool, WaitingNode, link_split, make_split, may_split,
    place_in,
)


cdef enum:
    MAX_SUBTREES = 32  # give each common size of node a full batch
    MAX_NODES = 16  # in a batch
    # With wide tables, there are only so many that these integers stay in the cache.
    USUAL_CELLS_OF_SUBTREES = 1 << 15
    USUAL_CELLS_OF_NODES = 1 << 12


cdef inline Py_ssize_t queue_size(int queue) noexcept nogil:
    return MAX_SUBTREES * (MAX_TINY_ROWS // max(queue, 1))


cdef inline int allocate_tiny_pool(Growth* growth, list memory, Py_ssize_t n_sums) except -1:
    """Each arena has room for one more subtree or node than it usually holds."""
    cdef TinyPool* pool = &growth.tiny
    cdef Py_ssize_t n_features = growth.table.n_features
    cdef Py_ssize_t n_orders = min(2 * n_features, <Py_ssize_t>MAX_TINY_ORDERS) + PADDING
    # A node needs the most for an order: three integers for each cut. A subtree needs as many for a
    # sum: a word and a narrow term for each row. A fourth covers all else.
    cdef Py_ssize_t n_cells = 4 * MAX_TINY_ROWS * (n_orders + n_sums)
    cdef int queue
    allocate_arena(&pool.of_subtrees, memory, USUAL_CELLS_OF_SUBTREES + n_cells + n_features)
    allocate_arena(&pool.of_nodes, memory, USUAL_CELLS_OF_NODES + n_cells)
    pool.subtrees = <TinySubtree*>scratch(memory, MAX_SUBTREES, sizeof(TinySubtree))
    for queue in range(MAX_TINY_ROWS + 1):
        pool.queue_starts[queue] = pool.queue_ends[queue] = <WaitingNode*>scratch(
            memory, queue_size(queue), sizeof(WaitingNode)
        )
    return 0


cdef inline OpenNode* add_node(
    Growth* growth, const TinySubtree* subtree, uint32_t members, int32_t depth
) noexcept nogil:
    """Queue n holds the nodes of n rows, and queue 0 those of several that may not be split."""
    cdef int32_t n_rows = count_bits(members)
    cdef int queue = n_rows & -(may_split(growth, n_rows, depth) | (n_rows == 1))
    cdef WaitingNode* added = growth.tiny.queue_ends[queue]
    expect(added - growth.tiny.queue_starts[queue] < queue_size(queue), "a tiny queue is full")
    growth.tiny.queue_ends[queue] += 1
    added.subtree, added.members = subtree, members
    return &added.node


cdef inline const WaitingNode* take_node(TinyPool* pool, int queue) noexcept nogil:
    """Return NULL if the queue is empty."""
    if pool.queue_ends[queue] == pool.queue_starts[queue]:
        return NULL
    pool.queue_ends[queue] -= 1
    return pool.queue_ends[queue]


cdef inline specialised place_row(
    Growth* growth, const TinySubtree* subtree, size_t place, int32_t position
) noexcept nogil:
    growth.splitter.rows[position] = subtree.ids[place]
    growth.splitter.tags[position] = subtree.tags[place]


cdef inline void leave_unsplit(
    Growth* growth, const WaitingNode* waiting, Outcome outcome
) noexcept nogil:
    cdef uint32_t members = waiting.members
    cdef int32_t position
    for position in range(waiting.node.span.start, waiting.node.span.stop):
        place_row(growth, waiting.subtree, take_place(&members), position)
    if outcome == UNDECIDED:
        place_in(growth, LARGE_QUEUE)[0] = waiting.node


cdef inline Outcome split_tiny_node(
    Growth* growth, const WaitingNode* waiting, const TinyNode* searched
) noexcept nogil:
    cdef const OpenNode* node = &waiting.node
    cdef int32_t number = growth.next_split
    cdef Split* split = growth.splits + number
    cdef uint32_t left
    cdef Outcome outcome = write_split(searched, &growth.splitter.finder, split, &left)
    if outcome != SPLIT:
        return outcome
    cdef uint32_t right = waiting.members ^ left
    # This is all that a child of one row needs.
    place_row(growth, waiting.subtree, lowest_bit(left), node.span.start)
    place_row(growth, waiting.subtree, lowest_bit(right), split.middle)
    growth.next_split += 1
    if searched.set.n_rows == 2:
        link_split(growth, node, number)
    else:
        make_split(
            growth, node, number, add_node(growth, waiting.subtree, left, node.depth + 1),
            add_node(growth, waiting.subtree, right, node.depth + 1),
        )
    return SPLIT


cdef inline void estimate_batch(const Finder* finder, TinyNode* nodes, Py_ssize_t n) noexcept nogil:
    cdef bint at_random = finder.settings.random_thresholds
    cdef Py_ssize_t i
    for i in range(n * at_random):
        draw_cuts(&nodes[i].set, nodes[i].seed)
        if nodes[i].set.orders.any_precise:
            draw_precise_cuts(&nodes[i].set, finder.reader.table, nodes[i].seed)
    if n and nodes.set.n_rows == 2 and not finder.node.limits.are_set:
        for i in range(n):
            list_cuts_of_two(&nodes[i].set, at_random)
        return
    for i in range(n):
        if at_random:
            estimate_random_cuts(&nodes[i].set)
        else:
            estimate_all_cuts(&nodes[i].set)
    for i in range(n):
        set_bar(&nodes[i].set)


cdef inline void split_batch(Growth* growth, int queue) noexcept nogil:
    """Split the last few nodes of a queue."""
    cdef Finder* finder = &growth.splitter.finder
    cdef Arena arena = growth.tiny.of_nodes
    cdef TinyNode nodes[MAX_NODES]
    cdef const WaitingNode* taken[MAX_NODES]
    cdef Outcome outcomes[MAX_NODES]
    cdef const WaitingNode* waiting
    cdef Py_ssize_t i, n = 0
    while n < MAX_NODES and count_taken(&arena) < USUAL_CELLS_OF_NODES and (
        waiting := take_node(&growth.tiny, queue)
    ):
        taken[n], nodes[n].subtree = waiting, waiting.subtree
        nodes[n].span, nodes[n].seed = waiting.node.span, waiting.node.seed
        outcomes[n] = open_node(nodes + n, waiting.members, &arena, finder)
        if outcomes[n] == SPLIT:
            n += 1
        else:
            leave_unsplit(growth, waiting, outcomes[n])
    estimate_batch(finder, nodes, n)
    for i in range(n):
        outcomes[i] = choose_order(nodes + i, finder)
    for i in range(n):
        if outcomes[i] == SPLIT:
            outcomes[i] = split_tiny_node(growth, taken[i], nodes + i)
        if outcomes[i] != SPLIT:
            leave_unsplit(growth, taken[i], outcomes[i])


cdef inline void grow_tiny_subtrees(Growth* growth) noexcept nogil:
    """Grow all that have been added. Nodes that stay undecided join the large ones."""
    cdef TinyPool* pool = &growth.tiny
    cdef const WaitingNode* waiting
    cdef int queue
    for queue in range(MAX_TINY_ROWS, 1, -1):
        while pool.queue_ends[queue] != pool.queue_starts[queue]:
            split_batch(growth, queue)
    while waiting := take_node(pool, 0):
        leave_unsplit(growth, waiting, LEAF)
    pool.queue_ends[1] = pool.queue_starts[1]
    pool.n_subtrees, pool.of_subtrees.unused = 0, pool.of_subtrees.start


cdef inline bint add_tiny_subtree(Growth* growth, const OpenNode* root) noexcept nogil:
    """Take on the described node. Return False if it has to be split in the ordinary way."""
    cdef TinyPool* pool = &growth.tiny
    cdef TinySubtree* subtree = pool.subtrees + pool.n_subtrees
    cdef Arena arena = pool.of_subtrees
    if not start_subtree(subtree, &arena, &growth.splitter.finder, root.span):
        return False
    add_node(growth, subtree, ~0U >> MAX_TINY_ROWS - subtree.n_rows, root.depth)[0] = root[0]
    pool.n_subtrees, pool.of_subtrees = pool.n_subtrees + 1, arena
    if pool.n_subtrees == MAX_SUBTREES or count_taken(&arena) >= USUAL_CELLS_OF_SUBTREES:
        grow_tiny_subtrees(growth)
    return True
