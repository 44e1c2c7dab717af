"""What the nodes of a tiny subtree (see search/row_sets.pxd) share: its rows and their orders."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.floats cimport double_bits
from ..base.lanes cimport (
    INT_LANES, bit_length, count_bits, int_splat, int_store, lowest_bit, minus_one_if_within,
)
from ..base.runtime cimport scratch
from ..criterion.describe cimport decrease_in_impurity
from ..criterion.node cimport Node
from ..criterion.residuals cimport suits_narrow_terms, write_narrow_terms
from ..data.settings cimport MIXED
from ..data.table cimport Feature, Table, is_ordered
from ..search.row_sets cimport (
    MAX_TINY_ORDERS, MAX_TINY_ROWS, NOT_DRAWN, Members, TinyOrders, add_orders, has_second_order,
    part_sums, sum_left_sides,
)
from ..tree.structure cimport Span
from .draws cimport Draws, is_known_constant
from .finder cimport Finder, feature_at


cdef struct TinySubtree:
    TinyOrders* orders
    int32_t tags[MAX_TINY_ROWS]
    int64_t targets[MAX_TINY_ROWS]  # equal where the rows' are
    double gain_unit  # what a gain of 1 comes to, in a node of weight 1
    bint searches_all  # of the features, so that a node draws only to break ties
    int32_t* first_order  # per feature; MAX_TINY_ORDERS if it has none


cdef inline int allocate_tiny_subtree(
    TinySubtree* subtree, list memory, const Table* table
) except -1:
    subtree.orders = <TinyOrders*>scratch(memory, sizeof(TinyOrders), 1)
    subtree.first_order = <int32_t*>scratch(memory, table.n_features, sizeof(int32_t))
    return 0


cdef inline int read_feature(
    TinySubtree* subtree, const Finder* finder, int32_t number, uint32_t members
) noexcept nogil:
    """Return the number of its orders, or -1 if they take more than its codes."""
    cdef const Feature* feature = feature_at(finder, number)
    cdef int32_t first = subtree.orders.n
    cdef int n_orders = add_orders(subtree.orders, feature, number, members)
    subtree.first_order[number] = first if n_orders else MAX_TINY_ORDERS
    return n_orders if is_ordered(feature) or not n_orders else -1


cdef inline void mark_orders(TinyOrders* orders, int32_t draw) noexcept nogil:
    cdef Py_ssize_t at = 0
    while at < orders.n:
        int_store(orders.draws + at, int_splat(draw) | ~minus_one_if_within(at, orders.n))
        at += INT_LANES


cdef inline bint keeps_sums(const Finder* finder, Py_ssize_t n_rows) noexcept nogil:
    """Tell whether a node of so many rows expects the left sides of all its cuts to be ready."""
    return finder.plan.reads_all and not finder.settings.random_thresholds and (
        n_rows > 2 or finder.node.limits.are_set
    )


cdef inline bint start_subtree(
    TinySubtree* subtree, const Finder* finder, Span span, Members* members
) noexcept nogil:
    """Return False if the node that has been described cannot be a tiny subtree's root."""
    cdef const Node* node = &finder.node
    cdef const Draws* draws = &finder.draws
    cdef TinyOrders* orders = subtree.orders
    cdef Py_ssize_t i, n = node.rows.n
    cdef int32_t feature
    if not suits_narrow_terms(node):
        return False
    orders.root, orders.n = node, 0
    subtree.gain_unit = decrease_in_impurity(node, finder.settings, 1, 1)
    orders.layout = write_narrow_terms(node, node.layout.counts_rows, orders.narrow_terms)
    members[0] = Members(~0U >> MAX_TINY_ROWS - n, 0, node.total_words[0])
    for i in range(MAX_TINY_ROWS):  # the tree's rows have that much padding
        orders.rows[i], subtree.tags[i] = node.rows.ids[i], node.rows.tags[i]
    for i in range(n):
        members.narrow_total += orders.narrow_terms[i]
        # A mixed row gets the bits of a NaN of its own.
        subtree.targets[i] = (
            ~i if subtree.tags[i] & MIXED else double_bits(finder.describer.values[i] + 0.0)
        )
    subtree.searches_all = (
        finder.plan.reads_all and not draws.variants
        and finder.settings.max_features >= draws.n_features
    )
    if not finder.plan.reads_all:
        return True
    for i in range(draws.n_searchable):
        feature = draws.searchable[i]
        subtree.first_order[feature] = MAX_TINY_ORDERS
        if is_known_constant(draws, feature, span):
            continue
        if read_feature(subtree, finder, feature, members.bits) < 0:
            return False
    mark_orders(orders, 0)
    if keeps_sums(finder, n):
        sum_left_sides(orders, members.bits)
    return True


cdef inline bint is_pure(const TinySubtree* subtree, uint32_t members) noexcept nogil:
    cdef int64_t last = subtree.targets[bit_length(members) - 1]
    while members and subtree.targets[lowest_bit(members)] == last:
        members &= members - 1
    return not members


cdef inline bint offer_candidates(
    TinySubtree* subtree, Finder* finder, Py_ssize_t n, uint32_t members
) noexcept nogil:
    """Give the orders of the drawn features their draws. Return False if one is not supported."""
    cdef TinyOrders* orders = subtree.orders
    cdef Draws* draws = &finder.draws
    cdef int32_t feature, order, n_orders
    cdef Py_ssize_t i
    if not finder.plan.reads_all:
        orders.n = 0
        for i in range(n):
            n_orders = read_feature(subtree, finder, draws.candidates[i].feature, members)
            if n_orders < 0:
                return False
            draws.n_varying += n_orders > 0
        mark_orders(orders, 0)  # they are in the order of their draws
        return True
    mark_orders(orders, NOT_DRAWN)
    for i in range(n):
        feature = draws.candidates[i].feature
        order = subtree.first_order[feature]
        orders.draws[order] = i
        orders.draws[order + has_second_order(orders, order, feature)] = i
    return True


cdef inline void follow_split(
    TinySubtree* subtree, const Finder* finder, uint32_t left, uint32_t right
) noexcept nogil:
    """Bring the sums up to date, if a child will read them."""
    cdef uint32_t fewer = left if count_bits(left) < count_bits(right) else right
    cdef uint32_t more = left ^ right ^ fewer
    if keeps_sums(finder, count_bits(more)):
        part_sums(subtree.orders, fewer, more)
