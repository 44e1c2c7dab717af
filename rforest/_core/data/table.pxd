"""The training data as ranks, and how a node reads its part of a column.

A column's *levels* are its distinct values in rising order, with NaN first if it has any.
A cell's *code* is the index of its level, stored in one to four bytes.

Random cuts need no ranks. For them a column may stay *raw*: it has no levels, and its codes are its
values' float32 keys (see floats.pxd).
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from ..base.floats cimport float_key, key_float, round_down
from ..base.lanes cimport INT_LANES, int_gather, int_splat, int_store, ivec, specialised, word_at


cdef struct Column:
    int64_t codes_at  # byte offsets into the table's store
    int64_t levels_at
    int32_t n_levels
    uint8_t code_size
    uint8_t is_raw
    uint8_t has_missing
    uint8_t is_precise  # levels are float64, since float32 would lose information
    uint8_t is_sparse  # codes are per stored cell, and end with one more: that of the zeros


cdef struct Table:
    const uint8_t* store
    const Column* columns
    const int32_t* n_categories  # per column; -1 for numbers
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    # Sparse tables only.
    const int64_t* column_starts
    const int32_t* cell_rows
    const int64_t* row_starts
    const int32_t* cell_columns


cdef inline uint32_t code_mask(size_t code_size) noexcept nogil:
    return 0xFFFFFFFFU >> (32 - 8 * code_size)


cdef inline int32_t code_at(const uint8_t* codes, size_t code_size, size_t cell) noexcept nogil:
    # One little-endian load serves every size; the store is padded for it.
    return word_at(codes + cell * code_size) & code_mask(code_size)


cdef inline double level_at(const Table* table, Py_ssize_t feature, int32_t code) noexcept nogil:
    cdef const Column* column = table.columns + feature
    if column.is_raw:
        return key_float(code)
    if column.is_precise:
        return (<const double*>(table.store + column.levels_at))[code]
    return (<const float*>(table.store + column.levels_at))[code]


cdef inline int32_t last_code_up_to(
    const Table* table, Py_ssize_t feature, int32_t low, int32_t high, double value
) noexcept nogil:
    """Return the last code in [low, high] whose level is at most `value`; `low` is one such."""
    if table.columns[feature].is_raw:
        return float_key(round_down(value))
    cdef int32_t n = high - low + 1, half
    while n > 1:
        half = n // 2
        low += half * (level_at(table, feature, low + half) <= value)
        n -= half
    return low


cdef inline specialised gather(
    const uint8_t* codes, size_t code_size, const int32_t* rows, Py_ssize_t n, int32_t* out
) noexcept nogil:
    """Read whole vectors. What follows `rows` must be rows too, and `out` is padded."""
    cdef ivec mask = int_splat(code_mask(code_size))
    cdef Py_ssize_t at = 0
    while at < n:
        int_store(out + at, int_gather(codes, code_size, rows + at) & mask)
        at += INT_LANES


cdef inline void gather_codes(
    const uint8_t* codes, size_t code_size, const int32_t* rows, Py_ssize_t n, int32_t* out
) noexcept nogil:
    # With enough rows, a loop for a literal size repays the branch.
    if n > 64 and code_size == 1:
        gather(codes, 1, rows, n, out)
    elif n > 64 and code_size == 2:
        gather(codes, 2, rows, n, out)
    else:
        gather(codes, code_size, rows, n, out)


cdef inline specialised read_dense(
    const Table* table, Py_ssize_t feature, const int32_t* rows, Py_ssize_t n, int32_t* out
) noexcept nogil:
    cdef const Column* column = table.columns + feature
    cdef int32_t doubled[8]
    cdef int k
    if n <= 4:  # the compiler then reads each row once
        for k in range(8):
            doubled[k] = rows[k % 4]
        gather(table.store + column.codes_at, column.code_size, doubled, 8, out)
    elif n <= 8:
        gather(table.store + column.codes_at, column.code_size, rows, 8, out)
    else:
        gather_codes(table.store + column.codes_at, column.code_size, rows, n, out)


cdef inline int32_t zero_code(const Table* table, Py_ssize_t feature) noexcept nogil:
    cdef const Column* column = table.columns + feature
    cdef int64_t n_cells = table.column_starts[feature + 1] - table.column_starts[feature]
    return code_at(table.store + column.codes_at, column.code_size, n_cells)


cdef inline Py_ssize_t read_sparse(
    const Table* table,
    Py_ssize_t feature,
    const int32_t* rows,
    Py_ssize_t n,
    const int32_t* position_of,
    int32_t* out,
    int32_t* places,
) noexcept nogil:
    """Read the stored cells of ascending `rows`, and the place of each among `rows`."""
    cdef const uint8_t* codes = table.store + table.columns[feature].codes_at
    cdef const int32_t* cell_rows = table.cell_rows + table.column_starts[feature]
    cdef Py_ssize_t n_cells = table.column_starts[feature + 1] - table.column_starts[feature]
    cdef Py_ssize_t i, cell = 0, remaining, half, found = 0
    cdef int32_t start = position_of[rows[0]]
    if n_cells < 16 * n:
        for cell in range(n_cells):
            out[found] = cell
            places[found] = position_of[cell_rows[cell]] - start
            found += <uint32_t>places[found] < n
    else:
        for i in range(n):
            remaining = n_cells - cell
            while remaining > 1:
                half = remaining // 2
                cell += half * (cell_rows[cell + half] <= rows[i])
                remaining -= half
            out[found] = cell
            places[found] = i
            found += cell_rows[cell] == rows[i]
    for i in range(found):
        out[i] = code_at(codes, table.columns[feature].code_size, out[i])
    return found
