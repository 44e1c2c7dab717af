"""Trees as the nodes of ONNX's tree operator, which only compares a feature with a number."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..._forest.tree import CATEGORY_BITS, CATEGORY_LIST, FLOAT32_THRESHOLD, Tree
from ..._forest.types import MAX_CATEGORIES, Array

#: A row goes to `left` if its feature is at most the threshold. Both children are 0 in a leaf.
NODE = np.dtype(
    [("feature", "i8"), ("threshold", "f8"), ("left", "i8"), ("right", "i8"), ("missing_left", "?")]
)
# ONNX Runtime loads a chain by recursion, and 100,000 splits in a row overflow its stack.
_LONGEST_CHAIN = 32


class Nodes:
    """A forest's nodes. Each tree keeps its own numbering, and may get more nodes at the end.

    Each table of ranks becomes a further feature. A set of levels becomes a chain of thresholds.
    """

    def __init__(self, trees: Sequence[Tree], n_categories: Array, dtype: np.dtype) -> None:
        self.of_tree = [_plain_nodes(tree.branches(), dtype) for tree in trees]
        #: For each categorical feature, the rank of each level in each of its further features.
        self.ranks: dict[int, Array] = {}
        self._add_ranks(trees, n_categories)
        self.of_tree = [_with_chains(*pair) for pair in zip(self.of_tree, trees, strict=True)]

    def _add_ranks(self, trees: Sequence[Tree], n_categories: Array) -> None:
        tables = defaultdict(list)
        for tree, nodes in zip(trees, self.of_tree, strict=True):
            for splits, ranks, thresholds in tree.ordered_splits(tree.branches()):
                nodes["threshold"][splits] = thresholds
                tables[int(nodes["feature"][splits[0]])].append((nodes, splits, ranks))
        next_feature = len(n_categories)
        for feature, uses in tables.items():
            self.ranks[feature] = np.empty((n_categories[feature] + 1, len(uses)), np.int32)
            for column, (nodes, splits, ranks) in zip(self.ranks[feature].T, uses, strict=True):
                column[: len(ranks)], column[len(ranks) :] = ranks, ranks[0]
                nodes["feature"][splits] = next_feature
                next_feature += 1


def _plain_nodes(branches: Array, dtype: np.dtype) -> Array:
    nodes = np.zeros(len(branches), NODE)
    is_split = branches["left"] != 0
    nodes["feature"], nodes["threshold"] = branches["feature"], branches["threshold"]
    nodes["left"], nodes["right"] = branches["left"], branches["left"] + is_split
    nodes["missing_left"] = is_split & (branches["missing_right"] == 0)
    if dtype == np.float64:
        is_coarse = is_split & (branches["kind"] == FLOAT32_THRESHOLD)
        nodes["threshold"][is_coarse] = _last_rounding_to(nodes["threshold"][is_coarse])
    return nodes


def _last_rounding_to(thresholds: Array) -> Array:
    """Return the largest float64 values that a cast to float32 takes to at most the thresholds."""
    with np.errstate(over="ignore"):
        middles = (thresholds + np.nextafter(thresholds.astype(np.float32), np.inf)) / 2
        rounds_up = middles.astype(np.float32) > thresholds
    return np.where(rounds_up, np.nextafter(middles, -np.inf), middles)


def _with_chains(nodes: Array, tree: Tree) -> Array:
    """Replace each set of levels with a threshold after each run of levels that go one way."""
    branches, chains = tree.branches(), _Chains(len(nodes))
    for node in np.flatnonzero(np.isin(branches["kind"], (CATEGORY_BITS, CATEGORY_LIST))):
        # Levels that a warm start has added since go where missing values go.
        [goes_left] = tree.levels_going_left(branches[[node]])
        goes_left = np.append(goes_left, goes_left[0])
        ends = np.append(np.flatnonzero(np.diff(goes_left)), len(goes_left) - 1)
        sides = ~goes_left[ends]
        if len(ends) == 1:  # an empty run keeps the other child in the tree
            ends, sides = np.append(-1, ends), np.append(~sides, sides)
        nodes[node] = chains.choose(branches["feature"][node], ends, nodes["left"][node] + sides)
    return np.concatenate([nodes, *chains.added])


class _Chains:
    """The splits of a chain share their children, which ONNX Runtime allows on the left only."""

    def __init__(self, n_nodes: int) -> None:
        self._n_nodes = n_nodes
        self.added: list[Array] = []

    def choose(self, feature: int, ends: Array, children: Array) -> np.void:
        """Return a node that sends each run of levels to its child. The last run has no end."""
        if len(ends) > _LONGEST_CHAIN:
            parts = np.array_split(np.arange(len(ends)), -(-len(ends) // _LONGEST_CHAIN))
            heads = []
            for part in parts:
                thresholds = np.append(ends[part[:-1]], MAX_CATEGORIES + 1)
                unreached = self._add(np.zeros(1, NODE))
                heads.append(self._chain(feature, thresholds, children[part], unreached))
            starts = self._add(np.array(heads, NODE)) + np.arange(len(heads))
            return self.choose(feature, ends[[part[-1] for part in parts]], starts)
        return self._chain(feature, ends[:-1], children[:-1], children[-1])

    def _chain(self, feature: int, thresholds: Array, lefts: Array, last_right: int) -> np.void:
        chain = np.zeros(len(thresholds), NODE)
        chain["feature"], chain["threshold"], chain["left"] = feature, thresholds, lefts
        chain["right"] = np.append(self._n_nodes + np.arange(len(thresholds) - 1), last_right)
        self._add(chain[1:])
        return chain[0]

    def _add(self, nodes: Array) -> int:
        self.added.append(nodes)
        self._n_nodes += len(nodes)
        return self._n_nodes - len(nodes)
