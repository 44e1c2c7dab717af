"""Columns that go missing together, as the readings of one instrument do.

The rows that have a value in one such column have its *partners* too, and the rows that need a
fill do not. So a forest must be shown its training rows without them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from .._forest.types import Array
from .._model.training_data import TrainingData

_LEAST_EXCESS = 0.01  # of a partner's share of gaps, where the column has one
_CHANCE_OF_FALSE_PARTNER = 1e-4


class Versions(NamedTuple):
    """A column's training rows, as a gap's row would be. Then some again, with fewer gaps."""

    origins: Array  # the training row of each
    is_hidden: Array  # as (versions, columns)

    def of(self, data: TrainingData, blank: Array, column_of_feature: Array) -> TrainingData:
        """Return the versions as data. A tree draws those of one row together."""
        rows = self.origins
        features = np.where(self.is_hidden[:, column_of_feature], blank, data.features[rows])
        return replace(
            data,
            features=features,
            targets=data.targets.of_rows(rows),
            weights=None if data.weights is None else data.weights[rows],
            groups=rows if data.units is None else data.units[rows],
        )


def find_partners(gaps: Array, n_gaps: Array, column: int) -> Array:
    """Return the columns that lack a value clearly more often where this one does.

    `n_gaps` counts the gaps of each column.
    """
    own = gaps[:, column]
    if not own.any():
        return np.empty(0, np.intp)
    n_shared = gaps[own].sum(axis=0)
    columns = np.flatnonzero(_excess(n_shared, n_gaps, column, len(gaps)) > _LEAST_EXCESS)
    chances = binom.sf(n_shared[columns] - 1, n_gaps[column], n_gaps[columns] / len(gaps))
    return columns[(chances < _CHANCE_OF_FALSE_PARTNER) & (columns != column)]


def _excess(n_shared: Array, n_gaps: Array, column: int, n_rows: int) -> Array:
    """Return the share of each column's values to hide, for as many gaps as beside this one's.

    `n_shared` counts each column's gaps in the rows where this one has a gap too.
    """
    beside_gap = n_shared / n_gaps[column]
    beside_value = (n_gaps - n_shared) / (n_rows - n_gaps[column])
    return (beside_gap - beside_value) / np.maximum(1 - beside_value, 1 / n_rows)


def make_versions(
    gaps: Array, column: int, partners: Array, n_rows: int, random: np.random.Generator
) -> Versions:
    """Give each of a column's training rows the partners' gaps of a row that needs a fill."""
    lacking = gaps[gaps[:, column]]
    patterns = lacking[:, partners]
    # Training rows have gaps of their own, so only the excess is hidden.
    excess = _excess(lacking.sum(axis=0), gaps.sum(axis=0), column, len(gaps))
    chances = excess[partners] / patterns.mean(axis=0)
    whole = random.choice(patterns, n_rows) & (random.random((n_rows, 1)) < chances)
    # New rows may have the partners, and draws fill them one by one. So each changed row comes
    # again, half of them as they were, and the others with only some of these gaps.
    again = np.flatnonzero(whole.any(axis=1))
    shares = random.uniform(-1, 1, (len(again), 1))
    some = whole[again] & (random.random((len(again), len(partners))) < shares)
    is_hidden = np.zeros((n_rows + len(again), gaps.shape[1]), bool)
    is_hidden[:, partners] = np.vstack([whole, some])
    return Versions(np.r_[:n_rows, again], is_hidden)
