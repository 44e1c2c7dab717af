"""Gini's gain from a node's counts: estimated in float32 for all cuts, and exact for a few.

An *estimate* is a float from 0 up that rises with the gain, but for rounding. Its bits are compared
as integers, among which -1 stands for an illegal cut.
"""
from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from ..base.lanes cimport (
    dot_halves, float_bits, float_from_bits, float_splat, float_sqrt, fvec, int_blend, int_max,
    int_min, int_splat, ivec, minus_one_if_equal, minus_one_if_less, specialised, to_floats,
    wrapping_shift,
)
from ..data.settings cimport MAX_COUNT
from .counts cimport HALF_BITS, MANY_CLASSES, TWO_CLASSES, Counts, Form


cdef enum:
    # Two estimates are at most this many last bits out of order, since each is rounded six times.
    ROUNDING = 32


cdef struct Sides:
    # Of a vector of cuts.
    ivec weight  # of the left side
    ivec left  # of many classes: the sum of their squared weights. Of two: the side's last word.
    ivec right  # of many classes only


cdef struct Totals:
    # What estimates need of a node, in every lane.
    ivec weight
    ivec least_weight  # on the left
    ivec most_weight
    ivec of_classes  # depends on the form


cdef inline specialised spread_totals(
    Totals* totals, const Counts* counts, Form form
) noexcept nogil:
    cdef int32_t word = counts.totals[0], weight = counts.weight
    totals.weight = int_splat(weight)
    totals.least_weight = int_splat(counts.least_weight)
    totals.most_weight = totals.weight - totals.least_weight
    if form == TWO_CLASSES:  # its dot product with a side's word is that side's contrast
        totals.of_classes = int_splat(
            wrapping_shift(word, HALF_BITS) | -(word >> HALF_BITS) & MAX_COUNT
        )
    elif form == MANY_CLASSES:  # twice the node's weighted impurity
        totals.of_classes = float_bits(
            float_splat(<float>(2 * (weight * weight - counts.squares)) / weight)
        )
    else:
        totals.of_classes = int_splat(counts.totals[1])


cdef inline ivec add_halves(ivec words) noexcept nogil:
    return dot_halves(words, int_splat(1 << HALF_BITS | 1))


cdef inline specialised add_word(Sides* sides, ivec left, int32_t total, Form form) noexcept nogil:
    """Take in the left side's next word. Sides start as zeros."""
    cdef ivec right = int_splat(total) - left
    sides.weight += add_halves(left) if form <= MANY_CLASSES else left
    if form == MANY_CLASSES:
        sides.left += dot_halves(left, left)
        sides.right += dot_halves(right, right)
    else:
        sides.left = left


cdef inline ivec estimate_for_two(const Totals* totals, ivec words) noexcept nogil:
    cdef fvec contrast = to_floats(dot_halves(words, totals.of_classes))
    cdef fvec left = to_floats(add_halves(words))
    return float_bits(contrast * contrast / (left * (to_floats(totals.weight) - left)))


cdef inline ivec estimate_for_many(
    const Totals* totals, ivec left, ivec left_squares, ivec right, ivec right_squares
) noexcept nogil:
    """Subtract the sides' weighted impurities from twice the node's, so that nothing cancels."""
    cdef fvec left_weight = to_floats(left), right_weight = to_floats(right)
    cdef fvec of_sides = (
        to_floats(dot_halves(left, left) - left_squares) * right_weight
        + to_floats(dot_halves(right, right) - right_squares) * left_weight
    ) / (left_weight * right_weight)
    return float_bits(float_from_bits(totals.of_classes) - of_sides)


cdef inline ivec estimate_for_heavy(
    const Totals* totals, ivec first, ivec second, int error_sign
) noexcept nogil:
    """Here the contrast cancels. Return the least or the most that the estimate may be."""
    cdef ivec left = first + second, right = totals.weight - left
    cdef ivec second_right = totals.of_classes - second
    cdef fvec plus = to_floats(second) * to_floats(right - second_right)
    cdef fvec minus = to_floats(first) * to_floats(second_right)
    cdef fvec size = float_from_bits(float_bits(plus - minus) & int_splat(INT32_MAX))
    size += float_splat(error_sign * 2.0 ** -22) * (plus + minus)
    size = float_from_bits(int_max(float_bits(size), int_splat(0)))
    return float_bits(size * size / (to_floats(left) * to_floats(right)))


cdef inline ivec estimate_of(
    const Totals* totals, Sides sides, Form form, int error_sign
) noexcept nogil:
    if form == TWO_CLASSES:
        return estimate_for_two(totals, sides.left)
    if form == MANY_CLASSES:
        return estimate_for_many(
            totals, sides.weight, sides.left, totals.weight - sides.weight, sides.right
        )
    return estimate_for_heavy(totals, sides.weight - sides.left, sides.left, error_sign)


cdef inline ivec estimate_apart(const Totals* totals, Sides start, Sides end) noexcept nogil:
    """Leave out the rows between two cuts. An empty side counts as one row, which is as pure."""
    cdef ivec one = int_splat(1)
    return estimate_for_many(
        totals, int_max(start.weight, one), int_max(start.left, one),
        int_max(totals.weight - end.weight, one), int_max(end.right, one),
    )


cdef inline fvec length_of_excess(const Totals* totals, Sides sides) noexcept nogil:
    """Return at least the norm of the left side's excesses, times the root of the node's weight."""
    cdef fvec impurity = float_from_bits(totals.of_classes) * float_splat(0.5 - 2.0 ** -20)
    cdef fvec gain = float_from_bits(estimate_apart(totals, sides, sides)) - impurity
    return float_sqrt(gain * to_floats(dot_halves(sides.weight, totals.weight - sides.weight)))


cdef inline ivec bound_for_many(
    const Totals* totals, const Counts* counts, Sides start, Sides end, ivec squares_between
) noexcept nogil:
    """Take the lower of two bounds. The first is tight for strong signal, the second for noise.

    A side's weighted impurity never falls as rows join it. And the vector of excesses strays from
    its mean at the two cuts by at most half of |h| + sum(h) |p|, for the classes' weights h between
    them and their shares p in the node.
    """
    cdef ivec one = int_splat(1), first = int_max(start.weight, one)
    cdef ivec last = int_min(end.weight, totals.weight - one)
    cdef fvec weight = to_floats(totals.weight)
    cdef fvec shares_length = float_splat(sqrt(counts.squares // counts.weight + 1))
    cdef fvec twice_length = (
        length_of_excess(totals, start) + length_of_excess(totals, end)
        + float_sqrt(to_floats(squares_between) * weight)
        + to_floats(end.weight - start.weight) * shares_length
    )
    cdef fvec spread = to_floats(int_min(
        dot_halves(first, totals.weight - first), dot_halves(last, totals.weight - last)
    ))
    cdef fvec gain = twice_length * twice_length * float_splat(0.25 + 2.0 ** -18) / spread
    return int_min(
        estimate_apart(totals, start, end),
        float_bits(float_from_bits(totals.of_classes) * float_splat(0.5) + gain),
    )


cdef inline specialised bound_for_two(
    const Totals* totals, Sides start, Sides end, Form form, ivec* bounds, ivec* is_of_one_class
) noexcept nogil:
    """Find an estimate that no cut between two others exceeds."""
    cdef ivec one = int_splat(1), low_half = int_splat(MAX_COUNT), no_sign = int_splat(INT32_MAX)
    cdef ivec first_goes_first, second_goes_first, second = end.left - start.left
    # Gain is convex in the two classes' weights, so it is highest if one of them moves first.
    if form == TWO_CLASSES:
        first_goes_first = estimate_for_two(totals, int_blend(low_half, end.left, start.left))
        second_goes_first = estimate_for_two(totals, int_blend(low_half, start.left, end.left))
        second >>= HALF_BITS
    else:
        first_goes_first = estimate_for_heavy(totals, end.weight - end.left, start.left, 1)
        second_goes_first = estimate_for_heavy(totals, start.weight - start.left, end.left, 1)
    bounds[0] = int_max(first_goes_first & no_sign, second_goes_first & no_sign)  # NaN is highest
    is_of_one_class[0] = (
        minus_one_if_less(second, one) | minus_one_if_equal(second, end.weight - start.weight)
    )


cdef inline double gain_from_counts(
    const Counts* counts, Form form, int64_t weight, int64_t left, int64_t right
) noexcept nogil:
    """Return the `quadratic_gain` of one cut, from its lane of `Sides`."""
    cdef int64_t rest = counts.weight - weight
    cdef double contrast
    if form == MANY_CLASSES:
        return <double>(
            counts.weight * (left * rest + right * weight) - counts.squares * weight * rest
        ) / (weight * rest)
    if form == TWO_CLASSES:
        contrast = (left >> HALF_BITS) * counts.weight - (counts.totals[0] >> HALF_BITS) * weight
    else:
        contrast = left * counts.weight - counts.totals[1] * weight
    return contrast * contrast / (weight * rest)


cdef inline double perfect_gain(const Counts* counts) noexcept nogil:
    """Return what a cut gains that separates the two classes of a node that is not heavy."""
    return (counts.totals[0] >> HALF_BITS) * (counts.totals[0] & MAX_COUNT)
