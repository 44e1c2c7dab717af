"""Grow a part of a tree with the builder that grows whole trees.

All subtrees of a tree share its encodings (see _forest/grow/encodings.py), which are learnt from
all its rows. A top serves several trees, so it learns encodings of its own from its sample.
"""

from collections.abc import Sequence

import numpy as np

from ..._core.data.draws import Weigher, builder_seed
from ..._core.encoding.encoder import Encoder, make_encodings
from ..._core.tree import layout
from ..._forest.grow.categories import LevelRows, read_levels
from ..._forest.grow.encodings import Encodings
from ..._forest.grow.growing import draw_features, make_builder
from ..._forest.grow.table import rank_table
from ..._forest.sampling import EACH_ONCE
from ..._forest.settings import Criterion, Settings
from ..._forest.structure import Structure
from ..._forest.targets import Targets
from ..._forest.threads import InterruptCheck, allow_signals
from ..._forest.types import Array
from ..data.rows import Partition, Rows
from .bags import PartitionedBag
from .plan import ClusterPlan


class Engine:
    """Some rows, ranked once for parts of several trees. Threads share it."""

    def __init__(self, rows: Rows, targets: Targets, plan: ClusterPlan, encodes: bool) -> None:
        n_categories, random_thresholds = plan.shape.n_categories, plan.settings.random_thresholds
        self._table = rank_table(rows.matrix, n_categories, plan.n_threads, random_thresholds)
        self._level_rows = _read_level_rows(rows, plan) if encodes else None
        self._targets, self._plan = targets, plan

    def grow(
        self,
        weights: Array,
        settings: Settings,
        tree_seed: int,
        node: int,
        encodings: Encodings | None = None,
        check_interrupt: InterruptCheck = allow_signals,
    ) -> tuple[Structure, Array]:
        """Grow from a node of a tree. Also return the node at which each row with weight ends.

        Splits on the given `encodings` stay as they are. Without any, it learns its own.
        """
        builder = make_builder(
            self._table, self._targets, settings, check_interrupt, self._level_rows, encodings
        )
        seed, leaves = builder_seed(tree_seed), np.zeros(len(weights), np.int32)
        features = draw_features(self._plan.shape.usable_features, settings.features_per_tree, seed)
        weigher = Weigher(len(weights), factors=np.ascontiguousarray(weights, np.float64))
        builder.prepare(weigher, EACH_ONCE, features, node << 32 | seed, leaves)
        builder.build()
        (arrays,) = builder.take_arrays()
        n_features = self._plan.shape.n_features + (len(encodings.n_values) if encodings else 0)
        pool = arrays.get("categories", np.empty(0, np.uint32))
        structure = Structure(layout.unpack(arrays["nodes"], n_features), pool)
        return structure, structure.leaves[leaves]


def sum_levels(partition: Partition, bags: Sequence[PartitionedBag], plan: ClusterPlan) -> Array:
    """Return what a partition adds to the encodings of each tree."""
    rows, encoder = partition.rows, Encoder(_read_level_rows(partition.rows, plan))
    weighed = ((bag.weigh(bag.count(partition), rows), builder_seed(bag.seed)) for bag in bags)
    return np.array([encoder.sum_levels(weights, seed) for weights, seed in weighed])


def encode(sums: Array, bags: Sequence[PartitionedBag], plan: ClusterPlan) -> list[Encodings]:
    pairs = zip(sums, bags, strict=True)
    return [make_encodings(plan.encodings, own, builder_seed(bag.seed)) for own, bag in pairs]


def _read_level_rows(rows: Rows, plan: ClusterPlan) -> LevelRows:
    shape = plan.shape
    return LevelRows(
        plan.encodings,
        levels=read_levels(rows.matrix, plan.encodings.encoded, shape.n_categories),
        units=np.ascontiguousarray(rows.ids),
        targets=np.ascontiguousarray(_targets_to_order_by(rows.targets, plan)),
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
