from typing import Any

from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

def fill_leaves(
    branches: Array,
    node_of_row: Array,
    targets: object,
    weights: Array,
    n_features: int,
    criterion: object,
    check_interrupt: InterruptCheck,
) -> dict[str, Any]: ...
def clip_values(branches: Array, monotonic: Array, values: Array) -> None: ...
