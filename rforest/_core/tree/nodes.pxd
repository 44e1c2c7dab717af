"""A tree's nodes: plain, as they are grown and exported, and packed, as they are walked.

Siblings are adjacent and follow their parent. A packed node is an *operand* and a *link*, of 32
bits each if the tree allows that and of 64 if not (see docs/model-format.md):

    link = offset to the left child | missing goes right | feature | kind

The operand of a split on numbers is its threshold's key: unsigned, and sorting as the values do. A
row steps to `offset + (its key > the operand)`. A leaf has offset 0 and an operand that no key
exceeds, so a row that reaches it stays there. The rest of that operand numbers the leaf.

A split on categories looks the row's *level* up in the tree's pool of words. Levels count from 1.
Level 0 stands for a missing value, and for any level that the tree does not know.
"""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from ..base.floats cimport double_key, float_key, key_double, key_float


cdef enum Kind:
    FLOAT32_THRESHOLD = 0  # compares the value cast to float32
    CATEGORY_BITS = 1  # the set of categories is a length, and that many words of bits
    CATEGORY_LIST = 2  # the set is a length, and that many ascending categories
    FLOAT64_THRESHOLD = 3  # plain nodes only; packed, it is a numeric node of a wide tree
    CATEGORY_ORDER = 4  # a length, and that many ranks; those up to a last rank go left


cdef enum:
    KIND_BITS = 2
    KIND_MASK = 3
    PACKED_ORDER = 3  # CATEGORY_ORDER, in a link
    # An ordered split's threshold is `where its table starts << RANK_BITS | the last left rank`.
    # Its operand has that rank in the lower half, and the start over TABLE_ALIGNMENT in the upper.
    RANK_BITS = 24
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
    """Return the key of infinity, which is also the operand of leaf 0."""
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


cdef inline size_t table_start(word operand) noexcept nogil:
    return (operand >> (4 * sizeof(word))) * TABLE_ALIGNMENT


cdef inline uint32_t last_left_rank(word operand) noexcept nogil:
    return operand & ((<word>1 << (4 * sizeof(word))) - 1)


cdef inline int level_passes(
    word operand, uint64_t link, uint32_t level, int offset_shift, const uint32_t* pool
) noexcept nogil:
    """Return 1 if a packed split on categories sends a level right. Only lists take a branch.

    A table of ranks and a set of bits are both read, and masks pick the answer that applies.
    """
    cdef uint32_t missing_right = link >> (offset_shift - 1) & 1
    if link & KIND_MASK == CATEGORY_LIST:
        return in_list(pool + operand, level) ^ missing_right
    cdef uint32_t is_order = link >> 1 & 1
    cdef size_t if_order = -<size_t>is_order
    cdef const uint32_t* table = pool + (table_start(operand) & if_order | operand & ~if_order)
    cdef uint32_t index = level >> (5 & ~if_order), is_known = index < table[0]
    cdef uint32_t entry = table[1 + (index & -is_known)]
    cdef uint32_t by_bit = entry >> (level % 32) & is_known ^ missing_right
    return <uint32_t>(entry > last_left_rank(operand)) & is_order | by_bit & ~is_order


cdef inline bint goes_right_by_number(const word* node, word key) noexcept nogil:
    return key > node[0]


cdef inline bint splits_levels(const Branch* branch) noexcept nogil:
    return branch.kind != FLOAT32_THRESHOLD and branch.kind != FLOAT64_THRESHOLD


cdef inline uint64_t packed_kind(const Branch* branch) noexcept nogil:
    return <int>PACKED_ORDER if branch.kind == CATEGORY_ORDER else branch.kind


cdef inline word category_operand(const Branch* branch, const word* _size) noexcept nogil:
    cdef uint64_t place = <uint64_t>branch.threshold
    if branch.kind != CATEGORY_ORDER:
        return place
    return (place >> RANK_BITS) // TABLE_ALIGNMENT << 4 * sizeof(word) | place % (1 << RANK_BITS)


cdef inline bint level_goes_right(
    const Branch* branch, const uint32_t* pool, uint32_t level
) noexcept nogil:
    """Tell where any kind of split on categories sends a level."""
    cdef uint64_t link = branch.missing_right << KIND_BITS | packed_kind(branch)
    cdef uint64_t operand = category_operand(branch, <uint64_t*>NULL)
    return level_passes(operand, link, level, KIND_BITS + 1, pool)
