"""Search one order of a node that has terms (see criterion/sums.pxd)."""
from libc.stdint cimport int32_t, int64_t

from ..base.network cimport Keys, allocate_grid, allocate_keys, sort_keys
from ..base.runtime cimport scratch
from ..criterion.medians cimport rank_from_median
from ..criterion.node cimport Node, most_words, read_ranks
from ..data.settings cimport ABSOLUTE, BINS, NETWORK, Search, Settings
from .bounded cimport BoundedBins, Pending, Sorter, allocate_bounded_bins, bin_and_bound, open_bins
from .choice cimport count_bins, has_keys_to_group, search_for_terms
from .cuts cimport (
    Order, Scorer, allocate_scorer, allocate_words, could_win, last_key_of, make_room,
    score_waiting, start_scoring,
)
from .given_cut cimport list_given_cut
from .histogram cimport Histogram, cut_after_bins
from .output_sweep cimport OutputSweep, allocate_output_sweep, bound_keys, sweep_outputs
from .sorted cimport Batch, search_by_network
from .sweep cimport Sweep, allocate_sweep, sweep_both_sides, sweeps_terms


cdef struct Searcher:
    const Settings* settings
    Scorer scorer
    Sorter sorter
    Batch batch
    int64_t* histogram
    BoundedBins bounded
    Sweep sweep
    OutputSweep outputs


cdef inline int allocate_searcher(
    Searcher* searcher, list memory, const Node* node, Py_ssize_t n_rows
) except -1:
    cdef Sorter* sorter = &searcher.sorter
    cdef Py_ssize_t n_words = most_words(node.targets)
    n_rows += n_words  # a sparse order has further rows, which stand for its zeros
    allocate_scorer(&searcher.scorer, memory, node)
    allocate_grid(&sorter.grid, memory)
    sorter.places = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    sorter.keys = allocate_keys(memory, n_rows)
    sorter.items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    sorter.spare_items = <int64_t*>scratch(memory, n_rows, sizeof(int64_t))
    sorter.words = <int64_t*>scratch(memory, n_words, sizeof(int64_t))
    searcher.histogram = allocate_words(&searcher.scorer, memory)
    allocate_bounded_bins(&searcher.bounded, memory, &searcher.scorer, n_rows)
    allocate_output_sweep(&searcher.outputs, memory, node, n_rows)
    return allocate_sweep(&searcher.sweep, memory, node, n_rows)


cdef inline void rank_targets(Searcher* searcher) noexcept nogil:
    cdef const Node* node = searcher.scorer.node
    cdef Sorter* sorter = &searcher.sorter
    cdef Keys ranks = Keys(sorter.keys, 0, 0, 0)
    cdef Py_ssize_t output
    for output in range(node.targets.n_outputs):
        read_ranks(node, output, &ranks)
        sort_keys(&sorter.grid, ranks, sorter.items, sorter.spare_items)
        rank_from_median(searcher.sweep.wholes + output, node, output, sorter.items)


cdef inline void start_searcher(Searcher* searcher) noexcept nogil:
    """Start on a node whose terms have been written."""
    start_scoring(&searcher.scorer)
    searcher.bounded.has_node_terms = searcher.outputs.has_node_rows = False
    searcher.outputs.bar = 0
    if searcher.scorer.node.gain == ABSOLUTE:
        rank_targets(searcher)


cdef inline void search_bin_per_key(Searcher* searcher, const Order* order) noexcept nogil:
    cdef Scorer* scorer = &searcher.scorer
    cdef Py_ssize_t n_bins = order.keys.high - order.keys.low + 1
    make_room(scorer, n_bins, order.direction)
    cut_after_bins(
        order, Histogram(searcher.histogram, order.keys.low, 0, scorer.node.layout.n_words, n_bins),
        n_bins - 1, &scorer.cuts,
    )


cdef inline void search_by_bins(Searcher* searcher, const Order* order) noexcept nogil:
    cdef Scorer* scorer = &searcher.scorer
    cdef BoundedBins* bounded = &searcher.bounded
    cdef Pending* pending = bounded.pending + bounded.n_pending
    cdef Py_ssize_t n_bins = count_bins(searcher.settings, scorer, order)
    cdef Histogram bins = Histogram(
        searcher.histogram, order.keys.low, 0, scorer.node.layout.n_words, n_bins
    )
    if order.keys.high == bins.low + 1:
        list_given_cut(
            scorer, order, order.first_id + bins.low, searcher.sorter.places, searcher.sorter.words
        )
        return
    if n_bins > order.keys.high - bins.low:
        search_bin_per_key(searcher, order)
        return
    bin_and_bound(bounded, scorer, bins, order, n_bins)
    if not order.is_whole:  # it cannot wait, since it will not be read again
        bounded.n_pending -= 1
        score_waiting(scorer)
        if could_win(&scorer.best, pending.first_id, pending.top_bound):
            open_bins(pending, scorer, &searcher.sorter, order)


cdef inline void leave_pending(Searcher* searcher, const Order* order) noexcept nogil:
    """With many outputs, even a bin for each key is dear, and only the best orders get them."""
    cdef Pending* pending = searcher.bounded.pending + searcher.bounded.n_pending
    pending.first_id = order.first_id
    pending.low, pending.n_bins = order.keys.low, order.keys.high - order.keys.low + 1
    pending.top_bound = bound_keys(
        &searcher.outputs, searcher.scorer.node, order, searcher.sorter.places,
        searcher.sorter.items,
    )
    searcher.bounded.n_pending += pending.top_bound >= searcher.outputs.bar


cdef inline void open_order(
    Searcher* searcher, const Pending* pending, Order* order
) noexcept nogil:
    """Finish the search of a pending order, whose keys have been read again."""
    cdef Scorer* scorer = &searcher.scorer
    if not scorer.node.needs_sweep:
        open_bins(pending, scorer, &searcher.sorter, order)
        return
    order.keys.low, order.keys.high = pending.low, pending.low + pending.n_bins - 1
    search_bin_per_key(searcher, order)


cdef inline void search_batch(Searcher* searcher, const Order* order) noexcept nogil:
    """Search the batch, whose orders differ from this one only in their keys."""
    search_by_network(
        &searcher.scorer, &searcher.sorter.grid, &searcher.batch, &order.terms, order.direction
    )
    searcher.batch.n = 0


cdef inline Search search_order(Searcher* searcher, const Order* order) noexcept nogil:
    """Search an order of two or more keys. Its cuts may still be waiting or pending afterwards."""
    cdef Sorter* sorter = &searcher.sorter
    cdef Search search = search_for_terms(searcher.settings, &searcher.scorer, order)
    if search == NETWORK:
        searcher.batch.keys[0] = order.keys
        searcher.batch.first_ids[0] = order.first_id
        searcher.batch.n = 1
        search_batch(searcher, order)
    elif search == BINS:
        search_by_bins(searcher, order)
    elif sweeps_terms(searcher.scorer.node) and has_keys_to_group(&searcher.scorer, order):
        leave_pending(searcher, order)
    else:
        sort_keys(&sorter.grid, order.keys, sorter.items, sorter.spare_items)
        if sweeps_terms(searcher.scorer.node):
            sweep_outputs(&searcher.outputs, &searcher.scorer, order, sorter.items)
        else:
            sweep_both_sides(&searcher.sweep, order, sorter.items, &searcher.scorer.best)
    return search


cdef inline void search_given_cut(Searcher* searcher, Order* order, int64_t cut_id) noexcept nogil:
    """Score only the cut with this id."""
    cdef Sorter* sorter = &searcher.sorter
    cdef Py_ssize_t i
    if not searcher.scorer.node.needs_sweep:
        list_given_cut(&searcher.scorer, order, cut_id, sorter.places, sorter.words)
        return
    for i in range(order.keys.n):
        sorter.keys[i] = order.keys.values[i] > last_key_of(cut_id)
    order.keys, order.first_id = Keys(sorter.keys, order.keys.n, 0, 1), cut_id
    search_order(searcher, order)
