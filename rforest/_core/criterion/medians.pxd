"""Absolute error: how much a side gains by moving from the node's median to its own.

A side starts as the whole node, in a linked list sorted by target, and its rows leave one by one.
Its median then moves only a step or two. Targets are distances from the node's median, and only the
rows between the two medians enter the gain, so no outlier drowns the rest.
"""
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport specialised
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of
from .node cimport Node, weight_at


cdef struct Ranked:
    double weight
    double distance


cdef struct Neighbours:
    int32_t below
    int32_t above


cdef struct MedianSide:
    # Ranks run from 1 to `n_rows`, with an empty row at each end.
    Py_ssize_t n_rows
    int32_t* ranks  # per row of the node
    Ranked* ranked
    Neighbours* neighbours  # per rank, among the rows that are left
    Py_ssize_t median  # its rank
    double surplus  # the weight from that rank up, less the weight below it
    double between  # the weighted distances of the rows that it has passed, twice
    double centre  # the node's median


cdef inline MedianSide* allocate_medians(
    list memory, Py_ssize_t n_rows, Py_ssize_t n_outputs
) except NULL:
    """Return a side for each output."""
    cdef MedianSide* sides = <MedianSide*>scratch(memory, n_outputs, sizeof(MedianSide))
    cdef Neighbours* neighbours = <Neighbours*>scratch(memory, n_rows + 2, sizeof(Neighbours))
    cdef Py_ssize_t output
    for output in range(n_outputs):
        sides[output].ranks = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
        sides[output].ranked = <Ranked*>scratch(memory, n_rows + 2, sizeof(Ranked))
        sides[output].neighbours = neighbours
    return sides


cdef inline void rank_from_median(
    MedianSide* whole, const Node* node, Py_ssize_t output, const int64_t* by_target
) noexcept nogil:
    cdef Py_ssize_t i, place, middle = 0, n = node.rows.n, n_outputs = node.targets.n_outputs
    cdef const double* numbers = node.targets.numbers + output
    cdef double distance, below = 0
    while middle + 1 < n and (
        2 * (below + weight_at(node, index_of(by_target[middle]))) < node.totals[0]
    ):
        below += weight_at(node, index_of(by_target[middle]))
        middle += 1
    whole.centre = numbers[node.rows.ids[index_of(by_target[middle])] * n_outputs]
    for i in range(n):
        place = index_of(by_target[i])
        distance = (numbers[node.rows.ids[place] * n_outputs] - whole.centre) * node.scale.target
        whole.ranks[place] = i + 1
        whole.ranked[i + 1] = Ranked(weight_at(node, place), distance)
    whole.ranked[n + 1] = Ranked(0, 0)
    whole.n_rows, whole.median, whole.surplus = n, middle + 1, node.totals[0] - 2 * below


cdef inline void link_all_rows(const MedianSide* whole) noexcept nogil:
    cdef Neighbours* neighbours = whole.neighbours
    cdef int32_t rank
    for rank in range(whole.n_rows + 2):
        neighbours[rank] = Neighbours(rank - 1, rank + 1)


cdef inline specialised leave_side(MedianSide* side, Py_ssize_t place) noexcept nogil:
    cdef Py_ssize_t rank = side.ranks[place]
    cdef Neighbours around = side.neighbours[rank]
    cdef Ranked row = side.ranked[rank]
    cdef double signed_weight = row.weight * <double>((rank - side.median) >> 31 | 1)
    side.neighbours[around.below].above = around.above
    side.neighbours[around.above].below = around.below
    side.surplus -= signed_weight
    side.between -= row.weight * abs(row.distance) - signed_weight * row.distance
    if rank == side.median:
        side.median = around.above


cdef inline specialised find_median(MedianSide* side) noexcept nogil:
    """The tests for the ends of the list matter only with negative weights."""
    cdef const Ranked* ranked = side.ranked
    while side.surplus > 2 * ranked[side.median].weight and side.median <= side.n_rows:
        side.surplus -= 2 * ranked[side.median].weight
        side.between += 2 * ranked[side.median].weight * ranked[side.median].distance
        side.median = side.neighbours[side.median].above
    while side.surplus < 0 and side.neighbours[side.median].below:
        side.median = side.neighbours[side.median].below
        side.surplus += 2 * ranked[side.median].weight
        side.between -= 2 * ranked[side.median].weight * ranked[side.median].distance


cdef inline double fall_in_error(const MedianSide* side) noexcept nogil:
    return side.between + side.surplus * side.ranked[side.median].distance


cdef inline double side_median(MedianSide side, const Node* node) noexcept nogil:
    """Return the side's median; the mean of two, if they halve its weight."""
    cdef Ranked row = side.ranked[side.median]
    cdef Neighbours around = side.neighbours[side.median]
    cdef Py_ssize_t other = (
        around.below if side.surplus == 0
        else around.above if side.surplus == 2 * row.weight and side.median <= side.n_rows
        else side.median
    )
    return side.centre + (row.distance + side.ranked[other].distance) / 2 / node.scale.target
