"""Write down a grown tree's splits. filling.pyx does the rest."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.lanes cimport prefetch
from ..base.runtime cimport extend, scratch
from ..base.sorting cimport item_of, key_of, sort_items
from ..data.table cimport Table
from ..split.branches cimport Neighbours, set_categories, set_threshold, values_around
from ..tree.nodes cimport Branch
from ..tree.structure cimport SPLITS_AHEAD, Span, Split, Structure
from .filling cimport BRANCHES, CATEGORIES, GAINS, Record
from .growth cimport Growth


cdef enum:
    READ_AHEAD = 32


cdef struct FeatureGains:
    int32_t* owners  # per feature, whose gains it adds to: its own, unless it is an encoding

    # Scratch, per feature.
    double* gains
    int32_t* is_used  # this and `gains` are all zero between trees
    int64_t* used
    int64_t* spare
    Py_ssize_t n_used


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


cdef inline int record_categories(
    Record* record, Growth* growth, Branch* branch, Span span, int32_t middle
) except -1 nogil:
    cdef Span listed = Span(span.start, middle) if branch.missing_right else Span(middle, span.stop)
    return set_categories(
        branch, &growth.splitter.finder.reader, growth.splitter.rows + listed.start,
        listed.stop - listed.start, record.arrays + <int>CATEGORIES,
    )


cdef inline bint missing_goes_right(
    const Growth* growth, const Split* split, Span span
) noexcept nogil:
    """Where a node has no missing values, they go with the larger side, as a rule."""
    if split.has_missing:
        return split.missing_right
    return (split.middle - span.start <= span.stop - split.middle) != (
        growth.settings.absent_levels_are_rare
        and growth.table.features[split.feature].n_categories >= 0
    )


cdef inline int record_branch(
    Record* record, Growth* growth, const Split* split, int32_t left, Neighbours neighbours
) except -1 nogil:
    """Write a split's node, and its children as leaves until their own splits come."""
    cdef Branch* branches = <Branch*>record.arrays[<int>BRANCHES].data
    cdef Branch* branch = branches + split.node
    cdef Span span = record.spans[split.node]
    record.spans[left] = Span(span.start, split.middle)
    record.spans[left + 1] = Span(split.middle, span.stop)
    memset(branches + left, 0, 2 * sizeof(Branch))
    branch.threshold = split.random_threshold
    branch.feature = split.feature
    branch.left = left
    branch.missing_right = missing_goes_right(growth, split, span)
    if growth.table.features[split.feature].n_categories >= 0:
        return record_categories(record, growth, branch, span, split.middle)
    set_threshold(branch, neighbours, growth.settings.random_thresholds)
    return 0


cdef inline void prefetch_uniques(const Table* table, const Split* split) noexcept nogil:
    """The addresses are right for the usual feature, and harmless for any other."""
    cdef const float* uniques = <const float*>table.features[split.feature].uniques
    prefetch(uniques + split.gap.below)
    prefetch(uniques + split.gap.above)


cdef inline void add_gain(FeatureGains* totals, const Split* split) noexcept nogil:
    cdef int32_t feature = totals.owners[split.feature]
    if not totals.is_used[feature]:
        totals.is_used[feature] = True
        totals.used[totals.n_used] = item_of(feature, 0)
        totals.n_used += 1
    totals.gains[feature] += split.gain


cdef inline int record_gains(Record* record, FeatureGains* totals) except -1 nogil:
    cdef Py_ssize_t i, feature, n_used = totals.n_used
    sort_items(totals.used, totals.spare, n_used)
    cdef double* gains = <double*>extend(record.arrays + <int>GAINS, n_used, sizeof(double))
    for i in range(n_used):
        feature = key_of(totals.used[i])
        gains[i] = totals.gains[feature]
        totals.gains[feature] = 0
        totals.is_used[feature] = False
    totals.n_used = 0
    return 0


cdef inline int record_splits(
    Record* record, FeatureGains* totals, Growth* growth, Structure* tree, Span root
) except -1 nogil:
    """Write the branches, each node's span and the features' gains, in one pass over the splits."""
    cdef const Table* table = growth.table
    cdef Split* splits = tree.splits
    cdef const Split* split
    cdef Neighbours neighbours[READ_AHEAD]
    cdef Py_ssize_t i, k, n_nodes = 2 * tree.n_splits + 1
    memset(extend(record.arrays + <int>BRANCHES, n_nodes, sizeof(Branch)), 0, sizeof(Branch))
    record.spans[0] = root
    splits[splits[0].children[0]].node = 0
    for i in range(tree.n_splits):
        # Uniques lie far apart in memory. In a short loop of their own, their reads overlap.
        if i % READ_AHEAD == 0:
            for k in range(min(tree.n_splits - i, <Py_ssize_t>READ_AHEAD)):
                split = splits + tree.order[i + k]
                if table.features[split.feature].n_categories < 0:
                    neighbours[k] = values_around(table, split)
        prefetch(splits + i + SPLITS_AHEAD)
        prefetch_uniques(table, splits + tree.order[min(i + READ_AHEAD, tree.n_splits - 1)])
        split = splits + tree.order[i]
        splits[split.children[0]].node = 2 * i + 1
        splits[split.children[1]].node = 2 * i + 2
        record_branch(record, growth, split, 2 * i + 1, neighbours[i % READ_AHEAD])
        add_gain(totals, split)
    return record_gains(record, totals)
