"""What an export is made from, and the error for a model that it cannot express."""

from dataclasses import dataclass

from .._forest.tree import Tree
from .._forest.types import Array
from .._input.schema import Schema


class ExportError(ValueError, AttributeError):
    """The export would be another model. As with NotFittedError, `hasattr` then says no."""


@dataclass(frozen=True)
class Predictor:
    """All that a model's predictions depend on. A single tree is the mean of one."""

    trees: list[Tree]
    schema: Schema
    classes: list[Array]  # per output; empty for regression
    aggregation: str


def column_name(schema: Schema, column: int) -> str:
    return f"column {int(column) if schema.names is None else schema.names[column]!r}"
