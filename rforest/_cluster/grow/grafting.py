"""Join a top and its subtrees into one tree, and apply the limits that concern the whole."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..._core.tree.topology import preorder_ids
from ..._forest.assembly import split_gains, tree_from_statistics
from ..._forest.grow.keys import Keys
from ..._forest.grow.samples import LeafSamples
from ..._forest.statistics import NodeStatistics
from ..._forest.tree import Tree
from ..._forest.types import Array
from ..tasks import Sized
from .engine import split_on_levels
from .leaves import Summaries, describe_nodes
from .plan import ClusterPlan
from .structure import Structure

# As in the builder, a limit that is met but for rounding is met.
_LEAST_GAIN_MARGIN, _PRICE_MARGIN = 1 - 1e-12, 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Subtree(Sized):
    """What one tree has below a leaf of its top."""

    leaf: int
    structure: Structure
    rows: Summaries


def graft_tree(
    top: Structure,
    by_bucket: Sequence[list[Subtree]],
    others: Sequence[Summaries],
    keys: Keys | None,
    plan: ClusterPlan,
) -> Tree:
    """Return the whole tree. `others` are the rows of the top's leaves that have no subtree."""
    subtrees = list(chain.from_iterable(by_bucket))
    structure, places = top.graft([s.leaf for s in subtrees], [s.structure for s in subtrees])
    moved = (subtree.rows.moved(place) for subtree, place in zip(subtrees, places, strict=True))
    rows = Summaries.join([*others, *moved])
    statistics = describe_nodes(structure, rows, plan)

    splits = _splits_to_keep(structure, np.flatnonzero(top.lefts), statistics, plan)
    kept, nodes = structure.relink(0, splits, structure.lefts[splits, None] + np.arange(2))
    rows = rows.moved(_places_after_pruning(structure, nodes))
    if len(nodes) < len(structure.branches):
        statistics = describe_nodes(kept, rows, plan)
    else:
        statistics = NodeStatistics(*(array[nodes] for array in vars(statistics).values()))
    return _assemble(
        kept if keys is None else split_on_levels(kept, keys, plan), rows, statistics, plan
    )


def _assemble(
    structure: Structure, rows: Summaries, statistics: NodeStatistics, plan: ClusterPlan
) -> Tree:
    settings = plan.settings
    if settings.monotonic is not None:
        values = _monotonic_values(structure, statistics.values[:, -1], settings.monotonic)
        # With two classes, the constraint is on the share of the second.
        statistics = replace(
            statistics, values=np.c_[1 - values, values][:, -plan.shape.n_values :]
        )
    tree = tree_from_statistics(
        structure.branches,
        statistics,
        shape=plan.shape,
        criterion=settings.criterion,
        scale=plan.scale,
        preorder=not settings.max_leaf_nodes or settings.ccp_alpha > 0,
        clipped=settings.monotonic is not None,
        categories=structure.categories,
    )
    if not plan.keeps_samples:
        return tree
    leaves = structure.leaves.searchsorted(rows.nodes).astype(np.int32)
    return LeafSamples(plan.targets(rows.values)).filled(tree, leaves, rows.weights)


def _splits_to_keep(
    structure: Structure, top_splits: Array, statistics: NodeStatistics, plan: ClusterPlan
) -> Array:
    """Return the splits that the builder would have made and kept, in the order of making."""
    settings, lefts = plan.settings, structure.lefts
    gains = split_gains(lefts, statistics)
    allowed = lefts != 0
    # The subtrees were held to these limits as they grew, but the top saw only a sample.
    least_gain = plan.scaled(settings.min_impurity_decrease) * _LEAST_GAIN_MARGIN
    allowed[top_splits] = (
        (statistics.n_rows[top_splits] >= settings.min_samples_split)
        & (gains[top_splits] >= least_gain)
        & ~_is_pure(lefts, top_splits, statistics)[top_splits]
    )
    if settings.max_leaf_nodes:
        splits = _best_first(lefts, allowed, gains, settings.max_leaf_nodes - 1)
        allowed = np.bincount(splits, minlength=len(lefts)) > 0
    else:
        splits = preorder_ids(lefts).argsort()
    levels = structure.splits_by_depth()
    if settings.ccp_alpha > 0:
        price = plan.scaled(settings.ccp_alpha) * _PRICE_MARGIN
        profits = np.zeros(len(lefts))
        for level in reversed(levels):
            profit = gains[level] - price + profits[lefts[level]] + profits[lefts[level] + 1]
            profits[level] = np.maximum(profit, 0) * allowed[level]
        allowed = profits > 0
    for level in levels:
        allowed[lefts[level, None] + np.arange(2)] &= allowed[level, None]
    return splits[allowed[splits]]


def _is_pure(lefts: Array, top_splits: Array, statistics: NodeStatistics) -> Array:
    """Compare the leaves themselves: a pure split's own impurity may be rounded above 0."""
    is_pure = (lefts == 0) & (statistics.impurities == 0)
    witness = np.arange(len(lefts))  # a leaf below each pure node
    for node in top_splits[::-1]:
        children = slice(lefts[node], lefts[node] + 2)
        left, right = statistics.values[witness[children]]
        is_pure[node] = is_pure[children].all() and (left == right).all()
        witness[node] = witness[lefts[node]]
    return is_pure


def _best_first(lefts: Array, allowed: Array, gains: Array, n_splits: int) -> Array:
    splits: list[int] = []
    frontier = [(0.0, 0)] if allowed[0] else []
    while frontier and len(splits) < n_splits:
        splits.append(heapq.heappop(frontier)[1])
        left = int(lefts[splits[-1]])
        for child in (left, left + 1):
            if allowed[child]:
                heapq.heappush(frontier, (-gains[child], child))
    return np.array(splits, np.intp)


def _places_after_pruning(structure: Structure, kept: Array) -> Array:
    """Return each node's new place, or that of the leaf that has taken it in."""
    places = np.full(len(structure.branches), -1)
    places[kept] = np.arange(len(kept))
    for level in structure.splits_by_depth():
        children = structure.lefts[level, None] + np.arange(2)
        places[children] = np.where(places[children] < 0, places[level, None], places[children])
    return places


def _monotonic_values(structure: Structure, values: Array, directions: Array) -> Array:
    """Keep all values on the low side of each constrained split under those on its high side."""
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for level in structure.splits_by_depth():
        direction = directions[structure.branches["feature"][level]]
        low, high = (structure.lefts[level] + side for side in (direction < 0, direction >= 0))
        middle = (values[low] / 2 + values[high] / 2).clip(lower[level], upper[level])
        lower[low], upper[low] = lower[level], np.where(direction, middle, upper[level])
        lower[high], upper[high] = np.where(direction, middle, lower[level]), upper[level]
    return values.clip(lower, upper)
