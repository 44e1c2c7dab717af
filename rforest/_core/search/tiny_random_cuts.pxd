"""Draw and estimate one cut of each order, in a tiny subtree's node (see row_sets.pxd)."""
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint64_t

from ..base.lanes cimport (
    INT_LANES, fvec, int_load, int_max, int_min, int_splat, int_store, ivec, minus_one_if_less,
    specialised, wrapping_add, wrapping_sub,
)
from ..criterion.residuals cimport (
    NarrowTotals, estimate_from_squares, minus_one_if_light, spread_narrow_totals, squared_excess,
)
from ..data.table cimport Feature, Table, unique_at
from ..tree.structure cimport ONLY_MISSING, Gap, Split
from .random_cut cimport (
    fraction_of, key_between, minus_one_if_missing_left, random_bits, threshold_between,
)
from .row_sets cimport (
    FIRST_PRECISE_KEY, MAX_TINY_ROWS, MISSING_ON_RIGHT, LaneCuts, RowSet, cell_of, collect_terms,
    cuts_of, keep_best, keys_at, keys_from,
)
from .shortlist cimport minus_one_if_small


cdef inline void draw_cuts(RowSet* node, uint64_t seed) noexcept nogil:
    """Write each cut's key, and in the left set after it whether missing values go left."""
    cdef ivec key, low, high, highest, bits, turn = int_splat(MAX_TINY_ROWS)
    cdef LaneCuts* cuts = node.cuts
    cdef const int32_t* keys
    cdef Py_ssize_t i, first = 0
    while first < node.orders.n:
        keys, low = keys_from(node, first), int_splat(INT32_MAX)
        high = highest = int_splat(INT32_MIN)
        for i in range(node.n_rows):
            key = keys_at(node, keys, i)
            low, highest = int_min(low, key), int_max(highest, key)
            high = int_max(high, wrapping_add(key, turn))
        high = wrapping_sub(high, turn)
        bits = random_bits(seed, int_load(node.orders.features + first))
        int_store(cuts[0].last_keys, key_between(low, high, fraction_of(bits)))
        int_store(cuts[1].last_keys, highest)
        int_store(cuts[1].left_sets, minus_one_if_missing_left(low, high, bits))
        first, cuts = first + INT_LANES, cuts + 2


cdef inline void draw_precise_cut(
    const RowSet* node, const Feature* feature, size_t order, uint64_t seed, Split* split
) noexcept nogil:
    """Write the threshold and the gap of a feature whose values do not fit the lanes."""
    cdef const int32_t* keys = node.orders.keys + cell_of(order, 0)
    cdef int32_t codes[MAX_TINY_ROWS]
    cdef int32_t key, low = INT32_MAX, high = 0
    cdef Py_ssize_t i, n = 0
    cdef bint goes_left
    for i in range(node.n_rows):
        key = keys[node.places[i] * INT_LANES]
        codes[n] = key - FIRST_PRECISE_KEY
        n += key != MISSING_ON_RIGHT
    for i in range(n):
        low, high = min(low, codes[i]), max(high, codes[i])
    split.gap = Gap(0, ONLY_MISSING)
    split.threshold = threshold_between(feature, min(low, high), high, fraction_of(
        random_bits(seed, int_splat(node.orders.features[order]))
    ))
    for i in range(n):
        goes_left = unique_at(feature, codes[i]) <= split.threshold
        split.gap.below = max(split.gap.below, codes[i] * goes_left)
        split.gap.above = min(split.gap.above, codes[i] | INT32_MAX * goes_left)


cdef inline void draw_precise_cuts(RowSet* node, const Table* table, uint64_t seed) noexcept nogil:
    """Correct the keys that `draw_cuts` gave such features."""
    cdef const Feature* feature
    cdef Split split
    cdef size_t order
    for order in range(<size_t>node.orders.n):
        feature = table.features + node.orders.features[order]
        if feature.coding.is_precise:
            draw_precise_cut(node, feature, order, seed, &split)
            cuts_of(node, order).last_keys[order % INT_LANES] = FIRST_PRECISE_KEY + split.gap.below


cdef inline specialised estimate_random_cut(
    RowSet* node, size_t first, LaneCuts* cut, bint is_plain
) noexcept nogil:
    cdef const int32_t* keys = keys_from(node, first)
    cdef ivec go_left[MAX_TINY_ROWS]
    cdef int32_t terms[MAX_TINY_ROWS]
    cdef ivec turn = int_load(cut[1].left_sets) & int_splat(MAX_TINY_ROWS)
    cdef ivec last = wrapping_add(int_load(cut.last_keys), turn)
    cdef ivec further, words = int_splat(0), left_set = words, n_left = words
    cdef NarrowTotals totals, further_totals
    cdef Py_ssize_t i, s, n = node.n_rows
    for i in range(n):
        go_left[i] = ~minus_one_if_less(last, wrapping_add(keys_at(node, keys, i), turn))
        left_set |= int_splat(node.bits[i]) & go_left[i]
        words += int_splat(node.narrow_terms[i]) & go_left[i]
        n_left -= go_left[i]
    spread_narrow_totals(&totals, &node.rows.layout, node.narrow_total)
    cdef fvec squares = squared_excess(&totals, words)
    cdef ivec found = minus_one_if_light(&totals, words)
    if not is_plain:
        found |= minus_one_if_small(n_left, n_left, n, node.rows.least_rows)
        for s in range(1, node.rows.n_sums):
            collect_terms(node, s, terms, &further_totals)
            further = int_splat(0)
            for i in range(n):
                further += int_splat(terms[i]) & go_left[i]
            squares += squared_excess(&further_totals, further)
    found |= estimate_from_squares(&totals, words, squares)
    int_store(cut.estimates, found)
    int_store(cut.left_sets, left_set)
    keep_best(node, first, found & int_splat(-MAX_TINY_ROWS) | found >> 31)


cdef inline void estimate_random_cuts(RowSet* node) noexcept nogil:
    cdef LaneCuts* cuts = node.cuts
    cdef Py_ssize_t first = 0
    while first < node.orders.n:
        if node.rows.is_plain:
            estimate_random_cut(node, first, cuts, True)
        else:
            estimate_random_cut(node, first, cuts, False)
        first, cuts = first + INT_LANES, cuts + 2
