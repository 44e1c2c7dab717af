from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..._forest.tree import Tree

class QuantileReader:
    def __init__(self, trees: list[Tree]) -> None: ...
    def read(
        self,
        leaves: NDArray[np.int32],
        quantiles: NDArray[np.float64],
        out: NDArray[np.float64],
        check_interrupt: Callable[[], None],
    ) -> None: ...
    def read_running(
        self,
        leaves: NDArray[np.int32],
        quantile: float,
        out: NDArray[np.float64],
        check_interrupt: Callable[[], None],
    ) -> None: ...

def running_middles(
    values: NDArray[np.float64], out: NDArray[np.float64], check_interrupt: Callable[[], None]
) -> None: ...
