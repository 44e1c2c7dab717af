"""Let several threads grow one tree. No bit of the tree depends on their number."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..._core.grow.builder import Builder, Helper
from ..threads import InterruptCheck, map_in_threads

if TYPE_CHECKING:
    from ..._core.grow.builder import OpenNode

#: With fewer rows each, threads would mostly wait for the large nodes at the top.
ROWS_PER_THREAD = 1 << 13
_SUBTREES_PER_THREAD = 8  # enough for all threads to finish at about the same time


def build_in_threads(builder: Builder, n_threads: int, check_interrupt: InterruptCheck) -> None:
    """Do what `builder.build` would. The tree must have no budget of leaves."""
    nodes = [builder.start()]
    most_rows = _count_rows(nodes[0]) // (_SUBTREES_PER_THREAD * n_threads)
    helpers = [Helper(builder) for _ in range(n_threads)]

    def run(nodes: list["OpenNode"], whole_subtrees: bool) -> list["OpenNode"]:
        idle = helpers.copy()

        def start_worker(check: InterruptCheck) -> Callable[["OpenNode"], list["OpenNode"]]:
            helper = idle.pop()

            def check_both() -> None:
                check()
                check_interrupt()

            return lambda node: helper.grow(node, whole_subtrees, check_both)

        largest_first = sorted(nodes, key=_count_rows, reverse=True)
        found = map_in_threads(start_worker, largest_first, n_threads)
        return [child for children in found for child in children]

    while large := [node for node in nodes if _count_rows(node) > most_rows]:
        nodes = [node for node in nodes if _count_rows(node) <= most_rows] + run(large, False)
    run(nodes, True)
    builder.finish()


def _count_rows(node: "OpenNode") -> int:
    return node["span"]["stop"] - node["span"]["start"]
