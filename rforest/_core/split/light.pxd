"""Give a light node's orders to a batch (see search/light.pxd), and split it at their best cut."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t

from ..base.lanes cimport ivec, specialised
from ..base.network cimport Keys
from ..base.runtime cimport scratch
from ..criterion.counts cimport has_one_class
from ..criterion.describe cimport decrease_in_impurity
from ..data.settings cimport Rows
from ..data.table cimport Feature, is_ordered, read_dense
from ..search.light cimport (
    KEY_SHIFT, MAX_LIGHT_ROWS, MAX_LIGHT_WEIGHT, NO_KEY, LightOrders, add_codes, add_keys,
    allocate_light_orders, best_order, gain_in, has_two_classes, is_perfect, items_of,
    search_light_orders, write_blanks,
)
from ..tree.structure cimport Span, Split
from .best_cut cimport FEATURES_PER_ROUND, WORK_PER_FEATURE, Rounds, draw_round
from .draws cimport Draws, note_variation, start_draws, undo_draws
from .finder cimport Finder, feature_at
from .orders cimport has_missing, move_missing_left, send_missing_right
from .splitter cimport Splitter, cut_rows, rows_of


cdef enum:
    USUAL_ORDERS = 64  # a batch that has so many takes no further node, and stays in the cache
    # In place of the key of missing values, which is the highest if they are on the right.
    NONE_MISSING = -1
    MISSING_ON_LEFT = -2


cdef struct Source:
    # Of an order.
    int32_t feature
    int32_t missing_key


cdef struct LightBatch:
    LightOrders orders
    Source* sources
    int64_t work  # for the meter


cdef struct LightNode:
    bint fits  # into items. If not, it has to be split by itself.
    int32_t weight
    int32_t first  # of its orders
    int32_t stop


cdef inline int allocate_light_batch(
    LightBatch* batch, list memory, Py_ssize_t n_drawn
) except -1:
    """A node searches at most `n_drawn` features, each of which gives up to two orders."""
    cdef Py_ssize_t n_orders = USUAL_ORDERS + 2 * n_drawn
    batch.sources = <Source*>scratch(memory, n_orders, sizeof(Source))
    return allocate_light_orders(&batch.orders, memory, n_orders)


cdef inline bint add_with_missing(
    LightBatch* batch, Finder* finder, int32_t number, Rows rows, const ivec* blanks
) noexcept nogil:
    """Add the orders of a feature that may have missing values. Tell whether it varies."""
    cdef LightOrders* orders = &batch.orders
    cdef Keys keys = Keys(finder.reader.keys, rows.n, 0, 0)
    read_dense(feature_at(finder, number), rows.ids, &keys)
    if keys.high == keys.low:
        return False
    if has_missing(feature_at(finder, number), keys):
        send_missing_right(&keys)
        batch.sources[orders.n].missing_key = keys.high
        add_keys(orders, keys.values, blanks)
        move_missing_left(&keys)
        batch.sources[orders.n] = Source(number, MISSING_ON_LEFT)
    if keys.high > keys.low:
        add_keys(orders, keys.values, blanks)
    return True


cdef inline specialised add_candidates(
    LightBatch* batch, Finder* finder, Py_ssize_t n, Rows rows, const ivec* blanks, int height,
    bint* fits,
) noexcept nogil:
    cdef const Feature* feature
    cdef int32_t number
    cdef Py_ssize_t i
    cdef bint varies
    for i in range(n):
        number = finder.draws.candidates[i].feature
        feature = feature_at(finder, number)
        if feature.coding.n_uniques >= NO_KEY or not is_ordered(feature):
            fits[0] = False
            return
        batch.sources[batch.orders.n] = Source(number, NONE_MISSING)
        if feature.is_plain:
            add_codes(&batch.orders, feature, rows.ids, blanks, height, &varies)
        else:
            varies = add_with_missing(batch, finder, number, rows, blanks)
        note_variation(&finder.draws, number, varies)


cdef inline bint has_perfect_cut(
    LightOrders* orders, const Finder* finder, int32_t first, int32_t weight
) noexcept nogil:
    """Look at the orders from the `first` on, which are those of a node of this weight."""
    if orders.n == first:
        return False
    search_light_orders(orders, finder.counter.counts)
    return is_perfect(orders, best_order(orders, first, orders.n), weight)


cdef inline specialised add_light_node(
    LightBatch* batch, Splitter* splitter, Span span, uint64_t seed, int height, LightNode* node
) noexcept nogil:
    """Draw a node's features, and add their orders."""
    cdef Finder* finder = &splitter.finder
    cdef Draws* draws = &finder.draws
    cdef Rows rows = rows_of(splitter, span)
    cdef ivec blanks[MAX_LIGHT_ROWS]
    # Two rows can be split in only one way.
    cdef Py_ssize_t n, quota = 1 if height == 2 else finder.settings.max_features
    cdef Rounds rounds = Rounds(min(quota, draws.n_features), FEATURES_PER_ROUND, INFINITY)
    write_blanks(rows, height, blanks, &node.weight)
    cdef bint fits = node.weight <= MAX_LIGHT_WEIGHT and not has_one_class(rows)
    cdef int32_t first
    node.first = batch.orders.n
    start_draws(draws, span, seed)
    while fits and (n := draw_round(finder, &rounds)) >= 0:
        first = batch.orders.n
        add_candidates(batch, finder, n, rows, blanks, height, &fits)
        if (
            draws.n_drawn + FEATURES_PER_ROUND <= rounds.quota and has_two_classes(rows, blanks)
            and has_perfect_cut(&batch.orders, finder, first, node.weight)
        ):
            break
    undo_draws(draws)
    batch.work += draws.n_drawn * (height + WORK_PER_FEATURE)
    node.fits, node.stop = fits, batch.orders.n


cdef inline specialised split_light_node(
    const LightBatch* batch, Splitter* splitter, Span span, const LightNode* node, int height,
    Split* split, bint* is_split,
) noexcept nogil:
    """Part a node at the best cut of its orders, which have been searched."""
    cdef const LightOrders* orders = &batch.orders
    cdef const Finder* finder = &splitter.finder
    cdef size_t order = best_order(orders, node.first, node.stop)
    is_split[0] = False
    if node.first == node.stop or orders.numerators[order] < 0:
        return
    split.gain = decrease_in_impurity(
        &finder.node, finder.settings, gain_in(orders, order, node.weight), node.weight
    )
    if split.gain < finder.settings.least_gain:
        return
    cdef Source source = batch.sources[order]
    # The rows after the node's have the highest key, and so stay where they are.
    cdef Keys items = Keys(items_of(orders, order, height), height, 0, source.missing_key)
    split.feature, split.missing_right = source.feature, source.missing_key != MISSING_ON_LEFT
    cut_rows(
        splitter, span, &items, KEY_SHIFT, orders.last_keys[order],
        source.missing_key != NONE_MISSING, split,
    )
    is_split[0] = True
