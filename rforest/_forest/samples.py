"""The training targets of a tree's leaves, as lists of entries of a table that trees share."""

from dataclasses import dataclass

from .._core.reduce import sample_lists
from .threads import pinned_property
from .types import Array


@dataclass(frozen=True, eq=False)
class SampleTable:
    values: Array  # float64
    weights: Array | None = None  # float64, per value; None if all are 1


@dataclass(frozen=True, eq=False)
class Samples:
    """A list for each output and leaf, by rising target (see _core/reduce/cursors.pxd)."""

    table: SampleTable
    starts: Array  # uint32: where each list starts in the stream, and the last ends
    stream: Array  # uint8

    @pinned_property
    def checkpoints(self) -> Array:
        return sample_lists.find_checkpoints(self)

    def check(self, n_lists: int) -> None:
        """Raise ValueError unless these are that many lists, and safe to read."""
        values, weights = self.table.values, self.table.weights
        typed = (values, "f8"), (weights, "f8"), (self.starts, "u4"), (self.stream, "u1")
        for array, dtype in typed:
            if array is not None and not (array.dtype == dtype and array.ndim == 1):
                raise ValueError("the leaves' samples have the wrong type")
        if len(self.starts) != n_lists + 1 or (weights is not None and len(weights) != len(values)):
            raise ValueError("the leaves' samples have the wrong length")
        _ = self.checkpoints
