"""Grow trees from seeds."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from ..._core.data.draws import draw_uniformly
from ..._core.grow import Builder
from ..._core.reduce.quantiles import sort_into_leaves
from ..._core.tree import layout
from ..sampling import Sampling, balancing_weights
from ..settings import Settings
from ..targets import Targets
from ..threads import InterruptCheck, map_in_threads
from ..tree import Shape, Tree
from ..types import Array
from .table import RankedTable

MAX_SEED = np.iinfo(np.int32).max


def builder_seed(seed: int) -> int:
    """Return the first draw of `RandomState(seed)`, so that a lone tree grows as a member does."""
    return int(draw_uniformly(seed, MAX_SEED, 1)[0])


class ForestPlan:
    """All that a tree is grown from, but its seed. It is pickled once for each remote worker."""

    def __init__(
        self, table: RankedTable, targets: Targets, sampling: Sampling, settings: Settings
    ) -> None:
        self.table = table
        self.targets = targets
        order = table.row_order
        self.stored_targets = targets if order is None else targets.of_rows(order)
        self.sampling = sampling
        self.settings = settings
        self.shape = Shape(table.n_categories, targets.n_outputs, targets.n_classes)

    def __sizeof__(self) -> int:
        # Dask keeps an argument on its workers only if it is large.
        return self.table.store.nbytes + self.targets.values.nbytes + 1024

    @cached_property
    def rows_by_target(self) -> Array:
        return self.targets.values.T.argsort(axis=1).astype(np.int32, order="C")

    def grow(
        self, seeds: Sequence[int], n_threads: int, on_tree: Callable[[], object] = lambda: None
    ) -> list[Tree]:
        def start_worker(check_interrupt: InterruptCheck) -> Callable[[int], Tree]:
            grower = Grower(self, check_interrupt)

            def grow_one(seed: int) -> Tree:
                tree = grower.grow_from_seed(seed)
                on_tree()
                return tree

            return grow_one

        return map_in_threads(start_worker, seeds, n_threads)


class Grower:
    """Grows one tree after another in one thread."""

    def __init__(self, plan: ForestPlan, check_interrupt: InterruptCheck) -> None:
        self._plan = plan
        self._builder = Builder(plan.table, plan.stored_targets, plan.settings, check_interrupt)
        self._all_features = np.arange(plan.shape.n_features, dtype=np.int32)

    def grow_from_seed(self, seed: int) -> Tree:
        return self.grow(self._draw_weights(seed), builder_seed(seed))

    def grow(self, weights: Array, seed: int) -> Tree:
        plan, settings = self._plan, self._plan.settings
        leaf_of_row = np.empty(len(weights), np.int32) if settings.keep_samples else None
        order = plan.table.row_order
        stored_weights = weights if order is None else weights.take(order, mode="clip")
        arrays = self._builder.build(stored_weights, self._draw_features(seed), seed, leaf_of_row)
        if leaf_of_row is not None:
            if order is not None:
                leaf_of_row[order] = leaf_of_row.copy()
            arrays |= self._sample_leaves(weights, leaf_of_row, arrays["leaf_rows"])
        return Tree(
            shape=plan.shape,
            criterion=settings.criterion,
            scale=plan.targets.scale,
            preorder=not settings.max_leaf_nodes or settings.ccp_alpha > 0,
            nodes=layout.pack(arrays.pop("branches"), plan.shape.n_features),
            leaf_rows=layout.narrowest(arrays.pop("leaf_rows")),
            leaf_weights=layout.narrowest(arrays.pop("leaf_weights")),
            **arrays,
        )

    def _draw_weights(self, seed: int) -> Array:
        plan = self._plan
        counts = plan.sampling.count(seed)
        if plan.settings.balance_each_draw:
            counts *= balancing_weights(plan.targets.values, counts)
        return plan.sampling.weigh(counts)

    def _draw_features(self, seed: int) -> Array:
        n_wanted = self._plan.settings.features_per_tree
        if n_wanted == len(self._all_features):
            return self._all_features
        return np.random.default_rng(seed).choice(self._all_features, n_wanted, replace=False)

    def _sample_leaves(
        self, weights: Array, leaf_of_row: Array, leaf_rows: Array
    ) -> dict[str, Array]:
        targets = self._plan.targets
        starts = np.zeros(len(leaf_rows) + 1, np.uint32)
        np.cumsum(leaf_rows, out=starts[1:])
        values = np.empty((targets.n_outputs, starts[-1]))
        cdf = np.empty_like(values)
        for output, rows in enumerate(self._plan.rows_by_target):
            column = targets.values[:, output]
            sort_into_leaves(
                rows, column, weights, leaf_of_row, starts, values[output], cdf[output]
            )
        return {"sample_starts": starts, "sample_values": values.ravel(), "sample_cdf": cdf.ravel()}
