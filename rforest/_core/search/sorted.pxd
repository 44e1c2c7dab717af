"""The search of a short order: sort its rows in a network, and add them up in that order."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport (
    INT_LANES, LANES, long_gather, long_if_greater, long_last, long_load, long_load_ints,
    long_look_up, long_splat, long_store, lvec, running_sums, specialised, wrapping_add,
    wrapping_sub,
)
from ..base.network cimport Grid, Keys, grid_height, sort_into_grids
from ..criterion.sums cimport Terms
from .cuts cimport USUAL_CUTS, Scorer, make_room


cdef enum:
    MIN_BATCH = 4
    MAX_BATCH = 16


cdef struct Batch:
    # Orders of the same rows. Taking each step for all in turn lets the processor overlap them.
    Keys keys[MAX_BATCH]
    int64_t first_ids[MAX_BATCH]
    Py_ssize_t n


cdef inline Py_ssize_t batch_size(const Scorer* scorer, Py_ssize_t n_rows) noexcept nogil:
    """Return how many orders to search at once; 0 if the list of cuts has no room for one."""
    cdef uint32_t size = grid_height(n_rows) * INT_LANES
    cdef uint32_t room = max(<uint32_t>USUAL_CUTS, MIN_BATCH * size)
    return min(min(room, <uint32_t>scorer.capacity) // size, <uint32_t>MAX_BATCH)


cdef inline specialised add_along_grids(
    const Grid* grid, const Batch* batch, Py_ssize_t height, const int64_t* terms, Py_ssize_t width,
    int64_t* out, int64_t* ids,
) noexcept nogil:
    """Write one word of the cut after each key, and the ids unless they are NULL."""
    cdef const int32_t* keys = grid.keys
    cdef const int32_t* places = grid.places
    cdef Py_ssize_t i, group, row, at, size = height * INT_LANES
    cdef lvec key, added, down_lane, lane_ends, before, earlier_groups, first_id
    for i in range(batch.n):
        earlier_groups = long_splat(0)
        first_id = long_splat(batch.first_ids[i] + batch.keys[i].low)
        for group in range(INT_LANES // LANES):
            down_lane = long_splat(0)
            for row in range(height):
                at = row * INT_LANES + group * LANES
                if width == 1:
                    added = long_look_up(terms, size, places + at, -1)
                else:
                    added = long_gather(terms, width * sizeof(int64_t), places + at, LANES)
                down_lane = wrapping_add(down_lane, added)
                long_store(out + i * size + at, down_lane)
            lane_ends = wrapping_add(running_sums(down_lane), earlier_groups)
            before = wrapping_sub(lane_ends, down_lane)
            earlier_groups = long_last(lane_ends)
            for row in range(height):
                at = row * INT_LANES + group * LANES
                key = long_load_ints(keys + at)
                long_store(out + i * size + at, long_if_greater(
                    long_load_ints(keys + at + INT_LANES), key,
                    wrapping_add(long_load(out + i * size + at), before), long_splat(0),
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
    make_room(scorer, n_cuts, direction)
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
