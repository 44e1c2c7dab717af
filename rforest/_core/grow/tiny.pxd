"""Grow a whole tiny subtree (see search/row_sets.pxd), and put its rows in order once."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport count_bits, lowest_bit, specialised, wrapping_sub
from ..search.row_sets cimport MAX_TINY_ROWS, Members, take_place
from ..split.tiny cimport LEAF, SPLIT, UNDECIDED, Outcome, split_members
from ..split.tiny_subtree cimport follow_split, start_subtree
from ..tree.structure cimport Split
from .growth cimport Growth, OpenNode, enqueue, link_split, make_split, may_split


cdef enum:
    # Queue q holds the nodes of q rows, and the last all larger ones. growth.pxd says why.
    LAST_QUEUE = 5


cdef struct TinyNode:
    OpenNode node
    Members members


cdef struct TinyQueues:
    TinyNode nodes[LAST_QUEUE + 1][MAX_TINY_ROWS]
    int lengths[LAST_QUEUE + 1]


cdef inline specialised place_row(Growth* growth, size_t place, int32_t position) noexcept nogil:
    growth.splitter.rows[position] = growth.tiny.orders.rows[place]
    growth.splitter.tags[position] = growth.tiny.tags[place]


cdef inline TinyNode* add_node(
    TinyQueues* queues, uint32_t bits, int32_t narrow_total, int64_t total
) noexcept nogil:
    cdef int queue = min(count_bits(bits), <int>LAST_QUEUE)
    cdef TinyNode* added = &queues.nodes[queue][queues.lengths[queue]]
    queues.lengths[queue] += 1
    added.members.bits, added.members.narrow_total, added.members.total = bits, narrow_total, total
    return added


cdef inline Outcome split_tiny_node(
    Growth* growth, TinyQueues* queues, const TinyNode* parent
) noexcept nogil:
    cdef const OpenNode* node = &parent.node
    cdef const Members* members = &parent.members
    cdef Split* split = growth.splits + growth.next_split
    cdef Members left
    if not may_split(growth, node.span.stop - node.span.start, node.depth):
        return LEAF
    cdef Outcome outcome = split_members(
        &growth.tiny, &growth.splitter.finder, members, node.span, node.seed, split, &left
    )
    if outcome != SPLIT:
        return outcome
    cdef uint32_t right_bits = members.bits ^ left.bits
    # This is all that a child of one row needs.
    place_row(growth, lowest_bit(left.bits), node.span.start)
    place_row(growth, lowest_bit(right_bits), split.middle)
    growth.next_split += 1
    if node.span.stop - node.span.start == 2:
        link_split(growth, node, growth.next_split - 1)
        return SPLIT
    cdef TinyNode* right = add_node(
        queues, right_bits, members.narrow_total - left.narrow_total,
        wrapping_sub(members.total, left.total),
    )
    make_split(
        growth, node, growth.next_split - 1,
        &add_node(queues, left.bits, left.narrow_total, left.total).node, &right.node,
    )
    follow_split(&growth.tiny, &growth.splitter.finder, left.bits, right_bits)
    return SPLIT


cdef inline bint grow_tiny_subtree(Growth* growth, const OpenNode* root) noexcept nogil:
    """Grow all below the described node. Return False if it has to be split in the plain way."""
    cdef TinyQueues queues
    cdef const TinyNode* tiny
    cdef Members whole
    cdef Outcome outcome
    cdef uint32_t bits
    cdef int32_t position
    cdef int queue, i
    if not start_subtree(&growth.tiny, &growth.splitter.finder, root.span, &whole):
        return False
    for queue in range(LAST_QUEUE + 1):
        queues.lengths[queue] = 0
    add_node(&queues, whole.bits, whole.narrow_total, whole.total).node = root[0]
    for queue in range(LAST_QUEUE, 1, -1):
        i = 0
        while i < queues.lengths[queue]:
            tiny, i = &queues.nodes[queue][i], i + 1
            outcome = split_tiny_node(growth, &queues, tiny)
            if outcome == SPLIT:
                continue
            bits = tiny.members.bits
            if bits == whole.bits:
                return outcome == LEAF
            for position in range(tiny.node.span.start, tiny.node.span.stop):
                place_row(growth, take_place(&bits), position)
            if outcome == UNDECIDED:
                enqueue(growth, count_bits(tiny.members.bits), tiny.node.depth)[0] = tiny.node
    return True
