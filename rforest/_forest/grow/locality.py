"""Store a table so that nodes read few cache lines: without zeros, or with like rows together.

The layout depends on the data and the settings, but on no seed and not on the number of trees.
"""

import numpy as np
import scipy.sparse

from ..predict.ensemble import Ensemble
from ..sampling import Sampling
from ..settings import Criterion, Settings
from ..targets import Targets
from ..threads import map_in_threads
from ..types import Array, Matrix, as_floats
from .growing import ForestPlan
from .table import RankedTable, rank_table

_FEWEST_ROWS, _FEWEST_CELLS = 1 << 15, 1 << 22  # smaller tables stay in the cache anyway
_ROWS_PER_PILOT_ROW = 32
_CELLS_PER_NONZERO = 50  # from here on, sparse columns are quicker to read
_FEWEST_SPARSE_COLUMNS, _SAMPLED_ROWS, _SAMPLED_COLUMNS = 256, 64, 2048
_CELLS_PER_TASK = 1 << 20
_LEAST_DEPTH = 10  # shallower trees have only large nodes, which use most of each line


def table_for_growth(
    X: Matrix, n_categories: Array, targets: Targets, settings: Settings, n_threads: int
) -> RankedTable:
    """Rank X. Raises OverflowError for a value beyond float32."""
    order = None
    if isinstance(X, np.ndarray) and _looks_sparse(X, n_categories):
        X = _sparse_if_quicker(X, n_threads)
    if isinstance(X, np.ndarray) and _is_large(X) and _is_deep(settings):
        order = _order_by_pilot_tree(X, n_categories, targets, settings, n_threads)
    return rank_table(X, n_categories, n_threads, settings.random_thresholds, order)


def _looks_sparse(X: Array, n_categories: Array) -> bool:
    """One-hot codes and counts of words often come as arrays."""
    if X.shape[1] < _FEWEST_SPARSE_COLUMNS or (n_categories >= 0).any():
        return False
    sample = X[:: len(X) // _SAMPLED_ROWS + 1, :: X.shape[1] // _SAMPLED_COLUMNS + 1]
    return bool(np.count_nonzero(sample != 0) * _CELLS_PER_NONZERO <= sample.size)


def _sparse_if_quicker(X: Array, n_threads: int) -> Matrix:
    """Threads list the cells that are not zero, each in some of the rows."""
    n_rows, n_columns = X.shape
    step = _CELLS_PER_TASK // n_columns + 1

    def list_cells(first: int) -> tuple[Array, Array, Array]:
        block = X[first : first + step]
        cells = np.flatnonzero(block != 0)
        rows = cells // n_columns
        columns = cells - rows * n_columns
        return block[rows, columns], columns, np.bincount(rows, minlength=len(block))

    found = map_in_threads(lambda _: list_cells, range(0, n_rows, step), n_threads)
    if sum(len(values) for values, _, _ in found) * _CELLS_PER_NONZERO > X.size:
        return X
    values, columns, row_sizes = map(np.concatenate, zip(*found, strict=True))
    row_starts = np.concatenate([[0], row_sizes.cumsum()])
    return scipy.sparse.csr_array((as_floats(values), columns, row_starts), X.shape)


def _is_large(X: Array) -> bool:
    return len(X) >= _FEWEST_ROWS or (len(X) >= _FEWEST_ROWS // 4 and X.size >= _FEWEST_CELLS)


def _is_deep(settings: Settings) -> bool:
    has_few_leaves = 0 < settings.max_leaf_nodes < 2**_LEAST_DEPTH
    return settings.max_depth >= _LEAST_DEPTH and not has_few_leaves


def _order_by_pilot_tree(
    X: Array, n_categories: Array, targets: Targets, settings: Settings, n_threads: int
) -> Array:
    """Grow a small tree on some of the rows, and sort all rows by their leaves in it."""
    rows = np.arange(0, len(X), _ROWS_PER_PILOT_ROW)
    table = rank_table(X[rows], n_categories, n_threads)
    pilot = Settings(
        criterion=Criterion.GINI if targets.n_classes else Criterion.SQUARED_ERROR,
        random_thresholds=False,
        features_per_tree=X.shape[1],
        max_features=min(settings.max_features * 2, X.shape[1]),
        max_depth=64,
        max_leaf_nodes=0,
        min_samples_split=2,
        min_samples_leaf=1,
        min_weight_fraction_leaf=0,
        min_impurity_decrease=0,
        ccp_alpha=0,
        monotonic=None,
    )
    plan = ForestPlan(table, targets.of_rows(rows), Sampling(len(rows), None), pilot)
    return Ensemble(plan.grow([0], 1)).order_rows(X, n_threads)
