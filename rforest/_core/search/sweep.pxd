"""The search for what lists of cuts cannot hold: medians, and very many classes or outputs.

The rows are sorted, and join one side one at a time. A side's *merit* is minus its weighted
impurity, up to terms that all cuts share.
"""
from libc.math cimport log
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..base.lanes cimport LANES, largest, load, long_load, specialised, splat, store, vec
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, key_of
from ..criterion.gains cimport contrast_of, if_enough_rows, if_heavy_enough, if_monotonic
from ..criterion.medians cimport (
    MedianSide, allocate_medians, fall_in_error, find_median, leave_side, link_all_rows,
    side_median,
)
from ..criterion.node cimport OUTPUT_BLOCK, Node, most_words, weight_at
from ..criterion.sums cimport Field, unpack, value_in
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
    double* totals  # of the outputs, and zeros to fill their last block
    MedianSide* wholes  # per output


cdef struct Cut:
    int64_t id
    double gain
    double left_rows
    double left_weight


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
    sweep.totals = <double*>scratch(memory, most_words(node.targets), sizeof(double))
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


cdef inline void offer_if_legal(const Node* node, Cut cut, Best* best) noexcept nogil:
    cdef vec gain = if_heavy_enough(
        &node.limits, splat(cut.left_weight), splat(node.totals[0] - cut.left_weight),
        splat(cut.gain),
    )
    gain = if_enough_rows(
        &node.limits, splat(cut.left_rows), splat(node.rows.n - cut.left_rows), gain
    )
    offer(best, cut.id, largest(gain))


# Many outputs: the lanes hold outputs, and not cuts.


cdef inline specialised add_outputs(
    const Sweep* sweep, Field field, const int64_t* words, double left_weight, double* squared
) noexcept nogil:
    """Add a row to the left side. Unless it is NULL, write the sum of the squared contrasts."""
    cdef vec left = splat(left_weight), right = splat(sweep.node.totals[0] - left_weight)
    cdef vec left_sum, contrast
    cdef vec squares[OUTPUT_BLOCK]
    cdef double parts[OUTPUT_BLOCK]
    cdef double* sums = sweep.sums
    cdef const double* totals = sweep.totals
    cdef Py_ssize_t vector, at = 0, n_sums = sweep.node.layout.n_sums
    for vector in range(OUTPUT_BLOCK // LANES):
        squares[vector] = splat(0)
    while at < n_sums:
        for vector in range(OUTPUT_BLOCK // LANES):
            left_sum = load(sums + at) + unpack(field, long_load(words + at))
            store(sums + at, left_sum)
            contrast = contrast_of(left_sum, load(totals + at), left, right)
            squares[vector] += contrast * contrast
            at += LANES
    if squared:
        for vector in range(OUTPUT_BLOCK // LANES):
            store(parts + vector * LANES, squares[vector])
        squared[0] = ((parts[0] + parts[4]) + (parts[2] + parts[6])) + (
            (parts[1] + parts[5]) + (parts[3] + parts[7])
        )


cdef inline void sweep_outputs(Sweep* sweep, const Order* order, Best* best) noexcept nogil:
    cdef const Node* node = sweep.node
    cdef Field field = Field(node.layout.fields[1].word, 0, -1, node.layout.fields[1].bias)
    cdef Py_ssize_t i, s, n_sums = node.layout.n_sums, n_padded = order.terms.width - field.word
    cdef const int64_t* words
    cdef Cut cut = Cut(0, 0, 0 if node.layout.counts_rows else 1, 0)
    for s in range(n_padded):
        sweep.sums[s] = 0
        sweep.totals[s] = node.totals[1 + s] if s < n_sums else 0
    for i in range(order.keys.n - 1):
        words = order.terms.values + index_of(sweep.items[i]) * order.terms.width
        cut.left_weight += value_in(node.layout.fields, words)
        if node.layout.counts_rows:
            cut.left_rows += value_in(&node.layout.count, words)
        if not ends_a_side(sweep.items, order.keys.n, i, 1):
            add_outputs(sweep, field, words + field.word, cut.left_weight, NULL)
            continue
        add_outputs(sweep, field, words + field.word, cut.left_weight, &cut.gain)
        cut.gain /= cut.left_weight * (node.totals[0] - cut.left_weight)
        cut.id = order.first_id + key_of(sweep.items[i])
        if could_win(best, cut.id, cut.gain):
            offer_if_legal(node, cut, best)


# Many classes, and medians: a pass from each end.


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0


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
            term = sums[0] * sums[0] if node.gain == QUADRATIC else x_log_x(sums[0])
            total += term - sums[1]
            sums[1] = term
        if node.gain == QUADRATIC:
            side.merits[i] = total / weight * node.totals[0]
        elif ends_a_side(sweep.items, n, i, step):
            side.merits[i] = total - n_outputs * x_log_x(weight)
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


cdef inline void sweep_both_sides(Sweep* sweep, const Order* order, Best* best) noexcept nogil:
    cdef const Node* node = sweep.node
    cdef Py_ssize_t i, n = node.rows.n
    cdef Cut cut = Cut(0, 0, 0, 0)
    sweep_side(sweep, sweep.left, 1, order.direction)
    sweep_side(sweep, sweep.right, -1, order.direction)
    cdef double whole = 0 if node.gain == ABSOLUTE else sweep.left.merits[n - 1]
    for i in range(n - 1):
        cut.left_weight += weight_at(node, index_of(sweep.items[i]))
        cut.left_rows = i + 1
        cut.id = order.first_id + key_of(sweep.items[i])
        cut.gain = max(sweep.left.merits[i] + sweep.right.merits[i + 1] - whole, 0)
        if could_win(best, cut.id, cut.gain) & ends_a_side(sweep.items, n, i, 1):
            if order.direction:
                cut.gain = largest(if_monotonic(
                    &node.limits, order.direction, splat(sweep.left.medians[i]),
                    splat(sweep.right.medians[i + 1]), splat(cut.gain),
                ))
            offer_if_legal(node, cut, best)


cdef inline void sweep_order(
    Sweep* sweep, const Order* order, const int64_t* items, Best* best
) noexcept nogil:
    sweep.items = items
    if sweeps_terms(sweep.node):
        sweep_outputs(sweep, order, best)
    else:
        sweep_both_sides(sweep, order, best)
