"""Entropy from a table of x log x, for a node of classes whose weights are small whole numbers."""
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport (
    LANES, from_bits, long_gather, long_load, long_splat, long_store_ints, lvec, splat, vec,
)
from ..data.settings cimport LOGARITHMIC, MAX_COUNT
from .node cimport Node
from .sums cimport Cuts, Field


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0


cdef inline double x_log_x_in(const Node* node, double weight) noexcept nogil:
    return node.entropy.table[<int32_t>weight] if node.entropy.is_used else x_log_x(weight)


cdef inline void start_entropy(Node* node) noexcept nogil:
    """Let a node that has terms use the table if it can. The table grows to the node's weight."""
    cdef double weight = node.totals[0]
    cdef Py_ssize_t s
    node.entropy.is_used = node.gain == LOGARITHMIC and node.rows.tags and weight <= MAX_COUNT
    if not node.entropy.is_used:
        return
    while node.entropy.length <= weight:
        node.entropy.table[node.entropy.length] = x_log_x(node.entropy.length)
        node.entropy.length += 1
    node.entropy.of_node = count_outputs(node) * x_log_x_in(node, weight)
    for s in range(1, node.layout.n_sums + 1):
        node.entropy.of_node -= x_log_x_in(node, node.totals[s])
        if node.classes.are_pairs:
            node.entropy.of_node -= x_log_x_in(node, weight - node.totals[s])


cdef inline Py_ssize_t count_outputs(const Node* node) noexcept nogil:
    """Return how many have sums."""
    return node.layout.n_sums if node.classes.are_pairs else node.targets.n_outputs


cdef inline vec look_up_both(const double* table, lvec left, lvec right) noexcept nogil:
    cdef int32_t at[2 * LANES]
    long_store_ints(at, left)
    long_store_ints(at + LANES, right)
    return (
        from_bits(long_gather(table, sizeof(double), at, LANES))
        + from_bits(long_gather(table, sizeof(double), at + LANES, LANES))
    )


cdef inline lvec counts_in(Field field, Cuts cuts) noexcept nogil:
    cdef lvec words = long_load(cuts.words + field.word * cuts.stride)
    return words >> field.shift & long_splat(field.mask)


cdef inline vec entropy_gain(const Node* node, Cuts left_ends, Cuts right_starts) noexcept nogil:
    """Leaving out rows between the sides gives a bound, since rows only add weighted entropy."""
    cdef const double* table = node.entropy.table
    cdef const Field* fields = node.layout.fields
    cdef lvec left_sum, right_sum, left = counts_in(fields[0], left_ends)
    cdef lvec right = long_splat(<int64_t>node.totals[0]) - counts_in(fields[0], right_starts)
    cdef vec gain = splat(node.entropy.of_node) - (
        splat(count_outputs(node)) * look_up_both(table, left, right)
    )
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        left_sum = counts_in(fields[s], left_ends)
        right_sum = long_splat(<int64_t>node.totals[s]) - counts_in(fields[s], right_starts)
        gain += look_up_both(table, left_sum, right_sum)
        if node.classes.are_pairs:
            gain += look_up_both(table, left - left_sum, right - right_sum)
    return gain


cdef inline double entropy_rounding(const Node* node) noexcept nogil:
    """Return more than rounding can put between two results of `entropy_gain`."""
    cdef double largest = count_outputs(node) * x_log_x_in(node, node.totals[0])
    return 2.0 ** -49 * (node.layout.n_sums + 2) * largest
