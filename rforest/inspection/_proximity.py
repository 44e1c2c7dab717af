"""Which rows are alike."""

from numbers import Integral

import numpy as np
import scipy.sparse
from sklearn.utils import check_scalar

from .._estimators.base import Estimator
from .._forest.predict.proximity import shares_of_trees
from .._input.containers import TableLike
from ._models import require_model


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
    require_model(model, Estimator, "tree or forest")
    if n_neighbors is not None:
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    ensemble = model._ensemble()
    leaves = model._map_rows(ensemble, X, np.asarray, rows_last=True)
    others = leaves if Y is None else model._map_rows(ensemble, Y, np.asarray, rows_last=True)
    n_threads = model._n_threads(leaves.shape[1])
    return shares_of_trees(ensemble.trees, leaves, others, n_neighbors, n_threads)
