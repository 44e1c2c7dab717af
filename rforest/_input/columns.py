"""The former names of `schema`."""

from .schema import Schema as Columns
from .schema import as_table

__all__ = ["Columns", "as_table"]
