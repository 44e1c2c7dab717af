"""Find the trees' trunks, and lay out the index that they are passed with (see rowsets.pxd)."""
import numpy as np

from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint8_t, uint32_t

from ..base.lanes cimport PADDING, bit_length
from ..base.runtime cimport address
from ..base.sorting cimport index_of, item_of, key_of
from ..tree.nodes cimport KIND_BITS, KIND_MASK, feature_bits, feature_of, infinite_key, offset_of
from .rowsets cimport MAX_SPLITS, N_CODES, RowSet, TrunkFeature, TrunkSplit, gray_code

SPLIT = np.dtype(
    [("high", "u4"), ("low", "u4")]
    + [(name, "u2") for name in ("first", "middle", "end", "missing_right")]
)
FEATURE = np.dtype(
    [(name, "i4") for name in ("number", "low_bits", "high_bits", "first_key", "first_set")]
)

cdef enum:
    MOST_LISTED = 4 * N_CODES  # splits that may compete for a place in one trunk
    ONE_DIGIT_BITS = 5  # ranks of up to this many bits have no low digit


cdef struct Trunk:
    # Splits, breadth first.
    int32_t nodes[MOST_LISTED + 2]
    int32_t n_splits


cdef struct Tree:
    const uint32_t* nodes
    int feature_bits
    uint32_t* n_rows  # per node, and room for as many more numbers


cdef void count_rows(
    const Tree* tree, Py_ssize_t n_nodes, const uint32_t* leaf_rows
) noexcept nogil:
    """Leaves and splits have a loop each, so that neither takes a branch."""
    cdef const uint32_t* nodes = tree.nodes
    cdef uint32_t* n_rows = tree.n_rows
    cdef uint32_t* splits = n_rows + n_nodes
    cdef int n_bits = tree.feature_bits
    cdef size_t i, node, left, n_splits = 0
    for node in range(<size_t>n_nodes):
        n_rows[node], splits[n_splits] = leaf_rows[node - n_splits], node
        n_splits += nodes[2 * node + 1] != 0
    for i in range(n_splits):
        node = splits[n_splits - 1 - i]
        left = node + offset_of(nodes[2 * node + 1], n_bits)
        n_rows[node] = n_rows[left] + n_rows[left + 1]


cdef inline Py_ssize_t left_of(const Tree* tree, Py_ssize_t node) noexcept nogil:
    return node + offset_of(tree.nodes[2 * node + 1], tree.feature_bits)


cdef inline int belongs(const Tree* tree, Py_ssize_t node, uint32_t least_rows) noexcept nogil:
    cdef uint32_t link = tree.nodes[2 * node + 1]
    return (link != 0) & (link & KIND_MASK == 0) & (tree.n_rows[node] >= least_rows)


cdef void list_splits(const Tree* tree, uint32_t least_rows, int most, Trunk* trunk) noexcept nogil:
    """List the numeric splits that enough rows reach through others, up to about `most`."""
    cdef Py_ssize_t left, i = 0, n = belongs(tree, 0, least_rows)
    trunk.nodes[0] = 0
    while i < n < most:
        left = left_of(tree, trunk.nodes[i])
        trunk.nodes[n] = left
        n += belongs(tree, left, least_rows)
        trunk.nodes[n] = left + 1
        n += belongs(tree, left + 1, least_rows)
        i += 1
    trunk.n_splits = min(n, most)


cdef void choose_splits(const Tree* tree, double least_share, Trunk* trunk) noexcept nogil:
    """If too many splits have that share of the rows, bisect for one that few enough have."""
    cdef int32_t n_rows[MOST_LISTED]
    cdef int32_t i, n, middle, low = <int32_t>((tree.n_rows[0] & INT32_MAX) * least_share), high
    list_splits(tree, low, MOST_LISTED, trunk)
    if trunk.n_splits <= MAX_SPLITS:
        return
    for i in range(trunk.n_splits):
        n_rows[i] = tree.n_rows[trunk.nodes[i]]
    high = tree.n_rows[0] & INT32_MAX
    while high - low > 1:
        middle, n = low + (high - low) // 2, 0
        for i in range(trunk.n_splits):
            n += n_rows[i] >= middle
        low, high = (middle, high) if n > MAX_SPLITS else (low, middle)
    list_splits(tree, high, MAX_SPLITS, trunk)


cdef void number_exits(
    const Tree* tree, const Trunk* trunk, TrunkSplit* splits, int32_t* exits
) noexcept nogil:
    # Arrays here have an extra place, for a child that is an exit.
    cdef uint8_t children[N_CODES][2]
    cdef int32_t sizes[N_CODES]
    cdef int32_t firsts[N_CODES]
    cdef int32_t i, side, child, is_split, first, middle, listed = 1, n = trunk.n_splits
    for i in range(n):
        for side in range(2):
            is_split = (listed < n) & (trunk.nodes[listed] == left_of(tree, trunk.nodes[i]) + side)
            children[i][side] = n + (listed - n) * is_split
            listed += is_split
    sizes[n] = 1
    for i in range(n - 1, -1, -1):
        sizes[i] = sizes[children[i][0]] + sizes[children[i][1]]
    firsts[0] = 0
    exits[0] = exit_at(tree, 0)
    for i in range(n):
        first, child = firsts[i], left_of(tree, trunk.nodes[i])
        middle = first + sizes[children[i][0]]
        splits[i].first, splits[i].middle = first * sizeof(RowSet), middle * sizeof(RowSet)
        splits[i].end = (first + sizes[i]) * sizeof(RowSet)
        firsts[children[i][0]], firsts[children[i][1]] = first, middle
        # A child that is a split of the trunk will write over its entry.
        exits[gray_code(first)] = exit_at(tree, child)
        exits[gray_code(middle)] = exit_at(tree, child + 1)


cdef inline int32_t exit_at(const Tree* tree, int32_t node) noexcept nogil:
    """Return a split's complement or a leaf's number, by masks and not by a branch."""
    cdef int32_t is_split = -<int32_t>(tree.nodes[2 * node + 1] != 0)
    return ~node & is_split | (tree.nodes[2 * node] - infinite_key(tree.nodes)) & ~is_split


def trim_trees(list trees, double least_share):
    """Return the trunks' splits, without their sets; where each tree's start; and the exits.

    Also return each split's feature, an item of its signed key and its index, and how many steps
    the trunks save a training row.
    """
    cdef Py_ssize_t t, i, at = 0, most = len(trees) * MAX_SPLITS
    all_splits = np.empty(most, SPLIT)
    cdef TrunkSplit* splits = <TrunkSplit*>address(all_splits)
    cdef int32_t[::1] features = np.empty(most, np.int32)
    cdef int64_t[::1] items = np.empty(most, np.int64), starts = np.zeros(len(trees) + 1, np.int64)
    cdef int32_t[:, ::1] exits = np.zeros((len(trees), N_CODES), np.int32)
    cdef uint32_t[::1] n_rows = np.empty(2 * max(len(each.nodes) for each in trees), np.uint32)
    cdef Tree tree = Tree(NULL, feature_bits(trees[0].shape.n_features), &n_rows[0])
    cdef const uint32_t* node
    cdef double steps = 0, per_row
    cdef Trunk trunk
    for t, each in enumerate(trees):
        leaf_rows = each.leaf_rows.astype(np.uint32)
        tree.nodes = <const uint32_t*>address(each.nodes)
        count_rows(&tree, len(each.nodes), <const uint32_t*>address(leaf_rows))
        choose_splits(&tree, least_share, &trunk)
        number_exits(&tree, &trunk, splits + at, &exits[t, 0])
        per_row = 1.0 / max(n_rows[0], 1)
        for i in range(trunk.n_splits):
            node = tree.nodes + 2 * trunk.nodes[i]
            splits[at].missing_right = node[1] >> (KIND_BITS + tree.feature_bits) & 1
            features[at] = feature_of(node[1], tree.feature_bits)
            items[at] = item_of(node[0] ^ <uint32_t>INT32_MIN, at)
            steps += n_rows[trunk.nodes[i]] * per_row
            at += 1
        starts[t + 1] = at
    return all_splits[:at], starts.base, exits.base, features.base[:at], items.base[:at], steps


def sort_by_feature(const int32_t[::1] features, const int64_t[::1] items, next_places):
    """Return the items sorted, feature by feature. `next_places` is where each feature's start."""
    result = np.empty(items.shape[0], np.int64)
    cdef int64_t[::1] grouped = result, ends = next_places.copy()
    cdef Py_ssize_t i
    for i in range(items.shape[0]):
        grouped[ends[features[i]]] = items[i]
        ends[features[i]] += 1
    for i in np.flatnonzero(ends.base - next_places > 1).tolist():
        result[next_places[i] : ends[i]].sort()
    return result


cdef Py_ssize_t rank_keys(
    const int64_t* items, Py_ssize_t n, int32_t* keys, int32_t* ranks
) noexcept:
    """List the distinct keys of sorted items, and the least rank that exceeds each item's."""
    cdef Py_ssize_t i, n_keys = 0
    for i in range(n):
        keys[n_keys] = key_of(items[i])
        n_keys += (i == 0) | (key_of(items[i]) != key_of(items[max(i - 1, 0)]))
        ranks[i] = n_keys
    return n_keys


cdef void write_search_tree(const int32_t* keys, size_t n_keys, int n_bits, int32_t* out) noexcept:
    cdef size_t i, rank
    cdef int depth
    for depth in range(n_bits):
        for i in range(<size_t>1 << depth):
            rank = (2 * i + 1) << (n_bits - 1 - depth)
            out[(<size_t>1 << depth) + i] = keys[rank - 1] if rank <= n_keys else INT32_MAX


def lay_out_index(const int64_t[::1] items, const int64_t[::1] counts, all_splits):
    """Give the splits their sets. Return the features, their keys, and the number of sets.

    The items are sorted, and `counts` says how many each feature has.
    """
    numbers = np.flatnonzero(counts).tolist()
    all_features = np.empty(len(numbers), FEATURE)
    cdef TrunkFeature* feature = <TrunkFeature*>address(all_features)
    cdef TrunkSplit* splits = <TrunkSplit*>address(all_splits)
    cdef int32_t[::1] search_trees = np.empty(2 * items.shape[0] + PADDING, np.int32)
    cdef int32_t[:, ::1] spare = np.empty((2, np.max(counts) + 1), np.int32)
    cdef Py_ssize_t number, i, n_keys, start = 0, first_key = 0, n_sets = 0
    cdef int n_bits, low_bits
    cdef TrunkSplit* split
    for number in numbers:
        n_keys = rank_keys(&items[start], counts[number], &spare[0, 0], &spare[1, 0])
        n_bits = bit_length(n_keys)
        low_bits = n_bits // 2 if n_bits > ONE_DIGIT_BITS else 0
        feature[0] = TrunkFeature(number, low_bits, n_bits - low_bits, first_key, n_sets)
        write_search_tree(&spare[0, 0], n_keys, n_bits, &search_trees[first_key])
        for i in range(counts[number]):
            split = splits + index_of(items[start + i])
            split.low = (n_sets + (spare[1, i] & ((1 << low_bits) - 1))) * sizeof(RowSet)
            split.high = (n_sets + (1 << low_bits) + (spare[1, i] >> low_bits)) * sizeof(RowSet)
        start += counts[number]
        first_key += 1 << n_bits
        n_sets += (1 << low_bits) + (1 << feature.high_bits) + 1
        feature += 1
    return all_features, search_trees.base[: first_key + PADDING].copy(), n_sets
