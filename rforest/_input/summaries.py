"""What is known of one training column, and the rules that decide its kind."""

import datetime as dt
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Number
from typing import NamedTuple, TypeAlias

import numpy as np

from .._forest.types import Array
from . import text, times
from .cells import Cells, factorize, object_array
from .kinds import (
    KINDS,
    NUMBERS,
    Categories,
    Dates,
    Durations,
    Kind,
    MisfitError,
    Ordered,
    Times,
    as_date,
)
from .levels import as_level, is_pandas, spelled_by

# Words among numbers are taken for markers or slips if they fill at most this share of the rows,
_SHARE_OF_SLIPS = 0.01
# or if there are at most so many of them,
_MOST_MARKERS = 5
# unless the column is a short list of whole codes in which they are common: 1, 2, 3, "4+".
_MOST_CODES, _COMMON_SHARE = 9, 0.1
# Among dates, this share of the levels may be anything. Lists of versions and scores have more.
_SHARE_OF_OTHERS = 0.2
_LONG_LIST = 20  # levels; terms such as "36 months" and fractions such as "3/16" have fewer

# So many days may be placeholders, if they are so many times further from the median than most.
_MOST_STRAYS, _STRAY_DISTANCE = 10, 4  # evenly spread days reach 2
_MOST_STRAY_CLOCKS = 3
#: What makes no other label of a number: a plus, or the zeros in "0.5" and "2.0".
_NO_LABEL = re.compile(r"^[-+]?(0(?=\.\d*[1-9]))?|\.0*$")
_TEMPORAL = (dt.date, dt.time, dt.timedelta)


class Ambiguity(NamedTuple):
    cell: Hashable
    row: int
    remedy: str


@dataclass(frozen=True)
class Measured:
    """A column of numbers, dates, times or durations."""

    name: str  # of its kind
    # Dates only.
    zones: frozenset[str] = frozenset()
    offsets: frozenset[int] = frozenset()
    has_clock: bool = False
    #: The distinct hours since 1970, each by its date's own clock.
    hours: Array = field(default_factory=lambda: np.empty(0, np.int64), compare=False)

    @classmethod
    def of_dates(cls, seconds: Array, offsets: Array, zones: set[str | None]) -> "Measured":
        local = np.floor(seconds).astype(np.int64) + offsets
        named, distinct = frozenset(filter(None, zones)), np.unique(offsets).tolist()
        has_clock = bool((local % times.DAY).any())
        return cls("date", named, frozenset(distinct), has_clock, np.unique(local // times.HOUR))

    def kind(self) -> Kind:
        if self.name != "date":
            return KINDS[self.name]()
        zone = min(self.zones, default=None)
        is_named = len(self.zones) == 1 and min(self.zones)[0] not in "+-"
        offsets = () if is_named or self.offsets == {0} else tuple(sorted(self.offsets))
        return Dates(zone, self.has_clock, self._repeated_parts(), offsets)

    def _repeated_parts(self) -> tuple[str, ...]:
        """Until a part has repeated, it says nothing that the date does not, and misleads later."""
        days = self.hours // 24
        distances = np.abs(days - days[len(days) // 2])
        usual = _STRAY_DISTANCE * np.quantile(distances, 0.5, method="lower")
        span = np.ptp(days[distances <= np.unique(distances)[:-_MOST_STRAYS].max(initial=usual)])
        clocks = self.hours[self.hours % 24 > 0] % 24
        has_hour = len(clocks) - len(np.unique(clocks)) > _MOST_STRAY_CLOCKS
        parts = times.CALENDAR_PARTS.items()
        return tuple(k for k, part in parts if (has_hour if k == "hour" else span >= part.period))


_EMPTY = Measured("empty")


@dataclass(frozen=True, eq=False)
class Tally:
    """A column's distinct values that are not missing, as levels; but dates keep their zones."""

    levels: list[Hashable]
    counts: Array
    first_rows: Array
    is_category: bool
    order: list[Hashable] | None

    @classmethod
    def of(cls, cells: Cells) -> "Tally":
        cells = cells.distinct
        values = cells.values.tolist()
        counts, first_rows = cells.count_values()
        levels = _levels(values, cells.zone)
        kept = np.flatnonzero([level is not None for level in levels])
        order = None if cells.order is None else _levels(cells.order, None)
        present = [level for level in levels if level is not None]
        return cls(present, counts[kept], first_rows[kept], cells.is_category, order)

    def kind(self) -> Kind | Ambiguity:
        if (measured := self.measured()) is not None:
            return measured.kind()
        if self.order is not None:
            return Ordered.of(list(map(as_level, self.order)))
        return (None if self.is_category else self._ambiguity()) or self.categories()

    def categories(self) -> Categories:
        return Categories.of(list(map(as_level, self.levels)))

    def measured(self) -> Measured | None:
        """Return what the values measure, if all are of one kind, in the column's order if any."""
        levels = self.levels if self.order is None else self.order
        if not levels:
            return _EMPTY
        for kind in (NUMBERS, Times(), Durations(), Dates(), Dates("UTC")):
            try:
                numbers = np.fromiter(map(kind.read, levels), np.float64, len(levels))
            except MisfitError:
                continue
            if self.order is not None and not (np.diff(numbers) > 0).all():
                return None
            if kind is NUMBERS and _labels_of_one_number(levels, numbers):
                return None
            if isinstance(kind, Times) and _may_be_minutes(levels):
                return None
            if not isinstance(kind, Dates):
                return Measured("boolean" if set(map(type, levels)) == {bool} else kind.name)
            dates = list(map(as_date, levels))
            months = [month for month in map(text.spelling, dates) if month]  # or codes: "1001-02"
            if 2 * sum(text.looks_like_date(month, False) for month in months) >= len(months):
                offsets = np.array(list(map(times.offset_of, dates)))
                return Measured.of_dates(numbers, offsets, set(map(times.zone_name, dates)))
        return None

    def _ambiguity(self) -> Ambiguity | None:
        for look in _LOOKS:
            is_word = self._find_words(look)
            if is_word is None or is_word.all():
                continue
            if not is_word.any():
                is_odd = np.array([not look.is_valid(level) for level in self.levels])
                if is_odd.any() or look is not _NUMBER:
                    return Ambiguity(
                        *self._first(is_odd if is_odd.any() else ~is_word), look.remedy
                    )
                return self._two_spellings()
            if self._are_slips(is_word, look):
                cell, row = self._first(is_word)
                remedy = f"If {cell!r} marks a missing value among {look.what}, read the file with "
                return Ambiguity(cell, row, f"{remedy}na_values={cell!r} (null_values in polars)")
            if is_word.mean() <= look.share_of_others:
                return Ambiguity(*self._first(~is_word), look.remedy)
        return None

    def _two_spellings(self) -> Ambiguity | None:
        """Whole codes such as "007" and "7" are labels. "3.1" and "3.10" may as well be prices."""
        numbers = np.array(list(map(NUMBERS.read, self.levels)))
        pair = _labels_of_one_number(self.levels, numbers)
        # In a long list of numbers, a few such pairs may as well be slips.
        are_slips = len(np.unique(numbers)) > max(_LONG_LIST, (1 - _COMMON_SHARE) * len(numbers))
        are_whole = all(
            (text.spelling(one) or str(one)).lstrip("+-").isdecimal() for one in self.levels
        )
        if are_whole and (not are_slips or abs(numbers[pair[0]]) >= 2**53):
            return None
        first, second = sorted(pair, key=self.first_rows.__getitem__)
        remedy = f"If it is the same number as {self.levels[first]!r}, convert the column to floats"
        return Ambiguity(self.levels[second], int(self.first_rows[second]), remedy)

    def _find_words(self, look: "_Look") -> Array | None:
        """Flag the levels that do not have a look, but give up once there are too many."""
        is_word, is_long = np.zeros(len(self.levels), bool), len(self.levels) > _LONG_LIST
        words_left = max(_MOST_MARKERS, look.share_of_others * len(self.levels))
        rows_left = _SHARE_OF_SLIPS * int(self.counts.sum())
        for position, (level, count) in enumerate(
            zip(self.levels, self.counts.tolist(), strict=True)
        ):
            if not (look.is_valid(level) or look.is_like(text.spelling(level), is_long)):
                is_word[position] = True
                words_left, rows_left = words_left - 1, rows_left - count
                if words_left < 0 and rows_left < 0 and not _is_marker(level):
                    return None
        return is_word

    def _are_slips(self, is_word: Array, look: "_Look") -> bool:
        words, others = (list(compress(self.levels, flags)) for flags in (is_word, ~is_word))
        share = self.counts[is_word].sum() / self.counts.sum()
        if share <= _SHARE_OF_SLIPS or all(map(_is_marker, words)):
            return True
        if look is not _NUMBER and any(map(str.isdigit, "".join(map(str, words)))):
            return False  # "2:1" beside "12:10" makes both scores
        are_codes = len(others) <= _MOST_CODES and all(str(one).strip().isdigit() for one in others)
        are_few = len(words) <= _MOST_MARKERS and len(words) < len(others)
        return are_few and not (are_codes and share > _COMMON_SHARE)

    def _first(self, is_chosen: Array) -> tuple[Hashable, int]:
        position = np.flatnonzero(is_chosen)[self.first_rows[is_chosen].argmin()]
        return self.levels[position], int(self.first_rows[position])


def _levels(values: list[object], zone: str | None) -> list[Hashable]:
    return [value if getattr(value, "tzinfo", None) else as_level(value, zone) for value in values]


def _labels_of_one_number(levels: list[Hashable], numbers: Array) -> tuple[int, ...]:
    """Return the positions of two levels that only the conversion to floats makes equal, if any."""
    _, indices, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    seen: dict[float, tuple[int, str]] = {}
    for position in np.flatnonzero((counts[indices] > 1) & np.isfinite(numbers)).tolist():
        level, number = levels[position], numbers[position]
        if label := text.spelling(level) or (abs(number) >= 2**53 and str(level)):
            label = _NO_LABEL.sub("", label)
            if (other := seen.setdefault(number, (position, label)))[1] != label:
                return other[0], position
    return ()


def _may_be_minutes(levels: list[Hashable]) -> bool:
    """Beside "1:02:03", the text "3:45" is as likely to be minutes and seconds as a time of day."""
    spelled = [one for one in map(text.spelling, levels) if one[-1:].isdecimal()]
    is_padded = any(one.startswith("0") and one[1] != ":" for one in spelled)
    return not is_padded and {one.count(":") for one in spelled} == {1, 2}


def _is_marker(level: Hashable) -> bool:
    return isinstance(level, str | bytes) and text.is_marker(text.spelling(level))


def _is_number(level: Hashable) -> bool:
    spelled = text.spelling(level)
    return text.parse_number(spelled) is not None if spelled else isinstance(level, Number)


def _is_temporal(level: Hashable) -> bool:
    if spelled := text.spelling(level):
        return text.has_digit(spelled) and isinstance(spelled_by(spelled), _TEMPORAL)
    return isinstance(level, _TEMPORAL) or is_pandas(level, "Period")


class _Look(NamedTuple):
    """What a column may be meant to hold."""

    what: str
    is_valid: Callable[[Hashable], bool]
    is_like: Callable[[str, bool], bool]
    share_of_others: float
    remedy: str


_NUMBER, *_ = _LOOKS = (
    _Look(
        "numbers",
        _is_number,
        text.looks_like_number,
        0,
        "If these are numbers, convert them: strip currency and percent signs, or read the file "
        "with decimal= and thousands=",
    ),
    _Look(
        "dates or times",
        _is_temporal,
        text.looks_like_date,
        _SHARE_OF_OTHERS,
        "If these are dates, times or durations, convert them in one format and time zone, as with "
        "pandas.to_datetime or pandas.to_timedelta",
    ),
    _Look(
        "quantities",
        lambda _: False,
        text.looks_like_quantity,
        _SHARE_OF_OTHERS,
        "If these are durations or other quantities, convert them to numbers of one unit",
    ),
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
    seconds = times.seconds_of_dates(present)
    return Measured.of_dates(seconds, times.offsets_at(seconds, cells.zone), {cells.zone})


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
    if not (one and other and one.name == other.name and bool(one.zones) == bool(other.zones)):
        raise ValueError(
            "has another type in some parts of X than in others. Give it one type, or if it is a "
            "category, list it in categorical_features"
        )
    zones, offsets = one.zones | other.zones, one.offsets | other.offsets
    has_clock, hours = one.has_clock or other.has_clock, np.union1d(one.hours, other.hours)
    return Measured(one.name, zones, offsets, has_clock, hours)


def _merge_tallies(first: Tally, second: Tally) -> Tally:
    levels, indices = factorize(object_array(first.levels + second.levels))
    counts, first_rows = np.zeros(len(levels), np.int64), np.full(len(levels), np.iinfo("i8").max)
    np.add.at(counts, indices, np.r_[first.counts, second.counts])
    np.minimum.at(first_rows, indices, np.r_[first.first_rows, second.first_rows])
    order = first.order if first.order == second.order else None
    return Tally(levels, counts, first_rows, first.is_category and second.is_category, order)
