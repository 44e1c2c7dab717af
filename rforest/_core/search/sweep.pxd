"""The search by sorting, for what bins cannot do: absolute error, and very many classes.

Rows join one side one at a time, from the left and then from the right. A side's *merit* is
minus its weighted impurity, up to terms that all cuts share.
"""
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..criterion.criteria cimport ILLEGAL, if_large_enough, if_monotonic
from .cuts cimport Best, Order, could_win, offer
from ..base.lanes cimport largest, splat, vec
from ..criterion.medians cimport Median, RankTree, add_rank, clear_ranks, rank_reaching, rank_tree_size
from ..criterion.node cimport Node, widest_sums
from ..base.runtime cimport scratch
from ..data.settings cimport ABSOLUTE_ERROR, ENTROPY, GINI, SWEEP, Settings
from ..base.sorting cimport index_of, item_of, key_of, sort_items


cdef struct Side:
    # After each row that joins, in the order of the keys.
    double* merits
    double* medians


cdef struct Sweep:
    const Node* node
    Side left
    Side right
    int64_t* items
    int64_t* spare_items
    double* class_sums
    # Absolute error, output by output: each row's rank by target, and the sorted targets.
    int32_t* ranks
    double* sorted_targets
    RankTree rank_tree


cdef inline int allocate_sweep(
    Sweep* sweep, list memory, const Node* node, const Settings* settings, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t n_ranked = n_rows if settings.criterion == ABSOLUTE_ERROR else 0
    cdef Py_ssize_t n_outputs = node.targets.n_outputs
    sweep.node = node
    sweep.left.merits = <double*>scratch(memory, n_rows, sizeof(double))
    sweep.right.merits = <double*>scratch(memory, n_rows, sizeof(double))
    sweep.left.medians = <double*>scratch(memory, n_ranked, sizeof(double))
    sweep.right.medians = <double*>scratch(memory, n_ranked, sizeof(double))
    sweep.items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    sweep.spare_items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    sweep.class_sums = <double*>scratch(memory, 2 * widest_sums(node.targets), sizeof(double))
    sweep.ranks = <int32_t*>scratch(memory, n_ranked * n_outputs, sizeof(int32_t))
    sweep.sorted_targets = <double*>scratch(memory, n_ranked * n_outputs, sizeof(double))
    sweep.rank_tree.nodes = <double*>scratch(memory, rank_tree_size(n_ranked), sizeof(double))
    return 0


cdef inline bint should_sweep(
    const Node* node, const Settings* settings, bint sparse, bint batched
) noexcept nogil:
    if node.criterion == ABSOLUTE_ERROR:
        return True
    if node.criterion not in (GINI, ENTROPY):
        return False
    if node.has_terms or batched or settings.monotonic:
        return False
    if settings.strategy:
        return settings.strategy == SWEEP
    # Bins cost classes * sqrt(rows), and a sweep costs rows.
    cdef Py_ssize_t n_classes = node.n_sums // node.targets.n_outputs
    return (
        not sparse and not settings.random_cuts
        and n_classes > 12 and n_classes * n_classes > 4 * node.n_rows
    )


cdef inline void start_sweep(Sweep* sweep) noexcept nogil:
    """Rank the node's rows by each target."""
    cdef const Node* node = sweep.node
    cdef Py_ssize_t i, output, cell, n = node.n_rows, n_outputs = node.targets.n_outputs
    if node.criterion != ABSOLUTE_ERROR:
        return
    for output in range(n_outputs):
        for i in range(n):
            sweep.items[i] = item_of(node.targets.labels[node.rows[i] * n_outputs + output], i)
        sort_items(sweep.items, sweep.spare_items, n)
        for i in range(n):
            sweep.ranks[output * n + index_of(sweep.items[i])] = i
            cell = node.rows[index_of(sweep.items[i])] * n_outputs + output
            sweep.sorted_targets[output * n + i] = (
                node.targets.numbers[cell] - node.lows[output]
            ) * node.target_scale


cdef inline double x_log_x(double x) noexcept nogil:
    return x * log(x) if x > 0 else 0


cdef inline bint ends_a_side(const Sweep* sweep, Py_ssize_t i, Py_ssize_t step) noexcept nogil:
    return (
        not 0 <= i + step < sweep.node.n_rows
        or key_of(sweep.items[i]) != key_of(sweep.items[i + step])
    )


cdef inline void sweep_classes(
    Sweep* sweep, Side side, Py_ssize_t i, Py_ssize_t step
) noexcept nogil:
    cdef const Node* node = sweep.node
    cdef Py_ssize_t _joined, output, place, n = node.n_rows, n_outputs = node.targets.n_outputs
    cdef double weight = 0, total = 0, term
    cdef double* sums  # a class's weight, and its term in the total
    memset(sweep.class_sums, 0, 2 * node.width * sizeof(double))
    for _joined in range(n):
        place = index_of(sweep.items[i])
        weight += node.weights[place]
        for output in range(n_outputs):
            sums = sweep.class_sums + 2 * node.slots[output * n + place]
            sums[0] += node.weights[place]
            term = sums[0] * sums[0] if node.criterion == GINI else x_log_x(sums[0])
            total += term - sums[1]
            sums[1] = term
        if node.criterion == GINI:
            side.merits[i] = total / weight * node.totals[0]
        elif ends_a_side(sweep, i, step):
            side.merits[i] = total - n_outputs * x_log_x(weight)
        i += step


cdef inline void sweep_medians(
    Sweep* sweep, Side side, Py_ssize_t output, Py_ssize_t i, Py_ssize_t step, bint keep_medians
) noexcept nogil:
    """Add minus the absolute error around the median."""
    cdef const Node* node = sweep.node
    cdef Py_ssize_t _joined, place, n = node.n_rows
    cdef const double* targets = sweep.sorted_targets + output * n
    cdef const double* terms
    cdef double weight = 0, total = 0, median
    cdef Median middle
    clear_ranks(&sweep.rank_tree, n)
    for _joined in range(n):
        place = index_of(sweep.items[i])
        terms = node.terms + place * node.full_width
        weight += terms[0]
        total += terms[1 + output]
        add_rank(&sweep.rank_tree, sweep.ranks[output * n + place], terms[0], terms[1 + output])
        if ends_a_side(sweep, i, step):
            middle = rank_reaching(&sweep.rank_tree, n, weight / 2)
            median = targets[middle.rank]
            side.merits[i] -= (
                total - 2 * middle.sum_below - median * (weight - 2 * middle.weight_below)
            )
            if keep_medians:  # half a step of the weights' grid further lies the upper median
                middle = rank_reaching(&sweep.rank_tree, n, weight / 2 + 2.0 ** -52)
                side.medians[i] = (median + targets[middle.rank]) / 2
        i += step


cdef inline void sweep_side(Sweep* sweep, Side side, Py_ssize_t step, int direction) noexcept nogil:
    cdef Py_ssize_t output, n = sweep.node.n_rows
    cdef Py_ssize_t first = 0 if step > 0 else n - 1
    if sweep.node.criterion != ABSOLUTE_ERROR:
        sweep_classes(sweep, side, first, step)
        return
    memset(side.merits, 0, n * sizeof(double))
    for output in range(sweep.node.targets.n_outputs):
        sweep_medians(sweep, side, output, first, step, direction != 0)


cdef inline double constrain(
    const Sweep* sweep, int direction, Py_ssize_t last, double left_weight, double gain
) noexcept nogil:
    cdef const Node* node = sweep.node
    cdef vec legal = if_large_enough(node, splat(last + 1), splat(left_weight), splat(gain))
    legal = if_large_enough(
        node, splat(node.n_rows - last - 1), splat(node.totals[0] - left_weight), legal
    )
    if direction:
        legal = if_monotonic(
            node, direction, splat(sweep.left.medians[last]), splat(sweep.right.medians[last + 1]),
            legal,
        )
    return largest(legal)


cdef inline void sweep_order(Sweep* sweep, const Order* order, Best* best) noexcept nogil:
    """Offer every cut of an order that holds all of the node's rows."""
    cdef const Node* node = sweep.node
    cdef Py_ssize_t i, place, n = node.n_rows
    cdef double gain, weight = 0
    for i in range(n):
        sweep.items[i] = item_of(order.rows.keys[i], i)
    sort_items(sweep.items, sweep.spare_items, n)
    sweep_side(sweep, sweep.left, 1, order.direction)
    sweep_side(sweep, sweep.right, -1, order.direction)
    for i in range(n - 1):
        place = index_of(sweep.items[i])
        weight += node.terms[place * node.full_width] if node.has_terms else node.weights[place]
        gain = sweep.left.merits[i] + sweep.right.merits[i + 1] - sweep.left.merits[n - 1]
        gain = max(gain, 0) if ends_a_side(sweep, i, 1) else ILLEGAL
        if could_win(best, order.proposal.priority, gain) and 0 < weight < node.totals[0]:
            if node.is_constrained:
                gain = constrain(sweep, order.direction, i, weight, gain)
            offer(best, order, gain, key_of(sweep.items[i]))
