"""A selector's verdict on each column, beside what shuffled columns reach."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator
from sklearn.utils.validation import check_is_fitted

from ..feature_selection import BorutaSelector
from ._bars import Bars

_VERDICTS = {"Kept": "tab:blue", "Tentative": "tab:orange", "Dropped": "tab:gray"}
_LINEAR_UP_TO = 5  # about what the best shadow reaches; strong columns are far beyond


def selection(selector: BorutaSelector, *, top: int | None = 30, ax: Axes | None = None) -> Axes:
    """Draw each column's score as a bar, the highest at the top, in the colour of its verdict.

    A band shows the range of each round's best shadow score. Beyond 5, the axis is logarithmic.

    Parameters
    ----------
    selector : fitted BorutaSelector
    top : int or None
        How many bars to draw at most.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(selector, BorutaSelector):
        raise TypeError(f"selection draws a BorutaSelector, not a {type(selector).__name__}.")
    check_is_fitted(selector)
    scores, best_shadows = selector.scores_, selector.shadow_scores_.max(axis=1)
    names = getattr(selector, "feature_names_in_", [f"x{index}" for index in range(len(scores))])
    bars = Bars(names, np.argsort(-scores, kind="stable"), top, ax)
    ax = bars.ax
    ax.axvspan(best_shadows.min(), best_shadows.max(), color="0.88", label="Best shadows")
    bars.draw_by_verdict(scores, selector.ranking_.clip(max=len(_VERDICTS)) - 1, _VERDICTS)
    ax.set_xscale("symlog", linthresh=_LINEAR_UP_TO)
    ax.xaxis.set_major_locator(FixedLocator([-5, -2, 0, 2, 5, 10, 20, 50, 100, 200, 500]))
    ax.xaxis.set_major_formatter("{x:g}")
    label = f"Standard deviations above the column's shadow{bars.note}"
    ax.set_xlabel(f"{label}\n(log scale beyond {_LINEAR_UP_TO})")
    return ax
