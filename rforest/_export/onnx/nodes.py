"""Trees as the nodes of ONNX's tree operator, which only compares a feature with a number."""

import numpy as np

from ..._forest.tree import CATEGORY_BITS, CATEGORY_LIST, FLOAT32_THRESHOLD, Tree
from ..._forest.types import MAX_CATEGORIES, Array

#: A row goes to `left` if its feature is at most the threshold. Both children are 0 in a leaf.
NODE = np.dtype(
    [("feature", "i8"), ("threshold", "f8"), ("left", "i8"), ("right", "i8"), ("missing_left", "?")]
)
# ONNX Runtime loads a chain by recursion, and 100,000 splits in a row overflow its stack.
_LONGEST_CHAIN = 32


def nodes_of(tree: Tree, dtype: np.dtype, n_features: int) -> tuple[Array, list[tuple[int, Array]]]:
    """Return a tree's nodes, which keep their numbers, and its tables of ranks with their features.

    Each table becomes a further feature, after the first `n_features`. A set of levels becomes a
    chain of thresholds, whose nodes come at the end.
    """
    branches, tables = tree.branches(), []
    nodes = _plain_nodes(branches, dtype)
    for table, (splits, ranks, thresholds) in enumerate(tree.ordered_splits(branches)):
        feature = int(branches["feature"][splits[0]])
        # Levels that a warm start has added since go where missing values go.
        n_added = tree.shape.n_categories[feature] + 1 - len(ranks)
        tables.append((feature, np.append(ranks, ranks[:1].repeat(n_added)).astype(np.int32)))
        nodes["feature"][splits], nodes["threshold"][splits] = n_features + table, thresholds
    return _with_chains(nodes, tree, branches), tables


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


def _with_chains(nodes: Array, tree: Tree, branches: Array) -> Array:
    """Replace each set of levels with a threshold after each run of levels that go one way."""
    chains = _Chains(len(nodes))
    for node in np.flatnonzero(np.isin(branches["kind"], (CATEGORY_BITS, CATEGORY_LIST))):
        [goes_left] = tree.levels_going_left(branches[[node]])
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
