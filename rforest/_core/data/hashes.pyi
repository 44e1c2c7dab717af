from typing import Any

from numpy.typing import NDArray

def hash_dense_rows(X: NDArray[Any]) -> NDArray[Any]: ...
def hash_sparse_rows(
    values: NDArray[Any], row_starts: NDArray[Any], columns: NDArray[Any]
) -> NDArray[Any]: ...
