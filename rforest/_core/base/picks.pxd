"""Pack chosen lanes of a vector together, without a branch."""
from libc.stdint cimport int32_t, uint8_t

from .lanes cimport (
    INT_LANES, int_lane_numbers, int_load, int_pick, int_splat, int_store, ivec, minus_one_if_less,
    sign_bits,
)


cdef struct Picks:
    # For each set of lanes, as bits: its lanes in order, then the others; and how many it has.
    uint8_t lanes[1 << INT_LANES][INT_LANES]
    uint8_t sizes[1 << INT_LANES]


cdef inline void list_picks(Picks* picks) noexcept nogil:
    cdef int chosen, lane, n_chosen, n_before_others
    for chosen in range(1 << INT_LANES):
        picks.sizes[chosen] = picks.sizes[chosen // 2] + chosen % 2 if chosen else 0
        n_chosen = 0
        n_before_others = picks.sizes[chosen]
        for lane in range(INT_LANES):
            picks.lanes[chosen][n_chosen if chosen >> lane & 1 else n_before_others] = lane
            n_chosen += chosen >> lane & 1
            n_before_others += ~chosen >> lane & 1


cdef inline Py_ssize_t find_within(
    const Picks* picks, const int32_t* keys, Py_ssize_t n, int32_t start, int32_t stop, int32_t* out
) noexcept nogil:
    """List the indices of the keys in [start, stop), and return their number."""
    cdef ivec key, index = int_lane_numbers()
    cdef Py_ssize_t at = 0, n_found = 0
    cdef size_t chosen
    while at < n:
        key = int_load(keys + at)
        chosen = sign_bits(
            minus_one_if_less(key, int_splat(stop)) & ~minus_one_if_less(key, int_splat(start))
        )
        int_store(out + n_found, int_pick(index, picks.lanes[chosen]))
        n_found += picks.sizes[chosen]
        index += int_splat(INT_LANES)
        at += INT_LANES
    while n_found and out[n_found - 1] >= n:
        n_found -= 1
    return n_found
