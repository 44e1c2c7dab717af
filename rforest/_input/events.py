"""Check what a survival forest is given: events, their times, and weights."""

import numpy as np
from numpy.typing import ArrayLike

from .._forest.types import Array
from . import containers
from .cells import with_nan_for_missing

_FORMS = "a structured array or a frame, with an event indicator and then a time for each row"


def check_weights(weights: Array | None) -> Array | None:
    if weights is not None and weights.min() < 0:
        raise ValueError("A survival forest takes no negative weights: they give no hazards.")
    return weights


def read_events(columns: list[Array]) -> tuple[Array, Array]:
    """Return whether each row had its event, and the time of that or of its censoring."""
    if len(columns) == 1 and columns[0].dtype.names:
        columns = [columns[0][name] for name in columns[0].dtype.names]
    if len(columns) != 2:
        raise ValueError(f"y must be {_FORMS}; it has {len(columns)} column(s).")
    if columns[1].dtype.kind == "b" and columns[0].dtype.kind != "b":
        columns = columns[::-1]
    events, times = _numbers(columns[0], "event indicator"), _numbers(columns[1], "time")
    if (is_wrong := (events != 0) & (events != 1)).any():
        row = is_wrong.argmax()
        raise ValueError(
            f"y must be {_FORMS}, but the indicator in row {row} is {events[row]:g}. It must be "
            "True or 1 for an event, and False or 0 for a censored time."
        )
    if (is_wrong := (times < 0) | np.isinf(times)).any():
        row = is_wrong.argmax()
        raise ValueError(
            f"The time in row {row} of y is {times[row]:g}; times must be finite and not negative."
        )
    return events == 1, times


def read_times(times: ArrayLike) -> Array:
    """Return the times at which curves are asked for."""
    values = np.atleast_1d(containers.as_array(times))
    if values.ndim != 1 or values.dtype.kind not in "fiu" or np.isnan(values).any():
        raise ValueError(f"times must be a number or a list of numbers, without NaN: {times!r}.")
    return values.astype(np.float64)


def _numbers(column: Array, what: str) -> Array:
    column = with_nan_for_missing(column)
    if column.dtype.kind not in "bfiu":
        raise ValueError(
            f"y must be {_FORMS}, but its {what} has type {column.dtype}. Convert it: "
            "a status to True or False, and a duration to a number of days, for example."
        )
    numbers = column.astype(np.float64)
    if (is_nan := np.isnan(numbers)).any():
        raise ValueError(f"The {what} in row {is_nan.argmax()} of y is missing; drop such rows.")
    return numbers
