"""Passes over a tree's shape, given as `lefts`: each node's left child, or 0 in a leaf."""
import numpy as np

from libc.stdint cimport int32_t

from ..data.inputs cimport read_settings
from ..data.settings cimport Settings
from .structure cimport Structure, allocate_structure, list_depth_first, offer, prune, take_best


def preorder_ids(const int32_t[:] lefts):
    """Return each node's position in a depth-first walk that goes left first."""
    cdef Py_ssize_t node, left, n_nodes = lefts.shape[0]
    cdef int32_t[::1] sizes = np.ones(n_nodes, np.int32)
    result = np.zeros(n_nodes, np.int32)
    cdef int32_t[::1] ids = result
    with nogil:
        for node in range(n_nodes - 1, -1, -1):
            left = lefts[node]
            if left:
                sizes[node] += sizes[left] + sizes[left + 1]
        for node in range(n_nodes):
            left = lefts[node]
            if left:
                ids[left] = ids[node] + 1
                ids[left + 1] = ids[left] + sizes[left]
    return result


def depths(const int32_t[:] lefts):
    result = np.zeros(lefts.shape[0], np.int32)
    cdef int32_t[::1] totals = result
    cdef Py_ssize_t node, left
    with nogil:
        for node in range(lefts.shape[0]):
            left = lefts[node]
            if left:
                totals[left] = totals[node] + 1
                totals[left + 1] = totals[left]
    return result


def first_tests(const int32_t[::1] lefts, const unsigned char[::1] is_test):
    """Return, for each leaf, the first node above it for which `is_test` holds; or -1."""
    result = np.empty(lefts.shape[0] // 2 + 2, np.int32)
    cdef int32_t[::1] of_leaves = result, firsts = np.empty(lefts.shape[0] + 1, np.int32)
    cdef Py_ssize_t node, left, n_leaves = 0
    cdef int32_t first
    with nogil:
        firsts[0] = -1
        for node in range(lefts.shape[0]):
            first = firsts[node]
            of_leaves[n_leaves] = first
            n_leaves += lefts[node] == 0
            first = node if (first < 0) & is_test[node] else first
            # A leaf writes past the end, which saves a branch.
            left = lefts[node] + (lefts[node] == 0) * lefts.shape[0]
            firsts[left] = first
            firsts[min(left + 1, lefts.shape[0])] = first
    return result[:n_leaves]


def mix_upwards(const int32_t[:] lefts, const double[::1] shares, double[:, ::1] values):
    """From the leaves up, add to each split's row its children's rows times their `shares`."""
    cdef Py_ssize_t node, left, j
    with nogil:
        for node in range(lefts.shape[0] - 1, -1, -1):
            left = lefts[node]
            if left:
                for j in range(values.shape[1]):
                    values[node, j] += (
                        shares[left] * values[left, j] + shares[left + 1] * values[left + 1, j]
                    )


def least_gain(settings, double scale):
    """Return what the builder asks a split to gain, in targets that are multiplied by `scale`."""
    cdef Settings limits
    read_settings(&limits, settings, scale)
    return limits.least_gain


def select_splits(
    const int32_t[:] lefts, const double[::1] gains, const unsigned char[::1] is_allowed, settings,
    double scale,
):
    """Return the splits that the budget of leaves and pruning keep, in the builder's order."""
    cdef list memory = []
    cdef Settings limits
    cdef Structure tree
    cdef int32_t node, side, number
    read_settings(&limits, settings, scale)
    allocate_structure(&tree, memory, lefts.shape[0] + 1)
    # The split of node i gets the number i + 1.
    tree.splits[0].children[0] = is_allowed[0]
    for node in range(lefts.shape[0]):
        tree.splits[node + 1].gain = gains[node]
        for side in range(2 * is_allowed[node]):
            number = lefts[node] + side + 1
            tree.splits[node + 1].children[side] = number * is_allowed[number - 1]
    if not limits.max_leaf_nodes:
        list_depth_first(&tree)
    elif is_allowed[0]:
        offer(&tree, 1)
    while tree.n_waiting and tree.n_splits + 1 < limits.max_leaf_nodes:
        for number in tree.splits[take_best(&tree)].children:
            if number:
                offer(&tree, number)
    if limits.leaf_price > 0:
        prune(&tree, limits.leaf_price)
    result = np.empty(tree.n_splits, np.intp)
    cdef Py_ssize_t[::1] kept = result
    for number in range(tree.n_splits):
        kept[number] = tree.order[number] - 1
    return result
