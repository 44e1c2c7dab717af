"""Step many rows down one tree of narrow nodes, a row in each lane.

A *round* takes every row that is on its way one step further, and drops those that were at a leaf.
No step of a round waits for another, so their cache misses overlap, and nothing branches.
"""
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint32_t

from ..base.floats cimport INFINITE_FLOAT_KEY
from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, greater_bits, int_gather, int_if_greater, int_lane_numbers,
    int_load, int_pack, int_splat, int_store, ivec, minus_one_if_less, n_int_vectors, sign_bits,
    specialised,
)
from ..base.runtime cimport expect
from ..tree.nodes cimport KIND_BITS, infinite_key
from .cells cimport Cells, levels_of, signed_keys, sizes_of
from .levels cimport decide_levels
from .lookups cimport gather_pairs, lanes_within
from .rowsets cimport STRIP


cdef enum:
    # With four lanes, rounds took twice as long as interleaved walks (see few_rows.pxd).
    HAS_WIDE_VECTORS = INT_LANES >= 8
    FEWEST_ROWS = STRIP // 2  # in a round, while more are to come
    ROOM = FEWEST_ROWS + STRIP + PADDING


cdef struct Descent:
    const uint32_t* nodes
    const uint32_t* categories  # NULL if no split has any
    int feature_bits
    Cells cells
    int32_t* leaves  # per row of the block


cdef struct LaneWalks:
    # The rows that are on their way, and the nodes that they have reached.
    int32_t rows[ROOM]
    int32_t nodes[ROOM]
    # Within a round: those nodes' words, and where the cells are that they test.
    int32_t operands[ROOM]
    int32_t links[ROOM]
    int32_t places[ROOM]
    # Within a round: the rows that have arrived, and their leaves.
    int32_t arrived[ROOM]
    int32_t leaves[ROOM]
    Py_ssize_t n


cdef inline void start_walks(
    LaneWalks* walks, const int32_t* exits, int32_t first_row, int32_t n_rows
) noexcept nogil:
    """Add the rows whose exit is the complement of a node."""
    cdef Py_ssize_t i, at, n = walks.n
    cdef unsigned int chosen
    cdef ivec found
    expect(n + n_rows + PADDING <= ROOM, "too many rows are on their way")
    for i in range(n_int_vectors(n_rows)):
        at = i * INT_LANES
        found = int_load(exits + at)
        chosen = sign_bits(found) & lanes_within(n_rows - at)
        int_store(walks.nodes + n, int_pack(~found, chosen))
        int_store(walks.rows + n, int_pack(int_lane_numbers() + int_splat(first_row + at), chosen))
        n += count_bits(chosen)
    walks.n = n


cdef inline void read_nodes(const Descent* descent, LaneWalks* walks) noexcept nogil:
    cdef ivec row_step = int_splat(descent.cells.row_step)
    cdef ivec column_step = int_splat(descent.cells.column_step)
    cdef ivec feature_mask = int_splat((1 << descent.feature_bits) - 1)
    cdef const uint32_t* nodes = descent.nodes
    cdef ivec operands, links, features
    cdef Py_ssize_t i, at
    # Lanes past the last row read the root and the first row.
    int_store(walks.nodes + walks.n, int_splat(0))
    int_store(walks.rows + walks.n, int_splat(0))
    for i in range(n_int_vectors(walks.n)):
        at = i * INT_LANES
        gather_pairs(nodes, 2, walks.nodes + at, &operands, &links)
        features = links >> KIND_BITS & feature_mask
        int_store(walks.operands + at, operands)
        int_store(walks.links + at, links)
        int_store(walks.places + at, int_load(walks.rows + at) * row_step + features * column_step)


cdef inline specialised step(
    const Descent* descent, LaneWalks* walks, bint has_missing, bint has_categories
) noexcept nogil:
    cdef int shift = KIND_BITS + descent.feature_bits + 1
    cdef ivec offset_mask = int_splat(INT32_MAX >> (shift - 1))
    cdef ivec first_leaf = int_splat(<int32_t>infinite_key(descent.nodes))
    cdef const float* values = descent.cells.values
    cdef int32_t* leaves = descent.leaves
    cdef Py_ssize_t i, at, n = walks.n, n_going = 0, n_done = 0
    cdef ivec cells, operands, links, rows, offsets, right, children
    cdef unsigned int going, done
    for i in range(n_int_vectors(n)):
        at = i * INT_LANES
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
        rows, offsets = int_load(walks.rows + at), links >> shift & offset_mask
        going = greater_bits(offsets, int_splat(0)) & lanes_within(n - at)
        done = ~going & lanes_within(n - at)
        children = int_load(walks.nodes + at) + offsets - right
        int_store(walks.nodes + n_going, int_pack(children, going))
        int_store(walks.rows + n_going, int_pack(rows, going))
        int_store(walks.leaves + n_done, int_pack(operands - first_leaf, done))
        int_store(walks.arrived + n_done, int_pack(rows, done))
        n_going += count_bits(going)
        n_done += count_bits(done)
    for i in range(n_done):
        expect(0 <= walks.arrived[i] < descent.cells.n_rows, "a row is not of this block")
        leaves[walks.arrived[i]] = walks.leaves[i]
    walks.n = n_going


cdef inline Py_ssize_t descend(
    const Descent* descent, LaneWalks* walks, Py_ssize_t most
) noexcept nogil:
    """Make rounds until at most that many rows are on their way. Return the number of steps."""
    cdef Py_ssize_t n_steps = 0
    while walks.n > most:
        n_steps += walks.n
        read_nodes(descent, walks)
        if descent.categories:
            step(descent, walks, True, True)
        elif descent.cells.has_missing:
            step(descent, walks, True, False)
        else:
            step(descent, walks, False, False)
    return n_steps
