from typing import Any

from numpy import dtype

from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

COLUMN: dtype[Any]
N_QUANTILES: int

class Ranker:
    def __init__(
        self,
        n_rows: int,
        row_order: Array | None,
        quantiles: Array,
        counts: Array,
        check_interrupt: InterruptCheck,
    ) -> None: ...
    def rank_dense(self, X: Array, columns: Array, checksums: Array, places: Array) -> Array: ...
    def rank_sparse(
        self,
        values: Array,
        rows: Array,
        starts: Array,
        columns: Array,
        checksums: Array,
        places: Array,
    ) -> Array: ...
