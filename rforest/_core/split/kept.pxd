"""Sort a small subtree's features once, and keep them sorted as its rows are parted.

That pays where nodes search most features. Each feature has a *segment* of items in rising order,
and a node's segments lie end to end, so one stable partition of them all gives both children
theirs.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from ..base.lanes cimport (
    INT_LANES, count_bits, greater_bits, int_if_greater, int_lane_numbers, int_last, int_load,
    int_pack, int_permute, int_running_sums, int_splat, int_store, ivec, sign_bits, specialised,
)
from ..base.network cimport Grid, Keys, fits_grid, sort_into_grids
from ..base.runtime cimport scratch
from ..data.settings cimport Rows
from ..data.table cimport Table, read_dense
from ..search.bounded cimport Sorter
from ..search.cuts cimport Scorer
from ..search.sorted cimport MAX_KEPT_ROWS, PLACE_BITS
from ..tree.structure cimport Span
from .candidates cimport Draws, Variants, contains, is_known_constant, note_constant


cdef enum:
    MAX_KEPT_ITEMS = 1 << 24
    MIN_KEPT_ROWS = 33  # a smaller subtree does not repay the sort


cdef struct KeptOrders:
    Py_ssize_t most_rows  # 0 if orders are not kept
    Py_ssize_t fewest_rows  # smaller nodes do not use them
    Span subtree
    Py_ssize_t n_segments
    int32_t* segment_of  # per feature, or -1
    int32_t* items  # a code above the row's place in its node

    # Scratch.
    int32_t* new_places  # per place; the sign tells the right side
    int32_t* right_items
    int64_t* terms_by_word


cdef inline int allocate_kept_orders(
    KeptOrders* kept, list memory, const Table* table, const Scorer* scorer, bint are_wanted
) except -1:
    kept.most_rows = are_wanted * min(
        table.n_rows, MAX_KEPT_ITEMS // table.n_features, <Py_ssize_t>MAX_KEPT_ROWS
    )
    kept.segment_of = <int32_t*>scratch(memory, table.n_features, sizeof(int32_t))
    cdef Py_ssize_t n_items = kept.most_rows * table.n_features
    kept.items = <int32_t*>scratch(memory, n_items + MAX_KEPT_ROWS, sizeof(int32_t))
    kept.right_items = <int32_t*>scratch(memory, n_items, sizeof(int32_t))
    kept.terms_by_word = <int64_t*>scratch(memory, scorer.n_words + MAX_KEPT_ROWS, sizeof(int64_t))
    kept.new_places = <int32_t*>scratch(memory, MAX_KEPT_ROWS, sizeof(int32_t))
    return 0


cdef inline bint holds(const KeptOrders* kept, Span span) noexcept nogil:
    return contains(&kept.subtree, span.start, span.stop) & (
        span.stop - span.start >= kept.fewest_rows
    )


cdef inline void drop_if_held(KeptOrders* kept, Span span) noexcept nogil:
    """For a node whose rows were parted without the orders."""
    if holds(kept, span):
        kept.subtree = Span(0, 0)


cdef inline int32_t* items_of(const KeptOrders* kept, Span span) noexcept nogil:
    return kept.items + (span.start - kept.subtree.start) * kept.n_segments


cdef inline void write_items(const Grid* grid, int32_t low, int32_t* items) noexcept nogil:
    """Write a grid's lanes one after another. Those past the last key overrun the segment."""
    cdef const int32_t* keys = grid.keys
    cdef const int32_t* places = grid.places
    cdef int32_t line[INT_LANES]
    cdef Py_ssize_t row, lane, height = grid.height
    for row in range(height):
        int_store(line, (
            int_load(keys + row * INT_LANES) + int_splat(low) << PLACE_BITS
            | int_load(places + row * INT_LANES)
        ))
        for lane in range(INT_LANES):
            items[lane * height + row] = line[lane]


cdef inline void keep_order(
    KeptOrders* kept, const Table* table, int32_t feature, Draws* draws, Sorter* sorter, Rows rows
) noexcept nogil:
    cdef Keys codes = Keys(sorter.keys, rows.n, 0, 0)
    cdef Grid* grid = &sorter.grid
    cdef int32_t* items = kept.items + kept.n_segments * rows.n
    if kept.segment_of[feature] >= 0 or is_known_constant(draws, feature):
        return
    if not table.features[feature].is_plain:
        return
    read_dense(table.features + feature, rows.ids, &codes)
    if codes.low == codes.high:
        note_constant(draws, feature)
    elif codes.high <= INT32_MAX >> PLACE_BITS and fits_grid(&codes):
        sort_into_grids(grid, &codes, 1)
        write_items(grid, codes.low, items)
        kept.segment_of[feature] = kept.n_segments
        kept.n_segments += 1


cdef inline void keep_orders(
    KeptOrders* kept, const Table* table, Draws* draws, Sorter* sorter, Rows rows
) noexcept nogil:
    """Start a subtree at the node that is being drawn for."""
    cdef const Variants* variants
    cdef Py_ssize_t i, j
    kept.subtree = draws.span
    kept.n_segments = 0
    for j in range(table.n_features):
        kept.segment_of[j] = -1
    for j in range(draws.n_features):
        variants = draws.variants + draws.features[j]
        if draws.variants and variants.n:
            for i in range(variants.n):
                keep_order(kept, table, variants.features[i], draws, sorter, rows)
        else:
            keep_order(kept, table, draws.features[j], draws, sorter, rows)


cdef inline void find_new_places(const Keys* keys, int32_t last_key, int32_t* out) noexcept nogil:
    cdef ivec key, n_right, before = int_splat(0), one = int_splat(1), cut = int_splat(last_key)
    cdef Py_ssize_t at = 0
    while at < keys.n:
        key = int_load(keys.values + at)
        n_right = before + int_running_sums(int_if_greater(key, cut, one, int_splat(0)))
        int_store(out + at, int_if_greater(
            key, cut, n_right - one | ~int_splat(INT32_MAX),
            int_lane_numbers() + int_splat(at) - n_right,
        ))
        before = int_last(n_right)
        at += INT_LANES


cdef inline specialised part_items(
    const KeptOrders* kept, int32_t* items, Py_ssize_t n_items, int n_places
) noexcept nogil:
    """What follows the items goes right, unchanged, and so stays where it is."""
    cdef const int32_t* new_places = kept.new_places
    cdef int32_t* right = kept.right_items
    cdef ivec item, moved, place, place_mask = int_splat(MAX_KEPT_ROWS - 1)
    cdef Py_ssize_t at = 0, n_right = 0
    cdef unsigned int goes_right
    while at < n_items:
        item = int_load(items + at)
        place = int_permute(new_places, n_places, item & place_mask)
        moved = item & ~place_mask | place & place_mask
        goes_right = sign_bits(place)
        if at + INT_LANES >= n_items:
            moved = int_if_greater(int_splat(n_items - at), int_lane_numbers(), moved, item)
            goes_right |= greater_bits(int_lane_numbers(), int_splat(n_items - at - 1))
        int_store(items + at - n_right, int_pack(moved, goes_right ^ (1 << INT_LANES) - 1))
        int_store(right + n_right, int_pack(moved, goes_right))
        n_right += count_bits(goes_right)
        at += INT_LANES
    memcpy(items + at - n_right, right, n_right * sizeof(int32_t))


cdef inline void part_orders(
    KeptOrders* kept, Span span, const Keys* keys, int32_t last_key
) noexcept nogil:
    """Follow the node's rows as they are parted after `last_key`."""
    cdef int32_t* items = items_of(kept, span)
    cdef Py_ssize_t n_items = keys.n * kept.n_segments
    find_new_places(keys, last_key, kept.new_places)
    # A literal length lets a short table stay in registers.
    if keys.n <= 8:
        part_items(kept, items, n_items, 8)
    elif keys.n <= 32:
        part_items(kept, items, n_items, 32)
    elif keys.n <= 128:
        part_items(kept, items, n_items, 128)
    else:
        part_items(kept, items, n_items, MAX_KEPT_ROWS)
