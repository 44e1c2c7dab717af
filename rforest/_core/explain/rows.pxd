"""The rows that are explained, or that stand in for unknown columns, and their results.

Both are stored column by column. A *block* is up to 64 neighbouring rows, and a set of its rows is
a word of bits.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.lanes cimport INT_LANES, int_load, n_int_vectors, sign_bits
from ..base.runtime cimport address, scratch
from ..predict.block cimport Block, Source, layout_of, load_dense_row, read_source
from ..tree.nodes cimport KIND_BITS, KIND_MASK, goes_right_by_number, level_passes, word
from .trees cimport Game, feature_at, link_of


cdef enum:
    BLOCK = 64


cdef struct KeyColumns:
    # Each feature is there twice: with missing values below every key, and then above.
    void* cells
    Py_ssize_t n_rows
    Py_ssize_t n_features
    const int32_t* places  # of each of the trees' features among these, or -1


cdef struct Attributions:
    # By plane, player, entry and row. Plane 0 has the Shapley values. With interactions, plane
    # 1 + j has those with player j, of which the two orders of a pair each get a part.
    double* cells
    Py_ssize_t stride
    Py_ssize_t player_stride
    Py_ssize_t plane_stride  # 0 without interactions


cdef inline double* total_of(
    const Attributions* totals, Py_ssize_t plane, Py_ssize_t player, Py_ssize_t entry
) noexcept nogil:
    return (
        totals.cells + plane * totals.plane_stride + player * totals.player_stride
        + entry * totals.stride
    )


cdef inline void load_keys(
    const Source* source, const Block* layout, KeyColumns* keys, word* row_keys
) noexcept nogil:
    cdef Py_ssize_t row, column
    for row in range(keys.n_rows):
        load_dense_row(source, row, layout, row_keys)
        for column in range(2 * layout.n_features):
            (<word*>keys.cells)[column * keys.n_rows + row] = row_keys[column]


cdef inline KeyColumns keys_of(X, features, shape, const Game* game, list memory) except *:
    """Read some `features` from an aligned array of floats, all within the range of float32."""
    import numpy

    places = numpy.full(shape.n_features, -1, numpy.int32)
    places[features] = numpy.arange(len(features))
    memory.append(places)
    cdef Block layout = layout_of(shape.n_categories[features], memory)
    cdef Py_ssize_t n_features = layout.n_features, size = 8 if game.is_wide else 4
    layout.second_copy, layout.stride = n_features, 2 * n_features
    cdef Source source
    cdef void* cells = scratch(memory, 2 * n_features * len(X), size)
    cdef KeyColumns keys = KeyColumns(cells, len(X), n_features, <const int32_t*>address(places))
    cdef void* row_keys = scratch(memory, 2 * n_features, size)
    read_source(&source, X, None)
    with nogil:
        if game.is_wide:
            load_keys(&source, &layout, &keys, <uint64_t*>row_keys)
        else:
            load_keys(&source, &layout, &keys, <uint32_t*>row_keys)
    return keys


cdef inline Py_ssize_t column_start(
    const KeyColumns* keys, const Game* game, Py_ssize_t node
) noexcept nogil:
    """Return where the copy of a feature starts that a split compares."""
    cdef Py_ssize_t missing_right = link_of(game, node) >> (KIND_BITS + game.n_feature_bits) & 1
    return (keys.places[feature_at(game, node)] + missing_right * keys.n_features) * keys.n_rows


cdef inline bint goes_right(const Game* game, const word* node, word key) noexcept nogil:
    if node[1] & KIND_MASK:
        return level_passes(
            node[0], node[1], key, KIND_BITS + game.n_feature_bits + 1, game.tree.categories
        )
    return goes_right_by_number(node, key)


cdef inline uint64_t test_keys(
    const Game* game, const word* node, const word* keys, Py_ssize_t n_rows
) noexcept nogil:
    cdef int32_t signs[BLOCK]
    cdef Py_ssize_t row, v
    cdef uint64_t right = 0
    if node[1] & KIND_MASK:
        for row in range(n_rows):
            right |= <uint64_t>goes_right(game, node, keys[row]) << row
        return right
    # Compilers make vectors of this loop, for keys of either width.
    for row in range(n_int_vectors(n_rows) * INT_LANES):
        signs[row] = -<int32_t>goes_right_by_number(node, keys[row])
    for v in range(n_int_vectors(n_rows)):
        right |= <uint64_t>sign_bits(int_load(signs + v * INT_LANES)) << v * INT_LANES
    return right


cdef inline uint64_t rows_going_right(
    const Game* game, Py_ssize_t node, const KeyColumns* keys, Py_ssize_t at, Py_ssize_t n_rows
) noexcept nogil:
    """Test a block's keys, which start `at` a cell. Bits beyond its last row mean nothing."""
    if game.is_wide:
        return test_keys(
            game, <const uint64_t*>game.tree.nodes + 2 * node, <uint64_t*>keys.cells + at, n_rows
        )
    return test_keys(
        game, <const uint32_t*>game.tree.nodes + 2 * node, <uint32_t*>keys.cells + at, n_rows
    )
