import numpy as np
from numpy.typing import NDArray

FOLDS: int

def make_keys(
    sums: NDArray[np.float64],
    starts: NDArray[np.int64],
    rows_to_unfold: NDArray[np.float64],
    seed: int,
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.float32], NDArray[np.int64]]: ...
