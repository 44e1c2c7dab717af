"""What can be said of every node, derived on request from a tree's leaves."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, rel_entr, xlog1py

from .._core.tree.topology import mix_upwards
from .settings import Criterion
from .targets import first_classes
from .tree import RUN_GOES_ON, Tree, parents_of
from .types import Array


@dataclass(frozen=True)
class NodeStatistics:
    """In the stored order of the nodes."""

    n_rows: Array
    weights: Array
    values: Array  # (nodes, values)
    impurities: Array


@dataclass(frozen=True)
class Impurity:
    """How a criterion's impurity follows from a tree's leaves. With neither way, trees store it."""

    #: For classes: each row's impurity, from its shares and the number of classes of each output.
    of_shares: Callable[[Array, tuple[int, ...]], Array] | None = None
    #: For numbers: what each row of means adds to the loss if it is given another prediction.
    between: Callable[[Array, Array], Array] | None = None


def _gini(shares: Array, n_classes: tuple[int, ...]) -> Array:
    shares = shares.clip(0, 1)
    return (shares * (1 - shares)).sum(axis=1) / len(n_classes)


def _entropy(shares: Array, n_classes: tuple[int, ...]) -> Array:
    return (entr(shares.clip(0, 1)) / np.log(2)).sum(axis=1) / len(n_classes)


def _misclassification(shares: Array, n_classes: tuple[int, ...]) -> Array:
    return 1 - np.maximum.reduceat(shares, first_classes(n_classes), axis=1).mean(axis=1)


def _squared_error(values: Array, predictions: Array) -> Array:
    return np.square(values - predictions).mean(axis=1)


def _half_deviance(values: Array, predictions: Array) -> Array:
    # log1p keeps the digits of means that are large and close, and log those of means far apart.
    excess, divisor = values - predictions, np.where(predictions > 0, predictions, 1)
    is_close = abs(excess) < divisor / 2
    logs = np.where(is_close, xlog1py(values, excess / divisor), rel_entr(values, divisor))
    return np.maximum(logs - excess, 0).mean(axis=1)


IMPURITIES = {
    Criterion.GINI: Impurity(of_shares=_gini),
    Criterion.ENTROPY: Impurity(of_shares=_entropy),
    Criterion.MISCLASSIFICATION: Impurity(of_shares=_misclassification),
    Criterion.SQUARED_ERROR: Impurity(between=_squared_error),
    Criterion.POISSON: Impurity(between=_half_deviance),
    Criterion.ABSOLUTE_ERROR: Impurity(),
    Criterion.LOG_RANK: Impurity(between=_squared_error),
}


class _Nodes:
    """Sums over the nodes of a tree."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.lefts = tree.branches()["left"]
        self.is_leaf = self.lefts == 0
        self.parents = parents_of(self.lefts)
        sizes = self._from_leaves(np.c_[tree.leaf_rows, tree.leaf_weights], np.ones(tree.n_nodes))
        self.n_rows, self.weights = sizes[:, 0].astype(np.intp), sizes[:, 1]
        self.parts = self.weights / self.weights[self.parents]  # of the parent's weight
        self.means = self._from_leaves(leaf_values(tree), self.parts)

    def _from_leaves(self, of_leaves: Array, parts: Array) -> Array:
        of_nodes = np.zeros((len(self.lefts), of_leaves.shape[1]))
        of_nodes[self.is_leaf] = of_leaves
        mix_upwards(self.lefts, parts, of_nodes)
        return of_nodes

    def _mean_of_children(self, values: Array) -> Array:
        return np.bincount(self.parents[1:], (self.parts * values)[1:], len(values))

    def impurities(self) -> tuple[Array, Array]:
        """Return each node's impurity, and how far a split's children lie below it on average."""
        tree, impurity = self.tree, IMPURITIES[self.tree.criterion]
        scaled = np.zeros(tree.n_nodes)
        if len(tree.leaf_impurities):
            scaled[self.is_leaf & (self.n_rows > 1)] = tree.leaf_impurities
        if len(tree.node_impurities):
            scaled[~self.is_leaf] = tree.node_impurities
        elif impurity.between:
            # Nothing is subtracted or scaled, so a huge target spoils only the nodes that hold it.
            with np.errstate(over="ignore", under="ignore"):
                losses = impurity.between(self.means, self.means[self.parents])
            decreases = self._mean_of_children(losses)
            impurities = in_target_units(scaled, tree) + decreases
            mix_upwards(self.lefts, self.parts, impurities[:, None])
            return impurities, decreases
        elif impurity.of_shares:
            scaled = impurity.of_shares(self._unclipped_shares(), tree.shape.n_classes)
        decreases = np.maximum(scaled - self._mean_of_children(scaled), 0)
        return in_target_units(scaled, tree), in_target_units(decreases, tree)

    def _unclipped_shares(self) -> Array:
        if not len(self.tree.leaf_values):
            return self.means
        positive = self._from_leaves(self.tree.leaf_values[:, None], self.parts)
        return np.c_[1 - positive, positive]


def node_statistics(tree: Tree) -> NodeStatistics:
    nodes = _Nodes(tree)
    impurities, values = nodes.impurities()[0], nodes.means
    if len(tree.node_values):
        stored = tree.node_values.reshape(-1, tree.shape.n_outputs)
        values[~nodes.is_leaf] = np.c_[1 - stored, stored][:, -values.shape[1] :]
    return NodeStatistics(nodes.n_rows, nodes.weights, values, impurities)


def in_target_units(impurities: Array, tree: Tree) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        for _ in range(tree.criterion.degree):
            impurities = impurities / tree.scale
    return impurities


def leaf_values(tree: Tree) -> Array:
    """Return each leaf's numbers, or its share of every class."""
    if not tree.shape.n_classes:
        return tree.leaf_values.reshape(tree.n_leaves, -1)
    shares = np.zeros((tree.n_leaves, tree.shape.n_values))
    at = tree.leaf_runs.astype(np.intp)
    leaves = np.arange(len(at)) // tree.shape.n_outputs
    while len(at):
        classes = tree.run_classes[at]
        shares[leaves, classes % RUN_GOES_ON] += tree.run_shares[at]
        leaves, at = leaves[classes >= RUN_GOES_ON], at[classes >= RUN_GOES_ON] + 1
    return shares


def leaf_predictions(tree: Tree) -> Array:
    """Return each leaf's number, or its most likely class, for each output."""
    if not tree.shape.n_classes:
        return leaf_values(tree)
    classes = tree.run_classes[tree.leaf_runs].reshape(tree.n_leaves, -1) % RUN_GOES_ON
    return (classes - first_classes(tree.shape.n_classes)).astype(np.int32)


def pruning_path(tree: Tree) -> tuple[Array, Array]:
    """Return the prices at which weakest links are cut, and the total impurity after each cut."""
    nodes = _Nodes(tree)
    risks, gains = np.array(nodes.impurities()) * (nodes.weights / nodes.weights[0])
    lefts, splits = nodes.lefts, np.flatnonzero(nodes.lefts)[::-1]
    gains = gains[splits]

    # Each subtree has a heap of its cuts: (minus the price, the gain lost, the leaves lost).
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    for node, left, gain in zip(*(a.tolist() for a in (splits, lefts[splits], gains)), strict=True):
        smaller, heap = sorted((heaps.pop(left, []), heaps.pop(left + 1, [])), key=len)
        for cut in smaller:
            heapq.heappush(heap, cut)
        n_leaves = 1
        # Cuts below that cost more than this one are never reached: they go with it.
        while heap and -heap[0][0] >= gain / n_leaves:
            _, more_gain, more_leaves = heapq.heappop(heap)
            gain += more_gain
            n_leaves += more_leaves
        heapq.heappush(heap, (-gain / n_leaves, gain, n_leaves))
        heaps[node] = heap

    cuts = sorted(heaps.get(0, []), reverse=True)
    prices = np.array([0.0, *(-cut[0] for cut in cuts)])
    return prices, np.cumsum([risks[lefts == 0].sum(), *(cut[1] for cut in cuts)])
