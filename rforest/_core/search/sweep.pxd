"""The search for what lists of cuts cannot hold: medians, and very many classes.

The rows are sorted, and each side is followed row by row. A side's *merit* is minus its weighted
impurity, up to terms that all cuts share.
"""
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..base.lanes cimport largest, splat
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, key_of
from ..criterion.entropy cimport x_log_x_in
from ..criterion.gains cimport if_monotonic, sides_fit
from ..criterion.medians cimport (
    MedianSide, allocate_medians, fall_in_error, find_median, leave_side, link_all_rows,
    side_median,
)
from ..criterion.node cimport Node, most_words, weight_at
from ..data.settings cimport ABSOLUTE, QUADRATIC, label_at
from .cuts cimport Best, Order, could_win, offer


cdef struct Side:
    # After each row that joins, in the order of the keys.
    double* merits
    double* medians


cdef struct Sweep:
    const Node* node
    const int64_t* items  # the sorted rows
    Side left
    Side right
    double* sums
    MedianSide* wholes  # per output


cdef inline int allocate_sweep(
    Sweep* sweep, list memory, const Node* node, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t n_ranked = n_rows if node.gain == ABSOLUTE else 0
    sweep.node = node
    sweep.left.merits = <double*>scratch(memory, n_rows, sizeof(double))
    sweep.right.merits = <double*>scratch(memory, n_rows, sizeof(double))
    sweep.left.medians = <double*>scratch(memory, n_ranked, sizeof(double))
    sweep.right.medians = <double*>scratch(memory, n_ranked, sizeof(double))
    sweep.sums = <double*>scratch(memory, 2 * most_words(node.targets), sizeof(double))
    if n_ranked:
        sweep.wholes = allocate_medians(memory, n_rows, node.targets.n_outputs)
    return 0


cdef inline bint sweeps_terms(const Node* node) noexcept nogil:
    """Tell whether a sweep reads an order's terms. If not, it needs each of the node's rows."""
    return node.gain == QUADRATIC and not node.terms.slots


cdef inline bint ends_a_side(
    const int64_t* items, Py_ssize_t n, Py_ssize_t i, Py_ssize_t step
) noexcept nogil:
    return not 0 <= i + step < n or key_of(items[i]) != key_of(items[i + step])


cdef inline void sweep_classes(
    Sweep* sweep, Side side, Py_ssize_t i, Py_ssize_t step
) noexcept nogil:
    cdef const Node* node = sweep.node
    cdef Py_ssize_t _joined, output, place, n = node.rows.n, n_outputs = node.targets.n_outputs
    cdef double row_weight, term, weight = 0, total = 0
    cdef double* sums  # a class's weight, and its term in the total
    memset(sweep.sums, 0, 2 * (node.layout.n_sums + 1) * sizeof(double))
    for _joined in range(n):
        place = index_of(sweep.items[i])
        row_weight = weight_at(node, place)
        weight += row_weight
        for output in range(n_outputs):
            sums = sweep.sums + 2 * node.classes.field_of[
                label_at(node.targets, node.rows, place, output)
            ]
            sums[0] += row_weight
            term = sums[0] * sums[0] if node.gain == QUADRATIC else x_log_x_in(node, sums[0])
            total += term - sums[1]
            sums[1] = term
        if node.gain == QUADRATIC:
            side.merits[i] = total / weight * node.totals[0]
        elif ends_a_side(sweep.items, n, i, step):
            side.merits[i] = total - n_outputs * x_log_x_in(node, weight)
        i += step


cdef inline void sweep_medians(
    Sweep* sweep, Side side, Py_ssize_t output, Py_ssize_t i, Py_ssize_t step, bint keep_medians
) noexcept nogil:
    """Rows leave the side, in the opposite order to that in which they would join it from `i`."""
    cdef MedianSide rest = sweep.wholes[output]
    cdef const int64_t* items = sweep.items
    cdef Py_ssize_t at = i + (rest.n_rows - 1) * step
    link_all_rows(sweep.wholes + output)
    while at != i:
        leave_side(&rest, index_of(items[at]))
        at -= step
        if key_of(items[at]) != key_of(items[at + step]):
            find_median(&rest)
            side.merits[at] += fall_in_error(&rest)
            if keep_medians:
                side.medians[at] = side_median(rest, sweep.node)


cdef inline void sweep_side(Sweep* sweep, Side side, Py_ssize_t step, int direction) noexcept nogil:
    cdef Py_ssize_t output, n = sweep.node.rows.n
    cdef Py_ssize_t first = 0 if step > 0 else n - 1
    if sweep.node.gain != ABSOLUTE:
        sweep_classes(sweep, side, first, step)
        return
    memset(side.merits, 0, n * sizeof(double))
    for output in range(sweep.node.targets.n_outputs):
        sweep_medians(sweep, side, output, first, step, direction != 0)


cdef inline void sweep_both_sides(
    Sweep* sweep, const Order* order, const int64_t* items, Best* best
) noexcept nogil:
    cdef const Node* node = sweep.node
    cdef Py_ssize_t i, n = node.rows.n
    cdef double gain, left = 0
    cdef int64_t cut_id
    sweep.items = items
    sweep_side(sweep, sweep.left, 1, order.direction)
    sweep_side(sweep, sweep.right, -1, order.direction)
    cdef double whole = 0 if node.gain == ABSOLUTE else sweep.left.merits[n - 1]
    for i in range(n - 1):
        left += weight_at(node, index_of(items[i]))
        cut_id = order.first_id + key_of(items[i])
        gain = max(sweep.left.merits[i] + sweep.right.merits[i + 1] - whole, 0)
        if could_win(best, cut_id, gain) & ends_a_side(items, n, i, 1):
            if order.direction:
                gain = largest(if_monotonic(
                    &node.limits, order.direction, splat(sweep.left.medians[i]),
                    splat(sweep.right.medians[i + 1]), splat(gain),
                ))
            if sides_fit(node, left, i + 1):
                offer(best, cut_id, gain)
