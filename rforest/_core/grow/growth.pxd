"""Grow a tree's structure, depth first or best first, and prune it."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from ..search.candidates cimport Span
from .leaves cimport Summary, constrained_value, start_summary
from ..tree.nodes cimport Branch
from ..base.runtime cimport Buffer, extend
from ..data.settings cimport Settings, rescale_impurity
from ..split.splitter cimport Split, Splitter, split_node


cdef struct Draft:
    Split split
    Span span
    int32_t middle  # where the right child's rows start
    int32_t depth
    double lower  # monotonic constraints keep the node's value within these
    double upper


cdef struct Growth:
    Splitter splitter
    Summary summary
    Buffer drafts
    Buffer frontier  # nodes whose split is known but not yet made: a stack, or a heap by gain


cdef inline Draft* draft_at(const Growth* growth, Py_ssize_t node) noexcept nogil:
    return <Draft*>growth.drafts.data + node


cdef inline double in_tree_units(const Growth* growth, double impurity) noexcept nogil:
    return rescale_impurity(impurity, growth.summary.targets.scale, growth.summary.criterion)


cdef inline bint goes_first(const Growth* growth, int32_t node, int32_t other) noexcept nogil:
    cdef double gain = draft_at(growth, node).split.gain
    cdef double other_gain = draft_at(growth, other).split.gain
    return gain > other_gain or (gain == other_gain and node < other)


cdef inline int push(Growth* growth, int32_t node) except -1 nogil:
    cdef Py_ssize_t at = growth.frontier.size
    extend(&growth.frontier, 1, sizeof(int32_t))
    cdef int32_t* nodes = <int32_t*>growth.frontier.data
    if growth.splitter.proposer.settings.max_leaf_nodes:
        while at and goes_first(growth, node, nodes[(at - 1) // 2]):
            nodes[at] = nodes[(at - 1) // 2]
            at = (at - 1) // 2
    nodes[at] = node
    return 0


cdef inline int32_t pop(Growth* growth) noexcept nogil:
    cdef int32_t* nodes = <int32_t*>growth.frontier.data
    growth.frontier.size -= 1
    cdef Py_ssize_t n = growth.frontier.size, at = 0, child = 1
    cdef int32_t first = nodes[0], last = nodes[n]
    if not growth.splitter.proposer.settings.max_leaf_nodes:
        return last
    while child < n:
        child += child + 1 < n and goes_first(growth, nodes[child + 1], nodes[child])
        if goes_first(growth, last, nodes[child]):
            break
        nodes[at] = nodes[child]
        at = child
        child = 2 * at + 1
    nodes[at] = last
    return first


cdef inline int consider(Growth* growth, int32_t node, double least_gain) except -1 nogil:
    """Find a node's split, if it has one, and put it on the frontier."""
    cdef const Settings* settings = growth.splitter.proposer.settings
    cdef Draft* draft = draft_at(growth, node)
    cdef Py_ssize_t n_left
    if (
        draft.span.stop - draft.span.start >= settings.min_samples_split
        and draft.depth < settings.max_depth
    ):
        n_left = split_node(
            &growth.splitter, draft.span, draft.lower, draft.upper, least_gain, &draft.split
        )
        if n_left:
            draft.middle = draft.span.start + n_left
            push(growth, node)
    return 0


cdef inline void summarise(Growth* growth, const Draft* draft) noexcept nogil:
    start_summary(
        &growth.summary, growth.splitter.rows + draft.span.start, draft.span.stop - draft.span.start
    )


cdef inline double clip(const Draft* draft, double value) noexcept nogil:
    return min(max(value, draft.lower), draft.upper)


cdef inline void separate_values(Growth* growth, Draft* low, Draft* high) noexcept nogil:
    """Keep all values below `low` under all values below `high`."""
    summarise(growth, low)
    cdef double middle = constrained_value(&growth.summary) / 2
    summarise(growth, high)
    middle = clip(low, middle + constrained_value(&growth.summary) / 2)
    low.upper = middle
    high.lower = middle


cdef inline void start_draft(
    Draft* draft, Span span, int32_t depth, double lower, double upper
) noexcept nogil:
    draft.split.branch = Branch(0, 0, 0, 0, 0)
    draft.span = span
    draft.depth = depth
    draft.split.gain = 0
    draft.lower = lower
    draft.upper = upper


cdef inline int32_t add_children(Growth* growth, int32_t node) except -1 nogil:
    cdef int32_t left = growth.drafts.size
    cdef Draft* children = <Draft*>extend(&growth.drafts, 2, sizeof(Draft))
    cdef Draft* parent = draft_at(growth, node)
    cdef int32_t depth = parent.depth + 1
    cdef int direction
    parent.split.branch.left = left
    start_draft(children, Span(parent.span.start, parent.middle), depth, parent.lower, parent.upper)
    start_draft(
        children + 1, Span(parent.middle, parent.span.stop), depth, parent.lower, parent.upper
    )
    if growth.splitter.proposer.settings.monotonic:
        direction = growth.splitter.proposer.settings.monotonic[parent.split.branch.feature]
        if direction:
            separate_values(growth, children + (direction < 0), children + (direction > 0))
    return left


cdef inline int grow(Growth* growth, Span root) except -1 nogil:
    cdef const Settings* settings = growth.splitter.proposer.settings
    # A gain that meets the least but for rounding is enough.
    cdef double least_gain = in_tree_units(growth, settings.min_impurity_decrease) * (1 - 1e-12)
    cdef Py_ssize_t most_nodes = 2 * settings.max_leaf_nodes - 1
    cdef int32_t left
    growth.drafts.size = 0
    growth.frontier.size = 0
    start_draft(<Draft*>extend(&growth.drafts, 1, sizeof(Draft)), root, 0, -INFINITY, INFINITY)
    consider(growth, 0, least_gain)
    while growth.frontier.size:
        left = add_children(growth, pop(growth))
        if growth.drafts.size == most_nodes:
            break
        consider(growth, left + 1, least_gain)
        consider(growth, left, least_gain)
    return 0


cdef inline int prune(Growth* growth) except -1 nogil:
    """Keep the smallest subtree that minimises impurity + ccp_alpha * leaves."""
    cdef const Settings* settings = growth.splitter.proposer.settings
    # An alpha from the pruning path must cut its link, whichever way it was rounded.
    cdef double price = in_tree_units(growth, settings.ccp_alpha) * (1 + 1e-9)
    cdef Py_ssize_t node, n_kept = 0, n = growth.drafts.size
    cdef Draft* drafts = draft_at(growth, 0)
    cdef int32_t left
    cdef double profit
    growth.frontier.size = 0
    # Bottom up: what the best subtree of each node gains beyond the price of its splits.
    cdef double* profits = <double*>extend(&growth.frontier, 2 * n, sizeof(int32_t))
    for node in range(n - 1, -1, -1):
        left = drafts[node].split.branch.left
        profits[node] = 0
        if left:
            profit = drafts[node].split.gain - price + profits[left] + profits[left + 1]
            profits[node] = max(profit, 0)
            if profits[node] == 0:
                drafts[node].split.branch.left = 0
    # Top down: close the gaps, telling each parent where its children now are.
    cdef int32_t* parents = <int32_t*>profits
    for node in range(n):
        parents[node] = -1
    for node in range(n):
        if node and parents[node] < 0:
            continue
        if node % 2:
            drafts[parents[node]].split.branch.left = n_kept
        drafts[n_kept] = drafts[node]
        left = drafts[node].split.branch.left
        if left:
            parents[left] = n_kept
            parents[left + 1] = n_kept
        n_kept += 1
    growth.drafts.size = n_kept
    return 0
