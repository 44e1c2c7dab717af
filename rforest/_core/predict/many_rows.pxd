"""Find the leaves of many dense rows in trees of narrow nodes, a block of rows at a time."""
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from ..base.runtime cimport WorkMeter, count_work, scratch
from .block cimport Source
from .cells cimport Cells, is_read_in_place, load_cells
from .descent cimport FEWEST_ROWS, HAS_WIDE_VECTORS, Descent, LaneWalks, descend, start_walks
from .rowsets cimport (
    N_CODES, N_WORKING_SETS, STRIP, RowSet, StripColumn, Trunks, decode_exits, find_codes,
    index_strip,
)
from .totals cimport Forest, Totals, TreeView, add_leaves, fetch


cdef enum:
    # A block has this many bytes of cells for each of a tree's nodes, within the bounds below.
    BLOCK_BYTES_PER_NODE = 256
    FEWEST_BLOCK_BYTES = 1 << 18
    MOST_BLOCK_BYTES = 1 << 23
    FEWEST_BLOCK_ROWS = 64
    NODES_PER_ROW = 8  # up to here, streaming a tree into the cache beats missing it at random
    # Trees of that many nodes push the rows out of the cache, and rows of at most that many cells
    # are then streamed back in: 15% faster on covertype.
    HUGE_TREE = 1 << 16
    SHORT_ROW = 64


cdef struct BlockMemory:
    Py_ssize_t block_rows
    float* spare_cells
    LaneWalks* walks
    int32_t* leaves  # of the block's rows in one tree
    # Only with trunks.
    const Trunks* trunks
    StripColumn* column
    RowSet* index
    RowSet* reaching
    uint8_t* codes  # tree by tree, for the block's rows


cdef inline BlockMemory allocate_blocks(
    const Forest* forest, const Source* source, Py_ssize_t n_rows, const Trunks* trunks, list memory
) except *:
    """Size the blocks: small trees want their rows in cache, and large ones want many rows."""
    cdef BlockMemory room = BlockMemory(0, NULL, NULL, NULL, trunks, NULL, NULL, NULL, NULL)
    cdef Py_ssize_t n_bytes = BLOCK_BYTES_PER_NODE * forest.mean_nodes
    n_bytes = min(max(n_bytes, <Py_ssize_t>FEWEST_BLOCK_BYTES), <Py_ssize_t>MOST_BLOCK_BYTES)
    cdef Py_ssize_t unit = STRIP if trunks else FEWEST_BLOCK_ROWS
    cdef Py_ssize_t row_bytes = forest.n_features * sizeof(float)
    cdef Py_ssize_t most = min(n_bytes // row_bytes + 1, n_rows)
    room.block_rows = (most + unit - 1) // unit * unit
    room.walks = <LaneWalks*>scratch(memory, sizeof(LaneWalks), 1)
    room.leaves = <int32_t*>scratch(memory, room.block_rows, sizeof(int32_t))
    if not is_read_in_place(source, forest.n_features):
        room.spare_cells = <float*>scratch(
            memory, min(room.block_rows, n_rows) * forest.n_features, sizeof(float)
        )
    if trunks:
        room.column = <StripColumn*>scratch(memory, sizeof(StripColumn), 1)
        room.reaching = <RowSet*>scratch(memory, N_WORKING_SETS + 2 * trunks.n_sets, sizeof(RowSet))
        room.index = room.reaching + N_WORKING_SETS
        room.codes = <uint8_t*>scratch(memory, forest.n_trees * room.block_rows, 1)
    return room


cdef inline int pass_trunks(
    const BlockMemory* room, Py_ssize_t n_trees, const Cells* cells, WorkMeter* meter
) except -1 nogil:
    cdef Py_ssize_t strip, t
    for strip in range((cells.n_rows + STRIP - 1) // STRIP):
        index_strip(room.trunks, cells, strip * STRIP, room.column, room.index)
        for t in range(n_trees):
            find_codes(
                room.trunks, t, room.index, cells.has_missing, room.reaching,
                room.codes + t * room.block_rows + strip * STRIP,
            )
        count_work(meter, STRIP * n_trees)
    return 0


cdef inline int walk_tree(
    const BlockMemory* room, Py_ssize_t t, Py_ssize_t n_nodes, const Descent* descent,
    WorkMeter* meter,
) except -1 nogil:
    cdef Py_ssize_t row_step = descent.cells.row_step
    cdef bint fetches_rows = n_nodes >= HUGE_TREE and 1 < row_step <= SHORT_ROW
    if HAS_WIDE_VECTORS and 2 * N_CODES < n_nodes <= NODES_PER_ROW * descent.cells.n_rows:
        fetch(descent.nodes, n_nodes * 2 * sizeof(uint32_t))
    cdef Py_ssize_t n, row = 0, n_rows = descent.cells.n_rows
    cdef const uint8_t* codes = room.codes + t * room.block_rows
    while row < n_rows:
        n = min(n_rows - row, <Py_ssize_t>STRIP)
        if room.trunks:
            decode_exits(room.trunks, t, codes + row, n, room.leaves + row)
        else:
            memset(room.leaves + row, -1, n * sizeof(int32_t))  # the complement of the root
        if fetches_rows:
            fetch(descent.cells.values + row * row_step, n * row_step * sizeof(float))
        if HAS_WIDE_VECTORS:
            start_walks(room.walks, room.leaves + row, row, n)
        row += n
        count_work(meter, n + descend(descent, room.walks, FEWEST_ROWS if row < n_rows else 0))
    return 0


cdef inline int walk_many_rows(
    const Forest* forest, const Source* source, Py_ssize_t n_rows, const BlockMemory* room,
    int32_t* leaves, Totals totals, WorkMeter* meter,
) except -1 nogil:
    """Fill `leaves`, tree by tree; or if that is NULL, add to the totals.

    Without wide vectors, rows stop at the exits of the trunks.
    """
    cdef const TreeView* tree
    cdef Descent descent
    cdef Py_ssize_t t, n, start = 0
    descent.feature_bits, descent.leaves = forest.feature_bits, room.leaves
    while start < n_rows:
        n = descent.cells.n_rows = min(room.block_rows, n_rows - start)
        load_cells(source, start, forest.n_features, room.spare_cells, &descent.cells)
        count_work(meter, n * forest.n_features // 8)
        if room.trunks:
            pass_trunks(room, forest.n_trees, &descent.cells, meter)
        for t in range(forest.n_trees):
            tree = forest.trees + t
            descent.nodes = <const uint32_t*>tree.nodes
            descent.categories = tree.categories if forest.has_categories else NULL
            walk_tree(room, t, tree.n_nodes, &descent, meter)
            if leaves:
                memcpy(leaves + t * n_rows + start, room.leaves, n * sizeof(int32_t))
            else:
                add_leaves(tree, room.leaves, n, totals)
                count_work(meter, n * totals.n_outputs)
        if not leaves:
            totals.values += n * totals.width
        start += n
    return 0
