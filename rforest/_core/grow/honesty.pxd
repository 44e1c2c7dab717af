"""Send the rows that fill an honest tree down its splits, which other rows have chosen.

They go where new rows would. A split that leaves a side without any gives way to its other side.
"""
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from ..base.network cimport Keys
from ..base.runtime cimport scratch
from ..data.table cimport Feature, Table, code_at, unique_at, unique_in_row
from ..split.partition cimport partition_rows
from ..split.splitter cimport Splitter
from ..tree.nodes cimport FLOAT32_THRESHOLD, Branch, level_goes_right, splits_levels
from ..tree.structure cimport Span, Structure
from .filling cimport BRANCHES, CATEGORIES, GAINS, Record
from .record cimport FeatureGains, add_gain, record_gains


cdef struct Honesty:
    # Scratch. The first two are per node of the tree as it was grown.
    Branch* grown
    int32_t* places  # the node that takes its place, or -1 if no row reaches it
    int32_t* goes_right  # per row of a node


cdef inline int allocate_honesty(Honesty* work, list memory, Py_ssize_t n_rows) except -1:
    work.grown = <Branch*>scratch(memory, 2 * n_rows, sizeof(Branch))
    work.places = <int32_t*>scratch(memory, 2 * n_rows, sizeof(int32_t))
    work.goes_right = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    return 0


cdef inline Py_ssize_t sparse_cell(
    const Table* table, Py_ssize_t feature, int32_t row
) noexcept nogil:
    """Return a row's place among a sparse feature's codes, of which the last is for zeros."""
    cdef const int32_t* rows = table.cell_rows + table.column_starts[feature]
    cdef Py_ssize_t n_cells = table.column_starts[feature + 1] - table.column_starts[feature]
    cdef Py_ssize_t half, cell = 0, remaining = n_cells
    while remaining > 1:
        half = remaining // 2
        cell += half * (rows[cell + half] <= row)
        remaining -= half
    return cell if n_cells and rows[cell] == row else n_cells


cdef inline double value_at(const Table* table, Py_ssize_t number, int32_t row) noexcept nogil:
    cdef const Feature* feature = table.features + number
    if feature.coding.has_no_uniques:
        return unique_in_row(table, number, row)
    cdef Py_ssize_t cell = sparse_cell(table, number, row) if feature.coding.is_sparse else row
    return unique_at(feature, code_at(feature.codes, feature.coding.code_size, cell))


cdef inline bint value_goes_right(
    const Branch* branch, const uint32_t* pool, double value
) noexcept nogil:
    if splits_levels(branch):
        return level_goes_right(branch, pool, <uint32_t>value + 1 if value == value else 0)
    if branch.kind == FLOAT32_THRESHOLD:
        value = <float>value
    return (value > branch.threshold) | ((value != value) & branch.missing_right)


cdef inline int32_t send_rows(
    Honesty* work, Splitter* splitter, Branch branch, const uint32_t* pool, Span span
) noexcept nogil:
    """Partition a node's rows at its split, and return where those on the right start."""
    cdef const Table* table = splitter.finder.reader.table
    cdef int32_t* rows = splitter.rows + span.start
    cdef Keys sides = Keys(work.goes_right, span.stop - span.start, 0, 1)
    cdef Py_ssize_t i
    for i in range(sides.n):
        sides.values[i] = value_goes_right(&branch, pool, value_at(table, branch.feature, rows[i]))
    return span.start + partition_rows(
        splitter.right_side, rows, splitter.tags + span.start, sides, 0
    )


cdef inline int record_honest_splits(
    Honesty* work, Record* record, FeatureGains* totals, Splitter* splitter, const Structure* tree,
    Span root,
) except -1 nogil:
    """Redo what `record_splits` has written, for the rows that the splitter holds now."""
    cdef Branch* branches = <Branch*>record.arrays[<int>BRANCHES].data
    cdef const uint32_t* pool = <const uint32_t*>record.arrays[<int>CATEGORIES].data
    cdef int32_t i, node, place, middle, n_nodes = 1
    cdef int32_t* children
    cdef Span span
    memcpy(work.grown, branches, (2 * tree.n_splits + 1) * sizeof(Branch))
    memset(branches, 0, (2 * tree.n_splits + 1) * sizeof(Branch))
    work.places[0], record.spans[0] = 0, root
    for i in range(tree.n_splits):
        node, children = tree.splits[tree.order[i]].node, work.places + 2 * i + 1
        children[0] = children[1] = -1
        if (place := work.places[node]) < 0:
            continue
        span = record.spans[place]
        middle = send_rows(work, splitter, work.grown[node], pool, span)
        if middle == span.start or middle == span.stop:
            children[middle == span.start] = place
            continue
        branches[place] = work.grown[node]
        branches[place].left = children[0] = n_nodes
        children[1] = n_nodes + 1
        record.spans[n_nodes] = Span(span.start, middle)
        record.spans[n_nodes + 1] = Span(middle, span.stop)
        n_nodes += 2
        add_gain(totals, tree.splits + tree.order[i])
    record.arrays[<int>BRANCHES].size, record.arrays[<int>GAINS].size = n_nodes, 0
    return record_gains(record, totals)
