"""Fill a tree's leaves from other rows than those that chose its splits."""

from dataclasses import replace

import numpy as np

from .._core.grow.filling import fill_leaves
from .._core.tree.topology import mix_upwards
from .assembly import feature_gains
from .settings import Criterion
from .statistics import node_statistics
from .structure import Structure
from .targets import Targets
from .threads import allow_signals
from .tree import Shape, Tree, parents_of
from .types import Array


def refill(
    tree: Tree, leaf_of_row: Array, targets: Targets, weights: Array, monotonic: Array | None
) -> tuple[Tree, Array]:
    """Return the tree with its leaves and gains taken from the rows of nonzero weight.

    A leaf without such rows is removed, and its sibling takes their parent's place. Also return the
    new leaf of each of those rows. The others get -1, and their `leaf_of_row` is never read.
    """
    shape = tree.shape
    if (targets.n_outputs, targets.n_classes) != (shape.n_outputs, shape.n_classes):
        raise ValueError("The targets have other outputs or classes than the tree.")
    if tree.criterion is Criterion.LOG_RANK:
        raise ValueError("A survival tree cannot be refilled: its gains follow from no leaves.")
    rows = np.flatnonzero(weights)
    if leaf_of_row[rows].min(initial=0) < 0:
        raise ValueError("A row with weight has no leaf.")
    structure = Structure(tree.branches(), tree.categories)
    lefts, nodes = structure.lefts, structure.leaves[leaf_of_row[rows]]
    if not len(rows) or np.bincount(nodes, weights[rows])[nodes].min() <= 0:
        raise ValueError("The rows that fill a leaf must have a positive total weight.")

    n_rows = np.bincount(nodes, minlength=len(lefts)).astype(np.float64)
    mix_upwards(lefts, np.ones(len(lefts)), n_rows[:, None])
    structure, old_nodes = structure.without(n_rows == 0, parents_of(lefts)[1::2])
    new_leaf = np.empty(len(lefts), np.int32)
    new_leaf[old_nodes] = (structure.lefts == 0).cumsum() - 1
    leaves = np.full(len(weights), -1, np.int32)
    leaves[rows] = new_leaf[nodes]

    node_of_row = structure.leaves[leaves]
    filled = fill(structure, node_of_row, targets, weights, shape, tree.criterion, monotonic)
    gains = feature_gains(structure.branches, node_statistics(filled, scaled=True))
    return replace(filled, gains=gains, preorder=tree.preorder), leaves


def fill(
    structure: Structure,
    node_of_row: Array,
    targets: Targets,
    weights: Array,
    shape: Shape,
    criterion: Criterion,
    monotonic: Array | None = None,
) -> Tree:
    """Return a tree without gains, filled as the builder fills one. Each leaf needs a row."""
    if not len(node_of_row) == len(targets.values) == len(weights):
        raise ValueError("The leaves, targets and weights must have an entry for each row.")
    nodes, weights = node_of_row.astype(np.int32), np.ascontiguousarray(weights, np.float64)
    arrays = fill_leaves(
        structure.branches,
        nodes,
        targets,
        weights,
        shape.n_features,
        criterion,
        monotonic,
        allow_signals,
    )
    return Tree(
        shape=shape,
        criterion=criterion,
        scale=targets.scale,
        preorder=False,
        categories=structure.categories,
        **arrays,
    )
