"""Out-of-bag results: made where the rows are, and gathered without the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import dask
import numpy as np
from dask.delayed import Delayed

from .._estimators.forest_base import Forest
from .._estimators.out_of_bag import Estimates, intervals
from .._forest.predict.ensemble import Reduction
from .._forest.types import Array
from .data.rows import Partition
from .grow.plan import ClusterPlan
from .grow.top import Round
from .tasks import shared


def learn_out_of_bag(
    forest: Forest, partitions: Sequence[Delayed], rounds: Sequence[Round], plan: ClusterPlan
) -> None:
    """Set what a local fit learns from the trees that did not see each row."""
    grown = _GrownForest(forest, rounds, plan.n_threads)
    if forest._learns_from_estimates():
        values, targets, ids, weights = grown.gather(_GrownForest.estimates, partitions)
        forest._learn_from_estimates(Estimates(values), plan.targets(targets), weights, None, ids)
    if plan.keeps_samples and forest.bootstrap:
        quantiles, targets, _, weights = grown.gather(_GrownForest.interval_levels, partitions)
        forest._interval_scores = intervals.learn_intervals(
            quantiles, targets, weights, len(forest.estimators_)
        )


@dataclass(frozen=True, eq=False)
class _GrownForest:
    forest: Forest
    rounds: Sequence[Round]
    n_threads: int

    def gather(
        self, method: Callable[..., list[Array]], partitions: Sequence[Delayed]
    ) -> tuple[Array, Array, Array, Array | None]:
        """Join the partitions' results, targets, ids and weights."""
        task, grown = dask.delayed(method), shared(self)
        # The forest has to travel to the workers, whatever its size.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            parts = dask.compute(*(task(grown, partition) for partition in partitions))
        results, targets, ids, *weights = map(np.concatenate, zip(*parts, strict=True))
        return results, targets, ids, weights[0] if weights else None

    def estimates(self, partition: Partition) -> list[Array]:
        """Return the values of all rows, in the order of the source."""
        reduce = self.forest._reduction(self.forest._ensemble())
        return self._reduce(partition, partition.positions.argsort(), reduce)

    def interval_levels(self, partition: Partition) -> list[Array]:
        """Return quantiles for as many rows with weight as calibration needs."""
        ensemble, rows = self.forest._ensemble(), partition.rows
        turns = np.random.default_rng(partition.number).random(len(rows))
        is_chosen = turns < intervals.MOST_ROWS / self.rounds[0].bags.n_weighted
        chosen = np.flatnonzero(is_chosen & (rows.weights is None or rows.weights > 0))
        return self._reduce(
            partition, chosen, lambda leaves: ensemble.quantiles(leaves, intervals.LEVELS)
        )

    def _reduce(self, partition: Partition, chosen: Array, reduce: Reduction) -> list[Array]:
        ensemble, rows = self.forest._ensemble(), partition.rows.take(chosen)
        if len(rows):
            seen = [np.packbits(r.has_seen(partition)[:, chosen], axis=1) for r in self.rounds]
            results = ensemble.map_rows(rows.matrix, reduce, self.n_threads, np.concatenate(seen))
        else:
            results = reduce(np.zeros((len(ensemble.trees), 1), np.int32))[:0]
        return [
            array for array in (results, rows.targets, rows.ids, rows.weights) if array is not None
        ]
