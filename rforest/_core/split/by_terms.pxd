"""Search drawn features of any kind, by the node's terms (see criterion/sums.pxd)."""
from libc.stdint cimport int32_t, int64_t

from ..base.network cimport Keys, copy_keys, fits_grid
from ..base.runtime cimport count_work
from ..criterion.node cimport Node
from ..data.settings cimport BINS, NETWORK
from ..data.table cimport Feature, read_dense
from ..search.bounded cimport MAX_PENDING, Pending, take_most_promising
from ..search.choice cimport fewest_network_keys, most_stored_codes, orders_per_network
from ..search.cuts cimport Order, first_id_of, priority_of, score_waiting
from ..search.searcher cimport Searcher, open_order, search_batch, search_given_cut, search_order
from ..search.sorted cimport Batch
from ..search.stored_bins cimport FEATURE_STRIDE, FEATURES_IN_GROUP, fill_group, list_stored_bins
from ..search.sweep cimport sweeps_terms
from .by_random_cuts cimport draw_cut
from .draws cimport MAX_CANDIDATES, Candidate, note_variation
from .finder cimport Finder, arrange_codes, feature_at, order_again, start_reading
from .orders cimport blank_order, has_missing, move_missing_left, read_codes
from .sparse cimport bound_of_cells, find_cells, prefetch_column, read_stored_rows


cdef inline void open_pending(Finder* finder, Py_ssize_t n_to_leave) noexcept nogil:
    """Read the most promising pending orders again and open them, until few enough are left."""
    cdef Searcher* searcher = &finder.searcher
    cdef const Pending* pending
    cdef Order order
    while take_most_promising(&searcher.bounded, &searcher.scorer, n_to_leave):
        pending = searcher.bounded.pending + searcher.bounded.n_pending
        order = order_again(finder, priority_of(pending.first_id))
        open_order(searcher, pending, &order)


cdef inline void limit_pending(Finder* finder) noexcept nogil:
    """Leave room for the two orders of another feature."""
    if finder.searcher.bounded.n_pending > MAX_PENDING - 2:
        open_pending(finder, MAX_PENDING - 2)


cdef inline void search_and_tally(Finder* finder, const Order* order) noexcept nogil:
    finder.n_uses[<int>search_order(&finder.searcher, order)] += 1


cdef inline bint are_beaten(Finder* finder, Py_ssize_t n_cells) noexcept nogil:
    """Tell whether the cells that were just found are too few to part off a better side."""
    cdef Searcher* searcher = &finder.searcher
    if finder.settings.skip_constant_features:  # only a search tells whether they vary
        return False
    score_waiting(&searcher.scorer)
    return bound_of_cells(&finder.reader.sparse, &finder.node, n_cells) < searcher.scorer.best.gain


cdef inline bint search_feature(Finder* finder, Candidate candidate) noexcept nogil:
    """Search a feature's orders. Return False if it is constant in the node."""
    cdef const Node* node = &finder.node
    cdef const Feature* feature = feature_at(finder, candidate.feature)
    cdef Order order = blank_order(&finder.reader, feature, 2 * candidate.draw)
    cdef bint needs_rows = node.needs_sweep and not sweeps_terms(node)
    cdef Py_ssize_t n_cells
    cdef int64_t cut_id
    if feature.is_plain:
        order.keys.values = start_reading(finder, candidate.draw)
    if feature.coding.is_sparse and not needs_rows:
        n_cells = find_cells(&finder.reader.sparse, candidate.feature, node.rows, order.keys.values)
        if n_cells == 0 or are_beaten(finder, n_cells):
            return n_cells > 0
        read_stored_rows(&finder.reader.sparse, candidate.feature, n_cells, node, &order)
    else:
        read_codes(&finder.reader, candidate.feature, &order.keys)
    if order.keys.low == order.keys.high:
        return False
    if finder.settings.random_thresholds and feature.n_categories < 0:
        draw_cut(finder, candidate, &order.keys, &cut_id)
        search_given_cut(&finder.searcher, &order, cut_id)
        return True
    cdef bint has_two_orders = feature.n_categories < 0 and has_missing(feature, order.keys)
    arrange_codes(finder, candidate.feature, &order, needs_rows)
    search_and_tally(finder, &order)
    if has_two_orders and order.keys.high > order.keys.low + 1:
        order.first_id += first_id_of(1)
        move_missing_left(&order.keys)
        search_and_tally(finder, &order)
    return True


cdef inline int search_candidate(Finder* finder, Candidate candidate) except -1 nogil:
    note_variation(&finder.draws, candidate.feature, search_feature(finder, candidate))
    limit_pending(finder)
    return count_work(finder.meter, finder.node.rows.n * <int64_t>finder.node.terms.width)


cdef inline Py_ssize_t set_plain_aside(
    Finder* finder, Py_ssize_t n, Candidate* plain
) noexcept nogil:
    """Move the plain candidates out, leave the others, and return how many were moved."""
    cdef const Feature* features = finder.reader.table.features
    cdef Candidate* candidates = finder.draws.candidates
    cdef Candidate candidate
    cdef Py_ssize_t i, n_plain = 0
    for i in range(n):
        candidate = candidates[i]
        plain[n_plain] = candidates[i - n_plain] = candidate
        n_plain += features[candidate.feature].is_plain
    return n_plain


cdef inline void search_together(
    Finder* finder, const Candidate* plain, Py_ssize_t n, Py_ssize_t n_together
) noexcept nogil:
    """Read all the features, sort those that suit the network together, and search the rest."""
    cdef Searcher* searcher = &finder.searcher
    cdef Batch* batch = &searcher.batch
    cdef Order order = blank_order(&finder.reader, feature_at(finder, plain[0].feature), 0)
    cdef Keys codes[MAX_CANDIDATES]
    cdef Py_ssize_t others[MAX_CANDIDATES]
    cdef Py_ssize_t i, n_others = 0
    cdef int32_t fewest_keys = fewest_network_keys(finder.settings, &finder.node, order.keys.n)
    cdef int32_t n_keys
    cdef bint joins
    for i in range(n):
        codes[i].values, codes[i].n = start_reading(finder, plain[i].draw), order.keys.n
        read_dense(feature_at(finder, plain[i].feature), finder.node.rows.ids, codes + i)
    for i in range(n):
        n_keys = codes[i].high - codes[i].low + 1
        note_variation(&finder.draws, plain[i].feature, n_keys > 1)
        joins = (n_keys >= fewest_keys) & fits_grid(codes + i)
        copy_keys(codes + i, batch.keys + batch.n)
        batch.first_ids[batch.n] = first_id_of(2 * plain[i].draw)
        batch.n += joins
        finder.n_uses[<int>NETWORK] += joins
        others[n_others] = i
        n_others += (n_keys > 1) & (not joins)
        if batch.n == n_together:
            search_batch(searcher, &order)
    if batch.n:
        search_batch(searcher, &order)
    for i in range(n_others):
        copy_keys(codes + others[i], &order.keys)
        order.first_id = first_id_of(2 * plain[others[i]].draw)
        search_and_tally(finder, &order)
        limit_pending(finder)


cdef inline void search_stored_group(Finder* finder, const Candidate* group, int n) noexcept nogil:
    cdef const Feature* features[FEATURES_IN_GROUP]
    cdef Searcher* searcher = &finder.searcher
    cdef int j
    for j in range(n):
        features[j] = feature_at(finder, group[j].feature)
    fill_group(searcher.histogram, &finder.node, features, n)
    for j in range(n):
        note_variation(&finder.draws, group[j].feature, list_stored_bins(
            &searcher.scorer, searcher.histogram + j * FEATURE_STRIDE, features[j],
            first_id_of(2 * group[j].draw),
        ))
    finder.n_uses[<int>BINS] += n


cdef inline Py_ssize_t search_stored(
    Finder* finder, Py_ssize_t n, int32_t most_codes, int code_size
) noexcept nogil:
    """Search the features of few codes of this size. Leave the others, and return their number."""
    cdef Candidate* candidates = finder.draws.candidates
    cdef Candidate chosen[MAX_CANDIDATES]
    cdef const Feature* feature
    cdef Py_ssize_t i, size, n_chosen = 0
    for i in range(n):
        feature = feature_at(finder, candidates[i].feature)
        chosen[n_chosen] = candidates[i - n_chosen] = candidates[i]
        n_chosen += (
            feature.is_plain & (feature.coding.code_size == code_size)
            & (feature.coding.n_uniques <= most_codes)
        )
    i = 0
    while i < n_chosen:
        size = 3 if n_chosen - i in (5, 6) else min(n_chosen - i, <Py_ssize_t>FEATURES_IN_GROUP)
        search_stored_group(finder, chosen + i, size)
        i += size
    return n - n_chosen


cdef inline int search_by_terms(Finder* finder, Py_ssize_t n) except -1 nogil:
    """Search the first `n` candidates. Their cuts may still be waiting or pending afterwards."""
    cdef Candidate plain[MAX_CANDIDATES]
    cdef Py_ssize_t i, n_plain = 0, n_rows = finder.node.rows.n
    cdef Py_ssize_t n_together = orders_per_network(
        finder.settings, &finder.searcher.scorer, n_rows
    )
    cdef int32_t most_codes = most_stored_codes(finder.settings, &finder.node)
    if most_codes:
        n = search_stored(finder, n, most_codes, 1)
    if most_codes > 256:
        n = search_stored(finder, n, most_codes, 2)
    for i in range(n if finder.reader.table.cell_rows else 0):
        prefetch_column(finder.reader.table, finder.draws.candidates[i].feature)
    if n_together and n <= finder.reader.n_cached:
        n_plain = set_plain_aside(finder, n, plain)
    if n_plain:
        search_together(finder, plain, n_plain, n_together)
    for i in range(n - n_plain):
        search_candidate(finder, finder.draws.candidates[i])
    return 0
