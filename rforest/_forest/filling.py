"""Fill the leaves of a tree that was not grown in one piece."""

import numpy as np

from .._core.grow.filling import fill_leaves
from .settings import Criterion
from .structure import Structure
from .targets import Targets
from .threads import allow_signals
from .tree import Shape, Tree
from .types import Array


def fill(
    structure: Structure,
    node_of_row: Array,
    targets: Targets,
    weights: Array,
    shape: Shape,
    criterion: Criterion,
) -> Tree:
    """Return a tree without gains, filled as the builder fills one. Each leaf needs a row."""
    if not len(node_of_row) == len(targets.values) == len(weights):
        raise ValueError("The leaves, targets and weights must have an entry for each row.")
    nodes, weights = node_of_row.astype(np.int32), np.ascontiguousarray(weights, np.float64)
    arrays = fill_leaves(
        structure.branches, nodes, targets, weights, shape.n_features, criterion, allow_signals
    )
    return Tree(
        shape=shape,
        criterion=criterion,
        scale=targets.scale,
        preorder=False,
        categories=structure.categories,
        **arrays,
    )
