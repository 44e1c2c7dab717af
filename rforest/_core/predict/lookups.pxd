"""The vector primitives that only walks need."""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from ..base.lanes cimport INT_LANES, ivec


cdef extern from "../predict/lookups.h" nogil:
    enum:
        MAX_PERMUTED  # the longest table that `int_permute` keeps in registers

    # Lane l of the results is `words[step * at[l]]`, and the word after that.
    void gather_pairs(
        const uint32_t* words, size_t step, const int32_t* at, ivec* first, ivec* second
    )
    void fetch(const void* start, size_t n_bytes)  # into the cache
    uint64_t kept_scalar(uint64_t x)  # x itself, which the compiler then cannot move into a vector
    # Lane l is `table[at[l] & mask]`.
    ivec masked_gather(const int32_t* table, const int32_t* at, uint32_t mask)
    # Lane l is `table[codes[at[l]]]`.
    ivec coded_gather(const int32_t* table, const uint8_t* codes, const int32_t* at)
    ivec whole_parts(ivec float_bits)  # of floats that an int32 can hold


cdef inline unsigned int lanes_within(Py_ssize_t n_left) noexcept nogil:
    """Return, as bits, the lanes of a vector that hold one of the items that are left."""
    return (1U << min(n_left, <Py_ssize_t>INT_LANES)) - 1
