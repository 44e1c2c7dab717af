"""Searches that sort an order's rows, and add them up in that order."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, LANES, long_gather, long_if_greater, long_last, long_load, long_load_ints,
    long_splat, long_store, lvec, running_sums, specialised,
)
from ..base.network cimport MAX_SORTED_KEYS, Grid, sort_into_grid
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, key_of
from ..criterion.gains cimport earlier_tally, tally_term
from ..criterion.node cimport Node, most_words
from ..criterion.sums cimport add_row
from ..data.settings cimport COUNT_BITS, MAX_COUNT
from .cuts cimport CutList, Order, Scorer, make_room, write_cut


cdef struct TallyRow:
    int64_t term
    int32_t field
    int32_t weight


cdef struct Tallies:
    TallyRow* rows  # and then one that adds nothing
    bint has_rows  # of this node
    int64_t* earlier  # per field


cdef inline int allocate_tallies(Tallies* tallies, list memory, const Node* node) except -1:
    tallies.rows = <TallyRow*>scratch(memory, MAX_SORTED_KEYS, sizeof(TallyRow))
    tallies.earlier = <int64_t*>scratch(memory, most_words(node.targets), sizeof(int64_t))
    return 0


cdef inline specialised add_along_grid(
    const Grid* grid, const int64_t* terms, Py_ssize_t width, int64_t* out, int64_t* ids,
    int64_t first_id,
) noexcept nogil:
    """Write one word of the cut after each key, and the ids unless they are NULL.

    With a width, `terms` are by place. Without, they are in `out` already.
    """
    cdef const int32_t* keys = grid.keys
    cdef const int32_t* places = grid.places
    cdef Py_ssize_t group, row, at, height = grid.height
    cdef lvec key, down_lane, lane_ends, before, earlier_groups = long_splat(0)
    for group in range(INT_LANES // LANES):
        down_lane = long_splat(0)
        for row in range(height):
            at = row * INT_LANES + group * LANES
            if width:
                down_lane += long_gather(terms, width * sizeof(int64_t), places + at, LANES)
            else:
                down_lane += long_load(out + at)
            long_store(out + at, down_lane)
        lane_ends = running_sums(down_lane) + earlier_groups
        before = lane_ends - down_lane
        earlier_groups = long_last(lane_ends)
        for row in range(height):
            at = row * INT_LANES + group * LANES
            key = long_load_ints(keys + at)
            long_store(out + at, long_if_greater(
                long_load_ints(keys + at + INT_LANES), key, long_load(out + at) + before,
                long_splat(0),
            ))
            if ids:
                long_store(ids + at, key + long_splat(first_id))


cdef inline void search_by_network(Scorer* scorer, Grid* grid, const Order* order) noexcept nogil:
    sort_into_grid(grid, order.keys)
    make_room(scorer, grid.height * INT_LANES, order.direction, False)
    cdef CutList cuts = scorer.cuts
    cdef Py_ssize_t j, width = order.terms.width
    cdef int64_t first_id = order.first_id + order.keys.low
    if width == 1:
        add_along_grid(grid, order.terms.values, 1, cuts.words + cuts.n, cuts.ids + cuts.n, first_id)
    else:
        for j in range(width):
            add_along_grid(
                grid, order.terms.values + j, width, cuts.words + j * cuts.stride + cuts.n,
                NULL if j else cuts.ids + cuts.n, first_id,
            )
    scorer.cuts.n += grid.height * INT_LANES


cdef inline void list_tally_rows(const Node* node, Tallies* tallies) noexcept nogil:
    cdef const int32_t* tags = node.rows.tags
    cdef const int32_t* field_of = node.classes.field_of
    cdef const double* totals = node.totals
    cdef TallyRow* rows = tallies.rows
    cdef int32_t field, weight
    cdef Py_ssize_t i
    for i in range(node.rows.n):
        field = field_of[tags[i] >> COUNT_BITS]
        weight = tags[i] & MAX_COUNT
        rows[i] = TallyRow(tally_term(weight, <int64_t>totals[field]), field, weight)
    rows[node.rows.n] = TallyRow(0, 0, 0)
    tallies.has_rows = True


cdef inline void search_by_tallies(
    Scorer* scorer, Grid* grid, Tallies* tallies, const Order* order
) noexcept nogil:
    if not tallies.has_rows:
        list_tally_rows(scorer.node, tallies)
    sort_into_grid(grid, order.keys)
    cdef Py_ssize_t lane, at, size = grid.height * INT_LANES
    make_room(scorer, size, 0, True)
    cdef int64_t* out = scorer.cuts.words + scorer.cuts.n
    cdef int64_t* earlier = tallies.earlier
    cdef const int32_t* places = grid.places
    cdef const TallyRow* rows = tallies.rows
    cdef TallyRow row
    memset(earlier, 0, (scorer.node.layout.n_sums + 1) * sizeof(int64_t))
    for lane in range(INT_LANES):
        at = lane
        while at < size:
            row = rows[places[at]]
            out[at] = row.term + row.weight * earlier[row.field]
            earlier[row.field] += earlier_tally(row.weight)
            at += INT_LANES
    add_along_grid(
        grid, NULL, 0, out, scorer.cuts.ids + scorer.cuts.n, order.first_id + order.keys.low
    )
    scorer.cuts.n += size


cdef inline void scan_items(
    Scorer* scorer, const Order* order, const int64_t* items, Py_ssize_t n, int64_t* left
) noexcept nogil:
    """Add sorted rows to `left` one by one, with a cut after each key. Any terms will do."""
    cdef Py_ssize_t i
    for i in range(n):
        add_row(order.terms, index_of(items[i]), left)
        make_room(scorer, 1, order.direction, False)
        write_cut(scorer, left, order.first_id + key_of(items[i]))
        scorer.cuts.n += (i + 1 == n) | (key_of(items[i]) != key_of(items[i + 1]))
