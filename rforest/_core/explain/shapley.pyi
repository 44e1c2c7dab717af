from collections.abc import Sequence

from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

def used_features(trees: Sequence[object], n_features: int) -> Array: ...
def measure_trees(mean: object, sums: Array) -> Array: ...

class Explainer:
    totals: Array

class PathDependent(Explainer):
    def __init__(
        self,
        X: Array,
        mean: object,
        extent: object,
        interactions: bool,
        check_interrupt: InterruptCheck,
    ) -> None: ...
    def add_tree(self, tree: object, quadrature: object) -> None: ...

class Interventional(Explainer):
    def __init__(
        self,
        X: Array,
        mean: object,
        extent: object,
        interactions: bool,
        check_interrupt: InterruptCheck,
        background: Array,
        betas: Array,
    ) -> None: ...
    def add_tree(self, tree: object) -> None: ...
