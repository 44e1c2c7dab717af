"""Which columns matter, and how many trees are enough, by out-of-bag scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_random_state, check_scalar

from .._estimators.access import out_of_bag_of, threshold_of
from .._estimators.decisions import Decision
from .._estimators.ensemble import Forest
from .._estimators.parameters import Seed
from .._estimators.scoring import Scorer, Scoring
from .._forest.grow.categories import lie_in_one_unit
from .._forest.grow.growing import MAX_SEED
from .._forest.predict.revisits import Revisits
from .._forest.threads import InterruptCheck, map_in_threads
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.schema import Schema
from .._model.out_of_bag import OutOfBag
from ._models import require_forest

Group: TypeAlias = int | str | Iterable[int | str]


def oob_permutation_importance(
    model: Forest,
    X: TableLike,
    y: ArrayLike,
    scoring: Scoring = None,
    n_repeats: int = 5,
    random_state: Seed = None,
    *,
    groups: Mapping[str, Group] | Iterable[Group] | None = None,
) -> Bunch:
    """Return how far the out-of-bag score falls when each column is shuffled (Breiman, 2001).

    Unlike `feature_importances_`, this does not favour columns with many values.

    Parameters
    ----------
    model : forest
        A fitted rforest forest with ``bootstrap=True``.
    X, y : array-like
        The data that it was fitted on. Any other data is refused.
    scoring : str, callable or None
        A scorer, its name, or a ``metric(y_true, y_pred)``. Higher must be better. None is the
        score that the model's `oob_score` names, or else that of its `score` method. Rows count by
        the `sample_weight` of the fit.
    n_repeats : int
        How many times each column is shuffled.
    random_state : int, RandomState or None
        Seeds the shuffles.
    groups : dict, list or None
        Columns to shuffle together, by name or index: a list of lists, or a dict of lists by the
        group's name. The result then has one entry per group, and none for other columns.

    Returns
    -------
    Bunch
        `importances_mean` and `importances_std` per column or group, `importances` per repeat as
        well, and `feature_names`, which is None for columns without names.
    """
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    out_of_bag, revisits, score = _revisit(model, X, y, scoring)
    names, features_by_group = _read_groups(out_of_bag.forest.schema, groups)
    seeds = check_random_state(random_state).randint(MAX_SEED, size=len(features_by_group))

    weights, n_rows = out_of_bag.estimates.weights, out_of_bag.data.n_rows
    rows_that_count = np.flatnonzero(np.ones(n_rows) if weights is None else weights)

    def shuffle(random: np.random.Generator) -> Array:
        order = np.arange(n_rows)
        order[rows_that_count] = random.permutation(rows_that_count)
        return order

    def start_worker(check_interrupt: InterruptCheck) -> Callable[[int], list[float]]:
        def losses(group: int) -> list[float]:
            features, random = features_by_group[group], np.random.default_rng(seeds[group])
            block = _as_in_new_rows(out_of_bag, features)
            shuffled = (block[shuffle(random)] for _ in range(n_repeats))
            estimates = revisits.with_columns(features, shuffled, check_interrupt)
            return [score.sign * (score.baseline - score(*found)) for found in estimates]

        return losses

    importances = np.zeros((len(features_by_group), n_repeats))
    tested = set(revisits.used_features)
    if used := [g for g, features in enumerate(features_by_group) if tested.intersection(features)]:
        importances[used] = map_in_threads(start_worker, used, out_of_bag.data.n_threads)
    return Bunch(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=names,
    )


def oob_curve(model: Forest, X: TableLike, y: ArrayLike, scoring: Scoring = None) -> Array:
    """Return the out-of-bag score of the first tree, the first two, and so on.

    Parameters
    ----------
    model, X, y, scoring
        As for `oob_permutation_importance`.

    Returns
    -------
    ndarray of shape (n_estimators,)
        Each score is over the rows that have been out of bag by then.
    """
    rows, revisits, score = _revisit(model, X, y, scoring)
    running = rows.forest.reducer.running(rows.forest.ensemble)
    return np.array([score(*found) for found in revisits.as_trees_are_added(running)])


def _as_in_new_rows(out_of_bag: OutOfBag, features: list[int]) -> Array:
    """Return some features. A level that only one row or group has is unseen in any other."""
    block = out_of_bag.data.matrix[:, features]
    if not isinstance(block, np.ndarray):
        return block.toarray()
    units = out_of_bag.estimates.units
    units = np.arange(len(block)) if units is None else units
    for codes, n_levels in zip(
        block.T, out_of_bag.forest.shape.n_categories[features], strict=True
    ):
        if n_levels > 0:
            levels = np.nan_to_num(codes, nan=n_levels).astype(np.intp)
            codes[lie_in_one_unit(levels, units)[levels]] = np.nan
    return block


class _Score:
    """Scores the trees' values as the fit scored them: calibrated, and by the rows' weights."""

    def __init__(self, model: Forest, rows: OutOfBag, scoring: Scoring) -> None:
        self._forest, outcome = rows.forest, rows.forest.outcome
        self._scorer = Scorer(model, outcome, scoring)
        self._link = rows.forest.reducer.link_for_training_rows(rows.estimates)
        linked = replace(rows.estimates, values=self._link(rows.estimates.values))
        self._estimates = Decision(model, outcome).for_training_rows(linked)
        if rows.forest.reducer.is_recalibrated:
            threshold = threshold_of(model)
            self._estimates = replace(linked, find_thresholds=lambda: threshold)
        self.sign, self.baseline = self._scorer.sign(linked.targets), self._scorer(self._estimates)

    def __call__(self, values: Array, find_leaves: Callable[[], Array]) -> float:
        return self._scorer(
            replace(
                self._estimates,
                values=self._link(values),
                find_leaves=lambda: (self._forest, find_leaves()),
            )
        )


def _revisit(
    model: Forest, X: TableLike, y: ArrayLike, scoring: Scoring
) -> tuple[OutOfBag, Revisits, _Score]:
    require_forest(model)
    rows = out_of_bag_of(model, X, y)
    ensemble, reducer = rows.forest.ensemble, rows.forest.reducer
    reduce = None if reducer.summed else reducer.reduction(ensemble)
    revisits = Revisits(ensemble, rows.data.matrix, rows.in_bag, reducer.summed == "vote", reduce)
    return rows, revisits, _Score(model, rows, scoring)


def _read_groups(
    schema: Schema, groups: Mapping[str, Group] | Iterable[Group] | None
) -> tuple[Array | None, list[list[int]]]:
    """Return the groups' names, and the features that their columns became."""
    names = None if schema.names is None else np.array(schema.names, object)
    if groups is None:
        columns_by_group = [[column] for column in range(schema.n_columns)]
    else:
        if isinstance(groups, str) or not isinstance(groups, Iterable):
            raise ValueError(f"groups must be a list or a dict of lists of columns: {groups!r}.")
        index_of = {} if names is None else {name: index for index, name in enumerate(names)}
        listed = groups.values() if isinstance(groups, Mapping) else groups
        columns_by_group = [_columns_in(group, index_of, schema.n_columns) for group in listed]
        joined = (" + ".join(map(schema.feature_name, columns)) for columns in columns_by_group)
        names = np.fromiter(groups if isinstance(groups, Mapping) else joined, object)
    return names, [
        [int(feature) for column in columns for feature in schema.features_of(column)]
        for columns in columns_by_group
    ]


def _columns_in(group: Group, index_of: dict[str, int], n_columns: int) -> list[int]:
    columns: list[int] = []
    for entry in group if isinstance(group, Iterable) and not isinstance(group, str) else [group]:
        column = index_of.get(entry) if isinstance(entry, str) else entry
        if isinstance(column, bool) or not (
            isinstance(column, int | np.integer) and 0 <= column < n_columns
        ):
            raise ValueError(
                f"groups holds {entry!r}, which is neither the name of a column nor an index below "
                f"{n_columns}."
            )
        columns.append(int(column))
    if not columns:
        raise ValueError("groups holds an empty group; each needs at least one column.")
    return list(dict.fromkeys(columns))
