"""Bring the state of an older format up to date, one version at a time.

A new parameter, fitted attribute, array of a tree or field of a sampling has a default, and needs
no step here. A step is for a change in the layout or the meaning of what is stored.
"""

from collections.abc import Callable

from .._forest.samples import Samples
from . import storage
from .attributes import Storable, sort_attributes
from .storage import State

FORMAT_VERSION = 3


def check_version(version: object) -> None:
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        newer = isinstance(version, int) and version > FORMAT_VERSION
        raise ValueError(
            f"The model has format version {version!r}, and this rforest reads up to "
            f"{FORMAT_VERSION}. "
            + ("It comes from a newer release: upgrade rforest." if newer else "It is damaged.")
        )


def migrate(state: State, kind: type[Storable]) -> None:
    """Change the state of a model of this class, in place, to the current format."""
    for version in range(state["format_version"], FORMAT_VERSION):
        _STEPS[version](state, kind)
        state["format_version"] = version + 1


def _from_format_1(state: State, kind: type[Storable]) -> None:
    attributes = state.pop("attributes")
    state.update(sort_attributes(attributes, kind))
    if "categories" not in state:
        return
    names = attributes.get("feature_names_in_", attributes.get("_forest_names"))
    state["schema"] = {
        "n_columns": attributes["n_features_in_"],
        "names": None if names is None else list(names),
        "kinds": {
            column: {"name": "category", "levels": levels, "trims": False}
            for column, levels in state.pop("categories").items()
        },
        "casts": True,
    }
    if "sample_starts" in (trees := state["trees"] or {}):
        arrays = [
            storage.split(name, trees.pop(name), dtypes)
            for name, dtypes in (
                ("sample_starts", ["u4"]),
                ("sample_values", ["f8"]),
                ("sample_cdf", ["f8"]),
            )
        ]
        samples = [
            Samples.of_running_shares(*parts) if len(parts[0]) else None
            for parts in zip(*arrays, strict=True)
        ]
        trees["samples"] = storage.samples_to_arrays(samples)


def _from_format_2(state: State, kind: type[Storable]) -> None:
    """Scores now follow `sample_weight`, which format 2 kept only times the classes' weights."""
    has_class_weights = state["parameters"].get("class_weight") is not None
    for sampling in state.get("members", state)["samplings"]["distinct"]:
        if (weights := sampling["weights"]) is not None:
            sampling["sample_weight"] = 1.0 * (weights > 0) if has_class_weights else weights


_STEPS: dict[int, Callable[[State, type[Storable]], None]] = {1: _from_format_1, 2: _from_format_2}
