"""Find the rows that share the most leaves with a row, by branch and bound.

The other rows are sorted by their leaves and cut into buckets, which a complete binary tree joins.
Each of its nodes has, for every tree of the forest, a word with bit `leaf % 32` set for the leaves
of its rows. The trees in which a row finds its own bit bound what it shares with any of them.
"""
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t

from ..base.runtime cimport WorkMeter, address, count_work, scratch

# A *score* is the number of shared leaves above the complement of a row, so that ties go to the
# earlier row.


cdef struct Index:
    const int32_t* leaves  # row by row, sorted
    const int32_t* rows  # their numbers
    const uint32_t* leaf_bits  # node by node; the root is 1, and n has the children 2n and 2n + 1
    const int32_t* first_rows  # the least number below each node
    Py_ssize_t n_rows
    Py_ssize_t n_trees
    Py_ssize_t n_buckets
    Py_ssize_t bucket_rows


cdef struct Search:
    const int32_t* leaves
    uint32_t* bits
    int64_t* best  # a heap of scores, the worst first
    Py_ssize_t n_best
    Py_ssize_t n_compared


cdef inline int64_t score_of(int32_t n_shared, int32_t row) noexcept nogil:
    return <int64_t>n_shared << 32 | INT32_MAX - row


cdef inline int64_t bound(const Index* index, const Search* search, Py_ssize_t node) noexcept nogil:
    cdef const uint32_t* bits = index.leaf_bits + node * index.n_trees
    cdef int32_t n_shared = 0
    cdef Py_ssize_t t
    for t in range(index.n_trees):
        n_shared += bits[t] & search.bits[t] != 0
    return score_of(n_shared, index.first_rows[node])


cdef void replace_worst(int64_t* heap, Py_ssize_t n, int64_t score) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < n:
        child += child + 1 < n and heap[child + 1] < heap[child]
        if heap[child] >= score:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = score


cdef void scan_bucket(const Index* index, Search* search, Py_ssize_t bucket) noexcept nogil:
    cdef Py_ssize_t i, t, start = bucket * index.bucket_rows
    cdef const int32_t* leaves
    cdef int32_t n_shared
    for i in range(start, min(start + index.bucket_rows, index.n_rows)):
        leaves, n_shared = index.leaves + i * index.n_trees, 0
        for t in range(index.n_trees):
            n_shared += leaves[t] == search.leaves[t]
        if score_of(n_shared, index.rows[i]) > search.best[0]:
            replace_worst(search.best, search.n_best, score_of(n_shared, index.rows[i]))
    search.n_compared += index.bucket_rows


cdef void visit(const Index* index, Search* search, Py_ssize_t node) noexcept nogil:
    if node >= index.n_buckets:
        scan_bucket(index, search, node - index.n_buckets)
        return
    cdef int64_t left = bound(index, search, 2 * node), right = bound(index, search, 2 * node + 1)
    if max(left, right) > search.best[0]:
        visit(index, search, 2 * node + (right > left))
    if min(left, right) > search.best[0]:
        visit(index, search, 2 * node + (right <= left))


def find_nearest(others, const int32_t[:, ::1] leaves, int64_t[:, ::1] out, check_interrupt):
    """For each row of `leaves`, fill a row of `out` with the best scores, in no order.

    A place that no row with a shared leaf takes gets a score of no leaves.
    """
    cdef Index index = Index(
        <const int32_t*>address(others.leaves), <const int32_t*>address(others.rows),
        <const uint32_t*>address(others.leaf_bits), <const int32_t*>address(others.first_rows),
        len(others.rows), leaves.shape[1], len(others.first_rows) // 2, others.bucket_rows,
    )
    cdef list memory = []
    cdef uint32_t* bits = <uint32_t*>scratch(memory, index.n_trees, sizeof(uint32_t))
    cdef WorkMeter meter = WorkMeter(<PyObject*>check_interrupt, 0)
    cdef Py_ssize_t row, i
    cdef Search search
    with nogil:
        for row in range(leaves.shape[0]):
            search = Search(&leaves[row, 0], bits, &out[row, 0], out.shape[1], 1)
            for i in range(index.n_trees):
                bits[i] = 1U << (leaves[row, i] & 31)
            for i in range(search.n_best):
                search.best[i] = score_of(0, 0)
            visit(&index, &search, 1)
            count_work(&meter, search.n_compared * (index.n_trees // 16 + 1))
