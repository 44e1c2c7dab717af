"""The gain of cuts, and upper bounds on the gain of the cuts inside bins.

A side's *excess* is its sum minus what the node's mean would give it. Each gain here grows with
the size of the excess and falls with the weight of either side, which is what the bounds use.
An illegal cut gains ILLEGAL; all others gain zero or more.
"""
from libc.float cimport DBL_MIN

from .histogram cimport Cuts
from .lanes cimport (
    LANES, if_greater, largest, load, n_vectors, splat, store, vabs, vec, vlog, vmax, vmin,
)
from .node cimport Node
from .settings cimport ENTROPY, GINI, MISCLASSIFICATION, POISSON, SQUARED_ERROR


cdef enum:
    ILLEGAL = -1


cdef inline vec tie_breaker(const Node* node, vec quadratic) noexcept nogil:
    """Scale a Gini gain down to rounding.

    Most cuts leave the number of errors unchanged. Taking the lowest of them would peel off one
    row at a time, so Gini decides between them.
    """
    return quadratic * splat(2.0 ** -40 / node.totals[0])


cdef inline vec relative_entropy(vec observed, vec expected) noexcept nogil:
    cdef vec tiny = splat(1e-100)
    return observed * vlog(vmax(observed, tiny) / vmax(expected, tiny))


cdef inline vec divergence(
    const Node* node, double total, vec left_sum, vec left, vec right
) noexcept nogil:
    cdef vec mean = splat(total / node.totals[0])
    return (
        relative_entropy(left_sum, mean * left)
        + relative_entropy(splat(total) - left_sum, mean * right)
    )


cdef inline bint has_unlisted_class(const Node* node) noexcept nogil:
    """Of two classes only one has a sum; the other has the rest of the weight."""
    return node.criterion == ENTROPY and node.n_sums == 1


# Gains. `sums` points at the first of LANES cuts, and `left` and `right` are their weights.


cdef inline vec quadratic_gain(
    const double* totals, const double* sums, Py_ssize_t stride, Py_ssize_t n_sums,
    vec left, vec right,
) noexcept nogil:
    """Squared error, and Gini impurity as squared error of indicators; times the node's weight."""
    cdef vec left_sum, contrast, squares = splat(0)
    cdef Py_ssize_t s
    for s in range(1, n_sums + 1):
        left_sum = load(sums + s * stride)
        # Written so that swapping the sides gives the same bits.
        contrast = left_sum * right - (splat(totals[s]) - left_sum) * left
        squares = squares + contrast * contrast if s > 1 else contrast * contrast
    return squares / (left * right)


cdef inline vec logarithmic_gain(
    const Node* node, const double* sums, Py_ssize_t stride, vec left, vec right
) noexcept nogil:
    """Entropy in nats, and half the Poisson deviance."""
    cdef vec left_sum, gain = splat(0), least = splat(1)
    cdef Py_ssize_t s
    for s in range(1, node.n_sums + 1):
        left_sum = load(sums + s * stride)
        gain += divergence(node, node.totals[s], left_sum, left, right)
        least = vmin(least, vmin(left_sum, splat(node.totals[s]) - left_sum))
    if has_unlisted_class(node):
        gain += divergence(node, node.totals[0] - node.totals[1], left - load(sums + stride), left, right)
    gain = vmax(gain, splat(0))
    if node.criterion == POISSON:
        # A child that predicts zero would have an infinite loss on any positive count.
        return if_greater(least, splat(0), gain, splat(ILLEGAL))
    return gain


cdef inline vec majority_gain(
    const Node* node, const double* up_to_left, const double* up_to_right, Py_ssize_t stride
) noexcept nogil:
    """Misclassification, for a left side that ends at one cut and a right that starts at one."""
    cdef vec left_top, right_top, gain = splat(0)
    cdef double top
    cdef Py_ssize_t output, s, start = 1
    for output in range(node.targets.n_outputs):
        left_top = splat(0)
        right_top = splat(0)
        top = 0
        for s in range(start, node.output_ends[output]):
            left_top = vmax(left_top, load(up_to_left + s * stride))
            right_top = vmax(right_top, splat(node.totals[s]) - load(up_to_right + s * stride))
            top = max(top, node.totals[s])
        gain += left_top + right_top - splat(top)
        start = node.output_ends[output]
    return gain


cdef inline vec any_gain(
    const Node* node, const double* sums, Py_ssize_t stride, vec left, vec right
) noexcept nogil:
    if node.criterion == ENTROPY or node.criterion == POISSON:
        return logarithmic_gain(node, sums, stride, left, right)
    cdef vec gain = quadratic_gain(node.totals, sums, stride, node.n_sums, left, right)
    if node.criterion == MISCLASSIFICATION:
        return majority_gain(node, sums, sums, stride) + tie_breaker(node, gain)
    return gain


cdef inline bint has_one_quadratic_sum(const Node* node) noexcept nogil:
    return node.n_sums == 1 and (node.criterion == GINI or node.criterion == SQUARED_ERROR)


# Constraints


cdef inline vec if_large_enough(
    const Node* node, vec rows, vec weight, vec gain
) noexcept nogil:
    """Return `gain` where a side has enough rows and weight."""
    if node.count_at:
        gain = if_greater(splat(node.min_rows), rows, splat(ILLEGAL), gain)
    return if_greater(splat(node.min_weight), weight, splat(ILLEGAL), gain)


cdef inline vec if_monotonic(
    const Node* node, int direction, vec left_value, vec right_value, vec gain
) noexcept nogil:
    """Return `gain` where the children's values run in `direction`, within the node's bounds."""
    cdef vec low = left_value if direction > 0 else right_value
    cdef vec high = right_value if direction > 0 else left_value
    gain = if_greater(low, high, splat(ILLEGAL), gain)
    gain = if_greater(splat(node.lower), low, splat(ILLEGAL), gain)
    return if_greater(high, splat(node.upper), splat(ILLEGAL), gain)


cdef inline vec if_sides_fit(
    const Node* node, const double* up_to_left, const double* up_to_right, Py_ssize_t stride,
    vec gain,
) noexcept nogil:
    cdef Py_ssize_t counts = node.count_at * stride
    gain = if_large_enough(node, load(up_to_left + counts), load(up_to_left), gain)
    return if_large_enough(
        node,
        splat(node.n_rows) - load(up_to_right + counts),
        splat(node.totals[0]) - load(up_to_right),
        gain,
    )


cdef inline double score_cuts(
    const Node* node, const Cuts* cuts, int direction, double* gains
) noexcept nogil:
    """Write each cut's gain and return the largest. Lanes past the last cut repeat another."""
    cdef const double* sums
    cdef double totals[2]
    cdef Py_ssize_t vector, c, stride = cuts.stride
    cdef vec left, right, gain, left_sum, top = splat(ILLEGAL)
    cdef bint simple = has_one_quadratic_sum(node), constrained = node.is_constrained
    totals[0] = node.totals[0]
    totals[1] = node.totals[1]
    for vector in range(n_vectors(cuts.n)):
        c = vector * LANES
        sums = cuts.sums + c
        left = load(sums)
        right = splat(totals[0]) - left
        if simple:
            gain = quadratic_gain(totals, sums, stride, 1, left, right)
        else:
            gain = any_gain(node, sums, stride, left, right)
        gain = if_greater(vmin(left, right), splat(0), gain, splat(ILLEGAL))
        if constrained:
            gain = if_sides_fit(node, sums, sums, stride, gain)
            if direction:
                left_sum = load(sums + stride)
                gain = if_monotonic(
                    node, direction, left_sum / left, (splat(totals[1]) - left_sum) / right, gain
                )
        store(gains + c, gain)
        top = vmax(gain, top)
    return largest(top)


# Bounds. `sums` points at the cuts that end LANES bins, so `sums - 1` is where they start.


cdef inline vec excess_range(
    const Node* node, const double* sums, Py_ssize_t stride, Py_ssize_t s, double mean, vec* middle
) noexcept nogil:
    """Inside a bin, the left side's excess stays within the returned distance of `middle`.

    It rises by at most the bin's positive residuals and falls by at most its negative ones.
    """
    cdef vec before = load(sums - 1), after = load(sums)
    cdef vec sum_before = load(sums + s * stride - 1), sum_after = load(sums + s * stride)
    cdef const double* deviations = sums + (node.deviations_at + s - 1) * stride
    middle[0] = splat(0.5) * (sum_before + sum_after - splat(mean) * (before + after))
    if node.deviations_at:
        return splat(0.5) * (load(deviations) - load(deviations - 1))
    # Targets of 0 and 1 have residuals of -mean and 1 - mean.
    return splat(0.5 - mean) * (sum_after - sum_before) + splat(0.5 * mean) * (after - before)


cdef inline vec quadratic_bound(
    const Node* node, const double* means, const double* sums, Py_ssize_t stride, Py_ssize_t n_sums
) noexcept nogil:
    cdef vec total = splat(node.totals[0]), before = load(sums - 1), after = load(sums)
    cdef vec middle, reach, squares = splat(0), linear = splat(0)
    cdef Py_ssize_t s
    for s in range(1, n_sums + 1):
        reach = excess_range(node, sums, stride, s, means[s], &middle)
        reach += vabs(middle)
        squares += reach * reach
        linear += reach * splat(max(means[s], 1 - means[s]))
    # left * right is concave in left, so inside a bin it is smallest at one of the edges.
    cdef vec spread = vmin(before * (total - before), after * (total - after))
    # Near either end that is next to nothing. But excess / weight is at most the largest residual.
    cdef vec far_side = vmax(before, total - after)
    cdef vec tiny = splat(DBL_MIN)
    return total * total * vmin(squares / vmax(spread, tiny), linear / vmax(far_side, tiny))


cdef inline vec side_bound(vec excess, vec least_weight, double mean) noexcept nogil:
    """Bound one side's logarithmic gain. Targets lie in [0, 1], so an excess needs weight."""
    cdef vec expected = vmax(splat(mean) * least_weight, -excess)
    expected = vmax(expected, excess * splat(mean / max(1 - mean, 1e-100)))
    return relative_entropy(expected + excess, expected)


cdef inline vec divergence_bound(
    vec middle, vec distance, vec left, vec right, double mean
) noexcept nogil:
    cdef vec low = middle - distance, high = middle + distance
    return vmax(
        side_bound(low, left, mean) + side_bound(-low, right, mean),
        side_bound(high, left, mean) + side_bound(-high, right, mean),
    )


cdef inline vec logarithmic_bound(
    const Node* node, const double* means, const double* sums, Py_ssize_t stride
) noexcept nogil:
    cdef vec left = load(sums - 1), right = splat(node.totals[0]) - load(sums)
    cdef vec middle, distance, bound = splat(1e-13 * node.totals[0])
    cdef Py_ssize_t s
    for s in range(1, node.n_sums + 1):
        distance = excess_range(node, sums, stride, s, means[s], &middle)
        bound += divergence_bound(middle, distance, left, right, means[s])
        if has_unlisted_class(node):
            bound += divergence_bound(-middle, distance, left, right, 1 - means[s])
    return bound


cdef inline vec any_bound(
    const Node* node, const double* means, const double* sums, Py_ssize_t stride
) noexcept nogil:
    if node.criterion == ENTROPY or node.criterion == POISSON:
        return logarithmic_bound(node, means, sums, stride)
    cdef vec bound = quadratic_bound(node, means, sums, stride, node.n_sums)
    if node.criterion == MISCLASSIFICATION:
        return majority_gain(node, sums, sums - 1, stride) + tie_breaker(node, bound)
    return bound


cdef inline double bound_bins(
    const Node* node, const Cuts* cuts, double* means, double* bounds
) noexcept nogil:
    """Write a gain that no cut inside each bin exceeds, and return the largest."""
    cdef const double* sums
    cdef Py_ssize_t vector, b, s, stride = cuts.stride
    cdef vec bound, top = splat(ILLEGAL)
    cdef bint simple = has_one_quadratic_sum(node)
    for s in range(1, node.n_sums + 1):
        means[s] = node.totals[s] / node.totals[0]
    for vector in range(n_vectors(cuts.n)):
        b = vector * LANES
        sums = cuts.sums + b
        if simple:
            bound = quadratic_bound(node, means, sums, stride, 1)
        else:
            bound = any_bound(node, means, sums, stride)
        # A bound may be met exactly, and must not then lose a tie to rounding.
        bound = if_greater(load(sums), load(sums - 1), bound * splat(1 + 1e-13), splat(ILLEGAL))
        if node.is_constrained:
            bound = if_sides_fit(node, sums, sums - 1, stride, bound)
        store(bounds + b, bound)
        top = vmax(bound, top)
    return largest(top)
