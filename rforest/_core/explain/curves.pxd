"""The arithmetic of path_dependent.pxd, which explains its words.

Rows fill the lanes and never mix, so no result depends on the lanes or on the other rows. A block
is some *groups* of vectors, or one vector alone. A curve is stored by group, point and vector.
"""
from libc.stdint cimport uint64_t

from ..base.lanes cimport LANES, if_shares_bits, load, n_vectors, specialised, splat, store, vec
from .trees cimport Term


cdef enum:
    GROUP = 4  # vectors; two numbers for each of their rows stay in registers


cdef struct Curves:
    Py_ssize_t n_groups  # 0 for one vector alone
    Py_ssize_t n_points
    const double* points
    const double* weights
    const uint64_t* row_bits  # 1 << row
    # Only for interactions.
    double* integrand  # a curve
    double* factors  # per point
    double* if_strayed  # per row
    double* if_followed


cdef struct Fork:
    # How rows pass a split. Its first side plays the part of the left.
    double shares[2]
    double* known  # per point
    double* slopes  # per point: its weight, times the derivative of `known`
    double* pulls  # per row
    double* probability  # a curve


cdef inline Py_ssize_t n_groups(Py_ssize_t n_rows) noexcept nogil:
    return (n_vectors(n_rows) + GROUP - 1) // GROUP


cdef inline Py_ssize_t block_width(const Curves* curves) noexcept nogil:
    return max(curves.n_groups * GROUP, 1)


cdef inline void set_fork(
    const Curves* curves, Fork* fork, double share, double z, uint64_t first, uint64_t second
) noexcept nogil:
    """`first` and `second` are the rows that pull to each side."""
    cdef const uint64_t* row_bits = curves.row_bits
    cdef double* pulls = fork.pulls
    cdef vec t, inverse, pull
    cdef Py_ssize_t v, at
    fork.shares[0], fork.shares[1] = share, 1 - share
    for v in range(n_vectors(curves.n_points)):
        at = v * LANES
        t = load(curves.points + at)
        inverse = splat(1) / (t + (splat(1) - t) * splat(z))
        store(fork.known + at, t * inverse)
        store(fork.slopes + at, load(curves.weights + at) * splat(z) * inverse * inverse)
    for v in range(block_width(curves)):
        at = v * LANES
        pull = if_shares_bits(row_bits + at, second, splat(-share), splat(0))
        store(pulls + at, if_shares_bits(row_bits + at, first, splat(1 - share), pull))


cdef inline specialised pass_group_down(
    const Fork* fork, int side, Py_ssize_t n_points, Py_ssize_t group, int width, double* below
) noexcept nogil:
    cdef vec pulls[GROUP]
    cdef vec known, share = splat(fork.shares[side])
    cdef const double* above = fork.probability
    cdef const double* knowns = fork.known
    cdef Py_ssize_t point, v, at = group * n_points * width * LANES
    for v in range(width):
        pulls[v] = load(fork.pulls + (group * width + v) * LANES) * splat(1 - 2 * side)
    for point in range(n_points):
        known = splat(knowns[point])
        for v in range(width):
            store(below + at, load(above + at) * (share + pulls[v] * known))
            at += LANES


cdef inline void pass_probability_down(
    const Curves* curves, const Fork* fork, int side, double* below
) noexcept nogil:
    cdef Py_ssize_t group
    if not curves.n_groups:
        pass_group_down(fork, side, curves.n_points, 0, 1, below)
    for group in range(curves.n_groups):
        pass_group_down(fork, side, curves.n_points, group, GROUP, below)


cdef inline Term constant(Term term) noexcept nogil:
    return Term(term.entry, term.value, NULL)


cdef inline vec value_of(Term term, Py_ssize_t at) noexcept nogil:
    return load(term.curve + at) if term.curve else splat(term.value)


cdef inline specialised mix_group(
    const Fork* fork, Term first, Term second, double* mixed, double* total, Py_ssize_t n_points,
    Py_ssize_t group, int width,
) noexcept nogil:
    cdef vec[GROUP] pulls, sums
    cdef vec known, slope, base, difference, share = splat(fork.shares[0])
    cdef const double* probability = fork.probability
    cdef const double* knowns = fork.known
    cdef const double* slopes = fork.slopes
    cdef Py_ssize_t point, v, at = group * n_points * width * LANES
    for v in range(width):
        pulls[v] = load(fork.pulls + (group * width + v) * LANES)
        sums[v] = pulls[v] - pulls[v]  # a literal 0 would become a call that clears memory
    for point in range(n_points):
        known = splat(knowns[point])
        slope = splat(slopes[point])
        for v in range(width):
            base = value_of(second, at)
            difference = value_of(first, at) - base
            if first.curve or second.curve:
                store(mixed + at, base + (share + pulls[v] * known) * difference)
            else:  # the same, with the most that does not depend on the row taken together
                store(mixed + at, (base + share * difference) + pulls[v] * (known * difference))
            sums[v] += load(probability + at) * (slope * difference)
            at += LANES
    for v in range(width):
        at = (group * width + v) * LANES
        store(total + at, load(total + at) + sums[v] * pulls[v])


cdef inline specialised mix_groups(
    const Curves* curves, const Fork* fork, Term first, Term second, double* mixed, double* total
) noexcept nogil:
    cdef Py_ssize_t group
    if not curves.n_groups:
        mix_group(fork, first, second, mixed, total, curves.n_points, 0, 1)
    for group in range(curves.n_groups):
        mix_group(fork, first, second, mixed, total, curves.n_points, group, GROUP)


cdef inline void mix_sides(
    const Curves* curves, const Fork* fork, Term first, Term second, double* mixed,
    double* total,
) noexcept nogil:
    """Write a split's expected value, which may replace a side's, and add to its player's total."""
    # Each branch is compiled for the curves that it is known to have.
    if first.curve and second.curve:
        mix_groups(curves, fork, first, second, mixed, total)
    elif first.curve:
        mix_groups(curves, fork, first, constant(second), mixed, total)
    elif second.curve:
        mix_groups(curves, fork, constant(first), second, mixed, total)
    else:
        mix_groups(curves, fork, constant(first), constant(second), mixed, total)


# Interactions. The integrand is stored by point and vector.


cdef inline void find_integrand(
    const Curves* curves, const Fork* fork, const Term* first, const Term* second
) noexcept nogil:
    """Keep what `mix_sides` adds up over the points."""
    cdef Py_ssize_t width = GROUP if curves.n_groups else 1
    cdef Py_ssize_t group, point, v, at = 0
    cdef vec slope
    for group in range(max(curves.n_groups, 1)):
        for point in range(curves.n_points):
            for v in range(width):
                slope = splat(fork.slopes[point]) * load(fork.pulls + (group * width + v) * LANES)
                slope *= value_of(first[0], at) - value_of(second[0], at)
                store(curves.integrand + at, load(fork.probability + at) * slope)
                at += LANES


cdef inline specialised integrate_group(
    const Curves* curves, Py_ssize_t group, int width, double* integrals
) noexcept nogil:
    cdef vec sums[GROUP]
    cdef const double* integrand = curves.integrand + group * curves.n_points * width * LANES
    cdef Py_ssize_t point, v
    for v in range(width):
        sums[v] = load(integrand + v * LANES) * splat(curves.factors[0])
    for point in range(1, curves.n_points):
        for v in range(width):
            sums[v] += load(integrand + (point * width + v) * LANES) * splat(curves.factors[point])
    for v in range(width):
        store(integrals + (group * width + v) * LANES, sums[v])


cdef inline void integrate(
    const Curves* curves, double z, double o, double* integrals
) noexcept nogil:
    """Integrate the integrand times the derivative of log(t o + (1 - t) z)."""
    cdef Py_ssize_t v, group
    cdef vec t
    for v in range(n_vectors(curves.n_points)):
        t = load(curves.points + v * LANES)
        store(curves.factors + v * LANES, splat(o - z) / (t * splat(o) + (splat(1) - t) * splat(z)))
    if not curves.n_groups:
        integrate_group(curves, 0, 1, integrals)
    for group in range(curves.n_groups):
        integrate_group(curves, group, GROUP, integrals)


cdef inline void add_interaction(
    const Curves* curves, uint64_t strays, double* total
) noexcept nogil:
    cdef Py_ssize_t v, at
    cdef vec strayed, followed, chosen
    for v in range(block_width(curves)):
        at = v * LANES
        strayed, followed = load(curves.if_strayed + at), load(curves.if_followed + at)
        chosen = if_shares_bits(curves.row_bits + at, strays, strayed, followed)
        store(total + at, load(total + at) + chosen)
