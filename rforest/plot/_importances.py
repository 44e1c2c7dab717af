"""Importances of any kind, as bars."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._estimators.causal import CausalForest
from .._forest.types import Array
from ._bars import Bars

Source: TypeAlias = BaseEstimator | Mapping[str, Any] | ArrayLike


class _Importances(NamedTuple):
    lengths: ArrayLike
    names: Iterable[object] | None
    label: str
    errors: Array | None = None


def importances(
    source: Source,
    feature_names: Iterable[object] | None = None,
    *,
    top: int | None = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw importances as horizontal bars, the largest at the top.

    Parameters
    ----------
    source : fitted model, array or Bunch
        A permutation importance's standard deviations become error bars. SHAP values become their
        mean size over the rows, added up over any classes or outputs. Two classes mirror each
        other, and count once.
    feature_names : list of str, optional
        By default, those that the model was fitted with.
    top : int or None
        How many bars to draw at most.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    lengths, names, label, errors = _read(source)
    values = np.asarray(lengths, float)
    names = names if feature_names is None else feature_names
    names = [f"x{index}" for index in range(values.size)] if names is None else list(names)
    if values.shape != (len(names),):
        raise ValueError(f"There are {len(names)} names for importances of shape {values.shape}.")
    bars = Bars(names, np.argsort(-values, kind="stable"), top, ax)
    shown = bars.columns
    bars.ax.barh(range(len(shown)), values[shown], xerr=None if errors is None else errors[shown])
    bars.ax.set_xlabel(label + bars.note)
    return bars.ax


def _read(source: Source) -> _Importances:
    if hasattr(source, "fit"):
        model = cast(BaseEstimator, source)
        names = getattr(model, "feature_names_in_", None)
        gain = (
            "differences in effect" if isinstance(model, CausalForest) else "decrease in impurity"
        )
        return _Importances(model.feature_importances_, names, f"Share of the {gain}")
    if not isinstance(source, Mapping):
        return _Importances(source, getattr(source, "keys", lambda: None)(), "Importance")
    if "base_values" in source:
        return _Importances(
            _mean_sizes(source), source["feature_names"], "Mean absolute SHAP value"
        )
    names, errors = source.get("feature_names"), source["importances_std"]
    return _Importances(source["importances_mean"], names, "Fall in score when shuffled", errors)


def by_column(explanation: Mapping[str, Any]) -> Array:
    """Return SHAP values as (rows, columns, classes or outputs), with interactions added up."""
    values, base_values = explanation["values"], explanation["base_values"]
    return np.atleast_3d(values.sum(axis=2) if values.ndim == base_values.ndim + 2 else values)


def _mean_sizes(explanation: Mapping[str, Any]) -> Array:
    values = by_column(explanation)
    counted = without_mirror_images(values, np.atleast_1d(explanation["base_values"][0]))
    return np.abs(values).mean(axis=0)[:, counted].sum(axis=1)


def without_mirror_images(values: Array, base_values: Array) -> list[int]:
    """List the places on the last axis, but for the first of two probabilities that add up to 1."""
    counted, place = [], 0
    while place < len(base_values):
        pair = slice(place, place + 2)
        is_mirrored = np.isclose(base_values[pair].sum(), 1) and np.allclose(
            values[:, :, pair].sum(axis=2), 0
        )
        place += int(is_mirrored and place + 1 < len(base_values))
        counted.append(place)
        place += 1
    return counted
