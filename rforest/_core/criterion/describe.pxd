"""Fill in a `Node` from its rows' weights and targets."""
from libc.math cimport INFINITY, fabs, log
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from ..base.floats cimport unit_scale
from ..base.lanes cimport (
    INT_LANES, LANES, int_load, int_splat, int_store, int_store_zipped, int_sum, ivec,
    load_ints, minus_one_if_less, minus_one_if_within, n_int_vectors, pair, pair_add, pair_of,
    pair_store, specialised, store,
)
from .node cimport MIN_BOUNDED_ROWS, Node, round_up_even
from ..data.settings cimport (
    ABSOLUTE_ERROR, COUNT_BITS, ENTROPY, GINI, MAX_COUNT, MISCLASSIFICATION, POISSON, SQUARED_ERROR,
    Settings, Targets, rescale_impurity,
)


cdef inline double on_grid(double x) noexcept nogil:
    """Round an x in [-1, 1] to a multiple of 2^-51. Sums of such are exact up to 4."""
    return (x + 3.0) - 3.0


cdef inline void lay_out(Node* node, Py_ssize_t n_sums, bint deviations) noexcept nogil:
    cdef Py_ssize_t end = 1 + n_sums + (node.min_rows > 1)
    node.n_sums = n_sums
    node.count_at = end - 1 if node.min_rows > 1 else 0
    node.deviations_at = end if deviations else 0
    node.width = round_up_even(end)
    node.full_width = round_up_even(end + n_sums * deviations)


cdef inline void round_weights(Node* node) noexcept nogil:
    """Put fractional weights on the grid. None rounds to zero."""
    cdef double total = 0, weight
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        total += fabs(node.weights[i])
    node.weight_scale = unit_scale(total)
    for i in range(node.n_rows):
        weight = on_grid(node.weights[i] * node.weight_scale)
        node.weights[i] = weight if weight != 0 else 2.0 ** -51


cdef inline void count_rows(Node* node) noexcept nogil:
    cdef Py_ssize_t i
    if node.count_at:
        node.totals[node.count_at] = node.n_rows
        if node.has_terms:
            for i in range(node.n_rows):
                node.terms[i * node.full_width + node.count_at] = 1
        else:
            for i in range(node.n_rows):
                node.slots[node.targets.n_outputs * node.n_rows + i] = node.count_at
                node.ones[i] = 1


# Classification


cdef inline specialised give_slots(
    Node* node, Py_ssize_t output, bint has_tags, Py_ssize_t* n_slots
) noexcept nogil:
    cdef Py_ssize_t i, n = node.n_rows, n_outputs = node.targets.n_outputs, last = n_slots[0]
    cdef const int32_t* rows = node.rows
    cdef const int32_t* tags = node.tags
    cdef const int32_t* labels = node.targets.labels + output
    cdef int32_t* slots = node.slots + output * n
    cdef int32_t* slot_of = node.slot_of
    cdef int32_t label, slot
    for i in range(n):
        label = tags[i] >> COUNT_BITS if has_tags else labels[rows[i] * n_outputs]
        slot = slot_of[label]
        if slot == 0:
            last += 1
            slot = slot_of[label] = last
            node.class_of[last] = label
        slots[i] = slot
    n_slots[0] = last
    node.output_ends[output] = last + 1


cdef inline void spell_out_weights(const int32_t* tags, double* weights) noexcept nogil:
    cdef int32_t counts[INT_LANES]
    cdef int vector
    int_store(counts, int_load(tags) & int_splat(MAX_COUNT))
    for vector in range(INT_LANES // LANES):
        store(weights + vector * LANES, load_ints(counts + vector * LANES))


cdef inline Py_ssize_t read_classes(Node* node) noexcept nogil:
    """Give each class in the node a slot, so that work follows the classes that are left."""
    cdef const int32_t* rows = node.rows
    cdef const int32_t* tags = node.tags
    cdef const double* all_weights = node.targets.weights
    cdef double* weights = node.weights
    cdef Py_ssize_t i, output, n = node.n_rows, n_slots = 0
    if node.targets.has_tags:
        give_slots(node, 0, True, &n_slots)
        for i in range(n_int_vectors(n)):
            spell_out_weights(tags + i * INT_LANES, weights + i * INT_LANES)
    else:
        for output in range(node.targets.n_outputs):
            give_slots(node, output, False, &n_slots)
        for i in range(n):
            weights[i] = all_weights[rows[i]]
    for i in range(n_slots):
        node.slot_of[node.class_of[i + 1]] = 0
    return n_slots


cdef inline void sum_two_classes(Node* node) noexcept nogil:
    """Two classes need only one sum, as if the target were an indicator of the first."""
    cdef const double* weights = node.weights
    cdef const int32_t* slots = node.slots
    cdef double* out = node.terms
    cdef pair terms, total = pair_of(0, 0)
    lay_out(node, 1, False)
    cdef Py_ssize_t i, width = node.full_width
    node.has_terms = True
    for i in range(node.n_rows):
        terms = pair_of(weights[i], weights[i] * (2 - slots[i]))
        pair_store(out + i * width, terms)
        total = pair_add(total, terms)
    pair_store(node.totals, total)


cdef inline void spell_out_counts(const Node* node, double* terms) noexcept nogil:
    cdef const int32_t* halves = <const int32_t*>node.counts
    cdef Py_ssize_t block, vector, at
    for block in range(n_int_vectors(node.n_rows)):
        for vector in range(2 * INT_LANES // LANES):
            at = 2 * INT_LANES * block + vector * LANES
            store(terms + at, load_ints(halves + at))


cdef inline bint read_counts(Node* node, bint needs_terms) noexcept nogil:
    """The commonest case, in one pass."""
    cdef const int32_t* tags = node.tags
    cdef int32_t* halves = <int32_t*>node.counts
    cdef ivec tag, weights = int_splat(0), positives = weights
    cdef ivec total = weights, total_positives = weights
    cdef Py_ssize_t at = 0, n = node.n_rows
    while at < n:
        total += weights
        total_positives += positives
        tag = int_load(tags + at)
        weights = tag & int_splat(MAX_COUNT)
        positives = weights & minus_one_if_less(int_splat(MAX_COUNT), tag)
        int_store_zipped(halves + 2 * at, weights, positives)
        at += INT_LANES
    total += weights & minus_one_if_within(at - INT_LANES, n)
    total_positives += positives & minus_one_if_within(at - INT_LANES, n)
    cdef int32_t weight = int_sum(total), positive = int_sum(total_positives)
    if <uint32_t>(positive - 1) >= <uint32_t>(weight - 1):
        return False
    pair_store(node.totals, pair_of(weight, positive))
    lay_out(node, 1, False)
    if needs_terms:
        spell_out_counts(node, node.terms)
    node.has_terms = True
    node.origin = 0
    node.target_scale = 1
    node.weight_scale = 1
    return True


cdef inline void spell_out_slots(const Node* node, double* terms) noexcept nogil:
    cdef Py_ssize_t i, output, n = node.n_rows, width = node.full_width
    memset(terms, 0, n * width * sizeof(double))
    for i in range(n):
        terms[i * width + node.count_at] = 1
        terms[i * width] = node.weights[i]
    for output in range(node.targets.n_outputs):
        for i in range(n):
            terms[i * width + node.slots[output * n + i]] = node.weights[i]


cdef inline void sum_classes(Node* node, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t i, copy, output, slot, n = node.n_rows
    cdef const double* weights = node.weights
    cdef const int32_t* slots
    cdef double* totals = node.totals
    lay_out(node, n_classes, False)
    node.has_terms = False
    # Four copies, so that neighbouring rows of one class do not wait for each other.
    memset(totals, 0, 4 * node.width * sizeof(double))
    for output in range(node.targets.n_outputs):
        slots = node.slots + output * n
        for i in range(n // 4):
            for copy in range(4):
                totals[4 * <size_t>slots[4 * i + copy] + copy] += weights[4 * i + copy]
        for i in range(n // 4 * 4, n):
            totals[4 * slots[i]] += weights[i]
    for slot in range(node.width):
        totals[slot] = (
            totals[4 * slot] + totals[4 * slot + 1] + totals[4 * slot + 2] + totals[4 * slot + 3]
        )
    for slot in range(1, node.output_ends[0]):
        totals[0] += totals[slot]


cdef inline bint describe_classes(Node* node, const Settings* settings) noexcept nogil:
    node.has_counts = (
        node.targets.has_tags and node.targets.n_classes == 2
        and node.min_rows == 1 and node.criterion != MISCLASSIFICATION
    )
    if node.has_counts:
        return read_counts(node, settings.needs_terms)
    cdef Py_ssize_t n_classes = read_classes(node)
    if n_classes == node.targets.n_outputs:
        return False
    node.weight_scale = 1
    if not node.targets.whole_weights:
        round_weights(node)
    # The first sum is that of the first row's class, whose share is y or 1 - y.
    node.origin = node.class_of[1] == 0
    node.target_scale = -1 if node.class_of[1] == 0 else 1
    if n_classes == 2 and node.criterion != MISCLASSIFICATION:
        sum_two_classes(node)
    else:
        sum_classes(node, n_classes)
    return True


# Regression


cdef inline specialised read_numbers(
    Node* node, Py_ssize_t n_outputs, double* widest, double* total_weight
) noexcept nogil:
    """Copy weights and targets, and find the widest range of an output."""
    cdef const int32_t* rows = node.rows
    cdef Py_ssize_t i, output, n = node.n_rows, width = node.full_width
    cdef const double* all_weights = node.targets.weights
    cdef const double* numbers = node.targets.numbers
    cdef double* weights = node.weights
    cdef double* terms = node.terms
    cdef double y, row_weight, low, high, weight
    for output in range(n_outputs):
        low = INFINITY
        high = -INFINITY
        weight = 0
        for i in range(n):
            y = numbers[rows[i] * n_outputs + output]
            row_weight = all_weights[rows[i]]
            terms[i * width + 1 + output] = y
            weights[i] = row_weight
            weight += row_weight
            low = min(y, low)
            high = max(y, high)
        node.lows[output] = 0 if node.criterion == POISSON else low
        total_weight[0] = weight
        if high > low:
            widest[0] = max(widest[0], high - node.lows[output])


cdef inline specialised sum_numbers(
    Node* node, Py_ssize_t n_outputs, double weight_scale
) noexcept nogil:
    cdef Py_ssize_t i, output, n = node.n_rows, width = node.full_width
    cdef double weight, term, low, total, total_weight
    cdef double scale = node.target_scale
    cdef const double* weights = node.weights
    cdef double* terms = node.terms
    for output in range(n_outputs):
        low = node.lows[output]
        total = 0
        total_weight = 0
        for i in range(n):
            weight = weights[i] * weight_scale
            term = on_grid(weight * ((terms[i * width + 1 + output] - low) * scale))
            terms[i * width] = weight
            terms[i * width + 1 + output] = term
            total += term
            total_weight += weight
        node.totals[0] = total_weight
        node.totals[1 + output] = total


cdef inline void add_deviations(Node* node) noexcept nogil:
    cdef Py_ssize_t i, output
    cdef double mean
    cdef double* terms
    for output in range(node.n_sums):
        mean = node.totals[1 + output] / node.totals[0]
        for i in range(node.n_rows):
            terms = node.terms + i * node.full_width
            terms[node.deviations_at + output] = fabs(terms[1 + output] - mean * terms[0])
    node.has_deviations = True


cdef inline bint describe_numbers(Node* node, bint may_bound) noexcept nogil:
    cdef double widest = 0, total_weight = 0, weight_scale = 1
    cdef Py_ssize_t n_outputs = node.targets.n_outputs
    lay_out(node, node.targets.n_outputs, may_bound and node.criterion != ABSOLUTE_ERROR)
    if n_outputs == 1:
        read_numbers(node, 1, &widest, &total_weight)
    else:
        read_numbers(node, n_outputs, &widest, &total_weight)
    if widest == 0:
        return False
    node.has_terms = True
    node.origin = node.lows[0]
    node.target_scale = unit_scale(widest)
    if node.targets.whole_weights:
        weight_scale = node.weight_scale = unit_scale(total_weight)
    else:
        round_weights(node)
    if n_outputs == 1:
        sum_numbers(node, 1, weight_scale)
    else:
        sum_numbers(node, n_outputs, weight_scale)
    node.has_deviations = False
    return True


cdef inline double impurity_per_gain(const Node* node) noexcept nogil:
    if node.criterion == ENTROPY:
        return 1 / log(2)
    if node.criterion == GINI:  # for two classes, twice the squared error of an indicator
        return (1 + node.has_terms) / node.totals[0]
    cdef double unit = rescale_impurity(1, node.targets.scale / node.target_scale, node.criterion)
    return unit / node.totals[0] if node.criterion == SQUARED_ERROR else unit


cdef inline bint describe(
    Node* node, const Settings* settings, const int32_t* rows, const int32_t* tags,
    Py_ssize_t n_rows, double lower, double upper,
) noexcept nogil:
    """Prepare the node of `rows`, whose value must stay in [lower, upper]. False if it is pure."""
    cdef const Targets* targets = node.targets
    node.rows = rows
    node.tags = tags
    node.n_rows = n_rows
    node.criterion = settings.criterion
    node.min_rows = settings.min_samples_leaf
    cdef bint may_bound = not settings.random_cuts and (
        n_rows >= MIN_BOUNDED_ROWS or settings.strategy
    )
    if not (
        describe_numbers(node, may_bound) if targets.numbers else describe_classes(node, settings)
    ):
        return False
    count_rows(node)

    cdef double weight = node.totals[0]
    cdef double tree_weight = targets.total_weight * node.weight_scale
    node.gain_unit = impurity_per_gain(node) / (tree_weight * targets.n_outputs)
    node.perfect_gain = INFINITY
    if n_rows == 2:
        node.perfect_gain = 0  # there is only one way to split
    elif node.criterion == GINI and node.has_terms and not targets.negative_weights:
        node.perfect_gain = node.totals[1] * (weight - node.totals[1]) * (1 - 1e-15)

    node.is_constrained = (
        node.count_at or settings.min_weight_fraction_leaf > 0 or settings.monotonic != NULL
    )
    if node.is_constrained:
        node.min_weight = settings.min_weight_fraction_leaf * tree_weight
        if not targets.whole_weights:  # rounding must not fail a child of exactly that weight
            node.min_weight *= 1 - 1e-10
        lower = (lower - node.origin) * node.target_scale
        upper = (upper - node.origin) * node.target_scale
        node.lower = min(lower, upper)
        node.upper = max(lower, upper)
    return True
