"""Plots that scikit-learn's Displays do not give. Each takes an optional Axes, and returns it."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("rforest.plot needs matplotlib, which the 'plot' extra installs.") from error

from ._curves import curves, oob_curve
from ._dependence import partial_dependence
from ._drift import drift
from ._gain import gain_curve
from ._importances import importances
from ._selection import selection
from ._tree import tree
from ._waterfall import waterfall

__all__ = [
    "curves",
    "drift",
    "gain_curve",
    "importances",
    "oob_curve",
    "partial_dependence",
    "selection",
    "tree",
    "waterfall",
]
