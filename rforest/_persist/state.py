"""A fitted estimator as plain values and arrays: the content of both pickles and model files.

docs/model-format.md describes it. Any change needs a new version, and a way to read the old.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._estimators.base import Cache, Estimator
from .._forest.sampling import Sampling
from .._forest.tree import Tree
from .._input.schema import Schema
from . import storage

FORMAT_VERSION = 1
_STORED_APART = frozenset({"_schema", "_columns", "_cache", "_tree", "_sampling", "estimators_"})


def attributes_of(model: Estimator) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name not in _STORED_APART}


def export_state(model: Estimator, trees: list[Tree]) -> dict[str, Any]:
    state = {"format_version": FORMAT_VERSION, "attributes": attributes_of(model)}
    if model.__sklearn_is_fitted__():
        state["categories"] = model._schema.categories
        state["trees"] = storage.trees_to_arrays(trees) if trees else None
    return state


def import_state(model: Estimator, state: dict[str, Any]) -> list[Tree] | None:
    """Restore the attributes, and return the checked trees; None if the model was not fitted."""
    model.__dict__.update(state["attributes"])
    if "trees" not in state:
        return None
    storage.require(0 < model.n_features_in_ <= storage.MAX_COLUMNS, "bad number of features")
    model._schema = model.__dict__["_columns"] = Schema(model.n_features_in_, state["categories"])
    model._cache = Cache()
    return storage.trees_from_arrays(state["trees"], model._shape()) if state["trees"] else []


def export_samplings(samplings: list[Sampling | None]) -> dict[str, Any]:
    """Store each sampling once, however many trees share it."""
    distinct = {sampling: None for sampling in samplings if sampling is not None}
    index_of = {sampling: index for index, sampling in enumerate(distinct)}
    return {
        "distinct": [storage.sampling_to_dict(sampling) for sampling in distinct],
        "indices": [None if sampling is None else index_of[sampling] for sampling in samplings],
    }


def import_samplings(stored: dict[str, Any]) -> list[Sampling | None]:
    distinct = [storage.sampling_from_dict(sampling) for sampling in stored["distinct"]]
    return [None if index is None else distinct[index] for index in stored["indices"]]


def check_version(version: Any) -> None:
    if version != FORMAT_VERSION:
        newer = isinstance(version, int) and version > FORMAT_VERSION
        raise ValueError(
            f"The model has format version {version!r}, and this rforest reads {FORMAT_VERSION}. "
            + ("It comes from a newer release: upgrade rforest." if newer else "It is damaged.")
        )


@contextmanager
def reading(state: Any) -> Iterator[None]:
    """Check the version, and report whatever is wrong with the rest as damage."""
    check_version(state.get("format_version") if isinstance(state, dict) else None)
    try:
        yield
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
