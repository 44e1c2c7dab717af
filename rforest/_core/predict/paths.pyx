"""From the leaves that rows reach to the ids that users know: of those leaves, and of the paths."""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memset

from ..base.runtime cimport address, drop_gil, retake_gil, scratch

ctypedef fused index:
    int32_t
    int64_t


cdef enum:
    GROUP = 8  # paths that are traced together, since each step of one awaits the last
    N_DEPTHS = 128  # that are told apart when rows are sorted
    TILE = 2048  # rows that are sorted together, whose paths stay in the cache


cdef struct Routes:
    const int32_t* parents
    const int32_t* depths
    int64_t first_id


cdef void sort_by_depth(
    Routes tree, const Py_ssize_t* leaves, Py_ssize_t n_rows, int32_t* order
) noexcept nogil:
    cdef int32_t starts[N_DEPTHS + 1]
    cdef Py_ssize_t row, depth
    memset(starts, 0, sizeof(starts))
    for row in range(n_rows):
        starts[tree.depths[leaves[row]] % N_DEPTHS + 1] += 1
    for depth in range(N_DEPTHS):
        starts[depth + 1] += starts[depth]
    for row in range(n_rows):
        depth = tree.depths[leaves[row]] % N_DEPTHS
        order[starts[depth]] = row
        starts[depth] += 1


cdef void write_paths(
    Routes tree, const Py_ssize_t* leaves, Py_ssize_t n_rows, int64_t* ends, index* out
) noexcept nogil:
    """Write each row's path, root first, just before `ends[row]`, and move that to its start.

    The rows of a group are about equally deep, so that few steps are left to take alone.
    """
    cdef int32_t order[TILE]
    cdef size_t nodes[GROUP]
    cdef index* places[GROUP]
    cdef Py_ssize_t group, k, row, step, shortest
    sort_by_depth(tree, leaves, n_rows, order)
    for group in range((n_rows + GROUP - 1) // GROUP):
        shortest = INT32_MAX
        for k in range(GROUP):
            row = order[min(group * GROUP + k, n_rows - 1)]  # the last may be written twice
            nodes[k], places[k] = leaves[row], out + ends[row] - 1
            shortest = min(shortest, tree.depths[nodes[k]])
        for step in range(shortest):
            for k in range(GROUP):
                places[k][-step] = tree.first_id + nodes[k]
                nodes[k] = tree.parents[nodes[k]]
        for k in range(GROUP):
            step = shortest
            while nodes[k]:
                places[k][-step] = tree.first_id + nodes[k]
                nodes[k] = tree.parents[nodes[k]]
                step += 1
            places[k][-step] = tree.first_id
    for row in range(n_rows):
        ends[row] -= tree.depths[leaves[row]] + 1


def look_up_ids(list trees, const int32_t[:, :] leaves):
    """Return the leaves' ids. A negative leaf counts as the first."""
    result = np.empty((leaves.shape[0], leaves.shape[1]), np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>address(result)
    cdef Py_ssize_t t, row, n_rows = leaves.shape[1]
    cdef const int32_t* ids
    cdef PyThreadState* state
    for t in range(leaves.shape[0]):
        table = trees[t].leaf_ids
        ids, state = <const int32_t*>address(table), drop_gil(n_rows)
        for row in range(n_rows):
            out[t * n_rows + row] = ids[max(leaves[t, row], 0)]
        retake_gil(state)
    return result


def trace_paths(list trees, leaf_ids):
    """Return the ids of the nodes that rows pass, and where those of each row and tree start."""
    cdef const Py_ssize_t* leaves = <const Py_ssize_t*>address(leaf_ids)
    cdef Py_ssize_t t, row, tile, n, n_trees = len(trees), n_rows = leaf_ids.shape[1]
    cdef list memory = []
    cdef Routes* routes = <Routes*>scratch(memory, n_trees, sizeof(Routes))
    row_starts, tree_starts = np.zeros(n_rows + 1, np.int64), np.zeros(n_trees + 1, np.int64)
    cdef int64_t* ends = <int64_t*>address(row_starts)
    cdef int64_t* firsts = <int64_t*>address(tree_starts)
    cdef int64_t total = 0
    for t in range(n_trees):
        parents, depths = trees[t].routes
        memory += [parents, depths]
        routes[t] = Routes(<int32_t*>address(parents), <int32_t*>address(depths), firsts[t])
        firsts[t + 1] = firsts[t] + len(parents)
    with nogil:
        for t in range(n_trees):
            for row in range(n_rows):
                ends[row] += routes[t].depths[leaves[t * n_rows + row]] + 1
        for row in range(n_rows + 1):
            total += ends[row]
            ends[row] = total
    cdef bint is_narrow = max(total, firsts[n_trees]) <= INT32_MAX
    nodes = np.empty(total, np.int32 if is_narrow else np.int64)
    cdef void* out = <void*>address(nodes)
    with nogil:
        for t in range(n_trees - 1, -1, -1):
            for tile in range((n_rows + TILE - 1) // TILE):
                row = tile * TILE
                n = min(n_rows - row, <Py_ssize_t>TILE)
                if is_narrow:
                    write_paths(routes[t], leaves + t * n_rows + row, n, ends + row, <int32_t*>out)
                else:
                    write_paths(routes[t], leaves + t * n_rows + row, n, ends + row, <int64_t*>out)
    return nodes, row_starts.astype(nodes.dtype), tree_starts
