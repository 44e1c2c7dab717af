"""Split one node: draw features, turn each into orders of the rows, and keep the best cut.

Missing values, categories, sparse columns and random cuts differ only in the orders that they
propose. The search is the same for all.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from .batch cimport BATCH_SIZE, MAX_BATCHED_KEY
from .categories cimport Categories, allocate_categories, order_categories
from .criteria cimport ILLEGAL
from .cuts cimport Best, Order, Proposal
from .histogram cimport Rows
from .lanes cimport (
    INT_LANES, int_first, int_largest, int_load, int_max, int_min, int_splat, int_store, ivec,
    minus_one_if_equal,
)
from .node cimport MAX_BATCHED_ROWS, Node, allocate_node, describe
from .nodes cimport Branch
from .partition cimport part_rows, set_categories, set_threshold
from .random cimport next_random, random_below, random_fraction
from .runtime cimport Buffer, Pulse, beat, scratch
from .search cimport (
    Search, add_to_batch, allocate_search, batch_keys, finish_batch, finish_search, next_order,
    search_order, start_search,
)
from .settings cimport Settings, Targets
from .sweep cimport Sweep, allocate_sweep, should_sweep, start_sweep, sweep_order
from .table cimport (
    Column, Table, last_code_up_to, level_at, read_dense, read_few, read_sparse, zero_code,
)


cdef struct Span:
    # A node, as a range of the tree's rows. A descendant's span lies within it.
    int32_t start
    int32_t stop


cdef struct Splitter:
    const Table* table
    const Settings* settings
    Pulse* pulse
    Buffer* category_pool
    uint64_t random_state
    int32_t* rows  # ascending within each node
    int32_t* features  # those that the tree may use
    Py_ssize_t n_features
    Span* constant_in  # per feature, the last node in which it was found constant

    Span span
    uint64_t node_seed
    bint sweeps
    Node node
    Search search
    Sweep sweep
    Categories categories

    # Sparse tables only.
    int32_t* position_of  # each row's index in `rows`, or -1
    int32_t* cell_codes
    int32_t* cell_places
    int32_t* order_places


cdef inline int allocate_splitter(
    Splitter* splitter, list memory, const Targets* targets, Py_ssize_t most_categories
) except -1:
    cdef Py_ssize_t n_rows = splitter.table.n_rows, n_columns = splitter.table.n_columns
    cdef Py_ssize_t n_sparse = n_rows if splitter.table.cell_rows else 0
    splitter.rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    splitter.features = <int32_t*>scratch(memory, n_columns, sizeof(int32_t))
    splitter.constant_in = <Span*>scratch(memory, n_columns, sizeof(Span))
    splitter.position_of = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    splitter.cell_codes = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    splitter.cell_places = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    splitter.order_places = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    allocate_node(&splitter.node, memory, targets, n_rows)
    allocate_search(&splitter.search, memory, &splitter.node, n_rows)
    allocate_sweep(&splitter.sweep, memory, &splitter.node, splitter.settings, n_rows)
    allocate_categories(&splitter.categories, memory, &splitter.node, most_categories + 1)
    splitter.search.strategy = splitter.settings.strategy
    return 0


cdef inline void note_positions(Splitter* splitter, Span span) noexcept nogil:
    cdef int32_t i
    if splitter.table.cell_rows:
        for i in range(span.start, span.stop):
            splitter.position_of[splitter.rows[i]] = i


cdef inline Py_ssize_t read_cells(Splitter* splitter, int32_t feature) noexcept nogil:
    return read_sparse(
        splitter.table, feature, splitter.node.rows, splitter.node.n_rows, splitter.position_of,
        splitter.cell_codes, splitter.cell_places,
    )


cdef inline void read_codes(Splitter* splitter, int32_t feature, int32_t* codes) noexcept nogil:
    """Read a feature's code for every row of the node."""
    cdef Py_ssize_t i, n = splitter.node.n_rows
    cdef int32_t zero
    if not splitter.table.cell_rows:
        read_dense(splitter.table, feature, splitter.node.rows, n, codes)
        return
    zero = zero_code(splitter.table, feature)
    for i in range(n):
        codes[i] = zero
    for i in range(read_cells(splitter, feature)):
        codes[splitter.cell_places[i]] = splitter.cell_codes[i]


cdef inline void find_range(Order* order) noexcept nogil:
    cdef int32_t* keys = order.rows.keys
    cdef ivec key, low = int_splat(keys[0]), high = low, repeats = int_splat(0)
    cdef Py_ssize_t i
    int_store(keys + order.rows.n, low)
    for i in range((order.rows.n + INT_LANES - 1) // INT_LANES):
        key = int_load(keys + i * INT_LANES)
        low = int_min(low, key)
        high = int_max(high, key)
        repeats -= minus_one_if_equal(key, int_load(keys + i * INT_LANES + 1))
    order.rows.n_repeats = int_first(repeats) * INT_LANES
    order.low = -int_largest(-low)
    order.high = int_largest(high)


cdef inline void replace_key(Rows rows, int32_t old, int32_t new) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.n):
        rows.keys[i] = new if rows.keys[i] == old else rows.keys[i]


cdef inline int32_t lowest_present(Rows rows) noexcept nogil:
    """Return the lowest code other than the missing one, which wraps around to the top."""
    cdef uint32_t low = INT32_MAX
    cdef Py_ssize_t i
    for i in range(rows.n):
        low = min(low, <uint32_t>rows.keys[i] - 1)
    return low + 1


cdef inline Order* start_order(
    Splitter* splitter, int32_t feature, int32_t priority
) noexcept nogil:
    cdef Order* order = next_order(&splitter.search)
    order.rows.places = NULL
    order.rows.n = splitter.node.n_rows
    order.mirrored = False
    order.direction = 0
    if splitter.settings.monotonic:
        order.direction = splitter.settings.monotonic[feature]
        order.direction *= 1 if splitter.node.target_scale > 0 else -1
    order.proposal = Proposal(feature, priority, False, False, 0, 0)
    return order


cdef inline void search(Splitter* splitter, const Order* order) noexcept nogil:
    if splitter.sweeps:
        sweep_order(&splitter.sweep, order, &splitter.search.best)
    else:
        search_order(&splitter.search)


cdef inline uint64_t seed_for(const Splitter* splitter, int32_t feature) noexcept nogil:
    """Give each feature a stream of its own, so that skipping one changes no other."""
    cdef uint64_t state = splitter.node_seed + feature
    return next_random(&state)


cdef inline void draw_threshold(
    const Splitter* splitter, Proposal* proposal, int32_t low, int32_t high
) noexcept nogil:
    cdef uint64_t state = seed_for(splitter, proposal.feature)
    cdef double lowest = level_at(splitter.table, proposal.feature, low)
    cdef double highest = level_at(splitter.table, proposal.feature, high)
    cdef double threshold = lowest + random_fraction(&state) * (highest - lowest)
    proposal.threshold = threshold if threshold < highest else lowest
    proposal.missing_right = low == high or next_random(&state) >> 63


cdef inline void propose_random_cut(Splitter* splitter, Order* order) noexcept nogil:
    cdef Proposal* proposal = &order.proposal
    cdef Rows rows = order.rows
    cdef int32_t cut, low = lowest_present(rows) if proposal.has_missing else order.low
    cdef Py_ssize_t i
    draw_threshold(splitter, proposal, low, order.high)
    if proposal.has_missing:
        replace_key(rows, 0, order.high + 1 if proposal.missing_right else low)
    cut = last_code_up_to(splitter.table, proposal.feature, low, order.high, proposal.threshold)
    for i in range(rows.n):
        rows.keys[i] = rows.keys[i] > cut
    order.low = 0
    order.high = 1
    order.rows.n_repeats = rows.n
    search(splitter, order)


cdef inline void propose_missing_on_each_side(Splitter* splitter, Order* order) noexcept nogil:
    cdef Proposal proposal = order.proposal
    cdef Rows rows = order.rows
    cdef int32_t low = lowest_present(rows), high = order.high
    cdef Py_ssize_t i
    replace_key(rows, 0, high + 1)
    order.low = low
    order.high = high + 1
    order.proposal.missing_right = True
    search(splitter, order)
    if low == high:
        return
    # On the left they join the lowest value, since the cut that isolates them is done.
    order = start_order(splitter, proposal.feature, proposal.priority + 1)
    for i in range(rows.n):
        order.rows.keys[i] = low if rows.keys[i] > high else rows.keys[i]
    order.low = low
    order.high = high
    order.proposal.has_missing = True
    search(splitter, order)


cdef inline bint propose_dense(Splitter* splitter, int32_t feature, int32_t priority) noexcept nogil:
    """Search a feature's orders. Return False if it is constant in the node."""
    cdef Order* order = start_order(splitter, feature, priority)
    read_codes(splitter, feature, order.rows.keys)
    find_range(order)
    if order.low == order.high:
        return False
    order.proposal.has_missing = splitter.table.columns[feature].has_missing and order.low == 0
    if splitter.table.n_categories[feature] >= 0:
        order.proposal.seed = seed_for(splitter, feature)
        order_categories(&splitter.categories, order, splitter.settings.random_cuts)
        search(splitter, order)
    elif splitter.settings.random_cuts:
        propose_random_cut(splitter, order)
    elif order.proposal.has_missing:
        propose_missing_on_each_side(splitter, order)
    else:
        search(splitter, order)
    return True


cdef inline void propose_cells(
    Splitter* splitter, Proposal proposal, Py_ssize_t n_cells, int32_t limit, int sign
) noexcept nogil:
    """Search the cells below `limit` (sign 1) or above it (sign -1), from the outside in."""
    cdef Order* order = start_order(splitter, proposal.feature, proposal.priority)
    cdef int32_t* keys = order.rows.keys
    cdef Py_ssize_t i, n = 0
    for i in range(n_cells):
        keys[n] = 0 if splitter.settings.random_cuts else sign * splitter.cell_codes[i]
        splitter.order_places[n] = splitter.cell_places[i]
        n += sign * splitter.cell_codes[i] < sign * limit
    if n:
        order.rows = Rows(keys, splitter.order_places, n, 0)
        order.mirrored = sign < 0
        order.direction *= sign
        order.proposal = proposal
        find_range(order)
        search_order(&splitter.search)
        finish_search(&splitter.search)


cdef inline bint propose_sparse(
    Splitter* splitter, int32_t feature, int32_t priority
) noexcept nogil:
    """Search from each end towards the zeros, which are never touched."""
    cdef Py_ssize_t i, n_cells = read_cells(splitter, feature)
    if n_cells == 0:
        return False
    cdef int32_t cut, zero = zero_code(splitter.table, feature)
    cdef int32_t low = zero if n_cells < splitter.node.n_rows else splitter.cell_codes[0]
    cdef int32_t high = low
    for i in range(n_cells):
        low = min(low, splitter.cell_codes[i])
        high = max(high, splitter.cell_codes[i])
    if low == high:
        return False
    cdef Proposal proposal = Proposal(feature, priority, False, False, 0, 0)
    if splitter.settings.random_cuts:
        draw_threshold(splitter, &proposal, low, high)
        cut = last_code_up_to(splitter.table, feature, low, high, proposal.threshold)
        if cut < zero:
            propose_cells(splitter, proposal, n_cells, cut + 1, 1)
        else:
            propose_cells(splitter, proposal, n_cells, cut, -1)
        return True
    if low < zero:
        propose_cells(splitter, proposal, n_cells, zero, 1)
    if high > zero:
        propose_cells(splitter, proposal, n_cells, zero, -1)
    return True


cdef inline bint goes_straight_to_batch(const Splitter* splitter, int32_t feature) noexcept nogil:
    """Tell whether a feature's codes are its only order, and better batched than binned."""
    cdef const Column* column = splitter.table.columns + feature
    return (
        not column.has_missing
        and splitter.table.n_categories[feature] < 0
        and not (splitter.settings.monotonic and splitter.settings.monotonic[feature])
        and column.n_levels <= MAX_BATCHED_KEY
    )


cdef inline int propose(Splitter* splitter, Py_ssize_t draw, bint may_batch) except -1 nogil:
    cdef int32_t feature = splitter.features[draw]
    cdef Span* constant_in = splitter.constant_in + feature
    cdef const Node* node = &splitter.node
    cdef bint varies
    if constant_in.start <= splitter.span.start and splitter.span.stop <= constant_in.stop:
        return 0
    if may_batch and goes_straight_to_batch(splitter, feature):
        read_few(
            splitter.table, feature, node.rows, node.n_rows, batch_keys(&splitter.search), BATCH_SIZE
        )
        add_to_batch(&splitter.search, Proposal(feature, 2 * draw, False, False, 0, 0))
        return 0
    if splitter.table.cell_rows and not splitter.sweeps:
        varies = propose_sparse(splitter, feature, 2 * draw)
    else:
        varies = propose_dense(splitter, feature, 2 * draw)
    splitter.search.any_varies |= varies
    if not varies:
        constant_in[0] = splitter.span
    return beat(splitter.pulse, node.n_rows * <int64_t>node.targets.n_outputs + 16)


cdef inline void draw_feature(Splitter* splitter, Py_ssize_t draw) noexcept nogil:
    cdef int32_t* features = splitter.features
    cdef Py_ssize_t other = draw + random_below(&splitter.random_state, splitter.n_features - draw)
    features[draw], features[other] = features[other], features[draw]


cdef inline int find_best_cut(Splitter* splitter) except -1 nogil:
    """Constant features use up the quota; draws go past it only while all were constant."""
    cdef Py_ssize_t draw, quota = min(splitter.settings.max_features, splitter.n_features)
    cdef Search* search = &splitter.search
    cdef bint may_batch = splitter.node.is_batched
    for draw in range(quota):
        draw_feature(splitter, draw)
    for draw in range(splitter.n_features):
        if draw >= quota:
            finish_batch(search)
            if search.any_varies:
                break
            draw_feature(splitter, draw)
        propose(splitter, draw, may_batch and draw < quota)
        if search.best.gain >= splitter.node.perfect_gain:
            break
    finish_search(search)
    return beat(splitter.pulse, quota * MAX_BATCHED_ROWS)


cdef inline Py_ssize_t apply_best_cut(Splitter* splitter, Branch* branch) except -1 nogil:
    cdef Best* best = &splitter.search.best
    cdef const Table* table = splitter.table
    cdef int32_t feature = best.proposal.feature
    cdef bint at_random = splitter.settings.random_cuts, has_missing = best.proposal.has_missing
    cdef bint categorical = table.n_categories[feature] >= 0
    cdef Categories* categories = &splitter.categories
    cdef Order* order = start_order(splitter, feature, 0)
    cdef Py_ssize_t i, n = order.rows.n
    if splitter.search.kept_priority == best.proposal.priority and not (
        categorical or at_random or has_missing or table.cell_rows
    ):
        order.rows.keys, splitter.search.kept_keys = splitter.search.kept_keys, order.rows.keys
    else:
        read_codes(splitter, feature, order.rows.keys)
    branch.feature = feature
    branch.missing_right = best.proposal.missing_right
    if categorical:
        order.proposal = best.proposal
        order_categories(categories, order, at_random)
        for i in range(categories.n):
            if categories.codes[i] == 0:
                branch.missing_right = categories.keys[i] > best.cut
    else:
        if at_random:
            best.cut = last_code_up_to(
                table, feature, table.columns[feature].has_missing,
                table.columns[feature].n_levels - 1, best.proposal.threshold,
            )
        if has_missing and branch.missing_right:
            replace_key(order.rows, 0, INT32_MAX)
        set_threshold(branch, table, best, order.rows.keys, n, at_random)

    cdef Py_ssize_t n_left = part_rows(
        splitter.rows + splitter.span.start, n, order.rows.keys, best.cut, splitter.search.bins
    )
    note_positions(splitter, splitter.span)
    if not has_missing:
        branch.missing_right = n_left <= n - n_left
    if categorical:
        set_categories(branch, table, categories, best.cut, splitter.category_pool)
    return n_left


cdef inline Py_ssize_t split_node(
    Splitter* splitter, Span span, double lower, double upper, double least_gain,
    Branch* branch, double* gain,
) except -1 nogil:
    """Part a node's rows at its best cut. Return how many go left, or 0 for a leaf."""
    cdef Node* node = &splitter.node
    if not describe(
        node, splitter.settings, splitter.rows + span.start, span.stop - span.start, lower, upper
    ):
        return 0
    splitter.span = span
    splitter.node_seed = next_random(&splitter.random_state)
    splitter.sweeps = should_sweep(node, splitter.settings, splitter.table.cell_rows != NULL)
    if splitter.sweeps:
        start_sweep(&splitter.sweep)
    start_search(&splitter.search)
    find_best_cut(splitter)
    gain[0] = splitter.search.best.gain * node.gain_unit
    if splitter.search.best.gain == ILLEGAL or gain[0] < least_gain:
        return 0
    return apply_best_cut(splitter, branch)
