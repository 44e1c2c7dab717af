"""Which rows are alike."""

from __future__ import annotations

from numbers import Integral

import numpy as np
import scipy.sparse
from sklearn.utils import check_scalar

from .._estimators.access import features_of, forest_of, threads_of
from .._estimators.base import Estimator
from .._forest.predict.proximity import shares_of_trees
from .._forest.types import Array
from .._input.containers import TableLike
from ._models import require_forest


def proximity(
    model: Estimator, X: TableLike, Y: TableLike | None = None, n_neighbors: int | None = None
) -> scipy.sparse.csr_array:
    """Return the share of trees in which each row of X shares a leaf with each row of Y.

    Parameters
    ----------
    model : a fitted rforest tree or forest
    X : array or data frame of shape (n_samples, n_features)
    Y : array or data frame of shape (n_others, n_features), default=X
    n_neighbors : int, optional
        Keep only that many of each row's largest shares. Ties go to the earlier row of Y, and when
        Y is X, a row is one of its own neighbours.

    Returns
    -------
    scipy.sparse.csr_array of shape (n_samples, n_others)
    """
    require_forest(model, or_tree=True)
    if n_neighbors is not None:
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    forest = forest_of(model)

    def find_leaves(table: TableLike) -> Array:
        matrix = features_of(model, table)
        return forest.map_rows(
            matrix, np.asarray, threads_of(model, matrix.shape[0]), rows_last=True
        )

    leaves = find_leaves(X)
    others = leaves if Y is None else find_leaves(Y)
    return shares_of_trees(
        forest.trees, leaves, others, n_neighbors, threads_of(model, leaves.shape[1])
    )
