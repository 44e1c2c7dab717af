from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

class Builder:
    def __init__(
        self, table: object, targets: object, settings: object, on_pulse: Callable[[], None]
    ) -> None: ...
    def build(
        self,
        weights: NDArray[Any],
        features: NDArray[Any],
        seed: int,
        leaf_of_row: NDArray[Any] | None = None,
    ) -> dict[str, Any]: ...
