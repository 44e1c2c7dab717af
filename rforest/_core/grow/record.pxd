"""Write down a grown tree's splits. filling.pyx does the rest."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.lanes cimport prefetch
from ..base.runtime cimport extend, scratch
from ..base.sorting cimport item_of, key_of, sort_items
from ..data.table cimport Feature, Table
from ..split.branches cimport set_categories, set_threshold, values_around
from ..tree.nodes cimport CATEGORY_BITS, FLOAT32_THRESHOLD, Branch
from ..tree.structure cimport SPLITS_AHEAD, Span, Split, Structure
from .filling cimport BRANCHES, CATEGORIES, GAINS, Record
from .growth cimport Growth


cdef enum:
    SPLITS_AT_ONCE = 64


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


cdef inline bint missing_goes_right(const Split* split, Span span, bint are_rare) noexcept nogil:
    """Where a node has no missing values, they go with the larger side, unless they are rare."""
    if split.has_missing:
        return split.missing_right
    return (split.middle - span.start <= span.stop - split.middle) != are_rare


cdef inline int record_categories(
    Record* record, Growth* growth, Branch* branch, const Split* split, Span span
) except -1 nogil:
    branch.missing_right = missing_goes_right(split, span, growth.settings.absent_levels_are_rare)
    cdef Span listed = (
        Span(span.start, split.middle) if branch.missing_right else Span(split.middle, span.stop)
    )
    return set_categories(
        branch, &growth.splitter.finder.reader, growth.splitter.rows + listed.start,
        listed.stop - listed.start, record.arrays + <int>CATEGORIES,
    )


cdef inline void set_thresholds(
    const Table* table, Split* splits, const int32_t* numbers, Py_ssize_t n, bint at_random
) noexcept nogil:
    """Uniques lie far apart in memory. In a short loop of their own, their reads overlap."""
    cdef const Feature* features = table.features
    cdef const Feature* feature
    cdef Split* split
    cdef Py_ssize_t i
    for i in range(n):
        split = splits + numbers[i]
        feature = features + split.feature
        if feature.n_categories >= 0:
            split.kind = CATEGORY_BITS
        elif at_random and not feature.coding.is_precise:  # it was drawn as a float32
            split.kind = FLOAT32_THRESHOLD
        else:
            set_threshold(split, values_around(table, feature, split), at_random)


cdef inline void prefetch_uniques(const Feature* features, const Split* split) noexcept nogil:
    """The addresses are right for the usual feature, and harmless for any other."""
    cdef const float* uniques = <const float*>features[split.feature].uniques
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


cdef inline int record_branches(
    Record* record, FeatureGains* gains, Growth* growth, const Structure* tree, Py_ssize_t first,
    Py_ssize_t stop,
) except -1 nogil:
    """Write some splits' nodes, and their children as leaves until their own splits come."""
    cdef Branch* branches = <Branch*>record.arrays[<int>BRANCHES].data
    cdef const Feature* features = growth.table.features
    cdef Span* spans = record.spans
    cdef Split* splits = tree.splits
    cdef const int32_t* order = tree.order
    cdef const Split* split
    cdef Branch* branch
    cdef Span span
    cdef Py_ssize_t i, left, last = tree.n_splits - 1
    for i in range(first, stop):
        prefetch(splits + i + SPLITS_AHEAD)
        prefetch_uniques(features, splits + order[min(i + SPLITS_AT_ONCE, last)])
        split, left = splits + order[i], 2 * i + 1
        branch, span = branches + split.node, spans[split.node]
        splits[split.children[0]].node, splits[split.children[1]].node = left, left + 1
        spans[left], spans[left + 1] = Span(span.start, split.middle), Span(split.middle, span.stop)
        memset(branches + left, 0, 2 * sizeof(Branch))
        branch.threshold, branch.kind = split.threshold, split.kind
        branch.feature, branch.left = split.feature, left
        branch.missing_right = missing_goes_right(split, span, False)
        if split.kind == CATEGORY_BITS:
            record_categories(record, growth, branch, split, span)
        add_gain(gains, split)
    return 0


cdef inline int record_splits(
    Record* record, FeatureGains* totals, Growth* growth, Structure* tree, Span root
) except -1 nogil:
    """Write the branches, each node's span and the features' gains."""
    cdef Py_ssize_t stop, first = 0, n_nodes = 2 * tree.n_splits + 1
    memset(extend(record.arrays + <int>BRANCHES, n_nodes, sizeof(Branch)), 0, sizeof(Branch))
    record.spans[0] = root
    tree.splits[tree.splits[0].children[0]].node = 0
    while first < tree.n_splits:
        stop = min(first + SPLITS_AT_ONCE, tree.n_splits)
        set_thresholds(
            growth.table, tree.splits, tree.order + first, stop - first,
            growth.settings.random_thresholds,
        )
        record_branches(record, totals, growth, tree, first, stop)
        first = stop
    return record_gains(record, totals)
