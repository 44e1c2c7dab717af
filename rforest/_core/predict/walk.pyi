from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

class Walker:
    shrink: float
    def __init__(self, trees: list[Any], shape: object) -> None: ...
    def find_leaves(
        self,
        X: NDArray[Any] | tuple[NDArray[Any], ...],
        n_rows: int,
        leaves: NDArray[Any],
        check_interrupt: Callable[[], None],
        visits: object,
        replacement: tuple[NDArray[Any], NDArray[Any]] | None,
        crowns: object,
    ) -> None: ...
    def follow_chains(
        self,
        columns: tuple[NDArray[Any], ...],
        leaves: NDArray[Any],
        check_interrupt: Callable[[], None],
    ) -> bool: ...
    def add_up(
        self, leaves: NDArray[Any], totals: NDArray[Any], vote: bool, visits: object, average: bool
    ) -> None: ...
