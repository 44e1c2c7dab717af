"""Translate between our trees and scikit-learn's `Tree`."""

import warnings
from typing import Any

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED
from sklearn.tree._tree import Tree as SklearnTree

from .._core.tree import layout
from .._core.tree.topology import depths
from .._forest.settings import Criterion
from .._forest.statistics import node_statistics
from .._forest.targets import first_classes
from .._forest.tree import (
    CATEGORY_BITS,
    CATEGORY_LIST,
    FLOAT64_CUT,
    RUN_GOES_ON,
    Shape,
    Tree,
)
from .._forest.types import Array
from .._persist.storage import check_tree

#: From version 1.10, scikit-learn's nodes can hold a set of categories.
HAS_CATEGORIES = "left_cat_bitset" in NODE_DTYPE.names
_MOST_CATEGORIES = 255
_LEAF_KIND, _BITSET_KIND, _HASH_KIND = -1, 1, 2
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class ExportError(ValueError, AttributeError):
    """scikit-learn cannot express the model. As with NotFittedError, `hasattr` then says no."""


class ReadOnlyTree(SklearnTree):
    """A view of one of our trees. Edits could not reach the model, so they are refused."""

    def __getattribute__(self, name: str) -> Any:
        if name == "threshold" and HAS_CATEGORIES and (self.split_kind == _BITSET_KIND).any():
            raise ValueError(
                "This tree splits categories. Tools that read tree_.threshold, such as shap, "
                "treelite and plot_tree, would take those splits for cuts between numbers."
            )
        value = super().__getattribute__(name)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("tree_ is read-only; edit the result of to_sklearn() instead.")


def to_sklearn_tree(tree: Tree, names: Any, kind: type = SklearnTree) -> Any:
    shape, branches = tree.shape, tree.branches()
    lefts, statistics = branches["left"], node_statistics(tree)
    ids, is_split = tree.public_ids(lefts), lefts != 0

    nodes = np.zeros(len(lefts), NODE_DTYPE)
    nodes["left_child"] = np.where(is_split, ids[lefts], TREE_LEAF)
    nodes["right_child"] = np.where(is_split, ids[lefts + is_split], TREE_LEAF)
    nodes["feature"] = np.where(is_split, branches["feature"], TREE_UNDEFINED)
    nodes["threshold"] = np.where(is_split, _float32_thresholds(branches, names), TREE_UNDEFINED)
    nodes["impurity"] = statistics.impurities
    nodes["n_node_samples"] = statistics.n_rows
    nodes["weighted_n_node_samples"] = statistics.weights
    nodes["missing_go_to_left"] = is_split & (branches["missing_right"] == 0)
    if HAS_CATEGORIES:
        nodes["split_kind"][~is_split] = _LEAF_KIND
    _export_categories(tree, branches, nodes, names)

    n_classes = np.array(shape.n_classes or (1,) * shape.n_outputs, np.intp)
    values = np.zeros((len(lefts), shape.n_outputs, n_classes.max()))
    values[:, _slots(n_classes)] = statistics.values

    extra = (shape.n_categories.astype(np.intp),) if HAS_CATEGORIES else ()
    result = kind(shape.n_features, n_classes, shape.n_outputs, *extra)
    order = np.argsort(ids)
    sizes = {"max_depth": depths(lefts).max(), "node_count": len(lefts)}
    result.__setstate__(sizes | {"nodes": nodes[order], "values": values[order]})
    return result


def _slots(n_classes: Array) -> Array:
    """Return which cells of scikit-learn's padded (outputs, classes) table are in use."""
    return np.arange(n_classes.max()) < n_classes[:, None]


def _bits(words: Array) -> Array:
    return np.unpackbits(words.view(np.uint8), bitorder="little")


def _words(bits: Array) -> Array:
    return np.packbits(bits, bitorder="little").view(np.uint32)


def _name(names: Any, feature: int) -> str:
    return f"column {int(feature) if names is None else names[feature]!r}"


def _float32_thresholds(branches: Array, names: Any) -> Array:
    thresholds = branches["threshold"].copy()
    thresholds[thresholds == _FLOAT32_MAX] = np.inf
    is_fine = branches["kind"] == FLOAT64_CUT
    if is_fine.any():
        listed = ", ".join(_name(names, f) for f in np.unique(branches["feature"][is_fine]))
        warnings.warn(
            f"The model cuts {listed} between values that float32 cannot tell apart. "
            "scikit-learn's tree gets the nearest cut, and may send some rows the other way.",
            stacklevel=2,
        )
    return thresholds


def _export_categories(tree: Tree, branches: Array, nodes: Array, names: Any) -> None:
    for node in np.flatnonzero(np.isin(branches["kind"], (CATEGORY_BITS, CATEGORY_LIST))):
        feature, start = branches["feature"][node], int(branches["threshold"][node])
        n_categories = tree.shape.n_categories[feature]
        if not HAS_CATEGORIES or n_categories > _MOST_CATEGORIES:
            raise ExportError(
                f"The model splits the {n_categories} categories of {_name(names, feature)}. "
                f"scikit-learn's trees can do so from version 1.10, for up to {_MOST_CATEGORIES}."
            )
        words = tree.categories[start + 1 : start + 1 + tree.categories[start]]
        listed = _bits(words)[1 : n_categories + 1]
        goes_left = np.zeros(8 * nodes["left_cat_bitset"][node].nbytes, bool)
        goes_left[:n_categories] = listed == branches["missing_right"][node]
        nodes["left_cat_bitset"][node] = _words(goes_left)
        nodes["split_kind"][node] = _BITSET_KIND
        nodes["threshold"][node] = TREE_UNDEFINED


def from_sklearn_tree(source: Any, shape: Shape, criterion: Criterion, clipped: bool) -> Tree:
    """`clipped` says that monotonic constraints have moved the values."""
    lefts, rights = source.children_left, source.children_right
    splits = np.flatnonzero(lefts != TREE_LEAF)
    # Best-first trees have our order already. In any other, children follow their parents' order.
    adjacent = bool((rights[splits] == lefts[splits] + 1).all())
    order = np.arange(len(lefts)) if adjacent else np.r_[0, np.c_[lefts, rights][splits].ravel()]
    position = np.zeros(len(lefts), np.intp)
    position[order] = np.arange(len(order))
    is_leaf = lefts[order] == TREE_LEAF
    leaves, splits = order[is_leaf], order[~is_leaf]

    branches = np.zeros(len(order), layout.BRANCH)
    branches["left"][~is_leaf] = position[lefts[splits]]
    branches["feature"][~is_leaf] = source.feature[splits]
    branches["missing_right"] = source.missing_go_to_left[order] == 0
    branches["threshold"] = _round_down(source.threshold[order])
    categories = _import_categories(source, order, branches, shape)

    risks = source.impurity * source.weighted_n_node_samples
    gains = np.maximum(risks[splits] - risks[lefts[splits]] - risks[rights[splits]], 0)
    features, index = np.unique(source.feature[splits], return_inverse=True)
    values = source.value
    arrays = _runs(values[leaves], shape) if shape.n_classes else {}
    if not shape.n_classes:
        arrays["leaf_values"] = values[leaves].ravel()
    if clipped or criterion is Criterion.ABSOLUTE_ERROR:
        arrays["node_values"] = values[splits, :, -1].ravel()
        arrays["node_impurities"] = source.impurity[splits]
    if clipped or not shape.n_classes:
        arrays["leaf_impurities"] = source.impurity[leaves[source.n_node_samples[leaves] > 1]]
    tree = Tree(
        shape=shape,
        criterion=criterion,
        scale=1.0,
        preorder=not adjacent,
        nodes=layout.pack(branches, shape.n_features),
        categories=categories,
        gains=np.bincount(index, gains, len(features)).astype(np.float64),
        leaf_rows=layout.narrowest(source.n_node_samples[leaves]),
        leaf_weights=layout.narrowest(source.weighted_n_node_samples[leaves]),
        **arrays,
    )
    check_tree(tree)
    return tree


def _round_down(thresholds: Array) -> Array:
    thresholds = thresholds.clip(-_FLOAT32_MAX, _FLOAT32_MAX)
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _import_categories(source: Any, order: Array, branches: Array, shape: Shape) -> Array:
    """Point the category splits among `branches` into the returned pool."""
    pool: list[int] = []
    if HAS_CATEGORIES:
        kinds, bitsets = source.split_kind[order], source._left_cat_bitset[order]
        for node in np.flatnonzero((kinds > 0) & (branches["left"] != 0)):
            n_categories = shape.n_categories[branches["feature"][node]]
            if kinds[node] == _HASH_KIND:
                goes_left = _mix(np.arange(n_categories, dtype=np.uint32) ^ bitsets[node, 0]) & 1
            else:
                goes_left = _bits(bitsets[node])
            listed = np.zeros(32 * (n_categories // 32 + 1), bool)
            listed[1 : n_categories + 1] = (
                goes_left[:n_categories] == branches["missing_right"][node]
            )
            branches["kind"][node], branches["threshold"][node] = CATEGORY_BITS, len(pool)
            pool += [len(listed) // 32, *_words(listed)]
    return np.array(pool, np.uint32)


def _mix(words: Array) -> Array:
    """Chris Wellons's lowbias32 hash, by which scikit-learn's random splits part categories."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        words = (words ^ (words >> np.uint32(shift))) * np.uint32(factor)
    return words


def _runs(values: Array, shape: Shape) -> dict[str, Array]:
    """Store shares of shape (leaves, outputs, classes) as runs, the largest share first."""
    shares = np.pad(values.reshape(-1, values.shape[2]), ((0, 0), (0, 1)))
    offsets = np.tile(first_classes(shape.n_classes), len(values))
    is_pure = (np.count_nonzero(shares, axis=1) == 1) & (shares.max(axis=1) == 1)
    # Pure leaves of one class share a run.
    keys = np.where(is_pure, offsets + shares.argmax(axis=1), -1 - np.arange(len(shares)))
    _, first, run_of = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(-shares[first], axis=1, kind="stable")
    shares = np.take_along_axis(shares[first], order, axis=1)
    classes = np.where(shares != 0, order, order[:, :1]) + offsets[first, None]
    kept = (shares != 0) | (np.arange(shares.shape[1]) < 2)
    ends = np.cumsum(kept.sum(axis=1))
    run_classes = classes[kept].astype(np.uint32) | np.uint32(RUN_GOES_ON)
    run_classes[ends - 1] ^= np.uint32(RUN_GOES_ON)
    starts = np.r_[0, ends[:-1]].astype(np.uint32)
    return {"leaf_runs": starts[run_of], "run_classes": run_classes, "run_shares": shares[kept]}
