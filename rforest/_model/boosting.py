"""Boosted forests: their classes as log odds, and the way from their spec to their trees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._core.grow.newton import probabilities_of
from .._forest.boost.growers import BoostingPlan
from .._forest.boost.rows import TrainingRows
from .._forest.boost.stages import FEW_ROWS, TREES_PER_STAGE, boost
from .._forest.predict.ensemble import Ensemble
from .._forest.progress import progress
from .._forest.sampling import Bag
from .._forest.settings import Terms
from .._forest.stored import require
from .._forest.tree import Shape, of_one_width
from .._forest.types import Array, Matrix
from .calibration import fit_scaling
from .fitted import FittedForest
from .fitting import level_rows_of, start_forest
from .new_rows import NewRows
from .out_of_bag import Estimates, HeldOut
from .outcomes import Classification
from .reducers import Aggregation
from .samplers import Sampler
from .spec import ForestSpec
from .training_data import TrainingData

_LARGEST_TARGET = 1e300  # leaves are multiplied by the number of trees


class StageSampler(Sampler):
    """Each tree may draw from half of the units. The stages do the drawing, by the gradients."""

    def count_draws(self, n_units: int, has_groups: bool, has_negative_weights: bool) -> int:
        if has_negative_weights:
            raise ValueError("A boosted forest cannot take negative weights.")
        if has_groups and n_units < 2:
            raise ValueError("sample_groups has only one group, so no rows could be held out.")
        return max(n_units // 2, 1)


class LogOdds(Classification, name="log odds"):
    """Classes whose trees hold numbers: one for the second of two classes, or else one for each."""

    terms = Terms.NUMBERS

    @property
    def leaf_layout(self) -> tuple[int, tuple[int, ...]]:
        n_classes = len(self.labels[0])
        return 1 if n_classes == 2 else n_classes, ()

    def check(self) -> None:
        super().check()
        require(self.n_outputs == 1 < len(self.labels[0]), "log odds need two or more classes")


@dataclass(frozen=True, eq=False)
class Softmax(Aggregation, name="softmax"):
    """Turns the trees' total, which their weights make of their mean, into probabilities."""

    parameters: ClassVar = ()
    sums_log_odds: ClassVar = True

    @property
    def name(self) -> str:
        return "softmax of the sum"

    def link(self, values: Array) -> Array:
        return probabilities_of(values)

    def check_for(self, shape: Shape) -> None:
        require(self.aggregation == "mean" and not shape.n_classes, "leaves hold no log odds")


@dataclass(eq=False)
class HeldOutMargins(HeldOut):
    """A boosted forest's training rows give no true score, but do choose a good threshold."""

    forest: FittedForest
    margins: Estimates

    def __post_init__(self) -> None:
        reducer = self.forest.reducer.with_mean_of(self.margins)
        self.forest = self.forest.with_rules(self.forest.outcome, reducer)

    @cached_property
    def estimates(self) -> Estimates:
        return self.margins


def fit_boosted_forest(
    spec: ForestSpec, data: TrainingData, seed: int, verbose: bool
) -> tuple[HeldOut, Array]:
    """Also return the losses by stage, as `Boosted` has them."""
    assert spec.boosting is not None
    _refuse_unboostable(data)
    plan = _plan_boosting(spec, data)
    forest = start_forest(spec, data, plan.table)
    with progress(spec.boosting.max_iter, "Boosting", "stage", verbose) as advance:
        trees, losses, margins = boost(
            plan, spec.boosting, seed, data.n_threads, lambda: advance(1)
        )
    forest = replace(forest, trees=of_one_width(trees), bags=[Bag(None, None)] * len(trees))
    forest = _weighted(forest, 1, 1)
    return HeldOutMargins(
        forest, Estimates(margins, data.targets, data.weights, X=data.source)
    ), losses


def rescaled(rows: NewRows) -> HeldOut:
    """Calibrate a classifier on new rows, by the weight of its stages and by its baseline.

    The result is a boosted forest like any other, so explanations and exports follow it.
    """
    folds = [fold._replace(forest=_weighted(fold.forest, 0, 1)) for fold in rows.folds]
    sums = replace(rows, folds=folds).estimates  # of the stages alone, as they were grown
    slope, intercepts = fit_scaling(sums)
    first, *stages = rows.forest.trees
    forest = replace(rows.forest, trees=[replace(first, leaf_values=intercepts), *stages])
    margins = replace(sums, values=slope * sums.values + intercepts)
    return HeldOutMargins(_weighted(forest, 1, slope), margins)


def _weighted(forest: FittedForest, of_baseline: float, of_stages: float) -> FittedForest:
    """Forests take the mean of their trees, which these weights turn into a sum."""
    n_trees = len(forest.trees)
    factors = [of_baseline] + [of_stages] * (n_trees - 1)
    return replace(forest, weights=[float(n_trees * factor) for factor in factors])


def _plan_boosting(spec: ForestSpec, data: TrainingData) -> BoostingPlan:
    sampling = spec.sampler.sampling(data, must_be_fair=True)
    outputs = replace(data.shape, n_outputs=1, n_classes=data.targets.n_classes)
    rows = TrainingRows(data.targets, sampling.weights, sampling.unit_of_row)
    least = spec.growth.min_samples_leaf or (1 if len(rows.with_weight) < FEW_ROWS else 2)
    settings = replace(spec.growth, min_samples_leaf=least).settings(
        spec, data.schema, outputs, data.n_rows
    )
    table = data.ranked()
    return BoostingPlan(
        table=table,
        raw_table=table.with_raw_columns(data.features, data.n_threads),
        matrix=data.features if isinstance(data.features, np.ndarray) else data.matrix,
        rows=rows,
        shape=data.shape,
        settings=replace(settings, max_leaf_nodes=settings.max_leaf_nodes or data.n_rows),
        level_rows=level_rows_of(spec, data, sampling, table),
    )


def _refuse_unboostable(data: TrainingData) -> None:
    if data.targets.n_outputs > 1:
        raise ValueError(
            f"A boosted forest takes one column of y, and not {data.targets.n_outputs}. Fit one "
            "for each, as sklearn.multioutput does, or use a random forest."
        )
    if data.targets.n_classes == (1,):
        raise ValueError("y has only one class, and a boosted forest needs two or more.")
    if np.abs(data.targets.values).max() > _LARGEST_TARGET:
        raise ValueError(f"A boosted forest needs y within {_LARGEST_TARGET}; scale it down.")


def staged_values(forest: FittedForest, X: Matrix, n_threads: int) -> Iterator[Array]:
    """Yield the rows' values after each stage."""
    totals = forest.trees[0].leaf_values
    factor = TREES_PER_STAGE * (forest.weights[-1] / len(forest.trees))
    for first in range(1, len(forest.trees), TREES_PER_STAGE):
        stage = Ensemble(forest.trees[first : first + TREES_PER_STAGE])
        totals = totals + factor * stage.map_rows(X, stage.reduction("mean"), n_threads)
        yield forest.reducer.link(totals.copy())
