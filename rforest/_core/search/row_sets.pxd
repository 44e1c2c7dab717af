"""A node of a *tiny subtree*, whose few rows stay in their *places*. A node is a set of those.

Its orders lie in the lanes. tiny_cuts.pxd or tiny_random_cuts.pxd estimates their cuts, and here
the best is confirmed.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport (
    INT_LANES, LANES, greater_bits, int_largest, int_load, int_max, int_splat, int_store, ivec,
    long_load, long_splat, long_store, lowest_bit, lvec, minus_one_if_equal, minus_one_if_less,
    minus_one_if_within, n_vectors, sign_bits, specialised, wrapping_add,
)
from ..criterion.gains cimport ILLEGAL, gain_of_words
from ..criterion.residuals cimport NarrowLayout, NarrowTotals, bar_below, spread_narrow_totals
from ..criterion.sums cimport Field, Terms


cdef enum:
    TINY_PLACE_BITS = 5
    MAX_TINY_ROWS = 1 << TINY_PLACE_BITS
    MAX_TINY_ORDERS = 4096
    MAX_TINY_OUTPUTS = 48  # for more, `SWEEP` is as fast
    MAX_TINY_WORDS = MAX_TINY_OUTPUTS + 16  # with the weight, and room for a vector to run over
    # The key of missing values on the right. Adding MAX_TINY_ROWS wraps it around to the lowest.
    MISSING_ON_RIGHT = 0x7FFFFFFF - (MAX_TINY_ROWS - 1)
    # A random cut reads keys as floats. From this one on, none is subnormal, which would be slow.
    FIRST_PRECISE_KEY = 1 << 30


cdef struct TinyOrders:
    # With missing values, a feature may have a second order, in which they are on the left.
    int32_t* keys  # see `cell_of`, and `keys_of` in split/tiny_orders.pxd
    int32_t* features  # per order
    int32_t n
    bint any_precise  # of the features


cdef struct TinyRows:
    # What a subtree's nodes share.
    int32_t* narrow_terms  # MAX_TINY_ROWS for each sum
    Terms terms
    Field fields[2]  # the weight and the first sum; further sums follow in the next words
    Py_ssize_t n_sums
    NarrowLayout layout
    int32_t least_rows
    bint is_plain  # there is one sum, and any side with a row is legal


cdef struct LaneCuts:
    # A cut of each of a vector of orders.
    int32_t estimates[INT_LANES]
    int32_t left_sets[INT_LANES]
    int32_t last_keys[INT_LANES]  # on the left


cdef struct RowSet:
    # Per row of the node.
    int32_t narrow_terms[MAX_TINY_ROWS]  # of the first sum
    int32_t bits[MAX_TINY_ROWS]
    int32_t places[MAX_TINY_ROWS]

    int32_t highest[INT_LANES]  # estimate, in each lane
    const TinyRows* rows
    uint32_t members
    int32_t narrow_total
    int32_t bar  # the orders whose best reaches this are tied for the highest gain
    Py_ssize_t n_rows
    TinyOrders orders
    Py_ssize_t n_cuts  # of each order
    # Per order: an estimate, whose last bits are the number of its cut; -1 if none is legal.
    int32_t* best
    LaneCuts* cuts  # see `cuts_of`


cdef inline size_t cell_of(size_t order, size_t place) noexcept nogil:
    return (order // INT_LANES * MAX_TINY_ROWS + place) * INT_LANES + order % INT_LANES


cdef inline LaneCuts* cuts_of(const RowSet* node, size_t order) noexcept nogil:
    """An order's cuts are followed by one more, which has only a key: the highest."""
    return node.cuts + order // INT_LANES * (node.n_cuts + 1)


cdef inline const LaneCuts* best_cut_of(const RowSet* node, size_t order) noexcept nogil:
    return cuts_of(node, order) + (node.best[order] & MAX_TINY_ROWS - 1)


cdef inline size_t take_place(uint32_t* bits) noexcept nogil:
    cdef size_t place = lowest_bit(bits[0])
    bits[0] &= bits[0] - 1
    return place


cdef inline void list_members(RowSet* node, const TinyRows* rows, uint32_t members) noexcept nogil:
    cdef const int32_t* terms = rows.narrow_terms
    cdef int32_t term, total = 0
    cdef size_t place, n = 0
    node.rows, node.members = rows, members
    while members:
        node.bits[n] = members & -members
        node.places[n] = place = take_place(&members)
        node.narrow_terms[n] = term = terms[place]
        total += term
        n += 1
    node.n_rows, node.narrow_total = n, total


cdef inline ivec keys_at(const RowSet* node, const int32_t* keys, Py_ssize_t row) noexcept nogil:
    return int_load(keys + <size_t>node.places[row] * INT_LANES)


cdef inline const int32_t* keys_from(const RowSet* node, size_t first) noexcept nogil:
    """Return the keys of a vector of orders, from the `first` on."""
    return node.orders.keys + first * MAX_TINY_ROWS


cdef inline void keep_best(RowSet* node, size_t first, ivec best) noexcept nogil:
    best |= ~minus_one_if_within(first, node.orders.n)
    int_store(node.best + first, best)
    int_store(node.highest, int_max(best, int_load(node.highest)))


cdef inline specialised collect_terms(
    const RowSet* node, Py_ssize_t s, int32_t* terms, NarrowTotals* totals
) noexcept nogil:
    """Write the narrow terms of a further sum."""
    cdef const int32_t* source = node.rows.narrow_terms + s * MAX_TINY_ROWS
    cdef uint32_t members = node.members
    cdef int32_t total = 0
    while members:
        terms[0] = source[take_place(&members)]
        total += terms[0]
        terms += 1
    spread_narrow_totals(totals, &node.rows.layout, total)


cdef inline void set_bar(RowSet* node) noexcept nogil:
    """The bar is -1 if no cut is legal."""
    cdef int32_t top = int_largest(int_load(node.highest))
    node.bar = bar_below(max(top, 0), &node.rows.layout) & -MAX_TINY_ROWS | top >> 31


cdef inline unsigned int tied_in(const RowSet* node, size_t first) noexcept nogil:
    """Tell which of a vector of orders, from the `first` on, reach the bar."""
    return greater_bits(int_load(node.best + first), int_splat(node.bar - 1))


cdef inline bint finalists_agree(const RowSet* node, size_t order) noexcept nogil:
    """Tell whether all cuts that reach the bar part the rows as this order's does. Most do."""
    cdef ivec lefts = int_splat(best_cut_of(node, order).left_sets[order % INT_LANES])
    cdef ivec sets, differs, rights = lefts ^ int_splat(node.members)
    cdef ivec below_bar = int_splat(node.bar - 1)
    cdef const LaneCuts* cuts = node.cuts
    cdef const LaneCuts* end
    cdef unsigned int disagree = 0
    cdef Py_ssize_t first = 0
    while first < node.orders.n:
        differs, end = int_splat(0), cuts + node.n_cuts
        while cuts != end:
            sets = int_load(cuts.left_sets)
            differs |= minus_one_if_less(below_bar, int_load(cuts.estimates)) & ~(
                minus_one_if_equal(sets, lefts) | minus_one_if_equal(sets, rights)
            )
            cuts += 1
        disagree |= sign_bits(differs) & tied_in(node, first)
        first, cuts = first + INT_LANES, end + 1
    return not disagree


cdef inline void add_sides(
    const RowSet* node, uint32_t left_set, int64_t* total, int64_t* left
) noexcept nogil:
    cdef Terms terms = node.rows.terms
    cdef lvec words, of_all, of_left
    cdef Py_ssize_t vector, place
    cdef uint32_t members
    for vector in range(n_vectors(terms.width)):
        of_all, of_left, members = long_splat(0), long_splat(0), node.members
        while members:
            place = take_place(&members)
            words = long_load(terms.values + place * terms.width + vector * LANES)
            of_all = wrapping_add(of_all, words)
            of_left = wrapping_add(of_left, words & long_splat(-<int64_t>(left_set >> place & 1)))
        long_store(total + vector * LANES, of_all)
        long_store(left + vector * LANES, of_left)


cdef inline double gain_of_set(const RowSet* node, uint32_t left_set) noexcept nogil:
    cdef const TinyRows* rows = node.rows
    cdef int64_t totals[MAX_TINY_WORDS]
    cdef int64_t lefts[MAX_TINY_WORDS]
    cdef int64_t total = 0, left = 0
    cdef uint32_t members = node.members
    cdef size_t place
    if rows.terms.width > 1:
        add_sides(node, left_set, totals, lefts)
        return gain_of_words(rows.fields, rows.n_sums, totals, lefts)
    while members:
        place = take_place(&members)
        total = wrapping_add(total, rows.terms.values[place])
        left = wrapping_add(left, rows.terms.values[place] * (left_set >> place & 1))
    totals[0], lefts[0] = total, left
    return gain_of_words(rows.fields, 1, totals, lefts)


cdef inline void keep_exact_best(RowSet* node) noexcept nogil:
    """Leave tied only the orders with the highest exact gain, each with its lowest such cut."""
    cdef double gains[MAX_TINY_ORDERS]
    cdef double gain, highest = ILLEGAL
    cdef const LaneCuts* cuts
    cdef size_t cut, order, n_orders = node.orders.n
    for order in range(n_orders):
        gains[order], cuts = ILLEGAL, cuts_of(node, order)
        for cut in range(<size_t>node.n_cuts * (node.best[order] >= node.bar)):
            if cuts[cut].estimates[order % INT_LANES] < node.bar:
                continue
            gain = gain_of_set(node, cuts[cut].left_sets[order % INT_LANES])
            if gain > gains[order]:
                gains[order], node.best[order] = gain, node.bar | cut
        highest = max(highest, gains[order])
    for order in range(n_orders):
        node.best[order] |= -(gains[order] < highest)
