"""Grow regression trees on gradients, with the builder of any other forest."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._core.data.draws import Weigher
from ..._core.grow.newton import Margins
from ..grow.categories import LevelRows
from ..grow.growing import make_builder
from ..grow.table import RankedTable
from ..sampling import EACH_ONCE
from ..settings import Settings
from ..targets import Targets
from ..threads import InterruptCheck, allow_signals
from ..tree import Shape, Tree
from ..types import Array, Matrix
from .rows import TrainingRows

_MORE_RANDOM_CUTS = 2.5  # an extra-tree tries one cut per feature, so it draws more features
_NOTHING = np.empty(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class BoostingPlan:
    """All that the stages are grown from, but a seed."""

    table: RankedTable
    raw_table: RankedTable  # the same for extra-trees, which cut raw values faster than ranks
    matrix: Matrix  # the same rows, as a prediction reads them
    rows: TrainingRows
    shape: Shape  # with an output for each margin
    settings: Settings  # of the ordinary trees, with the most leaves that any may have
    level_rows: LevelRows | None

    def unfilled_tree(self, **splits: Any) -> Tree:
        """Return a tree that can be walked, but whose leaves hold nothing yet."""
        return Tree(
            shape=self.shape,
            criterion=self.settings.criterion,
            scale=1.0,
            preorder=False,
            leaf_rows=_NOTHING,
            leaf_weights=_NOTHING,
            **splits,
        )


class Job(NamedTuple):
    """What tells one tree from the others."""

    pair_seed: int
    side: int
    seed: int
    is_extra: bool
    most_leaves: int
    grain: float  # see `Margins.draw`
    #: Splits see the gradients of many classes along this one direction, which scored as well as
    #: seeing them all. The leaves have a step for every class.
    direction: Array
    #: Whether categories are encoded by y, which later stages' residuals no longer show.
    encodes_by_y: bool
    #: A feature, and the row at whose value it is cut for the encodings.
    contrast: tuple[int, int]


class GradientGrower:
    """Grows one tree after another, in any one thread at a time."""

    def __init__(self, plan: BoostingPlan, margins: Margins) -> None:
        self._plan, self._margins, n_rows = plan, margins, plan.table.n_rows
        self._check_interrupt: InterruptCheck = allow_signals
        # The builders read these arrays anew for each tree.
        self._counts = np.empty(n_rows)
        self._targets, self._encoded = np.empty((2, n_rows, 1))
        self._weigher = Weigher(n_rows, factors=self._counts)
        targets = Targets((), self._targets, None)
        level_rows = plan.level_rows and replace(
            plan.level_rows, targets=self._encoded, n_values=1, weight_scale=1.0
        )
        n_features = math.ceil(_MORE_RANDOM_CUTS * plan.settings.max_features)
        extra = replace(plan.settings, random_thresholds=True, max_features=n_features)
        self._builders = [
            make_builder(table, targets, settings, self._call_check, level_rows)
            for table, settings in ((plan.table, plan.settings), (plan.raw_table, extra))
        ]

    def grow(self, job: Job, leaf_of_row: Array, check: InterruptCheck) -> Tree:
        """Return an unfilled tree. The rows that it did not draw get a leaf of -1."""
        plan, builder = self._plan, self._builders[job.is_extra]
        self._check_interrupt = check
        self._margins.draw(
            job.pair_seed, job.side, job.grain, job.direction, self._counts, self._targets
        )
        if plan.level_rows:
            self._write_scores_to_encode(job)
        # A tree that cannot spend its budget grows faster without one.
        most_possible = np.count_nonzero(self._counts) // plan.settings.min_samples_leaf
        builder.limit_leaves(job.most_leaves if job.most_leaves < most_possible else 0)
        leaf_of_row[:] = -1
        builder.prepare(self._weigher, EACH_ONCE, plan.shape.usable_features, job.seed, leaf_of_row)
        builder.build()
        (arrays,) = builder.take_arrays()
        # Gains are per count. As totals, those of all stages can be added up.
        gains = arrays.get("gains", _NOTHING) * (self._counts.sum() * job.grain)
        splits = {name: arrays[name] for name in ("nodes", "categories") if name in arrays}
        return plan.unfilled_tree(gains=gains, **splits)

    def _write_scores_to_encode(self, job: Job) -> None:
        """Negate the scores on one side of a random cut, which changes little if a side is small.

        An encoding then tells how a level's effect differs between the sides, as a person's
        liking does between kinds of film. So a tree finds that interaction in a few splits.
        """
        plan, (feature, row) = self._plan, job.contrast
        scores = plan.rows.along(job.direction) if job.encodes_by_y else self._targets
        column = plan.matrix[:, feature, None]
        is_category = plan.shape.n_categories[feature] >= 0
        is_negated = column == column[row] if is_category else column <= column[row]
        np.multiply(scores, 1 - 2 * is_negated.view(np.int8), out=self._encoded)

    def _call_check(self) -> None:
        self._check_interrupt()
