from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..._forest.predict.trunks import Trunks
from ..._forest.predict.visits import Visits
from ..._forest.tree import Shape, Tree

_Dense: TypeAlias = NDArray[np.floating]
_Sparse: TypeAlias = tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int64]]
_Leaves: TypeAlias = NDArray[np.int32]
_Totals: TypeAlias = NDArray[np.float64]

class Walker:
    has_wide_vectors: bool
    shrink: float
    def __init__(self, trees: list[Tree], shape: Shape) -> None: ...
    def walk_few_rows(
        self,
        X: _Dense | _Sparse,
        n_rows: int,
        leaves: _Leaves,
        check_interrupt: Callable[[], None],
        visits: Visits | None,
        replacement: tuple[NDArray[np.int32], NDArray[np.float64]] | None,
        from_exits: bool,
    ) -> None: ...
    def walk_many_rows(
        self,
        X: _Dense,
        trunks: Trunks | None,
        leaves: _Leaves | None,
        totals: _Totals | None,
        vote: bool,
        check_interrupt: Callable[[], None],
    ) -> None: ...
    def suits_columns(self, n_rows: int) -> bool: ...
    def partition_columns(
        self, columns: _Sparse, leaves: _Leaves, check_interrupt: Callable[[], None]
    ) -> None: ...
    def add_up(self, leaves: _Leaves, totals: _Totals, vote: bool) -> None: ...
    def add_up_some(
        self, leaves: _Leaves, totals: _Totals, vote: bool, visits: Visits | None
    ) -> None: ...
    def divide(self, totals: _Totals) -> None: ...
