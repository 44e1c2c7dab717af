"""When two values are the same level of a category.

A *level* is a value in the plain form in which it is shown and stored. Equal levels have equal
*keys*. An *alias* is the key that a level has after a change of type, as 7 is for "7".
"""

import datetime as dt
import math
import re
from collections.abc import Hashable
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from itertools import compress
from typing import Any, TypeGuard
from unicodedata import normalize

import numpy as np
from narwhals.dependencies import get_pandas

from .._forest.types import FLOAT32_MAX
from . import text, times
from .cells import is_missing, unreadable

_BELOW_MICROSECONDS = re.compile(r"(?<=\.\d{6})0*[1-9]\d*")
_PLAIN_LEVEL = str | int | float | Decimal | None
_LONGEST_DURATION = dt.timedelta.max.total_seconds()


def is_pandas(value: object, *class_names: str) -> TypeGuard[Any]:
    pandas = get_pandas()
    return pandas is not None and isinstance(value, tuple(getattr(pandas, n) for n in class_names))


def as_level(value: object, zone: str | None = None) -> Hashable:
    """Return None for a missing or blank value. A zone says that a NumPy date is in UTC."""
    if type(value) is str:
        return value if value.strip(" ") else None
    if is_missing(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64 | dt.datetime | dt.timedelta):
        return _time_level(value, zone)
    if isinstance(value, Enum):
        return as_level(value.value)
    if isinstance(value, np.generic):
        return as_level(float(value) if isinstance(value, np.floating) else value.item())
    if isinstance(value, tuple):
        return tuple(map(as_level, value))
    if isinstance(value, frozenset):  # whose order differs from one process to the next
        return tuple(sorted(map(as_level, value), key=repr))
    if isinstance(value, int | float | bytes | Decimal | Fraction | dt.date | dt.time):
        return value
    if is_pandas(value, "Interval", "Period"):
        return value
    if isinstance(value, complex):
        raise ValueError("holds complex numbers. Complex data not supported")
    if not isinstance(value, Hashable) or type(value).__repr__ is object.__repr__:
        raise unreadable(value)
    return as_level(str(value))


def _time_level(value: object, zone: str | None) -> Hashable:
    """Return a value of the `datetime` module; or ISO text, if that would lose nanoseconds."""
    is_zoned = zone is not None or getattr(value, "tzinfo", None) is not None
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        rounded = value.astype(f"{value.dtype.char}8[us]")
        if rounded == value and not isinstance(rounded.item(), int):
            value = rounded.item()
        elif isinstance(value, np.datetime64):
            return f"{value}{'Z' * is_zoned}"
        else:
            nanoseconds = Decimal(int(value.astype("m8[ns]").astype(np.int64)))
            return f"{'-' * (nanoseconds < 0)}PT{abs(nanoseconds).scaleb(-9):f}S"
    if not isinstance(value, dt.datetime):
        return value
    if is_zoned:
        return value.astimezone(dt.UTC) if value.tzinfo else value.replace(tzinfo=dt.UTC)
    return value.date() if value.time() == dt.time() else value


def key_of(level: Hashable) -> Hashable:
    if isinstance(level, str):
        return level.strip(" ")
    if isinstance(level, Decimal | Fraction):
        return int(level) if math.isfinite(level) and level == int(level) else float(level)
    if isinstance(level, float) and level.is_integer():
        return int(level)
    if isinstance(level, tuple):
        return repr(tuple(map(key_of, level)))
    if isinstance(level, int | float | bytes | dt.date | dt.time | dt.timedelta | None):
        return level
    if is_pandas(level, "Interval"):
        opening, closing = "(["[level.closed_left], ")]"[level.closed_right]
        return f"{opening}{key_of(as_level(level.left))}, {key_of(as_level(level.right))}{closing}"
    return str(level)


def spelled_by(key: str) -> Hashable:
    """Return the number, date, time or duration that text spells, as a key; or else None."""
    if (number := text.parse_number(key)) is not None:
        return key_of(Decimal(key)) if math.isfinite(number) else None
    if (date := text.parse_date(key)) is not None:
        return as_level(date)
    if (time := text.parse_time(key)) or (seconds := text.parse_duration(key)) is None:
        return time or text.parse_boolean(key)
    return dt.timedelta(seconds=seconds) if abs(seconds) < _LONGEST_DURATION else None


def _folded(key: str) -> list[Hashable]:
    """Return text in one Unicode form, and then also without its letter case."""
    plain = normalize("NFKC", key).strip(" ")
    return [("form", plain), ("case", normalize("NFKC", plain.casefold()))]


def aliases_of(key: Hashable) -> list[Hashable]:
    if isinstance(key, bytes):
        return [key_of(key.decode(errors="surrogateescape"))]
    if isinstance(key, str):
        spelled = spelled_by(key)
        if spelled is None or (_BELOW_MICROSECONDS.search(key) and not isinstance(spelled, float)):
            return []
        return [spelled, *aliases_of(spelled)]
    if isinstance(key, float) and abs(key) < FLOAT32_MAX:
        rounded = float(np.float32(key))
        return [] if rounded == key or rounded.is_integer() else [rounded]
    return []


def family_of(key: Hashable) -> str:
    """Name the type of a key. Keys of one family can be compared."""
    if isinstance(key, str | bytes):
        return "text" if isinstance(key, str) else "bytes"
    if isinstance(key, int | float):
        return "numbers"
    if isinstance(key, dt.timedelta):
        return "durations"
    name = "times" if isinstance(key, dt.time) else "dates"
    return f"{name} with a time zone" if getattr(key, "tzinfo", None) else name


def _sort_key(key: Hashable) -> tuple[str, Hashable]:
    return family_of(key), key.isoformat() if isinstance(key, dt.date) else key


def distinct_levels(levels: list[Hashable]) -> list[Hashable]:
    """Return one spelling of each level, sorted. The order of the argument does not matter."""
    trimmed = {normalize("NFC", one.strip(" ")): one for one in levels if type(one) is str}
    if len(trimmed) == len(levels):  # all text, each level in one spelling
        return [trimmed[key] for key in sorted(trimmed)]
    by_key: dict[Hashable, Hashable] = {}
    for level in levels:
        key = key_of(normalize("NFC", level) if isinstance(level, str) else level)
        if (other := by_key.setdefault(key, level)) is not level:
            by_key[key] = min(other, level, key=lambda one: (len(repr(one)), repr(one)))
    if set(map(type, by_key)) <= {str}:
        return [by_key[key] for key in sorted(by_key, key=str)]
    keys = [key for key in by_key if by_key.keys().isdisjoint(aliases_of(key))]
    return [by_key[key] for key in sorted(keys, key=_sort_key)]


class LevelNumbers(dict[object, float]):
    """Maps any value to the number of its level, or to `unseen`. Known text takes one look-up."""

    def __init__(
        self, levels: list[Hashable], numbers: list[float], unseen: float, trims: bool, folds: bool
    ) -> None:
        self._levels, self._numbers, self._unseen = levels, numbers, unseen
        self._trims, self._folds = trims, folds
        self[None] = np.nan  # unless it is a level
        plain = {one for one in set(map(type, levels)) if issubclass(one, _PLAIN_LEVEL)}
        is_plain = map(plain.__contains__, map(type, levels))
        self.update(compress(zip(levels, numbers, strict=True), is_plain))

    @cached_property
    def _by_key(self) -> dict[Hashable, float]:
        pairs = zip(map(as_level, self._levels), self._numbers, strict=True)
        return {key_of(level): number for level, number in pairs if level is not None}

    @cached_property
    def _keys_by_alias(self) -> dict[Hashable, list[Hashable]]:
        keys: dict[Hashable, list[Hashable]] = {}
        for key in self._by_key:
            folded = _folded(key) if self._folds and isinstance(key, str) else []
            for alias in aliases_of(key) + folded:
                keys.setdefault(alias, []).append(key)
        return keys

    @cached_property
    def _families(self) -> set[str]:
        spelled = [spelled_by(key) for key in self._by_key if isinstance(key, str)]
        return {family_of(key) for key in (*self._by_key, *spelled) if key is not None}

    @cached_property
    def _by_day(self) -> dict[Hashable, float]:
        """The numbers by day, if each level is a different whole day, in any form."""
        by_day: dict[Hashable, float] = {}
        for key, number in self._by_key.items():
            if type(day := spelled_by(key) if isinstance(key, str) else key) is not dt.date:
                return {}
            by_day[day] = number
        return by_day if len(by_day) == len(self._by_key) else {}

    def _number_of_day(self, date: dt.datetime, written: str) -> float:
        """Text keeps its own clock, so its midnight names a day in any zone, as for `Dates`."""
        if (day := times.day_of_midnight(date)) is None and date.tzinfo:
            raise ValueError(
                f"holds {written!r}, but it was fitted on whole days. Give the day, or its midnight"
            )
        return self._by_day.get(day, self._unseen)

    def __missing__(self, value: object) -> float:
        """Refuse a value of another type than any level: codes in place of names, say."""
        if (level := as_level(value)) is None:
            return self[None] if self._trims else np.nan  # to scikit-learn, NaN is not None
        key = key_of(level)
        if key in self._by_key:
            return self._by_key[key] if self._trims or not isinstance(value, str) else np.nan
        if self._folds and isinstance(value, str) and self._by_day:
            date = text.parse_date(value.strip())
            if date and not _BELOW_MICROSECONDS.search(value):
                return self._number_of_day(date, value)
        aliases = aliases_of(key)
        if isinstance(value, np.datetime64 | np.timedelta64):
            aliases.append(value.item())  # format 1 has counts of nanoseconds as levels
        if not self._trims and isinstance(key, str) and _BELOW_MICROSECONDS.search(key):
            aliases.append(spelled_by(_BELOW_MICROSECONDS.sub("", key)))
        for alias in aliases:
            if alias in self._by_key:
                return self._by_key[alias]
        if isinstance(key, bytes):
            return self[aliases[0]]
        keys, families = self._keys_by_alias.get(key, []), {family_of(key)}
        if isinstance(key, str):
            for alias in _folded(key):
                keys = keys or self._keys_by_alias.get(alias, [])
            if len(keys) == 1:
                return self._by_key[keys[0]]
            if not (aliases and isinstance(aliases[0], dt.date)):
                return self._unseen
            families.add(family_of(aliases[0]))
        elif keys:
            if len(keys) > 1 and str(key) not in keys:
                raise ValueError(f"holds {value!r}, which may be level {keys[0]!r} or {keys[1]!r}")
            return self._by_key[keys[0] if len(keys) == 1 else str(key)]
        if self._families and self._families.isdisjoint(families):
            known = " and ".join(sorted(self._families))
            raise ValueError(f"holds {family_of(key)}, but it was fitted on {known}: {value!r}")
        return self._unseen
