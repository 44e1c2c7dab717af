"""Join a top and its subtrees into one tree, and apply the limits that concern the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..._core.grow.filling import clip_values
from ..._core.tree.topology import least_gain, select_splits
from ..._forest.assembly import tree_from_statistics
from ..._forest.gains import split_gains
from ..._forest.grow.encodings import Encodings
from ..._forest.grow.samples import LeafSamples
from ..._forest.statistics import NodeStatistics, with_complement
from ..._forest.structure import Structure
from ..._forest.tree import Tree, parents_of
from ..._forest.types import Array
from ..tasks import Sized
from .leaves import Summaries, describe_nodes
from .plan import ClusterPlan


@dataclass(frozen=True, eq=False)
class Subtree(Sized):
    """What one tree has below a leaf of its top."""

    leaf: int
    structure: Structure
    rows: Summaries


def graft_tree(
    top: Structure,
    by_bucket: Sequence[list[Subtree]],
    others: Sequence[Summaries],
    encodings: Encodings | None,
    plan: ClusterPlan,
) -> Tree:
    """Return the whole tree. `others` are the rows of the top's leaves that have no subtree."""
    subtrees = list(chain.from_iterable(by_bucket))
    structure, places = top.graft([s.leaf for s in subtrees], [s.structure for s in subtrees])
    if encodings is not None:
        structure = plan.encodings.split_on_levels(structure, encodings)
    moved = (subtree.rows.moved(place) for subtree, place in zip(subtrees, places, strict=True))
    rows = Summaries.join([*others, *moved])
    statistics = describe_nodes(structure, rows, plan)

    splits = _splits_to_keep(structure, np.flatnonzero(top.lefts), statistics, plan)
    kept, nodes = structure.relink(0, splits, structure.lefts[splits, None] + np.arange(2))
    rows = rows.moved(_places_after_pruning(structure.lefts, nodes))
    if len(nodes) < len(structure.branches):
        statistics = describe_nodes(kept, rows, plan)
    else:
        statistics = NodeStatistics(*(array[nodes] for array in vars(statistics).values()))
    return _assemble(kept, rows, statistics, plan)


def _assemble(
    structure: Structure, rows: Summaries, statistics: NodeStatistics, plan: ClusterPlan
) -> Tree:
    settings = plan.settings
    if settings.monotonic is not None:
        values = statistics.values[:, -1].copy()  # of two classes, the share of the second
        clip_values(structure.branches, settings.monotonic, values)
        statistics = replace(statistics, values=with_complement(values[:, None], plan.shape))
    tree = tree_from_statistics(
        structure.branches,
        statistics,
        shape=plan.shape,
        criterion=settings.criterion,
        scale=plan.scale,
        preorder=settings.preorder,
        clipped=settings.monotonic is not None,
        categories=structure.categories,
    )
    if not plan.keeps_samples:
        return tree
    leaves = structure.leaves.searchsorted(rows.nodes).astype(np.int32)
    return LeafSamples(plan.targets(rows.values)).filled(tree, leaves, rows.weights)


def _splits_to_keep(
    structure: Structure, top_splits: Array, statistics: NodeStatistics, plan: ClusterPlan
) -> Array:
    """Return the splits that the builder would have made and kept, in its order."""
    settings, lefts = plan.settings, structure.lefts
    gains = split_gains(lefts, statistics)
    allowed = lefts != 0
    # The subtrees were held to these limits as they grew, but the top saw only a sample.
    allowed[top_splits] = (
        (statistics.n_rows[top_splits] >= settings.min_samples_split)
        & (gains[top_splits] >= least_gain(settings, plan.scale))
        & ~_is_pure(lefts, top_splits, statistics)[top_splits]
    )
    return select_splits(lefts, gains, allowed.view(np.uint8), settings, plan.scale)


def _is_pure(lefts: Array, top_splits: Array, statistics: NodeStatistics) -> Array:
    """Compare the leaves themselves: a pure split's own impurity may be rounded above 0."""
    is_pure = (lefts == 0) & (statistics.impurities == 0)
    witness = np.arange(len(lefts))  # a leaf below each pure node
    for node in top_splits[::-1]:
        children = slice(lefts[node], lefts[node] + 2)
        left, right = statistics.values[witness[children]]
        is_pure[node] = is_pure[children].all() and (left == right).all()
        witness[node] = witness[lefts[node]]
    return is_pure


def _places_after_pruning(lefts: Array, kept: Array) -> Array:
    """Return each node's new place, or that of the leaf that has taken it in."""
    places, above = np.full(len(lefts), -1), parents_of(lefts)
    places[kept], above[kept] = np.arange(len(kept)), kept
    while places[above].min() < 0:
        above = above[above]
    return places[above]
