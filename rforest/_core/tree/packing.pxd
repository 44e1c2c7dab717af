"""Write a tree's nodes (see nodes.pxd) and its whole numbers in as few bytes as hold them."""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..base.floats cimport last_rounding_to
from ..base.runtime cimport Block, allocate_block, give_to_array
from .nodes cimport (
    CATEGORY_ORDER, FLOAT32_THRESHOLD, FLOAT64_THRESHOLD, KIND_BITS, Branch, category_operand,
    feature_bits, infinite_key, key_for, packed_kind, splits_levels, word,
)


cdef enum:
    MAX_NARROW_LEAVES = 1 << 23


ctypedef fused amount:
    uint32_t
    int64_t
    double


cdef inline bint write_nodes(
    const Branch* branches, Py_ssize_t n_nodes, Py_ssize_t n_features, word* nodes
) noexcept nogil:
    """Write two words for each node, and tell whether the tree fits narrow ones."""
    cdef uint64_t beyond_halves = 0xFFFF0000FFFF0000ULL  # of a narrow operand, in a wide one
    cdef Py_ssize_t node, n_leaves = 0
    cdef int n_bits = feature_bits(n_features)
    cdef const Branch* branch
    cdef uint64_t link, is_split, excess = 0
    cdef word operand
    for node in range(n_nodes):
        branch = &branches[node]
        is_split = -<uint64_t>(branch.left != 0)  # a mask, since a branch could not be predicted
        link = <uint64_t>(branch.left - node) << 1 | branch.missing_right
        link = (link << n_bits | branch.feature) << KIND_BITS
        if splits_levels(branch):
            operand = category_operand(branch, nodes)
            link |= packed_kind(branch)
            if branch.kind == CATEGORY_ORDER:
                excess |= category_operand(branch, <uint64_t*>NULL) & beyond_halves
        elif word is uint64_t and branch.kind == FLOAT32_THRESHOLD:
            operand = key_for(last_rounding_to(branch.threshold), nodes)
        else:
            operand = key_for(branch.threshold, nodes)
        excess |= (link >> 32 | (branch.kind == FLOAT64_THRESHOLD)) & is_split
        nodes[2 * node] = operand & is_split | (infinite_key(nodes) + n_leaves) & ~is_split
        nodes[2 * node + 1] = link & is_split
        n_leaves += 1 + is_split
    return not excess and n_leaves <= MAX_NARROW_LEAVES


cdef inline int pack_nodes(
    const Branch* branches, Py_ssize_t n_nodes, Py_ssize_t n_features, bint wide, Block* block
) except -1 nogil:
    """Fill an empty block with the nodes: narrow where they fit, unless `wide`."""
    if not wide:
        allocate_block(block, 2 * n_nodes, sizeof(uint32_t))
        if write_nodes(branches, n_nodes, n_features, <uint32_t*>block.data):
            return 0
        free(block.data)
    allocate_block(block, 2 * n_nodes, sizeof(uint64_t))
    write_nodes(branches, n_nodes, n_features, <uint64_t*>block.data)
    return 0


cdef inline give_nodes(Block* block):
    return give_to_array(block, (block.size // 2, 2), "u4" if block.item_size == 4 else "u8")


cdef inline size_t narrowest_size(const amount* values, Py_ssize_t n) noexcept nogil:
    """Return the bytes of the least unsigned type that holds the values, or else their own."""
    cdef int32_t whole, bits = 0
    cdef int64_t inexact = 0
    cdef Py_ssize_t i
    for i in range(n):
        whole = <int32_t>(values[i] if 0 <= values[i] <= INT32_MAX else 0)
        inexact |= <amount>whole != values[i]
        bits |= whole
    return sizeof(amount) if inexact else 1 if bits < 256 else 2 if bits < 65536 else 4


cdef inline void write_narrowed(
    const amount* values, Py_ssize_t n, void* out, size_t size
) noexcept nogil:
    """Write the values in their `narrowest_size`."""
    cdef Py_ssize_t i
    if size == sizeof(amount):
        memcpy(out, values, n * size)
    elif size == 4:
        for i in range(n):
            (<uint32_t*>out)[i] = <int32_t>values[i]
    elif size == 2:
        for i in range(n):
            (<uint16_t*>out)[i] = <int32_t>values[i]
    else:
        for i in range(n):
            (<uint8_t*>out)[i] = <int32_t>values[i]
