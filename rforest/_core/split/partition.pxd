"""Partition a node's rows at a cut."""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from ..base.lanes cimport (
    INT_LANES, count_bits, greater_bits, int_blend, int_largest, int_load, int_max, int_min,
    int_pack, int_partition, int_smallest, int_splat, int_store, ivec, minus_one_if_less,
    minus_one_if_within, sign_bits, specialised, wrapping_add, wrapping_sub,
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


cdef inline Gap find_gap(Keys keys, int32_t last_key) noexcept nogil:
    """Rotate the integers, so that the key above the cut is lowest and that below it highest."""
    cdef int32_t turn = <int32_t>(<uint32_t>INT32_MAX - <uint32_t>last_key)
    cdef Py_ssize_t at = (keys.n - 1) // INT_LANES * INT_LANES
    cdef ivec turned = wrapping_add(int_splat(turn), int_blend(
        minus_one_if_within(at, keys.n), int_load(keys.values + at), int_splat(keys.values[0])
    ))
    cdef ivec below = turned, above = turned
    while at:
        at -= INT_LANES
        turned = wrapping_add(int_load(keys.values + at), int_splat(turn))
        below, above = int_max(below, turned), int_min(above, turned)
    return Gap(wrapping_sub(int_largest(below), turn), wrapping_sub(int_smallest(above), turn))


cdef inline specialised send_vector(
    RightSide right, int32_t* rows, int32_t* tags, unsigned int goes_right, Py_ssize_t at,
    Py_ssize_t* n_right,
) noexcept nogil:
    """Nothing is stored until all is packed, so that rows and tags share the look-ups."""
    cdef unsigned int goes_left = goes_right ^ (1 << INT_LANES) - 1
    cdef ivec ids = int_load(rows + at), tagged = int_load(tags + at)
    cdef ivec left_ids = int_pack(ids, goes_left), right_ids = int_pack(ids, goes_right)
    cdef ivec left_tags = int_pack(tagged, goes_left), right_tags = int_pack(tagged, goes_right)
    int_store(rows + at - n_right[0], left_ids)
    int_store(tags + at - n_right[0], left_tags)
    int_store(right.rows + n_right[0], right_ids)
    int_store(right.tags + n_right[0], right_tags)
    n_right[0] += count_bits(goes_right)


cdef inline void copy_back(const int32_t* source, int32_t* target, Py_ssize_t n) noexcept nogil:
    """Most copies are short, and for those `memcpy` spends longer on choosing a method."""
    cdef ivec following = int_load(target + n)
    cdef Py_ssize_t at = 0
    while at < n:
        int_store(target + at, int_load(source + at))
        at += INT_LANES
    int_store(target + n, following)


cdef inline Py_ssize_t partition_rows(
    RightSide right, int32_t* rows, int32_t* tags, Keys keys, int32_t last_key
) noexcept nogil:
    """Move the rows with keys up to `last_key` to the front, stably. Return their number.

    Tags move along. What follows the rows goes right, and so stays where it is.
    """
    cdef ivec cut = int_splat(last_key)
    cdef Py_ssize_t at = 0, n_right = 0, last = (keys.n - 1) // INT_LANES * INT_LANES
    cdef unsigned int last_go_left = sign_bits(
        minus_one_if_within(last, keys.n) & ~minus_one_if_less(cut, int_load(keys.values + last))
    )
    if not last:
        int_store(rows, int_partition(int_load(rows), last_go_left))
        int_store(tags, int_partition(int_load(tags), last_go_left))
        return count_bits(last_go_left)
    while at < last:
        send_vector(right, rows, tags, greater_bits(int_load(keys.values + at), cut), at, &n_right)
        at += INT_LANES
    send_vector(right, rows, tags, last_go_left ^ (1 << INT_LANES) - 1, at, &n_right)
    at += INT_LANES - n_right
    copy_back(right.rows, rows + at, n_right)
    copy_back(right.tags, tags + at, n_right)
    return at
