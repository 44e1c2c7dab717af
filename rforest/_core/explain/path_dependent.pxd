"""Shapley values for which an unknown column sends a row down both sides, as training rows went.

Let each player be known with probability t. A Shapley value is the integral over t in [0, 1] of the
expected prediction's derivative by that player's own probability (Owen, 1972). The integrand is a
polynomial, so a few Gauss-Legendre *points* are exact. A *curve* has a number per point and row.

With players known at random, a row walks down at random. Take a split whose left side has the
*share* p of its weight, and let z be the product of the shares taken at the player's splits above.

- If the row has not strayed, the player is `known` with probability t / (t + (1 - t) z).
- The row's `pull` is 1 - p if it would go left, -p if right, and 0 if it has strayed.
- It goes left with probability p + pull * known.

One walk of the tree takes the `chance` of reaching each split down, and each subtree's expected
value up. A split gives its player the integral of

    chance * (left value - right value) * pull * (the derivative of `known`).
"""
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint64_t

from ..base.runtime cimport WorkMeter, count_work, scratch
from .curves cimport (
    Curves, Fork, add_interaction, find_integrand, integrate, mix_sides, pass_chance_down, set_fork,
)
from .path cimport (
    Followers, Path, Sides, Split, divide_rows, extend_path, follow_side, rejoin_sides,
)
from .rows cimport Totals, total_of
from .trees cimport Game, Term, is_leaf, leaf_number, read_terms


cdef struct Level:
    # The split at one depth.
    Split split
    Sides sides
    Fork fork
    double z
    int first_side  # a split, if either side is one
    int n_subtrees  # the sides that are splits
    int n_entered
    Term* terms[2]  # where those of the first and the second side start


cdef struct Walk:
    Game game
    const double* covers  # each node's weight
    Path path
    Followers rows
    Totals totals
    Curves curves
    WorkMeter meter

    Level* levels
    double* shares_taken  # per slot, and 1 beyond the last
    Term* terms  # a stack, for the sides that are done
    Term** partners  # per entry: its term on the second side, if any

    double* unused_curves  # a chain, through their first words
    Py_ssize_t curve_size
    PyObject* memory


cdef inline void enter(Walk* walk, Level* level, Py_ssize_t node) noexcept nogil:
    cdef Split split = extend_path(&walk.path, &walk.game, node)
    cdef int left_ends = is_leaf(&walk.game, split.left)
    cdef double cover = walk.covers[node]
    level.split = split
    level.first_side = left_ends
    level.n_subtrees = 2 - left_ends - is_leaf(&walk.game, split.left + 1)
    level.n_entered = 0
    level.z = walk.shares_taken[split.slot]
    divide_rows(&walk.rows, &walk.game, node, split.slot, &level.sides)
    set_fork(
        &walk.curves, &level.fork, walk.covers[split.left + left_ends] / cover if cover else 0.5,
        level.z, level.sides.rows[left_ends], level.sides.rows[1 - left_ends],
    )


cdef inline Py_ssize_t descend(Walk* walk, Level* level, Term* top) noexcept nogil:
    """Take the next side that is a split, and return its node."""
    cdef int turn = level.n_entered, side = level.first_side ^ turn
    level.n_entered += 1
    level.terms[turn] = top
    walk.shares_taken[level.split.slot] = level.z * level.fork.shares[turn]
    follow_side(&walk.rows, level.split.slot, &level.sides, side)
    pass_chance_down(&walk.curves, &level.fork, turn, level[1].fork.chance)
    return level.split.left + side


cdef inline void release_curve(Walk* walk, double* curve) noexcept nogil:
    (<double**>curve)[0] = walk.unused_curves
    walk.unused_curves = curve


cdef inline double* take_curve(Walk* walk) except NULL nogil:
    cdef double* curve = walk.unused_curves
    if curve:
        walk.unused_curves = (<double**>curve)[0]
        return curve
    with gil:
        return <double*>scratch(<list>walk.memory, walk.curve_size, sizeof(double))


cdef inline void add_interactions(
    const Walk* walk, const Level* level, const Term* first, const Term* second
) noexcept nogil:
    """Pair a split's player with each one above it, on which only the `chance` depends."""
    cdef const Curves* curves = &walk.curves
    cdef int32_t slot
    find_integrand(curves, &level.fork, first, second)
    integrate(curves, 1, 0, curves.if_strayed)
    for slot in range(level.split.n_slots_above):
        integrate(curves, walk.shares_taken[slot], 1, curves.if_followed)
        add_interaction(
            curves, walk.rows.strays[slot],
            total_of(&walk.totals, 1 + walk.path.players[slot], level.split.player, first.entry),
        )


cdef inline int mix_terms(
    Walk* walk, const Level* level, Term* first, const Term* second
) except -1 nogil:
    """Make an entry's term on the first side that of the whole split."""
    cdef double* mixed = first.curve if first.curve else second.curve
    if not mixed:
        mixed = take_curve(walk)
    if walk.totals.plane_stride:
        add_interactions(walk, level, first, second)
    mix_sides(
        &walk.curves, &level.fork, first[0], second[0], mixed,
        total_of(&walk.totals, 0, level.split.player, first.entry),
    )
    if first.curve and second.curve:
        release_curve(walk, second.curve)
    first.curve = mixed
    return 0


cdef inline Term* mix_classes(Walk* walk, const Level* level, Term* top) except NULL nogil:
    """Pair the two sides' terms by class. A split costs only the classes that are below it."""
    cdef Term* first = level.terms[0]
    cdef Term* second = level.terms[1]
    cdef Py_ssize_t i, n_first = second - first, n_second = top - second
    cdef Term lone, absent = Term(0, 0, NULL)
    cdef Term** partner
    for i in range(n_second):
        walk.partners[second[i].entry] = second + i
    for i in range(n_first):
        partner = walk.partners + first[i].entry
        mix_terms(walk, level, first + i, partner[0] if partner[0] else &absent)
        partner[0] = NULL
    top = second
    for i in range(n_second):
        lone = second[i]
        if walk.partners[lone.entry]:
            walk.partners[lone.entry] = NULL
            top[0] = Term(lone.entry, 0, NULL)
            mix_terms(walk, level, top, &lone)
            top += 1
    return top


cdef inline Term* leave(Walk* walk, Level* level, Term* top) except NULL nogil:
    """Replace the two sides' terms with the split's, and return the new top of the stack."""
    cdef Py_ssize_t i, leaf
    cdef int turn
    walk.shares_taken[level.split.slot] = level.z
    rejoin_sides(&walk.rows, level.split.slot, &level.sides)
    walk.path.n_slots = level.split.n_slots_above
    for turn in range(level.n_subtrees, 2):
        leaf = leaf_number(&walk.game, level.split.left + (level.first_side ^ turn))
        level.terms[turn] = top
        top += read_terms(&walk.game, leaf, top)
    count_work(&walk.meter, (top - level.terms[0] + 1) * walk.curves.n_points)
    if walk.game.has_many_classes:
        return mix_classes(walk, level, top)
    for i in range(walk.game.n_outputs):
        mix_terms(walk, level, level.terms[0] + i, level.terms[1] + i)
    return level.terms[1]


cdef inline int explain_block(Walk* walk) except -1 nogil:
    """Add a tree's Shapley values for the block in `walk.rows`. Its root must be a split."""
    cdef Level* level = walk.levels
    cdef Term* top = walk.terms
    cdef Py_ssize_t i, node = 0
    while True:
        enter(walk, level, node)
        while level.n_entered == level.n_subtrees:
            top = leave(walk, level, top)
            if level == walk.levels:
                for i in range(top - walk.terms):
                    release_curve(walk, walk.terms[i].curve)
                return 0
            level -= 1
        node = descend(walk, level, top)
        level += 1
