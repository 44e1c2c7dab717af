"""Shapley values for which unknown columns take their values from rows of a background.

Pair a row with a *stand-in* from the background. The pair reaches a leaf unless both stray on one
slot. Say that the stand-in strays on a slots, and the row on b others. The leaf then counts just if
those a players are known and those b are not. With B(p, q) the integral of t^p (1 - t)^q over
[0, 1], each of the first gains B(a - 1, b) of the leaf's value, and each of the others loses
B(a, b - 1).

One walk of the tree serves all the pairs of two blocks, as a set of stand-ins for each row. Only at
the leaves, which few pairs reach, are pairs taken one by one. What they give is added up as
*credits*, with slots in the lanes, and paid to a slot's player when the path gives that slot up.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from ..base.lanes cimport (
    INT_LANES, LANES, bits_of, from_bits, if_shares_bits, int_load, int_splat, int_store, ivec,
    less_bits, load, long_splat, lowest_bit, minus_one_if_equal, n_int_vectors, n_vectors,
    specialised, splat, store, vec,
)
from ..base.runtime cimport WorkMeter, count_work
from .path cimport (
    Followers, Path, PathSplit, SideRows, divide_rows, extend_path, follow_side, rejoin_sides,
)
from .rows cimport BLOCK, Attributions, total_of
from .trees cimport Game, Term, is_leaf, leaf_number, read_terms


cdef enum:
    # A row's pairs are taken this many at a time, filled up with blanks. Most rows have no more, so
    # the loop's end is seldom mispredicted.
    PAIRS_AT_ONCE = 4
    BLANK = BLOCK  # a stand-in that gives nothing
    SLOTS_AT_ONCE = 16  # or half as many, if a path has no more


cdef struct Arrivals:
    # The pairs that reach the node at one depth. Each array is whole vectors.
    uint64_t stand_ins[BLOCK]  # per row
    int32_t row_strays[BLOCK]  # on how many slots
    int32_t stand_in_strays[BLOCK + 16]


cdef struct PairFrame:
    # The split at one depth.
    PathSplit split
    SideRows row_sides
    SideRows stand_in_sides
    SideRows arriving  # the rows that have any pair on each side
    int n_sides_taken
    int64_t n_leaves_before


cdef struct PairWalk:
    Game game
    Path path
    Followers rows
    Followers stand_ins
    Attributions totals
    WorkMeter meter

    const double* betas  # at B(0, 0), in a symmetric table that has zeros for negative powers
    Py_ssize_t beta_stride
    const uint64_t* row_bits  # 1 << i, and 0 for the blank
    const int32_t* half_bits  # 1 << i, for half a block

    PairFrame* frames
    Arrivals* arrivals
    Term* terms  # of the last leaf
    Py_ssize_t n_terms
    double* credits  # by entry, row and slot
    Py_ssize_t credit_stride
    int64_t n_leaves  # that have been reached
    int64_t* last_leaves  # per entry: `n_leaves` when it last had a credit


# Down


cdef inline uint64_t rows_paired_with(
    const Arrivals* arrivals, Py_ssize_t n_rows, uint64_t stand_ins
) noexcept nogil:
    cdef uint64_t rows = 0
    cdef Py_ssize_t v
    cdef vec is_paired
    for v in range(n_vectors(n_rows)):
        is_paired = if_shares_bits(arrivals.stand_ins + v * LANES, stand_ins, splat(1), splat(0))
        rows |= <uint64_t>less_bits(splat(0), is_paired) << v * LANES
    return rows


cdef inline void enter_pairs(
    PairWalk* walk, PairFrame* frame, const Arrivals* arrivals, uint64_t rows, Py_ssize_t node
) noexcept nogil:
    cdef int side
    frame.split = extend_path(&walk.path, &walk.game, node)
    frame.n_sides_taken = 0
    frame.n_leaves_before = walk.n_leaves
    divide_rows(&walk.rows, &walk.game, node, frame.split.slot, &frame.row_sides)
    divide_rows(&walk.stand_ins, &walk.game, node, frame.split.slot, &frame.stand_in_sides)
    for side in range(2):
        frame.arriving.rows[side] = rows & frame.row_sides.rows[side] | rows_paired_with(
            arrivals, walk.rows.n_rows, frame.stand_in_sides.rows[side]
        )


cdef inline void count_strays(
    const PairWalk* walk, uint64_t straying, Py_ssize_t n, const int32_t* above, int32_t* below
) noexcept nogil:
    cdef const int32_t* half_bits = walk.half_bits
    cdef ivec bits, strays
    cdef size_t v, at
    for v in range(n_int_vectors(n)):
        at = v * INT_LANES
        bits = int_load(half_bits + at % 32)
        strays = minus_one_if_equal(int_splat(<uint32_t>(straying >> at // 32 * 32)) & bits, bits)
        int_store(below + at, int_load(above + at) - strays)


cdef inline void pass_pairs_down(
    PairWalk* walk, const PairFrame* frame, int side, Arrivals* above
) noexcept nogil:
    cdef Arrivals* below = above + 1
    cdef const uint64_t* row_bits = walk.row_bits
    cdef uint64_t following = frame.row_sides.rows[side]
    cdef vec before, kept, followers = from_bits(long_splat(frame.stand_in_sides.rows[side]))
    cdef Py_ssize_t v, at
    for v in range(n_vectors(walk.rows.n_rows)):
        at = v * LANES
        before = load(<const double*>above.stand_ins + at)
        kept = from_bits(bits_of(before) & bits_of(followers))
        store(<double*>below.stand_ins + at, if_shares_bits(row_bits + at, following, before, kept))
    count_strays(
        walk, frame.row_sides.rows[1 - side], walk.rows.n_rows, above.row_strays, below.row_strays
    )
    count_strays(
        walk, frame.stand_in_sides.rows[1 - side], walk.stand_ins.n_rows, above.stand_in_strays,
        below.stand_in_strays,
    )
    follow_side(&walk.rows, frame.split.slot, &frame.row_sides, side)
    follow_side(&walk.stand_ins, frame.split.slot, &frame.stand_in_sides, side)


# At a leaf


cdef struct Pairs:
    # Some of one row's pairs.
    Py_ssize_t row
    uint64_t stand_ins
    const double* betas  # at B(0, b)
    double factor


cdef inline specialised credit_slots(
    const PairWalk* walk, const Arrivals* leaf, Pairs pairs, Py_ssize_t first_slot, int width
) noexcept nogil:
    cdef vec gains[SLOTS_AT_ONCE]
    cdef const uint64_t* strays = walk.stand_ins.strays + first_slot
    cdef const double* beta
    cdef double* credits
    cdef double value, loss = 0
    cdef Py_ssize_t i, v, stand_in, _pair
    for v in range(width):
        gains[v] = splat(0)
    while pairs.stand_ins:
        for _pair in range(PAIRS_AT_ONCE):
            stand_in = lowest_bit(pairs.stand_ins) if pairs.stand_ins else BLANK
            pairs.stand_ins &= pairs.stand_ins - 1
            beta = pairs.betas + leaf.stand_in_strays[stand_in]
            loss -= (beta - walk.beta_stride)[0]
            for v in range(width):
                gains[v] = if_shares_bits(
                    strays + v * LANES, walk.row_bits[stand_in], gains[v] + splat((beta - 1)[0]),
                    gains[v],
                )
    strays = walk.rows.strays + first_slot
    for v in range(width):
        gains[v] = if_shares_bits(strays + v * LANES, 1ULL << pairs.row, splat(loss), gains[v])
    for i in range(walk.n_terms):
        credits = walk.credits + (walk.terms[i].entry * BLOCK + pairs.row) * walk.credit_stride
        credits += first_slot
        value = pairs.factor * walk.terms[i].value
        for v in range(width):
            store(credits + v * LANES, load(credits + v * LANES) + gains[v] * splat(value))


cdef inline specialised credit_rows(
    const PairWalk* walk, const Arrivals* leaf, uint64_t rows, int32_t partner
) noexcept nogil:
    """Credit the Shapley values, or unless `partner` is -1, the interactions with that slot.

    Those are half of the values if its player is known, less those if it is not.
    """
    cdef Py_ssize_t i, row, n_slots = walk.path.n_slots
    cdef Pairs pairs
    while rows:
        row = lowest_bit(rows)
        rows &= rows - 1
        pairs = Pairs(row, leaf.stand_ins[row], walk.betas, 1)
        pairs.betas += leaf.row_strays[row] * walk.beta_stride
        if partner >= 0 and walk.rows.strays[partner] >> row & 1:
            pairs.betas -= walk.beta_stride
            pairs.factor = -0.5
        elif partner >= 0:
            pairs.stand_ins &= walk.stand_ins.strays[partner]
            pairs.betas -= 1
            pairs.factor = 0.5
        if n_slots <= SLOTS_AT_ONCE // 2:
            credit_slots(walk, leaf, pairs, 0, SLOTS_AT_ONCE // 2 // LANES)
            continue
        for i in range((n_slots - 1) // SLOTS_AT_ONCE + 1):
            credit_slots(walk, leaf, pairs, i * SLOTS_AT_ONCE, SLOTS_AT_ONCE // LANES)


cdef inline void pay_slot(
    const PairWalk* walk, int32_t slot, uint64_t rows, Py_ssize_t entry, Py_ssize_t plane
) noexcept nogil:
    cdef Py_ssize_t row, stride = walk.credit_stride
    cdef double* credits = walk.credits + entry * BLOCK * stride + slot
    cdef double* totals = total_of(&walk.totals, plane, walk.path.players[slot], entry)
    while rows:
        row = lowest_bit(rows)
        rows &= rows - 1
        totals[row] += credits[row * stride]
        credits[row * stride] = 0


cdef inline int share_leaf(
    PairWalk* walk, const Arrivals* leaf, uint64_t rows, Py_ssize_t node
) except -1 nogil:
    cdef Py_ssize_t i, plane
    cdef int32_t partner, slot
    walk.n_terms = read_terms(&walk.game, leaf_number(&walk.game, node), walk.terms)
    if walk.n_terms == 0 or (walk.n_terms == 1 and walk.terms.value == 0):
        return 0
    if not walk.totals.plane_stride:
        walk.n_leaves += 1
        for i in range(walk.n_terms):
            walk.last_leaves[walk.terms[i].entry] = walk.n_leaves
        credit_rows(walk, leaf, rows, -1)
        return count_work(&walk.meter, BLOCK * walk.n_terms)
    # All planes share the credits, which must therefore be paid at once.
    for partner in range(-1, walk.path.n_slots):
        plane = 1 + walk.path.players[partner] if partner >= 0 else 0
        credit_rows(walk, leaf, rows, partner)
        for i in range(walk.n_terms):
            for slot in range(walk.path.n_slots):
                pay_slot(walk, slot, rows, walk.terms[i].entry, plane)
        count_work(&walk.meter, BLOCK * walk.n_terms)
    return 0


# Up


cdef inline void leave_pairs(PairWalk* walk, const PairFrame* frame) noexcept nogil:
    cdef const PathSplit* split = &frame.split
    cdef Py_ssize_t entry
    rejoin_sides(&walk.rows, split.slot, &frame.row_sides)
    rejoin_sides(&walk.stand_ins, split.slot, &frame.stand_in_sides)
    walk.path.n_slots = split.n_slots_above
    for entry in range(walk.game.n_values if split.slot == split.n_slots_above else 0):
        if walk.last_leaves[entry] > frame.n_leaves_before:
            pay_slot(walk, split.slot, frame.arriving.rows[0] | frame.arriving.rows[1], entry, 0)


cdef inline int explain_pairs(PairWalk* walk) except -1 nogil:
    """Add a tree's Shapley values for each pair of the two blocks. Its root must be a split."""
    cdef Py_ssize_t child, depth = 0
    cdef PairFrame* frame
    cdef uint64_t rows = ~0ULL >> (BLOCK - walk.rows.n_rows)
    cdef uint64_t stand_ins = ~0ULL >> (BLOCK - walk.stand_ins.n_rows)
    cdef int row, side
    for row in range(BLOCK):
        walk.arrivals.stand_ins[row] = stand_ins if row < walk.rows.n_rows else 0
    enter_pairs(walk, walk.frames, walk.arrivals, rows, 0)
    while depth >= 0:
        frame = walk.frames + depth
        side = frame.n_sides_taken
        frame.n_sides_taken += 1
        if side == 2:
            leave_pairs(walk, frame)
            count_work(&walk.meter, BLOCK // LANES)
            depth -= 1
        elif frame.arriving.rows[side]:
            rows, child = frame.arriving.rows[side], frame.split.left + side
            pass_pairs_down(walk, frame, side, walk.arrivals + depth)
            if is_leaf(&walk.game, child):
                share_leaf(walk, walk.arrivals + depth + 1, rows, child)
            else:
                depth += 1
                enter_pairs(walk, frame + 1, walk.arrivals + depth, rows, child)
    return 0
