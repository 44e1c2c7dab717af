"""The kinds of column. Each turns a value into a number for the trees, and back into text."""

import datetime as dt
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._forest.types import MAX_CATEGORIES, Array
from . import text, times
from .cells import Cells, factorize, is_missing, object_array
from .levels import LevelNumbers, as_level, distinct_levels, is_pandas

_COUNT_OF_NO_TIME = float(np.iinfo(np.int64).min)  # what NaT is cast to


class MisfitError(ValueError):
    """A value that a column of this kind cannot hold."""

    def __init__(self, value: object, row: int = 0) -> None:
        self.value, self.row = value, row


@dataclass(frozen=True)
class Kind:
    name: ClassVar[str]  # in stored models
    holds: ClassVar[str]  # in messages
    advice: ClassVar[str] = ""

    @property
    def reader(self) -> Callable[[object], float]:
        """The fastest function from one value to its number. It raises if it cannot tell."""
        return self.read

    def read(self, value: object) -> float:
        if isinstance(value, str | bytes):
            spelled = value.strip() if isinstance(value, str) else text.spelling(value)
            number = self._parse(spelled) if spelled else math.nan
        else:
            number = math.nan if is_missing(value) else self._convert(value)
        if number is None:
            raise MisfitError(value)
        return number

    def _parse(self, spelled: str) -> float | None:
        return None

    def _convert(self, value: object) -> float | None:
        return None

    def _convert_all(self, cells: Cells) -> Array | None:
        """Convert a column's values at once, if their type allows that."""
        return None

    def encode(self, cells: Cells) -> Array:
        """Return a number for each row."""
        if (numbers := self._convert_all(cells)) is not None:
            return cells.spread(numbers)
        cells = cells.distinct
        values = cells.values.tolist()
        if cells.zone is not None:
            values = [as_level(value, cells.zone) for value in values]
        try:
            numbers = np.fromiter(map(self.reader, values), np.float64, len(values))
        except TypeError:
            list(map(as_level, values))  # names the type of the cell
            raise
        except MisfitError as error:
            position = next(i for i, value in enumerate(values) if value is error.value)
            raise MisfitError(error.value, cells.first_row_of(position)) from None
        return cells.spread(numbers, self.read(cells.missing))

    def decode(self, numbers: Array) -> Array:
        return numbers

    def describe(self, number: float, decimals: int) -> str:
        """Show a threshold: the values up to this one go left."""
        return f"{number:.{decimals}f}"

    def describe_threshold(self, threshold: float, decimals: int) -> tuple[str, str]:
        shown = self.describe(threshold, decimals)
        return f"<= {shown}", f"> {shown}"


@dataclass(frozen=True)
class Numbers(Kind):
    name, holds = "number", "numbers"
    advice = "Write a missing value as None or NaN"

    def _parse(self, spelled: str) -> float | None:
        return text.parse_number(spelled)

    def _convert(self, value: object) -> float | None:
        if isinstance(value, np.timedelta64 | np.datetime64 | complex | np.complexfloating):
            return None
        try:
            return float(value)  # type: ignore[arg-type]
        except OverflowError:
            return math.inf
        except TypeError:
            return None

    def _convert_all(self, cells: Cells) -> Array | None:
        return cells.numbers


@dataclass(frozen=True)
class Booleans(Numbers):
    name, holds = "boolean", "booleans"

    def _parse(self, spelled: str) -> float | None:
        truth = text.parse_boolean(spelled)
        return text.parse_number(spelled) if truth is None else float(truth)

    def describe_threshold(self, threshold: float, decimals: int) -> tuple[str, str]:
        return "is False", "is True"


@dataclass(frozen=True)
class Empty(Numbers):
    """No training row had a value, so no tree asks for one, and its type is not known."""

    name = "empty"

    def _parse(self, spelled: str) -> float:
        return math.nan

    def _convert(self, value: object) -> float:
        number = super()._convert(value)  # as in an array of numbers, which nothing converts
        return math.nan if number is None else number


@dataclass(frozen=True)
class CastNumbers(Numbers):
    """The numbers of a model of format 1, which was fitted on whatever NumPy casts to floats.

    To its trees, "1_2" is 12, and a date or duration is a count of its unit if it comes in a
    category column or an object array.
    """

    def encode(self, cells: Cells) -> Array:
        try:
            return super().encode(cells)
        except MisfitError:
            values, missing = cells.values.tolist(), math.nan
            if cells.is_category and all(map(_has_numpy_form, values)):
                values, missing = [value.to_numpy() for value in values], _COUNT_OF_NO_TIME
            if cells.values.dtype.kind not in "mM":
                with suppress(TypeError, ValueError):
                    return cells.spread(object_array(values).astype(np.float64), missing)
            raise


def _has_numpy_form(value: object) -> bool:
    return is_pandas(value, "Timedelta") or (is_pandas(value, "Timestamp") and not value.tzinfo)


@dataclass(frozen=True)
class Durations(Kind):
    """In seconds."""

    name, holds = "duration", "durations"
    advice = "Give durations, or ISO text such as 'P1DT2H30M'"

    def _parse(self, spelled: str) -> float | None:
        return text.parse_duration(spelled)

    def _convert(self, value: object) -> float | None:
        if isinstance(value, dt.timedelta):
            if not hasattr(value, "to_numpy"):
                return value.total_seconds()
            value = value.to_numpy()
        is_duration = isinstance(value, np.timedelta64)
        return float(times.seconds_of_durations(np.asarray(value))) if is_duration else None

    def _convert_all(self, cells: Cells) -> Array | None:
        return times.seconds_of_durations(cells.values) if cells.values.dtype.kind == "m" else None

    def decode(self, numbers: Array) -> Array:
        return np.rint(numbers * 1e6).astype("m8[us]")

    def describe(self, number: float, decimals: int) -> str:
        if abs(number) < 60:
            return f"{number:.{decimals + 1}g} s"
        return "-" * (number < 0) + str(dt.timedelta(seconds=round(abs(number))))


@dataclass(frozen=True)
class Times(Kind):
    """Times of day, in seconds since midnight."""

    name, holds = "time", "times of day"
    advice = "Give times, or text such as '14:30:00' or '2:30 PM'"

    def _parse(self, spelled: str) -> float | None:
        return self._convert(text.parse_time(spelled))

    def _convert(self, value: object) -> float | None:
        return times.seconds_of_time(value) if isinstance(value, dt.time) else None

    def decode(self, numbers: Array) -> Array:
        return _decode_each(numbers, lambda seconds: times.date_at(seconds, None).time())

    def describe(self, number: float, decimals: int) -> str:
        return times.date_at(number, None).time().isoformat("seconds")


@dataclass(frozen=True)
class Dates(Kind):
    """Points in time, in seconds since 1970. Each of `parts` is a further feature.

    If all training dates were days, a midnight names its day even if only one side has a zone. So
    JavaScript's "2016-01-08T00:00:00.000Z" is 2016-01-08. Any other time could mean either of two.
    If both sides have a zone, a date is an instant, which is read by the training zone's clock.
    """

    name = "date"

    zone: str | None = None  # whose clocks give the parts
    has_clock: bool = True  # whether any training date was not at midnight
    parts: tuple[str, ...] = ()
    #: If no one zone was named, the training dates' offsets from UTC. See `_clock_offset`.
    offsets: tuple[int, ...] = ()

    @property
    def holds(self) -> str:  # type: ignore[override]
        return f"dates {'with' if self.zone else 'without'} a time zone"

    @property
    def advice(self) -> str:  # type: ignore[override]
        if self.takes_any_midnight:
            return "Those were whole days, so give the day, as in '2024-03-01', or its midnight"
        return "Give such dates, or ISO text: '2024-03-01T14:30', ending in '+01:00' for a zone"

    @property
    def takes_any_midnight(self) -> bool:
        """Offsets alone do not tell when a new day begins."""
        return not (self.has_clock or self.offsets)

    def _parse(self, spelled: str) -> float | None:
        return self._convert(text.parse_date(spelled) or text.parse_named_date(spelled))

    def _convert(self, value: object) -> float | None:
        if isinstance(value, dt.date):
            if (getattr(value, "tzinfo", None) is None) == (self.zone is None):
                return times.seconds_of_date(value)
            day = times.day_of_midnight(value) if self.takes_any_midnight else None
            return None if day is None else times.seconds_of_midnight(day, self.zone)
        if isinstance(value, np.datetime64):
            if self.zone is None:
                return float(times.seconds_of_dates(np.asarray(value)))
            return self._convert(as_level(value))
        return self._convert(value.start_time) if is_pandas(value, "Period") else None

    def _convert_all(self, cells: Cells) -> Array | None:
        if cells.values.dtype.kind != "M":
            return None
        if (cells.zone is None) == (self.zone is None):
            return times.seconds_of_dates(cells.values)
        if self.zone or not self.takes_any_midnight:
            return None
        # Read one by one, these dates would be in UTC, and no longer by their own clock.
        local = times.seconds_of_dates(cells.values)
        is_known = ~np.isnan(local)
        local[is_known] += times.offsets_at(local[is_known], cells.zone)
        if (has_clock := local % times.DAY > 0).any():
            first = int(has_clock.argmax())
            raise MisfitError(as_level(cells.values[first], cells.zone), cells.first_row_of(first))
        return local

    def _clock_offset(self, own: int) -> int:
        """Return the offset of the clock that gives the parts of a date, given its own offset."""
        if len(self.offsets) == 1:  # training may have lacked summer time, or winter time
            return own if own and abs(own - self.offsets[0]) <= times.HOUR else self.offsets[0]
        if own == 0 and 0 not in self.offsets:
            raise ValueError(
                "holds a date in UTC, but it was fitted on local times with several offsets, and "
                "needs the local hour and day. Give each date its local offset or time zone"
            )
        return own

    def parts_of_one(self, seconds: float, value: object) -> list[float]:
        if math.isnan(seconds):
            return [math.nan] * len(self.parts)
        local = int(seconds // 1)
        if self.offsets:
            local += self._clock_offset(times.offset_of(as_date(value)))
        elif self.zone:
            local += times.offset_at(seconds, self.zone)
        return [times.CALENDAR_PARTS[part].of(local) for part in self.parts]

    def parts_of(self, seconds: Array, cells: Cells | None = None) -> Array:
        """Return the calendar parts, as (rows, parts). Only the cells know their own offsets."""
        is_known = ~np.isnan(seconds)
        if not self.offsets or cells is None:
            offsets = times.offsets_at(seconds[is_known], self.zone)
        else:
            if cells.zone is None:
                own = [times.offset_of(as_date(value)) for value in cells.distinct.values]
                offsets = cells.distinct.spread(np.array(own, np.int64), 0)[is_known]
            else:
                offsets = times.offsets_at(seconds[is_known], cells.zone)
            own, indices = factorize(offsets)
            offsets = np.array(list(map(self._clock_offset, own)), np.int64)[indices]
        local = np.floor(seconds[is_known]).astype(np.int64) + offsets
        parts = np.full((len(self.parts), len(seconds)), np.nan)
        for numbers, part in zip(parts, self.parts, strict=True):
            numbers[is_known] = times.CALENDAR_PARTS[part].of(local)
        return parts.T

    def decode(self, numbers: Array) -> Array:
        if self.zone is None:
            return np.datetime64(0, "us") + Durations().decode(numbers)
        return _decode_each(numbers, lambda seconds: times.date_at(seconds, self.zone))

    def describe(self, number: float, decimals: int) -> str:
        date = times.date_at(number, self.zone)
        return date.isoformat(" ", "seconds") if self.has_clock else date.date().isoformat()


@dataclass(frozen=True)
class Categories(Kind):
    """Levels without an order. A level's number, its code, is its position.

    If training values were missing, None is a level. So NaN is left for what no training row had,
    and a few missing values cannot decide what every new level gets.
    """

    name, holds = "category", "categories"

    levels: list[Hashable]
    #: Whether spaces around text are ignored. Models of format 1 or from scikit-learn heed them,
    #: and may have lost their levels' nanoseconds.
    trims: bool = field(default=True, kw_only=True)
    #: Whether the training data spelled a level in several ways, which an export must know.
    has_spellings: bool = field(default=False, kw_only=True)
    #: Whether new text finds the one level that it equals but for letter case or Unicode form.
    folds: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if len(self.levels) > MAX_CATEGORIES:
            raise ValueError(f"has over {MAX_CATEGORIES:,} categories")

    @classmethod
    def of(cls, levels: list[Hashable]) -> "Categories":
        distinct = distinct_levels(levels)
        return cls(distinct, has_spellings=len(distinct) < len(levels), folds=True)

    def with_missing(self) -> "Categories":
        """Return the kind for training data in which some values are missing."""
        is_ready = None in self.levels or not self.folds  # older models keep their encoding
        return self if is_ready else replace(self, levels=[*self.levels, None])

    def extended(self, cells: Cells) -> "Categories":
        """Return the kind that also knows the cells' levels, for a warm start."""
        kind = self._with_new_levels(cells)
        return kind.with_missing() if np.isnan(kind.encode(cells)).any() else kind

    def _with_new_levels(self, cells: Cells) -> "Categories":
        """Put the new levels at the end."""
        levels = self.levels + distinct_levels(self._new_levels(cells))
        has_spellings = self.has_spellings or not set(levels).issuperset(_levels_of(cells))
        folds = self.folds or isinstance(self, Identifiers)
        return Categories(levels, trims=self.trims, has_spellings=has_spellings, folds=folds)

    def _new_levels(self, cells: Cells) -> list[Hashable]:
        return [level for level in _levels_of(cells) if math.isnan(self._if_known.read(level))]

    @cached_property
    def _if_known(self) -> "Categories":
        """The kind that gives a new level NaN."""
        return self

    @property
    def numbers(self) -> list[float]:
        return np.arange(len(self.levels), dtype=float).tolist()

    @property
    def unseen(self) -> float:
        """The number of a level that the training data did not have."""
        return math.nan

    @cached_property
    def _numbers(self) -> LevelNumbers:
        return LevelNumbers(self.levels, self.numbers, self.unseen, self.trims, self.folds)

    @property
    def reader(self) -> Callable[[object], float]:
        return self._numbers.__getitem__

    def read(self, value: object) -> float:
        return self._numbers[value]

    def decode(self, numbers: Array) -> Array:
        return object_array([*self.levels, None])[np.searchsorted(self.numbers, numbers)]


@dataclass(frozen=True)
class Identifiers(Categories):
    """A column in which no level repeated. It only tells a value from a missing one."""

    name = "identifier"

    is_text: bool = field(default=True, kw_only=True)

    @classmethod
    def of(cls, levels: list[Hashable]) -> "Identifiers":
        is_text = not all(isinstance(level, int | float | None) for level in levels)
        return cls([None] if None in levels else [], is_text=is_text)

    @property
    def reader(self) -> Callable[[object], float]:
        """There is no level to look for, in any spelling."""
        missing = self.read(None)
        return lambda value: missing if as_level(value) is None else math.nan


@dataclass(frozen=True)
class Ordered(Categories):
    """Levels in rising order, which trees split as they do numbers."""

    name, holds = "ordered", "ordered categories"

    ranks: list[float]  # rising; a level that a warm start added may lie between whole numbers
    #: Where a new level stands. If None, it counts as missing.
    unseen_rank: float | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, levels: list[Hashable]) -> "Ordered":
        present = [level for level in levels if level is not None]
        return cls(present, np.arange(len(present), dtype=float).tolist(), folds=True)

    def with_missing(self) -> "Ordered":
        """A new level stands in the middle, and does not follow what may be a few missing rows."""
        is_ready = self.unseen_rank is not None or not self.folds
        return self if is_ready else replace(self, unseen_rank=self.ranks[len(self.ranks) // 2])

    def _with_new_levels(self, cells: Cells) -> "Ordered":
        """Put each new level between its neighbours in the cells' order."""
        if not self._new_levels(cells):
            return self
        order = [level for level in map(as_level, cells.order or []) if level is not None]
        ranks = np.array([self._if_known.read(level) for level in order])
        is_new = np.isnan(ranks)
        if is_new.all() or (np.diff(ranks[~is_new]) <= 0).any():
            raise ValueError(
                "has new levels, but no order that places them among the old. Give it an ordered "
                "category type with both, in which the old keep their order"
            )
        runs: dict[int, list[Hashable]] = {}  # of new levels, by the number of old ones before them
        place = bisect_left(self.ranks, ranks[~is_new][0])
        for level, rank in zip(order, ranks.tolist(), strict=True):
            if math.isnan(rank):
                runs.setdefault(place, []).append(level)
            else:
                place = bisect_right(self.ranks, rank)
        edges = [self.ranks[0] - is_new.sum() - 1, *self.ranks, self.ranks[-1] + is_new.sum() + 1]
        by_rank = dict(zip(self.ranks, self.levels, strict=True))
        for place, run in runs.items():
            between = np.linspace(edges[place], edges[place + 1], len(run) + 2)[1:-1]
            by_rank.update(zip(between.tolist(), run, strict=True))
        rising = sorted(by_rank)
        return replace(self, levels=[by_rank[rank] for rank in rising], ranks=rising)

    @property
    def numbers(self) -> list[float]:
        return self.ranks

    @property
    def unseen(self) -> float:
        return math.nan if self.unseen_rank is None else self.unseen_rank

    @cached_property
    def _if_known(self) -> "Ordered":
        return replace(self, unseen_rank=None)

    def describe(self, number: float, decimals: int) -> str:
        return str(self.levels[max(bisect_right(self.ranks, number) - 1, 0)])


def as_date(value: object) -> object:
    return text.parse_date(text.spelling(value)) or value


def _levels_of(cells: Cells) -> list[Hashable]:
    levels = (as_level(value, cells.zone) for value in cells.distinct.values.tolist())
    return [level for level in levels if level is not None]


def _decode_each(numbers: Array, decode: Callable[[float], object]) -> Array:
    return object_array([None if math.isnan(one) else decode(one) for one in numbers.tolist()])


NUMBERS, CAST_NUMBERS = Numbers(), CastNumbers()
_KINDS = (Numbers, Booleans, Empty, Durations, Times, Dates, Categories, Identifiers, Ordered)
KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in _KINDS}
