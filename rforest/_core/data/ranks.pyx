"""Turn columns of numbers into codes and uniques (see table.pxd)."""
import numpy as np

from cpython.ref cimport PyObject
from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from ..base.lanes cimport bit_length, specialised
from ..base.runtime cimport WorkMeter, address, count_work, scratch
from .quantiles cimport MOST_QUANTILES, Quantiles, add_zeros, note_by_counting, note_from_items
from .ranking cimport (
    Ranking, allocate_ranking, assign_codes, assign_precise_codes, cast_loses_information,
    code_missing, list_distinct, sort_cells, start_ranking, survey,
)
from .table cimport Column, code_at, coarse_shift_of, missing_code

COLUMN = np.dtype(
    [
        ("codes_at", "i8"), ("uniques_at", "i8"), ("n_uniques", "i4"), ("code_size", "u1"),
        ("is_raw", "u1"), ("has_missing", "u1"), ("is_precise", "u1"), ("is_sparse", "u1"),
        ("has_no_uniques", "u1"), ("has_coarse_codes", "u1"),
    ],
    align=True,
)
N_QUANTILES = MOST_QUANTILES


cdef enum:
    MAX_GROUP = 32  # columns that are read together
    BYTES_IN_GROUP = 1 << 22  # or fewer, so that they stay in the cache
    ROWS_IN_TILE = 256
    MOST_BYTES_PER_CELL = 8 + 4 + 1  # a unique, a code and a coarse code
    MOST_PADDING = 48  # in bytes, with the cell that stands for a sparse column's zeros
    MIN_ROWS_FOR_COARSE_CODES = 2048  # in a smaller table, few nodes would use them
    FILL_TO_STORE_WHOLE = 16  # one cell in this many
    MANY_UNIQUES = 1 << 16  # in any column; a short one has many if most of its values differ
    FEW_UNIQUES = 256  # their codes are a quarter of the size of raw ones


cdef void copy_columns(
    const floating[:, :] X, Py_ssize_t first, Py_ssize_t n_columns, floating* out
) noexcept nogil:
    """Copy several at once, so that each row's cache line is fetched once."""
    cdef Py_ssize_t j, row, start = 0, n_rows = X.shape[0]
    while start < n_rows:
        for j in range(n_columns):
            for row in range(start, min(start + ROWS_IN_TILE, n_rows)):
                out[j * n_rows + row] = X[row, first + j]
        start += ROWS_IN_TILE


cdef inline specialised write_codes(
    const Ranking* ranking, const int32_t* order, uint8_t* out, size_t code_size
) noexcept nogil:
    cdef const int32_t* codes = ranking.codes
    cdef const int32_t* first_of = ranking.first_of if ranking.repeats else NULL
    cdef Py_ssize_t i, cell
    cdef int32_t code
    for i in range(ranking.n_cells):
        cell = order[i] if order else i
        code = codes[first_of[cell] if first_of else cell]
        if code_size == 1:
            out[i] = code
        else:
            memcpy(out + i * code_size, &code, sizeof(code))


cdef void append_coarse_codes(uint8_t* codes, size_t code_size, size_t n, int shift) noexcept nogil:
    cdef size_t i
    for i in range(n):
        codes[n * code_size + i] = code_at(codes, code_size, i) >> shift


cdef class Ranker:
    """Ranks one block of columns after another, in one thread, reusing its memory.

    A column's `is_raw` and `has_no_uniques` come in as permissions. Codes are stored in
    `row_order`, if there is one. A column's `place` is the row of `quantiles` and `counts` that
    describes it, or -1 for none.
    """

    cdef list memory
    cdef WorkMeter meter
    cdef Ranking ranking
    cdef double* values
    cdef int32_t* rows
    cdef const int32_t* row_order
    cdef uint8_t* store
    cdef Py_ssize_t store_size
    cdef Py_ssize_t n_rows
    cdef Quantiles first_quantiles

    def __init__(self, Py_ssize_t n_rows, row_order, quantiles, counts, check_interrupt):
        cdef Py_ssize_t n = n_rows + 1
        cdef Py_ssize_t n_values = max(n, min(n * MAX_GROUP, BYTES_IN_GROUP // sizeof(double)))
        self.memory = [row_order, quantiles, counts, check_interrupt]
        self.n_rows = n_rows
        self.first_quantiles = Quantiles(
            <float*>address(quantiles), <int32_t*>address(counts), quantiles.shape[1]
        )
        self.row_order = <const int32_t*>address(row_order)
        self.meter = WorkMeter(<PyObject*>check_interrupt, 0)
        self.values = <double*>scratch(self.memory, n_values, sizeof(double))
        self.rows = <int32_t*>scratch(self.memory, n, sizeof(int32_t))
        allocate_ranking(&self.ranking, self.memory, n)

    cdef start_store(self, Py_ssize_t n_cells, Py_ssize_t n_columns):
        """Return room for the worst case. Pages that stay untouched cost nothing."""
        array = np.empty(MOST_BYTES_PER_CELL * n_cells + MOST_PADDING * n_columns, np.uint8)
        self.store = <uint8_t*>address(array)
        self.store_size = 0
        return array

    cdef finish_store(self, array):
        array.resize(self.store_size, refcheck=False)
        return array

    def rank_dense(
        self,
        const floating[:, :] X,
        Column[::1] columns,
        uint32_t[::1] checksums,
        const int32_t[::1] places,
    ):
        """Return the store of X's columns. Raises OverflowError for a value beyond float32."""
        cdef Py_ssize_t j, n_rows = X.shape[0], most_cells = BYTES_IN_GROUP // sizeof(floating)
        cdef Py_ssize_t size = min(max(most_cells // (n_rows + 1), 1), <Py_ssize_t>MAX_GROUP)
        cdef floating* group = <floating*>self.values
        array = self.start_store(n_rows * X.shape[1], X.shape[1])
        with nogil:
            for j in range(X.shape[1]):
                if j % size == 0:
                    copy_columns(X, j, min(size, X.shape[1] - j), group)
                start_ranking(&self.ranking, group + j % size * n_rows, n_rows)
                checksums[j] = self.rank(NULL, &columns[j], places[j])
        return self.finish_store(array)

    def rank_sparse(
        self,
        const double[::1] values,
        const int32_t[::1] rows,
        const int64_t[::1] starts,
        Column[::1] columns,
        uint32_t[::1] checksums,
        const int32_t[::1] places,
    ):
        """The same for compressed columns. One that is well filled is cheaper stored whole."""
        cdef Py_ssize_t j, i, n_cells, n_rows = self.n_rows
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
                    start_ranking(&self.ranking, self.values, n_rows)
                    checksums[j] = self.rank(NULL, &columns[j], places[j])
                    continue
                for i in range(n_cells):
                    self.values[i] = values[starts[j] + i]
                    self.rows[i] = rows[starts[j] + i]
                self.values[n_cells] = 0
                start_ranking(&self.ranking, self.values, n_cells + 1)
                checksums[j] = self.rank(self.rows, &columns[j], places[j])
        return self.finish_store(array)

    cdef int64_t rank(self, const int32_t* rows, Column* column, int32_t place) except -1 nogil:
        """Append the column whose ranking has been started to the store. Return its checksum."""
        cdef Ranking* ranking = &self.ranking
        cdef int64_t checksum = survey(ranking, rows)
        if checksum < 0:
            raise OverflowError
        ranking.repeats = list_distinct(ranking)
        column.coding.has_missing = ranking.has_missing
        column.coding.is_raw &= not (
            column.coding.is_sparse or (ranking.repeats and ranking.n_listed <= FEW_UNIQUES)
        )
        cdef bint is_sorted = ranking.values != NULL or not column.coding.is_raw
        cdef bint has_all_items = is_sorted and not ranking.repeats
        if place >= 0 and not has_all_items:
            note_by_counting(ranking, self.quantiles_at(place))
        if is_sorted:
            count_work(&self.meter, ranking.n_cells)
            sort_cells(ranking)
            column.coding.is_precise = cast_loses_information(ranking)
            column.coding.is_raw &= not column.coding.is_precise
        if place >= 0 and has_all_items:
            note_from_items(ranking, self.quantiles_at(place))
        if place >= 0 and column.coding.is_sparse:
            add_zeros(self.quantiles_at(place), self.n_rows - ranking.n_cells)
        count_work(&self.meter, ranking.n_cells)
        if ranking.has_missing:
            code_missing(ranking, missing_code(column.coding))
        if not column.coding.is_raw:
            self.store_uniques(column)
        self.store_codes(column)
        return checksum

    cdef inline Quantiles quantiles_at(self, Py_ssize_t place) noexcept nogil:
        cdef Quantiles first = self.first_quantiles
        return Quantiles(first.values + place * first.n, first.counts + place * first.n, first.n)

    cdef void store_uniques(self, Column* column) noexcept nogil:
        cdef Ranking* ranking = &self.ranking
        cdef void* uniques = self.store + self.store_size
        column.uniques_at = self.store_size
        if column.coding.is_precise:
            column.coding.n_uniques = assign_precise_codes(ranking, <double*>uniques)
        else:
            column.coding.n_uniques = assign_codes(ranking, <float*>uniques)
        column.coding.has_no_uniques &= column.coding.n_uniques > min(
            <Py_ssize_t>MANY_UNIQUES, ranking.n_cells // 2
        )
        if not column.coding.has_no_uniques:
            self.store_size += <Py_ssize_t>column.coding.n_uniques * (4 << column.coding.is_precise)

    cdef void store_codes(self, Column* column) noexcept nogil:
        cdef uint8_t* out = self.store + self.store_size
        cdef Py_ssize_t n = self.ranking.n_cells
        cdef int n_bits = 32 if column.coding.is_raw else bit_length(column.coding.n_uniques - 1)
        cdef Py_ssize_t code_size = max(1, (n_bits + 7) // 8)
        column.coding.code_size = code_size
        column.codes_at = self.store_size
        if code_size == 1:
            write_codes(&self.ranking, self.row_order, out, 1)
        else:
            write_codes(&self.ranking, self.row_order, out, code_size)
        column.coding.has_coarse_codes = code_size > 1 and n >= MIN_ROWS_FOR_COARSE_CODES and not (
            column.coding.is_raw or column.coding.is_sparse
        )
        if column.coding.has_coarse_codes:
            append_coarse_codes(out, code_size, n, coarse_shift_of(column.coding.n_uniques))
            code_size += 1
        # Leave room for the last code's eight-byte load, and align the next column's uniques.
        memset(out + n * code_size, 0, 7 + 7)
        self.store_size = (self.store_size + n * code_size + 7 + 7) // 8 * 8
