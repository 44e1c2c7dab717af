"""Search drawn features by the node's counts (see criterion/counts.pxd)."""
from libc.stdint cimport int32_t

from ..base.lanes cimport INT_LANES, specialised
from ..base.network cimport Keys
from ..criterion.counts cimport MANY_CLASSES, TWO_CLASSES, TWO_HEAVY_CLASSES, Form
from ..criterion.estimates cimport spread_totals
from ..data.settings cimport CLASS_BINS, THRESHOLDS
from ..data.table cimport Feature, read_dense
from ..search.choice cimport MIN_FEATURES_FROM_TABLE, most_coarse_codes, suits_few_codes
from ..search.class_bins cimport MAX_BINNED, BinnedOrder
from ..search.counter cimport FEATURES_AT_ONCE, Counter, count_order, list_binned
from ..search.cuts cimport Order
from ..search.opening cimport Promising, mark_promising, open_promising
from ..search.shortlist cimport bar_of, score_finalists, start_shortlist
from ..search.thresholds cimport Counting, FewCodes, count_boundaries, try_each_code
from .draws cimport Candidate, DrawnFeature, note_variation
from .finder cimport Finder, best_of, feature_at, order_again, start_reading
from .orders cimport has_missing, move_missing_left, send_missing_right


cdef inline specialised count_feature(
    Finder* finder, Counting job, Candidate candidate, int32_t n_boundaries
) noexcept nogil:
    cdef const Feature* feature = feature_at(finder, candidate.feature)
    cdef DrawnFeature* draw = finder.draws.drawn + candidate.draw
    cdef Keys keys = Keys(start_reading(finder, candidate.draw), job.rows.n, 0, 0)
    cdef int32_t priority = 2 * candidate.draw
    read_dense(feature, finder.node.rows.ids, &keys)
    note_variation(&finder.draws, candidate.feature, keys.high > keys.low)
    if keys.high == keys.low:
        return
    cdef bint has_second_order = has_missing(feature, keys)
    draw.low, draw.high = keys.low, keys.high
    draw.reading *= not has_second_order  # its keys will not stay its codes
    if has_second_order:
        send_missing_right(&keys)
    while True:
        count_order(&finder.counter, job, &keys, priority, n_boundaries)
        if not has_second_order or keys.high == keys.low + 1:
            return
        move_missing_left(&keys)
        priority, has_second_order = priority + 1, False


cdef inline specialised count_few_codes(Finder* finder, Counting job, Py_ssize_t* n) noexcept nogil:
    """Search the features that have a lane for each cut, and leave the others."""
    cdef Candidate* candidates = finder.draws.candidates
    cdef const int32_t* ids = finder.node.rows.ids
    cdef const Feature* feature
    cdef FewCodes few[FEATURES_AT_ONCE + 1]
    cdef bint varies[FEATURES_AT_ONCE + 1]
    cdef Py_ssize_t i, n_few = 0
    for i in range(n[0]):
        feature = feature_at(finder, candidates[i].feature)
        few[n_few] = FewCodes(feature.codes, candidates[i].feature, candidates[i].draw)
        candidates[i - n_few] = candidates[i]
        n_few += feature.n_coarse <= INT_LANES + 1
    if n_few < MIN_FEATURES_FROM_TABLE:
        for i in range(n_few):
            candidates[n[0] - n_few + i] = Candidate(few[i].number, few[i].draw)
        return
    n[0] -= n_few
    few[n_few], i = few[n_few - 1], 0  # to fill a group
    while n_few - i == 4 or n_few - i > 6:
        try_each_code(job, few + i, 4, ids, varies + i)
        i += 4
    while i < n_few:
        try_each_code(job, few + i, 3, ids, varies + i)
        i += 3
    for i in range(n_few):
        note_variation(&finder.draws, few[i].number, varies[i])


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
        read_dense(feature_at(finder, feature), ids, &keys)
        varies = keys.high > keys.low
    note_variation(&finder.draws, feature, varies)
    return varies


cdef inline specialised search_binned(Finder* finder, Counting job) noexcept nogil:
    cdef Counter* counter = &finder.counter
    cdef Promising wide[MAX_BINNED]
    cdef Promising* top
    cdef const BinnedOrder* binned
    cdef Order order
    cdef Py_ssize_t i, n_wide = 0, n_stored = counter.n_stored
    finder.n_uses[<int>CLASS_BINS] += 1
    list_binned(counter, job, finder.node.rows.ids)
    for i in range(counter.n_stored + counter.n_keyed):
        binned = &counter.stored[i] if i < n_stored else &counter.keyed[i - n_stored]
        if (i >= n_stored or stored_order_varies(finder, binned)) & (binned.shift > 0):
            mark_promising(job, binned, wide + n_wide)
            n_wide += wide[n_wide].top >= 0
    # The most promising comes first, since what it holds may rule the others out.
    while n_wide:
        top = wide
        for i in range(1, n_wide):
            top = &wide[i] if wide[i].top > top.top else top
        if top.top < bar_of(job.cuts):
            break
        order = order_again(finder, top.order.priority)
        open_promising(counter, job.rows, &order.keys, top, best_of(finder))
        n_wide -= 1
        top[0] = wide[n_wide]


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
    if suits_few_codes(finder.settings, n, job.counts.least_rows):
        count_few_codes(finder, job, &n)
    if n >= MIN_FEATURES_FROM_TABLE:
        n = set_stored_aside(finder, n, most_coarse_codes(finder.settings, n_rows, n_boundaries))
    for i in range(n):
        count_feature(finder, job, finder.draws.candidates[i], n_boundaries)
    finder.n_uses[<int>THRESHOLDS] += job.cuts.n > 0
    if counter.n_stored + counter.n_keyed:
        search_binned(finder, job)
    score_finalists(job.cuts, job.counts, form, 0, best_of(finder))


cdef inline void search_by_counts(Finder* finder, Py_ssize_t n) noexcept nogil:
    """Offer the best cut of features whose orders follow from their codes alone."""
    if finder.counter.counts.form == TWO_CLASSES:
        count_in_form(finder, n, TWO_CLASSES)
    elif finder.counter.counts.form == MANY_CLASSES:
        count_in_form(finder, n, MANY_CLASSES)
    else:
        count_in_form(finder, n, TWO_HEAVY_CLASSES)
