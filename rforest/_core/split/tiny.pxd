"""Split one node of a tiny subtree (see search/row_sets.pxd). The finder's node is its root."""
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT32_MAX, INT64_MAX, UINT64_MAX, int32_t, int64_t, uint32_t, uint64_t

from ..base.floats cimport double_bits
from ..base.lanes cimport (
    INT_LANES, bit_length, count_bits, int_load, int_splat, int_store, ivec, lowest_bit,
    minus_one_if_within, n_int_vectors,
)
from ..base.runtime cimport scratch
from ..criterion.describe cimport decrease_in_impurity
from ..criterion.gains cimport ILLEGAL, gain_of_word
from ..criterion.node cimport Node, feature_seed
from ..criterion.residuals cimport suits_narrow_terms, write_narrow_terms
from ..data.settings cimport TINY, Settings
from ..data.table cimport Feature, Table
from ..search.row_sets cimport (
    MAX_TINY_ORDERS, MAX_TINY_ROWS, MISSING_ON_RIGHT, NOT_DRAWN, Members, TinyOrders, add_orders,
    best_cell, cell_of, find_best_cuts, find_cuts_of_two, find_range, first_tied, part_sums,
    sum_left_sides, sum_up_to, take_place, tied_in,
)
from ..tree.structure cimport Gap, Span, Split
from .draws cimport (
    MAX_CANDIDATES, Draws, contains, draw_candidates, draw_feature, start_draws, undo_draws,
)
from .finder cimport Finder, feature_at
from .orders cimport RandomCut, cut_between
from .splitter cimport ONLY_MISSING


cdef enum:
    # Below this gain, the root's terms are too coarse for a node. Its targets differ by about a
    # thousandth of the root's range then.
    LEAST_GAIN_EXPONENT = -20


cdef enum Outcome:
    SPLIT
    LEAF
    UNDECIDED  # the node has to be split in the ordinary way


cdef struct TinySubtree:
    TinyOrders* orders
    int32_t tags[MAX_TINY_ROWS]
    int64_t targets[MAX_TINY_ROWS]  # equal where the rows' are
    double gain_unit  # what a gain of 1 comes to, in a node of weight 1
    bint searches_all  # of the features, so that a node draws only to break ties
    int32_t* first_order  # per feature; MAX_TINY_ORDERS if it has none


cdef inline int allocate_tiny_subtree(
    TinySubtree* subtree, list memory, const Table* table
) except -1:
    subtree.orders = <TinyOrders*>scratch(memory, sizeof(TinyOrders), 1)
    subtree.first_order = <int32_t*>scratch(memory, table.n_features, sizeof(int32_t))
    return 0


cdef inline int read_feature(
    TinySubtree* subtree, const Finder* finder, int32_t number, uint32_t members
) noexcept nogil:
    """Return the number of its orders, or -1 if they take more than its codes."""
    cdef const Feature* feature = feature_at(finder, number)
    cdef int32_t first = subtree.orders.n
    cdef int n_orders = add_orders(subtree.orders, feature, number, members)
    cdef bint is_supported = (
        feature.n_categories < 0 and n_orders < 2 if finder.settings.random_thresholds
        else feature.is_plain or feature.n_categories < 0
    )
    subtree.first_order[number] = first if n_orders else MAX_TINY_ORDERS
    return n_orders if is_supported or not n_orders else -1


cdef inline void mark_orders(TinyOrders* orders, int32_t draw) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < orders.n:
        int_store(orders.draws + at, int_splat(draw) | ~minus_one_if_within(at, orders.n))
        at += INT_LANES


cdef inline bint start_subtree(
    TinySubtree* subtree, const Finder* finder, Span span, Members* members
) noexcept nogil:
    """Return False if the node that has been described cannot be a tiny subtree's root."""
    cdef const Node* node = &finder.node
    cdef const Draws* draws = &finder.draws
    cdef TinyOrders* orders = subtree.orders
    cdef Py_ssize_t i, n = node.rows.n
    cdef int32_t feature
    if not suits_narrow_terms(node):
        return False
    orders.root, orders.n = node, 0
    subtree.gain_unit = decrease_in_impurity(node, finder.settings, 1, 1)
    orders.layout = write_narrow_terms(node, node.layout.counts_rows, orders.narrow_terms)
    members[0] = Members(~0U >> MAX_TINY_ROWS - n, 0, node.total_words[0])
    for i in range(MAX_TINY_ROWS):
        orders.rows[i], subtree.tags[i] = node.rows.ids[i], node.rows.tags[i]
    for i in range(n):
        members.narrow_total += orders.narrow_terms[i]
        subtree.targets[i] = double_bits(finder.describer.values[i] + 0.0)
    subtree.searches_all = (
        finder.plan.reads_all and not draws.variants
        and finder.settings.max_features >= draws.n_features
    )
    if not finder.plan.reads_all:
        return True
    for i in range(draws.n_searchable):
        feature = draws.searchable[i]
        subtree.first_order[feature] = MAX_TINY_ORDERS
        if contains(draws.constant_in + feature, span.start, span.stop):
            continue
        if read_feature(subtree, finder, feature, members.bits) < 0:
            return False
    mark_orders(orders, 0)
    if n > 2 and not finder.settings.random_thresholds:
        sum_left_sides(orders, members.bits)
    return True


cdef inline bint is_pure(const TinySubtree* subtree, uint32_t members) noexcept nogil:
    cdef int64_t last = subtree.targets[bit_length(members) - 1]
    while members and subtree.targets[lowest_bit(members)] == last:
        members &= members - 1
    return not members


cdef inline RandomCut random_cut(
    const Finder* finder, int32_t feature, uint64_t seed, int32_t low, int32_t high
) noexcept nogil:
    seed = feature_seed(seed, feature)
    return cut_between(feature_at(finder, feature), &seed, low, high)


cdef inline void sum_random_cuts(
    TinyOrders* orders, const Finder* finder, uint32_t members, uint64_t seed
) noexcept nogil:
    """Draw a cut in each order that has been drawn, and write its left side at place 0."""
    cdef int32_t lows[INT_LANES]
    cdef int32_t highs[INT_LANES]
    cdef ivec low, high
    cdef size_t place = 0
    cdef Py_ssize_t lane, first = 0
    while first < orders.n:
        find_range(orders, cell_of(first, 0), members, &low, &high)
        int_store(lows, low)
        int_store(highs, high)
        for lane in range(min(orders.n - first, <Py_ssize_t>INT_LANES)):
            if orders.draws[first + lane] != NOT_DRAWN:
                lows[lane] = random_cut(
                    finder, orders.features[first + lane], seed, lows[lane], highs[lane]
                ).code
        low = int_load(lows)
        sum_up_to(orders, cell_of(first, 0), members, &low, &place, 1)
        first += INT_LANES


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
    elif not finder.plan.reads_all or finder.node.rows.n == 2:
        sum_left_sides(orders, members.bits)
    return find_best_cuts(orders, members, cuts)


cdef inline size_t tied_order_of(const TinySubtree* subtree, int32_t feature) noexcept nogil:
    """Return the feature's first order that is tied for the highest gain, or MAX_TINY_ORDERS."""
    cdef const TinyOrders* orders = subtree.orders
    cdef size_t order = subtree.first_order[feature]
    if order == MAX_TINY_ORDERS:
        return order
    order += (
        (orders.best[order] < orders.bar) & (orders.features[order + 1] == feature)
        & (order + 1 < <size_t>orders.n)
    )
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


cdef inline double write_split(
    const TinySubtree* subtree, const Finder* finder, const Members* members, uint64_t seed,
    size_t order, Split* split, Members* left,
) noexcept nogil:
    """Fill in the left side, and all of the split but its gain and place. Return the cut's gain."""
    cdef const TinyOrders* orders = subtree.orders
    cdef const Feature* feature = feature_at(finder, orders.features[order])
    cdef const int32_t* keys = orders.keys + cell_of(order, 0)
    cdef const int64_t* terms = finder.node.terms.values
    cdef int64_t past_cut, total = 0
    cdef uint64_t item, below = 0, above = UINT64_MAX
    cdef int32_t key, low = INT32_MAX, high = -INT32_MAX
    cdef int32_t last_key = orders.keys[best_cell(orders, order)]
    cdef uint32_t left_bits = 0, bits = members.bits
    cdef size_t place
    cdef RandomCut cut
    split.feature = orders.features[order]
    if finder.settings.random_thresholds or feature.coding.has_missing:
        while bits:
            key = keys[take_place(&bits) * INT_LANES]
            low, high = min(low, key), max(high, key)
        bits = members.bits
    if finder.settings.random_thresholds:
        cut = random_cut(finder, split.feature, seed, low, high)
        split.random_threshold, last_key = cut.threshold, cut.code
    while bits:
        place = take_place(&bits)
        past_cut = <int64_t>keys[place * INT_LANES] - last_key - 1
        item = <uint64_t>past_cut * MAX_TINY_ROWS + place  # on the left, it wraps around to the top
        below, above = max(below, item), min(above, item)
        left_bits |= 1U << place & past_cut >> 63
        total += terms[place] & past_cut >> 63
    below, above = below % MAX_TINY_ROWS, above % MAX_TINY_ROWS
    left[0] = Members(left_bits, orders.lefts[best_cell(orders, order)], total)
    split.children[0] = split.children[1] = 0
    split.gap = Gap(keys[below * INT_LANES], keys[above * INT_LANES])
    if feature.coding.has_no_uniques:
        split.gap = Gap(orders.rows[below], orders.rows[above])
    split.missing_right = 2 * count_bits(left_bits) <= count_bits(members.bits)
    if feature.coding.has_missing and (low == 0 or high == MISSING_ON_RIGHT):
        split.missing_right = low != 0
        if keys[above * INT_LANES] == MISSING_ON_RIGHT:
            split.gap.above = ONLY_MISSING
    return gain_of_word(orders.root, members.total, total)


cdef inline bint offer_candidates(
    TinySubtree* subtree, const Finder* finder, Py_ssize_t n, uint32_t members
) noexcept nogil:
    """Give the orders of the drawn features their draws. Return False if one is not supported."""
    cdef TinyOrders* orders = subtree.orders
    cdef const Draws* draws = &finder.draws
    cdef int32_t feature, order
    cdef Py_ssize_t i
    if not finder.plan.reads_all:
        orders.n = 0
        for i in range(n):
            if read_feature(subtree, finder, draws.candidates[i].feature, members) < 0:
                return False
        mark_orders(orders, 0)  # they are in the order of their draws
        return True
    mark_orders(orders, NOT_DRAWN)
    for i in range(n):
        feature = draws.candidates[i].feature
        order = subtree.first_order[feature]
        orders.draws[order] = i
        orders.draws[order + ((orders.features[order + 1] == feature) & (order + 1 < orders.n))] = i
    return True


cdef inline double search_drawn_features(
    TinySubtree* subtree, Finder* finder, const Members* members, Span span, uint64_t seed,
    Split* split, Members* left,
) noexcept nogil:
    """Draw as `draw_round` does. Return the best gain, or NaN if a feature is not supported."""
    cdef Draws* draws = &finder.draws
    cdef Py_ssize_t n, quota = min(finder.settings.max_features, draws.n_features)
    cdef bint is_pair = count_bits(members.bits) == 2
    cdef double gain, best = ILLEGAL
    cdef double enough = 0 if is_pair else INFINITY  # two rows can be split in only one way
    cdef Split found
    cdef Members found_left
    start_draws(draws, span, seed)
    while draws.n_drawn < (quota if best != ILLEGAL else draws.n_features) and best < enough:
        if draws.n_drawn >= quota:
            if finder.node.limits.are_set:  # a feature may have varied without a legal cut
                best = NAN if draws.n_drawn < draws.n_features else best
                break
            n = draw_candidates(draws, 1, draws.n_features)
        else:
            n = draw_candidates(draws, 2 if is_pair else MAX_CANDIDATES, quota)
        if not offer_candidates(subtree, finder, n, members.bits):
            best = NAN
        elif search_orders(subtree, finder, members, seed):
            gain = write_split(
                subtree, finder, members, seed, first_drawn(subtree.orders),
                split if best == ILLEGAL else &found, left if best == ILLEGAL else &found_left,
            )
            if best != ILLEGAL and gain > best:
                split[0], left[0] = found, found_left
            best = max(best, gain)
    undo_draws(draws)
    return best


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
    if gain != gain or (gain < 2.0 ** LEAST_GAIN_EXPONENT and n_rows < node.rows.n):
        return UNDECIDED
    split.gain = gain * subtree.gain_unit / (members.total & node.layout.fields[0].mask)
    split.middle = span.start + count_bits(left.bits)
    return SPLIT if split.gain >= settings.least_gain else LEAF


cdef inline void follow_split(
    TinySubtree* subtree, const Finder* finder, uint32_t left, uint32_t right
) noexcept nogil:
    """Bring the sums up to date, if a child will read them."""
    cdef uint32_t fewer = left if count_bits(left) < count_bits(right) else right
    cdef uint32_t more = left ^ right ^ fewer
    if finder.plan.reads_all and not finder.settings.random_thresholds and (
        count_bits(more) > 2 or finder.node.limits.are_set
    ):
        part_sums(subtree.orders, fewer, more)
