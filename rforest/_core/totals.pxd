"""Add what leaves hold to the totals of the rows that reach them."""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t


cdef struct TreeView:
    # The arrays of _forest/tree.py that prediction reads.
    const void* nodes
    Py_ssize_t n_nodes
    const uint32_t* categories
    const double* leaf_values
    const uint32_t* leaf_runs
    const uint32_t* run_classes
    const double* run_shares


cdef struct Totals:
    double* values  # row by row
    Py_ssize_t width
    Py_ssize_t n_outputs
    double shrink
    bint vote


cdef inline void add_shares(TreeView tree, size_t run, bint vote, double* totals) noexcept nogil:
    """A run's largest share comes first, and it has at least two."""
    totals[tree.run_classes[run] & INT32_MAX] += 1 if vote else tree.run_shares[run]
    while not vote:
        run += 1
        totals[tree.run_classes[run] & INT32_MAX] += tree.run_shares[run]
        if tree.run_classes[run] <= INT32_MAX:
            break


cdef inline void add_each(
    TreeView tree, bint is_classifier, const int32_t* leaves, const int32_t* rows, Py_ssize_t n,
    Totals out,
) noexcept nogil:
    cdef Py_ssize_t i, output, at
    cdef double* totals
    for i in range(n):
        if leaves[i] < 0:
            continue
        totals = out.values + (rows[i] if rows else i) * out.width
        for output in range(out.n_outputs):
            at = leaves[i] * out.n_outputs + output
            if is_classifier:
                add_shares(tree, tree.leaf_runs[at], out.vote, totals)
            else:
                totals[output] += tree.leaf_values[at] * out.shrink


cdef inline void add_leaves(
    const TreeView* tree, bint is_classifier, const int32_t* leaves, const int32_t* rows,
    Py_ssize_t n, Totals out,
) noexcept nogil:
    """Add `leaves[i]` to row `rows[i]`, or to row i if `rows` is NULL."""
    # Literal arguments let the compiler make tight loops of the common cases.
    if out.n_outputs > 1 or out.vote:
        add_each(tree[0], is_classifier, leaves, rows, n, out)
    elif is_classifier:
        add_each(tree[0], True, leaves, rows, n, Totals(out.values, out.width, 1, 1, False))
    else:
        add_each(tree[0], False, leaves, rows, n, Totals(out.values, 1, 1, out.shrink, False))
