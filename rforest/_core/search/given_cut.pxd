"""Add up the left side of one given cut, as extra-trees and orders of two keys need."""
from libc.stdint cimport int32_t, int64_t

from ..base.lanes cimport (
    INT_LANES, LANES, add_unless_greater, int_first, int_load, int_splat, int_sum, ivec,
    long_lane_numbers, long_load, long_load_ints, long_shuffle, long_splat, long_store, long_sum,
    lvec, minus_one_if_less, minus_one_if_within, n_vectors, specialised, wrapping_add,
    wrapping_sub,
)
from ..base.picks cimport find_within
from ..criterion.counts cimport Counts, Form, has_limits, words_of
from ..criterion.estimates cimport Sides, add_word, gain_from_counts
from ..criterion.gains cimport ILLEGAL
from ..criterion.sums cimport add_up
from .cuts cimport Order, Scorer, last_key_of, make_room, write_cut


cdef inline int64_t word_up_to(const Order* order, int32_t last_key) noexcept nogil:
    cdef const int32_t* keys = order.keys.values
    cdef const int64_t* terms = order.terms.values
    cdef lvec left = long_splat(0)
    cdef Py_ssize_t i
    for i in range(n_vectors(order.keys.n)):
        left = add_unless_greater(
            long_load_ints(keys + i * LANES), long_splat(last_key), left,
            long_load(terms + i * LANES),
        )
    return long_sum(left)


cdef inline void two_words_up_to(
    const Order* order, int32_t last_key, int64_t* words
) noexcept nogil:
    """A vector of keys stands for two vectors of terms."""
    cdef const int32_t* keys = order.keys.values
    cdef const int64_t* terms = order.terms.values
    cdef int64_t sums[2 * LANES]
    cdef lvec key, lanes = long_lane_numbers(), first = long_splat(0), second = long_splat(0)
    cdef Py_ssize_t i
    for i in range(n_vectors(order.keys.n)):
        key = long_load_ints(keys + i * LANES)
        first = add_unless_greater(
            long_shuffle(key, key, lanes >> 1), long_splat(last_key), first,
            long_load(terms + 2 * i * LANES),
        )
        second = add_unless_greater(
            long_shuffle(key, key, lanes + long_splat(LANES) >> 1), long_splat(last_key), second,
            long_load(terms + (2 * i + 1) * LANES),
        )
    long_store(sums, first)
    long_store(sums + LANES, second)
    words[0] = words[1] = 0
    for i in range(2 * LANES):
        words[i % 2] = wrapping_add(words[i % 2], sums[i])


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
        words[j] = wrapping_sub(scorer.node.total_words[j], words[j])


cdef inline void list_given_cut(
    Scorer* scorer, const Order* order, int64_t cut_id, int32_t* places, int64_t* words
) noexcept nogil:
    cdef int32_t last_key = last_key_of(cut_id)
    if scorer.node.layout.n_words == 1 and not order.terms.slots:
        words[0] = word_up_to(order, last_key)
    elif scorer.node.layout.n_words == 2 and not order.terms.slots:
        two_words_up_to(order, last_key, words)
    else:
        words_up_to(scorer, order, last_key, places, words)
    make_room(scorer, 1, order.direction)
    write_cut(scorer, words, cut_id)
    scorer.cuts.n += 1


cdef inline specialised gain_of_counted_cut(
    const Counts* counts, Form form, const int32_t* keys, int32_t last_key, double* gain
) noexcept nogil:
    """Find the gain of a cut through a counted node (see criterion/counts.pxd)."""
    cdef ivec goes_left, left, n_left = int_splat(0)
    cdef int32_t word, end, n_rows, at = 0
    cdef Sides sides
    sides.weight = sides.left = sides.right = int_splat(0)
    for word in range(words_of(counts, form)):
        left, end = int_splat(0), counts.rows.ends[word]
        while at < end:
            goes_left = minus_one_if_within(at, end) & ~minus_one_if_less(
                int_splat(last_key), int_load(keys + at)
            )
            left += int_load(counts.rows.terms + at) & goes_left
            n_left -= goes_left
            at += INT_LANES
        add_word(&sides, int_splat(int_sum(left)), counts.totals[word], form)
        at = end
    cdef int32_t weight = int_first(sides.weight)
    gain[0] = gain_from_counts(counts, form, weight, int_first(sides.left), int_first(sides.right))
    if has_limits(counts):
        n_rows = int_sum(n_left)
        if (
            (min(weight, counts.weight - weight) < counts.least_weight)
            | (min(n_rows, counts.rows.n - n_rows) < counts.least_rows)
        ):
            gain[0] = ILLEGAL
