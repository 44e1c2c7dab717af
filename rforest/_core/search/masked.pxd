"""Searches for few cuts: compare each row with each cut, and add the rows that lie on its left."""
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport (
    LANES, add_unless_greater, long_any, long_gather, long_if_greater, long_lane_numbers, long_load,
    long_load_ints, long_shuffle, long_splat, long_store, long_store_ints, long_sum, lvec, n_vectors, specialised,
)
from ..base.picks cimport find_within
from ..criterion.sums cimport N_EMPTY_ROWS, Terms, add_up
from ..data.table cimport Feature, code_mask
from .cuts cimport CutList, Order, Scorer, make_room, write_cut


cdef enum:
    MAX_PAIRED_ROWS = N_EMPTY_ROWS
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


cdef inline int64_t word_up_to(const Order* order, int32_t last_key) noexcept nogil:
    cdef const int32_t* keys = order.keys.values
    cdef const int64_t* terms = order.terms.values
    cdef lvec cut = long_splat(last_key), left = long_splat(0)
    cdef Py_ssize_t i
    for i in range(n_vectors(order.keys.n)):
        left = add_unless_greater(
            long_load_ints(keys + i * LANES), cut, left, long_load(terms + i * LANES)
        )
    return long_sum(left)


cdef inline void words_up_to(
    const Scorer* scorer, const Order* order, int32_t last_key, int32_t* places, int64_t* words
) noexcept nogil:
    """Add up the side with fewer rows, which is most often the right."""
    cdef Py_ssize_t j, n = order.keys.n, n_words = scorer.node.layout.n_words
    cdef Py_ssize_t n_right = find_within(order.keys.values, n, last_key + 1, order.keys.high, places)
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
        scorer.cuts.words[scorer.cuts.n] = word_up_to(order, last_key)
        scorer.cuts.ids[scorer.cuts.n] = cut_id
    else:
        words_up_to(scorer, order, last_key, places, words)
        write_cut(scorer, words, cut_id)
    scorer.cuts.n += 1
