"""Grow a forest in rounds. The trees of a round share a top, and so one shuffle of the rows."""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import pairwise

import dask
import numpy as np
from dask.delayed import Delayed

from ..._forest.settings import Settings
from ..._forest.structure import Structure
from ..._forest.tree import Tree
from ..tasks import combine_all, shared
from .bags import PartitionedBags
from .buckets import Routes, grow_bucket, pack_parcels, shuffle, summarise_final_leaves
from .engine import encode, sum_levels
from .grafting import graft_tree
from .plan import ClusterPlan
from .top import Census, Round, grow_top, take_census, take_sample, without_short_leaves

# More rounds give more different tops, and each costs a shuffle. With ten, the scores in
# bench/compare_cluster.py are those of local fits.
_FEWEST_ROUNDS, _MOST_TREES_IN_ROUND = 10, 25
_FEWEST_BUCKET_ROWS = 1024  # with fewer, nearly all the time goes to the shuffle
# A top's sample is as large as a bucket, or larger if it would have less than this.
_SAMPLE_ROWS_PER_BUCKET, _SAMPLE_CELLS = 128, 1 << 22
_HIGHEST_SAMPLE_RATE = 1 / 4  # rows that have shaped a top are out of bag for none of its trees
_LEAVES_PER_BUCKET_IN_SMALL_TREE = 2


def plan_rounds(bags: PartitionedBags, n_partitions: int, plan: ClusterPlan) -> list[Round]:
    n_trees, n_rows = len(bags.seeds), bags.sampling.n_rows
    n_draws = min(bags.sampling.n_draws or n_rows, n_rows)
    bucket_rows = max(math.ceil(n_rows / n_partitions), _FEWEST_BUCKET_ROWS)
    most_leaves = _most_leaves(plan.settings, n_draws)
    # Trees that are little more than a top would be all alike if they shared it.
    are_small = n_draws > bucket_rows and (
        most_leaves <= _LEAVES_PER_BUCKET_IN_SMALL_TREE * n_draws / bucket_rows
    )
    if are_small or plan.settings.features_per_tree < plan.shape.n_features:
        n_rounds = n_trees
    else:
        n_rounds = min(n_trees, max(_FEWEST_ROUNDS, math.ceil(n_trees / _MOST_TREES_IN_ROUND)))

    load = min(n_rows, n_draws * math.ceil(n_trees / n_rounds))
    wanted = max(
        bucket_rows,
        _SAMPLE_ROWS_PER_BUCKET * load / bucket_rows,
        _SAMPLE_CELLS / plan.shape.n_features,
    )
    edges = np.arange(n_rounds + 1) * n_trees // n_rounds
    return [
        Round(
            number=number,
            bags=bags.of_trees(slice(*ends)),
            sample_rate=min(wanted / load, _HIGHEST_SAMPLE_RATE) if load > bucket_rows else 0,
            sample_seed=bags.seeds[0],
            bucket_rows=0 if are_small else bucket_rows,
        )
        for number, ends in enumerate(pairwise(edges.tolist()))
    ]


def _most_leaves(settings: Settings, n_rows: int) -> float:
    return min(
        2.0 ** min(settings.max_depth, n_rows.bit_length()),
        settings.max_leaf_nodes or math.inf,
        2 * n_rows / settings.min_samples_split,
        1 / (settings.min_weight_fraction_leaf or 1 / n_rows),
    )


def grow_rounds(
    partitions: Sequence[Delayed],
    rounds: Sequence[Round],
    plan: ClusterPlan,
    advance: Callable[[int], None],
) -> list[Tree]:
    """Return all trees. Each pass over the partitions serves as many rounds as it can."""
    tops = _grow_tops(partitions, rounds, plan)
    trees: list[Tree] = []
    waiting: list[Delayed] = []
    for routes in _find_routes(partitions, tops, rounds, plan):
        waiting += _graft_trees(partitions, routes, plan)
        # One shuffle at a time, so that only one further copy of the rows exists.
        if routes.n_buckets or routes.round is rounds[-1]:
            trees += dask.compute(*waiting)
            advance(len(waiting))
            waiting = []
    return trees


def _grow_tops(
    partitions: Sequence[Delayed], rounds: Sequence[Round], plan: ClusterPlan
) -> list[Structure]:
    sample, grow, common = dask.delayed(take_sample), dask.delayed(grow_top), shared(plan)
    tops = [
        grow([sample(partition, round_) for partition in partitions], round_, common)
        for round_ in map(shared, rounds)
    ]
    return list(dask.compute(*tops))


def _find_routes(
    partitions: Sequence[Delayed], tops: list[Structure], rounds: Sequence[Round], plan: ClusterPlan
) -> list[Routes]:
    """Count what reaches the tops' leaves, and take out leaves until all meet the limits."""

    def count(top: Structure, round_: Round) -> Delayed:
        task, common = dask.delayed(take_census), (shared(top), shared(round_.bags), shared(plan))
        return combine_all(Census.total, [task(partition, *common) for partition in partitions])

    routes: dict[int, Routes] = {}
    unchecked = dict(enumerate(tops))
    while unchecked:
        found = dask.compute(*(count(top, rounds[number]) for number, top in unchecked.items()))
        for (number, top), census in zip(list(unchecked.items()), found, strict=True):
            unchecked[number] = without_short_leaves(top, census, plan.settings)
            if unchecked[number] is top:
                routes[number] = Routes.of(unchecked.pop(number), census, rounds[number], plan)
    return [routes[number] for number in range(len(rounds))]


def _graft_trees(partitions: Sequence[Delayed], routes: Routes, plan: ClusterPlan) -> list[Delayed]:
    """Return a task for each of a round's trees."""
    common, n_trees = (shared(routes), shared(plan)), len(routes.round.bags.seeds)
    encodings = shared([None] * n_trees)
    in_buckets: list[Delayed] = []
    in_place: list[Delayed] = []
    if routes.n_buckets:
        if plan.has_encodings:
            bags = shared(routes.round.bags)
            sums = [dask.delayed(sum_levels)(own, bags, common[1]) for own in partitions]
            encodings = dask.delayed(encode)(combine_all(sum, sums), bags, common[1])
        parcels = [dask.delayed(pack_parcels)(partition, *common) for partition in partitions]
        buckets = shuffle(parcels, routes.n_buckets)
        in_buckets = [dask.delayed(grow_bucket)(bucket, encodings, *common) for bucket in buckets]
    if routes.has_final_leaves:
        in_place = [dask.delayed(summarise_final_leaves)(own, *common) for own in partitions]
    pick, top = dask.delayed(operator.getitem), shared(routes.top)
    return [
        dask.delayed(graft_tree)(
            top,
            [pick(subtrees, tree) for subtrees in in_buckets],
            [pick(summaries, tree) for summaries in in_place],
            pick(encodings, tree),
            common[1],
        )
        for tree in range(n_trees)
    ]
