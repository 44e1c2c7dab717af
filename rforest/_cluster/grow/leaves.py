"""Summaries of a tree's rows that can be made in pieces, and the nodes' statistics from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from ..._core.tree.topology import mix_upwards
from ..._forest.settings import Criterion
from ..._forest.statistics import IMPURITIES, NodeStatistics
from ..._forest.tree import parents_of
from ..._forest.types import Array
from ..tasks import Sized
from .plan import ClusterPlan
from .structure import Structure

_HALF_TOLERANCE = 1e-10  # above the rounding of a running sum, and below one row's part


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
        keys, sets = _number(2 * nodes + (weights < 0))
        if not plan.shape.n_classes:
            ones, zeros = np.ones(len(nodes), np.int32), np.zeros(len(nodes))
            rows = cls(nodes, ones, weights, targets, zeros)
            return rows if plan.needs_each_row else rows._pool(keys // 2, sets, plan)
        totals = np.bincount(sets, weights)
        cells = (sets[:, None] * plan.shape.n_values + targets).ravel()
        sums = np.bincount(cells, weights.repeat(targets.shape[1]), len(keys) * plan.shape.n_values)
        shares = sums.reshape(len(keys), plan.shape.n_values) / totals[:, None]
        return cls(keys // 2, np.bincount(sets), totals, shares, np.zeros(len(keys)))

    @classmethod
    def join(cls, pieces: Sequence["Summaries"]) -> "Summaries":
        return cls(*(np.concatenate([getattr(p, f.name) for p in pieces]) for f in fields(cls)))

    def moved(self, places: Array) -> "Summaries":
        """Follow the nodes to their new places."""
        return replace(self, nodes=places[self.nodes])

    def by_leaf(self, plan: ClusterPlan) -> "Summaries":
        """Return one entry for each leaf, in the order of the nodes."""
        return self._pool(*_number(self.nodes), plan)

    def _pool(self, nodes: Array, sets: Array, plan: ClusterPlan) -> "Summaries":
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
    lefts, leaves = structure.lefts, rows.by_leaf(plan)

    def from_leaves(of_leaves: Array, parts: Array) -> Array:
        of_nodes = np.zeros((len(lefts), of_leaves.shape[1]))
        of_nodes[leaves.nodes] = of_leaves
        mix_upwards(lefts, parts, of_nodes)
        return of_nodes

    n_rows, weights = from_leaves(np.c_[leaves.n_rows, leaves.weights], np.ones(len(lefts))).T
    if plan.settings.criterion is Criterion.ABSOLUTE_ERROR:
        return NodeStatistics(n_rows, weights, *_medians(structure, rows, weights, plan.scale))
    parents = parents_of(lefts)
    parts = weights / weights[parents]
    values = from_leaves(leaves.values, parts)
    if of_shares := IMPURITIES[plan.settings.criterion].of_shares:
        impurities = of_shares(values, plan.shape.n_classes)
    else:
        losses = parts * _loss(values, values[parents], plan)
        impurities = np.bincount(parents[1:], losses[1:], len(lefts)).astype(np.float64)
        impurities[leaves.nodes] = leaves.losses
        mix_upwards(lefts, parts, impurities[:, None])
    return NodeStatistics(n_rows, weights, values, impurities)


def _number(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys, which are small whole numbers, and each one's index among them."""
    occurs = np.bincount(keys) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[keys]


def _loss(values: Array, means: Array, plan: ClusterPlan) -> Array:
    between = IMPURITIES[plan.settings.criterion].between
    return between(values * plan.scale, means * plan.scale) if between else np.zeros(len(values))


def _medians(
    structure: Structure, rows: Summaries, weights: Array, scale: float
) -> tuple[Array, Array]:
    """Return each node's medians, and the mean distance of its rows from them."""
    n_outputs, parents = rows.values.shape[1], parents_of(structure.lefts)
    medians, losses = np.empty((len(parents), n_outputs)), np.zeros(len(parents))
    levels = [
        np.r_[structure.lefts[s], structure.lefts[s] + 1] for s in structure.splits_by_depth()
    ]
    for output, column in enumerate(rows.values.T):
        rising = column.argsort()
        nodes, targets, row_weights = rows.nodes[rising], column[rising], rows.weights[rising]
        # The rows climb from their leaves to the root, a level at a time.
        for level in reversed([np.array([0]), *levels]):
            here = np.flatnonzero(np.isin(nodes, level, kind="table"))
            here = here[nodes[here].argsort(kind="stable")]
            at, parts = nodes[here], row_weights[here] / weights[nodes[here]]
            medians[np.sort(level), output] = _medians_of_runs(at, targets[here], parts)
            distances = np.abs(targets[here] - medians[at, output]) * scale
            np.add.at(losses, at, parts * distances / n_outputs)
            nodes[here] = parents[at]
    return medians, losses


def _medians_of_runs(runs: Array, targets: Array, parts: Array) -> Array:
    """The targets rise within each run of equal numbers, and their parts add up to 1."""
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    # Taking 1 off at each start keeps the running sum small, and so precise.
    steps = parts.copy()
    steps[starts[1:]] -= 1
    below = steps.cumsum()
    low = starts + np.add.reduceat(below < 0.5 - _HALF_TOLERANCE, starts, dtype=np.intp)
    high = low + (below[low] <= 0.5 + _HALF_TOLERANCE)
    return targets[low] + (targets[high] - targets[low]) / 2
