"""The arrays that the kernels take, and their size limits."""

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

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def as_floats(X: Array) -> Array:
    """Return X in a type that the kernels read, copying only if needed. Any strides will do."""
    if X.dtype in _FLOATS and X.flags.aligned:
        return X
    with np.errstate(over="ignore"):
        return X.astype(np.float32 if X.itemsize <= 2 else np.float64)


def within_float32(X: Array) -> Array:
    largest = np.finfo(np.float32).max
    return np.clip(X, -largest, largest)


def sparse_pattern(X: scipy.sparse.csr_array | scipy.sparse.csc_array) -> tuple[Array, Array]:
    """Return a compressed matrix's starts and indices, in the types that the kernels read."""
    return X.indptr.astype(np.int64), np.require(X.indices, np.int32, ["C", "A"])
