"""Part a node's rows at a cut."""
from libc.stdint cimport INT32_MAX, int32_t

from ..base.lanes cimport (
    INT_LANES, count_bits, greater_bits, int_if_greater, int_lane_numbers, int_largest, int_load,
    int_max, int_min, int_pack, int_partition, int_smallest, int_splat, int_store, ivec,
)
from ..base.network cimport Keys
from ..base.runtime cimport scratch
from ..tree.structure cimport Gap


cdef struct RightSide:
    int32_t* rows
    int32_t* tags


cdef inline int allocate_right_side(RightSide* right, list memory, Py_ssize_t n_rows) except -1:
    right.rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    right.tags = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    return 0


cdef inline ivec keys_at(Keys keys, Py_ssize_t at) noexcept nogil:
    """Load a vector of keys. Those past the last go right of any cut."""
    return int_if_greater(
        int_splat(keys.n - at), int_lane_numbers(), int_load(keys.values + at), int_splat(INT32_MAX)
    )


cdef inline Gap find_gap(Keys keys, int32_t last_key) noexcept nogil:
    cdef ivec key, cut = int_splat(last_key), above = int_splat(INT32_MAX), below = ~above
    cdef Py_ssize_t at = 0
    while at < keys.n:
        key = keys_at(keys, at)
        below = int_if_greater(key, cut, below, int_max(below, key))
        above = int_if_greater(key, cut, int_min(above, key), above)
        at += INT_LANES
    return Gap(int_largest(below), int_smallest(above))


cdef inline void send_vector(
    unsigned int goes_right, const int32_t* source, int32_t* left, int32_t* right
) noexcept nogil:
    cdef ivec items = int_load(source)
    int_store(left, int_pack(items, goes_right ^ (1 << INT_LANES) - 1))
    int_store(right, int_pack(items, goes_right))


cdef inline void copy_back(const int32_t* source, int32_t* target, Py_ssize_t n) noexcept nogil:
    """Most copies are short, and for those `memcpy` spends longer on choosing a method."""
    cdef ivec following = int_load(target + n)
    cdef Py_ssize_t at = 0
    while at < n:
        int_store(target + at, int_load(source + at))
        at += INT_LANES
    int_store(target + n, following)


cdef inline Py_ssize_t part_one_vector(
    int32_t* rows, int32_t* tags, Keys keys, int32_t last_key
) noexcept nogil:
    cdef unsigned int goes_left = (
        greater_bits(keys_at(keys, 0), int_splat(last_key)) ^ (1 << INT_LANES) - 1
    )
    int_store(rows, int_partition(int_load(rows), goes_left))
    if tags:
        int_store(tags, int_partition(int_load(tags), goes_left))
    return count_bits(goes_left)


cdef inline Py_ssize_t part_rows(
    RightSide right, int32_t* rows, int32_t* tags, Keys keys, int32_t last_key
) noexcept nogil:
    """Move the rows with keys up to `last_key` to the front, stably. Return their number.

    Tags, unless NULL, move along. What follows the rows goes right, and so stays where it is.
    """
    cdef Py_ssize_t at = 0, n_right = 0
    cdef unsigned int goes_right
    if keys.n <= INT_LANES:
        return part_one_vector(rows, tags, keys, last_key)
    while at < keys.n:
        goes_right = greater_bits(keys_at(keys, at), int_splat(last_key))
        send_vector(goes_right, rows + at, rows + at - n_right, right.rows + n_right)
        if tags:
            send_vector(goes_right, tags + at, tags + at - n_right, right.tags + n_right)
        n_right += count_bits(goes_right)
        at += INT_LANES
    copy_back(right.rows, rows + at - n_right, n_right)
    if tags:
        copy_back(right.tags, tags + at - n_right, n_right)
    return at - n_right
