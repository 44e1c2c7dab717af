"""The quantile forest's leaf payload: the targets of each leaf's rows."""

from functools import cached_property

import numpy as np

from ..._core.reduce.quantiles import sort_into_leaves
from ..targets import Targets
from ..types import Array


class LeafSamples:
    """Keeps each leaf's targets in rising order, with their cumulative weights."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets

    @cached_property
    def _rows_by_target(self) -> Array:
        return self._targets.values.T.argsort(axis=1).astype(np.int32, order="C")

    def fill(self, leaf_of_row: Array, weights: Array, leaf_rows: Array) -> dict[str, Array]:
        starts = np.zeros(len(leaf_rows) + 1, np.uint32)
        np.cumsum(leaf_rows, out=starts[1:])
        values = np.empty((self._targets.n_outputs, starts[-1]))
        cdf = np.empty_like(values)
        for output, rows in enumerate(self._rows_by_target):
            column = self._targets.values[:, output]
            sort_into_leaves(
                rows, column, weights, leaf_of_row, starts, values[output], cdf[output]
            )
        return {"sample_starts": starts, "sample_values": values.ravel(), "sample_cdf": cdf.ravel()}
