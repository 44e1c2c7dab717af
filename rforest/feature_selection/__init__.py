"""Select the columns that carry information about the target."""

from ._boruta import BorutaSelector

__all__ = ["BorutaSelector"]
