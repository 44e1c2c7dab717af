"""Fill a tree's leaves from its rows, and its other nodes where they do not follow from those."""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ..base.lanes cimport prefetch
from ..base.runtime cimport allocate_block, count_work, expect, extend, give_to_array, scratch
from ..data.inputs cimport list_rows, read_directions, read_targets
from ..data.settings cimport ABSOLUTE, direction_of, set_weights
from ..tree.monotonic cimport any_value, clip, divide_range
from ..tree.nodes cimport Branch
from ..tree.packing cimport amount, give_nodes, narrowest_size, pack_nodes, write_narrowed
from .leaves cimport (
    allocate_summary, constrained_value, find_shares, loss_of, set_positive_share, start_summary,
    store_shares, summarise_if_pure, value_of,
)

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
    Record* record, Rows rows, bint is_leaf, Range allowed
) except -1 nogil:
    cdef Summary* summary = &record.summary
    cdef Py_ssize_t output
    if summary.targets.tags_hold_classes and not record.ranges and summarise_if_pure(summary, rows):
        record_shares(record, summary)
    else:
        start_summary(summary, rows)
        if summary.targets.numbers:
            record_numbers(record, summary, is_leaf, allowed)
        elif record.ranges:
            record_bounded_share(record, summary, is_leaf, allowed)
        else:
            for output in range(summary.targets.n_outputs):
                find_shares(summary, output)
                record_shares(record, summary)
    return record_size(record, summary) if is_leaf else 0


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


cdef int record_leaves(Record* record, Rows rows, WorkMeter* meter) except -1 nogil:
    """Complete a record that has its branches, and each node's span of the rows."""
    cdef const Branch* branches = <const Branch*>record.arrays[<int>BRANCHES].data
    cdef const Targets* targets = record.summary.targets
    cdef Py_ssize_t i, node, left, ahead, n_leaves = 0
    cdef Py_ssize_t n_nodes = record.arrays[<int>BRANCHES].size
    cdef bint all_nodes = record.ranges != NULL or record.summary.gain == ABSOLUTE
    cdef Rows own
    memset(record.share_table.pure_run, -1, targets.n_classes * sizeof(int64_t))
    if record.ranges:
        for node in range(n_nodes):
            left = branches[node].left
            if left and direction_of(record.settings, branches[node].feature):
                for i in range(left, left + 2):
                    own = rows_within(rows, record.spans[i])
                    record.values[i] = constrained_value_of(&record.summary, own)
        find_ranges(branches, n_nodes, record.settings, record.values, record.ranges)
    # Listing the leaves first saves a branch that could not be predicted.
    for node in range(n_nodes):
        record.leaves[n_leaves] = node
        n_leaves += branches[node].left == 0
    for i in range(n_nodes if all_nodes else n_leaves):
        node = i if all_nodes else record.leaves[i]
        if targets.numbers and i + LEAVES_AHEAD < n_leaves:
            ahead = rows.ids[record.spans[record.leaves[i + LEAVES_AHEAD]].start]
            prefetch(targets.numbers + ahead * targets.n_outputs)
        own = rows_within(rows, record.spans[node])
        record_node(
            record, own, not all_nodes or branches[node].left == 0,
            record.ranges[node] if record.ranges else any_value(),
        )
        count_work(meter, own.n * targets.n_outputs)
    return 0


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
    const double[::1] weights, Py_ssize_t n_features, criterion, monotonic, check_interrupt,
):
    """Return a tree's nodes and the arrays of its leaves. Each needs a row of nonzero weight."""
    cdef Py_ssize_t n_rows = weights.shape[0], n_nodes = branches.shape[0]
    cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
    cdef list memory = []
    cdef int32_t* listed = <int32_t*>scratch(memory, 2 * n_rows, sizeof(int32_t))
    cdef int32_t* grouped = <int32_t*>scratch(memory, 2 * n_rows, sizeof(int32_t))
    cdef Rows rows = Rows(listed, listed + n_rows, 0)
    cdef Settings settings
    cdef Targets own
    cdef Record record
    read_targets(&own, targets)
    settings.criterion.gain = criterion.gain
    read_directions(&settings, monotonic)
    allocate_record(&record, memory, &settings, &own, n_rows)
    try:
        with nogil:
            set_weights(&own, &weights[0], n_rows)
            rows.n = list_rows(&own, n_rows, listed, listed + n_rows)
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
