"""Upper bounds on the gain of the cuts inside bins.

A side's *excess* is its sum minus what the node's mean would give it. Each gain grows with the size
of the excess and falls with the weight of either side, which is what the bounds use.

Throughout, `sums` points at the cuts that end LANES bins, so `sums - 1` is where they start.
"""
from libc.float cimport DBL_MIN
from libc.stdint cimport int32_t

from .criteria cimport (
    ILLEGAL, has_one_quadratic_sum, has_unlisted_class, if_sides_fit, majority_gain,
    relative_entropy, tie_breaker,
)
from ..search.histogram cimport Cuts
from ..base.lanes cimport LANES, if_greater, largest, load, n_vectors, splat, store, vabs, vec, vmax, vmin
from .node cimport Node
from ..data.settings cimport ENTROPY, MISCLASSIFICATION, POISSON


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


cdef inline double subset_bound(
    const Node* node, const int32_t* places, Py_ssize_t n
) noexcept nogil:
    """Bound the squared-error gain of parting any of these rows from all others.

    A subset's squared excess, over its weight, is at most the rows' sum of squared residuals.
    """
    cdef double excess, weight = 0, squares = 0, total = node.totals[0]
    cdef double mean = node.totals[1] / total
    cdef const double* terms
    cdef Py_ssize_t i
    for i in range(n):
        terms = node.terms + places[i] * node.full_width
        excess = terms[1] - mean * terms[0]
        squares += excess * excess / terms[0]
        weight += terms[0]
    return (1 + 1e-9) * total * total * squares / max(total - weight, DBL_MIN)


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
