"""Describe a split for prediction: by a threshold, or by a set of categories."""
from libc.float cimport FLT_MAX
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from ..base.floats cimport round_down
from ..base.network cimport Keys
from ..base.runtime cimport Buffer, extend
from ..base.sorting cimport item_of, key_of, sort_items
from ..data.table cimport Feature, Table, read_dense, unique_at, unique_in_row
from ..tree.nodes cimport CATEGORY_BITS, CATEGORY_LIST, FLOAT32_THRESHOLD, FLOAT64_THRESHOLD, Branch
from ..tree.structure cimport ONLY_MISSING, Split
from .categories cimport Categories, number_categories
from .orders cimport Reader


cdef enum:
    MAX_WORDS_ALWAYS_AS_BITS = 8


cdef struct Neighbours:
    # The uniques on either side of a cut; NaN for missing values.
    double low
    double high


cdef inline double value_beside(const Table* table, int32_t feature, int32_t side) noexcept nogil:
    if side == ONLY_MISSING:
        return NAN
    if table.features[feature].coding.has_no_uniques:
        return unique_in_row(table, feature, side)
    return unique_at(table.features + feature, side)


cdef inline Neighbours values_around(
    const Table* table, const Feature* feature, const Split* split
) noexcept nogil:
    if feature.is_plain and not feature.coding.has_no_uniques:
        return Neighbours(unique_at(feature, split.gap.below), unique_at(feature, split.gap.above))
    return Neighbours(
        value_beside(table, split.feature, split.gap.below),
        value_beside(table, split.feature, split.gap.above),
    )


cdef inline void set_threshold(Split* split, Neighbours neighbours, bint at_random) noexcept nogil:
    """Cut halfway between the two neighbours, or near where chance put `threshold`."""
    cdef double low = neighbours.low, high = neighbours.high, between = split.threshold
    split.kind = FLOAT32_THRESHOLD
    if high != high:
        split.threshold = <float>between if at_random else FLT_MAX
    elif <float>low == <float>high:
        split.kind = FLOAT64_THRESHOLD
        between = between if at_random else (low + high) / 2
        split.threshold = between if between < high else low
    else:
        low = <float>low
        high = <float>high
        if not (at_random and low <= between < high):
            between = (low + high) / 2
        split.threshold = round_down(between)


cdef inline int set_categories(
    Branch* branch, Reader* reader, const int32_t* rows, Py_ssize_t n_rows, Buffer* pool
) except -1 nogil:
    """List the categories of the rows that part from the missing values; all others follow those.

    A set numbers categories from 1, which leaves 0 for a missing value.
    """
    cdef const Feature* feature = reader.table.features + branch.feature
    cdef Categories* categories = &reader.categories
    cdef Keys codes = Keys(reader.keys, n_rows, 0, 0)
    read_dense(feature, rows, &codes)
    number_categories(categories, codes)
    cdef Py_ssize_t i, n = categories.n, n_words = feature.n_categories // 32 + 1
    cdef uint32_t category
    for i in range(n):
        categories.items[i] = item_of(<int32_t>unique_at(feature, categories.codes[i]) + 1, 0)
    cdef bint as_bits = n_words <= max(<Py_ssize_t>MAX_WORDS_ALWAYS_AS_BITS, 2 * n)
    branch.kind = CATEGORY_BITS if as_bits else CATEGORY_LIST
    branch.threshold = pool.size
    cdef Py_ssize_t length = n_words if as_bits else n
    cdef uint32_t* words = <uint32_t*>extend(pool, 1 + length, sizeof(uint32_t)) + 1
    (words - 1)[0] = length
    if as_bits:
        memset(words, 0, length * sizeof(uint32_t))
        for i in range(n):
            category = key_of(categories.items[i])
            words[category // 32] |= 1U << (category % 32)
    else:
        sort_items(categories.items, categories.spare_items, n)
        for i in range(n):
            words[i] = key_of(categories.items[i])
    return 0
