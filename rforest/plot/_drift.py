"""How far each column has moved since training."""

from matplotlib.axes import Axes
from sklearn.utils import Bunch

from ..inspection._drift import drifted_first
from ._bars import Bars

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
    order, is_steady = drifted_first(result)
    bars, shifts = Bars(result["feature_names"], order, top, ax), result["shift"]
    bars.draw_by_verdict(shifts, is_steady, _VERDICTS)
    bars.ax.set_xlim(0, max(0.1, 1.05 * shifts.max(initial=0)))  # small shifts are to look small
    bars.ax.set_xlabel(f"Largest change in a share of the rows{bars.note}")
    return bars.ax
