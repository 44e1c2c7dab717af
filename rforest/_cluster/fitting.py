"""Fit a forest on partitions, with the meaning that its parameters have in a local fit."""

from collections.abc import Sequence
from dataclasses import replace

import dask
import numpy as np
from dask.delayed import Delayed

from .._forest.grow.backends import progress
from .._forest.grow.encodings import EncodingPlan, LevelCounts
from .._forest.sampling import Bag, Sampling, needs_sitting_out, relative_noise
from .._forest.tree import of_one_width
from .._forest.types import MAX_ROWS, Array
from .._input import labels
from .._model.fitted import FittedForest, shape_of
from .._model.outcomes import Classification, Regression
from .._model.quantiles import NEGATIVE_WEIGHTS, leaf_samples
from .._model.samplers import Sampler
from .._model.spec import Columns, ForestSpec
from .data.reading import Dataset
from .data.rows import Partition
from .grow.bags import PartitionedBags, balance
from .grow.plan import ClusterPlan
from .grow.rounds import grow_rounds, plan_rounds
from .out_of_bag import HeldOutPartitions
from .tasks import shared


def check_spec(spec: ForestSpec) -> None:
    """Refuse, by name, each part of a forest that a cluster cannot honour."""
    sampler, payload = spec.sampler, getattr(spec.payload, "func", spec.payload)
    for is_supported, what in (
        (spec.targets in (Classification, Regression), f"the targets {spec.targets.__name__}"),
        (type(sampler) is Sampler, f"the sampler {type(sampler).__name__}"),
        (sampler.growing_share is None, "honest trees, whose leaves other rows fill"),
        (payload in (None, leaf_samples), f"the payload {getattr(payload, '__name__', payload)}"),
        (type(spec.columns) is Columns, f"the columns {type(spec.columns).__name__}"),
    ):
        if not is_supported:
            raise TypeError(
                "rforest.dask.fit takes forests for classification, regression and quantiles. It "
                f"does not support {what}."
            )
    if sampler.warm_start:
        raise ValueError(
            "rforest.dask.fit does not support warm_start=True. Fit another forest, and add its "
            "estimators_ to those of the first."
        )
    if not sampler.bootstrap:
        sampler.count_draws(MAX_ROWS, has_groups=False, has_negative_weights=False)


def fit_forest(
    spec: ForestSpec, data: Dataset, seeds: list[int], n_threads: int, verbose: bool
) -> HeldOutPartitions:
    """Grow a tree for each seed. The result has the `forest`."""
    shape = shape_of(data.schema, data.outcome)
    settings = spec.growth.settings(spec, data.schema, shape, data.n_rows)
    bags = _draw_bags(spec, data, seeds)
    plan = ClusterPlan(
        settings=settings,
        shape=shape,
        scale=data.scale,
        percentiles=data.percentiles,
        weight_scale=1 / bags.largest_factor,
        encodings=_choose_encodings(shape.n_categories, bags, data.has_copies),
        keeps_samples=spec.payload is leaf_samples,
        n_threads=n_threads,
    )
    rounds = plan_rounds(bags, len(data.partitions), plan)
    with progress(len(seeds), "Growing", "tree", verbose) as advance:
        trees = of_one_width(grow_rounds(data.partitions, rounds, plan, advance))
    forest = FittedForest(data.schema, data.outcome, spec.reducer, [], [], [])
    forest = forest.with_trees(trees, [Bag(None, seed) for seed in seeds])
    return HeldOutPartitions(forest, data.partitions, rounds, plan).learnt()


def _choose_encodings(n_categories: Array, bags: PartitionedBags, has_copies: bool) -> EncodingPlan:
    rows = np.where(n_categories >= 0, bags.n_weighted, 0)
    counts = LevelCounts(levels=n_categories.clip(0, rows), rows=rows, units=rows)
    n_rows = bags.sampling.n_rows
    encodings = EncodingPlan.choose(
        n_categories, counts, (bags.sampling.n_draws or n_rows) / n_rows
    )
    # The sums of partitions do not tell a level with many rows from one with many copies.
    return (
        replace(encodings, rows_to_unfold=encodings.rows_to_unfold * np.inf)
        if has_copies
        else encodings
    )


def _draw_bags(spec: ForestSpec, data: Dataset, seeds: list[int]) -> PartitionedBags:
    partitions, sampler = data.without_features, spec.sampler
    shape = shape_of(data.schema, data.outcome)
    class_weights = _read_class_weights(sampler, data)
    positive, negative, largest, n_weighted = _check_weights(partitions, class_weights)
    n_units = data.n_rows if sampler.replace else int(n_weighted.sum())
    n_draws = sampler.count_draws(n_units, has_groups=False, has_negative_weights=negative.any())
    if spec.payload is leaf_samples and negative.any():
        raise ValueError(NEGATIVE_WEIGHTS)
    sit_out = False
    if n_draws and sampler.replace and spec.needs_out_of_bag:
        size, task = (data.n_rows, n_draws), dask.delayed(_relative_noise)
        shares = (task(own, shared(class_weights), positive.sum(), *size) for own in partitions)
        sit_out = needs_sitting_out(
            largest.max() / positive.sum(), sum(dask.compute(*shares)), *size
        )
    bags = PartitionedBags(
        seeds=seeds,
        sampling=Sampling(data.n_rows, n_draws, bool(sampler.replace), sit_out=sit_out),
        checksums=data.checksums,
        class_weights=class_weights,
        total_weight=positive.sum(),
        largest_weight=largest.max(),
        n_weighted=int(n_weighted.sum()),
        draws_copies_as_one=spec.needs_out_of_bag,
    ).dealt(partitions, positive if sampler.replace else n_weighted.astype(np.int64))
    if sampler.balances_each_draw:
        return bags.balanced(partitions, shape.n_classes)
    return bags


def _relative_noise(
    partition: Partition, class_weights: Array | None, total: float, n_rows: int, n_draws: int
) -> float:
    weights = partition.rows.weighted_by(class_weights)
    weights = np.ones(len(partition.rows)) if weights is None else weights
    return relative_noise(weights / total, n_rows, n_draws)


def _read_class_weights(sampler: Sampler, data: Dataset) -> Array | None:
    """Return the factor that each class gives to its rows' weights."""
    class_weight, partitions = sampler.class_weight, data.without_features
    shape = shape_of(data.schema, data.outcome)
    if class_weight is not None:
        _check_weights(partitions, None)
    if class_weight is None or sampler.balances_each_draw:
        return None
    if not isinstance(class_weight, str):
        return labels.class_factors(class_weight, data.outcome.classes)
    task = dask.delayed(_sum_classes)
    totals = dask.compute(*(task(partition, shape.n_values) for partition in partitions))
    return balance(np.sum(totals, axis=0), shape.n_classes)


def _sum_classes(partition: Partition, n_values: int) -> Array:
    return partition.rows.sum_by_class(partition.rows.weights, n_values)


def _check_weights(partitions: Sequence[Delayed], class_weights: Array | None) -> Array:
    """Return the results of `_sum_weights`, as a row for each."""
    task, factors = dask.delayed(_sum_weights), shared(class_weights)
    sums = np.transpose(dask.compute(*(task(partition, factors) for partition in partitions)))
    labels.check_total(sums[:2])
    return sums


def _sum_weights(partition: Partition, class_weights: Array | None) -> list[float]:
    """Return the sums of the positive and the negative weights, the largest, and their number."""
    weights = partition.rows.weighted_by(class_weights)
    weights = np.ones(len(partition.rows)) if weights is None else weights
    with np.errstate(over="ignore"):
        sums = weights.clip(min=0).sum(), weights.clip(max=0).sum()
    return [*sums, weights.max(), int(np.count_nonzero(weights))]
