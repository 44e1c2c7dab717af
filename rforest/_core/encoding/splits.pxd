"""Turn a grown tree's splits of encodings into ordered splits of levels (see tree/nodes.pxd)."""
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.floats cimport float_key, key_float
from ..base.sorting cimport index_of, item_of, key_of, sort_items
from ..tree.nodes cimport CATEGORY_ORDER, RANK_BITS, Branch


cdef struct EncodedSplits:
    # The splits on one encoding.
    int64_t* items  # a threshold above a node
    Py_ssize_t n
    int64_t* spare
    float* thresholds  # distinct and rising
    Py_ssize_t n_thresholds


cdef inline void group_splits(
    const Branch* branches, Py_ssize_t n_nodes, Py_ssize_t n_features, int64_t* ends, int64_t* items
) noexcept nogil:
    """List the splits feature by feature. `ends` comes in as zeros."""
    cdef Py_ssize_t node, feature, total = 0
    for node in range(n_nodes):
        ends[branches[node].feature] += branches[node].left != 0
    for feature in range(n_features):
        ends[feature], total = total, total + ends[feature]
    for node in range(n_nodes):
        if branches[node].left:
            feature = branches[node].feature
            items[ends[feature]] = item_of(float_key(<float>branches[node].threshold), node)
            ends[feature] += 1


cdef inline void number_thresholds(EncodedSplits* splits) noexcept nogil:
    """List the distinct thresholds, and put each one's number in its place in the items."""
    cdef Py_ssize_t i, last = -1
    cdef float threshold, previous = NAN
    sort_items(splits.items, splits.spare, splits.n)
    for i in range(splits.n):
        threshold = key_float(key_of(splits.items[i]))
        last += threshold != previous
        splits.thresholds[last] = previous = threshold
        splits.items[i] = item_of(last, index_of(splits.items[i]))
    splits.n_thresholds = last + 1


cdef inline void write_table(
    const EncodedSplits* splits, const float* encoded, Py_ssize_t n_levels, uint32_t* table
) noexcept nogil:
    """A level's rank is the number of thresholds below its encoding, so ranks stay small."""
    cdef uint32_t* ranks = table + 1
    cdef uint32_t half, n = splits.n_thresholds + 1
    cdef Py_ssize_t level
    table[0] = n_levels
    # All levels take each step of the bisection together, so that none waits for a load.
    while n > 1:
        half = n // 2
        for level in range(n_levels):
            ranks[level] += half * (splits.thresholds[ranks[level] + half - 1] < encoded[level])
        n -= half


cdef inline void point_to_table(
    const EncodedSplits* splits, Branch* branches, int32_t feature, const uint32_t* pool,
    int64_t start,
) noexcept nogil:
    cdef Branch* branch
    cdef uint32_t last_rank
    cdef Py_ssize_t i
    for i in range(splits.n):
        branch = branches + index_of(splits.items[i])
        last_rank = key_of(splits.items[i])
        branch.kind = CATEGORY_ORDER
        branch.feature = feature
        branch.threshold = start << RANK_BITS | last_rank
        branch.missing_right = pool[start + 1] > last_rank
