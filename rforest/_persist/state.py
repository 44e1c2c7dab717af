"""An estimator as plain values and arrays: the content of both pickles and model files.

docs/model-format.md describes it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Protocol

import numpy as np

from .._forest.sampling import Sampling
from .._forest.tree import Shape, Tree
from .._forest.types import MAX_COLUMNS
from .._input.kinds import KINDS, Categories, Dates, Ordered
from .._input.schema import Schema
from .._input.times import CALENDAR_PARTS, DAY, date_at
from . import storage
from .attributes import Storable, attributes_of, set_attributes, sort_attributes, unknown_names
from .migrations import FORMAT_VERSION, check_version, migrate
from .storage import State, is_count, is_number, is_rising, require


class Model(Storable, Protocol):
    _schema: Schema
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool: ...

    def _reset_cache(self) -> None: ...

    def _shape(self) -> Shape: ...

    def _check_fitted(self) -> None: ...


class _NewerModelError(ValueError):
    pass


def export_state(model: Model, trees: list[Tree]) -> State:
    state = {"format_version": FORMAT_VERSION, **sort_attributes(attributes_of(model), type(model))}
    if model.__sklearn_is_fitted__():
        state["schema"] = _schema_to_dict(model._schema)
        state["trees"] = storage.trees_to_arrays(trees) if trees else None
    return state


def import_state(model: Model, state: State) -> list[Tree] | None:
    """Restore the attributes, and return the checked trees; None if the model was not fitted."""
    kind = type(model)
    migrate(state, kind)
    # What became of a subclass's parameters is its author's concern.
    if kind.__module__.partition(".")[0] == "rforest" and (unknown := unknown_names(state, kind)):
        raise _NewerModelError(
            f"The model has {unknown[0]!r}, which comes from a newer release: upgrade rforest."
        )
    set_attributes(model, state["parameters"] | state["fitted"] | state["extras"])
    if "trees" not in state:
        return None
    model._schema = _schema_from_dict(**state["schema"])
    require(model.n_features_in_ == model._schema.n_columns, "the numbers of columns disagree")
    model._check_fitted()
    model._reset_cache()
    return storage.trees_from_arrays(state["trees"], model._shape()) if state["trees"] else []


def _schema_to_dict(schema: Schema) -> State:
    kinds = {
        column: {"name": kind.name} | {one.name: getattr(kind, one.name) for one in fields(kind)}
        for column, kind in schema.kinds.items()
    }
    names = None if schema.names is None else list(schema.names)
    return {"n_columns": schema.n_columns, "names": names, "kinds": kinds, "casts": schema.casts}


def _schema_from_dict(
    n_columns: int, names: list[str] | None, kinds: dict[int, State], casts: bool = False
) -> Schema:
    require(is_count(n_columns, MAX_COLUMNS), "the number of columns is out of range")
    require(names is None or len(names) == n_columns, "names and columns disagree")
    require(all(isinstance(name, str) for name in names or ()), "a column's name is no text")
    require(all(is_count(column + 1, n_columns) for column in kinds), "a column does not exist")
    found = {}
    for column, stored in kinds.items():
        settings = dict(stored)
        found[column] = kind = KINDS[settings.pop("name")](**settings)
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


def export_samplings(samplings: list[Sampling | None]) -> State:
    """Store each sampling once, however many trees share it."""
    distinct = {sampling: None for sampling in samplings if sampling is not None}
    index_of = {sampling: index for index, sampling in enumerate(distinct)}
    return {
        "distinct": [storage.sampling_to_dict(sampling) for sampling in distinct],
        "indices": [None if sampling is None else index_of[sampling] for sampling in samplings],
    }


def import_samplings(stored: State) -> list[Sampling | None]:
    distinct = [storage.sampling_from_dict(sampling) for sampling in stored["distinct"]]
    return [None if index is None else distinct[index] for index in stored["indices"]]


@contextmanager
def reading(state: object) -> Iterator[None]:
    """Check the version, and report whatever is wrong with the rest as damage."""
    check_version(state.get("format_version") if isinstance(state, dict) else None)
    try:
        yield
    except _NewerModelError as error:
        raise ValueError(str(error)) from None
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
