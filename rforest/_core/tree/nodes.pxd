"""A tree's nodes: plain, as they are grown and exported, and packed, as they are walked.

Siblings are adjacent and follow their parent. A packed node is a key and a link, of 32 bits each
if the tree allows that and of 64 if not (see docs/model-format.md):

    link = offset to the left child | missing goes right | feature | kind

Keys are unsigned and sort as the values do. A row steps to `offset + (its key > the node's key)`.
A leaf has offset 0 and a key that no row exceeds, so a row that reaches it stays there. The rest of
that key numbers the leaf.

A split on categories looks the row's *level* up in the tree's pool of words. Levels count from 1.
Level 0 stands for a missing value, and for any level that the tree does not know.
"""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from ..base.floats cimport double_key, float_key, key_double, key_float


cdef enum Kind:
    FLOAT32_CUT = 0  # compares the value cast to float32
    CATEGORY_BITS = 1  # the set of categories is a length, and that many words of bits
    CATEGORY_LIST = 2  # the set is a length, and that many ascending categories
    FLOAT64_CUT = 3  # plain nodes only; packed, it is a numeric node of a wide tree
    CATEGORY_ORDER = 4  # the table is a length, and that many ranks; a rank above the cut goes right


cdef enum:
    KIND_BITS = 2
    KIND_MASK = 3
    PACKED_ORDER = 3  # CATEGORY_ORDER, in a link
    # An ordered split's threshold is `where its table starts << CUT_BITS | its cut`. Its key has
    # the cut in the lower half, and the start, in units of TABLE_ALIGNMENT, in the upper.
    CUT_BITS = 24
    TABLE_ALIGNMENT = 16


cdef struct Branch:
    double threshold  # for categories, where the set starts in the tree's pool
    int32_t feature
    int32_t left  # 0 in a leaf
    uint8_t kind
    uint8_t missing_right


ctypedef fused word:
    uint32_t
    uint64_t


cdef inline int feature_bits(Py_ssize_t n_features) noexcept nogil:
    cdef int n_bits = 0
    while (n_features - 1) >> n_bits:
        n_bits += 1
    return n_bits


# A `_size` argument is never read: its type picks the width.


cdef inline word zero_key(const word* _size) noexcept nogil:
    return <word>1 << (8 * sizeof(word) - 1)


cdef inline word key_for(double value, const word* size) noexcept nogil:
    if word is uint32_t:
        return <word>float_key(<float>value) ^ zero_key(size)
    else:
        return <word>double_key(value) ^ zero_key(size)


cdef inline double value_for(word key) noexcept nogil:
    if word is uint32_t:
        return key_float(key ^ zero_key(&key))
    else:
        return key_double(key ^ zero_key(&key))


cdef inline word infinite_key(const word* _size) noexcept nogil:
    """Return the key of infinity, which is also that of leaf 0."""
    if word is uint32_t:
        return 0xFF800000U
    else:
        return 0xFFF0000000000000ULL


cdef inline size_t feature_of(uint64_t link, int n_feature_bits) noexcept nogil:
    return link >> KIND_BITS & ((1ULL << n_feature_bits) - 1)


cdef inline size_t offset_of(uint64_t link, int n_feature_bits) noexcept nogil:
    return link >> (KIND_BITS + n_feature_bits + 1)


cdef inline bint in_list(const uint32_t* category_set, uint32_t category) noexcept nogil:
    cdef const uint32_t* at = category_set + 1
    cdef uint32_t half, n = category_set[0]
    while n > 1:
        half = n // 2
        at += half * (at[half] <= category)
        n -= half
    return at[0] == category


cdef inline uint32_t entry_for(const uint32_t* table, uint32_t index) noexcept nogil:
    """Return an entry of a table that starts with its length, or the first if it is too short."""
    return table[1 + (index if index < table[0] else 0)]


cdef inline bint in_bits(const uint32_t* category_set, uint32_t level) noexcept nogil:
    return entry_for(category_set, level // 32) >> (level % 32) & (level // 32 < category_set[0])


cdef inline size_t table_start(word key) noexcept nogil:
    return (key >> (4 * sizeof(word))) * TABLE_ALIGNMENT


cdef inline uint32_t cut_of(word key) noexcept nogil:
    return key & ((<word>1 << (4 * sizeof(word))) - 1)


cdef inline bint splits_levels(const Branch* branch) noexcept nogil:
    return branch.kind != FLOAT32_CUT and branch.kind != FLOAT64_CUT


cdef inline bint level_goes_right(
    const Branch* branch, const uint32_t* pool, uint32_t level
) noexcept nogil:
    """Tell where any kind of split on categories sends a level."""
    cdef uint64_t place = <uint64_t>branch.threshold
    if branch.kind == CATEGORY_ORDER:
        return entry_for(pool + (place >> CUT_BITS), level) > place % (1 << CUT_BITS)
    if branch.kind == CATEGORY_LIST:
        return in_list(pool + place, level) != branch.missing_right
    return in_bits(pool + place, level) != branch.missing_right
