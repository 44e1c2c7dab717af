from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

def fill_leaves(
    branches: Array,
    node_of_row: Array,
    targets: object,
    weights: Array,
    criterion: object,
    monotonic: Array | None,
    check_interrupt: InterruptCheck,
) -> dict[str, Array]: ...
def clip_values(branches: Array, monotonic: Array, values: Array) -> None: ...
