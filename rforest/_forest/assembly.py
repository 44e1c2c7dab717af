"""Make a tree from plain numbers for each node: the inverse of `node_statistics`."""

import numpy as np

from .._core.tree import layout
from .gains import feature_gains
from .settings import Criterion
from .statistics import NodeStatistics
from .targets import first_classes
from .tree import RUN_GOES_ON, Shape, Tree
from .types import Array


def tree_from_statistics(
    branches: Array,
    statistics: NodeStatistics,
    *,
    shape: Shape,
    criterion: Criterion,
    scale: float,
    preorder: bool,
    clipped: bool,
    categories: Array,
) -> Tree:
    """Keep only what cannot be derived.

    The impurities are those of the targets times `scale`. `clipped` says that monotonic constraints
    have moved the values.
    """
    is_leaf = branches["left"] == 0
    values, impurities = statistics.values, statistics.impurities
    if shape.n_classes:
        arrays = _runs(values[is_leaf], shape.n_classes)
    else:
        arrays = {"leaf_values": values[is_leaf].ravel()}
    if clipped or criterion is Criterion.ABSOLUTE_ERROR:
        arrays["node_values"] = values[~is_leaf, -shape.n_outputs :].ravel()
        arrays["node_impurities"] = impurities[~is_leaf]
    if clipped or not shape.n_classes:
        arrays["leaf_impurities"] = impurities[is_leaf & (statistics.n_rows > 1)]

    return Tree(
        shape=shape,
        criterion=criterion,
        scale=scale,
        preorder=preorder,
        nodes=layout.pack(branches, shape.n_features),
        categories=categories,
        samples=None,
        leaf_arrays={},
        gains=feature_gains(branches, statistics),
        leaf_rows=layout.narrowest(statistics.n_rows[is_leaf].astype(np.int64)),
        leaf_weights=layout.narrowest(statistics.weights[is_leaf]),
        **arrays,
    )


def _runs(values: Array, n_classes: tuple[int, ...]) -> dict[str, Array]:
    """Store each leaf's shares of each output's classes as a run, the largest share first."""
    # A row per leaf and output. The spare column makes every run at least two long.
    is_class = np.arange(max(n_classes) + 1) < np.array(n_classes)[:, None]
    shares = np.zeros((len(values), *is_class.shape))
    shares[:, is_class] = values
    shares = shares.reshape(-1, is_class.shape[1])
    offsets = np.tile(first_classes(n_classes), len(values))

    is_pure = (np.count_nonzero(shares, axis=1) == 1) & (shares.max(axis=1) == 1)
    # Pure leaves of one class share a run.
    keys = np.where(is_pure, offsets + shares.argmax(axis=1), -1 - np.arange(len(shares)))
    _, first, run_of = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(-shares[first], axis=1, kind="stable")
    shares = np.take_along_axis(shares[first], order, axis=1)
    classes = np.where(shares != 0, order, order[:, :1]) + offsets[first, None]
    kept = (shares != 0) | (np.arange(shares.shape[1]) < 2)
    ends = np.cumsum(kept.sum(axis=1))
    run_classes = classes[kept].astype(np.uint32) | np.uint32(RUN_GOES_ON)
    run_classes[ends - 1] ^= np.uint32(RUN_GOES_ON)
    starts = np.r_[0, ends[:-1]].astype(np.uint32)
    return {"leaf_runs": starts[run_of], "run_classes": run_classes, "run_shares": shares[kept]}
