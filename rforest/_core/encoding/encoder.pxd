"""What encoder.pyx offers to the builder."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from ..base.runtime cimport Buffer
from ..tree.nodes cimport Branch
from .encodings cimport Encodings, LevelSums
from .splits cimport Decoder


cdef struct LevelRows:
    # The fields of its namesake in _forest/grow/categories.py, with NULL for None.
    Py_ssize_t n_rows
    const uint8_t* levels
    size_t level_size
    Py_ssize_t line_size  # in bytes
    const int64_t* units
    const int64_t* originals
    const int32_t* labels  # the targets are either these or numbers
    const double* numbers
    Py_ssize_t n_outputs
    Py_ssize_t n_values
    double weight_scale


cdef struct EncodedColumn:
    # The rows' values in one encoding, ranked as a table's columns are.
    uint8_t* codes
    size_t code_size
    const float* uniques
    Py_ssize_t n_uniques


cdef class Encoder:
    cdef readonly object plan, encodings, folds, sums
    cdef list memory
    cdef bint learns
    cdef LevelRows rows
    cdef Encodings own
    cdef Decoder decoder
    cdef EncodedColumn* columns
    cdef uint8_t* fold_of  # the cells of `folds`
    cdef LevelSums* level_sums  # and of `sums`
    cdef double* direction
    cdef double* pooled_weights

    cdef void deal_folds(self, uint32_t seed) noexcept nogil
    cdef const double* pool_copies(self, const double* weights) noexcept nogil
    cdef void add_up(self, const double* weights, uint32_t seed) noexcept nogil
    cdef void look_up(self, Py_ssize_t k) noexcept nogil
    cdef void encode_rows(self, const double* weights, uint32_t seed) noexcept nogil
    cdef int decode_splits(self, Buffer* branches, Buffer* pool) except -1 nogil
