"""Search the orders of one feature of any kind, and come back to those that are pending."""
from libc.stdint cimport int32_t, int64_t

from ..base.runtime cimport WorkMeter, count_work
from ..criterion.node cimport Node, feature_seed
from ..data.settings cimport Settings
from ..data.table cimport Feature
from ..search.bounded cimport MAX_PENDING, Pending, open_bins, take_most_promising
from ..search.cuts cimport Order, first_id_of, priority_of
from ..search.search cimport Search, search_given_cut, search_order
from ..search.sweep cimport sweeps_terms
from .candidates cimport Candidate, Draw, Draws, note_variation
from .categories cimport order_categories
from .kept cimport KeptOrders
from .orders cimport (
    Reader, blank_order, codes_of_reading, draw_cut, has_missing, is_kept, move_missing_left,
    read_codes, send_missing_right,
)
from .sparse cimport read_stored_rows


cdef struct Chooser:
    const Settings* settings
    WorkMeter* meter
    Draws draws
    Reader reader
    KeptOrders kept
    Search search


cdef inline int32_t* start_reading(Chooser* chooser, Candidate candidate) noexcept nogil:
    chooser.reader.n_readings += 1
    chooser.draws.drawn[candidate.draw].reading = chooser.reader.n_readings
    return codes_of_reading(&chooser.reader, chooser.reader.n_readings)


cdef inline void read_again(Chooser* chooser, Order* order) noexcept nogil:
    """Give an order that has been searched its feature's codes."""
    cdef const Draw* draw = chooser.draws.drawn + priority_of(order.first_id) // 2
    if is_kept(&chooser.reader, draw.reading):
        order.keys.values = codes_of_reading(&chooser.reader, draw.reading)
    else:
        read_codes(&chooser.reader, draw.feature, &order.keys)


cdef inline void arrange_codes(
    Chooser* chooser, Py_ssize_t number, Order* order, bint needs_rows
) noexcept nogil:
    """Turn codes that vary into the keys of the order with `order.first_id`."""
    cdef Reader* reader = &chooser.reader
    cdef const Feature* feature = reader.table.features + number
    if feature.n_categories >= 0:
        order_categories(
            &reader.categories, order, chooser.settings.random_thresholds,
            feature_seed(reader.node.seed, number), needs_rows,
        )
    elif has_missing(feature, order.keys):
        send_missing_right(&order.keys)
        if priority_of(order.first_id) % 2:
            move_missing_left(&order.keys)


cdef inline void open_pending(Chooser* chooser, Py_ssize_t n_to_leave) noexcept nogil:
    """Read the most promising pending orders again and open them, until few enough are left."""
    cdef Search* search = &chooser.search
    cdef const Pending* pending
    cdef Py_ssize_t priority, number
    cdef Order order
    while take_most_promising(&search.bounded, &search.scorer, n_to_leave):
        pending = search.bounded.pending + search.bounded.n_pending
        priority = priority_of(pending.first_id)
        number = chooser.draws.drawn[priority // 2].feature
        order = blank_order(&chooser.reader, chooser.reader.table.features + number, priority)
        read_again(chooser, &order)
        arrange_codes(chooser, number, &order, True)
        open_bins(pending, &search.scorer, &search.sorter, &order)


cdef inline void limit_pending(Chooser* chooser) noexcept nogil:
    """Leave room for the two orders of another feature."""
    if chooser.search.bounded.n_pending > MAX_PENDING - 2:
        open_pending(chooser, MAX_PENDING - 2)


cdef inline bint needs_rows(const Node* node) noexcept nogil:
    return node.needs_sweep and not sweeps_terms(node)


cdef inline bint search_feature(Chooser* chooser, Candidate candidate) noexcept nogil:
    """Search a feature's orders. Return False if it is constant in the node."""
    cdef Reader* reader = &chooser.reader
    cdef const Feature* feature = reader.table.features + candidate.feature
    cdef Order order = blank_order(reader, feature, 2 * candidate.draw)
    if feature.is_plain:
        order.keys.values = start_reading(chooser, candidate)
    if feature.coding.is_sparse and not needs_rows(reader.node):
        read_stored_rows(&reader.sparse, candidate.feature, reader.node, &order)
    else:
        read_codes(reader, candidate.feature, &order.keys)
    if order.keys.low == order.keys.high:
        return False
    if feature.is_plain:
        search_order(&chooser.search, &order)
        return True
    if chooser.settings.random_thresholds and feature.n_categories < 0:
        search_given_cut(
            &chooser.search, &order, draw_cut(reader, candidate.feature, &order.keys).code
        )
        return True
    cdef bint has_two_orders = feature.n_categories < 0 and has_missing(feature, order.keys)
    arrange_codes(chooser, candidate.feature, &order, needs_rows(reader.node))
    search_order(&chooser.search, &order)
    if has_two_orders and order.keys.high > order.keys.low + 1:
        order.first_id += first_id_of(1)
        move_missing_left(&order.keys)
        search_order(&chooser.search, &order)
    return True


cdef inline int search_candidate(Chooser* chooser, Candidate candidate) except -1 nogil:
    note_variation(&chooser.draws, candidate.feature, search_feature(chooser, candidate))
    limit_pending(chooser)
    cdef const Node* node = chooser.reader.node
    return count_work(chooser.meter, node.rows.n * <int64_t>node.terms.width)
