"""Named lines over one axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ._axes import LITERAL, MOST_MARKED_POINTS, add_legend, legend_label, new_axes


def curves(
    x: ArrayLike,
    lines: Mapping[Any, ArrayLike],
    *,
    xlabel: str = "",
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw one named line for each entry of `lines`, such as errors against a parameter."""
    ax = ax or new_axes()
    marker = "o" if np.size(x) <= MOST_MARKED_POINTS else None
    for name, y in lines.items():
        ax.plot(x, y, marker=marker, label=legend_label(name))
    if np.asarray(x).dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(xlabel, **LITERAL)
    ax.set_ylabel(ylabel, **LITERAL)
    if any(str(name) for name in lines):
        add_legend(ax)
    return ax


def oob_curve(scores: ArrayLike, *, label: str = "", ax: Axes | None = None) -> Axes:
    """Draw the result of `rforest.inspection.oob_curve` against the number of trees."""
    n_trees = np.arange(1, np.size(scores) + 1)
    return curves(n_trees, {label: scores}, xlabel="Trees", ylabel="Out-of-bag score", ax=ax)
