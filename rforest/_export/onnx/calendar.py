"""The calendar parts of dates, from their seconds since 1970."""

import numpy as np

from ..._forest.types import Array
from ..._input import times
from ..._input.kinds import Dates
from ..._input.schema import Schema
from ..limits import ExportError
from .graph import Graph


def calendar_parts(graph: Graph, seconds: dict[int, str], schema: Schema) -> str:
    """Return the features that follow the columns, given the dates in float64, by column."""
    columns, kinds = zip(*schema.dates_with_parts, strict=True)
    dates = graph.join([seconds[column] for column in columns], axis=1)
    is_missing = graph.add("IsNaN", dates)
    known = graph.add("Where", is_missing, np.array(0.0), dates)
    whole = graph.cast(graph.add("Floor", known), np.int64)
    clocks = list(map(_clock_changes, kinds, map(schema.column_title, columns)))
    local = graph.add("Add", whole, _offsets(graph, whole, clocks))

    names = list(dict.fromkeys(name for kind in kinds for name in kind.parts))
    found = _parts(graph, local, names)
    with_gaps = [
        graph.add("Where", is_missing, np.array(np.nan, "f4"), graph.cast(part, np.float32))
        for part in found
    ]
    places = [
        names.index(name) * len(kinds) + at for at, kind in enumerate(kinds) for name in kind.parts
    ]
    return graph.take(graph.join(with_gaps, axis=1), places, axis=1)


def _clock_changes(kind: Dates, name: str) -> tuple[Array, Array]:
    if len(kind.offsets) > 1:
        raise ExportError(
            f"The dates in {name} have several offsets from UTC, and the "
            "model reads each by its own clock, which seconds since 1970 do not tell. Convert them "
            "to one named time zone before fitting."
        )
    if kind.zone is None or kind.offsets:
        return np.zeros(1, np.int64), np.array(kind.offsets or [0], np.int64)
    return times.clock_changes(kind.zone)


def _offsets(graph: Graph, seconds: str, clocks: list[tuple[Array, Array]]) -> str | Array:
    """Return how far each date's clock is ahead of UTC, as `times.offsets_at` does."""
    starts, offsets = zip(*clocks, strict=True)
    if all(len(own) == 1 for own in offsets):
        return np.concatenate(offsets)

    def earlier(one: str, other: str | Array) -> str:
        return graph.add("Where", graph.add("Less", one, other), one, other)

    settled, cycle = (
        np.array(times.ZONES_SETTLED, np.int64),
        np.array(times.CALENDAR_CYCLE, np.int64),
    )
    seconds = earlier(seconds, np.array(times.LAST_SECOND, np.int64))
    into_cycle = graph.add("Mod", graph.add("Sub", seconds, settled), cycle)
    seconds = earlier(seconds, graph.add("Add", into_cycle, settled))
    [found] = graph.steps(seconds, starts, offsets)
    return found


def _parts(graph: Graph, local: str, names: list[str]) -> list[str]:
    def apply(operator: str, value: str, number: int) -> str:
        return graph.add(operator, value, np.array(number, np.int64))

    # ONNX divides towards zero, so the dates first move to the cycle that starts in 1970.
    local = apply("Mod", local, times.CALENDAR_CYCLE)
    days, found = apply("Div", local, times.DAY), {}
    if "hour" in names:
        found["hour"] = apply("Mod", apply("Div", local, times.HOUR), 24)
    if "weekday" in names:
        found["weekday"] = apply("Mod", apply("Add", days, times.FIRST_WEEKDAY), 7)
    if {"day of month", "day of year"} & set(names):
        in_year = graph.cast(graph.add("Gather", times.months_and_days(), days), np.int64)
        found |= {"day of year": in_year, "day of month": apply("Mod", in_year, 100)}
    return [found[name] for name in names]
