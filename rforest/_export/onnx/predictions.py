"""A model's whole way from its inputs to its predictions."""

from collections.abc import Sequence

import numpy as np

from ..._forest.tree import FLOAT64_THRESHOLD, Tree
from ..._forest.types import Array
from ..._model.fitted import FittedForest
from ..limits import ExportError
from .features import column_types, read_columns
from .graph import TEXT, Graph, Input
from .size import checked_size
from .sums import Sums


def add_predictions(
    graph: Graph, forest: FittedForest, inputs: Sequence[Input], dtype: np.dtype
) -> list[str]:
    """Return a regressor's values, or a classifier's labels and probabilities, in `dtype`."""
    trees = forest.ensemble.trees
    if not forest.outcome.classes:
        _refuse_overflow(trees, dtype)
    means = _add_trees(graph, forest, inputs, bool(forest.outcome.classes) or dtype == np.float64)
    if forest.reducer.name == "median":
        return [graph.cast(_median(graph, means, trees), dtype)]
    if not forest.outcome.classes:
        return [graph.cast(means, dtype)]
    return _classify(graph, means, forest.outcome.classes, dtype)


def label_table(classes: list[Array]) -> list[Array]:
    """Return each output's classes as text or as integers, the two types of label in ONNX."""
    labels = [label for output in classes for label in output.tolist()]
    if all(isinstance(label, str) for label in labels):
        return [output.astype(TEXT) for output in classes]
    is_numeric = all(output.dtype.kind in "biufO" for output in classes)
    if is_numeric and all(
        isinstance(v, int | float) and v % 1 == 0 and abs(v) < 2**63 for v in labels
    ):
        return [output.astype(np.int64) for output in classes]
    raise ExportError(f"ONNX labels are all text or all integers, unlike the classes {labels[:5]}.")


def _add_trees(graph: Graph, forest: FittedForest, inputs: Sequence[Input], precise: bool) -> str:
    """Return the means of the `Sums`."""
    schema = forest.schema
    if (n_given := sum(given.n_columns for given in inputs)) != schema.n_columns:
        raise ExportError(f"The model takes {schema.n_columns} columns, but ONNX gets {n_given}.")
    fine = {int(feature) for tree in forest.ensemble.trees for feature in _float64_features(tree)}
    dtype = np.dtype(np.float64 if fine else np.float32)
    pieces = read_columns(graph, inputs, schema, dtype)
    for column, given in enumerate(column_types(inputs)):
        if column in fine and given.kind == "f" and given != np.float64:
            raise ExportError(
                f"The model splits {schema.column_title(column)} between values that float32 "
                "cannot tell apart. Give ONNX that column as float64."
            )
    sums = Sums(forest, dtype, precise)
    graph.n_bytes += checked_size(forest, sums, graph.n_bytes)
    return sums.average(graph, pieces)


def _float64_features(tree: Tree) -> Array:
    branches = tree.branches()
    return np.unique(branches["feature"][branches["kind"] == FLOAT64_THRESHOLD])


def _refuse_overflow(trees: list[Tree], dtype: np.dtype) -> None:
    if max(np.abs(tree.leaf_values).max() for tree in trees) > np.finfo(dtype).max:
        raise ExportError(f"The predictions do not fit {dtype}. Give ONNX inputs of float64.")


def _median(graph: Graph, values: str, trees: list[Tree]) -> str:
    n_trees, n_outputs = len(trees), trees[0].shape.n_outputs
    each_tree = graph.reshape(values, -1, n_trees, n_outputs)
    # Without any row, TopK divides by zero in ONNX Runtime 1.23 and older.
    padded = graph.with_spare_row(each_tree, np.zeros((n_trees, n_outputs)))
    falling = graph.without_spare_row(graph.largest(padded, n_trees // 2 + 1, axis=1))
    low, high = (graph.take(falling, at, axis=1) for at in (n_trees // 2, (n_trees - 1) // 2))
    return graph.add("Add", low, graph.add("Div", graph.add("Sub", high, low), np.array(2.0)))


def _classify(graph: Graph, shares: str, classes: list[Array], dtype: np.dtype) -> list[str]:
    """Several outputs take skl2onnx's shapes: (rows, outputs), and (outputs, rows, classes)."""
    labels, probabilities, first = [], [], 0
    widest = max(map(len, classes))
    for table in label_table(classes):
        own = graph.take(shares, range(first, first + len(table)), axis=1)
        first += len(table)
        # Rounding turns what is left of the sums' errors into ties, which go to the first class.
        best = graph.add("ArgMax", graph.cast(own, np.float32), axis=1, keepdims=1)
        labels.append(graph.add("Gather", table, best, axis=0))
        if len(classes) == 1:
            return [graph.reshape(labels[0], -1), graph.cast(own, dtype)]
        padded = graph.add("Pad", own, np.array([0, 0, 0, widest - len(table)], np.int64))
        probabilities.append(graph.reshape(padded, 1, -1, widest))
    return [graph.join(labels, axis=1), graph.cast(graph.join(probabilities, axis=0), dtype)]


def output_shapes(forest: FittedForest) -> list[list[int | None]]:
    """Return the shapes of the results of `add_predictions`, with None for the rows."""
    counts = [len(output) for output in forest.outcome.classes]
    if not counts:
        return [[None, forest.ensemble.trees[0].shape.n_outputs]]
    if len(counts) == 1:
        return [[None], [None, counts[0]]]
    return [[None, len(counts)], [len(counts), None, max(counts)]]
