"""What the nodes of a tiny subtree (see search/row_sets.pxd) share: its rows and their orders."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ..base.arena cimport Arena, take
from ..base.floats cimport float_keys
from ..base.lanes cimport (
    INT_LANES, float_from_bits, int_blend, int_gather, int_load, int_splat, int_store, ivec,
    minus_one_if_equal, n_int_vectors, wrapping_shift,
)
from ..base.network cimport Keys
from ..criterion.describe cimport decrease_in_impurity
from ..criterion.node cimport Node
from ..criterion.residuals cimport suits_narrow_terms, write_narrow_terms
from ..criterion.sums cimport Terms
from ..data.settings cimport MIXED, Targets
from ..data.table cimport Feature, is_ordered, read_dense
from ..search.row_sets cimport (
    MAX_TINY_ROWS, MISSING_ON_RIGHT, TINY_PLACE_BITS, RowSet, TinyRows, cell_of,
)
from ..tree.structure cimport Span
from .draws cimport Draws, is_known_constant
from .finder cimport Finder, feature_at
from .orders cimport has_missing


cdef enum:
    NO_ORDER = -1
    # Below this gain per squared weight of the root, the root's terms are too coarse for a node.
    # With weights of 1, its targets differ by about a thousandth of the root's range then.
    LEAST_GAIN_EXPONENT = -29


cdef struct TinySubtree:
    TinyRows rows
    int32_t* first_order  # per feature, or NO_ORDER
    double gain_unit  # what a gain of 1 comes to, in a node of weight 1
    double least_gain  # that its terms can tell
    int32_t n_rows
    # Per place.
    int32_t ids[MAX_TINY_ROWS]
    int32_t tags[MAX_TINY_ROWS]
    double first_targets[MAX_TINY_ROWS]


cdef inline bint has_keys(const Feature* feature, bint at_random) noexcept nogil:
    if at_random:
        return is_ordered(feature) and not feature.coding.is_precise
    return is_ordered(feature) and feature.coding.n_uniques <= MISSING_ON_RIGHT >> TINY_PLACE_BITS


cdef inline ivec keys_of(
    const Feature* feature, const int32_t* codes, bint at_random
) noexcept nogil:
    """A random cut is drawn between values, and the best one needs only their order."""
    if not at_random:
        return wrapping_shift(int_load(codes), TINY_PLACE_BITS)
    if feature.coding.is_raw:
        return int_load(codes)
    return float_keys(float_from_bits(int_gather(feature.uniques, sizeof(float), codes)))


cdef inline void add_order(
    TinyRows* rows, const Finder* finder, int32_t number, Keys codes, bint has_missing_on_right
) noexcept nogil:
    cdef int32_t* cells = rows.keys + cell_of(rows.n_orders, 0)
    cdef int32_t keys[MAX_TINY_ROWS]
    cdef ivec go_right
    cdef Py_ssize_t at = 0
    while at < codes.n:
        go_right = int_splat(-has_missing_on_right) & minus_one_if_equal(
            int_load(codes.values + at), int_splat(codes.low)
        )
        int_store(keys + at, int_blend(go_right, int_splat(MISSING_ON_RIGHT), keys_of(
            feature_at(finder, number), codes.values + at, finder.settings.random_thresholds
        )))
        at += INT_LANES
    for at in range(codes.n):
        cells[at * INT_LANES] = keys[at]
    rows.features[rows.n_orders] = number
    rows.n_orders += 1


cdef inline bint read_features(
    TinySubtree* subtree, Arena* arena, const Finder* finder, Span span
) noexcept nogil:
    """Add the orders of those that vary. Return False if one of them has no keys."""
    cdef const Draws* draws = &finder.draws
    cdef TinyRows* rows = &subtree.rows
    cdef const Feature* feature
    cdef Keys codes = Keys(finder.reader.keys, subtree.n_rows, 0, 0)
    cdef bint at_random = finder.settings.random_thresholds
    cdef int32_t number
    cdef Py_ssize_t i
    subtree.first_order = take(arena, finder.reader.table.n_features)
    rows.features = take(arena, 2 * draws.n_searchable + 1)
    rows.keys, rows.n_orders = arena.unused, 0
    for i in range(draws.n_searchable):
        number = draws.searchable[i]
        feature, subtree.first_order[number] = feature_at(finder, number), NO_ORDER
        if is_known_constant(draws, number, span):
            continue
        read_dense(feature, subtree.ids, &codes)
        if codes.low == codes.high:
            continue
        if not has_keys(feature, at_random):
            return False
        subtree.first_order[number] = rows.n_orders
        add_order(rows, finder, number, codes, has_missing(feature, codes))
        if has_missing(feature, codes) and not at_random:
            add_order(rows, finder, number, codes, False)
    rows.features[rows.n_orders] = -1  # so that the last order has no second
    take(arena, n_int_vectors(rows.n_orders) * INT_LANES * MAX_TINY_ROWS)
    return True


cdef inline void copy_terms(TinyRows* rows, Arena* arena, const Node* node) noexcept nogil:
    cdef size_t n_words = node.rows.n * node.terms.width
    rows.n_sums, rows.least_rows = node.layout.n_sums, <int32_t>node.limits.min_rows
    rows.is_plain = rows.n_sums == 1 and not node.limits.are_set
    rows.fields[0], rows.fields[1] = node.layout.fields[0], node.layout.fields[1]
    rows.terms = Terms(<int64_t*>take(arena, 2 * n_words), NULL, node.terms.width)
    memcpy(rows.terms.values, node.terms.values, n_words * sizeof(int64_t))
    rows.narrow_terms = take(arena, rows.n_sums * MAX_TINY_ROWS)
    rows.layout = write_narrow_terms(node, rows.narrow_terms, MAX_TINY_ROWS)


cdef inline bint start_subtree(
    TinySubtree* subtree, Arena* arena, const Finder* finder, Span span
) noexcept nogil:
    """Return False if the node that has been described cannot be a tiny subtree's root."""
    cdef const Node* node = &finder.node
    cdef Py_ssize_t i
    subtree.n_rows = node.rows.n
    # The tree's rows have so much padding.
    memcpy(subtree.ids, node.rows.ids, sizeof(subtree.ids))
    memcpy(subtree.tags, node.rows.tags, sizeof(subtree.tags))
    if not (suits_narrow_terms(node) and read_features(subtree, arena, finder, span)):
        return False
    copy_terms(&subtree.rows, arena, node)
    for i in range(node.rows.n):
        subtree.first_targets[i] = node.targets.numbers[node.rows.ids[i] * node.targets.n_outputs]
    subtree.gain_unit = decrease_in_impurity(node, finder.settings, 1, 1)
    subtree.least_gain = 2.0 ** LEAST_GAIN_EXPONENT * node.totals[0] * node.totals[0]
    return True


cdef inline bint is_pure(
    const TinySubtree* subtree, const Targets* targets, const RowSet* node
) noexcept nogil:
    cdef const int32_t* places = &node.places[0]
    if subtree.first_targets[places[0]] != subtree.first_targets[places[node.n_rows - 1]]:
        return False
    cdef Py_ssize_t i, output, n_outputs = targets.n_outputs
    cdef const double* first = targets.numbers + subtree.ids[places[0]] * n_outputs
    for i in range(node.n_rows):
        if subtree.tags[places[i]] & MIXED:
            return False
        for output in range(n_outputs):
            if targets.numbers[subtree.ids[places[i]] * n_outputs + output] != first[output]:
                return False
    return True
