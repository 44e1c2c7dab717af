"""Estimates (see estimates.pxd) of the quadratic gain of one sum, from *narrow terms* of 32 bits.

A narrow term holds a row's weighted residual, rounded, above its weight and any count of rows.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ..base.floats cimport bits_float, float_as_bits
from ..base.lanes cimport (
    LANES, bit_length, bits_of, float_bits, float_splat, fvec, int_splat, ivec, long_load,
    long_splat, long_store_ints, lvec, minus_one_if_less, n_vectors, specialised, splat, to_floats,
    vec, wrapping_shift,
)
from .gains cimport has_one_quadratic_sum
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
    int residual_shift  # any bits between the two count rows
    int32_t least_weight


cdef struct NarrowTotals:
    # Of a set of rows, in every lane.
    ivec weight_mask
    ivec least_weight
    ivec most_weight
    fvec weight
    fvec mean
    int residual_shift


cdef inline bint suits_narrow_terms(const Node* node) noexcept nogil:
    return (
        has_one_quadratic_sum(node) and node.layout.n_words == 1 and node.rows.tags
        and node.totals[0] < MAX_NARROW_WEIGHT
        and node.totals[1] > 0  # merged rows may all have one mean
    )


cdef inline NarrowLayout write_narrow_terms(
    const Node* node, bint counts_rows, int32_t* out
) noexcept nogil:
    cdef NarrowLayout layout
    layout.weight_bits = bit_length(<int64_t>node.totals[0])
    layout.residual_shift = layout.weight_bits + counts_rows * bit_length(node.rows.n)
    layout.least_weight = least_whole_weight(node)
    cdef int n_bits = min(32 - layout.residual_shift, <int>MAX_RESIDUAL_BITS)
    cdef double mean = node.totals[1] / node.totals[0]
    # Targets lie in [0, 1], which bounds the sum of the positive residuals.
    cdef double scale = ((1 << n_bits - 1) - node.rows.n) / (node.totals[1] * (1 - mean))
    cdef Field weight = node.layout.fields[0], total = node.layout.fields[1]
    cdef lvec words, one_row = long_splat(<int64_t>counts_rows << layout.weight_bits)
    cdef vec residuals
    cdef Py_ssize_t i
    for i in range(n_vectors(node.rows.n)):
        words = long_load(node.terms.values + i * LANES)
        residuals = (unpack(total, words) - splat(mean) * unpack(weight, words)) * splat(scale)
        long_store_ints(out + i * LANES, (
            wrapping_shift(bits_of(residuals + splat(1.5 * 2.0 ** 52)), layout.residual_shift)
            + one_row + (words & long_splat(weight.mask))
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
    totals.mean = float_splat(<float>(total >> layout.residual_shift) / weight)
    totals.residual_shift = layout.residual_shift


cdef inline ivec estimate_from_residuals(const NarrowTotals* totals, ivec words) noexcept nogil:
    """`words` are the sums of narrow terms on the left of cuts."""
    cdef ivec weight = words & totals.weight_mask
    cdef fvec left = to_floats(weight)
    cdef fvec excess = to_floats(words >> totals.residual_shift) - left * totals.mean
    return (
        float_bits(excess * excess / (left * (totals.weight - left)))
        | minus_one_if_less(weight, totals.least_weight)
        | minus_one_if_less(totals.most_weight, weight)
    )


cdef inline int32_t bar_below(int32_t top) noexcept nogil:
    """Return the estimate that a cut needs to have a chance against one with `top`.

    There is room for a change of the last few bits of both.
    """
    cdef float root = max(<float>sqrt(bits_float(top)) * <float>(1 - 2.0 ** -16) - ROOT_ERROR, 0)
    return float_as_bits(root * root)
