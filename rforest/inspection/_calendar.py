"""Take a curve over dates apart, into its trend and the rhythms of the calendar."""

import calendar
from typing import NamedTuple

import numpy as np

from .._forest.types import Array
from .._input.kinds import Dates
from .._input.times import CALENDAR_PARTS, DAY, offsets_at

_PARTS = {
    "hour": "hour",
    "weekday": "weekday",
    "day of month": "day of month",
    "season": "day of year",
}
VIEWS = (*_PARTS, "trend")
NAMED_VIEWS = {"weekday": list(calendar.day_abbr), "season": list(calendar.month_abbr)}
_YEAR = 365.25 * DAY
_PERIODS_TO_TELL = 1.5  # over less time, a rhythm cannot be told from the trend
_DATES_PER_TERM = 3  # with fewer in all, the effects grow wild to follow the curve
_DAYS_FOR_WEEKS = 56  # over less time, a trend has a point for each day
_MONTHS_FOR_QUARTERS = 96  # over more time, a month has too few of the 1,000 dates


class View(NamedTuple):
    values: Array
    weights: Array  # as (values, dates), which turn a curve over the dates into one over the values


def view_of_dates(kind: Dates, seconds: Array, by: str) -> View:
    """Average the dates that share a weekday, say, once the trend and the other rhythms are out.

    Those are fitted to the curve together, by least squares, as effects that add up.
    """
    local = np.floor(seconds).astype(np.int64) + offsets_at(seconds, kind.zone)
    levels = {name: CALENDAR_PARTS[part].of(local) for name, part in _PARTS.items()}
    levels["season"] = levels["season"] // 100
    days = np.ptp(local) / DAY
    told = [
        name
        for name, part in _PARTS.items()
        if days >= _PERIODS_TO_TELL * CALENDAR_PARTS[part].period
    ]
    if by == "trend":
        levels["trend"] = _stretches(local, by_month="season" in told)
    values, members = _indicators(levels[by])
    if len(values) == 1 and by != "trend":
        raise ValueError(f"by={by!r} has nothing to compare: the dates all have the same {by}.")
    means = (members / members.sum(axis=0)).T
    terms = {by: members} | {"trend": _lines_by_year(local)}
    terms |= {name: _indicators(levels[name])[1] for name in told if name != by}
    kept = {by}
    if by not in (*told, "trend"):  # it keeps the trend, and so a month's own slope
        kept.add("trend")
        terms = {name: own for name, own in terms.items() if name != "day of month" or name == by}
    means_of_others = _means_of_others(means, _affordable(terms), kept)
    if by == "trend":
        values = kind.decode(np.rint(means @ seconds))
    elif by in NAMED_VIEWS:
        values = np.array(NAMED_VIEWS[by], object)[values]
    return View(values, means - means_of_others)


def _indicators(levels: Array) -> tuple[Array, Array]:
    values = np.unique(levels)
    return values, 1.0 * (levels[:, None] == values)


def _stretches(local: Array, by_month: bool) -> Array:
    """Number the quarters, months, weeks or days of a trend."""
    if by_month:
        months = local.astype("M8[s]").astype("M8[M]").astype(np.int64)
        return months // 3 if np.ptp(months) >= _MONTHS_FOR_QUARTERS else months
    days = local // DAY
    return days - CALENDAR_PARTS["weekday"].of(local) if np.ptp(days) >= _DAYS_FOR_WEEKS else days


def _lines_by_year(local: Array) -> Array:
    """Return the terms of a line that bends once a year at most, and so holds no season."""
    knots = np.linspace(local.min(), local.max(), max(int(np.ptp(local) / _YEAR), 1) + 1)
    return np.column_stack([np.interp(local, knots, peak) for peak in np.eye(len(knots))])


def _affordable(terms: dict[str, Array]) -> dict[str, Array]:
    """Keep the first effect, and in turn each other for which there are enough dates."""
    kept: dict[str, Array] = {}
    for name, own in terms.items():
        n_terms = sum(other.shape[1] for other in (own, *kept.values()))
        if not kept or _DATES_PER_TERM * n_terms <= len(own):
            kept[name] = own
    return kept


def _means_of_others(means: Array, terms: dict[str, Array], kept: set[str]) -> Array:
    """Return the weights that give each group's mean of all fitted effects but the `kept` ones."""
    design = np.hstack(list(terms.values()))
    design -= design.mean(axis=0)
    is_other = np.concatenate(
        [np.full(own.shape[1], name not in kept) for name, own in terms.items()]
    )
    return (means @ design * is_other) @ np.linalg.pinv(design, 1e-10)
