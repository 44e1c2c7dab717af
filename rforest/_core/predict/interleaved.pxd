"""Step rows down trees in scalar registers.

A *walk* is one row on its way down one tree. Hundreds of walks step in turn without branches, so
their cache misses overlap. They are many rows in one tree, or one row in many trees.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..tree.nodes cimport KIND_MASK, goes_right_by_number, infinite_key, level_passes, word
from .lookups cimport kept_scalar


cdef enum:
    MOST_WALKS = 256
    GROUP = 8


cdef struct Walks:
    Py_ssize_t n
    const void* nodes[MOST_WALKS + GROUP]
    const void* rows[MOST_WALKS + GROUP]
    int32_t* leaves[MOST_WALKS + GROUP]
    const uint32_t* categories[MOST_WALKS + GROUP]
    int n_steps  # between two looks for walks that have arrived
    # How to read a link.
    int offset_shift
    uint64_t other_bits  # than those that address a key in the row
    bint has_categories


cdef inline void copy_walk(Walks* walks, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
    walks.nodes[target] = walks.nodes[source]
    walks.rows[target] = walks.rows[source]
    walks.categories[target] = walks.categories[source]


cdef inline word key_tested(const word* row, uint64_t link, uint64_t other_bits) noexcept nogil:
    # The kind's two bits make the masked link a multiple of four: a narrow key's size.
    return (<const word*>(<const char*>row + (link & ~other_bits) * (sizeof(word) // 4)))[0]


cdef inline const word* step_numeric(
    const word* node, const word* row, int shift, uint64_t mask
) noexcept nogil:
    cdef uint64_t link = node[1]
    cdef uint64_t offset = link >> shift
    # In this form, compilers add the comparison's carry flag in one instruction.
    offset = offset + 1 if goes_right_by_number(node, key_tested(row, link, mask)) else offset
    return node + 2 * offset


cdef inline const word* step_any(
    const word* node, const word* row, int shift, uint64_t mask, const uint32_t* categories
) noexcept nogil:
    cdef uint64_t link = node[1]
    cdef word key = key_tested(row, link, mask)
    # Numeric nodes look up a set too, at a safe place: that is cheaper than a branch.
    cdef word is_set = -<word>((link & KIND_MASK) != 0)
    cdef uint64_t right = (
        level_passes(<word>(node[0] & is_set), link, key & is_set, shift, categories) & is_set
        | <word>goes_right_by_number(node, key) & ~is_set
    )
    return node + 2 * ((link >> shift) + right)


cdef inline void step_walks(Walks* walks, bint has_categories, const word* _size) noexcept nogil:
    """Step a group of walks at a time, few enough to stay in registers."""
    cdef int shift = walks.offset_shift, n_steps = walks.n_steps, k, _step
    cdef uint64_t mask = walks.other_bits
    cdef const word* nodes[GROUP]
    cdef const word* row
    cdef Py_ssize_t group, i
    for k in range(GROUP):
        copy_walk(walks, 0, walks.n + k)
    for group in range((walks.n + GROUP - 1) // GROUP):
        i = group * GROUP
        for k in range(GROUP):
            nodes[k] = <const word*>walks.nodes[i + k]
        for _step in range(n_steps):
            for k in range(GROUP):
                row = <const word*>walks.rows[i + k]
                if has_categories:
                    nodes[k] = step_any(nodes[k], row, shift, mask, walks.categories[i + k])
                else:
                    nodes[k] = step_numeric(nodes[k], row, shift, mask)
        for k in range(GROUP):
            # Stored as one vector, the nodes would be packed and unpacked at every step.
            walks.nodes[i + k] = <const void*>kept_scalar(<uint64_t>nodes[k])


cdef inline void advance(Walks* walks, const word* size) noexcept nogil:
    """Step every walk, and retire those that have reached a leaf."""
    cdef const word* node
    cdef Py_ssize_t i, n = 0
    cdef bint has_categories = walks.has_categories
    if has_categories:
        step_walks(walks, True, size)
    else:
        step_walks(walks, False, size)
    for i in range(walks.n):
        node = <const word*>walks.nodes[i]
        walks.leaves[i][0] = node[0] - infinite_key(size)
        walks.nodes[n] = node
        walks.rows[n] = walks.rows[i]
        walks.leaves[n] = walks.leaves[i]
        if has_categories:
            walks.categories[n] = walks.categories[i]
        n += node[1] != 0
    walks.n = n
