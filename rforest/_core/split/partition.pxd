"""Carry out the best cut: part the node's rows, and describe the split for prediction."""
from libc.float cimport FLT_MAX
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memcpy, memset

from .categories cimport Categories
from ..base.floats cimport round_down
from ..base.lanes cimport (
    INT_LANES, int_largest, int_load, int_max, int_min, int_pick, int_splat, int_store, ivec,
    minus_one_if_less, minus_one_if_within, int_blend, sign_bits,
)
from ..tree.nodes cimport CATEGORY_BITS, CATEGORY_LIST, FLOAT32_CUT, FLOAT64_CUT, Branch
from ..base.picks cimport Picks
from ..base.runtime cimport Buffer, extend
from ..base.sorting cimport item_of, key_of, sort_items
from ..data.table cimport Table, level_at


cdef struct Gap:
    # The node's codes on either side of the cut. INT32_MAX above: only missing values go right.
    int32_t below
    int32_t above


cdef struct Neighbours:
    # The levels of a gap's codes; NaN for missing values.
    double low
    double high


cdef struct Parter:
    const Picks* picks
    int32_t* right_rows
    int32_t* right_tags


cdef inline void send_vector(
    const Picks* picks, size_t goes_right, const int32_t* source, int32_t* left, int32_t* right
) noexcept nogil:
    cdef ivec items = int_load(source)
    int_store(left, int_pick(items, picks.lanes[goes_right ^ (1 << INT_LANES) - 1]))
    int_store(right, int_pick(items, picks.lanes[goes_right]))


cdef inline Py_ssize_t part_rows(
    const Parter* parter, int32_t* rows, int32_t* tags, Py_ssize_t n, const int32_t* keys,
    int32_t cut, Gap* gap,
) noexcept nogil:
    """Move the rows with keys up to `cut` to the front, stably. Return their number.

    Tags, unless NULL, move along. What follows the rows goes right, and so stays where it is.
    """
    cdef ivec key, is_right, none = int_splat(INT32_MAX), below = ~none, above = none
    cdef Py_ssize_t at = 0, n_right = 0
    cdef size_t goes_right
    cdef const Picks* picks = parter.picks
    cdef int32_t* right_rows = parter.right_rows
    cdef int32_t* right_tags = parter.right_tags
    while at < n:
        key = int_load(keys + at)
        if at + INT_LANES >= n:
            key = int_blend(minus_one_if_within(at, n), key, none)
        is_right = minus_one_if_less(int_splat(cut), key)
        below = int_max(below, int_blend(is_right, ~none, key))
        above = int_min(above, int_blend(is_right, key, none))
        goes_right = sign_bits(is_right)
        send_vector(picks, goes_right, rows + at, rows + at - n_right, right_rows + n_right)
        if tags:
            send_vector(picks, goes_right, tags + at, tags + at - n_right, right_tags + n_right)
        n_right += picks.sizes[goes_right]
        at += INT_LANES
    if n > INT_LANES:  # a lone vector is in order already
        memcpy(rows + at - n_right, right_rows, n_right * sizeof(int32_t))
        if tags:
            memcpy(tags + at - n_right, right_tags, n_right * sizeof(int32_t))
    gap[0] = Gap(int_largest(below), ~int_largest(~above))
    return at - n_right


cdef inline Neighbours levels_around(const Table* table, int32_t feature, Gap gap) noexcept nogil:
    return Neighbours(
        level_at(table, feature, gap.below),
        NAN if gap.above == INT32_MAX else level_at(table, feature, gap.above),
    )


cdef inline void set_threshold(
    Branch* branch, Neighbours neighbours, bint at_random
) noexcept nogil:
    """Cut halfway between the two neighbours, or near where chance put `threshold`."""
    cdef double low = neighbours.low, high = neighbours.high, between = branch.threshold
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
