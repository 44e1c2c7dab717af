"""Turn a grown tree's cuts on keys into ordered splits of categories (see tree/nodes.pxd)."""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.floats cimport float_key, key_float
from ..base.runtime cimport address, drop_gil, retake_gil
from ..base.sorting cimport index_of, item_of, key_of, sort_items
from ..tree.nodes cimport CATEGORY_ORDER, CUT_BITS, TABLE_ALIGNMENT, Branch


cdef struct Cuts:
    # The splits on one key.
    int64_t* items  # a threshold above a node
    Py_ssize_t n
    int64_t* spare
    float* thresholds  # distinct and rising
    Py_ssize_t n_thresholds


cdef void group_splits(
    const Branch* branches, Py_ssize_t n_nodes, int64_t[::1] ends, int64_t* items
) noexcept nogil:
    """List the splits feature by feature. `ends` comes in as zeros."""
    cdef Py_ssize_t node, feature, total = 0
    for node in range(n_nodes):
        ends[branches[node].feature] += branches[node].left != 0
    for feature in range(ends.shape[0]):
        ends[feature], total = total, total + ends[feature]
    for node in range(n_nodes):
        if branches[node].left:
            feature = branches[node].feature
            items[ends[feature]] = item_of(float_key(<float>branches[node].threshold), node)
            ends[feature] += 1


cdef void number_thresholds(Cuts* cuts) noexcept nogil:
    """List the distinct thresholds, and put each one's number in its place in the items."""
    cdef Py_ssize_t i, last = -1
    cdef float threshold, previous = NAN
    sort_items(cuts.items, cuts.spare, cuts.n)
    for i in range(cuts.n):
        threshold = key_float(key_of(cuts.items[i]))
        last += threshold != previous
        cuts.thresholds[last] = previous = threshold
        cuts.items[i] = item_of(last, index_of(cuts.items[i]))
    cuts.n_thresholds = last + 1


cdef void write_table(
    const Cuts* cuts, const float* keys, Py_ssize_t n_levels, uint32_t* table
) noexcept nogil:
    """A level's rank is the number of thresholds below its key, which keeps the cuts small."""
    cdef uint32_t* ranks = table + 1
    cdef uint32_t half, n = cuts.n_thresholds + 1
    cdef Py_ssize_t level
    table[0] = n_levels
    # All levels take each step of the bisection together, so that none waits for a load.
    while n > 1:
        half = n // 2
        for level in range(n_levels):
            ranks[level] += half * (cuts.thresholds[ranks[level] + half - 1] < keys[level])
        n -= half


cdef void point_to_table(
    const Cuts* cuts, Branch* branches, int32_t feature, const uint32_t* pool, int64_t start
) noexcept nogil:
    cdef Branch* branch
    cdef uint32_t cut
    cdef Py_ssize_t i
    for i in range(cuts.n):
        branch = branches + index_of(cuts.items[i])
        cut = key_of(cuts.items[i])
        branch.kind = CATEGORY_ORDER
        branch.feature = feature
        branch.threshold = start << CUT_BITS | cut
        branch.missing_right = pool[start + 1] > cut


def cut_levels_in_order(
    array,
    pool,
    Py_ssize_t n_features,
    const int32_t[::1] sources,
    const int64_t[::1] starts,
    const float[::1] keys,
):
    """Turn the splits on feature `n_features + k` into ordered ones on `sources[k]`, in place.

    `keys[starts[k]:starts[k + 1]]` has the number that each level stands for. Return the pool with
    the tables of ranks added, and the features that had splits before the change.
    """
    cdef Branch* branches = <Branch*>address(array)
    cdef Py_ssize_t k, n_nodes = len(array), n_keys = sources.shape[0], size = len(pool)
    grown = np.zeros(size + starts[n_keys] + n_keys * TABLE_ALIGNMENT, np.uint32)
    grown[:size] = pool
    cdef uint32_t* words = <uint32_t*>address(grown)
    cdef int64_t[::1] ends = np.zeros(n_features + n_keys, np.int64)
    cdef int64_t[:, ::1] items = np.empty((2, n_nodes), np.int64)
    cdef float[::1] thresholds = np.empty(n_nodes, np.float32)
    cdef Cuts cuts = Cuts(NULL, 0, &items[1, 0], &thresholds[0], 0)
    cdef PyThreadState* thread = drop_gil(4 * (n_nodes + starts[n_keys]))
    group_splits(branches, n_nodes, ends, &items[0, 0])
    for k in range(n_keys):
        cuts.items = &items[0, ends[n_features + k - 1]]
        cuts.n = ends[n_features + k] - ends[n_features + k - 1]
        if cuts.n:
            size = (size + TABLE_ALIGNMENT - 1) // TABLE_ALIGNMENT * TABLE_ALIGNMENT
            number_thresholds(&cuts)
            write_table(&cuts, &keys[starts[k]], starts[k + 1] - starts[k], words + size)
            point_to_table(&cuts, branches, sources[k], words, size)
            size += 1 + words[size]
    retake_gil(thread)
    used = [k for k in range(ends.shape[0]) if ends[k] > (ends[k - 1] if k else 0)]
    return grown[:size].copy(), used
