from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def fill_leaves(
    branches: NDArray[np.void],
    node_of_row: NDArray[np.int32],
    targets: object,
    weights: NDArray[np.float64],
    criterion: object,
    monotonic: NDArray[np.int8] | None,
    check_interrupt: Callable[[], None],
) -> dict[str, NDArray[Any]]: ...
def clip_values(
    branches: NDArray[np.void], monotonic: NDArray[np.int8], values: NDArray[np.float64]
) -> None: ...
