"""Search drawn features by the node's counts (see criterion/counts.pxd)."""
from libc.stdint cimport int32_t

from ..base.lanes cimport INT_LANES, specialised
from ..base.network cimport Keys
from ..criterion.counts cimport MANY_CLASSES, TWO_CLASSES, TWO_HEAVY_CLASSES, Form
from ..criterion.estimates cimport MAX_LIGHT_WEIGHT, spread_totals
from ..data.settings cimport CLASS_BINS, THRESHOLDS
from ..data.table cimport Feature, read_dense, read_without_range
from ..search.choice cimport is_small, most_coarse_codes
from ..search.class_bins cimport MAX_BINNED, BinnedOrder
from ..search.counter cimport Counter, count_order, list_binned
from ..search.cuts cimport Order
from ..search.opening cimport Promising, mark_promising, open_promising
from ..search.shortlist cimport MAX_LIGHT_PRIORITY, score_finalists, start_shortlist
from ..search.thresholds cimport (
    BOUNDARIES, EACH_ROW, Counting, Thresholds, count_boundaries, try_thresholds,
)
from .draws cimport Candidate, note_variation
from .finder cimport Finder, best_of, feature_at, order_again, start_reading
from .orders cimport has_missing, move_missing_left, send_missing_right


cdef inline specialised count_feature(
    Finder* finder, Counting job, Candidate candidate, int32_t n_boundaries
) noexcept nogil:
    cdef const Feature* feature = feature_at(finder, candidate.feature)
    cdef Keys keys = Keys(finder.reader.keys, job.rows.n, 0, 0)
    cdef int32_t priority = 2 * candidate.draw
    if feature.is_plain:
        keys.values = start_reading(finder, candidate.draw)
    read_dense(feature, finder.node.rows.ids, &keys)
    note_variation(&finder.draws, candidate.feature, keys.high > keys.low)
    if keys.high == keys.low:
        return
    cdef bint has_second_order = has_missing(feature, keys)
    if has_second_order:
        send_missing_right(&keys)
    while True:
        count_order(&finder.counter, job, &keys, priority, n_boundaries)
        if not has_second_order or keys.high == keys.low + 1:
            return
        move_missing_left(&keys)
        priority, has_second_order = priority + 1, False


cdef inline specialised count_small_node(
    Finder* finder, Counting job, Py_ssize_t* n, int32_t n_boundaries
) noexcept nogil:
    """Treat all plain features alike, so that no branch depends on their keys. Leave the others."""
    cdef const Feature* features = finder.reader.table.features
    cdef const int32_t* ids = finder.node.rows.ids
    cdef Candidate* candidates = finder.draws.candidates
    cdef Candidate candidate
    cdef Keys keys = Keys(NULL, job.rows.n, 0, 0)
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t n_thresholds = keys.n if keys.n <= INT_LANES else n_boundaries
    cdef Thresholds kind = EACH_ROW if n_thresholds == keys.n else BOUNDARIES
    for i in range(n[0]):
        candidate = candidates[i]
        if not features[candidate.feature].is_plain:
            candidates[n_left] = candidate
            n_left += 1
            continue
        keys.values = start_reading(finder, candidate.draw)
        note_variation(
            &finder.draws, candidate.feature,
            read_without_range(features + candidate.feature, ids, &keys),
        )
        try_thresholds(job, &keys, kind, n_thresholds, 2 * candidate.draw)
    n[0] = n_left


cdef inline Py_ssize_t set_stored_aside(
    Finder* finder, Py_ssize_t n, int32_t most_bins
) noexcept nogil:
    """Let the features with few enough coarse codes wait for bins. Return how many are left."""
    cdef Candidate* candidates = finder.draws.candidates
    cdef const Feature* feature
    cdef Py_ssize_t i, n_stored = 0
    for i in range(n):
        feature = feature_at(finder, candidates[i].feature)
        finder.counter.stored[n_stored] = BinnedOrder(
            feature.coarse_codes, 0, feature.coarse_shift, feature.n_coarse, 2 * candidates[i].draw,
            0,
        )
        candidates[i - n_stored] = candidates[i]
        n_stored += feature.n_coarse <= most_bins
    finder.counter.n_stored = n_stored
    return n - n_stored


cdef inline bint stored_order_varies(Finder* finder, const BinnedOrder* order) noexcept nogil:
    cdef int32_t feature = finder.draws.drawn[order.priority // 2].feature
    cdef const int32_t* ids = finder.node.rows.ids
    cdef const int32_t* weights = finder.counter.cuts.weights + order.start + order.bins[ids[0]]
    cdef Keys keys = Keys(finder.reader.keys, finder.node.rows.n, 0, 0)
    cdef bint varies = weights[1] - weights[0] < finder.counter.counts.weight
    if order.shift and not varies:
        varies = read_without_range(feature_at(finder, feature), ids, &keys)
    note_variation(&finder.draws, feature, varies)
    return varies


cdef inline specialised search_binned(Finder* finder, Counting job) noexcept nogil:
    cdef Counter* counter = &finder.counter
    cdef BinnedOrder wide[MAX_BINNED + 1]
    cdef Promising promising
    cdef Order order
    cdef Py_ssize_t i, n_wide = 0
    finder.n_uses[<int>CLASS_BINS] += counter.n_stored + counter.n_keyed
    finder.n_uses[<int>THRESHOLDS] -= counter.n_stored + counter.n_keyed
    list_binned(counter, job, finder.node.rows.ids)
    for i in range(counter.n_stored):
        if stored_order_varies(finder, counter.stored + i) & (counter.stored[i].shift > 0):
            wide[n_wide] = counter.stored[i]
            n_wide += 1
    for i in range(counter.n_keyed):
        wide[n_wide] = counter.keyed[i]
        n_wide += counter.keyed[i].shift > 0
    for i in range(n_wide):
        mark_promising(job, wide + i, &promising)
        if promising.has_any:
            order = order_again(finder, wide[i].priority)
            open_promising(counter, job.rows, &order.keys, &promising, best_of(finder))


cdef inline specialised count_in_form(Finder* finder, Py_ssize_t n, Form form) noexcept nogil:
    cdef Counter* counter = &finder.counter
    cdef Counting job = Counting(
        form, counter.counts, counter.totals, &counter.counts.rows, counter.cuts
    )
    cdef int32_t n_rows = job.rows.n, n_boundaries = count_boundaries(job.counts)
    cdef Py_ssize_t i
    spread_totals(counter.totals, job.counts, form)
    start_shortlist(job.cuts)
    counter.n_stored = counter.n_keyed = 0
    finder.n_uses[<int>THRESHOLDS] += n
    if is_small(finder.settings, n_rows):
        count_small_node(finder, job, &n, n_boundaries)
    if n:
        n = set_stored_aside(finder, n, most_coarse_codes(finder.settings, n_rows, n_boundaries))
        for i in range(n):
            count_feature(finder, job, finder.draws.candidates[i], n_boundaries)
        if counter.n_stored + counter.n_keyed:
            search_binned(finder, job)
    cdef bint is_light = (
        job.counts.weight <= MAX_LIGHT_WEIGHT and 2 * finder.draws.n_drawn <= MAX_LIGHT_PRIORITY
    )
    score_finalists(job.cuts, job.counts, form, 0, is_light, best_of(finder))


cdef inline void search_by_counts(Finder* finder, Py_ssize_t n) noexcept nogil:
    """Offer the best cut of features whose orders follow from their codes alone."""
    if finder.counter.counts.form == TWO_CLASSES:
        count_in_form(finder, n, TWO_CLASSES)
    elif finder.counter.counts.form == MANY_CLASSES:
        count_in_form(finder, n, MANY_CLASSES)
    else:
        count_in_form(finder, n, TWO_HEAVY_CLASSES)
