"""Two ways to find the sums on the left of many cuts at once: by bins, or by comparing all rows."""
from libc.stdint cimport int32_t, uint32_t

from .lanes cimport (
    LANES, if_greater, load, load_ints, n_vectors, pair, pair_add, pair_load, pair_of, pair_store, splat,
    store, unzip, vec,
)
from .node cimport Node


cdef enum:
    # Copies of a histogram, so that neighbouring rows of one bin do not wait for each other.
    COPIES = 4
    MAX_COPIED_CELLS = 1024
    MAX_COMPARED = 64


cdef struct Rows:
    # Some or all of a node's rows, each with a key.
    int32_t* keys
    const int32_t* places  # where each stands in the node; NULL for all rows, in order
    Py_ssize_t n


cdef struct Cuts:
    # Sum s of the rows left of cut c is `sums[s * stride + c]`. Cut -1 precedes the first bin.
    double* sums
    Py_ssize_t stride
    Py_ssize_t n


cdef inline void set_size(Cuts* cuts, Py_ssize_t n) noexcept nogil:
    cuts.n = n
    cuts.stride = (n + 7) // 4 * 4


cdef inline void add_terms(
    const Node* node, Rows rows, int32_t low, int shift, double* cells, size_t width, size_t copies
) noexcept nogil:
    cdef const double* terms = node.terms
    cdef size_t i, j, place, term_width = node.full_width
    cdef double* cell
    for i in range(<size_t>rows.n):
        place = <size_t>rows.places[i] if rows.places else i
        cell = cells + ((<uint32_t>(rows.keys[i] - low) >> shift) * copies + i % copies) * width
        for j in range(width // 2):
            pair_store(
                cell + 2 * j,
                pair_add(pair_load(cell + 2 * j), pair_load(terms + place * term_width + 2 * j)),
            )


cdef inline void add_weights(
    const Node* node, Rows rows, int32_t low, int shift, double* cells, size_t width, size_t copies
) noexcept nogil:
    cdef const double* weights = node.weights
    cdef const int32_t* slots
    cdef size_t i, place, cell
    cdef Py_ssize_t output
    for output in range(node.targets.n_outputs):
        slots = node.slots + output * node.n_rows
        for i in range(<size_t>rows.n):
            place = <size_t>rows.places[i] if rows.places else i
            cell = (<uint32_t>(rows.keys[i] - low) >> shift) * copies + i % copies
            cells[cell * width + <uint32_t>slots[place]] += weights[place]
    if node.count_at:
        for i in range(<size_t>rows.n):
            cell = (<uint32_t>(rows.keys[i] - low) >> shift) * copies + i % copies
            cells[cell * width + node.count_at] += 1


cdef inline void add_rows(
    const Node* node, Rows rows, int32_t low, int shift, double* cells, size_t width, size_t copies
) noexcept nogil:
    # Literal widths let the compiler unroll the common cases.
    if not node.has_terms:
        add_weights(node, rows, low, shift, cells, width, copies)
    elif width == 2:
        add_terms(node, rows, low, shift, cells, 2, copies)
    elif width == 4:
        add_terms(node, rows, low, shift, cells, 4, copies)
    else:
        add_terms(node, rows, low, shift, cells, width, copies)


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
    if n_cells <= MAX_COPIED_CELLS and rows.n > 2 * n_cells + 16:
        add_rows(node, rows, low, shift, cells, width, COPIES)
        merge_copies(cells, cuts.n, width)
    else:
        add_rows(node, rows, low, shift, cells, width, 1)
    accumulate(cells, width, before, cuts)
    if not node.has_terms:
        weigh_classes(node, cuts)


cdef inline void sum_by_comparing(const Node* node, Rows rows, Cuts* cuts) noexcept nogil:
    """A cut follows each row's key. Quadratic, but free of branches and of scattered writes."""
    cdef double keys[MAX_COMPARED + LANES]
    cdef Py_ssize_t vector, i, j, other, n = rows.n, term_width = node.full_width
    cdef const double* terms
    cdef vec cut, key, first, second, zero = splat(0)
    for vector in range(n_vectors(n)):
        i = vector * LANES
        store(keys + i, load_ints(rows.keys + i))
    for j in range(0, node.width, 2):
        for vector in range(n_vectors(n)):
            i = vector * LANES
            cut = load(keys + i)
            first = zero
            second = zero
            for other in range(n):
                terms = node.terms + (rows.places[other] if rows.places else other) * term_width
                key = splat(keys[other])
                first += if_greater(key, cut, zero, splat(terms[j]))
                second += if_greater(key, cut, zero, splat(terms[j + 1]))
            store(cuts.sums + j * cuts.stride + i, first)
            store(cuts.sums + (j + 1) * cuts.stride + i, second)
