"""Tell whether supposedly new rows are training rows, from the hashes of a sample of those."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from .._forest.row_tags import tag_rows
from .._forest.stored import Stored, is_array, is_count, require
from .._forest.types import MAX_ROWS, Array
from .training_data import TrainingData

_MOST_ROWS = 1000  # of which up to 14 must come back to be told from chance
_CELLS_PER_ROW = 200  # hashing all of 10,000 would add a tenth to a fit
_FALSE_ALARMS = 1e-4
_HARMLESS_SHARE = 0.05  # of the new rows


@dataclass(frozen=True, eq=False)
class SeenRows(Stored, name="seen rows"):
    """The tags of evenly spaced rows, out of the `n_rows` that have weight."""

    n_rows: int
    step: int  # from one feature that is hashed to the next
    tags: Array

    @classmethod
    def of(cls, data: TrainingData) -> "SeenRows":
        rows, step = _with_weight(data), max(data.features.size // data.n_rows // _CELLS_PER_ROW, 1)
        return cls(len(rows), step, _tag(data, rows[:: -(-len(rows) // _MOST_ROWS)], step))

    def are_among(self, data: TrainingData) -> bool:
        """Rows that are equal by chance are so as often within a table as across the two.

        A unit that is observed anew keeps its features, but not always its target.
        """
        new = _tag(data, _with_weight(data), self.step)
        features, targets = np.hstack([self.tags, new])
        n_old, n_new = self.tags.shape[1], new.shape[1]
        first, second = _pairs(features)
        is_across = (first < n_old) & (second >= n_old)
        n_within = np.count_nonzero(~is_across)
        n_same = np.count_nonzero(is_across & (targets[first] == targets[second]))
        n_changed = len(first) - n_within - n_same
        chance_across = 2 * n_old * n_new / (n_old + n_new) ** 2
        return bool(
            n_same * self.n_rows / n_old > _HARMLESS_SHARE * n_new
            and bdtrc(n_same - 1, n_same + n_within, chance_across) < _FALSE_ALARMS
            and n_changed * (1 - chance_across) <= n_within * chance_across
        )

    def check(self) -> None:
        are_counts = is_count(self.n_rows, MAX_ROWS) and is_count(self.step)
        require(are_counts and is_array(self.tags, "u", 2, None), "the rows' hashes are malformed")


def _with_weight(data: TrainingData) -> Array:
    return np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)


def _tag(data: TrainingData, rows: Array, step: int) -> Array:
    X = data.features if step == 1 else data.features[:, ::step]
    return tag_rows(X if len(rows) == data.n_rows else X[rows], data.targets.of_rows(rows), None)


def _pairs(tags: Array) -> tuple[Array, Array]:
    """Return the first and the second place of each tag that comes just twice."""
    order = tags.argsort(kind="stable")
    _, starts, counts = np.unique(tags[order], return_index=True, return_counts=True)
    return order[starts[counts == 2]], order[starts[counts == 2] + 1]
