"""Turn a feature into orders of the node's rows, and hand them to the search.

Missing values, categories, sparse columns and random cuts differ only in the orders that they
propose. The search is the same for all.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from ..criterion.bounds cimport subset_bound
from .categories cimport Categories, allocate_categories, order_categories
from ..search.cuts cimport Order, Proposal, RandomCut
from ..search.histogram cimport Rows
from ..base.lanes cimport (
    INT_LANES, int_first, int_largest, int_load, int_max, int_min, int_splat, int_store, ivec,
    minus_one_if_equal, n_int_vectors,
)
from ..criterion.node cimport Node, allocate_node
from ..search.random_cuts cimport draw_cut
from ..base.runtime cimport WorkMeter, scratch
from ..search.search cimport Search, allocate_search, finish_search, next_order, search_order
from ..data.settings cimport SQUARED_ERROR, Settings, Targets
from ..search.sweep cimport Sweep, allocate_sweep, sweep_order
from ..data.table cimport Column, Table, gather, read_dense, read_sparse, zero_code


cdef enum:
    SAMPLE_RUNS = 3
    RUN_LENGTH = 8


cdef struct Proposer:
    const Table* table
    const Settings* settings
    WorkMeter* meter
    # Per feature: its number of levels if it is *plain*, with its codes as its only order; or 0.
    int32_t* plain_levels
    bint sweeps
    Node node
    Search search
    Sweep sweep
    Categories categories

    # Sparse tables only.
    int32_t* position_of  # each row's index among the tree's rows, or -1
    int32_t* cell_codes
    int32_t* cell_places
    int32_t* order_places


cdef inline void list_plain_features(Proposer* proposer) noexcept nogil:
    cdef const Table* table = proposer.table
    cdef const Column* column
    cdef Py_ssize_t feature
    for feature in range(table.n_columns):
        column = table.columns + feature
        if not (
            column.has_missing
            or column.is_sparse
            or table.n_categories[feature] >= 0
            or (proposer.settings.monotonic and proposer.settings.monotonic[feature])
        ):
            proposer.plain_levels[feature] = table.n_rows if column.is_raw else column.n_levels


cdef inline int allocate_proposer(
    Proposer* proposer, list memory, const Targets* targets, Py_ssize_t most_categories
) except -1:
    cdef Py_ssize_t n_rows = proposer.table.n_rows
    cdef Py_ssize_t n_sparse = n_rows if proposer.table.cell_rows else 0
    proposer.position_of = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    proposer.cell_codes = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    proposer.cell_places = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    proposer.order_places = <int32_t*>scratch(memory, n_sparse, sizeof(int32_t))
    proposer.plain_levels = <int32_t*>scratch(memory, proposer.table.n_columns, sizeof(int32_t))
    list_plain_features(proposer)
    allocate_node(&proposer.node, memory, targets, n_rows)
    allocate_search(&proposer.search, memory, &proposer.node, proposer.table, proposer.settings)
    allocate_sweep(&proposer.sweep, memory, &proposer.node, proposer.settings, n_rows)
    allocate_categories(&proposer.categories, memory, &proposer.node, most_categories + 1)
    return 0


cdef inline Py_ssize_t read_cells(Proposer* proposer, int32_t feature) noexcept nogil:
    return read_sparse(
        proposer.table, feature, proposer.node.rows, proposer.node.n_rows, proposer.position_of,
        proposer.cell_codes, proposer.cell_places,
    )


cdef inline void read_codes(Proposer* proposer, int32_t feature, int32_t* codes) noexcept nogil:
    """Read a feature's code for every row of the node."""
    cdef Py_ssize_t i, n = proposer.node.n_rows
    if not proposer.table.columns[feature].is_sparse:
        read_dense(proposer.table, feature, proposer.node.rows, n, codes)
        return
    cdef int32_t zero = zero_code(proposer.table, feature)
    for i in range(n):
        codes[i] = zero
    for i in range(read_cells(proposer, feature)):
        codes[proposer.cell_places[i]] = proposer.cell_codes[i]


cdef inline void find_range(Order* order) noexcept nogil:
    cdef int32_t* keys = order.rows.keys
    cdef ivec key, low = int_splat(keys[0]), high = low, repeats = int_splat(0)
    cdef Py_ssize_t i
    int_store(keys + order.rows.n, low)
    for i in range(n_int_vectors(order.rows.n)):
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


cdef inline Order* start_order(Proposer* proposer, Proposal proposal) noexcept nogil:
    cdef Order* order = next_order(&proposer.search)
    order.rows.places = NULL
    order.rows.code_size = 0
    order.rows.n = proposer.node.n_rows
    order.mirrored = False
    order.direction = 0
    if proposer.settings.monotonic:
        order.direction = proposer.settings.monotonic[proposal.feature]
        order.direction *= 1 if proposer.node.target_scale > 0 else -1
    order.proposal = proposal
    return order


cdef inline void submit(Proposer* proposer, const Order* order) noexcept nogil:
    if proposer.sweeps:
        sweep_order(&proposer.sweep, order, &proposer.search.best)
    else:
        search_order(&proposer.search)


cdef inline void propose_random_cut(Proposer* proposer, Order* order) noexcept nogil:
    cdef Rows rows = order.rows
    cdef int32_t low = lowest_present(rows) if order.proposal.has_missing else order.low
    cdef Py_ssize_t i
    order.random_cut = draw_cut(proposer.table, &proposer.node, &order.proposal, low, order.high)
    if order.proposal.missing_right:
        replace_key(rows, 0, INT32_MAX)
    cdef int32_t cut = order.random_cut.code
    for i in range(rows.n):
        rows.keys[i] = rows.keys[i] > cut
    order.low = 0
    order.high = 1
    order.rows.n_repeats = rows.n
    submit(proposer, order)


cdef inline void propose_missing_on_each_side(Proposer* proposer, Order* order) noexcept nogil:
    cdef Proposal proposal = order.proposal
    cdef Rows rows = order.rows
    cdef int32_t low = lowest_present(rows), high = order.high
    cdef Py_ssize_t i
    replace_key(rows, 0, high + 1)
    order.low = low
    order.high = high + 1
    order.proposal.missing_right = True
    submit(proposer, order)
    if low == high:
        return
    # On the left they join the lowest value, since the cut that isolates them is done.
    proposal.priority += 1
    order = start_order(proposer, proposal)
    for i in range(rows.n):
        order.rows.keys[i] = low if rows.keys[i] > high else rows.keys[i]
    order.rows.n_repeats = rows.n_repeats
    order.low = low
    order.high = high
    submit(proposer, order)


cdef inline bint propose_unread(Proposer* proposer, Proposal proposal) noexcept nogil:
    """Bin a plain column straight from the table, if a sample shows that it spans its range.

    Return False, with nothing done, if the column has to be read.
    """
    cdef const Column* column = proposer.table.columns + proposal.feature
    cdef Order* order = start_order(proposer, proposal)
    cdef Py_ssize_t n = order.rows.n
    cdef int run
    order.rows.codes = proposer.table.store + column.codes_at
    for run in range(SAMPLE_RUNS):
        gather(
            order.rows.codes, column.code_size,
            proposer.node.rows + run * (n - RUN_LENGTH) // (SAMPLE_RUNS - 1), RUN_LENGTH,
            order.rows.keys + run * RUN_LENGTH,
        )
    order.rows.n = SAMPLE_RUNS * RUN_LENGTH
    find_range(order)
    cdef int32_t spread = order.high - order.low
    if spread == 0 or (column.n_levels > n // 4 and 2 * spread < column.n_levels):
        return False
    order.rows.n_repeats = order.rows.n_repeats * n // order.rows.n
    order.rows.n = n
    order.rows.code_size = column.code_size
    order.low = 0
    order.high = column.n_levels - 1
    search_order(&proposer.search)
    return True


cdef inline bint propose_dense(Proposer* proposer, Proposal proposal) noexcept nogil:
    cdef Order* order = start_order(proposer, proposal)
    cdef int32_t feature = proposal.feature
    read_codes(proposer, feature, order.rows.keys)
    find_range(order)
    if order.low == order.high:
        return False
    order.proposal.has_missing = proposer.table.columns[feature].has_missing and order.low == 0
    if proposer.table.n_categories[feature] >= 0:
        order_categories(&proposer.categories, order, proposer.settings.random_cuts)
        submit(proposer, order)
    elif proposer.settings.random_cuts:
        propose_random_cut(proposer, order)
    elif order.proposal.has_missing:
        propose_missing_on_each_side(proposer, order)
    else:
        submit(proposer, order)
    return True


cdef inline void propose_cells(
    Proposer* proposer, Proposal proposal, Py_ssize_t n_cells, int32_t limit, int sign
) noexcept nogil:
    """Search the cells below `limit` (sign 1) or above it (sign -1), from the outside in."""
    cdef Order* order = start_order(proposer, proposal)
    cdef int32_t* keys = order.rows.keys
    cdef Py_ssize_t i, n = 0
    for i in range(n_cells):
        keys[n] = 0 if proposer.settings.random_cuts else sign * proposer.cell_codes[i]
        proposer.order_places[n] = proposer.cell_places[i]
        n += sign * proposer.cell_codes[i] < sign * limit
    if n:
        order.rows = Rows(keys, NULL, 0, proposer.order_places, n, 0)
        order.mirrored = sign < 0
        order.direction *= sign
        find_range(order)
        search_order(&proposer.search)
        if proposer.search.n_pending:  # the places are about to be used again
            finish_search(&proposer.search)


cdef inline bint cells_cannot_win(const Proposer* proposer, Py_ssize_t n_cells) noexcept nogil:
    cdef const Node* node = &proposer.node
    return (
        node.criterion == SQUARED_ERROR and node.n_sums == 1 and not node.targets.negative_weights
        and subset_bound(node, proposer.cell_places, n_cells) < proposer.search.best.gain
    )


cdef inline bint propose_sparse(Proposer* proposer, Proposal proposal) noexcept nogil:
    """Search from each end towards the zeros, which are never touched."""
    cdef Py_ssize_t i, n_cells = read_cells(proposer, proposal.feature)
    if n_cells == 0:
        return False
    cdef int32_t zero = zero_code(proposer.table, proposal.feature)
    cdef int32_t low = zero if n_cells < proposer.node.n_rows else proposer.cell_codes[0]
    cdef int32_t high = low
    cdef RandomCut cut
    for i in range(n_cells):
        low = min(low, proposer.cell_codes[i])
        high = max(high, proposer.cell_codes[i])
    if low == high:
        return False
    if proposer.settings.random_cuts:
        cut = draw_cut(proposer.table, &proposer.node, &proposal, low, high)
        next_order(&proposer.search).random_cut = cut
        if cut.code < zero:
            propose_cells(proposer, proposal, n_cells, cut.code + 1, 1)
        else:
            propose_cells(proposer, proposal, n_cells, cut.code, -1)
        return True
    if cells_cannot_win(proposer, n_cells):
        return True
    if low < zero:
        propose_cells(proposer, proposal, n_cells, zero, 1)
    if high > zero:
        propose_cells(proposer, proposal, n_cells, zero, -1)
    return True


cdef inline bint propose(Proposer* proposer, Proposal proposal) noexcept nogil:
    """Search a feature's orders. Return False if it is constant in the node."""
    if proposer.table.columns[proposal.feature].is_sparse and not proposer.sweeps:
        return propose_sparse(proposer, proposal)
    return propose_dense(proposer, proposal)
