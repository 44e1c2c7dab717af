from ..._forest.tree import Tree
from ..._forest.types import Array

def trace_paths(trees: list[Tree], leaf_ids: Array) -> tuple[Array, Array, Array]: ...
