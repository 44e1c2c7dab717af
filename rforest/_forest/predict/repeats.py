"""Tables of a few columns with few values repeat their rows, and each need walk only once."""

from typing import NamedTuple

import numpy as np

from ..copies import count_distinct, hash_rows
from ..types import Array, Matrix

_SAMPLE, _FEWEST_ROWS = 2048, 8192
_LEAST_SHARE = 0.2  # of repeats in the sample; all the rows have more
_TREES_PER_ROW, _TREES_PER_CELL = 32, 2  # with fewer, finding repeats costs more than it can save


class Repeats(NamedTuple):
    distinct: Array  # one row of each kind
    originals: Array  # for each row, which of those it equals


def find_repeats(X: Matrix, n_trees: int) -> Repeats | None:
    """Return None if there are too few to repay the search."""
    n_rows, n_features = X.shape
    if n_rows < _FEWEST_ROWS or n_trees < _TREES_PER_ROW + _TREES_PER_CELL * n_features:
        return None
    if not isinstance(X, np.ndarray):
        return None
    if count_distinct(hash_rows(X[:_SAMPLE])) > (1 - _LEAST_SHARE) * _SAMPLE:
        return None
    hashes, originals = np.unique(hash_rows(X), return_inverse=True)
    distinct = np.empty(len(hashes), np.intp)
    distinct[originals] = np.arange(n_rows)
    others = X.take(distinct[originals], axis=0)
    are_equal = (others == X) | (others != others) & (X != X)  # two rows could share a hash
    return Repeats(distinct, originals) if are_equal.all() else None
