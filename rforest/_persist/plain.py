"""Nested Python values as JSON plus named arrays, keeping their types and running no code."""

import datetime as dt
import uuid
from collections.abc import Callable, Mapping, Sequence, Set
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._forest.types import Array
from .._input.cells import object_array
from .._input.levels import is_pandas
from .._input.times import zone_name, zone_named

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class _Codec(NamedTuple):
    """How the values of one type are stored: as other values that can be stored."""

    matches: Callable[[object], bool]
    simplify: Callable[[Any], object]
    restore: Callable[[Any], object]


def _is(*types: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, types)


def _pandas(class_name: str, **attributes: str) -> _Codec:
    """Store a value of pandas as the arguments of its class, each given by an attribute."""

    def restore(arguments: dict[str, object]) -> object:
        import pandas

        return getattr(pandas, class_name)(**arguments)

    return _Codec(
        lambda value: is_pandas(value, class_name),
        lambda value: {key: getattr(value, name) for key, name in attributes.items()},
        restore,
    )


def _restore_timestamp(parts: list[Any]) -> object:
    import pandas

    instant, zone = parts
    stamp = pandas.Timestamp(instant)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone_named(zone))


def _restore_random_state(state: dict[str, Any]) -> np.random.RandomState:
    # NumPy would read past its buffer from a position that is out of range.
    if (
        state["bit_generator"] not in _BIT_GENERATORS
        or not 0 <= state["state"].get("pos", 0) <= 624
        or not 0 <= state.get("buffer_pos", 0) <= 4
    ):
        raise ValueError("random_state is out of range")
    random = np.random.RandomState(getattr(np.random, state["bit_generator"])())
    random.set_state(state)
    return random


#: By tag. The first match counts, so subclasses come before their bases.
_CODECS = {
    "scalar": _Codec(_is(np.generic), np.asarray, lambda array: array[()]),
    "bytes": _Codec(_is(bytes), bytes.hex, bytes.fromhex),
    "tuple": _Codec(_is(Sequence), list, tuple),
    "frozenset": _Codec(_is(frozenset), list, frozenset),
    "set": _Codec(_is(Set), list, set),
    "objects": _Codec(
        _is(np.ndarray),
        lambda array: [array.shape, array.ravel().tolist()],
        lambda parts: object_array(parts[1]).reshape(parts[0]),
    ),
    "random_state": _Codec(
        _is(np.random.RandomState),
        lambda random: random.get_state(legacy=False),
        _restore_random_state,
    ),
    "pandas.Timestamp": _Codec(
        lambda value: is_pandas(value, "Timestamp"),
        lambda stamp: [stamp.to_numpy(), zone_name(stamp)],
        _restore_timestamp,
    ),
    "pandas.Timedelta": _pandas("Timedelta", value="asm8"),
    "pandas.Interval": _pandas("Interval", left="left", right="right", closed="closed"),
    "pandas.Period": _pandas("Period", ordinal="ordinal", freq="freqstr"),
    "datetime": _Codec(_is(dt.datetime), str, dt.datetime.fromisoformat),
    "date": _Codec(_is(dt.date), str, dt.date.fromisoformat),
    "time": _Codec(_is(dt.time), str, dt.time.fromisoformat),
    "timedelta": _Codec(
        _is(dt.timedelta),
        lambda duration: [duration.days, duration.seconds, duration.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
    "decimal": _Codec(_is(Decimal), str, Decimal),
    "fraction": _Codec(_is(Fraction), Fraction.as_integer_ratio, lambda parts: Fraction(*parts)),
    "uuid": _Codec(_is(uuid.UUID), str, uuid.UUID),
}


def encode(value: object) -> tuple[Json, dict[str, Array]]:
    """Return JSON content, in which an object `{tag: content}` stands for any other type."""
    arrays: dict[int, tuple[str, Array]] = {}

    def convert(value: object, name: str) -> Json:
        if isinstance(value, int | float | str | None) and not isinstance(value, np.generic):
            return value
        if isinstance(value, list):
            return [convert(item, name) for item in value]
        if isinstance(value, Mapping):
            items = [(k, v, k if isinstance(k, str) else name) for k, v in value.items()]
            return {"dict": [[convert(k, name), convert(v, inner)] for k, v, inner in items]}
        if hasattr(value, "__array__") and not isinstance(value, np.generic):
            value = np.asarray(value)
            if not value.dtype.hasobject:
                return {"array": arrays.setdefault(id(value), (f"{len(arrays)}", value))[0]}
        for tag, codec in _CODECS.items():
            if codec.matches(value):
                return {tag: convert(codec.simplify(value), name)}
        what = "a callable" if callable(value) else f"a value of type {type(value).__name__}"
        raise ValueError(
            f"{name} holds {what}, which a model file cannot store: loading it would have to run "
            "code. Replace it with a plain value (set_params keeps the fit), or use pickle."
        )

    return convert(value, "the model"), dict(arrays.values())


def decode(content: Json, arrays: dict[str, Array]) -> Any:
    if isinstance(content, list):
        return [decode(item, arrays) for item in content]
    if not isinstance(content, dict):
        return content
    [(tag, inner)] = content.items()
    simple = decode(inner, arrays)
    if tag == "array":
        return arrays[simple]
    return dict(simple) if tag == "dict" else _CODECS[tag].restore(simple)
