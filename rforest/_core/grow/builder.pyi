from collections.abc import Callable
from typing import Any, TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

@type_check_only
class Span(TypedDict):
    start: int
    stop: int

@type_check_only
class OpenNode(TypedDict):
    span: Span

class Builder:
    def __init__(
        self, table: object, targets: object, settings: object, check_interrupt: Callable[[], None]
    ) -> None: ...
    def set_column(
        self, feature: int, codes: NDArray[np.unsignedinteger], uniques: NDArray[np.float32]
    ) -> None: ...
    def set_variants(
        self, feature: int, variants: NDArray[np.int32], least_large_rows: int
    ) -> None: ...
    def count_searches(self) -> list[int]: ...
    def build(
        self,
        weights: NDArray[np.float64],
        features: NDArray[np.int32],
        seed: int,
        leaf_of_row: NDArray[np.int32] | None = None,
    ) -> dict[str, NDArray[Any]]: ...
    def start(
        self, weights: NDArray[np.float64], features: NDArray[np.int32], seed: int
    ) -> OpenNode: ...
    def finish(self, leaf_of_row: NDArray[np.int32] | None = None) -> dict[str, NDArray[Any]]: ...

class Helper:
    def __init__(self, builder: Builder) -> None: ...
    def grow(
        self, node: OpenNode, whole_subtree: bool, check_interrupt: Callable[[], None]
    ) -> list[OpenNode]: ...
