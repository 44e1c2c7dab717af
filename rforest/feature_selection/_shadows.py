"""Grow forests on a table beside its *shadows*: the same columns, with their rows shuffled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._forest.grow.backends import grow_trees
from .._forest.types import Array
from .._model.fitting import plan_forest
from .._model.spec import Columns, ForestSpec
from .._model.training_data import TrainingData

# With fewer trees, the forest's own noise hides weak signals among many columns.
_ROOTS_PER_COLUMN, _FEWEST_TREES = 25, 30


class ShadowForests:
    """The table is read and ranked once, for all rounds."""

    def __init__(self, spec: ForestSpec, data: TrainingData, n_jobs: int | None) -> None:
        schema, constraints = data.schema, spec.columns.monotonic_cst
        directions = None if constraints is None else schema.directions(constraints)
        columns = Columns(monotonic_cst=None if directions is None else np.tile(directions, 2))
        self._spec, self._data, self._n_jobs = replace(spec, columns=columns), data, n_jobs
        self._schema = schema.of_features(2 * list(range(schema.n_features)))
        self._table = data.ranked(data.n_threads, may_stay_raw=spec.growth.splitter == "random")

    def count_trees(self) -> int:
        """Return enough trees that each column has a fair number of chances at the root."""
        per_node = self._spec.growth.count_features(self._schema)[1]
        return max(_ROOTS_PER_COLUMN * self._schema.n_features // per_node, _FEWEST_TREES)

    def importances(self, seeds: Sequence[int], random: np.random.Generator) -> Array:
        """Return the impurity importances of one forest, as (2, columns): the shadows' are last."""
        data = self._data
        rows, weights = self._shuffle(random)
        features = np.hstack([data.features, data.features[rows]])
        both = replace(data, schema=self._schema, features=features, weights=weights)
        table = self._table.beside_rows(rows, features)
        plan = plan_forest(self._spec, both, data.n_threads, table)
        trees = grow_trees(plan, seeds, self._n_jobs, verbose=False)
        shares = sum(tree.importances() for tree in trees) / len(trees)
        return data.schema.sum_by_column(np.reshape(shares, (2, -1)))

    def _shuffle(self, random: np.random.Generator) -> tuple[Array, Array | None]:
        """Return for each row the row whose cells its shadows get, and its weight in this round."""
        data = self._data
        units = data.copies if data.groups is None else data.groups
        units = np.arange(data.n_rows) if units is None else units
        rows, is_spare = shuffle_units(units, data.weights, random)
        if data.groups is None:
            return rows, data.weights
        # Repeated cells would give a shadow fewer values to split on than its column has.
        return rows, np.where(is_spare, 0.0, 1.0 if data.weights is None else data.weights)


def shuffle_units(
    units: Array, weights: Array | None, random: np.random.Generator
) -> tuple[Array, Array]:
    """Pair each unit (a row, its copies, or a group) with a random one, row by row.

    So a column that is alike within units has such a shadow, which can fit as much by chance.
    Return each row's partner, and flag the spare rows of larger units, whose partners repeat.
    Rows without weight take no part.
    """
    partners, is_spare = np.arange(len(units)), np.zeros(len(units), bool)
    rows = random.permutation(partners if weights is None else np.flatnonzero(weights))
    rows = rows[units[rows].argsort(kind="stable")]
    _, starts, sizes = np.unique(units[rows], return_index=True, return_counts=True)
    other = random.permutation(len(sizes)).repeat(sizes)
    place_in_unit = np.arange(len(rows)) - starts.repeat(sizes)
    partners[rows] = rows[starts[other] + place_in_unit % sizes[other]]
    is_spare[rows] = place_in_unit >= sizes[other]
    return partners, is_spare
