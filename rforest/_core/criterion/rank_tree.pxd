"""Weighted quantiles of a growing set of ranks, in logarithmic time.

The ranks are the leaves of a tree with eight branches to a node. For each branch, a node holds the
weight, and the weighted targets, of the branches before it.
"""
from libc.string cimport memset

from ..base.lanes cimport LANES, bit_length, count_less, if_greater, load, splat, store, vec


cdef enum:
    BRANCH_BITS = 3
    BRANCHES = 8
    NODE_SIZE = 16
    MAX_LAYERS = 10


cdef struct RankTree:
    double* nodes
    int n_layers
    double* layers[MAX_LAYERS]  # from the leaves up


cdef struct Reached:
    Py_ssize_t rank
    double weight_below
    double sum_below


cdef inline Py_ssize_t rank_tree_size(Py_ssize_t n_ranks) noexcept nogil:
    return NODE_SIZE * (n_ranks // (BRANCHES - 1) + MAX_LAYERS)


cdef inline void clear_ranks(RankTree* tree, Py_ssize_t n_ranks) noexcept nogil:
    cdef Py_ssize_t size = 0
    cdef int layer
    tree.n_layers = (bit_length(n_ranks - 1) + BRANCH_BITS - 1) // BRANCH_BITS
    for layer in range(tree.n_layers):
        tree.layers[layer] = tree.nodes + size
        size += NODE_SIZE * (((n_ranks - 1) >> BRANCH_BITS * (layer + 1)) + 1)
    memset(tree.nodes, 0, size * sizeof(double))


cdef inline void add_rank(
    const RankTree* tree, Py_ssize_t rank, double weight, double weighted_target
) noexcept nogil:
    cdef double[BRANCHES] branch_numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef vec branch, number, zero = splat(0)
    cdef double* cells
    cdef int layer, vector
    for layer in range(tree.n_layers):
        branch = splat(rank & (BRANCHES - 1))
        rank >>= BRANCH_BITS
        for vector in range(BRANCHES // LANES):
            cells = tree.layers[layer] + rank * NODE_SIZE + vector * LANES
            number = load(branch_numbers + vector * LANES)
            store(cells, load(cells) + if_greater(number, branch, splat(weight), zero))
            cells += BRANCHES
            store(cells, load(cells) + if_greater(number, branch, splat(weighted_target), zero))


cdef inline Reached rank_reaching(
    const RankTree* tree, Py_ssize_t n_ranks, double weight
) noexcept nogil:
    """Find the first rank at which the running weight reaches a positive `weight`."""
    cdef Reached found = Reached(0, 0, 0)
    cdef const double* node
    cdef int layer, vector, branch
    for layer in range(tree.n_layers - 1, -1, -1):
        node = tree.layers[layer] + found.rank * NODE_SIZE
        branch = -1
        for vector in range(BRANCHES // LANES):
            branch += count_less(load(node + vector * LANES), splat(weight - found.weight_below))
        branch = max(branch, 0)  # the clamps matter only with negative weights
        found.rank = min(found.rank * BRANCHES + branch, (n_ranks - 1) >> BRANCH_BITS * layer)
        found.weight_below += node[branch]
        found.sum_below += node[BRANCHES + branch]
    return found
