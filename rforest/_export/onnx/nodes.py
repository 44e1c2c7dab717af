"""Trees as the nodes of ONNX's tree operator, which only compares a feature with a number."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..._forest.tree import CATEGORY_BITS, CATEGORY_LIST, FLOAT32_CUT, Tree
from ..._forest.types import Array

#: A row goes to `left` if its feature is at most the threshold. Both children are 0 in a leaf.
NODE = np.dtype(
    [("feature", "i8"), ("threshold", "f8"), ("left", "i8"), ("right", "i8"), ("missing_left", "?")]
)


class Nodes:
    """A forest's nodes. Each tree keeps its own numbering, and may get more nodes at the end.

    Each table of ranks becomes a further feature. A set of levels becomes a chain of cuts.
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
            for splits, ranks, cuts in tree.ordered_splits(tree.branches()):
                nodes["threshold"][splits] = cuts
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
        is_coarse = is_split & (branches["kind"] == FLOAT32_CUT)
        nodes["threshold"][is_coarse] = _last_rounding_to(nodes["threshold"][is_coarse])
    return nodes


def _last_rounding_to(thresholds: Array) -> Array:
    """Return the largest float64 values that a cast to float32 takes to at most the thresholds."""
    with np.errstate(over="ignore"):
        middles = (thresholds + np.nextafter(thresholds.astype(np.float32), np.inf)) / 2
        rounds_up = middles.astype(np.float32) > thresholds
    return np.where(rounds_up, np.nextafter(middles, -np.inf), middles)


def _with_chains(nodes: Array, tree: Tree) -> Array:
    """Replace each split by a set with one cut after each run of levels that go the same way.

    The cuts of a chain share their children. ONNX Runtime allows that on the left only.
    """
    branches, chains, n_nodes = tree.branches(), [], len(nodes)
    for node in np.flatnonzero(np.isin(branches["kind"], (CATEGORY_BITS, CATEGORY_LIST))):
        # Levels that a warm start has added since go where missing values go.
        [goes_left] = tree.levels_going_left(branches[[node]])
        children = branches["left"][node] + ~np.append(goes_left, goes_left[0])
        run_ends = np.flatnonzero(np.diff(children))
        chain = np.zeros(max(len(run_ends), 1), NODE)
        chain["feature"] = branches["feature"][node]
        chain["right"] = n_nodes + np.arange(len(chain))
        if len(run_ends):
            chain["threshold"], chain["left"] = run_ends, children[run_ends]
        else:  # all levels go one way, so a cut that no row passes leads to the other child
            chain["threshold"], chain["left"] = -1, 2 * branches["left"][node] + 1 - children[0]
        chain["right"][-1] = children[-1]
        nodes[node] = chain[0]
        chains.append(chain[1:])
        n_nodes += len(chain) - 1
    return np.concatenate([nodes, *chains])
