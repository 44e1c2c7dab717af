"""Grow trees from seeds: draw the rows, grow the structure, and fill the leaves from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from ..._core.data.draws import draw_uniformly
from ..._core.grow.builder import Builder
from ..._core.tree import layout
from ..filling import refill
from ..predict.ensemble import Ensemble
from ..sampling import Sampling, balancing_weights
from ..settings import Settings
from ..targets import Targets
from ..threads import InterruptCheck, allow_signals, map_in_threads
from ..tree import Shape, Tree
from ..types import Array, Matrix
from .categories import LevelRows
from .encodings import Encodings
from .sharing import ROWS_PER_THREAD, build_in_threads
from .table import RankedTable

MAX_SEED = np.iinfo(np.int32).max
# With this many trees each, threads that idle during the last ones cost little.
_MANY_TREES_PER_THREAD = 4
# In the time that a search takes for one cell, about 2 ns. Most of a thread's cost is the first
# touch of its scratch memory. All threads together may add this share to the work.
_WORK_TO_START_A_THREAD, _WORK_FOR_SCRATCH_PER_ROW, _WORK_TO_DRAW_A_ROW = 250_000, 45, 4
_MOST_OVERHEAD = 0.25
_LEAST_WORK_IN_A_TREE = 20_000  # smaller ones are mostly Python, so threads wait for the GIL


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

    Without `level_rows`, every node searches all subsets of a category's levels. Honest trees
    need the `matrix`, to send the rows that fill their leaves down them.
    """

    def __init__(
        self,
        table: RankedTable,
        targets: Targets,
        sampling: Sampling,
        settings: Settings,
        *,
        payload: LeafPayload | None = None,
        level_rows: LevelRows | None = None,
        matrix: Matrix | None = None,
    ) -> None:
        self.table = table
        self.targets = targets
        order = table.row_order
        self.stored_targets = targets if order is None else targets.of_rows(order)
        self.sampling = sampling
        self.settings = settings
        self.payload = payload
        self.matrix = matrix
        self.level_rows = level_rows if level_rows and len(level_rows.plan.encoded) else None
        self.shape = Shape(table.n_categories, targets.n_outputs, targets.n_classes)

    def __sizeof__(self) -> int:
        # Dask keeps an argument on its workers only if it is large.
        return self.table.store.nbytes + self.targets.values.nbytes + 1024

    def grow(
        self, seeds: Sequence[int], n_threads: int, on_tree: Callable[[], object] = lambda: None
    ) -> list[Tree]:
        """Give each thread whole trees. Those that are left over divide the threads among them."""

        def start_worker(check: InterruptCheck, n_sharing: int) -> Callable[[int], Tree]:
            grower = Grower(self, check, n_sharing)

            def grow_one(seed: int) -> Tree:
                tree = grower.grow_from_seed(seed)
                on_tree()
                return tree

            return grow_one

        n_threads = self.count_useful_threads(len(seeds), n_threads)
        n_left = len(seeds) % n_threads if len(seeds) < _MANY_TREES_PER_THREAD * n_threads else 0
        n_sharing = self._count_sharing(n_threads // n_left) if n_left else 1
        n_whole = len(seeds) - n_left * (n_sharing > 1)
        return [
            tree
            for part, n in ((seeds[:n_whole], 1), (seeds[n_whole:], n_sharing))
            if part
            for tree in map_in_threads(partial(start_worker, n_sharing=n), part, n_threads)
        ]

    def grow_alone(self, seed: int, n_threads: int) -> Tree:
        """Grow a tree that belongs to no forest, on all rows. `seed` is the builder's own."""
        weights = self.sampling.weigh(np.ones(self.table.n_rows))
        n_sharing = self._count_sharing(self.count_useful_threads(1, n_threads))
        return Grower(self, allow_signals, n_sharing).grow(weights, weights, seed)

    def count_useful_threads(self, n_trees: int, n_threads: int) -> int:
        """Return as many of the threads as these trees can repay. Work counts cells searched."""
        settings, n_rows = self.settings, self.table.n_rows
        n_drawn = n_rows * (self.sampling.n_draws or n_rows) / self.sampling.n_drawable
        n_leaves = min(n_drawn, n_rows, settings.max_leaf_nodes or n_rows)
        depth = min(settings.max_depth, math.log2(n_leaves + 1))
        n_features = min(settings.max_features, settings.features_per_tree)
        work = min(n_drawn, n_rows) * (depth * n_features + _WORK_TO_DRAW_A_ROW)
        if work < _LEAST_WORK_IN_A_TREE:
            return 1
        cost = _WORK_TO_START_A_THREAD + _WORK_FOR_SCRATCH_PER_ROW * n_rows
        return min(n_threads, 1 + int(_MOST_OVERHEAD * n_trees * work / cost))

    def _count_sharing(self, n_threads: int) -> int:
        """Return how many of so many threads can grow one tree together."""
        most = 1 if self.settings.max_leaf_nodes else self.table.n_rows // ROWS_PER_THREAD
        return max(min(n_threads, most), 1)


class EncodingBuilder:
    """Holds a builder whose table has a further feature for each encoding (see encodings.py)."""

    def __init__(self, plan: ForestPlan, rows: LevelRows, check_interrupt: InterruptCheck) -> None:
        table, sources = plan.table, rows.plan.sources
        self.rows = rows
        self._codes = rows.plan.empty_codes(table.n_rows)
        features = np.concatenate([np.arange(plan.shape.n_features), sources])
        table = replace(
            table, columns=table.columns[features], n_categories=table.n_categories[features]
        )
        self.builder = Builder(table, plan.stored_targets, plan.settings, check_interrupt)
        for feature, variants, least_large_rows in rows.plan.variants():
            self.builder.set_variants(feature, variants, least_large_rows)

    def learn_encodings(self, weights: Array, seed: int) -> Encodings:
        """Make a tree's encodings from its weighted rows, and hand them to the builder."""
        folds = self.rows.folds(seed)
        encodings = self.rows.plan.encode(self.rows.sums(weights, folds, seed), seed)
        self.with_encodings(encodings, folds)
        return encodings

    def with_encodings(self, encodings: Encodings, folds: Array) -> Builder:
        """Return the builder, ready to split these encodings as numbers."""
        plan = self.rows.plan
        self.rows.encode(encodings, folds, self._codes)
        first = len(plan.n_categories)
        for encoding, start in enumerate(plan.starts[:-1].tolist()):
            values = encodings.values[start:].ravel()[: encodings.n_values[encoding]]
            self.builder.set_column(first + encoding, self._codes[encoding], values)
        return self.builder


class Grower:
    """Grows one tree after another, each in `n_threads` threads."""

    def __init__(self, plan: ForestPlan, check: InterruptCheck, n_threads: int = 1) -> None:
        self._plan = plan
        self._n_threads = n_threads
        self._check_interrupt = check
        self._encoding = EncodingBuilder(plan, plan.level_rows, check) if plan.level_rows else None
        self._builder = (
            self._encoding.builder
            if self._encoding
            else Builder(plan.table, plan.stored_targets, plan.settings, check)
        )

    def grow_from_seed(self, seed: int) -> Tree:
        sampling = self._plan.sampling
        counts = sampling.count(seed)
        if self._plan.settings.balance_each_draw:
            counts *= balancing_weights(self._plan.targets.values, counts)
        growing, filling = map(sampling.weigh, sampling.divide(counts, seed))
        return self.grow(growing, filling, builder_seed(seed))

    def grow(self, growing: Array, filling: Array, seed: int) -> Tree:
        """Grow a tree with some weights of the rows, and fill its leaves with others."""
        plan, order = self._plan, self._plan.table.row_order
        leaf_of_row = None if plan.payload is None else np.empty(len(growing), np.int32)
        tree = self._grow_structure(growing, seed, leaf_of_row)
        if plan.matrix is not None:
            leaves = Ensemble([tree]).map_rows(plan.matrix, lambda found: found[0], self._n_threads)
            tree, leaf_of_row = refill(tree, leaves, plan.targets, filling, plan.settings.monotonic)
        elif leaf_of_row is not None and order is not None:
            leaf_of_row[order] = leaf_of_row.copy()
        if plan.payload is None or leaf_of_row is None:
            return tree
        return plan.payload.filled(tree, leaf_of_row, filling)

    def _grow_structure(self, weights: Array, seed: int, leaf_of_row: Array | None) -> Tree:
        plan, settings = self._plan, self._plan.settings
        order = plan.table.row_order
        stored_weights = weights if order is None else weights.take(order, mode="clip")
        if self._encoding:
            encodings = self._encoding.learn_encodings(stored_weights, seed)
            arrays = self._build(stored_weights, seed, leaf_of_row)
            self._encoding.rows.plan.split_on_levels(arrays, encodings)
        else:
            arrays = self._build(stored_weights, seed, leaf_of_row)
        return Tree(
            shape=plan.shape,
            criterion=settings.criterion,
            scale=plan.targets.scale,
            preorder=not settings.max_leaf_nodes or settings.ccp_alpha > 0,
            nodes=layout.pack(arrays.pop("branches"), plan.shape.n_features),
            leaf_rows=layout.narrowest(arrays.pop("leaf_rows")),
            leaf_weights=layout.narrowest(arrays.pop("leaf_weights")),
            samples=None,
            leaf_arrays={},
            **arrays,
        )

    def _build(self, weights: Array, seed: int, leaf_of_row: Array | None) -> dict[str, Array]:
        features = draw_features(
            self._plan.shape.usable_features, self._plan.settings.features_per_tree, seed
        )
        if self._n_threads == 1:
            return self._builder.build(weights, features, seed, leaf_of_row)
        return build_in_threads(
            self._builder,
            weights,
            features,
            seed,
            leaf_of_row,
            self._n_threads,
            self._check_interrupt,
        )
