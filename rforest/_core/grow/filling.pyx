"""Fill a tree's leaves from its rows, and its other nodes where they do not follow from those."""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ..base.lanes cimport prefetch, prepare_packing
from ..base.runtime cimport allocate_block, count_work, expect, extend, give_to_array, scratch
from ..data.inputs cimport list_rows, read_directions, read_targets
from ..data.settings cimport ABSOLUTE, COUNT_BITS, MAX_COUNT, direction_of, set_weights
from ..tree.monotonic cimport any_value, clip, divide_range
from ..tree.nodes cimport Branch
from ..tree.packing cimport amount, give_nodes, narrowest_size, pack_nodes, write_narrowed
from .leaves cimport (
    allocate_summary, constrained_value, find_shares, loss_of, set_positive_share, start_summary,
    store_shares, value_of, weight_if_pure,
)
prepare_packing()

cdef list NAMES = [
    "nodes", "categories", "gains", "leaf_rows", "leaf_weights", "leaf_values", "leaf_impurities",
    "leaf_runs", "run_classes", "run_shares", "node_values", "node_impurities",
]
# Only floats take eight bytes, in any array but the nodes.
cdef dict ITEM_TYPES = {size: np.dtype(f"u{size}") for size in (1, 2, 4)} | {8: np.dtype("f8")}


cdef enum:
    LEAVES_AHEAD = 16  # whose targets are fetched, since they lie far apart


cdef int allocate_record(
    Record* record, list memory, const Settings* settings, const Targets* targets,
    Py_ssize_t n_rows,
) except -1:
    memset(record, 0, sizeof(Record))
    record.settings = settings
    record.spans = <Span*>scratch(memory, 2 * n_rows, sizeof(Span))
    record.leaves = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    if settings.is_monotonic:
        record.ranges = <Range*>scratch(memory, 2 * n_rows, sizeof(Range))
        record.values = <double*>scratch(memory, 2 * n_rows, sizeof(double))
    record.share_table.classes = record.arrays + <int>RUN_CLASSES
    record.share_table.shares = record.arrays + <int>RUN_SHARES
    record.share_table.pure_run = <int64_t*>scratch(memory, targets.n_classes, sizeof(int64_t))
    return allocate_summary(&record.summary, memory, targets, settings.criterion.gain, n_rows)


cdef void free_record(Record* record) noexcept:
    cdef int i
    for i in range(N_ARRAYS):
        free(record.arrays[i].data)
        free(record.packed[i].data)


cdef inline int pack_amounts(const amount* values, Py_ssize_t n, Block* block) except -1 nogil:
    cdef size_t size = narrowest_size(values, n)
    allocate_block(block, n, size)
    write_narrowed(values, n, block.data, size)
    return 0


cdef int pack_array(Record* record, int array, Py_ssize_t n_features) except -1 nogil:
    cdef const void* items = record.arrays[array].data
    cdef Py_ssize_t n = record.arrays[array].size
    cdef Block* block = record.packed + array
    cdef size_t size
    if array == BRANCHES:
        pack_nodes(<const Branch*>items, n, n_features, False, block)
    elif array == LEAF_ROWS:
        pack_amounts(<const uint32_t*>items, n, block)
    elif array == LEAF_WEIGHTS:
        pack_amounts(<const double*>items, n, block)
    else:
        size = sizeof(uint32_t) if array in (CATEGORIES, LEAF_RUNS, RUN_CLASSES) else sizeof(double)
        allocate_block(block, n, size)
        memcpy(block.data, items, n * size)
    return 0


cdef int pack_record(Record* record, Py_ssize_t n_features) except -1 nogil:
    """Give the arrays their final form and memory, and empty the buffers for the next tree."""
    cdef Buffer* arrays = record.arrays
    cdef int i
    if max(arrays[<int>RUN_CLASSES].size, arrays[<int>CATEGORIES].size) > INT32_MAX:
        raise MemoryError("a tree's class shares or category sets exceed 2**31 entries")
    for i in range(N_ARRAYS):
        if arrays[i].size:
            pack_array(record, i, n_features)
            arrays[i].size = 0
    return 0


cdef dict hand_over(Block* packed):
    """Return the packed arrays that are not empty, by the names that a `Tree` has for them."""
    cdef Block* block
    cdef int i
    arrays = {"nodes": give_nodes(packed + <int>BRANCHES)}
    for i in range(BRANCHES + 1, N_ARRAYS):
        block = packed + i
        if block.data:
            arrays[NAMES[i]] = give_to_array(block, block.size, ITEM_TYPES[block.item_size])
    return arrays


cdef inline int append(Record* record, int array, double value) except -1 nogil:
    (<double*>extend(record.arrays + array, 1, sizeof(double)))[0] = value
    return 0


cdef inline int append_word(Record* record, int array, uint32_t value) except -1 nogil:
    (<uint32_t*>extend(record.arrays + array, 1, sizeof(uint32_t)))[0] = value
    return 0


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


cdef int record_node(
    Record* record, Rows rows, Py_ssize_t node, bint is_leaf, WorkMeter* meter
) except -1 nogil:
    cdef Summary* summary = &record.summary
    cdef Range allowed = record.ranges[node] if record.ranges else any_value()
    cdef Py_ssize_t output
    start_summary(summary, rows_within(rows, record.spans[node]))
    if summary.targets.numbers:
        record_numbers(record, summary, is_leaf, allowed)
    elif record.ranges:
        record_bounded_share(record, summary, is_leaf, allowed)
    else:
        for output in range(summary.targets.n_outputs):
            find_shares(summary, output)
            record_shares(record, summary)
    return count_work(meter, summary.rows.n * summary.targets.n_outputs)


cdef double constrained_value_of(Summary* summary, Rows rows) noexcept nogil:
    start_summary(summary, rows)
    return constrained_value(summary)


cdef void find_ranges(
    const Branch* branches, Py_ssize_t n_nodes, const Settings* settings, const double* values,
    Range* ranges,
) noexcept nogil:
    """Hand the bounds down from the root. Only the children of constrained splits need values."""
    cdef Py_ssize_t node, left
    cdef int direction
    ranges[0] = any_value()
    for node in range(n_nodes):
        left, direction = branches[node].left, direction_of(settings, branches[node].feature)
        if left:
            ranges[left] = ranges[left + 1] = ranges[node]
        if left and direction:
            divide_range(
                direction, values[left], values[left + 1], ranges + left, ranges + left + 1
            )


cdef void bound_nodes(Record* record, Rows rows) noexcept nogil:
    cdef const Branch* branches = <const Branch*>record.arrays[<int>BRANCHES].data
    cdef Py_ssize_t child, node, left, n_nodes = record.arrays[<int>BRANCHES].size
    for node in range(n_nodes):
        left = branches[node].left
        if left and direction_of(record.settings, branches[node].feature):
            for child in range(left, left + 2):
                record.values[child] = constrained_value_of(
                    &record.summary, rows_within(rows, record.spans[child])
                )
    find_ranges(branches, n_nodes, record.settings, record.values, record.ranges)


cdef int record_listed_leaves(
    Record* record, Rows rows, Py_ssize_t n_leaves, WorkMeter* meter
) except -1 nogil:
    """Most leaves have one row of one number, or rows of one class, and need no summary."""
    cdef const Targets* targets = record.summary.targets
    cdef uint32_t* sizes = <uint32_t*>extend(record.arrays + <int>LEAF_ROWS, n_leaves, 4)
    cdef double* weights = <double*>extend(record.arrays + <int>LEAF_WEIGHTS, n_leaves, 8)
    cdef bint is_plain = targets.whole_weights and targets.n_outputs == 1 and not record.ranges
    cdef bint has_classes = is_plain and targets.tags_hold_classes
    cdef const double* numbers = targets.numbers if is_plain else NULL
    cdef const int64_t* pure_run = record.share_table.pure_run
    cdef const int32_t* leaves = record.leaves
    cdef const Span* spans = record.spans
    cdef Py_ssize_t leaf, start, weight = 0
    for leaf in range(n_leaves):
        start = spans[leaves[leaf]].start
        sizes[leaf] = spans[leaves[leaf]].stop - start
        if numbers:
            prefetch(numbers + rows.ids[spans[leaves[leaf + LEAVES_AHEAD]].start])
        if numbers and sizes[leaf] == 1:
            weights[leaf] = rows.tags[start] & MAX_COUNT
            append(record, LEAF_VALUES, numbers[rows.ids[start]])
        elif (
            has_classes and pure_run[rows.tags[start] >> COUNT_BITS] >= 0
            and (weight := weight_if_pure(rows.tags + start, sizes[leaf]))
        ):
            weights[leaf] = weight
            append_word(record, LEAF_RUNS, pure_run[rows.tags[start] >> COUNT_BITS])
        else:
            record_node(record, rows, leaves[leaf], True, meter)
            weights[leaf] = record.summary.weight
    return 0


cdef int record_leaves(Record* record, Rows rows, WorkMeter* meter) except -1 nogil:
    """Complete a record that has its branches, and each node's span of the rows."""
    cdef const Branch* branches = <const Branch*>record.arrays[<int>BRANCHES].data
    cdef int32_t* leaves = record.leaves
    cdef Py_ssize_t i, leaf, node, n_leaves = 0, n_nodes = record.arrays[<int>BRANCHES].size
    memset(record.share_table.pure_run, -1, record.summary.targets.n_classes * sizeof(int64_t))
    if record.ranges:
        bound_nodes(record, rows)
    for node in range(n_nodes if record.ranges or record.summary.gain == ABSOLUTE else 0):
        if branches[node].left:
            record_node(record, rows, node, False, meter)
    # Listing the leaves first saves a branch that could not be predicted.
    for node in range(n_nodes):
        leaves[n_leaves] = node
        n_leaves += branches[node].left == 0
    memset(leaves + n_leaves, 0, LEAVES_AHEAD * sizeof(int32_t))
    for leaf in range(n_leaves if record.leaf_of_row else 0):
        for i in range(record.spans[leaves[leaf]].start, record.spans[leaves[leaf]].stop):
            record.leaf_of_row[rows.ids[i]] = leaf
    return record_listed_leaves(record, rows, n_leaves, meter)


cdef inline Rows rows_within(Rows rows, Span span) noexcept nogil:
    expect(0 <= span.start < span.stop <= rows.n, "a node has no rows, or those of no tree")
    cdef const int32_t* tags = rows.tags
    if tags:
        tags += span.start
    return Rows(rows.ids + span.start, tags, span.stop - span.start)


cdef void group_rows(
    const Branch[::1] branches, const int32_t* node_of_row, Rows rows, int32_t* ids, int32_t* tags,
    Span* spans,
) noexcept nogil:
    """Put the rows in the order of their leaves, from left to right. Spans come in as zeros."""
    cdef Py_ssize_t i, node, left
    cdef Span* span
    # At first a span's `stop` is its number of rows. Then it is where its next row goes.
    for i in range(rows.n):
        spans[node_of_row[rows.ids[i]]].stop += 1
    for node in range(branches.shape[0] - 1, -1, -1):
        left = branches[node].left
        if left:
            spans[node].stop = spans[left].stop + spans[left + 1].stop
    for node in range(branches.shape[0]):
        span, left = spans + node, branches[node].left
        if left:
            spans[left].start, spans[left + 1].start = span.start, span.start + spans[left].stop
        span.stop = span.start + (span.stop if left else 0)
    for i in range(rows.n):
        span = spans + node_of_row[rows.ids[i]]
        ids[span.stop], tags[span.stop] = rows.ids[i], rows.tags[i]
        span.stop += 1


def fill_leaves(
    const Branch[::1] branches, const int32_t[::1] node_of_row, targets,
    const double[::1] weights, Py_ssize_t n_features, criterion, check_interrupt,
):
    """Return a tree's nodes and the arrays of its leaves. Each needs a row of nonzero weight."""
    cdef Py_ssize_t n_rows = weights.shape[0], n_nodes = branches.shape[0]
    cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
    cdef list memory = []
    cdef int32_t* listed = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    cdef int32_t* tags = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    cdef int32_t* grouped = <int32_t*>scratch(memory, 2 * n_rows, sizeof(int32_t))
    cdef Rows rows = Rows(listed, tags, 0)
    cdef Settings settings
    cdef Targets own
    cdef Record record
    read_targets(&own, targets)
    settings.criterion.gain = criterion.gain
    read_directions(&settings, None)
    allocate_record(&record, memory, &settings, &own, n_rows)
    try:
        with nogil:
            set_weights(&own, &weights[0], n_rows)
            rows.n = list_rows(&own, n_rows, listed, tags)
            group_rows(branches, &node_of_row[0], rows, grouped, grouped + n_rows, record.spans)
            memcpy(
                extend(record.arrays + <int>BRANCHES, n_nodes, sizeof(Branch)), &branches[0],
                n_nodes * sizeof(Branch),
            )
            rows.ids, rows.tags = grouped, grouped + n_rows if own.whole_weights else NULL
            record_leaves(&record, rows, &meter)
            pack_record(&record, n_features)
        return hand_over(record.packed)
    finally:
        free_record(&record)


def clip_values(const Branch[::1] branches, monotonic, double[::1] values):
    """Make the values of all nodes obey monotonic constraints, in place."""
    cdef list memory = []
    cdef Range* ranges = <Range*>scratch(memory, values.shape[0], sizeof(Range))
    cdef Settings settings
    cdef Py_ssize_t node
    read_directions(&settings, monotonic)
    find_ranges(&branches[0], values.shape[0], &settings, &values[0], ranges)
    for node in range(values.shape[0]):
        values[node] = clip(ranges[node], values[node])
