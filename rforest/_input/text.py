"""What a piece of text spells, and what it only looks like. All take time linear in its length."""

import datetime as dt
import re
from unicodedata import category

from .times import DAY, HOUR

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_TIME = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)?(?:\s?([aApP])\.?[mM]\.?)?")
_DURATIONS = (
    re.compile(r"(-)?P(?=.*\d)(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"),
    re.compile(r"()(-?\d+) days?(?:,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?))?"),  # as pandas writes
    re.compile(r"(-)?()(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)"),
)

_LONGEST = 80  # characters of a number or a date, however it is written
_DIGIT = re.compile(r"\d")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_AMOUNT = re.compile(
    r"(\D*)(?:\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
    r"|[1-9]\d{0,2}(?:,\d\d)*([,.'\u2019\s])\d{3}(?:\2\d{3})*(?:(?!\2)[.,]\d+)?)(\D*)"
)
_PHONE_OR_HOST = re.compile(r"\+[\d ]+|(?:[12]?\d\d?\.){3}[12]\d\d")  # in groups of three too
_TIME_UNITS = re.compile(
    r"-?p?(?:t?\d+(?:[.,]\d+)?\s?(?:[ymwdhs]|ms|(?:sec|second|min|minute|hr|hour|day|wk|week|mo|month"
    r"|yr|year)s?)[.,]?(?:\sand|\sago)?\s?)+"
)
_OTHER_UNIT = re.compile(r"\d+(?:[.,]\d+)? ?(?!st|nd|rd|th)[a-z]{2,3}")
_CLOCK = re.compile(
    r"(?<![\d:])\d+(?:[:h][0-5]\d){1,3}(?![\d:a-f])|\d\s?[ap]\.?m\b|^[0-2]\d(?:\.[0-5]\d){2}$"
)
_RANGE, _RATIO = re.compile(r" ?(?:-|\u2013|to) ?"), re.compile(r"[-+]?\d+:\d\d")
_JOINED_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)(?=[t_ ]\d|-\d{6}$|\d{6}z$)")

# The codes that spell no word, and local names. Unicode knows the signs.
_CURRENCIES = _TOKEN.findall(
    "AED ARS AUD BRL CAD CHF CLP CNY CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN "
    "NOK NZD PKR PLN RMB RON SAR SEK SGD THB TWD UAH USD VND ZAR Kr kr Fr Ft Rs Rp lei Euro euro "
    "Euros euros z\u0142 K\u010d \u0440\u0443\u0431 \u5143 \u5186 \uc6d0"
)
_MARKERS = _TOKEN.findall(
    "na nd nan nat null nil none missing unknown undefined notavailable value ref num"
)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_ROLES_OF_WORDS = {
    word[:length]: role
    for role, words in (("M", _MONTHS), ("P", "q w m h wk cw kw week quarter"), ("", _WEEKDAYS))
    for word in words.split()
    for length in range(3, 10)
}


def spelling(value: object) -> str:
    """Return text or bytes without the spaces around them, and "" for any other value."""
    value = value.decode("latin-1") if isinstance(value, bytes) else value
    return value.strip() if isinstance(value, str) else ""


def has_digit(text: str) -> bool:
    return _DIGIT.search(text) is not None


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
    """Read "14:30:00", "9:30", "9:30 PM" or "9pm"."""
    hour, rest, half = found.groups("") if (found := _TIME.fullmatch(text)) else ("", "", "")
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * (half in "pP"))
    try:
        return dt.time.fromisoformat(hour.zfill(2) + rest) if rest or half else None
    except ValueError:
        return None


def parse_named_date(text: str) -> dt.datetime | None:
    """Read fields that name themselves: "5 Jan 2024", or the start of "Mar-2018" or "2024 Q1"."""
    tokens = _TOKEN.findall(text.lower()) if len(text) <= _LONGEST else []
    field = dict(zip(roles := list(map(_role, tokens)), tokens, strict=True))
    match "".join(sorted(roles)):
        case "MY" | "MYd" | "MYm":
            month = 1 + [name[:3] for name in _MONTHS.split()].index(field["M"][:3])
            day = field.get("d") or field.get("m", "1")
        case "PYm" if field["P"] == "q":
            month, day = 3 * int(field["m"]) - 2, "1"
        case _:
            return parse_date(f"{text}-01")
    return parse_date(f"{field['Y']}-{month:02}-{day:0>2}")


def parse_duration(text: str) -> float | None:
    """Return the seconds in "P1DT2H30M", "1 days 02:30:00" or "26:30:00"."""
    for pattern in _DURATIONS:
        if found := pattern.fullmatch(text):
            sign, *counts = found.groups(default="0")
            units = (DAY, HOUR, 60, 1)
            seconds = sum(float(n or 0) * unit for n, unit in zip(counts, units, strict=True))
            return -seconds if sign == "-" else seconds
    return None


def parse_boolean(text: str) -> bool | None:
    return {"true": True, "false": False}.get(text.lower())


def is_marker(text: str) -> bool:
    """Tell whether text is a common way to write a missing value."""
    letters = "".join(_TOKEN.findall(text.lower()))
    return letters in _MARKERS or letters in ("", "div0") or text.lower() == "\\n"


def looks_like_number(text: str, is_one_of_many: bool) -> bool:
    """Tell whether text is digits in groups, with only signs around: "1,5", "1 200" or "$3"."""
    if len(text) > _LONGEST or not (found := _AMOUNT.fullmatch(text)):
        return False
    around = "".join("$" if category(c) == "Sc" else c for c in f"{found[1]} {found[3]}")
    around = re.sub(r"[A-Z]{0,2}\$|^\(?\+|[-\u2212().,%\u066a\u2030\uff05]", " ", around)
    return all(word in _CURRENCIES for word in around.split()) and not _PHONE_OR_HOST.fullmatch(
        text
    )


def looks_like_quantity(text: str, is_one_of_many: bool) -> bool:
    """Tell whether text is numbers with units: "1h 30m", or in a long list "90 min" or "2 kg"."""
    is_time = len(text) <= _LONGEST and bool(_TIME_UNITS.fullmatch(text.lower()))
    if is_one_of_many:
        return is_time or bool(_OTHER_UNIT.fullmatch(text))
    return is_time and sum(map(str.isdecimal, _TOKEN.findall(text))) > 1


def looks_like_date(text: str, is_one_of_many: bool) -> bool:
    """Tell whether text has a clock time, or fields that make a date in some order.

    Fields that may as well be a version or a fraction count only in a long list.
    """
    if not has_digit(text):
        return False
    text = _JOINED_DATE.sub(r"\1-\2-\3 ", text.partition(" (")[0].lower())  # "(Pacific Time)"
    tokens = _TOKEN.findall(text) if len(text) <= _LONGEST else []
    roles = "".join(map(_role, tokens))
    if roles[:1] in ("x", "X") and " " not in text[: len(tokens[0]) + 2]:
        return False  # a code, such as "v1.2.10"
    # A word between a day and a year is a month in another language.
    roles = re.sub(r"(?<=[md])x?Xx?(?=[Ydy]$)", "M", roles)
    fields = roles.replace("x", "").replace("X", "")
    if not fields or 2 * roles.count("X") > len(fields):
        return False  # free text
    if len(ends := _RANGE.split(text)) == 2 and all(map(parse_time, ends)):
        return False  # a slot, such as "9am-12pm"
    if _RATIO.fullmatch(text) and not parse_time(text):
        return is_one_of_many  # "60:40" or "+01:00"
    first = "".join(sorted(fields[:3]))
    if _CLOCK.search(text) or first in ("Ymm", "Ydm", "Nmm", "Ndm", "PYm", "PYd", "PYy"):
        return True
    if "M" in first:
        return first.count("M") == 1 < len(first) and "n" not in first
    if roles in ("Ym", "mY") and len(tokens) == 2:  # "2010-11" may as well be a season
        return (int(tokens[0]) + 1) % 100 != int(tokens[-1])
    # With no full year and no name, the writing must make up for them.
    hints = is_one_of_many + ("/" in text or "q" in tokens) + all(len(t) > 1 for t in tokens)
    if first in ("mmm", "dmm", "ddm", "mmy", "dmy", "Pdm", "Pmy"):
        return roles.lstrip("xX") == fields[:3] and len(tokens[-1]) == 2 and hints > 0
    return roles in ("mm", "dm", "md", "my") and hints > 1 and parse_number(text) is None


def _role(token: str) -> str:
    """Name the first field that a number fits: month, day, short or full year, or none (N, n).

    A word is a month (M), a period (P), a weekday (nothing), or another short or long one (x, X).
    """
    if not token.isdecimal():
        return _ROLES_OF_WORDS.get(token, "X" if len(token) > 2 else "x")
    number = int(token)
    if len(token) == 4:
        return "Y" if 1800 <= number < 2200 else "N"
    if len(token) > 2 or token == "0":
        return "n"
    return "m" if 1 <= number <= 12 else "d" if 1 <= number <= 31 else "y"
