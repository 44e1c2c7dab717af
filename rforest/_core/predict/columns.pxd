"""A block of sparse rows, rearranged by columns.

Cache misses take most of the time, so a cell is only 32 bits: its *coarse key* above its row. That
is its key's leading bits, and one more that is set if any other bit is. Coarse keys compare as keys
do, unless they are equal and have that last bit. The value is then looked up in its row.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..base.lanes cimport PADDING, bit_length, count_bits
from ..base.runtime cimport address, expect
from ..tree.nodes cimport key_for, word
from .block cimport Source


cdef enum:
    MOST_CELLS = 3 << 18  # of a block; long documents were fastest with 2^19 to 2^20
    CELLS_PER_ROW = 24  # that a row counts for, which leaves 16 bits or more for a coarse key
    FEWEST_INDEXED = 32  # cells of a column, for it to get a bitmap
    ROWS_PER_INDEXED_CELL = 128  # at most, which bounds the bitmaps' memory
    KEYS_AT_ONCE = 256


cdef struct RowBits:
    # Which of 32 rows have a cell in a column, and the first of those cells.
    uint32_t rows
    uint32_t first_cell


cdef struct Columns:
    Source source  # from the block's first row on
    Py_ssize_t n_columns
    uint32_t n_rows
    uint32_t row_mask  # the bits of a cell that hold its row
    uint32_t* starts  # of each column's cells
    uint32_t* cells  # with rising rows in each column
    # A long column gets a bitmap when a split first needs one.
    uint32_t fewest_indexed
    uint32_t* bitmap_ends  # per column; 0 until then
    RowBits* bitmaps
    uint32_t n_bitmap_words


cdef inline Py_ssize_t block_size(const int64_t* row_starts, Py_ssize_t n_rows) noexcept nogil:
    """Return how many rows are in the first of some blocks of about equal size."""
    cdef int64_t left = row_starts[n_rows] - row_starts[0] + CELLS_PER_ROW * n_rows
    cdef Py_ssize_t n = 1
    left //= left // MOST_CELLS + 1
    while row_starts[n] - row_starts[0] + CELLS_PER_ROW * n < left:
        n += 1
    return n


cdef inline Columns allocate_columns(
    Source source, uint32_t n_rows, Py_ssize_t n_columns, list memory
) except *:
    """Most of the bitmaps' memory is never touched, so none is cleared."""
    import numpy

    cdef Py_ssize_t n_cells = source.row_starts[n_rows] - source.row_starts[0]
    cdef Columns X
    X.source, X.n_rows, X.n_columns = source, n_rows, n_columns
    X.row_mask = (1U << bit_length(n_rows - 1)) - 1
    X.fewest_indexed = max(n_rows // ROWS_PER_INDEXED_CELL, <uint32_t>FEWEST_INDEXED)
    X.n_bitmap_words = 0
    cdef Py_ssize_t n_words = n_cells // X.fewest_indexed * (n_rows // 32 + 1)
    memory.append(numpy.empty(2 * n_columns + 1 + n_cells + PADDING + 2 * n_words, "u4"))
    X.starts = <uint32_t*>address(memory[len(memory) - 1])
    X.bitmap_ends = X.starts + n_columns + 1
    X.cells = X.bitmap_ends + n_columns
    X.bitmaps = <RowBits*>(X.cells + n_cells + PADDING)
    return X


cdef inline uint32_t coarse_key(word key, uint32_t row_mask) noexcept nogil:
    cdef int shift = 8 * sizeof(word) - 32
    cdef word lost = (<word>(row_mask + 1) << shift) - 1
    return (key | (key & lost) + lost) >> shift & ~row_mask


cdef inline double stored_value(const Source* source, size_t row, int32_t column) noexcept nogil:
    cdef int64_t cell = source.row_starts[row]
    while source.cell_columns[cell] != column:
        cell += 1
    return (<const double*>source.cells)[cell]


cdef inline void deal_row(const Columns* X, uint32_t row, const word* size) noexcept nogil:
    """Append a row's cells to their columns. Keys are made in a loop of their own, by vectors."""
    cdef const int32_t* columns = X.source.cell_columns
    cdef const double* values = <const double*>X.source.cells
    cdef uint32_t* ends = X.starts + 1
    cdef uint32_t* cells = X.cells
    cdef uint32_t own[KEYS_AT_ONCE]
    cdef uint32_t place, row_mask = X.row_mask
    cdef Py_ssize_t i, n, column, at = X.source.row_starts[row], stop = X.source.row_starts[row + 1]
    while at < stop:
        n = min(stop - at, <Py_ssize_t>KEYS_AT_ONCE)
        for i in range(n):
            own[i] = coarse_key(key_for(values[at + i], size), row_mask) | row
        for i in range(n):
            column = columns[at + i]
            place = ends[column]
            ends[column] = place + 1
            cells[place] = own[i]
        at += n


cdef inline void load_columns(Columns* X, const word* size) noexcept nogil:
    """Sort the cells by counting. Within a row, they may come in any order."""
    cdef const int64_t* row_starts = X.source.row_starts
    cdef uint32_t* starts = X.starts
    cdef uint32_t row, count, n_cells = 0
    cdef Py_ssize_t column
    memset(X.bitmap_ends, 0, X.n_columns * sizeof(uint32_t))
    memset(starts, 0, (X.n_columns + 1) * sizeof(uint32_t))
    for column in X.source.cell_columns[row_starts[0] : row_starts[X.n_rows]]:
        starts[column + 1] += 1
    # Each column's start is put one place late. Dealing moves it to the next column's.
    for column in range(X.n_columns):
        count, starts[column + 1] = starts[column + 1], n_cells
        n_cells += count
    for row in range(X.n_rows):
        deal_row(X, row, size)
    memset(X.cells + n_cells, 0, PADDING * sizeof(uint32_t))


cdef inline const RowBits* bitmap_of(Columns* X, size_t column) noexcept nogil:
    cdef uint32_t i, cell, row_mask = X.row_mask, n_words = (X.n_rows + 31) // 32
    if X.bitmap_ends[column]:
        return X.bitmaps + X.bitmap_ends[column] - n_words
    cdef RowBits* bitmap = X.bitmaps + X.n_bitmap_words
    X.n_bitmap_words += n_words
    X.bitmap_ends[column] = X.n_bitmap_words
    memset(bitmap, 0, n_words * sizeof(RowBits))
    for cell in X.cells[X.starts[column] : X.starts[column + 1]]:
        bitmap[(cell & row_mask) // 32].rows |= 1U << cell % 32
    cell = X.starts[column]
    for i in range(n_words):
        bitmap[i].first_cell = cell
        cell += count_bits(bitmap[i].rows)
    expect(cell == X.starts[column + 1], "a cell is stored twice")
    return bitmap


cdef inline uint32_t cell_of(const Columns* X, const RowBits* bitmap, uint32_t row) noexcept nogil:
    """Return the cell that a row has in a column."""
    cdef RowBits bits = bitmap[row // 32]
    return X.cells[bits.first_cell + count_bits(bits.rows & ((1U << row % 32) - 1))]
