"""The arrays that the kernels take, and their size limits."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: Checked input: a two-dimensional array of numbers, or compressed sparse rows that store no cell
#: twice. Their cells are sorted, except for prediction.
Matrix: TypeAlias = Array | scipy.sparse.csr_array

MAX_ROWS = 2**30 - 1
MAX_COLUMNS = 2**28
MAX_CLASSES = 2**24
MAX_CATEGORIES = 2**24 - 1
MAX_DRAWS = 2**31 - 1
FLOAT32_MAX = float(np.finfo(np.float32).max)

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def as_floats(X: Array) -> Array:
    """Return X in a type that the kernels read, copying only if needed. Any strides will do."""
    if X.dtype in _FLOATS and X.flags.aligned:
        return X
    with np.errstate(over="ignore"):
        return X.astype(np.float32 if X.itemsize <= 2 else np.float64)


def dense(X: Matrix) -> Array:
    return as_floats(X if isinstance(X, np.ndarray) else X.toarray())


def nonzero_cells(X: Matrix, features: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each feature's rows that do not hold 0, and their values, which may be NaN."""
    if len(features) and not isinstance(X, np.ndarray):
        X = X.tocsc()
    for feature in features.tolist():
        if isinstance(X, np.ndarray):
            rows, values = np.arange(len(X), dtype=np.int32), X[:, feature]
        else:
            cells = slice(*X.indptr[feature : feature + 2])
            rows, values = X.indices[cells], X.data[cells]
        yield rows[values != 0], values[values != 0]


def within_float32(X: Array) -> Array:
    largest = np.float32(FLOAT32_MAX)  # which widens float16, as a plain float would not
    return np.clip(X, -largest, largest)


def sparse_pattern(X: scipy.sparse.csr_array | scipy.sparse.csc_array) -> tuple[Array, Array]:
    """Return a compressed matrix's starts and indices, in the types that the kernels read."""
    return X.indptr.astype(np.int64), np.require(X.indices, np.int32, ["C", "A"])
