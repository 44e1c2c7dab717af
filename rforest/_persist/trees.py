"""Trees as a few plain arrays, and the checks that make loading them safe."""

from collections.abc import Collection, Sequence
from dataclasses import MISSING, fields
from typing import Any, TypeAlias

import numpy as np

from .._core.tree import layout
from .._forest.samples import Samples, SampleTable
from .._forest.settings import Criterion
from .._forest.stored import require
from .._forest.tree import RUN_GOES_ON, Shape, Tree, of_one_width
from .._forest.types import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS, Array

#: Names and what they hold, which is checked as it is read.
State: TypeAlias = dict[str, Any]

#: Each of a tree's arrays, and the types that it may have. An optional one has that of its default.
_ARRAYS: dict[str, Collection[str]] = {
    "nodes": ("u4", "u8"),
    "leaf_rows": ("u1", "u2", "u4"),
    "leaf_weights": ("u1", "u2", "u4", "f8"),
} | {
    field.name: [field.default_factory().dtype.str[1:]]
    for field in fields(Tree)
    if field.default_factory not in (MISSING, dict)
}


def trees_to_arrays(trees: list[Tree]) -> State:
    """Join the trees end to end. Few arrays pickle fast, and map with few file descriptors."""
    trees = of_one_width(trees)
    stored: State = {
        "criteria": np.array([tree.criterion for tree in trees], np.uint8),
        "scales": np.array([tree.scale for tree in trees]),
        "preorder": np.array([tree.preorder for tree in trees]),
    }
    for name in _ARRAYS:
        parts = [getattr(tree, name) for tree in trees]
        if any(map(len, parts)):
            stored[name] = join(parts)
    if any(tree.samples is not None for tree in trees):
        stored["samples"] = samples_to_arrays([tree.samples for tree in trees])
    if any(tree.leaf_arrays for tree in trees):
        stored["leaf_arrays"] = [dict(tree.leaf_arrays) for tree in trees]
    return stored


def trees_from_arrays(stored: State, shape: Shape) -> list[Tree]:
    """Rebuild trees as views of the arrays. Raises ValueError unless they are safe to walk."""
    _check_shape(shape)
    unknown = stored.keys() - {*_ARRAYS, "criteria", "scales", "preorder", "samples", "leaf_arrays"}
    require(not unknown, f"its trees have {sorted(unknown)}, which only a newer rforest can know")
    headers = zip(
        *(stored[key].tolist() for key in ("criteria", "scales", "preorder")), strict=True
    )
    parts: dict[str, Sequence[Any]] = {
        name: split(name, stored[name], _ARRAYS[name]) for name in _ARRAYS.keys() & stored
    }
    if "samples" in stored:
        parts["samples"] = _samples_from_arrays(stored["samples"])
    if "leaf_arrays" in stored:
        parts["leaf_arrays"] = stored["leaf_arrays"]
    n_trees = len(stored["criteria"])
    require(all(len(part) == n_trees for part in parts.values()), "the tree counts disagree")
    trees = [
        Tree(
            shape=shape,
            criterion=Criterion(criterion),  # type: ignore[call-arg]  # a look-up by number
            scale=float(scale),
            preorder=bool(preorder),
            **{name: part[t] for name, part in parts.items()},
        )
        for t, (criterion, scale, preorder) in enumerate(headers)
    ]
    for tree in trees:
        check_tree(tree)
    return trees


def join(parts: list[Array]) -> State:
    lengths = layout.narrowest(np.array([len(part) for part in parts], np.int64))
    return {"joined": np.concatenate(parts) if len(parts) > 1 else parts[0], "lengths": lengths}


def split(name: str, stored: State, dtypes: Collection[str]) -> list[Array]:
    joined, lengths = stored["joined"], stored["lengths"]
    require(joined.dtype.str[1:] in dtypes, f"{name} has the wrong type")
    require(joined.shape[1:] == ((2,) if name == "nodes" else ()), f"{name} has the wrong shape")
    joined = np.require(joined, joined.dtype.newbyteorder("="), ["C", "A", "E"])
    ends = np.cumsum(lengths).tolist()
    require(lengths.min() >= 0 and ends[-1] == len(joined), f"{name} has the wrong length")
    return [joined[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def samples_to_arrays(by_tree: list[Samples | None]) -> State:
    """Store each table once: trees of one fit share it, or have copies if processes grew them."""
    tables = {samples.table: None for samples in by_tree if samples is not None}
    places: dict[tuple[bytes, bytes], int] = {}
    place_of: dict[SampleTable, int] = {}
    values: list[Array] = []
    weights: list[Array] = []
    for table in tables:
        own_weights = np.empty(0) if table.weights is None else table.weights
        content = table.values.tobytes(), own_weights.tobytes()
        place_of[table] = places.setdefault(content, len(places))
        if len(values) < len(places):
            values.append(table.values)
            weights.append(own_weights)
    present = [samples for samples in by_tree if samples is not None]
    return {
        "tables": [None if samples is None else place_of[samples.table] for samples in by_tree],
        "values": join(values),
        "weights": join(weights),
        "starts": join([samples.starts for samples in present]),
        "stream": join([samples.stream for samples in present]),
    }


def _samples_from_arrays(stored: State) -> list[Samples | None]:
    values, weights, starts, streams = (
        split(name, stored[name], [dtype])
        for name, dtype in (("values", "f8"), ("weights", "f8"), ("starts", "u4"), ("stream", "u1"))
    )
    tables = [
        SampleTable(own, own_weights if len(own_weights) else None)
        for own, own_weights in zip(values, weights, strict=True)
    ]
    require(not any(np.isnan(table.values).any() for table in tables), "a leaf's sample holds NaN")
    places = [place for place in stored["tables"] if place is not None]
    present = iter(
        [Samples(tables[p], *own) for p, *own in zip(places, starts, streams, strict=True)]
    )
    return [None if place is None else next(present) for place in stored["tables"]]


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
    for name, array in tree.leaf_arrays.items():
        require(array.shape[:1] == (n_leaves,), f"a leaf has no {name}")
    if tree.samples is not None:
        tree.samples.check(n_leaves * shape.n_outputs)


def _check_runs(tree: Tree, n_leaves: int) -> None:
    classes = tree.run_classes
    require(len(tree.leaf_runs) == n_leaves * tree.shape.n_outputs, "class shares are missing")
    require(len(classes) == len(tree.run_shares), "classes and shares disagree")
    require(int(tree.leaf_runs.max()) + 1 < len(classes), "a leaf's class shares do not exist")
    require(classes[-1] < RUN_GOES_ON, "the last run of class shares has no end")
    require((classes & (RUN_GOES_ON - 1)).max() < tree.shape.n_values, "a class does not exist")
