"""The exact search for the best cut in an order, without sorting it.

Small nodes go to batch.pxd. Few keys get a bin each. Otherwise bins are wider than a
key: every edge is scored, the inside of every bin is bounded, and the order waits as *pending*
until the best edge of all orders is known. Only bins that could still beat it are then opened.
"""
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from .batch cimport BATCH_SIZE, Batch, allocate_batch, search_batch, start_batches
from ..criterion.bounds cimport bound_bins
from .candidates cimport Draws, allocate_draws, note_variation
from ..criterion.criteria cimport ILLEGAL, score_cuts
from .cuts cimport Best, Order, Proposal, could_win, offer
from ..criterion.describe cimport add_deviations
from .histogram cimport COPIES, COPY_STRIDE, Cuts, Rows, set_size, sum_by_bins
from ..base.lanes cimport PADDING
from ..criterion.node cimport MIN_BOUNDED_ROWS, Node, widest_sums
from ..base.picks cimport Picks, find_within, list_picks
from .random_cuts cimport search_random_batch
from ..base.runtime cimport scratch
from ..data.settings cimport (
    AUTOMATIC, BATCHES, BIN_PER_KEY, BIN_PER_ROW, BOUNDED_BINS, Settings, Strategy,
)
from ..base.sorting cimport count_smaller, index_of, item_of, key_of, sort_items
from ..data.table cimport Table, gather_codes


cdef enum:
    MAX_BINS = 2048
    MAX_WIDE_BINS = 1024
    MAX_CELLS = 32768
    MAX_PENDING = 8
    SMALL_NODE = 32  # up to this many rows, batches beat bins for any feature


cdef struct Pending:
    Order order
    Cuts cuts
    int shift
    double* bounds
    double top_bound


cdef struct Search:
    Node* node
    const Table* table
    Strategy strategy
    bint random_cuts
    Best best
    Py_ssize_t max_bins
    # The slot after the last pending order is the next order's: its keys are written there.
    Pending pending[MAX_PENDING + 1]
    Py_ssize_t n_pending
    Batch batch
    Picks picks
    bint any_varies
    Draws draws
    const int32_t* kept_keys  # those of the order that was best when they were kept
    int32_t kept_priority

    # Scratch.
    Py_ssize_t n_cells
    Cuts cuts
    double* cells
    double* gains
    double* nothing  # the sums of no rows
    double* before
    double* means
    int32_t* spare_keys
    int32_t* cut_keys
    int32_t* bins
    int32_t* places
    int64_t* items
    int64_t* spare_items


cdef inline double* allocate_sums(Search* search, list memory, Py_ssize_t width) except NULL:
    cdef double* sums = <double*>scratch(memory, search.n_cells + PADDING * width, sizeof(double))
    return sums + 8  # room for cut -1


cdef inline int allocate_search(
    Search* search, list memory, Node* node, const Table* table, const Settings* settings
) except -1:
    cdef Py_ssize_t i, width = widest_sums(node.targets), n_rows = table.n_rows
    search.table = table
    search.strategy = settings.strategy
    search.random_cuts = settings.random_cuts
    search.node = node
    list_picks(&search.picks)
    allocate_draws(&search.draws, memory, table.n_columns)
    allocate_batch(&search.batch, memory, node, settings, n_rows)
    search.n_cells = max(
        min(<Py_ssize_t>MAX_CELLS, min(8 * n_rows, MAX_BINS) * width), MIN_BOUNDED_ROWS * width
    )
    for i in range(MAX_PENDING + 1):
        search.pending[i].order.rows.keys = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
        search.pending[i].cuts.sums = allocate_sums(search, memory, width)
        search.pending[i].bounds = <double*>scratch(memory, MAX_WIDE_BINS, sizeof(double))
    search.cuts.sums = allocate_sums(search, memory, width)
    search.cells = <double*>scratch(
        memory, search.n_cells + PADDING * width + COPIES * COPY_STRIDE, sizeof(double)
    )
    search.gains = <double*>scratch(memory, MAX_BINS, sizeof(double))
    search.nothing = <double*>scratch(memory, width, sizeof(double))
    search.before = <double*>scratch(memory, width, sizeof(double))
    search.means = <double*>scratch(memory, width, sizeof(double))
    search.cut_keys = <int32_t*>scratch(memory, MAX_BINS, sizeof(int32_t))
    search.spare_keys = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    search.bins = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    search.places = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    search.items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    search.spare_items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    return 0


cdef inline void start_search(Search* search) noexcept nogil:
    search.best.gain = ILLEGAL
    search.best.proposal.priority = -1
    search.n_pending = 0
    start_batches(&search.batch)
    search.any_varies = False
    search.kept_priority = -1
    search.max_bins = MAX_BINS
    if search.node.full_width * MAX_BINS > search.n_cells:
        search.max_bins = search.n_cells // search.node.full_width


cdef inline Order* next_order(Search* search) noexcept nogil:
    """Return the order to fill in. Searching it may take it away: ask again afterwards."""
    return &search.pending[search.n_pending].order


cdef inline double score(Search* search, const Order* order, const Cuts* cuts) noexcept nogil:
    """Return the cuts' best gain if that could win, and otherwise ILLEGAL."""
    cdef double top = score_cuts(search.node, cuts, order.direction, search.gains)
    return top if could_win(&search.best, order.proposal.priority, top) else ILLEGAL


cdef inline Py_ssize_t winner(
    const Search* search, const Order* order, const Cuts* cuts, double top
) noexcept nogil:
    """Return the lowest cut with the top gain, which in a mirrored order is the last."""
    cdef Py_ssize_t step = -1 if order.mirrored else 1
    cdef Py_ssize_t cut = cuts.n - 1 if order.mirrored else 0
    while search.gains[cut] != top:
        cut += step
    return cut


cdef inline void offer_edges(
    Search* search, const Order* order, const Cuts* cuts, int shift
) noexcept nogil:
    cdef double top = score(search, order, cuts)
    cdef Py_ssize_t edge
    if top != ILLEGAL:
        edge = order.low + ((winner(search, order, cuts, top) + 1) << shift) - 1
        offer(&search.best, order, top, min(edge, order.high))


cdef inline void report(Search* search, int32_t feature, bint varies) noexcept nogil:
    search.any_varies |= varies
    note_variation(&search.draws, feature, varies)


cdef inline void finish_batch(Search* search) noexcept nogil:
    cdef Batch* batch = &search.batch
    cdef Py_ssize_t lane
    if (
        search_random_batch(batch, search.table, &search.cuts, &search.best) if search.random_cuts
        else search_batch(batch, &search.best)
    ):
        search.kept_keys = batch.best_keys
        search.kept_priority = search.best.proposal.priority
    # A tiny node has too few descendants to repay noting constants.
    if search.best.gain != ILLEGAL and search.node.n_rows <= 8:
        search.any_varies = True
    else:
        for lane in range(batch.n):
            report(search, batch.proposals[lane].feature, batch.lows[lane] < batch.highs[lane])
    batch.n = 0


cdef inline int32_t* batch_keys(Search* search) noexcept nogil:
    """Return where the next batched order's keys go."""
    return search.batch.keys[search.batch.n]


cdef inline void add_to_batch(Search* search, Proposal proposal) noexcept nogil:
    search.batch.proposals[search.batch.n] = proposal
    search.batch.priorities[search.batch.n] = proposal.priority
    search.batch.n += 1
    if search.batch.n == BATCH_SIZE:
        finish_batch(search)


cdef inline void keep_if_best(Search* search, Order* order) noexcept nogil:
    """Hold on to the keys of the best order, to save reading them again."""
    if order.proposal.priority == search.best.proposal.priority and not order.rows.code_size:
        order.rows.keys, search.spare_keys = search.spare_keys, order.rows.keys
        search.kept_keys = search.spare_keys
        search.kept_priority = order.proposal.priority


cdef inline void bin_per_key(Search* search, const Order* order) noexcept nogil:
    set_size(&search.cuts, order.high - order.low + 1)
    sum_by_bins(
        search.node, order.rows, order.low, 0, search.node.width,
        search.nothing, search.cells, &search.cuts,
    )
    offer_edges(search, order, &search.cuts, 0)


cdef inline void bin_per_row(Search* search, const Order* order) noexcept nogil:
    """Bin each row by the number of rows below it."""
    cdef Rows rows = order.rows
    cdef Py_ssize_t i
    count_smaller(rows.keys, rows.n, search.bins)
    rows.keys = search.bins
    set_size(&search.cuts, rows.n)
    sum_by_bins(
        search.node, rows, 0, 0, search.node.width, search.nothing, search.cells, &search.cuts
    )
    cdef double top = score(search, order, &search.cuts)
    if top != ILLEGAL:
        for i in range(rows.n):
            if search.gains[search.bins[i]] == top:
                offer(&search.best, order, top, order.rows.keys[i])


cdef inline Py_ssize_t pick_promising_rows(Search* search, const Pending* pending) noexcept nogil:
    """Fill `search.items` with the sorted rows of the bins that could hold a better cut."""
    cdef const Order* order = &pending.order
    cdef const int32_t* keys = order.rows.keys
    cdef int32_t* picked = search.bins
    cdef uint8_t promising[MAX_WIDE_BINS]
    cdef double bar = max(search.best.gain, 0)
    cdef int32_t low = order.low, place
    cdef int shift = pending.shift
    cdef Py_ssize_t i, first = pending.cuts.n, last = 0, n = 0
    for i in range(pending.cuts.n):
        promising[i] = pending.bounds[i] >= bar
        first = min(first, i if promising[i] else first)
        last = i if promising[i] else last
    # Promising bins tend to lie close together, and a range is much quicker to test.
    cdef Py_ssize_t n_near = find_within(
        &search.picks, keys, order.rows.n, low + (first << shift),
        min(low + ((last + 1) << shift), order.high + 1), picked,
    )
    for i in range(n_near):
        picked[n] = picked[i]
        n += promising[<uint32_t>(keys[picked[i]] - low) >> shift]
    for i in range(n):
        place = order.rows.places[picked[i]] if order.rows.places else picked[i]
        search.items[i] = item_of(keys[picked[i]], place)
    sort_items(search.items, search.spare_items, n)
    return n


cdef inline void copy_sums(
    const Cuts* cuts, Py_ssize_t cut, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(width):
        out[s] = cuts.sums[s * cuts.stride + cut]


cdef inline void open_bins(Search* search, const Pending* pending) noexcept nogil:
    """Score every cut inside the promising bins, one run of neighbouring bins at a time."""
    cdef const Order* order = &pending.order
    cdef Py_ssize_t n = pick_promising_rows(search, pending), i = 0, n_keys
    cdef Py_ssize_t width = search.node.width
    cdef int32_t key, previous, wide_bin, last_wide_bin = -2
    cdef double top
    cdef Rows run = Rows(search.bins, NULL, 0, search.places, 0, 0)
    while i < n:
        previous = key_of(search.items[i])
        wide_bin = (previous - order.low) >> pending.shift
        if wide_bin > last_wide_bin + 1:
            copy_sums(&pending.cuts, wide_bin - 1, width, search.before)
        else:
            copy_sums(&search.cuts, search.cuts.n - 1, width, search.before)
        last_wide_bin = wide_bin
        n_keys = 1
        run.n = 0
        while i < n:
            key = key_of(search.items[i])
            wide_bin = (key - order.low) >> pending.shift
            if wide_bin > last_wide_bin + 1 or n_keys + (key != previous) > search.max_bins:
                break
            n_keys += key != previous
            search.cut_keys[n_keys - 1] = key
            search.bins[run.n] = n_keys - 1
            search.places[run.n] = index_of(search.items[i])
            previous = key
            last_wide_bin = wide_bin
            run.n += 1
            i += 1
        set_size(&search.cuts, n_keys)
        sum_by_bins(search.node, run, 0, 0, width, search.before, search.cells, &search.cuts)
        top = score(search, order, &search.cuts)
        if top != ILLEGAL:
            offer(
                &search.best, order, top, search.cut_keys[winner(search, order, &search.cuts, top)]
            )


cdef inline void read_keys(const Search* search, Rows* rows) noexcept nogil:
    if rows.code_size:
        gather_codes(rows.codes, rows.code_size, search.node.rows, rows.n, rows.keys)
        rows.code_size = 0


cdef inline void settle(Search* search, Py_ssize_t n_left_pending) noexcept nogil:
    """Drop the beaten pending orders, and open the most promising, until few enough are left."""
    cdef Pending* pending = search.pending
    cdef Py_ssize_t i, top
    while True:
        top = 0
        i = 0
        while i < search.n_pending:
            if could_win(&search.best, pending[i].order.proposal.priority, pending[i].top_bound):
                top = i if pending[i].top_bound > pending[top].top_bound else top
                i += 1
            else:
                keep_if_best(search, &pending[i].order)
                search.n_pending -= 1
                pending[i], pending[search.n_pending] = pending[search.n_pending], pending[i]
        if search.n_pending <= n_left_pending:
            return
        read_keys(search, &pending[top].order.rows)
        open_bins(search, pending + top)
        pending[top].top_bound = ILLEGAL


cdef inline void bounded_bins(Search* search, Py_ssize_t most_bins) noexcept nogil:
    cdef const Node* node = search.node
    cdef Pending* pending = search.pending + search.n_pending
    cdef const Order* order = &pending.order
    cdef Py_ssize_t b
    if node.deviations_at and not node.has_deviations:
        add_deviations(search.node)
    pending.shift = 0
    while (order.high - order.low) >> pending.shift >= most_bins:
        pending.shift += 1
    set_size(&pending.cuts, ((order.high - order.low) >> pending.shift) + 1)
    sum_by_bins(
        node, order.rows, order.low, pending.shift, node.full_width,
        search.nothing, search.cells, &pending.cuts,
    )
    offer_edges(search, order, &pending.cuts, pending.shift)
    if node.targets.negative_weights:  # the bounds do not hold for these
        pending.top_bound = INFINITY
        for b in range(pending.cuts.n):
            pending.bounds[b] = INFINITY
    else:
        pending.top_bound = bound_bins(node, &pending.cuts, search.means, pending.bounds)
    if could_win(&search.best, order.proposal.priority, pending.top_bound):
        search.n_pending += 1
        if search.n_pending == MAX_PENDING:
            settle(search, MAX_PENDING - 1)
    else:
        keep_if_best(search, &pending.order)


cdef inline Strategy choose_strategy(
    const Search* search, const Order* order, Py_ssize_t most_bins
) noexcept nogil:
    cdef Py_ssize_t n = order.rows.n, n_keys = order.high - order.low + 1
    cdef bint can_batch = n <= search.batch.reach and not (
        order.rows.places or order.rows.code_size or order.direction
    )
    if search.strategy != AUTOMATIC:
        if search.strategy == BATCHES and can_batch:
            return BATCHES
        if search.strategy == BIN_PER_KEY and n_keys <= search.max_bins:
            return BIN_PER_KEY
        if search.strategy == BIN_PER_ROW and n <= search.max_bins:
            return BIN_PER_ROW
        return BOUNDED_BINS
    if can_batch and (n <= SMALL_NODE or n < min(2 * n_keys, 8 * SMALL_NODE)):
        return BATCHES
    if n < MIN_BOUNDED_ROWS:
        return BIN_PER_KEY if n_keys <= min(n + n // 2, search.max_bins) else BIN_PER_ROW
    return BIN_PER_KEY if n_keys <= min(5 * most_bins, search.max_bins) else BOUNDED_BINS


cdef inline void search_order(Search* search) noexcept nogil:
    """Search `next_order(search)`. The best cut is final only after `finish_search`."""
    cdef Order* order = next_order(search)
    cdef Py_ssize_t most_bins = 5
    if search.strategy == AUTOMATIC:
        # At this width a bin holds about as much as noise moves the sums, so few bins survive.
        most_bins = min(
            <Py_ssize_t>(5 * sqrt(order.rows.n)), search.max_bins, <Py_ssize_t>MAX_WIDE_BINS
        )
    cdef Strategy strategy = choose_strategy(search, order, most_bins)
    if strategy == BATCHES:
        memcpy(batch_keys(search), order.rows.keys, order.rows.n * sizeof(int32_t))
        add_to_batch(search, order.proposal)
    elif strategy == BOUNDED_BINS:
        bounded_bins(search, most_bins)
    else:
        if strategy == BIN_PER_KEY:
            bin_per_key(search, order)
        else:
            bin_per_row(search, order)
        keep_if_best(search, order)


cdef inline void finish_search(Search* search) noexcept nogil:
    if search.batch.n:
        finish_batch(search)
    if search.n_pending:
        settle(search, 0)
