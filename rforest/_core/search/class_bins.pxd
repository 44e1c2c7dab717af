"""A histogram of counted rows, in which the bins of several orders lie end to end."""
from libc.stdint cimport int32_t, uint32_t, uint8_t

from ..base.lanes cimport (
    INT_LANES, PADDING, dot_halves, int_lane_numbers, int_last, int_load, int_running_sums,
    int_splat, int_store, ivec, minus_one_if_less, n_int_vectors, specialised, wrapping_add,
)
from ..base.runtime cimport scratch
from ..criterion.counts cimport MANY_CLASSES, MAX_COUNTED_WORDS, Counts, words_of
from ..criterion.estimates cimport Sides, Totals, add_word
from .shortlist cimport list_cuts, minus_one_if_small
from .thresholds cimport Counting


cdef enum:
    MAX_BINS = 256  # of an order
    MAX_BINNED = 32  # orders
    # Each cell has a second copy, so that neighbouring rows of one bin do not wait for each other.
    COPY = MAX_BINNED * (MAX_BINS + 1) + PADDING
    LINE = 2 * COPY + 16  # one more cache line keeps the lines in different cache sets
    ORDERS_AT_ONCE = 4


cdef struct BinnedOrder:
    const uint8_t* bins  # by row. A key belongs to bin `key - low >> shift`.
    int32_t low
    int32_t shift
    int32_t n_bins
    int32_t priority
    int32_t start  # in the shortlist: the place of the cut before its first bin


cdef struct ClassBins:
    int32_t* cells  # a line for each word, and then one that counts rows; all 0 between uses
    int32_t length
    int32_t* carries  # a vector per line
    int32_t* ones


cdef inline int allocate_class_bins(
    ClassBins* bins, list memory, Py_ssize_t n_classes, Py_ssize_t n_rows_to_count
) except -1:
    cdef Py_ssize_t i, n_lines = min(n_classes, <Py_ssize_t>MAX_COUNTED_WORDS) + 1
    bins.cells = <int32_t*>scratch(memory, n_lines * LINE, sizeof(int32_t))
    bins.carries = <int32_t*>scratch(memory, n_lines * PADDING, sizeof(int32_t))
    bins.ones = <int32_t*>scratch(memory, n_rows_to_count, sizeof(int32_t))
    for i in range(n_rows_to_count):
        bins.ones[i] = 1
    return 0


cdef inline specialised place_order(
    ClassBins* bins, Counting job, BinnedOrder* order
) noexcept nogil:
    """Give an order the next cells: one that takes back the sums before it, and then its bins."""
    cdef int32_t word, n_words = words_of(job.counts, job.form), at = job.cuts.n + bins.length
    cdef int32_t stop = at + order.n_bins + 1
    cdef ivec last_keys = (int_lane_numbers() << order.shift) + int_splat(order.low - 1)
    cdef ivec step = int_splat(INT_LANES << order.shift), priority = int_splat(order.priority)
    for word in range(n_words):
        bins.cells[word * LINE + bins.length] = -job.counts.totals[word]
    if job.counts.least_rows > 1:
        bins.cells[n_words * LINE + bins.length] = -job.counts.rows.n
    order.start = at
    bins.length += order.n_bins + 1
    while at < stop:
        int_store(job.cuts.last_keys + at, last_keys)
        int_store(job.cuts.priorities + at, priority)
        last_keys += step
        at += INT_LANES


cdef inline specialised add_rows(
    int32_t* line, const BinnedOrder* orders, int n_orders, const int32_t* ids,
    const int32_t* terms, size_t start, size_t stop, size_t copy,
) noexcept nogil:
    cdef const uint8_t* bins[ORDERS_AT_ONCE]
    cdef int32_t* cells[ORDERS_AT_ONCE]
    cdef size_t row, i = start
    cdef int32_t term
    cdef int j, second
    for j in range(n_orders):
        bins[j], cells[j] = orders[j].bins, line + orders[j].start + 1
    while i + 1 < stop and copy:
        for second in range(2):
            row, term = <uint32_t>ids[i + second], terms[i + second]
            for j in range(n_orders):
                (cells[j] + second * copy)[bins[j][row]] += term
        i += 2
    for i in range(i, stop):
        row, term = <uint32_t>ids[i], terms[i]
        for j in range(n_orders):
            cells[j][bins[j][row]] += term


cdef inline specialised fill_lines(
    ClassBins* bins, const Counting* job, const BinnedOrder* orders, int n_orders,
    const int32_t* ids, size_t copy,
) noexcept nogil:
    cdef int32_t* line = bins.cells - job.cuts.n  # the first cell is that of the next cut
    cdef Py_ssize_t word, start = 0
    for word in range(job.counts.n_words):
        add_rows(line, orders, n_orders, ids, job.rows.terms, start, job.rows.ends[word], copy)
        line, start = line + LINE, job.rows.ends[word]
    if job.counts.least_rows > 1:
        add_rows(line, orders, n_orders, ids, bins.ones, 0, job.rows.n, copy)


cdef inline specialised fill_in_groups(
    ClassBins* bins, const Counting* job, const BinnedOrder* orders, Py_ssize_t n,
    const int32_t* ids, size_t copy,
) noexcept nogil:
    """The orders of a group share the loads of each row's id and term. Small groups are slow."""
    while n == 4 or n > 6:
        fill_lines(bins, job, orders, 4, ids, copy)
        orders, n = orders + 4, n - 4
    while n >= 3:
        fill_lines(bins, job, orders, 3, ids, copy)
        orders, n = orders + 3, n - 3
    if n == 2:
        fill_lines(bins, job, orders, 2, ids, copy)
    elif n:
        fill_lines(bins, job, orders, 1, ids, copy)


cdef inline void fill_bins(
    ClassBins* bins, const Counting* job, const BinnedOrder* orders, Py_ssize_t n,
    const int32_t* ids, bint has_copies,
) noexcept nogil:
    """Add row i to bin `bins[ids[i]]` of each order."""
    if has_copies:
        fill_in_groups(bins, job, orders, n, ids, COPY)
    else:
        fill_in_groups(bins, job, orders, n, ids, 0)


cdef inline void merge_copies(ClassBins* bins, Py_ssize_t n_lines) noexcept nogil:
    cdef int32_t* cells
    cdef Py_ssize_t line, vector, n = n_int_vectors(bins.length)
    for line in range(n_lines):
        for vector in range(n):
            cells = bins.cells + line * LINE + vector * INT_LANES
            int_store(cells, int_load(cells) + int_load(cells + COPY))
            int_store(cells + COPY, int_splat(0))


cdef inline specialised take_cells(
    int32_t* cells, ivec* before, ivec* inside, ivec* left
) noexcept nogil:
    """Empty a vector of cells, and find the sums up to each."""
    inside[0] = int_load(cells)
    int_store(cells, int_splat(0))
    cdef ivec added = int_running_sums(inside[0])
    left[0] = wrapping_add(before[0], added)
    before[0] = wrapping_add(before[0], int_last(added))


cdef inline specialised list_edges(ClassBins* bins, Counting job) noexcept nogil:
    """List the cut after each bin, and leave the histogram empty."""
    cdef const Counts* counts = job.counts
    cdef Totals totals = job.totals[0]
    cdef int32_t* cells = bins.cells
    cdef Py_ssize_t word, n_words = words_of(counts, job.form)
    cdef Py_ssize_t at = 0, first = job.cuts.n, length = bins.length
    cdef bint counts_rows = counts.least_rows > 1
    cdef ivec left, inside, squares, filled, is_illegal, tops = int_load(job.cuts.tops)
    cdef ivec rows_before = int_splat(job.rows.n_below + counts.rows.n)
    cdef ivec in_registers[2]
    cdef ivec* before = <ivec*>bins.carries if job.form == MANY_CLASSES else in_registers
    cdef Sides sides
    for word in range(n_words):
        before[word] = int_splat(wrapping_add(job.rows.below[word], counts.totals[word]))
    while at < length:
        sides.weight = sides.left = sides.right = squares = filled = int_splat(0)
        for word in range(n_words):
            take_cells(cells + word * LINE + at, before + word, &inside, &left)
            add_word(&sides, left, counts.totals[word], job.form)
            squares += dot_halves(inside, inside)
            filled |= inside
        if job.form == MANY_CLASSES:
            int_store(job.cuts.squares + first + at, squares)
        is_illegal = minus_one_if_less(filled, int_splat(1))  # the cut repeats an earlier one
        if counts_rows:
            take_cells(cells + n_words * LINE + at, &rows_before, &inside, &left)
            is_illegal |= minus_one_if_small(left, left, counts.rows.n, counts.least_rows)
        list_cuts(job.cuts, first + at, &totals, job.form, sides, is_illegal, &tops)
        at += INT_LANES
    int_store(job.cuts.tops, tops)
    job.cuts.n, bins.length = first + at, 0
