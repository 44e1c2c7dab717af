import numpy as np
from numpy.typing import NDArray

def cut_levels_in_order(
    array: NDArray[np.void],
    pool: NDArray[np.uint32],
    n_features: int,
    sources: NDArray[np.int32],
    starts: NDArray[np.int64],
    keys: NDArray[np.float32],
) -> tuple[NDArray[np.uint32], list[int]]: ...
