"""An estimator's attributes, sorted by what its class declares."""

from typing import Protocol

from sklearn.utils.metadata_routing import MetadataRequest

from .storage import State

_STORED_APART = frozenset({"_schema", "_cache", "_tree", "_sampling", "estimators_"})
_REQUESTS = "_metadata_request"  # where `set_fit_request` and its like leave their settings


class Storable(Protocol):
    @classmethod
    def _stored_parameters(cls) -> dict[str, object]:
        """Return each parameter, with its value in a model that was stored without it."""

    @classmethod
    def _fitted_names(cls) -> frozenset[str]:
        """Return the attributes that a fit may set."""

    def _get_metadata_request(self) -> MetadataRequest: ...


def attributes_of(model: Storable) -> State:
    """Return all but the attributes that have a stored form of their own."""
    attributes = {name: value for name, value in vars(model).items() if name not in _STORED_APART}
    if _REQUESTS in attributes:
        attributes[_REQUESTS] = attributes[_REQUESTS]._serialize()
    return attributes


def set_attributes(model: Storable, attributes: State) -> None:
    vars(model).update(model._stored_parameters() | attributes)
    if isinstance(by_method := attributes.get(_REQUESTS), dict):
        del vars(model)[_REQUESTS]
        requests = model._get_metadata_request()
        for method, aliases in by_method.items():
            for parameter, alias in aliases.items():
                getattr(requests, method).add_request(param=parameter, alias=alias)
        vars(model)[_REQUESTS] = requests


def sort_attributes(attributes: State, kind: type[Storable]) -> dict[str, State]:
    """Part the parameters and the results of a fit from whatever else was put on a model."""
    parameters, fitted = kind._stored_parameters(), kind._fitted_names()
    sections: dict[str, State] = {"parameters": {}, "fitted": {}, "extras": {}}
    for name, value in attributes.items():
        section = "parameters" if name in parameters else "fitted" if name in fitted else "extras"
        sections[section][name] = value
    return sections


def unknown_names(state: State, kind: type[Storable]) -> list[str]:
    """Return what a state holds that the class has no meaning for, and would silently ignore."""
    parameters = state["parameters"].keys() - kind._stored_parameters().keys()
    return sorted(parameters | state["fitted"].keys() - kind._fitted_names())
