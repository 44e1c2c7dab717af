"""A node of one output's classes and whole weights, described by narrow counts.

The tree's rows are grouped by class, and partitions keep them so. A class's weight takes one half
of a 32-bit *word*, so that one addition counts two classes. A node that is too heavy for that can
be counted only if it has two classes, which then get a word each.
"""
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..base.lanes cimport (
    INT_LANES, count_bits, int_blend, int_load, int_splat, int_store, int_sum, ivec,
    minus_one_if_equal, minus_one_if_within, sign_bits, specialised, wrapping_add, wrapping_mul,
    wrapping_shift,
)
from ..data.settings cimport COUNT_BITS, MAX_COUNT, Rows


cdef enum:
    HALF_BITS = 16
    MAX_HALF = 0x7FFF
    MAX_COUNTED_WORDS = 64  # with more classes, `SWEEP` is as fast
    N_EMPTY_TERMS = 8  # follow the rows' terms, so that a loop may overrun


cdef enum Form:
    TWO_CLASSES
    MANY_CLASSES
    TWO_HEAVY_CLASSES


cdef struct CountedRows:
    # A node's rows, or those of them whose keys lie in some range.
    int32_t* terms  # a row's weight, in its class's part of the word
    int32_t n
    int32_t n_below  # the node's rows that have lower keys
    int32_t below[MAX_COUNTED_WORDS]  # the sum of their terms, per word
    int32_t ends[MAX_COUNTED_WORDS]  # the row after each word's last


cdef struct Counts:
    Form form
    int32_t n_words
    int32_t weight
    int32_t squares  # of many classes: the sum of their squared weights
    int32_t largest_start  # of the rows of the class that has most
    int32_t n_largest
    int32_t least_weight  # of a side
    int32_t least_rows
    int32_t totals[MAX_COUNTED_WORDS]
    CountedRows rows


cdef inline int32_t words_of(const Counts* counts, Form form) noexcept nogil:
    return 1 if form == TWO_CLASSES else 2 if form == TWO_HEAVY_CLASSES else counts.n_words


cdef inline bint has_limits(const Counts* counts) noexcept nogil:
    return (counts.least_rows > 1) | (counts.least_weight > 1)


cdef inline void end_rows(CountedRows* rows, int32_t n) noexcept nogil:
    rows.n = n
    memset(rows.terms + n, 0, N_EMPTY_TERMS * sizeof(int32_t))


cdef inline bint count_two_classes(Counts* counts, Rows rows) noexcept nogil:
    """Return False if the node has more. Its first and last rows differ in class."""
    cdef ivec first = int_splat(rows.tags[0] >> COUNT_BITS)
    cdef ivec last = int_splat(rows.tags[rows.n - 1] >> COUNT_BITS)
    cdef ivec tags, within, is_first, weights, total = int_splat(0), of_first = total
    cdef ivec is_other = total
    cdef int32_t* terms = counts.rows.terms
    cdef int32_t i, at = 0, n_first = 0, n = rows.n
    while at < n:
        tags, within = int_load(rows.tags + at), minus_one_if_within(at, n)
        is_first = minus_one_if_equal(tags >> COUNT_BITS, first) & within
        is_other |= ~(is_first | minus_one_if_equal(tags >> COUNT_BITS, last)) & within
        weights = tags & int_splat(MAX_COUNT) & within
        int_store(terms + at, int_blend(is_first, weights, wrapping_shift(weights, HALF_BITS)))
        total += weights
        of_first += weights & is_first
        n_first += count_bits(sign_bits(is_first))
        at += INT_LANES
    if sign_bits(is_other):
        return False
    end_rows(&counts.rows, n)
    counts.weight, counts.totals[0] = int_sum(total), int_sum(of_first)
    counts.n_largest = max(n_first, n - n_first)
    counts.largest_start = n_first * (2 * n_first < n)
    if counts.weight <= MAX_HALF:
        counts.form, counts.n_words, counts.rows.ends[0] = TWO_CLASSES, 1, n
        counts.totals[0] += counts.weight - counts.totals[0] << HALF_BITS
        return True
    counts.form, counts.n_words = TWO_HEAVY_CLASSES, 2
    counts.rows.ends[0], counts.rows.ends[1] = n_first, n
    counts.totals[1] = counts.weight - counts.totals[0]
    for i in range(n_first, n):
        terms[i] = terms[i] >> HALF_BITS & MAX_COUNT
    return True


cdef inline specialised count_class(
    Rows rows, int32_t* terms, int shift, int32_t* at, int32_t* weight
) noexcept nogil:
    """Write the terms of the class whose rows start at `at`, and move that past them."""
    cdef ivec tags, is_member, weights, total = int_splat(0)
    cdef ivec label = int_splat(rows.tags[at[0]] >> COUNT_BITS)
    cdef int32_t i = at[0]
    cdef int n_members
    while True:
        tags = int_load(rows.tags + i)
        is_member = minus_one_if_equal(tags >> COUNT_BITS, label) & minus_one_if_within(i, rows.n)
        weights = tags & int_splat(MAX_COUNT) & is_member
        total += weights
        int_store(terms + i, wrapping_shift(weights, shift))
        n_members = count_bits(sign_bits(is_member))
        if n_members < INT_LANES:
            break
        i += INT_LANES
    at[0], weight[0] = i + n_members, int_sum(total)


cdef inline bint count_many_classes(Counts* counts, Rows rows) noexcept nogil:
    """Return False if the node is too heavy, or has too many classes."""
    cdef int32_t start, weight, word = 0, at = 0, number = 0, total = 0, squares = 0
    cdef int32_t largest = 0  # its number of rows, above its start
    if rows.n > MAX_HALF:
        return False
    while at < rows.n and number < 2 * MAX_COUNTED_WORDS:
        start = at
        count_class(rows, counts.rows.terms, (number & 1) * HALF_BITS, &at, &weight)
        largest = max(largest, at - start << HALF_BITS | start)
        word = wrapping_add(word, wrapping_shift(weight, HALF_BITS)) if number & 1 else weight
        counts.totals[number >> 1], counts.rows.ends[number >> 1] = word, at
        total += weight
        squares = wrapping_add(squares, wrapping_mul(weight, weight))  # only if it is too heavy
        number += 1
    counts.form, counts.n_words = MANY_CLASSES, (number + 1) >> 1
    counts.weight, counts.squares, counts.rows.n = total, squares, rows.n
    counts.n_largest, counts.largest_start = largest >> HALF_BITS, largest & MAX_HALF
    return at == rows.n and total <= MAX_HALF


cdef inline bint has_one_class(Rows rows) noexcept nogil:
    return (rows.tags[0] ^ rows.tags[rows.n - 1]) >> COUNT_BITS == 0


cdef inline bint count_classes(Counts* counts, Rows rows) noexcept nogil:
    """Describe a node of several classes. Return False if it cannot be counted."""
    cdef int32_t middle = rows.tags[rows.n // 2]
    cdef bint may_have_two = (
        min(middle ^ rows.tags[0], middle ^ rows.tags[rows.n - 1]) >> COUNT_BITS == 0
    )
    return may_have_two and count_two_classes(counts, rows) or count_many_classes(counts, rows)
