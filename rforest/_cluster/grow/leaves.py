"""Summaries of a tree's rows that can be made in pieces, and the nodes' statistics from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ..._forest.filling import fill
from ..._forest.settings import Criterion
from ..._forest.statistics import (
    IMPURITIES,
    NodeStatistics,
    node_statistics,
    statistics_from_leaves,
)
from ..._forest.structure import Structure
from ..._forest.types import Array
from ..tasks import Sized
from .plan import ClusterPlan


@dataclass(frozen=True, eq=False)
class Summaries(Sized):
    """An entry for each of some sets of rows. Each set lies in one leaf, which may have several."""

    nodes: Array
    n_rows: Array
    weights: Array
    values: Array  # (sets, values): the mean targets, or the shares of the classes
    losses: Array  # the mean loss of numeric targets around their values

    @classmethod
    def of_rows(
        cls, nodes: Array, targets: Array, weights: Array, plan: ClusterPlan
    ) -> "Summaries":
        """Summarise rows as far as the forest allows. Those of weight 0 are left out."""
        drawn = weights != 0
        nodes, targets, weights = nodes[drawn], targets[drawn], weights[drawn]
        # Weights of either sign stay apart, as they might cancel in a part of a leaf.
        ids, sets = _number(2 * nodes + (weights < 0))
        if not plan.shape.n_classes:
            ones, zeros = np.ones(len(nodes), np.int32), np.zeros(len(nodes))
            rows = cls(nodes, ones, weights, targets, zeros)
            return rows if plan.needs_each_row else rows.pool(ids // 2, sets, plan)
        totals = np.bincount(sets, weights)
        cells = (sets[:, None] * plan.shape.n_values + targets).ravel()
        sums = np.bincount(cells, weights.repeat(targets.shape[1]), len(ids) * plan.shape.n_values)
        shares = sums.reshape(len(ids), plan.shape.n_values) / totals[:, None]
        return cls(ids // 2, np.bincount(sets), totals, shares, np.zeros(len(ids)))

    @classmethod
    def join(cls, pieces: Sequence["Summaries"]) -> "Summaries":
        return cls(*(np.concatenate([getattr(p, f.name) for p in pieces]) for f in fields(cls)))

    def moved(self, places: Array) -> "Summaries":
        """Follow the nodes to their new places."""
        return replace(self, nodes=places[self.nodes])

    def pool(self, nodes: Array, sets: Array, plan: ClusterPlan) -> "Summaries":
        """Merge each entry into its new set, which lies in the leaf `nodes[set]`."""
        weights = np.bincount(sets, self.weights)
        parts = self.weights / weights[sets]

        def mean(values: Array) -> Array:
            return np.column_stack([np.bincount(sets, parts * column) for column in values.T])

        values = mean(self.values)
        values += mean(self.values - values[sets])  # so that equal targets give themselves
        losses = np.bincount(sets, parts * (self.losses + _loss(self.values, values[sets], plan)))
        return Summaries(nodes, np.bincount(sets, self.n_rows), weights, values, losses)


def describe_nodes(structure: Structure, rows: Summaries, plan: ClusterPlan) -> NodeStatistics:
    """Return the statistics of every node, with the impurities of the scaled targets."""
    criterion = plan.settings.criterion
    if criterion is Criterion.ABSOLUTE_ERROR:
        targets = replace(plan.targets(rows.values), scale=plan.scale)
        tree = fill(structure, rows.nodes, targets, rows.weights, plan.shape, criterion)
        return node_statistics(tree, scaled=True)
    pooled = rows.pool(*_number(rows.nodes), plan)
    leaves = NodeStatistics(pooled.n_rows, pooled.weights, pooled.values, pooled.losses)
    return statistics_from_leaves(structure.lefts, leaves, criterion, plan.shape, plan.scale)


def _number(ids: Array) -> tuple[Array, Array]:
    """Return the distinct ids, which are small whole numbers, and each one's index among them."""
    occurs = np.bincount(ids) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[ids]


def _loss(values: Array, means: Array, plan: ClusterPlan) -> Array:
    between = IMPURITIES[plan.settings.criterion].between
    return between(values * plan.scale, means * plan.scale) if between else np.zeros(len(values))
