"""What the searches of a node's features share, and the way back to an order that was searched."""
from libc.stdint cimport int32_t, int64_t

from ..base.runtime cimport WorkMeter
from ..criterion.describe cimport Describer
from ..criterion.node cimport Node, feature_seed
from ..data.settings cimport N_SEARCHES, Settings
from ..data.table cimport Feature
from ..search.choice cimport Plan
from ..search.counter cimport Counter
from ..search.cuts cimport Best, Order, priority_of
from ..search.scanner cimport Scanner
from ..search.searcher cimport Searcher
from .categories cimport order_categories
from .draws cimport DrawnFeature, Draws
from .kept cimport KeptOrders
from .orders cimport (
    Reader, blank_order, codes_of_reading, has_missing, is_cached, move_missing_left, read_codes,
    send_missing_right,
)


cdef struct Finder:
    # Finds the best cut of one node after another.
    const Settings* settings
    WorkMeter* meter
    Plan plan
    Node node
    Describer describer
    Draws draws
    Reader reader
    Counter counter
    KeptOrders kept
    Scanner* scanner
    Searcher searcher
    int64_t n_uses[<int>N_SEARCHES]


cdef inline Best* best_of(Finder* finder) noexcept nogil:
    return &finder.searcher.scorer.best


cdef inline const Feature* feature_at(const Finder* finder, Py_ssize_t number) noexcept nogil:
    return finder.reader.table.features + number


cdef inline int32_t* start_reading(Finder* finder, Py_ssize_t draw) noexcept nogil:
    """Return room for the codes of a drawn feature, where `read_again` may still find them."""
    finder.reader.n_readings += 1
    finder.draws.drawn[draw].reading = finder.reader.n_readings
    return codes_of_reading(&finder.reader, finder.reader.n_readings)


cdef inline void read_again(Finder* finder, Order* order) noexcept nogil:
    """Give an order that has been searched its feature's codes."""
    cdef Py_ssize_t number = priority_of(order.first_id) // 2
    cdef const DrawnFeature* draw = finder.draws.drawn + number
    if is_cached(&finder.reader, draw.reading):
        order.keys.values = codes_of_reading(&finder.reader, draw.reading)
        order.keys.low, order.keys.high = draw.low, draw.high
        return
    if feature_at(finder, draw.feature).is_plain:
        order.keys.values = start_reading(finder, number)
    read_codes(&finder.reader, draw.feature, &order.keys)


cdef inline void arrange_codes(
    Finder* finder, Py_ssize_t number, Order* order, bint needs_rows
) noexcept nogil:
    """Turn codes that vary into the keys of the order with `order.first_id`."""
    cdef const Feature* feature = feature_at(finder, number)
    if feature.is_plain:
        return
    if feature.n_categories >= 0:
        order_categories(
            &finder.reader.categories, order, finder.settings.random_thresholds,
            feature_seed(finder.node.seed, number), needs_rows,
        )
    elif has_missing(feature, order.keys):
        send_missing_right(&order.keys)
        if priority_of(order.first_id) % 2:
            move_missing_left(&order.keys)


cdef inline Order order_again(Finder* finder, Py_ssize_t priority) noexcept nogil:
    """Return an order that has been searched, with a key for each of the node's rows."""
    cdef Py_ssize_t number = finder.draws.drawn[priority // 2].feature
    cdef Order order = blank_order(&finder.reader, feature_at(finder, number), priority)
    read_again(finder, &order)
    arrange_codes(finder, number, &order, True)
    return order
