"""The terms of a causal tree: each row's influence on its node's effect, split as any numbers are.

The effect is the slope of the outcome y on the treatment w. A row's influence is
(w - mean w) (y - mean y - effect (w - mean w)), times its weight, which is linear in its targets.
Those are the `Moment`s of _forest/moments.py. To the builder, every row weighs 1.

A node's two *arms* are its rows above its mean treatment, and the others. Each child needs some of
both, so only the rows of the upper arm are counted: the others follow from a side's weight.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ..base.runtime cimport scratch
from .node cimport Node, count_term


cdef enum:
    WEIGHT
    Y
    W
    YW
    WW
    N_MOMENTS


cdef struct EffectScratch:
    double* influences
    int32_t* is_upper


cdef inline int allocate_effect_scratch(EffectScratch* work, list memory, Py_ssize_t n) except -1:
    work.influences = <double*>scratch(memory, n, sizeof(double))
    work.is_upper = <int32_t*>scratch(memory, n, sizeof(int32_t))
    return 0


cdef inline const double* moments_at(const Node* node, Py_ssize_t i) noexcept nogil:
    return node.targets.numbers + <Py_ssize_t>node.rows.ids[i] * N_MOMENTS


cdef inline Py_ssize_t fewest_in_child(Py_ssize_t n_in_arm, Py_ssize_t least_rows) noexcept nogil:
    """Noise favours cuts near the ends, which make trees deep. But a fixed share of the node would
    keep a small group from being split off, however many rows it has.
    """
    return max(least_rows, <Py_ssize_t>(sqrt(n_in_arm) / 2))


cdef inline bint find_influences(
    Node* node, EffectScratch* work, Py_ssize_t least_rows
) noexcept nogil:
    """Return False unless each child can have so many rows of each arm."""
    cdef double weight = 0, y = 0, w = 0, yw = 0, ww = 0
    cdef Py_ssize_t i, n_upper = 0, n = node.rows.n
    cdef const double* row
    for i in range(n):
        row = moments_at(node, i)
        weight += row[<int>WEIGHT]
        y += row[<int>Y]
        w += row[<int>W]
        yw += row[<int>YW]
        ww += row[<int>WW]
    cdef double mean_y = y / weight, mean_w = w / weight, spread = ww - mean_w * w
    if not spread > 1e-12 * ww:  # the treatment is constant, but for rounding
        return False
    cdef double effect = (yw - mean_w * y) / spread, intercept = mean_y - effect * mean_w
    for i in range(n):
        row = moments_at(node, i)
        work.influences[i] = (
            row[<int>YW] - intercept * row[<int>W] - effect * row[<int>WW]
            - mean_w * (row[<int>Y] - intercept * row[<int>WEIGHT] - effect * row[<int>W])
        )
        work.is_upper[i] = row[<int>W] > mean_w * row[<int>WEIGHT]
        n_upper += work.is_upper[i]
    node.n_uncounted = n - n_upper
    node.limits.min_rows = fewest_in_child(n_upper, least_rows)
    node.limits.min_uncounted = fewest_in_child(node.n_uncounted, least_rows)
    return min(n_upper, node.n_uncounted) >= 2 * least_rows


cdef inline void count_upper_arm(Node* node, const EffectScratch* work) noexcept nogil:
    """Take the rows of the lower arm out of the count, in terms that have been written."""
    cdef int64_t* words = node.terms.values + node.layout.count.word
    cdef int64_t one_row = count_term(&node.layout)
    cdef Py_ssize_t i, width = node.terms.width
    for i in range(node.rows.n):
        words[i * width] -= one_row * (1 - work.is_upper[i])
    node.total_words[node.layout.count.word] -= one_row * node.n_uncounted
