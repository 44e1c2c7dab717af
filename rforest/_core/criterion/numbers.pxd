"""The terms of regression: a row adds its weight times its target.

Targets are measured from the node's lowest, in units of its widest range. So neither their unit
nor their offset matters.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.floats cimport unit_scale
from ..base.lanes cimport (
    LANES, bits_of, first_lanes, from_bits, largest, load, long_gather, long_if_greater,
    long_lane_numbers, long_load_ints, long_splat, long_store, long_sum, lvec, n_vectors, smallest,
    specialised, splat, store, store_in_pairs, vec, vmax, vmin, wrapping_add, wrapping_shift,
)
from ..data.settings cimport (
    ABSOLUTE, EFFECTS, MAX_COUNT, MIXED, QUADRATIC, SWEEP, Rows, Settings, is_on, sweeps_only,
)
from .node cimport Node, count_term, read_totals, start_layout, use_dense_terms, weight_at
from .sums cimport (
    FRACTION_BITS, WORD_BITS, Field, Layout, add_field, add_up, end_terms, to_term, to_units,
    unpack,
)


cdef enum:
    MIN_FRACTION_BITS = 46  # a sum gives up a few bits to share a word with the weight
    MIN_SWEPT_OUTPUTS = 7
    ROWS_IN_TILE = 32  # stay in the cache, while one vector of their outputs follows another


cdef inline double read_one_output(
    Node* node, const double* numbers, const int32_t* at, double* values
) noexcept nogil:
    """Copy `numbers[at]` into `values`, note the lowest, and return their range."""
    cdef vec value, first = splat(numbers[at[0]]), low = first, high = first
    cdef Py_ssize_t i = 0, n = node.rows.n
    while i < n:
        value = from_bits(long_if_greater(
            long_splat(n - i), long_lane_numbers(),
            long_gather(numbers, sizeof(double), at + i, LANES), bits_of(first),
        ))
        store(values + i, value)
        low = vmin(low, value)
        high = vmax(high, value)
        i += LANES
    node.scale.origins[0] = smallest(low)
    return largest(high) - node.scale.origins[0]


cdef inline vec outputs_from(const double* row, int32_t first, int32_t n_outputs) noexcept nogil:
    """Load a vector of a row's targets. Spare lanes repeat the last."""
    cdef int32_t at[LANES]
    cdef int32_t lane
    if first + LANES <= n_outputs:
        return load(row + first)
    for lane in range(LANES):
        at[lane] = min(first + lane, n_outputs - 1)
    return from_bits(long_gather(row, sizeof(double), at, LANES))


cdef inline double read_outputs(Node* node, double* highs) noexcept nogil:
    """Note each output's lowest target, and return the widest range."""
    cdef Py_ssize_t i, vector, at, start = 0, n_outputs = node.targets.n_outputs
    cdef const double* numbers = node.targets.numbers
    cdef double* lows = node.scale.origins
    cdef Rows rows = node.rows
    cdef vec value, low, high, widest = splat(0)
    while start < rows.n:
        for vector in range(n_vectors(n_outputs)):
            at = vector * LANES
            low = load(lows + at) if start else splat(INFINITY)
            high = load(highs + at) if start else splat(-INFINITY)
            for i in range(start, min(start + ROWS_IN_TILE, rows.n)):
                value = outputs_from(numbers + rows.ids[i] * n_outputs, at, n_outputs)
                low, high = vmin(value, low), vmax(value, high)
            store(lows + at, low)
            store(highs + at, high)
            widest = vmax(high - low, widest)
        start += ROWS_IN_TILE
    return largest(widest)


cdef inline specialised write_one_output(
    Node* node, const double* values, int n_words
) noexcept nogil:
    """The sum lies in the last of one or two words, and all else in the first."""
    cdef const int32_t* tags = node.rows.tags
    cdef const double* weights = node.weights
    cdef int64_t* terms = node.terms.values
    cdef Field weight_field = node.layout.fields[0], field = node.layout.fields[1]
    cdef vec weight, origin = splat(node.scale.origins[0]), scale = splat(node.scale.target)
    cdef lvec first, last, first_total = long_splat(0), last_total = long_splat(0)
    cdef lvec one_row = long_splat(count_term(&node.layout))
    cdef Py_ssize_t at = 0, n = node.rows.n
    while at < n:
        if n_words == 1 or tags:
            first = long_load_ints(tags + at) & long_splat(MAX_COUNT)
            weight = from_bits(first | bits_of(splat(2.0 ** 52))) - splat(2.0 ** 52)
        else:
            weight = load(weights + at)
            first = to_units(weight_field, weight)
        last = to_units(field, weight * ((load(values + at) - origin) * scale))
        if n_words == 1:
            first += wrapping_shift(last, field.shift)
        first = first_lanes(first + one_row, n - at)
        first_total = wrapping_add(first_total, first)
        if n_words == 1:
            long_store(terms + at, first)
        else:
            last = first_lanes(last, n - at)
            last_total += last
            store_in_pairs(terms + 2 * at, first, last)
        at += LANES
    end_terms(node.terms, n)
    node.total_words[0], node.total_words[1] = long_sum(first_total), long_sum(last_total)


cdef inline void write_words(Node* node, const double* values) noexcept nogil:
    """Each sum fills a word. One output comes from `values`, and several from the targets."""
    cdef Layout layout = node.layout
    cdef Py_ssize_t i, output, n_outputs = layout.n_sums
    cdef Field field = layout.fields[1]
    cdef const double* origins = node.scale.origins
    cdef const double* row
    cdef double weight, scale = node.scale.target
    cdef int64_t* terms = node.terms.values
    field.shift = 0
    memset(terms, 0, node.rows.n * layout.n_words * sizeof(int64_t))
    for i in range(node.rows.n):
        weight = weight_at(node, i)
        terms[0] = to_term(layout.fields, weight)
        terms[layout.count.word] += count_term(&layout)
        row = values + i if n_outputs == 1 else node.targets.numbers + node.rows.ids[i] * n_outputs
        for output in range(n_outputs):
            terms[field.word + output] = to_term(
                &field, weight * ((row[output] - origins[output]) * scale)
            )
        terms += layout.n_words
    end_terms(node.terms, node.rows.n)
    add_up(node.terms, NULL, node.rows.n, layout.n_words, node.total_words)


cdef inline bint suits_sweep(const Node* node, const Settings* settings) noexcept nogil:
    return node.gain == ABSOLUTE or (
        node.gain == QUADRATIC and not settings.random_thresholds and is_on(settings, SWEEP)
        and not node.targets.negative_weights
        and node.layout.n_sums >= (2 if sweeps_only(settings) else MIN_SWEPT_OUTPUTS)
    )


cdef inline bint has_mixed_row(Rows rows) noexcept nogil:
    cdef int32_t all_tags = 0
    cdef Py_ssize_t i
    for i in range(rows.n if rows.tags else 0):
        all_tags |= rows.tags[i]
    return all_tags & MIXED != 0


cdef inline bint describe_numbers(
    Node* node, const Settings* settings, int weight_bits, const double* values, double widest
) noexcept nogil:
    """Finish a node whose rows have been weighed and read. Return False if it is pure."""
    if widest == 0 and not has_mixed_row(node.rows):
        return False
    cdef Layout* layout = &node.layout
    cdef Py_ssize_t s
    cdef int exponent = weight_bits if node.rows.tags else 0  # no sum reaches 2 to this power
    node.scale.target = unit_scale(widest or 1)
    layout.n_sums = 1 if settings.criterion.terms == EFFECTS else node.targets.n_outputs
    node.needs_sweep = suits_sweep(node, settings)
    start_layout(node, weight_bits)
    cdef int n_bits = min(WORD_BITS - layout.used_bits, <int>FRACTION_BITS)
    if node.rows.tags and layout.n_sums == 1 and n_bits >= MIN_FRACTION_BITS:
        layout.fields[1] = add_field(layout, n_bits, exponent - n_bits)
        node.terms.slots = NULL
        node.terms.width = 1
        write_one_output(node, values, 1)
    else:
        for s in range(1, layout.n_sums + 1):
            layout.fields[s] = add_field(layout, WORD_BITS, exponent - FRACTION_BITS)
        use_dense_terms(node)
        if layout.n_words == 2:
            write_one_output(node, values, 2)
        else:
            write_words(node, values)
    read_totals(node)
    return True
