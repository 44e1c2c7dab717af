"""Search orders that are sorted already, by narrow terms (see criterion/residuals.pxd).

An *item* is a key above its row's place, which stays the same throughout a subtree.
"""
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport (
    INT_LANES, PADDING, greater_bits, int_gather, int_lane_numbers, int_largest, int_last, int_load,
    int_max, int_running_sums, int_splat, int_store, ivec, lowest_bit, minus_one_if_less,
    n_int_vectors, wrapping_add,
)
from ..criterion.node cimport Node
from ..criterion.residuals cimport (
    NarrowLayout, NarrowTotals, bar_below, estimate_from_squares, minus_one_if_light,
    spread_narrow_totals, squared_excess, write_narrow_terms,
)
from .cuts cimport Scorer, first_id_of, make_room, write_cut
from .shortlist cimport minus_one_if_small


cdef enum:
    KEPT_PLACE_BITS = 9
    MAX_KEPT_ROWS = 1 << KEPT_PLACE_BITS
    MAX_SCANNED = 64


cdef struct ScannedOrder:
    const int32_t* items
    int32_t priority
    int32_t top  # its highest estimate


cdef struct Scanner:
    # The node's terms, by place.
    int64_t terms[MAX_KEPT_ROWS]
    int32_t narrow_terms[MAX_KEPT_ROWS]
    NarrowLayout layout
    NarrowTotals totals
    # The orders that wait for `confirm_scanned`.
    ScannedOrder scanned[MAX_SCANNED]
    Py_ssize_t n_scanned
    int32_t estimates[MAX_SCANNED * (MAX_KEPT_ROWS + PADDING)]
    int32_t places[MAX_KEPT_ROWS + PADDING]  # scratch


cdef inline void start_scanning(
    Scanner* scanner, const Node* node, const int32_t* places
) noexcept nogil:
    """`places` are those of the node's rows."""
    cdef const int64_t* terms = node.terms.values
    cdef int32_t total = 0
    cdef Py_ssize_t i
    scanner.layout = write_narrow_terms(node, scanner.places, 0)
    for i in range(node.rows.n):
        scanner.terms[places[i]] = terms[i]
        scanner.narrow_terms[places[i]] = scanner.places[i]
        total += scanner.places[i]
    spread_narrow_totals(&scanner.totals, &scanner.layout, total)


cdef inline int32_t* estimates_of(Scanner* scanner, Py_ssize_t number, Py_ssize_t n) noexcept nogil:
    return scanner.estimates + number * n_int_vectors(n) * INT_LANES


cdef inline void scan_order(
    Scanner* scanner, const Node* node, const int32_t* items, int32_t priority
) noexcept nogil:
    """Estimate the cut after each item."""
    cdef Py_ssize_t at = 0, n = node.rows.n, least_rows = <Py_ssize_t>node.limits.min_rows
    cdef int32_t* estimates = estimates_of(scanner, scanner.n_scanned, n)
    cdef int32_t* places = scanner.places
    cdef ivec added, words, changed, found, before = int_splat(0), top = int_splat(-1)
    cdef ivec place_mask = int_splat(MAX_KEPT_ROWS - 1), n_left = int_lane_numbers() + int_splat(1)
    cdef NarrowTotals totals = scanner.totals
    while at < n:
        int_store(places + at, int_load(items + at) & place_mask)
        at += INT_LANES
    at = 0
    while at < n - least_rows:
        added = int_running_sums(int_gather(scanner.narrow_terms, sizeof(int32_t), places + at))
        words, changed = before + added, int_load(items + at + 1) ^ int_load(items + at)
        found = (
            estimate_from_squares(&totals, words, squared_excess(&totals, words))
            | minus_one_if_light(&totals, words)
            | minus_one_if_less(changed, int_splat(MAX_KEPT_ROWS))  # the next key is the same
            | minus_one_if_small(n_left, n_left, n, least_rows)
        )
        int_store(estimates + at, found)
        top = int_max(top, found)
        before += int_last(added)
        n_left += int_splat(INT_LANES)
        at += INT_LANES
    scanner.scanned[scanner.n_scanned] = ScannedOrder(items, priority, int_largest(top))
    scanner.n_scanned += 1


cdef inline void list_finalists(
    Scanner* scanner, Scorer* scorer, Py_ssize_t number, int32_t bar
) noexcept nogil:
    """Give the scorer the exact sums of an order's cuts that reach the bar."""
    cdef const ScannedOrder* order = scanner.scanned + number
    cdef Py_ssize_t last, i = 0, at = 0, n = scorer.node.rows.n
    cdef const int32_t* estimates = estimates_of(scanner, number, n)
    cdef int64_t left, total = 0, first_id = first_id_of(order.priority)
    cdef unsigned int reach
    while at < n - <Py_ssize_t>scorer.node.limits.min_rows:
        reach = greater_bits(int_load(estimates + at), int_splat(bar - 1))
        while reach:
            last = at + lowest_bit(reach)
            reach &= reach - 1
            while i <= last:
                total = wrapping_add(total, scanner.terms[order.items[i] & MAX_KEPT_ROWS - 1])
                i += 1
            left = total  # a pointer to `total` would keep it out of a register
            make_room(scorer, 1, 0)
            write_cut(scorer, &left, first_id + (order.items[last] >> KEPT_PLACE_BITS))
            scorer.cuts.n += 1
        at += INT_LANES


cdef inline void confirm_scanned(Scanner* scanner, Scorer* scorer) noexcept nogil:
    cdef int32_t bar, top = -1
    cdef Py_ssize_t i
    for i in range(scanner.n_scanned):
        top = max(top, scanner.scanned[i].top)
    bar = bar_below(max(top, 0), &scanner.layout)
    for i in range(scanner.n_scanned):
        if scanner.scanned[i].top >= bar:
            list_finalists(scanner, scorer, i, bar)
    scanner.n_scanned = 0
