"""The terms of survival: log-rank scores, which are then split as any numbers are.

A row's score is its event indicator, less the node's Nelson-Aalen cumulative hazard at its time.
Summed over one side of a cut, that is the numerator of the log-rank statistic.
"""
from libc.stdint cimport int32_t, int64_t

from ..base.network cimport Grid, Keys, allocate_grid, allocate_keys, sort_keys
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, key_of
from .node cimport Node, read_ranks, weight_at


cdef struct HazardScratch:
    Grid grid
    int32_t* times
    int64_t* items
    int64_t* spare_items
    double* scores


cdef inline int allocate_hazard_scratch(HazardScratch* work, list memory, Py_ssize_t n) except -1:
    allocate_grid(&work.grid, memory)
    work.times = allocate_keys(memory, n)
    work.items = <int64_t*>scratch(memory, n, sizeof(int64_t))
    work.spare_items = <int64_t*>scratch(memory, n, sizeof(int64_t))
    work.scores = <double*>scratch(memory, n, sizeof(double))
    return 0


cdef inline void find_scores(const Node* node, HazardScratch* work) noexcept nogil:
    cdef const int64_t* items = work.items
    cdef double* scores = work.scores
    cdef double events, leaving, at_risk = 0, hazard = 0
    cdef Py_ssize_t i, stop, start = 0, n = node.rows.n
    cdef Keys times = Keys(work.times, 0, 0, 0)
    read_ranks(node, 0, &times)
    sort_keys(&work.grid, times, work.items, work.spare_items)
    for i in range(n):
        scores[i] = node.targets.numbers[node.rows.ids[i]]
        at_risk += weight_at(node, i)
    while start < n:
        events = leaving = 0
        stop = start
        while stop < n and key_of(items[stop]) == key_of(items[start]):
            i = index_of(items[stop])
            events += weight_at(node, i) * scores[i]
            leaving += weight_at(node, i)
            stop += 1
        hazard += events / at_risk if at_risk > 0 else 0
        at_risk -= leaving
        for i in range(start, stop):
            scores[index_of(items[i])] -= hazard
        start = stop
