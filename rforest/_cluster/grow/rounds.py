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
from ..tasks import combine_all, on_each, shared
from .bags import PartitionedBag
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


def plan_rounds(bags: list[PartitionedBag], n_partitions: int, plan: ClusterPlan) -> list[Round]:
    n_trees, n_rows = len(bags), bags[0].sampling.n_rows
    n_draws = min(bags[0].sampling.n_draws or n_rows, n_rows)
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
            bags=bags[start:stop],
            sample_rate=min(wanted / load, _HIGHEST_SAMPLE_RATE) if load > bucket_rows else 0,
            sample_seed=bags[0].seed,
            bucket_rows=0 if are_small else bucket_rows,
        )
        for number, (start, stop) in enumerate(pairwise(edges.tolist()))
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
    grow, common = dask.delayed(grow_top), shared(plan)
    tops = dask.compute(
        *(grow(on_each(take_sample, partitions, own), own, common) for own in map(shared, rounds))
    )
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


def _find_routes(
    partitions: Sequence[Delayed],
    tops: Sequence[Structure],
    rounds: Sequence[Round],
    plan: ClusterPlan,
) -> list[Routes]:
    """Count what reaches the tops' leaves, and take out leaves until all meet the limits."""

    def count(top: Structure, round_: Round) -> Delayed:
        return combine_all(Census.total, on_each(take_census, partitions, top, round_.bags, plan))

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
    bags, common_routes, common = routes.round.bags, shared(routes), shared(plan)
    encodings = shared([None] * len(bags))
    in_buckets: list[Delayed] = []
    in_place: list[Delayed] = []
    if routes.n_buckets:
        if plan.has_encodings:
            sums = combine_all(sum, on_each(sum_levels, partitions, bags, common))
            encodings = dask.delayed(encode)(sums, shared(bags), common)
        parcels = on_each(pack_parcels, partitions, common_routes, common)
        buckets = shuffle(parcels, routes.n_buckets)
        in_buckets = on_each(grow_bucket, buckets, encodings, common_routes, common)
    if routes.has_final_leaves:
        in_place = on_each(summarise_final_leaves, partitions, common_routes, common)
    pick, top = dask.delayed(operator.getitem), shared(routes.top)
    return [
        dask.delayed(graft_tree)(
            top,
            [pick(subtrees, tree) for subtrees in in_buckets],
            [pick(summaries, tree) for summaries in in_place],
            pick(encodings, tree),
            common,
        )
        for tree in range(len(bags))
    ]
