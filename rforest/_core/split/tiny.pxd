"""Split one node of a tiny subtree (see search/tiny.pxd). The splitter's node is its root."""
from libc.math cimport NAN
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint32_t, uint64_t

from ..base.floats cimport double_bits
from ..base.lanes cimport count_bits, lowest_bit
from ..criterion.describe cimport decrease_in_impurity
from ..criterion.gains cimport ILLEGAL, has_one_quadratic_word, most_gain
from ..criterion.node cimport Node, feature_seed
from ..criterion.sums cimport value_in
from ..data.settings cimport HAZARDS, QUADRATIC, TINY, Settings, Targets
from ..data.table cimport Feature, Table
from ..search.tiny cimport (
    MAX_TINY_FEATURES, MAX_TINY_ORDERS, MAX_TINY_ROWS, MISSING_ON_RIGHT, Members, TinyOrders,
    add_orders, find_best_cuts, find_best_orders, find_ranges, score_given_cuts,
)
from ..tree.structure cimport Gap, Span, Split
from .candidates cimport Draws, draw_candidates, draw_feature, start_draws, undo_draws
from .orders cimport RandomCut, cut_between
from .splitter cimport ONLY_MISSING, Splitter


cdef enum:
    FEATURES_AT_ONCE = 8
    PLACE_BITS = 4
    # Below this gain, the root's terms are too coarse for a node. Its targets differ by about a
    # thousandth of the root's range then.
    LEAST_GAIN_EXPONENT = -20


cdef enum Outcome:
    SPLIT
    LEAF
    UNDECIDED  # the node has to be split in the ordinary way


cdef struct TinySubtree:
    int32_t rows[MAX_TINY_ROWS]
    int32_t tags[MAX_TINY_ROWS]
    int64_t targets[MAX_TINY_ROWS]  # equal where the rows' are
    bint has_all_features  # the orders are those of all features, for all rows
    uint64_t* orders_of  # then, per feature: its orders, as bits
    TinyOrders orders
    double thresholds[MAX_TINY_ORDERS]  # of random cuts


cdef inline bint suits_tiny_subtrees(
    const Settings* settings, const Table* table, const Targets* targets
) noexcept nogil:
    cdef bint is_cheaper = settings.random_thresholds or settings.max_features <= MAX_TINY_FEATURES
    return (
        settings.criterion.gain == QUADRATIC and settings.criterion.terms != HAZARDS
        and targets.n_outputs == 1 and targets.whole_weights and not table.cell_rows
        and settings.min_samples_leaf == 1 and settings.min_weight_fraction_leaf == 0
        and not (settings.is_monotonic or settings.skip_constant_features)
        and not settings.max_leaf_nodes
        and (settings.strategy == TINY if settings.strategy else is_cheaper)
    )


cdef inline bint read_feature(
    TinySubtree* subtree, const Splitter* splitter, int32_t number, const Members* members
) noexcept nogil:
    """Return False if the feature's orders take more than its codes."""
    cdef const Feature* feature = splitter.chooser.reader.table.features + number
    add_orders(&subtree.orders, feature, number, subtree.rows, members)
    if splitter.chooser.settings.random_thresholds:
        return feature.n_categories < 0 and not subtree.orders.with_missing_left
    return feature.is_plain or feature.n_categories < 0


cdef inline bint start_subtree(
    TinySubtree* subtree, const Splitter* splitter, const Members* members
) noexcept nogil:
    """Return False if the node that has been described cannot be a tiny subtree's root."""
    cdef const Node* node = &splitter.node
    cdef const Draws* draws = &splitter.chooser.draws
    cdef Py_ssize_t i, first
    if not has_one_quadratic_word(node):
        return False
    for i in range(MAX_TINY_ROWS):
        subtree.rows[i] = node.rows.ids[i]
        subtree.tags[i] = node.rows.tags[i]
    for i in range(members.n):
        subtree.targets[i] = (
            node.terms.values[i] >> node.layout.fields[1].shift != 0 if node.targets.n_classes
            else double_bits(splitter.describer.values[i] + 0.0)
        )
    subtree.has_all_features = not draws.variants and members.n > 2 and draws.n_features <= min(
        splitter.chooser.settings.max_features, <Py_ssize_t>MAX_TINY_FEATURES
    )
    subtree.orders.n = subtree.orders.with_missing_left = 0
    for i in range(draws.n_features if subtree.has_all_features else 0):
        first = subtree.orders.n
        if not read_feature(subtree, splitter, draws.features[i], members):
            return False
        subtree.orders_of[draws.features[i]] = (1ULL << subtree.orders.n - first) - 1 << first
    return True


cdef inline bint is_pure(const TinySubtree* subtree, const Members* members) noexcept nogil:
    cdef int64_t differing = 0, first = subtree.targets[members.places[0]]
    cdef int i
    for i in range(1, members.n):
        differing |= subtree.targets[members.places[i]] ^ first
    return differing == 0


cdef inline uint64_t search_orders(
    TinySubtree* subtree, const Splitter* splitter, const Members* members, uint64_t seed,
    double* gain,
) noexcept nogil:
    """Return the best orders, as bits, and write their gain."""
    cdef TinyOrders* orders = &subtree.orders
    cdef int64_t lows[MAX_TINY_ORDERS]
    cdef int64_t highs[MAX_TINY_ORDERS]
    cdef uint64_t state
    cdef RandomCut cut
    cdef int i
    if not splitter.chooser.settings.random_thresholds:
        find_best_cuts(orders, &splitter.node, members)
        return find_best_orders(orders, gain)
    find_ranges(orders, members, lows, highs)
    for i in range(orders.n):
        state = feature_seed(seed, orders.features[i])
        cut = cut_between(
            splitter.chooser.reader.table.features + orders.features[i], &state, lows[i], highs[i]
        )
        orders.last_keys[i], subtree.thresholds[i] = cut.code, cut.threshold
    score_given_cuts(orders, &splitter.node, members)
    return find_best_orders(orders, gain)


cdef inline int first_drawn(
    const TinySubtree* subtree, Draws* draws, uint64_t tied, Span span, uint64_t seed
) noexcept nogil:
    """Return the one of the tied orders whose feature the node would draw first."""
    cdef uint64_t found = 0
    if not tied & tied - 1:
        return lowest_bit(tied)
    start_draws(draws, span, seed, NULL)
    while not found:
        found = tied & subtree.orders_of[draw_feature(draws)]
    undo_draws(draws)
    return lowest_bit(found)


cdef inline void write_split(
    const TinySubtree* subtree, const Splitter* splitter, const Members* members, int order,
    Split* split, Members* left,
) noexcept nogil:
    """Fill in all of the split but its gain and place, and the left side's bits and total."""
    cdef const TinyOrders* orders = &subtree.orders
    cdef const Feature* feature = splitter.chooser.reader.table.features + orders.features[order]
    cdef const int64_t* terms = splitter.node.terms.values
    # A key above its place, so that the extremes name their rows.
    cdef int64_t item, goes_left, below = INT64_MIN, above = INT64_MAX
    cdef int64_t total = 0, last_key = orders.last_keys[order]
    cdef uint32_t bits = 0
    cdef int i, place
    for i in range(members.n):
        place = members.places[i]
        goes_left = -<int64_t>(orders.keys[place][order] <= last_key)
        item = orders.keys[place][order] * MAX_TINY_ROWS + place
        below = max(below, item & goes_left | INT64_MIN & ~goes_left)
        above = min(above, item & ~goes_left | INT64_MAX & goes_left)
        bits |= 1 << place & goes_left
        total += terms[place] & goes_left
    split.feature = orders.features[order]
    split.random_threshold = subtree.thresholds[order]
    split.children[0] = split.children[1] = 0
    split.gap = Gap(below >> PLACE_BITS, above >> PLACE_BITS)
    if feature.coding.has_no_uniques:
        split.gap = Gap(subtree.rows[below % MAX_TINY_ROWS], subtree.rows[above % MAX_TINY_ROWS])
    split.missing_right = 2 * count_bits(bits) <= members.n
    left.bits, left.total = bits, total
    if feature.coding.has_missing:
        for i in range(members.n):
            item = orders.keys[members.places[i]][order]
            if item == 0 or item == MISSING_ON_RIGHT:
                split.missing_right = item != 0
        if above >> PLACE_BITS == MISSING_ON_RIGHT:
            split.gap.above = ONLY_MISSING


cdef inline double search_drawn_features(
    TinySubtree* subtree, Splitter* splitter, const Members* members, Span span, uint64_t seed,
    Split* split, Members* left,
) noexcept nogil:
    """Draw as `search_quota` does. Return the best gain, or NaN if a feature needs more."""
    cdef Draws* draws = &splitter.chooser.draws
    cdef Py_ssize_t i, n, quota = min(splitter.chooser.settings.max_features, draws.n_features)
    cdef double gain, best = ILLEGAL
    cdef double enough = 0 if members.n == 2 else most_gain(&splitter.node, &members.total)
    cdef uint64_t best_orders
    start_draws(draws, span, seed, NULL)
    while best < enough and draws.n_drawn < (quota if best != ILLEGAL else draws.n_features):
        if draws.n_drawn >= quota or members.n == 2:
            n = draw_candidates(draws, 1, draws.n_features)
        else:
            n = draw_candidates(draws, FEATURES_AT_ONCE, quota)
        subtree.orders.n = subtree.orders.with_missing_left = 0
        for i in range(n):
            if not read_feature(subtree, splitter, draws.candidates[i].feature, members):
                best = NAN
        if n and best == best:
            best_orders = search_orders(subtree, splitter, members, seed, &gain)
            if gain > best:
                best = gain
                write_split(subtree, splitter, members, lowest_bit(best_orders), split, left)
    undo_draws(draws)
    return best


cdef inline Outcome split_members(
    TinySubtree* subtree, Splitter* splitter, const Members* members, Span span, uint64_t seed,
    Split* split, Members* left,
) noexcept nogil:
    cdef const Node* node = &splitter.node
    cdef const Settings* settings = splitter.chooser.settings
    cdef double gain
    cdef uint64_t best_orders
    cdef int order
    if is_pure(subtree, members):
        return LEAF
    if subtree.has_all_features:
        best_orders = search_orders(subtree, splitter, members, seed, &gain)
        order = first_drawn(subtree, &splitter.chooser.draws, best_orders, span, seed)
        write_split(subtree, splitter, members, order, split, left)
    else:
        gain = search_drawn_features(subtree, splitter, members, span, seed, split, left)
    splitter.chooser.search.n_uses[<int>TINY] += 1
    if gain == ILLEGAL:
        return LEAF
    if gain != gain or (gain < 2.0 ** LEAST_GAIN_EXPONENT and members.n < node.rows.n):
        return UNDECIDED
    split.gain = decrease_in_impurity(
        node, settings, gain, value_in(node.layout.fields, &members.total)
    )
    split.middle = span.start + count_bits(left.bits)
    return SPLIT if split.gain >= settings.least_gain else LEAF
