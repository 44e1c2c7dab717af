"""What a tree is grown from, besides the table: its targets and its settings."""
from libc.stdint cimport int8_t, int32_t

from ..base.lanes cimport LANES, largest, load, splat, store, vabs, vec, vmax, vmin


# These three are in the order of their namesakes in _forest/settings.py.

cdef enum TermKind:
    CLASSES
    NUMBERS
    HAZARDS
    EFFECTS


cdef enum Gain:
    QUADRATIC
    LOGARITHMIC
    MAJORITY
    ABSOLUTE


cdef enum Search:
    LIGHT
    THRESHOLDS
    CLASS_BINS
    KEPT
    TINY
    NETWORK
    BINS
    SWEEP
    N_SEARCHES


cdef enum:
    COUNT_BITS = 16
    MAX_COUNT = 0xFFFF
    MIXED = 1 << COUNT_BITS  # in the tag of a number that is the mean of unequal ones


cdef struct Criterion:
    TermKind terms
    Gain gain
    int degree  # the power of the targets' unit in which an impurity is measured


cdef struct Settings:
    Criterion criterion
    int searches  # a bit for each that is switched on
    Py_ssize_t most_bins  # of an order; 0 to choose by its size
    bint random_thresholds
    bint skip_constant_features
    bint absent_levels_are_rare
    bint is_monotonic  # in some feature
    const int8_t* directions  # of the constraints on the first `n_directions` features
    Py_ssize_t n_directions
    Py_ssize_t features_per_tree
    Py_ssize_t max_features
    Py_ssize_t max_depth
    Py_ssize_t max_leaf_nodes  # 0: no budget
    Py_ssize_t min_samples_split
    Py_ssize_t min_samples_leaf
    double min_weight_fraction_leaf
    double least_gain  # of a split, in the tree's units
    double leaf_price  # for pruning, likewise


cdef struct Targets:
    Py_ssize_t n_outputs
    const double* numbers  # `n_outputs` per row of the table; NULL for classes
    # Classes, numbered through all outputs; or ranks, of the numbers or of survival times.
    const int32_t* labels
    Py_ssize_t n_classes  # over all outputs
    double scale  # a power of two; the tree's gains are those of the numbers times this

    # These change from tree to tree.
    const double* weights
    double total_weight
    bint whole_weights  # they are counts, so their sums are exact as they stand
    bint unit_weights  # they are 0 or 1, so a sum of them counts rows
    bint negative_weights
    bint tags_hold_classes


cdef struct Rows:
    const int32_t* ids  # rising, unless grouped by class; followed by PADDING ids of any rows
    # With whole weights: each row's count, below its class if that fits. Otherwise NULL.
    # Tags move with the rows, to be read in order.
    const int32_t* tags
    Py_ssize_t n


cdef inline bint is_on(const Settings* settings, Search search) noexcept nogil:
    return settings.searches >> search & 1


cdef inline bint sweeps_only(const Settings* settings) noexcept nogil:
    return settings.searches == 1 << SWEEP


cdef inline int direction_of(const Settings* settings, Py_ssize_t feature) noexcept nogil:
    return settings.directions[feature] if feature < settings.n_directions else 0


cdef inline int32_t label_at(
    const Targets* targets, Rows rows, Py_ssize_t i, Py_ssize_t output
) noexcept nogil:
    if targets.tags_hold_classes:
        return rows.tags[i] >> COUNT_BITS
    return targets.labels[rows.ids[i] * targets.n_outputs + output]


cdef inline void set_weights(Targets* targets, const double* weights, Py_ssize_t n) noexcept nogil:
    cdef vec weight, count, counts = splat(0), least = splat(0), most = splat(0)
    cdef vec remainders = splat(0)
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
        least, most = vmin(least, weight), vmax(most, weight)
        remainders = vmax(remainders, vabs(weight - count))
    store(last, counts)
    for row in range(LANES):
        total += last[row]
    targets.weights = weights
    targets.negative_weights = largest(-least) > 0
    targets.whole_weights = largest(remainders) == 0 and total < 2.0 ** 31
    targets.unit_weights = targets.whole_weights and largest(most) <= 1
    if not targets.whole_weights:
        total = 0
        for row in range(n):
            total += weights[row]
    targets.total_weight = total
    targets.tags_hold_classes = (
        targets.whole_weights and targets.n_outputs == 1
        and 0 < targets.n_classes < 1 << (31 - COUNT_BITS)
    )


cdef inline double rescale_impurity(double x, double factor, Criterion criterion) noexcept nogil:
    """Return what an impurity becomes when the targets are multiplied by `factor`."""
    cdef int _power
    for _power in range(criterion.degree):
        x *= factor
    return x
