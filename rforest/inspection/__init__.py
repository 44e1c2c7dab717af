"""Ask a fitted forest why it predicts as it does, how many trees it needs, and if rows drift."""

from ._dependence import partial_dependence
from ._drift import drift
from ._out_of_bag import oob_curve, oob_permutation_importance
from ._proximity import proximity
from ._shap import shap_values
from ._text import export_text

__all__ = [
    "drift",
    "export_text",
    "oob_curve",
    "oob_permutation_importance",
    "partial_dependence",
    "proximity",
    "shap_values",
]
