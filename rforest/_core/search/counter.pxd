"""Search the orders of counted rows (see criterion/counts.pxd), by thresholds or by bins."""
from libc.stdint cimport int32_t, uint32_t, uint8_t

from ..base.lanes cimport (
    INT_LANES, PADDING, bit_length, int_load, int_splat, int_store, ivec, n_int_vectors,
    specialised,
)
from ..base.network cimport Keys
from ..base.runtime cimport scratch
from ..criterion.counts cimport Counts
from ..criterion.estimates cimport Totals
from ..data.settings cimport THRESHOLDS, Settings
from .choice cimport count_wide_bins, search_for_counts
from .class_bins cimport (
    MAX_BINNED, MAX_BINS, BinnedOrder, ClassBins, allocate_class_bins, fill_bins, list_edges,
    merge_copies, place_order,
)
from .shortlist cimport Shortlist
from .thresholds cimport BOUNDARIES, EACH_KEY, EACH_ROW, Counting, Thresholds, try_thresholds


cdef enum:
    # A round of draws gives at most two orders a feature. Larger nodes draw fewer at once.
    FEATURES_AT_ONCE = MAX_BINNED >> 1
    FEATURES_AT_ONCE_IF_LARGE = 4
    MIN_LARGE_ROWS = 1 << 13
    ROWS_PER_COPIED_CELL = 4  # repay merging the copies


cdef struct Counter:
    const Settings* settings
    const Counts* counts
    Totals* totals
    Shortlist* cuts
    ClassBins bins
    # The orders that wait for bins.
    BinnedOrder stored[MAX_BINNED]  # whose bins are the table's coarse codes
    BinnedOrder keyed[MAX_BINNED]  # whose bins are made from keys
    Py_ssize_t n_stored
    Py_ssize_t n_keyed
    int32_t* bins_of_keys
    int32_t* offsets  # in those, in bytes
    Py_ssize_t n_offsets
    int32_t* picked  # room for the keys and terms of two sets of rows


cdef inline int allocate_counter(
    Counter* counter, list memory, Py_ssize_t n_rows, Py_ssize_t n_classes
) except -1:
    cdef bint counts_rows = counter.settings.min_samples_leaf > 1
    cdef Py_ssize_t n_bins = 2 * max(
        FEATURES_AT_ONCE * (min(n_rows, <Py_ssize_t>MIN_LARGE_ROWS) + PADDING),
        FEATURES_AT_ONCE_IF_LARGE * (n_rows + PADDING),
    )
    counter.totals = <Totals*>scratch(memory, 1, sizeof(Totals))
    counter.cuts = <Shortlist*>scratch(memory, sizeof(Shortlist), 1)
    counter.bins_of_keys = <int32_t*>scratch(memory, n_bins, sizeof(int32_t))
    counter.offsets = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    counter.picked = <int32_t*>scratch(memory, 4 * (n_rows + PADDING), sizeof(int32_t))
    return allocate_class_bins(&counter.bins, memory, n_classes, n_rows * counts_rows)


cdef inline void bin_keys(Counter* counter, const Keys* keys, int32_t priority) noexcept nogil:
    cdef uint32_t spread = keys.high - keys.low
    cdef uint32_t most = min(count_wide_bins(counter.settings, keys.n), <Py_ssize_t>MAX_BINS)
    cdef int shift = max(bit_length(spread) - bit_length(most), 0)
    cdef const int32_t* values = keys.values
    cdef int32_t* bins = counter.bins_of_keys + counter.n_keyed * (keys.n + PADDING)
    cdef ivec low = int_splat(keys.low)
    cdef Py_ssize_t i
    shift += spread >> shift >= most
    for i in range(n_int_vectors(keys.n)):
        int_store(bins + i * INT_LANES, int_load(values + i * INT_LANES) - low >> shift)
    for i in range(counter.n_offsets, keys.n):
        counter.offsets[i] = i * sizeof(int32_t)
    counter.n_offsets = max(counter.n_offsets, keys.n)
    counter.keyed[counter.n_keyed] = BinnedOrder(
        <uint8_t*>bins, keys.low, shift, (spread >> shift) + 1, priority, 0
    )
    counter.n_keyed += 1


cdef inline specialised count_order(
    Counter* counter, Counting job, const Keys* keys, int32_t priority, int32_t n_boundaries
) noexcept nogil:
    """List the cuts of an order of two or more keys, or let it wait for `list_binned`."""
    cdef int32_t n_keys = keys.high - keys.low, n_thresholds = min(n_keys, n_boundaries)
    cdef Thresholds kind = (
        EACH_KEY if n_keys < n_boundaries else BOUNDARIES if n_boundaries < keys.n else EACH_ROW
    )
    if THRESHOLDS == search_for_counts(
        counter.settings, job.counts.n_words, job.form, n_thresholds, kind == EACH_KEY
    ):
        try_thresholds(job, keys, kind, n_thresholds, priority)
    else:
        bin_keys(counter, keys, priority)


cdef inline specialised list_binned(
    Counter* counter, Counting job, const int32_t* ids
) noexcept nogil:
    """List the edges of the bins of the orders that wait."""
    cdef ClassBins* bins = &counter.bins
    cdef Counting shared = job  # a pointer to `job` would hide its literal form
    cdef Py_ssize_t i, n_orders = counter.n_stored + counter.n_keyed
    for i in range(counter.n_stored):
        place_order(bins, job, counter.stored + i)
    for i in range(counter.n_keyed):
        place_order(bins, job, counter.keyed + i)
    cdef Py_ssize_t n_lines = job.counts.n_words + (job.counts.least_rows > 1)
    cdef Py_ssize_t n_cells = n_lines * bins.length + PADDING
    cdef bint has_copies = job.rows.n * n_orders >= ROWS_PER_COPIED_CELL * n_cells
    if counter.n_stored:
        fill_bins(bins, &shared, counter.stored, counter.n_stored, ids, has_copies)
    if counter.n_keyed:
        fill_bins(bins, &shared, counter.keyed, counter.n_keyed, counter.offsets, has_copies)
    if has_copies:
        merge_copies(bins, n_lines)
    list_edges(bins, job)
