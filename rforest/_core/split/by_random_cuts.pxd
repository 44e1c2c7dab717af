"""Score one random cut of each drawn feature, as extra-trees do.

Each step of a cut waits for the one before. So a step is taken for all features in turn, which
lets the processor overlap them.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.lanes cimport float_first, fvec, int_splat, ivec, sign_bits, specialised
from ..base.network cimport Keys, copy_keys
from ..criterion.counts cimport MANY_CLASSES, TWO_CLASSES, TWO_HEAVY_CLASSES, Form
from ..data.table cimport Feature, last_code_up_to, read_dense
from ..search.cuts cimport Order, first_id_of, last_key_of, offer_likely
from ..search.given_cut cimport gain_of_counted_cut
from ..search.random_cut cimport (
    fraction_of, minus_one_if_missing_left, random_bits, threshold_between,
)
from ..search.searcher cimport search_given_cut
from .draws cimport MAX_CANDIDATES, Candidate, DrawnFeature, note_variation
from .finder cimport Finder, best_of, feature_at, start_reading
from .orders cimport blank_order, has_missing, move_missing_left, send_missing_right


cdef enum:
    CODES_AT_ONCE = 4096  # stay in the nearest cache from one step to the next


cdef struct RandomCut:
    Candidate candidate
    Keys keys
    int64_t id


cdef inline specialised draw_cut(
    Finder* finder, Candidate candidate, Keys* codes, int64_t* cut_id
) noexcept nogil:
    """Draw a threshold between the node's extremes, and move missing values to one side.

    Every lane draws the same.
    """
    cdef const Feature* feature = feature_at(finder, candidate.feature)
    cdef DrawnFeature* draw = finder.draws.drawn + candidate.draw
    cdef ivec bits = random_bits(finder.node.seed, int_splat(candidate.feature))
    cdef fvec fraction = fraction_of(bits)
    cdef bint any_missing = has_missing(feature, codes[0]), are_on_left = False
    if any_missing:
        send_missing_right(codes)
        draw.reading = 0
    cdef int32_t low = codes.low, high = codes.high - any_missing
    if any_missing and sign_bits(minus_one_if_missing_left(int_splat(low), int_splat(high), bits)):
        move_missing_left(codes)
        are_on_left = True
    draw.low, draw.high = low, high
    draw.threshold = threshold_between(feature, low, high, fraction)
    cut_id[0] = first_id_of(2 * candidate.draw + are_on_left) | <uint32_t>last_code_up_to(
        feature, low, high, float_first(fraction), draw.threshold
    )


cdef inline specialised offer_counted(
    Finder* finder, const RandomCut* cuts, Py_ssize_t n, Form form
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double gain
    for i in range(n):
        gain_of_counted_cut(
            finder.counter.counts, form, cuts[i].keys.values, last_key_of(cuts[i].id), &gain
        )
        offer_likely(best_of(finder), cuts[i].id, gain)


cdef inline void score_random_cuts(Finder* finder, RandomCut* cuts, Py_ssize_t n) noexcept nogil:
    cdef Order order
    cdef Py_ssize_t i
    if not finder.node.is_counted:
        for i in range(n):
            order = blank_order(&finder.reader, feature_at(finder, cuts[i].candidate.feature), 0)
            order.keys = cuts[i].keys
            search_given_cut(&finder.searcher, &order, cuts[i].id)
    elif finder.counter.counts.form == TWO_CLASSES:
        offer_counted(finder, cuts, n, TWO_CLASSES)
    elif finder.counter.counts.form == MANY_CLASSES:
        offer_counted(finder, cuts, n, MANY_CLASSES)
    else:
        offer_counted(finder, cuts, n, TWO_HEAVY_CLASSES)


cdef inline void try_random_cuts(
    Finder* finder, const Candidate* candidates, Py_ssize_t n
) noexcept nogil:
    """The reader has room to cache the codes of so many."""
    cdef RandomCut cuts[MAX_CANDIDATES]
    cdef RandomCut* cut
    cdef Py_ssize_t i, n_cuts = 0
    cdef bint varies
    for i in range(n):
        cut = cuts + i
        cut.candidate = candidates[i]
        cut.keys.values, cut.keys.n = start_reading(finder, cut.candidate.draw), finder.node.rows.n
        read_dense(feature_at(finder, cut.candidate.feature), finder.node.rows.ids, &cut.keys)
    for i in range(n):
        varies = cuts[i].keys.low < cuts[i].keys.high
        note_variation(&finder.draws, candidates[i].feature, varies)
        cuts[n_cuts].candidate = candidates[i]
        copy_keys(&cuts[i].keys, &cuts[n_cuts].keys)
        n_cuts += varies
    for i in range(n_cuts):
        draw_cut(finder, cuts[i].candidate, &cuts[i].keys, &cuts[i].id)
    score_random_cuts(finder, cuts, n_cuts)


cdef inline void search_by_random_cuts(Finder* finder, Py_ssize_t n) noexcept nogil:
    """Search the first `n` candidates, which are dense and ordered."""
    cdef Py_ssize_t first = 0, n_together = min(
        finder.reader.n_cached, CODES_AT_ONCE // finder.node.rows.n + 1
    )
    while first < n:
        try_random_cuts(finder, finder.draws.candidates + first, min(n - first, n_together))
        first += n_together
