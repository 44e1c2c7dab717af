"""How much a tree's splits decrease impurity."""

from collections.abc import Sequence

import numpy as np

from .._core.tree import layout
from .statistics import NodeStatistics, node_statistics
from .tree import Shape, Tree, of_one_width
from .types import Array

# Small trees are read together, since the calls for each would add a third to the time of growing
# it. A batch has about so many nodes and features in all, which bounds its memory.
_BATCH_SIZE = 1 << 16


def split_gains(lefts: Array, statistics: NodeStatistics) -> Array:
    """Return by how much each node's split lowers the impurity of the whole tree; 0 for a leaf."""
    risks = statistics.impurities * (statistics.weights / statistics.weights[0])
    splits, gains = np.flatnonzero(lefts), np.zeros(len(lefts))
    gains[splits] = risks[splits] - risks[lefts[splits]] - risks[lefts[splits] + 1]
    return np.maximum(gains, 0)


def feature_gains(branches: Array, statistics: NodeStatistics) -> Array:
    """Return a tree's `gains`."""
    splits = np.flatnonzero(branches["left"])
    features = branches["feature"][splits]
    gains = np.bincount(features, split_gains(branches["left"], statistics)[splits])
    return gains[np.bincount(features) > 0].astype(np.float64)


def importances_of(
    shape: Shape, trees: list[Tree], weights: Sequence[float] | None = None
) -> Array:
    """Return each feature's share of a tree's decrease in impurity, summed over the trees."""
    total = np.zeros(shape.n_features)
    factors = np.ones(len(trees)) if weights is None else np.abs(weights)
    most_nodes = max((tree.n_nodes for tree in trees), default=0)
    n_at_once = max(_BATCH_SIZE // (shape.n_features + most_nodes), 1)
    for start in range(0, len(trees), n_at_once):
        batch = trees[start : start + n_at_once]
        gains = list(map(_gains_of, batch))
        owners, features = _used_features(batch)
        sums = np.array([np.add.reduce(own) or 1 for own in gains])
        np.add.at(total, features, factors[start + owners] * (np.concatenate(gains) / sums[owners]))
    return total


def _gains_of(tree: Tree) -> Array:
    if len(tree.gains) or tree.n_nodes == 1:
        return tree.gains
    return feature_gains(tree.branches(), node_statistics(tree, scaled=True))


def _used_features(trees: list[Tree]) -> tuple[Array, Array]:
    """Return the position of the tree, and the feature, of each of the trees' gains."""
    trees, n_features = of_one_width(trees), trees[0].shape.n_features
    nodes = [tree.nodes for tree in trees]
    branches = layout.unpack(np.concatenate(nodes), n_features)
    pairs = (np.arange(len(trees)) * n_features).repeat(list(map(len, nodes))) + branches["feature"]
    return np.divmod(np.flatnonzero(np.bincount(pairs[branches["left"] != 0]) > 0), n_features)
