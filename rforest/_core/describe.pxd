"""Fill in a `Node` from its rows' weights and targets."""
from libc.math cimport INFINITY, fabs, log
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from .floats cimport unit_scale
from .lanes cimport pair, pair_add, pair_of, pair_store
from .node cimport MAX_BATCHED_WIDTH, MIN_BOUNDED_ROWS, Node, round_up_even
from .settings cimport (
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
        if node.has_terms or node.is_batched:
            for i in range(node.n_rows):
                node.terms[i * node.full_width + node.count_at] = 1


# Classification


cdef inline Py_ssize_t read_classes(Node* node) noexcept nogil:
    """Give each class in the node a slot, so that work follows the classes that are left."""
    cdef const Targets* targets = node.targets
    cdef const int32_t* rows = node.rows
    cdef const int32_t* labels
    cdef int32_t* slots
    cdef int32_t* slot_of = node.slot_of
    cdef const double* all_weights = targets.weights
    cdef double* weights = node.weights
    cdef Py_ssize_t i, output, n = node.n_rows, n_outputs = targets.n_outputs
    cdef const int32_t* tags = node.tags
    cdef bint has_tags = targets.has_tags
    cdef int32_t label, n_slots = 0
    for output in range(n_outputs):
        labels = targets.labels + output
        slots = node.slots + output * n
        for i in range(n):
            label = tags[i] >> COUNT_BITS if has_tags else labels[rows[i] * n_outputs]
            if slot_of[label] == 0:
                n_slots += 1
                slot_of[label] = n_slots
                node.class_of[n_slots] = label
            slots[i] = slot_of[label]
        node.output_ends[output] = n_slots + 1
    for i in range(n):
        weights[i] = tags[i] & MAX_COUNT if has_tags else all_weights[rows[i]]
    for i in range(n_slots):
        slot_of[node.class_of[i + 1]] = 0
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


cdef inline pair unpack_counts(uint64_t counts) noexcept nogil:
    return pair_of(<uint32_t>counts, <uint32_t>(counts >> 32))


cdef inline bint read_counts(Node* node, bint needs_terms) noexcept nogil:
    """The commonest case, in one pass."""
    cdef const int32_t* tags = node.tags
    cdef uint64_t* counts = node.counts
    cdef uint64_t total = 0
    cdef uint32_t count
    cdef Py_ssize_t i, n = node.n_rows
    for i in range(n):
        count = tags[i] & MAX_COUNT
        counts[i] = count | <uint64_t>(count & -(tags[i] >> COUNT_BITS)) << 32
        total += counts[i]
    pair_store(node.totals, unpack_counts(total))
    if not 0 < node.totals[1] < node.totals[0]:
        return False
    lay_out(node, 1, False)
    cdef Py_ssize_t width = node.full_width
    if needs_terms:
        for i in range(n):
            pair_store(node.terms + i * width, unpack_counts(counts[i]))
    node.has_terms = True
    node.origin = 0
    node.target_scale = 1
    node.weight_scale = 1
    return True


cdef inline void spell_out_slots(Node* node) noexcept nogil:
    cdef Py_ssize_t i, output, n = node.n_rows, width = node.full_width
    cdef double* terms = node.terms
    memset(terms, 0, n * width * sizeof(double))
    for output in range(node.targets.n_outputs):
        for i in range(n):
            terms[i * width] = node.weights[i]
            terms[i * width + node.slots[output * n + i]] = node.weights[i]


cdef inline void sum_classes(Node* node, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t i, output, slot, n = node.n_rows
    cdef const int32_t* slots
    cdef double* totals = node.totals
    lay_out(node, n_classes, False)
    node.has_terms = False
    # Four copies, so that neighbouring rows of one class do not wait for each other.
    memset(totals, 0, 4 * node.width * sizeof(double))
    for output in range(node.targets.n_outputs):
        slots = node.slots + output * n
        for i in range(n):
            totals[4 * slots[i] + (i & 3)] += node.weights[i]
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
        return read_counts(
            node, node.n_rows <= settings.max_batched_rows or settings.always_needs_terms
        )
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


cdef inline double read_numbers(Node* node, double* total_weight) noexcept nogil:
    """Copy weights and targets, and return the widest range of an output."""
    cdef const Targets* targets = node.targets
    cdef const int32_t* rows = node.rows
    cdef Py_ssize_t i, output, n_outputs = targets.n_outputs, width = node.full_width
    cdef const double* all_weights = targets.weights
    cdef const double* numbers = targets.numbers
    cdef double* weights = node.weights
    cdef double* terms = node.terms
    cdef double y, low, high, weight = 0, widest = 0
    for output in range(n_outputs):
        low = INFINITY
        high = -INFINITY
        weight = 0
        for i in range(node.n_rows):
            y = numbers[rows[i] * n_outputs + output]
            terms[i * width + 1 + output] = y
            weights[i] = all_weights[rows[i]]
            weight += weights[i]
            low = min(low, y)
            high = max(high, y)
        node.lows[output] = 0 if node.criterion == POISSON else low
        if high > low:
            widest = max(widest, high - node.lows[output])
    total_weight[0] = weight
    return widest


cdef inline void sum_numbers(Node* node, double weight_scale) noexcept nogil:
    cdef Py_ssize_t i, output, width = node.full_width
    cdef double weight, term, low, total = 0, total_weight = 0
    cdef double scale = node.target_scale
    cdef double* terms = node.terms
    for output in range(node.n_sums):
        low = node.lows[output]
        total = 0
        total_weight = 0
        for i in range(node.n_rows):
            weight = node.weights[i] * weight_scale
            term = on_grid(weight * ((terms[i * width + 1 + output] - low) * scale))
            terms[i * width] = weight
            terms[i * width + 1 + output] = term
            total += term
            total_weight += weight
        node.totals[1 + output] = total
    node.totals[0] = total_weight


cdef inline void add_deviations(Node* node) noexcept nogil:
    cdef Py_ssize_t i, output
    cdef double mean
    cdef double* terms
    for output in range(node.n_sums):
        mean = node.totals[1 + output] / node.totals[0]
        for i in range(node.n_rows):
            terms = node.terms + i * node.full_width
            terms[node.deviations_at + output] = fabs(terms[1 + output] - mean * terms[0])


cdef inline bint describe_numbers(Node* node, bint may_bound) noexcept nogil:
    cdef double total_weight = 0
    lay_out(node, node.targets.n_outputs, may_bound and node.criterion != ABSOLUTE_ERROR)
    cdef double widest = read_numbers(node, &total_weight)
    if widest == 0:
        return False
    node.has_terms = True
    node.origin = node.lows[0]
    node.target_scale = unit_scale(widest)
    if node.targets.whole_weights:
        node.weight_scale = unit_scale(total_weight)
        sum_numbers(node, node.weight_scale)
    else:
        round_weights(node)
        sum_numbers(node, 1)
    if node.deviations_at:
        add_deviations(node)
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
    node.is_batched = n_rows <= settings.max_batched_rows and node.width <= MAX_BATCHED_WIDTH
    if node.is_batched and not node.has_terms:
        spell_out_slots(node)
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
