from typing import Any

from numpy import dtype
from numpy.typing import NDArray

STEP: dtype[Any]
N_EXITS: int

def trim_trees(
    trees: list[Any], steps: NDArray[Any], tests: NDArray[Any], exits: NDArray[Any]
) -> tuple[list[int], float, float, float]: ...
