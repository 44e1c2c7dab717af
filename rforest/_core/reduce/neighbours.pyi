from ..._forest.predict.proximity import LeafIndex
from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

def find_nearest(
    others: LeafIndex, leaves: Array, budgets: Array, out: Array, check_interrupt: InterruptCheck
) -> None: ...
def count_shared_leaves(
    leaves: Array,
    leaf_starts: Array,
    members: Array,
    n_others: int,
    most: int,
    check_interrupt: InterruptCheck,
) -> tuple[Array, Array, Array]: ...
