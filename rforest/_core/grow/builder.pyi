from typing import TypedDict, type_check_only

from ..._forest.threads import InterruptCheck
from ..._forest.types import Array

@type_check_only
class Span(TypedDict):
    start: int
    stop: int

@type_check_only
class OpenNode(TypedDict):
    span: Span

class Builder:
    def __init__(
        self, table: object, targets: object, settings: object, check_interrupt: InterruptCheck
    ) -> None: ...
    def set_column(self, feature: int, codes: Array, uniques: Array) -> None: ...
    def set_variants(self, feature: int, variants: Array, least_large_rows: int) -> None: ...
    def count_searches(self) -> list[int]: ...
    def build(
        self, weights: Array, features: Array, seed: int, leaf_of_row: Array | None = None
    ) -> dict[str, Array]: ...
    def start(self, weights: Array, features: Array, seed: int) -> OpenNode: ...
    def finish(self, leaf_of_row: Array | None = None) -> dict[str, Array]: ...

class Helper:
    def __init__(self, builder: Builder) -> None: ...
    def grow(
        self, node: OpenNode, whole_subtree: bool, check_interrupt: InterruptCheck
    ) -> list[OpenNode]: ...
