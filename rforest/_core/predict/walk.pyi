from typing import TypeAlias

from ..._forest.predict.trunks import Trunks
from ..._forest.predict.visits import Visits
from ..._forest.threads import InterruptCheck
from ..._forest.tree import Shape, Tree
from ..._forest.types import Array

_Sparse: TypeAlias = tuple[Array, Array, Array]

class Walker:
    has_wide_vectors: bool
    shrink: float
    def __init__(self, trees: list[Tree], shape: Shape) -> None: ...
    def walk_few_rows(
        self,
        X: Array | _Sparse,
        n_rows: int,
        leaves: Array,
        check_interrupt: InterruptCheck,
        visits: Visits | None,
        replacement: tuple[Array, Array] | None,
        from_exits: bool,
    ) -> None: ...
    def walk_many_rows(
        self,
        X: Array,
        trunks: Trunks | None,
        leaves: Array | None,
        totals: Array | None,
        vote: bool,
        only_largest: bool,
        check_interrupt: InterruptCheck,
    ) -> None: ...
    def suits_columns(self, n_rows: int) -> bool: ...
    def walk_sparse_rows(
        self, X: _Sparse, leaves: Array, check_interrupt: InterruptCheck
    ) -> None: ...
    def add_up(self, leaves: Array, totals: Array, vote: bool) -> None: ...
    def add_up_visits(self, leaves: Array, totals: Array, vote: bool, visits: Visits) -> None: ...
    def divide(self, totals: Array) -> None: ...
