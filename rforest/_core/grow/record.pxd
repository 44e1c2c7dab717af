"""Write down a grown tree, as the arrays of _forest/tree.py."""
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy, memset

from .growth cimport Draft, Growth, clip, draft_at, summarise
from .leaves cimport (
    ShareTable, Summary, constrained_value, find_shares, loss_of, read_tags, set_positive_share,
    store_shares, value_of,
)
from ..tree.nodes cimport Branch
from ..split.partition cimport Neighbours, levels_around, set_threshold
from ..base.runtime cimport Buffer, count_work, extend, scratch
from ..data.settings cimport ABSOLUTE_ERROR, Settings, Targets
from ..base.sorting cimport item_of, key_of, sort_items
from ..split.splitter cimport Split
from ..data.table cimport Table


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

    # Scratch, per feature.
    double* gains
    int32_t* is_used  # this and `gains` are all zero between trees
    int64_t* used
    int64_t* spare


cdef inline int allocate_record(
    Record* record, list memory, const Targets* targets, Py_ssize_t n_features
) except -1:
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


cdef inline int keep_category_set(Record* record, Branch* branch, Buffer* drafted) except -1 nogil:
    """Copy a set out of the pool of drafts, which also holds those of splits not made."""
    cdef const uint32_t* words = <uint32_t*>drafted.data + <size_t>branch.threshold
    cdef Buffer* pool = record.arrays + <int>CATEGORIES
    branch.threshold = pool.size
    memcpy(extend(pool, 1 + words[0], sizeof(uint32_t)), words, (1 + words[0]) * sizeof(uint32_t))
    return 0


cdef inline int record_splits(
    Record* record, Growth* growth, const int32_t* splits, Py_ssize_t n_splits
) except -1 nogil:
    cdef const Table* table = growth.splitter.proposer.table
    cdef bint at_random = growth.splitter.proposer.settings.random_cuts
    cdef Py_ssize_t i, k, feature, n_used = 0, n_nodes = growth.drafts.size
    cdef Branch* branches = <Branch*>extend(record.arrays + <int>BRANCHES, n_nodes, sizeof(Branch))
    cdef Branch* branch
    cdef const Split* split
    cdef Neighbours neighbours[READ_AHEAD]
    memset(branches, 0, n_nodes * sizeof(Branch))
    for i in range(n_splits):
        # Levels lie far apart in memory. In a short loop of their own, their reads overlap.
        if i % READ_AHEAD == 0:
            for k in range(min(n_splits - i, <Py_ssize_t>READ_AHEAD)):
                split = &draft_at(growth, splits[i + k]).split
                if table.n_categories[split.branch.feature] < 0:
                    neighbours[k] = levels_around(table, split.branch.feature, split.gap)
        split = &draft_at(growth, splits[i]).split
        branch = branches + splits[i]
        branch[0] = split.branch
        feature = branch.feature
        if table.n_categories[feature] >= 0:
            keep_category_set(record, branch, growth.splitter.category_pool)
        else:
            set_threshold(branch, neighbours[i % READ_AHEAD], at_random)
        record.used[n_used] = item_of(feature, 0)
        n_used += not record.is_used[feature]
        record.is_used[feature] = True
        record.gains[feature] += split.gain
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
        for i in range(summary.n_rows):
            record.leaf_of_row[summary.rows[i]] = record.arrays[<int>LEAF_ROWS].size
    append_word(record, LEAF_ROWS, summary.n_rows)
    return append(record, LEAF_WEIGHTS, summary.weight)


cdef inline int record_numbers(
    Record* record, Summary* summary, const Draft* draft
) except -1 nogil:
    cdef Py_ssize_t output, n_outputs = summary.targets.n_outputs
    cdef double value, loss = 0
    for output in range(n_outputs):
        value = value_of(summary, output)
        append(record, NODE_VALUES if draft.split.branch.left else LEAF_VALUES, clip(draft, value))
        if summary.n_rows > 1:
            loss += loss_of(summary, output, value) / n_outputs
    if summary.n_rows > 1:
        append(record, NODE_IMPURITIES if draft.split.branch.left else LEAF_IMPURITIES, loss)
    return 0


cdef inline int record_shares(Record* record, const Summary* summary) except -1 nogil:
    return append_word(record, LEAF_RUNS, store_shares(&record.share_table, summary))


cdef inline int record_bounded_share(
    Record* record, Summary* summary, const Draft* draft
) except -1 nogil:
    cdef double share = constrained_value(summary)
    if draft.split.branch.left:
        return append(record, NODE_VALUES, clip(draft, share))
    append(record, LEAF_VALUES, share)  # impurities follow from the shares before clipping
    if clip(draft, share) != share:
        set_positive_share(summary, clip(draft, share))
    return record_shares(record, summary)


cdef inline int record_node(Record* record, Growth* growth, const Draft* draft) except -1 nogil:
    cdef Summary* summary = &growth.summary
    cdef bint constrained = growth.splitter.proposer.settings.monotonic != NULL
    cdef Py_ssize_t output, start = draft.span.start, n_rows = draft.span.stop - start
    if summary.targets.has_tags and not constrained and read_tags(
        summary, growth.splitter.tags + start, n_rows
    ):
        record_shares(record, summary)
    else:
        summarise(growth, draft)
        if summary.targets.numbers:
            record_numbers(record, summary, draft)
        elif constrained:
            record_bounded_share(record, summary, draft)
        else:
            for output in range(summary.targets.n_outputs):
                find_shares(summary, output)
                record_shares(record, summary)
    if not draft.split.branch.left:
        record_size(record, summary)
    return count_work(growth.splitter.proposer.meter, n_rows * summary.targets.n_outputs)


cdef inline int record_tree(Record* record, Growth* growth) except -1 nogil:
    """Describe the leaves, and all nodes where their statistics do not follow from those."""
    cdef const Settings* settings = growth.splitter.proposer.settings
    cdef bint all_nodes = settings.monotonic or settings.criterion == ABSOLUTE_ERROR
    cdef Py_ssize_t i, n_splits = 0, n_nodes = growth.drafts.size
    for i in range(N_ARRAYS):
        record.arrays[i].size = 0
    memset(record.share_table.pure_run, -1, growth.summary.targets.n_classes * sizeof(int64_t))
    # Listing them first saves a branch that could not be predicted.
    growth.frontier.size = 0
    cdef int32_t* splits = <int32_t*>extend(&growth.frontier, n_nodes + 2, sizeof(int32_t))
    cdef int32_t* leaves = splits + n_nodes // 2 + 1
    for i in range(n_nodes):
        splits[n_splits] = leaves[i - n_splits] = i
        n_splits += draft_at(growth, i).split.branch.left != 0
    record_splits(record, growth, splits, n_splits)
    for i in range(n_nodes if all_nodes else n_nodes - n_splits):
        record_node(record, growth, draft_at(growth, i if all_nodes else leaves[i]))
    return 0
