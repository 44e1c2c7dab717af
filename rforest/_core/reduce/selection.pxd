"""Quickselect for many weighted quantiles at once, over items that come from several trees.

A *query* asks for the least value up to which the shares of the first trees' items add to what it
wants. Each pivot answers some queries and sends the others to one side, so queries share the work.
"""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from ..base.random cimport random_below


cdef struct Item:
    double value
    double share
    int32_t tree


cdef struct Query:
    double wanted
    double* answer
    int32_t last_tree


cdef struct Sides:
    # How the items of the trees up to `tree` lie around a pivot.
    double share_below
    double share_up_to
    int32_t tree
    char any_below
    char any_at
    char any_above


cdef struct Counts:
    Py_ssize_t n_below
    Py_ssize_t n_above


cdef struct Workspace:
    # Each has room for the most that a call is given.
    Item* items
    Query* queries
    Sides* sides
    uint64_t random_state


cdef inline Counts route_queries(
    Query* queries, Py_ssize_t n_queries, Py_ssize_t n_sides, double pivot, Workspace* work
) noexcept nogil:
    """Answer the queries at the pivot. List those below it, and then those above it.

    The workspace's sides are by rising tree. Queries are by falling tree, and stay so.
    """
    cdef Query* above = work.queries
    cdef const Sides* side = work.sides + n_sides - 1
    cdef Counts counts = Counts(0, 0)
    cdef Query query
    cdef Py_ssize_t i
    for i in range(n_queries):
        query = queries[i]
        while side.tree > query.last_tree:
            side -= 1
        # A query only goes where it has items, whatever rounding does to the shares.
        if side.any_below and (
            query.wanted <= side.share_below or not (side.any_at or side.any_above)
        ):
            queries[counts.n_below] = query
            counts.n_below += 1
        elif side.any_at and (query.wanted <= side.share_up_to or not side.any_above):
            query.answer[0] = pivot
        else:
            query.wanted -= side.share_up_to
            above[counts.n_above] = query
            counts.n_above += 1
    memcpy(queries + counts.n_below, above, counts.n_above * sizeof(Query))
    return counts


cdef inline Counts partition_items(
    Item* items, Py_ssize_t n, double pivot, Workspace* work
) noexcept nogil:
    """List the items below the pivot, and then those above it, and describe their sides."""
    cdef Item* above = work.items
    cdef Sides* sides = work.sides
    cdef Py_ssize_t i, n_below = 0, n_above = 0
    cdef double below = 0, up_to = 0
    cdef Item item
    for i in range(n):
        item = items[i]
        items[n_below] = item
        above[n_above] = item
        n_below += item.value < pivot
        n_above += item.value > pivot
        below += item.share * <int>(item.value < pivot)
        up_to += item.share * <int>(item.value <= pivot)
        sides[i] = Sides(below, up_to, item.tree, n_below > 0, n_below + n_above <= i, n_above > 0)
    memcpy(items + n_below, above, n_above * sizeof(Item))
    return Counts(n_below, n_above)


cdef inline void select_items(
    Item* items, Py_ssize_t n, Query* queries, Py_ssize_t n_queries, Workspace* work
) noexcept nogil:
    """Answer queries that each have an item. Items are by rising tree."""
    cdef double pivot
    cdef Counts found, asked
    while n_queries:
        pivot = items[random_below(&work.random_state, n)].value
        found = partition_items(items, n, pivot, work)
        asked = route_queries(queries, n_queries, n, pivot, work)
        if asked.n_below:
            select_items(items, found.n_below, queries, asked.n_below, work)
        items += found.n_below
        queries += asked.n_below
        n, n_queries = found.n_above, asked.n_above
