"""Split one node of a tiny subtree (see search/row_sets.pxd). The finder's node is its root."""
from libc.math cimport NAN, isnan
from libc.stdint cimport (
    INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t, int64_t, uint32_t, uint64_t,
)

from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, int_load, int_store, ivec, n_int_vectors, wrapping_sub,
)
from ..criterion.gains cimport ILLEGAL, gain_of_word
from ..criterion.node cimport Node, feature_seed
from ..data.settings cimport TINY, Settings
from ..data.table cimport Feature, missing_code
from ..search.cuts cimport Best
from ..search.row_sets cimport (
    MAX_TINY_ORDERS, MAX_TINY_ROWS, MISSING_ON_RIGHT, NOT_DRAWN, TINY_PLACE_BITS, Members,
    TinyOrders, best_cell, cell_of, find_best_cuts, find_cuts_of_two, find_key_ranges, first_tied,
    has_second_order, sum_left_sides, sum_up_to, take_place, tied_in,
)
from ..tree.structure cimport Gap, Span, Split
from .best_cut cimport Rounds, draw_round, plan_rounds
from .draws cimport Draws, draw_feature, start_draws, undo_draws
from .finder cimport Finder, best_of, feature_at
from .orders cimport RandomCut, cut_between
from .splitter cimport note_missing
from .tiny_subtree cimport TinySubtree, is_pure, offer_candidates


cdef enum:
    # Below this gain per squared weight of the root, the root's terms are too coarse for a node.
    # With weights of 1, its targets differ by about a thousandth of the root's range then.
    LEAST_GAIN_EXPONENT = -29


cdef enum Outcome:
    SPLIT
    LEAF
    UNDECIDED  # the node has to be split in the ordinary way


cdef inline RandomCut random_cut(
    const Finder* finder, int32_t feature, uint64_t seed, int32_t low, int32_t high,
    bint any_missing,
) noexcept nogil:
    seed = feature_seed(seed, feature)
    return cut_between(feature_at(finder, feature), seed, low, high, any_missing)


cdef inline void draw_random_cuts(
    const TinyOrders* orders, const Finder* finder, uint64_t seed, int32_t* lows,
    const int32_t* highs,
) noexcept nogil:
    """Replace each order's lowest key with the last that goes left.

    A drawn feature has its cut in one of its orders. In all others, every row goes left.
    """
    cdef int32_t low, feature
    cdef size_t second, first = 0
    cdef bint any_missing
    cdef RandomCut cut
    while first < <size_t>orders.n:
        feature, low = orders.features[first], lows[first]
        second = first + has_second_order(orders, first, feature)
        lows[first] = lows[second] = INT32_MAX
        if orders.draws[first] != NOT_DRAWN and low != MISSING_ON_RIGHT:
            any_missing = highs[first] == MISSING_ON_RIGHT
            cut = random_cut(finder, feature, seed, low, highs[second], any_missing)
            lows[first + (any_missing & (not cut.missing_right))] = cut.code
        first = second + 1


cdef inline void sum_random_cuts(
    TinyOrders* orders, const Finder* finder, uint32_t members, uint64_t seed
) noexcept nogil:
    """Draw a cut for each feature that has been drawn, and write its left side at place 0."""
    cdef int32_t lows[MAX_TINY_ORDERS + PADDING]
    cdef int32_t highs[MAX_TINY_ORDERS + PADDING]
    cdef ivec low, high
    cdef size_t vector, place = 0, n_vectors = n_int_vectors(orders.n)
    for vector in range(n_vectors):
        find_key_ranges(orders, cell_of(vector * INT_LANES, 0), members, &low, &high)
        int_store(lows + vector * INT_LANES, low)
        int_store(highs + vector * INT_LANES, high)
    draw_random_cuts(orders, finder, seed, lows, highs)
    for vector in range(n_vectors):
        low = int_load(lows + vector * INT_LANES)
        sum_up_to(orders, cell_of(vector * INT_LANES, 0), members, &low, &place, 1)


cdef inline bint search_orders(
    TinySubtree* subtree, const Finder* finder, const Members* members, uint64_t seed
) noexcept nogil:
    cdef TinyOrders* orders = subtree.orders
    cdef uint32_t cuts = members.bits
    if count_bits(members.bits) == 2 and not finder.node.limits.are_set:
        return find_cuts_of_two(orders, members.bits)
    if finder.settings.random_thresholds:
        sum_random_cuts(orders, finder, members.bits, seed)
        cuts = 1
    elif not finder.plan.reads_all:
        sum_left_sides(orders, members.bits)
    return find_best_cuts(orders, members, cuts)


cdef inline size_t tied_order_of(const TinySubtree* subtree, int32_t feature) noexcept nogil:
    """Return the feature's first order that is tied for the highest gain, or MAX_TINY_ORDERS."""
    cdef const TinyOrders* orders = subtree.orders
    cdef size_t order = subtree.first_order[feature]
    if order == MAX_TINY_ORDERS:
        return order
    order += (orders.best[order] < orders.bar) & has_second_order(orders, order, feature)
    return order if orders.best[order] >= orders.bar else MAX_TINY_ORDERS


cdef inline size_t break_tie(
    const TinySubtree* subtree, Draws* draws, Span span, uint64_t seed
) noexcept nogil:
    """Return the one of the tied orders whose feature the node would draw first."""
    cdef size_t order = MAX_TINY_ORDERS
    cdef Py_ssize_t vector, n_tied = 0
    for vector in range(n_int_vectors(subtree.orders.n)):
        n_tied += count_bits(tied_in(subtree.orders, vector))
    if n_tied == 1:
        return first_tied(subtree.orders)
    start_draws(draws, span, seed)
    while order == MAX_TINY_ORDERS:
        order = tied_order_of(subtree, draw_feature(draws))
    undo_draws(draws)
    return order


cdef inline size_t first_drawn(const TinyOrders* orders) noexcept nogil:
    """The same, where the node has drawn."""
    cdef int64_t first = INT64_MAX
    cdef Py_ssize_t vector, order
    cdef uint32_t tied
    for vector in range(n_int_vectors(orders.n)):
        tied = tied_in(orders, vector)
        while tied:
            order = vector * INT_LANES + take_place(&tied)
            first = min(first, <int64_t>orders.draws[order] << 32 | order)
    return <uint32_t>first


cdef inline int64_t item_at(const int32_t* keys, size_t place) noexcept nogil:
    """Return a number that sorts as the key at this place does, and ends in the place."""
    return <int64_t>keys[place * INT_LANES] * MAX_TINY_ROWS + place


cdef inline void write_special_split(
    const TinyOrders* orders, const Finder* finder, const int32_t* keys, uint32_t members,
    uint32_t left, uint64_t seed, size_t above, Split* split,
) noexcept nogil:
    """Complete a split whose feature is not plain, or keeps no uniques."""
    cdef const Feature* feature = feature_at(finder, split.feature)
    cdef int32_t low = INT32_MAX, high = -INT32_MAX, key
    cdef int32_t on_left = missing_code(feature.coding) if feature.coding.has_missing else INT32_MIN
    cdef int64_t item = INT64_MIN
    cdef bint is_missing, any_missing = False
    split.missing_right = True
    while members:
        key = keys[take_place(&members) * INT_LANES]
        is_missing = (key == on_left) | (key == MISSING_ON_RIGHT)
        low, high = min(low, low if is_missing else key), max(high, high if is_missing else key)
        any_missing |= is_missing
        split.missing_right &= key != on_left
    while left:
        item = max(item, item_at(keys, take_place(&left)))
    cdef size_t below = item & MAX_TINY_ROWS - 1
    if finder.settings.random_thresholds:
        split.threshold = random_cut(finder, split.feature, seed, low, high, any_missing).threshold
    split.gap.below = keys[below * INT_LANES]
    if feature.coding.has_no_uniques:
        split.gap = Gap(orders.rows[below], orders.rows[above])
    note_missing(split, any_missing, keys[above * INT_LANES] == MISSING_ON_RIGHT)


cdef inline double write_split(
    const TinySubtree* subtree, const Finder* finder, const Members* members, uint64_t seed,
    size_t order, Split* split, Members* left,
) noexcept nogil:
    """Fill in the left side, and all of the split but its gain and place. Return the cut's gain."""
    cdef const TinyOrders* orders = subtree.orders
    cdef const Feature* feature = feature_at(finder, orders.features[order])
    cdef const int32_t* keys = orders.keys + cell_of(order, 0)
    cdef const int64_t* terms = finder.node.terms.values
    cdef size_t place, cell = best_cell(orders, order)
    cdef uint32_t left_bits = orders.left_sets[cell] & members.bits
    cdef uint32_t right = members.bits ^ left_bits
    cdef int64_t above = INT64_MAX, total = members.total
    while right:
        place = take_place(&right)
        above = min(above, item_at(keys, place))
        total = wrapping_sub(total, terms[place])
    left[0] = Members(left_bits, orders.lefts[cell], total)
    split.feature, split.has_missing = orders.features[order], False
    split.children[0] = split.children[1] = 0
    split.gap = Gap(orders.keys[cell], above >> TINY_PLACE_BITS)
    if feature.coding.has_no_uniques or not feature.is_plain:
        write_special_split(
            orders, finder, keys, members.bits, left_bits, seed, above & MAX_TINY_ROWS - 1, split
        )
    return gain_of_word(orders.root, members.total, total)


cdef inline double search_drawn_features(
    TinySubtree* subtree, Finder* finder, const Members* members, Span span, uint64_t seed,
    Split* split, Members* left,
) noexcept nogil:
    """Return the best gain, or NaN if the node has to be split in the ordinary way."""
    cdef Draws* draws = &finder.draws
    cdef Best* best = best_of(finder)
    cdef Rounds rounds = plan_rounds(finder, count_bits(members.bits))
    cdef Split found
    cdef Members found_left
    cdef Py_ssize_t n
    cdef double gain
    cdef bint is_first
    # Only a reading tells whether a feature varies, but has no legal cut.
    cdef bint is_variation_unknown = finder.plan.reads_all and finder.node.limits.are_set
    best.gain = ILLEGAL
    start_draws(draws, span, seed)
    while (n := draw_round(finder, &rounds)) >= 0:
        if (
            is_variation_unknown and draws.n_drawn > rounds.quota
            or not offer_candidates(subtree, finder, n, members.bits)
        ):
            best.gain = NAN
            break
        if not search_orders(subtree, finder, members, seed):
            continue
        # The first cut is written in place, since it mostly stays.
        is_first = best.gain == ILLEGAL
        gain = write_split(
            subtree, finder, members, seed, first_drawn(subtree.orders),
            split if is_first else &found, left if is_first else &found_left,
        )
        if not is_first and gain > best.gain:
            split[0], left[0] = found, found_left
        best.gain, draws.n_varying = max(best.gain, gain), max(draws.n_varying, 1)
    undo_draws(draws)
    return best.gain


cdef inline Outcome split_members(
    TinySubtree* subtree, Finder* finder, const Members* members, Span span, uint64_t seed,
    Split* split, Members* left,
) noexcept nogil:
    cdef const Node* node = &finder.node
    cdef const Settings* settings = finder.settings
    cdef int n_rows = span.stop - span.start
    cdef double gain = ILLEGAL
    if is_pure(subtree, members.bits):
        return LEAF
    if not subtree.searches_all:
        gain = search_drawn_features(subtree, finder, members, span, seed, split, left)
    elif search_orders(subtree, finder, members, seed):
        gain = write_split(
            subtree, finder, members, seed,
            break_tie(subtree, &finder.draws, span, seed), split, left,
        )
    finder.n_uses[<int>TINY] += 1
    if gain == ILLEGAL:
        return LEAF
    cdef double least = 2.0 ** LEAST_GAIN_EXPONENT * node.totals[0] * node.totals[0]
    if isnan(gain) or (gain < least and n_rows < node.rows.n):
        return UNDECIDED
    split.gain = gain * subtree.gain_unit / (members.total & node.layout.fields[0].mask)
    split.middle = span.start + count_bits(left.bits)
    return SPLIT if split.gain >= settings.least_gain else LEAF
