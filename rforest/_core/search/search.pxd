"""Choose the cheapest search for an order. Wherever two apply, they find the same cut."""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..base.lanes cimport INT_LANES, LANES
from ..base.network cimport Keys, allocate_grid, allocate_keys, fits_grid, sort_keys
from ..base.runtime cimport scratch
from ..criterion.bounds cimport bounded_width
from ..criterion.medians cimport rank_from_median
from ..criterion.node cimport Node, most_words, read_ranks
from ..data.settings cimport (
    ABSOLUTE, BIN_PER_KEY, BOUNDED_BINS, FEW_KEYS, N_STRATEGIES, NETWORK, PAIRS, SCAN, SWEEP,
    Strategy,
)
from .bounded cimport (
    MAX_WIDE_BINS, BoundedBins, Pending, Sorter, allocate_bounded_bins, bin_and_bound, open_bins,
)
from .cuts cimport (
    Order, Scorer, allocate_scorer, allocate_words, could_win, make_room, room_for_cuts,
    score_waiting, start_scoring,
)
from .histogram cimport Histogram, cut_after_bins
from .masked cimport MAX_PAIRED_ROWS, search_few_keys, search_one_cut, search_pairs
from .sorted cimport (
    Batch, Tallies, allocate_tallies, batch_size, scan_items, search_by_network, search_by_tallies,
)
from .sweep cimport Sweep, allocate_sweep, sweep_order


# Where one search becomes cheaper than another, as timed on the benchmark sets.
cdef enum:
    MAX_FEW_KEYS = 2 + 3 * LANES // 4  # with one word; with more, it is two
    MAX_NETWORK_ROWS = 128 + 8 * INT_LANES
    NETWORK_ROWS_PER_CLASS = 48
    MIN_ROWS_FOR_BINS = 33
    MIN_ROWS_FOR_BOUNDS = 64
    # Wide bins per square root of the rows. A bin then holds about as much as noise moves the sums.
    BINS_PER_ROOT = 7
    KEYS_PER_WIDE_BIN = 4  # with fewer, each key gets a bin of its own
    FORCED_BINS = 5  # few enough that tests on small data have to open them


cdef struct Search:
    Scorer scorer
    Strategy forced
    Py_ssize_t most_network_rows  # for this node
    Sorter sorter
    Batch batch
    Tallies tallies
    int64_t* histogram
    BoundedBins bounded
    Sweep sweep
    int64_t n_uses[<int>N_STRATEGIES]


cdef inline int allocate_search(
    Search* search, list memory, const Node* node, Py_ssize_t n_rows
) except -1:
    cdef Sorter* sorter = &search.sorter
    cdef Py_ssize_t n_words = most_words(node.targets)
    n_rows += n_words  # a sparse order has further rows, which stand for its zeros
    allocate_scorer(&search.scorer, memory, node)
    allocate_grid(&sorter.grid, memory)
    sorter.places = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    sorter.keys = allocate_keys(memory, n_rows)
    sorter.items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    sorter.spare_items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    sorter.words = <int64_t*>scratch(memory, n_words, sizeof(int64_t))
    allocate_tallies(&search.tallies, memory, node)
    search.histogram = allocate_words(&search.scorer, memory)
    allocate_bounded_bins(&search.bounded, memory, &search.scorer, n_rows)
    return allocate_sweep(&search.sweep, memory, node, n_rows)


cdef inline void rank_targets(Search* search) noexcept nogil:
    cdef const Node* node = search.scorer.node
    cdef Sorter* sorter = &search.sorter
    cdef Keys ranks = Keys(sorter.keys, 0, 0, 0)
    cdef Py_ssize_t output
    for output in range(node.targets.n_outputs):
        read_ranks(node, output, &ranks)
        sort_keys(&sorter.grid, ranks, sorter.items, sorter.spare_items)
        rank_from_median(&search.sweep.medians, node, output, sorter.items)


cdef inline void start_search(Search* search) noexcept nogil:
    cdef const Node* node = search.scorer.node
    start_scoring(&search.scorer)
    search.tallies.has_rows = search.bounded.has_node_terms = False
    search.most_network_rows = 0 if node.terms.slots else MAX_NETWORK_ROWS
    if node.classes.can_tally:
        search.most_network_rows = NETWORK_ROWS_PER_CLASS * node.layout.n_sums
    if node.gain == ABSOLUTE:
        rank_targets(search)


cdef inline bint uses_tallies(const Search* search, const Order* order) noexcept nogil:
    return search.scorer.node.classes.can_tally and order.is_whole


cdef inline bint can_use(
    const Search* search, const Order* order, Strategy strategy
) noexcept nogil:
    cdef Keys keys = order.keys
    if strategy == PAIRS:
        return keys.n <= MAX_PAIRED_ROWS and not order.terms.slots
    if strategy == NETWORK:
        return (
            fits_grid(&order.keys) and (uses_tallies(search, order) or not order.terms.slots)
            and batch_size(&search.scorer, keys.n) > 0
        )
    if strategy == BIN_PER_KEY:
        return keys.high - keys.low < search.scorer.capacity
    return strategy in (FEW_KEYS, BOUNDED_BINS, SCAN)


cdef inline Py_ssize_t count_wide_bins(const Search* search, Py_ssize_t n_rows) noexcept nogil:
    if search.forced:
        return FORCED_BINS
    return min(
        <Py_ssize_t>(BINS_PER_ROOT * sqrt(n_rows)), <Py_ssize_t>MAX_WIDE_BINS,
        room_for_cuts(&search.scorer, bounded_width(search.scorer.node)),
    )


cdef inline Strategy choose_bins(const Search* search, const Order* order) noexcept nogil:
    cdef Py_ssize_t n_keys = order.keys.high - order.keys.low + 1
    if can_use(search, order, BIN_PER_KEY) and (
        n_keys <= KEYS_PER_WIDE_BIN * count_wide_bins(search, order.keys.n)
    ):
        return BIN_PER_KEY
    return BOUNDED_BINS if order.keys.n >= MIN_ROWS_FOR_BOUNDS else SCAN


cdef inline Py_ssize_t most_few_keys(const Node* node) noexcept nogil:
    return MAX_FEW_KEYS if node.layout.n_words == 1 else 2


cdef inline Py_ssize_t fewest_network_keys(const Search* search, const Order* order) noexcept nogil:
    """With a shorter range of keys, a bin for each costs less than sorting."""
    cdef const Node* node = search.scorer.node
    cdef uint32_t n_keys = order.keys.n
    if uses_tallies(search, order):
        n_keys //= <uint32_t>node.layout.n_sums // 2
    return max(n_keys * (order.keys.n >= MIN_ROWS_FOR_BINS), most_few_keys(node) + 1)


cdef inline Strategy choose_strategy(const Search* search, const Order* order) noexcept nogil:
    cdef const Node* node = search.scorer.node
    cdef Py_ssize_t n = order.keys.n, n_keys = order.keys.high - order.keys.low + 1
    if node.needs_sweep:
        return SWEEP
    if search.forced and can_use(search, order, search.forced):
        return search.forced
    if can_use(search, order, PAIRS):
        return PAIRS
    if n_keys <= most_few_keys(node):
        return FEW_KEYS
    if (
        n <= max(search.most_network_rows, <Py_ssize_t>MAX_NETWORK_ROWS)
        and n_keys >= fewest_network_keys(search, order) and can_use(search, order, NETWORK)
    ):
        return NETWORK
    return choose_bins(search, order)


cdef inline void search_wide_bins(
    Search* search, const Order* order, Histogram bins
) noexcept nogil:
    cdef BoundedBins* bounded = &search.bounded
    cdef Pending* pending = bounded.pending + bounded.n_pending
    bin_and_bound(bounded, &search.scorer, bins, order, count_wide_bins(search, order.keys.n))
    if not order.is_whole:  # it cannot wait, since it will not be read again
        bounded.n_pending -= 1
        score_waiting(&search.scorer)
        if could_win(&search.scorer.best, pending.first_id, pending.top_bound):
            open_bins(pending, &search.scorer, &search.sorter, order)


cdef inline void search_batch(Search* search, const Order* order) noexcept nogil:
    """Search the batch, whose orders differ from this one only in their keys."""
    if uses_tallies(search, order):
        search_by_tallies(&search.scorer, &search.sorter.grid, &search.batch, &search.tallies)
    else:
        search_by_network(
            &search.scorer, &search.sorter.grid, &search.batch, &order.terms, order.direction
        )
    search.batch.n = 0


cdef inline void search_order(Search* search, const Order* order) noexcept nogil:
    """Search an order of two or more keys. Its cuts may still be waiting or pending afterwards."""
    cdef Scorer* scorer = &search.scorer
    cdef Sorter* sorter = &search.sorter
    cdef Py_ssize_t n_words = scorer.node.layout.n_words
    cdef int32_t low = order.keys.low, high = order.keys.high
    cdef Histogram bins = Histogram(search.histogram, low, 0, n_words, high - low + 1)
    cdef Strategy strategy = choose_strategy(search, order)
    search.n_uses[<int>strategy] += 1
    if strategy == NETWORK:
        search.batch.keys[0] = order.keys
        search.batch.first_ids[0] = order.first_id
        search.batch.n = 1
        search_batch(search, order)
    elif strategy == FEW_KEYS:
        search_few_keys(scorer, order, sorter.places, sorter.words)
    elif strategy == BIN_PER_KEY:
        make_room(scorer, bins.n_bins, order.direction, False)
        cut_after_bins(order, bins, &scorer.cuts)
    elif strategy == BOUNDED_BINS:
        search_wide_bins(search, order, bins)
    elif strategy == PAIRS:
        search_pairs(scorer, order)
    else:
        sort_keys(&sorter.grid, order.keys, sorter.items, sorter.spare_items)
        if strategy == SWEEP:
            sweep_order(&search.sweep, order, sorter.items, &scorer.best)
        else:
            memset(sorter.words, 0, n_words * sizeof(int64_t))
            scan_items(scorer, order, sorter.items, order.keys.n, sorter.words)


cdef inline void search_given_cut(Search* search, Order* order, int32_t last_key) noexcept nogil:
    """Score only the cut after `last_key`, under the order's first id. This spoils the keys."""
    cdef Py_ssize_t i
    if not search.scorer.node.needs_sweep:
        search_one_cut(
            &search.scorer, order, last_key, order.first_id, search.sorter.places,
            search.sorter.words,
        )
        return
    for i in range(order.keys.n):
        order.keys.values[i] = order.keys.values[i] > last_key
    order.keys.low = 0
    order.keys.high = 1
    search_order(search, order)
