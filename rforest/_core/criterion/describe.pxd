"""Fill in a `Node` from its rows' weights and targets."""
from libc.math cimport log
from libc.stdint cimport INT32_MAX, int32_t

from ..base.runtime cimport scratch
from ..data.settings cimport (
    ABSOLUTE, CLASSES, EFFECTS, HAZARDS, LOGARITHMIC, MAX_COUNT, QUADRATIC, Settings, Targets,
    rescale_impurity,
)
from ..tree.monotonic cimport Range
from .classes cimport ClassScratch, allocate_class_scratch, describe_classes
from .counts cimport MANY_CLASSES, Counts, count_classes, has_one_class
from .effects cimport EffectScratch, allocate_effect_scratch, count_upper_arm, find_influences
from .entropy cimport start_entropy
from .hazards cimport HazardScratch, allocate_hazard_scratch, find_scores
from .node cimport Limits, Node, allocate_node, least_whole_weight, weigh_rows
from .numbers cimport describe_numbers, read_one_output, read_outputs


cdef struct Describer:
    const Settings* settings
    bint is_sparse
    Counts counts
    double* values  # one output's targets, or each output's highest
    ClassScratch classes
    HazardScratch hazards
    EffectScratch effects
    int32_t* places  # 0, 1, 2 and so on, for targets that each node makes anew


cdef inline int allocate_describer(
    Describer* describer, Node* node, list memory, const Targets* targets, Py_ssize_t n_rows
) except -1:
    cdef const Settings* settings = describer.settings
    allocate_node(node, memory, targets, n_rows)
    node.gain = settings.criterion.gain
    node.limits.are_set = (
        settings.min_samples_leaf > 1 or settings.min_weight_fraction_leaf > 0
        or settings.is_monotonic or settings.criterion.terms == EFFECTS
    )
    if settings.criterion.terms == CLASSES:
        describer.counts.rows.terms = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
        if node.gain == LOGARITHMIC:
            node.entropy.table = <double*>scratch(memory, MAX_COUNT + 1, sizeof(double))
        return allocate_class_scratch(&describer.classes, memory, targets, n_rows)
    describer.values = <double*>scratch(memory, max(n_rows, targets.n_outputs), sizeof(double))
    if settings.criterion.terms == HAZARDS:
        allocate_hazard_scratch(&describer.hazards, memory, n_rows)
    elif settings.criterion.terms == EFFECTS:
        allocate_effect_scratch(&describer.effects, memory, n_rows)
    else:
        return 0
    describer.places = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    cdef int32_t i
    for i in range(n_rows):
        describer.places[i] = i
    return 0


cdef inline void start_describer(Describer* describer, Node* node) noexcept nogil:
    """Start on a tree. If its weights count its rows, a limit on them does for both."""
    cdef Py_ssize_t least = 1 if node.targets.unit_weights else describer.settings.min_samples_leaf
    node.limits.min_rows = describer.counts.least_rows = min(least, <Py_ssize_t>INT32_MAX)
    node.layout.counts_rows = least > 1 or describer.settings.criterion.terms == EFFECTS
    describer.counts.least_weight = 1
    if node.limits.are_set and node.targets.whole_weights:
        node.scale.weight = 1
        limit_weight(node, describer.settings)
        describer.counts.least_weight = least_whole_weight(node)


cdef inline bint describe_effects(Describer* describer, Node* node) noexcept nogil:
    cdef EffectScratch* work = &describer.effects
    if not find_influences(node, work, describer.settings.min_samples_leaf):
        return False
    cdef double widest = read_one_output(node, work.influences, describer.places, describer.values)
    if not describe_numbers(node, describer.settings, weigh_rows(node), describer.values, widest):
        return False
    count_upper_arm(node, work)
    return True


cdef inline bint find_terms(Describer* describer, Node* node) noexcept nogil:
    cdef const Settings* settings = describer.settings
    cdef HazardScratch* hazards = &describer.hazards
    if settings.criterion.terms == CLASSES:
        if not describe_classes(node, &describer.classes, settings, describer.is_sparse):
            return False
        start_entropy(node)
        return True
    if settings.criterion.terms == EFFECTS:
        return describe_effects(describer, node)
    cdef int weight_bits = weigh_rows(node)
    cdef double widest
    if settings.criterion.terms == HAZARDS:
        find_scores(node, hazards)
        widest = read_one_output(node, hazards.scores, describer.places, describer.values)
    elif node.targets.n_outputs == 1:
        widest = read_one_output(node, node.targets.numbers, node.rows.ids, describer.values)
    else:
        widest = read_outputs(node, describer.values)
    return describe_numbers(node, settings, weight_bits, describer.values, widest)


cdef inline double tree_weight(const Node* node) noexcept nogil:
    return node.targets.total_weight * node.scale.weight


cdef inline double decrease_in_impurity(
    const Node* node, const Settings* settings, double gain, double weight
) noexcept nogil:
    """Turn the gain of a cut through rows of this weight into the tree's units."""
    cdef double divisor = tree_weight(node) * node.targets.n_outputs
    if node.gain == QUADRATIC:  # Gini impurity is the squared error of all classes' indicators
        divisor *= weight * (0.5 if node.classes.are_pairs else 1)
    elif node.gain == LOGARITHMIC and node.targets.n_classes:
        divisor *= log(2)
    return rescale_impurity(
        gain / divisor, node.targets.scale / node.scale.target, settings.criterion
    )


cdef inline void limit_weight(Node* node, const Settings* settings) noexcept nogil:
    cdef Limits* limits = &node.limits
    limits.min_weight = settings.min_weight_fraction_leaf * tree_weight(node)
    if not node.targets.whole_weights:  # rounding must not fail a child of exactly that weight
        limits.min_weight *= 1 - 1e-10
    if node.targets.unit_weights:
        limits.min_weight = max(limits.min_weight, <double>settings.min_samples_leaf)


cdef inline void set_limits(
    Node* node, const Settings* settings, const Range* allowed
) noexcept nogil:
    cdef Limits* limits = &node.limits
    limit_weight(node, settings)
    limits.lower = allowed.lower
    limits.upper = allowed.upper
    if node.gain != ABSOLUTE:  # medians are compared as they are
        limits.lower = (allowed.lower - node.scale.origins[0]) * node.scale.target
        limits.upper = (allowed.upper - node.scale.origins[0]) * node.scale.target


cdef inline void use_counts(Node* node, bint are_pairs) noexcept nogil:
    """Measure gains as the searches of counted rows do. A pair's come from one class alone."""
    node.scale.weight = node.scale.target = 1
    node.classes.are_pairs = are_pairs


cdef inline bint describe(
    Describer* describer, Node* node, const Range* allowed, bint may_count
) noexcept nogil:
    """Fill in a node that has its rows. Return False if it is pure."""
    cdef Counts* counts = &describer.counts
    if may_count and has_one_class(node.rows):
        return False
    node.is_counted = may_count and count_classes(counts, node.rows)
    node.has_terms = not node.is_counted
    if node.is_counted:
        use_counts(node, counts.form != MANY_CLASSES)
        node.totals[0] = counts.weight
    elif not find_terms(describer, node):
        return False
    if node.limits.are_set:
        set_limits(node, describer.settings, allowed)
    return True
