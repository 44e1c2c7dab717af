"""List the places of chosen keys, without a branch. The arrays are padded."""
from libc.stdint cimport int32_t

from .lanes cimport (
    INT_LANES, count_bits, greater_bits, int_lane_numbers, int_load, int_pack, int_splat, int_store,
    ivec,
)


cdef inline Py_ssize_t find_within(
    const int32_t* keys, Py_ssize_t n, int32_t low, int32_t high, int32_t* places
) noexcept nogil:
    """List the places of the keys from `low` to `high`, and return their number."""
    cdef ivec key, place = int_lane_numbers()
    cdef Py_ssize_t at = 0, n_found = 0
    cdef unsigned int chosen
    while at < n:
        key = int_load(keys + at)
        chosen = greater_bits(int_splat(n), place) & ~(
            greater_bits(int_splat(low), key) | greater_bits(key, int_splat(high))
        )
        int_store(places + n_found, int_pack(place, chosen))
        n_found += count_bits(chosen)
        place += int_splat(INT_LANES)
        at += INT_LANES
    return n_found
