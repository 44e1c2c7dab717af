"""Grow trees from seeds: draw the rows, grow the structure, and fill the leaves from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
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
from .categories import KeyedRows
from .keys import Keys
from .table import RankedTable

MAX_SEED = np.iinfo(np.int32).max


def builder_seed(seed: int) -> int:
    """Return the first draw of `RandomState(seed)`, so that a lone tree grows as a member does."""
    return int(draw_uniformly(seed, MAX_SEED, 1)[0])


def draw_features(features: Array, n_wanted: int, seed: int) -> Array:
    """Return those of the features that one tree may split on."""
    if n_wanted >= len(features):
        return features
    return np.random.default_rng(seed).choice(features, n_wanted, replace=False)


class LeafPayload(Protocol):
    """What a kind of forest stores in its leaves, besides their values. Threads share it."""

    def filled(self, tree: Tree, leaf_of_row: Array, weights: Array) -> Tree:
        """Return the tree with its leaves filled.

        Both arrays are per row of X. A row of weight 0 is in no leaf, and its entry is undefined.
        """


class ForestPlan:
    """All that a tree is grown from, but its seed. It is pickled once for each remote worker.

    Without `keyed_rows`, every node searches all subsets of a category's levels.
    """

    def __init__(
        self,
        table: RankedTable,
        targets: Targets,
        sampling: Sampling,
        settings: Settings,
        *,
        payload: LeafPayload | None = None,
        keyed_rows: KeyedRows | None = None,
    ) -> None:
        self.table = table
        self.targets = targets
        order = table.row_order
        self.stored_targets = targets if order is None else targets.of_rows(order)
        self.sampling = sampling
        self.settings = settings
        self.payload = payload
        self.features = np.arange(len(table.n_categories), dtype=np.int32)
        self.keyed_rows = None
        if keyed_rows is not None:
            self.features = keyed_rows.plan.usable
            self.keyed_rows = keyed_rows if len(keyed_rows.plan.learnt) else None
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


class KeyedBuilder:
    """A builder whose table has a further feature for each key (see keys.py)."""

    def __init__(self, plan: ForestPlan, rows: KeyedRows, check_interrupt: InterruptCheck) -> None:
        table, settings, sources = plan.table, plan.settings, rows.plan.sources
        self._rows = rows
        self._codes = np.zeros((len(sources), table.n_rows), np.int32)
        features = np.concatenate([np.arange(plan.shape.n_features), sources])
        table = replace(
            table, columns=table.columns[features], n_categories=table.n_categories[features]
        )
        if settings.monotonic is not None:
            settings = replace(settings, monotonic=settings.monotonic[features])
        self._builder = Builder(table, plan.stored_targets, settings, check_interrupt)
        for feature, variants in rows.plan.variants.items():
            self._builder.set_variants(feature, variants)

    def build(
        self, weights: Array, features: Array, seed: int, leaf_of_row: Array | None
    ) -> dict[str, Array]:
        """Learn keys from the weighted rows, and grow a tree that splits on levels."""
        rows = self._rows
        folds = rows.folds(seed)
        keys = rows.plan.make_keys(rows.sums(weights, folds, seed), seed)
        arrays = self.with_keys(keys, folds).build(weights, features, seed, leaf_of_row)
        rows.plan.split_on_levels(arrays, keys)
        return arrays

    def with_keys(self, keys: Keys, folds: Array) -> Builder:
        """Return the plain builder, ready to cut these keys as numbers."""
        plan = self._rows.plan
        self._rows.encode(keys, folds, self._codes)
        first = len(plan.n_categories)
        for key, start in enumerate(plan.starts[:-1].tolist()):
            values = keys.values[start:].ravel()[: keys.n_values[key]]
            self._builder.set_column(first + key, self._codes[key], values)
        return self._builder


class Grower:
    """Grows one tree after another in one thread."""

    def __init__(self, plan: ForestPlan, check_interrupt: InterruptCheck) -> None:
        self._plan = plan
        self._builder = (
            Builder(plan.table, plan.stored_targets, plan.settings, check_interrupt)
            if plan.keyed_rows is None
            else KeyedBuilder(plan, plan.keyed_rows, check_interrupt)
        )

    def grow_from_seed(self, seed: int) -> Tree:
        return self.grow(self._draw_weights(seed), builder_seed(seed))

    def grow(self, weights: Array, seed: int) -> Tree:
        plan, settings = self._plan, self._plan.settings
        leaf_of_row = None if plan.payload is None else np.empty(len(weights), np.int32)
        order = plan.table.row_order
        stored_weights = weights if order is None else weights.take(order, mode="clip")
        features = draw_features(plan.features, settings.features_per_tree, seed)
        arrays = self._builder.build(stored_weights, features, seed, leaf_of_row)
        tree = Tree(
            shape=plan.shape,
            criterion=settings.criterion,
            scale=plan.targets.scale,
            preorder=not settings.max_leaf_nodes or settings.ccp_alpha > 0,
            nodes=layout.pack(arrays.pop("branches"), plan.shape.n_features),
            leaf_rows=layout.narrowest(arrays.pop("leaf_rows")),
            leaf_weights=layout.narrowest(arrays.pop("leaf_weights")),
            **arrays,
        )
        if plan.payload is None or leaf_of_row is None:
            return tree
        if order is not None:
            leaf_of_row[order] = leaf_of_row.copy()
        return plan.payload.filled(tree, leaf_of_row, weights)

    def _draw_weights(self, seed: int) -> Array:
        plan = self._plan
        counts = plan.sampling.count(seed)
        if plan.settings.balance_each_draw:
            counts *= balancing_weights(plan.targets.values, counts)
        return plan.sampling.weigh(counts)
