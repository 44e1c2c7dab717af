"""Find the leaves of many sparse rows by looking only at their stored cells.

A *chain* is the way that a row of zeros takes from some node to a leaf. All rows start on the
root's chain. At a split, those without a cell in its column stay on the chain, and are not touched.
The others are found from the shorter of two lists: the column's cells, or the chain's rows. Those
that go the other way start a new chain.
"""
from libc.stdint cimport int32_t, uint32_t

from ..base.lanes cimport (
    INT_LANES, count_bits, int_load, int_pack, int_splat, int_store, ivec, minus_one_if_equal,
    n_int_vectors, prefetch, sign_bits,
)
from ..base.runtime cimport WorkMeter, count_work, expect, scratch
from ..tree.nodes cimport feature_of, infinite_key, key_for, offset_of, word, zero_key
from .block cimport Source
from .columns cimport (
    Columns, RowBits, allocate_columns, bitmap_of, block_size, cell_of, coarse_key, load_columns,
    stored_value,
)
from .lookups cimport lanes_within, masked_gather
from .totals cimport Forest


cdef enum:
    STEPS_PER_SPLIT = 16  # what a split costs here, in steps of one row
    USUAL_BLOCK_ROWS = 1 << 13  # that share this cost


cdef struct Chain:
    size_t node
    int32_t number
    uint32_t n_rows


cdef struct Chains:
    int feature_bits
    int32_t* of_rows  # the number of the chain that each row is on
    int32_t* leaves  # in which the chains end, by number
    int32_t n_chains
    # Two stacks: the chains that wait, and their rows.
    Chain* waiting
    int32_t* waiting_rows
    # The rows of the chain that is being followed, among which may be some that have left it.
    int32_t* listed
    size_t n_listed
    uint32_t* found  # their cells in one column


cdef inline Chains allocate_chains(const Forest* forest, Py_ssize_t n_rows, list memory) except *:
    cdef Chains chains
    chains.feature_bits = forest.feature_bits
    chains.of_rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    chains.leaves = <int32_t*>scratch(memory, forest.most_nodes // 2 + 1, sizeof(int32_t))
    chains.waiting = <Chain*>scratch(memory, n_rows, sizeof(Chain))
    chains.waiting_rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    chains.listed = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    chains.found = <uint32_t*>scratch(memory, n_rows, sizeof(int32_t))
    return chains


cdef inline Py_ssize_t zero_child(
    const word* nodes, Py_ssize_t node, int feature_bits
) noexcept nogil:
    return node + offset_of(nodes[2 * node + 1], feature_bits) + (zero_key(nodes) > nodes[2 * node])


cdef inline bint beats_walking(
    const word* nodes, Py_ssize_t n_nodes, int feature_bits, Py_ssize_t n_rows
) noexcept nogil:
    """Take the path of a row of zeros for a measure of all rows' walks."""
    cdef Py_ssize_t node = 0, n_steps = 0
    while nodes[2 * node + 1]:
        n_steps += min(n_rows, <Py_ssize_t>USUAL_BLOCK_ROWS)
        node = zero_child(nodes, node, feature_bits)
    return n_steps > n_nodes // 2 * STEPS_PER_SPLIT


cdef inline size_t scan_column(
    const Columns* X, size_t column, const Chains* chains, int32_t number
) noexcept nogil:
    """Fill `found` with a column's cells in the rows of a chain, and return their number."""
    cdef const int32_t* first = <const int32_t*>X.cells + X.starts[column]
    cdef const int32_t* of_rows = chains.of_rows
    cdef int32_t* found = <int32_t*>chains.found
    cdef size_t i, n = 0, n_cells = X.starts[column + 1] - X.starts[column]
    cdef unsigned int chosen
    cdef uint32_t row_mask = X.row_mask
    cdef ivec cells, numbers
    for i in range(<size_t>n_int_vectors(n_cells)):
        cells = int_load(first + i * INT_LANES)
        numbers = masked_gather(of_rows, first + i * INT_LANES, row_mask)
        chosen = sign_bits(minus_one_if_equal(numbers, int_splat(number)))
        chosen &= lanes_within(n_cells - i * INT_LANES)
        int_store(found + n, int_pack(cells, chosen))
        n += count_bits(chosen)
    return n


cdef inline size_t scan_listed(
    Columns* X, size_t column, Chains* chains, Chain chain
) noexcept nogil:
    """Do the same for the listed rows, through the column's bitmap."""
    cdef const RowBits* bitmap = bitmap_of(X, column)
    cdef int32_t* listed = chains.listed
    cdef uint32_t* found = chains.found
    cdef size_t i, n = 0
    cdef uint32_t row
    if chains.n_listed > 2 * chain.n_rows + 4:
        for row in listed[: chains.n_listed]:
            listed[n] = row
            n += chains.of_rows[row] == chain.number
        chains.n_listed, n = n, 0
    for row in listed[: chains.n_listed]:
        found[n] = row
        n += bitmap[row // 32].rows >> row % 32 & 1
    for i in range(n):
        found[i] = cell_of(X, bitmap, found[i])
    return n


cdef inline uint32_t divert_rows(
    const word* node, Columns* X, Chains* chains, Chain chain, int32_t* diverted
) noexcept nogil:
    """Put the rows that do not go where a zero goes on a new chain, list them and count them."""
    cdef size_t column = feature_of(node[1], chains.feature_bits)
    cdef int32_t* of_rows = chains.of_rows
    cdef uint32_t row_mask = X.row_mask, last_left = coarse_key(node[0], row_mask) | row_mask
    cdef uint32_t undecided = last_left | row_mask + 1  # the last bit of its coarse key is set
    cdef bint goes_right, zero_goes_right = zero_key(node) > node[0]
    cdef uint32_t cell, row, moves, n = 0, distance = chains.n_chains - chain.number
    cdef size_t n_found
    if X.starts[column + 1] - X.starts[column] >= max(X.fewest_indexed, 2 * chain.n_rows):
        n_found = scan_listed(X, column, chains, chain)
    else:
        n_found = scan_column(X, column, chains, chain.number)
    for cell in chains.found[:n_found]:
        row, goes_right = cell & row_mask, cell > last_left
        if cell | row_mask == undecided:
            goes_right = key_for(stored_value(&X.source, row, column), node) > node[0]
        moves = (goes_right != zero_goes_right) & (of_rows[row] == chain.number)
        of_rows[row] += distance & -moves
        diverted[n] = row
        n += moves
    return n


cdef inline void follow_chains(
    const word* nodes, Columns* X, Chains chains, int32_t* leaves
) noexcept nogil:
    """Write each row's leaf."""
    cdef Chain chain
    cdef const int32_t* top
    cdef uint32_t n, n_rows = X.n_rows
    cdef size_t i, left, zero, n_waiting = 1, height = n_rows
    for i in range(n_rows):
        chains.of_rows[i], chains.waiting_rows[i] = 0, i
    chains.waiting[0], chains.n_chains = Chain(0, 0, n_rows), 1
    while n_waiting:
        n_waiting -= 1
        chain = chains.waiting[n_waiting]
        height -= chain.n_rows
        chains.n_listed = chain.n_rows
        top = chains.waiting_rows + height
        for i in range(<size_t>n_int_vectors(chain.n_rows)):
            int_store(chains.listed + i * INT_LANES, int_load(top + i * INT_LANES))
        while nodes[2 * chain.node + 1] and chain.n_rows:
            left = chain.node + offset_of(nodes[2 * chain.node + 1], chains.feature_bits)
            zero = zero_child(nodes, chain.node, chains.feature_bits)
            prefetch(X.cells + X.starts[feature_of(nodes[2 * zero + 1], chains.feature_bits)])
            n = divert_rows(nodes + 2 * chain.node, X, &chains, chain, chains.waiting_rows + height)
            expect(n <= chain.n_rows, "a chain loses more rows than it has")
            chains.waiting[n_waiting] = Chain(2 * left + 1 - zero, chains.n_chains, n)
            n_waiting += n > 0
            chains.n_chains += n > 0
            height += n
            chain.node, chain.n_rows = zero, chain.n_rows - n
        chains.leaves[chain.number] = nodes[2 * chain.node] - infinite_key(nodes)
    for i in range(n_rows):
        leaves[i] = chains.leaves[chains.of_rows[i]]


cdef inline int walk_sparse_rows(
    const Forest* forest, Source source, Py_ssize_t n_rows, int32_t* leaves, WorkMeter* meter,
    const word* size,
) except -1:
    """Fill `leaves`, tree by tree."""
    cdef Py_ssize_t t, n, start = 0
    cdef Columns X
    cdef Chains chains
    while start < n_rows:
        n, memory = block_size(source.row_starts, n_rows - start), []
        X = allocate_columns(source, n, forest.n_features, memory)
        chains = allocate_chains(forest, n, memory)
        with nogil:
            load_columns(&X, size)
            for t in range(forest.n_trees):
                follow_chains(<const word*>forest.trees[t].nodes, &X, chains, leaves + t * n_rows)
                count_work(meter, STEPS_PER_SPLIT * (n + forest.trees[t].n_nodes // 2))
        source.row_starts += n
        leaves += n
        start += n
    return 0
