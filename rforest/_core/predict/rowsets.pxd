"""Send a strip of 256 rows through the top of every tree at once, as sets of bits.

A tree's *crown* is the splits that many rows pass. Its *exits*, numbered from left to right, are
the leaves and the lesser splits just below. The rows beyond each key of all crowns are found once
per strip. A split then costs two operations on sets, where a walk costs a step for each row.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from ..base.lanes cimport INT_LANES, int_load, int_splat, int_store, ivec, specialised


cdef enum:
    STRIP = 256
    SET_WORDS = STRIP // 32
    SET_VECTORS = SET_WORDS // INT_LANES
    SEARCHES = 8  # at a time, since each step of one awaits the last
    EXIT_BITS = 8
    MAX_EXITS = 1 << EXIT_BITS
    N_WORKING_SETS = MAX_EXITS + 2  # after those of the keys: all rows, and one per exit and end


cdef struct RowSet:
    # Row i is bit `i // 32` of byte `i % 32`, which `transpose` puts back in order.
    int32_t words[SET_WORDS]


# These are described in _forest/crowns.py.

cdef struct Step:
    uint32_t beyond
    uint32_t present
    uint16_t first
    uint16_t middle
    uint16_t end


cdef struct Crowns:
    const Step* steps
    const int64_t* step_starts
    const int32_t* exits
    Py_ssize_t n_features
    const int64_t* features
    const int64_t* key_starts
    const uint32_t* keys


cdef inline int32_t gray_code(int32_t number) noexcept nogil:
    return number ^ number >> 1


cdef inline RowSet* set_at(RowSet* sets, size_t offset) noexcept nogil:
    return <RowSet*>(<char*>sets + offset)


cdef inline ivec load_part(const RowSet* rows, int part) noexcept nogil:
    return int_load(rows.words + part * INT_LANES)


cdef inline void store_part(RowSet* rows, int part, ivec bits) noexcept nogil:
    int_store(rows.words + part * INT_LANES, bits)


cdef inline void sort_into_sets(
    const uint32_t* keys, size_t n_keys, const uint32_t* cells, size_t stride, size_t n_rows,
    RowSet* sets,
) noexcept nogil:
    """Put each row in the set of the last key below its cell. The first key is 0."""
    cdef const uint32_t* found[SEARCHES]
    cdef uint32_t cell[STRIP]
    cdef const uint32_t* further
    cdef uint8_t* set_bytes
    cdef size_t group, row, k, half, remaining
    memset(cell, 0, sizeof(cell))
    for row in range(n_rows):
        cell[row] = cells[row * stride]
    for group in range((n_rows + SEARCHES - 1) // SEARCHES):
        row = group * SEARCHES
        for k in range(SEARCHES):
            found[k] = keys
        remaining = n_keys
        while remaining > 1:
            half = remaining // 2
            for k in range(SEARCHES):
                further = found[k] + half
                found[k] = further if further[0] < cell[row + k] else found[k]
            remaining -= half
        for k in range(SEARCHES):
            set_bytes = <uint8_t*>(sets + (found[k] - keys))
            set_bytes[row % 32 + k] |= (cell[row + k] != 0) << row // 32


cdef inline void find_rows_beyond(
    const Crowns* crowns, const uint32_t* cells, size_t stride, size_t n_rows, RowSet* beyond
) noexcept nogil:
    """For each key, find the rows whose cell exceeds it. A missing cell is 0, and exceeds none."""
    cdef Py_ssize_t j, key, start, n_keys
    cdef const uint32_t* column
    cdef RowSet* sets
    cdef ivec rows
    cdef int part
    for j in range(crowns.n_features):
        start = crowns.key_starts[j]
        n_keys = crowns.key_starts[j + 1] - start
        sets = beyond + start
        memset(sets, 0, n_keys * sizeof(RowSet))
        column = cells + crowns.features[j]
        sort_into_sets(crowns.keys + start, n_keys, column, stride, n_rows, sets)
        for part in range(SET_VECTORS):
            rows = int_splat(0)
            for key in range(n_keys - 1, -1, -1):
                rows |= load_part(sets + key, part)
                store_part(sets + key, part, rows)
    memset(beyond + crowns.key_starts[crowns.n_features], -1, sizeof(RowSet))


cdef inline specialised pass_splits(
    const Step* steps, Py_ssize_t n_steps, const RowSet* beyond, bint has_missing, RowSet* reaching
) noexcept nogil:
    """Make `reaching[e]` the rows that leave the crown at exit e or a later one."""
    cdef Py_ssize_t i
    cdef Step step
    cdef ivec right
    cdef int part
    memset(reaching, -1, sizeof(RowSet))
    memset(reaching + n_steps + 1, 0, sizeof(RowSet))
    for i in range(n_steps):
        step = steps[i]
        for part in range(SET_VECTORS):
            right = load_part(beyond + step.beyond, part)
            if has_missing:
                right |= ~load_part(beyond + step.present, part)
            right &= load_part(set_at(reaching, step.first), part)
            right |= load_part(set_at(reaching, step.end), part)
            store_part(set_at(reaching, step.middle), part, right)


cdef inline void transpose(ivec* planes) noexcept nogil:
    """In each byte, trade bit i of plane j for bit j of plane i."""
    cdef int32_t[3] masks = [0x55555555, 0x33333333, 0x0F0F0F0F]
    cdef int level, plane, distance
    cdef ivec differing
    for level in range(3):
        distance = 1 << level
        for plane in range(EXIT_BITS):
            if not plane & distance:
                differing = planes[plane] >> distance ^ planes[plane + distance]
                differing &= int_splat(masks[level])
                planes[plane + distance] ^= differing
                planes[plane] ^= differing << distance


cdef inline void number_exits(
    const RowSet* reaching, Py_ssize_t n_steps, uint8_t* codes
) noexcept nogil:
    """Write each row's exit in Gray's code, in which one bit flips from each exit to the next."""
    cdef ivec planes[EXIT_BITS]
    cdef ivec plane
    cdef Py_ssize_t number
    cdef int part, bit
    for part in range(SET_VECTORS):
        for bit in range(EXIT_BITS):
            plane = int_splat(0)
            number = 1 << bit
            while number <= n_steps:
                plane ^= load_part(reaching + number, part)
                number += 2 << bit
            planes[bit] = plane
        transpose(planes)
        for bit in range(EXIT_BITS):
            store_part(<RowSet*>codes + bit, part, planes[bit])


cdef inline void find_exits(
    const Crowns* crowns, Py_ssize_t tree, RowSet* beyond, bint has_missing, uint8_t* codes
) noexcept nogil:
    cdef const Step* steps = crowns.steps + crowns.step_starts[tree]
    cdef Py_ssize_t n_steps = crowns.step_starts[tree + 1] - crowns.step_starts[tree]
    cdef RowSet* reaching = beyond + crowns.key_starts[crowns.n_features] + 1
    if has_missing:
        pass_splits(steps, n_steps, beyond, True, reaching)
    else:
        pass_splits(steps, n_steps, beyond, False, reaching)
    number_exits(reaching, n_steps, codes)
