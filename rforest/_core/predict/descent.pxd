"""Step many rows down one tree of narrow nodes, a row in each lane.

A *round* takes every row that is on its way some steps further, and retires those that were at a
leaf. No row waits for another, so their cache misses overlap, and nothing branches. Each part of a
step is a loop of its own, since a processor overlaps more turns of a short loop.
"""
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint8_t, uint32_t

from ..base.floats cimport INFINITE_FLOAT_KEY
from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, int_gather, int_if_greater, int_load, int_pack, int_splat,
    int_store, ivec, minus_one_if_equal, minus_one_if_less, n_int_vectors, prefetch, sign_bits,
    specialised,
)
from ..base.runtime cimport expect
from ..tree.nodes cimport KIND_BITS, infinite_key
from .cells cimport Cells, levels_of, signed_keys, sizes_of
from .levels cimport decide_levels
from .lookups cimport coded_gather, gather_pairs, lanes_within


cdef enum:
    # With four lanes, rounds took twice as long as interleaved walks (see few_rows.pxd).
    HAS_WIDE_VECTORS = INT_LANES >= 8
    STEPS_PER_ROUND = 2  # one was 10% slower, and three were no faster
    MOST_WALKS = 384
    ROOM = MOST_WALKS + PADDING


cdef struct Descent:
    const uint32_t* nodes
    const uint32_t* categories  # NULL if no split has any
    int feature_bits
    Cells cells
    bint is_large  # whether its nodes are fetched a step ahead


cdef struct LaneWalks:
    # The rows that are on their way, and the nodes that they have reached.
    int32_t rows[ROOM]
    int32_t nodes[ROOM]
    # Within a step: those nodes' words, and where the cells are that they test.
    int32_t operands[ROOM]
    int32_t links[ROOM]
    int32_t places[ROOM]
    # The rows that have arrived, and their leaves.
    int32_t arrived[ROOM]
    int32_t leaves[ROOM]
    # These come last, which keeps the arrays aligned.
    Py_ssize_t n
    Py_ssize_t n_arrived


cdef struct Counts:
    Py_ssize_t going
    Py_ssize_t arrived


cdef inline Counts append(
    LaneWalks* walks, Counts counts, ivec rows, ivec nodes, unsigned int going, ivec leaves,
    unsigned int done,
) noexcept nogil:
    """List the lanes that are `going` with their nodes, and those `done` with their leaves."""
    cdef ivec going_rows = int_pack(rows, going), done_rows = int_pack(rows, done)
    nodes, leaves = int_pack(nodes, going), int_pack(leaves, done)
    int_store(walks.rows + counts.going, going_rows)
    int_store(walks.nodes + counts.going, nodes)
    int_store(walks.arrived + counts.arrived, done_rows)
    int_store(walks.leaves + counts.arrived, leaves)
    return Counts(counts.going + count_bits(going), counts.arrived + count_bits(done))


cdef inline void start_walks(
    LaneWalks* walks, const int32_t* rows, Py_ssize_t n_rows, const uint8_t* codes,
    const int32_t* exits,
) noexcept nogil:
    """Add rows at their exits from a trunk (see rowsets.pxd), and begin a new list of arrivals."""
    cdef Counts counts = Counts(walks.n, 0)
    cdef Py_ssize_t i
    cdef unsigned int within, going
    cdef ivec found, numbers
    expect(walks.n + n_rows <= MOST_WALKS, "too many rows are on their way")
    for i in range(n_int_vectors(n_rows)):
        numbers = int_load(rows + i * INT_LANES)
        found = coded_gather(exits, codes, rows + i * INT_LANES)
        going, within = sign_bits(found), lanes_within(n_rows - i * INT_LANES)
        counts = append(walks, counts, numbers, ~found, going & within, found, ~going & within)
    walks.n, walks.n_arrived = counts.going, counts.arrived


cdef inline void read_nodes(const Descent* descent, LaneWalks* walks) noexcept nogil:
    """Move each walk to its node's left child, and keep what `compare` needs of the node."""
    cdef int shift = KIND_BITS + descent.feature_bits + 1
    cdef ivec offset_mask = int_splat(INT32_MAX >> (shift - 1))
    cdef ivec feature_mask = int_splat((1 << descent.feature_bits) - 1)
    cdef ivec row_step = int_splat(descent.cells.row_step)
    cdef ivec column_step = int_splat(descent.cells.column_step)
    cdef const uint32_t* tree = descent.nodes
    cdef ivec operands, links, features
    cdef Py_ssize_t i, at
    # Lanes past the last walk read the root and the first row.
    int_store(walks.nodes + walks.n, int_splat(0))
    int_store(walks.rows + walks.n, int_splat(0))
    for i in range(n_int_vectors(walks.n)):
        at = i * INT_LANES
        gather_pairs(tree, 2, walks.nodes + at, &operands, &links)
        features = links >> KIND_BITS & feature_mask
        int_store(walks.nodes + at, int_load(walks.nodes + at) + (links >> shift & offset_mask))
        int_store(walks.operands + at, operands)
        int_store(walks.links + at, links)
        int_store(walks.places + at, int_load(walks.rows + at) * row_step + features * column_step)


cdef inline specialised compare(
    const Descent* descent, LaneWalks* walks, bint has_missing, bint has_categories
) noexcept nogil:
    """Move the walks that go right from the left child to its sibling."""
    cdef int shift = KIND_BITS + descent.feature_bits + 1
    cdef const float* values = descent.cells.values
    cdef const uint32_t* tree = descent.nodes
    cdef bint is_large = descent.is_large
    cdef Py_ssize_t i, at, lane
    cdef ivec cells, operands, links, right
    for i in range(n_int_vectors(walks.n)):
        at = i * INT_LANES
        for lane in range(INT_LANES if is_large else 0):
            prefetch(tree + 2 * <size_t><uint32_t>walks.nodes[at + lane])
        cells = int_gather(values, sizeof(float), walks.places + at)
        operands, links = int_load(walks.operands + at), int_load(walks.links + at)
        right = minus_one_if_less(operands ^ int_splat(INT32_MIN), signed_keys(cells))
        if has_missing:
            right = int_if_greater(
                sizes_of(cells), int_splat(INFINITE_FLOAT_KEY),
                -(links >> (shift - 1) & int_splat(1)), right,
            )
        if has_categories:
            decide_levels(operands, links, levels_of(cells), shift, descent.categories, &right)
        int_store(walks.nodes + at, int_load(walks.nodes + at) - right)


cdef inline void retire(LaneWalks* walks) noexcept nogil:
    """Move the walks whose last node was a leaf to those that have arrived."""
    cdef ivec rows, nodes, leaves, first_leaf = int_splat(<int32_t>infinite_key(<uint32_t*>NULL))
    cdef Py_ssize_t i, at, n = walks.n
    cdef unsigned int within, done
    cdef Counts counts = Counts(0, walks.n_arrived)
    for i in range(n_int_vectors(n)):
        at = i * INT_LANES
        rows, nodes = int_load(walks.rows + at), int_load(walks.nodes + at)
        leaves = int_load(walks.operands + at) - first_leaf
        done = sign_bits(minus_one_if_equal(int_load(walks.links + at), int_splat(0)))
        within = lanes_within(n - at)
        counts = append(walks, counts, rows, nodes, ~done & within, leaves, done & within)
    walks.n, walks.n_arrived = counts.going, counts.arrived


cdef inline void make_round(const Descent* descent, LaneWalks* walks) noexcept nogil:
    cdef int _step
    for _step in range(STEPS_PER_ROUND):
        read_nodes(descent, walks)
        if descent.categories:
            compare(descent, walks, True, True)
        elif descent.cells.has_missing:
            compare(descent, walks, True, False)
        else:
            compare(descent, walks, False, False)
    retire(walks)
