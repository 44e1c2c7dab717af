"""Choose a node's best cut: draw features, and search their orders."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport specialised
from ..base.network cimport Keys, copy_keys, fits_grid
from ..base.runtime cimport WorkMeter, count_work
from ..criterion.gains cimport most_gain
from ..criterion.node cimport Node, feature_seed
from ..criterion.sums cimport Terms, arrange_by_word
from ..data.settings cimport KEPT, PAIRS, Settings
from ..data.table cimport Feature, read_dense
from ..search.bounded cimport MAX_PENDING, Pending, open_bins, take_most_promising
from ..search.cuts cimport (
    USUAL_CUTS, CutList, Order, Scorer, first_id_of, make_room, priority_of, score_waiting,
)
from ..search.masked cimport MAX_PAIRED_ROWS, pair_codes
from ..search.search cimport (
    Search, fewest_network_keys, search_batch, search_given_cut, search_order,
    start_search,
)
from ..search.sorted cimport MAX_KEPT_ROWS, PLACE_BITS, Batch, add_along_items, batch_size
from ..search.sweep cimport sweeps_terms
from .candidates cimport (
    MAX_CANDIDATES, Candidate, Draw, Draws, Span, draw_candidates, note_variation, start_draws,
    undo_draws,
)
from .categories cimport order_categories
from .kept cimport MIN_KEPT_ROWS, KeptOrders, holds, items_of, keep_orders
from .orders cimport (
    Reader, blank_order, codes_of_reading, draw_cut, has_missing, is_kept, move_missing_left, read_codes,
    send_missing_right, start_readings,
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
    KeptOrders kept
    Search search


cdef inline int32_t* start_reading(Chooser* chooser, Candidate candidate) noexcept nogil:
    chooser.reader.n_readings += 1
    chooser.draws.drawn[candidate.draw].reading = chooser.reader.n_readings
    return codes_of_reading(&chooser.reader, chooser.reader.n_readings)


cdef inline void read_again(Chooser* chooser, Order* order) noexcept nogil:
    """Give an order that has been searched its feature's codes."""
    cdef const Draw* draw = chooser.draws.drawn + priority_of(order.first_id) // 2
    if is_kept(&chooser.reader, draw.reading):
        order.keys.values = codes_of_reading(&chooser.reader, draw.reading)
    else:
        read_codes(&chooser.reader, draw.feature, &order.keys)


cdef inline void arrange_codes(
    Chooser* chooser, Py_ssize_t number, Order* order, bint needs_rows
) noexcept nogil:
    """Turn codes that vary into the keys of the order with `order.first_id`."""
    cdef Reader* reader = &chooser.reader
    cdef const Feature* feature = reader.table.features + number
    if feature.n_categories >= 0:
        order_categories(
            &reader.categories, order, chooser.settings.random_cuts,
            feature_seed(reader.node.seed, number), needs_rows,
        )
    elif has_missing(feature, order.keys):
        send_missing_right(&order.keys)
        if priority_of(order.first_id) % 2:
            move_missing_left(&order.keys)


cdef inline void open_pending(Chooser* chooser, Py_ssize_t n_to_leave) noexcept nogil:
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
        read_again(chooser, &order)
        arrange_codes(chooser, number, &order, True)
        open_bins(pending, &search.scorer, &search.sorter, &order)


cdef inline void limit_pending(Chooser* chooser) noexcept nogil:
    """Leave room for the two orders of another feature."""
    if chooser.search.bounded.n_pending > MAX_PENDING - 2:
        open_pending(chooser, MAX_PENDING - 2)


cdef inline bint needs_rows(const Node* node) noexcept nogil:
    return node.needs_sweep and not sweeps_terms(node)


cdef inline bint search_feature(Chooser* chooser, Candidate candidate) noexcept nogil:
    """Search a feature's orders. Return False if it is constant in the node."""
    cdef Reader* reader = &chooser.reader
    cdef const Feature* feature = reader.table.features + candidate.feature
    cdef Order order = blank_order(reader, feature, 2 * candidate.draw)
    if feature.is_plain:
        order.keys.values = start_reading(chooser, candidate)
    if feature.coding.is_sparse and not needs_rows(reader.node):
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
    limit_pending(chooser)
    cdef const Node* node = chooser.reader.node
    return count_work(chooser.meter, node.rows.n * <int64_t>node.terms.width)


cdef inline Py_ssize_t set_plain_aside(Chooser* chooser, Py_ssize_t n, Candidate* plain) noexcept nogil:
    """Move the plain candidates out, leave the others, and return how many were moved."""
    cdef const Feature* features = chooser.reader.table.features
    cdef Candidate* candidates = chooser.draws.candidates
    cdef Candidate candidate
    cdef Py_ssize_t i, n_plain = 0
    for i in range(n):
        candidate = candidates[i]
        plain[n_plain] = candidates[i - n_plain] = candidate
        n_plain += features[candidate.feature].is_plain
    return n_plain


cdef inline specialised pair_plain_features(
    Chooser* chooser, const Candidate* plain, Py_ssize_t n, int size
) noexcept nogil:
    cdef const Node* node = chooser.reader.node
    cdef const Feature* features = chooser.reader.table.features
    cdef Scorer* scorer = &chooser.search.scorer
    cdef Terms terms = Terms(node.terms.values, NULL, 1)
    cdef Py_ssize_t i, n_rows = node.rows.n
    cdef int32_t rows[MAX_PAIRED_ROWS]
    cdef bint varies = False
    for i in range(size):
        rows[i] = node.rows.ids[min(i, n_rows - 1)]
    make_room(scorer, n * size, 0, False)
    cdef CutList cuts = scorer.cuts
    for i in range(n):
        pair_codes(
            &cuts, features + plain[i].feature, rows, terms, first_id_of(2 * plain[i].draw), size,
            start_reading(chooser, plain[i]), &varies,
        )
        cuts.n += n_rows
        note_variation(&chooser.draws, plain[i].feature, varies)
    scorer.cuts.n = cuts.n
    chooser.search.n_uses[<int>PAIRS] += n


cdef inline void batch_plain_features(
    Chooser* chooser, const Candidate* plain, Py_ssize_t n, Py_ssize_t n_together
) noexcept nogil:
    """Read all the features, sort those that suit the network together, and search the rest."""
    cdef Search* search = &chooser.search
    cdef Batch* batch = &search.batch
    cdef const Feature* features = chooser.reader.table.features
    cdef Order order = blank_order(&chooser.reader, features + plain[0].feature, 0)
    cdef Keys codes[MAX_CANDIDATES]
    cdef Py_ssize_t others[MAX_CANDIDATES]
    cdef Py_ssize_t i, spread, n_others = 0, least_spread = fewest_network_keys(search, &order) - 1
    cdef bint joins
    for i in range(n):
        codes[i].values = start_reading(chooser, plain[i])
        codes[i].n = order.keys.n
        read_dense(features + plain[i].feature, chooser.reader.node.rows.ids, codes + i)
    for i in range(n):
        spread = codes[i].high - codes[i].low
        note_variation(&chooser.draws, plain[i].feature, spread > 0)
        joins = (spread >= least_spread) & fits_grid(codes + i)
        copy_keys(codes + i, batch.keys + batch.n)
        batch.first_ids[batch.n] = first_id_of(2 * plain[i].draw)
        batch.n += joins
        others[n_others] = i
        n_others += (spread > 0) & (not joins)
        if batch.n == n_together:
            search_batch(search, &order)
    if batch.n:
        search_batch(search, &order)
    for i in range(n_others):
        copy_keys(codes + others[i], &order.keys)
        order.first_id = first_id_of(2 * plain[others[i]].draw)
        search_order(search, &order)
        limit_pending(chooser)


cdef inline specialised scan_kept_features(
    Chooser* chooser, Py_ssize_t* n, int most_rows, Py_ssize_t width
) noexcept nogil:
    """Search the candidates whose orders are kept, and leave the others."""
    cdef const Node* node = chooser.reader.node
    cdef Draws* draws = &chooser.draws
    cdef Scorer* scorer = &chooser.search.scorer
    cdef const int32_t* segment_of = chooser.kept.segment_of
    cdef const int32_t* all_items = items_of(&chooser.kept, draws.span)
    cdef const int64_t* terms = node.terms.values if width == 1 else chooser.kept.terms_by_word
    cdef const int32_t* items
    cdef Py_ssize_t i, j, n_left = 0, n_rows = node.rows.n
    cdef Candidate candidate
    cdef bint varies
    if most_rows * MAX_CANDIDATES <= USUAL_CUTS and width == 1:
        make_room(scorer, n[0] * n_rows, 0, False)
    for i in range(n[0]):
        candidate = draws.candidates[i]
        if segment_of[candidate.feature] < 0:
            draws.candidates[n_left] = candidate
            n_left += 1
            continue
        if not (most_rows * MAX_CANDIDATES <= USUAL_CUTS and width == 1):
            make_room(scorer, n_rows, 0, False)
        items = all_items + segment_of[candidate.feature] * n_rows
        for j in range(width):
            add_along_items(
                items, n_rows, most_rows, terms + j * n_rows,
                scorer.cuts.words + j * scorer.cuts.stride + scorer.cuts.n,
                scorer.cuts.ids + scorer.cuts.n, first_id_of(2 * candidate.draw),
            )
        varies = (items[0] ^ items[n_rows - 1]) >> PLACE_BITS != 0
        scorer.cuts.n += (n_rows - 1) * varies
        note_variation(draws, candidate.feature, varies)
    chooser.search.n_uses[<int>KEPT] += n[0] - n_left
    n[0] = n_left


cdef inline Py_ssize_t search_kept_features(Chooser* chooser, Py_ssize_t n) noexcept nogil:
    """Return the number of candidates that are left."""
    cdef const Node* node = chooser.reader.node
    if node.terms.slots or node.rows.n > chooser.search.scorer.capacity:
        pass
    elif node.terms.width > 1:
        arrange_by_word(node.terms, node.rows.n, chooser.kept.terms_by_word)
        if node.rows.n <= 16:
            scan_kept_features(chooser, &n, 16, max(node.terms.width, 2))
        elif node.rows.n <= 64:
            scan_kept_features(chooser, &n, 64, max(node.terms.width, 2))
        else:
            scan_kept_features(chooser, &n, MAX_KEPT_ROWS, max(node.terms.width, 2))
    elif node.rows.n <= 8:
        scan_kept_features(chooser, &n, 8, 1)
    elif node.rows.n <= 16:
        scan_kept_features(chooser, &n, 16, 1)
    elif node.rows.n <= 64:
        scan_kept_features(chooser, &n, 64, 1)
    else:
        scan_kept_features(chooser, &n, MAX_KEPT_ROWS, 1)
    return n


cdef inline int search_candidates(Chooser* chooser, Py_ssize_t n) except -1 nogil:
    """Most nodes are small, so their plain features get loops of their own."""
    cdef const Node* node = chooser.reader.node
    cdef Candidate plain[MAX_CANDIDATES]
    cdef Py_ssize_t i, n_together, n_plain = 0, n_rows = node.rows.n
    if holds(&chooser.kept, chooser.draws.span) and not node.needs_sweep:
        n = search_kept_features(chooser, n)
    if node.needs_sweep or chooser.settings.strategy or not n:
        pass
    elif n_rows <= MAX_PAIRED_ROWS and node.layout.n_words == 1:
        n_plain = set_plain_aside(chooser, n, plain)
        if n_rows == 2:
            pair_plain_features(chooser, plain, n_plain, 2)
        elif n_rows <= 4:
            pair_plain_features(chooser, plain, n_plain, 4)
        else:
            pair_plain_features(chooser, plain, n_plain, MAX_PAIRED_ROWS)
    elif n_rows <= chooser.search.most_network_rows:
        n_together = batch_size(&chooser.search.scorer, n_rows)
        n_plain = set_plain_aside(chooser, n, plain) if n_together else 0
        if n_plain:
            batch_plain_features(chooser, plain, n_plain, n_together)
    for i in range(n - n_plain):
        search_candidate(chooser, chooser.draws.candidates[i])
    return count_work(chooser.meter, (n_plain + 1) * n_rows)


cdef inline int search_quota(Chooser* chooser, Py_ssize_t quota) except -1 nogil:
    """Constant features use up the quota, unless they are skipped. Some feature must vary."""
    cdef const Node* node = chooser.reader.node
    cdef Draws* draws = &chooser.draws
    cdef Scorer* scorer = &chooser.search.scorer
    cdef bint skips = chooser.settings.skip_constant_features
    # Two rows can be split in only one way.
    cdef double enough = 0 if node.rows.n == 2 else most_gain(node, node.total_words)
    cdef bint may_stop_early = node.rows.n <= MAX_ROWS_TO_STOP_EARLY and enough < INFINITY
    cdef Py_ssize_t n_wanted, n_together = MAX_CANDIDATES
    if may_stop_early:
        n_together = 1 if node.rows.n == 2 else FEATURES_BEFORE_LOOKING
    while draws.n_drawn < draws.n_features and scorer.best.gain < enough:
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
    cdef Py_ssize_t fewest_to_keep = 3 if chooser.settings.strategy else MIN_KEPT_ROWS
    cdef bint marks = should_mark_cells(reader.table, reader.node.rows.n, quota)
    if marks:
        mark_cells(&reader.sparse, reader.node.rows, True)
    start_draws(draws, span, reader.node.seed, reader.sparse.has_cells if marks else NULL)
    start_readings(reader)
    start_search(&chooser.search)
    if fewest_to_keep <= reader.node.rows.n <= chooser.kept.most_rows and not (
        holds(&chooser.kept, span) or reader.node.needs_sweep or reader.node.terms.slots
    ):
        keep_orders(&chooser.kept, reader.table, draws, &chooser.search.sorter, reader.node.rows)
    search_quota(chooser, quota)
    score_waiting(&chooser.search.scorer)
    if chooser.search.bounded.n_pending:
        open_pending(chooser, 0)
    if marks:
        mark_cells(&reader.sparse, reader.node.rows, False)
    undo_draws(draws)
    return count_work(chooser.meter, draws.n_drawn * WORK_PER_FEATURE)
