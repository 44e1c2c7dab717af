"""Grow a part of a tree with the builder that grows whole trees.

All subtrees of a tree cut categories by the same keys (see _forest/grow/keys.py), which are learnt
from all its rows. A top serves several trees, so it learns keys of its own from its sample.
"""

from functools import cached_property

import numpy as np

from ..._core.grow.builder import Builder
from ..._forest.grow.categories import KeyedRows, read_levels
from ..._forest.grow.growing import ForestPlan, KeyedBuilder, builder_seed, draw_features
from ..._forest.grow.keys import Keys
from ..._forest.grow.table import rank_table
from ..._forest.sampling import Sampling
from ..._forest.settings import Criterion, Settings
from ..._forest.structure import Structure
from ..._forest.targets import Targets
from ..._forest.threads import InterruptCheck, allow_signals
from ..._forest.types import Array
from ..data.rows import Partition, Rows
from .bags import Bags
from .plan import ClusterPlan


class Engine:
    """Some rows, ranked once for parts of several trees. Threads share it."""

    def __init__(self, rows: Rows, targets: Targets, plan: ClusterPlan) -> None:
        n_categories, random_cuts = plan.shape.n_categories, plan.settings.random_cuts
        self._table = rank_table(rows.matrix, n_categories, plan.n_threads, random_cuts)
        self._rows, self._targets, self._plan = rows, targets, plan

    @cached_property
    def _keyed_rows(self) -> KeyedRows:
        return _key_rows(self._rows, self._plan)

    def grow(
        self,
        weights: Array,
        settings: Settings,
        tree_seed: int,
        node: int,
        keys: Keys | None = None,
        check_interrupt: InterruptCheck = allow_signals,
    ) -> tuple[Structure, Array]:
        """Grow from a node of a tree. Also return the node at which each row with weight ends."""
        seed = builder_seed(tree_seed)
        if keys is None:
            builder = Builder(self._table, self._targets, settings, check_interrupt)
        else:
            own = ForestPlan(self._table, self._targets, Sampling(len(weights), None), settings)
            keyed = KeyedBuilder(own, self._keyed_rows, check_interrupt)
            builder = keyed.with_keys(keys, self._keyed_rows.folds(seed))
        features = draw_features(self._plan.shape.usable_features, settings.features_per_tree, seed)
        leaves = np.zeros(len(weights), np.int32)
        structure = Structure.of(builder.build(weights, features, node << 32 | seed, leaves))
        return structure, structure.leaves[leaves]

    def grow_alone(self, settings: Settings, tree_seed: int) -> Structure:
        """Grow from the root, by the rows' own weights and with keys learnt from these rows."""
        weights, plan = np.asarray(self._rows.weights), self._plan
        if not plan.has_keys:
            return self.grow(weights, settings, tree_seed, 0)[0]
        sums = _sum_levels(self._keyed_rows, weights, tree_seed)
        keys = plan.keys.make_keys(sums, builder_seed(tree_seed))
        structure = self.grow(weights, settings, tree_seed, 0, keys)[0]
        return split_on_levels(structure, keys, plan)


def sum_levels(partition: Partition, bags: Bags, plan: ClusterPlan) -> Array:
    """Return what a partition adds to the keys of each tree."""
    rows, keyed_rows = partition.rows, _key_rows(partition.rows, plan)
    return np.array(
        [
            _sum_levels(keyed_rows, bags.weigh(tree, counts, rows), bags.seeds[tree])
            for tree, counts in enumerate(bags.count(partition))
        ]
    )


def make_keys(sums: Array, bags: Bags, plan: ClusterPlan) -> list[Keys]:
    return list(map(plan.keys.make_keys, sums, map(builder_seed, bags.seeds)))


def split_on_levels(structure: Structure, keys: Keys, plan: ClusterPlan) -> Structure:
    """Turn the cuts on keys into splits of their features' levels."""
    arrays = {"branches": structure.branches.copy(), "categories": structure.categories}
    plan.keys.split_on_levels(arrays, keys)
    return Structure.of(arrays)


def _sum_levels(rows: KeyedRows, weights: Array, tree_seed: int) -> Array:
    seed = builder_seed(tree_seed)
    return rows.sums(weights, rows.folds(seed), seed)


def _key_rows(rows: Rows, plan: ClusterPlan) -> KeyedRows:
    shape = plan.shape
    return KeyedRows(
        plan.keys,
        levels=read_levels(rows.matrix, plan.keys.learnt, shape.n_categories),
        units=rows.ids,
        targets=_targets_to_order_by(rows.targets, plan),
        n_values=shape.n_values,
        weight_scale=plan.weight_scale,
    )


def _targets_to_order_by(targets: Array, plan: ClusterPlan) -> Array:
    """Centre or rank numbers by those of the whole data, so that all partitions agree."""
    if plan.shape.n_classes:
        return targets
    if plan.settings.criterion is not Criterion.ABSOLUTE_ERROR:
        medians = np.median(plan.percentiles, axis=0)
        return np.ldexp(targets - medians, -np.frexp(np.abs(plan.percentiles - medians).max())[1])
    by_output = zip(plan.percentiles.T, targets.T, strict=True)
    ranks = [known.searchsorted(own) + known.searchsorted(own, "right") for known, own in by_output]
    return np.column_stack(ranks) / (2 * len(plan.percentiles))
