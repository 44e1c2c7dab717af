"""Dates, times of day and durations as seconds, and the calendar parts of dates.

Dates and times count to the microsecond: float64 holds little more.
"""

import calendar
import datetime as dt
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from .._forest.types import Array

HOUR, DAY = 3600, 86400
_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_DAYS_IN_400_YEARS = 146097  # after which the calendar repeats
CALENDAR_CYCLE, FIRST_WEEKDAY = _DAYS_IN_400_YEARS * DAY, _EPOCH.weekday()
# No zone changes its clocks before 1800, and from 2100 on each follows one rule for every year.
_ZONES_BEGIN, ZONES_SETTLED = -62091 * DAY, 47482 * DAY
_SHORTEST_OFFSET = 3 * DAY  # every offset in the IANA database lasts longer
# Zones are looked up only for days that `datetime` can show in any of them.
_FIRST_SECOND, LAST_SECOND = -719160 * DAY, 2932894 * DAY

_Whole = TypeVar("_Whole", int, Array)


def seconds_of_dates(dates: Array) -> Array:
    return seconds_of_durations(dates.astype("M8[us]") - np.datetime64(0, "us"))


def seconds_of_durations(durations: Array) -> Array:
    return durations / np.timedelta64(1, "s")


def seconds_of_date(date: dt.date) -> float:
    """Return the seconds since 1970: in UTC if the date has a zone, and else by its own clock."""
    if not isinstance(date, dt.datetime):
        return float((date.toordinal() - _EPOCH.toordinal()) * DAY)
    if not dt.MINYEAR <= date.year <= dt.MAXYEAR:  # only pandas has such years
        return float(seconds_of_dates(np.asarray(date.to_numpy())))  # type: ignore[attr-defined]
    # pandas' own subtraction is several times slower.
    return dt.datetime.__sub__(date, _UTC_EPOCH if date.tzinfo else _EPOCH).total_seconds()


def day_of_midnight(date: dt.date) -> dt.date | None:
    """Return the day that a date begins by its own clock, or None if it has another time."""
    if not isinstance(date, dt.datetime):
        return date
    is_midnight = dt.MINYEAR <= date.year <= dt.MAXYEAR and date.time() == dt.time()
    return date.date() if is_midnight else None


def seconds_of_midnight(day: dt.date, zone: str | None) -> float:
    return seconds_of_date(dt.datetime.combine(day, dt.time(), zone_named(zone) if zone else None))


def seconds_of_time(time: dt.time) -> float:
    return time.hour * HOUR + time.minute * 60 + time.second + time.microsecond / 1e6


def date_at(seconds: float, zone: str | None) -> dt.datetime:
    since = dt.timedelta(seconds=min(max(seconds, _FIRST_SECOND), LAST_SECOND))
    return _EPOCH + since if zone is None else (_UTC_EPOCH + since).astimezone(zone_named(zone))


def zone_name(date: Any) -> str | None:
    """Return the IANA name of a date's zone, or else its offset, such as "+0100"."""
    if getattr(date, "tzinfo", None) is None:
        return None
    name = getattr(date.tzinfo, "key", None) or getattr(date.tzinfo, "zone", None)  # or pytz's
    _, found, in_path = getattr(date.tzinfo, "_filename", "").rpartition("zoneinfo/")  # dateutil's
    return name or (in_path if found else dt.datetime.strftime(date, "%z"))


@cache
def zone_named(name: str) -> dt.tzinfo:
    offset = dt.time.fromisoformat(f"00:00{name}").tzinfo if name[0] in "+-" else None
    return offset or ZoneInfo(name)


def offset_at(seconds: float, zone: str | None) -> int:
    """Return the seconds by which the clocks of a zone are then ahead of UTC."""
    return 0 if zone is None else offset_of(date_at(seconds, zone))


def offsets_at(seconds: Array, zone: str | None) -> Array:
    """The same for an array without NaN. A zone is asked once a day, unless its clocks change."""
    if zone is None:
        return np.zeros(len(seconds), np.int64)
    days, day_of_row = np.unique(seconds // DAY, return_inverse=True)
    at_start, at_end = (
        np.array([offset_at(second, zone) for second in ends.tolist()], np.int64)
        for ends in (days * DAY, days * DAY + DAY - 1)
    )
    offsets, changing = at_start[day_of_row], (at_start != at_end)[day_of_row]
    offsets[changing] = [offset_at(second, zone) for second in seconds[changing].tolist()]
    return offsets


@cache
def clock_changes(zone: str) -> tuple[Array, Array]:
    """Return the seconds at which each of a zone's offsets starts, and the offsets.

    The first holds for all earlier times. Those from `ZONES_SETTLED` on repeat with the calendar.
    """
    starts, offsets = [_ZONES_BEGIN], [offset_at(_ZONES_BEGIN, zone)]
    last = ZONES_SETTLED + CALENDAR_CYCLE
    for end in range(_ZONES_BEGIN, last + _SHORTEST_OFFSET, _SHORTEST_OFFSET):
        while offset_at(end, zone) != offsets[-1]:
            span = range(max(end - _SHORTEST_OFFSET, starts[-1]), end + 1)
            change = bisect_left(span, True, key=lambda at: offset_at(at, zone) != offsets[-1])
            starts.append(span[change])
            offsets.append(offset_at(span[change], zone))
    return np.array(starts, np.int64), np.array(offsets, np.int64)


def offset_of(date: Any) -> int:
    offset = getattr(date, "tzinfo", None) and date.utcoffset()
    return int(offset.total_seconds()) if offset else 0


@cache
def months_and_days() -> Array:
    """Return 100 * month + day for each day from 1970 on. Leap years do not shift this number."""
    days = np.arange(_DAYS_IN_400_YEARS).astype("M8[D]")
    months = days.astype("M8[M]")
    return (100 * (months.astype(int) % 12 + 1) + (days - months).astype(int) + 1).astype(np.int16)


def _hour(local: _Whole) -> _Whole:
    return local // HOUR % 24


def _weekday(local: _Whole) -> _Whole:
    return (local // DAY + FIRST_WEEKDAY) % 7


def _day_of_month(local: _Whole) -> _Whole:
    return _day_of_year(local) % 100


def _day_of_year(local: _Whole) -> _Whole:
    return months_and_days()[local // DAY % _DAYS_IN_400_YEARS]


def _describe_day_of_year(number: int) -> str:
    month, day = divmod(number, 100)
    if day == 0:
        month, day = month - 1, 31
    return f"{calendar.month_abbr[month]} {min(day, calendar.monthrange(2000, month)[1])}"


class CalendarPart(NamedTuple):
    period: int  # the days after which its values repeat
    of: Callable[[_Whole], _Whole]  # from local seconds
    describe: Callable[[int], str]


CALENDAR_PARTS = {
    "hour": CalendarPart(1, _hour, "{:02}:59".format),
    "weekday": CalendarPart(7, _weekday, calendar.day_abbr.__getitem__),
    "day of month": CalendarPart(31, _day_of_month, str),
    "day of year": CalendarPart(366, _day_of_year, _describe_day_of_year),
}
