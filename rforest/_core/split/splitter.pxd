"""Split one node: describe it, find its best cut, and partition its rows."""
from libc.stdint cimport int32_t, uint64_t

from ..base.lanes cimport specialised, wrapping_shift
from ..base.network cimport Keys
from ..base.runtime cimport scratch
from ..criterion.describe cimport (
    allocate_describer, decrease_in_impurity, describe, start_describer,
)
from ..criterion.gains cimport ILLEGAL
from ..criterion.node cimport Node
from ..data.settings cimport COUNT_BITS, Rows, Settings, Targets
from ..data.table cimport Feature, Table, code_at
from ..search.choice cimport (
    counts_classes, fewest_kept_keys, may_count_classes, most_kept_rows, plan_tree,
)
from ..search.counter cimport allocate_counter
from ..search.cuts cimport Best, Order, last_key_of, priority_of
from ..search.scanner cimport Scanner
from ..search.searcher cimport allocate_searcher
from ..tree.monotonic cimport Range
from ..tree.structure cimport ONLY_MISSING, Gap, Span, Split
from .best_cut cimport find_best_cut
from .categories cimport Categories
from .cell_lists cimport allocate_cell_lists
from .draws cimport DrawnFeature, allocate_draws, offer_features
from .finder cimport Finder, arrange_codes, best_of, feature_at, read_again
from .kept cimport allocate_kept_orders, holds, partition_orders
from .orders cimport allocate_reader, blank_order, has_missing
from .partition cimport RightSide, allocate_right_side, find_gap, partition_rows
from .sparse cimport forget_positions, note_positions


cdef struct Splitter:
    int32_t* rows  # of the tree; each node is a span of them
    int32_t* tags
    Finder finder
    RightSide right_side


cdef inline int allocate_splitter(
    Splitter* splitter, list memory, const Settings* settings, const Table* table,
    const Targets* targets, Py_ssize_t most_categories,
) except -1:
    cdef Finder* finder = &splitter.finder
    cdef Py_ssize_t n_rows = table.n_rows, n_kept_rows = most_kept_rows(settings, table, targets)
    splitter.rows = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    splitter.tags = <int32_t*>scratch(memory, n_rows, sizeof(int32_t))
    finder.settings = finder.describer.settings = settings
    finder.counter.settings = finder.searcher.settings = settings
    finder.counter.counts = &finder.describer.counts
    finder.describer.is_sparse = table.cell_rows != NULL
    allocate_describer(&finder.describer, &finder.node, memory, targets, n_rows)
    allocate_draws(&finder.draws, memory, table.n_features)
    allocate_reader(&finder.reader, memory, table, &finder.node, most_categories)
    if table.cell_rows and 2 * settings.max_features >= settings.features_per_tree:
        allocate_cell_lists(&finder.reader.sparse.lists, memory, table)
    allocate_searcher(&finder.searcher, memory, &finder.node, n_rows)
    if may_count_classes(settings, table, targets):
        allocate_counter(&finder.counter, memory, n_rows, targets.n_classes)
    if n_kept_rows:
        allocate_kept_orders(&finder.kept, memory, table, n_kept_rows, fewest_kept_keys(settings))
        finder.scanner = <Scanner*>scratch(memory, sizeof(Scanner), 1)
    return allocate_right_side(&splitter.right_side, memory, n_rows)


cdef inline void start_splitter(
    Splitter* splitter, const int32_t* features, Py_ssize_t n_features, Span span
) noexcept nogil:
    """Start on the subtree of a node whose rows the splitter holds."""
    cdef Finder* finder = &splitter.finder
    cdef const Table* table = finder.reader.table
    start_describer(&finder.describer, &finder.node)
    offer_features(&finder.draws, features, n_features, table.n_features)
    finder.plan = plan_tree(
        finder.settings, table, finder.node.targets, finder.draws.searchable,
        finder.draws.n_searchable,
    )
    finder.kept.subtree = Span(0, 0)
    forget_positions(&finder.reader.sparse)
    note_positions(&finder.reader.sparse, splitter.rows, span.start, span.stop)


cdef inline void group_by_class(
    Splitter* splitter, Span span, int32_t first, int32_t last
) noexcept nogil:
    """Sort rows stably by their classes, which lie from `first` to `last`."""
    cdef int32_t* tags = splitter.tags + span.start
    cdef int32_t middle, half = (first + last + 1) // 2
    if first < last and span.stop - span.start > 1:
        middle = span.start + partition_rows(
            splitter.right_side, splitter.rows + span.start, tags,
            Keys(tags, span.stop - span.start, 0, 0), (half << COUNT_BITS) - 1,
        )
        group_by_class(splitter, Span(span.start, middle), first, half - 1)
        group_by_class(splitter, Span(middle, span.stop), half, last)


cdef inline void order_root(Splitter* splitter, Span span) noexcept nogil:
    """Put a new tree's rows in the order that its searches need."""
    cdef const Finder* finder = &splitter.finder
    cdef const Targets* targets = finder.node.targets
    if counts_classes(finder.settings, finder.reader.table, targets):
        group_by_class(splitter, span, 0, targets.n_classes - 1)


cdef inline Rows rows_of(const Splitter* splitter, Span span) noexcept nogil:
    cdef bint has_tags = splitter.finder.node.targets.whole_weights
    cdef int32_t* tags = splitter.tags + span.start if has_tags else NULL
    return Rows(splitter.rows + span.start, tags, span.stop - span.start)


cdef inline int32_t row_with(
    const Feature* feature, Rows rows, Keys keys, int shift, int32_t code
) noexcept nogil:
    """Missing values may have been given the same key, so look at the code too.

    Theirs is 0, since a feature without uniques is never raw.
    """
    cdef size_t code_size = feature.coding.code_size
    cdef Py_ssize_t i
    for i in range(rows.n):
        if keys.values[i] >> shift == code and code_at(feature.codes, code_size, rows.ids[i]):
            return rows.ids[i]
    return ONLY_MISSING


cdef inline bint missing_level_goes_right(const Categories* categories, int32_t cut) noexcept nogil:
    cdef Py_ssize_t i = 0
    while categories.codes[i]:
        i += 1
    return categories.keys[i] > cut


cdef inline void arrange_for_cut(
    Finder* finder, Order* order, int32_t last_key, Split* split
) noexcept nogil:
    """Turn codes into the keys of the best order, and find the side of any missing values."""
    cdef const Feature* feature = feature_at(finder, split.feature)
    cdef bint any_missing = has_missing(feature, order.keys)
    arrange_codes(finder, split.feature, order, True)
    if any_missing and feature.n_categories >= 0:
        split.missing_right = missing_level_goes_right(&finder.reader.categories, last_key)
    else:
        split.missing_right = priority_of(order.first_id) % 2 == 0


cdef inline void note_missing(Split* split, bint any_missing, bint are_above_gap) noexcept nogil:
    split.has_missing = any_missing
    if any_missing and split.missing_right and are_above_gap:
        split.gap.above = ONLY_MISSING


cdef inline specialised cut_rows(
    Splitter* splitter, Span span, const Keys* keys, int shift, int32_t last_key, bint any_missing,
    Split* split,
) noexcept nogil:
    """Partition a node's rows, and complete a split that has its feature and `missing_right`.

    The lowest `shift` bits of the values are no part of the keys.
    """
    cdef const Feature* feature = feature_at(&splitter.finder, split.feature)
    cdef int32_t last_value = wrapping_shift(last_key, shift) | (1 << shift) - 1
    cdef Gap gap = find_gap(keys[0], last_value)
    gap = Gap(gap.below >> shift, gap.above >> shift)
    split.gap = gap
    if feature.coding.has_no_uniques:
        split.gap.below = row_with(feature, rows_of(splitter, span), keys[0], shift, gap.below)
        split.gap.above = row_with(feature, rows_of(splitter, span), keys[0], shift, gap.above)
    split.middle = span.start + partition_rows(
        splitter.right_side, splitter.rows + span.start, splitter.tags + span.start, keys[0],
        last_value,
    )
    split.children[0] = split.children[1] = 0
    note_missing(split, any_missing, gap.above == keys.high)


cdef inline void apply_cut(
    Splitter* splitter, Span span, const Best* best, Split* split
) noexcept nogil:
    cdef Finder* finder = &splitter.finder
    cdef int32_t last_key = last_key_of(best.id)
    cdef const DrawnFeature* draw = finder.draws.drawn + priority_of(best.id) // 2
    split.feature, split.threshold = draw.feature, draw.threshold
    cdef const Feature* feature = feature_at(finder, split.feature)
    cdef Order order = blank_order(&finder.reader, feature, priority_of(best.id))
    read_again(finder, &order)
    cdef bint any_missing = has_missing(feature, order.keys)
    if not feature.is_plain:
        arrange_for_cut(finder, &order, last_key, split)
    if order.keys.n > finder.plan.fewest_kept_rows and holds(&finder.kept, span):
        partition_orders(&finder.kept, span, &order.keys, last_key)
    cut_rows(splitter, span, &order.keys, 0, last_key, any_missing, split)
    note_positions(&finder.reader.sparse, splitter.rows, span.start, span.stop)


cdef inline bint describe_node(
    Splitter* splitter, Span span, uint64_t seed, const Range* allowed
) noexcept nogil:
    """Return False if the node is pure."""
    cdef Rows rows = rows_of(splitter, span)
    cdef Node* node = &splitter.finder.node
    node.rows.ids, node.rows.tags, node.rows.n, node.seed = rows.ids, rows.tags, rows.n, seed
    return describe(&splitter.finder.describer, node, allowed, splitter.finder.plan.counts_classes)


cdef inline int split_node(Splitter* splitter, Span span, Split* split) except -1 nogil:
    """Part the described node at its best cut, and fill in the split. Return False for a leaf."""
    cdef const Node* node = &splitter.finder.node
    find_best_cut(&splitter.finder, span)
    cdef const Best* best = best_of(&splitter.finder)
    split.gain = decrease_in_impurity(node, splitter.finder.settings, best.gain, node.totals[0])
    if best.gain == ILLEGAL or split.gain < splitter.finder.settings.least_gain:
        return False
    apply_cut(splitter, span, best, split)
    return True
