"""What a piece of text spells."""

import datetime as dt
import re
from contextlib import suppress

from .times import DAY, HOUR

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_ISO_TIME = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?")
_DURATIONS = (
    re.compile(r"(-)?P(?=.*\d)(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"),
    re.compile(r"()(-?\d+) days?(?:,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?))?$"),  # as pandas writes
)

# Currencies: signs, the codes that spell no word, and local names.
_CURRENCY = (
    r"(?:[A-Z]{0,2}[$\xa2-\xa5\u058f\u09f3\u0e3f\u20a0-\u20bf\ufdfc\uff04\uffe0-\uffe6]"
    r"|AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KRW|MXN|MYR"
    r"|NGN|NOK|NZD|PKR|PLN|RMB|RON|SAR|SEK|SGD|THB|TWD|UAH|USD|VND|ZAR"
    r"|(?:[Kk]r|Fr|Ft|Rs|Rp|lei|[Ee]uros?|z\u0142|K\u010d|\u0440\u0443\u0431)\.?"
    r"|[\u5143\u5186\uc6d0])"
)
_SIGN = r"[-+\u2212]?"
_DIGITS = (
    r"(?:\d{1,3}(?:[,.'\u2019\s]\d{3}|,\d\d(?=,))+(?:[.,]\d+)?"  # with thousands separators
    r"|\d*[.,]?\d+(?:[eE][-+]?\d+)?)"
)
_FORMATTED_NUMBER = re.compile(
    rf"\(?{_SIGN}\s*(?:{_CURRENCY}\s*)?\(?{_SIGN}{_DIGITS}\s*(?:{_CURRENCY}|[%\u066a\u2030\uff05])?[-)]?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_OTHER_DATE = re.compile(
    r"(?:\d\d?([-/.])\d\d?\1\d{4}|\d\d?/\d\d?/\d\d|\d{4}([-/.])\d\d?\2\d\d?"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})(?:[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_MARKER = re.compile(
    r"[\W_]*(n[./]?[ad]|na[nt]|null|nil|none|missing|unknown|undefined|not available"
    r"|div/0|value|ref|num)?[\W_]*|\\n",
    re.IGNORECASE,
)


def parse_number(text: str) -> float | None:
    """Read what `float` does, except that "1_2" is not 12."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def parse_date(text: str) -> dt.datetime | None:
    try:
        return dt.datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None


def parse_time(text: str) -> dt.time | None:
    with suppress(ValueError):
        return dt.time.fromisoformat(text) if _ISO_TIME.fullmatch(text) else None
    return None


def parse_duration(text: str) -> float | None:
    """Return the seconds in "P1DT2H30M" or in "1 days 02:30:00"."""
    for pattern in _DURATIONS:
        if found := pattern.fullmatch(text):
            sign, *counts = found.groups(default="0")
            units = (DAY, HOUR, 60, 1)
            seconds = sum(float(count) * unit for count, unit in zip(counts, units, strict=True))
            return -seconds if sign == "-" else seconds
    return None


def parse_boolean(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower())


def is_formatted_number(text: str) -> bool:
    """Tell whether text is a number as people write it: "1,5", "1 200", "$3" or "12%"."""
    return _FORMATTED_NUMBER.fullmatch(text) is not None


def is_formatted_date(text: str) -> bool:
    """Tell whether text is a date in another form than ISO's, such as "01/02/2024"."""
    return _OTHER_DATE.fullmatch(text) is not None


def is_marker(text: str) -> bool:
    """Tell whether text is a common way to write a missing value."""
    return _MARKER.fullmatch(text) is not None
