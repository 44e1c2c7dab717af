"""Estimate all cuts of a tiny subtree's node (see row_sets.pxd). No branch depends on its keys."""
from libc.stdint cimport INT32_MAX, int32_t

from ..base.lanes cimport (
    INT_LANES, float_splat, fvec, int_if_greater, int_load, int_max, int_min, int_permute,
    int_splat, int_store, ivec, minus_one_if_equal, sign_bits, specialised,
)
from ..base.network cimport sort_lanes
from ..criterion.residuals cimport (
    NarrowTotals, estimate_from_squares, minus_one_if_light, spread_narrow_totals, squared_excess,
)
from .row_sets cimport MAX_TINY_ROWS, LaneCuts, RowSet, collect_terms, keep_best, keys_at, keys_from
from .shortlist cimport minus_one_if_small


cdef inline specialised sort_items(
    const RowSet* node, size_t first, int fewest_rows, int height, LaneCuts* cuts
) noexcept nogil:
    """An *item* is a row's key, with its number in the last bits."""
    cdef const int32_t* keys = keys_from(node, first)
    cdef ivec items[MAX_TINY_ROWS]
    cdef int i, n = node.n_rows
    for i in range(height):
        items[i] = int_splat(INT32_MAX)
        if i < fewest_rows or i < n:
            items[i] = keys_at(node, keys, i) | int_splat(i)
    sort_lanes(items, height)
    for i in range(height):
        if i < fewest_rows or i < n:
            int_store(cuts[i].last_keys, items[i])


cdef inline ivec look_up(const int32_t* table, int length, ivec item) noexcept nogil:
    """Processors hold at most 16 integers for that in their registers."""
    cdef ivec number = item & int_splat(min(length, 16) - 1)
    cdef ivec found = int_permute(table, min(length, 16), number)
    if length > 16:
        found = int_if_greater(
            item & int_splat(16), int_splat(0), int_permute(table + 16, 16, number), found
        )
    return found


cdef inline specialised add_further_sums(
    const RowSet* node, const LaneCuts* cuts, int length, fvec* squares
) noexcept nogil:
    """Write each cut's squared excesses, of all sums but the first."""
    cdef int32_t terms[MAX_TINY_ROWS]
    cdef NarrowTotals totals
    cdef ivec words
    cdef Py_ssize_t cut, s, n_cuts = node.n_cuts
    for cut in range(n_cuts):
        squares[cut] = float_splat(0)
    for s in range(1, node.rows.n_sums):
        collect_terms(node, s, terms, &totals)
        words = int_splat(0)
        for cut in range(n_cuts):
            words += look_up(terms, length, int_load(cuts[cut].last_keys))
            squares[cut] += squared_excess(&totals, words)


cdef inline specialised estimate_sorted(
    RowSet* node, size_t first, LaneCuts* cuts, Py_ssize_t n_cuts, int length, bint is_plain
) noexcept nogil:
    """Estimate the cut after each item. Their numbers are below `length`."""
    cdef fvec further_squares[MAX_TINY_ROWS]
    cdef fvec squares
    cdef ivec found, item, following = int_load(cuts.last_keys), best = int_splat(-1)
    cdef ivec words = int_splat(0), left_set = words, number = words
    cdef ivec last_bits = int_splat(MAX_TINY_ROWS - 1)
    cdef NarrowTotals totals
    cdef Py_ssize_t cut
    if not is_plain:
        add_further_sums(node, cuts, length, further_squares)
    spread_narrow_totals(&totals, &node.rows.layout, node.narrow_total)
    for cut in range(n_cuts):
        item, following = following, int_load(cuts[cut + 1].last_keys)
        words += look_up(node.narrow_terms, length, item)
        left_set |= look_up(node.bits, length, item)
        found = minus_one_if_equal(item | last_bits, following | last_bits)
        squares = squared_excess(&totals, words)
        if not is_plain:
            squares += further_squares[cut]
            found |= minus_one_if_light(&totals, words) | minus_one_if_small(
                number, number, n_cuts - 1, node.rows.least_rows - 1
            )
        found |= estimate_from_squares(&totals, words, squares)
        int_store(cuts[cut].estimates, found)
        int_store(cuts[cut].left_sets, left_set)
        best = int_max(best, found & ~last_bits | number)
        number += int_splat(1)
    keep_best(node, first, best)


cdef inline specialised sort_and_estimate(RowSet* node, int fewest_rows, int height) noexcept nogil:
    cdef int length = 8 if height <= 8 else 16 if height <= 16 else MAX_TINY_ROWS
    cdef Py_ssize_t first = 0, n_cuts = height - 1 if fewest_rows == height else node.n_cuts
    cdef LaneCuts* cuts = node.cuts
    while first < node.orders.n:
        sort_items(node, first, fewest_rows, height, cuts)
        if node.rows.is_plain:
            estimate_sorted(node, first, cuts, n_cuts, length, True)
        else:
            estimate_sorted(node, first, cuts, n_cuts, length, False)
        first, cuts = first + INT_LANES, cuts + n_cuts + 1


cdef inline void estimate_all_cuts(RowSet* node) noexcept nogil:
    """For a literal height, the compiler leaves no loop in the network."""
    cdef Py_ssize_t n = node.n_rows
    if n == 3:
        sort_and_estimate(node, 3, 3)
    elif n == 4:
        sort_and_estimate(node, 4, 4)
    elif n <= 6:
        sort_and_estimate(node, 2, 6)
    elif n <= 8:
        sort_and_estimate(node, 7, 8)
    elif n <= 12:
        sort_and_estimate(node, 9, 12)
    elif n <= 16:
        sort_and_estimate(node, 13, 16)
    elif n <= 24:
        sort_and_estimate(node, 17, 24)
    else:
        sort_and_estimate(node, 25, MAX_TINY_ROWS)


cdef inline void list_cuts_of_two(RowSet* node, bint at_random) noexcept nogil:
    """Any order parts two rows alike, or not at all. Without limits, that needs no estimate."""
    cdef LaneCuts* cuts = node.cuts
    cdef ivec a, b
    cdef Py_ssize_t first = 0
    while first < node.orders.n:
        a, b = keys_at(node, keys_from(node, first), 0), keys_at(node, keys_from(node, first), 1)
        int_store(
            cuts.left_sets, int_if_greater(a, b, int_splat(node.bits[1]), int_splat(node.bits[0]))
        )
        if not at_random:
            int_store(cuts[0].last_keys, int_min(a, b | int_splat(1)))
            int_store(cuts[1].last_keys, int_max(a, b | int_splat(1)))
        keep_best(node, first, minus_one_if_equal(a, b))
        first, cuts = first + INT_LANES, cuts + 2
    node.bar = -(not sign_bits(~int_load(node.highest)))
