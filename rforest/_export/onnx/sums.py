"""Add up values over the leaves that a row reaches, with ONNX's tree operator."""

from collections.abc import Sequence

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


def add_up(
    graph: Graph,
    features: str,
    dtype: np.dtype,
    nodes: Sequence[Array],
    terms: Sequence[Array],
    n_sums: int,
    n_terms: int,
) -> str:
    """Return the means, in float64, of sums to which at most `n_terms` trees add.

    The operator adds in float32, where the order of the trees would decide close calls between
    classes. So a value is parted into a whole number of units, which adds up exactly, and a rest.
    """
    joined = np.concatenate(terms)
    largest = np.zeros(n_sums)
    np.maximum.at(largest, joined["sum"], np.abs(joined["value"]))
    units = np.ldexp(1.0, np.frexp(largest)[1] + n_terms.bit_length() - _FLOAT32_BITS)
    scaled = joined["value"] / units[joined["sum"]]
    if ((np.abs(scaled) < np.finfo(np.float32).tiny) & (joined["value"] != 0)).any():
        raise ExportError(
            f"The leaves' values, of up to {largest.max():.3g}, differ in size by more than ONNX's "
            "float32 can hold. Look for a fill value among the targets."
        )
    parts = np.c_[scaled.round(), scaled - scaled.round()]
    entries, is_rest = np.nonzero((parts != 0) | [True, False])
    trees = np.repeat(np.arange(len(terms)), [len(own) for own in terms])
    leaves = [np.flatnonzero(n["left"] == 0)[t["leaf"]] for n, t in zip(nodes, terms, strict=True)]
    found = graph.add(
        "TreeEnsembleRegressor",
        features,
        op_domain=ML_DOMAIN,
        n_targets=2 * n_sums,
        target_treeids=trees[entries].tolist(),
        target_nodeids=np.concatenate(leaves)[entries].tolist(),
        target_ids=(joined["sum"][entries] + n_sums * is_rest).tolist(),
        target_weights=parts[entries, is_rest].tolist(),
        **_node_attributes(nodes, dtype),
    )
    found = graph.cast(found, np.float64)
    whole, rest = (graph.take(found, range(at, at + n_sums), axis=1) for at in (0, n_sums))
    means = graph.add("Div", graph.add("Add", whole, rest), np.array(float(n_terms)))
    return graph.add("Mul", means, units)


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
