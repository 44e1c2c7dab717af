"""Extra-trees: draw one cut per feature, and score several features at once, one in each lane."""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from .batch cimport BATCH_SIZE
from .criteria cimport score_cuts
from .cuts cimport Best, Order, Proposal, offer
from .histogram cimport Cuts, set_size, weigh_classes
from .lanes cimport (
    INT_LANES, LANES, if_greater, int_load, int_max, int_min, int_store, ivec, load, load_ints,
    n_vectors, splat, store, vec,
)
from .node cimport Node
from .random cimport next_random, random_fraction
from .table cimport Table, last_code_up_to, level_at


cdef struct RandomBatch:
    Py_ssize_t n
    Order orders[BATCH_SIZE]
    int32_t cuts[BATCH_SIZE]
    int32_t* codes  # row by row, BATCH_SIZE to a row


cdef inline void draw_threshold(
    const Table* table, Proposal* proposal, int32_t low, int32_t high
) noexcept nogil:
    """Draw a threshold evenly between two levels, and a side for missing values."""
    cdef uint64_t state = proposal.seed
    cdef double lowest = level_at(table, proposal.feature, low)
    cdef double highest = level_at(table, proposal.feature, high)
    cdef double threshold = lowest + random_fraction(&state) * (highest - lowest)
    proposal.threshold = threshold if threshold < highest else lowest
    proposal.missing_right = proposal.has_missing and (low == high or next_random(&state) >> 63)


cdef inline void draw_cut(
    const Table* table, Proposal* proposal, int32_t low, int32_t high
) noexcept nogil:
    draw_threshold(table, proposal, low, high)
    proposal.cut = last_code_up_to(table, proposal.feature, low, high, proposal.threshold)


cdef inline void draw_cut_among(
    const Table* table, Order* order, const int32_t* codes, Py_ssize_t n
) noexcept nogil:
    """For few rows, looking at each level beats a search in which each step awaits the last."""
    cdef int32_t code, cut = 0, feature = order.proposal.feature
    cdef Py_ssize_t i
    draw_threshold(table, &order.proposal, order.low, order.high)
    cdef double threshold = order.proposal.threshold
    for i in range(n):
        code = codes[i * BATCH_SIZE]
        cut = max(cut, code & -<int32_t>(level_at(table, feature, code) <= threshold))
    order.proposal.cut = cut


cdef inline void find_ranges(RandomBatch* batch, Py_ssize_t n_rows) noexcept nogil:
    cdef int32_t lows[BATCH_SIZE]
    cdef int32_t highs[BATCH_SIZE]
    cdef const int32_t* codes
    cdef ivec low, high
    cdef Py_ssize_t vector, i
    for vector in range((batch.n + INT_LANES - 1) // INT_LANES):
        codes = batch.codes + vector * INT_LANES
        low = int_load(codes)
        high = low
        for i in range(n_rows):
            low = int_min(low, int_load(codes + i * BATCH_SIZE))
            high = int_max(high, int_load(codes + i * BATCH_SIZE))
        int_store(lows + vector * INT_LANES, low)
        int_store(highs + vector * INT_LANES, high)
    for i in range(batch.n):
        batch.orders[i].low = lows[i]
        batch.orders[i].high = highs[i]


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


cdef inline void search_random_batch(
    RandomBatch* batch, const Table* table, const Node* node, Cuts* cuts, double* gains, Best* best
) noexcept nogil:
    """Offer the best of the batch's cuts. A constant feature's cut is illegal."""
    cdef Py_ssize_t lane, vector, top = 0
    cdef Order* order
    cdef vec cut
    find_ranges(batch, node.n_rows)
    for lane in range(batch.n):
        order = batch.orders + lane
        if node.n_rows <= 48:
            draw_cut_among(table, order, batch.codes + lane, node.n_rows)
        else:
            draw_cut(table, &order.proposal, order.low, order.high)
        batch.cuts[lane] = order.proposal.cut
    set_size(cuts, batch.n)
    if not node.has_terms:
        memset(cuts.sums, 0, node.width * cuts.stride * sizeof(double))
    for vector in range(n_vectors(batch.n)):
        lane = vector * LANES
        cut = load_ints(batch.cuts + lane)
        if node.has_terms:
            sum_terms(node, batch.codes + lane, cut, cuts.sums + lane, cuts.stride)
        else:
            sum_slots(node, batch.codes + lane, cut, cuts.sums + lane, cuts.stride)
    if not node.has_terms:
        weigh_classes(node, cuts)
    score_cuts(node, cuts, 0, gains)
    for lane in range(batch.n):
        top = lane if gains[lane] > gains[top] else top
    offer(best, batch.orders + top, gains[top], 0)
