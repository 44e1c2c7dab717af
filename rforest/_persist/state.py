"""A fitted forest as plain values and arrays. docs/model-format.md describes them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from .._forest.sampling import Bag, Sampling
from .._forest.stored import Stored, is_count, is_number, is_rising, require
from .._forest.types import MAX_COLUMNS
from .._input.kinds import KINDS, Categories, Dates, Ordered
from .._input.schema import Schema
from .._input.times import CALENDAR_PARTS, DAY, date_at
from .._model.fitted import FittedForest
from .._model.outcomes import Outcome, shape_of
from .._model.reducers import Reducer
from .._model.seen_rows import SeenRows
from .._model.summary import TableSummary
from .migrations import check_version
from .trees import State, trees_from_arrays, trees_to_arrays

__all__ = ["NewerModelError", "State", "forest_from_state", "forest_to_state", "reading"]

_Value = TypeVar("_Value", bound=Stored)


class NewerModelError(Exception):
    """A model holds something, which this names, that would otherwise be silently ignored."""


def forest_to_state(forest: FittedForest) -> State:
    """Each sampling is stored once, however many trees share it."""
    samplings = forest.samplings
    return {
        "schema": schema_to_dict(forest.schema),
        "outcome": _to_dict(forest.outcome),
        "reducer": _to_dict(forest.reducer),
        "trees": trees_to_arrays(forest.trees) if forest.trees else None,
        "weights": forest.weights,
        "samplings": list(map(_to_dict, samplings)),
        "bags": [[sampling and samplings.index(sampling), seed] for sampling, seed in forest.bags],
        "summary": _to_dict(forest.summary),
        "seen_rows": _to_dict(forest.seen_rows),
    }


def forest_from_state(state: State) -> FittedForest:
    schema, outcome = schema_from_dict(**state["schema"]), _from_dict(state["outcome"], Outcome)
    reducer, shape = _from_dict(state["reducer"], Reducer), shape_of(schema, outcome)
    trees = trees_from_arrays(state["trees"], shape) if state["trees"] else []
    reducer.check_for(shape)
    samplings = {index: _from_dict(own, Sampling) for index, own in enumerate(state["samplings"])}
    bags = [Bag(None if index is None else samplings[index], seed) for index, seed in state["bags"]]
    require(
        all(seed is None or is_count(seed + 1, 2**32) for _, seed in bags), "a seed is out of range"
    )
    weights = list(state["weights"])
    require(len(trees) == len(bags) == len(weights), "the tree counts disagree")
    require(all(map(is_number, weights)), "a tree's weight is no number")
    if (summary := state.get("summary")) is not None:
        summary = _from_dict(summary, TableSummary)
        summary.check_for(schema)
    if (seen_rows := state.get("seen_rows")) is not None:
        seen_rows = _from_dict(seen_rows, SeenRows)
    forest = FittedForest(schema, outcome, reducer, trees, bags, weights, summary, seen_rows)
    if trees:
        _ = forest.ensemble  # which checks the weights, and would slow the first prediction
    return forest


def fields_of(value: Any) -> State:
    """Unlike `dataclasses.asdict`, this copies nothing."""
    return {one.name: getattr(value, one.name) for one in fields(value)}


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(names).difference(known):
        raise NewerModelError(min(unknown))


def _to_dict(value: Any) -> Any:
    if (name := Stored.names.get(type(value))) is None:
        return value
    return {"class": name} | fields_of(value)


def _from_dict(stored: State, base: type[_Value]) -> _Value:
    if isinstance(stored, base):
        return stored
    given = dict(stored)
    name = given.pop("class")
    require(isinstance(name, str), "a class has no name")
    value = _make(Stored.classes_by_name, name, given)
    require(isinstance(value, base), f"{name} is no {base.__name__}")
    value.check()
    return value


def _make(classes: Mapping[str, Any], name: str, given: State) -> Any:
    refuse_unknown([name], classes)
    refuse_unknown(given, (one.name for one in fields(classes[name])))
    return classes[name](**given)


def schema_to_dict(schema: Schema) -> State:
    kinds = {column: {"name": kind.name} | fields_of(kind) for column, kind in schema.kinds.items()}
    names = None if schema.names is None else list(schema.names)
    return {"n_columns": schema.n_columns, "names": names, "kinds": kinds, "casts": schema.casts}


def schema_from_dict(
    n_columns: int, names: list[str] | None, kinds: dict[int, State], casts: bool = False
) -> Schema:
    require(is_count(n_columns, MAX_COLUMNS), "the number of columns is out of range")
    require(names is None or len(names) == n_columns, "names and columns disagree")
    require(all(isinstance(name, str) for name in names or ()), "a column's name is no text")
    require(all(is_count(column + 1, n_columns) for column in kinds), "a column does not exist")
    found = {}
    for column, stored in kinds.items():
        settings = dict(stored)
        found[column] = kind = _make(KINDS, settings.pop("name"), settings)
        if isinstance(kind, Categories):
            require(isinstance(kind.levels, list), "a category has no levels")
            flags = (kind.trims, kind.has_spellings, kind.folds)
            require(
                all(isinstance(flag, bool) for flag in flags), "a category's flag is no boolean"
            )
        if isinstance(kind, Dates):
            date_at(0, kind.zone)  # raises if the zone does not exist
            require(set(kind.parts) <= set(CALENDAR_PARTS), "a calendar part does not exist")
            are_offsets = all(type(one) is int and abs(one) < DAY for one in kind.offsets)
            require(are_offsets, "an offset from UTC is out of range")
        elif isinstance(kind, Ordered):
            require(len(kind.ranks) == len(kind.levels), "levels and ranks disagree")
            require(is_rising(np.array(kind.ranks, float)), "the ranks of levels do not rise")
            require(kind.unseen_rank is None or is_number(kind.unseen_rank), "a rank is no number")
    return Schema(n_columns, found, None if names is None else tuple(names), casts)


@contextmanager
def reading(state: object) -> Iterator[None]:
    """Check the version, and report whatever is wrong with the rest as damage."""
    check_version(state.get("format_version") if isinstance(state, dict) else None)
    try:
        yield
    except NewerModelError as error:
        message = (
            f"The model has {str(error)!r}, which comes from a newer release: upgrade rforest."
        )
        raise ValueError(message) from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"The model is damaged: {cause}.") from error
