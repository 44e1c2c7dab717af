"""Partial dependence: curves over numbers and dates, dots for levels, and maps of two columns."""

import datetime as dt
import itertools
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from sklearn.utils import Bunch

from .._forest.types import Array
from ._axes import (
    LITERAL,
    MOST_MARKED_POINTS,
    add_legend,
    legend_label,
    new_axes,
    short_labels,
    width_for,
)

_MOST_ROWS = 100  # whose own curves are drawn
_IF_MISSING: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


class _Scale(NamedTuple):
    """A column's grid, as Matplotlib can place it."""

    places: Array
    label: str
    levels: list[str] | None = None
    is_sequence: bool = True  # whether a line joins its places


def partial_dependence(result: Bunch, *, output: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the result of `rforest.inspection.partial_dependence`, for one column or two.

    Numbers and dates get curves, levels get dots, and two columns get a map. A dashed line shows
    the average when the column is missing. Of individual curves, at most 100 are drawn.

    Parameters
    ----------
    result : Bunch
    output : int, optional
        The position in `result.output_names` of the class or output to draw. By default all are
        drawn; a map can show only one.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    names = result["output_names"]
    if output is not None and output not in range(len(names)):
        raise ValueError(f"output must be a position in {names}, not {output!r}.")
    outputs = list(range(len(names))) if output is None else [output]
    columns = (result[key] for key in ("grid_values", "feature_names", "is_categorical"))
    scales = list(map(_scale_of, *columns, result.get("by", itertools.repeat(None))))
    if len(scales) == 1:
        return _draw_lines(result, scales[0], outputs, ax)
    if len(scales) > 2 or "average" not in result:
        raise ValueError("Only one column can be drawn, or the average over two.")
    if len(outputs) > 1:
        raise ValueError(f"A map shows one output; pass output= with a position in {names}.")
    average, label = result["average"][outputs[0]], _quantity(result, outputs)
    return _draw_map(average, label, scales, ax or new_axes(4.8))


def _draw_lines(result: Bunch, scale: _Scale, outputs: list[int], ax: Axes | None) -> Axes:
    if scale.is_sequence:
        ax = ax or new_axes()
    else:  # levels run down the side, where long names have room
        ax = ax or new_axes(1.4 + 0.25 * len(scale.places), width_for(scale.levels or ()))
        ax.set_ylim(len(scale.places) - 0.5, -0.5)
        ax.grid(axis="y", alpha=0.3)
    for output in outputs:
        _draw_output(result, scale, output, ax)
    along, across = (ax.xaxis, ax.yaxis) if scale.is_sequence else (ax.yaxis, ax.xaxis)
    _set_scale(along, scale)
    across.set_label_text(_quantity(result, outputs), **LITERAL)
    if result["missing"] is not None:
        ax.add_line(Line2D([], [], color="gray", label="if missing", **_IF_MISSING))
    if len(outputs) > 1 or result["missing"] is not None:
        add_legend(ax)
    return ax


def _draw_output(result: Bunch, scale: _Scale, output: int, ax: Axes) -> None:
    def draw(values: Array, style: str, **properties: Any) -> list[Line2D]:
        x, y = (scale.places, values) if scale.is_sequence else (values, scale.places)
        return ax.plot(x, y, style, **properties)

    line_style = "o-" if len(scale.places) <= MOST_MARKED_POINTS else "-"
    average = (
        result["average"][output] if "average" in result else np.full(len(scale.places), np.nan)
    )
    name = legend_label(result["output_names"][output])
    [line] = draw(average, line_style if scale.is_sequence else "o", label=name, zorder=3)
    color = line.get_color()
    if "individual" in result:
        rows = result["individual"][output]
        draw(rows[:: (len(rows) - 1) // _MOST_ROWS + 1].T, "-", color=color, alpha=0.2, lw=0.6)
    if result["missing"] is not None:
        draw_across = ax.axhline if scale.is_sequence else ax.axvline
        draw_across(result["missing"][output], color=color, **_IF_MISSING)


def _draw_map(average: Array, label: str, scales: list[_Scale], ax: Axes) -> Axes:
    if scales[1].is_sequence and not scales[0].is_sequence:
        average, scales = average.T, scales[::-1]
    mesh = ax.pcolormesh(scales[0].places, scales[1].places, average.T, shading="nearest")
    ax.figure.colorbar(mesh, ax=ax).set_label(label, **LITERAL)
    _set_scale(ax.xaxis, scales[0])
    _set_scale(ax.yaxis, scales[1])
    if not scales[0].is_sequence:
        ax.tick_params(axis="x", labelrotation=90)
    return ax


def _quantity(result: Bunch, outputs: list[int]) -> str:
    response, name = result["response"], result["output_names"][outputs[0]]
    is_named = len(outputs) == 1 and name != response
    return f"Mean {response} of {name}" if is_named else f"Mean {response}"


def _scale_of(values: Array, name: str, is_categorical: bool, by: str | None) -> _Scale:
    name = f"{name} ({by})" if by else name
    if is_categorical:
        return _Scale(np.arange(len(values)), name, short_labels(values), bool(by))
    if isinstance(values[0], dt.time):
        seconds = [(time.hour * 60 + time.minute) * 60 + time.second for time in values]
        return _Scale(np.array(seconds) / _SECONDS["hours"], f"{name} (hour of the day)")
    if isinstance(values[0], dt.datetime):  # with a zone, by whose clocks it is shown
        return _Scale(np.array([date.replace(tzinfo=None) for date in values], "M8[us]"), name)
    if values.dtype.kind == "m":
        lengths = values / np.timedelta64(1, "s")
        fitting = (unit for unit, size in _SECONDS.items() if np.abs(lengths).max() >= 2 * size)
        unit = next(fitting, "seconds")
        return _Scale(lengths / _SECONDS[unit], f"{name} ({unit})")
    return _Scale(values, name)


def _set_scale(axis: Axis, scale: _Scale) -> None:
    axis.set_label_text(scale.label, **LITERAL)
    if scale.levels is not None:
        axis.set_ticks(scale.places, scale.levels, **LITERAL)
    elif scale.places.dtype.kind == "M":
        axis.set_major_locator(locator := AutoDateLocator())
        axis.set_major_formatter(ConciseDateFormatter(locator))
