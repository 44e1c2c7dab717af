"""Find the leaves of many dense rows in trees of narrow nodes, a block of rows at a time."""
from libc.stdint cimport int32_t, uint8_t, uint32_t

from ..base.runtime cimport WorkMeter, count_work, scratch
from .block cimport Source
from .cells cimport Cells, is_read_in_place, load_cells
from .descent cimport HAS_WIDE_VECTORS, MOST_WALKS, Descent, LaneWalks, make_round, start_walks
from .lookups cimport fetch
from .rowsets cimport (
    N_CODES, N_WORKING_SETS, STRIP, RowSet, StripColumn, Trunks, find_codes,
    index_strip,
)
from .totals cimport (
    Arrivals, Forest, Totals, TreeView, add_leaves, entries_of, entry_size, keep_undecided,
)


cdef enum:
    # A block has this many bytes of cells for each of a tree's nodes, within the bounds below.
    BLOCK_BYTES_PER_NODE = 256
    FEWEST_BLOCK_BYTES = 1 << 18
    MOST_BLOCK_BYTES = 1 << 23
    FEWEST_BLOCK_ROWS = 64
    NODES_PER_ROW = 8  # up to here, streaming a tree into the cache beats missing it at random
    LARGE_TREE = 1 << 15  # nodes, from which fetching them a step ahead gains about 6%
    # Trees of that many nodes push the rows out of the cache, and rows of at most that many cells
    # are then streamed back in: 15% faster on covertype.
    HUGE_TREE = 1 << 16
    SHORT_ROW = 64
    # Between two looks for rows whose class is decided. A look at more classes takes longer.
    TREES_PER_LOOK = 4
    CLASSES_PER_TREE = 4
    CLASSES_PER_TREE_LEFT = 16  # with more, a look costs more than the trees that it can save


cdef struct BlockMemory:
    Py_ssize_t block_rows
    float* spare_cells
    LaneWalks* walks
    int32_t* rows  # those of the block that need more trees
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
    room.rows = <int32_t*>scratch(memory, room.block_rows, sizeof(int32_t))
    if not is_read_in_place(source, forest.n_features):
        room.spare_cells = <float*>scratch(
            memory, min(room.block_rows, n_rows) * forest.n_features, sizeof(float)
        )
    if trunks:
        room.column = <StripColumn*>scratch(memory, sizeof(StripColumn), 1)
        room.reaching = <RowSet*>scratch(memory, N_WORKING_SETS + 2 * trunks.n_sets, sizeof(RowSet))
        room.index = room.reaching + N_WORKING_SETS
    room.codes = <uint8_t*>scratch(memory, (forest.n_trees if trunks else 1) * room.block_rows, 1)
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


cdef inline void fetch_tree(const TreeView* tree, Totals totals) noexcept nogil:
    cdef Py_ssize_t n_leaves = tree.n_nodes // 2 + 1
    fetch(tree.nodes, tree.n_nodes * 2 * sizeof(uint32_t))
    if totals.values and totals.n_outputs == 1:
        fetch(entries_of(tree, totals), n_leaves * entry_size(totals))


cdef inline int walk_tree(
    const Forest* forest, Py_ssize_t t, const BlockMemory* room, Cells cells, Py_ssize_t n_rows,
    int32_t* leaves, Totals totals, WorkMeter* meter,
) except -1 nogil:
    """Take the first `n_rows` of `room.rows` down one tree."""
    cdef const TreeView* tree = forest.trees + t
    cdef const uint32_t* categories = tree.categories if forest.has_categories else NULL
    cdef Descent descent = Descent(
        <uint32_t*>tree.nodes, categories, forest.feature_bits, cells, tree.n_nodes >= LARGE_TREE
    )
    cdef int32_t root = ~0  # without trunks, this is the only exit, and all codes are 0
    cdef const int32_t* exits = room.trunks.exits + t * N_CODES if room.trunks else &root
    cdef const uint8_t* codes = room.codes + (t * room.block_rows if room.trunks else 0)
    cdef LaneWalks* walks = room.walks
    cdef Py_ssize_t i, row, n, start = 0
    if not HAS_WIDE_VECTORS:
        for row in range(n_rows):
            leaves[row] = exits[codes[row]]
        return 0
    if 2 * N_CODES < tree.n_nodes <= NODES_PER_ROW * n_rows:
        fetch_tree(tree, totals)
    while start < n_rows:
        n = min(n_rows - start, MOST_WALKS - walks.n)
        if tree.n_nodes >= HUGE_TREE and 1 < cells.row_step <= SHORT_ROW:
            for row in room.rows[start : start + n]:
                fetch(cells.values + row * cells.row_step, cells.row_step * sizeof(float))
        start_walks(walks, room.rows + start, n, codes, exits)
        start += n
        while walks.n > (MOST_WALKS // 2 if start < n_rows else 0):
            count_work(meter, 2 * walks.n)
            make_round(&descent, walks)
        if totals.values:
            add_leaves(tree, Arrivals(&walks.leaves[0], &walks.arrived[0], walks.n_arrived), totals)
        else:
            for i in range(walks.n_arrived):
                leaves[walks.arrived[i]] = walks.leaves[i]
        count_work(meter, walks.n_arrived * totals.n_outputs)
    return 0


cdef inline int walk_many_rows(
    const Forest* forest, const Source* source, Py_ssize_t n_rows, const BlockMemory* room,
    int32_t* leaves, Totals totals, WorkMeter* meter,
) except -1 nogil:
    """Add to the totals; or if there are none, fill `leaves`, tree by tree.

    Without wide vectors, rows stop at the exits of the trunks.
    """
    cdef Py_ssize_t row, t, n, next_look, start = 0
    cdef int32_t* own = NULL
    cdef Cells cells
    while start < n_rows:
        n = cells.n_rows = min(room.block_rows, n_rows - start)
        load_cells(source, start, forest.n_features, room.spare_cells, &cells)
        count_work(meter, n * forest.n_features // 8)
        if room.trunks:
            pass_trunks(room, forest.n_trees, &cells, meter)
        for row in range(n):
            room.rows[row] = row
        next_look = forest.n_trees // 2 + 1 if totals.only_largest else forest.n_trees
        for t in range(forest.n_trees):
            if t == next_look and (forest.n_trees - t) * CLASSES_PER_TREE_LEFT >= totals.width:
                n = keep_undecided(room.rows, n, forest.n_trees - t, totals)
                next_look += TREES_PER_LOOK + totals.width // CLASSES_PER_TREE
            if leaves:
                own = leaves + t * n_rows + start
            walk_tree(forest, t, room, cells, n, own, totals, meter)
        if totals.values:
            totals.values += cells.n_rows * totals.width
        start += cells.n_rows
    return 0
