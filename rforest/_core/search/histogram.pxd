"""Find the sums on the left of many cuts at once, by putting rows in bins."""
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from ..base.lanes cimport (
    LANES, add_words, int_lane_numbers, int_store, long_gather, long_lane_numbers, long_last,
    long_load, long_shuffle, long_splat, long_store, lvec, n_vectors, running_sums, specialised,
    wrapping_add, wrapping_sub,
)
from ..criterion.sums cimport Terms, add_term
from .cuts cimport CutList, Order


cdef enum:
    # Copies of a histogram, so that neighbouring rows of one bin do not wait for each other.
    COPIES = 4
    MAX_COPIED_WORDS = 1024
    MAX_COPIED_WIDE_WORDS = 256  # neighbours share a wide bin less often
    COPY_STRIDE = MAX_COPIED_WORDS + 40  # so that the copies of a bin share no cache set
    ROWS_PER_COPIED_WORD = 3


cdef struct Histogram:
    # A row belongs to bin `(key - low) >> shift`, which has `width` words in each copy.
    int64_t* words  # all 0 between uses
    int32_t low
    int shift
    size_t width
    Py_ssize_t n_bins


cdef inline int64_t* bin_of(const Histogram* bins, int32_t key) noexcept nogil:
    return bins.words + (<uint32_t>wrapping_sub(key, bins.low) >> bins.shift) * bins.width


cdef inline specialised add_to_bin(
    Terms terms, bint has_slots, size_t row, int64_t* words
) noexcept nogil:
    cdef size_t j, start = row * terms.width
    if has_slots:
        for j in range(<size_t>terms.width):
            add_term(words + terms.slots[start + j], terms.values[start + j])
    else:
        add_words(words, terms.values + start, terms.width)


cdef inline specialised add_ahead(
    const Order* order, Histogram bins, bint has_slots, Py_ssize_t width, size_t copy_stride
) noexcept nogil:
    """Find each bin four rows early: a store whose address comes late holds up later loads."""
    cdef const int32_t* keys = order.keys.values
    cdef size_t i = 0, n = order.keys.n
    cdef Terms terms = Terms(order.terms.values, order.terms.slots, width)
    if not has_slots:
        bins.width = width
    # Not an array, which compilers would keep in memory.
    cdef int64_t* first = bin_of(&bins, keys[0])
    cdef int64_t* second = bin_of(&bins, keys[1])
    cdef int64_t* third = bin_of(&bins, keys[2])
    cdef int64_t* fourth = bin_of(&bins, keys[3])
    while i < n // 4 * 4:
        add_to_bin(terms, has_slots, i, first)
        first = bin_of(&bins, keys[i + 4])
        add_to_bin(terms, has_slots, i + 1, second + copy_stride)
        second = bin_of(&bins, keys[i + 5])
        add_to_bin(terms, has_slots, i + 2, third + 2 * copy_stride)
        third = bin_of(&bins, keys[i + 6])
        add_to_bin(terms, has_slots, i + 3, fourth + 3 * copy_stride)
        fourth = bin_of(&bins, keys[i + 7])
        i += 4
    for i in range(i, n):
        add_to_bin(terms, has_slots, i, first)
        first, second = second, third


cdef inline specialised add_in_copies(
    const Order* order, Histogram bins, bint has_slots, Py_ssize_t width, bint has_copies
) noexcept nogil:
    if has_copies:
        add_ahead(order, bins, has_slots, width, COPY_STRIDE)
    else:
        add_ahead(order, bins, has_slots, width, 0)


cdef inline void add_rows(const Order* order, Histogram bins, bint has_copies) noexcept nogil:
    # Literal widths let the compiler unroll the common cases.
    cdef Py_ssize_t width = order.terms.width
    cdef bint has_slots = order.terms.slots != NULL
    if has_slots and width == 1:
        add_in_copies(order, bins, True, 1, has_copies)
    elif has_slots or width > 4:
        add_ahead(order, bins, has_slots, width, COPY_STRIDE * has_copies)
    elif width == 1:
        add_in_copies(order, bins, False, 1, has_copies)
    elif width == 2:
        add_in_copies(order, bins, False, 2, has_copies)
    else:
        add_in_copies(order, bins, False, 4, has_copies)


cdef inline specialised merge_copies(
    int64_t* words, Py_ssize_t n_words, int n_copies, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t vector, copy
    cdef int64_t* at
    cdef lvec total
    for vector in range(n_vectors(n_words)):
        at = words + vector * LANES
        total = long_load(at)
        for copy in range(1, n_copies):
            total = wrapping_add(total, long_load(at + copy * stride))
            long_store(at + copy * stride, long_splat(0))
        long_store(at, total)


cdef inline specialised accumulate(
    const int64_t* words, size_t width, Py_ssize_t j, Py_ssize_t n_bins, int64_t* out
) noexcept nogil:
    """Write the running sums of each bin's word j."""
    cdef int32_t lanes[2 * LANES]
    cdef lvec added, before = long_splat(0)
    cdef Py_ssize_t vector
    int_store(lanes, int_lane_numbers())
    for vector in range(n_vectors(n_bins)):
        if width == 1:
            added = long_load(words)
        elif width == 2:
            added = long_shuffle(
                long_load(words), long_load(words + LANES),
                long_lane_numbers() + long_lane_numbers() + long_splat(j),
            )
        else:
            added = long_gather(words + j, width * sizeof(int64_t), lanes, LANES)
        added = running_sums(added)
        long_store(out + vector * LANES, wrapping_add(before, added))
        before = wrapping_add(before, long_last(added))
        words += LANES * width


cdef inline void write_ids(
    Histogram bins, Py_ssize_t n_cuts, int64_t first_id, int64_t* out
) noexcept nogil:
    cdef lvec ids = (long_lane_numbers() + long_splat(1) << bins.shift) + long_splat(
        first_id + bins.low - 1
    )
    cdef Py_ssize_t vector
    for vector in range(n_vectors(n_cuts)):
        long_store(out + vector * LANES, ids)
        ids += long_splat(<int64_t>LANES << bins.shift)


cdef inline specialised list_bins(
    Histogram bins, Py_ssize_t n_cuts, int64_t first_id, CutList* cuts
) noexcept nogil:
    """Append the cut after each of the first `n_cuts` bins, and empty all bins."""
    cdef int64_t* out = cuts.words + cuts.n
    cdef Py_ssize_t j
    if bins.width == 1:
        accumulate(bins.words, 1, 0, n_cuts, out)
    elif bins.width == 2:
        accumulate(bins.words, 2, 0, n_cuts, out)
        accumulate(bins.words, 2, 1, n_cuts, out + cuts.stride)
    else:
        for j in range(<Py_ssize_t>bins.width):
            accumulate(bins.words, bins.width, j, n_cuts, out + j * cuts.stride)
    memset(bins.words, 0, bins.n_bins * bins.width * sizeof(int64_t))
    write_ids(bins, n_cuts, first_id, cuts.ids + cuts.n)
    cuts.n += n_cuts


cdef inline void cut_after_bins(
    const Order* order, Histogram bins, Py_ssize_t n_cuts, CutList* cuts
) noexcept nogil:
    """Fill the bins with an order's rows, and list them."""
    cdef Py_ssize_t n_words = bins.n_bins * bins.width
    cdef bint has_copies = ROWS_PER_COPIED_WORD * n_words <= order.keys.n and n_words <= (
        MAX_COPIED_WIDE_WORDS if bins.shift else MAX_COPIED_WORDS
    )
    add_rows(order, bins, has_copies)
    if has_copies:
        merge_copies(bins.words, n_words, COPIES, COPY_STRIDE)
    list_bins(bins, n_cuts, order.first_id, cuts)
