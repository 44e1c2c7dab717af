"""Grow a tree on one row for each set of equal rows, and bring all back to fill its leaves.

No cut parts rows with equal features. So those of one class can be one row with their total count,
and so can numbers, with their mean as its target.
"""
from libc.float cimport DBL_MIN
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memcpy

from ..base.runtime cimport address, scratch
from ..data.settings cimport MAX_COUNT, MIXED, Targets
from ..tree.structure cimport Structure


cdef enum:
    # Targets that agree to so many bits stay apart, unless they are equal. Rounding a mean then
    # moves it by less than 1e-10 of the range of any node that holds it.
    CLOSE_BITS = 19


cdef struct Merged:
    int32_t tag
    int32_t n_rows  # while the rows come back: where the next one goes


cdef struct Merger:
    const int32_t* set_of_row  # NULL if no rows are ever merged
    Py_ssize_t n_sets
    const double* numbers  # the targets as given

    # The tree's rows as they were drawn, and for each the first with which it is merged.
    int32_t* rows
    int32_t* tags
    int32_t* firsts
    int32_t n_rows  # 0 while none are merged

    # Per row of the table; only those of first rows are read.
    Merged* merged
    double* means

    # Scratch.
    int32_t* first_in_set
    int32_t* starts


cdef inline int allocate_merger(
    Merger* merger, list memory, set_of_row, const Targets* targets
) except -1:
    cdef Py_ssize_t n_rows = len(set_of_row)
    memory.append(set_of_row)
    merger.set_of_row, merger.n_sets = <const int32_t*>address(set_of_row), set_of_row.max() + 1
    merger.numbers = targets.numbers
    merger.rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    merger.tags = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    merger.firsts = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    merger.merged = <Merged*>scratch(memory, n_rows, sizeof(Merged))
    merger.means = <double*>scratch(memory, n_rows, sizeof(double))
    merger.first_in_set = <int32_t*>scratch(memory, merger.n_sets, sizeof(int32_t))
    merger.starts = <int32_t*>scratch(memory, n_rows + 1, sizeof(int32_t))
    return 0


cdef inline bint are_close(double a, double b) noexcept nogil:
    return (a != b) & (fabs(a - b) * (1 << CLOSE_BITS) < fabs(a) + DBL_MIN)


cdef inline int32_t add_up_sets(const Merger* merger, int32_t* first_rows) noexcept nogil:
    """List the first row of each set, and return their number."""
    cdef Merger own = merger[0]
    cdef int32_t i, row, first, count, n = 0
    for i in range(own.n_sets):
        own.first_in_set[i] = INT32_MAX
    for i in range(own.n_rows):
        row, count = own.rows[i], own.tags[i] & MAX_COUNT
        own.merged[row] = Merged(own.tags[i] - count, 0)
        first = min(own.first_in_set[own.set_of_row[row]], row)
        if (own.merged[first].tag & MAX_COUNT) + count > MAX_COUNT or (
            own.numbers and are_close(own.numbers[first], own.numbers[row])
        ):
            first = row
        own.first_in_set[own.set_of_row[row]] = own.firsts[i] = first
        own.merged[first].tag += count
        own.merged[first].n_rows += 1
        first_rows[n] = row
        n += first == row
    return n


cdef inline void find_means(
    const Merger* merger, const int32_t* first_rows, int32_t n, double scale
) noexcept nogil:
    """Average the differences from the first row, so that equal targets give themselves."""
    cdef Merger own = merger[0]
    cdef double difference
    cdef int32_t i, first
    for i in range(n):
        own.means[first_rows[i]] = 0
    for i in range(own.n_rows):
        first = own.firsts[i]
        difference = own.numbers[own.rows[i]] - own.numbers[first]
        own.means[first] += difference * scale * own.tags[i]
        own.merged[first].tag |= MIXED * (difference != 0)
    for i in range(n):
        first = first_rows[i]
        own.means[first] = own.numbers[first] + (
            own.means[first] / (own.merged[first].tag & MAX_COUNT) / scale
        )


cdef inline int32_t merge_rows(
    Merger* merger, Targets* targets, int32_t* rows, int32_t* tags, int32_t n_rows
) noexcept nogil:
    """Replace a tree's rising rows, and any numbers of the targets. Return how many are left."""
    cdef int32_t i
    if not (merger.set_of_row and targets.whole_weights):
        return n_rows
    merger.n_rows = n_rows
    memcpy(merger.rows, rows, n_rows * sizeof(int32_t))
    memcpy(merger.tags, tags, n_rows * sizeof(int32_t))
    n_rows = add_up_sets(merger, rows)
    if merger.numbers:
        find_means(merger, rows, n_rows, targets.scale)
        targets.numbers = merger.means
    for i in range(n_rows):
        tags[i] = merger.merged[rows[i]].tag
    return n_rows


cdef inline int32_t restore_rows(
    Merger* merger, Targets* targets, Structure* tree, int32_t* rows, int32_t* tags, int32_t n_rows
) noexcept nogil:
    """Undo `merge_rows` in a tree that has been grown and listed. Return the number of rows."""
    cdef Merger own = merger[0]
    cdef Merged* merged
    cdef int32_t i
    if not own.n_rows:
        return n_rows
    for i in range(n_rows):
        merged = own.merged + rows[i]
        own.starts[i + 1] = own.starts[i] + merged.n_rows
        merged.n_rows = own.starts[i]
    for i in range(tree.n_splits):
        tree.splits[tree.order[i]].middle = own.starts[tree.splits[tree.order[i]].middle]
    for i in range(own.n_rows):
        merged = own.merged + own.firsts[i]
        rows[merged.n_rows], tags[merged.n_rows] = own.rows[i], own.tags[i]
        merged.n_rows += 1
    targets.numbers, merger.n_rows = own.numbers, 0
    return own.n_rows
