from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..._forest.predict.proximity import LeafIndex

def find_nearest(
    others: LeafIndex,
    leaves: NDArray[np.int32],
    out: NDArray[np.int64],
    check_interrupt: Callable[[], None],
) -> None: ...
def count_shared_leaves(
    leaves: NDArray[np.int64],
    leaf_starts: NDArray[np.int64],
    members: NDArray[np.int32],
    n_others: int,
    most: int,
    check_interrupt: Callable[[], None],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]: ...
