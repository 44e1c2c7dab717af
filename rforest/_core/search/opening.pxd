"""Look inside the wide bins of counted rows that could hold the best cut.

The rows of some neighbouring bins are a smaller problem of the same kind.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.lanes cimport (
    INT_LANES, PADDING, bit_length, count_bits, greater_bits, int_largest, int_load, int_max,
    int_pack, int_splat, int_store, int_sum, ivec, lowest_bit, minus_one_if_less,
    minus_one_if_within, sign_bits, specialised,
)
from ..base.network cimport Keys, find_range
from ..criterion.counts cimport (
    MANY_CLASSES, TWO_CLASSES, TWO_HEAVY_CLASSES, CountedRows, Counts, Form, end_rows, has_limits,
)
from ..criterion.estimates cimport Sides, bound_for_many, bound_for_two
from .class_bins cimport MAX_BINS, BinnedOrder
from .counter cimport Counter, count_order, list_binned
from .cuts cimport Best
from .shortlist cimport bar_of, minus_one_if_small, read_sides, score_finalists
from .thresholds cimport Counting


cdef enum:
    N_BIT_WORDS = (MAX_BINS >> 6) + 1


cdef struct Promising:
    # The bins whose bound reaches the bar.
    BinnedOrder order
    uint64_t bits[N_BIT_WORDS]
    int32_t top  # the highest of those bounds, or -1


cdef inline specialised mark_promising(
    Counting job, const BinnedOrder* order, Promising* promising
) noexcept nogil:
    cdef const Counts* counts = job.counts
    cdef ivec bounds, squares, is_of_one_class = int_splat(0), top = int_splat(-1)
    cdef int32_t bar = bar_of(job.cuts)
    cdef ivec needs_two_classes = int_splat(has_limits(counts) - 1)  # see `BOUNDARIES`
    cdef int32_t least_weight = max(counts.least_weight, counts.least_rows)
    cdef uint32_t i, at = 0, n = order.n_bins
    cdef Sides start, end
    for i in range(N_BIT_WORDS):
        promising.bits[i] = 0
    while at < n:
        read_sides(job.cuts, order.start + at, &start)
        read_sides(job.cuts, order.start + at + 1, &end)
        if job.form == MANY_CLASSES:
            squares = int_load(job.cuts.squares + order.start + at + 1)
            bounds = bound_for_many(job.totals, counts, start, end, squares)
        else:
            bound_for_two(job.totals, start, end, job.form, &bounds, &is_of_one_class)
        bounds |= (
            is_of_one_class & needs_two_classes | ~minus_one_if_within(at, n)
            | minus_one_if_less(end.weight - start.weight, int_splat(2))
            | minus_one_if_small(end.weight, start.weight, counts.weight, least_weight)
        )
        promising.bits[at // 64] |= <uint64_t>greater_bits(bounds, int_splat(bar - 1)) << at % 64
        top = int_max(top, bounds)
        at += INT_LANES
    promising.order, promising.top = order[0], int_largest(top)
    promising.top |= -(promising.top < bar)


cdef inline void pick_rows(
    const Counts* counts, const CountedRows* rows, const Keys* keys, CountedRows* picked,
    Keys* picked_keys,
) noexcept nogil:
    """Copy the rows whose keys lie in the range of `picked_keys`, and add up those below it."""
    cdef const int32_t* values = keys.values
    cdef const int32_t* terms = rows.terms
    cdef int32_t* new_values = picked_keys.values
    cdef int32_t* new_terms = picked.terms
    cdef ivec low = int_splat(picked_keys.low), high = int_splat(picked_keys.high)
    cdef ivec key, term, within, is_below, below, n_below = int_splat(0)
    cdef int32_t word, end, at = 0, n = 0
    cdef unsigned int chosen
    for word in range(counts.n_words):
        below, end = int_splat(0), rows.ends[word]
        while at < end:
            key, term = int_load(values + at), int_load(terms + at)
            within = minus_one_if_within(at, end)
            is_below = minus_one_if_less(key, low) & within
            chosen = sign_bits(~minus_one_if_less(high, key) & within ^ is_below)
            int_store(new_values + n, int_pack(key, chosen))
            int_store(new_terms + n, int_pack(term, chosen))
            n += count_bits(chosen)
            below += term & is_below
            n_below -= is_below
            at += INT_LANES
        picked.below[word], picked.ends[word] = rows.below[word] + int_sum(below), n
        at = end
    picked.n_below = rows.n_below + int_sum(n_below)
    picked_keys.n = n
    end_rows(picked, n)
    find_range(picked_keys)


cdef inline specialised search_in_form(
    Counter* counter, Form form, const CountedRows* rows, const Keys* keys, int32_t priority,
    Promising* promising, Best* best,
) noexcept nogil:
    cdef Counting job = Counting(form, counter.counts, counter.totals, rows, counter.cuts)
    cdef size_t start = counter.cuts.n
    counter.n_stored = counter.n_keyed = 0
    promising.top = -1
    count_order(counter, job, keys, priority, keys.n)
    if counter.n_keyed:
        list_binned(counter, job, NULL)
        if counter.keyed[0].shift:
            mark_promising(job, counter.keyed, promising)
    score_finalists(counter.cuts, counter.counts, form, start, best)


cdef inline void search_picked(
    Counter* counter, const CountedRows* rows, const Keys* keys, int32_t priority,
    Promising* promising, Best* best,
) noexcept nogil:
    """Offer the best of the cuts that are listed for these rows, and mark what is left to open."""
    if counter.counts.form == TWO_CLASSES:
        search_in_form(counter, TWO_CLASSES, rows, keys, priority, promising, best)
    elif counter.counts.form == MANY_CLASSES:
        search_in_form(counter, MANY_CLASSES, rows, keys, priority, promising, best)
    else:
        search_in_form(counter, TWO_HEAVY_CLASSES, rows, keys, priority, promising, best)


cdef inline void take_stretch(Promising* promising, int word, Keys* keys) noexcept nogil:
    """Unmark some close bins, and give `keys` their range. That is well under the whole."""
    cdef const BinnedOrder* order = &promising.order
    cdef int first = lowest_bit(promising.bits[word]), most = min(order.n_bins // 3 + 1, 63)
    cdef uint64_t stretch = promising.bits[word] >> first & (1ULL << most) - 1
    promising.bits[word] ^= stretch << first
    keys.low = order.low + (64 * word + first << order.shift)
    keys.high = keys.low + (bit_length(stretch) << order.shift) - 1


cdef inline void open_promising(
    Counter* counter, const CountedRows* rows, const Keys* keys, Promising* promising, Best* best
) noexcept nogil:
    """Rows that are picked from the node's are kept, and all deeper problems pick from those."""
    cdef bint is_node = rows == &counter.counts.rows
    cdef Py_ssize_t room = counter.counts.rows.n + PADDING
    cdef CountedRows picked
    cdef Keys picked_keys
    cdef Promising inner
    cdef int word
    picked_keys.values = counter.picked + (0 if is_node else 2 * room)
    picked.terms = picked_keys.values + room
    for word in range(N_BIT_WORDS):
        while promising.bits[word]:
            take_stretch(promising, word, &picked_keys)
            pick_rows(counter.counts, rows, keys, &picked, &picked_keys)
            if picked_keys.low == picked_keys.high:
                continue
            search_picked(counter, &picked, &picked_keys, promising.order.priority, &inner, best)
            if inner.top >= 0 and is_node:
                open_promising(counter, &picked, &picked_keys, &inner, best)
            elif inner.top >= 0:
                open_promising(counter, rows, keys, &inner, best)
