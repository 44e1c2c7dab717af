"""What draws.pyx offers to the builder."""
from libc.stdint cimport int32_t, uint8_t, uint32_t


cdef enum:
    TREES_PER_HALF = 8  # see `Draw`


cdef struct Draw:
    # The fields of its namesake in _forest/sampling.py, with NULL for None.
    uint32_t seed
    Py_ssize_t n_draws  # 0 for None
    Py_ssize_t n_choices
    const int32_t* choices
    const double* cdf
    const int32_t* guide
    Py_ssize_t guide_size
    const int32_t* drawn
    bint replace
    Py_ssize_t n_growing


cdef struct Classes:
    const int32_t* labels  # `n_outputs` per row, numbered through all outputs
    Py_ssize_t n_rows
    Py_ssize_t n_outputs
    Py_ssize_t n_classes
    double* totals  # scratch, per class


cdef class Weigher:
    cdef readonly object weights
    cdef list memory
    cdef Py_ssize_t n_rows
    cdef const int32_t* units
    cdef const double* factors
    cdef Classes classes
    cdef int32_t* counts  # per unit
    cdef uint8_t* taken  # a bit per unit
    cdef double* balance  # per row; NULL unless classes are balanced
    cdef double* cells  # of `weights`

    cdef const double* fill_weights(self, const Draw* draw) noexcept nogil
    cdef const double* switch_to_filling(self) noexcept nogil
    cdef const double* weigh_counts(self) noexcept nogil


cdef int read_draw(Draw* out, draw) except -1


cdef inline bint is_honest(const Draw* draw) noexcept nogil:
    return draw.n_growing > 0
