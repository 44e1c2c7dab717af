"""Split one node: draw features, search them, and carry out the best cut."""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from .batch cimport BATCH_SIZE, MAX_BATCHED_KEY
from .categories cimport Categories, order_categories
from .criteria cimport ILLEGAL
from .cuts cimport Best, Order, Proposal, proposal_of
from .describe cimport describe
from .floats cimport double_key
from .node cimport MAX_BATCHED_ROWS, Node
from .nodes cimport Branch
from .orders cimport Proposer, allocate_proposer, propose, read_codes, replace_key, start_order
from .partition cimport Neighbours, find_neighbours, part_rows, set_categories, set_threshold
from .random cimport next_random, random_below
from .random_cuts cimport RandomBatch, search_random_batch
from .runtime cimport Buffer, Pulse, beat, scratch
from .search cimport Search, add_to_batch, batch_keys, finish_batch, finish_search, start_search
from .settings cimport COUNT_BITS, Settings, Targets
from .sweep cimport should_sweep, start_sweep
from .table cimport Column, Table, read_dense


cdef struct Span:
    # A node, as a range of the tree's rows. A descendant's span lies within it.
    int32_t start
    int32_t stop


cdef struct Splitter:
    Proposer proposer
    RandomBatch random_batch
    Pulse* pulse
    Buffer* category_pool
    uint64_t random_state
    int32_t* rows  # ascending within each node
    int32_t* tags  # of those rows, if the targets have any
    int32_t* features  # those that the tree may use
    Py_ssize_t n_features
    int32_t* swaps  # where each of the node's draws came from

    # Per feature.
    Span* constant_in  # the last node in which it was found constant
    uint8_t* is_plain  # its codes are its only order, so they can go straight into a batch
    uint8_t* has_cells  # in the node, while `mark_cells` has marked it

    Span span


cdef inline int allocate_splitter(
    Splitter* splitter, list memory, const Targets* targets, Py_ssize_t most_categories
) except -1:
    cdef const Table* table = splitter.proposer.table
    cdef const Settings* settings = splitter.proposer.settings
    cdef Py_ssize_t feature, n_batched = table.n_rows if settings.random_cuts else 0
    cdef const Column* column
    allocate_proposer(&splitter.proposer, memory, targets, most_categories)
    splitter.random_batch.codes = <int32_t*>scratch(memory, n_batched, BATCH_SIZE * sizeof(int32_t))
    splitter.rows = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
    splitter.tags = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
    splitter.features = <int32_t*>scratch(memory, table.n_columns, sizeof(int32_t))
    splitter.swaps = <int32_t*>scratch(memory, table.n_columns, sizeof(int32_t))
    splitter.constant_in = <Span*>scratch(memory, table.n_columns, sizeof(Span))
    splitter.is_plain = <uint8_t*>scratch(memory, table.n_columns, sizeof(uint8_t))
    splitter.has_cells = <uint8_t*>scratch(memory, table.n_columns, sizeof(uint8_t))
    for feature in range(table.n_columns):
        column = table.columns + feature
        splitter.is_plain[feature] = not (
            column.has_missing
            or column.is_sparse
            or column.n_levels > MAX_BATCHED_KEY
            or table.n_categories[feature] >= 0
            or (settings.monotonic and settings.monotonic[feature])
        )
    return 0


cdef inline void note_positions(Splitter* splitter, Span span) noexcept nogil:
    cdef int32_t* position_of = splitter.proposer.position_of
    cdef const int32_t* rows = splitter.rows
    cdef int32_t i
    if splitter.proposer.table.cell_rows:
        for i in range(span.start, span.stop):
            position_of[rows[i]] = i


cdef inline Span start_tree(Splitter* splitter, const Targets* targets) noexcept nogil:
    """List the rows that have weight, and return the root's span."""
    cdef const Table* table = splitter.proposer.table
    cdef const double* weights = targets.weights
    cdef int32_t* rows = splitter.rows
    cdef Py_ssize_t i, n = 0
    for i in range(table.n_rows):
        rows[n] = i
        n += double_key(weights[i]) != 0
    for i in range(n if targets.has_tags else 0):
        splitter.tags[i] = targets.labels[rows[i]] << COUNT_BITS | <int32_t>weights[rows[i]]
    memset(splitter.constant_in, 0, table.n_columns * sizeof(Span))
    if table.cell_rows:
        memset(splitter.proposer.position_of, -1, table.n_rows * sizeof(int32_t))
        note_positions(splitter, Span(0, n))
    return Span(0, n)


cdef inline void note_variation(Splitter* splitter, int32_t feature, bint varies) noexcept nogil:
    splitter.proposer.search.any_varies |= varies
    if not varies:
        splitter.constant_in[feature] = splitter.span


cdef inline void finish_random_batch(Splitter* splitter) noexcept nogil:
    cdef RandomBatch* batch = &splitter.random_batch
    cdef Search* search = &splitter.proposer.search
    cdef Py_ssize_t lane
    if batch.n:
        search_random_batch(
            batch, splitter.proposer.table, search.node, &search.cuts, search.gains, &search.best
        )
        for lane in range(batch.n):
            note_variation(
                splitter, batch.orders[lane].proposal.feature,
                batch.orders[lane].low < batch.orders[lane].high,
            )
        batch.n = 0


cdef inline void read_into_lane(
    const Proposer* proposer, int32_t feature, int32_t* lane
) noexcept nogil:
    read_dense(proposer.table, feature, proposer.node.rows, proposer.node.n_rows, lane, BATCH_SIZE)


cdef inline int search_feature(
    Splitter* splitter, Proposal proposal, bint may_batch
) except -1 nogil:
    cdef Proposer* proposer = &splitter.proposer
    cdef RandomBatch* batch = &splitter.random_batch
    cdef const Node* node = &proposer.node
    cdef int32_t feature = proposal.feature
    cdef Span constant_in = splitter.constant_in[feature]
    if (constant_in.start <= splitter.span.start) & (splitter.span.stop <= constant_in.stop):
        return 0
    may_batch &= splitter.is_plain[feature]
    if may_batch and node.is_batched:
        read_into_lane(proposer, feature, batch_keys(&proposer.search))
        add_to_batch(&proposer.search, proposal)
        return 0
    if may_batch and proposer.settings.random_cuts and not proposer.sweeps:
        read_into_lane(proposer, feature, batch.codes + batch.n)
        batch.orders[batch.n].proposal = proposal
        batch.n += 1
        if batch.n == BATCH_SIZE:
            finish_random_batch(splitter)
    else:
        note_variation(splitter, feature, propose(proposer, proposal))
    return beat(splitter.pulse, node.n_rows * <int64_t>node.targets.n_outputs)


cdef inline bint should_mark_cells(const Splitter* splitter) noexcept nogil:
    """Tell whether a pass over the node's rows is cheaper than a look into each drawn column."""
    cdef const Table* table = splitter.proposer.table
    if not table.row_starts:
        return False
    cdef double cells_per_row = table.row_starts[table.n_rows] / <double>table.n_rows
    cdef double n_cells = splitter.proposer.node.n_rows * cells_per_row
    return n_cells < 40 * splitter.proposer.settings.max_features


cdef inline void mark_cells(Splitter* splitter, uint8_t mark) noexcept nogil:
    cdef const Table* table = splitter.proposer.table
    cdef const int32_t* columns = table.cell_columns
    cdef uint8_t* has_cells = splitter.has_cells
    cdef int32_t i, row
    cdef int64_t cell
    for i in range(splitter.span.start, splitter.span.stop):
        row = splitter.rows[i]
        for cell in range(table.row_starts[row], table.row_starts[row + 1]):
            has_cells[columns[cell]] = mark


cdef inline int find_best_cut(Splitter* splitter) except -1 nogil:
    """Constant features use up the quota; draws go past it only while all were constant.

    Each node has its own random stream and undoes its draws, so stopping early changes no other.
    """
    cdef Search* search = &splitter.proposer.search
    cdef int32_t* features = splitter.features
    cdef uint64_t seed = next_random(&splitter.random_state), state = seed
    cdef Py_ssize_t other, draw = 0, n_features = splitter.n_features
    cdef Py_ssize_t quota = splitter.proposer.settings.max_features
    # The first feature that parts two rows is as good as any, so there each is searched at once.
    cdef Py_ssize_t n_together = 1 if search.node.n_rows == 2 else quota
    cdef bint marked = should_mark_cells(splitter)
    if marked:
        mark_cells(splitter, True)
    while draw < n_features and search.best.gain < search.node.perfect_gain:
        if draw >= n_together:
            finish_batch(search)
            finish_random_batch(splitter)
            if search.any_varies and (draw >= quota or search.best.gain != ILLEGAL):
                break
        other = draw + random_below(&state, n_features - draw)
        features[draw], features[other] = features[other], features[draw]
        splitter.swaps[draw] = other
        if not marked or splitter.has_cells[features[draw]]:
            search_feature(splitter, proposal_of(features[draw], draw, seed), draw < n_together)
        draw += 1
    finish_random_batch(splitter)
    finish_search(search)
    if marked:
        mark_cells(splitter, False)
    beat(splitter.pulse, draw * MAX_BATCHED_ROWS)
    for draw in range(draw - 1, -1, -1):
        other = splitter.swaps[draw]
        features[draw], features[other] = features[other], features[draw]
    return 0


cdef inline Order* best_order(Proposer* proposer) noexcept nogil:
    """Return the order of the best cut, with a key for every row."""
    cdef Search* search = &proposer.search
    cdef Proposal proposal = search.best.proposal
    cdef Order* order = start_order(proposer, proposal)
    cdef bint at_random = proposer.settings.random_cuts
    cdef bint categorical = proposer.table.n_categories[proposal.feature] >= 0
    if search.kept_priority == proposal.priority and not (
        categorical or at_random or proposal.has_missing
        or proposer.table.columns[proposal.feature].is_sparse
    ):
        order.rows.keys, search.kept_keys = search.kept_keys, order.rows.keys
        return order
    read_codes(proposer, proposal.feature, order.rows.keys)
    if categorical:
        order_categories(&proposer.categories, order, at_random)
        return order
    if proposal.missing_right:
        replace_key(order.rows, 0, INT32_MAX)
    if at_random:
        search.best.cut = proposal.cut
    return order


cdef inline Py_ssize_t apply_best_cut(Splitter* splitter, Branch* branch) except -1 nogil:
    cdef Proposer* proposer = &splitter.proposer
    cdef const Best* best = &proposer.search.best
    cdef Categories* categories = &proposer.categories
    cdef Order* order = best_order(proposer)
    cdef Py_ssize_t i, start = splitter.span.start, n = order.rows.n
    cdef int32_t* keys = order.rows.keys
    cdef int32_t* spare = proposer.search.bins
    cdef bint numeric = proposer.table.n_categories[best.proposal.feature] < 0
    cdef Neighbours neighbours = Neighbours(0, 0)
    if numeric:
        neighbours = find_neighbours(proposer.table, best, keys, n)
    cdef Py_ssize_t n_left = part_rows(splitter.rows + start, n, keys, best.cut, spare)
    if proposer.node.targets.has_tags:
        part_rows(splitter.tags + start, n, keys, best.cut, spare)
    note_positions(splitter, splitter.span)
    branch.feature = best.proposal.feature
    branch.missing_right = (
        best.proposal.missing_right if best.proposal.has_missing else 2 * n_left <= n
    )
    if numeric:
        set_threshold(branch, neighbours, best, proposer.settings.random_cuts)
        return n_left
    for i in range(categories.n if best.proposal.has_missing else 0):
        if categories.codes[i] == 0:
            branch.missing_right = categories.keys[i] > best.cut
    set_categories(branch, proposer.table, categories, best.cut, splitter.category_pool)
    return n_left


cdef inline Py_ssize_t split_node(
    Splitter* splitter, Span span, double lower, double upper, double least_gain,
    Branch* branch, double* gain,
) except -1 nogil:
    """Part a node's rows at its best cut. Return how many go left, or 0 for a leaf."""
    cdef Proposer* proposer = &splitter.proposer
    cdef Node* node = &proposer.node
    if not describe(
        node, proposer.settings, splitter.rows + span.start, splitter.tags + span.start,
        span.stop - span.start, lower, upper,
    ):
        return 0
    splitter.span = span
    proposer.sweeps = should_sweep(node, proposer.settings, proposer.table.cell_rows != NULL)
    if proposer.sweeps:
        start_sweep(&proposer.sweep)
    start_search(&proposer.search)
    find_best_cut(splitter)
    gain[0] = proposer.search.best.gain * node.gain_unit
    if proposer.search.best.gain == ILLEGAL or gain[0] < least_gain:
        return 0
    return apply_best_cut(splitter, branch)
