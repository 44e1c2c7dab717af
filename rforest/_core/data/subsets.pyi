import numpy as np
from numpy.typing import NDArray

def draw_subset(seed: int, n: int, n_draws: int) -> NDArray[np.int32]: ...
