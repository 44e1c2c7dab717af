"""Write a tree's nodes (see nodes.pxd) and its whole numbers in as few bytes as hold them."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..base.floats cimport last_rounding_to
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


cdef inline size_t word_size(
    const Branch* branches, Py_ssize_t n_nodes, Py_ssize_t n_features
) noexcept nogil:
    """Return the bytes in half a packed node: 4 if the tree allows that, and 8 if not."""
    cdef uint64_t beyond_halves = 0xFFFF0000FFFF0000ULL  # of a narrow operand, in a wide one
    cdef Py_ssize_t node
    cdef int64_t longest = 0
    cdef bint is_wide = n_nodes // 2 >= MAX_NARROW_LEAVES
    for node in range(n_nodes):
        longest = max(longest, branches[node].left - node)
        is_wide |= (branches[node].kind == FLOAT64_THRESHOLD) & (branches[node].left != 0)
        if branches[node].kind == CATEGORY_ORDER:
            is_wide |= category_operand(branches + node, <uint64_t*>NULL) & beyond_halves != 0
    is_wide |= (longest + 1) << (feature_bits(n_features) + KIND_BITS + 1) > 1LL << 32
    return 8 if is_wide else 4


cdef inline void write_nodes(
    const Branch* branches, Py_ssize_t n_nodes, int n_bits, word* nodes
) noexcept nogil:
    cdef Py_ssize_t node, n_leaves = 0
    cdef const Branch* branch
    cdef uint64_t link
    cdef word operand, is_split
    for node in range(n_nodes):
        branch = &branches[node]
        link = <uint64_t>(branch.left - node) << 1 | branch.missing_right
        link = (link << n_bits | branch.feature) << KIND_BITS
        if splits_levels(branch):
            operand = category_operand(branch, nodes)
            link |= packed_kind(branch)
        elif word is uint64_t and branch.kind == FLOAT32_THRESHOLD:
            operand = key_for(last_rounding_to(branch.threshold), nodes)
        else:
            operand = key_for(branch.threshold, nodes)
        is_split = -<word>(branch.left != 0)  # a mask, since a branch could not be predicted
        nodes[2 * node] = operand & is_split | (infinite_key(nodes) + n_leaves) & ~is_split
        nodes[2 * node + 1] = link & is_split
        n_leaves += branch.left == 0


cdef inline void pack_nodes(
    const Branch* branches, Py_ssize_t n_nodes, Py_ssize_t n_features, void* nodes, size_t size
) noexcept nogil:
    """Write two words of `size` bytes for each node."""
    if size == 8:
        write_nodes(branches, n_nodes, feature_bits(n_features), <uint64_t*>nodes)
    else:
        write_nodes(branches, n_nodes, feature_bits(n_features), <uint32_t*>nodes)


cdef inline size_t narrowest_size(const amount* values, Py_ssize_t n) noexcept nogil:
    """Return the bytes of the least unsigned type that holds the values, or else their own."""
    cdef uint32_t whole, bits = 0
    cdef bint exact = True
    cdef Py_ssize_t i
    for i in range(n):
        if amount is uint32_t:
            whole = values[i]
        else:
            whole = <int32_t>min(max(<double>values[i], 0), 2.0 ** 31 - 1)
        exact &= whole == values[i]
        bits |= whole
    return sizeof(amount) if not exact else 1 if bits < 256 else 2 if bits < 65536 else 4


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
