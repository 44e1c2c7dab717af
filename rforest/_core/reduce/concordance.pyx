"""Count the pairs of rows that risks put in the right order, in n log n steps."""
import numpy as np

from libc.stdint cimport int64_t


cdef inline void add_at(double[::1] sums, Py_ssize_t rank, double weight) noexcept nogil:
    """Add to a Fenwick tree."""
    while rank < sums.shape[0]:
        sums[rank] += weight
        rank |= rank + 1


cdef inline double sum_below(const double[::1] sums, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank > 0:
        total += sums[rank - 1]
        rank &= rank - 1
    return total


def weigh_pairs(
    const int64_t[::1] outcomes, const Py_ssize_t[::1] risk_ranks, const double[::1] weights
):
    """Return the weight of the concordant pairs, a tie counting half, and of all comparable pairs.

    Rows come by falling outcome (see hazards.pyx). An event is comparable with any higher outcome.
    """
    cdef Py_ssize_t i, rank, n_later = 0, n = outcomes.shape[0]
    cdef double[::1] sums = np.zeros(n), at_rank = np.zeros(n)
    cdef double later = 0, concordant = 0, comparable = 0
    with nogil:
        for i in range(n):
            if outcomes[i] & 1:
                continue
            while outcomes[n_later] > outcomes[i]:
                add_at(sums, risk_ranks[n_later], weights[n_later])
                at_rank[risk_ranks[n_later]] += weights[n_later]
                later += weights[n_later]
                n_later += 1
            rank = risk_ranks[i]
            concordant += weights[i] * (sum_below(sums, rank) + at_rank[rank] / 2)
            comparable += weights[i] * later
    return concordant, comparable
