"""Impute the missing values of a table."""

from ._imputer import ForestImputer

__all__ = ["ForestImputer"]
