from ..._forest.types import Array

def probabilities_of(margins: Array) -> Array: ...

class Margins:
    held_out_margins: Array
    importances: Array
    losses: Array
    held_out_losses: Array
    preferences: Array
    def __init__(self, rows: object, learning_rate: float, penalty: float) -> None: ...
    def draw(
        self, seed: int, side: int, grain: float, direction: Array, counts: Array, targets: Array
    ) -> None: ...
    def fill_leaves(
        self, walked: Array, grown: Array, sums: Array, steps: Array
    ) -> tuple[Array, Array]: ...
    def add_stage(self, stage: object, first_unit: int, stop_unit: int) -> None: ...
