"""One row's SHAP values, as steps from the base value to its prediction."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse
from matplotlib.axes import Axes
from sklearn.utils import check_scalar

from .._forest.types import Array
from ._axes import LITERAL, check_top, new_axes, short_labels, shortened, width_for
from ._importances import by_column, without_mirror_images

_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 1, "zorder": 0}


def waterfall(
    result: Mapping[str, Any],
    row: int = 0,
    *,
    output: int | None = None,
    top: int | None = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw the reasons for one row's prediction, the largest at the top.

    The bars lead from the base value, at the bottom, to the model's output. Red ones raise it.
    That output is what `shap_values` explained: for a boosted classifier, by default its log odds.

    Parameters
    ----------
    result : Bunch
        From `rforest.inspection.shap_values`. Interactions are added up by column.
    row : int
        The row's position in the result.
    output : int, optional
        The position of the class or output to draw. Of two classes it is the second by default.
    top : int or None
        How many columns get a bar of their own. The others share one.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    if not (isinstance(result, Mapping) and "base_values" in result):
        raise TypeError(
            f"waterfall draws the result of shap_values, not a {type(result).__name__}."
        )
    n_rows = len(result["base_values"])
    check_scalar(row, "row", Integral, min_val=-n_rows, max_val=n_rows - 1)
    check_top(top)
    base, values = _of_row(result, row, output)
    order = np.argsort(-np.abs(values), kind="stable")
    shown, others = order[:top][::-1], order[len(order[:top]) :]
    cells = result["data"][[row]]
    cells = (cells.toarray() if scipy.sparse.issparse(cells) else cells)[0]
    names = short_labels(result["feature_names"][at] for at in shown)
    labels = [f"{name} = {_cell(cells[at])}" for name, at in zip(names, shown, strict=True)]
    steps = values[shown]
    if len(others):
        labels.insert(0, f"{len(others):,} other column{'s' * (len(others) > 1)}")
        steps = np.r_[values[others].sum(), steps]
    ax = ax or new_axes(1.6 + 0.32 * len(steps), max(7.2, width_for(labels)))
    return _draw_steps(base, steps, labels, ax)


def _of_row(result: Mapping[str, Any], row: int, output: int | None) -> tuple[float, Array]:
    values, bases = by_column(result)[[row]], np.atleast_1d(result["base_values"][row])
    if output is None:
        output, *more = without_mirror_images(values, bases)
        if more or len(bases) > 2:
            raise ValueError(
                f"Pass output= with the position of one of {len(bases)} classes or outputs."
            )
    check_scalar(output, "output", Integral, min_val=0, max_val=len(bases) - 1)
    return bases[output], values[0, :, output]


def _draw_steps(base: float, steps: Array, labels: list[str], ax: Axes) -> Axes:
    ends, places = base + steps.cumsum(), np.arange(len(steps))
    colours = np.where(steps > 0, "tab:red", "tab:blue")
    ax.use_sticky_edges = False
    bars = ax.barh(places, steps, height=0.7, left=ends - steps, color=colours)
    size = np.abs(steps).max() or 1
    decimals = max(2 - int(np.floor(np.log10(size))), 0)  # three digits of the largest step
    ax.bar_label(bars, [f"{step:+,.{decimals}f}" for step in steps], padding=3, fontsize="small")
    ax.vlines(
        np.r_[base, ends], np.r_[-1, places] + 0.35, np.r_[places, len(steps)] - 0.35, **_GUIDE
    )
    ax.text(base, -0.7, f"Base value {base:,.{decimals}f}", ha="center", va="top")
    ax.text(ends[-1], len(steps) - 0.3, f"Model output {ends[-1]:,.{decimals}f}", ha="center")
    ax.set_yticks(places, labels, **LITERAL)
    ax.set_ylim(-1.6, len(steps) + 0.6)
    ax.margins(x=0.22)
    return ax


def _cell(value: Any) -> str:
    if not isinstance(value, Real):
        return shortened(value)
    return "missing" if np.isnan(number := float(value)) else f"{number:.7g}"
