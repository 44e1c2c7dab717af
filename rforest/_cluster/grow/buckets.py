"""Send rows to the buckets of their leaves in a top, and grow the subtrees there."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import dask
import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow
from dask.delayed import Delayed

from ..._core.tree.topology import depths
from ..._forest.grow.encodings import Encodings
from ..._forest.settings import Settings
from ..._forest.structure import Structure
from ..._forest.threads import InterruptCheck, map_in_threads
from ..._forest.types import Array
from ..data.rows import Partition, Rows
from .bags import count_all
from .engine import Engine
from .grafting import Subtree
from .leaves import Summaries
from .plan import ClusterPlan
from .top import Census, Round, find_leaves

# The sample only estimates a leaf's size. One that is far larger than a bucket could not be split,
# because of the limits or because its rows are alike, and its rows need not come together.
_MOST_BUCKETS_IN_LEAF = 4
_ROWS_THAT_ALWAYS_FIT = 1 << 16
# Under max_leaf_nodes, a subtree offers this many times its share of the leaves.
_SPARE_LEAVES, _FEWEST_LEAVES = 16, 256

NO_BUCKET = -1


@dataclass(frozen=True, eq=False)
class Routes:
    """Where a round's rows go."""

    round: Round
    top: Structure
    bucket_of_node: Array
    tree_weights: Array  # each tree's total

    @classmethod
    def of(cls, top: Structure, census: Census, round_: Round, plan: ClusterPlan) -> "Routes":
        """Fill one bucket after another with the leaves below which a subtree may grow."""
        buckets = np.full(len(top.branches), NO_BUCKET)
        most = max(_MOST_BUCKETS_IN_LEAF * round_.bucket_rows, _ROWS_THAT_ALWAYS_FIT)
        may_grow = (census.load <= most) & (depths(top.lefts) < plan.settings.max_depth)
        bucket, room = NO_BUCKET, 0
        for leaf in top.leaves[may_grow[top.leaves]] if round_.bucket_rows else ():
            if census.load[leaf] > room:
                bucket, room = bucket + 1, round_.bucket_rows
            buckets[leaf] = bucket
            room -= census.load[leaf]
        return cls(round_, top, buckets, census.weights.sum(axis=1))

    @property
    def n_buckets(self) -> int:
        return int(self.bucket_of_node.max()) + 1

    @property
    def has_final_leaves(self) -> bool:
        return bool((self.bucket_of_node[self.top.leaves] == NO_BUCKET).any())


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A partition's rows for one bucket."""

    partition: int
    rows: Rows
    nodes: Array
    counts: Array  # a row for each tree


def summarise_final_leaves(
    partition: Partition, routes: Routes, plan: ClusterPlan
) -> list[Summaries]:
    """Return, for each tree, the rows that go to no bucket."""
    rows, bags = partition.rows, routes.round.bags
    nodes = find_leaves(routes.top, rows, plan)
    stays = routes.bucket_of_node[nodes] == NO_BUCKET
    return [
        Summaries.of_rows(nodes, rows.targets, bag.weigh(bag.count(partition) * stays, rows), plan)
        for bag in bags
    ]


def pack_parcels(partition: Partition, routes: Routes, plan: ClusterPlan) -> pd.DataFrame:
    rows, counts = partition.rows, count_all(routes.round.bags, partition)
    nodes = find_leaves(routes.top, rows, plan).astype(np.int32)
    buckets = np.where(counts.any(axis=0), routes.bucket_of_node[nodes], NO_BUCKET)
    parcels = {
        bucket: pickle.dumps(_Parcel(partition.number, rows.take(own), nodes[own], counts[:, own]))
        for bucket, own in _rows_by_label(buckets).items()
        if bucket != NO_BUCKET
    }
    return _as_frame(parcels)


def shuffle(frames: Sequence[Delayed], n_buckets: int) -> list[Delayed]:
    """Return each bucket's parcels. Dask chooses how they travel, and may keep them on disk."""
    parcels = dask.dataframe.from_delayed(frames, meta=_as_frame({}), verify_meta=False)
    return list(parcels.set_index("bucket", divisions=list(range(n_buckets + 1))).to_delayed())


def grow_bucket(
    frame: pd.DataFrame, encodings: Sequence[Encodings | None], routes: Routes, plan: ClusterPlan
) -> list[list[Subtree]]:
    """Return each tree's subtrees."""
    parcels = sorted(map(pickle.loads, frame["parcel"]), key=lambda parcel: parcel.partition)
    rows = Rows.join([parcel.rows for parcel in parcels])
    nodes = np.concatenate([parcel.nodes for parcel in parcels])
    counts = np.concatenate([parcel.counts for parcel in parcels], axis=1)
    del parcels
    by_leaf = [
        _grow_below(leaf, rows.take(own), counts[:, own], encodings, routes, plan)
        for leaf, own in _rows_by_label(nodes).items()
    ]
    return [list(subtrees) for subtrees in zip(*by_leaf, strict=True)]


def _grow_below(
    leaf: int,
    rows: Rows,
    counts: Array,
    encodings: Sequence[Encodings | None],
    routes: Routes,
    plan: ClusterPlan,
) -> list[Subtree]:
    engine = Engine(rows, plan.targets(rows.targets), plan, plan.has_encodings)
    bags, depth = routes.round.bags, int(depths(routes.top.lefts)[leaf])

    def grow(check_interrupt: InterruptCheck, tree: int) -> Subtree:
        weights = bags[tree].weigh(counts[tree], rows)
        settings = _settings_below(plan.settings, depth, weights.sum() / routes.tree_weights[tree])
        structure, nodes = engine.grow(
            weights, settings, bags[tree].seed, leaf, encodings[tree], check_interrupt
        )
        return Subtree(leaf, structure, Summaries.of_rows(nodes, rows.targets, weights, plan))

    return map_in_threads(lambda check: partial(grow, check), range(len(counts)), plan.n_threads)


def _settings_below(settings: Settings, depth: int, share: float) -> Settings:
    """Return the limits for a subtree that has a share of its tree's weight."""
    budget = settings.max_leaf_nodes
    return replace(
        settings,
        max_depth=settings.max_depth - depth,
        max_leaf_nodes=min(budget, max(int(_SPARE_LEAVES * share * budget), _FEWEST_LEAVES)),
        min_weight_fraction_leaf=settings.min_weight_fraction_leaf / share,
        min_impurity_decrease=settings.min_impurity_decrease / share,
        ccp_alpha=0 if budget else settings.ccp_alpha / share,  # the budget comes first
    )


def _rows_by_label(labels: Array) -> dict[int, Array]:
    order = labels.argsort(kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def _as_frame(parcels: dict[int, bytes]) -> pd.DataFrame:
    contents = pd.array(list(parcels.values()), pd.ArrowDtype(pyarrow.large_binary()))
    return pd.DataFrame({"bucket": np.array(list(parcels), np.int64), "parcel": contents})
