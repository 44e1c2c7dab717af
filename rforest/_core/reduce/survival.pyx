"""Nelson-Aalen and Kaplan-Meier estimates from the samples of a tree's leaves, and concordance.

A sample's target is its *outcome*: twice the rank of its time, plus one if it is censored. A row
that is censored at the time of an event thus sorts after it, and still counts as at risk.
"""
import numpy as np

from libc.stdint cimport int32_t, int64_t

from ..base.runtime cimport scratch
from .cursors cimport Cursor, SampleLists, lists_of, read_item


cdef struct Steps:
    # Those of one leaf's curve, by rising place, from `first` up to `end`.
    int64_t* places
    double* sizes
    Py_ssize_t first
    Py_ssize_t end


cdef Steps allocate_steps(list memory, starts, leaves) except *:
    """Make room for any of the leaves. An item takes at least a byte of the stream."""
    cdef Py_ssize_t most = (starts[leaves + 1] - starts[leaves]).max()
    return Steps(
        <int64_t*>scratch(memory, most, sizeof(int64_t)),
        <double*>scratch(memory, most, sizeof(double)),
        0,
        0,
    )


cdef int read_hazards(
    const SampleLists* lists, Py_ssize_t leaf, Py_ssize_t n_times, Steps* steps
) except -1 nogil:
    """Find the rank of each time with events, and the share of the weight at risk that has one."""
    cdef Cursor cursor = Cursor(lists.starts[leaf], 0, 0)
    cdef Py_ssize_t i, n = 0
    cdef double weight, outcome, at_risk = 0
    while cursor.position < lists.starts[leaf + 1]:
        weight = read_item(lists, &cursor)
        outcome = lists.values[cursor.entry]
        if not 0 <= outcome < 2 * n_times:
            raise ValueError("The model is damaged: a leaf's sample has an unknown time.")
        if n and steps.places[n - 1] == <int64_t>outcome:
            steps.sizes[n - 1] += weight
        else:
            steps.places[n], steps.sizes[n] = <int64_t>outcome, weight
            n += 1
    # Summing from the last time back subtracts nothing, so no hazard can exceed 1.
    steps.first = steps.end = n
    for i in range(n - 1, -1, -1):
        at_risk += steps.sizes[i]
        if steps.places[i] & 1 == 0:
            steps.first -= 1
            steps.places[steps.first] = steps.places[i] >> 1
            steps.sizes[steps.first] = steps.sizes[i] / at_risk
    return 0


cdef void turn_into_deaths(Steps* steps) noexcept nogil:
    """Replace each hazard by the share of the whole leaf that has its event then."""
    cdef double surviving = 1
    cdef Py_ssize_t i
    for i in range(steps.first, steps.end):
        steps.sizes[i] *= surviving
        surviving -= steps.sizes[i]


cdef void move_to_columns(Steps* steps, const int32_t* column_of_time) noexcept nogil:
    """Merge the steps that share a column, so that each row pays for no more than it asks for."""
    cdef Py_ssize_t i, n = 0
    cdef int32_t column
    for i in range(steps.first, steps.end):
        column = column_of_time[steps.places[i]]
        if n and steps.places[n - 1] == column:
            steps.sizes[n - 1] += steps.sizes[i]
        else:
            steps.places[n], steps.sizes[n] = column, steps.sizes[i]
            n += 1
    steps.first, steps.end = 0, n


def weigh_hazards(samples, const double[::1] weight_of_time):
    """Return, for each leaf, the sum of its hazards times the weights of their times."""
    cdef list memory = []
    result = np.zeros(len(samples.starts) - 1)
    cdef Steps steps = allocate_steps(memory, samples.starts, np.arange(len(result)))
    cdef SampleLists lists = lists_of(samples, None)
    cdef double[::1] sums = result
    cdef Py_ssize_t leaf, i
    with nogil:
        for leaf in range(sums.shape[0]):
            read_hazards(&lists, leaf, weight_of_time.shape[0], &steps)
            for i in range(steps.first, steps.end):
                sums[leaf] += steps.sizes[i] * weight_of_time[steps.places[i]]
    return result


def add_steps(
    samples,
    const int32_t[::1] leaves,
    const int32_t[::1] column_of_time,
    bint of_survival,
    double[:, ::1] out,
):
    """Add to each row of `out` the steps of its leaf's cumulative hazard, or of 1 - survival.

    `column_of_time` never falls. A leaf of -1 adds nothing.
    """
    cdef list memory = []
    cdef Steps steps = allocate_steps(memory, samples.starts, np.maximum(leaves, 0))
    cdef SampleLists lists = lists_of(samples, None)
    cdef const Py_ssize_t[::1] rows_by_leaf = np.argsort(leaves)
    cdef Py_ssize_t k, i, row, leaf = -1
    with nogil:
        for k in range(leaves.shape[0]):
            row = rows_by_leaf[k]
            if leaves[row] != leaf:
                leaf = leaves[row]
                read_hazards(&lists, leaf, column_of_time.shape[0], &steps)
                if of_survival:
                    turn_into_deaths(&steps)
                move_to_columns(&steps, &column_of_time[0])
            for i in range(steps.end):
                out[row, steps.places[i]] += steps.sizes[i]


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

    Rows come by falling outcome. An event is comparable with any higher outcome.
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
