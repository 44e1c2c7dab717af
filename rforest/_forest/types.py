"""Type aliases and size limits."""

from typing import Any, TypeAlias

import scipy.sparse
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: Checked input: a two-dimensional array of numbers, or canonical compressed sparse rows.
Matrix: TypeAlias = Array | scipy.sparse.csr_array

MAX_ROWS = 2**30 - 1
MAX_COLUMNS = 2**28
MAX_CLASSES = 2**24
MAX_CATEGORIES = 2**24 - 1
MAX_DRAWS = 2**31 - 1
