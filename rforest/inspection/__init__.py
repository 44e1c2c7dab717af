"""Ask a fitted forest why it predicts as it does, and how many trees it needs."""

from ._dependence import partial_dependence
from ._out_of_bag import oob_curve, oob_permutation_importance
from ._proximity import proximity
from ._shap import shap_values
from ._text import export_text

__all__ = [
    "export_text",
    "oob_curve",
    "oob_permutation_importance",
    "partial_dependence",
    "proximity",
    "shap_values",
]
