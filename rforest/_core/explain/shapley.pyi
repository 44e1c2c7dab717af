from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

def used_features(trees: Sequence[object], n_features: int) -> NDArray[np.intp]: ...
def measure_trees(mean: object, sums: NDArray[np.float64]) -> NDArray[np.int32]: ...

class Explainer:
    totals: NDArray[np.float64]

class PathDependent(Explainer):
    def __init__(
        self,
        X: NDArray[np.floating],
        mean: object,
        extent: object,
        interactions: bool,
        check_interrupt: Callable[[], None],
    ) -> None: ...
    def add_tree(self, tree: object, quadrature: object) -> None: ...

class Interventional(Explainer):
    def __init__(
        self,
        X: NDArray[np.floating],
        mean: object,
        extent: object,
        interactions: bool,
        check_interrupt: Callable[[], None],
        background: NDArray[np.floating],
        betas: NDArray[np.float64],
    ) -> None: ...
    def add_tree(self, tree: object) -> None: ...
