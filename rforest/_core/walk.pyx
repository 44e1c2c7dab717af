"""Walk rows down trees, and add up what their leaves hold.

A *lane* is one row on its way down one tree. Hundreds of lanes step together without branches, so
their cache misses overlap. They are many rows in one tree, or one row in many trees.
"""
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from .block cimport SOME_MISSING, SOME_TOO_LARGE, Block, Finding, Source, load_dense_row, set_sparse_row
from .floats cimport unit_scale
from .nodes cimport (
    CATEGORY_LIST, KIND_BITS, KIND_MASK, feature_bits, in_bits, in_list, infinite_key, word,
)
from .runtime cimport Pulse, address, beat, scratch


cdef enum:
    N_LANES = 256
    GROUP = 8
    WANTED = -1


cdef struct TreeView:
    const void* nodes
    const uint32_t* categories
    const double* leaf_values
    const uint32_t* leaf_runs
    const uint32_t* run_classes
    const double* run_shares


cdef struct Lanes:
    Py_ssize_t n
    const void* nodes[N_LANES + GROUP]
    const void* rows[N_LANES + GROUP]
    int32_t* leaves[N_LANES + GROUP]
    const uint32_t* categories[N_LANES + GROUP]
    int n_steps  # between two looks for lanes that have arrived
    # How to read a link.
    int offset_shift
    uint64_t address_mask
    bint has_categories


cdef inline void copy_lane(Lanes* lanes, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
    lanes.nodes[target] = lanes.nodes[source]
    lanes.rows[target] = lanes.rows[source]
    lanes.categories[target] = lanes.categories[source]


cdef inline uint64_t link_of(const word* node) noexcept nogil:
    if word is int32_t:
        return <uint32_t>node[1]
    else:
        return node[1]


cdef inline word key_tested(const word* row, uint64_t link, uint64_t address_mask) noexcept nogil:
    # The kind's two bits make the masked link a multiple of four: a narrow key's size.
    return (<const word*>(<const char*>row + (link & address_mask) * (sizeof(word) // 4)))[0]


cdef inline const word* step_numeric(
    const word* node, const word* row, int shift, uint64_t mask
) noexcept nogil:
    cdef uint64_t link = link_of(node)
    return node + 2 * ((link >> shift) + (key_tested(row, link, mask) > node[0]))


cdef inline const word* step_any(
    const word* node, const word* row, int shift, uint64_t mask, const uint32_t* categories
) noexcept nogil:
    cdef uint64_t listed, link = link_of(node)
    cdef word key = key_tested(row, link, mask)
    # Numeric nodes look up a set too, at a safe place: that is cheaper than a branch.
    cdef uint64_t is_set = -<uint64_t>((link & KIND_MASK) != 0)
    cdef const uint32_t* category_set = categories + (node[0] & is_set)
    if link & CATEGORY_LIST:
        listed = in_list(category_set, key)
    else:
        listed = in_bits(category_set, key & is_set)
    cdef uint64_t right = (listed ^ link >> (shift - 1)) & is_set | (key > node[0]) & ~is_set
    return node + 2 * ((link >> shift) + (right & 1))


cdef inline void step_lanes(Lanes* lanes, bint has_categories, const word* _size) noexcept nogil:
    """Step a group of lanes at a time, few enough to stay in registers."""
    cdef int shift = lanes.offset_shift, n_steps = lanes.n_steps, k, _step
    cdef uint64_t mask = lanes.address_mask
    cdef const word* nodes[GROUP]
    cdef const word* row
    cdef Py_ssize_t group, i
    for k in range(GROUP):
        copy_lane(lanes, 0, lanes.n + k)
    for group in range((lanes.n + GROUP - 1) // GROUP):
        i = group * GROUP
        for k in range(GROUP):
            nodes[k] = <const word*>lanes.nodes[i + k]
        for _step in range(n_steps):
            for k in range(GROUP):
                row = <const word*>lanes.rows[i + k]
                if has_categories:
                    nodes[k] = step_any(nodes[k], row, shift, mask, lanes.categories[i + k])
                else:
                    nodes[k] = step_numeric(nodes[k], row, shift, mask)
        for k in range(GROUP):
            lanes.nodes[i + k] = nodes[k]


cdef inline void advance(Lanes* lanes, const word* size) noexcept nogil:
    """Step every lane, and retire those that have reached a leaf."""
    cdef const word* node
    cdef Py_ssize_t i, n = 0
    cdef bint has_categories = lanes.has_categories
    if has_categories:
        step_lanes(lanes, True, size)
    else:
        step_lanes(lanes, False, size)
    for i in range(lanes.n):
        node = <const word*>lanes.nodes[i]
        lanes.leaves[i][0] = <uint64_t>node[0] - infinite_key(size)
        lanes.nodes[n] = node
        lanes.rows[n] = lanes.rows[i]
        lanes.leaves[n] = lanes.leaves[i]
        if has_categories:
            lanes.categories[n] = lanes.categories[i]
        n += node[1] != 0
    lanes.n = n


cdef struct Job:
    Source source
    Block block
    Py_ssize_t n_rows
    Py_ssize_t block_rows
    int32_t* leaves  # tree by tree
    bint only_wanted
    Pulse pulse


cdef uint32_t[2] NO_CATEGORIES = [1, 0]


cdef class Walker:
    """Trees of one node width, ready to be walked from any number of threads."""

    cdef list memory
    cdef TreeView* trees
    cdef Py_ssize_t n_trees, n_outputs, n_bytes
    cdef bint wide, has_categories
    cdef int n_bits, n_steps
    cdef Block empty_block

    def __init__(self, list trees, n_categories, Py_ssize_t n_outputs):
        categorical = (n_categories >= 0).nonzero()[0].astype("i4")
        self.memory = [trees, n_categories, categorical]
        self.n_trees = len(trees)
        self.n_outputs = n_outputs
        self.wide = trees[0].nodes.itemsize == 8
        self.n_bits = feature_bits(len(n_categories))
        self.empty_block = Block(
            NULL, len(n_categories), 0, len(n_categories), len(categorical),
            <const int32_t*>address(categorical), <const int32_t*>address(n_categories),
        )
        self.trees = <TreeView*>scratch(self.memory, self.n_trees, sizeof(TreeView))
        for t, tree in enumerate(trees):
            self.trees[t] = TreeView(
                address(tree.nodes),
                <const uint32_t*>address(tree.categories),
                <const double*>address(tree.leaf_values),
                <const uint32_t*>address(tree.leaf_runs),
                <const uint32_t*>address(tree.run_classes),
                <const double*>address(tree.run_shares),
            )
            if len(tree.categories):
                self.has_categories = True
            else:
                self.trees[t].categories = NO_CATEGORIES
            self.n_bytes += tree.nodes.nbytes
        self.n_steps = max(feature_bits(max(len(tree.nodes) for tree in trees)) - 1, 1)

    def find_leaves(
        self, X, int32_t[:, ::1] leaves, on_pulse, bint only_wanted=False, tuple replacement=None
    ):
        """Write the leaf of each tree and row; if `only_wanted`, just where `leaves` holds -1.

        `X` is an aligned array of floats, or sparse rows as (values, columns, starts).
        `replacement` is a column's index, and values to use for it.
        Raises OverflowError for a value beyond float32.
        """
        cdef Job job
        cdef const float[:, :] singles
        cdef const double[:, :] doubles
        job.source = Source(NULL, False, 0, 0, NULL, NULL, 0, NULL)
        if isinstance(X, tuple):
            job.source.cells = <const char*>address(X[0])
            job.source.cell_columns = <const int32_t*>address(X[1])
            job.source.row_starts = <const int64_t*>address(X[2])
        elif X.itemsize == 4:
            singles = X
            set_dense(&job.source, &singles[0, 0], singles.strides, True)
        else:
            doubles = X
            set_dense(&job.source, &doubles[0, 0], doubles.strides, False)
        if replacement is not None:
            job.source.replaced_column = replacement[0]
            job.source.replacement = <const double*>address(replacement[1])
        job.block = self.empty_block
        job.n_rows = leaves.shape[1]
        job.leaves = &leaves[0, 0]
        job.only_wanted = only_wanted
        job.pulse = Pulse(<PyObject*>on_pulse, 0)
        try:
            with nogil:
                if self.wide:
                    run(self, &job, <int64_t*>NULL)
                else:
                    run(self, &job, <int32_t*>NULL)
        finally:
            free(job.block.keys)

    def average_values(self, const int32_t[:, ::1] leaves, double[:, ::1] out, counts=None):
        """Write each row's mean leaf value to a zeroed `out`. Negative leaves do not count."""
        # Shrinking by a power of two is exact, and keeps the sum of huge values finite.
        cdef double shrink = unit_scale(self.n_trees)
        cdef Py_ssize_t t, row, j, n_rows = leaves.shape[1], n_outputs = self.n_outputs
        cdef const double* values
        cdef const int32_t* found
        cdef double* totals = &out[0, 0]
        with nogil:
            for t in range(self.n_trees):
                values = self.trees[t].leaf_values
                found = &leaves[t, 0]
                if n_outputs == 1:
                    for row in range(n_rows):
                        totals[row] += values[max(found[row], 0)] * (shrink * (found[row] >= 0))
                    continue
                for row in range(n_rows):
                    if found[row] >= 0:
                        for j in range(n_outputs):
                            totals[row * n_outputs + j] += values[found[row] * n_outputs + j] * shrink
        self.divide(out, counts, shrink)

    def average_shares(
        self, const int32_t[:, ::1] leaves, double[:, ::1] out, counts=None, bint vote=False
    ):
        """Write each row's mean class shares, or its shares of votes, to a zeroed `out`."""
        cdef Py_ssize_t t, n_rows = out.shape[0], width = out.shape[1]
        cdef const TreeView* tree
        with nogil:
            for t in range(self.n_trees):
                tree = self.trees + t
                if self.n_outputs == 1 and not vote:  # literals make this loop tighter
                    add_shares(tree, &leaves[t, 0], n_rows, 1, False, &out[0, 0], width)
                else:
                    add_shares(tree, &leaves[t, 0], n_rows, self.n_outputs, vote, &out[0, 0], width)
        self.divide(out, counts, 1)

    cdef divide(self, double[:, ::1] out, const int32_t[::1] counts, double shrink):
        cdef Py_ssize_t row, j
        cdef double divisor
        for row in range(out.shape[0]):
            divisor = shrink * (self.n_trees if counts is None else counts[row])
            for j in range(out.shape[1]):
                out[row, j] /= divisor


cdef inline void set_dense(
    Source* source, const void* cells, const Py_ssize_t* strides, bint is_float32
) noexcept:
    source.cells = <const char*>cells
    source.is_float32 = is_float32
    source.row_stride = strides[0]
    source.column_stride = strides[1]


cdef inline void add_shares(
    const TreeView* tree, const int32_t* leaves, Py_ssize_t n_rows, Py_ssize_t n_outputs,
    bint vote, double* out, Py_ssize_t width,
) noexcept nogil:
    cdef const uint32_t* classes = tree.run_classes
    cdef const double* shares = tree.run_shares
    cdef double* totals
    cdef Py_ssize_t row, output, at
    for row in range(n_rows):
        if leaves[row] < 0:
            continue
        totals = out + row * width
        for output in range(n_outputs):
            at = tree.leaf_runs[leaves[row] * n_outputs + output]
            totals[classes[at] & INT32_MAX] += 1 if vote else shares[at]
            while not vote:
                at += 1
                totals[classes[at] & INT32_MAX] += shares[at]
                if classes[at] <= INT32_MAX:
                    break


cdef int allocate_block(Walker walker, Job* job, size_t key_size) except -1 nogil:
    """Size the block: small trees want their rows in cache, and large ones want many rows."""
    cdef Block* block = &job.block
    cdef Py_ssize_t tree_bytes = walker.n_bytes // walker.n_trees
    cdef Py_ssize_t n_bytes = min(max(32 * tree_bytes, 1 << 17), 1 << 23)
    # An odd number of cache lines keeps long rows from sharing their cache sets.
    block.stride = block.second_copy + block.n_features
    if block.stride > 64:
        block.stride = (block.stride + 15) // 16 * 16 | 16
    job.block_rows = min(max(n_bytes // (block.stride * <Py_ssize_t>key_size), 1), job.n_rows)
    free(block.keys)
    block.keys = calloc(job.block_rows * block.stride, key_size)
    if block.keys == NULL:
        raise MemoryError("out of memory while predicting")
    return 0


cdef int walk_block(
    Walker walker, Job* job, Py_ssize_t start, Py_ssize_t n_rows, const word* keys
) except -1 nogil:
    cdef Lanes lanes
    cdef const TreeView* tree
    cdef int32_t* leaves
    cdef Py_ssize_t t, row, first, stop, n, stride = job.block.stride
    cdef bint all_wanted = not job.only_wanted
    lanes.n = 0
    lanes.n_steps = min(walker.n_steps, 8)
    lanes.has_categories = walker.has_categories
    lanes.offset_shift = KIND_BITS + walker.n_bits + 1
    lanes.address_mask = ((1ULL << walker.n_bits) - 1 | job.block.second_copy) << KIND_BITS
    for t in range(walker.n_trees):
        tree = walker.trees + t
        leaves = job.leaves + t * job.n_rows + start
        first = 0
        while first < n_rows:
            n = lanes.n
            stop = min(first + N_LANES - n, n_rows)
            for row in range(first, stop):
                lanes.rows[n] = keys + row * stride
                lanes.leaves[n] = leaves + row
                n += all_wanted or leaves[row] == WANTED
            for row in range(lanes.n, n):
                lanes.nodes[row] = tree.nodes
                lanes.categories[row] = tree.categories
            lanes.n = n
            first = stop
            while lanes.n > N_LANES - N_LANES // 8:
                beat(&job.pulse, N_LANES)
                advance(&lanes, keys)
    while lanes.n:
        beat(&job.pulse, lanes.n)
        advance(&lanes, keys)
    return 0


cdef int run(Walker walker, Job* job, word* keys) except -1 nogil:
    cdef Py_ssize_t row, n_rows, start = 0
    cdef Finding finding
    cdef bint sparse = job.source.row_starts != NULL
    allocate_block(walker, job, sizeof(word))
    while start < job.n_rows:
        keys = <word*>job.block.keys
        n_rows = min(job.block_rows, job.n_rows - start)
        for row in range(n_rows):
            if sparse:
                set_sparse_row(&job.source, start + row, keys + row * job.block.stride, False)
                continue
            finding = load_dense_row(
                &job.source, start + row, &job.block, keys + row * job.block.stride
            )
            if finding == SOME_TOO_LARGE:
                raise OverflowError
            if finding == SOME_MISSING and not job.block.second_copy:
                job.block.second_copy = 1 << walker.n_bits
                allocate_block(walker, job, sizeof(word))
                break
        else:
            beat(&job.pulse, n_rows * job.block.n_features // 8)
            walk_block(walker, job, start, n_rows, keys)
            for row in range(n_rows if sparse else 0):
                set_sparse_row(&job.source, start + row, keys + row * job.block.stride, True)
            start += n_rows
    return 0
