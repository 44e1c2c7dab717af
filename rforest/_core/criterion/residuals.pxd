"""Estimates (see estimates.pxd) of the quadratic gain of numbers, from *narrow terms* of 32 bits.

A narrow term holds a row's weighted residual in one sum, rounded, above its weight.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ..base.floats cimport bits_float, float_as_bits
from ..base.lanes cimport (
    INT_LANES, LANES, bit_length, bits_of, float_bits, float_splat, fvec, int_lane_numbers,
    int_splat, int_store, ivec, long_gather, long_load, long_splat, long_store_ints, lvec,
    minus_one_if_less, n_vectors, specialised, splat, to_floats, vec, wrapping_shift,
)
from ..data.settings cimport QUADRATIC
from .node cimport Node, least_whole_weight
from .sums cimport Field, unpack


cdef enum:
    MAX_NARROW_WEIGHT = 1 << 12  # a heavier node would leave the residuals too few bits
    MAX_RESIDUAL_BITS = 24  # of a sum of them, which a float thus holds exactly
    # Rounding the terms moves an estimate's square root by at most 1/2, and rounding the mean's
    # share by at most 1. This is what that can put between two.
    ROOT_ERROR = 3


cdef struct NarrowLayout:
    int weight_bits
    int32_t least_weight
    float root_error  # with all sums


cdef struct NarrowTotals:
    # Of one sum over a set of rows, in every lane.
    ivec weight_mask
    ivec least_weight
    ivec most_weight
    fvec weight
    fvec mean
    int weight_bits


cdef inline double most_excess(const Node* node) noexcept nogil:
    """Targets lie in [0, 1], which bounds the total of the positive residuals in any sum."""
    cdef double most = 0
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        most = max(most, node.totals[s] * (node.totals[0] - node.totals[s]))
    return most / node.totals[0]


cdef inline bint suits_narrow_terms(const Node* node) noexcept nogil:
    return (
        node.gain == QUADRATIC and node.rows.tags and node.totals[0] < MAX_NARROW_WEIGHT
        and (node.totals[1] > 0 or node.layout.n_sums > 1)  # merged rows may all have one mean
    )


cdef inline lvec words_from(const int64_t* first, Py_ssize_t width) noexcept nogil:
    """Load one word of each of several rows' terms."""
    cdef int32_t lanes[INT_LANES]
    if width == 1:
        return long_load(first)
    int_store(lanes, int_lane_numbers())
    return long_gather(first, width * sizeof(int64_t), lanes, LANES)


cdef inline NarrowLayout write_narrow_terms(
    const Node* node, int32_t* out, Py_ssize_t stride
) noexcept nogil:
    """`stride` leads from the terms of one sum to those of the next."""
    cdef NarrowLayout layout = NarrowLayout(
        bit_length(<int64_t>node.totals[0]), least_whole_weight(node),
        ROOT_ERROR * sqrt(node.layout.n_sums),
    )
    cdef int n_bits = min(32 - layout.weight_bits, <int>MAX_RESIDUAL_BITS)
    cdef vec scale = splat(((1 << n_bits - 1) - node.rows.n) / most_excess(node))
    cdef Field field, weight = node.layout.fields[0]
    cdef const int64_t* terms
    cdef vec mean, residuals
    cdef lvec weights
    cdef Py_ssize_t i, s, width = node.terms.width
    for s in range(node.layout.n_sums):
        field, mean = node.layout.fields[1 + s], splat(node.totals[1 + s] / node.totals[0])
        for i in range(n_vectors(node.rows.n)):
            terms = node.terms.values + i * LANES * width
            weights = words_from(terms, width)
            residuals = unpack(field, words_from(terms + field.word, width))
            residuals -= mean * unpack(weight, weights)
            long_store_ints(out + s * stride + i * LANES, (
                wrapping_shift(
                    bits_of(residuals * scale + splat(1.5 * 2.0 ** 52)), layout.weight_bits
                ) + (weights & long_splat(weight.mask))
            ))
    return layout


cdef inline specialised spread_narrow_totals(
    NarrowTotals* totals, const NarrowLayout* layout, int32_t total
) noexcept nogil:
    cdef int32_t mask = (1 << layout.weight_bits) - 1, weight = total & mask
    totals.weight_mask = int_splat(mask)
    totals.least_weight = int_splat(layout.least_weight)
    totals.most_weight = int_splat(weight - layout.least_weight)
    totals.weight = float_splat(weight)
    totals.mean = float_splat(<float>(total >> layout.weight_bits) / weight)
    totals.weight_bits = layout.weight_bits


# Below, `words` are the sums of narrow terms on the left of cuts.


cdef inline fvec squared_excess(const NarrowTotals* totals, ivec words) noexcept nogil:
    cdef fvec left = to_floats(words & totals.weight_mask)
    cdef fvec excess = to_floats(words >> totals.weight_bits) - left * totals.mean
    return excess * excess


cdef inline ivec estimate_from_squares(
    const NarrowTotals* totals, ivec words, fvec squares
) noexcept nogil:
    cdef fvec left = to_floats(words & totals.weight_mask)
    return float_bits(squares / (left * (totals.weight - left)))


cdef inline ivec minus_one_if_light(const NarrowTotals* totals, ivec words) noexcept nogil:
    cdef ivec weight = words & totals.weight_mask
    return (
        minus_one_if_less(weight, totals.least_weight)
        | minus_one_if_less(totals.most_weight, weight)
    )


cdef inline int32_t bar_below(int32_t top, const NarrowLayout* layout) noexcept nogil:
    """Return the estimate that a cut needs to have a chance against one with `top`.

    There is room for a change of the last few bits of both.
    """
    cdef float root = <float>sqrt(bits_float(top)) * <float>(1 - 2.0 ** -16) - layout.root_error
    root = bits_float(max(float_as_bits(root), 0))
    return float_as_bits(root * root)
