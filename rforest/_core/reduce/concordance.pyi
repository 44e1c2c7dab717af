import numpy as np
from numpy.typing import NDArray

def weigh_pairs(
    outcomes: NDArray[np.int64], risk_ranks: NDArray[np.intp], weights: NDArray[np.float64]
) -> tuple[float, float]: ...
