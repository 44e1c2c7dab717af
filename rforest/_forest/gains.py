"""How much a tree's splits decrease impurity."""

import numpy as np

from .statistics import NodeStatistics, node_statistics
from .tree import Tree
from .types import Array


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


def importances_of(tree: Tree) -> Array:
    """Return each feature's share of the decrease in impurity."""
    gains = tree.gains
    if tree.n_nodes > 1 and not len(gains):
        gains = feature_gains(tree.branches(), node_statistics(tree, scaled=True))
    shares = np.zeros(tree.shape.n_features)
    shares[tree.used_features()] = gains / (gains.sum() or 1)
    return shares
