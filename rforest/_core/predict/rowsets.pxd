"""Send a strip of 512 rows through the trunks of all trees at once, as sets of bits.

A tree's *trunk* is its root and the other splits that many rows pass. Its *exits*, numbered from
left to right, are the leaves and the lesser splits just below. A split costs a few operations on
sets, where a walk costs a step for each row.

A cell's *rank* is the number of its feature's keys, in all trunks, that it exceeds. For each strip,
the ranks make a range-encoded bitmap index: for the high digit and for the low digit of a rank, the
set of rows in which it is at least 0, at least 1, and so on. The rows whose rank is at least (h, l)
are then `high[h] & (high[h + 1] | low[l])`.
"""
from libc.stdint cimport INT32_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from ..base.floats cimport INFINITE_FLOAT_KEY
from ..base.lanes cimport (
    INT_LANES, int_blend, int_gather, int_load, int_permute, int_splat, int_store, ivec, lowest_bit,
    minus_one_if_less, specialised, wrapping_shift,
)
from ..base.runtime cimport expect
from .cells cimport Cells, signed_keys, sizes_of
from .lookups cimport MAX_PERMUTED


cdef enum:
    STRIP = 512
    SET_WORDS = STRIP // 32
    SET_VECTORS = SET_WORDS // INT_LANES
    EXIT_BITS = 8
    N_CODES = 1 << EXIT_BITS
    MAX_SPLITS = N_CODES - 1
    GROUP_BITS = 3
    EXIT_GROUP = 1 << GROUP_BITS  # of exits that are numbered together
    N_WORKING_SETS = N_CODES + EXIT_GROUP
    MAX_RANK_BITS = 24


cdef struct RowSet:
    # Bit b of byte i stands for row `64 * b + i`. So `transpose` leaves a byte for each row.
    int32_t words[SET_WORDS]


cdef struct TrunkSplit:
    # Sets are named by their offsets in bytes: two of the index, and three of the exits.
    uint32_t high
    uint32_t low
    uint16_t first  # the exits on the left are from `first` to `middle`, and the rest on the right
    uint16_t middle
    uint16_t end
    uint16_t missing_right


cdef struct TrunkFeature:
    int32_t number
    int32_t low_bits  # of a rank
    int32_t high_bits
    int32_t first_key  # of a binary search tree, whose layer d starts 2^d keys further on
    int32_t first_set  # the low digit's sets, then the high digit's, then an empty one


cdef struct Trunks:
    const TrunkSplit* splits  # tree by tree, breadth first
    const int64_t* split_starts
    const int32_t* exits  # per tree and Gray code: a leaf's number, or the complement of a node's
    const TrunkFeature* features
    Py_ssize_t n_features
    const int32_t* keys  # signed
    Py_ssize_t n_sets
    bint has_low_digits  # in any feature


cdef inline int32_t gray_code(int32_t number) noexcept nogil:
    return number ^ number >> 1


cdef inline RowSet* set_at(const RowSet* sets, size_t n_bytes) noexcept nogil:
    return <RowSet*>(<const char*>sets + n_bytes)


cdef inline ivec load_vector(const RowSet* rows, int v) noexcept nogil:
    return int_load(rows.words + v * INT_LANES)


cdef inline void store_vector(RowSet* rows, int v, ivec bits) noexcept nogil:
    int_store(rows.words + v * INT_LANES, bits)


# Making the index


cdef struct StripColumn:
    # One feature of a strip. Its rows come in *layers*, with a row for each word of a set.
    int32_t places[STRIP]  # of the rows, among the cells
    int32_t keys[STRIP]
    int32_t ranks[STRIP]  # their leading bits, as far as the search has come
    RowSet rank_bits[MAX_RANK_BITS]  # lowest first
    RowSet missing
    int n_layers
    int32_t flags[32]  # each layer's bit in the words


cdef inline void place_rows(
    const Cells* cells, Py_ssize_t first_row, StripColumn* column
) noexcept nogil:
    """Each 64 rows fill one bit of all bytes, which takes four layers. The last row pads them."""
    cdef int32_t layer, i, row, last = cells.n_rows - 1
    column.n_layers = (min(last - first_row, STRIP - 1) // 64 + 1) * 4
    for layer in range(column.n_layers):
        column.flags[layer] = 1U << (layer % 4 * 8 + layer // 4)
        row = first_row + layer // 4 * 64 + layer % 4
        for i in range(SET_WORDS):
            column.places[layer * SET_WORDS + i] = min(row + 4 * i, last) * cells.row_step


cdef inline specialised read_column(
    const float* values, bint has_missing, StripColumn* column
) noexcept nogil:
    """Read the keys, with missing values below all others."""
    cdef ivec cells, keys, is_missing, missing
    cdef int v, layer, at, n_layers = column.n_layers
    for v in range(SET_VECTORS):
        missing = int_splat(0)
        for layer in range(n_layers):
            at = layer * SET_WORDS + v * INT_LANES
            cells = int_gather(values, sizeof(float), column.places + at)
            keys = signed_keys(cells)
            if has_missing:
                is_missing = minus_one_if_less(int_splat(INFINITE_FLOAT_KEY), sizes_of(cells))
                missing |= is_missing & int_splat(column.flags[layer])
                keys = int_blend(is_missing, int_splat(INT32_MIN), keys)
            int_store(column.keys + at, keys)
        store_vector(&column.missing, v, missing)


cdef inline specialised search_pivots(
    const int32_t* pivots, int size, StripColumn* column, RowSet* exceeding
) noexcept nogil:
    """Take one step of the binary search, which finds the next bit of the ranks."""
    cdef ivec found, exceeds, ranks
    cdef ivec bits[SET_VECTORS]
    cdef size_t v, layer, at, n_layers = column.n_layers
    for v in range(SET_VECTORS):
        bits[v] = int_splat(0)
    for layer in range(n_layers):
        for v in range(SET_VECTORS):
            at = layer * SET_WORDS + v * INT_LANES
            if size == 1:
                ranks, found = int_splat(0), int_splat(pivots[0])
            elif size <= MAX_PERMUTED:
                ranks = int_load(column.ranks + at)
                found = int_permute(pivots, size, ranks)
            else:
                ranks = int_load(column.ranks + at)
                found = int_gather(pivots, sizeof(int32_t), column.ranks + at)
            exceeds = minus_one_if_less(found, int_load(column.keys + at))
            int_store(column.ranks + at, ranks + ranks - exceeds)
            bits[v] |= exceeds & int_splat(column.flags[layer])
    for v in range(SET_VECTORS):
        store_vector(exceeding, v, bits[v])


cdef inline void find_ranks(const int32_t* keys, int n_bits, StripColumn* column) noexcept nogil:
    """With a literal size, a few pivots stay in registers."""
    cdef RowSet* exceeding
    cdef int depth, size
    for depth in range(n_bits):
        size, exceeding = 1 << depth, column.rank_bits + n_bits - 1 - depth
        if size == 1:
            search_pivots(keys + size, 1, column, exceeding)
        elif size <= 8:
            search_pivots(keys + size, 8, column, exceeding)
        elif size <= MAX_PERMUTED:
            search_pivots(keys + size, size, column, exceeding)
        else:
            search_pivots(keys + size, 1 << MAX_RANK_BITS, column, exceeding)


cdef inline void encode_ranges(const RowSet* bits, int n_bits, RowSet* at_least) noexcept nogil:
    """From the rows that have each bit of a digit, find those where it is at least each value."""
    cdef int v, bit, value
    cdef ivec has_bit, rest
    for v in range(SET_VECTORS):
        store_vector(at_least, v, int_splat(-1))
        for bit in range(n_bits):
            has_bit = load_vector(bits + bit, v)
            for value in range(1 << bit):
                rest = load_vector(at_least + value, v)
                store_vector(at_least + value, v, has_bit | rest)
                store_vector(at_least + value + (1 << bit), v, has_bit & rest)


cdef inline void index_strip(
    const Trunks* trunks, const Cells* cells, Py_ssize_t first_row, StripColumn* column,
    RowSet* index,
) noexcept nogil:
    """If cells are missing, a second copy of the high digits' sets follows, which includes them."""
    cdef Py_ssize_t i, j
    cdef int n_bits, v
    cdef const float* values
    cdef TrunkFeature feature
    cdef RowSet* high
    place_rows(cells, first_row, column)
    for j in range(trunks.n_features):
        feature = trunks.features[j]
        n_bits = feature.low_bits + feature.high_bits
        expect(n_bits <= MAX_RANK_BITS, "a feature has too many thresholds")
        values = cells.values + <Py_ssize_t>feature.number * cells.column_step
        if cells.has_missing:
            read_column(values, True, column)
        else:
            read_column(values, False, column)
        find_ranks(trunks.keys + feature.first_key, n_bits, column)
        high = index + feature.first_set + (1 << feature.low_bits)
        encode_ranges(column.rank_bits, feature.low_bits, index + feature.first_set)
        encode_ranges(column.rank_bits + feature.low_bits, feature.high_bits, high)
        for i in range((1 << feature.high_bits) + 1 if cells.has_missing else 0):
            for v in range(SET_VECTORS):
                store_vector(
                    high + trunks.n_sets + i, v,
                    load_vector(high + i, v) | load_vector(&column.missing, v),
                )


# Passing the trunks


cdef inline specialised pass_splits(
    const TrunkSplit* splits, Py_ssize_t n_splits, const RowSet* index, size_t second_copy,
    bint has_low_digits, RowSet* reaching,
) noexcept nogil:
    """Make `reaching[e]` the rows that leave the trunk at exit e or a later one."""
    cdef const TrunkSplit* split
    cdef const RowSet* high
    cdef const RowSet* low
    cdef const RowSet* first
    cdef const RowSet* end
    cdef RowSet* middle
    cdef Py_ssize_t i
    cdef ivec right
    cdef int v
    memset(reaching, -1, sizeof(RowSet))
    memset(reaching + n_splits + 1, 0, EXIT_GROUP * sizeof(RowSet))
    for i in range(n_splits):
        split = splits + i
        high = set_at(index, split.high) + split.missing_right * second_copy
        low, first = set_at(index, split.low), set_at(reaching, split.first)
        middle, end = set_at(reaching, split.middle), set_at(reaching, split.end)
        for v in range(SET_VECTORS):
            right = load_vector(high, v)
            if has_low_digits:
                right &= load_vector(high + 1, v) | load_vector(low, v)
            store_vector(middle, v, right & load_vector(first, v) | load_vector(end, v))


cdef inline void transpose(ivec* planes) noexcept nogil:
    """In each byte, trade bit i of plane j for bit j of plane i."""
    cdef int32_t[3] masks = [0x55555555, 0x33333333, 0x0F0F0F0F]
    cdef int layer, plane, distance
    cdef ivec differing
    for layer in range(3):
        distance = 1 << layer
        for plane in range(EXIT_BITS):
            if not plane & distance:
                differing = planes[plane] >> distance ^ planes[plane + distance]
                differing &= int_splat(masks[layer])
                planes[plane + distance] ^= differing
                planes[plane] ^= wrapping_shift(differing, distance)


cdef inline void number_exits(
    const RowSet* reaching, Py_ssize_t n_splits, uint8_t* codes
) noexcept nogil:
    """Write each row's exit in Gray's code, in which one bit flips from each exit to the next."""
    cdef ivec planes[EXIT_BITS]
    cdef const RowSet* group
    cdef Py_ssize_t i, number
    cdef int v, bit
    for v in range(SET_VECTORS):
        for bit in range(EXIT_BITS):
            planes[bit] = int_splat(0)
        # The bit that flips is the lowest of the exit's number. Groups unroll the commonest three.
        for i in range(n_splits // EXIT_GROUP + 1):
            group = reaching + i * EXIT_GROUP
            for number in range(1, EXIT_GROUP):
                planes[lowest_bit(number)] ^= load_vector(group + number, v)
        for bit in range(GROUP_BITS, EXIT_BITS):
            number = 1 << bit
            while number <= n_splits:
                planes[bit] ^= load_vector(reaching + number, v)
                number += 2 << bit
        transpose(planes)
        for bit in range(EXIT_BITS):
            store_vector(<RowSet*>codes + bit, v, planes[bit])


cdef inline void find_codes(
    const Trunks* trunks, Py_ssize_t tree, const RowSet* index, bint has_missing, RowSet* reaching,
    uint8_t* codes,
) noexcept nogil:
    cdef const TrunkSplit* splits = trunks.splits + trunks.split_starts[tree]
    cdef Py_ssize_t n_splits = trunks.split_starts[tree + 1] - trunks.split_starts[tree]
    expect(0 <= n_splits <= MAX_SPLITS, "a trunk has too many splits")
    if has_missing:
        pass_splits(splits, n_splits, index, trunks.n_sets, True, reaching)
    elif trunks.has_low_digits:
        pass_splits(splits, n_splits, index, 0, True, reaching)
    else:
        pass_splits(splits, n_splits, index, 0, False, reaching)
    number_exits(reaching, n_splits, codes)
