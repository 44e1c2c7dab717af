from ..._forest.sampling import Draw
from ..._forest.types import Array

TREES_PER_BLOCK: int

def list_units(draw: Draw) -> Array: ...
def builder_seed(seed: int) -> int: ...
def balancing_weights(labels: Array, weights: Array | None) -> Array: ...

class Weigher:
    @property
    def weights(self) -> Array: ...
    def __init__(
        self,
        n_rows: int,
        units: Array | None = None,
        factors: Array | None = None,
        labels: Array | None = None,
    ) -> None: ...
    def weigh(self, draw: Draw) -> Array: ...
