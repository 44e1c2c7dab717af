"""The steps that split one node of a tiny subtree (see search/row_sets.pxd)."""
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t

from ..base.arena cimport Arena, take
from ..base.floats cimport key_float
from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, int_load, int_max, int_splat, int_store, ivec, lowest_bit,
    n_int_vectors,
)
from ..criterion.gains cimport ILLEGAL
from ..data.settings cimport TINY
from ..data.table cimport Feature
from ..search.row_sets cimport (
    MAX_TINY_ORDERS, MAX_TINY_ROWS, MISSING_ON_RIGHT, TINY_PLACE_BITS, LaneCuts, RowSet,
    best_cut_of, cuts_of, finalists_agree, gain_of_set, keep_exact_best, list_members, set_bar,
    take_place, tied_in,
)
from ..tree.structure cimport Gap, Span, Split
from .best_cut cimport Rounds, draw_round
from .draws cimport MAX_CANDIDATES, Draws, draw_feature, start_draws, undo_draws
from .finder cimport Finder, best_of, feature_at
from .splitter cimport note_missing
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


cdef inline bint open_node(
    TinyNode* node, uint32_t members, Arena* arena, const Finder* finder
) noexcept nogil:
    """Get a node ready for its search. Return False if it is pure."""
    cdef RowSet* rows = &node.set
    list_members(rows, &node.subtree.rows, members)
    if is_pure(node.subtree, finder.node.targets, rows):
        return False
    cdef size_t n_lanes = n_int_vectors(rows.n_orders) * INT_LANES
    cdef size_t n_cuts = 1 if finder.settings.random_thresholds else rows.n_rows - 1
    cdef size_t n_cells = n_lanes * (n_cuts + 1) * (sizeof(LaneCuts) // sizeof(ivec))
    cdef int32_t* best = take(arena, INT_LANES + n_lanes + n_cells) + INT_LANES
    rows.best, rows.cuts, rows.n_cuts = best, <LaneCuts*>(best + n_lanes), n_cuts
    best[NO_ORDER] = -1
    int_store(rows.highest, int_splat(-1))
    return True


cdef inline bint has_second_order(
    const RowSet* rows, int32_t first, int32_t feature
) noexcept nogil:
    return rows.rows.features[first + 1] == feature


cdef inline bint keep_drawn_orders(TinyNode* node, Finder* finder, int32_t* draw_of) noexcept nogil:
    """Draw the node's features, and rule out the others' cuts. Return False if that fails."""
    cdef RowSet* rows = &node.set
    cdef Draws* draws = &finder.draws
    cdef bint has_limits = finder.node.limits.are_set
    cdef bint needs_one = rows.n_rows == 2 and not has_limits  # they can be split in only one way
    cdef Py_ssize_t quota = 1 if needs_one else finder.settings.max_features
    cdef Rounds rounds = Rounds(min(quota, draws.n_features), MAX_CANDIDATES, INFINITY)
    cdef ivec best, highest = int_splat(-1)
    cdef int32_t feature, first, last
    cdef Py_ssize_t i, n
    for i in range(n_int_vectors(rows.n_orders)):
        int_store(draw_of + i * INT_LANES, int_splat(NOT_DRAWN))
    best_of(finder).gain = ILLEGAL  # so that no earlier node's cut ends the draws
    start_draws(draws, node.span, node.seed)
    while (n := draw_round(finder, &rounds)) >= 0:
        for i in range(n):
            feature = draws.candidates[i].feature
            first = node.subtree.first_order[feature]
            last = first + has_second_order(rows, first, feature)
            draw_of[first] = draw_of[last] = draws.candidates[i].draw
            draws.n_varying += max(rows.best[first], rows.best[last]) >= 0
    undo_draws(draws)
    for i in range(n_int_vectors(rows.n_orders)):
        best = int_load(rows.best + i * INT_LANES) | int_load(draw_of + i * INT_LANES) >> 31
        int_store(rows.best + i * INT_LANES, best)
        highest = int_max(highest, best)
    int_store(rows.highest, highest)
    set_bar(rows)
    # With limits, a feature may have counted as constant only because it has no legal cut.
    return not (has_limits and draws.n_drawn > rounds.quota)


cdef inline size_t first_drawn(const RowSet* rows, const int32_t* draw_of) noexcept nogil:
    cdef int64_t first = INT64_MAX
    cdef Py_ssize_t vector, order
    cdef uint32_t tied
    for vector in range(n_int_vectors(rows.n_orders)):
        tied = tied_in(rows, vector * INT_LANES)
        while tied:
            order = vector * INT_LANES + take_place(&tied)
            first = min(first, <int64_t>draw_of[order] << 32 | order)
    return <uint32_t>first


cdef inline size_t draw_until_tied(const TinyNode* node, Draws* draws) noexcept nogil:
    """A node that searches all features draws only to break a tie."""
    cdef const RowSet* rows = &node.set
    cdef int32_t feature, order = 0
    cdef Py_ssize_t vector, n_tied = 0
    cdef unsigned int tied
    for vector in range(n_int_vectors(rows.n_orders)):
        tied = tied_in(rows, vector * INT_LANES)
        n_tied += count_bits(tied)
        order += (vector * INT_LANES + lowest_bit(tied | 1ULL << 32)) * (tied != 0)
    if n_tied == 1:
        return order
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
    cdef bint searches_all = not draws.variants and finder.settings.max_features >= draws.n_features
    cdef bint is_exact = rows.n_rows == 2
    finder.n_uses[<int>TINY] += 1
    if rows.bar >= 0 and not searches_all and not keep_drawn_orders(node, finder, draw_of):
        return UNDECIDED
    if rows.bar < 0:
        return LEAF
    while True:
        node.order = draw_until_tied(node, draws) if searches_all else first_drawn(rows, draw_of)
        if is_exact or finalists_agree(rows, node.order):
            return SPLIT
        keep_exact_best(rows)
        is_exact = True


cdef inline void write_special_split(
    const TinyNode* node, const Finder* finder, const LaneCuts* cut, Split* split
) noexcept nogil:
    """Complete a split that is random, or whose feature has missing values or no uniques."""
    cdef const RowSet* rows = &node.set
    cdef const int32_t* ids = &node.subtree.ids[0]
    cdef size_t lane = node.order % INT_LANES
    cdef int32_t below = cut[0].last_keys[lane], above = cut[1].last_keys[lane]
    cdef int32_t highest = cuts_of(rows, node.order)[rows.n_cuts].last_keys[lane]
    cdef bint is_second = node.order and rows.rows.features[node.order - 1] == split.feature
    if finder.settings.random_thresholds:
        split.threshold, split.missing_right = key_float(below), not cut[1].left_sets[lane]
        split.has_missing = highest == MISSING_ON_RIGHT
        return
    if feature_at(finder, split.feature).coding.has_no_uniques:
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
    cdef int32_t number = rows.rows.features[node.order]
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
