"""Grow trees from seeds: draw the rows, grow the structure, and fill the leaves from it."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..._core.data.draws import draw_uniformly
from ..._core.grow import Builder
from ..._core.tree import layout
from ..sampling import Sampling, balancing_weights
from ..settings import Settings
from ..targets import Targets
from ..threads import InterruptCheck, allow_signals, map_in_threads
from ..tree import Shape, Tree
from ..types import Array
from .table import RankedTable

MAX_SEED = np.iinfo(np.int32).max


def builder_seed(seed: int) -> int:
    """Return the first draw of `RandomState(seed)`, so that a lone tree grows as a member does."""
    return int(draw_uniformly(seed, MAX_SEED, 1)[0])


class LeafPayload(Protocol):
    """What a kind of forest stores in its leaves, besides their values. Threads share it."""

    def fill(self, leaf_of_row: Array, weights: Array, leaf_rows: Array) -> dict[str, Array]:
        """Return further fields of a `Tree`.

        `leaf_of_row` and `weights` are per row of X. A row of weight 0 is in no leaf, and its entry
        is undefined. `leaf_rows` counts the rows of each leaf.
        """


class ForestPlan:
    """All that a tree is grown from, but its seed. It is pickled once for each remote worker."""

    def __init__(
        self,
        table: RankedTable,
        targets: Targets,
        sampling: Sampling,
        settings: Settings,
        *,
        payload: LeafPayload | None = None,
    ) -> None:
        self.table = table
        self.targets = targets
        order = table.row_order
        self.stored_targets = targets if order is None else targets.of_rows(order)
        self.sampling = sampling
        self.settings = settings
        self.payload = payload
        self.shape = Shape(table.n_categories, targets.n_outputs, targets.n_classes)

    def __sizeof__(self) -> int:
        # Dask keeps an argument on its workers only if it is large.
        return self.table.store.nbytes + self.targets.values.nbytes + 1024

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

    def grow_alone(self, seed: int, n_threads: int) -> Tree:
        """Grow a tree that belongs to no forest, on all rows. `seed` is the builder's own."""
        weights = self.sampling.weigh(np.ones(self.table.n_rows))
        return Grower(self, allow_signals).grow(weights, seed)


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
        leaf_of_row = None if plan.payload is None else np.empty(len(weights), np.int32)
        order = plan.table.row_order
        stored_weights = weights if order is None else weights.take(order, mode="clip")
        arrays = self._builder.build(stored_weights, self._draw_features(seed), seed, leaf_of_row)
        if plan.payload is not None and leaf_of_row is not None:
            if order is not None:
                leaf_of_row[order] = leaf_of_row.copy()
            arrays |= plan.payload.fill(leaf_of_row, weights, arrays["leaf_rows"])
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
