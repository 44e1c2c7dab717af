"""Grow a part of a tree with the builder that grows whole trees.

All subtrees of a tree share its encodings (see _forest/grow/encodings.py), which are learnt from
all its rows. A top serves several trees, so it learns encodings of its own from its sample.
"""

from functools import cached_property

import numpy as np

from ..._core.grow.builder import Builder
from ..._forest.grow.categories import LevelRows, read_levels
from ..._forest.grow.encodings import Encodings
from ..._forest.grow.growing import EncodingBuilder, ForestPlan, builder_seed, draw_features
from ..._forest.grow.table import rank_table
from ..._forest.sampling import Sampling
from ..._forest.settings import Criterion, Settings
from ..._forest.structure import Structure
from ..._forest.targets import Targets
from ..._forest.threads import InterruptCheck, allow_signals
from ..._forest.types import Array
from ..data.rows import Partition, Rows
from .bags import PartitionedBags
from .plan import ClusterPlan


class Engine:
    """Some rows, ranked once for parts of several trees. Threads share it."""

    def __init__(self, rows: Rows, targets: Targets, plan: ClusterPlan) -> None:
        n_categories, random_thresholds = plan.shape.n_categories, plan.settings.random_thresholds
        self._table = rank_table(rows.matrix, n_categories, plan.n_threads, random_thresholds)
        self._rows, self._targets, self._plan = rows, targets, plan

    @cached_property
    def _level_rows(self) -> LevelRows:
        return _read_level_rows(self._rows, self._plan)

    def grow(
        self,
        weights: Array,
        settings: Settings,
        tree_seed: int,
        node: int,
        encodings: Encodings | None = None,
        check_interrupt: InterruptCheck = allow_signals,
    ) -> tuple[Structure, Array]:
        """Grow from a node of a tree. Also return the node at which each row with weight ends."""
        seed = builder_seed(tree_seed)
        if encodings is None:
            builder = Builder(self._table, self._targets, settings, check_interrupt)
        else:
            own = ForestPlan(self._table, self._targets, Sampling(len(weights), None), settings)
            encoded = EncodingBuilder(own, self._level_rows, check_interrupt)
            builder = encoded.with_encodings(encodings, self._level_rows.folds(seed))
        features = draw_features(self._plan.shape.usable_features, settings.features_per_tree, seed)
        leaves = np.zeros(len(weights), np.int32)
        structure = Structure.of(builder.build(weights, features, node << 32 | seed, leaves))
        return structure, structure.leaves[leaves]

    def grow_alone(self, settings: Settings, tree_seed: int) -> Structure:
        """Grow from the root, with the weights and the encodings of these rows alone."""
        weights, plan = np.asarray(self._rows.weights), self._plan
        if not plan.has_encodings:
            return self.grow(weights, settings, tree_seed, 0)[0]
        sums = _sum_levels(self._level_rows, weights, tree_seed)
        encodings = plan.encodings.encode(sums, builder_seed(tree_seed))
        structure = self.grow(weights, settings, tree_seed, 0, encodings)[0]
        return split_on_levels(structure, encodings, plan)


def sum_levels(partition: Partition, bags: PartitionedBags, plan: ClusterPlan) -> Array:
    """Return what a partition adds to the encodings of each tree."""
    rows, level_rows = partition.rows, _read_level_rows(partition.rows, plan)
    return np.array(
        [
            _sum_levels(level_rows, bags.weigh(tree, counts, rows), bags.seeds[tree])
            for tree, counts in enumerate(bags.count(partition))
        ]
    )


def encode(sums: Array, bags: PartitionedBags, plan: ClusterPlan) -> list[Encodings]:
    return list(map(plan.encodings.encode, sums, map(builder_seed, bags.seeds)))


def split_on_levels(structure: Structure, encodings: Encodings, plan: ClusterPlan) -> Structure:
    """Turn the splits of encodings into splits of their features' levels."""
    arrays = {"branches": structure.branches.copy(), "categories": structure.categories}
    plan.encodings.split_on_levels(arrays, encodings)
    return Structure.of(arrays)


def _sum_levels(rows: LevelRows, weights: Array, tree_seed: int) -> Array:
    seed = builder_seed(tree_seed)
    return rows.sums(weights, rows.folds(seed), seed)


def _read_level_rows(rows: Rows, plan: ClusterPlan) -> LevelRows:
    shape = plan.shape
    return LevelRows(
        plan.encodings,
        levels=read_levels(rows.matrix, plan.encodings.encoded, shape.n_categories),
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
