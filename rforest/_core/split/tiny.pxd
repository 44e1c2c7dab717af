"""The steps that split one node of a tiny subtree (see search/row_sets.pxd)."""
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..base.arena cimport Arena, take
from ..base.floats cimport key_float
from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, int_load, int_max, int_splat, int_store, ivec, lowest_bit,
    n_int_vectors,
)
from ..criterion.gains cimport ILLEGAL
from ..data.settings cimport TINY, Rows
from ..data.table cimport Feature
from ..search.row_sets cimport (
    MAX_TINY_ORDERS, MAX_TINY_ROWS, MISSING_ON_RIGHT, TINY_PLACE_BITS, LaneCuts, RowSet, TinyOrders,
    best_cut_of, cuts_of, finalists_agree, gain_of_set, keep_exact_best, list_members, set_bar,
    take_place, tied_in,
)
from ..search.tiny_random_cuts cimport draw_precise_cut
from ..tree.structure cimport Gap, Span, Split
from .best_cut cimport Rounds, draw_round
from .draws cimport MAX_CANDIDATES, Draws, draw_feature, start_draws, undo_draws
from .finder cimport Finder, best_of, feature_at
from .splitter cimport note_missing
from .tiny_orders cimport read_feature
from .tiny_subtree cimport NO_ORDER, TinySubtree, is_pure


cdef enum:
    NOT_DRAWN = -1


cdef enum Outcome:
    SPLIT
    LEAF
    UNDECIDED  # the node has to be split in the ordinary way


cdef struct TinyNode:
    RowSet set
    const TinySubtree* subtree
    Span span
    uint64_t seed
    size_t order  # the best


cdef inline Rounds start_rounds(const TinyNode* node, Finder* finder) noexcept nogil:
    """Two rows can be split in only one way."""
    cdef bint needs_one = node.set.n_rows == 2 and not finder.node.limits.are_set
    cdef Py_ssize_t quota = 1 if needs_one else finder.settings.max_features
    best_of(finder).gain = ILLEGAL  # so that no earlier node's cut ends the draws
    start_draws(&finder.draws, node.span, node.seed)
    return Rounds(min(quota, finder.draws.n_features), MAX_CANDIDATES, INFINITY)


cdef inline bint read_drawn_features(TinyNode* node, Arena* arena, Finder* finder) noexcept nogil:
    """Give a node orders of its own, in the sequence of its draws. Tell whether all fit."""
    cdef Draws* draws = &finder.draws
    cdef Rounds rounds = start_rounds(node, finder)
    cdef TinyOrders orders = TinyOrders(node.subtree.orders.keys, arena.unused, 0, False)
    cdef int32_t ids[MAX_TINY_ROWS]
    cdef Rows rows = Rows(&ids[0], NULL, node.set.n_rows)
    cdef int32_t first
    cdef Py_ssize_t i, n
    cdef bint fits = True
    memcpy(ids, node.subtree.ids, sizeof(ids))  # any rows may follow the node's
    for i in range(rows.n):
        ids[i] = node.subtree.ids[node.set.places[i]]
    while fits and (n := draw_round(finder, &rounds)) >= 0:
        for i in range(n):
            first = orders.n
            read_feature(&orders, finder, draws.candidates[i].feature, rows, node.set.places, &fits)
            draws.n_varying += orders.n > first
    undo_draws(draws)
    take(arena, orders.n)
    node.set.orders = orders
    return fits


cdef inline Outcome open_node(
    TinyNode* node, uint32_t members, Arena* arena, Finder* finder
) noexcept nogil:
    """Return SPLIT if the node needs a search, for which it is then ready."""
    cdef RowSet* rows = &node.set
    list_members(rows, &node.subtree.rows, members)
    if is_pure(node.subtree, finder.node.targets, rows):
        return LEAF
    if finder.plan.reads_all:
        rows.orders = node.subtree.orders
    elif not read_drawn_features(node, arena, finder):
        return UNDECIDED
    cdef size_t n_lanes = n_int_vectors(rows.orders.n) * INT_LANES
    cdef size_t n_cuts = 1 if finder.settings.random_thresholds else rows.n_rows - 1
    cdef size_t n_cells = n_lanes * (n_cuts + 1) * (sizeof(LaneCuts) // sizeof(ivec))
    cdef int32_t* best = take(arena, INT_LANES + n_lanes + n_cells) + INT_LANES
    rows.best, rows.cuts, rows.n_cuts = best, <LaneCuts*>(best + n_lanes), n_cuts
    best[NO_ORDER] = -1
    int_store(rows.highest, int_splat(-1))
    return SPLIT


cdef inline bint has_second_order(
    const RowSet* rows, int32_t first, int32_t feature
) noexcept nogil:
    return rows.orders.features[first + 1] == feature


cdef inline bint keep_drawn_orders(TinyNode* node, Finder* finder, int32_t* draw_of) noexcept nogil:
    """Draw the node's features, and rule out the others' cuts. Return False if that fails."""
    cdef RowSet* rows = &node.set
    cdef Draws* draws = &finder.draws
    cdef Rounds rounds = start_rounds(node, finder)
    cdef ivec best, highest = int_splat(-1)
    cdef int32_t feature, first, last
    cdef Py_ssize_t i, n
    for i in range(n_int_vectors(rows.orders.n)):
        int_store(draw_of + i * INT_LANES, int_splat(NOT_DRAWN))
    while (n := draw_round(finder, &rounds)) >= 0:
        for i in range(n):
            feature = draws.candidates[i].feature
            first = node.subtree.first_order[feature]
            last = first + has_second_order(rows, first, feature)
            draw_of[first] = draw_of[last] = draws.candidates[i].draw
            draws.n_varying += max(rows.best[first], rows.best[last]) >= 0
    undo_draws(draws)
    for i in range(n_int_vectors(rows.orders.n)):
        best = int_load(rows.best + i * INT_LANES) | int_load(draw_of + i * INT_LANES) >> 31
        int_store(rows.best + i * INT_LANES, best)
        highest = int_max(highest, best)
    int_store(rows.highest, highest)
    set_bar(rows)
    # With limits, a feature may have counted as constant only because it has no legal cut.
    return not (finder.node.limits.are_set and draws.n_drawn > rounds.quota)


cdef inline size_t first_tied(const RowSet* rows) noexcept nogil:
    cdef Py_ssize_t vector
    cdef size_t order = 0
    cdef unsigned int tied
    for vector in range(n_int_vectors(rows.orders.n) - 1, -1, -1):
        tied = tied_in(rows, vector * INT_LANES)
        order = vector * INT_LANES + lowest_bit(tied | 1ULL << 32) if tied else order
    return order


cdef inline size_t first_drawn(const RowSet* rows, const int32_t* draw_of) noexcept nogil:
    cdef int64_t first = INT64_MAX
    cdef Py_ssize_t vector, order
    cdef uint32_t tied
    for vector in range(n_int_vectors(rows.orders.n)):
        tied = tied_in(rows, vector * INT_LANES)
        while tied:
            order = vector * INT_LANES + take_place(&tied)
            first = min(first, <int64_t>draw_of[order] << 32 | order)
    return <uint32_t>first


cdef inline size_t draw_until_tied(const TinyNode* node, Draws* draws) noexcept nogil:
    """A node that searches all features draws only to break a tie."""
    cdef const RowSet* rows = &node.set
    cdef int32_t feature, order
    cdef Py_ssize_t vector, n_tied = 0
    for vector in range(n_int_vectors(rows.orders.n)):
        n_tied += count_bits(tied_in(rows, vector * INT_LANES))
    if n_tied == 1:
        return first_tied(rows)
    start_draws(draws, node.span, node.seed)
    while True:
        feature = draw_feature(draws)
        order = node.subtree.first_order[feature]
        order += (rows.best[order] < rows.bar) & has_second_order(rows, order, feature)
        if rows.best[order] >= rows.bar:
            undo_draws(draws)
            return order


cdef inline Outcome choose_order(TinyNode* node, Finder* finder) noexcept nogil:
    """Of the orders with the best cut, take the one whose feature is drawn first."""
    cdef RowSet* rows = &node.set
    cdef Draws* draws = &finder.draws
    cdef int32_t room[1 + MAX_TINY_ORDERS + PADDING]
    cdef int32_t* draw_of = room + 1  # so that NO_ORDER has an entry
    cdef bint draws_some = finder.plan.reads_all and (
        draws.variants != NULL or finder.settings.max_features < draws.n_features
    )
    cdef bint is_exact = rows.n_rows == 2
    finder.n_uses[<int>TINY] += 1
    if rows.bar >= 0 and draws_some and not keep_drawn_orders(node, finder, draw_of):
        return UNDECIDED
    if rows.bar < 0:
        return LEAF
    while True:
        if draws_some:
            node.order = first_drawn(rows, draw_of)
        else:
            node.order = draw_until_tied(node, draws) if finder.plan.reads_all else first_tied(rows)
        if is_exact or finalists_agree(rows, node.order):
            return SPLIT
        keep_exact_best(rows)
        is_exact = True


cdef inline void write_special_split(
    const TinyNode* node, const Finder* finder, const LaneCuts* cut, Split* split
) noexcept nogil:
    """Complete a split that is random, or whose feature has missing values or no uniques."""
    cdef const RowSet* rows = &node.set
    cdef const Feature* feature = feature_at(finder, split.feature)
    cdef const int32_t* ids = &node.subtree.ids[0]
    cdef size_t lane = node.order % INT_LANES
    cdef int32_t below = cut[0].last_keys[lane], above = cut[1].last_keys[lane]
    cdef int32_t highest = cuts_of(rows, node.order)[rows.n_cuts].last_keys[lane]
    cdef bint is_second = node.order and rows.orders.features[node.order - 1] == split.feature
    if finder.settings.random_thresholds:
        split.threshold, split.missing_right = key_float(below), not cut[1].left_sets[lane]
        split.has_missing = highest == MISSING_ON_RIGHT
        if feature.coding.is_precise:
            draw_precise_cut(rows, feature, node.order, node.seed, split)
        return
    if feature.coding.has_no_uniques:
        split.gap = Gap(
            ids[rows.places[below & MAX_TINY_ROWS - 1]], ids[rows.places[above & MAX_TINY_ROWS - 1]]
        )
    # Without missing values, the second order would have tied with the first, and lost.
    split.missing_right = not is_second
    note_missing(split, is_second or highest >= MISSING_ON_RIGHT, above >= MISSING_ON_RIGHT)


cdef inline Outcome write_split(
    const TinyNode* node, const Finder* finder, Split* split, uint32_t* left_set
) noexcept nogil:
    cdef const TinySubtree* subtree = node.subtree
    cdef const RowSet* rows = &node.set
    cdef const LaneCuts* cut = best_cut_of(rows, node.order)
    cdef size_t lane = node.order % INT_LANES
    cdef int32_t number = rows.orders.features[node.order]
    cdef const Feature* feature = feature_at(finder, number)
    cdef uint32_t left = cut.left_sets[lane]
    cdef double gain = gain_of_set(rows, left)
    cdef int32_t weight = rows.narrow_total & (1 << subtree.rows.layout.weight_bits) - 1
    split.gain = gain * subtree.gain_unit / weight
    split.feature, split.middle = number, node.span.start + count_bits(left)
    split.gap.below = cut[0].last_keys[lane] >> TINY_PLACE_BITS
    split.gap.above = cut[1].last_keys[lane] >> TINY_PLACE_BITS
    split.children[0] = split.children[1] = split.has_missing = 0
    if feature.coding.has_no_uniques or not feature.is_plain:
        write_special_split(node, finder, cut, split)
    left_set[0] = left
    if gain < subtree.least_gain and rows.n_rows < subtree.n_rows:
        return UNDECIDED
    return SPLIT if split.gain >= finder.settings.least_gain else LEAF
