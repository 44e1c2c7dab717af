"""Collect cuts with their estimates (see criterion/estimates.pxd), and score the best exactly."""
from libc.stdint cimport int32_t

from ..base.lanes cimport (
    INT_LANES, PADDING, count_bits, greater_bits, int_lane_numbers, int_largest, int_load, int_max,
    int_pack, int_splat, int_store, ivec, minus_one_if_less, specialised,
)
from ..criterion.counts cimport Counts, Form
from ..criterion.estimates cimport ROUNDING, Sides, Totals, estimate_of, gain_from_counts
from .cuts cimport Best, first_id_of, offer


cdef enum:
    # The further cache lines keep the arrays in different cache sets.
    MAX_LISTED = (1 << 15) + 9 * 16


cdef struct Shortlist:
    int32_t n
    int32_t tops[PADDING]  # the highest estimate in each lane
    int32_t estimates[MAX_LISTED]
    int32_t priorities[MAX_LISTED]
    int32_t last_keys[MAX_LISTED]
    int32_t weights[MAX_LISTED]  # these three are the cuts' `Sides`
    int32_t lefts[MAX_LISTED]
    int32_t rights[MAX_LISTED]
    int32_t squares[MAX_LISTED]  # of many classes' weights, in the bin before the cut
    int32_t finalists[MAX_LISTED]


cdef inline void start_shortlist(Shortlist* cuts) noexcept nogil:
    cuts.n = 0
    int_store(cuts.tops, int_splat(-1))


cdef inline int32_t bar_of(const Shortlist* cuts) noexcept nogil:
    """Return the estimate that a cut needs, to have a chance against the best so far."""
    return max(int_largest(int_load(cuts.tops)) - ROUNDING, 0)


cdef inline ivec minus_one_if_small(
    ivec left_at_most, ivec left_at_least, int32_t total, int32_t least
) noexcept nogil:
    """Tell where one side or the other has less than `least` of a total."""
    return (
        minus_one_if_less(left_at_most, int_splat(least))
        | minus_one_if_less(int_splat(total - least), left_at_least)
    )


cdef inline specialised list_cuts(
    Shortlist* cuts, size_t at, const Totals* totals, Form form, Sides sides, ivec is_illegal,
    ivec* tops,
) noexcept nogil:
    """Write a vector of cuts, but for their priorities and keys."""
    is_illegal |= (
        minus_one_if_less(sides.weight, totals.least_weight)
        | minus_one_if_less(totals.most_weight, sides.weight)
    )
    int_store(cuts.estimates + at, estimate_of(totals, sides, form, 1) | is_illegal)
    int_store(cuts.weights + at, sides.weight)
    int_store(cuts.lefts + at, sides.left)
    int_store(cuts.rights + at, sides.right)
    tops[0] = int_max(tops[0], estimate_of(totals, sides, form, -1) | is_illegal)


cdef inline specialised read_sides(const Shortlist* cuts, size_t at, Sides* sides) noexcept nogil:
    sides.weight = int_load(cuts.weights + at)
    sides.left = int_load(cuts.lefts + at)
    sides.right = int_load(cuts.rights + at)


cdef inline size_t find_finalists(Shortlist* cuts, size_t at) noexcept nogil:
    """List the cuts from `at` on that reach the bar, and return their number."""
    cdef ivec below_bar = int_splat(bar_of(cuts) - 1)
    cdef size_t n = 0, stop = cuts.n
    cdef unsigned int reach
    while at < stop:
        reach = greater_bits(int_load(cuts.estimates + at), below_bar)
        int_store(cuts.finalists + n, int_pack(int_lane_numbers() + int_splat(at), reach))
        n += count_bits(reach)
        at += INT_LANES
    return n


cdef inline specialised score_finalists(
    Shortlist* cuts, const Counts* counts, Form form, size_t start, Best* best
) noexcept nogil:
    """Offer the cuts from `start` on that may be the best, and take them all off the list."""
    cdef size_t i, at
    cdef size_t n = find_finalists(cuts, start)
    for i in range(n):
        at = cuts.finalists[i]
        offer(
            best, first_id_of(cuts.priorities[at]) + cuts.last_keys[at],
            gain_from_counts(counts, form, cuts.weights[at], cuts.lefts[at], cuts.rights[at]),
        )
    cuts.n = start
