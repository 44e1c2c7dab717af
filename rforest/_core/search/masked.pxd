"""Searches for few cuts: compare each row with each cut, and add the rows that lie on its left."""
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport (
    LANES, add_unless_greater, long_any, long_gather, long_if_greater, long_lane_numbers, long_load,
    long_load_ints, long_shuffle, long_splat, long_store, long_store_ints, long_sum, lvec,
    n_vectors, specialised,
)
from ..base.picks cimport find_within
from ..criterion.sums cimport N_EMPTY_ROWS, Terms, add_up
from ..data.table cimport Feature, code_mask
from .cuts cimport CutList, Order, Scorer, make_room, write_cut


cdef enum:
    MAX_PAIRED_ROWS = N_EMPTY_ROWS
    MAX_MASKED_CUTS = 7
    PAIR_VECTORS = MAX_PAIRED_ROWS // LANES


cdef inline specialised pair_keys(
    CutList* cuts, const lvec* keys, Terms terms, int64_t first_id, int size
) noexcept nogil:
    """Write the cut after each of `size` keys. Rows past the last add nothing."""
    cdef int64_t each[MAX_PAIRED_ROWS]
    cdef lvec left
    cdef Py_ssize_t j, at
    cdef int vector, row
    for vector in range(n_vectors(size)):
        long_store(each + vector * LANES, keys[vector])
    for vector in range(n_vectors(size)):
        at = cuts.n + vector * LANES
        long_store(cuts.ids + at, keys[vector] + long_splat(first_id))
        for j in range(terms.width):
            left = long_splat(0)
            for row in range(size):
                left = add_unless_greater(
                    long_splat(each[row]), keys[vector], left,
                    long_splat(terms.values[row * terms.width + j]),
                )
            long_store(cuts.words + j * cuts.stride + at, left)


cdef inline specialised pair_codes(
    CutList* cuts, const Feature* feature, const int32_t* rows, Terms terms, int64_t first_id,
    int size, int32_t* codes, bint* varies,
) noexcept nogil:
    """The same, straight from the table. `rows` repeats a row to reach `size`."""
    cdef lvec keys[PAIR_VECTORS]
    cdef lvec differing = long_splat(0), mask = long_splat(code_mask(feature.coding.code_size))
    cdef int vector
    for vector in range(n_vectors(size)):
        keys[vector] = mask & long_gather(
            feature.codes, feature.coding.code_size, rows + vector * LANES, size
        )
        long_store_ints(codes + vector * LANES, keys[vector])
    for vector in range(n_vectors(size)):
        differing |= keys[vector] ^ long_shuffle(keys[0], keys[0], long_splat(0))
    varies[0] = long_any(
        long_if_greater(long_splat(size), long_lane_numbers(), differing, long_splat(0))
    )
    pair_keys(cuts, keys, terms, first_id, size)


cdef inline void search_pairs(Scorer* scorer, const Order* order) noexcept nogil:
    cdef lvec keys[PAIR_VECTORS]
    cdef int vector
    make_room(scorer, MAX_PAIRED_ROWS, order.direction, False)
    for vector in range(PAIR_VECTORS):
        keys[vector] = long_load_ints(order.keys.values + vector * LANES)
    pair_keys(&scorer.cuts, keys, order.terms, order.first_id, MAX_PAIRED_ROWS)
    scorer.cuts.n += order.keys.n


cdef inline specialised add_up_to_keys(
    const Order* order, int32_t first_key, int n_cuts, int64_t* words
) noexcept nogil:
    """Write the one word of the cut after each of some keys in a row."""
    cdef const int32_t* keys = order.keys.values
    cdef const int64_t* terms = order.terms.values
    cdef lvec left[MAX_MASKED_CUTS]
    cdef lvec key, term
    cdef Py_ssize_t i
    cdef int cut
    for cut in range(n_cuts):
        left[cut] = long_splat(0)
    for i in range(n_vectors(order.keys.n)):
        key, term = long_load_ints(keys + i * LANES), long_load(terms + i * LANES)
        for cut in range(n_cuts):
            left[cut] = add_unless_greater(
                key, long_splat(<int64_t>first_key + cut), left[cut], term
            )
    for cut in range(n_cuts):
        words[cut] = long_sum(left[cut])


cdef inline void words_up_to(
    const Scorer* scorer, const Order* order, int32_t last_key, int32_t* places, int64_t* words
) noexcept nogil:
    """Add up the side with fewer rows, which is most often the right."""
    cdef Py_ssize_t j, n = order.keys.n, n_words = scorer.node.layout.n_words
    cdef Py_ssize_t n_right = find_within(
        order.keys.values, n, last_key + 1, order.keys.high, places
    )
    if 3 * n_right > 2 * n:
        find_within(order.keys.values, n, order.keys.low, last_key, places)
        add_up(order.terms, places, n - n_right, n_words, words)
        return
    add_up(order.terms, places, n_right, n_words, words)
    for j in range(n_words):
        words[j] = scorer.node.total_words[j] - words[j]


cdef inline void search_one_cut(
    Scorer* scorer, const Order* order, int32_t last_key, int64_t cut_id, int32_t* places,
    int64_t* words,
) noexcept nogil:
    make_room(scorer, 1, order.direction, False)
    if scorer.node.layout.n_words == 1 and not order.terms.slots:
        add_up_to_keys(order, last_key, 1, scorer.cuts.words + scorer.cuts.n)
        scorer.cuts.ids[scorer.cuts.n] = cut_id
    else:
        words_up_to(scorer, order, last_key, places, words)
        write_cut(scorer, words, cut_id)
    scorer.cuts.n += 1


cdef inline void search_few_keys(
    Scorer* scorer, const Order* order, int32_t* places, int64_t* spare_words
) noexcept nogil:
    cdef int32_t key, low = order.keys.low, n_cuts = order.keys.high - low
    if not 1 < n_cuts <= MAX_MASKED_CUTS or scorer.node.layout.n_words > 1 or order.terms.slots:
        for key in range(low, low + n_cuts):
            search_one_cut(scorer, order, key, order.first_id + key, places, spare_words)
        return
    make_room(scorer, MAX_MASKED_CUTS, order.direction, False)
    cdef int64_t* words = scorer.cuts.words + scorer.cuts.n
    if n_cuts <= 2:
        add_up_to_keys(order, low, 2, words)
    elif n_cuts <= 4:
        add_up_to_keys(order, low, 4, words)
    else:
        add_up_to_keys(order, low, MAX_MASKED_CUTS, words)
    for key in range(MAX_MASKED_CUTS):
        scorer.cuts.ids[scorer.cuts.n + key] = order.first_id + low + key
    scorer.cuts.n += n_cuts
