from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

def count_meetings(
    leaves: NDArray[Any],
    leaf_starts: NDArray[Any],
    members: NDArray[Any],
    n_others: int,
    most: int,
    check_interrupt: Callable[[], None],
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
