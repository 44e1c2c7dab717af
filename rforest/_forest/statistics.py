"""What can be said of every node, derived on request from a tree's leaves."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr, rel_entr, xlog1py

from .._core.tree.topology import mix_upwards
from .settings import Criterion
from .targets import first_classes
from .tree import RUN_GOES_ON, Shape, Tree, parents_of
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
    Criterion.EFFECT: Impurity(),
}


def statistics_from_leaves(
    lefts: Array, leaves: NodeStatistics, criterion: Criterion, shape: Shape, scale: float
) -> NodeStatistics:
    """Return the statistics of all nodes. Impurities are those of the targets times `scale`.

    Medians do not follow from the leaves, so for absolute error only the sizes are right.
    """
    is_leaf, parents, impurity = lefts == 0, parents_of(lefts), IMPURITIES[criterion]

    def mixed(of_leaves: Array, parts: Array) -> Array:
        of_nodes = np.zeros((len(lefts), of_leaves.shape[1]))
        of_nodes[is_leaf] = of_leaves
        mix_upwards(lefts, parts, of_nodes)
        return of_nodes

    n_rows, weights = mixed(np.c_[leaves.n_rows, leaves.weights], np.ones(len(lefts))).T
    parts = weights / weights[parents]
    values = mixed(leaves.values, parts)
    if impurity.of_shares:
        impurities = impurity.of_shares(values, shape.n_classes)
    else:
        impurities = _between_children(impurity, parents, weights, values * scale)
        impurities[is_leaf] = leaves.impurities
        mix_upwards(lefts, parts, impurities[:, None])
    return NodeStatistics(n_rows.astype(np.intp), weights, values, impurities)


def _between_children(impurity: Impurity, parents: Array, weights: Array, values: Array) -> Array:
    """Return how far each split's children lie below it in impurity, from their means alone.

    Nothing is subtracted, so a huge target spoils only the nodes that hold it.
    """
    if not impurity.between:
        return np.zeros(len(parents))
    with np.errstate(over="ignore", under="ignore"):
        return _mean_of_children(parents, weights, impurity.between(values, values[parents]))


def _mean_of_children(parents: Array, weights: Array, values: Array) -> Array:
    parts = weights / weights[parents]
    return np.bincount(parents[1:], (parts * values)[1:], len(values)).astype(np.float64)


def node_statistics(tree: Tree, scaled: bool = False) -> NodeStatistics:
    """With `scaled`, impurities are those of the targets times the tree's scale."""

    def in_units(impurities: Array) -> Array:
        return impurities if scaled else _in_target_units(impurities, tree)

    lefts, values = tree.branches()["left"], leaf_values(tree)
    leaves = NodeStatistics(tree.leaf_rows, tree.leaf_weights, values, np.zeros(tree.n_leaves))
    if len(tree.leaf_impurities):
        leaves.impurities[tree.leaf_rows > 1] = in_units(tree.leaf_impurities)
    if tree.shape.n_classes and len(tree.leaf_values):
        # Under monotonic constraints, impurities follow from the shares before clipping.
        leaves = replace(leaves, values=with_complement(tree.leaf_values[:, None], tree.shape))
    scale = tree.scale if scaled else 1.0
    nodes = statistics_from_leaves(lefts, leaves, tree.criterion, tree.shape, scale)
    if len(tree.node_values):
        stored = tree.node_values.reshape(-1, tree.shape.n_outputs)
        nodes.values[lefts != 0] = with_complement(stored, tree.shape)
    if len(tree.node_impurities):
        nodes.impurities[lefts != 0] = in_units(tree.node_impurities)
        nodes.impurities[lefts == 0] = leaves.impurities
    nodes.values[lefts == 0] = values
    return nodes


def with_complement(values: Array, shape: Shape) -> Array:
    """Return numbers as they are, and turn the share of class 1 into those of both classes."""
    return np.c_[1 - values, values][:, -shape.n_values :]


def _in_target_units(impurities: Array, tree: Tree) -> Array:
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
    lefts, nodes = tree.branches()["left"], node_statistics(tree)
    parents, splits = parents_of(lefts), np.flatnonzero(lefts)[::-1]
    impurity, parts = IMPURITIES[tree.criterion], nodes.weights / nodes.weights[0]
    if impurity.between and not len(tree.node_impurities):
        decreases = _between_children(impurity, parents, nodes.weights, nodes.values)
    else:
        scaled = node_statistics(tree, scaled=True).impurities
        decreases = np.maximum(scaled - _mean_of_children(parents, nodes.weights, scaled), 0)
        decreases = _in_target_units(decreases, tree)
    risks, gains = nodes.impurities * parts, (decreases * parts)[splits]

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
