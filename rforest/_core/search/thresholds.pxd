"""Search without sorting: put thresholds in the lanes, and count each row against them."""
from libc.stdint cimport int32_t, uint32_t, uint8_t

from ..base.lanes cimport (
    INT_LANES, int_if_greater, int_lane_numbers, int_load, int_shuffle, int_splat, int_store, ivec,
    minus_one_but_last, minus_one_if_less, sign_bits, specialised,
)
from ..base.network cimport Keys
from ..criterion.counts cimport (
    MANY_CLASSES, TWO_CLASSES, CountedRows, Counts, Form, has_limits, words_of,
)
from ..criterion.estimates cimport Sides, Totals, add_word
from .shortlist cimport Shortlist, list_cuts, minus_one_if_small


cdef enum Thresholds:
    # A cut sends the keys below its threshold left. Spare lanes do no harm: any threshold gives a
    # cut or an empty side. Past the range of picked rows it repeats an edge, under a later key.
    EACH_KEY  # in the order's range
    EACH_ROW
    # Gain is convex while rows of one class change sides. So unless sides have a least size, the
    # best cut lies beside a row that is not of the largest class (Fayyad and Irani, 1992).
    BOUNDARIES


cdef struct Counting:
    # What the searches of counted rows work on.
    Form form  # a literal, wherever speed matters
    const Counts* counts
    const Totals* totals
    const CountedRows* rows
    Shortlist* cuts


cdef struct FewCodes:
    # A feature with a lane for each of its cuts.
    const uint8_t* codes
    int32_t number
    int32_t draw


cdef inline int32_t count_boundaries(const Counts* counts) noexcept nogil:
    """Return how many thresholds a whole node needs at most."""
    cdef int32_t n = counts.rows.n
    return n if has_limits(counts) else min(2 * (n - counts.n_largest), n)


cdef inline ivec thresholds_at(
    const Counts* counts, const Keys* keys, Thresholds kind, int32_t at
) noexcept nogil:
    cdef ivec lanes = int_lane_numbers(), others
    if kind == EACH_KEY:
        return lanes + int_splat(keys.low + 1 + at)
    if kind == EACH_ROW:
        return int_load(keys.values + at) + int_splat(1)
    others = int_if_greater(
        int_splat(counts.largest_start - (at >> 1)), lanes, int_load(keys.values + (at >> 1)),
        int_load(keys.values + (at >> 1) + counts.n_largest),
    )
    return int_shuffle(others, others, lanes >> 1) + (lanes + int_splat(at) & int_splat(1))


cdef inline ivec minus_one_if_too_few(
    Counting job, const int32_t* keys, ivec thresholds
) noexcept nogil:
    cdef ivec n_left = int_splat(job.rows.n_below)
    cdef Py_ssize_t i
    for i in range(job.rows.n):
        n_left -= minus_one_if_less(int_splat(keys[i]), thresholds)
    return minus_one_if_small(n_left, n_left, job.counts.rows.n, job.counts.least_rows)


cdef inline specialised count_rows(
    const int32_t* keys, const int32_t* terms, int n_rows, const ivec* thresholds, int n_vectors,
    ivec* left,
) noexcept nogil:
    cdef ivec added
    cdef int v, i
    for v in range(n_vectors):
        added = int_splat(0)
        for i in range(n_rows):
            added += int_splat(terms[i]) & minus_one_if_less(int_splat(keys[i]), thresholds[v])
        left[v] += added


cdef inline specialised count_sides(
    Counting job, const int32_t* keys, const ivec* thresholds, int n_vectors, Sides* sides
) noexcept nogil:
    cdef const int32_t* terms = job.rows.terms
    cdef ivec left[2]
    cdef Py_ssize_t word, v, end, i = 0
    for v in range(n_vectors):
        sides[v].weight = sides[v].left = sides[v].right = int_splat(0)
    for word in range(words_of(job.counts, job.form)):
        for v in range(n_vectors):
            left[v] = int_splat(job.rows.below[word])
        end = job.rows.ends[word]
        # Only one word may overrun. The words of many classes have too few rows to unroll for.
        while i + (0 if job.form == TWO_CLASSES else 3) < end and job.form != MANY_CLASSES:
            count_rows(keys + i, terms + i, 4, thresholds, n_vectors, left)
            i += 4
        while i < end and job.form != TWO_CLASSES:
            count_rows(keys + i, terms + i, 1, thresholds, n_vectors, left)
            i += 1
        for v in range(n_vectors):
            add_word(sides + v, left[v], job.counts.totals[word], job.form)


cdef inline specialised try_vectors(
    Counting job, const Keys* keys, Thresholds kind, int32_t first, int n_vectors, int32_t priority
) noexcept nogil:
    """List the cuts at one or two vectors of thresholds, from the `first` on."""
    cdef Shortlist* cuts = job.cuts
    cdef ivec thresholds[2]
    cdef Sides sides[2]
    cdef ivec is_illegal = int_splat(0), tops = int_load(cuts.tops)
    cdef Py_ssize_t v, at = cuts.n
    for v in range(n_vectors):
        thresholds[v] = thresholds_at(job.counts, keys, kind, first + v * INT_LANES)
    count_sides(job, keys.values, thresholds, n_vectors, sides)
    for v in range(n_vectors):
        if job.counts.least_rows > 1:
            is_illegal = minus_one_if_too_few(job, keys.values, thresholds[v])
        list_cuts(cuts, at, job.totals, job.form, sides[v], is_illegal, &tops)
        int_store(cuts.last_keys + at, thresholds[v] - int_splat(1))
        int_store(cuts.priorities + at, int_splat(priority))
        at += INT_LANES
    cuts.n = at
    int_store(cuts.tops, tops)


cdef inline specialised try_thresholds(
    Counting job, const Keys* keys, Thresholds kind, int32_t n_thresholds, int32_t priority
) noexcept nogil:
    cdef int32_t first = 0
    while first + INT_LANES < n_thresholds:
        try_vectors(job, keys, kind, first, 2, priority)
        first += 2 * INT_LANES
    if first < n_thresholds:
        try_vectors(job, keys, kind, first, 1, priority)


cdef inline specialised try_each_code(
    Counting job, const FewCodes* features, int n, const int32_t* ids, bint* varies
) noexcept nogil:
    """List all cuts of up to four features, straight from the table. The lanes count down."""
    cdef const uint8_t* codes[4]
    cdef Sides sides[4]
    cdef ivec left[4]
    cdef const int32_t* terms = job.rows.terms
    cdef Shortlist* cuts = job.cuts
    cdef ivec term, tops = int_load(cuts.tops)
    cdef size_t row, i = 0, at = cuts.n
    cdef Py_ssize_t j, word
    for j in range(n):
        codes[j] = features[j].codes
        sides[j].weight = sides[j].left = sides[j].right = int_splat(0)
    for word in range(words_of(job.counts, job.form)):
        for j in range(n):
            left[j] = int_splat(0)
        while i < <size_t>job.rows.ends[word]:
            row, term = <uint32_t>ids[i], int_splat(terms[i])
            for j in range(n):
                left[j] += term & minus_one_but_last(codes[j][row])
            i += 1
        for j in range(n):
            add_word(sides + j, left[j], job.counts.totals[word], job.form)
    for j in range(n):
        list_cuts(cuts, at, job.totals, job.form, sides[j], int_splat(0), &tops)
        int_store(cuts.last_keys + at, int_splat(INT_LANES - 1) - int_lane_numbers())
        int_store(cuts.priorities + at, int_splat(2 * features[j].draw))
        varies[j] = sign_bits(-sides[j].weight & sides[j].weight - job.totals.weight) != 0
        at += INT_LANES
    cuts.n = at
    int_store(cuts.tops, tops)
