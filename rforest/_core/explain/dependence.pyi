from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

class GridAverager:
    def __init__(
        self,
        mean: object,
        X: NDArray[np.floating],
        weights: NDArray[np.float64],
        grid: NDArray[np.floating],
        features: NDArray[np.integer],
    ) -> None: ...
    def add_tree(
        self,
        tree: object,
        node_weights: NDArray[np.float64] | None,
        sums: NDArray[np.float64],
        check_interrupt: Callable[[], None],
    ) -> None: ...
