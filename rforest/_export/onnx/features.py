"""From the graph's inputs to the matrix that the trees test."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from ..._forest.types import Array
from ..._input.kinds import Categories, Dates, Identifiers, Kind, Numbers, Ordered
from ..._input.schema import Schema
from ..._input.text import parse_date
from ..._model.fitted import FittedForest
from ..._model.isolation import YEARS_AHEAD, MeanPathLength
from ..limits import ExportError
from .calendar import calendar_parts
from .graph import ML_DOMAIN, TEXT, TRIMMING_OPSET, Graph, Input


def input_type(kind: Kind) -> np.dtype:
    """Return the type that holds a column's values without loss."""
    levels = kind.levels if isinstance(kind, Categories) else []
    is_text = isinstance(kind, Identifiers) and kind.is_text
    if is_text or not all(isinstance(level, int | float | None) for level in levels):
        return TEXT
    has_long_codes = any(isinstance(level, int) and abs(level) > 2**53 for level in levels)
    return np.dtype(np.int64 if has_long_codes else np.float64)


def read_columns(
    graph: Graph, inputs: Sequence[Input], forest: FittedForest, dtype: np.dtype
) -> dict[int, str]:
    """Return matrices that make up the features side by side, each under its first feature.

    A category has a matrix to itself, which holds its code plus 1, or 0 in place of NaN.
    """
    schema, pieces, first = forest.schema, {}, 0
    for given in inputs:
        columns = range(first, first + given.n_columns)
        first = columns.stop
        if given.dtype != TEXT and all(isinstance(schema.kind_of(c), Numbers) for c in columns):
            pieces[columns.start] = given.name
            continue
        for place, column in enumerate(columns):
            cells = graph.take(given.name, [place], axis=1)
            pieces[column] = _as_numbers(graph, cells, given, schema, column)
    if schema.dates_with_parts:
        pieces[schema.n_columns] = calendar_parts(graph, pieces, schema)
    if isinstance(forest.reducer, MeanPathLength):
        for column, median, last in forest.reducer.date_ranges:
            pieces[column] = _without_later_dates(graph, pieces[column], median, last)
    return {feature: graph.cast(piece, dtype) for feature, piece in pieces.items()}


def _without_later_dates(graph: Graph, dates: str, median: float, last: float) -> str:
    """As `MeanPathLength.prepare`."""
    is_later, is_far = (graph.add("Greater", dates, np.array(last + by)) for by in (0, YEARS_AHEAD))
    return graph.add("Where", graph.add("Xor", is_later, is_far), np.array(median), dates)


def column_types(inputs: Sequence[Input]) -> Iterator[np.dtype]:
    return (given.dtype for given in inputs for _ in range(given.n_columns))


def _as_numbers(graph: Graph, cells: str, given: Input, schema: Schema, column: int) -> str:
    kind, name = schema.kind_of(column), schema.column_title(column)
    if isinstance(kind, Categories):
        keys, numbers = _level_keys(kind, name, given.dtype)
        if given.dtype == TEXT and kind.trims and graph.opset >= TRIMMING_OPSET:
            cells, keys = graph.trim(cells), np.array([key.strip(" ") for key in keys], TEXT)
        elif given.dtype == TEXT and kind.has_spellings:
            raise ExportError(
                f"Some levels of {name} come both with and without spaces around them. To take "
                f"those for one level, ONNX needs target_opset={TRIMMING_OPSET} or later."
            )
        if given.dtype == TEXT and kind.folds:
            keys, numbers = _with_usual_spellings(kind, keys, numbers)
        numbers = np.r_[numbers, kind.read(np.nan), kind.unseen]
        if not isinstance(kind, Ordered):
            numbers = np.nan_to_num(numbers + 1)
        return _look_up(graph, cells, given.dtype, keys, numbers[:-2], *numbers[-2:].tolist())
    if given.dtype == TEXT:
        unit = "" if isinstance(kind, Numbers) else " Give it their seconds, as float64."
        unit += " One step of a pipeline cannot pass on both text and numbers: leave that step out."
        raise ExportError(
            f"The model takes {kind.holds} in {name}, but its ONNX input is text.{unit}"
        )
    if not isinstance(kind, Dates):
        return cells
    if given.dtype not in (np.float64, np.int64):
        raise ExportError(
            f"An ONNX input of {given.dtype} cannot hold each second of the dates in {name}. Give "
            "it their seconds since 1970 as float64."
        )
    return graph.cast(cells, np.float64)


def _level_keys(kind: Categories, name: str, dtype: np.dtype) -> tuple[Array, Array]:
    """Return the levels in an input's type, if the model still knows them so, and their numbers."""
    is_present = np.array([level is not None or not kind.trims for level in kind.levels], bool)
    levels, numbers = (
        np.fromiter(kind.levels, object)[is_present],
        np.array(kind.numbers)[is_present],
    )
    with suppress(TypeError, ValueError, OverflowError):
        keys = np.fromiter(map(str, levels), object) if dtype == TEXT else levels.astype(dtype)
        is_known = list(map(kind.read, keys.tolist())) == numbers.tolist()
        if dtype != TEXT:  # the operator has no keys of float64
            keys = keys.astype(np.int64 if (keys % 1 == 0).all() else np.float32)
        if is_known and len(set(keys.tolist())) == len(keys):
            return keys, numbers
    raise ExportError(
        f"An ONNX input of type {'string' if dtype == TEXT else dtype} cannot name each level of "
        f"{name}, such as {levels[-1]!r}. Give the input the type of the levels, or turn them into "
        "text before fitting."
    )


def usual_spellings(text: str) -> list[str]:
    """ONNX cannot ignore letter case or Unicode form, so a graph lists the usual ones."""
    cases = (text, text.lower(), text.upper(), text.title(), text.capitalize())
    if len(text) == len("2016-01-08") and parse_date(text):
        return [text, f"{text}T00:00:00.000Z"]  # as JavaScript writes a day
    return [*dict.fromkeys(normalize(form, one) for one in cases for form in ("NFC", "NFD"))]


def _with_usual_spellings(kind: Categories, keys: Array, numbers: Array) -> tuple[Array, Array]:
    found = dict(zip(keys.tolist(), numbers.tolist(), strict=True))
    for key, number in list(found.items()):
        found |= {one: number for one in usual_spellings(key) if kind.read(one) == number}
    return np.array(list(found), TEXT), np.array(list(found.values()))


def _look_up(
    graph: Graph,
    cells: str,
    dtype: np.dtype,
    keys: Array,
    numbers: Array,
    missing: float,
    unseen: float,
) -> str:
    def encode(value: str, keys_name: str) -> str:
        table = {keys_name: keys.tolist(), "values_floats": numbers.tolist()}
        options = {"op_domain": ML_DOMAIN, "op_version": 2, "default_float": unseen}
        return graph.add("LabelEncoder", value, **table, **options)

    if dtype == TEXT:
        if "" not in keys:
            keys, numbers = np.append(keys, ""), np.append(numbers, missing)
        return encode(cells, "keys_strings")
    if not len(keys):
        keys, numbers = np.array([0]), np.array([unseen])
    cast, precise = graph.cast(cells, keys.dtype), graph.cast(cells, np.float64)
    if keys.dtype == np.float32:
        found = encode(cast, "keys_floats")
    else:
        is_whole = graph.add("Equal", graph.cast(cast, np.float64), precise)
        found = graph.add("Where", is_whole, encode(cast, "keys_int64s"), np.array(unseen, "f4"))
    return graph.add("Where", graph.add("IsNaN", precise), np.array(missing, "f4"), found)
