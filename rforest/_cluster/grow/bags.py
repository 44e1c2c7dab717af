"""Each tree's draw from all the rows, made a partition at a time.

A tree's draws are first dealt out to the partitions, as they would fall if all rows were in one
place. Each partition then draws its share, and can do so again from the tree's seed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from dask.delayed import Delayed

from ..._core.data.draws import balancing_weights
from ..._core.tree import layout
from ..._forest.grow.growing import MAX_SEED
from ..._forest.sampling import Sampling, SittingOut
from ..._forest.targets import first_classes
from ..._forest.tree import Shape
from ..._forest.types import Array
from ..data.rows import Partition, Rows, changed_error
from ..tasks import compute_each


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedBag:
    """The rows that one tree draws."""

    seed: int
    sampling: Sampling  # of all the rows, but without their weights
    checksums: Sequence[int]  # of the partitions from which they are drawn
    class_weights: Array | None
    total_weight: float
    largest_weight: float
    n_weighted: int  # the rows that have weight
    draws_copies_as_one: bool = False
    n_draws: Array | None = None  # in each partition
    balancing: Array | None = None  # a factor for each class

    @property
    def largest_factor(self) -> float:
        """The most by which a row's weight multiplies its count."""
        heaviest = replace(self.sampling, weights=np.array([self.largest_weight]))
        return float(heaviest.weigh(np.ones(1))[0])

    def count(self, partition: Partition) -> Array:
        """Return how often the tree draws each row of a partition."""
        if partition.checksum != self.checksums[partition.number]:
            raise changed_error(partition.number)
        n_rows = len(partition.rows)
        if self.n_draws is None:
            return np.ones(n_rows)
        counts = np.zeros(n_rows)
        if n_draws := int(self.n_draws[partition.number]):
            own = Sampling(n_rows, n_draws, self.sampling.replace, self.probabilities(partition))
            counts = own.count(self._seed_in(partition))
        if self.draws_copies_as_one and (is_copy := partition.rows.ids < 0).any():
            counts[is_copy] = self._count_copies(partition)[is_copy]
        return counts

    def weigh(self, counts: Array, rows: Rows) -> Array:
        """Turn the counts of some rows into the weights that the criterion sees."""
        counts = counts.astype(np.float64)
        if self.balancing is not None:
            counts *= self.balancing[rows.targets].prod(axis=1)
        return replace(self.sampling, weights=rows.weighted_by(self.class_weights)).weigh(counts)

    def may_have_copy_of(self, rows: Rows) -> Array:
        """Tell for each row whether the tree may have drawn a copy of it."""
        if not (self.draws_copies_as_one and (rows.ids < 0).any()):
            return np.zeros(len(rows), bool)
        return (rows.ids < 0) & (rows.fractions(self.seed) < self._chance_of_copies)

    def _seed_in(self, partition: Partition) -> int:
        stream = np.random.SeedSequence(self.seed, spawn_key=[partition.number])
        return int(stream.generate_state(1)[0]) % MAX_SEED

    def _count_copies(self, partition: Partition) -> Array:
        """Draw a row or not by its id, and then as often as keeps its expected count."""
        rows, whole = partition.rows, self.sampling
        assert whole.n_draws is not None
        weights, is_taken = rows.all_weights(self.class_weights), self.may_have_copy_of(rows)
        if not whole.replace:
            return is_taken & (weights > 0)
        expected = whole.n_draws * weights / self.total_weight / self._chance_of_copies
        random = np.random.default_rng(self._seed_in(partition))
        once = random.random(len(rows)) < expected
        return is_taken * (once + random.poisson(np.maximum(expected - 1, 0)))

    @property
    def _chance_of_copies(self) -> float:
        """The chance that a tree takes a row with all its copies."""
        whole = self.sampling
        assert whole.n_draws is not None
        if whole.replace:
            return -np.expm1(-whole.n_draws / whole.n_rows)
        return whole.n_draws / self.n_weighted

    def probabilities(self, partition: Partition) -> Array | None:
        whole, weights = self.sampling, partition.rows.weighted_by(self.class_weights)
        if weights is None or whole.n_draws is None or not whole.sit_out:
            return weights
        sitting_out = SittingOut(weights / self.total_weight, whole.n_rows, whole.n_draws)
        return sitting_out.probabilities_in_tree(self._seed_in(partition))


def count_all(bags: Sequence[PartitionedBag], partition: Partition) -> Array:
    """Return how often each tree draws each row, in few bytes."""
    return np.stack([layout.narrowest(bag.count(partition)) for bag in bags])


def deal(
    bags: Sequence[PartitionedBag], partitions: Sequence[Delayed], sizes: Array
) -> list[PartitionedBag]:
    """Deal out the draws by the partitions' weights; without replacement, by their rows."""
    whole, dealt = bags[0].sampling, []
    assert whole.n_draws is not None
    left = np.zeros((len(bags), len(sizes)))  # the weight of the rows that do not sit out
    if whole.sit_out:
        left = np.column_stack(compute_each(_sum_probabilities, partitions, bags))
    for bag, own in zip(bags, left, strict=True):
        sit_out = bool(own.any())  # rows sit out only if that leaves any
        random, shares = np.random.default_rng(bag.seed), own if sit_out else sizes
        if whole.replace:
            n_draws = random.multinomial(whole.n_draws, shares / shares.sum())
        else:
            n_draws = random.multivariate_hypergeometric(sizes, whole.n_draws)
        dealt.append(replace(bag, sampling=replace(whole, sit_out=sit_out), n_draws=n_draws))
    return dealt


def _sum_probabilities(partition: Partition, bags: Sequence[PartitionedBag]) -> list[float]:
    return [np.asarray(bag.probabilities(partition)).sum() for bag in bags]


def balance_each(
    bags: Sequence[PartitionedBag], partitions: Sequence[Delayed], shape: Shape
) -> list[PartitionedBag]:
    """Give all classes of an output the same weight in each tree's draw."""
    totals = np.sum(compute_each(_count_classes, partitions, bags, shape.n_values), axis=0)
    factors = (balance(own, shape.n_classes) for own in totals)
    return [replace(bag, balancing=own) for bag, own in zip(bags, factors, strict=True)]


def _count_classes(partition: Partition, bags: Sequence[PartitionedBag], n_values: int) -> Array:
    return np.array([partition.rows.sum_by_class(bag.count(partition), n_values) for bag in bags])


def balance(totals: Array, n_classes: tuple[int, ...]) -> Array:
    """Return a factor for each class, from each class's total weight."""
    outputs = np.split(totals, first_classes(n_classes)[1:])
    return np.concatenate([balancing_weights(np.c_[: len(own)], own) for own in outputs])
