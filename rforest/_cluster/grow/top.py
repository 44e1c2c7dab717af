"""The top of a tree: grown on a sample, and then checked against all the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.stats

from ..._core.tree.topology import depths
from ..._forest.grow.growing import MAX_SEED
from ..._forest.predict.ensemble import Ensemble
from ..._forest.settings import Criterion, Settings
from ..._forest.structure import Structure
from ..._forest.targets import Targets
from ..._forest.types import Array, Matrix
from ..data.rows import Partition, Rows
from ..tasks import Sized
from .bags import PartitionedBag, count_all
from .engine import Engine
from .plan import ClusterPlan

_LEAST_SHARE_OF_BUCKET = 1 / 8  # smaller leaves are left to the subtrees, which see all rows
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Round:
    """A few trees that share a top, and so a shuffle."""

    number: int
    bags: Sequence[PartitionedBag]
    sample_rate: float
    sample_seed: int  # the same in all rounds
    bucket_rows: int  # 0: the top is the whole tree

    def in_sample(self, partition: Partition) -> Array:
        """Rows take turns, so that none is in the samples of most rounds."""
        turns = partition.rows.fractions(self.sample_seed + MAX_SEED) + self.number * _GOLDEN_RATIO
        return turns % 1 < self.sample_rate

    def has_seen(self, partition: Partition) -> Array:
        """Tell for each tree and row whether the row has shaped the tree, if only its top."""
        rows = partition.rows
        drawn = np.array(
            [(bag.count(partition) > 0) | bag.may_have_copy_of(rows) for bag in self.bags]
        )
        return drawn | (self.in_sample(partition) & drawn.any(axis=0))


@dataclass(frozen=True, eq=False)
class Sample(Sized):
    rows: Rows  # weighted as in all the round's trees together
    n_drawn: float  # how many of them one tree draws, on average


def take_sample(partition: Partition, round_: Round) -> Sample:
    chosen = np.flatnonzero(round_.in_sample(partition))
    rows = partition.rows.take(chosen)
    weights = np.array([bag.weigh(bag.count(partition)[chosen], rows) for bag in round_.bags])
    total = weights.sum(axis=0)
    n_drawn = np.count_nonzero(weights > 0) / len(weights)
    return Sample(replace(rows, weights=total).take(np.flatnonzero(total > 0)), n_drawn)


def grow_top(samples: Sequence[Sample], round_: Round, plan: ClusterPlan) -> Structure:
    """Split until each leaf stands for at most a bucket of rows, as far as the limits allow."""
    rows = Rows.join([sample.rows for sample in samples])
    if not len(rows):
        return Structure.of_one_leaf()
    settings, seed = plan.settings, round_.bags[0].seed
    rate = round_.sample_rate * len(rows) / sum(sample.n_drawn for sample in samples)
    least = (settings.min_samples_leaf - 1) * rate
    least = math.floor(least + 2 * math.sqrt(least)) + 1  # two standard errors to spare
    most = math.ceil(round_.bucket_rows * round_.sample_rate)
    settings = replace(
        settings,
        min_samples_leaf=least,
        min_samples_split=max(int(settings.min_samples_split * rate), 2 * least, most + 1),
        ccp_alpha=0,
    )
    balanced = replace(settings, min_samples_leaf=max(least, int(most * _LEAST_SHARE_OF_BUCKET)))
    engine = Engine(rows, plan.targets(rows.targets), plan, plan.has_encodings)
    top = engine.grow(rows.all_weights(None), balanced, seed, 0)[0]
    return _divide_large_leaves(top, rows, settings, seed, plan) if most else top


def find_leaves(top: Structure, rows: Rows, plan: ClusterPlan) -> Array:
    """Return the node at which each row ends."""
    tree = top.as_tree(plan.shape.n_categories)
    return top.leaves[Ensemble([tree]).map_rows(rows.matrix, lambda found: found[0], 1)]


def _divide_large_leaves(
    top: Structure, rows: Rows, settings: Settings, seed: int, plan: ClusterPlan
) -> Structure:
    """Split what the criterion would not, such as a leaf in which the sample has a single class."""
    nodes, node_depths = find_leaves(top, rows, plan), depths(top.lefts)
    is_large = np.bincount(nodes, minlength=len(node_depths)) >= settings.min_samples_split
    leaves = np.flatnonzero(is_large & (node_depths < settings.max_depth)).tolist()
    subtrees = []
    for leaf in leaves:
        own = rows.take(np.flatnonzero(nodes == leaf))
        position = _position_along_random_line(own.matrix, np.random.default_rng([seed, leaf]))
        halving = replace(
            settings,
            criterion=Criterion.SQUARED_ERROR,
            max_depth=settings.max_depth - int(node_depths[leaf]),
            min_weight_fraction_leaf=0,
            min_impurity_decrease=0,
            monotonic=None,
        )
        targets = Targets.of_numbers(position[:, None], halving.criterion)
        engine = Engine(own, targets, plan, encodes=False)
        subtrees.append(engine.grow(np.ones(len(own)), halving, seed, leaf)[0])
    return top.graft(leaves, subtrees)[0]


def _position_along_random_line(matrix: Matrix, random: np.random.Generator) -> Array:
    """Return a target that differs between any different rows, and that splits near the middle."""
    if isinstance(matrix, np.ndarray):
        matrix = scipy.stats.rankdata(np.nan_to_num(matrix, nan=np.inf), axis=0)
    return scipy.stats.rankdata(matrix @ random.normal(size=matrix.shape[1]))


@dataclass(frozen=True, eq=False)
class Census:
    """What reaches each node of a top. All but `load` have a row for each tree."""

    load: Array  # the rows that any tree draws
    n_rows: Array
    weights: Array
    events: Array  # the weighted sum of each output, for the Poisson criterion

    @staticmethod
    def total(parts: Sequence["Census"]) -> "Census":
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return Census(*(np.sum(arrays, axis=0) for arrays in by_field))


def take_census(
    partition: Partition, top: Structure, bags: Sequence[PartitionedBag], plan: ClusterPlan
) -> Census:
    rows, counts = partition.rows, count_all(bags, partition)
    nodes = find_leaves(top, rows, plan)
    weights = np.array([bag.weigh(own, rows) for bag, own in zip(bags, counts, strict=True)])

    def by_node(values: Array) -> Array:
        return np.array([np.bincount(nodes, own, len(top.branches)) for own in values])

    outputs = rows.targets.T if plan.settings.criterion is Criterion.POISSON else ()
    events = np.array([by_node(weights * output) for output in outputs])
    load = np.bincount(nodes, counts.any(axis=0), len(top.branches))
    return Census(load, by_node(weights != 0), by_node(weights), events)


def without_short_leaves(top: Structure, census: Census, settings: Settings) -> Structure:
    """Remove the splits that leave any tree less on one side than the limits ask for.

    The other side takes the split's place and all its rows. Returns `top` if there are none.
    """
    least_weights = settings.min_weight_fraction_leaf * census.weights.sum(axis=1, keepdims=True)
    suffices = (census.n_rows >= settings.min_samples_leaf) & (census.weights >= least_weights)
    suffices &= census.weights > 0
    for events in census.events:
        suffices &= events > 0
    is_short = (top.lefts == 0) & ~suffices.all(axis=0)
    if len(top.branches) == 1 or not is_short.any():
        return top
    return top.without(is_short, np.flatnonzero(top.lefts))[0]
