"""Fill the gaps of a table."""

from ._imputer import ForestImputer

__all__ = ["ForestImputer"]
