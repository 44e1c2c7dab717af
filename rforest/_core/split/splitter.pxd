"""Split one node: describe it, choose its cut, and part its rows."""
from libc.stdint cimport int32_t, uint64_t

from ..base.network cimport Keys
from ..base.runtime cimport scratch
from ..criterion.describe cimport Describer, allocate_describer, decrease_in_impurity, describe
from ..criterion.gains cimport ILLEGAL
from ..criterion.node cimport Node
from ..data.settings cimport AUTOMATIC, KEPT, Rows, Settings, Targets
from ..data.table cimport Feature, Table, code_at
from ..search.cuts cimport Best, Order, last_key_of, priority_of
from ..search.search cimport allocate_search
from ..tree.monotonic cimport Range
from ..tree.structure cimport Gap, Span, Split
from .candidates cimport allocate_draws
from .categories cimport Categories
from .cell_lists cimport allocate_cell_lists
from .choice cimport choose_cut
from .chooser cimport Chooser, arrange_codes, read_again
from .kept cimport allocate_kept_orders, holds, part_orders
from .orders cimport RandomCut, allocate_reader, blank_order, draw_cut, has_missing
from .partition cimport RightSide, allocate_right_side, find_gap, part_rows
from .sparse cimport note_positions


cdef enum:
    ONLY_MISSING = 0x7FFFFFFF  # above a gap, if only missing values go right
    KEPT_PER_DRAWN = 2  # keeping so many orders costs as much as sorting one


cdef struct Splitter:
    int32_t* rows  # of the tree, rising within each node
    int32_t* tags
    Node node
    Describer describer
    Chooser chooser
    RightSide right_side


cdef inline bint draws_most_features(const Settings* settings) noexcept nogil:
    return settings.max_features * KEPT_PER_DRAWN >= settings.features_per_tree


cdef inline bint keeps_orders(const Settings* settings, const Table* table) noexcept nogil:
    if settings.random_thresholds or table.cell_rows or settings.strategy not in (AUTOMATIC, KEPT):
        return False
    return settings.strategy == KEPT or draws_most_features(settings)


cdef inline int allocate_splitter(
    Splitter* splitter, list memory, const Table* table, const Targets* targets,
    Py_ssize_t most_categories,
) except -1:
    """The chooser has its settings already."""
    cdef Chooser* chooser = &splitter.chooser
    splitter.rows = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
    splitter.tags = <int32_t*>scratch(memory, table.n_rows, sizeof(int32_t))
    splitter.describer.settings = chooser.settings
    splitter.describer.is_sparse = table.cell_rows != NULL
    allocate_describer(&splitter.describer, &splitter.node, memory, targets, table.n_rows)
    allocate_draws(&chooser.draws, memory, table.n_features)
    allocate_reader(&chooser.reader, memory, table, &splitter.node, most_categories)
    if table.cell_rows and draws_most_features(chooser.settings):
        allocate_cell_lists(&chooser.reader.sparse.lists, memory, table)
    chooser.search.forced = chooser.settings.strategy
    allocate_search(&chooser.search, memory, &splitter.node, table.n_rows)
    allocate_kept_orders(
        &chooser.kept, memory, table, &chooser.search.scorer, keeps_orders(chooser.settings, table)
    )
    return allocate_right_side(&splitter.right_side, memory, table.n_rows)


cdef inline Rows rows_of(const Splitter* splitter, Span span) noexcept nogil:
    cdef int32_t* tags = splitter.tags + span.start if splitter.node.targets.whole_weights else NULL
    return Rows(splitter.rows + span.start, tags, span.stop - span.start)


cdef inline int32_t row_with(
    const Feature* feature, Rows rows, Keys keys, int32_t code
) noexcept nogil:
    """Missing values may have been given the same key, so look at the code too."""
    cdef Py_ssize_t i
    for i in range(rows.n):
        if keys.values[i] == code and code_at(feature.codes, feature.coding.code_size, rows.ids[i]):
            return rows.ids[i]
    return ONLY_MISSING


cdef inline bint missing_level_goes_right(const Categories* categories, int32_t cut) noexcept nogil:
    cdef Py_ssize_t i = 0
    while categories.codes[i]:
        i += 1
    return categories.keys[i] > cut


cdef inline int32_t arrange_for_cut(
    Chooser* chooser, Order* order, int32_t last_key, Split* split
) noexcept nogil:
    """Turn codes into the keys of the best order, and find the side of any missing values.

    Return the last key that goes left.
    """
    cdef const Feature* feature = chooser.reader.table.features + split.feature
    cdef bint any_missing = has_missing(feature, order.keys)
    cdef RandomCut cut
    if chooser.settings.random_thresholds and feature.n_categories < 0:
        cut = draw_cut(&chooser.reader, split.feature, &order.keys)
        split.random_threshold = cut.threshold
        split.missing_right = cut.missing_right
        return cut.code
    arrange_codes(chooser, split.feature, order, True)
    if any_missing and feature.n_categories >= 0:
        split.missing_right = missing_level_goes_right(&chooser.reader.categories, last_key)
    else:
        split.missing_right = priority_of(order.first_id) % 2 == 0
    return last_key


cdef inline void apply_cut(
    Splitter* splitter, Span span, const Best* best, Split* split
) noexcept nogil:
    cdef Chooser* chooser = &splitter.chooser
    cdef Rows rows = splitter.node.rows
    cdef int32_t last_key = last_key_of(best.id)
    split.feature = chooser.draws.drawn[priority_of(best.id) // 2].feature
    cdef const Feature* feature = chooser.reader.table.features + split.feature
    cdef Order order = blank_order(&chooser.reader, feature, priority_of(best.id))
    read_again(chooser, &order)
    cdef bint any_missing = has_missing(feature, order.keys)
    if not feature.is_plain:
        last_key = arrange_for_cut(chooser, &order, last_key, split)

    cdef Gap gap = find_gap(order.keys, last_key)
    split.gap = gap
    if feature.coding.has_no_uniques:
        split.gap.below = row_with(feature, rows, order.keys, gap.below)
        split.gap.above = row_with(feature, rows, order.keys, gap.above)
    if any_missing and split.missing_right and gap.above == order.keys.high:
        split.gap.above = ONLY_MISSING

    if rows.n > chooser.kept.fewest_rows and holds(&chooser.kept, span):
        part_orders(&chooser.kept, span, &order.keys, last_key)
    cdef Py_ssize_t n_left = part_rows(
        splitter.right_side, <int32_t*>rows.ids, <int32_t*>rows.tags, order.keys, last_key
    )
    note_positions(&chooser.reader.sparse, splitter.rows, span.start, span.stop)
    split.middle = span.start + n_left
    split.children[0] = split.children[1] = 0
    if not any_missing:
        split.missing_right = 2 * n_left <= rows.n
        if feature.n_categories >= 0 and chooser.settings.absent_levels_are_rare:
            split.missing_right = not split.missing_right


cdef inline bint describe_node(
    Splitter* splitter, Span span, uint64_t seed, const Range* allowed
) noexcept nogil:
    """Return False if the node is pure."""
    cdef Rows rows = rows_of(splitter, span)
    cdef Node* node = &splitter.node
    node.rows.ids, node.rows.tags, node.rows.n, node.seed = rows.ids, rows.tags, rows.n, seed
    return describe(&splitter.describer, node, allowed)


cdef inline int split_node(Splitter* splitter, Span span, Split* split) except -1 nogil:
    """Part the described node at its best cut, and fill in the split. Return False for a leaf."""
    cdef const Node* node = &splitter.node
    choose_cut(&splitter.chooser, span)
    cdef const Best* best = &splitter.chooser.search.scorer.best
    split.gain = decrease_in_impurity(node, splitter.chooser.settings, best.gain, node.totals[0])
    if best.gain == ILLEGAL or split.gain < splitter.chooser.settings.least_gain:
        return False
    apply_cut(splitter, span, best, split)
    return True
