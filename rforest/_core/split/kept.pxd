"""Sort a subtree's features once, and keep them sorted as its rows are partitioned.

That pays where nodes search many of the features. Each order is a *segment* of items (see
search/scanner.pxd), and a node's segments lie end to end, so one stable partition of them all gives
both children theirs. The first segment has no keys: it follows the node's rows.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, count_bits, int_load, int_pack, int_permute, int_splat, int_store, ivec,
    minus_one_if_within, sign_bits, wrapping_shift,
)
from ..base.network cimport Grid, Keys, sort_into_grids
from ..base.runtime cimport scratch
from ..data.settings cimport Rows
from ..data.table cimport Feature, Table, is_ordered, read_dense
from ..search.bounded cimport Sorter
from ..search.scanner cimport KEPT_PLACE_BITS, MAX_KEPT_ROWS
from ..tree.structure cimport Span
from .draws cimport Draws, contains, is_known_constant, note_constant
from .orders cimport has_missing, send_missing_right
from .partition cimport copy_back


cdef struct Segments:
    # Of a feature. With missing values it has a second order, in which they are on the left.
    int32_t first
    int32_t n  # 0 if its orders are not kept


cdef struct KeptOrders:
    int32_t fewest_keys  # of a feature, in the range of the subtree's codes
    Span subtree
    Py_ssize_t n_segments
    Segments* segments_of  # per feature
    int32_t* items
    int32_t* right_items  # scratch


cdef inline int allocate_kept_orders(
    KeptOrders* kept, list memory, const Table* table, Py_ssize_t most_rows, int32_t fewest_keys
) except -1:
    cdef Py_ssize_t n_items = most_rows * (2 * table.n_features + 1)
    kept.fewest_keys = fewest_keys
    kept.segments_of = <Segments*>scratch(memory, table.n_features, sizeof(Segments))
    kept.items = <int32_t*>scratch(memory, n_items + MAX_KEPT_ROWS, sizeof(int32_t))
    kept.right_items = <int32_t*>scratch(memory, n_items, sizeof(int32_t))
    return 0


cdef inline bint holds(const KeptOrders* kept, Span span) noexcept nogil:
    return contains(&kept.subtree, span.start, span.stop)


cdef inline int32_t* items_of(const KeptOrders* kept, Span span) noexcept nogil:
    return kept.items + (span.start - kept.subtree.start) * kept.n_segments


cdef inline void add_segment(KeptOrders* kept, Grid* grid, const Keys* keys) noexcept nogil:
    """Sort the keys, and write the grid's lanes one after another. The last ones overrun."""
    cdef int32_t* items = kept.items + kept.n_segments * keys.n
    cdef int32_t line[INT_LANES]
    cdef ivec keys_in_row
    sort_into_grids(grid, keys, 1)
    cdef Py_ssize_t row, lane, height = grid.height
    for row in range(height):
        keys_in_row = int_load(grid.keys + row * INT_LANES) + int_splat(keys.low)
        int_store(line, (
            wrapping_shift(keys_in_row, KEPT_PLACE_BITS)
            | int_load(grid.places + row * INT_LANES) & int_splat(MAX_KEPT_ROWS - 1)
        ))
        for lane in range(INT_LANES):
            items[lane * height + row] = line[lane]
    kept.n_segments += 1


cdef inline void keep_feature(
    KeptOrders* kept, const Table* table, int32_t number, Draws* draws, Sorter* sorter, Rows rows
) noexcept nogil:
    cdef const Feature* feature = table.features + number
    cdef Keys codes = Keys(sorter.keys, rows.n, 0, 0)
    cdef int32_t first = kept.n_segments
    if is_known_constant(draws, number, draws.span) or not is_ordered(feature):
        return
    read_dense(feature, rows.ids, &codes)
    if codes.low == codes.high:
        note_constant(draws, number)
    # The upper limit lets a key fit both the grid and an item.
    elif codes.low + kept.fewest_keys - 1 <= codes.high < INT32_MAX >> KEPT_PLACE_BITS + 2:
        if has_missing(feature, codes):
            send_missing_right(&codes)
            add_segment(kept, &sorter.grid, &codes)
            read_dense(feature, rows.ids, &codes)
        add_segment(kept, &sorter.grid, &codes)
        kept.segments_of[number] = Segments(first, kept.n_segments - first)


cdef inline void keep_orders(
    KeptOrders* kept, const Table* table, Draws* draws, Sorter* sorter, Rows rows
) noexcept nogil:
    """Start a subtree at the node that is being drawn for."""
    cdef Py_ssize_t i
    kept.subtree, kept.n_segments = draws.span, 1
    memset(kept.segments_of, 0, table.n_features * sizeof(Segments))
    for i in range(rows.n):
        kept.items[i] = i
    for i in range(draws.n_searchable):
        keep_feature(kept, table, draws.searchable[i], draws, sorter, rows)


cdef inline void partition_orders(
    KeptOrders* kept, Span span, const Keys* keys, int32_t last_key
) noexcept nogil:
    """Follow the node's rows as they are partitioned after `last_key`."""
    cdef uint32_t right_places[MAX_KEPT_ROWS >> 5]  # as bits, from each word's highest down
    cdef int32_t* items = items_of(kept, span)
    cdef int32_t* right = kept.right_items
    cdef ivec item, place, sides
    cdef Py_ssize_t i, at = 0, n_right = 0, n_items = keys.n * kept.n_segments
    cdef unsigned int goes_right
    memset(right_places, 0, sizeof(right_places))
    for i in range(keys.n):
        right_places[items[i] >> 5] |= <uint32_t>(keys.values[i] > last_key) << (~items[i] & 31)
    while at < n_items:
        item = int_load(items + at)
        place = item & int_splat(MAX_KEPT_ROWS - 1)
        sides = int_permute(<int32_t*>right_places, MAX_KEPT_ROWS >> 5, place >> 5)
        goes_right = sign_bits(wrapping_shift(sides, place & int_splat(31)))
        if at + INT_LANES > n_items:  # what follows goes right, and so stays where it is
            goes_right |= sign_bits(~minus_one_if_within(at, n_items))
        int_store(items + at - n_right, int_pack(item, goes_right ^ (1 << INT_LANES) - 1))
        int_store(right + n_right, int_pack(item, goes_right))
        n_right += count_bits(goes_right)
        at += INT_LANES
    copy_back(right, items + at - n_right, n_right)
