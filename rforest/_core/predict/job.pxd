"""Find the leaves of some rows in some trees, a block of rows at a time."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free, malloc

from .block cimport (
    SOME_MISSING, SOME_TOO_LARGE, Block, Finding, Source, load_dense_row, set_sparse_row,
)
from .descent cimport N_LANES, Lanes, advance
from ..tree.nodes cimport KIND_BITS, word, zero_key
from .rowsets cimport MAX_EXITS, STRIP, Crowns, RowSet, find_exits, find_rows_beyond
from ..base.runtime cimport WorkMeter, count_work
from .totals cimport TreeView


cdef struct Job:
    const TreeView* trees
    Py_ssize_t n_trees
    Py_ssize_t tree_bytes  # of nodes, on average
    int n_bits  # of a feature's number
    bint has_categories
    int n_steps  # between two looks for lanes that have arrived
    WorkMeter meter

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


cdef inline int allocate_block(Job* job, size_t key_size) except -1 nogil:
    """Size the block: small trees want their rows in cache, and large ones want many rows."""
    cdef Block* block = &job.block
    cdef Py_ssize_t n_bytes = min(max(32 * job.tree_bytes, 1 << 17), 1 << 23)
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
    job.exit_codes = <uint8_t*>malloc(job.block_rows * job.n_trees if job.beyond else 1)
    block.keys = malloc(job.block_rows * block.stride * key_size)
    if block.keys == NULL or job.exit_codes == NULL:
        raise MemoryError("out of memory while predicting")
    return 0


cdef inline int pass_crowns(Job* job, Py_ssize_t n_rows) except -1 nogil:
    cdef Py_ssize_t strip, t, row, stride = job.block.stride
    for strip in range((n_rows + STRIP - 1) // STRIP):
        row = strip * STRIP
        find_rows_beyond(
            &job.crowns, <const uint32_t*>job.block.keys + row * stride, stride,
            min(n_rows - row, <Py_ssize_t>STRIP), job.beyond,
        )
        for t in range(job.n_trees):
            find_exits(
                &job.crowns, t, job.beyond, job.block.second_copy != 0,
                job.exit_codes + t * job.block_rows + row,
            )
        count_work(&job.meter, STRIP * job.n_trees)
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


cdef inline int walk_block(
    Job* job, Py_ssize_t start, Py_ssize_t n_rows, const word* keys
) except -1 nogil:
    cdef Lanes lanes
    cdef const TreeView* tree
    cdef const word* root
    cdef Py_ssize_t t, i, row, visit, last_visit, n, stride = job.block.stride
    lanes.n = 0
    lanes.n_steps = job.n_steps
    lanes.has_categories = job.has_categories
    lanes.offset_shift = KIND_BITS + job.n_bits + 1
    lanes.other_bits = ~(((1ULL << job.n_bits) - 1 | job.block.second_copy) << KIND_BITS)
    for t in range(job.n_trees):
        tree = job.trees + t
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
                count_work(&job.meter, N_LANES)
                advance(&lanes, keys)
    while lanes.n:
        count_work(&job.meter, lanes.n)
        advance(&lanes, keys)
    return 0


cdef inline int run_job(Job* job, word* keys) except -1 nogil:
    cdef Py_ssize_t row, n_rows, start = 0
    cdef Finding finding
    cdef bint sparse = job.source.row_starts != NULL
    allocate_block(job, sizeof(word))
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
                job.block.second_copy = 1 << job.n_bits
                allocate_block(job, sizeof(word))
                break
        else:
            count_work(&job.meter, n_rows * job.block.n_features // 8)
            if job.beyond:
                pass_crowns(job, n_rows)
            walk_block(job, start, n_rows, keys)
            for row in range(n_rows if sparse else 0):
                set_sparse_row(&job.source, start + row, keys + row * job.block.stride, True)
            start += n_rows
    return 0
