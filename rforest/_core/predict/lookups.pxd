"""The vector primitives that only walks need."""
from libc.stdint cimport int32_t, uint32_t

from ..base.lanes cimport ivec


cdef extern from "../predict/lookups.h" nogil:
    # Lane l of each result is one half of pair number `at[l]`.
    void gather_pairs(const uint32_t* pairs, const int32_t* at, ivec* first, ivec* second)
    # Lane l is `table[at[l]]`. The size is a power of two, and the table is padded.
    ivec int_look_up(const int32_t* table, int size, const int32_t* at)
