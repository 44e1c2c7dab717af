"""Add up values over the leaves that a row reaches, with ONNX's tree operator."""

from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np
from onnx import numpy_helper

from ..._forest.statistics import leaf_predictions, leaf_values
from ..._forest.targets import first_classes
from ..._forest.tree import Tree
from ..._forest.types import Array
from ..._model.fitted import FittedForest
from ..limits import ExportError
from .graph import ML_DOMAIN, Graph
from .nodes import nodes_of

_FLOAT32_BITS = 24
_MODES = np.array([b"LEAF", b"BRANCH_LEQ"], object)


class Sums:
    """What the operator adds up. A median needs each tree's values in sums of their own.

    It adds in float32, where the order of the trees would decide close calls between classes. So a
    `precise` value is divided into whole units, which add up exactly, and a rest.
    """

    def __init__(self, forest: FittedForest, dtype: np.dtype, precise: bool) -> None:
        """`dtype` is that of the features."""
        self._trees, self._n_features = forest.ensemble.trees, forest.schema.n_features
        self._dtype, self._precise = dtype, precise
        self._values_of = _votes if forest.reducer.summed == "vote" else leaf_values
        self._is_median = forest.reducer.name == "median"
        self._n_trees = 1 if self._is_median else len(self._trees)  # that add to each sum
        by_tree = np.array([np.abs(self._values_of(tree)).max(axis=0) for tree in self._trees])
        self._largest = by_tree.ravel() if self._is_median else by_tree.max(axis=0)
        # For each sum, the least power of two in which float32 can count up to its total.
        exponents = np.frexp(self._largest)[1] + self._n_trees.bit_length() - _FLOAT32_BITS
        self._units = np.ldexp(1.0, exponents)

    def by_tree(self) -> Iterator[tuple[dict[str, Array], list[tuple[int, Array]]]]:
        """Yield each tree's run of each of the operator's lists, and its tables of ranks."""
        n_features = self._n_features
        for place, tree in enumerate(self._trees):
            nodes, tables = nodes_of(tree, self._dtype, n_features)
            n_features += len(tables)
            attributes = _node_attributes(nodes, place, self._dtype)
            yield attributes | self._leaf_attributes(nodes, place), tables

    def average(self, graph: Graph, pieces: dict[int, str]) -> str:
        """Return each sum's mean over its trees, in float64. `pieces` are from `read_columns`."""
        runs, tables = zip(*self.by_tree(), strict=True)
        features, places = self._with_ranks(graph, pieces, [*chain.from_iterable(tables)])
        for own in runs:
            own["nodes_featureids"] = places[own["nodes_featureids"]]
        attributes = {}
        for name in list(runs[0]):
            joined = np.concatenate([own.pop(name) for own in runs])  # which frees their memory
            is_tensor = name.endswith("_as_tensor")
            attributes[name] = numpy_helper.from_array(joined) if is_tensor else joined.tolist()
        n_sums = len(self._units)
        found = graph.add(
            "TreeEnsembleRegressor",
            features,
            op_domain=ML_DOMAIN,
            op_version=1 if self._dtype == np.float32 else 3,
            n_targets=(1 + self._precise) * n_sums,
            **attributes,
        )
        totals = graph.cast(found, np.float64)
        if self._precise:
            whole, rest = (graph.take(totals, range(at, at + n_sums), axis=1) for at in (0, n_sums))
            totals = graph.add("Add", whole, rest)
        means = graph.add("Div", totals, np.array(float(self._n_trees)))
        return graph.add("Mul", means, self._units)

    def _with_ranks(
        self, graph: Graph, pieces: dict[int, str], tables: list[tuple[int, Array]]
    ) -> tuple[str, Array]:
        """Return the matrix that the trees test, and each feature's place in it.

        The tables of one category lie side by side, so that one look-up serves them all.
        """
        matrices, sources = list(pieces.values()), [feature for feature, _ in tables]
        order = np.argsort(sources, kind="stable")
        for source, own in groupby(order, sources.__getitem__):
            ranks = np.column_stack([tables[table][1] for table in own])
            levels = graph.reshape(graph.cast(pieces[source], np.int64), -1)
            # A runtime casts the table once, where it would cast the result for every batch.
            table = graph.cast(graph.constant(ranks), self._dtype)
            matrices.append(graph.add("Gather", table, levels, axis=0))
        further = self._n_features + order.argsort()
        return graph.join(matrices, axis=1), np.r_[: self._n_features, further]

    def _leaf_attributes(self, nodes: Array, place: int) -> dict[str, Array]:
        """Zeros are left out, but for one."""
        values = self._values_of(self._trees[place])
        kept = values != 0
        kept[0, 0] = True
        leaves, sums = kept.nonzero()
        sums += place * values.shape[1] * self._is_median
        scaled = values[kept] / self._units[sums]
        if ((values[kept] != 0) & (np.abs(scaled) < np.finfo(np.float32).tiny)).any():
            raise ExportError(
                f"The leaves' values, of up to {self._largest.max():.3g}, differ in size by more "
                "than ONNX's float32 can hold. Look for a fill value among the targets."
            )
        parts = np.c_[scaled.round(), scaled - scaled.round()] if self._precise else scaled[:, None]
        entries, part_of = np.nonzero((parts != 0) | (np.arange(parts.shape[1]) == 0))
        return {
            "target_treeids": np.full(len(entries), place),
            "target_nodeids": np.flatnonzero(nodes["left"] == 0)[leaves[entries]],
            "target_ids": sums[entries] + len(self._units) * part_of,
            "target_weights": parts[entries, part_of],
        }


def _node_attributes(nodes: Array, place: int, dtype: np.dtype) -> dict[str, Array]:
    return {
        "nodes_treeids": np.full(len(nodes), place),
        "nodes_nodeids": np.arange(len(nodes)),
        "nodes_modes": _MODES[np.sign(nodes["left"])],
        "nodes_featureids": nodes["feature"],
        "nodes_truenodeids": nodes["left"],
        "nodes_falsenodeids": nodes["right"],
        "nodes_missing_value_tracks_true": nodes["missing_left"].astype(np.int8),
        "nodes_values" if dtype == np.float32 else "nodes_values_as_tensor": nodes["threshold"],
    }


def _votes(tree: Tree) -> Array:
    votes = np.zeros((tree.n_leaves, tree.shape.n_values))
    np.put_along_axis(
        votes, leaf_predictions(tree) + first_classes(tree.shape.n_classes), 1, axis=1
    )
    return votes
