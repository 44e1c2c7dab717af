"""Find the sums on the left of many cuts at once, by putting rows in bins."""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.lanes cimport (
    LANES, add_bits, load, n_vectors, pair, pair_add, pair_load, pair_load_ints, pair_store,
    specialised, splat, store, unzip, vec,
)
from ..criterion.node cimport Node
from ..data.table cimport code_at


cdef enum:
    # Copies of a histogram, so that neighbouring rows of one bin do not wait for each other.
    COPIES = 4
    MAX_COPIED_CELLS = 1024
    COPY_STRIDE = MAX_COPIED_CELLS + 40  # so that the copies of a bin share no cache set


cdef struct Rows:
    # Some or all of a node's rows, each with a key.
    int32_t* keys
    # With a code size, the keys are a column's codes, from 0, and have not been read.
    const uint8_t* codes
    size_t code_size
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


cdef enum Addend:
    COUNTS  # two classes as packed integers: half the traffic, and less waiting on a shared bin
    TERMS
    SLOTS


cdef struct Binning:
    # A row belongs to bin `(key - low) >> shift`, which has a cell of `width` sums in each copy.
    double* cells
    bint has_copies
    int32_t low
    int shift
    size_t width


cdef struct Addends:
    Addend kind
    const int32_t* rows
    const double* values  # counts, terms or weights
    size_t term_width
    const int32_t* slots


cdef inline specialised find_bin(
    const int32_t* source, Rows rows, Binning bins, size_t* number
) noexcept nogil:
    """`source` points at a key, or at a row of a column that has not been read."""
    if rows.code_size:
        number[0] = <size_t>code_at(rows.codes, rows.code_size, <uint32_t>source[0]) >> bins.shift
    else:
        number[0] = <uint32_t>(source[0] - bins.low) >> bins.shift


cdef inline specialised add_row(
    Addends addends, size_t place, double* cell, size_t width
) noexcept nogil:
    cdef const double* terms = addends.values + place * addends.term_width
    cdef size_t j
    if addends.kind == COUNTS:
        (<uint64_t*>cell)[0] += (<const uint64_t*>addends.values)[place]
    elif addends.kind == SLOTS:
        cell[addends.slots[place]] += addends.values[place]
    else:
        for j in range(width // LANES):
            store(cell + j * LANES, load(cell + j * LANES) + load(terms + j * LANES))
        if width % LANES:
            j = width - 2
            pair_store(cell + j, pair_add(pair_load(cell + j), pair_load(terms + j)))


cdef inline specialised add_ahead(
    Addends addends, Rows rows, Binning bins, size_t copy_stride
) noexcept nogil:
    """Find each bin four rows early: a store whose address comes late holds up later loads."""
    cdef const int32_t* sources = addends.rows if rows.code_size else rows.keys
    cdef size_t i = 0, n = rows.n, first = 0, second = 0, third = 0, fourth = 0
    # Not an array, which compilers would keep in memory.
    find_bin(sources, rows, bins, &first)
    find_bin(sources + 1, rows, bins, &second)
    find_bin(sources + 2, rows, bins, &third)
    find_bin(sources + 3, rows, bins, &fourth)
    while i < n // 4 * 4:
        add_row(addends, i, bins.cells + first * bins.width, bins.width)
        find_bin(sources + i + 4, rows, bins, &first)
        add_row(addends, i + 1, bins.cells + copy_stride + second * bins.width, bins.width)
        find_bin(sources + i + 5, rows, bins, &second)
        add_row(addends, i + 2, bins.cells + 2 * copy_stride + third * bins.width, bins.width)
        find_bin(sources + i + 6, rows, bins, &third)
        add_row(addends, i + 3, bins.cells + 3 * copy_stride + fourth * bins.width, bins.width)
        find_bin(sources + i + 7, rows, bins, &fourth)
        i += 4
    for i in range(i, n):
        add_row(addends, i, bins.cells + first * bins.width, bins.width)
        first, second = second, third


cdef inline specialised add_in_order(
    Addends addends, Rows rows, Binning bins, size_t code_size, int shift
) noexcept nogil:
    rows.code_size = code_size
    bins.shift = shift
    if bins.has_copies:
        add_ahead(addends, rows, bins, COPY_STRIDE)
    else:
        add_ahead(addends, rows, bins, 0)


cdef inline specialised add_each(
    Addends addends, Rows rows, Binning bins, Addend kind, size_t width
) noexcept nogil:
    """Give each kind of addend and of key a loop of its own."""
    cdef size_t number = 0
    cdef Py_ssize_t i
    addends.kind = kind
    bins.width = width
    if rows.places:
        rows.code_size = 0
        for i in range(rows.n):
            find_bin(rows.keys + i, rows, bins, &number)
            add_row(addends, rows.places[i], bins.cells + number * width, width)
    elif rows.code_size == 0:
        add_in_order(addends, rows, bins, 0, bins.shift)
    elif rows.code_size == 1 and bins.shift == 0:
        add_in_order(addends, rows, bins, 1, 0)
    elif rows.code_size == 2:
        add_in_order(addends, rows, bins, 2, bins.shift)
    else:
        add_in_order(addends, rows, bins, rows.code_size, bins.shift)


cdef inline void add_to_slots(const Node* node, Rows rows, Binning bins) noexcept nogil:
    cdef Addends addends = Addends(SLOTS, node.rows, node.weights, 1, NULL)
    cdef Py_ssize_t output
    for output in range(node.targets.n_outputs + (node.count_at > 0)):
        addends.slots = node.slots + output * node.n_rows
        if output == node.targets.n_outputs:
            addends.values = node.ones
        add_each(addends, rows, bins, SLOTS, bins.width)


cdef inline void add_terms(const Node* node, Rows rows, Binning bins) noexcept nogil:
    cdef Addends addends = Addends(TERMS, node.rows, node.terms, node.full_width, NULL)
    # Literal widths let the compiler unroll the common cases.
    if node.full_width == 4 and bins.width == 2:
        addends.term_width = 4
        add_each(addends, rows, bins, TERMS, 2)
    elif node.full_width == 4:
        addends.term_width = 4
        add_each(addends, rows, bins, TERMS, 4)
    elif node.full_width == 2:
        addends.term_width = 2
        add_each(addends, rows, bins, TERMS, 2)
    else:
        add_each(addends, rows, bins, TERMS, bins.width)


cdef inline specialised merge_copies(double* cells, Py_ssize_t n_cells, bint packed) noexcept nogil:
    cdef Py_ssize_t vector, copy
    cdef double* cell
    cdef vec total
    for vector in range(n_vectors(n_cells)):
        cell = cells + vector * LANES
        total = load(cell)
        for copy in range(1, COPIES):
            if packed:
                total = add_bits(total, load(cell + copy * COPY_STRIDE))
            else:
                total += load(cell + copy * COPY_STRIDE)
            store(cell + copy * COPY_STRIDE, splat(0))
        store(cell, total)


cdef inline specialised accumulate(
    double* cells, Py_ssize_t width, bint packed, const double* before, Cuts* cuts
) noexcept nogil:
    """Turn bins into running sums, and leave the bins empty for the next use."""
    cdef Py_ssize_t vector, j, lane, stride = cuts.stride, n = n_vectors(cuts.n)
    cdef pair running[LANES]
    cdef pair total, added, block
    cdef vec first, second
    cdef double* sums
    cdef double* cell
    for j in range(0, width, 2):
        sums = cuts.sums + j * stride
        (sums - 1)[0] = before[j]
        sums[stride - 1] = before[j + 1]
        total = pair_load(before + j)
        cell = cells + j
        for vector in range(n):
            for lane in range(LANES):
                added = pair_load_ints(<int32_t*>cell) if packed else pair_load(cell)
                # Summing each block apart keeps the chain from block to block short.
                block = pair_add(block, added) if lane else added
                running[lane] = pair_add(total, block)
                cell += width
            total = running[LANES - 1]
            unzip(running, &first, &second)
            store(sums + vector * LANES, first)
            store(sums + stride + vector * LANES, second)
            if packed:
                store(cell - LANES, splat(0))
    if not packed:
        memset(cells, 0, cuts.n * width * sizeof(double))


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
    cdef Binning bins = Binning(cells, use_copies, low, shift, width)
    if node.has_counts:
        add_each(Addends(COUNTS, node.rows, node.weights, 1, NULL), rows, bins, COUNTS, 1)
        if use_copies:
            merge_copies(cells, cuts.n, True)
        accumulate(cells, 1, True, before, cuts)
        return
    if node.has_terms:
        add_terms(node, rows, bins)
    else:
        add_to_slots(node, rows, bins)
    if use_copies:
        merge_copies(cells, n_cells, False)
    accumulate(cells, width, False, before, cuts)
    if not node.has_terms:
        weigh_classes(node, cuts)
