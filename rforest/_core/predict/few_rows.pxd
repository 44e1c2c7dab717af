"""Find leaves by interleaved walks, a block of rows at a time.

This serves what vectors do not: few rows, wide nodes, chosen visits, sparse rows, and processors
whose vectors are narrow.
"""
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc

from ..base.runtime cimport WorkMeter, count_work, expect
from ..tree.nodes cimport KIND_BITS, feature_bits, word, zero_key
from .block cimport (
    SOME_MISSING, SOME_TOO_LARGE, Block, Finding, Source, load_dense_row, set_sparse_row,
)
from .interleaved cimport MOST_WALKS, Walks, advance
from .totals cimport Forest, TreeView


cdef enum:
    MOST_STEPS = 8  # between two looks for walks that have ended
    STEPS_BELOW_TRUNKS = 4
    # A block has this many bytes of keys for each of a tree's nodes, within the bounds below.
    KEY_BYTES_PER_NODE = 256
    FEWEST_KEY_BYTES = 1 << 17
    MOST_KEY_BYTES = 1 << 23
    SPARSE_KEY_BYTES = 1 << 19  # long walks over long rows: nearly every step reads another line


cdef struct Visits:
    # See _forest/predict/visits.py. Without `tree_starts`, every row visits every tree.
    const int64_t* tree_starts
    const int32_t* rows
    const int32_t* nodes
    int64_t* next_visits  # per tree


cdef struct Job:
    const Forest* forest
    const Source* source
    Py_ssize_t n_rows
    Visits visits
    int32_t* leaves  # tree by tree
    bint from_exits  # whether those hold the exits of the trees' trunks, to go on from
    WorkMeter* meter
    Block block  # its owner frees the keys
    Py_ssize_t block_rows


cdef inline int allocate_block(Job* job, size_t key_size) except -1 nogil:
    """Size the block: small trees want their rows in cache, and large ones want many rows."""
    cdef Block* block = &job.block
    cdef Py_ssize_t n_bytes = KEY_BYTES_PER_NODE * job.forest.mean_nodes
    n_bytes = min(max(n_bytes, <Py_ssize_t>FEWEST_KEY_BYTES), <Py_ssize_t>MOST_KEY_BYTES)
    if job.source.row_starts:
        n_bytes = SPARSE_KEY_BYTES
    # An odd number of cache lines keeps long rows from sharing their cache sets.
    block.stride = block.second_copy + block.n_features
    if block.stride > 64:
        block.stride = (block.stride + 15) // 16 * 16 | 16
    job.block_rows = min(max(n_bytes // (block.stride * <Py_ssize_t>key_size), 1), job.n_rows)
    free(block.keys)
    block.keys = malloc(job.block_rows * block.stride * key_size)
    if block.keys == NULL:
        raise MemoryError("out of memory while predicting")
    return 0


cdef inline void start_walks(
    const Job* job, Py_ssize_t t, Py_ssize_t visit, Py_ssize_t n, Py_ssize_t start, Walks* walks,
    const word* keys,
) noexcept nogil:
    """Add `n` visits of a tree, in the block whose first row is `start`."""
    cdef const TreeView* tree = job.forest.trees + t
    cdef const word* root = <const word*>tree.nodes
    cdef Py_ssize_t i, at = walks.n, stride = job.block.stride
    expect(at + n <= MOST_WALKS, "too many walks are under way")
    for i in range(n if walks.has_categories else 0):
        walks.categories[at + i] = tree.categories
    if job.visits.tree_starts:
        for i in range(n):
            expect(0 <= job.visits.nodes[visit + i] < tree.n_nodes, "a visit starts at no node")
            expect(0 <= job.visits.rows[visit + i] - start < job.block_rows, "visits do not rise")
            walks.nodes[at + i] = root + 2 * <size_t>job.visits.nodes[visit + i]
            walks.rows[at + i] = keys + (job.visits.rows[visit + i] - start) * stride
            walks.leaves[at + i] = job.leaves + visit + i
        walks.n += n
        return
    cdef int32_t* leaves = job.leaves + visit
    cdef Py_ssize_t node
    cdef bint from_exits = job.from_exits
    keys += (visit - t * job.n_rows - start) * stride
    for i in range(n):
        node = ~leaves[i] if from_exits else 0  # negative at a leaf
        expect(node < tree.n_nodes, "an exit leads to no node")
        walks.nodes[at] = root + 2 * node
        walks.rows[at] = keys + i * stride
        walks.leaves[at] = leaves + i
        at += node >= 0
    walks.n = at


cdef inline int walk_block(
    Job* job, Py_ssize_t start, Py_ssize_t n_rows, const word* keys
) except -1 nogil:
    cdef const Forest* forest = job.forest
    cdef Visits* visits = &job.visits
    cdef Py_ssize_t t, visit, end, n
    cdef Walks walks
    walks.n = 0
    walks.n_steps = min(max(feature_bits(forest.mean_nodes) - 1, 1), <int>MOST_STEPS)
    if job.from_exits:
        walks.n_steps = min(walks.n_steps, <int>STEPS_BELOW_TRUNKS)
    walks.has_categories = forest.has_categories
    walks.offset_shift = KIND_BITS + forest.feature_bits + 1
    walks.other_bits = ~(((1ULL << forest.feature_bits) - 1 | job.block.second_copy) << KIND_BITS)
    for t in range(forest.n_trees):
        visit = t * job.n_rows + start
        end = visit + n_rows
        if visits.tree_starts:
            visit = end = visits.next_visits[t]
            while end < visits.tree_starts[t + 1] and visits.rows[end] < start + n_rows:
                end += 1
            visits.next_visits[t] = end
        while visit < end:
            n = min(MOST_WALKS - walks.n, end - visit)
            start_walks(job, t, visit, n, start, &walks, keys)
            visit += n
            while walks.n > MOST_WALKS - MOST_WALKS // 8:
                count_work(job.meter, MOST_WALKS)
                advance(&walks, keys)
    while walks.n:
        count_work(job.meter, walks.n)
        advance(&walks, keys)
    return 0


cdef inline bint load_block(
    Job* job, Py_ssize_t start, Py_ssize_t n_rows, word* keys
) except -1 nogil:
    """Return False if the block had to be made anew, with room for missing values."""
    cdef Py_ssize_t row
    cdef Finding finding
    for row in range(n_rows):
        if job.source.row_starts:
            set_sparse_row(job.source, start + row, keys + row * job.block.stride, False)
            continue
        finding = load_dense_row(job.source, start + row, &job.block, keys + row * job.block.stride)
        if finding == SOME_TOO_LARGE:
            raise OverflowError
        if finding == SOME_MISSING and not job.block.second_copy:
            job.block.second_copy = 1 << job.forest.feature_bits
            allocate_block(job, sizeof(word))
            return False
    return True


cdef inline int run_job(Job* job, word* keys) except -1 nogil:
    cdef Py_ssize_t row, n_rows, start = 0
    cdef bint is_sparse = job.source.row_starts != NULL
    allocate_block(job, sizeof(word))
    keys = <word*>job.block.keys
    for row in range(job.block_rows * job.block.stride if is_sparse else 0):
        keys[row] = zero_key(keys)
    while start < job.n_rows:
        keys = <word*>job.block.keys
        n_rows = min(job.block_rows, job.n_rows - start)
        if load_block(job, start, n_rows, keys):
            count_work(job.meter, n_rows * job.block.n_features // 8)
            walk_block(job, start, n_rows, keys)
            for row in range(n_rows if is_sparse else 0):
                set_sparse_row(job.source, start + row, keys + row * job.block.stride, True)
            start += n_rows
    return 0
