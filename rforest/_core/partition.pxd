"""Carry out the best cut: part the node's rows, and describe the split for prediction."""
from libc.float cimport FLT_MAX
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memcpy, memset

from .categories cimport Categories
from .cuts cimport Best
from .floats cimport round_down
from .lanes cimport (
    INT_LANES, int_largest, int_load, int_max, int_min, int_splat, int_store, ivec,
    minus_one_if_less, part_four,
)
from .nodes cimport CATEGORY_BITS, CATEGORY_LIST, FLOAT32_CUT, FLOAT64_CUT, Branch
from .runtime cimport Buffer, extend
from .sorting cimport item_of, key_of, sort_items
from .table cimport Table, level_at


cdef struct Neighbours:
    # The node's values on either side of the cut. NaN above it: only missing values go right.
    double low
    double high


cdef inline Py_ssize_t part_rows(
    int32_t* rows, Py_ssize_t n, const int32_t* keys, int32_t cut, int32_t* spare
) noexcept nogil:
    """Move the rows with keys up to `cut` to the front, stably. Return their number."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t row
    for i in range(n // 4):
        n_left += part_four(rows + 4 * i, keys + 4 * i, cut, rows + n_left, spare + 4 * i - n_left)
    for i in range(n // 4 * 4, n):
        row = rows[i]
        rows[n_left] = row
        spare[i - n_left] = row
        n_left += keys[i] <= cut
    memcpy(rows + n_left, spare, (n - n_left) * sizeof(int32_t))
    return n_left


cdef inline Neighbours find_neighbours(
    const Table* table, const Best* best, int32_t* keys, Py_ssize_t n
) noexcept nogil:
    """The keys are codes, or INT32_MAX for missing values that go right."""
    cdef ivec key, is_right, highest = int_splat(0), lowest = int_splat(INT32_MAX)
    cdef Py_ssize_t i
    int_store(keys + n, highest)
    for i in range((n + INT_LANES - 1) // INT_LANES):
        key = int_load(keys + i * INT_LANES)
        is_right = minus_one_if_less(int_splat(best.cut), key)
        highest = int_max(highest, key & ~is_right)
        lowest = int_min(lowest, key | ~is_right & int_splat(INT32_MAX))
    cdef int32_t above = -int_largest(-lowest), feature = best.proposal.feature
    return Neighbours(
        level_at(table, feature, int_largest(highest)),
        NAN if above == INT32_MAX else level_at(table, feature, above),
    )


cdef inline void set_threshold(
    Branch* branch, Neighbours neighbours, const Best* best, bint at_random
) noexcept nogil:
    """Cut halfway between the two neighbours, or where chance fell."""
    cdef double low = neighbours.low, high = neighbours.high
    cdef double between = best.proposal.threshold
    branch.kind = FLOAT32_CUT
    if high != high:
        branch.threshold = <float>between if at_random else FLT_MAX
    elif <float>low == <float>high:
        branch.kind = FLOAT64_CUT
        between = between if at_random else (low + high) / 2
        branch.threshold = between if between < high else low
    else:
        low = <float>low
        high = <float>high
        if not (at_random and low <= between < high):
            between = (low + high) / 2
        branch.threshold = round_down(between)


cdef inline int set_categories(
    Branch* branch, const Table* table, Categories* categories, int32_t cut, Buffer* pool
) except -1 nogil:
    """List the categories that part from the missing values; all others follow those.

    A set numbers categories from 1, which leaves 0 for a missing value.
    """
    cdef Py_ssize_t i, n = 0, n_words = table.n_categories[branch.feature] // 32 + 1
    cdef uint32_t category
    for i in range(categories.n):
        if (categories.keys[i] > cut) != branch.missing_right:
            category = <uint32_t>level_at(table, branch.feature, categories.codes[i]) + 1
            categories.items[n] = item_of(category, 0)
            n += 1
    branch.kind = CATEGORY_BITS if n_words <= max(8, 2 * n) else CATEGORY_LIST
    branch.threshold = pool.size
    cdef Py_ssize_t length = n_words if branch.kind == CATEGORY_BITS else n
    cdef uint32_t* words = <uint32_t*>extend(pool, 1 + length, sizeof(uint32_t)) + 1
    (words - 1)[0] = length
    if branch.kind == CATEGORY_BITS:
        memset(words, 0, length * sizeof(uint32_t))
        for i in range(n):
            category = key_of(categories.items[i])
            words[category // 32] |= 1U << (category % 32)
    else:
        sort_items(categories.items, categories.spare_items, n)
        for i in range(n):
            words[i] = key_of(categories.items[i])
    return 0
