from ..._forest.threads import InterruptCheck
from ..._forest.tree import Tree
from ..._forest.types import Array

class QuantileReader:
    def __init__(self, trees: list[Tree]) -> None: ...
    def read(
        self, leaves: Array, quantiles: Array, out: Array, check_interrupt: InterruptCheck
    ) -> None: ...
    def read_running(
        self, leaves: Array, quantile: float, out: Array, check_interrupt: InterruptCheck
    ) -> None: ...

def running_middles(values: Array, out: Array, check_interrupt: InterruptCheck) -> None: ...
