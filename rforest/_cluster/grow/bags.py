"""Each tree's draw from all the rows, made a partition at a time.

A tree's draws are first dealt out to the partitions, as they would fall if all rows were in one
place. Each partition then draws its share, and can do so again from the tree's seed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import dask
import numpy as np
from dask.delayed import Delayed

from ..._core.data.draws import balancing_weights
from ..._core.tree import layout
from ..._forest.grow.growing import MAX_SEED
from ..._forest.sampling import Sampling, SittingOut
from ..._forest.targets import first_classes
from ..._forest.types import Array
from ..data.rows import Partition, Rows, changed_error
from ..tasks import shared


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedBags:
    """The bags of some trees."""

    seeds: list[int]
    sampling: Sampling  # of all the rows, but without their weights
    checksums: Sequence[int]  # of the partitions from which they are drawn
    class_weights: Array | None
    total_weight: float
    largest_weight: float
    n_weighted: int  # the rows that have weight
    draws_copies_as_one: bool = False
    # These have a row for each tree.
    sit_out: Array | None = None  # False in a tree that it would leave with no rows
    n_draws: Array | None = None  # in each partition
    balancing: Array | None = None  # a factor for each class

    @property
    def largest_factor(self) -> float:
        """The most by which a row's weight multiplies its count."""
        heaviest = replace(self.sampling, weights=np.array([self.largest_weight]))
        return float(heaviest.weigh(np.ones(1))[0])

    def of_trees(self, trees: slice) -> "PartitionedBags":
        by_tree = self.sit_out, self.n_draws, self.balancing
        sit_out, n_draws, balancing = (own if own is None else own[trees] for own in by_tree)
        seeds = self.seeds[trees]
        return replace(self, seeds=seeds, sit_out=sit_out, n_draws=n_draws, balancing=balancing)

    def count(self, partition: Partition) -> Array:
        """Return how often each tree draws each row of a partition."""
        trees = range(len(self.seeds))
        return np.stack([layout.narrowest(self._count(tree, partition)) for tree in trees])

    def weigh(self, tree: int, counts: Array, rows: Rows) -> Array:
        """Turn a tree's counts of some rows into the weights that its criterion sees."""
        counts = counts.astype(np.float64)
        if self.balancing is not None:
            counts *= self.balancing[tree, rows.targets].prod(axis=1)
        return replace(self.sampling, weights=rows.weighted_by(self.class_weights)).weigh(counts)

    def dealt(self, partitions: Sequence[Delayed], sizes: Array) -> "PartitionedBags":
        """Deal out the draws by the partitions' weights; without replacement, by their rows."""
        if (n_draws := self.sampling.n_draws) is None:
            return self
        probabilities, sit_out = np.tile(sizes, (len(self.seeds), 1)), None
        if self.sampling.sit_out:
            left = np.column_stack(self._on_each(PartitionedBags._sum_probabilities, partitions))
            sit_out = left.max(axis=1) > 0
            probabilities[sit_out] = left[sit_out]
        shares = [
            random.multinomial(n_draws, own / own.sum())
            if self.sampling.replace
            else random.multivariate_hypergeometric(own, n_draws)
            for random, own in zip(
                map(np.random.default_rng, self.seeds), probabilities, strict=True
            )
        ]
        return replace(self, sit_out=sit_out, n_draws=np.array(shares))

    def balanced(
        self, partitions: Sequence[Delayed], n_classes: tuple[int, ...]
    ) -> "PartitionedBags":
        """Give all classes of an output the same weight in each tree's draw."""
        totals = np.sum(
            self._on_each(PartitionedBags._count_classes, partitions, sum(n_classes)), axis=0
        )
        return replace(self, balancing=np.array([balance(own, n_classes) for own in totals]))

    def _on_each(
        self, method: Callable[..., Array], partitions: Sequence[Delayed], *arguments: int
    ) -> tuple[Array, ...]:
        task, bags = dask.delayed(method), shared(self)
        return dask.compute(*(task(bags, partition, *arguments) for partition in partitions))

    def _seed(self, tree: int, partition: Partition) -> int:
        stream = np.random.SeedSequence(self.seeds[tree], spawn_key=[partition.number])
        return int(stream.generate_state(1)[0]) % MAX_SEED

    def _count(self, tree: int, partition: Partition) -> Array:
        if partition.checksum != self.checksums[partition.number]:
            raise changed_error(partition.number)
        n_rows = len(partition.rows)
        if self.n_draws is None:
            return np.ones(n_rows)
        counts = np.zeros(n_rows)
        if n_draws := int(self.n_draws[tree, partition.number]):
            own = Sampling(
                n_rows, n_draws, self.sampling.replace, self._probabilities(tree, partition)
            )
            counts = own.count(self._seed(tree, partition))
        if self.draws_copies_as_one and (is_copy := partition.rows.ids < 0).any():
            counts[is_copy] = self._count_copies(tree, partition)[is_copy]
        return counts

    def _count_copies(self, tree: int, partition: Partition) -> Array:
        """Draw a row or not by its id, and then as often as keeps its expected count."""
        rows, whole = partition.rows, self.sampling
        assert whole.n_draws is not None
        weights = rows.weighted_by(self.class_weights)
        weights = np.ones(len(rows)) if weights is None else weights
        is_taken = rows.fractions(self.seeds[tree]) < self._chance_of_copies
        if not whole.replace:
            return is_taken & (weights > 0)
        expected = whole.n_draws * weights / self.total_weight / self._chance_of_copies
        random = np.random.default_rng(self._seed(tree, partition))
        once = random.random(len(rows)) < expected
        return is_taken * (once + random.poisson(np.maximum(expected - 1, 0)))

    def may_have_copy_in_bag(self, rows: Rows) -> Array:
        """Tell for each tree and row whether the tree may have drawn a copy of the row."""
        if not (self.draws_copies_as_one and (rows.ids < 0).any()):
            return np.zeros((len(self.seeds), len(rows)), bool)
        fractions = np.array([rows.fractions(seed) for seed in self.seeds])
        return (rows.ids < 0) & (fractions < self._chance_of_copies)

    @property
    def _chance_of_copies(self) -> float:
        """The chance that a tree takes a row with all its copies."""
        whole = self.sampling
        assert whole.n_draws is not None
        if whole.replace:
            return -np.expm1(-whole.n_draws / whole.n_rows)
        return whole.n_draws / self.n_weighted

    def _probabilities(self, tree: int, partition: Partition) -> Array | None:
        whole, weights = self.sampling, partition.rows.weighted_by(self.class_weights)
        sit_out = whole.sit_out if self.sit_out is None else self.sit_out[tree]
        if weights is None or whole.n_draws is None or not sit_out:
            return weights
        sitting_out = SittingOut(weights / self.total_weight, whole.n_rows, whole.n_draws)
        return sitting_out.probabilities_in_tree(self._seed(tree, partition))

    def _sum_probabilities(self, partition: Partition) -> Array:
        return np.array(
            [np.asarray(self._probabilities(t, partition)).sum() for t in range(len(self.seeds))]
        )

    def _count_classes(self, partition: Partition, n_values: int) -> Array:
        counts = (self._count(tree, partition) for tree in range(len(self.seeds)))
        return np.array([partition.rows.sum_by_class(own, n_values) for own in counts])


def balance(totals: Array, n_classes: tuple[int, ...]) -> Array:
    """Return a factor for each class, from each class's total weight."""
    outputs = np.split(totals, first_classes(n_classes)[1:])
    return np.concatenate([balancing_weights(np.c_[: len(own)], own) for own in outputs])
