"""Shapley values for which an unknown column sends a row down both sides, as training rows went.

Let each player be known with probability t. A Shapley value is the integral over t in [0, 1] of the
expected prediction's derivative by that player's own probability (Owen, 1972). The integrand is a
polynomial, so a few Gauss-Legendre *points* are exact. A *curve* has a number per point and row.

With players known at random, a row walks down at random. Take a split whose left side has the
*share* p of its weight, and let z be the product of the shares taken at the player's splits above.

- If the row has not strayed, the player is `known` with probability t / (t + (1 - t) z).
- The row's `pull` is 1 - p if it would go left, -p if right, and 0 if it has strayed.
- It goes left with probability p + pull * known.

One walk of the tree takes the `probability` of reaching each split down, and each subtree's
expected value up. A split gives its player the integral of

    probability * (left value - right value) * pull * (the derivative of `known`).
"""
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint64_t

from ..base.runtime cimport WorkMeter, count_work, scratch
from .curves cimport (
    Curves, Fork, add_interaction, find_integrand, integrate, mix_sides, pass_probability_down,
    set_fork,
)
from .path cimport (
    Followers, Path, PathSplit, SideRows, divide_rows, extend_path, follow_side, rejoin_sides,
)
from .rows cimport Attributions, total_of
from .trees cimport Game, Term, is_leaf, leaf_number, read_terms


cdef struct Frame:
    # The split at one depth.
    PathSplit split
    SideRows sides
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
    Attributions totals
    Curves curves
    WorkMeter meter

    Frame* frames
    double* shares_taken  # per slot, and 1 beyond the last
    Term* terms  # a stack, for the sides that are done
    Term** partners  # per entry: its term on the second side, if any

    double* unused_curves  # a chain, through their first words
    Py_ssize_t curve_size
    PyObject* memory


cdef inline void enter(Walk* walk, Frame* frame, Py_ssize_t node) noexcept nogil:
    cdef PathSplit split = extend_path(&walk.path, &walk.game, node)
    cdef int left_ends = is_leaf(&walk.game, split.left)
    cdef double cover = walk.covers[node]
    frame.split = split
    frame.first_side = left_ends
    frame.n_subtrees = 2 - left_ends - is_leaf(&walk.game, split.left + 1)
    frame.n_entered = 0
    frame.z = walk.shares_taken[split.slot]
    divide_rows(&walk.rows, &walk.game, node, split.slot, &frame.sides)
    set_fork(
        &walk.curves, &frame.fork, walk.covers[split.left + left_ends] / cover if cover else 0.5,
        frame.z, frame.sides.rows[left_ends], frame.sides.rows[1 - left_ends],
    )


cdef inline Py_ssize_t descend(Walk* walk, Frame* frame, Term* end) noexcept nogil:
    """Take the next side that is a split, and return its node."""
    cdef int turn = frame.n_entered, side = frame.first_side ^ turn
    frame.n_entered += 1
    frame.terms[turn] = end
    walk.shares_taken[frame.split.slot] = frame.z * frame.fork.shares[turn]
    follow_side(&walk.rows, frame.split.slot, &frame.sides, side)
    pass_probability_down(&walk.curves, &frame.fork, turn, frame[1].fork.probability)
    return frame.split.left + side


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
    const Walk* walk, const Frame* frame, const Term* first, const Term* second
) noexcept nogil:
    """Pair a split's player with each one above it, on which only the `probability` depends."""
    cdef const Curves* curves = &walk.curves
    cdef int32_t slot
    find_integrand(curves, &frame.fork, first, second)
    integrate(curves, 1, 0, curves.if_strayed)
    for slot in range(frame.split.n_slots_above):
        integrate(curves, walk.shares_taken[slot], 1, curves.if_followed)
        add_interaction(
            curves, walk.rows.strays[slot],
            total_of(&walk.totals, 1 + walk.path.players[slot], frame.split.player, first.entry),
        )


cdef inline int mix_terms(
    Walk* walk, const Frame* frame, Term* first, const Term* second
) except -1 nogil:
    """Make an entry's term on the first side that of the whole split."""
    cdef double* mixed = first.curve if first.curve else second.curve
    if not mixed:
        mixed = take_curve(walk)
    if walk.totals.plane_stride:
        add_interactions(walk, frame, first, second)
    mix_sides(
        &walk.curves, &frame.fork, first[0], second[0], mixed,
        total_of(&walk.totals, 0, frame.split.player, first.entry),
    )
    if first.curve and second.curve:
        release_curve(walk, second.curve)
    first.curve = mixed
    return 0


cdef inline Term* mix_classes(Walk* walk, const Frame* frame, Term* end) except NULL nogil:
    """Pair the two sides' terms by class. A split costs only the classes that are below it."""
    cdef Term* first = frame.terms[0]
    cdef Term* second = frame.terms[1]
    cdef Py_ssize_t i, n_first = second - first, n_second = end - second
    cdef Term lone, absent = Term(0, 0, NULL)
    cdef Term** partner
    for i in range(n_second):
        walk.partners[second[i].entry] = second + i
    for i in range(n_first):
        partner = walk.partners + first[i].entry
        mix_terms(walk, frame, first + i, partner[0] if partner[0] else &absent)
        partner[0] = NULL
    end = second
    for i in range(n_second):
        lone = second[i]
        if walk.partners[lone.entry]:
            walk.partners[lone.entry] = NULL
            end[0] = Term(lone.entry, 0, NULL)
            mix_terms(walk, frame, end, &lone)
            end += 1
    return end


cdef inline Term* leave(Walk* walk, Frame* frame, Term* end) except NULL nogil:
    """Replace the two sides' terms with the split's, and return the stack's new end."""
    cdef Py_ssize_t i, leaf
    cdef int turn
    walk.shares_taken[frame.split.slot] = frame.z
    rejoin_sides(&walk.rows, frame.split.slot, &frame.sides)
    walk.path.n_slots = frame.split.n_slots_above
    for turn in range(frame.n_subtrees, 2):
        leaf = leaf_number(&walk.game, frame.split.left + (frame.first_side ^ turn))
        frame.terms[turn] = end
        end += read_terms(&walk.game, leaf, end)
    count_work(&walk.meter, (end - frame.terms[0] + 1) * walk.curves.n_points)
    if walk.game.has_many_classes:
        return mix_classes(walk, frame, end)
    for i in range(walk.game.n_outputs):
        mix_terms(walk, frame, frame.terms[0] + i, frame.terms[1] + i)
    return frame.terms[1]


cdef inline int explain_block(Walk* walk) except -1 nogil:
    """Add a tree's Shapley values for the block in `walk.rows`. Its root must be a split."""
    cdef Frame* frame = walk.frames
    cdef Term* end = walk.terms
    cdef Py_ssize_t i, node = 0
    while True:
        enter(walk, frame, node)
        while frame.n_entered == frame.n_subtrees:
            end = leave(walk, frame, end)
            if frame == walk.frames:
                for i in range(end - walk.terms):
                    release_curve(walk, walk.terms[i].curve)
                return 0
            frame -= 1
        node = descend(walk, frame, end)
        frame += 1
