"""Bring the state of an older format up to date, one version at a time.

A new parameter, array of a tree, or field of a stored value has a default, and needs no step here.
A step is for a change in the layout or the meaning of what is stored.
"""

from collections.abc import Container

import numpy as np

from .._core.reduce import sample_lists
from .._forest.samples import Samples, SampleTable
from .._forest.stored import require
from .._forest.types import Array
from .trees import State, samples_to_arrays, split

FORMAT_VERSION = 3

#: The attributes of format 2 that are now part of the forest, or follow from it.
_MOVED = {
    *("n_features_in_", "is_categorical_", "n_outputs_", "classes_", "n_classes_", "unique_times_"),
    *("is_event_time_", "_n_samples", "_n_samples_bootstrap", "_sample_weight", "_forest_names"),
    *("_calibration", "_interval_scores", "_expected_length", "_times_checksum"),
}


def check_version(version: object) -> None:
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        newer = isinstance(version, int) and version > FORMAT_VERSION
        raise ValueError(
            f"The model has format version {version!r}, and this rforest reads up to "
            f"{FORMAT_VERSION}. "
            + ("It comes from a newer release: upgrade rforest." if newer else "It is damaged.")
        )


def migrate(state: State, parameters: Container[str], classes: Container[str]) -> None:
    """Change a state in place. Its estimator has these parameters, and classes of these names."""
    if state["format_version"] == 1:
        _from_format_1(state, parameters)
    if state["format_version"] <= 2:
        _from_format_2(state, classes)
    # The first models of format 3 lack this field too.
    for sampling in state["forest"]["samplings"] if "forest" in state else ():
        sampling.setdefault("subsets_by_numpy", not sampling["by_probability"])
    state["format_version"] = FORMAT_VERSION


def _from_format_1(state: State, parameters: Container[str]) -> None:
    fitted = state.pop("attributes")
    own = {name: fitted.pop(name) for name in list(fitted) if name in parameters}
    state.update(parameters=own, fitted=fitted, extras={})
    if "categories" not in state:
        return
    names = fitted.get("feature_names_in_", fitted.get("_forest_names"))
    state["schema"] = {
        "n_columns": fitted["n_features_in_"],
        "names": None if names is None else list(names),
        "kinds": {
            column: {"name": "category", "levels": levels, "trims": False}
            for column, levels in state.pop("categories").items()
        },
        "casts": True,
    }
    if "sample_starts" in (trees := state["trees"] or {}):
        types = {"sample_starts": "u4", "sample_values": "f8", "sample_cdf": "f8"}
        arrays = [split(name, trees.pop(name), [dtype]) for name, dtype in types.items()]
        samples = [_samples_of(*own) if len(own[0]) else None for own in zip(*arrays, strict=True)]
        trees["samples"] = samples_to_arrays(samples)


def _samples_of(starts: Array, values: Array, shares: Array) -> Samples:
    """In format 1, the starts serve all outputs, and the weights are running sums."""
    firsts = (np.arange(0, len(values), int(starts[-1]))[:, None] + starts[:-1]).ravel()
    weights = np.diff(shares, prepend=0)
    weights[firsts] = shares[firsts]
    ends = np.append(firsts[1:], len(values)).astype(np.int64)
    require((ends > firsts).all(), "the leaves' samples are empty or cut off")
    entries, counts = np.arange(len(values), dtype=np.uint32), np.ones(len(values), np.int64)
    samples = Samples(SampleTable(values, weights), *sample_lists.encode(ends, entries, counts))
    samples.check(len(firsts))
    return samples


def _from_format_2(state: State, classes: Container[str]) -> None:
    """Gather into the forest what was spread over the estimator's attributes and its members."""
    old, members = state.pop("fitted") | state.pop("extras"), state.get("members")
    state["attributes"] = {name: value for name, value in old.items() if name not in _MOVED}
    if "_forest_names" in old:  # which marked a forest's tree
        state["attributes"].setdefault("_combined_by", "mean")
    if "trees" not in state:
        return
    samplings = (members or state).pop("samplings")
    seeds = [state["parameters"].get("random_state")]
    if members is not None:
        seeds = [(members["shared"] | own).get("random_state") for own in members["own"]]
        for own in members["shared"], *members["own"]:
            for name in _MOVED - {"classes_"}:  # users can relabel one tree
                own.pop(name, None)
    require(
        old["n_features_in_"] == state["schema"]["n_columns"], "the numbers of columns disagree"
    )
    has_class_weights = state["parameters"].get("class_weight") is not None
    state["forest"] = {
        "schema": state.pop("schema"),
        "trees": state.pop("trees"),
        **_outcome_and_reducer(old, classes),
        "weights": [1.0] * len(seeds),
        "samplings": [_sampling_of(own, has_class_weights) for own in samplings["distinct"]],
        "bags": [
            [at, None if at is None else seed]
            for at, seed in zip(samplings["indices"], seeds, strict=True)
        ],
    }


def _sampling_of(old: State, has_class_weights: bool) -> State:
    """Format 2 kept `sample_weight` only as a product with the weights of the classes."""
    weights, old["by_probability"] = old["weights"], old.pop("by_odds", False)
    if weights is not None and has_class_weights:
        weights = 1.0 * (weights > 0)
    return old | {"class": "sampling", "sample_weight": weights}


def _outcome_and_reducer(old: State, classes: Container[str]) -> State:
    outcome: State = {"class": "regression", "n_outputs": old["n_outputs_"]}
    reducer: State = {"class": "aggregation"}
    if "classes_" in old:
        labels = [old["classes_"]] if old["n_outputs_"] == 1 else old["classes_"]
        outcome = {"class": "classification", "labels": list(map(np.asarray, labels))}
        if calibration := old.get("_calibration"):
            reducer = {"class": "calibrated", **calibration, "n_classes": tuple(map(len, labels))}
            reducer["learnt_for"] = calibration["aggregation"]
    elif "RandomForestQuantileRegressor" in classes:
        reducer = {"class": "quantiles", **(old.get("_interval_scores") or {})}
    elif "RandomSurvivalForest" in classes:
        outcome = {
            "class": "survival",
            "times": old["unique_times_"],
            "is_event_time": old["is_event_time_"],
        }
        reducer = {"class": "mean risk"}
    elif "IsolationForest" in classes:
        outcome["class"] = "noise"
        reducer = {"class": "mean path length", "expected_length": old["_expected_length"]}
    elif "RandomTreesEmbedding" in classes:
        outcome["class"], reducer["class"] = "noise", "leaf indicators"
    return {"outcome": outcome, "reducer": reducer}
