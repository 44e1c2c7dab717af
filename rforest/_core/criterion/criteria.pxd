"""The gain of cuts, from the sums on their left. Only an illegal cut gains less than 0."""
from ..search.histogram cimport Cuts
from ..base.lanes cimport LANES, if_greater, largest, load, n_vectors, splat, store, vec, vlog, vmax, vmin
from .node cimport Node
from ..data.settings cimport ENTROPY, GINI, MISCLASSIFICATION, POISSON, SQUARED_ERROR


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


cdef inline vec contrast_of(vec left_sum, vec total, vec left, vec right) noexcept nogil:
    # Written so that swapping the sides changes only the sign.
    return left_sum * right - (total - left_sum) * left


cdef inline vec quadratic_gain(
    const double* totals, const double* sums, Py_ssize_t stride, Py_ssize_t n_sums,
    vec left, vec right,
) noexcept nogil:
    """Squared error, and Gini impurity as squared error of indicators; times the node's weight."""
    cdef vec contrast, squares = splat(0)
    cdef Py_ssize_t s
    for s in range(1, n_sums + 1):
        contrast = contrast_of(load(sums + s * stride), splat(totals[s]), left, right)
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
        gain += divergence(
            node, node.totals[0] - node.totals[1], left - load(sums + stride), left, right
        )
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


cdef inline vec if_both_weigh(vec left, vec right, vec gain) noexcept nogil:
    return if_greater(vmin(left, right), splat(0), gain, splat(ILLEGAL))


cdef inline vec legal_gain(
    const Node* node, const double* sums, Py_ssize_t stride, int direction
) noexcept nogil:
    cdef vec left = load(sums), right = splat(node.totals[0]) - left, left_sum
    cdef vec gain = if_both_weigh(left, right, any_gain(node, sums, stride, left, right))
    if node.is_constrained:
        gain = if_sides_fit(node, sums, sums, stride, gain)
        if direction:
            left_sum = load(sums + stride)
            gain = if_monotonic(
                node, direction, left_sum / left, (splat(node.totals[1]) - left_sum) / right, gain
            )
    return gain


cdef inline double score_cuts(
    const Node* node, const Cuts* cuts, int direction, double* gains
) noexcept nogil:
    """Write each cut's gain and return the largest. Lanes past the last cut repeat another."""
    cdef const double* sums
    cdef double totals[2]
    cdef Py_ssize_t vector, stride = cuts.stride
    cdef vec left, right, gain, top = splat(ILLEGAL)
    cdef bint simple = has_one_quadratic_sum(node) and not node.is_constrained
    totals[0] = node.totals[0]
    totals[1] = node.totals[1]
    for vector in range(n_vectors(cuts.n)):
        sums = cuts.sums + vector * LANES
        if simple:
            left = load(sums)
            right = splat(totals[0]) - left
            gain = if_both_weigh(left, right, quadratic_gain(totals, sums, stride, 1, left, right))
        else:
            gain = legal_gain(node, sums, stride, direction)
        store(gains + vector * LANES, gain)
        top = vmax(gain, top)
    return largest(top)
