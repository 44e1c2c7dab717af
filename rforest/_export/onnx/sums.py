"""Add up values over the leaves that a row reaches, with ONNX's tree operator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper

from ..._forest.tree import Tree
from ..._forest.types import Array
from ..limits import ExportError
from .graph import ML_DOMAIN, Graph

#: A leaf, by its place among its tree's leaves, adds a value to one of the sums.
TERM = np.dtype([("leaf", "i8"), ("sum", "i8"), ("value", "f8")])

_FLOAT32_BITS = 24
_MODES = np.array([b"LEAF", b"BRANCH_LEQ"], object)


def terms_of(values: Array, first_sum: int = 0) -> Array:
    """Turn a tree's values, as (leaves, sums), into terms. Zeros are left out, but for one."""
    kept = values != 0
    kept[0, 0] = True
    leaves, sums = kept.nonzero()
    return np.rec.fromarrays([leaves, sums + first_sum, values[kept]], TERM).view(np.ndarray)


@dataclass(frozen=True)
class Sums:
    """What the operator adds up.

    It adds in float32, where the order of the trees would decide close calls between classes. So a
    `precise` value is divided into whole units, which add up exactly, and a rest.
    """

    terms: Callable[[int, Tree], Array]  # of a tree, given its place in the forest
    n_sums: int
    n_trees: int  # that add to each sum
    precise: bool


@dataclass(frozen=True)
class Trees:
    """A forest's nodes, and the matrix in the graph that they test."""

    graph: Graph
    features: str
    dtype: np.dtype
    nodes: Sequence[Array]

    def average(self, trees: Sequence[Tree], sums: Sums) -> str:
        """Return each sum's mean over its trees, in float64."""
        graph, n_sums = self.graph, sums.n_sums
        terms = [sums.terms(place, tree) for place, tree in enumerate(trees)]
        attributes = {
            name: numpy_helper.from_array(values)
            if name.endswith("_as_tensor")
            else values.tolist()
            for name, values in operator_attributes(self.nodes, terms, sums, self.dtype).items()
        }
        found = graph.add(
            "TreeEnsembleRegressor",
            self.features,
            op_domain=ML_DOMAIN,
            op_version=1 if self.dtype == np.float32 else 3,
            n_targets=(1 + sums.precise) * n_sums,
            **attributes,
        )
        totals = graph.cast(found, np.float64)
        if sums.precise:
            whole, rest = (graph.take(totals, range(at, at + n_sums), axis=1) for at in (0, n_sums))
            totals = graph.add("Add", whole, rest)
        means = graph.add("Div", totals, np.array(float(sums.n_trees)))
        return graph.add("Mul", means, _units(np.concatenate(terms), sums))


def operator_attributes(
    nodes: Sequence[Array], terms: Sequence[Array], sums: Sums, dtype: np.dtype, first_tree: int = 0
) -> dict[str, Array]:
    """Return the operator's lists for some trees that follow each other."""
    tree_ids = first_tree + np.arange(len(nodes))
    return _node_attributes(nodes, tree_ids, dtype) | _leaf_attributes(nodes, tree_ids, terms, sums)


def _leaf_attributes(
    nodes: Sequence[Array], tree_ids: Array, terms: Sequence[Array], sums: Sums
) -> dict[str, Array]:
    joined = np.concatenate(terms)
    scaled = joined["value"] / _units(joined, sums)[joined["sum"]]
    parts = np.c_[scaled.round(), scaled - scaled.round()] if sums.precise else scaled[:, None]
    entries, part_of = np.nonzero((parts != 0) | (np.arange(parts.shape[1]) == 0))
    pairs = zip(nodes, terms, strict=True)
    leaves = [np.flatnonzero(tree["left"] == 0)[own["leaf"]] for tree, own in pairs]
    return {
        "target_treeids": np.repeat(tree_ids, [len(own) for own in terms])[entries],
        "target_nodeids": np.concatenate(leaves)[entries],
        "target_ids": joined["sum"][entries] + sums.n_sums * part_of,
        "target_weights": parts[entries, part_of],
    }


def _units(terms: Array, sums: Sums) -> Array:
    """Return, for each sum, the least power of two in which float32 can count up to its total."""
    sizes, largest = np.abs(terms["value"]), np.zeros(sums.n_sums)
    np.maximum.at(largest, terms["sum"], sizes)
    units = np.ldexp(1.0, np.frexp(largest)[1] + sums.n_trees.bit_length() - _FLOAT32_BITS)
    if ((sizes != 0) & (sizes / units[terms["sum"]] < np.finfo(np.float32).tiny)).any():
        raise ExportError(
            f"The leaves' values, of up to {largest.max():.3g}, differ in size by more than ONNX's "
            "float32 can hold. Look for a fill value among the targets."
        )
    return units


def _node_attributes(nodes: Sequence[Array], tree_ids: Array, dtype: np.dtype) -> dict[str, Array]:
    joined, sizes = np.concatenate(nodes), [len(own) for own in nodes]
    return {
        "nodes_treeids": np.repeat(tree_ids, sizes),
        "nodes_nodeids": np.concatenate([np.arange(size) for size in sizes]),
        "nodes_modes": _MODES[np.sign(joined["left"])],
        "nodes_featureids": joined["feature"],
        "nodes_truenodeids": joined["left"],
        "nodes_falsenodeids": joined["right"],
        "nodes_missing_value_tracks_true": joined["missing_left"].astype(np.int8),
        "nodes_values" if dtype == np.float32 else "nodes_values_as_tensor": joined["threshold"],
    }
