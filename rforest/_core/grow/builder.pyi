from typing import Any, TypedDict, type_check_only

from ..._forest.sampling import Draw
from ..._forest.threads import InterruptCheck
from ..._forest.types import Array
from ..data.draws import Weigher
from ..encoding.encoder import Encoder

MAX_JOBS: int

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
    def use_encoder(self, encoder: Encoder) -> None: ...
    def use_merging(self, set_of_row: Array) -> None: ...
    def limit_leaves(self, budget: int) -> None: ...
    def count_searches(self) -> list[int]: ...
    def prepare(
        self,
        weigher: Weigher,
        draw: Draw,
        features: Array,
        seed: int,
        leaf_of_row: Array | None = None,
    ) -> None: ...
    def build(self) -> None: ...
    def start(self) -> OpenNode: ...
    def finish(self) -> None: ...
    def take_arrays(self) -> list[dict[str, Any]]: ...

class Helper:
    def __init__(self, builder: Builder) -> None: ...
    def grow(
        self, node: OpenNode, whole_subtree: bool, check_interrupt: InterruptCheck
    ) -> list[OpenNode]: ...
