"""A block of many rows as float32 cells, which vectors turn into keys as they read them."""
from libc.stdint cimport INT32_MAX, int32_t

from ..base.floats cimport INFINITE_FLOAT_KEY, float_key, float_size
from ..base.lanes cimport int_splat, ivec, minus_one_if_less
from .block cimport ALL_FINITE, SOME_MISSING, SOME_TOO_LARGE, Finding, Source, number
from .lookups cimport whole_parts


cdef enum:
    MOST_CODES = 1 << 24
    SHORT_LINE = 256  # a longer one is inspected at once, while it is in the cache


cdef struct Cells:
    const float* values
    int32_t n_rows
    int32_t row_step
    int32_t column_step
    bint has_missing


cdef inline ivec sizes_of(ivec cells) noexcept nogil:
    return cells & int_splat(INT32_MAX)


cdef inline ivec signed_keys(ivec cells) noexcept nogil:
    """Do as `float_key` does, to the bits of a float in each lane."""
    return (sizes_of(cells) ^ cells >> 31) - (cells >> 31)


cdef inline Finding inspect(const float* values, Py_ssize_t n) noexcept nogil:
    """Each turn reads several vectors, since it must wait for the last turn's maximum."""
    cdef Py_ssize_t i, part = n // 4
    cdef int32_t largest = 0, infinite = 0, lower, upper
    for i in range(part):
        lower = max(float_size(values[i]), float_size(values[i + part]))
        upper = max(float_size(values[i + 2 * part]), float_size(values[i + 3 * part]))
        largest = max(largest, max(lower, upper))
    for i in range(4 * part, n):
        largest = max(largest, float_size(values[i]))
    if largest < INFINITE_FLOAT_KEY:
        return ALL_FINITE
    for i in range(n):
        infinite |= float_size(values[i]) == INFINITE_FLOAT_KEY
    return SOME_TOO_LARGE if infinite else SOME_MISSING


cdef inline void copy_line(
    const number* values, Py_ssize_t step, Py_ssize_t n, float* out
) noexcept nogil:
    cdef Py_ssize_t i
    if step == 1:  # a literal step lets the compiler use vectors
        for i in range(n):
            out[i] = <float>values[i]
    else:
        for i in range(n):
            out[i] = <float>values[i * step]


cdef inline Finding copy_lines(
    const Source* source, const char* first, Py_ssize_t n_lines, Py_ssize_t line_stride,
    Py_ssize_t length, Py_ssize_t stride, float* out,
) noexcept nogil:
    """Copy rows or columns end to end. Strides are in bytes."""
    cdef Finding finding = ALL_FINITE
    cdef Py_ssize_t _line
    if line_stride == length * stride and length <= SHORT_LINE:
        n_lines, length = 1, n_lines * length
    for _line in range(n_lines):
        if source.is_float32:
            copy_line(<const float*>first, stride // <Py_ssize_t>sizeof(float), length, out)
        else:
            copy_line(<const double*>first, stride // <Py_ssize_t>sizeof(double), length, out)
        finding = max(finding, inspect(out, length))
        first += line_stride
        out += length
    return finding


cdef inline bint is_read_in_place(const Source* source, Py_ssize_t n_features) noexcept nogil:
    return (
        source.is_float32
        and source.column_stride == sizeof(float)
        and source.row_stride == n_features * source.column_stride
    )


cdef inline int load_cells(
    const Source* source, Py_ssize_t start, Py_ssize_t n_features, float* spare, Cells* cells
) except -1 nogil:
    """Read `cells.n_rows` dense rows: in place, or into `spare` in the order that they have."""
    cdef const char* first = source.cells + start * source.row_stride
    cdef Py_ssize_t across = source.column_stride, down = source.row_stride, n_rows = cells.n_rows
    cdef Finding finding
    cells.values, cells.row_step, cells.column_step = spare, n_features, 1
    if is_read_in_place(source, n_features):
        cells.values = <const float*>first
        finding = inspect(cells.values, n_rows * n_features)
    elif max(across, -across) <= max(down, -down):
        finding = copy_lines(source, first, n_rows, down, n_features, across, spare)
    else:
        cells.row_step, cells.column_step = 1, n_rows
        finding = copy_lines(source, first, n_features, across, n_rows, down, spare)
    if finding == SOME_TOO_LARGE:
        raise OverflowError
    cells.has_missing = finding == SOME_MISSING
    return 0


cdef inline ivec levels_of(ivec cells) noexcept nogil:
    """Count categories from 1, with 0 for a missing value."""
    cdef ivec keys = signed_keys(cells)
    cdef ivec is_code = minus_one_if_less(keys, int_splat(float_key(MOST_CODES))) & ~(keys >> 31)
    return (whole_parts(cells & is_code) + int_splat(1)) & is_code
