"""What a tree is grown from, besides the table: its targets and its settings."""
from libc.stdint cimport int8_t, int32_t

from ..base.lanes cimport LANES, largest, load, splat, store, vabs, vec, vmax, vmin


# In the order of `Criterion` in _forest/settings.py.
cdef enum Criterion:
    GINI
    ENTROPY
    MISCLASSIFICATION
    SQUARED_ERROR
    POISSON
    ABSOLUTE_ERROR


# In the order of `Strategy` in _forest/settings.py.
cdef enum Strategy:
    AUTOMATIC
    BATCHES
    BIN_PER_KEY
    BIN_PER_ROW
    BOUNDED_BINS
    SWEEP


cdef enum:
    COUNT_BITS = 16
    MAX_COUNT = 0xFFFF


cdef struct Settings:
    Criterion criterion
    Strategy strategy  # tests force one; it is used wherever it applies
    bint random_cuts
    Py_ssize_t max_features
    Py_ssize_t max_depth
    Py_ssize_t max_leaf_nodes  # 0: grow depth first, without a budget
    Py_ssize_t min_samples_split
    Py_ssize_t min_samples_leaf
    double min_weight_fraction_leaf
    double min_impurity_decrease
    double ccp_alpha
    const int8_t* monotonic  # per column, or NULL
    bint needs_terms  # even where bins would do without


cdef struct Targets:
    Py_ssize_t n_outputs
    # Regression: a row of `n_outputs` numbers per row of the table. Otherwise NULL.
    const double* numbers
    # Classification: classes, numbered through all outputs. Absolute error: ranks of `numbers`.
    const int32_t* labels
    Py_ssize_t n_classes  # over all outputs
    double scale  # a power of two that brings the range of `numbers` near 1

    # These change from tree to tree.
    const double* weights
    double total_weight
    bint whole_weights  # they are counts, so their sums are exact as they stand
    bint negative_weights
    # A *tag* is a row's class above its count. Tags move with the rows, to be read in order.
    bint has_tags


cdef inline void set_weights(Targets* targets, const double* weights, Py_ssize_t n) noexcept nogil:
    cdef vec weight, count, counts = splat(0), least = splat(0), remainders = splat(0)
    cdef double last[LANES]
    cdef double total = 0
    cdef Py_ssize_t row, vector
    for row in range(LANES):
        last[row] = weights[n // LANES * LANES + row] if row < n % LANES else 0
    for vector in range(n // LANES + 1):
        weight = load(weights + vector * LANES if vector < n // LANES else last)
        count = vmin(vmax(weight, splat(0)), splat(MAX_COUNT))
        count = (count + splat(2.0 ** 52)) - splat(2.0 ** 52)  # rounds to a whole number
        counts += count
        least = vmin(least, weight)
        remainders = vmax(remainders, vabs(weight - count))
    targets.weights = weights
    targets.negative_weights = largest(-least) > 0
    targets.whole_weights = largest(remainders) == 0
    store(last, counts)
    for row in range(LANES if targets.whole_weights else n):
        total += last[row] if targets.whole_weights else weights[row]
    targets.total_weight = total
    targets.has_tags = (
        targets.whole_weights and total < 2.0 ** 31
        and targets.n_outputs == 1 and 0 < targets.n_classes < 1 << (31 - COUNT_BITS)
    )


cdef inline int impurity_degree(Criterion criterion) noexcept nogil:
    """Return the power of the targets' unit in which an impurity is measured."""
    if criterion == SQUARED_ERROR:
        return 2
    return criterion == POISSON or criterion == ABSOLUTE_ERROR


cdef inline double rescale_impurity(double x, double factor, Criterion criterion) noexcept nogil:
    """Return what an impurity becomes when the targets are multiplied by `factor`."""
    cdef int _power
    for _power in range(impurity_degree(criterion)):
        x *= factor
    return x
