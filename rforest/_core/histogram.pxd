"""Find the sums on the left of many cuts at once, by putting rows in bins."""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .lanes cimport (
    LANES, load, n_vectors, pair, pair_add, pair_load, pair_of, pair_store, splat,
    store, unzip, vec,
)
from .node cimport Node


cdef enum:
    # Copies of a histogram, so that neighbouring rows of one bin do not wait for each other.
    COPIES = 4
    MAX_COPIED_CELLS = 1024


cdef struct Rows:
    # Some or all of a node's rows, each with a key.
    int32_t* keys
    const int32_t* places  # where each stands in the node; NULL for all rows, in order
    Py_ssize_t n
    Py_ssize_t n_repeats  # roughly how many keys equal the next


cdef struct Cuts:
    # Sum s of the rows left of cut c is `sums[s * stride + c]`. Cut -1 precedes the first bin.
    double* sums
    Py_ssize_t stride
    Py_ssize_t n


cdef inline void set_size(Cuts* cuts, Py_ssize_t n) noexcept nogil:
    cuts.n = n
    cuts.stride = (n + 7) // 4 * 4


cdef struct Binning:
    # A row belongs to bin `(key - low) >> shift`, which has `copies` cells of `width` sums.
    double* cells
    int32_t low
    int shift
    size_t width
    size_t copies


cdef inline size_t cell_number(Binning bins, int32_t key, size_t copy) noexcept nogil:
    return <size_t>(<uint32_t>(key - bins.low) >> bins.shift) * bins.copies + copy % bins.copies


cdef inline double* cell_of(Binning bins, int32_t key, size_t copy) noexcept nogil:
    return bins.cells + cell_number(bins, key, copy) * bins.width


cdef inline void add_to_cell(double* cell, const double* terms, size_t width) noexcept nogil:
    cdef size_t j
    for j in range(width // LANES):
        store(cell + j * LANES, load(cell + j * LANES) + load(terms + j * LANES))
    if width % LANES:
        j = width - 2
        pair_store(cell + j, pair_add(pair_load(cell + j), pair_load(terms + j)))


cdef inline void add_terms(const Node* node, Rows rows, Binning bins) noexcept nogil:
    cdef const double* terms = node.terms
    cdef size_t i = 0, k, place, n = rows.n, term_width = node.full_width
    while i + 4 <= n and not rows.places:
        for k in range(4):
            add_to_cell(cell_of(bins, rows.keys[i + k], k), terms + k * term_width, bins.width)
        terms += 4 * term_width
        i += 4
    terms = node.terms
    for i in range(i, n):
        place = <size_t>rows.places[i] if rows.places else i
        add_to_cell(cell_of(bins, rows.keys[i], 0), terms + place * term_width, bins.width)


cdef inline void add_weights(const Node* node, Rows rows, Binning bins) noexcept nogil:
    cdef const double* weights = node.weights
    cdef const int32_t* slots
    cdef size_t i, k, place, n = rows.n
    cdef Py_ssize_t output
    for output in range(node.targets.n_outputs):
        slots = node.slots + output * node.n_rows
        i = 0
        while i + 4 <= n and not rows.places:
            for k in range(4):
                cell_of(bins, rows.keys[i + k], k)[slots[i + k]] += weights[i + k]
            i += 4
        for i in range(i, n):
            place = <size_t>rows.places[i] if rows.places else i
            cell_of(bins, rows.keys[i], 0)[slots[place]] += weights[place]
    if node.count_at:
        for i in range(n):
            cell_of(bins, rows.keys[i], i)[node.count_at] += 1


cdef inline void sum_counts(
    const Node* node, Rows rows, Binning bins, const double* before, uint64_t* cells, Cuts* cuts
) noexcept nogil:
    """Two classes as packed integers: half the traffic, and less waiting on a shared bin."""
    cdef const uint64_t* counts = node.counts
    cdef size_t i = 0, k, n = rows.n
    while i + 4 <= n and not rows.places:
        for k in range(4):
            cells[cell_number(bins, rows.keys[i + k], k)] += counts[i + k]
        i += 4
    for i in range(i, n):
        cells[cell_number(bins, rows.keys[i], 0)] += counts[rows.places[i] if rows.places else i]

    cdef uint64_t total = <uint64_t><int64_t>before[0] | <uint64_t><int64_t>before[1] << 32
    cdef double* weights = cuts.sums - 1
    cdef double* positives = weights + cuts.stride
    weights[0] = before[0]
    positives[0] = before[1]
    for i in range(<size_t>n_vectors(cuts.n) * LANES):
        for k in range(bins.copies):
            total += cells[i * bins.copies + k]
            cells[i * bins.copies + k] = 0
        weights[i + 1] = <uint32_t>total
        positives[i + 1] = <uint32_t>(total >> 32)


cdef inline void add_rows(const Node* node, Rows rows, Binning bins) noexcept nogil:
    # Literal widths let the compiler unroll the common cases.
    if not node.has_terms:
        add_weights(node, rows, bins)
    elif bins.width == 2:
        add_terms(node, rows, Binning(bins.cells, bins.low, bins.shift, 2, bins.copies))
    elif bins.width == 4:
        add_terms(node, rows, Binning(bins.cells, bins.low, bins.shift, 4, bins.copies))
    else:
        add_terms(node, rows, bins)


cdef inline void merge_copies(double* cells, Py_ssize_t n_bins, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t b, j, copy
    cdef pair total
    cdef double* cell
    for b in range(n_bins):
        for j in range(0, width, 2):
            total = pair_of(0, 0)
            for copy in range(COPIES):
                cell = cells + (b * COPIES + copy) * width + j
                total = pair_add(total, pair_load(cell))
                pair_store(cell, pair_of(0, 0))
            pair_store(cells + b * width + j, total)


cdef inline void accumulate(
    double* cells, Py_ssize_t width, const double* before, Cuts* cuts
) noexcept nogil:
    """Turn bins into running sums, and leave the bins empty for the next use."""
    cdef Py_ssize_t vector, j, b, lane, stride = cuts.stride, n = cuts.n
    cdef pair running[LANES]
    cdef pair total, block
    cdef vec first, second
    cdef double* sums
    cdef double* cell
    for j in range(0, width, 2):
        sums = cuts.sums + j * stride
        (sums - 1)[0] = before[j]
        sums[stride - 1] = before[j + 1]
        total = pair_load(before + j)
        cell = cells + j
        for vector in range(n_vectors(n)):
            b = vector * LANES
            for lane in range(LANES):
                # Summing each block apart keeps the chain from block to block short.
                block = pair_add(block, pair_load(cell)) if lane else pair_load(cell)
                running[lane] = pair_add(total, block)
                pair_store(cell, pair_of(0, 0))
                cell += width
            total = running[LANES - 1]
            unzip(running, &first, &second)
            store(sums + b, first)
            store(sums + stride + b, second)


cdef inline void weigh_classes(const Node* node, Cuts* cuts) noexcept nogil:
    """Fill in the weights, as the total over the first output's classes."""
    cdef Py_ssize_t vector, b, slot
    cdef vec weight
    for vector in range(n_vectors(cuts.n)):
        b = vector * LANES
        weight = splat(0)
        for slot in range(1, node.output_ends[0]):
            weight += load(cuts.sums + slot * cuts.stride + b)
        store(cuts.sums + b, weight)


cdef inline void sum_by_bins(
    const Node* node, Rows rows, int32_t low, int shift, Py_ssize_t width,
    const double* before, double* cells, Cuts* cuts,
) noexcept nogil:
    """Put each row in bin `(key - low) >> shift`; a cut follows each bin. `cells` is all zero."""
    cdef Py_ssize_t n_cells = cuts.n * width
    cdef bint use_copies = n_cells <= MAX_COPIED_CELLS and 3 * rows.n_repeats > n_cells + 16
    if node.has_counts:
        if use_copies:
            sum_counts(
                node, rows, Binning(NULL, low, shift, 1, COPIES), before, <uint64_t*>cells, cuts
            )
        else:
            sum_counts(node, rows, Binning(NULL, low, shift, 1, 1), before, <uint64_t*>cells, cuts)
        return
    if use_copies:
        add_rows(node, rows, Binning(cells, low, shift, width, COPIES))
        merge_copies(cells, cuts.n, width)
    else:
        add_rows(node, rows, Binning(cells, low, shift, width, 1))
    accumulate(cells, width, before, cuts)
    if not node.has_terms:
        weigh_classes(node, cuts)
