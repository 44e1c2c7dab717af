"""The gain of cuts, from the sums on their left. Only an illegal cut gains less than 0.

Throughout, `cuts` holds LANES cuts. A side's *excess* is its sum, less what the node's mean would
give it.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from ..base.lanes cimport if_greater, splat, split_exponent, vabs, vec, vmax, vmin, wrapping_sub
from ..data.settings cimport LOGARITHMIC, MAJORITY, QUADRATIC
from .entropy cimport entropy_gain
from .node cimport Limits, Node
from .sums cimport Cuts, Field, value_in, values_in


cdef enum:
    ILLEGAL = -1


cdef inline vec left_of(const Node* node, Cuts cuts, Py_ssize_t field) noexcept nogil:
    return values_in(node.layout.fields + field, cuts.words, cuts.stride)


# Squared error, and Gini impurity as that of indicators. Both are times the node's weight.


cdef inline vec contrast_of(vec left_sum, vec total, vec left, vec right) noexcept nogil:
    """Return the left side's excess times the node's weight. Swapping sides flips only its sign."""
    return left_sum * right - (total - left_sum) * left


cdef inline vec quadratic_gain(const Node* node, Cuts cuts, vec left, vec right) noexcept nogil:
    cdef vec contrast, squares = splat(0)
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        contrast = contrast_of(left_of(node, cuts, s), splat(node.totals[s]), left, right)
        squares += contrast * contrast
    return squares / (left * right)


cdef inline bint has_one_quadratic_sum(const Node* node) noexcept nogil:
    return node.layout.n_sums == 1 and node.gain == QUADRATIC


cdef inline double gain_of_words(
    const Field* fields, Py_ssize_t n_sums, const int64_t* total, const int64_t* left
) noexcept nogil:
    """Return the `quadratic_gain` of one cut through rows of whole weights.

    `fields` are the weight and the first sum. Further sums follow in the next words.
    """
    cdef double left_weight = left[0] & fields[0].mask
    cdef double right_weight = wrapping_sub(total[0], left[0]) & fields[0].mask
    cdef double left_sum, contrast, squares = 0
    cdef Py_ssize_t s
    for s in range(n_sums):
        left_sum = value_in(fields + 1, left + s)
        contrast = (
            left_sum * right_weight - (value_in(fields + 1, total + s) - left_sum) * left_weight
        )
        squares += contrast * contrast
    return squares / (left_weight * right_weight)


cdef inline double most_gain(const Node* node) noexcept nogil:
    """Return what a cut gains that separates two classes perfectly, if the node has only those."""
    if not (node.classes.are_pairs and node.gain == QUADRATIC and node.layout.n_sums == 1):
        return INFINITY
    cdef double gain = node.totals[1] * (node.totals[0] - node.totals[1]) * (1 - 1e-15)
    return INFINITY if node.targets.negative_weights else gain


# Entropy in nats, and half the Poisson deviance


cdef inline vec divergence(vec expected, vec excess) noexcept nogil:
    """Return o log(o / e) - (o - e) for the observed o, accurately even where o is nearly e."""
    cdef vec exponent, one = splat(1), tiny = splat(1e-100)
    cdef vec observed = vmax(expected + excess, tiny)
    cdef vec mantissa = split_exponent(observed / vmax(expected, tiny), &exponent)
    cdef vec far = vabs(exponent), zero = splat(0)
    # The logarithm of the mantissa is 2 atanh(s).
    cdef vec s = (
        if_greater(far, zero, mantissa - one, excess)
        / if_greater(far, zero, mantissa + one, observed + expected)
    )
    cdef vec s2 = s * s, s4 = s2 * s2
    # Odd and even terms apart, which halves the chain of dependent operations.
    cdef vec even = splat(2.0 / 19), odd = zero
    cdef int term
    for term in range(4):
        even = even * s4 + splat(2.0 / (15 - 4 * term))
        odd = odd * s4 + splat(2.0 / (17 - 4 * term))
    return (
        observed * (exponent * splat(0.6931471805599453) + s * s2 * (even + s2 * odd))
        + if_greater(far, zero, (observed + observed) * s - excess, excess * s)
    )


cdef inline double offset_of(const Node* node, Py_ssize_t s) noexcept nogil:
    """Return what the origin of the targets took from each unit of a sum's weight."""
    if node.targets.n_classes:
        return 0
    return min(node.scale.origins[s - 1] * node.scale.target, 1e100)


cdef inline vec both_sides(double rate, vec excess, vec left, vec right) noexcept nogil:
    return divergence(splat(rate) * left, excess) + divergence(splat(rate) * right, -excess)


cdef inline vec logarithmic_gain(const Node* node, Cuts cuts, vec left, vec right) noexcept nogil:
    cdef vec left_sum, excess, total, gain = splat(0), least = splat(1)
    cdef double mean, per_weight = 1 / node.totals[0]
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        left_sum = left_of(node, cuts, s)
        total = splat(node.totals[s])
        mean = node.totals[s] * per_weight
        excess = contrast_of(left_sum, total, left, right) * splat(per_weight)
        gain += both_sides(mean + offset_of(node, s), excess, left, right)
        if node.classes.are_pairs:
            gain += both_sides((node.totals[0] - node.totals[s]) * per_weight, -excess, left, right)
        elif not node.targets.n_classes and node.scale.origins[s - 1] == 0:
            # A child that predicts a rate of zero would have an infinite loss on any count.
            least = vmin(least, vmin(left_sum, total - left_sum))
    return if_greater(least, splat(0), vmax(gain, splat(0)), splat(ILLEGAL))


# Misclassification


cdef inline vec majority_gain(const Node* node, Cuts left_ends, Cuts right_starts) noexcept nogil:
    cdef vec left_max, right_max, gain = splat(0)
    cdef double node_max
    cdef Py_ssize_t output, s, start = 1
    for output in range(node.targets.n_outputs):
        left_max = splat(0)
        right_max = splat(0)
        node_max = 0
        for s in range(start, node.classes.output_ends[output]):
            left_max = vmax(left_max, left_of(node, left_ends, s))
            right_max = vmax(right_max, splat(node.totals[s]) - left_of(node, right_starts, s))
            node_max = max(node_max, node.totals[s])
        gain += left_max + right_max - splat(node_max)
        start = node.classes.output_ends[output]
    return gain


cdef inline vec tie_breaker(const Node* node, vec quadratic) noexcept nogil:
    """Scale a Gini gain down to rounding.

    Most cuts leave the number of errors unchanged. Taking the lowest of them would peel off one
    row at a time, so Gini decides between them.
    """
    return quadratic * splat(2.0 ** -40 / node.totals[0])


cdef inline vec gain_of(const Node* node, Cuts cuts, vec left, vec right) noexcept nogil:
    if node.gain == QUADRATIC:
        return quadratic_gain(node, cuts, left, right)
    if node.entropy.is_used:
        return vmax(entropy_gain(node, cuts, cuts), splat(0))
    if node.gain == LOGARITHMIC:
        return logarithmic_gain(node, cuts, left, right)
    if node.gain == MAJORITY:
        return majority_gain(node, cuts, cuts) + tie_breaker(
            node, quadratic_gain(node, cuts, left, right)
        )
    return splat(ILLEGAL)  # it does not follow from sums


# Limits


cdef inline vec if_heavy_enough(const Limits* limits, vec left, vec right, vec gain) noexcept nogil:
    gain = if_greater(splat(limits.min_weight), vmin(left, right), splat(ILLEGAL), gain)
    return if_greater(vmin(left, right), splat(0), gain, splat(ILLEGAL))


cdef inline vec if_enough_rows(
    const Limits* limits, vec left, vec right, vec n_left, vec n_right, vec gain
) noexcept nogil:
    """Given the sides' weights, and the rows that they count."""
    if limits.min_uncounted:
        gain = if_greater(
            splat(limits.min_uncounted), vmin(left - n_left, right - n_right), splat(ILLEGAL), gain
        )
    return if_greater(splat(limits.min_rows), vmin(n_left, n_right), splat(ILLEGAL), gain)


cdef inline bint sides_fit(const Node* node, double left, double left_rows) noexcept nogil:
    """As `if_sides_fit`, for one cut with this weight and these rows on its left.

    It ignores `min_uncounted`, which only effects set. They never take the sweep.
    """
    cdef double lighter = min(left, node.totals[0] - left)
    return lighter > 0 and (not node.limits.are_set or (
        lighter >= node.limits.min_weight and (
            not node.layout.counts_rows
            or min(left_rows, node.rows.n - left_rows) >= node.limits.min_rows
        )
    ))


cdef inline vec if_monotonic(
    const Limits* limits, int direction, vec left_value, vec right_value, vec gain
) noexcept nogil:
    """Return `gain` where the children's values run in `direction`, within the node's bounds."""
    cdef vec low = left_value if direction > 0 else right_value
    cdef vec high = right_value if direction > 0 else left_value
    gain = if_greater(low, high, splat(ILLEGAL), gain)
    gain = if_greater(splat(limits.lower), low, splat(ILLEGAL), gain)
    return if_greater(high, splat(limits.upper), splat(ILLEGAL), gain)


cdef inline vec if_sides_fit(
    const Node* node, Cuts left_ends, Cuts right_starts, vec gain
) noexcept nogil:
    cdef const Field* count = &node.layout.count
    cdef vec left = left_of(node, left_ends, 0)
    cdef vec right = splat(node.totals[0]) - left_of(node, right_starts, 0)
    if node.layout.counts_rows:
        gain = if_enough_rows(
            &node.limits, left, right, values_in(count, left_ends.words, left_ends.stride),
            splat(node.rows.n - node.n_uncounted)
            - values_in(count, right_starts.words, right_starts.stride), gain,
        )
    return if_heavy_enough(&node.limits, left, right, gain)


cdef inline vec legal_gain(const Node* node, Cuts cuts, int direction) noexcept nogil:
    cdef vec left_sum, left = left_of(node, cuts, 0), right = splat(node.totals[0]) - left
    cdef vec gain = if_sides_fit(node, cuts, cuts, gain_of(node, cuts, left, right))
    if not direction:
        return gain
    left_sum = left_of(node, cuts, 1)
    return if_monotonic(
        &node.limits, direction, left_sum / left, (splat(node.totals[1]) - left_sum) / right, gain
    )
