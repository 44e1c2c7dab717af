"""Write down a grown tree, as the arrays of _forest/tree.py."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..base.runtime cimport Buffer, count_work, extend, scratch
from ..base.sorting cimport item_of, key_of, sort_items
from ..criterion.describe cimport Range
from ..data.settings cimport ABSOLUTE, Rows, Targets
from ..data.table cimport Table
from ..split.branches cimport Neighbours, levels_around, set_categories, set_threshold
from ..split.candidates cimport Span
from ..split.splitter cimport Split, rows_of
from ..tree.nodes cimport Branch
from .growth cimport Growth, clip
from .leaves cimport (
    ShareTable, Summary, constrained_value, find_shares, loss_of, set_positive_share, start_summary,
    store_shares, summarise_if_pure, value_of,
)
from .structure cimport Structure


# In the order of `ARRAYS` in builder.pyx.
cdef enum:
    BRANCHES
    CATEGORIES
    GAINS
    LEAF_ROWS
    LEAF_WEIGHTS
    LEAF_VALUES
    LEAF_IMPURITIES
    LEAF_RUNS
    RUN_CLASSES
    RUN_SHARES
    NODE_VALUES
    NODE_IMPURITIES
    N_ARRAYS


cdef enum:
    READ_AHEAD = 128


cdef struct Record:
    Buffer arrays[N_ARRAYS]
    ShareTable share_table
    int32_t* leaf_of_row  # filled in unless NULL
    int32_t* leaves  # scratch: the nodes that are

    # Scratch, per feature.
    double* gains
    int32_t* is_used  # this and `gains` are all zero between trees
    int64_t* used
    int64_t* spare


cdef inline int allocate_record(
    Record* record, list memory, const Targets* targets, const Table* table
) except -1:
    cdef Py_ssize_t n_features = table.n_features
    record.leaves = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
    record.share_table.classes = record.arrays + <int>RUN_CLASSES
    record.share_table.shares = record.arrays + <int>RUN_SHARES
    record.share_table.pure_run = <int64_t*>scratch(memory, targets.n_classes, sizeof(int64_t))
    record.gains = <double*>scratch(memory, n_features, sizeof(double))
    record.is_used = <int32_t*>scratch(memory, n_features, sizeof(int32_t))
    record.used = <int64_t*>scratch(memory, n_features, sizeof(int64_t))
    record.spare = <int64_t*>scratch(memory, n_features, sizeof(int64_t))
    return 0


cdef inline int append(Record* record, int array, double value) except -1 nogil:
    (<double*>extend(record.arrays + array, 1, sizeof(double)))[0] = value
    return 0


cdef inline int append_word(Record* record, int array, uint32_t value) except -1 nogil:
    (<uint32_t*>extend(record.arrays + array, 1, sizeof(uint32_t)))[0] = value
    return 0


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
        # Levels lie far apart in memory. In a short loop of their own, their reads overlap.
        if i % READ_AHEAD == 0:
            for k in range(min(tree.n_splits - i, <Py_ssize_t>READ_AHEAD)):
                split = tree.splits + tree.order[i + k]
                if table.features[split.feature].n_categories < 0:
                    neighbours[k] = levels_around(table, split)
        split = tree.splits + tree.order[i]
        branch = branches + split.node
        branch.threshold = split.random_threshold
        branch.feature = split.feature
        branch.left = 2 * i + 1
        branch.missing_right = split.missing_right
        if table.features[split.feature].n_categories >= 0:
            record_categories(record, growth, branch, tree.nodes[split.node].span, split.middle)
        else:
            set_threshold(branch, neighbours[i % READ_AHEAD], growth.settings.random_cuts)
    return 0


cdef inline int record_gains(Record* record, const Structure* tree) except -1 nogil:
    cdef const Split* split
    cdef Py_ssize_t i, feature, n_used = 0
    for i in range(tree.n_splits):
        split = tree.splits + tree.order[i]
        record.used[n_used] = item_of(split.feature, 0)
        n_used += not record.is_used[split.feature]
        record.is_used[split.feature] = True
        record.gains[split.feature] += split.gain
    sort_items(record.used, record.spare, n_used)
    for i in range(n_used):
        feature = key_of(record.used[i])
        append(record, GAINS, record.gains[feature])
        record.gains[feature] = 0
        record.is_used[feature] = False
    return 0


cdef inline int record_size(Record* record, const Summary* summary) except -1 nogil:
    cdef Py_ssize_t i
    if record.leaf_of_row:
        for i in range(summary.rows.n):
            record.leaf_of_row[summary.rows.ids[i]] = record.arrays[<int>LEAF_ROWS].size
    append_word(record, LEAF_ROWS, summary.rows.n)
    return append(record, LEAF_WEIGHTS, summary.weight)


cdef inline int record_numbers(
    Record* record, Summary* summary, bint is_leaf, Range allowed
) except -1 nogil:
    cdef Py_ssize_t output, n_outputs = summary.targets.n_outputs
    cdef double* values = <double*>extend(
        record.arrays + <int>(LEAF_VALUES if is_leaf else NODE_VALUES), n_outputs, sizeof(double)
    )
    cdef double value, loss = 0
    for output in range(n_outputs):
        value = value_of(summary, output)
        values[output] = clip(allowed, value)
        if summary.rows.n > 1:
            loss += loss_of(summary, output, value) / n_outputs
    if summary.rows.n > 1:
        append(record, LEAF_IMPURITIES if is_leaf else NODE_IMPURITIES, loss)
    return 0


cdef inline int record_shares(Record* record, const Summary* summary) except -1 nogil:
    return append_word(record, LEAF_RUNS, store_shares(&record.share_table, summary))


cdef inline int record_bounded_share(
    Record* record, Summary* summary, bint is_leaf, Range allowed
) except -1 nogil:
    cdef double share = constrained_value(summary)
    if not is_leaf:
        return append(record, NODE_VALUES, clip(allowed, share))
    append(record, LEAF_VALUES, share)  # impurities follow from the shares before clipping
    if clip(allowed, share) != share:
        set_positive_share(summary, clip(allowed, share))
    return record_shares(record, summary)


cdef inline int record_node(
    Record* record, Growth* growth, const Structure* tree, Py_ssize_t node
) except -1 nogil:
    cdef Summary* summary = &growth.summary
    cdef Rows rows = rows_of(&growth.splitter, tree.nodes[node].span)
    cdef Range allowed = tree.ranges[node] if tree.ranges else Range(-INFINITY, INFINITY)
    cdef bint is_leaf = tree.nodes[node].split == 0
    cdef Py_ssize_t output
    if summary.targets.tags_hold_classes and not tree.ranges and summarise_if_pure(summary, rows):
        record_shares(record, summary)
    else:
        start_summary(summary, rows)
        if summary.targets.numbers:
            record_numbers(record, summary, is_leaf, allowed)
        elif tree.ranges:
            record_bounded_share(record, summary, is_leaf, allowed)
        else:
            for output in range(summary.targets.n_outputs):
                find_shares(summary, output)
                record_shares(record, summary)
    if is_leaf:
        record_size(record, summary)
    return count_work(growth.splitter.chooser.meter, rows.n * summary.targets.n_outputs)


cdef inline int record_tree(Record* record, Growth* growth, const Structure* tree) except -1 nogil:
    """Describe the leaves, and all nodes where their statistics do not follow from those."""
    cdef bint all_nodes = tree.ranges != NULL or growth.summary.gain == ABSOLUTE
    cdef Py_ssize_t i, n_leaves = 0, n_nodes = 2 * tree.n_splits + 1
    for i in range(N_ARRAYS):
        record.arrays[i].size = 0
    memset(record.share_table.pure_run, -1, growth.summary.targets.n_classes * sizeof(int64_t))
    record_branches(record, growth, tree)
    record_gains(record, tree)
    # Listing them first saves a branch that could not be predicted.
    for i in range(n_nodes):
        record.leaves[n_leaves] = i
        n_leaves += tree.nodes[i].split == 0
    for i in range(n_nodes if all_nodes else n_leaves):
        record_node(record, growth, tree, i if all_nodes else record.leaves[i])
    return 0
