"""Nested Python values as JSON plus named arrays, keeping their types and running no code."""

import datetime
import decimal
from collections.abc import Callable
from typing import Any

import numpy as np

from .._forest.types import Array
from .._input.containers import is_pandas, is_polars

#: Values that are stored as their text.
_FROM_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}


def encode(value: Any) -> tuple[Any, dict[str, Any]]:
    """Return JSON content, in which an object `{tag: content}` stands for any other type."""
    arrays: dict[int, tuple[str, Array]] = {}

    def convert(value: Any, name: str) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": convert(np.asarray(value), name)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [convert(item, name) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": convert(list(value), name)}
        if isinstance(value, dict):
            items = [(k, v, k if isinstance(k, str) else name) for k, v in value.items()]
            return {"dict": [[convert(k, name), convert(v, inner)] for k, v, inner in items]}
        if isinstance(value, np.random.RandomState) and (state := _twister_state(value)):
            return {"random_state": convert(state, name)}
        if is_pandas(value, "Index") or is_pandas(value, "Series") or is_polars(value, "Series"):
            value = value.to_numpy()
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return {"objects": [value.shape, convert(value.ravel().tolist(), name)]}
            return {"array": arrays.setdefault(id(value), (f"{len(arrays)}", value))[0]}
        for tag, (kind, _) in _FROM_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        what = "a callable" if callable(value) else f"a value of type {type(value).__name__}"
        raise ValueError(
            f"{name} holds {what}, which a model file cannot store: loading it would have to run "
            "code. Replace it with a plain value (set_params keeps the fit), or use pickle."
        )

    return convert(value, "the model"), dict(arrays.values())


def _twister_state(random: np.random.RandomState) -> dict[str, Any] | None:
    state: Any = random.get_state(legacy=False)
    return state if state["bit_generator"] == "MT19937" else None


def decode(content: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(content, list):
        return [decode(item, arrays) for item in content]
    if not isinstance(content, dict):
        return content
    [(tag, inner)] = content.items()
    inner = decode(inner, arrays)
    match tag:
        case "array":
            return arrays[inner]
        case "scalar":
            return inner[()]
        case "tuple":
            return tuple(inner)
        case "dict":
            return dict(inner)
        case "objects":
            shape, items = inner
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "random_state":
            if not 0 <= inner["state"]["pos"] <= len(inner["state"]["key"]) == 624:
                raise ValueError("random_state is out of range")
            random = np.random.RandomState()
            random.set_state(inner)
            return random
    return _FROM_TEXT[tag][1](inner)
