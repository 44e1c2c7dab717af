"""The exact search of a large order, without sorting it.

Bins are wider than a key. Every edge is a cut and is scored, and the inside of every bin is
bounded. The order then waits as *pending* until the best edge of all orders is known. Only bins
that could still beat that are *opened*: sorted, and searched cut by cut.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport LANES, bit_length, largest, n_vectors, splat, store, vec, vmax
from ..base.network cimport Grid, Keys, sort_keys
from ..base.picks cimport find_within
from ..base.runtime cimport scratch
from ..base.sorting cimport index_of, item_of, key_of
from ..criterion.bounds cimport Bins, add_deviations, bounded_width, legal_bound, needs_deviations
from ..criterion.gains cimport ILLEGAL
from ..criterion.node cimport Node, most_words, room_for_terms
from ..criterion.sums cimport Cuts, Terms, add_row
from .cuts cimport (
    CutList, Order, Scorer, allocate_cuts, allocate_words, could_win, make_room, score_cuts,
    score_waiting, stride_for, write_cut,
)
from .histogram cimport Histogram, cut_after_bins


cdef enum:
    MAX_WIDE_BINS = 1024
    MAX_PENDING = 16


cdef struct Pending:
    int64_t first_id
    int32_t low
    int shift
    Py_ssize_t n_bins
    int64_t* edges  # the words of the cut after each bin
    double* bounds
    double top_bound


cdef struct Sorter:
    Grid grid
    int32_t* places
    int32_t* keys
    int64_t* items
    int64_t* spare_items
    int64_t* words  # of one set of rows


cdef struct BoundedBins:
    Pending pending[MAX_PENDING]
    Py_ssize_t n_pending
    CutList edges
    double* means
    int64_t* terms  # with deviations
    bint has_node_terms  # they are those of the node's own rows


cdef inline int allocate_bounded_bins(
    BoundedBins* bins, list memory, const Scorer* scorer, Py_ssize_t n_rows
) except -1:
    cdef const Node* node = scorer.node
    cdef Py_ssize_t i, n_terms = 2 * room_for_terms(node.targets, n_rows) * needs_deviations(node)
    allocate_cuts(scorer, &bins.edges, memory)
    for i in range(MAX_PENDING):
        bins.pending[i].edges = allocate_words(scorer, memory)
        bins.pending[i].bounds = <double*>scratch(memory, MAX_WIDE_BINS, sizeof(double))
    bins.means = <double*>scratch(memory, most_words(node.targets), sizeof(double))
    bins.terms = <int64_t*>scratch(memory, n_terms, sizeof(int64_t))
    return 0


cdef inline Terms with_deviations(
    BoundedBins* bins, const Node* node, const Order* order
) noexcept nogil:
    if not needs_deviations(node):
        return order.terms
    if not (order.is_whole and bins.has_node_terms):
        add_deviations(node, order.terms, order.keys.n, bins.terms)
        bins.has_node_terms = order.is_whole
    return Terms(bins.terms, NULL, bounded_width(node))


cdef inline void bound_bins(
    const Node* node, double* means, double bar, Pending* pending
) noexcept nogil:
    cdef Py_ssize_t i, stride = stride_for(pending.n_bins)
    cdef const int64_t* ends
    cdef vec bound, top = splat(ILLEGAL)
    for i in range(1, node.layout.n_sums + 1):
        means[i] = node.totals[i] / node.totals[0]
    for i in range(bounded_width(node)):
        (pending.edges + i * stride - 1)[0] = 0
    for i in range(n_vectors(pending.n_bins)):
        ends = pending.edges + i * LANES
        bound = legal_bound(node, Bins(Cuts(ends - 1, stride), Cuts(ends, stride), means, bar))
        store(pending.bounds + i * LANES, bound)
        top = vmax(bound, top)
    pending.top_bound = largest(top)


cdef inline void bin_and_bound(
    BoundedBins* bins, Scorer* scorer, Histogram histogram, const Order* order, Py_ssize_t most_bins
) noexcept nogil:
    """Score the edges of up to `most_bins` bins, and make the order pending."""
    cdef const Node* node = scorer.node
    cdef Pending* pending = bins.pending + bins.n_pending
    cdef Order binned = order[0]
    cdef uint32_t key_range = order.keys.high - order.keys.low
    binned.terms = with_deviations(bins, node, order)
    histogram.low = pending.low = order.keys.low
    histogram.shift = max(bit_length(key_range) - bit_length(most_bins), 0)
    histogram.shift += key_range >> histogram.shift >= <uint32_t>most_bins
    histogram.n_bins = pending.n_bins = (key_range >> histogram.shift) + 1
    histogram.width = bounded_width(node)
    pending.shift = histogram.shift
    pending.first_id = order.first_id

    bins.edges.words = pending.edges
    bins.edges.stride = stride_for(pending.n_bins)
    bins.edges.direction = order.direction
    bins.edges.n = 0
    cut_after_bins(&binned, histogram, histogram.n_bins, &bins.edges)
    score_cuts(node, &bins.edges, &scorer.best)
    bound_bins(node, bins.means, scorer.best.gain, pending)
    bins.n_pending += 1


cdef inline bint take_most_promising(
    BoundedBins* bins, Scorer* scorer, Py_ssize_t n_to_leave
) noexcept nogil:
    """Drop the pending orders that are beaten. If too many are left, take one, and return True.

    The one that is taken stands after the last that is pending.
    """
    cdef Pending* pending = bins.pending
    cdef Py_ssize_t i = 0, top = 0
    score_waiting(scorer)
    while i < bins.n_pending:
        if could_win(&scorer.best, pending[i].first_id, pending[i].top_bound):
            top = i if pending[i].top_bound > pending[top].top_bound else top
            i += 1
        else:
            bins.n_pending -= 1
            pending[i], pending[bins.n_pending] = pending[bins.n_pending], pending[i]
    if bins.n_pending <= n_to_leave:
        return False
    bins.n_pending -= 1
    pending[top], pending[bins.n_pending] = pending[bins.n_pending], pending[top]
    return True


cdef inline Keys pick_promising_rows(
    const Pending* pending, const Order* order, double bar, Sorter* sorter
) noexcept nogil:
    """List the places and keys of the rows in bins whose bound reaches the bar."""
    cdef const int32_t* keys = order.keys.values
    cdef const double* bounds = pending.bounds
    cdef int32_t* places = sorter.places
    cdef int32_t low = pending.low
    cdef int shift = pending.shift
    cdef Py_ssize_t i, n = 0, first = 0, last = pending.n_bins - 1
    while first < last and bounds[first] < bar:
        first += 1
    while first < last and bounds[last] < bar:
        last -= 1
    # Promising bins tend to lie close together, and a range is much quicker to test.
    cdef Keys picked = Keys(
        sorter.keys, 0, low + (first << shift), low + ((last + 1) << shift) - 1
    )
    for i in range(find_within(keys, order.keys.n, picked.low, picked.high, places)):
        places[n] = places[i]
        picked.values[n] = keys[places[i]]
        n += bounds[<uint32_t>(picked.values[n] - low) >> shift] >= bar
    picked.n = n
    return picked


cdef inline void scan_items(
    Scorer* scorer, const Order* order, const int64_t* items, Py_ssize_t n, int64_t* left
) noexcept nogil:
    """Add sorted rows to `left` one by one, with a cut after each key. Any terms will do."""
    cdef Py_ssize_t i
    for i in range(n):
        add_row(order.terms, index_of(items[i]), left)
        make_room(scorer, 1, order.direction)
        write_cut(scorer, left, order.first_id + key_of(items[i]))
        scorer.cuts.n += (i + 1 == n) | (key_of(items[i]) != key_of(items[i + 1]))


cdef inline void open_bins(
    const Pending* pending, Scorer* scorer, Sorter* sorter, const Order* order
) noexcept nogil:
    """Search inside the promising bins of an order whose keys have been read."""
    cdef Keys picked = pick_promising_rows(pending, order, max(scorer.best.gain, 0), sorter)
    cdef int64_t* items = sorter.items
    cdef Py_ssize_t j, stop, bin_number, start = 0, stride = stride_for(pending.n_bins)
    sort_keys(&sorter.grid, picked, items, sorter.spare_items)
    for j in range(picked.n):
        items[j] = item_of(key_of(items[j]), sorter.places[index_of(items[j])])
    while start < picked.n:
        bin_number = (key_of(items[start]) - pending.low) >> pending.shift
        for j in range(scorer.node.layout.n_words):
            sorter.words[j] = (pending.edges + j * stride + bin_number - 1)[0]
        # Neighbouring bins carry on from each other.
        stop = start
        while stop < picked.n and (
            (key_of(items[stop]) - pending.low) >> pending.shift <= bin_number + 1
        ):
            bin_number = (key_of(items[stop]) - pending.low) >> pending.shift
            stop += 1
        scan_items(scorer, order, items + start, stop - start, sorter.words)
        start = stop
