"""Shapley values for which unknown columns take their values from rows of a background.

Pair a row with a *stand-in* from the background. The pair reaches a leaf unless both stray on one
slot. Say that the stand-in strays on a slots, and the row on b others. The leaf then counts just if
those a players are known and those b are not. With B(p, q) the integral of t^p (1 - t)^q over
[0, 1], each of the first gains B(a - 1, b) of the leaf's value, and each of the others loses
B(a, b - 1).

One walk of the tree serves all the pairs of two blocks, as a set of stand-ins for each row. Only at
the leaves, which few pairs reach, are pairs taken one by one.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.lanes cimport (
    INT_LANES, LANES, bits_of, from_bits, if_shares_bits, int_load, int_splat, int_store, ivec,
    less_bits, load, long_splat, lowest_bit, minus_one_if_equal, n_int_vectors, n_vectors,
    specialised, splat, store, vec,
)
from ..base.runtime cimport WorkMeter, count_work
from .path cimport (
    Followers, Path, Sides, Split, divide_rows, extend_path, follow_side, rejoin_sides,
)
from .rows cimport BLOCK, Totals, total_of
from .trees cimport Game, Term, is_leaf, leaf_number, read_terms


cdef enum:
    # A row's pairs are taken this many at a time, filled up with blanks. Most rows have no more, so
    # the loop's end is seldom mispredicted.
    PAIRS_AT_ONCE = 4
    BLANK = BLOCK  # a stand-in that gives nothing
    MOST_SLOTS_AT_ONCE = 16


cdef struct Arrivals:
    # The pairs that reach the node at one depth.
    uint64_t stand_ins[BLOCK]  # per row
    int32_t row_strays[BLOCK]  # on how many slots
    int32_t stand_in_strays[BLOCK + 1]
    uint64_t rows  # that have any stand-ins
    # Only for a split.
    Split split
    Sides row_sides
    Sides stand_in_sides
    int n_sides_taken


cdef struct PairWalk:
    Game game
    Path path
    Followers rows
    Followers stand_ins
    Totals totals
    WorkMeter meter

    const double* betas  # at B(0, 0), in a symmetric table that has zeros for negative powers
    Py_ssize_t beta_stride
    const uint64_t* row_bits  # 1 << i, and 0 for the blank
    const int32_t* half_bits  # 1 << i, for half a block

    Arrivals* arrivals
    Term* terms
    double* credits  # per slot


cdef inline void count_strays(
    const PairWalk* walk, uint64_t straying, Py_ssize_t n, const int32_t* above, int32_t* below
) noexcept nogil:
    cdef ivec bits, strays
    cdef size_t part, at
    for part in range(n_int_vectors(n)):
        at = part * INT_LANES
        bits = int_load(walk.half_bits + at % 32)
        strays = minus_one_if_equal(int_splat(<uint32_t>(straying >> at // 32 * 32)) & bits, bits)
        int_store(below + at, int_load(above + at) - strays)


cdef inline bint pass_pairs_down(const PairWalk* walk, Arrivals* above, int side) noexcept nogil:
    """Find the pairs that reach a side of a split, and tell whether there are any."""
    cdef Arrivals* below = above + 1
    cdef uint64_t rows = 0, following = above.row_sides.rows[side]
    cdef vec all_of, kept, followers = from_bits(long_splat(above.stand_in_sides.rows[side]))
    cdef Py_ssize_t part, at
    for part in range(n_vectors(walk.rows.n_rows)):
        at = part * LANES
        all_of = load(<const double*>above.stand_ins + at)
        kept = from_bits(bits_of(all_of) & bits_of(followers))
        kept = if_shares_bits(walk.row_bits + at, following, all_of, kept)
        store(<double*>below.stand_ins + at, kept)
        kept = if_shares_bits(below.stand_ins + at, ~0ULL, splat(1), splat(0))
        rows |= <uint64_t>less_bits(splat(0), kept) << at
    below.rows = rows
    count_strays(
        walk, above.row_sides.rows[1 - side], walk.rows.n_rows, above.row_strays, below.row_strays
    )
    count_strays(
        walk, above.stand_in_sides.rows[1 - side], walk.stand_ins.n_rows, above.stand_in_strays,
        below.stand_in_strays,
    )
    return rows != 0


cdef struct Pairs:
    # Some of one row's pairs at a leaf.
    Py_ssize_t row
    uint64_t stand_ins
    const double* betas  # at B(0, b)


cdef inline specialised credit_slots(
    const PairWalk* walk, const Arrivals* leaf, Pairs pairs, Py_ssize_t first_slot, int width
) noexcept nogil:
    cdef vec gains[MOST_SLOTS_AT_ONCE]
    cdef vec gain
    cdef const uint64_t* strays = walk.stand_ins.strays + first_slot
    cdef const double* beta
    cdef double loss = 0
    cdef Py_ssize_t v, at, stand_in, _pair
    for v in range(width):
        gains[v] = splat(0)
    while pairs.stand_ins:
        for _pair in range(PAIRS_AT_ONCE):
            stand_in = lowest_bit(pairs.stand_ins) if pairs.stand_ins else BLANK
            pairs.stand_ins &= pairs.stand_ins - 1
            beta = pairs.betas + leaf.stand_in_strays[stand_in]
            gain = splat((beta - 1)[0])
            loss -= (beta - walk.beta_stride)[0]
            for v in range(width):
                gains[v] = if_shares_bits(
                    strays + v * LANES, walk.row_bits[stand_in], gains[v] + gain, gains[v]
                )
    for v in range(width):
        at = first_slot + v * LANES
        gain = if_shares_bits(walk.rows.strays + at, 1ULL << pairs.row, splat(loss), gains[v])
        store(walk.credits + at, gain)


cdef inline specialised pay_players(
    const PairWalk* walk, const Arrivals* leaf, Pairs pairs, Py_ssize_t n_terms, Py_ssize_t plane,
    double factor,
) noexcept nogil:
    """Add what the pairs give to each player on the path, for each of the leaf's terms."""
    cdef Py_ssize_t i, slot, n_slots = walk.path.n_slots, stride = walk.totals.player_stride
    cdef const int32_t* players = walk.path.players
    cdef const double* credits = walk.credits
    cdef double* totals
    cdef double value
    if n_slots <= MOST_SLOTS_AT_ONCE // 2:
        credit_slots(walk, leaf, pairs, 0, MOST_SLOTS_AT_ONCE // 2 // LANES)
    else:
        for i in range((n_slots - 1) // MOST_SLOTS_AT_ONCE + 1):
            credit_slots(walk, leaf, pairs, i * MOST_SLOTS_AT_ONCE, MOST_SLOTS_AT_ONCE // LANES)
    for i in range(n_terms):
        totals = total_of(&walk.totals, plane, 0, walk.terms[i].entry) + pairs.row
        value = factor * walk.terms[i].value
        for slot in range(n_slots):
            totals[players[slot] * stride] += value * credits[slot]


cdef inline void pay_interactions(
    const PairWalk* walk, const Arrivals* leaf, Pairs pairs, Py_ssize_t n_terms
) noexcept nogil:
    """A player's interactions are the others' values if it is known, less those if it is not."""
    cdef Pairs given
    cdef double sign
    cdef int32_t slot
    for slot in range(walk.path.n_slots):
        given = pairs
        if walk.rows.strays[slot] >> pairs.row & 1:
            given.betas -= walk.beta_stride
            sign = -1
        else:
            given.stand_ins &= walk.stand_ins.strays[slot]
            given.betas -= 1
            sign = 1
        if given.stand_ins:
            pay_players(walk, leaf, given, n_terms, 1 + walk.path.players[slot], sign / 2)


cdef inline int share_leaf(PairWalk* walk, const Arrivals* leaf, Py_ssize_t node) except -1 nogil:
    cdef Py_ssize_t row, n_terms = read_terms(&walk.game, leaf_number(&walk.game, node), walk.terms)
    cdef uint64_t rows = leaf.rows
    cdef Pairs pairs
    if n_terms == 0 or (n_terms == 1 and walk.terms.value == 0):
        return 0
    while rows:
        row = lowest_bit(rows)
        rows &= rows - 1
        pairs = Pairs(row, leaf.stand_ins[row], walk.betas)
        pairs.betas += leaf.row_strays[row] * walk.beta_stride
        pay_players(walk, leaf, pairs, n_terms, 0, 1)
        if walk.totals.plane_stride:
            pay_interactions(walk, leaf, pairs, n_terms)
        count_work(&walk.meter, n_terms * walk.path.n_slots)
    return 0


cdef inline void enter_pairs(PairWalk* walk, Arrivals* level, Py_ssize_t node) noexcept nogil:
    level.split = extend_path(&walk.path, &walk.game, node)
    level.n_sides_taken = 0
    divide_rows(&walk.rows, &walk.game, node, level.split.slot, &level.row_sides)
    divide_rows(&walk.stand_ins, &walk.game, node, level.split.slot, &level.stand_in_sides)


cdef inline int explain_pairs(PairWalk* walk) except -1 nogil:
    """Add a tree's Shapley values for each pair of the two blocks. Its root must be a split."""
    cdef Arrivals* level = walk.arrivals
    cdef int row, side
    for row in range(BLOCK):
        level.stand_ins[row] = (row < walk.rows.n_rows) * (~0ULL >> (BLOCK - walk.stand_ins.n_rows))
    enter_pairs(walk, level, 0)
    while level >= walk.arrivals:
        side = level.n_sides_taken
        level.n_sides_taken += 1
        if side == 2:
            rejoin_sides(&walk.rows, level.split.slot, &level.row_sides)
            rejoin_sides(&walk.stand_ins, level.split.slot, &level.stand_in_sides)
            walk.path.n_slots = level.split.n_slots_above
            count_work(&walk.meter, BLOCK // LANES)
            level -= 1
        elif pass_pairs_down(walk, level, side):
            follow_side(&walk.rows, level.split.slot, &level.row_sides, side)
            follow_side(&walk.stand_ins, level.split.slot, &level.stand_in_sides, side)
            if is_leaf(&walk.game, level.split.left + side):
                share_leaf(walk, level + 1, level.split.left + side)
            else:
                enter_pairs(walk, level + 1, level.split.left + side)
                level += 1
    return 0
