"""Write down a grown tree's splits. filling.pyx does the rest."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.runtime cimport extend, scratch
from ..base.sorting cimport item_of, key_of, sort_items
from ..data.table cimport Table
from ..split.branches cimport Neighbours, set_categories, set_threshold, values_around
from ..tree.nodes cimport Branch
from ..tree.structure cimport Span, Split, Structure
from .filling cimport BRANCHES, CATEGORIES, GAINS, Record
from .growth cimport Growth


cdef enum:
    READ_AHEAD = 128


cdef struct FeatureGains:
    int32_t* owners  # per feature, whose gains it adds to: its own, unless it is an encoding

    # Scratch, per feature.
    double* gains
    int32_t* is_used  # this and `gains` are all zero between trees
    int64_t* used
    int64_t* spare


cdef inline int allocate_gains(FeatureGains* totals, list memory, Py_ssize_t n_features) except -1:
    cdef Py_ssize_t feature
    totals.owners = <int32_t*>scratch(memory, n_features, sizeof(int32_t))
    for feature in range(n_features):
        totals.owners[feature] = feature
    totals.gains = <double*>scratch(memory, n_features, sizeof(double))
    totals.is_used = <int32_t*>scratch(memory, n_features, sizeof(int32_t))
    totals.used = <int64_t*>scratch(memory, n_features, sizeof(int64_t))
    totals.spare = <int64_t*>scratch(memory, n_features, sizeof(int64_t))
    return 0


cdef inline void place_nodes(Structure* tree, Span root, Span* spans) noexcept nogil:
    """Tell each split its node, and find each node's span."""
    cdef Split* splits = tree.splits
    cdef const Split* split
    cdef Span span
    cdef int32_t i, left
    spans[0] = root
    splits[splits[0].children[0]].node = 0
    for i in range(tree.n_splits):
        split = splits + tree.order[i]
        span, left = spans[split.node], 2 * i + 1
        spans[left], spans[left + 1] = Span(span.start, split.middle), Span(split.middle, span.stop)
        splits[split.children[0]].node = left
        splits[split.children[1]].node = left + 1


cdef inline int record_categories(
    Record* record, Growth* growth, Branch* branch, Span span, int32_t middle
) except -1 nogil:
    cdef Span listed = Span(span.start, middle) if branch.missing_right else Span(middle, span.stop)
    return set_categories(
        branch, &growth.splitter.chooser.reader, growth.splitter.rows + listed.start,
        listed.stop - listed.start, record.arrays + <int>CATEGORIES,
    )


cdef inline int record_branches(
    Record* record, Growth* growth, const Structure* tree
) except -1 nogil:
    cdef const Table* table = growth.table
    cdef Py_ssize_t i, k, n_nodes = 2 * tree.n_splits + 1
    cdef Branch* branches = <Branch*>extend(record.arrays + <int>BRANCHES, n_nodes, sizeof(Branch))
    cdef Branch* branch
    cdef const Split* split
    cdef Neighbours neighbours[READ_AHEAD]
    memset(branches, 0, n_nodes * sizeof(Branch))
    for i in range(tree.n_splits):
        # Uniques lie far apart in memory. In a short loop of their own, their reads overlap.
        if i % READ_AHEAD == 0:
            for k in range(min(tree.n_splits - i, <Py_ssize_t>READ_AHEAD)):
                split = tree.splits + tree.order[i + k]
                if table.features[split.feature].n_categories < 0:
                    neighbours[k] = values_around(table, split)
        split = tree.splits + tree.order[i]
        branch = branches + split.node
        branch.threshold = split.random_threshold
        branch.feature = split.feature
        branch.left = 2 * i + 1
        branch.missing_right = split.missing_right
        if table.features[split.feature].n_categories >= 0:
            record_categories(record, growth, branch, record.spans[split.node], split.middle)
        else:
            set_threshold(branch, neighbours[i % READ_AHEAD], growth.settings.random_thresholds)
    return 0


cdef inline int record_gains(
    Record* record, FeatureGains* totals, const Structure* tree
) except -1 nogil:
    cdef const Split* split
    cdef Py_ssize_t i, feature, n_used = 0
    for i in range(tree.n_splits):
        split = tree.splits + tree.order[i]
        feature = totals.owners[split.feature]
        totals.used[n_used] = item_of(feature, 0)
        n_used += not totals.is_used[feature]
        totals.is_used[feature] = True
        totals.gains[feature] += split.gain
    sort_items(totals.used, totals.spare, n_used)
    cdef double* gains = <double*>extend(record.arrays + <int>GAINS, n_used, sizeof(double))
    for i in range(n_used):
        feature = key_of(totals.used[i])
        gains[i] = totals.gains[feature]
        totals.gains[feature] = 0
        totals.is_used[feature] = False
    return 0
