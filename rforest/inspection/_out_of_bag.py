"""Which columns matter, and how many trees are enough, by out-of-bag scores."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, check_random_state, check_scalar

from .._estimators.forest_base import Forest
from .._estimators.out_of_bag import OutOfBag, Scorer
from .._estimators.out_of_bag.scoring import Scoring
from .._estimators.parameters import Seed
from .._forest.grow.growing import MAX_SEED
from .._forest.predict.revisits import Revisits
from .._forest.threads import InterruptCheck, map_in_threads
from .._forest.types import Array
from .._input.containers import TableLike
from ._models import require_model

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
        model's own score.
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
    names, features_by_group = _read_groups(model, groups)
    baseline = score(out_of_bag.values())
    seeds = check_random_state(random_state).randint(MAX_SEED, size=len(features_by_group))

    def start_worker(check_interrupt: InterruptCheck) -> Callable[[int], list[float]]:
        def losses(group: int) -> list[float]:
            features, random = features_by_group[group], np.random.default_rng(seeds[group])
            block = out_of_bag.matrix[:, features]
            block = block if isinstance(block, np.ndarray) else block.toarray()
            shuffled = (random.permutation(block) for _ in range(n_repeats))
            estimates = revisits.with_columns(features, shuffled, check_interrupt)
            return [baseline - score(values) for values in estimates]

        return losses

    importances = np.zeros((len(features_by_group), n_repeats))
    tested = set(revisits.used_features)
    if used := [g for g, features in enumerate(features_by_group) if tested.intersection(features)]:
        importances[used] = map_in_threads(start_worker, used, out_of_bag.n_threads)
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
    _, revisits, score = _revisit(model, X, y, scoring)
    return np.array(list(map(score, revisits.as_trees_are_added(model._level()))))


def _revisit(
    model: Forest, X: TableLike, y: ArrayLike, scoring: Scoring
) -> tuple[OutOfBag, Revisits, Scorer]:
    require_model(model, Forest, "forest")
    out_of_bag = OutOfBag.of_given_data(model, X, y)
    score = Scorer(model, out_of_bag.targets, scoring, out_of_bag.source)
    ensemble, vote = out_of_bag.ensemble, model.aggregation == "vote"
    reduce = None if model._adds_up() else model._reduction(ensemble, partial=True)
    return out_of_bag, Revisits(ensemble, out_of_bag.matrix, out_of_bag.in_bag, vote, reduce), score


def _read_groups(
    model: Forest, groups: Mapping[str, Group] | Iterable[Group] | None
) -> tuple[Array | None, list[list[int]]]:
    """Return the groups' names, and the features that their columns became."""
    schema, names = model._schema, getattr(model, "feature_names_in_", None)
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
