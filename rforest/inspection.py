"""Ask a fitted forest which features matter, how many trees it needs, and which rows are alike."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import Bunch, check_random_state, check_scalar

from ._compat.base import Estimator
from ._compat.forest_base import Forest
from ._compat.out_of_bag import OutOfBag
from ._compat.scoring import scorer_of
from ._forest.growing import MAX_SEED
from ._forest.proximity import shares_of_trees
from ._forest.revisits import Revisits
from ._forest.threads import Pulse, map_in_threads
from ._forest.types import Array, Matrix

__all__ = ["oob_curve", "oob_permutation_importance", "proximity"]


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

    def start_worker(pulse: Pulse) -> Callable[[int], list[float]]:
        def losses(feature: int) -> list[float]:
            column, random = (
                _column(out_of_bag.matrix, feature),
                np.random.default_rng(seeds[feature]),
            )
            shuffled = (random.permutation(column) for _ in range(n_repeats))
            return [baseline - score(new) for new in revisits.with_column(feature, shuffled, pulse)]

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


def proximity(
    model: Any, X: Any, Y: Any = None, n_neighbors: int | None = None
) -> scipy.sparse.csr_array:
    """Return the share of trees in which each row of X shares a leaf with each row of Y.

    Y defaults to X. With `n_neighbors`, each row keeps only that many of its largest shares; ties
    go to the earlier row of Y, and when Y is X, a row is one of its own neighbours.
    """
    _require(model, Estimator, "tree or forest")
    if n_neighbors is not None:
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    ensemble = model._ensemble()
    leaves = model._map_rows(ensemble, X, np.asarray, rows_last=True)
    others = leaves if Y is None else model._map_rows(ensemble, Y, np.asarray, rows_last=True)
    n_threads = model._n_threads(leaves.shape[1])
    return shares_of_trees(ensemble.trees, leaves, others, n_neighbors, n_threads)


def _require(model: Any, kind: type, name: str) -> None:
    if not isinstance(model, kind):
        raise TypeError(f"model must be an rforest {name}, not {type(model).__name__}.")


def _revisit(model: Any, X: Any, y: Any) -> tuple[OutOfBag, Revisits]:
    _require(model, Forest, "forest")
    out_of_bag = OutOfBag.of_given_data(model, X, y)
    ensemble, vote = out_of_bag.ensemble, model.aggregation == "vote"
    reduce = None if model._adds_up() else model._reduction(ensemble, partial=True)
    return out_of_bag, Revisits(ensemble, out_of_bag.matrix, out_of_bag.in_bag, vote, reduce)


def _column(X: Matrix, feature: int) -> Array:
    column = X[:, feature] if isinstance(X, np.ndarray) else X[:, [feature]].toarray()[:, 0]
    return column.astype(np.float64)
