from typing import Any

from numpy.typing import NDArray

def sort_into_leaves(
    rows_by_target: NDArray[Any],
    targets: NDArray[Any],
    weights: NDArray[Any],
    leaf_of_row: NDArray[Any],
    starts: NDArray[Any],
    values: NDArray[Any],
    cdf: NDArray[Any],
) -> None: ...

class QuantileReader:
    def __init__(self, trees: list[Any]) -> None: ...
    def read(self, leaves: NDArray[Any], quantiles: NDArray[Any], out: NDArray[Any]) -> None: ...
