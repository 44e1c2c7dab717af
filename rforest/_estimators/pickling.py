"""An estimator as plain values and arrays: the content of both pickles and model files."""

from __future__ import annotations

import inspect
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from .._persist.migrations import FORMAT_VERSION, migrate
from .._persist.state import State, forest_from_state, forest_to_state, reading, refuse_unknown

if TYPE_CHECKING:
    from .base import Estimator

_REQUESTS = "_metadata_request"  # where `set_fit_request` and its like leave their settings


def state_of(model: Estimator) -> State:
    attributes, kind = attributes_of(model), cast(Any, type(model))
    parameters = {name: attributes.pop(name) for name in _defaults(kind) if name in attributes}
    state = {"format_version": FORMAT_VERSION, "parameters": parameters, "attributes": attributes}
    if "_holder" in vars(model):
        state["forest"] = forest_to_state(model._fitted())
        if model._holder.awaits_threshold:
            state["awaits_threshold"] = True
    return state


def restore(model: Estimator, state: State) -> None:
    kind: Any = type(model)
    with reading(state):
        migrate(state, _defaults(kind).keys(), {base.__name__ for base in kind.__mro__})
        # What became of a subclass's parameters is its author's concern.
        if kind.__module__.partition(".")[0] == "rforest":
            refuse_unknown(state["parameters"], _defaults(kind))
        set_attributes(model, state["parameters"] | state["attributes"])
        if "forest" in state:
            forest = forest_from_state(state["forest"])
            reducer = forest.reducer.following(model.__dict__)
            model._wrap(forest.with_rules(forest.outcome, reducer), dict(model.__dict__))
            model._holder.awaits_threshold = "awaits_threshold" in state
            model._check_loaded()


def attributes_of(model: Estimator) -> State:
    """Return all attributes but those that follow from the forest."""
    attributes = dict(model.__dict__)
    if holder := attributes.pop("_holder", None):
        for name in *model._derived_attributes(holder.forest), "estimators_", "_member_template":
            attributes.pop(name, None)
    if _REQUESTS in attributes:
        by_method = vars(attributes[_REQUESTS]).items()
        attributes[_REQUESTS] = {
            method: dict(own.requests)
            for method, own in by_method
            if getattr(own, "requests", None)
        }
    return attributes


def set_attributes(model: Estimator, attributes: State) -> None:
    """A parameter that is younger than the stored model gets its default."""
    model.__dict__.update(_defaults(cast(Any, type(model))) | attributes)
    if isinstance(by_method := attributes.get(_REQUESTS), dict):
        del model.__dict__[_REQUESTS]
        requests = model.get_metadata_routing()
        for method, aliases in by_method.items():
            for parameter, alias in aliases.items():
                getattr(requests, method).add_request(param=parameter, alias=alias)
        model.__dict__[_REQUESTS] = requests


@cache
def _defaults(kind: Any) -> State:
    parameters = inspect.signature(kind.__init__).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}
