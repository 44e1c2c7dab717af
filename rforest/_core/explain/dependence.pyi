from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

class GridAverager:
    def __init__(
        self, mean: object, X: Array, weights: Array, grid: Array, features: Array
    ) -> None: ...
    def add_tree(
        self, tree: object, node_weights: Array | None, sums: Array, check_interrupt: InterruptCheck
    ) -> None: ...
