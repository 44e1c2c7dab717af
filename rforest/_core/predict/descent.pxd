"""Step rows down trees.

A *lane* is one row on its way down one tree. Hundreds of lanes step together without branches, so
their cache misses overlap. They are many rows in one tree, or one row in many trees.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..tree.nodes cimport (
    CATEGORY_LIST, KIND_MASK, PACKED_ORDER, cut_of, entry_for, in_bits, in_list, infinite_key,
    table_start, word,
)


cdef enum:
    N_LANES = 256
    GROUP = 8


cdef struct Lanes:
    Py_ssize_t n
    const void* nodes[N_LANES + GROUP]
    const void* rows[N_LANES + GROUP]
    int32_t* leaves[N_LANES + GROUP]
    const uint32_t* categories[N_LANES + GROUP]
    int n_steps  # between two looks for lanes that have arrived
    # How to read a link.
    int offset_shift
    uint64_t other_bits  # than those that address a key in the row
    bint has_categories


cdef inline void copy_lane(Lanes* lanes, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
    lanes.nodes[target] = lanes.nodes[source]
    lanes.rows[target] = lanes.rows[source]
    lanes.categories[target] = lanes.categories[source]


cdef inline word key_tested(const word* row, uint64_t link, uint64_t other_bits) noexcept nogil:
    # The kind's two bits make the masked link a multiple of four: a narrow key's size.
    return (<const word*>(<const char*>row + (link & ~other_bits) * (sizeof(word) // 4)))[0]


cdef inline const word* step_numeric(
    const word* node, const word* row, int shift, uint64_t mask
) noexcept nogil:
    cdef uint64_t link = node[1]
    cdef uint64_t offset = link >> shift
    # In this form, compilers add the comparison's carry flag in one instruction.
    offset = offset + 1 if key_tested(row, link, mask) > node[0] else offset
    return node + 2 * offset


cdef inline const word* step_any(
    const word* node, const word* row, int shift, uint64_t mask, const uint32_t* categories
) noexcept nogil:
    cdef uint64_t listed, link = node[1]
    cdef word key = key_tested(row, link, mask)
    # Numeric nodes look up a set too, at a safe place: that is cheaper than a branch.
    cdef uint64_t is_set = -<uint64_t>((link & KIND_MASK) != 0)
    cdef const uint32_t* category_set = categories + (node[0] & is_set)
    if link & KIND_MASK == PACKED_ORDER:
        listed = entry_for(categories + table_start(node[0]), key) > cut_of(node[0])
        return node + 2 * ((link >> shift) + listed)
    if link & KIND_MASK == CATEGORY_LIST:
        listed = in_list(category_set, key)
    else:
        listed = in_bits(category_set, key & is_set)
    cdef uint64_t right = (
        (listed ^ link >> (shift - 1)) & is_set | <uint64_t>(key > node[0]) & ~is_set
    )
    return node + 2 * ((link >> shift) + (right & 1))


cdef inline void step_lanes(Lanes* lanes, bint has_categories, const word* _size) noexcept nogil:
    """Step a group of lanes at a time, few enough to stay in registers."""
    cdef int shift = lanes.offset_shift, n_steps = lanes.n_steps, k, _step
    cdef uint64_t mask = lanes.other_bits
    cdef const word* nodes[GROUP]
    cdef const word* row
    cdef Py_ssize_t group, i
    for k in range(GROUP):
        copy_lane(lanes, 0, lanes.n + k)
    for group in range((lanes.n + GROUP - 1) // GROUP):
        i = group * GROUP
        for k in range(GROUP):
            nodes[k] = <const word*>lanes.nodes[i + k]
        for _step in range(n_steps):
            for k in range(GROUP):
                row = <const word*>lanes.rows[i + k]
                if has_categories:
                    nodes[k] = step_any(nodes[k], row, shift, mask, lanes.categories[i + k])
                else:
                    nodes[k] = step_numeric(nodes[k], row, shift, mask)
        for k in range(GROUP):
            lanes.nodes[i + k] = nodes[k]


cdef inline void advance(Lanes* lanes, const word* size) noexcept nogil:
    """Step every lane, and retire those that have reached a leaf."""
    cdef const word* node
    cdef Py_ssize_t i, n = 0
    cdef bint has_categories = lanes.has_categories
    if has_categories:
        step_lanes(lanes, True, size)
    else:
        step_lanes(lanes, False, size)
    for i in range(lanes.n):
        node = <const word*>lanes.nodes[i]
        lanes.leaves[i][0] = node[0] - infinite_key(size)
        lanes.nodes[n] = node
        lanes.rows[n] = lanes.rows[i]
        lanes.leaves[n] = lanes.leaves[i]
        if has_categories:
            lanes.categories[n] = lanes.categories[i]
        n += node[1] != 0
    lanes.n = n
