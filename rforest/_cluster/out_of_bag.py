"""Out-of-bag estimates: made where the rows are, and gathered without the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import dask
import numpy as np
from dask.delayed import Delayed

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.types import Array
from .._model.fitted import FittedForest
from .._model.out_of_bag import Estimates, HeldOut
from .data.rows import Partition
from .grow.plan import ClusterPlan
from .grow.top import Round
from .tasks import compute_each


@dataclass(eq=False)
class HeldOutPartitions(HeldOut):
    forest: FittedForest
    partitions: Sequence[Delayed]
    rounds: Sequence[Round]
    plan: ClusterPlan

    @cached_property
    def estimates(self) -> Estimates:
        return self._gather(self.forest.reducer.reduction, None)

    def sample(self, reader: Callable[[Ensemble], Reduction], most_rows: int) -> Estimates | None:
        bag = self.rounds[0].bags[0]
        return self._gather(reader, most_rows / bag.n_weighted) if bag.sampling.n_draws else None

    def _gather(self, reader: Callable[[Ensemble], Reduction], share: float | None) -> Estimates:
        # The forest has to travel to the workers, whatever its size.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            parts = compute_each(
                _reduce,
                self.partitions,
                self.forest,
                self.rounds,
                reader,
                share,
                self.plan.n_threads,
            )
        values, targets, ids, *weights = map(np.concatenate, zip(*parts, strict=True))
        return Estimates(values, self.plan.targets(targets), weights[0] if weights else None, ids)


def _reduce(
    partition: Partition,
    forest: FittedForest,
    rounds: Sequence[Round],
    reader: Callable[[Ensemble], Reduction],
    share: float | None,
    n_threads: int,
) -> list[Array]:
    """Reduce the leaves of a random share of the rows with weight, or of all in their order."""
    rows = partition.rows
    if share is None:
        chosen = partition.positions.argsort()
    else:
        is_chosen = np.random.default_rng(partition.number).random(len(rows)) < share
        chosen = np.flatnonzero(is_chosen & (rows.weights is None or rows.weights > 0))
    rows, reduce = rows.take(chosen), reader(forest.ensemble)
    if len(rows):
        seen = [np.packbits(own.has_seen(partition)[:, chosen], axis=1) for own in rounds]
        values = forest.ensemble.map_rows(rows.matrix, reduce, n_threads, np.concatenate(seen))
    else:
        values = reduce(np.zeros((len(forest.trees), 1), np.int32))[:0]
    return [array for array in (values, rows.targets, rows.ids, rows.weights) if array is not None]
