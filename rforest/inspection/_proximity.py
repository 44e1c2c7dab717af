"""Which rows are alike."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_scalar

from .._estimators.base import Estimator
from .._forest.predict.proximity import shares_of_trees
from ._models import require_model


def proximity(
    model: Any, X: Any, Y: Any = None, n_neighbors: int | None = None
) -> scipy.sparse.csr_array:
    """Return the share of trees in which each row of X shares a leaf with each row of Y.

    Y defaults to X. With `n_neighbors`, each row keeps only that many of its largest shares; ties
    go to the earlier row of Y, and when Y is X, a row is one of its own neighbours.
    """
    require_model(model, Estimator, "tree or forest")
    if n_neighbors is not None:
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    ensemble = model._ensemble()
    leaves = model._map_rows(ensemble, X, np.asarray, rows_last=True)
    others = leaves if Y is None else model._map_rows(ensemble, Y, np.asarray, rows_last=True)
    n_threads = model._n_threads(leaves.shape[1])
    return shares_of_trees(ensemble.trees, leaves, others, n_neighbors, n_threads)
