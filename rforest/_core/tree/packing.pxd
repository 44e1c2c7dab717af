"""Write a tree's nodes (see nodes.pxd) and its whole numbers in as few bytes as hold them."""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from ..base.floats cimport last_rounding_to
from ..base.runtime cimport Block, allocate_block, give_to_array
from .nodes cimport (
    CATEGORY_ORDER, FLOAT32_THRESHOLD, FLOAT64_THRESHOLD, KIND_BITS, Branch, category_operand,
    feature_bits, infinite_key, key_for, packed_kind, word,
)


cdef enum:
    MAX_NARROW_LEAVES = 1 << 23
    NODES_AT_ONCE = 256


ctypedef fused amount:
    uint32_t
    int64_t
    double


cdef inline uint64_t write_split(
    const Branch* branch, Py_ssize_t node, int n_feature_bits, word* out
) noexcept nogil:
    """Write a split's two words. Return some bits unless narrow ones hold it."""
    cdef uint64_t beyond_halves = 0xFFFF0000FFFF0000ULL  # of a narrow operand, in a wide one
    cdef uint64_t link = <uint64_t>(branch.left - node) << 1 | branch.missing_right
    cdef uint64_t excess = 0
    link = (link << n_feature_bits | branch.feature) << KIND_BITS
    if branch.kind == FLOAT32_THRESHOLD:
        out[0] = key_for(
            branch.threshold if word is uint32_t else last_rounding_to(branch.threshold), out
        )
    elif branch.kind == FLOAT64_THRESHOLD:
        out[0], excess = key_for(branch.threshold, out), 1
    else:
        out[0] = category_operand(branch, out)
        link |= packed_kind(branch)
        if branch.kind == CATEGORY_ORDER:
            excess = category_operand(branch, <uint64_t*>NULL) & beyond_halves
    out[1] = link
    return excess | link >> 32


cdef inline bint write_nodes(
    const Branch* branches, Py_ssize_t n_nodes, Py_ssize_t n_features, word* nodes
) noexcept nogil:
    """Write two words for each node, and tell whether the tree fits narrow ones.

    Each is first written as a leaf, since a branch on what it is could not be predicted.
    """
    cdef int32_t splits[NODES_AT_ONCE]
    cdef Py_ssize_t i, node, n_splits, start = 0, n_earlier_splits = 0
    cdef int n_bits = feature_bits(n_features)
    cdef uint64_t excess = 0
    while start < n_nodes:
        n_splits = 0
        for node in range(start, min(start + NODES_AT_ONCE, n_nodes)):
            nodes[2 * node] = infinite_key(nodes) + (node - n_earlier_splits - n_splits)
            nodes[2 * node + 1] = 0
            splits[n_splits] = node
            n_splits += branches[node].left != 0
        for i in range(n_splits):
            excess |= write_split(branches + splits[i], splits[i], n_bits, nodes + 2 * splits[i])
        start += NODES_AT_ONCE
        n_earlier_splits += n_splits
    return not excess and n_nodes - n_earlier_splits <= MAX_NARROW_LEAVES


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
