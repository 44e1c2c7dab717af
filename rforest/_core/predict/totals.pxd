"""Add what leaves hold to the totals of the rows that reach them."""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from ..base.lanes cimport pair, pair_add, pair_load, pair_of, pair_store, specialised
from ..base.runtime cimport CACHE_LINE, address, expect
from .lookups cimport fetch


cdef enum:
    UNROLLED = 4
    BYTES_AHEAD = 2048
    MOST_FETCHED = 256  # bytes of a leaf; the processor fetches the rest by itself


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
    bint has_proper_shares  # from 0 to 1, which negative weights may not give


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
    bint only_largest  # whether all that is asked for is each row's leading class


cdef struct Arrivals:
    # The leaves that some rows have reached in one tree.
    const int32_t* leaves
    const int32_t* rows  # if NULL, the rows from 0 on, and a negative leaf is passed over
    Py_ssize_t n


cdef enum Content:
    NUMBERS
    VOTE
    TWO_SHARES
    SHARES


cdef inline TreeView view_of(tree) except *:
    cdef const double* shares = <const double*>address(tree.run_shares)
    cdef Py_ssize_t i, n_shares = len(tree.run_shares), n_pure = 0, n_proper = 0
    for i in range(n_shares):
        n_pure += (shares[i] == 0) | (shares[i] == 1)
        n_proper += (shares[i] >= 0) & (shares[i] <= 1)
    return TreeView(
        address(tree.nodes),
        len(tree.nodes),
        <const uint32_t*>address(tree.categories),
        <const double*>address(tree.leaf_values),
        <const uint32_t*>address(tree.leaf_runs),
        <const uint32_t*>address(tree.run_classes),
        shares,
        n_pure == n_shares,
        n_proper == n_shares,
    )


cdef inline const char* entries_of(const TreeView* tree, Totals out) noexcept nogil:
    return <const char*>tree.leaf_runs if out.of_classes else <const char*>tree.leaf_values


cdef inline Py_ssize_t entry_size(Totals out) noexcept nogil:
    return out.n_outputs * (sizeof(uint32_t) if out.of_classes else sizeof(double))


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


cdef inline specialised add_arrival(
    TreeView tree, Content content, Arrivals arrivals, Py_ssize_t i, Totals out
) noexcept nogil:
    cdef Py_ssize_t row = arrivals.rows[i] if arrivals.rows else i
    if arrivals.leaves[i] >= 0:
        add_leaf(tree, content, arrivals.leaves[i], out, out.values + row * out.width)


cdef inline specialised add_to_rows(
    TreeView tree, Content content, Arrivals arrivals, Totals out
) noexcept nogil:
    cdef Py_ssize_t group, k, i, row, n_unrolled = arrivals.n // UNROLLED if arrivals.rows else 0
    for group in range(n_unrolled):
        for k in range(UNROLLED):
            i = group * UNROLLED + k
            row = <uint32_t>arrivals.rows[i]
            add_leaf(tree, content, <uint32_t>arrivals.leaves[i], out, out.values + row * out.width)
    for i in range(n_unrolled * UNROLLED, arrivals.n):
        add_arrival(tree, content, arrivals, i, out)


cdef inline void add_outputs(
    TreeView tree, Content content, Arrivals arrivals, Totals out
) noexcept nogil:
    """Leaves of many outputs lie far apart, so each is fetched some rows ahead."""
    cdef const char* coming
    cdef Py_ssize_t size = entry_size(out)
    cdef Py_ssize_t i, ahead = BYTES_AHEAD // max(size, <Py_ssize_t>CACHE_LINE) + 1
    for i in range(arrivals.n):
        coming = entries_of(&tree, out) + arrivals.leaves[min(i + ahead, arrivals.n - 1)] * size
        fetch(coming, min(size, <Py_ssize_t>MOST_FETCHED))
        if content == NUMBERS:
            add_arrival(tree, NUMBERS, arrivals, i, out)
        elif content == VOTE:
            add_arrival(tree, VOTE, arrivals, i, out)
        else:
            add_arrival(tree, SHARES, arrivals, i, out)


cdef inline void add_leaves(const TreeView* tree, Arrivals arrivals, Totals out) noexcept nogil:
    """Literal arguments let the compiler make tight loops."""
    cdef Content content = VOTE if out.vote or tree.is_pure else SHARES
    content = content if out.of_classes else NUMBERS
    if out.n_outputs > 1:
        add_outputs(tree[0], content, arrivals, out)
        return
    out.n_outputs = 1
    if content == NUMBERS:
        out.width = 1
        add_to_rows(tree[0], NUMBERS, arrivals, out)
    elif content == VOTE:
        add_to_rows(tree[0], VOTE, arrivals, out)
    elif out.width == 2:
        out.width = 2
        add_to_rows(tree[0], TWO_SHARES, arrivals, out)
    else:
        add_to_rows(tree[0], SHARES, arrivals, out)


cdef inline Py_ssize_t keep_undecided(
    int32_t* rows, Py_ssize_t n_rows, Py_ssize_t n_trees_left, Totals out
) noexcept nogil:
    """Keep the rows whose leading class the other trees could overturn, and count them.

    A tree adds from 0 to 1 to each class. Half a tree more is ample for the rounding of the sums.
    """
    cdef Py_ssize_t row, n = 0
    cdef double total, first, second
    for row in rows[:n_rows]:
        first = second = 0
        for total in out.values[row * out.width : (row + 1) * out.width]:
            second = max(second, min(first, total))
            first = max(first, total)
        rows[n] = row
        n += first - second <= n_trees_left + 0.5
    return n
