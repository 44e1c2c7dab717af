"""The training data as ranks, and how a node reads its part of a feature.

A feature's *uniques* are its distinct values in rising order, with NaN first if it has any.
A cell's *code* is the index of its value among them, stored in one to four bytes.
A feature of many uniques also has *coarse codes*: the highest eight bits of its codes, in a byte
that serves as a bin. A code of one byte is its own coarse code.

Random cuts need no ranks. For them a feature may stay *raw*: its codes are its values' float32 keys
(see floats.pxd), and a missing value's is the lowest.
A large table keeps no long lists of uniques, and looks thresholds up in X.
"""
from libc.stdint cimport int32_t, int64_t, int8_t, uint16_t, uint32_t, uint8_t

from ..base.floats cimport float_key, key_float
from ..base.lanes cimport (
    INT_LANES, bit_length, int_gather, int_if_greater, int_lane_numbers, int_largest, int_max,
    int_min, int_smallest, int_splat, int_store, ivec, specialised, word_at,
)
from ..base.network cimport Keys


cdef enum:
    MIN_ROWS_FOR_LITERAL_SIZE = 64  # a loop of its own for each size of code then repays a branch
    NO_COARSE_CODES = 0xFFFF
    RAW_MISSING = -0x7FC00000  # the key of a NaN


cdef struct Coding:
    int32_t n_uniques
    uint8_t code_size
    uint8_t is_raw
    uint8_t has_missing
    uint8_t is_precise  # uniques are float64, since float32 would lose information
    uint8_t is_sparse  # codes are per stored cell, and end with one more: that of the zeros
    uint8_t has_no_uniques
    uint8_t has_coarse_codes  # they follow the codes


cdef struct Column:
    # A feature as the ranker stores it, with byte offsets into the table's store.
    int64_t codes_at
    int64_t uniques_at
    Coding coding


cdef struct Feature:
    const uint8_t* codes  # padded for a load of eight bytes
    const uint8_t* coarse_codes
    const void* uniques
    Coding coding
    int32_t n_categories  # -1 for numbers
    int8_t direction  # of its monotonic constraint
    uint8_t coarse_shift
    uint16_t n_coarse  # values that its coarse codes take, if it is plain and has them
    uint8_t is_plain  # its codes are its only order, and it has no constraint


cdef struct RawCells:
    # X itself. Strides are in bytes.
    const char* cells
    bint is_float32
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    const int32_t* row_order  # the row of X that each stored row is, or NULL


cdef struct Table:
    Feature* features
    Py_ssize_t n_rows
    Py_ssize_t n_features
    RawCells source
    # Sparse tables only.
    const int64_t* column_starts
    const int32_t* cell_rows
    const int64_t* row_starts
    const int32_t* cell_columns


cdef inline bint is_ordered(const Feature* feature) noexcept nogil:
    """Tell whether its orders follow from its codes, whatever the targets."""
    return feature.is_plain or feature.n_categories < 0


cdef inline int32_t missing_code(Coding coding) noexcept nogil:
    """Return the code of missing values, if there are any."""
    return RAW_MISSING if coding.is_raw else 0


cdef inline int coarse_shift_of(int32_t n_uniques) noexcept nogil:
    return max(bit_length(n_uniques - 1) - 8, 0)


cdef inline uint32_t code_mask(size_t code_size) noexcept nogil:
    return 0xFFFFFFFFU >> (32 - 8 * code_size)


cdef inline int32_t code_at(const uint8_t* codes, size_t code_size, size_t cell) noexcept nogil:
    # One little-endian load serves every size.
    return word_at(codes + cell * code_size) & code_mask(code_size)


cdef inline double unique_at(const Feature* feature, int32_t code) noexcept nogil:
    if feature.coding.is_raw:
        return key_float(code)
    if feature.coding.is_precise:
        return (<const double*>feature.uniques)[code]
    return (<const float*>feature.uniques)[code]


cdef inline double unique_in_row(const Table* table, Py_ssize_t column, int32_t row) noexcept nogil:
    cdef RawCells X = table.source
    cdef const char* cell = (
        X.cells + (X.row_order[row] if X.row_order else row) * X.row_stride
        + column * X.column_stride
    )
    cdef double value = (<const float*>cell)[0] if X.is_float32 else (<const double*>cell)[0]
    return value if table.features[column].coding.is_precise else <float>value


cdef inline int32_t last_code_up_to(
    const Feature* feature, int32_t low, int32_t high, double fraction, double value
) noexcept nogil:
    """Return the last code in [low, high] whose value is at most `value`; `low` is one such."""
    if feature.coding.is_raw:  # its thresholds are drawn as float32
        return float_key(<float>value)
    # Values are often evenly spaced, and then the value's `fraction` of their range tells.
    cdef int32_t guess = <int32_t>(low + fraction * (high - low))
    if guess < high and unique_at(feature, guess) <= value < unique_at(feature, guess + 1):
        return guess
    cdef int32_t n = high - low + 1, half
    while n > 1:
        half = n // 2
        low += half * (unique_at(feature, low + half) <= value)
        n -= half
    return low


cdef inline specialised gather(
    const uint8_t* codes, size_t code_size, const int32_t* rows, Keys* keys
) noexcept nogil:
    cdef ivec key, mask = int_splat(code_mask(code_size))
    cdef ivec first = int_splat(code_at(codes, code_size, rows[0])), low = first, high = first
    cdef int32_t* out = keys.values
    cdef Py_ssize_t at = 0, n = keys.n
    while True:
        key = int_gather(codes, code_size, rows + at) & mask
        key = int_if_greater(int_splat(n - at), int_lane_numbers(), key, first)
        int_store(out + at, key)
        low = int_min(low, key)
        high = int_max(high, key)
        at += INT_LANES
        if at >= n:
            break
    keys.low = int_smallest(low)
    keys.high = int_largest(high)


cdef inline void read_dense(const Feature* feature, const int32_t* rows, Keys* keys) noexcept nogil:
    """Read the codes of `keys.n` rows, and find their range."""
    cdef size_t code_size = feature.coding.code_size
    if keys.n >= MIN_ROWS_FOR_LITERAL_SIZE and code_size == 1:
        gather(feature.codes, 1, rows, keys)
    elif keys.n >= MIN_ROWS_FOR_LITERAL_SIZE and code_size == 2:
        gather(feature.codes, 2, rows, keys)
    else:
        gather(feature.codes, code_size, rows, keys)
