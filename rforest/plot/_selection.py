"""A selector's verdict on each column, beside what shuffled columns reach."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator
from sklearn.utils.validation import check_is_fitted

from ..feature_selection import BorutaSelector
from ._axes import LITERAL, check_top, new_axes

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
    check_top(top)
    scores = selector.scores_
    names = getattr(selector, "feature_names_in_", [f"x{index}" for index in range(len(scores))])
    order = np.argsort(-scores, kind="stable")[:top][::-1]
    ax = ax or new_axes(height=1.6 + 0.28 * len(order))

    best_shadows = selector.shadow_scores_.max(axis=1)
    ax.axvspan(best_shadows.min(), best_shadows.max(), color="0.88", label="Best shadows")
    verdicts = selector.ranking_[order].clip(max=len(_VERDICTS))
    for rank, (verdict, colour) in enumerate(_VERDICTS.items(), 1):
        if len(places := np.flatnonzero(verdicts == rank)):
            ax.barh(places, scores[order[places]], color=colour, label=verdict)
    ax.set_yticks(range(len(order)), [names[index] for index in order], **LITERAL)
    ax.set_xscale("symlog", linthresh=_LINEAR_UP_TO)
    ax.xaxis.set_major_locator(FixedLocator([-5, -2, 0, 2, 5, 10, 20, 50, 100, 200, 500]))
    ax.xaxis.set_major_formatter("{x:g}")
    shown = f" (top {len(order)} of {len(scores)})" if len(order) < len(scores) else ""
    ax.set_xlabel(
        f"Standard deviations above the column's shadow{shown}\n(log scale beyond {_LINEAR_UP_TO})"
    )
    ax.legend(loc="lower right")
    return ax
