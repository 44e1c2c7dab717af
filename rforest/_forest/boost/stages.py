"""Grow a boosted forest, one stage after another."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._core.grow.filling import clip_values
from ..._core.grow.newton import Margins
from ..._core.tree import layout
from ..._core.tree.topology import mix_upwards
from ..predict.ensemble import Ensemble
from ..threads import InterruptCheck, count_worth_starting, map_in_threads
from ..tree import Tree
from ..types import Array
from .growers import BoostingPlan, GradientGrower, Job
from .schedule import N_PAIRS, EarlyStopping, TreeSizes

TREES_PER_STAGE = 2 * N_PAIRS
#: Smaller tables get a lower penalty and leaves of one row, or their extremes would not be fitted.
FEW_ROWS = 300

# The default penalties: in rows for numbers, and for classes in Hessians, shared among them.
_PENALTY_OF_NUMBERS, _PENALTY_OF_CLASSES = 10.0, 6.0
_LEAST_PENALTY = 1e-6  # a leaf may have no curvature at all
_GRAINS_IN_PENALTY = 30  # a leaf of fewer is shrunk so much that it needs no exact weight
# The most rows for a tree, per square root of their number. From 6,400 on, that is under half.
_DRAWN_PER_ROOT = 40
_SHARE_ENCODED_BY_Y = 0.4
_CELLS_PER_THREAD = 1 << 14  # any fewer take less time than starting one
_CELLS_PER_TASK = 1 << 20  # Ctrl-C gets in between two tasks


@dataclass(frozen=True, kw_only=True)
class Boosting:
    """The boosted forests' parameters of the same names."""

    learning_rate: float
    max_iter: int
    l2_regularization: float | None
    early_stopping: bool


class Stage(NamedTuple):
    """A stage's leaves. Arrays per leaf hold one tree after another."""

    seeds: Array  # uint64, per pair
    leaves: Array  # per tree and row
    starts: Array  # where each tree's leaves start, and where the last one's end
    sums: Array  # of gradients and Hessians, per leaf and margin
    steps: Array  # per leaf and margin; a row moves by the mean of its leaves' steps


class Boosted(NamedTuple):
    #: The baseline as a tree of one leaf, and then the stages' trees. Their sum is the margins.
    trees: list[Tree]
    #: The mean loss of the training rows, and their held-out loss: first, and after each stage.
    losses: Array
    #: Each row's margins, from the trees that held it out.
    held_out_margins: Array


def boost(
    plan: BoostingPlan, boosting: Boosting, seed: int, n_threads: int, on_stage: Callable[[], None]
) -> Boosted:
    booster = Booster(plan, boosting, seed, n_threads)
    stopping = EarlyStopping(plan.rows, booster.margins)
    trees, losses = [booster.baseline()], [booster.mean_losses()]
    for stage in range(boosting.max_iter):
        trees += booster.add_stage(is_extra=stage % 2 == 0)
        losses.append(booster.mean_losses())
        on_stage()
        if boosting.early_stopping and stopping.is_over():
            break
    margins = booster.margins.held_out_margins
    if boosting.early_stopping and not stopping.has_signal:
        del trees[1:], losses[1:]
        margins = np.full_like(margins, plan.rows.baseline)
    return Boosted(trees, np.transpose(losses), margins)


class Booster:
    """Threads share a stage's trees or its rows, and never a sum."""

    def __init__(self, plan: BoostingPlan, boosting: Boosting, seed: int, n_threads: int) -> None:
        n_classes, given = sum(plan.rows.targets.n_classes), boosting.l2_regularization
        usual = _PENALTY_OF_CLASSES / n_classes if n_classes else _PENALTY_OF_NUMBERS
        usual *= min(len(plan.rows.with_weight) / FEW_ROWS, 1)
        penalty = usual if given is None else max(given, _LEAST_PENALTY)
        self.margins = Margins(plan.rows, boosting.learning_rate, penalty)
        self._penalty, self._learning_rate = penalty, boosting.learning_rate
        self._plan, self._random = plan, np.random.default_rng(seed)
        self._finest_grain = min(usual, penalty) / _GRAINS_IN_PENALTY
        self._sizes = TreeSizes(boosting.learning_rate, plan.settings.max_leaf_nodes)
        self._n_cells = plan.table.n_rows * plan.shape.n_outputs
        self._n_threads = n_threads
        self._idle_growers: list[GradientGrower] = []

    def baseline(self) -> Tree:
        rows, n_features = self._plan.rows, self._plan.shape.n_features
        return replace(
            self._plan.unfilled_tree(nodes=layout.pack(np.zeros(1, layout.BRANCH), n_features)),
            leaf_rows=layout.narrowest(np.array([len(rows.with_weight)], np.int64)),
            leaf_weights=np.array([rows.weights.sum()]),
            leaf_values=rows.baseline + rows.offset,
        )

    def mean_losses(self) -> list[float]:
        rows = self._plan.rows
        totals = self.margins.losses.sum(), self.margins.held_out_losses.sum()
        return [float(total / rows.weights.sum()) * rows.scale * rows.scale for total in totals]

    def add_stage(self, is_extra: bool) -> list[Tree]:
        """Grow a stage, move the rows by it, and return its trees."""
        plan, jobs = self._plan, self._make_jobs(is_extra)
        grown = np.empty((len(jobs), plan.table.n_rows), np.int32)
        trees = self._grow(jobs, grown)
        starts = np.cumsum([0, *(tree.n_nodes // 2 + 1 for tree in trees)], dtype=np.int64)
        stage = Stage(
            np.array([job.pair_seed for job in jobs[::2]], np.uint64),
            Ensemble(trees).map_rows(plan.matrix, np.asarray, self._n_threads, rows_last=True),
            starts,
            np.zeros((starts[-1], plan.shape.n_outputs, 2)),
            np.empty((starts[-1], plan.shape.n_outputs)),
        )
        trees = map_in_threads(
            lambda _: lambda index: self._fill(trees[index], stage, index, grown[index]),
            range(len(trees)),
            self._count_threads(self._n_cells // 4),
        )
        self._move_rows(stage)
        self._sizes.update(self.margins.preferences, max(tree.n_leaves for tree in trees))
        return trees

    def _make_jobs(self, is_extra: bool) -> list[Job]:
        random, shape, counted = self._random, self._plan.shape, self._plan.rows.with_weight
        n_trees, n_margins = TREES_PER_STAGE, shape.n_outputs
        most_drawn = _DRAWN_PER_ROOT * math.sqrt(len(counted))
        grain = max(self._finest_grain, self.margins.importances.sum() / 2 / most_drawn)
        budgets, seeds = self._sizes.budgets(), random.integers(2**63, size=(2, n_trees)).tolist()
        directions = random.standard_normal((n_trees, n_margins))
        by_y, features, rows = random.random((3, n_trees)).tolist()
        return [
            Job(
                pair_seed=seeds[0][tree // 2],
                side=tree % 2,
                seed=seeds[1][tree],
                is_extra=is_extra,
                most_leaves=budgets[tree // 2],
                grain=grain,
                direction=directions[tree] if n_margins > 1 else np.ones(1),
                encodes_by_y=by_y[tree] < _SHARE_ENCODED_BY_Y,
                contrast=(
                    shape.usable_features[int(features[tree] * len(shape.usable_features))],
                    counted[int(rows[tree] * len(counted))],
                ),
            )
            for tree in range(n_trees)
        ]

    def _grow(self, jobs: list[Job], grown: Array) -> list[Tree]:
        plan, idle = self._plan, self._idle_growers

        def grow(index: int, check: InterruptCheck) -> Tree:
            try:
                grower = idle.pop()
            except IndexError:
                grower = GradientGrower(plan, self.margins)
            tree = grower.grow(jobs[index], grown[index], check)
            idle.append(grower)
            return tree

        n_threads = self._count_threads(plan.table.n_rows * plan.settings.max_features * 4)
        largest_first = range(len(jobs))[::-1]
        trees = map_in_threads(lambda check: partial(grow, check=check), largest_first, n_threads)
        return trees[::-1]

    def _fill(self, tree: Tree, stage: Stage, index: int, grown: Array) -> Tree:
        own = slice(*stage.starts[index : index + 2])
        sums, steps = stage.sums[own], stage.steps[own]
        n_rows, weights = self.margins.fill_leaves(stage.leaves[index], grown, sums, steps)
        if (monotonic := self._plan.settings.monotonic) is not None:
            # Held-out rows take their steps from the sums, so those must follow the constraint.
            weights_of_steps = (sums[:, 0, 1] + self._penalty) / self._learning_rate
            steps[:, 0] = _constrained(tree.branches(), steps[:, 0], weights_of_steps, monotonic)
            sums[:, 0, 0] = steps[:, 0] * weights_of_steps
        return replace(
            tree,
            leaf_rows=layout.narrowest(n_rows),
            leaf_weights=layout.narrowest(weights),
            leaf_values=steps.ravel() * (self._plan.rows.scale / TREES_PER_STAGE),
        )

    def _move_rows(self, stage: Stage) -> None:
        n_threads = self._count_threads(self._n_cells * 4)
        n_tasks = n_threads * (self._n_cells // (n_threads * _CELLS_PER_TASK) + 1)
        edges = [self._plan.rows.n_units * task // n_tasks for task in range(n_tasks + 1)]
        map_in_threads(
            lambda _: lambda units: self.margins.add_stage(stage, *units),
            [*pairwise(edges)],
            n_threads,
        )

    def _count_threads(self, n_cells: int) -> int:
        return count_worth_starting(self._n_threads, n_cells // _CELLS_PER_THREAD)


def _constrained(branches: Array, steps: Array, weights: Array, monotonic: Array) -> Array:
    """Clip the leaves' steps, as the builder does its means. A sum of such trees obeys too."""
    lefts = branches["left"]
    sums = np.zeros((len(lefts), 2))
    sums[lefts == 0] = np.c_[weights * steps, weights]
    mix_upwards(lefts, np.ones(len(lefts)), sums)
    values = sums[:, 0] / sums[:, 1]
    clip_values(branches, monotonic, values)
    return values[lefts == 0]
