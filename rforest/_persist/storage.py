"""Trees and samplings as a few plain arrays, and the checks that make loading them safe."""

from dataclasses import fields
from typing import Any

import numpy as np

from .._core.tree import layout
from .._forest.sampling import Sampling
from .._forest.settings import Criterion
from .._forest.tree import RUN_GOES_ON, Shape, Tree, of_one_width
from .._forest.types import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS, MAX_DRAWS, MAX_ROWS, Array

#: Each of a tree's arrays, and the types that it may have.
_ARRAYS = {
    "nodes": ("u4", "u8"),
    "categories": ("u4",),
    "gains": ("f8",),
    "leaf_rows": ("u1", "u2", "u4"),
    "leaf_weights": ("u1", "u2", "u4", "f8"),
    "leaf_values": ("f8",),
    "leaf_impurities": ("f8",),
    "leaf_runs": ("u4",),
    "run_classes": ("u4",),
    "run_shares": ("f8",),
    "node_values": ("f8",),
    "node_impurities": ("f8",),
    "sample_starts": ("u4",),
    "sample_values": ("f8",),
    "sample_cdf": ("f8",),
}


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def trees_to_arrays(trees: list[Tree]) -> dict[str, Any]:
    """Join the trees end to end. Few arrays pickle fast, and map with few file descriptors."""
    trees = of_one_width(trees)
    stored: dict[str, Any] = {
        "criteria": np.array([tree.criterion for tree in trees], np.uint8),
        "scales": np.array([tree.scale for tree in trees]),
        "preorder": np.array([tree.preorder for tree in trees]),
    }
    for name in _ARRAYS:
        parts = [getattr(tree, name) for tree in trees]
        lengths = np.array([len(part) for part in parts], np.int64)
        if lengths.any():
            joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
            stored[name] = {"joined": joined, "lengths": layout.narrowest(lengths)}
    return stored


def trees_from_arrays(stored: dict[str, Any], shape: Shape) -> list[Tree]:
    """Rebuild trees as views of the arrays. Raises ValueError unless they are safe to walk."""
    _check_shape(shape)
    headers = zip(
        *(stored[key].tolist() for key in ("criteria", "scales", "preorder")), strict=True
    )
    parts = {name: _split(name, **stored[name]) for name in _ARRAYS if name in stored}
    n_trees = len(stored["criteria"])
    require(all(len(part) == n_trees for part in parts.values()), "the tree counts disagree")
    trees = [
        Tree(
            shape=shape,
            criterion=Criterion(criterion),
            scale=float(scale),
            preorder=bool(preorder),
            **{name: part[t] for name, part in parts.items()},
        )
        for t, (criterion, scale, preorder) in enumerate(headers)
    ]
    for tree in trees:
        check_tree(tree)
    return trees


def _split(name: str, joined: Array, lengths: Array) -> list[Array]:
    require(joined.dtype.str[1:] in _ARRAYS[name], f"{name} has the wrong type")
    require(joined.shape[1:] == ((2,) if name == "nodes" else ()), f"{name} has the wrong shape")
    joined = np.require(joined, joined.dtype.newbyteorder("="), ["C", "A", "E"])
    ends = np.cumsum(lengths).tolist()
    require(lengths.min() >= 0 and ends[-1] == len(joined), f"{name} has the wrong length")
    return [joined[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _check_shape(shape: Shape) -> None:
    require(0 < shape.n_features <= MAX_COLUMNS, "the number of features is out of range")
    require(shape.n_categories.max() <= MAX_CATEGORIES, "there are too many categories")
    require(0 < shape.n_outputs <= MAX_CLASSES, "the number of outputs is out of range")
    require(len(shape.n_classes) in (0, shape.n_outputs), "classes and outputs disagree")
    require(min(shape.n_classes, default=1) > 0, "an output has no class")
    require(shape.n_values <= MAX_CLASSES, "there are too many classes")


def check_tree(tree: Tree) -> None:
    shape, n_leaves = tree.shape, tree.n_nodes // 2 + 1
    layout.check_nodes(tree.nodes, shape.n_categories, tree.categories)
    require(len(tree.leaf_rows) == len(tree.leaf_weights) == n_leaves, "leaf sizes are missing")
    require(len(tree.node_values) in (0, (n_leaves - 1) * shape.n_outputs), "values are missing")
    require(len(tree.node_impurities) in (0, n_leaves - 1), "impurities are missing")
    require(bool(shape.n_classes) == (tree.criterion.degree == 0), "the criterion does not fit")
    if shape.n_classes:
        _check_runs(tree, n_leaves)
    else:
        require(len(tree.leaf_values) == n_leaves * shape.n_outputs, "leaf values are missing")
    if len(tree.sample_starts):
        starts = tree.sample_starts
        require(len(starts) == n_leaves + 1, "leaf samples are missing")
        require((starts[1:] > starts[:-1]).all(), "a leaf's sample is empty")
        n_values = int(starts[-1]) * shape.n_outputs
        require(len(tree.sample_values) == len(tree.sample_cdf) == n_values, "samples are cut off")
        require(not np.isnan(tree.sample_values.min()), "a leaf's sample holds NaN")


def _check_runs(tree: Tree, n_leaves: int) -> None:
    classes = tree.run_classes
    require(len(tree.leaf_runs) == n_leaves * tree.shape.n_outputs, "class shares are missing")
    require(len(classes) == len(tree.run_shares), "classes and shares disagree")
    require(int(tree.leaf_runs.max()) + 1 < len(classes), "a leaf's class shares do not exist")
    require(classes[-1] < RUN_GOES_ON, "the last run of class shares has no end")
    require((classes & (RUN_GOES_ON - 1)).max() < tree.shape.n_values, "a class does not exist")


def sampling_to_dict(sampling: Sampling) -> dict[str, Any]:
    return {field.name: getattr(sampling, field.name) for field in fields(sampling)}


def sampling_from_dict(stored: dict[str, Any]) -> Sampling:
    sampling = Sampling(**stored)
    require(0 < sampling.n_rows <= MAX_ROWS, "the number of rows is out of range")
    require(sampling.n_draws is None or 0 < sampling.n_draws <= MAX_DRAWS, "too many draws")
    if (weights := sampling.weights) is not None:
        require(weights.shape == (sampling.n_rows,), "row weights are missing")
        require(weights.dtype == np.float64 and 0 < weights.sum() < np.inf, "bad row weights")
        require(sampling.n_draws is None or weights.min() >= 0, "a row weight is negative")
    if (groups := sampling.groups) is not None:
        require(groups.shape == (sampling.n_rows,), "row groups are missing")
        require(0 <= groups.min() <= groups.max() < sampling.n_rows, "a group does not exist")
    return sampling
