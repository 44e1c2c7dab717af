"""The sweep of many outputs under the quadratic gain. The lanes hold outputs, and not cuts.

The rows' residuals are rounded to 32 bits and added in the order of the keys, which brackets each
cut's gain. Only cuts that may be the best get their exact sums, and are listed.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, LANES, PADDING, add_words, bits_of, float_splat, float_sum, fvec, int_load,
    int_splat, int_store, ivec, load, long_load, long_store_ints, n_int_vectors, n_vectors,
    specialised, splat, to_floats,
)
from ..base.picks cimport find_within
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, item_of, key_of
from ..criterion.gains cimport ILLEGAL, sides_fit
from ..criterion.node cimport Node, most_words
from ..criterion.sums cimport Field, unpack, value_in
from .cuts cimport Order, Scorer, make_room, write_cut


cdef enum:
    UNITS = 1 << 30  # of residuals in the node's weight, which no sum of them exceeds
    MAX_GROUPED_KEYS = 1024


cdef struct Groups:
    # Rows, or all rows of a key.
    int32_t* residuals  # padded with zeros to whole vectors
    double* weights
    double* counts  # of rows, if the node counts them


cdef struct OutputSweep:
    Groups rows
    bint has_node_rows  # they are the node's own
    Groups keys  # all zero between orders
    double* bounds  # of the cut after each group, in sorted order

    double* means
    int32_t* excesses  # of the left side
    int64_t* words  # likewise
    double bar  # some cut of the node gains this much


cdef inline int allocate_groups(Groups* groups, list memory, size_t n, size_t width) except -1:
    groups.residuals = <int32_t*>scratch(memory, n * width, sizeof(int32_t))
    groups.weights = <double*>scratch(memory, n, sizeof(double))
    groups.counts = <double*>scratch(memory, n, sizeof(double))
    return 0


cdef inline int allocate_output_sweep(
    OutputSweep* sweep, list memory, const Node* node, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t width = node.targets.n_outputs + PADDING
    if node.targets.n_outputs > 1:
        allocate_groups(&sweep.rows, memory, n_rows, width)
        allocate_groups(&sweep.keys, memory, MAX_GROUPED_KEYS, width)
        sweep.bounds = <double*>scratch(memory, n_rows, sizeof(double))
        sweep.means = <double*>scratch(memory, width, sizeof(double))
        sweep.excesses = <int32_t*>scratch(memory, width, sizeof(int32_t))
        sweep.words = <int64_t*>scratch(memory, most_words(node.targets), sizeof(int64_t))
    return 0


cdef inline void round_residuals(
    OutputSweep* sweep, const Node* node, const Order* order
) noexcept nogil:
    """Each sum fills a word. Adding 1.5 * 2^52 leaves a rounded number in a double's last bits."""
    cdef Field field = Field(node.layout.fields[1].word, 0, -1, node.layout.fields[1].bias)
    cdef Py_ssize_t i, s, vector, n_sums = node.layout.n_sums
    cdef double weight, scale = UNITS / node.totals[0]
    cdef int32_t* residuals = sweep.rows.residuals
    cdef const int64_t* words
    if order.is_whole and sweep.has_node_rows:
        return
    for s in range(n_sums):
        sweep.means[s] = node.totals[1 + s] / node.totals[0]
    for i in range(order.keys.n):
        words = order.terms.values + i * order.terms.width
        sweep.rows.weights[i] = weight = value_in(node.layout.fields, words)
        if node.layout.counts_rows:
            sweep.rows.counts[i] = value_in(&node.layout.count, words)
        for vector in range(n_vectors(n_sums)):
            s = vector * LANES
            long_store_ints(residuals + s, bits_of(splat(1.5 * 2.0 ** 52) + splat(scale) * (
                unpack(field, long_load(words + field.word + s))
                - load(sweep.means + s) * splat(weight)
            )))
        int_store(residuals + n_sums, int_splat(0))
        residuals += INT_LANES * n_int_vectors(n_sums)
    sweep.has_node_rows = order.is_whole


cdef inline float add_residuals(int32_t* excesses, const int32_t* row, size_t width) noexcept nogil:
    """Return the sum of the squares of the new excesses."""
    cdef fvec squares = float_splat(0)
    cdef ivec excess
    cdef size_t vector
    for vector in range(width // INT_LANES):
        excess = int_load(excesses + vector * INT_LANES) + int_load(row + vector * INT_LANES)
        int_store(excesses + vector * INT_LANES, excess)
        squares += to_floats(excess) * to_floats(excess)
    return float_sum(squares)


cdef inline double bound_cuts(
    OutputSweep* sweep, const Node* node, Groups groups, const int64_t* items, Py_ssize_t n
) noexcept nogil:
    """Write the bounds, raise the bar, and return the highest bound."""
    cdef OutputSweep at = sweep[0]
    cdef Py_ssize_t i, place, n_sums = node.layout.n_sums
    cdef bint counts_rows = node.layout.counts_rows
    cdef size_t width = INT_LANES * n_int_vectors(n_sums)
    cdef double squared, spread, length, left = 0, total = node.totals[0], top = ILLEGAL
    cdef double scale = (total * total / UNITS) * (total * total / UNITS)
    # Each residual is off by half a unit, and each step in float32 by 2^-24 of its result.
    cdef double error = 0.51 * node.rows.n * sqrt(n_sums), slack = (n_sums + 32) * 2.0 ** -24
    cdef double upper = scale * (1 + slack), lower = scale * (1 - slack), left_rows = 0
    memset(at.excesses, 0, width * sizeof(int32_t))
    for i in range(n - 1):
        place = index_of(items[i])
        squared = add_residuals(at.excesses, groups.residuals + place * width, width)
        left += groups.weights[place]
        spread = left * (total - left)
        if counts_rows:
            left_rows += groups.counts[place]
        at.bounds[i] = ILLEGAL
        # Most cuts need no root, since (a + e)^2 <= (17 / 16) a^2 + 17 e^2.
        if (squared + 16 * error * error) * (17.0 / 16 * upper) < at.bar * spread:
            continue
        if key_of(items[i]) != key_of(items[i + 1]) and sides_fit(node, left, left_rows):
            length = sqrt(squared)
            at.bounds[i] = (length + error) * (length + error) * (upper / spread)
            at.bar = max(at.bar, (length - error) * abs(length - error) * (lower / spread))
            top = max(top, at.bounds[i])
    sweep.bar = at.bar
    return top


cdef inline specialised add_group(
    Groups target, size_t at, Groups source, size_t place, const Node* node, size_t width, int sign
) noexcept nogil:
    cdef int32_t* sums = target.residuals + at * width
    cdef const int32_t* added = source.residuals + place * width
    cdef size_t j = 0
    while j < width:
        int_store(sums + j, int_load(sums + j) + int_splat(sign) * int_load(added + j))
        j += INT_LANES
    target.weights[at] += sign * source.weights[place]
    if node.layout.counts_rows:
        target.counts[at] += sign * source.counts[place]


cdef inline double bound_keys(
    OutputSweep* sweep, const Node* node, const Order* order, int32_t* places, int64_t* items
) noexcept nogil:
    """Return a bound on the cuts of an order of few keys, which needs no sort.

    Residuals add up to zero, so those of one key follow from the others. That of the first row
    tends to be common.
    """
    cdef const int32_t* keys = order.keys.values
    cdef Groups rows = sweep.rows, groups = sweep.keys
    cdef int32_t key, low = order.keys.low, common = keys[0] - low
    cdef size_t width = INT_LANES * n_int_vectors(node.layout.n_sums)
    cdef Py_ssize_t i, n = 0, n_keys = order.keys.high - low + 1
    round_residuals(sweep, node, order)
    cdef Py_ssize_t n_others = find_within(keys, order.keys.n, low, keys[0] - 1, places)
    n_others += find_within(keys, order.keys.n, keys[0] + 1, order.keys.high, places + n_others)
    for i in range(n_others):
        add_group(groups, keys[places[i]] - low, rows, places[i], node, width, 1)
    groups.weights[common], groups.counts[common] = node.totals[0], node.rows.n
    for key in range(n_keys):
        items[n] = item_of(key, key)
        n += groups.weights[key] != 0
    for i in range(n):
        if index_of(items[i]) != common:
            add_group(groups, common, groups, index_of(items[i]), node, width, -1)
    cdef double top = bound_cuts(sweep, node, groups, items, n)
    memset(groups.residuals, 0, n_keys * width * sizeof(int32_t))
    memset(groups.weights, 0, n_keys * sizeof(double))
    memset(groups.counts, 0, n_keys * sizeof(double))
    return top


cdef inline void sweep_outputs(
    OutputSweep* sweep, Scorer* scorer, const Order* order, const int64_t* items
) noexcept nogil:
    cdef Py_ssize_t i, n_added = 0, width = order.terms.width
    round_residuals(sweep, scorer.node, order)
    if bound_cuts(sweep, scorer.node, sweep.rows, items, order.keys.n) < sweep.bar:
        return
    memset(sweep.words, 0, width * sizeof(int64_t))
    for i in range(order.keys.n - 1):
        if sweep.bounds[i] < sweep.bar:
            continue
        while n_added <= i:
            add_words(sweep.words, order.terms.values + index_of(items[n_added]) * width, width)
            n_added += 1
        make_room(scorer, 1, order.direction)
        write_cut(scorer, sweep.words, order.first_id + key_of(items[i]))
        scorer.cuts.n += 1
