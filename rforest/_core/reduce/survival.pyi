import numpy as np
from numpy.typing import NDArray

from ..._forest.samples import Samples

def weigh_hazards(samples: Samples, weight_of_time: NDArray[np.float64]) -> NDArray[np.float64]: ...
def add_steps(
    samples: Samples,
    leaves: NDArray[np.int32],
    column_of_time: NDArray[np.int32],
    of_survival: bool,
    out: NDArray[np.float64],
) -> None: ...
def weigh_pairs(
    outcomes: NDArray[np.int64], risk_ranks: NDArray[np.intp], weights: NDArray[np.float64]
) -> tuple[float, float]: ...
