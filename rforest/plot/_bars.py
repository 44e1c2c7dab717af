"""A horizontal bar for each of the first few columns, from the top down."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from .._forest.types import Array
from ._axes import LITERAL, check_top, new_axes, short_labels, width_for


class Bars:
    """Places and names the bars, and leaves it to the plot to draw them."""

    def __init__(
        self, names: Sequence[object], order: Array, top: int | None, ax: Axes | None
    ) -> None:
        check_top(top)
        #: The column of each bar, from the bottom up.
        self.columns = order[:top][::-1]
        n_shown = len(self.columns)
        labels = short_labels(names[at] for at in self.columns)
        self.ax = ax or new_axes(1.6 + 0.28 * n_shown, width_for(labels))
        self.ax.set_yticks(range(n_shown), labels, **LITERAL)
        #: For the end of the axis's label.
        self.note = f" (top {n_shown} of {len(order)})" if n_shown < len(order) else ""

    def draw_by_verdict(self, lengths: Array, verdicts: Array, colours: Mapping[str, str]) -> None:
        """A column's verdict is a place in `colours`, whose keys the legend shows."""
        for verdict, (label, colour) in enumerate(colours.items()):
            if len(places := np.flatnonzero(verdicts[self.columns] == verdict)):
                self.ax.barh(places, lengths[self.columns[places]], color=colour, label=label)
        self.ax.legend(loc="lower right")
