"""Absolute error: how much a side gains by moving from the node's median to its own.

Only the rows between those two medians enter that gain. So targets are kept as distances from the
node's median, in two *halves* that are each summed outwards from it, and no outlier drowns the
rest.
"""
from libc.stdint cimport int32_t, int64_t

from ..base.runtime cimport scratch
from ..base.sorting cimport index_of
from .node cimport Node, weight_at
from .rank_tree cimport RankTree, Reached, add_rank, clear_ranks, rank_reaching, rank_tree_size
from .sums cimport unit_of


cdef struct Half:
    RankTree tree
    Py_ssize_t n_ranks
    const double* distances  # by rank
    double weight  # on the side


cdef struct Medians:
    Py_ssize_t n_rows
    # Output by output.
    int32_t* ranks  # per row, within its half; the complement in the lower half
    double* distances  # those of the lower half, and then those of the upper
    Py_ssize_t* n_lower
    double* centres  # the node's medians

    # The side that is being swept.
    const int32_t* side_ranks
    Half halves[2]  # lower, upper


cdef inline int allocate_medians(
    Medians* medians, list memory, Py_ssize_t n_rows, Py_ssize_t n_outputs
) except -1:
    cdef int half
    medians.ranks = <int32_t*>scratch(memory, n_rows * n_outputs, sizeof(int32_t))
    medians.distances = <double*>scratch(memory, n_rows * n_outputs, sizeof(double))
    medians.n_lower = <Py_ssize_t*>scratch(memory, n_outputs, sizeof(Py_ssize_t))
    medians.centres = <double*>scratch(memory, n_outputs, sizeof(double))
    for half in range(2):
        medians.halves[half].tree.nodes = <double*>scratch(
            memory, rank_tree_size(n_rows), sizeof(double)
        )
    return 0


cdef inline void rank_from_median(
    Medians* medians, const Node* node, Py_ssize_t output, const int64_t* by_target
) noexcept nogil:
    cdef Py_ssize_t i, place, middle = 0, n = node.rows.n, n_outputs = node.targets.n_outputs
    cdef const double* numbers = node.targets.numbers + output
    cdef int32_t* ranks = medians.ranks + output * n
    cdef double* distances = medians.distances + output * n
    cdef double distance, below = weight_at(node, index_of(by_target[0]))
    while 2 * below < node.totals[0] and middle + 1 < n:
        middle += 1
        below += weight_at(node, index_of(by_target[middle]))
    cdef double centre = numbers[node.rows.ids[index_of(by_target[middle])] * n_outputs]
    for i in range(n):
        place = index_of(by_target[i])
        distance = (numbers[node.rows.ids[place] * n_outputs] - centre) * node.scale.target
        ranks[place] = i - middle
        distances[i if i >= middle else middle - 1 - i] = abs(distance)
    medians.n_rows = n
    medians.n_lower[output] = middle
    medians.centres[output] = centre


cdef inline void clear_side(Medians* medians, Py_ssize_t output) noexcept nogil:
    cdef Py_ssize_t n_lower = medians.n_lower[output]
    cdef Half* half
    cdef int is_upper
    medians.side_ranks = medians.ranks + output * medians.n_rows
    for is_upper in range(2):
        half = medians.halves + is_upper
        half.n_ranks = medians.n_rows - n_lower if is_upper else max(n_lower, 1)
        half.distances = medians.distances + output * medians.n_rows + n_lower * is_upper
        half.weight = 0
        clear_ranks(&half.tree, half.n_ranks)


cdef inline void add_to_side(Medians* medians, Py_ssize_t place, double weight) noexcept nogil:
    cdef int32_t rank = medians.side_ranks[place]
    cdef Half* half = medians.halves + (rank >= 0)
    rank ^= rank >> 31
    half.weight += weight
    add_rank(&half.tree, rank, weight, weight * half.distances[rank])


cdef inline double fall_in_error(const Medians* medians) noexcept nogil:
    cdef double surplus = medians.halves[1].weight - medians.halves[0].weight
    cdef const Half* half = medians.halves + (surplus >= 0)
    cdef Reached median = rank_reaching(&half.tree, half.n_ranks, abs(surplus) / 2)
    return 2 * median.sum_below + half.distances[median.rank] * (
        abs(surplus) - 2 * median.weight_below
    )


cdef inline double offset_at(const Medians* medians, double surplus) noexcept nogil:
    """Return the signed distance at which a weight of `surplus` has been passed, up or down."""
    cdef const Half* half = medians.halves + (surplus > 0)
    cdef Py_ssize_t rank = rank_reaching(&half.tree, half.n_ranks, abs(surplus)).rank
    cdef double distance = half.distances[rank]
    return distance if surplus > 0 else -distance


cdef inline double side_median(const Medians* medians, const Node* node) noexcept nogil:
    """Return the side's median of the first output; the mean of two, if they halve its weight."""
    cdef double surplus = (medians.halves[1].weight - medians.halves[0].weight) / 2
    cdef double nudge = unit_of(node.layout.fields) / 4
    cdef double offsets = offset_at(medians, surplus - nudge) + offset_at(medians, surplus + nudge)
    return medians.centres[0] + offsets / 2 / node.scale.target
