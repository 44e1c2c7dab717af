"""What is known of one training column, and the rules that decide its kind."""

import datetime as dt
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from numbers import Number
from typing import NamedTuple, TypeAlias

import numpy as np

from .._forest.types import Array
from . import text, times
from .cells import Cells, factorize, object_array
from .kinds import KINDS, NUMBERS, Categories, Dates, Durations, Kind, MisfitError, Ordered, Times
from .levels import as_level, is_pandas

# Words among numbers are taken for markers or slips if they fill at most this share of the rows,
_SHARE_OF_SLIPS = 0.01
# or if there are at most so many of them,
_MOST_MARKERS = 5
# unless the column is a short list of whole codes in which they are common: 1, 2, 3, "4+".
_MOST_CODES, _COMMON_SHARE = 9, 0.1


class Ambiguity(NamedTuple):
    cell: Hashable
    row: int
    remedy: str


@dataclass(frozen=True)
class Measured:
    """A column of numbers, dates, times or durations."""

    name: str  # of its kind
    # Dates only.
    zone: str | None = None
    first: float = math.inf
    last: float = -math.inf
    has_clock: bool = False

    @classmethod
    def of_dates(cls, seconds: Array, zone: str | None) -> "Measured":
        has_clock = bool((times.local_seconds(seconds, zone) % times.DAY).any())
        return cls("date", zone, float(seconds.min()), float(seconds.max()), has_clock)

    def kind(self) -> Kind:
        if self.name != "date":
            return KINDS[self.name]()
        # Until a part has repeated, it says nothing that the date does not, and misleads later.
        parts = tuple(
            name
            for name, part in times.CALENDAR_PARTS.items()
            if self.last - self.first >= part.period and (self.has_clock or name != "hour")
        )
        return Dates(self.zone, self.has_clock, parts)


_EMPTY = Measured("empty")


@dataclass(frozen=True, eq=False)
class Tally:
    """A column's distinct values that are not missing."""

    levels: list[Hashable]
    counts: Array
    first_rows: Array
    is_category: bool
    order: list[Hashable] | None
    zones: frozenset[str]

    @classmethod
    def of(cls, cells: Cells) -> "Tally":
        cells = cells.distinct
        values, shifted = cells.values.tolist(), cells.spread(np.arange(len(cells.values)) + 1, 0)
        counts = np.bincount(shifted, minlength=len(values) + 1)
        first_rows = np.full(len(counts), len(shifted))
        np.minimum.at(first_rows, shifted, np.arange(len(shifted)))
        levels = [as_level(value, cells.zone) for value in values]
        kept = np.flatnonzero([level is not None for level in levels])
        has_dates = any(issubclass(type_, dt.datetime) for type_ in set(map(type, values)))
        dates = [value for value in values if isinstance(value, dt.datetime)] if has_dates else []
        return cls(
            [level for level in levels if level is not None],
            counts[kept + 1],
            first_rows[kept + 1],
            cells.is_category,
            None if cells.order is None else list(map(as_level, cells.order)),
            frozenset(filter(None, map(times.zone_name, dates))),
        )

    def kind(self) -> Kind | Ambiguity:
        if (measured := self.measured()) is not None:
            return measured.kind()
        if self.order is not None:
            return Ordered.of(self.order)
        return (None if self.is_category else self._ambiguity()) or Categories.of(self.levels)

    def measured(self) -> Measured | None:
        """Return what the values measure, if all are of one kind, in the column's order if any."""
        levels = self.levels if self.order is None else self.order
        if not levels:
            return _EMPTY
        for kind in (NUMBERS, Durations(), Times(), Dates(), Dates("UTC")):
            try:
                numbers = np.fromiter(map(kind.read, levels), np.float64, len(levels))
            except MisfitError:
                continue
            if self.order is not None and not (np.diff(numbers) > 0).all():
                return None
            if not isinstance(kind, Dates):
                return Measured("boolean" if set(map(type, levels)) == {bool} else kind.name)
            # "2010-11" may as well be a season.
            if all(not isinstance(one, str) or text.parse_date(one.strip()) for one in levels):
                return Measured.of_dates(numbers, kind.zone and self._zone())
        return None

    def _zone(self) -> str:
        texts = (text.parse_date(one.strip()) for one in self.levels if isinstance(one, str))
        zones = self.zones | {times.zone_name(date) or "UTC" for date in texts if date}
        return min(zones) if len(zones) == 1 else "UTC"

    def _ambiguity(self) -> Ambiguity | None:
        for what, is_valid, is_formatted, remedy in _LOOK_ALIKES:
            is_word = self._find_words(is_valid, is_formatted)
            if is_word is None or is_word.all():
                continue
            if not is_word.any():
                is_odd = np.array([not is_valid(level) for level in self.levels])
                return Ambiguity(*self._first(is_odd if is_odd.any() else ~is_word), remedy)
            if self._are_markers(is_word):
                cell, row = self._first(is_word)
                remedy = f"If {cell!r} marks a missing value among {what}, read the file with "
                return Ambiguity(cell, row, f"{remedy}na_values={cell!r}")
        return None

    def _find_words(
        self, is_valid: Callable[[Hashable], bool], is_formatted: Callable[[str], bool]
    ) -> Array | None:
        """Flag the levels that pass neither test, but give up once they cannot be markers."""
        is_word = np.zeros(len(self.levels), bool)
        words_left, rows_left = _MOST_MARKERS, _SHARE_OF_SLIPS * self.counts.sum()
        for position, level in enumerate(self.levels):
            if not (is_valid(level) or _is(is_formatted, level)):
                is_word[position] = True
                words_left, rows_left = words_left - 1, rows_left - self.counts[position]
                if words_left < 0 and rows_left < 0 and not _is(text.is_marker, level):
                    return None
        return is_word

    def _are_markers(self, is_word: Array) -> bool:
        words = [level for level, flag in zip(self.levels, is_word, strict=True) if flag]
        others = [level for level, flag in zip(self.levels, is_word, strict=True) if not flag]
        share = self.counts[is_word].sum() / self.counts.sum()
        if share <= _SHARE_OF_SLIPS or all(_is(text.is_marker, word) for word in words):
            return True
        are_codes = len(others) <= _MOST_CODES and all(str(one).strip().isdigit() for one in others)
        are_few = len(words) <= _MOST_MARKERS and len(words) < len(others)
        return are_few and not (are_codes and share > _COMMON_SHARE)

    def _first(self, is_chosen: Array) -> tuple[Hashable, int]:
        position = np.flatnonzero(is_chosen)[self.first_rows[is_chosen].argmin()]
        return self.levels[position], int(self.first_rows[position])


def _is(test: Callable[[str], object], level: Hashable) -> bool:
    found = test(level.strip()) if isinstance(level, str) else None
    return found is not None and found is not False  # a duration of 0.0 counts


def _is_number(level: Hashable) -> bool:
    if isinstance(level, str):
        return text.parse_number(level) is not None
    return isinstance(level, Number)


def _is_date(level: Hashable) -> bool:
    return isinstance(level, dt.date) or _is(text.parse_date, level) or is_pandas(level, "Period")


def _is_time(level: Hashable) -> bool:
    return isinstance(level, dt.time) or _is(text.parse_time, level)


def _is_duration(level: Hashable) -> bool:
    return isinstance(level, dt.timedelta) or _is(text.parse_duration, level)


#: What a column may be meant to hold, the tests of a valid and of a formatted cell, and a remedy.
_LOOK_ALIKES = (
    (
        "numbers",
        _is_number,
        text.is_formatted_number,
        "If these are numbers, convert them: strip currency and percent signs, or read the file "
        "with decimal= and thousands=",
    ),
    (
        "dates",
        _is_date,
        text.is_formatted_date,
        "If these are dates, convert them in one format and time zone, as with pandas.to_datetime",
    ),
    ("times of day", _is_time, lambda _: False, "If these are times, convert them"),
    ("durations", _is_duration, lambda _: False, "If these are durations, convert them"),
)

Summary: TypeAlias = Measured | Tally


def summarize(cells: Cells) -> Summary:
    values = cells.values
    if cells.order is not None:
        return Tally.of(cells)
    if not cells.is_category and (numbers := cells.numbers) is not None:
        if numbers.dtype.kind == "f" and np.isnan(numbers).all():
            return _EMPTY
        first = values[np.isnan(numbers).argmin()]
        is_boolean = isinstance(first, bool | np.bool_) and not np.nansum(numbers * (numbers - 1.0))
        return Measured("boolean" if is_boolean else "number")
    if values.dtype.kind not in "mM":
        return Tally.of(cells)
    if not len(present := values[~np.isnat(values)]):
        return _EMPTY
    if values.dtype.kind == "m":
        return Measured("duration")
    return Measured.of_dates(times.seconds_of_dates(present), cells.zone)


def merge_summaries(first: Summary, second: Summary, n_first_rows: int) -> Summary:
    if isinstance(second, Tally):
        second = replace(second, first_rows=second.first_rows + n_first_rows)
    if _EMPTY in (first, second):
        return second if first == _EMPTY else first
    if isinstance(first, Tally) and isinstance(second, Tally):
        return _merge_tallies(first, second)
    one, other = (part.measured() if isinstance(part, Tally) else part for part in (first, second))
    if _EMPTY in (one, other):
        return second if one == _EMPTY else first
    if one and other and {one.name, other.name} == {"number", "boolean"}:
        return Measured("number")
    if not (one and other and one.name == other.name and bool(one.zone) == bool(other.zone)):
        raise ValueError(
            "has another type in some parts of X than in others. Give it one type, or if it is a "
            "category, list it in categorical_features"
        )
    return Measured(
        one.name,
        one.zone if one.zone == other.zone else "UTC",
        min(one.first, other.first),
        max(one.last, other.last),
        one.has_clock or other.has_clock,
    )


def _merge_tallies(first: Tally, second: Tally) -> Tally:
    levels, indices = factorize(object_array(first.levels + second.levels))
    counts, first_rows = np.zeros(len(levels), np.int64), np.full(len(levels), np.iinfo("i8").max)
    np.add.at(counts, indices, np.r_[first.counts, second.counts])
    np.minimum.at(first_rows, indices, np.r_[first.first_rows, second.first_rows])
    return Tally(
        levels,
        counts,
        first_rows,
        first.is_category and second.is_category,
        first.order if first.order == second.order else None,
        first.zones | second.zones,
    )
