"""Bound the quadratic gain of every cut that parts some of a few given rows from all the others.

The cuts of a sparse feature are such, since its zeros stay together. A side's *spread* is its
squared excess over its weight, and a cut gains that times W^2 / (W - weight).
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from ..data.settings cimport QUADRATIC, label_at
from .node cimport Node, weight_at
from .sums cimport Field, value_in


cdef struct Subset:
    double weight
    double spread  # that no part of it exceeds


cdef inline double squared_shares(const Node* node) noexcept nogil:
    cdef double squares = 0
    cdef Py_ssize_t s
    for s in range(1, node.layout.n_sums + 1):
        squares += node.totals[s] * node.totals[s]
    return squares / (node.totals[0] * node.totals[0])


cdef inline Subset subset_of_numbers(
    const Node* node, const int32_t* places, Py_ssize_t n
) noexcept nogil:
    """By Cauchy and Schwarz, a spread is at most the squared residuals of one sign."""
    cdef Subset subset = Subset(0, 0)
    cdef const int64_t* words
    cdef Field field
    cdef double mean, weight, excess, square, squares, signed_squares
    cdef Py_ssize_t i, s
    for s in range(1, node.layout.n_sums + 1):
        field, mean = node.layout.fields[s], node.totals[s] / node.totals[0]
        subset.weight = squares = signed_squares = 0
        for i in range(n):
            words = node.terms.values + places[i] * node.terms.width
            weight = value_in(node.layout.fields, words)
            excess = value_in(&field, words) - mean * weight
            square = excess * abs(excess) / weight
            subset.weight += weight
            squares += abs(square)
            signed_squares += square
        subset.spread += (squares + abs(signed_squares)) / 2
    return subset


cdef inline Subset subset_of_classes(
    const Node* node, const int32_t* places, Py_ssize_t n, double purity, double* weights
) noexcept nogil:
    """`purity` is the node's `squared_shares`, and `weights` has a zero for each class.

    A class with a share p of the node, and a weight c and a share q of a side, adds
    c (q + purity - 2 p) to the spread. The q add up to 1, so only the largest factor of one counts.
    """
    cdef double weight, offset, total = 0, linear = 0, largest = 0, scale = 2 / node.totals[0]
    cdef int32_t label
    cdef Py_ssize_t i
    for i in range(n):
        label, weight = label_at(node.targets, node.rows, places[i], 0), weight_at(node, places[i])
        offset = purity - scale * node.totals[node.classes.field_of[label]]
        total += weight
        linear += weight * (offset + abs(offset)) / 2
        weights[label] += weight * (1 + (offset - abs(offset)) / 2)
        largest = max(largest, weights[label])
    for i in range(n):
        weights[label_at(node.targets, node.rows, places[i], 0)] = 0
    return Subset(total, linear + largest)


cdef inline double subset_bound(
    const Node* node, const int32_t* places, Py_ssize_t n, double purity, double* weights
) noexcept nogil:
    cdef Subset subset
    cdef double total = node.totals[0]
    if node.gain != QUADRATIC or node.targets.negative_weights or n == node.rows.n:
        return INFINITY
    if node.targets.n_classes and node.targets.n_outputs == 1 and not node.classes.are_pairs:
        subset = subset_of_classes(node, places, n, purity, weights)
    elif node.terms.slots:
        return INFINITY
    else:
        subset = subset_of_numbers(node, places, n)
    subset.spread += 1e-11 * total  # more than rounding can take from it, or add to a gain
    return total * total * subset.spread / (total - subset.weight)
