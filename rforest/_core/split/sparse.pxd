"""Read a node's part of a sparse feature, without touching its zeros.

The order holds the stored cells, and one more row that stands for all the zeros.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, count_bits, int_gather, int_lane_numbers, int_pack, int_splat, int_store, ivec,
    minus_one_if_within, prefetch, sign_bits, specialised, wrapping_sub,
)
from ..base.network cimport Keys, find_range
from ..base.runtime cimport scratch
from ..criterion.node cimport Node, most_words, room_for_terms
from ..criterion.subsets cimport subset_bound
from ..criterion.sums cimport Terms, add_up, end_terms
from ..data.settings cimport Rows
from ..data.table cimport Feature, Table, code_at
from ..search.cuts cimport Order
from .cell_lists cimport CellLists, follow_list


cdef enum:
    CELLS_PER_BINARY_SEARCH = 48  # looking a row up in a column costs as much as passing so many
    CELLS_PER_COLUMN_READ = 40  # and reading a drawn column, as much as marking so many
    CELLS_PER_LINK = 6  # and linking a cell, as much as passing so many
    CELLS_PER_LINE = 16  # of the cache
    LINES_AHEAD = 4


cdef struct SparseReader:
    const Table* table
    int32_t* position_of  # each row's index among the tree's rows, or -1
    uint8_t* marks  # per feature: that of the last marked node in which it had cells
    CellLists lists
    int32_t* codes
    int32_t* places  # of the cells, in the node
    Terms terms
    int64_t* words
    double purity  # see subsets.pxd
    double* class_weights


cdef inline int allocate_sparse_reader(
    SparseReader* reader, list memory, const Table* table, const Node* node
) except -1:
    cdef Py_ssize_t n_terms = room_for_terms(node.targets, table.n_rows)
    reader.table = table
    if table.cell_rows:
        reader.position_of = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
        reader.marks = <uint8_t*>scratch(memory, table.n_features, sizeof(uint8_t))
        reader.codes = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
        reader.places = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
        reader.terms.values = <int64_t*>scratch(memory, n_terms, sizeof(int64_t))
        reader.terms.slots = <int32_t*>scratch(memory, n_terms, sizeof(int32_t))
        reader.words = <int64_t*>scratch(memory, most_words(node.targets), sizeof(int64_t))
        reader.class_weights = <double*>scratch(memory, node.targets.n_classes, sizeof(double))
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
    """Marks come round again, and are never wiped: a stale one only costs a look into a column."""
    cdef const int64_t* starts = reader.table.row_starts
    cdef const int32_t* columns = reader.table.cell_columns
    cdef uint8_t* marks = reader.marks
    cdef Py_ssize_t i
    cdef int64_t cell
    for i in range(rows.n):
        prefetch(columns + starts[rows.ids[min(i + 1, rows.n - 1)]])
        for cell in range(starts[rows.ids[i]], starts[rows.ids[i] + 1]):
            marks[columns[cell]] = mark


cdef inline specialised prefetch_column(const Table* table, Py_ssize_t feature) noexcept nogil:
    cdef const int64_t* starts = table.column_starts + feature
    cdef int64_t line
    prefetch(&table.features[feature].codes)
    prefetch(&table.features[feature].is_plain)
    for line in range(LINES_AHEAD):
        prefetch(table.cell_rows + min(starts[0] + line * CELLS_PER_LINE, starts[1] + INT_LANES))


cdef inline Py_ssize_t scan_column(
    SparseReader* reader, const int32_t* cell_rows, Py_ssize_t n_cells, Rows rows, int32_t* cells
) noexcept nogil:
    """Look up the position of each cell's row. The last vector runs into the next column."""
    cdef const int32_t* position_of = reader.position_of
    cdef int32_t* places = reader.places
    cdef ivec place, start = int_splat(position_of[rows.ids[0]]), n_rows = int_splat(rows.n)
    cdef Py_ssize_t at = 0, found = 0
    cdef unsigned int inside
    while at < n_cells:
        prefetch(cell_rows + min(at + LINES_AHEAD * CELLS_PER_LINE, n_cells))
        place = int_gather(position_of, sizeof(int32_t), cell_rows + at) - start
        inside = sign_bits(~place & (place - n_rows) & minus_one_if_within(at, n_cells))
        int_store(cells + found, int_pack(int_lane_numbers() + int_splat(at), inside))
        int_store(places + found, int_pack(place, inside))
        found += count_bits(inside)
        at += INT_LANES
    return found


cdef inline Py_ssize_t find_cells(
    SparseReader* reader, Py_ssize_t feature, Rows rows, int32_t* cells
) noexcept nogil:
    """List the node's cells among the feature's, and their places. Return their number."""
    if reader.lists.are_made:
        return follow_list(&reader.lists, feature, cells, reader.places)
    cdef const Table* table = reader.table
    cdef const int64_t* starts = table.column_starts + feature
    cdef const int32_t* cell_rows = table.cell_rows + starts[0]
    cdef int32_t* places = reader.places
    cdef Py_ssize_t i, remaining, half, cell = 0, found = 0, n_cells = starts[1] - starts[0]
    cdef bint may_overrun = starts[1] + INT_LANES <= table.row_starts[table.n_rows]
    if n_cells == 0 or (may_overrun and n_cells < CELLS_PER_BINARY_SEARCH * rows.n):
        return scan_column(reader, cell_rows, n_cells, rows, cells)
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


cdef inline double bound_of_cells(
    SparseReader* reader, const Node* node, Py_ssize_t n_cells
) noexcept nogil:
    return subset_bound(node, reader.places, n_cells, reader.purity, reader.class_weights)


cdef inline void read_cells(
    const Table* table, Py_ssize_t feature, int32_t* cells, Py_ssize_t n_cells
) noexcept nogil:
    """Replace the cells that were found by their codes, and append the code of the zeros."""
    cdef const Feature* stored = table.features + feature
    cdef Py_ssize_t i
    cells[n_cells] = table.column_starts[feature + 1] - table.column_starts[feature]
    for i in range(n_cells + 1):
        cells[i] = code_at(stored.codes, stored.coding.code_size, cells[i])


cdef inline void read_all_rows(
    SparseReader* reader, Py_ssize_t feature, Rows rows, Keys* keys
) noexcept nogil:
    cdef Py_ssize_t i, n_cells = find_cells(reader, feature, rows, reader.codes)
    read_cells(reader.table, feature, reader.codes, n_cells)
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
            terms.values[n * n_words + j] = wrapping_sub(node.total_words[j], reader.words[j])
        order.keys.n += 1
        return
    memset(terms.values + n * terms.width, 0, n_words * terms.width * sizeof(int64_t))
    memset(terms.slots + n * terms.width, 0, n_words * terms.width * sizeof(int32_t))
    for j in range(n_words):
        at = (n + j) * terms.width
        terms.values[at] = wrapping_sub(node.total_words[j], reader.words[j])
        terms.slots[at] = j
        order.keys.values[n + j] = order.keys.values[n]
    order.keys.n += n_words


cdef inline void read_stored_rows(
    SparseReader* reader, Py_ssize_t feature, Py_ssize_t n_cells, const Node* node, Order* order
) noexcept nogil:
    """Make an order of the cells that `find_cells` has left in its keys."""
    read_cells(reader.table, feature, order.keys.values, n_cells)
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
