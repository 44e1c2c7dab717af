"""Find the leaves of many sparse rows by looking only at their stored cells.

The rows are partitioned from the root down. At a split, those without a cell in its column all go
where a zero goes, and are not touched. The others are found from the shorter of two lists: the
column's cells, or the node's rows.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport count_bits, prefetch
from ..base.runtime cimport expect, scratch
from ..tree.nodes cimport feature_of, infinite_key, key_for, offset_of, word, zero_key


cdef enum:
    FEWEST_INDEXED = 16  # cells of a column, for it to get a bitmap
    ROWS_PER_INDEXED_CELL = 256  # at most, which bounds the bitmaps' memory
    STEPS_PER_SPLIT = 16  # what a split costs here, in steps of one row


cdef struct RowBits:
    # Which of 32 rows have a cell in a column, and the first of those cells.
    uint32_t rows
    uint32_t first_cell


cdef struct Columns:
    const double* values
    const int32_t* rows  # rising within a column
    const int64_t* starts
    const RowBits** bitmaps  # per column; NULL for a short one
    int feature_bits


cdef struct NodeRows:
    size_t node
    uint32_t start
    uint32_t stop


cdef struct Partition:
    uint32_t n_rows
    uint32_t* rows
    uint32_t* places  # of each row, in `rows`
    uint32_t* cells  # of the rows at a node, counted from the column's start
    NodeRows* waiting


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
        n_steps += n_rows
        node = zero_child(nodes, node, feature_bits)
    return n_steps > n_nodes // 2 * (STEPS_PER_SPLIT + n_rows // ROWS_PER_INDEXED_CELL)


cdef inline int index_columns(
    Columns* X, Py_ssize_t n_rows, Py_ssize_t n_columns, list memory
) except -1:
    cdef Py_ssize_t column, cell, n_long = 0, n_words = n_rows // 32 + 1
    cdef Py_ssize_t fewest = max(n_rows // ROWS_PER_INDEXED_CELL, <Py_ssize_t>FEWEST_INDEXED)
    cdef const int32_t* rows
    for column in range(n_columns):
        n_long += X.starts[column + 1] - X.starts[column] >= fewest
    cdef RowBits* bitmap = <RowBits*>scratch(memory, n_long * n_words, sizeof(RowBits))
    X.bitmaps = <const RowBits**>scratch(memory, n_columns, sizeof(RowBits*))
    with nogil:
        for column in range(n_columns):
            if X.starts[column + 1] - X.starts[column] >= fewest:
                rows = X.rows + X.starts[column]
                for cell in range(X.starts[column + 1] - X.starts[column] - 1, -1, -1):
                    bitmap[rows[cell] >> 5].rows |= 1U << (rows[cell] & 31)
                    bitmap[rows[cell] >> 5].first_cell = cell
                X.bitmaps[column] = bitmap
                bitmap += n_words
    return 0


cdef inline Partition partition_of(uint32_t n_rows, list memory) except *:
    cdef uint32_t* words = <uint32_t*>scratch(memory, 3 * <size_t>n_rows, sizeof(uint32_t))
    cdef Partition partition = Partition(
        n_rows, words, words + n_rows, words + 2 * <size_t>n_rows,
        <NodeRows*>scratch(memory, n_rows, sizeof(NodeRows)),
    )
    cdef uint32_t row
    for row in range(n_rows):
        partition.rows[row] = partition.places[row] = row
    return partition


cdef inline void fetch_column(const Columns* X, size_t column) noexcept nogil:
    prefetch(X.bitmaps + column)
    prefetch(X.rows + X.starts[column])
    prefetch(X.values + X.starts[column])


cdef inline size_t list_cells(
    const Columns* X, size_t column, const Partition* partition, NodeRows at
) noexcept nogil:
    """List the column's cells in the node's rows, and return their number."""
    cdef const int32_t* rows = X.rows + X.starts[column]
    cdef const RowBits* bitmap = X.bitmaps[column]
    cdef const uint32_t* places = partition.places
    cdef uint32_t* cells = partition.cells
    cdef uint32_t row, bit, i, n_cells = X.starts[column + 1] - X.starts[column]
    cdef uint32_t n_rows = at.stop - at.start
    cdef size_t n = 0
    if bitmap and 2 * n_rows < n_cells:
        for row in partition.rows[at.start : at.stop]:
            bit = 1U << (row % 32)
            cells[n] = bitmap[row // 32].first_cell + count_bits(bitmap[row // 32].rows & (bit - 1))
            n += bitmap[row // 32].rows & bit != 0
    else:
        for i in range(n_cells):
            cells[n] = i
            n += places[rows[i]] - at.start < n_rows
    return n


cdef inline uint32_t split_rows(
    const word* node, const Columns* X, const Partition* partition, NodeRows at
) noexcept nogil:
    """Move the rows that do not go where a zero goes to the end, and return where they start."""
    cdef size_t i, column = feature_of(node[1], X.feature_bits)
    cdef const double* values = X.values + X.starts[column]
    cdef const int32_t* rows = X.rows + X.starts[column]
    cdef bint zero_goes_right = zero_key(node) > node[0]
    cdef uint32_t cell, row, place, target, moves, stop = at.stop
    for i in range(list_cells(X, column, partition, at)):
        cell = partition.cells[i]
        moves = (key_for(values[cell], node) > node[0]) != zero_goes_right
        row = rows[cell]
        place = partition.places[row]
        expect(at.start <= place < stop, "a cell is listed twice, or is of another node")
        # The row trades places with the last one, or else with itself. Neither takes a branch.
        stop -= moves
        target = place + ((stop - place) & -moves)
        partition.rows[place] = partition.rows[target]
        partition.places[partition.rows[target]] = place
        partition.rows[target] = row
        partition.places[row] = target
    return stop


cdef inline void partition_rows(
    const word* nodes, const Columns* X, const Partition* partition, int32_t* leaves
) noexcept nogil:
    """Write each row's leaf. The rows may start in any order, as the last tree left them."""
    cdef NodeRows* waiting = partition.waiting
    cdef NodeRows at
    cdef uint32_t row, stop
    cdef size_t left, zero, n_waiting = 1
    waiting[0] = NodeRows(0, 0, partition.n_rows)
    while n_waiting:
        n_waiting -= 1
        at = waiting[n_waiting]
        while nodes[2 * at.node + 1] and at.start < at.stop:
            left = at.node + offset_of(nodes[2 * at.node + 1], X.feature_bits)
            zero = zero_child(nodes, at.node, X.feature_bits)
            fetch_column(X, feature_of(nodes[2 * zero + 1], X.feature_bits))
            stop = split_rows(nodes + 2 * at.node, X, partition, at)
            waiting[n_waiting] = NodeRows(2 * left + 1 - zero, stop, at.stop)
            n_waiting += stop < at.stop
            at.node, at.stop = zero, stop
        for row in partition.rows[at.start : at.stop]:
            leaves[row] = nodes[2 * at.node] - infinite_key(nodes)
