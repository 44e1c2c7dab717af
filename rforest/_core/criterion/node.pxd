"""The node being split: what each of its rows adds to the sums that criteria work on.

Every set of rows is described by one vector of *sums*:

    weight | a sum per output or class | rows, if counted | a deviation per output, if needed

Weights and targets are scaled by powers of two and rounded to one grid, on which every sum is
exact. So no result depends on the order of addition, on the search strategy, or on the unit or
offset of the data, and `total - left` never cancels.
"""
from libc.stdint cimport int32_t, uint64_t

from ..base.runtime cimport scratch
from ..data.settings cimport Criterion, Targets


cdef enum:
    # Smaller nodes are never searched with bounds, so they need no deviations.
    MIN_BOUNDED_ROWS = 64


cdef struct Node:
    const Targets* targets
    Criterion criterion
    const int32_t* rows
    const int32_t* tags
    Py_ssize_t n_rows
    uint64_t seed

    # The layout of a vector of sums. Widths are even.
    Py_ssize_t n_sums
    Py_ssize_t count_at  # 0 if rows are not counted
    Py_ssize_t deviations_at  # 0 if they follow from the other sums
    Py_ssize_t width  # without deviations
    Py_ssize_t full_width
    double* totals
    bint has_deviations  # they are filled in when a bound first needs them

    # Either each row adds `full_width` terms, or it adds its weight to a slot per output.
    bint has_terms
    double* terms
    bint has_counts
    uint64_t* counts  # two classes and whole weights: w, and w * y in the upper half
    double* weights
    int32_t* slots  # output by output; if rows are counted, that is one more output
    double* ones  # the weights for that
    Py_ssize_t* output_ends  # the slot after each output's last

    # A target y enters the sums as (y - origin) * target_scale, which lies in [0, 1].
    double origin
    double target_scale
    double weight_scale
    double gain_unit  # from a criterion's gain to the tree's decrease of impurity
    double perfect_gain  # no split can gain more

    # What a child must satisfy, in the units of the sums.
    bint is_constrained
    double min_rows
    double min_weight
    double lower
    double upper

    # Scratch.
    double* lows  # per output
    int32_t* slot_of  # per class; all zero between nodes
    int32_t* class_of  # per slot


cdef inline uint64_t feature_seed(const Node* node, int32_t feature) noexcept nogil:
    """Each feature gets a random stream of its own, so that skipping one changes no other."""
    return node.seed ^ <uint64_t>(feature + 1) << 32


cdef inline Py_ssize_t round_up_even(Py_ssize_t n) noexcept nogil:
    return n + (n & 1)


cdef inline Py_ssize_t widest_sums(const Targets* targets) noexcept nogil:
    return round_up_even(2 + max(targets.n_classes, 2 * targets.n_outputs))


cdef inline int allocate_node(
    Node* node, list memory, const Targets* targets, Py_ssize_t n_rows
) except -1:
    cdef Py_ssize_t n_outputs = targets.n_outputs
    cdef bint regression = targets.numbers != NULL
    node.targets = targets
    node.totals = <double*>scratch(memory, 4 * widest_sums(targets), sizeof(double))
    cdef Py_ssize_t n_terms = n_rows * (widest_sums(targets) if regression else 4)
    node.terms = <double*>scratch(memory, n_terms, sizeof(double))
    node.weights = <double*>scratch(memory, n_rows, sizeof(double))
    node.counts = <uint64_t*>node.weights
    node.slots = <int32_t*>scratch(memory, 0 if regression else n_rows * (n_outputs + 1), 4)
    node.ones = <double*>scratch(memory, 0 if regression else n_rows, sizeof(double))
    node.output_ends = <Py_ssize_t*>scratch(memory, n_outputs, sizeof(Py_ssize_t))
    node.lows = <double*>scratch(memory, n_outputs, sizeof(double))
    node.slot_of = <int32_t*>scratch(memory, targets.n_classes, sizeof(int32_t))
    node.class_of = <int32_t*>scratch(memory, targets.n_classes + 1, sizeof(int32_t))
    return 0
