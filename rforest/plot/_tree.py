"""A tree as boxes and lines, growing from left to right."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgb

from .._estimators.base import Estimator
from .._forest.types import Array
from ..inspection._text import NodeWords, TreeWords
from ._axes import LITERAL, new_axes

_FONT_POINTS = 9
_LINE_LETTERS = 30
# The room, in inches at that font size, that a box and its margins take.
_COLUMN_WIDTH, _LINE_HEIGHT, _BOX_MARGIN = 2.5, 0.16, 0.25
_LONGEST_SIDE = 100  # inches; a larger tree gets a smaller font instead
_STRONGEST_TINT = 0.55  # black text stays readable up to this


def tree(
    model: Estimator,
    *,
    index: int = 0,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[object] | None = None,
    max_depth: int | None = 3,
    max_levels: int | None = 3,
    decimals: int = 2,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a tree, with the names of its columns, levels and classes.

    Each box says which rows of its parent come there, what it predicts, and how many distinct
    training rows it has. Its colour shows the class and its share, or the value, of the first
    output. The parameters other than `ax` are those of :func:`rforest.inspection.export_text`.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional
        The text shrinks to fit it. By default, a new figure of the size that the tree needs.

    Returns
    -------
    matplotlib.axes.Axes
    """
    words = TreeWords(model, index, feature_names, class_names, max_levels, decimals)
    nodes = list(words.nodes(max_depth))
    labels = [_label(node) for node in nodes]
    rows, edges = _lay_out(nodes)
    n_columns, n_rows = max(node.depth for node in nodes) + 1, rows.max() + 1
    row_height = _BOX_MARGIN + _LINE_HEIGHT * (max(label.count("\n") for label in labels) + 1)
    size = np.array([n_columns * _COLUMN_WIDTH, n_rows * row_height])
    if ax is None:
        width, height = np.minimum(size, _LONGEST_SIDE)
        ax = new_axes(height, width)
        scale = min(1, _LONGEST_SIDE / size.max())
    else:
        scale = min(1, *(np.array(ax.get_window_extent().size) / ax.figure.dpi / size))

    ax.add_collection(LineCollection(edges, colors="grey", linewidths=scale))
    colours = _colours(np.array([node.values for node in nodes]), words.classes)
    for node, row, label, colour in zip(nodes, rows, labels, colours, strict=True):
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "grey", "linewidth": scale}
        text = ax.text(node.depth, row, label, size=_FONT_POINTS * scale, bbox=box, **LITERAL)
        text.set(ha="center", va="center", color="black", in_layout=False)
    ax.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _label(node: NodeWords) -> str:
    parts = node.condition, node.prediction, node.size
    return "\n".join(line for part in parts for line in textwrap.wrap(part, _LINE_LETTERS))


def _lay_out(nodes: list[NodeWords]) -> tuple[Array, list[list[tuple[float, float]]]]:
    """Give each last node a row of its own, and put each split midway between its children."""
    rows = np.cumsum([node.is_last for node in nodes]) - 1.0
    edges = []
    finished: list[float] = []  # the rows of subtrees whose parent is still to come
    for place, node in reversed(list(enumerate(nodes))):
        if not node.is_last:
            children = finished.pop(), finished.pop()
            row = rows[place] = sum(children) / 2
            bend = node.depth + 0.5
            edges += [
                [(node.depth, row), (bend, row), (bend, to), (bend + 0.5, to)] for to in children
            ]
        finished.append(rows[place])
    return rows, edges


def _colours(values: Array, classes: list[list[object]]) -> Array:
    if classes:
        shares = values[:, : len(classes[0])]
        hues = np.array([to_rgb(f"C{best}") for best in shares.argmax(axis=1)])
        even = 1 / shares.shape[1]
        strengths = (shares.max(axis=1) - even) / ((1 - even) or 1)
    else:
        hues = np.array(to_rgb("C0"))
        strengths = Normalize()(values[:, 0]).data
    return 1 - _STRONGEST_TINT * strengths.clip(0, 1)[:, None] * (1 - hues)
