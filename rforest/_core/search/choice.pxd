"""Choose the cheapest search for a tree, a node or an order. All find the best cut.

The numbers are where one search became cheaper than another, on the benchmark sets with AVX2.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t

from ..base.network cimport fits_grid
from ..criterion.bounds cimport bounded_width
from ..criterion.counts cimport MANY_CLASSES, Form
from ..criterion.node cimport Node
from ..data.settings cimport (
    BINS, CLASS_BINS, KEPT, LIGHT, NETWORK, NUMBERS, QUADRATIC, SWEEP, THRESHOLDS, TINY, Search,
    Settings, Targets, is_on,
)
from ..data.table cimport Table
from .bounded cimport MAX_WIDE_BINS
from .class_bins cimport MAX_BINS
from .cuts cimport Order, Scorer, room_for_cuts
from .output_sweep cimport MAX_GROUPED_KEYS
from .row_sets cimport MAX_TINY_ORDERS, MAX_TINY_OUTPUTS, MAX_TINY_ROWS
from .scanner cimport MAX_KEPT_ROWS
from .sorted cimport batch_size
from .stored_bins cimport MAX_STORED_WORDS


cdef enum:
    # Wide bins per square root of the rows. A bin then holds about as much as noise moves the sums.
    BINS_PER_ROOT = 6

    # Counted nodes.
    MAX_KEY_THRESHOLDS = 16  # if there is one for each key, bins need no opening and cost little
    MAX_THRESHOLDS = 32
    THRESHOLDS_PER_WORD = 12
    MAX_ROWS_WITHOUT_BINS = 512  # the shortlist holds a threshold for each of so many
    MIN_FEATURES_FROM_TABLE = 3  # fewer do not repay reading the winner's keys afterwards
    FEW_COARSE_CODES = 16  # and one more for each row, or for each few if thresholds would do
    ROWS_PER_COARSE_CODE = 8

    # Nodes of one sum.
    KEPT_PER_DRAWN = 2  # keeping so many orders costs as much as sorting one
    MAX_KEPT_ITEMS = 1 << 24
    MIN_KEPT_KEYS = 128  # for fewer, bins cost less
    MIN_KEPT_FEATURES = 3  # fewer do not repay the narrow terms and the partition of their places
    READ_PER_DRAWN = 3  # to search so many that a tiny subtree holds costs as much as to read one
    MAX_DRAWN_BY_TINY_NODES = 64

    # Other nodes. Where weights span all the digits of a double, rounding decides which bins are
    # opened. So for all builds to agree, no switch point here depends on the number of lanes.
    MAX_NETWORK_ROWS = 192
    MIN_NETWORK_KEYS = 8  # where terms have many words
    MIN_ROWS_FOR_BINS = 33
    MIN_WORDS_FOR_BINS = 4  # of fewer rows, whose words a bin adds at once
    MIN_ROWS_TO_GROUP = 8  # by key, where many outputs are swept
    KEYS_PER_WIDE_BIN = 4  # with fewer, each key gets a bin of its own
    FEW_KEYS = 32  # so many get their own bins, however few the rows


cdef struct Plan:
    # The searches that a tree may use besides those by terms.
    bint counts_classes
    bint batches_light_nodes
    bint grows_tiny_subtrees
    bint reads_all  # of the features, at a tiny subtree's root. Otherwise a node reads its draws.
    int32_t most_kept_rows  # 0 for none
    int32_t fewest_kept_rows


cdef inline bint may_estimate(
    const Settings* settings, const Table* table, const Targets* targets
) noexcept nogil:
    return (
        settings.criterion.gain == QUADRATIC and targets.n_outputs == 1
        and not (table.cell_rows or settings.is_monotonic)
    )


cdef inline bint may_count_classes(
    const Settings* settings, const Table* table, const Targets* targets
) noexcept nogil:
    cdef bint has_search = is_on(settings, CLASS_BINS) or (
        is_on(settings, THRESHOLDS) and table.n_rows <= MAX_ROWS_WITHOUT_BINS
    )
    return may_estimate(settings, table, targets) and targets.n_classes and has_search


cdef inline bint counts_classes(
    const Settings* settings, const Table* table, const Targets* targets
) noexcept nogil:
    """Tell whether this tree does, whose weights are known."""
    return may_count_classes(settings, table, targets) and targets.tags_hold_classes


cdef inline bint may_grow_tiny_subtrees(
    const Settings* settings, const Table* table, const Targets* targets
) noexcept nogil:
    return (
        is_on(settings, TINY) and settings.criterion.gain == QUADRATIC
        and settings.criterion.terms == NUMBERS and targets.n_outputs <= MAX_TINY_OUTPUTS
        and not (table.cell_rows or settings.is_monotonic)
    )


cdef inline Py_ssize_t most_kept_rows(
    const Settings* settings, const Table* table, const Targets* targets
) noexcept nogil:
    cdef bint pays = (
        is_on(settings, KEPT) and may_estimate(settings, table, targets) and not targets.n_classes
        and not settings.random_thresholds
        and settings.max_features * KEPT_PER_DRAWN >= settings.features_per_tree
    )
    return pays * min(
        table.n_rows, MAX_KEPT_ITEMS // (2 * table.n_features + 1), <Py_ssize_t>MAX_KEPT_ROWS
    )


cdef inline int32_t fewest_kept_keys(const Settings* settings) noexcept nogil:
    return MIN_KEPT_KEYS * is_on(settings, BINS)


cdef inline bint has_orders_to_keep(
    const Settings* settings, const Table* table, const int32_t* features, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, n_kept = 0
    for i in range(n):
        n_kept += table.features[features[i]].coding.n_uniques >= MIN_KEPT_KEYS
    return n_kept >= MIN_KEPT_FEATURES or not is_on(settings, BINS)


cdef inline Plan plan_tree(
    const Settings* settings, const Table* table, const Targets* targets, const int32_t* searchable,
    Py_ssize_t n_searchable,
) noexcept nogil:
    cdef Plan plan
    plan.counts_classes = counts_classes(settings, table, targets)
    plan.batches_light_nodes = (
        plan.counts_classes and is_on(settings, LIGHT) and not settings.random_thresholds
    )
    plan.reads_all = not settings.skip_constant_features and n_searchable <= min(
        READ_PER_DRAWN * settings.max_features, MAX_TINY_ORDERS // 2
    )
    plan.grows_tiny_subtrees = (
        may_grow_tiny_subtrees(settings, table, targets) and targets.whole_weights
        and (plan.reads_all or settings.max_features <= MAX_DRAWN_BY_TINY_NODES)
    )
    plan.most_kept_rows = most_kept_rows(settings, table, targets)
    if plan.most_kept_rows and not has_orders_to_keep(settings, table, searchable, n_searchable):
        plan.most_kept_rows = 0
    plan.fewest_kept_rows = 1 + MAX_TINY_ROWS * (
        is_on(settings, NETWORK) or plan.grows_tiny_subtrees
    )
    return plan


cdef inline Py_ssize_t count_wide_bins(const Settings* settings, Py_ssize_t n_rows) noexcept nogil:
    return settings.most_bins or <Py_ssize_t>(BINS_PER_ROOT * sqrt(n_rows))


# Counted nodes


cdef inline bint suits_few_codes(
    const Settings* settings, Py_ssize_t n_drawn, int32_t least_rows
) noexcept nogil:
    """Tell whether to look for features that have a lane for each of their cuts."""
    return n_drawn > MIN_FEATURES_FROM_TABLE and least_rows == 1 and is_on(settings, THRESHOLDS)


cdef inline int32_t most_coarse_codes(
    const Settings* settings, int32_t n_rows, int32_t n_boundaries
) noexcept nogil:
    """A feature with no more is binned straight from the table, and its keys are not read."""
    cdef int32_t n = n_rows // ROWS_PER_COARSE_CODE if n_boundaries <= MAX_THRESHOLDS else n_rows
    return is_on(settings, CLASS_BINS) * min(FEW_COARSE_CODES + n, <int32_t>MAX_BINS)


cdef inline Search search_for_counts(
    const Settings* settings, int32_t n_words, Form form, int32_t n_thresholds, bint are_keys
) noexcept nogil:
    cdef int32_t most = MAX_KEY_THRESHOLDS if are_keys else MAX_THRESHOLDS
    if form == MANY_CLASSES and not are_keys:  # their bounds are looser, and their bins cost more
        most = min(most + THRESHOLDS_PER_WORD * (n_words + 1), <int32_t>MAX_ROWS_WITHOUT_BINS)
    if n_thresholds <= most and is_on(settings, THRESHOLDS) or not is_on(settings, CLASS_BINS):
        return THRESHOLDS
    return CLASS_BINS


# Nodes with terms


cdef inline int32_t most_stored_codes(const Settings* settings, const Node* node) noexcept nogil:
    """A plain feature with no more has a bin for each, which is filled straight from the table."""
    cdef Py_ssize_t n = node.rows.n
    if (
        n < MIN_ROWS_FOR_BINS or not is_on(settings, BINS) or settings.random_thresholds
        or node.layout.n_words > 2 or node.terms.slots or node.needs_sweep or not node.rows.tags
    ):
        return 0
    return min(
        n, KEYS_PER_WIDE_BIN * count_wide_bins(settings, n), MAX_STORED_WORDS // node.layout.n_words
    )


cdef inline Py_ssize_t orders_per_network(
    const Settings* settings, const Scorer* scorer, Py_ssize_t n_rows
) noexcept nogil:
    """Return how many orders of so many rows are sorted at once, or 0."""
    cdef const Node* node = scorer.node
    if node.terms.slots or node.needs_sweep or not is_on(settings, NETWORK):
        return 0
    if n_rows > MAX_NETWORK_ROWS and is_on(settings, BINS):
        return 0
    return batch_size(scorer, n_rows)


cdef inline int32_t fewest_network_keys(
    const Settings* settings, const Node* node, Py_ssize_t n_rows
) noexcept nogil:
    """With a shorter range of keys, a bin for each costs less than sorting."""
    if not is_on(settings, BINS):
        return 2
    if n_rows >= MIN_ROWS_FOR_BINS:
        return n_rows
    cdef bint has_many_words = node.layout.n_words >= MIN_WORDS_FOR_BINS
    return max(n_rows, <Py_ssize_t>MIN_NETWORK_KEYS) if has_many_words else 2


cdef inline Search search_for_terms(
    const Settings* settings, const Scorer* scorer, const Order* order
) noexcept nogil:
    cdef Py_ssize_t n = order.keys.n, n_keys = order.keys.high - order.keys.low + 1
    if scorer.node.needs_sweep:
        return SWEEP
    if (
        n_keys >= fewest_network_keys(settings, scorer.node, n) and fits_grid(&order.keys)
        and orders_per_network(settings, scorer, n)
    ):
        return NETWORK
    return BINS


cdef inline bint has_keys_to_group(const Scorer* scorer, const Order* order) noexcept nogil:
    """Tell whether a sweep of outputs adds up the rows of each key, and does not sort them."""
    return order.is_whole and order.keys.n >= MIN_ROWS_TO_GROUP and (
        order.keys.high - order.keys.low
        < min(order.keys.n, scorer.capacity, <Py_ssize_t>MAX_GROUPED_KEYS)
    )


cdef inline Py_ssize_t count_bins(
    const Settings* settings, const Scorer* scorer, const Order* order
) noexcept nogil:
    """Return the most bins that an order may have. With as many as it has keys, none is opened."""
    cdef Py_ssize_t n_keys = order.keys.high - order.keys.low + 1
    if n_keys <= FEW_KEYS and not settings.most_bins:
        return n_keys
    cdef Py_ssize_t n_wide = min(
        count_wide_bins(settings, order.keys.n), <Py_ssize_t>MAX_WIDE_BINS,
        room_for_cuts(scorer, bounded_width(scorer.node)),
    )
    return n_keys if n_keys <= min(KEYS_PER_WIDE_BIN * n_wide, scorer.capacity) else n_wide
