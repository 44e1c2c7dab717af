"""How far each column has moved since training."""

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils import Bunch

from ._axes import LITERAL, check_top, new_axes, shortened

_VERDICTS = {"Drifted": "tab:red", "Not drifted": "tab:gray"}


def drift(result: Bunch, *, top: int | None = 30, ax: Axes | None = None) -> Axes:
    """Draw each column's shift as a bar, the drifted columns at the top and in red.

    Parameters
    ----------
    result : Bunch
        From `rforest.inspection.drift`.
    top : int or None
        How many bars to draw at most.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    if not (isinstance(result, dict) and "drifted" in result):
        raise TypeError(
            f"drift draws the result of inspection.drift, not a {type(result).__name__}."
        )
    check_top(top)
    names, shifts = result["feature_names"], result["shift"]
    is_steady = np.array([name not in result["changes"] for name in names], bool)
    order = np.lexsort([-shifts, is_steady])[:top][::-1]
    ax = ax or new_axes(height=1.6 + 0.28 * len(order))
    for steady, (verdict, colour) in enumerate(_VERDICTS.items()):
        if len(places := np.flatnonzero(is_steady[order] == steady)):
            ax.barh(places, shifts[order[places]], color=colour, label=verdict)
    ax.set_yticks(range(len(order)), [shortened(names[at]) for at in order], **LITERAL)
    ax.set_xlim(0, max(0.1, 1.05 * shifts.max(initial=0)))  # small shifts are to look small
    shown = f" (top {len(order)} of {len(names)})" if len(order) < len(names) else ""
    ax.set_xlabel(f"Largest change in a share of the rows{shown}")
    ax.legend(loc="lower right")
    return ax
