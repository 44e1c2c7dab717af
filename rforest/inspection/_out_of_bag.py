"""Which features matter, and how many trees are enough, by out-of-bag scores."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state, check_scalar

from .._estimators.forest_base import Forest
from .._estimators.out_of_bag import OutOfBag
from .._estimators.scoring import scorer_of
from .._forest.grow.growing import MAX_SEED
from .._forest.predict.revisits import Revisits
from .._forest.threads import InterruptCheck, map_in_threads
from .._forest.types import Array, Matrix
from ._models import require_model


def oob_permutation_importance(
    model: Any, X: Any, y: Any, scoring: Any = None, n_repeats: int = 5, random_state: Any = None
) -> Bunch:
    """Return how far the out-of-bag score falls when each feature is shuffled (Breiman, 2001).

    Unlike `feature_importances_`, this does not favour features with many values.

    Parameters
    ----------
    model : a fitted rforest forest with ``bootstrap=True``
    X, y : the data that it was fitted on; any other data is refused
    scoring : str, scorer, ``metric(y_true, y_pred)`` or None
        Higher must be better. None is accuracy or R^2.
    n_repeats : int
        How many times each feature is shuffled.
    random_state : int, RandomState or None

    Returns
    -------
    A Bunch of `importances_mean` and `importances_std` per feature, `importances` per feature and
    repeat, and `feature_names`, which is None if the model has none.
    """
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    out_of_bag, revisits = _revisit(model, X, y)
    score = scorer_of(out_of_bag, scoring)
    baseline = score(out_of_bag.values())
    seeds = check_random_state(random_state).randint(MAX_SEED, size=model.n_features_in_)

    def start_worker(check_interrupt: InterruptCheck) -> Callable[[int], list[float]]:
        def losses(feature: int) -> list[float]:
            column, random = (
                _column(out_of_bag.matrix, feature),
                np.random.default_rng(seeds[feature]),
            )
            shuffled = (random.permutation(column) for _ in range(n_repeats))
            return [
                baseline - score(new)
                for new in revisits.with_column(feature, shuffled, check_interrupt)
            ]

        return losses

    importances = np.zeros((model.n_features_in_, n_repeats))
    if used := revisits.used_features:
        importances[used] = map_in_threads(start_worker, used, out_of_bag.n_threads)
    return Bunch(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=getattr(model, "feature_names_in_", None),
    )


def oob_curve(model: Any, X: Any, y: Any, scoring: Any = None) -> Array:
    """Return the out-of-bag score of the first tree, the first two, and so on.

    Each score is over the rows that have been out of bag by then. The arguments are as for
    `oob_permutation_importance`.
    """
    out_of_bag, revisits = _revisit(model, X, y)
    return np.array(list(map(scorer_of(out_of_bag, scoring), revisits.as_trees_are_added())))


def _revisit(model: Any, X: Any, y: Any) -> tuple[OutOfBag, Revisits]:
    require_model(model, Forest, "forest")
    out_of_bag = OutOfBag.of_given_data(model, X, y)
    ensemble, vote = out_of_bag.ensemble, model.aggregation == "vote"
    reduce = None if model._adds_up() else model._reduction(ensemble, partial=True)
    return out_of_bag, Revisits(ensemble, out_of_bag.matrix, out_of_bag.in_bag, vote, reduce)


def _column(X: Matrix, feature: int) -> Array:
    column = X[:, feature] if isinstance(X, np.ndarray) else X[:, [feature]].toarray()[:, 0]
    return column.astype(np.float64)
