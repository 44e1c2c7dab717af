"""The search in a subtree of a few rows, with a feature in each lane.

The rows stay where they are, and a node is a set of their places. So a whole subtree needs one
description and, if its nodes search all features, one reading of the table.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from ..base.lanes cimport (
    LANES, add_unless_greater, bits_of, from_bits, if_greater, largest, less_bits, load,
    long_if_equal, long_if_greater, long_lane_numbers, long_load, long_min, long_splat, long_store,
    lowest_bit, lvec, n_vectors, specialised, splat, store, vec, vmax,
)
from ..criterion.gains cimport ILLEGAL, PackedSum, one_word_gain, packed_sum
from ..criterion.node cimport Node
from ..data.table cimport Feature, code_at


cdef enum:
    MAX_TINY_ROWS = 16
    MAX_TINY_FEATURES = 32
    MAX_TINY_ORDERS = 2 * MAX_TINY_FEATURES  # missing values add an order
    MISSING_ON_RIGHT = 0x7FFFFFFF  # their key there; on the left it is their code, 0


cdef struct Members:
    # Some of the subtree's rows.
    uint32_t bits
    int n
    int32_t places[MAX_TINY_ROWS]
    int64_t total  # their terms'


cdef struct TinyOrders:
    int64_t keys[MAX_TINY_ROWS][MAX_TINY_ORDERS]  # by place
    int32_t features[MAX_TINY_ORDERS]
    uint64_t with_missing_left  # as bits; each follows its feature's order with them on the right
    int n
    # The best cut in each.
    double gains[MAX_TINY_ORDERS]
    int64_t last_keys[MAX_TINY_ORDERS]


cdef inline void list_members(Members* members, uint32_t bits) noexcept nogil:
    cdef int n = 0
    members.bits = bits
    while bits:
        members.places[n] = lowest_bit(bits)
        bits &= bits - 1
        n += 1
    members.n = n


cdef inline void add_orders(
    TinyOrders* orders, const Feature* feature, int32_t number, const int32_t* rows,
    const Members* members,
) noexcept nogil:
    cdef int i, place, order = orders.n
    cdef int32_t code, lowest = INT32_MAX
    for i in range(members.n):
        place = members.places[i]
        code = code_at(feature.codes, feature.coding.code_size, rows[place])
        orders.keys[place][order] = code
        lowest = min(lowest, code)
    orders.features[order] = number
    orders.n += 1
    if feature.coding.has_missing and lowest == 0:
        for i in range(members.n):
            place = members.places[i]
            code = orders.keys[place][order + 1] = orders.keys[place][order]
            orders.keys[place][order] = code if code else MISSING_ON_RIGHT
        orders.features[order + 1] = number
        orders.with_missing_left |= 1ULL << (order + 1)
        orders.n += 1


cdef inline specialised word_up_to(
    const TinyOrders* orders, int first, const int64_t* terms, const Members* members, int n,
    lvec last_keys, lvec* left,
) noexcept nogil:
    cdef int i
    left[0] = long_splat(0)
    for i in range(n):
        left[0] = add_unless_greater(
            long_load(&orders.keys[members.places[i]][first]), last_keys, left[0],
            long_splat(terms[members.places[i]]),
        )


cdef inline specialised try_each_row(
    TinyOrders* orders, const Node* node, const Members* members, int n
) noexcept nogil:
    cdef PackedSum total = packed_sum(node, members.total)
    cdef lvec keys, left, best_keys
    cdef vec gain, best
    cdef int i, vector, first
    for vector in range(n_vectors(orders.n)):
        first = vector * LANES
        best = splat(ILLEGAL)
        best_keys = long_splat(0)
        for i in range(n):
            keys = long_load(&orders.keys[members.places[i]][first])
            word_up_to(orders, first, node.terms.values, members, n, keys, &left)
            gain = one_word_gain(&total, left)
            best_keys = long_if_equal(gain, best, long_min(keys, best_keys), best_keys)
            best_keys = bits_of(if_greater(gain, best, from_bits(keys), from_bits(best_keys)))
            best = vmax(gain, best)
        store(orders.gains + first, best)
        long_store(orders.last_keys + first, best_keys)


cdef inline void find_best_cuts(
    TinyOrders* orders, const Node* node, const Members* members
) noexcept nogil:
    if members.n == 2:
        try_each_row(orders, node, members, 2)
    elif members.n == 3:
        try_each_row(orders, node, members, 3)
    elif members.n == 4:
        try_each_row(orders, node, members, 4)
    else:
        try_each_row(orders, node, members, members.n)


cdef inline void find_ranges(
    const TinyOrders* orders, const Members* members, int64_t* lows, int64_t* highs
) noexcept nogil:
    cdef lvec keys, low, high
    cdef int i, vector
    for vector in range(n_vectors(orders.n)):
        low = high = long_load(&orders.keys[members.places[0]][vector * LANES])
        for i in range(1, members.n):
            keys = long_load(&orders.keys[members.places[i]][vector * LANES])
            low = long_min(low, keys)
            high = long_if_greater(keys, high, keys, high)
        long_store(lows + vector * LANES, low)
        long_store(highs + vector * LANES, high)


cdef inline void score_given_cuts(
    TinyOrders* orders, const Node* node, const Members* members
) noexcept nogil:
    """Score the cuts in `last_keys`."""
    cdef PackedSum total = packed_sum(node, members.total)
    cdef lvec left
    cdef int vector, first
    for vector in range(n_vectors(orders.n)):
        first = vector * LANES
        word_up_to(
            orders, first, node.terms.values, members, members.n,
            long_load(orders.last_keys + first), &left,
        )
        store(orders.gains + first, vmax(one_word_gain(&total, left), splat(ILLEGAL)))


cdef inline uint64_t find_best_orders(const TinyOrders* orders, double* top_gain) noexcept nogil:
    """Return the orders with the highest gain, as bits; at most one for each feature."""
    cdef vec gain, top = splat(ILLEGAL)
    cdef uint64_t beaten = 0
    cdef int vector
    for vector in range(n_vectors(orders.n)):
        top = vmax(top, from_bits(long_if_greater(
            long_splat(orders.n - vector * LANES), long_lane_numbers(),
            bits_of(load(orders.gains + vector * LANES)), bits_of(top),
        )))
    top_gain[0] = largest(top)
    for vector in range(n_vectors(orders.n)):
        gain = load(orders.gains + vector * LANES)
        beaten |= <uint64_t>less_bits(gain, splat(top_gain[0])) << vector * LANES
    cdef uint64_t best = ~beaten & ~0ULL >> (64 - orders.n)
    return best & ~(best << 1 & orders.with_missing_left)
