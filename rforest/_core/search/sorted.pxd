"""Searches that sort an order's rows, and add them up in that order."""
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, LANES, long_gather, long_if_greater, long_last, long_load, long_load_ints,
    long_look_up, long_splat, long_store, lvec, running_sums, specialised,
)
from ..base.network cimport MAX_SORTED_KEYS, Grid, Keys, grid_height, sort_into_grids
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, key_of
from ..criterion.gains cimport earlier_tally, tally_term
from ..criterion.node cimport Node, most_words
from ..criterion.sums cimport Terms, add_row
from ..data.settings cimport COUNT_BITS, MAX_COUNT
from .cuts cimport USUAL_CUTS, Order, Scorer, make_room, write_cut


cdef enum:
    MIN_BATCH = 4
    MAX_BATCH = 16
    # In an item of a kept order, the row's place lies below its key.
    PLACE_BITS = 9
    MAX_KEPT_ROWS = 1 << PLACE_BITS


cdef struct TallyRow:
    int64_t term
    int32_t earlier_at
    int32_t weight


cdef struct Tallies:
    TallyRow* rows
    bint has_rows  # of this node
    int64_t* earlier  # per field and order


cdef struct Batch:
    # Orders of the same rows. Taking each step for all in turn lets the processor overlap them.
    Keys keys[MAX_BATCH]
    int64_t first_ids[MAX_BATCH]
    Py_ssize_t n


cdef inline int allocate_tallies(Tallies* tallies, list memory, const Node* node) except -1:
    tallies.rows = <TallyRow*>scratch(memory, MAX_SORTED_KEYS, sizeof(TallyRow))
    tallies.earlier = <int64_t*>scratch(memory, most_words(node.targets), MIN_BATCH * 8)
    return 0


cdef inline Py_ssize_t batch_size(const Scorer* scorer, Py_ssize_t n_rows) noexcept nogil:
    """Return how many orders to search at once; 0 if the list of cuts has no room for one."""
    cdef uint32_t size = grid_height(n_rows) * INT_LANES
    cdef uint32_t room = max(<uint32_t>USUAL_CUTS, MIN_BATCH * size)
    return min(min(room, <uint32_t>scorer.capacity) // size, <uint32_t>MAX_BATCH)


cdef inline specialised add_along_grids(
    const Grid* grid, const Batch* batch, Py_ssize_t height, const int64_t* terms, Py_ssize_t width,
    int64_t* out, int64_t* ids,
) noexcept nogil:
    """Write one word of the cut after each key, and the ids unless they are NULL.

    With a width, `terms` are by place. Without, they are in `out` already.
    """
    cdef const int32_t* keys = grid.keys
    cdef const int32_t* places = grid.places
    cdef Py_ssize_t i, group, row, at, size = height * INT_LANES
    cdef lvec key, down_lane, lane_ends, before, earlier_groups, first_id
    for i in range(batch.n):
        earlier_groups = long_splat(0)
        first_id = long_splat(batch.first_ids[i] + batch.keys[i].low)
        for group in range(INT_LANES // LANES):
            down_lane = long_splat(0)
            for row in range(height):
                at = row * INT_LANES + group * LANES
                if width == 1:
                    down_lane += long_look_up(terms, size, places + at, -1)
                elif width:
                    down_lane += long_gather(terms, width * sizeof(int64_t), places + at, LANES)
                else:
                    down_lane += long_load(out + i * size + at)
                long_store(out + i * size + at, down_lane)
            lane_ends = running_sums(down_lane) + earlier_groups
            before = lane_ends - down_lane
            earlier_groups = long_last(lane_ends)
            for row in range(height):
                at = row * INT_LANES + group * LANES
                key = long_load_ints(keys + at)
                long_store(out + i * size + at, long_if_greater(
                    long_load_ints(keys + at + INT_LANES), key,
                    long_load(out + i * size + at) + before, long_splat(0),
                ))
                if ids:
                    long_store(ids + i * size + at, key + first_id)
        keys += size + INT_LANES
        places += size


cdef inline void add_one_word(
    const Grid* grid, const Batch* batch, const int64_t* terms, int64_t* out, int64_t* ids
) noexcept nogil:
    if grid.height == 1:
        add_along_grids(grid, batch, 1, terms, 1, out, ids)
    elif grid.height == 2:
        add_along_grids(grid, batch, 2, terms, 1, out, ids)
    elif grid.height == 3:
        add_along_grids(grid, batch, 3, terms, 1, out, ids)
    elif grid.height == 4:
        add_along_grids(grid, batch, 4, terms, 1, out, ids)
    else:
        add_along_grids(grid, batch, max(grid.height, 5), terms, 1, out, ids)


cdef inline void search_by_network(
    Scorer* scorer, Grid* grid, const Batch* batch, const Terms* terms, int direction
) noexcept nogil:
    sort_into_grids(grid, batch.keys, batch.n)
    cdef Py_ssize_t j, n_cuts = batch.n * grid.height * INT_LANES
    make_room(scorer, n_cuts, direction, False)
    cdef int64_t* words = scorer.cuts.words + scorer.cuts.n
    cdef int64_t* ids = scorer.cuts.ids + scorer.cuts.n
    if terms.width == 1:
        add_one_word(grid, batch, terms.values, words, ids)
    else:
        for j in range(terms.width):
            add_along_grids(
                grid, batch, grid.height, terms.values + j, max(terms.width, 2),
                words + j * scorer.cuts.stride, NULL if j else ids,
            )
    scorer.cuts.n += n_cuts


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
        rows[i] = TallyRow(tally_term(weight, <int64_t>totals[field]), field * MIN_BATCH, weight)
    tallies.has_rows = True


cdef inline specialised tally_along_grids(
    const int32_t* places, const Tallies* tallies, int n_grids, Py_ssize_t size, Py_ssize_t n_rows,
    int64_t* out,
) noexcept nogil:
    """Write what each row adds. Grids take turns, since a row waits for the last of its class."""
    cdef const TallyRow* rows = tallies.rows
    cdef int64_t* all_earlier = tallies.earlier
    cdef const TallyRow* row
    cdef int64_t* earlier
    cdef int64_t before, weight
    cdef Py_ssize_t _row, i, at = 0
    for _row in range(n_rows):
        for i in range(n_grids):
            row = rows + <uint32_t>places[i * size + at]
            earlier = all_earlier + <uint32_t>row.earlier_at + i
            before, weight = earlier[0], row.weight
            earlier[0] = before + earlier_tally(weight)
            out[i * size + at] = row.term + weight * before
        at += INT_LANES
        at = at - size + 1 if at >= size else at


cdef inline void search_by_tallies(
    Scorer* scorer, Grid* grid, const Batch* batch, Tallies* tallies
) noexcept nogil:
    cdef const Node* node = scorer.node
    if not tallies.has_rows:
        list_tally_rows(node, tallies)
    sort_into_grids(grid, batch.keys, batch.n)
    cdef Py_ssize_t n_grids, at = 0, size = grid.height * INT_LANES, n_cuts = batch.n * size
    make_room(scorer, n_cuts, 0, True)
    cdef int64_t* words = scorer.cuts.words + scorer.cuts.n
    memset(words, 0, n_cuts * sizeof(int64_t))
    while at < n_cuts:
        memset(tallies.earlier, 0, (node.layout.n_sums + 1) * MIN_BATCH * sizeof(int64_t))
        n_grids = min((n_cuts - at) // size, <Py_ssize_t>MIN_BATCH)
        if n_grids == MIN_BATCH:
            tally_along_grids(grid.places + at, tallies, MIN_BATCH, size, node.rows.n, words + at)
        else:
            tally_along_grids(grid.places + at, tallies, n_grids, size, node.rows.n, words + at)
        at += n_grids * size
    add_along_grids(grid, batch, grid.height, NULL, 0, words, scorer.cuts.ids + scorer.cuts.n)
    scorer.cuts.n += n_cuts


cdef inline specialised add_along_items(
    const int32_t* items, Py_ssize_t n, int most, const int64_t* terms, int64_t* out, int64_t* ids,
    int64_t first_id,
) noexcept nogil:
    """Write one word of the cut after each of a kept order's items, but the last."""
    cdef lvec key, added, before = long_splat(0)
    cdef Py_ssize_t at = 0
    while True:
        added = long_look_up(terms, most, items + at, MAX_KEPT_ROWS - 1)
        added = running_sums(added)
        key = long_load_ints(items + at) >> PLACE_BITS
        long_store(out + at, long_if_greater(
            long_load_ints(items + at + 1) >> PLACE_BITS, key, before + added, long_splat(0)
        ))
        long_store(ids + at, key + long_splat(first_id))
        at += LANES
        if at >= most or at >= n - 1:
            break
        before += long_last(added)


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
