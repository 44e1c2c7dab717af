"""What can be said of every node, derived on request from a tree's leaves."""

import heapq
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, kl_div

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


def node_statistics(tree: Tree) -> NodeStatistics:
    lefts = tree.branches()["left"]
    is_leaf = lefts == 0

    def from_leaves(of_leaves: Array, parts: Array) -> Array:
        of_nodes = np.zeros((len(lefts), of_leaves.shape[1]))
        of_nodes[is_leaf] = of_leaves
        mix_upwards(lefts, parts, of_nodes)
        return of_nodes

    sizes = from_leaves(np.c_[tree.leaf_rows, tree.leaf_weights], np.ones(len(lefts)))
    n_rows, weights = sizes[:, 0].astype(np.intp), sizes[:, 1]
    parents = parents_of(lefts)
    parts = weights / weights[parents]
    values = from_leaves(leaf_values(tree), parts)

    impurities = np.zeros(len(lefts))
    if len(tree.leaf_impurities):
        impurities[is_leaf & (n_rows > 1)] = tree.leaf_impurities
    if len(tree.node_impurities):
        impurities[~is_leaf] = tree.node_impurities
    elif not tree.shape.n_classes:
        # A split's loss is its children's, plus the loss of their values around its own.
        losses = _loss_between(values * tree.scale, values[parents] * tree.scale, tree.criterion)
        impurities += np.bincount(parents[1:], (parts * losses)[1:], len(lefts))
        mix_upwards(lefts, parts, impurities[:, None])
    elif len(tree.leaf_values):
        unclipped = from_leaves(tree.leaf_values[:, None], parts)
        impurities = _class_impurities(np.c_[1 - unclipped, unclipped], (2,), tree.criterion)
    else:
        impurities = _class_impurities(values, tree.shape.n_classes, tree.criterion)

    if len(tree.node_values):
        stored = tree.node_values.reshape(-1, tree.shape.n_outputs)
        values[~is_leaf] = np.c_[1 - stored, stored][:, -values.shape[1] :]
    return NodeStatistics(n_rows, weights, values, in_target_units(impurities, tree))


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


def _loss_between(values: Array, predictions: Array, criterion: Criterion) -> Array:
    if criterion is Criterion.POISSON:
        return np.maximum(kl_div(values, predictions), 0).mean(axis=1)
    return np.square(values - predictions).mean(axis=1)


def _class_impurities(shares: Array, n_classes: tuple[int, ...], criterion: Criterion) -> Array:
    if criterion is Criterion.MISCLASSIFICATION:
        return 1 - np.maximum.reduceat(shares, first_classes(n_classes), axis=1).mean(axis=1)
    shares = shares.clip(0, 1)
    terms = entr(shares) / np.log(2) if criterion is Criterion.ENTROPY else shares * (1 - shares)
    return terms.sum(axis=1) / len(n_classes)


def pruning_path(tree: Tree) -> tuple[Array, Array]:
    """Return the prices at which weakest links are cut, and the total impurity after each cut."""
    statistics = node_statistics(tree)
    risks = statistics.impurities * (statistics.weights / statistics.weights[0])
    lefts = tree.branches()["left"]
    splits = np.flatnonzero(lefts)[::-1]
    gains = np.maximum(risks[splits] - risks[lefts[splits]] - risks[lefts[splits] + 1], 0)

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
