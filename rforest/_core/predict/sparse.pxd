"""Find the leaves of sparse rows by looking only at their stored cells.

A *chain* is a path that a row of zeros would follow. A row stays on its chain until one of its
cells sends it the other way, to the head of another chain. So it is enough to take the splits from
the top down, and move the rows that have a cell in each one's column.
"""
from libc.stdint cimport int32_t, int64_t

from ..tree.nodes cimport feature_of, infinite_key, key_for, offset_of, word, zero_key


cdef struct SparseColumns:
    const double* values
    const int32_t* rows
    const int64_t* starts
    Py_ssize_t n_rows
    int feature_bits


cdef inline Py_ssize_t zero_child(
    const word* nodes, Py_ssize_t node, int feature_bits
) noexcept nogil:
    return node + offset_of(nodes[2 * node + 1], feature_bits) + (zero_key(nodes) > nodes[2 * node])


cdef inline double saving(const word* nodes, Py_ssize_t n_nodes, SparseColumns X) noexcept nogil:
    """Estimate, in steps, how much less work chains are than walking every row."""
    cdef Py_ssize_t feature, node = 0
    cdef double steps = -3 * n_nodes
    while nodes[2 * node + 1]:
        steps += X.n_rows
        node = zero_child(nodes, node, X.feature_bits)
    for node in range(n_nodes):
        feature = feature_of(nodes[2 * node + 1], X.feature_bits)
        steps -= (X.starts[feature + 1] - X.starts[feature]) * (nodes[2 * node + 1] != 0)
    return steps


cdef inline Py_ssize_t follow_chains(
    const word* nodes, Py_ssize_t n_nodes, SparseColumns X, int32_t* chain_of, int32_t* leaves
) noexcept nogil:
    """Write each row's leaf, and return the work done. A chain is named after its head."""
    cdef Py_ssize_t node, row, feature, zero, work = n_nodes + X.n_rows
    cdef int32_t chain, other
    cdef int64_t cell
    cdef word key
    cdef bint leaves_chain, zero_goes_right
    for row in range(X.n_rows):
        leaves[row] = 0
    chain_of[0] = 0
    for node in range(n_nodes):
        chain, key = chain_of[node], nodes[2 * node]
        if not nodes[2 * node + 1]:
            chain_of[chain] = key - infinite_key(nodes)  # the head's entry is no longer needed
            continue
        zero = zero_child(nodes, node, X.feature_bits)
        zero_goes_right = zero_key(nodes) > key
        other = zero - 1 if zero_goes_right else zero + 1
        chain_of[zero] = chain
        chain_of[other] = other
        feature = feature_of(nodes[2 * node + 1], X.feature_bits)
        for cell in range(X.starts[feature], X.starts[feature + 1]):
            row = X.rows[cell]
            leaves_chain = (key_for(X.values[cell], nodes) > key) != zero_goes_right
            leaves[row] += (other - chain) * (leaves_chain & (leaves[row] == chain))
        work += X.starts[feature + 1] - X.starts[feature]
    for row in range(X.n_rows):
        leaves[row] = chain_of[leaves[row]]
    return work
