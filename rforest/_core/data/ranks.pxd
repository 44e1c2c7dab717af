"""What ranks.pyx offers to the builder."""
from libc.stdint cimport int32_t, int64_t, uint8_t

from ..base.runtime cimport WorkMeter
from .ranking cimport Ranking
from .table cimport Column, RawCells


cdef class Ranker:
    cdef list memory
    cdef WorkMeter meter
    cdef Ranking ranking
    cdef double* values
    cdef int32_t* rows
    cdef const int32_t* row_order
    cdef uint8_t* store
    cdef Py_ssize_t store_size

    cdef start_store(self, Py_ssize_t n_cells, Py_ssize_t n_columns)
    cdef finish_store(self, array)
    cdef int64_t check_and_rank(self, const int32_t* rows, Column* column) except -1 nogil
    cdef void rank_one(
        self, const RawCells* X, Py_ssize_t n_rows, Py_ssize_t index, Column* column
    ) noexcept nogil
    cdef void rank(self, Column* column) noexcept nogil
    cdef void store_uniques(self, Column* column) noexcept nogil
    cdef void store_codes(self, Column* column) noexcept nogil
