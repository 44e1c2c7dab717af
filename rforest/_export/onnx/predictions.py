"""A model's whole way from its inputs to its predictions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from ..._forest.tree import FLOAT64_THRESHOLD, Tree
from ..._forest.types import Array
from ..._model.boosting import Softmax
from ..._model.calibration import Calibrated
from ..._model.fitted import FittedForest
from ..._model.isolation import MeanPathLength
from ..._model.reducers import Aggregation
from ..limits import ExportError, require_exportable
from . import links
from .features import column_types, read_columns
from .graph import TEXT, Graph, Input
from .size import checked_size
from .sums import Sums

_REDUCERS = (Aggregation, Calibrated, Softmax, MeanPathLength)
# A result this close to a threshold lies on it, but for the rounding of the trees' sums.
_TIE = 1e-11


class Output(NamedTuple):
    """A result of the graph. Names and shapes are skl2onnx's."""

    name: str
    shape: list[int | None]  # with None for the rows
    label_type: np.dtype | None = None  # if it holds no floats


def outputs_of(forest: FittedForest, model: BaseEstimator) -> list[Output]:
    """Describe the results of `add_predictions`, or refuse a model that ONNX cannot follow."""
    classes = require_exportable(forest, model, _REDUCERS).outcome.classes
    if isinstance(forest.reducer, MeanPathLength):
        scores = [Output(name, [None, 1]) for name in ("scores", "score_samples")]
        return [Output("label", [None, 1], np.dtype(np.int64)), *scores]
    if not classes:
        return [Output("variable", [None, forest.shape.n_outputs])]
    several, widest = [len(classes)] * (len(classes) > 1), max(map(len, classes))
    label = Output("label", [None, *several], label_table(classes)[0].dtype)
    return [label, Output("probabilities", [*several, None, widest])]


def add_predictions(
    graph: Graph,
    forest: FittedForest,
    model: BaseEstimator,
    inputs: Sequence[Input],
    dtype: np.dtype,
    raw_scores: bool = False,
) -> list[str]:
    """Return the results that `outputs_of` describes, with their floats in `dtype`.

    With `raw_scores`, a boosted classifier gives its log odds in place of probabilities.
    """
    trees, reducer = forest.ensemble.trees, forest.reducer
    if isinstance(reducer, MeanPathLength):
        lengths = _add_trees(graph, forest, inputs, precise=True)
        scores = links.isolation_scores(graph, lengths, reducer.expected_length)
        return _find_outliers(graph, scores, model.offset_, dtype)
    if forest.outcome.classes:
        means = _add_trees(graph, forest, inputs, precise=True)
        labels, found = _classify(graph, means, forest)
        if raw_scores:  # of which skl2onnx wants one for each of two classes too
            found = graph.add(
                "Mul", means, np.array([-1.0, 1] if forest.shape.n_values == 1 else 1.0)
            )
        return [labels, graph.cast(found, dtype)]
    _refuse_overflow(trees, dtype)
    means = _add_trees(graph, forest, inputs, precise=dtype == np.float64)
    return [graph.cast(_median(graph, means, trees) if reducer.name == "median" else means, dtype)]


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
    pieces = read_columns(graph, inputs, forest, dtype)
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


def _find_outliers(graph: Graph, scores: str, offset: float, dtype: np.dtype) -> list[str]:
    """The offset is often the score of a training row, and so of all the rows like it."""
    excess = graph.add("Sub", scores, np.array(offset, np.float64))
    is_tie = graph.add("Less", graph.add("Abs", excess), np.array(_TIE))
    decisions = graph.add("Where", is_tie, np.array(0.0), excess)
    is_outlier = graph.add("Less", decisions, np.array(0.0))
    labels = graph.add("Where", is_outlier, np.array(-1, np.int64), np.array(1, np.int64))
    return [labels, graph.cast(decisions, dtype), graph.cast(scores, dtype)]


def _classify(graph: Graph, means: str, forest: FittedForest) -> tuple[str, str]:
    tables, outputs = label_table(forest.outcome.classes), links.probabilities(graph, means, forest)
    labels, padded, widest = [], [], max(map(len, tables))
    for table, own in zip(tables, outputs, strict=True):
        labels.append(graph.add("Gather", table, _choose(graph, own, forest), axis=0))
        if len(tables) == 1:
            return graph.reshape(labels[0], -1), own
        widened = graph.add("Pad", own, np.array([0, 0, 0, widest - len(table)], np.int64))
        padded.append(graph.reshape(widened, 1, -1, widest))
    return graph.join(labels, axis=1), graph.join(padded, axis=0)


def _choose(graph: Graph, probabilities: str, forest: FittedForest) -> str:
    """Return the index of each row's class, as (rows, 1).

    What is left of the sums' errors must not break a tie. The level pieces of a calibration have no
    such errors, so there the last bit decides, as it does in the model.
    """
    is_exact, threshold = isinstance(forest.reducer, Calibrated), forest.reducer.threshold
    if threshold is None:
        rounded = probabilities if is_exact else graph.cast(probabilities, np.float32)
        return graph.add("ArgMax", rounded, axis=1, keepdims=1)
    least = np.array(threshold if is_exact else threshold - _TIE)
    is_first = graph.add("Less", graph.take(probabilities, [1], axis=1), least)
    return graph.cast(graph.add("Not", is_first), np.int64)
