"""Grow trees from seeds: draw the rows, grow the structure, and fill the leaves from it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from ..._core.data.draws import Weigher, builder_seed
from ..._core.encoding.encoder import Encoder
from ..._core.grow.builder import MAX_JOBS, Builder
from ..sampling import EACH_ONCE, Draw, Sampling
from ..settings import Criterion, Settings
from ..targets import Targets
from ..threads import InterruptCheck, allow_signals, map_in_threads
from ..tree import Shape, Tree
from ..types import Array
from .categories import LevelRows
from .encodings import Encodings
from .merging import sets_to_merge
from .sharing import ROWS_PER_THREAD, build_in_threads
from .table import RankedTable

MAX_SEED = np.iinfo(np.int32).max
# With this many trees each, threads that idle during the last ones cost little.
_MANY_TREES_PER_THREAD = 4
# In the time that a search takes for one cell, about 2 ns. Most of a thread's cost is the first
# touch of its scratch memory. All threads together may add this share to the work.
_WORK_TO_START_A_THREAD, _WORK_FOR_SCRATCH_PER_ROW, _WORK_TO_DRAW_A_ROW = 250_000, 45, 4
_MOST_OVERHEAD = 0.25
# Getting the GIL back can take as long as a small tree, so several are grown in one call.
_WORK_IN_A_BATCH = 1_000_000
_LEAST_WORK_IN_A_TREE = 20_000  # smaller ones are mostly Python, so threads wait for the GIL


def draw_features(features: Array, n_wanted: int, seed: int) -> Array:
    """Return those of the features that one tree may split on."""
    if n_wanted >= len(features):
        return features
    return np.random.default_rng(seed).choice(features, n_wanted, replace=False)


def make_builder(
    table: RankedTable,
    targets: Targets,
    settings: Settings,
    check_interrupt: InterruptCheck,
    level_rows: LevelRows | None = None,
    encodings: Encodings | None = None,
) -> Builder:
    """With `level_rows`, its table has a further feature for each encoding (see encodings.py)."""
    if level_rows is None:
        return Builder(table, targets, settings, check_interrupt)
    builder = Builder(
        table.with_features(level_rows.plan.sources), targets, settings, check_interrupt
    )
    builder.use_encoder(Encoder(level_rows, encodings))
    return builder


class LeafPayload(Protocol):
    """What a kind of forest stores in its leaves, besides their values. Threads share it."""

    def filled(self, tree: Tree, leaf_of_row: Array, weights: Array) -> Tree:
        """Return the tree with its leaves filled.

        Both arrays are per row of X. A row of weight 0 is in no leaf, and its entry is undefined.
        """


class ForestPlan:
    """All that a tree is grown from, but its seed. It is pickled once for each remote worker.

    Without `level_rows`, every node searches all subsets of a category's levels.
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
    ) -> None:
        self.table = table
        self.targets = targets
        order = table.row_order
        self.stored_targets = targets if order is None else targets.of_rows(order)
        self.sampling = sampling
        self.labels_to_balance = targets.labels if settings.balance_each_draw else None
        units = order if sampling.unit_of_row is None else table.stored(sampling.unit_of_row)
        #: What a `Weigher` of the stored rows takes.
        self.weighing = units, table.stored(sampling.factors), table.stored(self.labels_to_balance)
        self.settings = settings
        self.payload = payload
        self.level_rows = level_rows
        #: Encodings differ between equal rows, which lie in different folds.
        self.sets_to_merge = (
            None
            if self.level_rows
            else sets_to_merge(table, self.stored_targets, settings, self._work_per_tree())
        )
        self.shape = Shape(table.n_categories, targets.n_outputs, targets.n_classes)

    def __sizeof__(self) -> int:
        # Dask keeps an argument on its workers only if it is large.
        return sum(array.nbytes for array in (*self.table.stores, self.targets.values)) + 1024

    def grow(
        self, seeds: Sequence[int], n_threads: int, on_tree: Callable[[], object] = lambda: None
    ) -> list[Tree]:
        """Give each thread whole trees. Those that are left over divide the threads among them."""

        def start_worker(
            check: InterruptCheck, n_sharing: int
        ) -> Callable[[Sequence[int]], list[Tree]]:
            grower = Grower(self, check, n_sharing)

            def grow_batch(batch: Sequence[int]) -> list[Tree]:
                trees = grower.grow_from_seeds(batch)
                for _ in trees:
                    on_tree()
                return trees

            return grow_batch

        n_threads = self.count_useful_threads(len(seeds), n_threads)
        n_left = len(seeds) % n_threads if len(seeds) < _MANY_TREES_PER_THREAD * n_threads else 0
        n_sharing = self._count_sharing(n_threads // n_left) if n_left else 1
        n_whole = len(seeds) - n_left * (n_sharing > 1)
        trees = []
        for part, n in (seeds[:n_whole], 1), (seeds[n_whole:], n_sharing):
            size = self._count_batch(len(part), n_threads) if n == 1 else 1
            if batches := [part[start : start + size] for start in range(0, len(part), size)]:
                for batch in map_in_threads(partial(start_worker, n_sharing=n), batches, n_threads):
                    trees += batch
        return trees

    def grow_alone(self, seed: int, n_threads: int) -> Tree:
        """Grow a tree that belongs to no forest, on all rows. `seed` is the builder's own."""
        n_sharing = self._count_sharing(self.count_useful_threads(1, n_threads))
        return Grower(self, allow_signals, n_sharing).grow(EACH_ONCE, seed)

    def count_useful_threads(self, n_trees: int, n_threads: int) -> int:
        """Return as many of the threads as these trees can repay."""
        n_rows, work = self.table.n_rows, self._work_per_tree()
        if work < _LEAST_WORK_IN_A_TREE:
            return 1
        cost = _WORK_TO_START_A_THREAD + _WORK_FOR_SCRATCH_PER_ROW * n_rows
        return min(n_threads, 1 + int(_MOST_OVERHEAD * n_trees * work / cost))

    def _work_per_tree(self) -> float:
        """Return about how many cells a tree searches."""
        settings, n_rows = self.settings, self.table.n_rows
        n_drawn = n_rows * (self.sampling.n_draws or n_rows) / self.sampling.n_drawable
        n_leaves = min(n_drawn, n_rows, settings.max_leaf_nodes or n_rows)
        depth = min(settings.max_depth, math.log2(n_leaves + 1))
        n_features = min(settings.max_features, settings.features_per_tree)
        return min(n_drawn, n_rows) * (depth * n_features + _WORK_TO_DRAW_A_ROW)

    def _count_batch(self, n_trees: int, n_threads: int) -> int:
        """Return how many whole trees a thread takes at a time."""
        most = min(n_trees // (_MANY_TREES_PER_THREAD * n_threads), MAX_JOBS)
        return max(min(int(_WORK_IN_A_BATCH / self._work_per_tree()), most), 1)

    def _count_sharing(self, n_threads: int) -> int:
        """Return how many of so many threads can grow one tree together."""
        most = 1 if self.settings.max_leaf_nodes else self.table.n_rows // ROWS_PER_THREAD
        return max(min(n_threads, most), 1)


class Grower:
    """Grows one tree after another, each in `n_threads` threads."""

    def __init__(self, plan: ForestPlan, check: InterruptCheck, n_threads: int = 1) -> None:
        self._plan = plan
        self._n_threads = n_threads
        self._check_interrupt = check
        self._weigher = Weigher(plan.table.n_rows, *plan.weighing)
        self._builder = make_builder(
            plan.table, plan.stored_targets, plan.settings, check, plan.level_rows
        )
        if plan.sets_to_merge is not None:
            self._builder.use_merging(plan.sets_to_merge)

    def grow_from_seeds(self, seeds: Sequence[int]) -> list[Tree]:
        """Grow several trees in one call of the builder, unless each needs more than that."""
        plan = self._plan
        jobs = [(plan.sampling.draw(seed), builder_seed(seed)) for seed in seeds]
        if plan.payload is None:
            return self._build(jobs)
        return [self.grow(*job) for job in jobs]

    def grow(self, draw: Draw, seed: int) -> Tree:
        """Grow a tree on the rows of a draw. `seed` is the builder's own."""
        plan, table = self._plan, self._plan.table
        if plan.payload is None:
            return self._build([(draw, seed)])[0]
        leaf_of_row = np.empty(table.n_rows, np.int32)
        (tree,) = self._build([(draw, seed)], leaf_of_row)
        weights = table.restored(self._weigher.weights)
        return plan.payload.filled(tree, table.restored(leaf_of_row), weights)

    def _build(self, jobs: list[tuple[Draw, int]], leaf_of_row: Array | None = None) -> list[Tree]:
        plan, settings, builder = self._plan, self._plan.settings, self._builder
        only = settings.only_features
        allowed = plan.shape.usable_features if only is None else only
        for draw, seed in jobs:
            features = draw_features(allowed, settings.features_per_tree, seed)
            builder.prepare(self._weigher, draw, features, seed, leaf_of_row)
        if self._n_threads == 1:
            builder.build()
        else:
            build_in_threads(builder, self._n_threads, self._check_interrupt)
        built = builder.take_arrays()
        # An honest tree's gains are those of the rows that fill it, and follow from its leaves.
        # Effects have no impurity, so they keep those of the rows that grew the tree.
        if jobs[0][0].n_growing and settings.criterion is not Criterion.EFFECT:
            for arrays in built:
                arrays.pop("gains", None)
        return [
            Tree(
                shape=plan.shape,
                criterion=settings.criterion,
                scale=plan.targets.scale,
                preorder=settings.preorder,
                **arrays,
            )
            for arrays in built
        ]
