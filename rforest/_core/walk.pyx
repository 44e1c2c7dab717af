"""Walk rows down trees, a block at a time, and add up what their leaves hold."""
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc

from .block cimport (
    SOME_MISSING, SOME_TOO_LARGE, Block, Finding, Source, load_dense_row, set_sparse_row,
)
from .chains cimport SparseColumns, follow_chains, saving
from .descent cimport N_LANES, Lanes, advance
from .floats cimport unit_scale
from .nodes cimport KIND_BITS, feature_bits, word, zero_key
from .rowsets cimport MAX_EXITS, STRIP, Crowns, RowSet, Step, find_exits, find_rows_beyond
from .runtime cimport Pulse, address, beat, scratch
from .totals cimport Totals, TreeView, add_leaves, all_pure


cdef struct Job:
    Source source
    Block block
    Py_ssize_t n_rows
    Py_ssize_t block_rows
    int32_t* leaves  # tree by tree
    # Only for chosen visits; see `Visits` in _forest/visits.py.
    const int64_t* tree_starts
    const int32_t* rows
    const int32_t* nodes
    int64_t* next_visit  # per tree
    # Only with crowns.
    Crowns crowns
    RowSet* beyond
    uint8_t* exit_codes  # tree by tree, for the block's rows
    int n_steps
    Pulse pulse


# What the numeric nodes of a tree without sets look up, in a forest that has some.
cdef uint32_t[2] NO_CATEGORIES = [1, 0]


cdef class Walker:
    """Trees of one node width, ready to be walked from any number of threads."""

    cdef list memory
    cdef TreeView* trees
    cdef Py_ssize_t n_trees, n_outputs, n_values, n_bytes, most_nodes
    cdef bint wide, has_categories, is_classifier
    cdef int n_bits
    cdef Block empty_block
    cdef readonly double shrink

    def __init__(self, list trees, shape):
        n_categories = shape.n_categories
        categorical = (n_categories >= 0).nonzero()[0].astype("i4")
        self.memory = [trees, n_categories, categorical]
        self.n_trees = len(trees)
        self.n_outputs = shape.n_outputs
        self.n_values = shape.n_values
        self.is_classifier = len(shape.n_classes) > 0
        # Shrinking by a power of two is exact, and keeps a sum of huge values finite.
        self.shrink = 1 if self.is_classifier else unit_scale(self.n_trees)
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
                len(tree.nodes),
                <const uint32_t*>address(tree.categories),
                <const double*>address(tree.leaf_values),
                <const uint32_t*>address(tree.leaf_runs),
                <const uint32_t*>address(tree.run_classes),
                <const double*>address(tree.run_shares),
                all_pure(<const double*>address(tree.run_shares), len(tree.run_shares)),
            )
            if len(tree.categories):
                self.has_categories = True
            else:
                self.trees[t].categories = NO_CATEGORIES
            self.n_bytes += tree.nodes.nbytes
        self.most_nodes = max(len(tree.nodes) for tree in trees)

    def find_leaves(self, X, Py_ssize_t n_rows, leaves, on_pulse, visits, tuple replacement, crowns):
        """Fill `leaves` for each tree and row, or for each of the `visits`.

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
        job.n_rows = n_rows
        job.leaves = <int32_t*>address(leaves)
        job.tree_starts = NULL
        if visits is not None:
            next_visit = visits.tree_starts.copy()
            job.next_visit = <int64_t*>address(next_visit)
            job.tree_starts = <const int64_t*>address(visits.tree_starts)
            job.rows = <const int32_t*>address(visits.rows)
            job.nodes = <const int32_t*>address(visits.nodes)
        job.pulse = Pulse(<PyObject*>on_pulse, 0)
        job.n_steps = min(max(feature_bits(self.most_nodes) - 1, 1), 8)
        job.beyond = NULL
        job.exit_codes = NULL
        if crowns is not None:
            memory = []
            read_crowns(&job, crowns, memory)
        try:
            with nogil:
                if self.wide:
                    run(self, &job, <uint64_t*>NULL)
                else:
                    run(self, &job, <uint32_t*>NULL)
        finally:
            free(job.block.keys)
            free(job.exit_codes)

    def follow_chains(self, tuple columns, int32_t[:, ::1] leaves, on_pulse):
        """Fill `leaves` from sparse columns, as (values, rows, starts), if that beats walking."""
        cdef SparseColumns X = SparseColumns(
            <const double*>address(columns[0]), <const int32_t*>address(columns[1]),
            <const int64_t*>address(columns[2]), leaves.shape[1], self.n_bits,
        )
        cdef Pulse pulse = Pulse(<PyObject*>on_pulse, 0)
        cdef list memory = []
        cdef int32_t* chain_of = <int32_t*>scratch(memory, self.most_nodes, sizeof(int32_t))
        cdef bint followed
        with nogil:
            if self.wide:
                followed = follow_all(self, X, chain_of, &leaves[0, 0], &pulse, <uint64_t*>NULL)
            else:
                followed = follow_all(self, X, chain_of, &leaves[0, 0], &pulse, <uint32_t*>NULL)
        return followed

    def add_up(self, leaves, totals, bint vote, visits, bint average):
        """Add to each row's totals its leaves' shares or votes, or their values times `shrink`.

        `leaves` is as `find_leaves` leaves it, but a negative leaf does not count.
        With `average`, the totals then become means over all trees.
        """
        cdef const int32_t* all_leaves = <const int32_t*>address(leaves)
        cdef const int64_t* starts = NULL
        cdef const int32_t* rows = NULL
        if visits is not None:
            starts = <const int64_t*>address(visits.tree_starts)
            rows = <const int32_t*>address(visits.rows)
        cdef Totals out = Totals(
            <double*>address(totals), self.n_values, self.n_outputs, self.shrink, vote
        )
        cdef Py_ssize_t t, start, n_rows = len(totals), n = n_rows
        with nogil:
            for t in range(self.n_trees):
                start = starts[t] if starts else t * n
                n = starts[t + 1] - start if starts else n
                add_leaves(
                    self.trees + t, self.is_classifier, all_leaves + start,
                    rows + start if starts else NULL, n, out,
                )
            for t in range(n_rows * out.width if average else 0):
                out.values[t] /= self.n_trees * self.shrink


cdef inline void set_dense(
    Source* source, const void* cells, const Py_ssize_t* strides, bint is_float32
) noexcept:
    source.cells = <const char*>cells
    source.is_float32 = is_float32
    source.row_stride = strides[0]
    source.column_stride = strides[1]


cdef read_crowns(Job* job, crowns, list memory):
    job.crowns = Crowns(
        <const Step*>address(crowns.steps), <const int64_t*>address(crowns.step_starts),
        <const int32_t*>address(crowns.exits), len(crowns.features),
        <const int64_t*>address(crowns.features), <const int64_t*>address(crowns.key_starts),
        <const uint32_t*>address(crowns.keys),
    )
    job.beyond = <RowSet*>scratch(memory, len(crowns.keys) + MAX_EXITS + 2, sizeof(RowSet))
    # This balances steps that are wasted in leaves against looks for lanes that have arrived.
    job.n_steps = min(max(round((6 * crowns.steps_below) ** 0.5), 1), 8)


cdef int follow_all(
    Walker walker, SparseColumns X, int32_t* chain_of, int32_t* leaves, Pulse* pulse, word* _size
) except -1 nogil:
    cdef const TreeView* tree = walker.trees
    cdef Py_ssize_t t
    if saving(<const word*>tree.nodes, tree.n_nodes, X) <= 0:
        return False
    for t in range(walker.n_trees):
        tree = walker.trees + t
        beat(pulse, follow_chains(<const word*>tree.nodes, tree.n_nodes, X, chain_of, leaves))
        leaves += X.n_rows
    return True


cdef int allocate_block(Walker walker, Job* job, size_t key_size) except -1 nogil:
    """Size the block: small trees want their rows in cache, and large ones want many rows."""
    cdef Block* block = &job.block
    cdef Py_ssize_t tree_bytes = walker.n_bytes // walker.n_trees
    cdef Py_ssize_t n_bytes = min(max(32 * tree_bytes, 1 << 17), 1 << 23)
    if job.source.row_starts:  # long walks over long rows: nearly every step reads another line
        n_bytes = 1 << 19
    # An odd number of cache lines keeps long rows from sharing their cache sets.
    block.stride = block.second_copy + block.n_features
    if block.stride > 64:
        block.stride = (block.stride + 15) // 16 * 16 | 16
    job.block_rows = min(max(n_bytes // (block.stride * <Py_ssize_t>key_size), 1), job.n_rows)
    free(block.keys)
    free(job.exit_codes)
    if job.beyond:
        job.block_rows = (job.block_rows + STRIP - 1) // STRIP * STRIP
    job.exit_codes = <uint8_t*>malloc(job.block_rows * walker.n_trees if job.beyond else 1)
    block.keys = malloc(job.block_rows * block.stride * key_size)
    if block.keys == NULL or job.exit_codes == NULL:
        raise MemoryError("out of memory while predicting")
    return 0


cdef int pass_crowns(Walker walker, Job* job, Py_ssize_t n_rows) except -1 nogil:
    cdef Py_ssize_t strip, t, row, stride = job.block.stride
    for strip in range((n_rows + STRIP - 1) // STRIP):
        row = strip * STRIP
        find_rows_beyond(
            &job.crowns, <const uint32_t*>job.block.keys + row * stride, stride,
            min(n_rows - row, <Py_ssize_t>STRIP), job.beyond,
        )
        for t in range(walker.n_trees):
            find_exits(
                &job.crowns, t, job.beyond, job.block.second_copy != 0,
                job.exit_codes + t * job.block_rows + row,
            )
        beat(&job.pulse, STRIP * walker.n_trees)
    return 0


cdef inline Py_ssize_t start_at_exits(
    Lanes* lanes, const uint8_t* codes, const int32_t* exits, Py_ssize_t n, const word* root,
    const word* row, Py_ssize_t stride, int32_t* leaves,
) noexcept nogil:
    """Give a lane to each row that is not at its leaf yet. Return the new number of lanes."""
    cdef Py_ssize_t i, found, lane = lanes.n
    for i in range(n):
        found = exits[codes[i]]
        leaves[i] = found
        lanes.nodes[lane] = root + 2 * ~found
        lanes.rows[lane] = row + i * stride
        lanes.leaves[lane] = leaves + i
        lane += found < 0
    return lane


cdef int walk_block(
    Walker walker, Job* job, Py_ssize_t start, Py_ssize_t n_rows, const word* keys
) except -1 nogil:
    cdef Lanes lanes
    cdef const TreeView* tree
    cdef const word* root
    cdef Py_ssize_t t, i, row, visit, last_visit, n, stride = job.block.stride
    lanes.n = 0
    lanes.n_steps = job.n_steps
    lanes.has_categories = walker.has_categories
    lanes.offset_shift = KIND_BITS + walker.n_bits + 1
    lanes.other_bits = ~(((1ULL << walker.n_bits) - 1 | job.block.second_copy) << KIND_BITS)
    for t in range(walker.n_trees):
        tree = walker.trees + t
        root = <const word*>tree.nodes
        visit = t * job.n_rows + start
        last_visit = visit + n_rows
        if job.tree_starts:
            visit = last_visit = job.next_visit[t]
            while last_visit < job.tree_starts[t + 1] and job.rows[last_visit] < start + n_rows:
                last_visit += 1
            job.next_visit[t] = last_visit
        while visit < last_visit:
            n = min(N_LANES - lanes.n, last_visit - visit)
            row = visit - t * job.n_rows - start
            for i in range(n if lanes.has_categories else 0):
                lanes.categories[lanes.n + i] = tree.categories
            if job.beyond:
                lanes.n = start_at_exits(
                    &lanes, job.exit_codes + t * job.block_rows + row,
                    job.crowns.exits + t * MAX_EXITS, n, root, keys + row * stride, stride,
                    job.leaves + visit,
                )
            elif job.tree_starts:
                for i in range(n):
                    lanes.nodes[lanes.n + i] = root + 2 * <size_t>job.nodes[visit + i]
                    lanes.rows[lanes.n + i] = keys + (job.rows[visit + i] - start) * stride
                    lanes.leaves[lanes.n + i] = job.leaves + visit + i
                lanes.n += n
            else:
                for i in range(n):
                    lanes.nodes[lanes.n + i] = root
                    lanes.rows[lanes.n + i] = keys + (row + i) * stride
                    lanes.leaves[lanes.n + i] = job.leaves + visit + i
                lanes.n += n
            visit += n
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
    keys = <word*>job.block.keys
    for row in range(job.block_rows * job.block.stride if sparse else 0):
        keys[row] = zero_key(keys)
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
            if job.beyond:
                pass_crowns(walker, job, n_rows)
            walk_block(walker, job, start, n_rows, keys)
            for row in range(n_rows if sparse else 0):
                set_sparse_row(&job.source, start + row, keys + row * job.block.stride, True)
            start += n_rows
    return 0
