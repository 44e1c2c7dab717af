"""Turn columns of numbers into codes and uniques (see table.pxd)."""
import numpy as np

from cpython.ref cimport PyObject
from libc.math cimport NAN, fabs, floor
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from ..base.floats cimport INFINITE_FLOAT_KEY, double_key, float_key, key_float
from ..base.lanes cimport bit_length
from ..base.network cimport Grid, allocate_grid, allocate_keys, sort_wide_items
from ..base.runtime cimport WorkMeter, address, count_work, scratch
from ..base.sorting cimport index_of, item_of, key_of, sort_by_value
from .table cimport Column

COLUMN = np.dtype(
    [
        ("codes_at", "i8"), ("uniques_at", "i8"), ("n_uniques", "i4"), ("code_size", "u1"),
        ("is_raw", "u1"), ("has_missing", "u1"), ("is_precise", "u1"), ("is_sparse", "u1"),
        ("has_no_uniques", "u1"),
    ],
    align=True,
)

# Values closer than this share of the interquartile range count as rounding noise.
cdef double NOISE = 1e-6


cdef enum:
    MAX_GROUP = 8
    FILL_TO_STORE_WHOLE = 16  # one cell in this many
    MAX_HASH_BITS = 17
    MANY_UNIQUES = 1 << 16  # in any column; a short one has many if most of its values differ
    FEW_UNIQUES = 256  # their codes are a quarter of the size of raw ones


cdef struct Ranking:
    const double* values
    Py_ssize_t n_values
    int64_t* items  # the values to sort: all but NaN, or only the first of each that repeats
    Py_ssize_t n_items
    int64_t* spare
    int32_t* codes
    int32_t* hash_table
    bint has_missing
    bint fits_float32


ctypedef fused number:
    float
    double


cdef void copy_columns(
    const number[:, :] X, Py_ssize_t first, Py_ssize_t n_columns, double* out
) noexcept nogil:
    """Copy several at once, so that each row's cache line is fetched once."""
    cdef Py_ssize_t j, row, start = 0, n_rows = X.shape[0]
    while start < n_rows:
        for j in range(n_columns):
            for row in range(start, min(start + 256, n_rows)):
                out[j * n_rows + row] = X[row, first + j]
        start += 256


cdef int64_t survey(Ranking* ranking, const int32_t* rows) noexcept nogil:
    """Return a checksum, or -1 if a value is beyond float32. Zeros add nothing to the checksum."""
    cdef const double* values = ranking.values
    cdef int32_t* keys = ranking.codes
    cdef int32_t i, size, n = ranking.n_values, inexact = 0, missing = 0, infinite = 0
    cdef uint32_t mixed, checksum = 0
    for i in range(n):
        keys[i] = float_key(<float>values[i])
    for i in range(n):
        size = max(keys[i], -keys[i])
        missing |= size > INFINITE_FLOAT_KEY
        infinite |= size == INFINITE_FLOAT_KEY
        mixed = -1 if size > INFINITE_FLOAT_KEY else keys[i]
        mixed = (mixed ^ mixed >> 16) * 0x9E3779B1U
        checksum += (mixed ^ mixed >> 15) * (2U * <uint32_t>(rows[i] if rows else i) + 1U)
    while n and not inexact:
        n -= 1
        inexact = <float>values[n] != values[n] and values[n] == values[n]
    ranking.has_missing = missing
    ranking.fits_float32 = not inexact
    return -1 if infinite else <int64_t>checksum


cdef bint list_distinct(Ranking* ranking, int32_t* first_of) noexcept nogil:
    """List each distinct value's first cell, unless there are too many for that to save work."""
    cdef int n_bits = min(bit_length(ranking.n_values) - 1, <int>MAX_HASH_BITS)
    cdef Py_ssize_t i, n = 0, most = (1 << n_bits) // 4
    cdef const double* values = ranking.values
    cdef uint64_t pattern
    cdef int32_t* table = ranking.hash_table
    cdef size_t slot
    if n_bits < 8:
        return False
    memset(table, -1, sizeof(int32_t) << n_bits)
    for i in range(ranking.n_values):
        pattern = double_key(values[i])
        slot = (pattern ^ pattern >> 29) * 0x9E3779B97F4A7C15ULL >> (64 - n_bits)
        while table[slot] >= 0 and memcmp(values + table[slot], values + i, sizeof(double)):
            slot = (slot + 1) & ((1 << n_bits) - 1)
        if table[slot] < 0:
            if n == most:
                return False
            table[slot] = i
            ranking.items[n] = item_of(ranking.codes[i], i)
            n += 1
        first_of[i] = table[slot]
    ranking.n_items = n
    return True


cdef void list_all(Ranking* ranking) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(ranking.n_values):
        ranking.items[i] = item_of(ranking.codes[i], i)
    ranking.n_items = ranking.n_values


cdef void set_missing_aside(Ranking* ranking) noexcept nogil:
    cdef Py_ssize_t i, n = 0
    cdef int32_t cell
    for i in range(ranking.n_items):
        cell = index_of(ranking.items[i])
        ranking.codes[cell] = 0
        ranking.items[n] = ranking.items[i]
        n += ranking.values[cell] == ranking.values[cell]
    ranking.n_items = n


cdef double distinct_quartile_range(const Ranking* ranking) noexcept nogil:
    """Return the interquartile range of the distinct float32 values."""
    cdef Py_ssize_t i, n = 1
    cdef int64_t* distinct = ranking.spare
    distinct[0] = ranking.items[0]
    for i in range(1, ranking.n_items):
        distinct[n] = ranking.items[i]
        n += key_of(ranking.items[i]) != key_of(ranking.items[i - 1])
    return <double>key_float(key_of(distinct[3 * n // 4])) - key_float(key_of(distinct[n // 4]))


cdef bint cast_loses_information(const Ranking* ranking) noexcept nogil:
    """Tell whether float32 merges distinct integers, or values further apart than noise."""
    if ranking.fits_float32:
        return False
    cdef double noise = NOISE * distinct_quartile_range(ranking)
    cdef double previous, value
    cdef Py_ssize_t i
    for i in range(1, ranking.n_items):
        if key_of(ranking.items[i]) == key_of(ranking.items[i - 1]):
            previous = ranking.values[index_of(ranking.items[i - 1])]
            value = ranking.values[index_of(ranking.items[i])]
            if value != previous and (
                fabs(value - previous) > noise
                or (floor(value) == value and floor(previous) == previous)
            ):
                return True
    return False


cdef int32_t assign_codes(Ranking* ranking, number* uniques) noexcept nogil:
    """Write the uniques, and the code of each item. Return the number of uniques."""
    cdef const int64_t* items = ranking.items
    cdef int32_t* codes = ranking.codes
    cdef int32_t last = ranking.has_missing - 1
    cdef number value, previous = NAN
    cdef Py_ssize_t i
    uniques[0] = NAN
    for i in range(ranking.n_items):
        if number is float:
            value = key_float(key_of(items[i]))
        else:
            value = ranking.values[index_of(items[i])]
        last += value != previous
        previous = value
        uniques[last] = value
        codes[index_of(items[i])] = last
    return last + 1


cdef class Ranker:
    """Ranks one block of columns after another, in one thread, reusing its memory.

    A column's `is_raw` and `has_no_uniques` come in as permissions. Codes are stored in
    `row_order`, if there is one.
    """

    cdef list memory
    cdef WorkMeter meter
    cdef Ranking ranking
    cdef Grid grid
    cdef int32_t* short_keys
    cdef double* values
    cdef int32_t* first_of
    cdef int32_t* rows
    cdef const int32_t* row_order
    cdef Py_ssize_t group_size
    cdef uint8_t* store
    cdef Py_ssize_t store_size

    def __init__(self, Py_ssize_t n_rows, row_order, check_interrupt):
        cdef Py_ssize_t n = n_rows + 1
        self.memory = [row_order, check_interrupt]
        self.row_order = <const int32_t*>address(row_order)
        self.meter = WorkMeter(<PyObject*>check_interrupt, 0)
        self.group_size = min(max((1 << 19) // n, 1), <Py_ssize_t>MAX_GROUP)
        self.values = <double*>scratch(self.memory, n * self.group_size, sizeof(double))
        allocate_grid(&self.grid, self.memory)
        self.short_keys = allocate_keys(self.memory, 0)
        self.first_of = <int32_t*>scratch(self.memory, n, sizeof(int32_t))
        self.rows = <int32_t*>scratch(self.memory, n, sizeof(int32_t))
        self.ranking.items = <int64_t*>scratch(self.memory, n, sizeof(int64_t))
        self.ranking.spare = <int64_t*>scratch(self.memory, n, sizeof(int64_t))
        self.ranking.codes = <int32_t*>scratch(self.memory, n, sizeof(int32_t))
        self.ranking.hash_table = <int32_t*>scratch(self.memory, min(n, 1 << MAX_HASH_BITS), 4)

    cdef start_store(self, Py_ssize_t n_cells, Py_ssize_t n_columns):
        """Return room for the worst case. Pages that stay untouched cost nothing."""
        array = np.empty(12 * n_cells + 48 * n_columns, np.uint8)
        self.store = <uint8_t*>address(array)
        self.store_size = 0
        return array

    cdef finish_store(self, array):
        array.resize(self.store_size, refcheck=False)
        return array

    def rank_dense(self, const number[:, :] X, Column[::1] columns, uint32_t[::1] checksums):
        """Return the store of X's columns. Raises OverflowError for a value beyond float32."""
        cdef Py_ssize_t j, n_rows = X.shape[0], size = self.group_size
        array = self.start_store(n_rows * X.shape[1], X.shape[1])
        with nogil:
            for j in range(X.shape[1]):
                if j % size == 0:
                    copy_columns(X, j, min(size, X.shape[1] - j), self.values)
                checksums[j] = self.rank(self.values + j % size * n_rows, n_rows, NULL, &columns[j])
        return self.finish_store(array)

    def rank_sparse(
        self,
        const double[::1] values,
        const int32_t[::1] rows,
        const int64_t[::1] starts,
        Py_ssize_t n_rows,
        Column[::1] columns,
        uint32_t[::1] checksums,
    ):
        """The same for compressed columns. One that is well filled is cheaper stored whole."""
        cdef Py_ssize_t j, i, n_cells
        sizes = np.diff(starts)
        sizes[sizes * FILL_TO_STORE_WHOLE >= n_rows] = n_rows
        array = self.start_store(sizes.sum(), len(sizes))
        with nogil:
            for j in range(columns.shape[0]):
                n_cells = starts[j + 1] - starts[j]
                columns[j].coding.is_sparse = n_cells * FILL_TO_STORE_WHOLE < n_rows
                if not columns[j].coding.is_sparse:
                    memset(self.values, 0, n_rows * sizeof(double))
                    for i in range(starts[j], starts[j + 1]):
                        self.values[rows[i]] = values[i]
                    checksums[j] = self.rank(self.values, n_rows, NULL, &columns[j])
                    continue
                for i in range(n_cells):
                    self.values[i] = values[starts[j] + i]
                    self.rows[i] = rows[starts[j] + i]
                self.values[n_cells] = 0
                checksums[j] = self.rank(self.values, n_cells + 1, self.rows, &columns[j])
        return self.finish_store(array)

    cdef int64_t rank(
        self, const double* values, Py_ssize_t n, const int32_t* rows, Column* column
    ) except -1 nogil:
        """Append a column to the store, and return its checksum."""
        cdef Ranking* ranking = &self.ranking
        cdef Py_ssize_t i
        ranking.values = values
        ranking.n_values = n
        cdef int64_t checksum = survey(ranking, rows)
        if checksum < 0:
            raise OverflowError
        cdef bint repeats = list_distinct(ranking, self.first_of)
        column.coding.has_missing = ranking.has_missing
        column.coding.is_raw &= not (
            ranking.has_missing or column.coding.is_sparse
            or (repeats and ranking.n_items <= FEW_UNIQUES)
        )
        if not (column.coding.is_raw and ranking.fits_float32):
            if not repeats:
                list_all(ranking)
            if ranking.has_missing:
                set_missing_aside(ranking)
            count_work(&self.meter, n)
            sort_wide_items(
                &self.grid, self.short_keys, ranking.items, ranking.spare, ranking.n_items
            )
            column.coding.is_precise = cast_loses_information(ranking)
            column.coding.is_raw &= not column.coding.is_precise
        count_work(&self.meter, n)
        if not column.coding.is_raw:
            self.store_uniques(column)
            for i in range(n if repeats else 0):
                ranking.codes[i] = ranking.codes[self.first_of[i]]
        self.store_codes(column)
        return checksum

    cdef void store_uniques(self, Column* column) noexcept nogil:
        cdef Ranking* ranking = &self.ranking
        cdef void* uniques = self.store + self.store_size
        column.uniques_at = self.store_size
        if column.coding.is_precise:
            sort_by_value(ranking.items, ranking.spare, ranking.n_items, ranking.values)
            column.coding.n_uniques = assign_codes(ranking, <double*>uniques)
        else:
            column.coding.n_uniques = assign_codes(ranking, <float*>uniques)
        column.coding.has_no_uniques &= column.coding.n_uniques > min(
            <Py_ssize_t>MANY_UNIQUES, ranking.n_values // 2
        )
        if not column.coding.has_no_uniques:
            self.store_size += <Py_ssize_t>column.coding.n_uniques * (4 << column.coding.is_precise)

    cdef void store_codes(self, Column* column) noexcept nogil:
        cdef const int32_t* codes = self.ranking.codes
        cdef const int32_t* order = self.row_order
        cdef uint8_t* out = self.store + self.store_size
        cdef Py_ssize_t i, n = self.ranking.n_values
        cdef int n_bits = 32 if column.coding.is_raw else bit_length(column.coding.n_uniques - 1)
        cdef Py_ssize_t code_size = max(1, (n_bits + 7) // 8)
        column.coding.code_size = code_size
        column.codes_at = self.store_size
        for i in range(n):
            memcpy(out + i * code_size, codes + (order[i] if order else i), sizeof(int32_t))
        # Leave room for the last code's eight-byte load, and align the next column's uniques.
        memset(out + n * code_size, 0, 7 + 7)
        self.store_size = (self.store_size + n * code_size + 7 + 7) // 8 * 8
