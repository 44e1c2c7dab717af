"""Search several plain features of a small node in one loop, which saves a call for each."""
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport specialised
from ..base.network cimport Keys, copy_keys, fits_grid
from ..criterion.node cimport Node
from ..criterion.sums cimport Terms, arrange_by_word
from ..data.settings cimport KEPT, PAIRS
from ..data.table cimport Feature, read_dense
from ..search.cuts cimport USUAL_CUTS, CutList, Order, Scorer, first_id_of, make_room
from ..search.masked cimport MAX_PAIRED_ROWS, pair_codes
from ..search.search cimport Search, fewest_network_keys, search_batch, search_order
from ..search.sorted cimport MAX_KEPT_ROWS, PLACE_BITS, Batch, add_along_items
from .candidates cimport MAX_CANDIDATES, Candidate, Draws, note_variation
from .chooser cimport Chooser, limit_pending, start_reading
from .kept cimport items_of
from .orders cimport blank_order


cdef inline Py_ssize_t set_plain_aside(
    Chooser* chooser, Py_ssize_t n, Candidate* plain
) noexcept nogil:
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
        cuts.n += n_rows * varies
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


cdef inline specialised scan_by_size(
    Chooser* chooser, Py_ssize_t* n, Py_ssize_t width
) noexcept nogil:
    """A literal size lets the terms of a small node stay in registers."""
    cdef Py_ssize_t n_rows = chooser.reader.node.rows.n
    if n_rows <= 8 and width == 1:
        scan_kept_features(chooser, n, 8, width)
    elif n_rows <= 16:
        scan_kept_features(chooser, n, 16, width)
    elif n_rows <= 64:
        scan_kept_features(chooser, n, 64, width)
    else:
        scan_kept_features(chooser, n, MAX_KEPT_ROWS, width)


cdef inline Py_ssize_t search_kept_features(Chooser* chooser, Py_ssize_t n) noexcept nogil:
    """Return the number of candidates that are left."""
    cdef const Node* node = chooser.reader.node
    if node.terms.slots or node.rows.n > chooser.search.scorer.capacity:
        return n
    if node.terms.width == 1:
        scan_by_size(chooser, &n, 1)
    else:
        arrange_by_word(node.terms, node.rows.n, chooser.kept.terms_by_word)
        scan_by_size(chooser, &n, max(node.terms.width, 2))
    return n
