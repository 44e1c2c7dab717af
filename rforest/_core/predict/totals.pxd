"""Add what leaves hold to the totals of the rows that reach them."""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from ..base.lanes cimport pair, pair_add, pair_load, pair_of, pair_store, prefetch, specialised
from ..base.runtime cimport CACHE_LINE, address, expect


cdef enum:
    UNROLLED = 4
    BYTES_AHEAD = 2048


cdef struct TreeView:
    # The arrays of _forest/tree.py that prediction reads.
    const void* nodes
    Py_ssize_t n_nodes
    const uint32_t* categories
    const double* leaf_values
    const uint32_t* leaf_runs
    const uint32_t* run_classes
    const double* run_shares
    bint is_pure  # its leaves have one class each


cdef struct Forest:
    const TreeView* trees
    Py_ssize_t n_trees
    Py_ssize_t mean_nodes
    Py_ssize_t most_nodes
    Py_ssize_t n_features
    int feature_bits
    bint has_categories


cdef struct Totals:
    double* values  # row by row
    Py_ssize_t width
    Py_ssize_t n_outputs
    double shrink
    bint of_classes
    bint vote


cdef enum Content:
    NUMBERS
    VOTE
    TWO_SHARES
    SHARES


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n_bytes + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(<const char*>start + line * CACHE_LINE)


cdef inline bint all_pure(const double* shares, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if shares[i] != 0 and shares[i] != 1:
            return False
    return True


cdef inline TreeView view_of(tree) except *:
    cdef const double* shares = <const double*>address(tree.run_shares)
    return TreeView(
        address(tree.nodes),
        len(tree.nodes),
        <const uint32_t*>address(tree.categories),
        <const double*>address(tree.leaf_values),
        <const uint32_t*>address(tree.leaf_runs),
        <const uint32_t*>address(tree.run_classes),
        shares,
        all_pure(shares, len(tree.run_shares)),
    )


cdef inline specialised add_shares(
    TreeView tree, size_t run, Content content, double* totals
) noexcept nogil:
    """A run's largest share comes first, and it has at least two."""
    cdef size_t likeliest = tree.run_classes[run] & INT32_MAX
    cdef pair both
    if content == VOTE:
        totals[likeliest] += 1
    elif content == TWO_SHARES:
        both = pair_of(tree.run_shares[run + likeliest], tree.run_shares[run + 1 - likeliest])
        pair_store(totals, pair_add(pair_load(totals), both))
    else:
        totals[likeliest] += tree.run_shares[run]
        while tree.run_classes[run] > INT32_MAX:
            run += 1
            totals[tree.run_classes[run] & INT32_MAX] += tree.run_shares[run]


cdef inline specialised add_leaf(
    TreeView tree, Content content, size_t leaf, Totals out, double* totals
) noexcept nogil:
    cdef const double* values = tree.leaf_values + leaf * out.n_outputs
    cdef const uint32_t* runs = tree.leaf_runs + leaf * out.n_outputs
    cdef Py_ssize_t output
    expect(leaf <= <size_t>tree.n_nodes // 2, "a leaf does not exist")
    for output in range(out.n_outputs):
        if content == NUMBERS:
            totals[output] += values[output] * out.shrink
        else:
            add_shares(tree, runs[output], content, totals)


cdef inline specialised add_to_rows(
    TreeView tree, Content content, const int32_t* leaves, Py_ssize_t n, Totals out
) noexcept nogil:
    cdef Py_ssize_t group, k, i
    for group in range(n // UNROLLED):
        for k in range(UNROLLED):
            i = group * UNROLLED + k
            add_leaf(tree, content, <uint32_t>leaves[i], out, out.values + i * out.width)
    for i in range(n - n % UNROLLED, n):
        add_leaf(tree, content, <uint32_t>leaves[i], out, out.values + i * out.width)


cdef inline void add_outputs(
    const TreeView* tree, Content content, const int32_t* leaves, Py_ssize_t n, Totals out
) noexcept nogil:
    """Leaves of many outputs lie far apart, so each is fetched some rows ahead."""
    cdef const char* entries = <char*>tree.leaf_runs if out.of_classes else <char*>tree.leaf_values
    cdef Py_ssize_t size = out.n_outputs * (sizeof(uint32_t) if out.of_classes else sizeof(double))
    cdef Py_ssize_t i, ahead = BYTES_AHEAD // max(size, <Py_ssize_t>CACHE_LINE) + 1
    for i in range(n):
        fetch(entries + leaves[min(i + ahead, n - 1)] * size, size)
        if content == NUMBERS:
            add_leaf(tree[0], NUMBERS, leaves[i], out, out.values + i * out.width)
        elif content == VOTE:
            add_leaf(tree[0], VOTE, leaves[i], out, out.values + i * out.width)
        else:
            add_leaf(tree[0], SHARES, leaves[i], out, out.values + i * out.width)


cdef inline Content content_of(const TreeView* tree, Totals out) noexcept nogil:
    if not out.of_classes:
        return NUMBERS
    return VOTE if out.vote or tree.is_pure else SHARES


cdef inline void add_leaves(
    const TreeView* tree, const int32_t* leaves, Py_ssize_t n, Totals out
) noexcept nogil:
    """Add `leaves[i]` to row i. Literal arguments let the compiler make tight loops."""
    cdef Content content = content_of(tree, out)
    if out.n_outputs > 1:
        add_outputs(tree, content, leaves, n, out)
        return
    out.n_outputs = 1
    if content == NUMBERS:
        out.width = 1
        add_to_rows(tree[0], NUMBERS, leaves, n, out)
    elif content == VOTE:
        add_to_rows(tree[0], VOTE, leaves, n, out)
    elif out.width == 2:
        out.width = 2
        add_to_rows(tree[0], TWO_SHARES, leaves, n, out)
    else:
        add_to_rows(tree[0], SHARES, leaves, n, out)


cdef inline specialised add_some_leaves(
    const TreeView* tree, const int32_t* leaves, const int32_t* rows, Py_ssize_t n, Totals out
) noexcept nogil:
    """Add `leaves[i]`, unless it is negative, to row `rows[i]`, or to row i if `rows` is NULL."""
    cdef Content content = content_of(tree, out)
    cdef Py_ssize_t i, row
    for i in range(n):
        if leaves[i] >= 0:
            row = rows[i] if rows else i
            add_leaf(tree[0], content, leaves[i], out, out.values + row * out.width)
