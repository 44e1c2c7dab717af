"""Turn columns of numbers into codes and levels (see table.pxd)."""
import numpy as np

from cpython.ref cimport PyObject
from libc.float cimport FLT_MAX
from libc.math cimport NAN, fabs, floor
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .floats cimport float_key, key_float
from .runtime cimport Pulse, beat, scratch
from .sorting cimport bit_length, index_of, item_of, key_of, sort_by_value, sort_items
from .table cimport Column

COLUMN = np.dtype([
    ("codes_at", "i8"), ("levels_at", "i8"), ("n_levels", "i4"),
    ("code_size", "u1"), ("has_missing", "u1"), ("is_precise", "u1"), ("unused", "u1"),
])

# Values closer than this share of the interquartile range count as rounding noise.
cdef double NOISE = 1e-6


cdef struct Ranking:
    const double* values
    Py_ssize_t n_values
    int64_t* items  # the values that are not NaN
    Py_ssize_t n_items
    int64_t* spare
    int32_t* codes
    bint fits_float32
    bint overflows
    uint64_t checksum


cdef void read_values(Ranking* ranking, const int32_t* rows, Py_ssize_t n_cells) noexcept nogil:
    """Make the items. The checksum ignores zeros, so dense and sparse data agree on it."""
    cdef Py_ssize_t i, n_items = 0
    cdef bint fits = True, overflows = False
    cdef uint64_t checksum = 0, mixed
    cdef double value
    cdef float rounded
    cdef int32_t key
    for i in range(ranking.n_values):
        value = ranking.values[i]
        rounded = <float>value
        key = float_key(rounded) if value == value else -1
        ranking.items[n_items] = item_of(key, i)
        n_items += value == value
        fits &= (rounded == value) | (value != value)
        overflows |= fabs(rounded) > FLT_MAX
        mixed = <uint32_t>key * 0x9E3779B97F4A7C15ULL
        checksum += (mixed ^ mixed >> 32) * <uint64_t>(2 * (rows[i] if i < n_cells else i) + 1)
    ranking.n_items = n_items
    ranking.fits_float32 = fits
    ranking.overflows = overflows
    ranking.checksum = checksum


cdef double distinct_quartile_range(const Ranking* ranking) noexcept nogil:
    """Return the interquartile range of the distinct float32 values."""
    cdef Py_ssize_t i, n = 1
    cdef int64_t* distinct = ranking.spare
    distinct[0] = ranking.items[0]
    for i in range(1, ranking.n_items):
        distinct[n] = ranking.items[i]
        n += key_of(ranking.items[i]) != key_of(ranking.items[i - 1])
    return <double>key_float(key_of(distinct[3 * n // 4])) - key_float(key_of(distinct[n // 4]))


cdef bint cast_loses_information(const Ranking* ranking) noexcept nogil:
    """Tell whether float32 merges distinct integers, or values further apart than noise."""
    if ranking.fits_float32:
        return False
    cdef double noise = NOISE * distinct_quartile_range(ranking)
    cdef double previous, value
    cdef Py_ssize_t i
    for i in range(1, ranking.n_items):
        if key_of(ranking.items[i]) == key_of(ranking.items[i - 1]):
            previous = ranking.values[index_of(ranking.items[i - 1])]
            value = ranking.values[index_of(ranking.items[i])]
            if value != previous and (
                fabs(value - previous) > noise
                or (floor(value) == value and floor(previous) == previous)
            ):
                return True
    return False


ctypedef fused level_t:
    float
    double


cdef int32_t assign_codes(Ranking* ranking, level_t* levels) noexcept nogil:
    """Write the levels and each value's code. Return the number of levels."""
    cdef Py_ssize_t i
    cdef int32_t last = -1
    cdef level_t value, previous = NAN
    if ranking.n_items < ranking.n_values:
        last = 0
        levels[0] = NAN
        for i in range(ranking.n_values):
            ranking.codes[i] = 0
    for i in range(ranking.n_items):
        if level_t is float:
            value = key_float(key_of(ranking.items[i]))
        else:
            value = ranking.values[index_of(ranking.items[i])]
        last += value != previous
        previous = value
        levels[last] = value
        ranking.codes[index_of(ranking.items[i])] = last
    return last + 1


cdef Py_ssize_t rank_column(
    Ranking* ranking, Column* column, uint8_t* store, Py_ssize_t used
) noexcept nogil:
    """Append a column's levels and codes to the store. Return the bytes now in use."""
    sort_items(ranking.items, ranking.spare, ranking.n_items)
    column.has_missing = ranking.n_items < ranking.n_values
    column.is_precise = cast_loses_information(ranking)
    column.levels_at = used
    if column.is_precise:
        sort_by_value(ranking.items, ranking.spare, ranking.n_items, ranking.values)
        column.n_levels = assign_codes(ranking, <double*>(store + used))
    else:
        column.n_levels = assign_codes(ranking, <float*>(store + used))
    column.codes_at = used + <Py_ssize_t>column.n_levels * (8 if column.is_precise else 4)
    column.code_size = max(1, (bit_length(column.n_levels - 1) + 7) // 8)

    cdef uint8_t* codes = store + column.codes_at
    cdef Py_ssize_t i, code_size = column.code_size
    for i in range(ranking.n_values):
        memcpy(codes + i * code_size, ranking.codes + i, sizeof(int32_t))
    # Leave room for the last code's four-byte load, and align the next column's levels.
    return (column.codes_at + ranking.n_values * code_size + 3 + 7) // 8 * 8


def rank_columns(
    const double[::1] values,
    const int64_t[::1] starts,
    const int32_t[::1] rows,
    Column[::1] columns,
    uint64_t[::1] checksums,
    on_pulse,
):
    """Rank the columns `values[starts[j]:starts[j + 1]]` and return their store.

    Sparse columns come with `rows`, and gain a last cell for their zeros.
    Raises OverflowError for a value beyond float32.
    """
    cdef bint sparse = rows is not None
    cdef Py_ssize_t j, n_cells, used = 0, n_columns = columns.shape[0]
    cdef Py_ssize_t longest = np.diff(starts).max() + 1
    cdef list memory = []
    cdef Pulse pulse = Pulse(<PyObject*>on_pulse, 0)
    cdef Ranking ranking
    ranking.items = <int64_t*>scratch(memory, longest, sizeof(int64_t))
    ranking.spare = <int64_t*>scratch(memory, longest, sizeof(int64_t))
    ranking.codes = <int32_t*>scratch(memory, longest, sizeof(int32_t))
    cdef double* with_zero = <double*>scratch(memory, longest * sparse, sizeof(double))
    store = np.zeros(12 * values.shape[0] + 32 * n_columns, np.uint8)
    cdef uint8_t[::1] store_view = store

    with nogil:
        for j in range(n_columns):
            n_cells = starts[j + 1] - starts[j]
            ranking.n_values = n_cells + sparse
            if sparse:
                if n_cells:
                    memcpy(with_zero, &values[starts[j]], n_cells * sizeof(double))
                with_zero[n_cells] = 0
                ranking.values = with_zero
                read_values(&ranking, &rows[starts[j]] if n_cells else NULL, n_cells)
            else:
                ranking.values = &values[starts[j]]
                read_values(&ranking, NULL, 0)
            if ranking.overflows:
                raise OverflowError
            beat(&pulse, n_cells)
            checksums[j] = ranking.checksum
            used = rank_column(&ranking, &columns[j], &store_view[0], used)
    return store[:used].copy()
