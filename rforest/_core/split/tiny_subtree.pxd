"""What the nodes of a tiny subtree (see search/row_sets.pxd) share: its rows and their orders."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ..base.arena cimport Arena, take
from ..criterion.describe cimport decrease_in_impurity
from ..criterion.node cimport Node
from ..criterion.residuals cimport suits_narrow_terms, write_narrow_terms
from ..criterion.sums cimport Terms
from ..data.settings cimport MIXED, Targets
from ..search.row_sets cimport MAX_TINY_ROWS, RowSet, TinyOrders, TinyRows
from ..tree.structure cimport Span
from .draws cimport Draws, is_known_constant
from .finder cimport Finder
from .tiny_orders cimport read_feature, room_for_keys


cdef enum:
    NO_ORDER = -1
    # Below this gain per squared weight of the root, the root's terms are too coarse for a node.
    # With weights of 1, its targets differ by about a thousandth of the root's range then.
    LEAST_GAIN_EXPONENT = -29


cdef struct TinySubtree:
    TinyRows rows
    TinyOrders orders  # of all features; or only room for the keys of those that its nodes draw
    int32_t* first_order  # per feature, or NO_ORDER
    double gain_unit  # what a gain of 1 comes to, in a node of weight 1
    double least_gain  # that its terms can tell
    int32_t n_rows
    # Per place.
    int32_t ids[MAX_TINY_ROWS]
    int32_t tags[MAX_TINY_ROWS]
    double first_targets[MAX_TINY_ROWS]


cdef inline bint read_all_features(
    TinySubtree* subtree, Arena* arena, const Finder* finder, Span span
) noexcept nogil:
    """Return False if one of them does not fit the orders."""
    cdef const Draws* draws = &finder.draws
    cdef int32_t* features = take(arena, 2 * draws.n_searchable + 1)
    subtree.first_order = take(arena, finder.reader.table.n_features)
    cdef TinyOrders orders = TinyOrders(arena.unused, features, 0, False)
    cdef bint fits = True
    cdef int32_t feature, first
    cdef Py_ssize_t i
    for i in range(draws.n_searchable):
        feature, first = draws.searchable[i], orders.n
        if not is_known_constant(draws, feature, span):
            read_feature(&orders, finder, feature, finder.node.rows, NULL, &fits)
        if not fits:
            return False
        subtree.first_order[feature] = first if orders.n > first else NO_ORDER
    features[orders.n] = -1  # so that the last order has no second
    take(arena, room_for_keys(orders.n))
    subtree.orders = orders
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
    if not suits_narrow_terms(node):
        return False
    if not finder.plan.reads_all:
        subtree.orders.keys = take(arena, room_for_keys(2 * finder.settings.max_features))
    elif not read_all_features(subtree, arena, finder, span):
        return False
    subtree.n_rows = node.rows.n
    # The tree's rows have that much padding.
    memcpy(subtree.ids, node.rows.ids, sizeof(subtree.ids))
    memcpy(subtree.tags, node.rows.tags, sizeof(subtree.tags))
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
