"""Count the trees in which rows share a leaf."""
import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memset

from ..base.runtime cimport Buffer, WorkMeter, address, copy_out, count_work, extend, scratch
from ..base.sorting cimport item_of, key_of, sort_items
from .nearest cimport LeafIndex, Nearest, score_of, visit


cdef struct Tally:
    int32_t* counts  # per row of Y; all zero between rows of X
    int64_t* listed  # the rows of Y with a count, as items to sort
    int64_t* spare
    Py_ssize_t n_listed
    int32_t* n_with_count


cdef void keep_closest(Tally* tally, Py_ssize_t n_trees, Py_ssize_t most) noexcept nogil:
    """Keep the `most` rows with the highest counts, in rising order of row."""
    cdef Py_ssize_t i, row, n = 0, least = n_trees
    memset(tally.n_with_count, 0, (n_trees + 1) * sizeof(int32_t))
    for i in range(tally.n_listed):
        tally.n_with_count[tally.counts[key_of(tally.listed[i])]] += 1
    while most > tally.n_with_count[least]:
        most -= tally.n_with_count[least]
        least -= 1
    for i in range(tally.n_listed):
        row = key_of(tally.listed[i])
        tally.listed[n] = tally.listed[i]
        n += tally.counts[row] >= least
        tally.counts[row] *= tally.counts[row] >= least
    sort_items(tally.listed, tally.spare, n)
    tally.n_listed = 0
    for i in range(n):
        row = key_of(tally.listed[i])
        most -= tally.counts[row] == least
        if tally.counts[row] == least and most < 0:
            tally.counts[row] = 0
        else:
            tally.listed[tally.n_listed] = tally.listed[i]
            tally.n_listed += 1


def count_shared_leaves(
    const int64_t[:, ::1] leaves,
    const int64_t[::1] leaf_starts,
    const int32_t[::1] members,
    Py_ssize_t n_others,
    Py_ssize_t most,
    check_interrupt,
):
    """For each row of `leaves`, list the `most` other rows that share the most with it.

    Leaves are numbered through all trees, and `members[leaf_starts[leaf]:]` are the others in one.
    Ties go to the lower index. Returns each row's length, and the others and counts, joined.
    """
    cdef Py_ssize_t row, t, i, n_trees = leaves.shape[1]
    cdef int64_t leaf
    cdef int32_t other
    cdef int32_t* out_others
    cdef int32_t* out_counts
    cdef list memory = []
    cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
    cdef Buffer others = Buffer(NULL, 0, 0), counts = others
    cdef Tally tally
    tally.counts = <int32_t*>scratch(memory, n_others, sizeof(int32_t))
    tally.listed = <int64_t*>scratch(memory, n_others, sizeof(int64_t))
    tally.spare = <int64_t*>scratch(memory, n_others, sizeof(int64_t))
    tally.n_with_count = <int32_t*>scratch(memory, n_trees, sizeof(int32_t))
    lengths = np.empty(leaves.shape[0], np.int64)
    cdef int64_t[::1] length_view = lengths
    try:
        with nogil:
            for row in range(leaves.shape[0]):
                tally.n_listed = 0
                for t in range(n_trees):
                    leaf = leaves[row, t]
                    for i in range(leaf_starts[leaf], leaf_starts[leaf + 1]):
                        other = members[i]
                        tally.listed[tally.n_listed] = item_of(other, 0)
                        tally.n_listed += tally.counts[other] == 0
                        tally.counts[other] += 1
                    count_work(&meter, leaf_starts[leaf + 1] - leaf_starts[leaf] + 1)
                if tally.n_listed > most:
                    keep_closest(&tally, n_trees, most)
                else:
                    sort_items(tally.listed, tally.spare, tally.n_listed)
                length_view[row] = tally.n_listed
                out_others = <int32_t*>extend(&others, tally.n_listed, sizeof(int32_t))
                out_counts = <int32_t*>extend(&counts, tally.n_listed, sizeof(int32_t))
                for i in range(tally.n_listed):
                    other = key_of(tally.listed[i])
                    out_others[i] = other
                    out_counts[i] = tally.counts[other]
                    tally.counts[other] = 0
        return lengths, copy_out(&others, np.int32), copy_out(&counts, np.int32)
    finally:
        free(others.data)
        free(counts.data)


def find_nearest(
    others, const int32_t[:, ::1] leaves, const double[::1] budgets, int64_t[:, ::1] out,
    check_interrupt,
):
    """For each row of `leaves`, fill a row of `out` with the best scores, in no order.

    A place that no row with a shared leaf takes gets a score of no leaves. So do all places of a
    row that needs more comparisons than its budget.
    """
    cdef LeafIndex index = LeafIndex(
        <const int32_t*>address(others.leaves), <const int32_t*>address(others.rows),
        <const uint32_t*>address(others.leaf_bits), <const int32_t*>address(others.first_rows),
        len(others.rows), leaves.shape[1], len(others.first_rows) // 2, others.bucket_rows,
    )
    cdef list memory = []
    cdef uint32_t* bits = <uint32_t*>scratch(memory, index.n_trees, sizeof(uint32_t))
    cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
    cdef Py_ssize_t row, i
    cdef Nearest search
    with nogil:
        for row in range(leaves.shape[0]):
            search = Nearest(&leaves[row, 0], bits, &out[row, 0], out.shape[1], 1, budgets[row])
            for i in range(index.n_trees):
                bits[i] = 1U << (leaves[row, i] & 31)
            for i in range(search.n_best):
                search.best[i] = score_of(0, 0)
            visit(&index, &search, 1)
            if search.n_compared > search.most_compared:
                memset(search.best, 0, search.n_best * sizeof(int64_t))
            count_work(&meter, search.n_compared * (index.n_trees // 16 + 1))
