"""The search in small nodes: four orders at once, one in each vector lane.

A small node has too few cuts to fill vectors or to repay bins. Side by side, its orders are sorted
and scanned without a branch that depends on the data.
"""
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from ..criterion.criteria cimport (
    ILLEGAL, contrast_of, has_one_quadratic_sum, if_large_enough, legal_gain,
)
from .cuts cimport Best, Proposal, could_win
from ..criterion.describe cimport spell_out_counts, spell_out_slots
from ..base.lanes cimport (
    INT_LANES, LANES, if_greater, int_load, int_splat, int_store_zipped, largest, load, load_ints,
    n_int_vectors, pair, pair_load, pair_of, pair_store, specialised, splat, store, unzip, vec,
    vmax,
)
from .network cimport LINE, MAX_PLACE_BITS, MAX_SORTED_ROWS, N_ORDERS, Network, sort_orders
from ..criterion.node cimport Node, widest_sums
from ..base.runtime cimport scratch
from ..data.settings cimport ABSOLUTE_ERROR, BATCHES, GINI, MAX_COUNT, SQUARED_ERROR, Settings
from ..base.sorting cimport bit_length


cdef enum:
    BATCH_SIZE = N_ORDERS
    MAX_SCANNED_SUMS = 32
    MAX_ROWS_FOR_ALL_SUMS = 256
    MAX_TALLIED_WEIGHT = 8000  # twice its fourth power is still exact


cdef enum Scan:
    ONE_SUM  # squared error, or Gini for two classes
    TALLIES  # Gini for any number of classes, at the cost of one
    ALL_SUMS


cdef struct Tally:
    int32_t counts_at  # where the row's class is counted
    int32_t weight


cdef struct Batch:
    const Node* node
    Py_ssize_t n
    Proposal proposals[BATCH_SIZE]
    int32_t priorities[BATCH_SIZE]  # of the proposals, to be loaded at once
    int32_t* keys[BATCH_SIZE]
    int32_t* best_keys  # of the last order that won
    Network network
    Py_ssize_t most_rows
    # After a search, each lane's range of keys.
    int32_t lows[LINE]
    int32_t highs[LINE]

    # Per node.
    Py_ssize_t reach  # the most rows that are worth a batch
    Scan scan
    const double* terms  # NULL until the first batch needs them
    int32_t term_width
    double squared_totals

    # Scratch.
    double* own_terms
    Tally* tallies
    int32_t* class_counts
    int32_t* earlier_counts  # for each sorted row, of its own class


cdef struct LaneBests:
    double gains[BATCH_SIZE]
    double rows[BATCH_SIZE]  # the last on the left


cdef inline int allocate_batch(
    Batch* batch, list memory, const Node* node, const Settings* settings, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t lane, most = n_rows + 2 * LINE
    if not settings.random_cuts:
        most = min(most, <Py_ssize_t>MAX_SORTED_ROWS)
    batch.node = node
    for lane in range(BATCH_SIZE):
        batch.keys[lane] = <int32_t*>scratch(memory, most, sizeof(int32_t))
    batch.best_keys = <int32_t*>scratch(memory, most, sizeof(int32_t))
    # No key exceeds the number of rows.
    batch.network.place_bits = min(31 - bit_length(n_rows), <int>MAX_PLACE_BITS)
    batch.most_rows = 1 << batch.network.place_bits
    if settings.random_cuts or settings.criterion == ABSOLUTE_ERROR or settings.strategy > BATCHES:
        batch.most_rows = 0
    batch.network.lines = <int32_t*>scratch(memory, MAX_SORTED_ROWS * LINE, sizeof(int32_t))
    batch.network.keys = <int32_t*>scratch(memory, most * BATCH_SIZE, sizeof(int32_t))
    batch.network.places = <int32_t*>scratch(memory, most * BATCH_SIZE, sizeof(int32_t))
    batch.own_terms = <double*>scratch(memory, MAX_ROWS_FOR_ALL_SUMS * MAX_SCANNED_SUMS, 8)
    batch.tallies = <Tally*>scratch(memory, most, sizeof(Tally))
    batch.class_counts = <int32_t*>scratch(memory, widest_sums(node.targets) * BATCH_SIZE, 4)
    batch.earlier_counts = <int32_t*>scratch(memory, most * BATCH_SIZE, sizeof(int32_t))
    return 0


cdef inline void start_batches(Batch* batch) noexcept nogil:
    """Choose the cheapest scan that suits the node."""
    cdef const Node* node = batch.node
    batch.n = 0
    batch.terms = NULL
    batch.reach = MAX_SORTED_ROWS
    if has_one_quadratic_sum(node) and not node.targets.negative_weights:
        batch.scan = ONE_SUM
    elif node.criterion == GINI and node.targets.has_tags and node.totals[0] <= MAX_TALLIED_WEIGHT:
        batch.scan = TALLIES
    else:
        batch.scan = ALL_SUMS
        batch.reach = MAX_ROWS_FOR_ALL_SUMS if node.width <= MAX_SCANNED_SUMS else 0
        if node.criterion != GINI and node.criterion != SQUARED_ERROR:
            batch.reach //= 8  # logarithms are too dear to spend between equal keys
    batch.reach = min(batch.reach, batch.most_rows)


cdef inline void spell_out_tallies(Batch* batch) noexcept nogil:
    """A row's terms are its weight, and that times its class's total."""
    cdef const Node* node = batch.node
    cdef const int32_t* slots = node.slots
    cdef const double* totals = node.totals
    cdef const double* weights = node.weights
    cdef double* terms = batch.own_terms
    cdef double weight, squared_totals = 0
    cdef Py_ssize_t i
    for i in range(n_int_vectors(node.n_rows)):
        int_store_zipped(
            <int32_t*>(batch.tallies + i * INT_LANES),
            int_load(slots + i * INT_LANES) * int_splat(BATCH_SIZE),
            int_load(node.tags + i * INT_LANES) & int_splat(MAX_COUNT),
        )
    for i in range(node.n_rows):
        weight = weights[i]
        pair_store(terms + 2 * i, pair_of(weight, weight * totals[slots[i]]))
    for i in range(1, node.n_sums + 1):
        squared_totals += totals[i] * totals[i]
    batch.squared_totals = squared_totals


cdef inline void find_terms(Batch* batch) noexcept nogil:
    cdef const Node* node = batch.node
    batch.terms = batch.own_terms
    batch.term_width = node.full_width
    if node.has_counts:
        spell_out_counts(node, batch.own_terms)
    elif node.has_terms:
        batch.terms = node.terms
    elif batch.scan == TALLIES:
        batch.term_width = 2
        spell_out_tallies(batch)
    else:
        spell_out_slots(node, batch.own_terms)


cdef inline void count_earlier(Batch* batch) noexcept nogil:
    cdef const int32_t* places = batch.network.places
    cdef const int32_t* tallies = <const int32_t*>batch.tallies
    cdef int32_t* counts = batch.class_counts
    cdef int32_t* earlier = batch.earlier_counts
    cdef Py_ssize_t i, lane
    cdef const Tally* tally
    cdef int32_t* cell
    cdef int32_t count, weight
    memset(counts, 0, batch.node.width * BATCH_SIZE * sizeof(int32_t))
    for i in range(batch.node.n_rows - 1):
        for lane in range(BATCH_SIZE):
            tally = <const Tally*>(tallies + places[i * BATCH_SIZE + lane])
            cell = counts + <size_t>tally.counts_at + lane
            count, weight = cell[0], tally.weight
            cell[0] = count + weight
            earlier[i * BATCH_SIZE + lane] = count


cdef inline void read_pairs(
    const double* terms, const int32_t* places, vec* first, vec* second
) noexcept nogil:
    cdef pair pairs[LANES]
    cdef int lane
    for lane in range(LANES):
        pairs[lane] = pair_load(terms + places[lane])
    unzip(pairs, first, second)


cdef inline vec add_and_score(
    const Batch* batch, const int32_t* places, double* sums
) noexcept nogil:
    cdef vec first, second
    cdef Py_ssize_t j
    for j in range(0, batch.node.width, 2):
        read_pairs(batch.terms + j, places, &first, &second)
        store(sums + j * LANES, load(sums + j * LANES) + first)
        store(sums + (j + 1) * LANES, load(sums + (j + 1) * LANES) + second)
    return legal_gain(batch.node, sums, LANES, 0)


cdef inline specialised scan_lanes(
    const Batch* batch, Scan scan, bint constrained, int lane, LaneBests* bests
) noexcept nogil:
    """Move rows to the left one by one, and keep the first best cut of each lane from `lane` on."""
    cdef const Node* node = batch.node
    cdef const int32_t* keys = batch.network.keys + lane
    cdef const int32_t* places = batch.network.places + lane
    cdef const double* terms = batch.terms
    cdef double sums[MAX_SCANNED_SUMS * LANES]
    cdef vec total = splat(node.totals[0]), total_sum = splat(node.totals[1])
    cdef vec left = splat(0), left_sum = left, squares = left, row = left, top_row = left
    cdef vec weight, term, right, gain, next_key, key = load_ints(keys), top = splat(ILLEGAL)
    cdef Py_ssize_t i
    if scan == ALL_SUMS:
        memset(sums, 0, node.width * LANES * sizeof(double))
    for i in range(node.n_rows - 1):
        if scan == ALL_SUMS:
            gain = add_and_score(batch, places + i * BATCH_SIZE, sums)
        else:
            read_pairs(terms, places + i * BATCH_SIZE, &weight, &term)
            left += weight
            left_sum += term
            right = total - left
            if scan == ONE_SUM:
                gain = contrast_of(left_sum, total_sum, left, right)
                gain *= gain
            else:  # the classes' squared contrasts, multiplied out
                term = load_ints(batch.earlier_counts + i * BATCH_SIZE + lane)
                squares += weight * (term + term + weight)
                gain = total * total * squares + left * (
                    left * splat(batch.squared_totals) - (total + total) * left_sum
                )
            gain /= left * right
            if constrained:
                gain = if_large_enough(node, row + splat(1), left, gain)
                gain = if_large_enough(node, splat(node.n_rows - 1) - row, right, gain)
        next_key = load_ints(keys + (i + 1) * BATCH_SIZE)
        gain = if_greater(next_key, key, gain, splat(ILLEGAL))
        top_row = if_greater(gain, top, row, top_row)
        top = vmax(gain, top)
        key = next_key
        row += splat(1)
    store(bests.gains + lane, top)
    store(bests.rows + lane, top_row)


cdef inline specialised scan_batch(Batch* batch, LaneBests* bests) noexcept nogil:
    cdef int vector
    if batch.scan == TALLIES:
        count_earlier(batch)
    # Literal arguments give each common case a loop of its own.
    for vector in range(BATCH_SIZE // LANES):
        if batch.scan == ALL_SUMS or batch.node.is_constrained:
            scan_lanes(batch, batch.scan, True, vector * LANES, bests)
        elif batch.scan == ONE_SUM:
            scan_lanes(batch, ONE_SUM, False, vector * LANES, bests)
        else:
            scan_lanes(batch, TALLIES, False, vector * LANES, bests)


cdef inline Py_ssize_t take_best_lane(Batch* batch, const double* gains, Best* best) noexcept nogil:
    """Return the lane that beats the best, or -1. Its keys become `best_keys`."""
    cdef double[BATCH_SIZE] lane_numbers = [0, 1, 2, 3]
    cdef vec in_use[BATCH_SIZE]
    cdef vec numbers[BATCH_SIZE]
    cdef vec rank, top = splat(ILLEGAL), none = splat(-1e18), first = none
    cdef Py_ssize_t v, lane
    for v in range(BATCH_SIZE // LANES):
        numbers[v] = load(lane_numbers + v * LANES)
        in_use[v] = if_greater(splat(batch.n), numbers[v], load(gains + v * LANES), none)
        top = vmax(top, in_use[v])
    cdef double gain = largest(top)
    if gain < best.gain or gain == ILLEGAL:
        return -1
    for v in range(BATCH_SIZE // LANES):
        rank = -load_ints(batch.priorities + v * LANES) * splat(BATCH_SIZE) - numbers[v]
        first = vmax(first, if_greater(splat(gain), in_use[v], none, rank))
    lane = -<Py_ssize_t>largest(first) & (BATCH_SIZE - 1)
    if not could_win(best, batch.priorities[lane], gain):
        return -1
    best.gain = gain
    best.proposal = batch.proposals[lane]
    batch.keys[lane], batch.best_keys = batch.best_keys, batch.keys[lane]
    return lane


cdef inline bint search_batch(Batch* batch, Best* best) noexcept nogil:
    """Offer the batch's best cut, and return whether it won. Lanes not in use hold old keys."""
    cdef const int32_t* keys = batch.network.keys
    cdef Py_ssize_t lane, n_rows = batch.node.n_rows
    cdef LaneBests bests
    if not batch.terms:
        find_terms(batch)
    sort_orders(batch.network, batch.keys, n_rows, batch.term_width)
    memcpy(batch.lows, keys, BATCH_SIZE * sizeof(int32_t))
    memcpy(batch.highs, keys + (n_rows - 1) * BATCH_SIZE, BATCH_SIZE * sizeof(int32_t))
    scan_batch(batch, &bests)
    lane = take_best_lane(batch, bests.gains, best)
    if lane >= 0:
        best.cut = keys[<Py_ssize_t>bests.rows[lane] * BATCH_SIZE + lane]
    return lane >= 0
