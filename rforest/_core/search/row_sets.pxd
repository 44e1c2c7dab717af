"""The search in a subtree of a few rows, with an order in each lane.

The rows stay where they are, and a node is a set of their places, as bits. Each row's key stands
for the cut after it. A child's sums on the left of those cuts are its parent's, less the rows of
its sibling.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint8_t

from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, greater_bits, int_if_greater, int_largest, int_load, int_max,
    int_min, int_splat, int_store, ivec, lowest_bit, minus_one_if_equal, minus_one_if_less,
    n_int_vectors, sign_bits, specialised, wrapping_add,
)
from ..criterion.gains cimport ILLEGAL, gain_of_word
from ..criterion.node cimport Node
from ..criterion.residuals cimport (
    NarrowLayout, NarrowTotals, bar_below, estimate_from_residuals, spread_narrow_totals,
)
from ..data.table cimport Feature, code_at, missing_code
from .shortlist cimport minus_one_if_small


cdef enum:
    TINY_PLACE_BITS = 5
    MAX_TINY_ROWS = 1 << TINY_PLACE_BITS
    MAX_TINY_ORDERS = 4096
    N_CELLS = (MAX_TINY_ORDERS + PADDING) * MAX_TINY_ROWS + 16  # one more line, for the cache sets
    MISSING_ON_RIGHT = 0x7FFFFFFF  # their key there; on the left it is their code
    NOT_DRAWN = -1
    CUTS_AT_ONCE = 4  # whose sums and sets just fit the registers


cdef struct Members:
    # Some of the subtree's rows.
    uint32_t bits
    int32_t narrow_total
    int64_t total


cdef struct TinyOrders:
    # These four have a cell for each order and place (see `cell_of`).
    int32_t keys[N_CELLS]
    int32_t lefts[N_CELLS]  # the sum of the members' narrow terms, up to that place's key
    int32_t left_sets[N_CELLS]  # the rows up to that key, members or not
    int32_t estimates[N_CELLS]
    # Per order. With missing values, a feature has a second order, in which they are on the left.
    int32_t features[MAX_TINY_ORDERS + PADDING]
    int32_t draws[MAX_TINY_ORDERS + PADDING]  # of its feature in the node, or NOT_DRAWN
    int32_t best[MAX_TINY_ORDERS + PADDING]  # an estimate, whose last bits are the place of its cut
    int32_t n
    int32_t bar  # the orders whose best reaches this are tied for the highest gain
    # Per row.
    int32_t rows[MAX_TINY_ROWS]
    int32_t narrow_terms[MAX_TINY_ROWS + PADDING]
    NarrowLayout layout
    const Node* root


cdef inline size_t cell_of(size_t order, size_t place) noexcept nogil:
    return (order // INT_LANES * MAX_TINY_ROWS + place) * INT_LANES + order % INT_LANES


cdef inline size_t take_place(uint32_t* bits) noexcept nogil:
    cdef size_t place = lowest_bit(bits[0])
    bits[0] &= bits[0] - 1
    return place


cdef inline bint has_second_order(
    const TinyOrders* orders, size_t first, int32_t feature
) noexcept nogil:
    return (orders.features[first + 1] == feature) & (first + 1 < <size_t>orders.n)


cdef inline int add_orders(
    TinyOrders* orders, const Feature* feature, int32_t number, uint32_t members
) noexcept nogil:
    """Read a feature. Return the number of its orders, which is 0 if it is constant."""
    cdef size_t place, order = orders.n, code_size = feature.coding.code_size
    cdef const uint8_t* codes = feature.codes
    cdef int32_t* keys = orders.keys + cell_of(order, 0)
    cdef int32_t code, lowest = INT32_MAX, highest = -INT32_MAX
    cdef uint32_t bits = members
    while bits:
        place = take_place(&bits)
        code = keys[place * INT_LANES] = code_at(codes, code_size, <uint32_t>orders.rows[place])
        lowest, highest = min(lowest, code), max(highest, code)
    orders.features[order] = orders.features[order + 1] = number
    cdef int n_added = lowest < highest
    if feature.coding.has_missing and lowest == missing_code(feature.coding) and n_added:
        while members:
            place = take_place(&members)
            code = orders.keys[cell_of(order + 1, place)] = keys[place * INT_LANES]
            keys[place * INT_LANES] = MISSING_ON_RIGHT if code == lowest else code
        n_added = 2
    orders.n += n_added
    return n_added


cdef inline specialised sum_up_to(
    TinyOrders* orders, size_t first, uint32_t members, const ivec* last_keys, const size_t* places,
    int n_cuts,
) noexcept nogil:
    """Write the left sides of up to CUTS_AT_ONCE cuts in each of a vector of orders."""
    cdef ivec left[CUTS_AT_ONCE]
    cdef ivec left_set[CUTS_AT_ONCE]
    cdef ivec keys, term, bit, goes_right
    cdef size_t place
    cdef int cut
    for cut in range(n_cuts):
        left[cut] = left_set[cut] = int_splat(0)
    while members:
        bit = int_splat(members & -members)
        place = take_place(&members)
        keys = int_load(orders.keys + first + place * INT_LANES)
        term = int_splat(orders.narrow_terms[place])
        for cut in range(n_cuts):
            goes_right = minus_one_if_less(last_keys[cut], keys)
            left[cut] += term & ~goes_right
            left_set[cut] |= bit & ~goes_right
    for cut in range(n_cuts):
        int_store(orders.lefts + first + places[cut] * INT_LANES, left[cut])
        int_store(orders.left_sets + first + places[cut] * INT_LANES, left_set[cut])


cdef inline void sum_left_sides(TinyOrders* orders, uint32_t members) noexcept nogil:
    cdef ivec last_keys[CUTS_AT_ONCE]
    cdef size_t places[CUTS_AT_ONCE]
    cdef size_t first
    cdef uint32_t bits
    cdef Py_ssize_t vector, cut
    for vector in range(n_int_vectors(orders.n)):
        first, bits = cell_of(vector * INT_LANES, 0), members
        while bits:
            for cut in range(CUTS_AT_ONCE):
                places[cut] = lowest_bit(bits or members)  # the last group repeats the first cut
                bits &= bits - 1
                last_keys[cut] = int_load(orders.keys + first + places[cut] * INT_LANES)
            sum_up_to(orders, first, members, last_keys, places, CUTS_AT_ONCE)


cdef inline void part_sums(TinyOrders* orders, uint32_t fewer, uint32_t more) noexcept nogil:
    """Take each side's rows out of the other side's sums."""
    cdef const int32_t* terms = orders.narrow_terms
    cdef const int32_t* keys
    cdef int32_t* lefts
    cdef ivec key, term, left, other_key, taken
    cdef uint32_t bits, others
    cdef size_t place, other
    cdef Py_ssize_t vector
    for vector in range(n_int_vectors(orders.n)):
        keys = orders.keys + cell_of(vector * INT_LANES, 0)
        lefts, bits = orders.lefts + cell_of(vector * INT_LANES, 0), fewer
        while bits:
            place, others = take_place(&bits), more
            key, term = int_load(keys + place * INT_LANES), int_splat(terms[place])
            left = int_load(lefts + place * INT_LANES)
            while others:
                other = take_place(&others)
                other_key = int_load(keys + other * INT_LANES)
                left -= int_splat(terms[other]) & ~minus_one_if_less(key, other_key)
                taken = term & ~minus_one_if_less(other_key, key)
                int_store(lefts + other * INT_LANES, int_load(lefts + other * INT_LANES) - taken)
            int_store(lefts + place * INT_LANES, left)


cdef inline specialised find_key_ranges(
    const TinyOrders* orders, size_t first, uint32_t members, ivec* low, ivec* high
) noexcept nogil:
    cdef ivec keys
    low[0] = high[0] = int_load(orders.keys + first + take_place(&members) * INT_LANES)
    while members:
        keys = int_load(orders.keys + first + take_place(&members) * INT_LANES)
        low[0], high[0] = int_min(low[0], keys), int_max(high[0], keys)


cdef inline ivec minus_one_if_not_drawn(const TinyOrders* orders, Py_ssize_t vector) noexcept nogil:
    return int_load(orders.draws + vector * INT_LANES) >> 31


cdef inline int32_t estimate_cuts(
    TinyOrders* orders, const Members* members, uint32_t cuts
) noexcept nogil:
    """Find the best estimate of each order among the cuts at these places. Return the highest."""
    cdef NarrowTotals totals
    cdef ivec words, estimates, best, counts, is_not_drawn, top = int_splat(-1)
    cdef int32_t n_rows = count_bits(members.bits)
    cdef int32_t least_rows = <int32_t>orders.root.limits.min_rows
    cdef size_t at, place
    cdef uint32_t bits
    cdef Py_ssize_t vector
    spread_narrow_totals(&totals, &orders.layout, members.narrow_total)
    for vector in range(n_int_vectors(orders.n)):
        best, bits, is_not_drawn = int_splat(-1), cuts, minus_one_if_not_drawn(orders, vector)
        while bits:
            place = take_place(&bits)
            at = cell_of(vector * INT_LANES, place)
            words = int_load(orders.lefts + at)
            estimates = estimate_from_residuals(&totals, words) | is_not_drawn
            if least_rows > 1:
                counts = (words & int_splat((1 << totals.residual_shift) - 1)) >> (
                    orders.layout.weight_bits
                )
                estimates |= minus_one_if_small(counts, counts, n_rows, least_rows)
            int_store(orders.estimates + at, estimates)
            best = int_max(best, estimates & int_splat(-MAX_TINY_ROWS) | int_splat(place))
        int_store(orders.best + vector * INT_LANES, best)
        top = int_max(top, best)
    return int_largest(top)


cdef inline unsigned int tied_in(const TinyOrders* orders, Py_ssize_t vector) noexcept nogil:
    return greater_bits(int_load(orders.best + vector * INT_LANES), int_splat(orders.bar - 1))


cdef inline size_t first_tied(const TinyOrders* orders) noexcept nogil:
    cdef Py_ssize_t vector
    cdef size_t order = 0
    cdef unsigned int tied
    for vector in range(n_int_vectors(orders.n) - 1, -1, -1):
        tied = tied_in(orders, vector)
        order = vector * INT_LANES + lowest_bit(tied | 1ULL << 32) if tied else order
    return order


cdef inline size_t best_cell(const TinyOrders* orders, size_t order) noexcept nogil:
    return cell_of(order, orders.best[order] & MAX_TINY_ROWS - 1)


cdef inline bint finalists_agree(
    const TinyOrders* orders, uint32_t members, uint32_t cuts
) noexcept nogil:
    """Tell whether all cuts that reach the bar part the members alike, as they mostly do."""
    cdef uint32_t bits, left = orders.left_sets[best_cell(orders, first_tied(orders))]
    cdef ivec changed, differs = int_splat(0), below_bar = int_splat(orders.bar - 1)
    cdef size_t at
    cdef Py_ssize_t vector
    for vector in range(n_int_vectors(orders.n)):
        bits = cuts
        while bits:
            at = cell_of(vector * INT_LANES, take_place(&bits))
            changed = (int_load(orders.left_sets + at) ^ int_splat(left)) & int_splat(members)
            differs |= minus_one_if_less(below_bar, int_load(orders.estimates + at)) & ~(
                minus_one_if_equal(changed, int_splat(0))
                | minus_one_if_equal(changed, int_splat(members))
            )
    return not sign_bits(differs)


cdef inline void keep_exact_best(
    TinyOrders* orders, const Members* members, uint32_t cuts
) noexcept nogil:
    """Leave tied only the orders with the highest exact gain, each with its lowest such cut."""
    cdef double gains[MAX_TINY_ORDERS]
    cdef double gain, highest = ILLEGAL
    cdef uint32_t bits, left_set
    cdef int64_t left
    cdef size_t at, place, member, order, n = orders.n
    for order in range(n):
        gains[order], bits = ILLEGAL, cuts * (orders.best[order] >= orders.bar)
        while bits:
            place = take_place(&bits)
            at, left = cell_of(order, place), 0
            if orders.estimates[at] < orders.bar:
                continue
            left_set = orders.left_sets[at] & members.bits
            while left_set:
                member = take_place(&left_set)
                left = wrapping_add(left, orders.root.terms.values[member])
            gain = gain_of_word(orders.root, members.total, left)
            if gain > gains[order] or (
                gain == gains[order] and orders.keys[at] < orders.keys[best_cell(orders, order)]
            ):
                gains[order], orders.best[order] = gain, orders.bar | place
        highest = max(highest, gains[order])
    for order in range(n):
        orders.best[order] |= -(gains[order] < highest)


cdef inline bint find_best_cuts(
    TinyOrders* orders, const Members* members, uint32_t cuts
) noexcept nogil:
    """Set `best` and `bar`, or return False if no cut is legal."""
    cdef int32_t top = estimate_cuts(orders, members, cuts)
    if top < 0:
        return False
    orders.bar = bar_below(top) & -MAX_TINY_ROWS
    if not finalists_agree(orders, members.bits, cuts):
        keep_exact_best(orders, members, cuts)
    return True


cdef inline bint find_cuts_of_two(TinyOrders* orders, uint32_t members) noexcept nogil:
    """The same for two rows, which any order parts alike, or not at all. It needs no sums."""
    cdef size_t first = take_place(&members), second = lowest_bit(members)
    cdef ivec a, b, best, is_illegal = int_splat(-1)
    cdef Py_ssize_t vector
    for vector in range(n_int_vectors(orders.n)):
        a = int_load(orders.keys + cell_of(vector * INT_LANES, first))
        b = int_load(orders.keys + cell_of(vector * INT_LANES, second))
        int_store(orders.left_sets + cell_of(vector * INT_LANES, first), int_splat(1U << first))
        int_store(orders.left_sets + cell_of(vector * INT_LANES, second), int_splat(1U << second))
        best = int_if_greater(a, b, int_splat(second), int_splat(first))
        best |= minus_one_if_equal(a, b) | minus_one_if_not_drawn(orders, vector)
        int_store(orders.best + vector * INT_LANES, best)
        is_illegal &= best
    orders.bar = 0
    return sign_bits(~is_illegal) != 0
