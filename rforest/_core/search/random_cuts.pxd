"""Extra-trees: draw one cut per feature, and score several features at once, one in each lane."""
from libc.stdint cimport INT32_MAX, int32_t, uint64_t
from libc.string cimport memset

from .batch cimport BATCH_SIZE, Batch, take_best_lane
from ..criterion.criteria cimport score_cuts
from .cuts cimport Best, Proposal, RandomCut
from .histogram cimport Cuts, set_size, weigh_classes
from ..base.lanes cimport (
    INT_LANES, LANES, if_greater, int_blend, int_max, int_min, int_splat, int_store,
    int_store_halves, ivec, load, load_across, load_ints, minus_one_if_less, splat, store, vec,
)
from .network cimport N_PARTS, in_upper_half
from ..criterion.node cimport Node, feature_seed
from ..base.random cimport next_random, random_fraction
from ..data.table cimport Table, last_code_up_to, level_at


cdef inline RandomCut draw_cut(
    const Table* table, const Node* node, Proposal* proposal, int32_t low, int32_t high
) noexcept nogil:
    """Draw a threshold evenly between two levels, and a side for missing values."""
    cdef uint64_t state = feature_seed(node, proposal.feature)
    cdef double lowest = level_at(table, proposal.feature, low)
    cdef double highest = level_at(table, proposal.feature, high)
    cdef double threshold = lowest + random_fraction(&state) * (highest - lowest)
    threshold = threshold if threshold < highest else lowest
    proposal.missing_right = proposal.has_missing and (low == high or next_random(&state) >> 63)
    return RandomCut(threshold, last_code_up_to(table, proposal.feature, low, high, threshold))


cdef inline void interleave(Batch* batch) noexcept nogil:
    """Write the batch's keys row by row, and find each lane's range."""
    cdef Py_ssize_t lane, at, n = batch.node.n_rows
    cdef int32_t* out = batch.network.keys
    cdef ivec lines[4]
    cdef ivec low, high, within
    cdef int part, k
    for part in range(N_PARTS):
        low = int_splat(INT32_MAX)
        high = ~low
        for at in range(0, n, 8):
            load_across(batch.keys, at, part, lines)
            for k in range(4):
                int_store_halves(
                    out + (at + k) * BATCH_SIZE, out + (at + k + 4) * BATCH_SIZE, part, lines[k]
                )
                within = minus_one_if_less(in_upper_half(part) << 2, int_splat(n - at - k))
                low = int_min(low, int_blend(within, lines[k], int_splat(INT32_MAX)))
                high = int_max(high, int_blend(within, lines[k], ~int_splat(INT32_MAX)))
        int_store(batch.lows + part * INT_LANES, low)
        int_store(batch.highs + part * INT_LANES, high)
    for lane in range(BATCH_SIZE):
        batch.lows[lane] = min(batch.lows[lane], batch.lows[BATCH_SIZE + lane])
        batch.highs[lane] = max(batch.highs[lane], batch.highs[BATCH_SIZE + lane])


cdef inline void sum_terms(
    const Node* node, const int32_t* codes, vec cut, double* sums, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t j, i, n = node.n_rows, width = node.full_width
    cdef const double* terms
    cdef vec code, first, second, zero = splat(0)
    for j in range(node.width // 2):
        terms = node.terms + 2 * j
        first = zero
        second = zero
        for i in range(n):
            code = load_ints(codes + i * BATCH_SIZE)
            first += if_greater(code, cut, zero, splat(terms[i * width]))
            second += if_greater(code, cut, zero, splat(terms[i * width + 1]))
        store(sums + 2 * j * stride, first)
        store(sums + (2 * j + 1) * stride, second)


cdef inline void sum_slots(
    const Node* node, const int32_t* codes, vec cut, double* sums, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t output, i, n = node.n_rows
    cdef const double* weights = node.weights
    cdef const int32_t* slots
    cdef double* total
    cdef vec code, count = splat(0), zero = splat(0)
    for output in range(node.targets.n_outputs):
        slots = node.slots + output * n
        count = zero
        for i in range(n):
            code = load_ints(codes + i * BATCH_SIZE)
            total = sums + slots[i] * stride
            store(total, load(total) + if_greater(code, cut, zero, splat(weights[i])))
            count += if_greater(code, cut, zero, splat(1))
    if node.count_at:
        store(sums + node.count_at * stride, count)


cdef inline bint search_random_batch(
    Batch* batch, const Table* table, Cuts* cuts, Best* best
) noexcept nogil:
    """Offer the best of the batch's cuts, and return whether it won."""
    cdef const Node* node = batch.node
    cdef RandomCut drawn[BATCH_SIZE]
    cdef double codes[BATCH_SIZE]
    cdef double gains[BATCH_SIZE]
    cdef Py_ssize_t vector, lane
    cdef const int32_t* keys
    interleave(batch)
    memset(codes, 0, sizeof(codes))
    for lane in range(batch.n):
        drawn[lane] = draw_cut(
            table, node, batch.proposals + lane, batch.lows[lane], batch.highs[lane]
        )
        codes[lane] = drawn[lane].code
    set_size(cuts, BATCH_SIZE)
    if not node.has_terms:
        memset(cuts.sums, 0, node.width * cuts.stride * sizeof(double))
    for vector in range(BATCH_SIZE // LANES):
        lane = vector * LANES
        keys = batch.network.keys + lane
        if node.has_terms:
            sum_terms(node, keys, load(codes + lane), cuts.sums + lane, cuts.stride)
        else:
            sum_slots(node, keys, load(codes + lane), cuts.sums + lane, cuts.stride)
    if not node.has_terms:
        weigh_classes(node, cuts)
    score_cuts(node, cuts, 0, gains)
    lane = take_best_lane(batch, gains, best)
    if lane >= 0:
        best.random_cut = drawn[lane]
        best.cut = drawn[lane].code
    return lane >= 0
