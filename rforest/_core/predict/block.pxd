"""A block of rows, as the keys and levels that packed nodes test (see nodes.pxd).

If the block has missing values, each row is there twice: with them below every key, and with them
above. A node's "missing goes right" bit is the address bit that picks the copy, so the walk itself
never looks for them.
"""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t

from ..base.floats cimport INFINITE_FLOAT_KEY, float_size
from ..base.runtime cimport address
from ..tree.nodes cimport infinite_key, key_for, word, zero_key


cdef struct Source:
    # Dense: strides are in bytes. Sparse: `cells` belongs to compressed rows.
    const char* cells
    bint is_float32
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    const int64_t* row_starts
    const int32_t* cell_columns
    # Some features may be read from elsewhere, row by row.
    Py_ssize_t n_replaced
    const int32_t* replaced
    const double* replacement


cdef struct Block:
    void* keys
    Py_ssize_t n_features
    Py_ssize_t second_copy  # its distance from the first, or 0 if there is none
    Py_ssize_t stride
    Py_ssize_t n_categorical
    const int32_t* categorical  # which features are
    const int32_t* n_categories


cdef enum Finding:
    ALL_FINITE
    SOME_MISSING
    SOME_TOO_LARGE


ctypedef fused number:
    float
    double


cdef inline int read_source(Source* source, X, tuple replacement) except -1:
    """`X` is an aligned array of floats, or sparse rows as (values, columns, starts)."""
    cdef Py_buffer view
    source[0] = Source(NULL, False, 0, 0, NULL, NULL, 0, NULL, NULL)
    if isinstance(X, tuple):
        source.cells = <const char*>address(X[0])
        source.cell_columns = <const int32_t*>address(X[1])
        source.row_starts = <const int64_t*>address(X[2])
    else:
        PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
        source.cells, source.is_float32 = <const char*>view.buf, view.itemsize == sizeof(float)
        source.row_stride, source.column_stride = view.strides[0], view.strides[1]
        PyBuffer_Release(&view)
    if replacement is not None:
        source.n_replaced = len(replacement[0])
        source.replaced = <const int32_t*>address(replacement[0])
        source.replacement = <const double*>address(replacement[1])
    return 0


cdef inline Block layout_of(n_categories, list memory) except *:
    """Return a block with no rows, and no room for missing values."""
    categorical = (n_categories >= 0).nonzero()[0].astype("i4")
    memory += [n_categories, categorical]
    return Block(
        NULL, len(n_categories), 0, len(n_categories), len(categorical),
        <const int32_t*>address(categorical), <const int32_t*>address(n_categories),
    )


cdef inline double value_at(const Source* source, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef const char* cell = source.cells + row * source.row_stride + column * source.column_stride
    cdef Py_ssize_t j
    for j in range(source.n_replaced):
        if column == source.replaced[j]:
            return source.replacement[row * source.n_replaced + j]
    return (<const float*>cell)[0] if source.is_float32 else (<const double*>cell)[0]


cdef inline Finding convert(
    const number* values, Py_ssize_t step, Py_ssize_t n, word* keys
) noexcept nogil:
    cdef Py_ssize_t j
    cdef number value
    cdef int32_t largest = 0, infinite = 0
    for j in range(n):
        value = values[j * step]
        largest = max(largest, float_size(<float>value))
        keys[j] = key_for(value, keys)
    if largest < INFINITE_FLOAT_KEY:
        return ALL_FINITE
    for j in range(n):
        infinite |= float_size(<float>values[j * step]) == INFINITE_FLOAT_KEY
    return SOME_TOO_LARGE if infinite else SOME_MISSING


cdef inline Finding convert_row(
    const number* values, Py_ssize_t byte_step, Py_ssize_t n, word* keys
) noexcept nogil:
    if byte_step == sizeof(number):  # a literal step lets the compiler use vectors
        return convert(values, 1, n, keys)
    return convert(values, byte_step // <Py_ssize_t>sizeof(number), n, keys)


cdef inline void number_categories(
    const Source* source, Py_ssize_t row, const Block* block, word* keys
) noexcept nogil:
    """Count categories from 1, with 0 for a missing value."""
    cdef Py_ssize_t j, feature
    cdef double code
    for j in range(block.n_categorical):
        feature = block.categorical[j]
        code = value_at(source, row, feature)
        keys[feature] = <word>code + 1 if 0 <= code < block.n_categories[feature] else 0
        keys[block.second_copy + feature] = keys[feature]


cdef inline void place_missing(const Block* block, word* keys) noexcept nogil:
    cdef word infinity = infinite_key(keys), key
    cdef word* second = keys + block.second_copy
    cdef Py_ssize_t j
    cdef bint missing
    for j in range(block.n_features):
        key = keys[j]
        missing = (key > infinity) | (key < <word>0 - infinity)
        keys[j] = 0 if missing else key
        second[j] = infinity if missing else key


cdef inline Finding load_dense_row(
    const Source* source, Py_ssize_t row, const Block* block, word* keys
) noexcept nogil:
    cdef const char* cells = source.cells + row * source.row_stride
    cdef const double* others = source.replacement + row * source.n_replaced
    cdef Py_ssize_t j
    cdef Finding finding
    if source.is_float32:
        finding = convert_row(<const float*>cells, source.column_stride, block.n_features, keys)
    else:
        finding = convert_row(<const double*>cells, source.column_stride, block.n_features, keys)
    for j in range(source.n_replaced):
        finding = max(finding, convert(others + j, 1, 1, keys + source.replaced[j]))
    if block.second_copy:
        place_missing(block, keys)
    number_categories(source, row, block, keys)
    return finding


cdef inline void set_sparse_row(
    const Source* source, Py_ssize_t row, word* keys, bint clear
) noexcept nogil:
    """Write a row's cells among the zeros, or clear them again. They are finite."""
    cdef const double* values = <const double*>source.cells
    cdef int64_t cell
    for cell in range(source.row_starts[row], source.row_starts[row + 1]):
        keys[source.cell_columns[cell]] = zero_key(keys) if clear else key_for(values[cell], keys)
    values = source.replacement + row * source.n_replaced
    for cell in range(source.n_replaced):
        keys[source.replaced[cell]] = zero_key(keys) if clear else key_for(values[cell], keys)
