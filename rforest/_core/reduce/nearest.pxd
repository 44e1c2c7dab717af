"""Find the rows that share the most leaves with a row, by branch and bound.

The other rows are sorted by their leaves and cut into buckets, which a complete binary tree joins.
Each of its nodes has, for every tree of the forest, a word with bit `leaf % 32` set for the leaves
of its rows. The trees in which a row finds its own bit bound what it shares with any of them.
"""
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t

# A *score* is the number of shared leaves above the complement of a row, so that ties go to the
# earlier row.


cdef struct LeafIndex:
    const int32_t* leaves  # row by row, sorted
    const int32_t* rows  # their numbers
    const uint32_t* leaf_bits  # node by node; the root is 1, and n has the children 2n and 2n + 1
    const int32_t* first_rows  # the least number below each node
    Py_ssize_t n_rows
    Py_ssize_t n_trees
    Py_ssize_t n_buckets
    Py_ssize_t bucket_rows


cdef struct Nearest:
    const int32_t* leaves
    uint32_t* bits
    int64_t* best  # a heap of scores, the worst first
    Py_ssize_t n_best
    Py_ssize_t n_compared  # rows and nodes
    double most_compared  # after which the search gives up


cdef inline int64_t score_of(int32_t n_shared, int32_t row) noexcept nogil:
    return <int64_t>n_shared << 32 | INT32_MAX - row


cdef inline int64_t bound(
    const LeafIndex* index, const Nearest* search, Py_ssize_t node
) noexcept nogil:
    cdef const uint32_t* bits = index.leaf_bits + node * index.n_trees
    cdef int32_t n_shared = 0
    cdef Py_ssize_t t
    for t in range(index.n_trees):
        n_shared += bits[t] & search.bits[t] != 0
    return score_of(n_shared, index.first_rows[node])


cdef inline void replace_worst(int64_t* heap, Py_ssize_t n, int64_t score) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < n:
        child += child + 1 < n and heap[child + 1] < heap[child]
        if heap[child] >= score:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = score


cdef inline void scan_bucket(
    const LeafIndex* index, Nearest* search, Py_ssize_t bucket
) noexcept nogil:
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


cdef inline void visit(const LeafIndex* index, Nearest* search, Py_ssize_t node) noexcept nogil:
    if search.n_compared > search.most_compared:
        return
    if node >= index.n_buckets:
        scan_bucket(index, search, node - index.n_buckets)
        return
    search.n_compared += 2
    cdef int64_t left = bound(index, search, 2 * node), right = bound(index, search, 2 * node + 1)
    if max(left, right) > search.best[0]:
        visit(index, search, 2 * node + (right > left))
    if min(left, right) > search.best[0]:
        visit(index, search, 2 * node + (right <= left))
