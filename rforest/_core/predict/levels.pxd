"""Splits on categories, with a row in each lane: `level_passes` of tree/nodes.pxd for vectors."""
from libc.stdint cimport UINT16_MAX, int32_t, uint32_t

from ..base.lanes cimport (
    INT_LANES, greater_bits, int_blend, int_gather, int_load, int_splat, int_store, ivec,
    lowest_bit, minus_one_if_equal, minus_one_if_less, sign_bits, specialised,
)
from ..tree.nodes cimport CATEGORY_LIST, KIND_MASK, PACKED_ORDER, TABLE_ALIGNMENT, in_list
from .lookups cimport gather_pairs


cdef inline specialised search_lists(
    unsigned int chosen, ivec starts, ivec levels, const uint32_t* pool, ivec* listed
) noexcept nogil:
    cdef int32_t words[3][INT_LANES]
    cdef int lane
    int_store(words[0], starts)
    int_store(words[1], levels)
    int_store(words[2], listed[0])
    while chosen:
        lane = lowest_bit(chosen)
        words[2][lane] = in_list(pool + <uint32_t>words[0][lane], words[1][lane])
        chosen &= chosen - 1
    listed[0] = int_load(words[2])


cdef inline specialised decide_levels(
    ivec operands, ivec links, ivec levels, int offset_shift, const uint32_t* pool, ivec* right
) noexcept nogil:
    """In the lanes whose node splits categories, set `right` to -1 or 0."""
    cdef int32_t places[INT_LANES]
    cdef ivec zero = int_splat(0), half = int_splat(UINT16_MAX), lengths, entries
    cdef ivec kinds = links & int_splat(KIND_MASK), is_set = minus_one_if_less(zero, kinds)
    cdef ivec is_order = minus_one_if_equal(kinds, int_splat(PACKED_ORDER))
    cdef ivec table_starts = (operands >> 16 & half) * int_splat(TABLE_ALIGNMENT)
    cdef ivec starts = int_blend(is_order, table_starts, operands) & is_set
    int_store(places, starts)
    gather_pairs(pool, 1, places, &lengths, &entries)
    cdef ivec index = int_blend(is_order, levels, levels >> 5) & is_set
    cdef ivec is_known = minus_one_if_less(index, lengths)
    if greater_bits(index, zero):  # never, in a forest whose sets are all one word
        int_store(places, starts + (index & is_known))
        entries = int_gather(pool + 1, sizeof(uint32_t), places)
    cdef ivec listed = entries >> (levels & int_splat(31)) & is_known
    cdef unsigned int lists = sign_bits(minus_one_if_equal(kinds, int_splat(CATEGORY_LIST)))
    if lists:
        search_lists(lists, starts, levels, pool, &listed)
    cdef ivec by_set = -((listed ^ links >> (offset_shift - 1)) & int_splat(1))
    cdef ivec by_order = minus_one_if_less(operands & half, entries)
    right[0] = int_blend(is_set, int_blend(is_order, by_order, by_set), right[0])
