"""Read a node's part of a sparse feature, without touching its zeros.

The order holds the stored cells, and one more row that stands for all the zeros.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ..base.network cimport Keys, find_range
from ..base.runtime cimport scratch
from ..criterion.node cimport Node, most_words, room_for_terms
from ..criterion.sums cimport Terms, add_up, end_terms
from ..data.settings cimport Rows
from ..data.table cimport Feature, Table, code_at
from ..search.cuts cimport Order
from .cell_lists cimport CellLists, follow_list


cdef enum:
    CELLS_PER_BINARY_SEARCH = 16  # looking a row up in a column costs as much as passing so many
    CELLS_PER_COLUMN_READ = 40  # and reading a drawn column, as much as marking so many
    CELLS_PER_LINK = 6  # and linking a cell, as much as passing so many


cdef struct SparseReader:
    const Table* table
    int32_t* position_of  # each row's index among the tree's rows, or -1
    uint8_t* has_cells  # per feature, in the node; all zero between nodes
    CellLists lists
    int32_t* codes
    int32_t* places  # of the cells, in the node
    Terms terms
    int64_t* words


cdef inline int allocate_sparse_reader(
    SparseReader* reader, list memory, const Table* table, const Node* node
) except -1:
    cdef Py_ssize_t n_terms = room_for_terms(node.targets, table.n_rows)
    reader.table = table
    if table.cell_rows:
        reader.position_of = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
        reader.has_cells = <uint8_t*>scratch(memory, table.n_features, sizeof(uint8_t))
        reader.codes = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
        reader.places = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
        reader.terms.values = <int64_t*>scratch(memory, n_terms, sizeof(int64_t))
        reader.terms.slots = <int32_t*>scratch(memory, n_terms, sizeof(int32_t))
        reader.words = <int64_t*>scratch(memory, most_words(node.targets), sizeof(int64_t))
    return 0


cdef inline void note_positions(
    SparseReader* reader, const int32_t* rows, int32_t start, int32_t stop
) noexcept nogil:
    cdef int32_t* position_of = reader.position_of
    cdef int32_t i
    for i in range(start, stop if position_of else start):
        position_of[rows[i]] = i


cdef inline void forget_positions(SparseReader* reader) noexcept nogil:
    if reader.position_of:
        memset(reader.position_of, -1, reader.table.n_rows * sizeof(int32_t))


cdef inline bint should_mark_cells(
    const Table* table, Py_ssize_t n_rows, Py_ssize_t quota
) noexcept nogil:
    """Tell whether a pass over the node's rows is cheaper than a look into each drawn column."""
    return table.row_starts != NULL and (
        n_rows * (table.row_starts[table.n_rows] / <double>table.n_rows)
        < CELLS_PER_COLUMN_READ * quota
    )


cdef inline bint should_list_cells(const SparseReader* reader, Py_ssize_t n_rows) noexcept nogil:
    return reader.lists.cell_in_column and n_rows * CELLS_PER_LINK < reader.table.n_rows


cdef inline void mark_cells(SparseReader* reader, Rows rows, uint8_t mark) noexcept nogil:
    cdef const int64_t* starts = reader.table.row_starts
    cdef const int32_t* columns = reader.table.cell_columns
    cdef uint8_t* has_cells = reader.has_cells
    cdef Py_ssize_t i
    cdef int64_t cell
    for i in range(rows.n):
        for cell in range(starts[rows.ids[i]], starts[rows.ids[i] + 1]):
            has_cells[columns[cell]] = mark


cdef inline Py_ssize_t find_cells(
    SparseReader* reader, Py_ssize_t feature, Rows rows, int32_t* cells
) noexcept nogil:
    """List the node's cells among the feature's, and their places. Return their number."""
    if reader.lists.are_made:
        return follow_list(&reader.lists, feature, cells, reader.places)
    cdef const int64_t* starts = reader.table.column_starts + feature
    cdef const int32_t* cell_rows = reader.table.cell_rows + starts[0]
    cdef const int32_t* position_of = reader.position_of
    cdef int32_t* places = reader.places
    cdef Py_ssize_t i, remaining, half, cell = 0, found = 0, n_cells = starts[1] - starts[0]
    cdef int32_t place, start = position_of[rows.ids[0]]
    if n_cells < CELLS_PER_BINARY_SEARCH * rows.n:
        for cell in range(n_cells):
            place = position_of[cell_rows[cell]] - start
            cells[found] = cell
            places[found] = place
            found += <uint32_t>place < rows.n
        return found
    for i in range(rows.n):
        remaining = n_cells - cell
        while remaining > 1:
            half = remaining // 2
            cell += half * (cell_rows[cell + half] <= rows.ids[i])
            remaining -= half
        cells[found] = cell
        places[found] = i
        found += cell_rows[cell] == rows.ids[i]
    return found


cdef inline Py_ssize_t read_cells(
    SparseReader* reader, Py_ssize_t feature, Rows rows, int32_t* codes
) noexcept nogil:
    """Write the codes of the node's cells, and then that of the zeros. Return the cells' number."""
    cdef const Feature* stored = reader.table.features + feature
    cdef const int64_t* starts = reader.table.column_starts + feature
    cdef Py_ssize_t i, n_cells = find_cells(reader, feature, rows, codes)
    codes[n_cells] = starts[1] - starts[0]
    for i in range(n_cells + 1):
        codes[i] = code_at(stored.codes, stored.coding.code_size, codes[i])
    return n_cells


cdef inline void read_all_rows(
    SparseReader* reader, Py_ssize_t feature, Rows rows, Keys* keys
) noexcept nogil:
    cdef Py_ssize_t i, n_cells = read_cells(reader, feature, rows, reader.codes)
    cdef int32_t zero = reader.codes[n_cells]
    for i in range(rows.n):
        keys.values[i] = zero
    for i in range(n_cells):
        keys.values[reader.places[i]] = reader.codes[i]
    find_range(keys)


cdef inline void copy_terms(
    Terms source, const int32_t* places, Py_ssize_t n, Terms out
) noexcept nogil:
    cdef Py_ssize_t i, j, width = source.width
    for j in range(width):
        for i in range(n):
            out.values[i * width + j] = source.values[places[i] * width + j]
        for i in range(n if source.slots else 0):
            out.slots[i * width + j] = source.slots[places[i] * width + j]


cdef inline void add_zeros(SparseReader* reader, const Node* node, Order* order) noexcept nogil:
    """Append what the cells leave of the node's totals: as one row, or as a row per slot."""
    cdef Terms terms = order.terms
    cdef Py_ssize_t j, at, n = order.keys.n, n_words = node.layout.n_words
    add_up(node.terms, reader.places, n, n_words, reader.words)
    if not terms.slots:
        for j in range(n_words):
            terms.values[n * n_words + j] = node.total_words[j] - reader.words[j]
        order.keys.n += 1
        return
    memset(terms.values + n * terms.width, 0, n_words * terms.width * sizeof(int64_t))
    memset(terms.slots + n * terms.width, 0, n_words * terms.width * sizeof(int32_t))
    for j in range(n_words):
        at = (n + j) * terms.width
        terms.values[at] = node.total_words[j] - reader.words[j]
        terms.slots[at] = j
        order.keys.values[n + j] = order.keys.values[n]
    order.keys.n += n_words


cdef inline void read_stored_rows(
    SparseReader* reader, Py_ssize_t feature, const Node* node, Order* order
) noexcept nogil:
    cdef Py_ssize_t n_cells = read_cells(reader, feature, node.rows, order.keys.values)
    if n_cells == 0:
        order.keys.low = order.keys.high = 0
        return
    order.is_whole = False
    order.keys.n = n_cells
    order.terms.values = reader.terms.values
    order.terms.slots = reader.terms.slots if node.terms.slots else NULL
    copy_terms(node.terms, reader.places, n_cells, order.terms)
    if n_cells < node.rows.n:
        add_zeros(reader, node, order)
    if not order.terms.slots:
        end_terms(order.terms, order.keys.n)
    find_range(&order.keys)
