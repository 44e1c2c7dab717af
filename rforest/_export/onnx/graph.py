"""Write an ONNX graph as a chain of calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from ..._forest.types import Array

ML_DOMAIN = "ai.onnx.ml"
TEXT = np.dtype(object)
TRIMMING_OPSET = 20
_N_OUTPUTS = {"StringSplit": 2, "TopK": 2}


@dataclass(frozen=True)
class Input:
    """A matrix that the graph is given, with one or more of the model's columns."""

    name: str
    dtype: np.dtype
    n_columns: int


class NodeSink(Protocol):
    """Where nodes go. This is the signature of `add_node` in skl2onnx's containers."""

    def __call__(
        self, op_type: str, inputs: list[str], outputs: list[str], **attributes: object
    ) -> None: ...


@dataclass
class Graph:
    """Values are known by name. Operators are used in ways that hold from opset 11 on."""

    add_node: NodeSink
    unique_name: Callable[[str], str]
    opset: int
    n_bytes: int = 0  # of the models in the graph so far, roughly

    def add(self, operator: str, *inputs: str | Array, **attributes: object) -> str:
        """Add a node, whose inputs are names or constants, and name its first output."""
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        outputs = [self.unique_name(operator.lower()) for _ in range(_N_OUTPUTS.get(operator, 1))]
        self.add_node(operator, names, outputs, **attributes)
        return outputs[0]

    def constant(self, array: Array) -> str:
        return self.add("Constant", value=numpy_helper.from_array(array))

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: str, *shape: int) -> str:
        return self.add("Reshape", value, np.array(shape, np.int64))

    def take(self, value: str, indices: int | range | list[int], axis: int) -> str:
        return self.add("Gather", value, np.array(indices, np.int64), axis=axis)

    def join(self, values: list[str], axis: int) -> str:
        return values[0] if len(values) == 1 else self.add("Concat", *values, axis=axis)

    def largest(self, value: str, count: int, axis: int) -> str:
        """Return the `count` largest entries along an axis, in falling order."""
        return self.add("TopK", value, np.array([count], np.int64), axis=axis)

    def steps(self, value: str, starts: Sequence[Array], *tables: Sequence[Array]) -> list[str]:
        """Look a matrix up in step functions, by bisection. Each column has its rising `starts`.

        Return each table's entry for the last start that is at most the value, or for the first.
        """
        n_halvings = max(max(map(len, starts)) - 1, 1).bit_length()
        width = 2**n_halvings

        def flat(table: Sequence[Array]) -> Array:
            return np.concatenate([np.pad(own, (0, width - len(own)), "edge") for own in table])

        all_starts = self.constant(flat(starts))
        place = self.constant(width * np.arange(len(starts), dtype=np.int64))
        for bit in reversed(range(n_halvings)):
            further = self.add("Add", place, np.array(2**bit, np.int64))
            is_before = self.add("Less", value, self.add("Gather", all_starts, further))
            place = self.add("Where", is_before, place, further)
        return [self.add("Gather", flat(table), place) for table in tables]

    def trim(self, column: str) -> str:
        """Drop the spaces around each text. This needs `TRIMMING_OPSET`."""
        # Without one word among the texts, splitting them would give no column at all.
        padded = self.with_spare_row(column, np.array(["word"], TEXT))
        words = self.reshape(self.add("StringSplit", padded, maxsplit=0), -1, 1)
        return self.without_spare_row(words)

    def with_spare_row(self, value: str, row: Array) -> str:
        return self.join([value, self.constant(row[None])], axis=0)

    def without_spare_row(self, value: str) -> str:
        return self.add("Slice", value, np.array([0], np.int64), np.array([-1], np.int64))

    def name(self, value: str, output: str) -> None:
        self.add_node("Identity", [value], [output])
