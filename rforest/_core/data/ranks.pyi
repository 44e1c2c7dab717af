from collections.abc import Callable
from typing import Any

from numpy import dtype
from numpy.typing import NDArray

COLUMN: dtype[Any]

class Ranker:
    def __init__(
        self, n_rows: int, row_order: NDArray[Any] | None, check_interrupt: Callable[[], None]
    ) -> None: ...
    def rank_dense(
        self, X: NDArray[Any], columns: NDArray[Any], checksums: NDArray[Any]
    ) -> NDArray[Any]: ...
    def rank_sparse(
        self,
        values: NDArray[Any],
        rows: NDArray[Any],
        starts: NDArray[Any],
        n_rows: int,
        columns: NDArray[Any],
        checksums: NDArray[Any],
    ) -> NDArray[Any]: ...
