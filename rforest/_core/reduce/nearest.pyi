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
