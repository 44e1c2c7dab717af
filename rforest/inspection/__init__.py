"""Ask a fitted forest which features matter, how many trees it needs, and which rows are alike."""

from ._out_of_bag import oob_curve, oob_permutation_importance
from ._proximity import proximity

__all__ = ["oob_curve", "oob_permutation_importance", "proximity"]
