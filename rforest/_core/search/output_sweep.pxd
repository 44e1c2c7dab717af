"""The sweep of many outputs under the quadratic gain. The lanes hold outputs, and not cuts.

The rows' residuals are rounded to 32 bits and added in sorted order, which brackets each cut's
gain. Only cuts that may be the best get their exact sums, and are listed.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, LANES, PADDING, add_words, bits_of, float_splat, float_sum, fvec, int_load,
    int_splat, int_store, ivec, load, long_load, long_store_ints, n_int_vectors, n_vectors,
    splat, to_floats,
)
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, key_of
from ..criterion.gains cimport ILLEGAL, sides_fit
from ..criterion.node cimport Node, most_words
from ..criterion.sums cimport Field, unpack, value_in
from .cuts cimport Order, Scorer, make_room, write_cut


cdef enum:
    UNITS = 1 << 30  # of residuals in the node's weight, which no sum of them exceeds


cdef struct OutputSweep:
    # Per row.
    int32_t* residuals  # padded with zeros to whole vectors
    double* weights
    bint has_node_rows  # those two are of the node's own rows
    double* bounds  # of the cut after it, in sorted order

    double* means
    int32_t* excesses  # of the left side
    int64_t* words  # likewise
    double bar  # some cut of the node gains this much


cdef inline int allocate_output_sweep(
    OutputSweep* sweep, list memory, const Node* node, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t width = node.targets.n_outputs + PADDING
    if node.targets.n_outputs > 1:
        sweep.residuals = <int32_t*>scratch(memory, n_rows * width, sizeof(int32_t))
        sweep.weights = <double*>scratch(memory, n_rows, sizeof(double))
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
    cdef int32_t* residuals = sweep.residuals
    cdef const int64_t* words
    for s in range(n_sums):
        sweep.means[s] = node.totals[1 + s] / node.totals[0]
    for i in range(order.keys.n):
        words = order.terms.values + i * order.terms.width
        sweep.weights[i] = weight = value_in(node.layout.fields, words)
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
    OutputSweep* sweep, const Node* node, const Order* order, const int64_t* items
) noexcept nogil:
    """Write the bounds, raise the bar, and return the highest bound."""
    cdef OutputSweep at = sweep[0]
    cdef Py_ssize_t i, place, n = order.keys.n, n_sums = node.layout.n_sums
    cdef const Field* count = &node.layout.count
    cdef bint counts_rows = node.layout.counts_rows
    cdef size_t width = INT_LANES * n_int_vectors(n_sums)
    cdef double squared, spread, length, left = 0, total = node.totals[0], top = ILLEGAL
    cdef double scale = (total * total / UNITS) * (total * total / UNITS)
    # Each residual is off by half a unit, and each step in float32 by 2^-24 of its result.
    cdef double error = 0.51 * n * sqrt(n_sums), slack = (n_sums + 32) * 2.0 ** -24
    cdef double upper = scale * (1 + slack), lower = scale * (1 - slack), left_rows = 0
    memset(at.excesses, 0, width * sizeof(int32_t))
    for i in range(n - 1):
        place = index_of(items[i])
        squared = add_residuals(at.excesses, at.residuals + place * width, width)
        left += at.weights[place]
        spread = left * (total - left)
        if counts_rows:
            left_rows += value_in(count, order.terms.values + place * order.terms.width)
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


cdef inline void sweep_outputs(
    OutputSweep* sweep, Scorer* scorer, const Order* order, const int64_t* items
) noexcept nogil:
    cdef Py_ssize_t i, n_added = 0, width = order.terms.width
    if not (order.is_whole and sweep.has_node_rows):
        round_residuals(sweep, scorer.node, order)
    sweep.bar = max(sweep.bar, scorer.best.gain)
    if bound_cuts(sweep, scorer.node, order, items) < sweep.bar:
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
