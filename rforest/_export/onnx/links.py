"""From the means of the trees to probabilities and outlier scores, as the reducers do it."""

import numpy as np

from ..._model.boosting import Softmax
from ..._model.calibration import Calibrated
from ..._model.fitted import FittedForest
from .graph import Graph


def probabilities(graph: Graph, means: str, forest: FittedForest) -> list[str]:
    """Return each output's probabilities."""
    reducer, counts = forest.reducer, list(map(len, forest.outcome.classes))
    if isinstance(reducer, Softmax):
        margins = graph.add("Mul", means, np.array([0.0, 1.0])) if counts == [2] else means
        return [graph.add("Softmax", margins, axis=1)]
    if not isinstance(reducer, Calibrated):
        return _by_output(graph, means, counts)
    reducer.link(np.empty((0, sum(counts))))  # which refuses the curves of another aggregation
    curves = _sigmoids if reducer.method == "sigmoid" else _broken_lines
    outputs = _by_output(graph, curves(graph, means, reducer), counts)
    return [
        graph.add("Div", own, graph.add("MatMul", own, np.ones((count, 1))))
        for own, count in zip(outputs, counts, strict=True)
    ]


def _by_output(graph: Graph, values: str, counts: list[int]) -> list[str]:
    ends = np.cumsum(counts).tolist()
    spans = (range(end - count, end) for end, count in zip(ends, counts, strict=True))
    return [values] if len(counts) == 1 else [graph.take(values, own, axis=1) for own in spans]


def _sigmoids(graph: Graph, shares: str, reducer: Calibrated) -> str:
    slopes, intercepts, offsets = np.transpose(reducer.curves)
    odds = graph.add(
        "Div", graph.add("Add", shares, offsets), graph.add("Sub", 1 + offsets, shares)
    )
    falling = graph.add("Mul", graph.add("Log", odds), -slopes * (1 + offsets))
    odds_against = graph.add("Exp", graph.add("Sub", falling, intercepts))
    return graph.add("Div", np.array(1.0), graph.add("Add", odds_against, np.array(1.0)))


def _broken_lines(graph: Graph, shares: str, reducer: Calibrated) -> str:
    """As `np.interp`. A level piece comes before the first knot, and another after the last."""
    starts = [np.r_[-1, x] for x, _ in reducer.curves]
    heights = [np.r_[y[0], y] for _, y in reducer.curves]
    slopes = [np.r_[0, np.diff(y) / np.diff(x), 0] for x, y in reducer.curves]
    start, height, slope = graph.steps(shares, starts, starts, heights, slopes)
    return graph.add("Add", graph.add("Mul", slope, graph.add("Sub", shares, start)), height)


def isolation_scores(graph: Graph, lengths: str, expected_length: float) -> str:
    """As `MeanPathLength.scores`."""
    if expected_length == 0:
        ratios = graph.add("Add", graph.add("Mul", lengths, np.array(0.0)), np.array(1.0))
    else:
        ratios = graph.add("Div", lengths, np.array(expected_length))
    return graph.add("Neg", graph.add("Pow", np.array(0.5), ratios))
