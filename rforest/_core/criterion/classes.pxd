"""The terms of classification: a row adds its weight to the sum of its class.

Only the classes in the node get a sum, so that work follows the classes that are left.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t, uint8_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, LANES, first_lanes, int_gather_first, int_if_greater, int_lane_numbers, int_load,
    int_shuffle, int_splat, int_store, int_sum, ivec, load, long_if_greater, long_lane_numbers,
    long_load_ints, long_splat, long_sum, long_union, lowest_bit, lvec, minus_one_if_within,
    specialised, store_in_pairs, wrapping_add, wrapping_mul, wrapping_shift,
)
from ..base.runtime cimport scratch
from ..data.settings cimport (
    COUNT_BITS, LOGARITHMIC, MAX_COUNT, QUADRATIC, SWEEP, Rows, Settings, Targets, is_on, label_at,
    sweeps_only,
)
from .node cimport (
    MAX_DENSE_ROWS, MAX_DENSE_WORDS, Classes, Node, add_weight_field, count_term, read_totals,
    start_layout, use_dense_terms, weigh_rows, weight_at,
)
from .sums cimport (
    WORD_BITS, Field, Layout, add_field, add_up, end_terms, to_term, to_units, value_in,
)


cdef enum:
    MIN_SWEPT_CLASSES = 13
    MIN_SWEPT_LABELS = 24  # outputs of two classes each


cdef struct ClassScratch:
    uint8_t* is_listed  # per class; all zero between nodes
    int64_t* unit_terms  # per class: what a weight of one unit adds to its word
    int32_t* word_of  # per class
    int32_t* lowest  # class, per output
    int32_t* highest
    int32_t* output_of  # per sum, if each output has one
    int32_t* slots


cdef inline int allocate_class_scratch(
    ClassScratch* work, list memory, const Targets* targets, Py_ssize_t n_rows
) except -1:
    work.is_listed = <uint8_t*>scratch(memory, targets.n_classes, sizeof(uint8_t))
    work.unit_terms = <int64_t*>scratch(memory, targets.n_classes, sizeof(int64_t))
    work.word_of = <int32_t*>scratch(memory, targets.n_classes, sizeof(int32_t))
    work.lowest = <int32_t*>scratch(memory, targets.n_outputs, sizeof(int32_t))
    work.highest = <int32_t*>scratch(memory, targets.n_outputs, sizeof(int32_t))
    work.output_of = <int32_t*>scratch(memory, targets.n_outputs + 1, sizeof(int32_t))
    work.slots = <int32_t*>scratch(memory, n_rows * (targets.n_outputs + 1), sizeof(int32_t))
    return 0


cdef inline specialised write_pair_terms(
    ivec tags, int32_t second, int64_t* terms, ivec* weights, ivec* sums
) noexcept nogil:
    cdef ivec weight = tags & int_splat(MAX_COUNT), lanes = int_lane_numbers()
    cdef ivec added = int_if_greater(int_splat(second << COUNT_BITS), tags, int_splat(0), weight)
    cdef ivec zipped = (lanes >> 1) + (lanes & int_splat(1)) * int_splat(INT_LANES)
    int_store(<int32_t*>terms, int_shuffle(weight, added, zipped))
    int_store(
        <int32_t*>terms + INT_LANES,
        int_shuffle(weight, added, zipped + int_splat((INT_LANES + 1) // 2)),
    )
    weights[0] += weight
    sums[0] += added


cdef inline void finish_pair(Node* node, Field second) noexcept nogil:
    node.layout.n_sums, node.layout.fields[1] = 1, second
    node.classes.are_pairs = True
    node.needs_sweep = False
    use_dense_terms(node)
    end_terms(node.terms, node.rows.n)


cdef inline bint describe_pair(Node* node, int32_t second) noexcept nogil:
    """The commonest case, in one pass: tags of two classes, and no count of rows."""
    cdef const int32_t* tags = node.rows.tags
    cdef int64_t* terms = node.terms.values
    cdef ivec weights = int_splat(0), sums = weights
    cdef Py_ssize_t at = 0, n = node.rows.n
    while at + INT_LANES < n:
        write_pair_terms(int_load(tags + at), second, terms + at, &weights, &sums)
        at += INT_LANES
    write_pair_terms(
        int_load(tags + at) & minus_one_if_within(at, n), second, terms + at, &weights, &sums
    )
    cdef int32_t weight = int_sum(weights), total = int_sum(sums)
    if not 0 < total < weight:
        return False
    node.total_words[0] = weight | <int64_t>total << 32
    node.scale.weight = 1
    start_layout(node, 32)
    finish_pair(node, add_field(&node.layout, 32, 0))
    node.totals[0], node.totals[1] = weight, total
    return True


cdef inline bint describe_weighted_pair(Node* node) noexcept nogil:
    """The same for positive fractions as weights, where the targets have only two classes."""
    cdef const int32_t* labels = node.targets.labels
    cdef const int32_t* ids = node.rows.ids
    cdef const double* weights = node.weights
    cdef int64_t* terms = node.terms.values
    cdef int32_t in_rows[INT_LANES]
    cdef lvec weight, added, total = long_splat(0), second = total
    cdef Py_ssize_t at = 0, n = node.rows.n
    cdef int n_bits = weigh_rows(node)
    start_layout(node, n_bits)
    cdef Field field = add_weight_field(node, n_bits)
    while at < n:
        weight = first_lanes(to_units(field, load(weights + at)), n - at)
        int_store(in_rows, int_gather_first(labels, sizeof(int32_t), ids + at, LANES))
        added = weight & -long_load_ints(in_rows)
        store_in_pairs(terms + 2 * at, weight, added)
        total += weight
        second += added
        at += LANES
    node.total_words[0], node.total_words[1] = long_sum(total), long_sum(second)
    finish_pair(node, field)
    read_totals(node)
    return 0 < node.total_words[1] < node.total_words[0]


cdef inline uint64_t set_of_classes(const Node* node) noexcept nogil:
    """Return a bit for each class in the node, of one output with up to 64."""
    cdef const int32_t* labels = node.targets.labels
    cdef Rows rows = node.rows
    cdef lvec ones, bits = long_splat(0)
    cdef uint64_t present = 0
    cdef Py_ssize_t at = 0
    if not node.targets.tags_hold_classes:
        for at in range(rows.n):
            present |= 1ULL << labels[rows.ids[at]]
        return present
    while at < rows.n:
        ones = long_if_greater(
            long_splat(rows.n - at), long_lane_numbers(), long_splat(1), long_splat(0)
        )
        bits |= wrapping_shift(ones, long_load_ints(rows.tags + at) >> COUNT_BITS & long_splat(63))
        at += LANES
    return long_union(bits)


cdef inline Py_ssize_t list_few_classes(Node* node) noexcept nogil:
    cdef uint64_t present = set_of_classes(node)
    cdef Py_ssize_t n = 0
    while present:
        n += 1
        node.classes.class_of[n] = lowest_bit(present)
        present &= present - 1
    node.classes.output_ends[0] = n + 1
    return n


cdef inline void find_class_ranges(const Node* node, ClassScratch work) noexcept nogil:
    cdef Py_ssize_t i, output, n_outputs = node.targets.n_outputs
    cdef const int32_t* labels
    for output in range(n_outputs):
        work.lowest[output], work.highest[output] = INT32_MAX, 0
    for i in range(node.rows.n):
        labels = node.targets.labels + node.rows.ids[i] * n_outputs
        for output in range(n_outputs):
            work.lowest[output] = min(labels[output], work.lowest[output])
            work.highest[output] = max(labels[output], work.highest[output])


cdef inline Py_ssize_t list_classes(Node* node, const ClassScratch* work) noexcept nogil:
    """Fill in `class_of` and `output_ends`, and return the number of classes."""
    cdef Targets targets = node.targets[0]
    if targets.n_outputs == 1 and targets.n_classes <= 64:
        return list_few_classes(node)
    cdef int32_t* class_of = node.classes.class_of
    cdef Rows rows = node.rows
    cdef Py_ssize_t i, output, n = 0
    cdef uint8_t* is_listed = work.is_listed
    cdef int32_t label
    if targets.n_outputs > 1:
        find_class_ranges(node, work[0])
    for output in range(targets.n_outputs):
        if targets.n_outputs > 1 and work.highest[output] - work.lowest[output] <= 1:
            class_of[n + 1], class_of[n + 2] = work.lowest[output], work.highest[output]
            n += 1 + work.highest[output] - work.lowest[output]
        else:
            for i in range(rows.n):
                label = label_at(&targets, rows, i, output)
                class_of[n + 1] = label
                n += not is_listed[label]
                is_listed[label] = True
        node.classes.output_ends[output] = n + 1
    for i in range(n):
        is_listed[class_of[i + 1]] = False
    return n


cdef inline bint has_shortcuts(const Node* node) noexcept nogil:
    """Tell whether the gain can make do with one sum for two classes, and can be swept."""
    return node.gain == QUADRATIC or node.gain == LOGARITHMIC


cdef inline bint are_pairs(const Node* node) noexcept nogil:
    cdef Py_ssize_t output, start = 1
    for output in range(node.targets.n_outputs):
        if node.classes.output_ends[output] > start + 2:
            return False
        start = node.classes.output_ends[output]
    return has_shortcuts(node)


cdef inline Py_ssize_t keep_second_classes(Node* node, ClassScratch* work) noexcept nogil:
    """Two classes need one sum, as if the target were an indicator of the second."""
    cdef Classes* classes = &node.classes
    cdef Py_ssize_t output, end, n = 0, start = 1
    cdef int32_t first, second
    for output in range(node.targets.n_outputs):
        end = classes.output_ends[output]
        first = min(classes.class_of[start], classes.class_of[end - 1])
        second = max(classes.class_of[start], classes.class_of[end - 1])
        classes.field_of[first] = work.word_of[first] = work.unit_terms[first] = 0
        if second != first:
            n += 1
            classes.class_of[n], work.output_of[n] = second, output
        classes.output_ends[output] = n + 1
        start = end
    return n


cdef inline bint suits_sweep(
    const Node* node, const Settings* settings, bint sparse
) noexcept nogil:
    cdef Py_ssize_t n_classes = node.layout.n_sums
    if not has_shortcuts(node) or settings.random_thresholds or not is_on(settings, SWEEP):
        return False
    if node.classes.are_pairs:
        return node.gain == QUADRATIC and not node.targets.negative_weights and n_classes >= (
            2 if sweeps_only(settings) else MIN_SWEPT_LABELS
        )
    if sparse or sweeps_only(settings):
        return sweeps_only(settings)
    # Bins cost classes * sqrt(rows), and a sweep costs rows.
    n_classes //= node.targets.n_outputs
    return n_classes >= MIN_SWEPT_CLASSES and n_classes * n_classes > 4 * node.rows.n


cdef inline void lay_out_classes(Node* node, ClassScratch* work, int n_bits) noexcept nogil:
    cdef Field field
    cdef Py_ssize_t s
    cdef int32_t label
    for s in range(1, node.layout.n_sums + 1):
        field = node.layout.fields[s] = add_weight_field(node, n_bits)
        label = node.classes.class_of[s]
        node.classes.field_of[label] = s
        work.word_of[label] = field.word
        work.unit_terms[label] = 1LL << field.shift


cdef inline void write_one_word(Node* node, const ClassScratch* work) noexcept nogil:
    cdef const int32_t* tags = node.rows.tags
    cdef const int64_t* unit_terms = work.unit_terms
    cdef int64_t* terms = node.terms.values
    cdef int64_t one_row = count_term(&node.layout)
    cdef Py_ssize_t i
    for i in range(node.rows.n):
        terms[i] = one_row + wrapping_mul(
            tags[i] & MAX_COUNT, unit_terms[tags[i] >> COUNT_BITS] + 1
        )


cdef inline specialised write_two_words(
    Node* node, const ClassScratch* work, bint has_tags
) noexcept nogil:
    """Of one output. The first word starts with the weight."""
    cdef const int32_t* labels = node.targets.labels
    cdef const double* weights = node.weights
    cdef ClassScratch of_class = work[0]
    cdef Field field = node.layout.fields[0]
    cdef Rows rows = node.rows
    cdef int64_t* terms = node.terms.values
    cdef int64_t weight, added, second, one_row = count_term(&node.layout)
    cdef Py_ssize_t i, label
    field.shift = 0  # as it is already, but the compiler then leaves the shift out
    for i in range(rows.n):
        label = rows.tags[i] >> COUNT_BITS if has_tags else labels[rows.ids[i]]
        weight = rows.tags[i] & MAX_COUNT if has_tags else to_term(&field, weights[i])
        added = wrapping_mul(weight, of_class.unit_terms[label])
        second = added & -of_class.word_of[label]
        terms[2 * i], terms[2 * i + 1] = wrapping_add(weight + one_row, added - second), second


cdef inline void write_dense(Node* node, const ClassScratch* work) noexcept nogil:
    cdef Targets targets = node.targets[0]
    cdef Layout layout = node.layout
    cdef Rows rows = node.rows
    cdef int64_t* terms = node.terms.values
    cdef int64_t weight, added
    cdef int32_t label
    cdef Classes classes = node.classes
    cdef const int32_t* output_of = work.output_of
    cdef Py_ssize_t i, s, output
    memset(terms, 0, rows.n * layout.n_words * sizeof(int64_t))
    for i in range(rows.n):
        weight = terms[0] = to_term(layout.fields, weight_at(node, i))
        terms[layout.count.word] += count_term(&layout)
        if classes.are_pairs:  # outputs that are pure have no sum, and are not read
            for s in range(1, layout.n_sums + 1):
                added = weight * (label_at(&targets, rows, i, output_of[s]) == classes.class_of[s])
                terms[layout.fields[s].word] += wrapping_shift(added, layout.fields[s].shift)
        else:
            for output in range(targets.n_outputs):
                label = label_at(&targets, rows, i, output)
                terms[work.word_of[label]] += wrapping_mul(weight, work.unit_terms[label])
        terms += layout.n_words


cdef inline void write_slots(Node* node, const ClassScratch* work) noexcept nogil:
    cdef Targets targets = node.targets[0]
    cdef Layout layout = node.layout
    cdef ClassScratch of_class = work[0]
    cdef Rows rows = node.rows
    cdef int64_t* terms = node.terms.values
    cdef int64_t weight
    cdef int32_t label
    cdef Py_ssize_t i, output, at = 0
    node.terms.slots = work.slots
    node.terms.width = targets.n_outputs + layout.counts_rows
    if targets.tags_hold_classes and not layout.counts_rows:
        for i in range(rows.n):
            label = rows.tags[i] >> COUNT_BITS
            terms[i] = wrapping_mul(rows.tags[i] & MAX_COUNT, of_class.unit_terms[label])
            of_class.slots[i] = of_class.word_of[label]
        return
    for i in range(rows.n):
        weight = to_term(layout.fields, weight_at(node, i))
        for output in range(targets.n_outputs):
            label = label_at(&targets, rows, i, output)
            terms[at] = wrapping_mul(weight, of_class.unit_terms[label])
            of_class.slots[at] = of_class.word_of[label]
            at += 1
        if layout.counts_rows:
            terms[at] = count_term(&layout)
            of_class.slots[at] = layout.count.word
            at += 1


cdef inline bint suits_dense_terms(const Node* node) noexcept nogil:
    cdef Py_ssize_t n_words = node.layout.n_words, n_rows = node.rows.n
    if node.needs_sweep or node.classes.are_pairs:
        return node.classes.are_pairs
    return n_words <= 2 or (n_rows <= MAX_DENSE_ROWS and n_words <= MAX_DENSE_WORDS)


cdef inline void write_terms(Node* node, const ClassScratch* work) noexcept nogil:
    cdef bint suits_two_words = node.layout.n_words == 2 and not (
        node.layout.counts_rows and node.layout.count.word
    )
    if suits_dense_terms(node):
        use_dense_terms(node)
        if node.layout.n_words == 1 and node.targets.tags_hold_classes:
            write_one_word(node, work)
        elif suits_two_words and node.targets.tags_hold_classes:
            write_two_words(node, work, True)
        elif suits_two_words and node.targets.n_outputs == 1 and not node.rows.tags:
            write_two_words(node, work, False)
        else:
            write_dense(node, work)
        end_terms(node.terms, node.rows.n)
    else:
        write_slots(node, work)
    add_up(node.terms, NULL, node.rows.n, node.layout.n_words, node.total_words)
    cdef double weight = 0
    cdef Py_ssize_t s
    if node.terms.slots:
        for s in range(1, node.classes.output_ends[0]):
            weight += value_in(node.layout.fields + s, node.total_words)
        node.total_words[0] += to_term(node.layout.fields, weight)
    read_totals(node)


cdef inline bint describe_classes(
    Node* node, ClassScratch* work, const Settings* settings, bint sparse
) noexcept nogil:
    """Return False if the node is pure."""
    cdef const Targets* targets = node.targets
    cdef bint has_plain_tags = targets.tags_hold_classes and not node.layout.counts_rows
    node.scale.target = 1
    if targets.n_classes == 2 and has_shortcuts(node) and not node.layout.counts_rows:
        if targets.tags_hold_classes:
            return describe_pair(node, 1)
        if targets.n_outputs == 1 and not targets.negative_weights:
            return describe_weighted_pair(node)
    cdef Py_ssize_t n_classes = list_classes(node, work)
    if n_classes == targets.n_outputs:
        return False
    if has_plain_tags and n_classes == 2 and has_shortcuts(node):
        return describe_pair(node, max(node.classes.class_of[1], node.classes.class_of[2]))

    if settings.is_monotonic:  # constraints are about the first sum, and class 1
        node.classes.class_of[1], node.classes.class_of[2] = 1, 0
    cdef int n_bits = weigh_rows(node)
    node.classes.are_pairs = are_pairs(node)
    node.layout.n_sums = keep_second_classes(node, work) if node.classes.are_pairs else n_classes
    node.needs_sweep = suits_sweep(node, settings, sparse)
    start_layout(node, n_bits)
    lay_out_classes(node, work, WORD_BITS if node.needs_sweep else n_bits)
    write_terms(node, work)
    return True
