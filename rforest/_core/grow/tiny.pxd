"""Grow a whole tiny subtree (see search/tiny.pxd), and put its rows in order once."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport lowest_bit, specialised
from ..base.runtime cimport expect
from ..search.tiny cimport MAX_TINY_ROWS, Members, list_members
from ..split.kept cimport drop_if_held
from ..split.tiny cimport LEAF, SPLIT, UNDECIDED, Outcome, split_members, start_subtree
from ..tree.structure cimport Split
from .growth cimport Growth, OpenNode, enqueue, make_split, may_split


cdef struct TinyNode:
    OpenNode node
    uint32_t members  # as bits
    int64_t total


cdef inline specialised place_row(Growth* growth, int place, int32_t position) noexcept nogil:
    growth.splitter.rows[position] = growth.tiny.rows[place]
    growth.splitter.tags[position] = growth.tiny.tags[place]


cdef inline bint grow_tiny_subtree(Growth* growth, const OpenNode* root) noexcept nogil:
    """Grow all below the described node. Return False if it has to be split in the plain way."""
    cdef TinyNode stack[MAX_TINY_ROWS]
    cdef TinyNode* last = stack
    cdef TinyNode* left
    cdef Members members, left_members
    cdef Split* split
    cdef Outcome outcome
    cdef int i, n_rows = root.span.stop - root.span.start
    list_members(&members, (1U << n_rows) - 1)
    if not start_subtree(&growth.tiny, &growth.splitter, &members):
        return False
    last.node, last.total = root[0], growth.splitter.node.total_words[0]
    while True:
        members.total = last.total
        split = growth.splits + growth.next_split
        outcome = LEAF
        if may_split(growth, members.n, last.node.depth):
            outcome = split_members(
                &growth.tiny, &growth.splitter, &members, last.node.span, last.node.seed, split,
                &left_members,
            )
        if outcome == SPLIT:
            # A child of one row is put in place and left. The left child goes last.
            left = last + (last.node.span.stop - split.middle > 1)
            place_row(growth, lowest_bit(members.bits ^ left_members.bits), split.middle)
            place_row(growth, lowest_bit(left_members.bits), last.node.span.start)
            expect(left < stack + <int>MAX_TINY_ROWS, "the stack of tiny nodes is full")
            make_split(growth, &last.node, growth.next_split, &left.node, &last.node)
            last.members = members.bits ^ left_members.bits
            last.total = members.total - left_members.total
            left.members, left.total = left_members.bits, left_members.total
            growth.next_split += 1
            last = left + (left_members.bits & left_members.bits - 1 != 0)  # if it has two rows
        elif members.n == n_rows:
            return outcome == LEAF
        else:
            for i in range(members.n):
                place_row(growth, members.places[i], last.node.span.start + i)
            if outcome == UNDECIDED:
                drop_if_held(&growth.splitter.chooser.kept, last.node.span)
                enqueue(growth, members.n, last.node.depth)[0] = last.node
        if last == stack:
            return True
        last -= 1
        list_members(&members, last.members)
