"""Grow forests on a table beside its *shadows*: the same columns, with their rows shuffled."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.stats import rankdata

from .._forest.gains import importances_of
from .._forest.grow.backends import grow_trees
from .._forest.grow.growing import MAX_SEED
from .._forest.targets import Targets
from .._forest.types import Array
from .._input.labels import count_groups
from .._model.fitting import plan_forest
from .._model.spec import Columns, ForestSpec
from .._model.training_data import TrainingData
from ._shuffles import find_relabelled_copies, flip_groups, rank_in_groups, shuffle_units

# At how many roots a column is tried, in a lone forest and in each of two. With fewer trees, their
# own noise hid weak signals in tables of 300 rows. More find a few more, but cost as much more.
_ROOTS_ALONE, _ROOTS_IN_PAIR, _FEWEST_TREES = 14, 4, 10
_DEPTH = 5  # of the second forest; of 2 to 5, this gave signals of most kinds their best score
_FEWEST_GROUPS_TO_FLIP = 10  # with 5, so many flips agree that a strong signal is missed
_TARGET_BANDS = 5  # of equally many rows, which stand in for classes


class ShadowForests:
    """The table is read and ranked once, for all rounds."""

    def __init__(
        self, spec: ForestSpec, data: TrainingData, n_jobs: int | None, random: np.random.Generator
    ) -> None:
        schema, constraints = data.schema, spec.columns.monotonic_cst
        directions = None if constraints is None else schema.directions(constraints)
        columns = Columns(monotonic_cst=None if directions is None else np.tile(directions, 2))
        self._data, self._n_jobs, self._random = data, n_jobs, random
        self._schema = schema.of_features(2 * list(range(schema.n_features)))
        self._table = data.ranked(may_stay_raw=spec.growth.splitter == "random")
        self._typical_weights = _typical_weights(data.weights, data.targets)
        #: Units whose rows may differ, which plain copies do not.
        self._groups = find_relabelled_copies(data) if data.groups is None else data.groups
        # Importances are shares of a tree's, so noise would look good in a tree without a signal.
        own = replace(
            spec, columns=columns, growth=replace(spec.growth, max_features_per_tree=None)
        )
        # Deep trees and nodes that try many columns find a weak effect beside a strong one. But
        # such nodes never choose a column that a strong one makes redundant. And a flag that is
        # used up at the root gains no more there than its shadow does by chance in the many small
        # nodes below. So any other forest gets a second one, which has neither fault.
        growth = replace(own.growth, max_features="sqrt", max_depth=_DEPTH, max_leaf_nodes=None)
        second = replace(own, growth=growth)
        self._specs = [own] if self._limits(own) == self._limits(second) else [own, second]

    def _limits(self, spec: ForestSpec) -> tuple[int | None, ...]:
        return self._per_node(spec), spec.growth.max_depth, spec.growth.max_leaf_nodes

    def _per_node(self, spec: ForestSpec) -> int:
        return spec.growth.count_features(self._schema)[1]

    def _count_trees(self, n_trees: int | None) -> list[int]:
        """Divide `n_trees` among the forests, or give each as many tries of a column at a root."""
        if n_trees:
            return [math.ceil(n_trees / len(self._specs))] * len(self._specs)
        per_node = list(map(self._per_node, self._specs))
        n_roots = _ROOTS_ALONE if len(self._specs) == 1 else _ROOTS_IN_PAIR
        n_features = self._schema.n_features
        # The forest that draws most columns may need more tries to have the fewest trees.
        n_tries = max(n_roots * n_features, _FEWEST_TREES * min(max(per_node), n_features))
        return [max(n_tries // n, _FEWEST_TREES) for n in per_node]

    def importances(self, n_trees: int | None) -> Array:
        """Return a round's impurity importances as (2, forests, columns), the shadows' last."""
        data, random = self._data, self._random
        units = data.copies if self._groups is None else self._groups
        units = np.arange(data.n_rows) if units is None else units
        rows, is_spare = shuffle_units(units, data.weights, random)
        weightings = self._weightings(rows)
        if self._groups is not None:
            # Repeated cells would give a shadow fewer values to split on than its column has.
            weightings = [
                np.where(is_spare, 0.0, 1.0 if one is None else one) for one in weightings
            ]
        weights, *moved = weightings
        sizes = self._count_trees(n_trees)
        grow = partial(self._grow, [random.integers(MAX_SEED, size=n).tolist() for n in sizes])
        found = np.array([grow(one, weights) for one in self._pairings(rows, weights)])
        shadows = [*found[:, 1], *(grow(rows, one)[1] for one in moved)]
        # A column must beat each kind of shadow, so it gets its worst and the shadow its best.
        return np.array([found[:, 0].min(axis=0), np.max(shadows, axis=0)])

    def _pairings(self, rows: Array, weights: Array | None) -> list[Array]:
        """Return the rows whose cells the shadows get. With groups, there is a second way."""
        groups = self._data.groups
        if (
            groups is None
            or weights is None
            or count_groups(groups, self._data.weights) < _FEWEST_GROUPS_TO_FLIP
        ):
            return [rows]
        return [rows, flip_groups(rows, np.flatnonzero(weights), groups, self._ranks, self._random)]

    @cached_property
    def _ranks(self) -> Array:
        """The order by which groups are flipped. Rows without weight have no say in it."""
        data, targets = self._data, self._data.targets
        assert data.groups is not None
        y = targets.values if targets.labels is None else targets.labels  # which ranks times
        rows = slice(None) if data.weights is None else np.flatnonzero(data.weights)
        ranks = np.zeros(data.n_rows, np.intp)
        ranks[rows] = rank_in_groups(
            np.asarray(data.features)[rows], y[rows, 0], data.groups[rows], self._random
        )
        return ranks

    def _weightings(self, rows: Array) -> list[Array | None]:
        """Return the rows' weights, and if it makes a difference, those of their shadows.

        A column that sorts the heavy rows together fits more by chance. Its shadow can do so only
        if the weights move with its cells. The part of a weight that goes with the target stays.
        """
        weights, typical = self._data.weights, self._typical_weights
        if weights is None or typical is None:
            return [None]
        moved = typical * (weights / typical)[rows]
        return [weights] if np.allclose(moved, weights, atol=0) else [weights, moved]

    def _grow(self, seeds: Sequence[Sequence[int]], rows: Array, weights: Array | None) -> Array:
        """Return the importances in each forest, whose shadows have the cells of `rows`."""
        data = self._data
        features = np.hstack([data.features, data.features[rows]])
        both = replace(data, schema=self._schema, features=features, weights=weights)
        table = self._table.beside_rows(rows, features)
        forests = (
            grow_trees(plan_forest(spec, both, table), own, self._n_jobs, False)
            for spec, own in zip(self._specs, seeds, strict=True)
        )
        shares = [importances_of(both.shape, trees) / len(trees) for trees in forests]
        # A date counts as its best part. In a sum, the others' noise would drown that one.
        best = np.zeros((data.schema.n_columns, 2, len(seeds)))
        by_feature = np.reshape(shares, (len(seeds), 2, -1)).T
        np.maximum.at(best, data.schema.column_of_feature, by_feature)
        return best.transpose(1, 2, 0)


def _typical_weights(weights: Array | None, targets: Targets) -> Array | None:
    """Return for each row the mean weight in its class, or among rows with a similar number."""
    if weights is None:
        return None
    counts, typical = weights != 0, np.ones(len(weights))
    bands = targets.values[counts, 0]
    if not targets.n_classes:
        bands = ((rankdata(bands) - 1) * _TARGET_BANDS / len(bands)).astype(int)
    typical[counts] = np.bincount(bands, abs(weights[counts]))[bands] / np.bincount(bands)[bands]
    return typical
