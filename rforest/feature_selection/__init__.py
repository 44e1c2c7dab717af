"""Choose the columns that say something about the target."""

from ._boruta import BorutaSelector

__all__ = ["BorutaSelector"]
