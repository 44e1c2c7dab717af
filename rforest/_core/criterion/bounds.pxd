"""Upper bounds on the gain of the cuts inside bins.

Each gain grows with the size of a side's excess and falls with the weight of either side, which is
what the bounds use. Throughout, `ends` holds the cuts that end LANES bins, and `starts` those
before them.
"""
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from ..base.lanes cimport (
    LANES, if_greater, largest, long_load, long_splat, lvec, n_vectors, specialised, splat,
    store_in_pairs, vabs, vec, vmax, vmin,
)
from ..data.settings cimport LOGARITHMIC, MAJORITY, QUADRATIC
from .entropy cimport entropy_gain, entropy_rounding
from .gains cimport (
    ILLEGAL, divergence, if_sides_fit, left_of, majority_gain, offset_of, tie_breaker,
)
from .node cimport Node
from .sums cimport Cuts, Field, Terms, to_term, to_units, unpack, value_in


cdef struct Bins:
    Cuts starts
    Cuts ends
    const double* means  # per sum
    double bar  # some cut gains this much, so a bound below it need not be tight


cdef inline bint needs_deviations(const Node* node) noexcept nogil:
    """Those of indicators follow from their sums."""
    return not node.targets.n_classes


cdef inline Py_ssize_t bounded_width(const Node* node) noexcept nogil:
    """Return the words in a bin: the node's, and then a deviation for each sum if needed."""
    cdef Py_ssize_t width = node.layout.n_words + node.layout.n_sums * needs_deviations(node)
    return width + (width == 3 and not node.terms.slots)


cdef inline Field deviation_field(const Node* node, Py_ssize_t s) noexcept nogil:
    return Field(node.layout.n_words + s - 1, 0, -1, node.layout.fields[s].bias)


cdef inline void add_one_deviation(
    const Node* node, const int64_t* terms, Py_ssize_t n, int64_t* out
) noexcept nogil:
    cdef Field weight = node.layout.fields[0], total = node.layout.fields[1]
    cdef vec mean = splat(node.totals[1] / node.totals[0])
    cdef lvec words, deviations
    cdef Py_ssize_t i
    for i in range(n_vectors(n)):
        words = long_load(terms + i * LANES)
        deviations = to_units(total, vabs(unpack(total, words) - mean * unpack(weight, words)))
        store_in_pairs(out + 2 * i * LANES, words, deviations + long_splat(1))


cdef inline void add_deviations(
    const Node* node, Terms terms, Py_ssize_t n, int64_t* out
) noexcept nogil:
    """Copy dense terms, and let each row add the size of its residuals too, rounded up."""
    cdef Py_ssize_t i, j, s, width = bounded_width(node)
    cdef const Field* fields = node.layout.fields
    cdef const int64_t* words
    cdef Field field
    cdef double mean
    if terms.width == 1:
        add_one_deviation(node, terms.values, n, out)
        return
    for i in range(n):
        for j in range(terms.width):
            out[i * width + j] = terms.values[i * terms.width + j]
        out[i * width + width - 1] = 0
    for s in range(1, node.layout.n_sums + 1):
        field = deviation_field(node, s)
        mean = node.totals[s] / node.totals[0]
        for i in range(n):
            words = terms.values + i * terms.width
            out[i * width + field.word] = 1 + to_term(
                &field, fabs(value_in(fields + s, words) - mean * value_in(fields, words))
            )


cdef inline specialised excess_range(
    const Node* node, Bins bins, Py_ssize_t s, vec before, vec after, vec* middle, vec* distance
) noexcept nogil:
    """Inside a bin, the left side's excess stays within `distance` of `middle`.

    It rises by at most the bin's positive residuals and falls by at most its negative ones.
    """
    cdef vec sum_before = left_of(node, bins.starts, s), sum_after = left_of(node, bins.ends, s)
    cdef double mean = bins.means[s]
    cdef Field field
    middle[0] = splat(0.5) * (sum_before + sum_after - splat(mean) * (before + after))
    if needs_deviations(node):
        field = deviation_field(node, s)
        distance[0] = splat(0.5) * unpack(field, (
            long_load(bins.ends.words + field.word * bins.ends.stride)
            - long_load(bins.starts.words + field.word * bins.ends.stride)
        ))
    else:  # targets of 0 and 1 have residuals of -mean and 1 - mean
        distance[0] = (
            splat(0.5 - mean) * (sum_after - sum_before) + splat(0.5 * mean) * (after - before)
        )


cdef inline vec quadratic_bound(const Node* node, Bins bins, vec before, vec after) noexcept nogil:
    cdef vec middle, most, squares = splat(0), linear = splat(0), total = splat(node.totals[0])
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        excess_range(node, bins, s, before, after, &middle, &most)
        most += vabs(middle)
        squares += most * most
        linear += most * splat(max(bins.means[s], 1 - bins.means[s]))
    # left * right is concave in left, so inside a bin it is smallest at one of the edges.
    cdef vec spread = vmin(before * (total - before), after * (total - after))
    # Near either end that is next to nothing. But excess / weight is at most the largest residual.
    cdef vec far_side = vmax(before, total - after)
    cdef vec difference = squares * far_side - linear * spread
    return total * total * if_greater(splat(0), difference, squares, linear) / vmax(
        if_greater(splat(0), difference, spread, far_side), splat(DBL_MIN)
    )


cdef inline vec side_bound(
    const Node* node, vec excess, vec least_weight, double mean, double offset
) noexcept nogil:
    """Bound one side's logarithmic gain. Targets lie in [0, 1], so an excess needs weight."""
    cdef vec weight = vmax(least_weight, excess * splat(1 / max(1 - mean, 1e-100)))
    weight = vmax(weight, excess * splat(-1 / max(mean, 1e-100)))
    cdef vec expected = splat(mean + offset) * weight
    if not node.entropy.is_used:
        return divergence(expected, excess)
    # Here only noise needs a tight bound, and log(1 + u) <= u (6 + u) / (6 + 4 u) is enough.
    return excess * excess * (splat(3) * expected + excess) / vmax(
        expected * (splat(6) * expected + splat(4) * excess), splat(DBL_MIN)
    )


cdef inline vec divergence_bound(
    const Node* node, vec middle, vec distance, vec left, vec right, double mean, double offset
) noexcept nogil:
    cdef vec low = middle - distance, high = middle + distance
    return vmax(
        side_bound(node, low, left, mean, offset) + side_bound(node, -low, right, mean, offset),
        side_bound(node, high, left, mean, offset) + side_bound(node, -high, right, mean, offset),
    )


cdef inline vec logarithmic_bound(
    const Node* node, Bins bins, vec before, vec after
) noexcept nogil:
    cdef vec middle, distance, right = splat(node.totals[0]) - after, bound = splat(0)
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        excess_range(node, bins, s, before, after, &middle, &distance)
        distance += splat(1e-15 * node.totals[0])  # the rounding of an excess
        bound += divergence_bound(
            node, middle, distance, before, right, bins.means[s], offset_of(node, s)
        )
        if node.classes.are_pairs:
            bound += divergence_bound(node, -middle, distance, before, right, 1 - bins.means[s], 0)
    return bound


cdef inline vec entropy_bound(const Node* node, Bins bins, vec before, vec after) noexcept nogil:
    """The first bound is cheap, and tight for strong signal. The second is tight for noise."""
    cdef vec rounding = splat(entropy_rounding(node))
    cdef vec bound = entropy_gain(node, bins.starts, bins.ends) + rounding
    if largest(bound) < bins.bar:
        return bound
    return vmin(bound, logarithmic_bound(node, bins, before, after) + rounding)


cdef inline vec bound_of(const Node* node, Bins bins, vec before, vec after) noexcept nogil:
    if node.gain == QUADRATIC:
        return quadratic_bound(node, bins, before, after)
    if node.entropy.is_used:
        return entropy_bound(node, bins, before, after)
    if node.gain == LOGARITHMIC:
        return logarithmic_bound(node, bins, before, after)
    if node.gain == MAJORITY:
        return majority_gain(node, bins.ends, bins.starts) + tie_breaker(
            node, quadratic_bound(node, bins, before, after)
        )
    return splat(INFINITY)


cdef inline vec legal_bound(const Node* node, Bins bins) noexcept nogil:
    """Return a gain that no cut inside each bin exceeds."""
    if node.targets.negative_weights:
        return splat(INFINITY)
    cdef vec before = left_of(node, bins.starts, 0), after = left_of(node, bins.ends, 0)
    # A bound may be met exactly, and must not then lose a tie to rounding.
    cdef vec bound = bound_of(node, bins, before, after) * splat(1 + 1e-12)
    if node.limits.are_set:
        bound = if_sides_fit(node, bins.ends, bins.starts, bound)
    return if_greater(after, before, bound, splat(ILLEGAL))
