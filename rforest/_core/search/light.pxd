"""Search the orders of many light nodes of classes at once, with an order in each lane.

An *item* is a row's key, above the number of its class in the node, above its weight. A network
sorts each lane's items, and one pass scores all cuts. No branch depends on the data, and the nodes
weigh so little that their gains compare exactly in 32 bits.
"""
from libc.stdint cimport int32_t, uint8_t

from ..base.lanes cimport (
    INT_LANES, PADDING, dot_halves, greater_bits, int_blend, int_gather, int_gather_first,
    int_lane_numbers, int_last, int_load, int_max, int_min, int_running_sums, int_shuffle,
    int_splat, int_store, int_sum, ivec, minus_one_if_equal, minus_one_if_less, minus_one_if_within,
    n_int_vectors, specialised, wrapping_shift,
)
from ..base.network cimport sort_lanes
from ..base.runtime cimport scratch
from ..criterion.counts cimport HALF_BITS, Counts
from ..criterion.estimates cimport add_halves
from ..data.settings cimport MAX_COUNT, Rows
from ..data.table cimport Feature, code_mask


cdef enum:
    MAX_LIGHT_ROWS = 32
    WEIGHT_BITS = 7  # comparing two cuts then takes at most 127 * (63 * 64)^2, which is below 2^31
    MAX_LIGHT_WEIGHT = (1 << WEIGHT_BITS) - 1
    CLASS_BITS = 3
    MAX_LIGHT_WORDS = 1 << (CLASS_BITS - 1)
    KEY_SHIFT = WEIGHT_BITS + CLASS_BITS
    NO_KEY = 0x7FFFFFFF >> KEY_SHIFT  # that of the weightless items that follow a node's rows


cdef struct LightOrders:
    int32_t height  # the items of each order: a power of two, which no node's rows exceed
    int32_t n
    int32_t n_searched
    int32_t* items
    # Per order, of its best cut. A side's *purity* is the sum of its classes' squared weights, over
    # its weight. That of both sides together is a fraction.
    int32_t* numerators  # -1 if no cut is legal
    int32_t* denominators
    int32_t* last_keys
    int32_t* squares  # of the classes' weights in the whole node


cdef inline int allocate_light_orders(LightOrders* orders, list memory, Py_ssize_t n) except -1:
    orders.items = <int32_t*>scratch(memory, (n + PADDING) * MAX_LIGHT_ROWS, sizeof(int32_t))
    orders.numerators = <int32_t*>scratch(memory, n, sizeof(int32_t))
    orders.denominators = <int32_t*>scratch(memory, n, sizeof(int32_t))
    orders.last_keys = <int32_t*>scratch(memory, n, sizeof(int32_t))
    orders.squares = <int32_t*>scratch(memory, n, sizeof(int32_t))
    return 0


cdef inline size_t stride_of(int height) noexcept nogil:
    return n_int_vectors(height) * INT_LANES


cdef inline int32_t* items_of(const LightOrders* orders, size_t order, int height) noexcept nogil:
    return orders.items + order * stride_of(height)


cdef inline specialised write_blanks(
    Rows rows, int height, ivec* blanks, int32_t* node_weight
) noexcept nogil:
    """Write the items of rows that are grouped by class, without their keys.

    If the rows have too many classes, their weight comes out above MAX_LIGHT_WEIGHT.
    """
    cdef ivec tags, following, within, is_last, number, weight
    cdef ivec total = int_splat(0), n_earlier = total
    cdef int32_t v
    for v in range(n_int_vectors(height)):
        tags = int_load(rows.tags + v * INT_LANES)
        following = int_load(rows.tags + v * INT_LANES + 1)
        within = minus_one_if_within(v * INT_LANES, rows.n)
        is_last = minus_one_if_less(int_splat(MAX_COUNT), tags ^ following)
        number = n_earlier - int_running_sums(is_last)
        n_earlier, number = int_last(number), (number + is_last) << WEIGHT_BITS
        weight = tags & int_splat(MAX_COUNT)
        total += (weight | number & int_splat(-(1 << KEY_SHIFT))) & within
        blanks[v] = int_blend(within, number + weight, int_splat(NO_KEY << KEY_SHIFT))
    node_weight[0] = int_sum(total)


cdef inline ivec class_number(ivec item) noexcept nogil:
    return item >> WEIGHT_BITS & int_splat((1 << CLASS_BITS) - 1)


cdef inline bint has_two_classes(Rows rows, const ivec* blanks) noexcept nogil:
    return (<const int32_t*>blanks)[rows.n - 1] >> WEIGHT_BITS == 1


cdef inline specialised add_codes(
    LightOrders* orders, const Feature* feature, const int32_t* ids, const ivec* blanks, int height,
    bint* varies,
) noexcept nogil:
    """Add the order of a feature's codes, unless they are all equal."""
    cdef const uint8_t* codes = feature.codes
    cdef size_t v, code_size = feature.coding.code_size
    cdef int32_t* items = items_of(orders, orders.n, height)
    cdef ivec item, first = int_splat(0), differs = first, mask = int_splat(code_mask(code_size))
    for v in range(n_int_vectors(height)):
        item = int_gather_first(codes, code_size, ids + v * INT_LANES, height)
        item = (item & mask) << KEY_SHIFT
        first = first if v else int_shuffle(item, item, int_splat(0))
        differs |= (item ^ first) & ~blanks[v]
        int_store(items + v * INT_LANES, item | blanks[v])
    varies[0] = greater_bits(differs, int_splat(0)) != 0
    orders.n += varies[0]


cdef inline void add_keys(
    LightOrders* orders, const int32_t* keys, const ivec* blanks
) noexcept nogil:
    cdef int32_t* items = items_of(orders, orders.n, orders.height)
    cdef ivec key
    cdef size_t v
    for v in range(n_int_vectors(orders.height)):
        key = int_load(keys + v * INT_LANES) & int_splat(NO_KEY)  # anything may follow the last
        int_store(items + v * INT_LANES, key << KEY_SHIFT | blanks[v])
    orders.n += 1


cdef inline specialised sort_next(
    const LightOrders* orders, int height, ivec* target
) noexcept nogil:
    cdef const int32_t* source = items_of(orders, orders.n_searched, height)
    cdef ivec items[MAX_LIGHT_ROWS]
    cdef int32_t lanes[INT_LANES]
    cdef int i
    int_store(lanes, int_lane_numbers())
    for i in range(height):
        items[i] = int_gather(source + i, stride_of(height) * sizeof(int32_t), lanes)
    sort_lanes(items, height)
    for i in range(height):
        target[i] = items[i]


cdef inline ivec term_of(ivec item, int word, int n_words) noexcept nogil:
    """Return an item's weight in its class's half of a word (see criterion/counts.pxd)."""
    cdef ivec number = class_number(item)
    cdef ivec term = wrapping_shift(
        item & int_splat(MAX_LIGHT_WEIGHT), (number & int_splat(1)) * int_splat(HALF_BITS)
    )
    return term if n_words == 1 else term & minus_one_if_equal(number >> 1, int_splat(word))


cdef inline specialised measure_cut(
    const ivec* lefts, const ivec* totals, ivec weight, int n_words, ivec* numerator,
    ivec* denominator, ivec* lighter_side,
) noexcept nogil:
    """All factors fit half a lane, whose products are the cheapest."""
    cdef ivec right, left = int_splat(0), left_squares = left, right_squares = left
    cdef int word
    for word in range(n_words):
        right = totals[word] - lefts[word]
        left += lefts[word]
        left_squares += dot_halves(lefts[word], lefts[word])
        right_squares += dot_halves(right, right)
    left = add_halves(left)
    right = weight - left
    numerator[0] = dot_halves(left_squares, right) + dot_halves(right_squares, left)
    denominator[0], lighter_side[0] = dot_halves(left, right), int_min(left, right)


cdef inline specialised score_next(
    LightOrders* orders, const Counts* limits, const ivec* items, int n_words
) noexcept nogil:
    """Find the best cut of each lane's sorted items. Of equal ones, the first wins."""
    cdef ivec lefts[MAX_LIGHT_ROWS][MAX_LIGHT_WORDS]
    cdef ivec totals[MAX_LIGHT_WORDS]
    cdef ivec numerator, denominator, lighter_side, wins, weight = int_splat(0), squares = weight
    cdef ivec best = int_splat(-1), best_denominator = int_splat(1), best_item = int_splat(0)
    cdef Py_ssize_t i, word, height = orders.height, least_rows = limits.least_rows
    for word in range(n_words):
        totals[word] = int_splat(0)
        for i in range(height):
            totals[word] += term_of(items[i], word, n_words)
            lefts[i][word] = totals[word]
        weight += add_halves(totals[word])
        squares += dot_halves(totals[word], totals[word])
    for i in range(least_rows - 1, height - least_rows):
        measure_cut(lefts[i], totals, weight, n_words, &numerator, &denominator, &lighter_side)
        wins = (
            minus_one_if_less(best * denominator, numerator * best_denominator)
            & minus_one_if_less(items[i] | int_splat((1 << KEY_SHIFT) - 1), items[i + 1])
            & minus_one_if_less(items[i + least_rows], int_splat(NO_KEY << KEY_SHIFT))
            & minus_one_if_less(int_splat(limits.least_weight - 1), lighter_side)
        )
        best = int_blend(wins, numerator, best)
        best_denominator = int_blend(wins, denominator, best_denominator)
        best_item = int_max(best_item, items[i] & wins)
    int_store(orders.numerators + orders.n_searched, best)
    int_store(orders.denominators + orders.n_searched, best_denominator)
    int_store(orders.last_keys + orders.n_searched, best_item >> KEY_SHIFT)
    int_store(orders.squares + orders.n_searched, squares)


cdef inline bint needs_more_words(ivec numbers, int n_words) noexcept nogil:
    return greater_bits(numbers, int_splat(2 * n_words - 1)) != 0


cdef inline void search_light_orders(LightOrders* orders, const Counts* limits) noexcept nogil:
    """Find the best cut of each order that has been added since the last search."""
    cdef ivec items[MAX_LIGHT_ROWS]
    cdef ivec numbers
    cdef Py_ssize_t i
    while orders.n_searched < orders.n:
        # For a literal height, the compiler leaves no loop.
        if orders.height == 2:
            sort_next(orders, 2, items)
        elif orders.height == 4:
            sort_next(orders, 4, items)
        elif orders.height == 8:
            sort_next(orders, 8, items)
        elif orders.height == 16:
            sort_next(orders, 16, items)
        else:
            sort_next(orders, MAX_LIGHT_ROWS, items)
        numbers = int_splat(0)
        for i in range(orders.height):
            numbers |= class_number(items[i])
        numbers &= minus_one_if_within(orders.n_searched, orders.n)
        if needs_more_words(numbers, 2):
            score_next(orders, limits, items, MAX_LIGHT_WORDS)
        elif needs_more_words(numbers, 1):
            score_next(orders, limits, items, 2)
        else:
            score_next(orders, limits, items, 1)
        orders.n_searched += INT_LANES
    orders.n_searched = orders.n


cdef inline size_t best_order(const LightOrders* orders, size_t first, size_t stop) noexcept nogil:
    """Return the first of some searched orders whose cut is the best."""
    cdef size_t order, best = first
    cdef int32_t lead
    for order in range(first + 1, stop):
        lead = orders.numerators[best] * orders.denominators[order]
        lead -= orders.numerators[order] * orders.denominators[best]
        best += (order - best) & (<Py_ssize_t>lead >> 31)  # a branch could not be predicted
    return best


cdef inline bint is_perfect(const LightOrders* orders, size_t order, int32_t weight) noexcept nogil:
    """Tell whether both sides of an order's best cut are pure."""
    return orders.numerators[order] == weight * orders.denominators[order]


cdef inline double gain_in(const LightOrders* orders, size_t order, int32_t weight) noexcept nogil:
    """Return the `quadratic_gain` of an order's best cut."""
    cdef int32_t denominator = orders.denominators[order]
    cdef double excess = weight * orders.numerators[order] - orders.squares[order] * denominator
    return excess / denominator
