"""Read scikit-learn's `Tree` as one of ours."""

import numpy as np

from .._core.tree import layout
from .._forest.assembly import tree_from_statistics
from .._forest.settings import Criterion
from .._forest.statistics import NodeStatistics
from .._forest.tree import CATEGORY_BITS, Shape, Tree
from .._forest.types import FLOAT32_MAX, Array
from .._persist.trees import check_tree
from .._sklearn import HAS_CATEGORIES
from .sklearn_nodes import HASH_KIND, TREE_LEAF, SklearnTree, bitset_of, value_slots


def from_sklearn_tree(
    source: SklearnTree, shape: Shape, criterion: Criterion, clipped: bool
) -> Tree:
    """`clipped` says that monotonic constraints have moved the values."""
    lefts, rights = source.children_left, source.children_right
    splits = np.flatnonzero(lefts != TREE_LEAF)
    # Best-first trees have our order already. In any other, children follow their parents' order.
    adjacent = bool((rights[splits] == lefts[splits] + 1).all())
    order = np.arange(len(lefts)) if adjacent else np.r_[0, np.c_[lefts, rights][splits].ravel()]
    position = np.zeros(len(lefts), np.intp)
    position[order] = np.arange(len(order))
    is_leaf = lefts[order] == TREE_LEAF
    splits = order[~is_leaf]

    branches = np.zeros(len(order), layout.BRANCH)
    branches["left"][~is_leaf] = position[lefts[splits]]
    branches["feature"][~is_leaf] = source.feature[splits]
    branches["missing_right"] = source.missing_go_to_left[order] == 0
    branches["threshold"] = _round_down(source.threshold[order])
    categories = _import_categories(source, order, branches, shape)

    statistics = NodeStatistics(
        source.n_node_samples[order],
        source.weighted_n_node_samples[order],
        source.value[order][:, value_slots(shape)],
        source.impurity[order],
    )
    tree = tree_from_statistics(
        branches,
        statistics,
        shape=shape,
        criterion=criterion,
        scale=1.0,
        preorder=not adjacent,
        clipped=clipped,
        categories=categories,
    )
    check_tree(tree)
    return tree


def _round_down(thresholds: Array) -> Array:
    thresholds = thresholds.clip(-FLOAT32_MAX, FLOAT32_MAX)
    nearest = thresholds.astype(np.float32)
    return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=nearest > thresholds)


def _import_categories(source: SklearnTree, order: Array, branches: Array, shape: Shape) -> Array:
    """Point the category splits among `branches` into the returned pool."""
    pool: list[int] = []
    if HAS_CATEGORIES:
        kinds, bitsets = source.split_kind[order], source._left_cat_bitset[order]
        for node in np.flatnonzero((kinds > 0) & (branches["left"] != 0)):
            n_categories = shape.n_categories[branches["feature"][node]]
            goes_left: Array
            if kinds[node] == HASH_KIND:
                goes_left = _mix(np.arange(n_categories, dtype=np.uint32) ^ bitsets[node, 0]) & 1
            else:
                goes_left = np.unpackbits(bitsets[node].view(np.uint8), bitorder="little")
            listed = np.zeros(32 * (n_categories // 32 + 1), bool)
            listed[1 : n_categories + 1] = (
                goes_left[:n_categories] == branches["missing_right"][node]
            )
            branches["kind"][node], branches["threshold"][node] = CATEGORY_BITS, len(pool)
            pool += [len(listed) // 32, *bitset_of(listed)]
    return np.array(pool, np.uint32)


def _mix(words: Array) -> Array:
    """Chris Wellons's lowbias32 hash, by which scikit-learn's random splits part categories."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        words = (words ^ (words >> np.uint32(shift))) * np.uint32(factor)
    return words
