"""The search in small nodes: several orders at once, one in each vector lane.

A small node has too few cuts to fill vectors or to repay bins. Side by side, its orders are sorted
and summed without a branch that depends on the data.
"""
from libc.stdint cimport INT32_MAX, int32_t

from .criteria cimport ILLEGAL, score_cuts
from .cuts cimport Best, Order, could_win, offer
from .histogram cimport Cuts
from .lanes cimport (
    INT_LANES, LANES, if_greater, int_largest, int_load, int_max, int_min, int_splat, int_store,
    ivec, largest, load, load_ints, n_vectors, pair, pair_load, splat, store, unzip, vec, vmax,
)
from .node cimport MAX_BATCHED_ROWS, Node
from .settings cimport ABSOLUTE_ERROR, BATCHES, GINI, SQUARED_ERROR, Settings


cdef enum:
    BATCH_SIZE = 8
    PLACE_BITS = 7  # a sorted item is a key above the row's place in the node
    MAX_BATCHED_KEY = (1 << (31 - PLACE_BITS)) - 2


cdef struct Batch:
    Py_ssize_t n
    Order orders[BATCH_SIZE]  # only their proposals matter
    int32_t items[(MAX_BATCHED_ROWS + 4) * BATCH_SIZE]  # row by row; keys until they are sorted
    int32_t terms_at[MAX_BATCHED_ROWS * BATCH_SIZE]
    int32_t ends_run[MAX_BATCHED_ROWS * BATCH_SIZE]  # positive where a cut follows the row


cdef inline Py_ssize_t rows_worth_batching(const Settings* settings) noexcept nogil:
    """The more lanes a node's features fill, the longer its quadratic sort stays ahead."""
    if settings.random_cuts or settings.criterion == ABSOLUTE_ERROR or settings.strategy > BATCHES:
        return 0
    if settings.criterion != GINI and settings.criterion != SQUARED_ERROR:
        return MAX_BATCHED_ROWS // 4  # logarithms are too dear to spend between equal keys
    return MAX_BATCHED_ROWS if settings.max_features > 5 else MAX_BATCHED_ROWS // 2


cdef inline void exchange(ivec* low, ivec* high) noexcept nogil:
    cdef ivec smaller = int_min(low[0], high[0])
    high[0] = int_max(low[0], high[0])
    low[0] = smaller


cdef inline void sort_lanes(int32_t* items, Py_ssize_t n) noexcept nogil:
    """Insertion sort, four rows at a time: each passes all earlier rows and keeps the larger."""
    cdef ivec new[4]
    cdef ivec old
    cdef Py_ssize_t i, j, k
    for i in range((n + 3) // 4):
        for k in range(4):
            # The mask only tames what unused lanes still hold.
            new[k] = int_load(items + (4 * i + k) * BATCH_SIZE) & int_splat(MAX_BATCHED_KEY + 1)
            new[k] = new[k] << PLACE_BITS | int_splat(4 * i + k)
            new[k] = int_max(new[k], int_splat(INT32_MAX * (4 * i + k >= n)))
        for j in range(4 * i):
            old = int_load(items + j * BATCH_SIZE)
            for k in range(4):
                exchange(&old, new + k)
            int_store(items + j * BATCH_SIZE, old)
        exchange(new, new + 1)
        exchange(new + 2, new + 3)
        exchange(new, new + 2)
        exchange(new + 1, new + 3)
        exchange(new + 1, new + 2)
        for k in range(4):
            int_store(items + (4 * i + k) * BATCH_SIZE, new[k])


cdef inline bint read_sorted(Batch* batch, const Node* node, Py_ssize_t first) noexcept nogil:
    """Take the sorted items apart. Return whether any order in use has two different keys."""
    cdef int32_t[BATCH_SIZE] lane_numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef ivec in_use = (int_load(lane_numbers + first) - int_splat(batch.n)) >> 31
    cdef ivec place_mask = int_splat((1 << PLACE_BITS) - 1), width = int_splat(node.full_width)
    cdef ivec item, step, any_step = int_splat(0)
    cdef Py_ssize_t i, at
    for i in range(node.n_rows - 1):
        at = i * BATCH_SIZE + first
        item = int_load(batch.items + at)
        step = ((int_load(batch.items + at + BATCH_SIZE) ^ item) >> PLACE_BITS) & in_use
        int_store(batch.terms_at + at, (item & place_mask & in_use) * width)
        int_store(batch.ends_run + at, step)
        any_step |= step
    return int_largest(any_step) > 0


cdef inline void sum_lanes(
    const Batch* batch, const Node* node, Py_ssize_t n_lanes, Cuts* cuts
) noexcept nogil:
    """Cut `i * n_lanes + lane` follows a lane's row i. Among equal keys it has no weight."""
    cdef Py_ssize_t vector, j, i, lane, n = node.n_rows - 1, stride = cuts.stride
    cdef const double* terms
    cdef const int32_t* terms_at
    cdef const int32_t* ends_run
    cdef double* sums
    cdef pair added[LANES]
    cdef vec first, second, first_sum, second_sum, zero = splat(0)
    for vector in range(n_vectors(n_lanes)):
        for j in range(node.width // 2):
            terms = node.terms + 2 * j
            terms_at = batch.terms_at + vector * LANES
            ends_run = batch.ends_run + vector * LANES
            sums = cuts.sums + 2 * j * stride + vector * LANES
            first_sum = zero
            second_sum = zero
            for i in range(n):
                for lane in range(LANES):
                    added[lane] = pair_load(terms + terms_at[i * BATCH_SIZE + lane])
                unzip(added, &first, &second)
                first_sum += first
                second_sum += second
                first = if_greater(load_ints(ends_run + i * BATCH_SIZE), zero, first_sum, zero)
                store(sums + i * n_lanes, first)
                store(sums + i * n_lanes + stride, second_sum)


cdef inline int first_with_gain(
    const double* gains, double top, Py_ssize_t n_lanes, Py_ssize_t n_cuts
) noexcept nogil:
    """Return the first lane and its lowest row with the top gain, packed as an item is."""
    cdef double[BATCH_SIZE] lane_numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef vec gain, number, none = splat(-1e9), found = none
    cdef Py_ssize_t vector, i
    for vector in range(n_vectors(n_lanes)):
        number = load(lane_numbers + vector * LANES) * splat(-(1 << PLACE_BITS))
        for i in range(n_cuts):
            gain = load(gains + i * n_lanes + vector * LANES)
            found = vmax(found, if_greater(splat(top), gain, none, number))
            number -= splat(1)
    return -<int>largest(found)


cdef inline bint search_batch(
    Batch* batch, const Node* node, Cuts* cuts, double* gains, Best* best
) noexcept nogil:
    """Offer the batch's best cut, and empty it. Return whether any of its features varies."""
    cdef Py_ssize_t vector, n_lanes = n_vectors(batch.n) * LANES
    cdef bint varies = False
    cdef double top
    cdef int found, lane, row
    for vector in range((batch.n + INT_LANES - 1) // INT_LANES):
        sort_lanes(batch.items + vector * INT_LANES, node.n_rows)
        varies |= read_sorted(batch, node, vector * INT_LANES)
    if varies:
        cuts.n = (node.n_rows - 1) * n_lanes
        cuts.stride = cuts.n + 8
        sum_lanes(batch, node, n_lanes, cuts)
        top = score_cuts(node, cuts, 0, gains)
        if top != ILLEGAL and could_win(best, batch.orders, top):
            found = first_with_gain(gains, top, n_lanes, node.n_rows - 1)
            lane = found >> PLACE_BITS
            row = found & ((1 << PLACE_BITS) - 1)
            offer(
                best, batch.orders + lane, top, batch.items[row * BATCH_SIZE + lane] >> PLACE_BITS
            )
    batch.n = 0
    return varies
