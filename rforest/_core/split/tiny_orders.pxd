"""Read features into the orders of a tiny subtree (see search/row_sets.pxd)."""
from libc.stdint cimport int32_t

from ..base.floats cimport float_keys
from ..base.lanes cimport (
    INT_LANES, float_from_bits, int_blend, int_gather, int_load, int_splat, int_store, ivec,
    minus_one_if_equal, n_int_vectors, specialised, wrapping_shift,
)
from ..base.network cimport Keys
from ..data.settings cimport Rows
from ..data.table cimport Feature, is_ordered, read_dense
from ..search.row_sets cimport (
    FIRST_PRECISE_KEY, MAX_TINY_ROWS, MISSING_ON_RIGHT, TINY_PLACE_BITS, TinyOrders, cell_of,
)
from .finder cimport Finder, feature_at
from .orders cimport has_missing


cdef inline size_t room_for_keys(size_t n_orders) noexcept nogil:
    return n_int_vectors(n_orders) * INT_LANES * MAX_TINY_ROWS


cdef inline ivec keys_of(
    const Feature* feature, const int32_t* codes, bint at_random
) noexcept nogil:
    """A random cut is drawn between values, and the best one needs only their order."""
    if not at_random:
        return wrapping_shift(int_load(codes), TINY_PLACE_BITS)
    if feature.coding.is_raw:
        return int_load(codes)
    if feature.coding.is_precise:
        return int_load(codes) + int_splat(FIRST_PRECISE_KEY)
    return float_keys(float_from_bits(int_gather(feature.uniques, sizeof(float), codes)))


cdef inline specialised add_order(
    TinyOrders* orders, const Finder* finder, int32_t number, Keys codes, const int32_t* places,
    bint has_missing_on_right,
) noexcept nogil:
    cdef int32_t* cells = orders.keys + cell_of(orders.n, 0)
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
        cells[(places[at] if places else at) * INT_LANES] = keys[at]
    orders.features[orders.n] = number
    orders.n += 1


cdef inline specialised read_feature(
    TinyOrders* orders, const Finder* finder, int32_t number, Rows rows, const int32_t* places,
    bint* fits,
) noexcept nogil:
    """Add its orders, unless it is constant. The rows are at their `places`, or else in turn."""
    cdef const Feature* feature = feature_at(finder, number)
    cdef Keys codes = Keys(finder.reader.keys, rows.n, 0, 0)
    read_dense(feature, rows.ids, &codes)
    if codes.low == codes.high:
        return
    if not is_ordered(feature) or feature.coding.n_uniques > MISSING_ON_RIGHT >> TINY_PLACE_BITS:
        fits[0] = False
        return
    orders.any_precise |= feature.coding.is_precise
    add_order(orders, finder, number, codes, places, has_missing(feature, codes))
    if has_missing(feature, codes) and not finder.settings.random_thresholds:
        add_order(orders, finder, number, codes, places, False)
