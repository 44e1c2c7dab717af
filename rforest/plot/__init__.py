"""Plots that scikit-learn's Displays do not give. Each takes an optional Axes, and returns it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("rforest.plot needs matplotlib, which the 'plot' extra installs.") from error

__all__ = ["curves", "importances", "oob_curve"]

# Names are text, even with a dollar sign in them.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def importances(
    source: Any, feature_names: Any = None, *, top: int | None = 30, ax: Axes | None = None
) -> Axes:
    """Draw the `top` importances as horizontal bars, the largest at the top.

    `source` is a fitted model, an array, or a permutation importance, whose standard deviations
    become error bars. Names default to those that the model was fitted with.
    """
    errors, label, names = None, "Importance", None
    if isinstance(source, Mapping):
        values, errors = source["importances_mean"], source["importances_std"]
        label, names = "Fall in score when shuffled", source.get("feature_names")
    elif hasattr(source, "fit"):
        values = source.feature_importances_
        label, names = (
            "Share of the decrease in impurity",
            getattr(source, "feature_names_in_", None),
        )
    else:
        values, names = source, getattr(source, "keys", lambda: None)()
    values = np.asarray(values, float)
    names = names if feature_names is None else feature_names
    names = [f"x{index}" for index in range(values.size)] if names is None else list(names)
    if values.shape != (len(names),):
        raise ValueError(f"There are {len(names)} names for importances of shape {values.shape}.")
    if top is not None and top < 1:
        raise ValueError(f"top must be at least 1, or None for all features; got {top}.")

    order = np.argsort(-values, kind="stable")[:top][::-1]
    ax = ax or _new_axes(height=1.2 + 0.28 * len(order))
    ax.barh(range(len(order)), values[order], xerr=None if errors is None else errors[order])
    ax.set_yticks(range(len(order)), [str(names[index]) for index in order], **_LITERAL)
    if len(order) < len(values):
        label += f" (top {len(order)} of {len(values)})"
    ax.set_xlabel(label)
    return ax


def curves(
    x: Any, lines: Mapping[Any, Any], *, xlabel: str = "", ylabel: str = "", ax: Axes | None = None
) -> Axes:
    """Draw one named line for each entry of `lines`, such as errors against a parameter."""
    ax = ax or _new_axes()
    marker = "o" if len(x) <= 20 else None
    for name, y in lines.items():
        # A legend skips labels that start with an underscore, unless a zero-width space leads.
        label = f"\u200b{name}" if str(name).startswith("_") else str(name)
        ax.plot(x, y, marker=marker, label=label)
    if np.asarray(x).dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(xlabel, **_LITERAL)
    ax.set_ylabel(ylabel, **_LITERAL)
    if any(str(name) for name in lines):
        for text in ax.legend().get_texts():
            text.set(**_LITERAL)
    return ax


def oob_curve(scores: Any, *, label: str = "", ax: Axes | None = None) -> Axes:
    """Draw the result of `rforest.inspection.oob_curve` against the number of trees."""
    n_trees = np.arange(1, len(scores) + 1)
    return curves(n_trees, {label: scores}, xlabel="Trees", ylabel="Out-of-bag score", ax=ax)


def _new_axes(height: float = 4.0) -> Axes:
    return plt.subplots(figsize=(6.4, height), layout="constrained")[1]
