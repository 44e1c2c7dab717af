"""Fit a forest on partitions, with the meaning that its parameters have in a local fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from dask.delayed import Delayed

from .._forest.grow.encodings import EncodingPlan, LevelCounts
from .._forest.grow.table import rank_table
from .._forest.progress import progress
from .._forest.sampling import Bag, Sampling, needs_sitting_out, relative_noise
from .._forest.tree import of_one_width
from .._forest.types import MAX_ROWS, Array
from .._input import labels
from .._model.fitted import FittedForest
from .._model.outcomes import Classification, Regression
from .._model.quantiles import NEGATIVE_WEIGHTS, leaf_samples
from .._model.samplers import Sampler
from .._model.spec import Columns, ForestSpec
from .._model.summary import TableSummary
from .data.reading import Dataset
from .data.rows import Partition, Rows
from .grow.bags import PartitionedBag, balance, balance_each, deal
from .grow.plan import ClusterPlan
from .grow.rounds import grow_rounds, plan_rounds
from .out_of_bag import HeldOutPartitions
from .tasks import compute_each

_SUMMARIZED_CELLS, _FEWEST_SUMMARIZED_ROWS = 1 << 20, 1000  # which travel to the client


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
    settings = spec.growth.settings(spec, data.schema, data.shape, data.n_rows)
    bags = _draw_bags(spec, data, seeds)
    plan = ClusterPlan(
        settings=settings,
        shape=data.shape,
        scale=data.scale,
        percentiles=data.percentiles,
        weight_scale=1 / bags[0].largest_factor,
        encodings=_choose_encodings(data, bags[0]),
        keeps_samples=spec.payload is leaf_samples,
        n_threads=n_threads,
    )
    rounds = plan_rounds(bags, len(data.partitions), plan)
    with progress(len(seeds), "Growing", "tree", verbose) as advance:
        trees = of_one_width(grow_rounds(data.partitions, rounds, plan, advance))
    summary = _summarize(data, bags[0].n_weighted)
    forest = FittedForest(data.schema, data.outcome, spec.reducer, [], [], [], summary)
    forest = forest.with_trees(trees, [Bag(None, seed) for seed in seeds])
    return HeldOutPartitions(forest, data.partitions, rounds, plan).learnt()


def _summarize(data: Dataset, n_weighted: int) -> TableSummary | None:
    """Summarize a random sample of the rows with weight, or all of a small table."""
    n_rows = max(_SUMMARIZED_CELLS // data.schema.n_features, _FEWEST_SUMMARIZED_ROWS)
    X = Rows.join(compute_each(_sample, data.partitions, n_rows / n_weighted)).matrix
    return TableSummary.of(data.schema, X, rank_table(X, data.schema.n_categories, 1).quantiles)


def _sample(partition: Partition, share: float) -> Rows:
    chances = np.random.default_rng(partition.number).random(len(partition.rows))
    return partition.rows.take(
        np.flatnonzero((chances < share) & (partition.rows.all_weights(None) != 0))
    )


def _choose_encodings(data: Dataset, bag: PartitionedBag) -> EncodingPlan:
    n_categories = data.shape.n_categories
    rows = np.where(n_categories >= 0, bag.n_weighted, 0)
    counts = LevelCounts(levels=n_categories.clip(0, rows), rows=rows, units=rows)
    share_drawn = (bag.sampling.n_draws or data.n_rows) / data.n_rows
    encodings = EncodingPlan.choose(n_categories, counts, share_drawn)
    if not data.has_copies:
        return encodings
    # The sums of partitions do not tell a level with many rows from one with many copies.
    return replace(encodings, rows_to_unfold=encodings.rows_to_unfold * np.inf)


def _draw_bags(spec: ForestSpec, data: Dataset, seeds: list[int]) -> list[PartitionedBag]:
    partitions, sampler = data.without_features, spec.sampler
    class_weights = _read_class_weights(sampler, data)
    positive, negative, largest, n_weighted = _check_weights(partitions, class_weights)
    total = positive.sum()
    n_units = data.n_rows if sampler.replace else int(n_weighted.sum())
    n_draws = sampler.count_draws(n_units, has_groups=False, has_negative_weights=negative.any())
    if spec.payload is leaf_samples and negative.any():
        raise ValueError(NEGATIVE_WEIGHTS)
    sit_out = False
    if n_draws and sampler.replace and spec.needs_out_of_bag:
        size = data.n_rows, n_draws
        noise = sum(compute_each(_relative_noise, partitions, class_weights, total, *size))
        sit_out = needs_sitting_out(largest.max() / total, noise, *size)
    first = PartitionedBag(
        seed=seeds[0],
        sampling=Sampling(data.n_rows, n_draws, bool(sampler.replace), sit_out=sit_out),
        checksums=data.checksums,
        class_weights=class_weights,
        total_weight=total,
        largest_weight=largest.max(),
        n_weighted=int(n_weighted.sum()),
        draws_copies_as_one=spec.needs_out_of_bag,
    )
    bags = [replace(first, seed=seed) for seed in seeds]
    if n_draws:
        bags = deal(bags, partitions, positive if sampler.replace else n_weighted.astype(np.int64))
    return balance_each(bags, partitions, data.shape) if sampler.balances_each_draw else bags


def _relative_noise(
    partition: Partition, class_weights: Array | None, total: float, n_rows: int, n_draws: int
) -> float:
    return relative_noise(partition.rows.all_weights(class_weights) / total, n_rows, n_draws)


def _read_class_weights(sampler: Sampler, data: Dataset) -> Array | None:
    """Return the factor that each class gives to its rows' weights."""
    class_weight, partitions = sampler.class_weight, data.without_features
    if class_weight is not None:
        _check_weights(partitions, None)
    if class_weight is None or sampler.balances_each_draw:
        return None
    if not isinstance(class_weight, str):
        return labels.class_factors(class_weight, data.outcome.classes)
    totals = compute_each(_sum_classes, partitions, data.shape.n_values)
    return balance(np.sum(totals, axis=0), data.shape.n_classes)


def _sum_classes(partition: Partition, n_values: int) -> Array:
    return partition.rows.sum_by_class(partition.rows.weights, n_values)


def _check_weights(partitions: Sequence[Delayed], class_weights: Array | None) -> Array:
    """Return the results of `_sum_weights`, as a row for each."""
    sums = np.transpose(compute_each(_sum_weights, partitions, class_weights))
    labels.check_total(sums[:2])
    return sums


def _sum_weights(partition: Partition, class_weights: Array | None) -> list[float]:
    """Return the sums of the positive and the negative weights, the largest, and their number."""
    weights = partition.rows.all_weights(class_weights)
    with np.errstate(over="ignore"):
        sums = weights.clip(min=0).sum(), weights.clip(max=0).sum()
    return [*sums, weights.max(), int(np.count_nonzero(weights))]
