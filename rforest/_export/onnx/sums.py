"""Add up values over the leaves that a row reaches, with ONNX's tree operator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper

from ..._forest.types import Array
from ..predictor import ExportError
from .graph import ML_DOMAIN, Graph

#: A leaf, by its place among its tree's leaves, adds a value to one of the sums.
TERM = np.dtype([("leaf", "i8"), ("sum", "i8"), ("value", "f8")])

_FLOAT32_BITS = 24


def terms_of(values: Array, first_sum: int = 0) -> Array:
    """Turn a tree's values, as (leaves, sums), into terms. Zeros are left out, but for one."""
    kept = values != 0
    kept[0, 0] = True
    leaves, sums = kept.nonzero()
    return np.rec.fromarrays([leaves, sums + first_sum, values[kept]], TERM).view(np.ndarray)


@dataclass(frozen=True)
class Trees:
    """A forest's nodes, and the matrix in the graph that they test."""

    graph: Graph
    features: str
    dtype: np.dtype
    nodes: Sequence[Array]

    def average(self, terms: Sequence[Array], n_sums: int, n_trees: int, precise: bool) -> str:
        """Return the means, in float64, of sums to each of which `n_trees` trees add.

        The operator adds in float32, where the order of the trees would decide close calls between
        classes. A `precise` value is parted into whole units, which add up exactly, and a rest.
        """
        graph, joined = self.graph, np.concatenate(terms)
        units = _units(joined, n_sums, n_trees)
        scaled = joined["value"] / units[joined["sum"]]
        parts = np.c_[scaled.round(), scaled - scaled.round()] if precise else scaled[:, None]
        entries, part_of = np.nonzero((parts != 0) | (np.arange(parts.shape[1]) == 0))
        trees = np.repeat(np.arange(len(terms)), [len(own) for own in terms])
        pairs = zip(self.nodes, terms, strict=True)
        leaves = [np.flatnonzero(nodes["left"] == 0)[own["leaf"]] for nodes, own in pairs]
        found = graph.add(
            "TreeEnsembleRegressor",
            self.features,
            op_domain=ML_DOMAIN,
            n_targets=parts.shape[1] * n_sums,
            target_treeids=trees[entries].tolist(),
            target_nodeids=np.concatenate(leaves)[entries].tolist(),
            target_ids=(joined["sum"][entries] + n_sums * part_of).tolist(),
            target_weights=parts[entries, part_of].tolist(),
            **_node_attributes(self.nodes, self.dtype),
        )
        sums = graph.cast(found, np.float64)
        if precise:
            whole, rest = (graph.take(sums, range(at, at + n_sums), axis=1) for at in (0, n_sums))
            sums = graph.add("Add", whole, rest)
        return graph.add("Mul", graph.add("Div", sums, np.array(float(n_trees))), units)


def _units(terms: Array, n_sums: int, n_trees: int) -> Array:
    """Return, for each sum, the least power of two in which float32 can count up to its total."""
    sizes, largest = np.abs(terms["value"]), np.zeros(n_sums)
    np.maximum.at(largest, terms["sum"], sizes)
    units = np.ldexp(1.0, np.frexp(largest)[1] + n_trees.bit_length() - _FLOAT32_BITS)
    if ((sizes != 0) & (sizes / units[terms["sum"]] < np.finfo(np.float32).tiny)).any():
        raise ExportError(
            f"The leaves' values, of up to {largest.max():.3g}, differ in size by more than ONNX's "
            "float32 can hold. Look for a fill value among the targets."
        )
    return units


def _node_attributes(nodes: Sequence[Array], dtype: np.dtype) -> dict[str, object]:
    joined, sizes = np.concatenate(nodes), [len(own) for own in nodes]
    thresholds = joined["threshold"]
    attributes = {
        "nodes_treeids": np.repeat(np.arange(len(nodes)), sizes).tolist(),
        "nodes_nodeids": np.concatenate([np.arange(size) for size in sizes]).tolist(),
        "nodes_modes": [b"BRANCH_LEQ" if left else b"LEAF" for left in joined["left"].tolist()],
        "nodes_featureids": joined["feature"].tolist(),
        "nodes_truenodeids": joined["left"].tolist(),
        "nodes_falsenodeids": joined["right"].tolist(),
        "nodes_missing_value_tracks_true": joined["missing_left"].astype(int).tolist(),
    }
    if dtype == np.float32:
        return attributes | {"op_version": 1, "nodes_values": thresholds.tolist()}
    return attributes | {
        "op_version": 3,
        "nodes_values_as_tensor": numpy_helper.from_array(thresholds),
    }
