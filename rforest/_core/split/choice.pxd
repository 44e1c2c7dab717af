"""Choose a node's best cut: draw features, and search their orders."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport specialised
from ..base.runtime cimport WorkMeter, count_work
from ..criterion.node cimport Node, feature_seed
from ..criterion.sums cimport Terms
from ..data.settings cimport PAIRS, Settings
from ..data.table cimport Feature, read_dense
from ..search.bounded cimport MAX_PENDING, Pending, open_bins, take_most_promising
from ..search.cuts cimport Order, Scorer, first_id_of, make_room, priority_of, score_waiting
from ..search.masked cimport MAX_PAIRED_ROWS, pair_codes
from ..search.search cimport MAX_FEW_KEYS, Search, search_given_cut, search_order, start_search
from ..search.sweep cimport sweeps_terms
from .candidates cimport (
    MAX_CANDIDATES, Candidate, Draws, Span, draw_candidates, note_variation, start_draws,
    undo_draws,
)
from .categories cimport order_categories
from .orders cimport (
    Reader, blank_order, draw_cut, has_missing, leave_unread, move_missing_left, read_codes,
    send_missing_right,
)
from .sparse cimport mark_cells, read_stored_rows, should_mark_cells


cdef enum:
    # In a small node, the first few features often hold a perfect cut.
    MAX_ROWS_TO_STOP_EARLY = 16
    FEATURES_BEFORE_LOOKING = 4
    WORK_PER_FEATURE = 32  # besides its rows


cdef struct Chooser:
    const Settings* settings
    WorkMeter* meter
    Draws draws
    Reader reader
    Search search


cdef inline void arrange_codes(
    Chooser* chooser, Py_ssize_t number, Order* order, bint needs_rows
) noexcept nogil:
    """Turn codes that vary into the keys of the order with `order.first_id`."""
    cdef Reader* reader = &chooser.reader
    cdef const Feature* feature = reader.table.features + number
    if feature.n_categories >= 0:
        order_categories(
            &reader.categories, order, chooser.settings.random_cuts,
            feature_seed(reader.node, number), needs_rows,
        )
    elif has_missing(feature, order.keys):
        send_missing_right(&order.keys)
        if priority_of(order.first_id) % 2:
            move_missing_left(&order.keys)


cdef inline int open_pending(Chooser* chooser, Py_ssize_t n_to_leave) except -1 nogil:
    """Read the most promising pending orders again and open them, until few enough are left."""
    cdef Search* search = &chooser.search
    cdef const Pending* pending
    cdef Py_ssize_t priority, number
    cdef Order order
    while take_most_promising(&search.bounded, &search.scorer, n_to_leave):
        pending = search.bounded.pending + search.bounded.n_pending
        priority = priority_of(pending.first_id)
        number = chooser.draws.drawn[priority // 2].feature
        order = blank_order(&chooser.reader, chooser.reader.table.features + number, priority)
        read_codes(&chooser.reader, number, &order.keys)
        arrange_codes(chooser, number, &order, True)
        open_bins(pending, &search.scorer, &search.sorter, &order)
        count_work(chooser.meter, order.keys.n)
    return 0


cdef inline bint needs_rows(const Node* node) noexcept nogil:
    return node.needs_sweep and not sweeps_terms(node)


cdef inline bint may_stay_unread(const Chooser* chooser, const Feature* feature) noexcept nogil:
    return (
        chooser.reader.node.rows.n > chooser.search.most_network_rows and feature.is_plain
        and feature.coding.n_levels > MAX_FEW_KEYS
        and not (chooser.reader.node.needs_sweep or chooser.settings.strategy)
    )


cdef inline bint search_feature(Chooser* chooser, Candidate candidate) noexcept nogil:
    """Search a feature's orders. Return False if it is constant in the node."""
    cdef Reader* reader = &chooser.reader
    cdef const Feature* feature = reader.table.features + candidate.feature
    cdef Order order = blank_order(reader, feature, 2 * candidate.draw)
    if may_stay_unread(chooser, feature) and leave_unread(reader, feature, &order):
        pass
    elif feature.coding.is_sparse and not needs_rows(reader.node):
        read_stored_rows(&reader.sparse, candidate.feature, reader.node, &order)
    else:
        read_codes(reader, candidate.feature, &order.keys)
    if order.keys.low == order.keys.high:
        return False
    if feature.is_plain:
        search_order(&chooser.search, &order)
        return True
    if chooser.settings.random_cuts and feature.n_categories < 0:
        search_given_cut(&chooser.search, &order, draw_cut(reader, candidate.feature, &order.keys).code)
        return True
    cdef bint has_two_orders = feature.n_categories < 0 and has_missing(feature, order.keys)
    arrange_codes(chooser, candidate.feature, &order, needs_rows(reader.node))
    search_order(&chooser.search, &order)
    if has_two_orders and order.keys.high > order.keys.low + 1:
        order.first_id += first_id_of(1)
        move_missing_left(&order.keys)
        search_order(&chooser.search, &order)
    return True


cdef inline int search_candidate(Chooser* chooser, Candidate candidate) except -1 nogil:
    note_variation(&chooser.draws, candidate.feature, search_feature(chooser, candidate))
    if chooser.search.bounded.n_pending > MAX_PENDING - 2:
        open_pending(chooser, MAX_PENDING - 2)
    cdef const Node* node = chooser.reader.node
    return count_work(chooser.meter, node.rows.n * <int64_t>node.terms.width)


cdef inline specialised pair_plain_features(
    Chooser* chooser, Py_ssize_t* n_candidates, int size
) noexcept nogil:
    """Search the plain features of a tiny node of one word, and leave the other candidates."""
    cdef const Node* node = chooser.reader.node
    cdef const Feature* features = chooser.reader.table.features
    cdef Scorer* scorer = &chooser.search.scorer
    cdef Draws* draws = &chooser.draws
    cdef Terms terms = Terms(node.terms.values, NULL, 1)
    cdef Py_ssize_t i, n_rows = node.rows.n, n_left = 0
    cdef int32_t rows[MAX_PAIRED_ROWS]
    cdef Candidate candidate
    cdef bint varies = False
    for i in range(MAX_PAIRED_ROWS):
        rows[i] = node.rows.ids[min(i, n_rows - 1)]
    make_room(scorer, n_candidates[0] * size, 0, False)
    for i in range(n_candidates[0]):
        candidate = draws.candidates[i]
        if features[candidate.feature].is_plain:
            pair_codes(
                &scorer.cuts, features + candidate.feature, rows, terms,
                first_id_of(2 * candidate.draw), size, &varies,
            )
            scorer.cuts.n += n_rows
            note_variation(draws, candidate.feature, varies)
        else:
            draws.candidates[n_left] = candidate
            n_left += 1
    chooser.search.n_uses[<int>PAIRS] += n_candidates[0] - n_left
    n_candidates[0] = n_left


cdef inline int search_candidates(Chooser* chooser, Py_ssize_t n) except -1 nogil:
    cdef const Node* node = chooser.reader.node
    cdef Py_ssize_t i, n_rows = node.rows.n
    # Most nodes are tiny, so they get loops of their own.
    if n_rows <= MAX_PAIRED_ROWS and node.layout.n_words == 1 and not (
        node.needs_sweep or chooser.settings.strategy > PAIRS
    ):
        if n_rows == 2:
            pair_plain_features(chooser, &n, 2)
        elif n_rows <= 4:
            pair_plain_features(chooser, &n, 4)
        else:
            pair_plain_features(chooser, &n, MAX_PAIRED_ROWS)
    for i in range(n):
        search_candidate(chooser, chooser.draws.candidates[i])
    return 0


cdef inline int search_quota(Chooser* chooser, Py_ssize_t quota) except -1 nogil:
    """Constant features use up the quota, unless they are skipped. Some feature must vary."""
    cdef const Node* node = chooser.reader.node
    cdef Draws* draws = &chooser.draws
    cdef Scorer* scorer = &chooser.search.scorer
    cdef bint skips = chooser.settings.skip_constant_features
    cdef bint may_stop_early = node.rows.n <= MAX_ROWS_TO_STOP_EARLY and node.perfect_gain < INFINITY
    cdef Py_ssize_t n_wanted, n_together = MAX_CANDIDATES
    if may_stop_early:
        n_together = 1 if node.rows.n == 2 else FEATURES_BEFORE_LOOKING
    while draws.n_drawn < draws.n_features and scorer.best.gain < node.perfect_gain:
        n_wanted = min(n_together, quota - (draws.n_varying if skips else draws.n_drawn))
        if n_wanted <= 0 and draws.n_varying:
            break
        search_candidates(chooser, draw_candidates(
            draws, max(n_wanted, 1), draws.n_features if skips or n_wanted <= 0 else quota
        ))
        if may_stop_early:
            score_waiting(scorer)
    return 0


cdef inline int choose_cut(Chooser* chooser, Span span) except -1 nogil:
    """Leave the node's best cut in the scorer."""
    cdef Reader* reader = &chooser.reader
    cdef Draws* draws = &chooser.draws
    cdef Py_ssize_t quota = min(chooser.settings.max_features, draws.n_features)
    cdef bint marks = should_mark_cells(reader.table, reader.node.rows.n, quota)
    if marks:
        mark_cells(&reader.sparse, reader.node.rows, True)
    start_draws(draws, span, reader.node.seed, reader.sparse.has_cells if marks else NULL)
    start_search(&chooser.search)
    search_quota(chooser, quota)
    score_waiting(&chooser.search.scorer)
    if chooser.search.bounded.n_pending:
        open_pending(chooser, 0)
    if marks:
        mark_cells(&reader.sparse, reader.node.rows, False)
    undo_draws(draws)
    return count_work(chooser.meter, draws.n_drawn * WORK_PER_FEATURE)
