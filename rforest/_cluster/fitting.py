"""Fit a forest on partitions, with the meaning that its parameters have in a local fit."""

from collections.abc import Sequence
from dataclasses import replace

import dask
import numpy as np
from dask.delayed import Delayed

from .._estimators import members, out_of_bag
from .._estimators.forest_base import Forest
from .._estimators.parameters import count_draws
from .._estimators.quantile_forest import RandomForestQuantileRegressor
from .._forest.grow.backends import count_threads, progress
from .._forest.grow.keys import KeyPlan, LevelCounts
from .._forest.sampling import Sampling, needs_sitting_out, share_left_out
from .._forest.tree import of_one_width
from .._forest.types import MAX_ROWS, Array
from .._input import labels
from .data.reading import Dataset
from .data.rows import Partition
from .grow.bags import Bags, balance
from .grow.plan import ClusterPlan
from .grow.rounds import grow_rounds, plan_rounds
from .out_of_bag import learn_out_of_bag
from .tasks import shared


def check_parameters(forest: Forest) -> None:
    """Refuse what can be refused without the data."""
    if forest.warm_start:
        raise ValueError(
            "rforest.dask.fit does not support warm_start=True. Fit another forest, and add its "
            "estimators_ to those of the first."
        )
    count_threads(forest.n_jobs)
    if not forest.bootstrap:
        count_draws(forest, MAX_ROWS, has_groups=False, has_negative_weights=False)


def fit_forest(draft: Forest, data: Dataset) -> None:
    shape = draft._shape()
    if draft.oob_score:
        out_of_bag.refuse_unscorable(shape.n_classes)
    settings, bags = draft._read_settings(data.n_rows), _draw_bags(draft, data)
    plan = ClusterPlan(
        settings=settings,
        shape=shape,
        scale=data.scale,
        percentiles=data.percentiles,
        weight_scale=1 / bags.largest_factor,
        keys=_choose_keys(shape.n_categories, bags, data.has_copies),
        keeps_samples=isinstance(draft, RandomForestQuantileRegressor),
        n_threads=count_threads(draft.n_jobs),
    )
    rounds = plan_rounds(bags, len(data.partitions), plan)
    with progress(draft.n_estimators, "Growing", "tree", bool(draft.verbose)) as advance:
        trees = grow_rounds(data.partitions, rounds, plan, advance)
    draft.estimators_ = members.make_members(
        draft, of_one_width(trees), bags.seeds, None, plan.settings.max_features
    )
    draft._tell_members()
    learn_out_of_bag(draft, data.partitions, rounds, plan)


def _choose_keys(n_categories: Array, bags: Bags, has_copies: bool) -> KeyPlan:
    rows = np.where(n_categories >= 0, bags.n_weighted, 0)
    counts = LevelCounts(levels=n_categories.clip(0, rows), rows=rows, units=rows)
    n_rows = bags.sampling.n_rows
    keys = KeyPlan.choose(n_categories, counts, (bags.sampling.n_draws or n_rows) / n_rows)
    # The sums of partitions do not tell a level with many rows from one with many copies.
    return replace(keys, rows_to_unfold=keys.rows_to_unfold * np.inf) if has_copies else keys


def _draw_bags(forest: Forest, data: Dataset) -> Bags:
    partitions = data.without_features
    class_weights = _read_class_weights(forest, partitions)
    positive, negative, largest, n_weighted = _check_weights(partitions, class_weights)
    n_units = data.n_rows if forest.replace else int(n_weighted.sum())
    n_draws = count_draws(forest, n_units, has_groups=False, has_negative_weights=negative.any())
    if isinstance(forest, RandomForestQuantileRegressor) and negative.any():
        raise ValueError("Negative weights give no distribution, and so no quantiles.")
    sit_out = False
    if n_draws and forest.replace and forest._needs_out_of_bag():
        size, task = (data.n_rows, n_draws), dask.delayed(_share_left_out)
        shares = (task(own, shared(class_weights), positive.sum(), *size) for own in partitions)
        sit_out = needs_sitting_out(
            largest.max() / positive.sum(), sum(dask.compute(*shares)), *size
        )
    bags = Bags(
        seeds=forest._draw_seeds(),
        sampling=Sampling(data.n_rows, n_draws, bool(forest.replace), sit_out=sit_out),
        checksums=data.checksums,
        class_weights=class_weights,
        total_weight=positive.sum(),
        largest_weight=largest.max(),
        n_weighted=int(n_weighted.sum()),
        draws_copies_as_one=forest._needs_out_of_bag(),
    ).dealt(partitions, positive if forest.replace else n_weighted.astype(np.int64))
    if forest._balances_each_draw():
        return bags.balanced(partitions, forest._shape().n_classes)
    return bags


def _share_left_out(
    partition: Partition, class_weights: Array | None, total: float, n_rows: int, n_draws: int
) -> float:
    weights = partition.rows.weighted_by(class_weights)
    weights = np.ones(len(partition.rows)) if weights is None else weights
    return share_left_out(weights / total, n_rows, n_draws)


def _read_class_weights(forest: Forest, partitions: Sequence[Delayed]) -> Array | None:
    """Return the factor that each class gives to its rows' weights."""
    class_weight, shape = getattr(forest, "class_weight", None), forest._shape()
    if class_weight is not None:
        _check_weights(partitions, None)
    if class_weight is None or forest._balances_each_draw():
        return None
    if not isinstance(class_weight, str):
        return labels.class_factors(class_weight, forest._class_lists())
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
