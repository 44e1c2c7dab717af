"""The rows of a causal fit, from which it grows several forests with other targets each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ..._forest.grow.growing import MAX_SEED
from ..._forest.grow.table import RankedTable
from ..._forest.sampling import with_mean_one
from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.labels import count_groups
from ..fitting import fit_forest
from ..out_of_bag import OutOfBag
from ..outcomes import Outcome
from ..spec import ForestSpec
from ..training_data import TrainingData
from .design import Design
from .effects import LocalEffect, Moments
from .ridge import standardised

_N_FOLDS_OF_LINE = 10


@dataclass(frozen=True, eq=False)
class Rows:
    data: TrainingData
    table: RankedTable  # which all the forests share
    weights: Array  # with a mean of 1
    design: Design
    #: From `number_levels`, before any column that names the groups was left out.
    levels: list[Array]
    random: np.random.Generator
    n_jobs: int | None

    @property
    def units(self) -> Array:
        return self.design.units

    @cached_property
    def n_units(self) -> int:
        """The number of those with weight."""
        return count_groups(self.units, self.weights)

    @cached_property
    def numbers(self) -> sparse.csc_array:
        features = np.flatnonzero(self.data.schema.n_categories < 0)
        return standardised(self.data.features, features, self.weights)

    @cached_property
    def raw_table(self) -> RankedTable:
        """The table as extra-trees read it fastest."""
        return self.table.with_raw_columns(self.data.features, self.data.n_threads)

    @property
    def units_of_line(self) -> Array:
        """A column that names the groups can be adjusted for only by a group's other rows."""
        return np.arange(len(self.units)) if self.design.compares_within else self.units

    @cached_property
    def folds_of_line(self) -> Array:
        return self.deal_folds(_N_FOLDS_OF_LINE, self.units_of_line)

    def by_precision(self, variances: Array) -> Self:
        """Return the rows with more weight where a dose varies less. Errors count more there."""
        return replace(self, weights=with_mean_one(self.weights * (variances.min() / variances)))

    def deal_folds(self, n_folds: int, units: Array) -> Array:
        """Return each row's fold. Each gets an equal share of the units with weight."""
        is_idle = np.bincount(units, self.weights) == 0
        turns = np.lexsort([self.random.random(len(is_idle)), is_idle])
        return (turns.argsort() % n_folds)[units]

    def grow(
        self,
        spec: ForestSpec,
        outcome: Outcome,
        targets: Targets,
        weights: Array,
        n_trees: int,
        verbose: bool = False,
    ) -> OutOfBag:
        seeds = self.random.integers(MAX_SEED, size=n_trees).tolist()
        data = replace(
            self.data,
            outcome=outcome,
            targets=targets,
            weights=None if (weights == 1).all() else weights,
            groups=self.units,
        )
        table = self.raw_table if spec.growth.splitter == "random" else self.table
        seeds = spec.sampler.arrange(seeds)
        return fit_forest(spec, data, seeds, self.n_jobs, verbose, table=table)


def grow_effects(
    spec: ForestSpec,
    rows: Rows,
    y: Array,
    w: Array,
    weights: Array,
    n_trees: int,
    verbose: bool = False,
) -> OutOfBag:
    """Grow a causal forest on centred values. The moments hold the weights; rows weigh 0 or 1."""
    reducer, targets = LocalEffect.with_targets(y, w, weights)
    spec = replace(spec, reducer=reducer)
    return rows.grow(spec, Moments(), targets, 1.0 * (weights > 0), n_trees, verbose)
