from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

class Builder:
    def __init__(
        self, table: object, targets: object, settings: object, check_interrupt: Callable[[], None]
    ) -> None: ...
    def set_column(self, feature: int, codes: NDArray[Any], levels: NDArray[Any]) -> None: ...
    def build(
        self,
        weights: NDArray[Any],
        features: NDArray[Any],
        seed: int,
        leaf_of_row: NDArray[Any] | None = None,
    ) -> dict[str, Any]: ...
