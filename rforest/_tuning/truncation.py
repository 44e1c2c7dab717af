"""What a shallower tree would predict, read off a deeper one that grew from the same seed."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from .._core.tree.topology import depths, first_tests
from .._forest.statistics import node_statistics
from .._forest.tree import Tree
from .._forest.types import Array


class StoppingRules(NamedTuple):
    """The rules that only stop growth, and change no split above the place where they do."""

    max_depth: int
    min_samples_split: int

    @classmethod
    def loosest(cls, rules: Iterable[Self]) -> Self:
        max_depths, min_samples_splits = zip(*rules, strict=True)
        return cls(max(max_depths), min(min_samples_splits))


class TruncatedTree:
    """A tree with the values of all its nodes."""

    def __init__(self, tree: Tree) -> None:
        statistics = node_statistics(tree)
        self._lefts = np.ascontiguousarray(tree.branches()["left"])
        self._depths, self._n_rows = depths(self._lefts), statistics.n_rows
        self._leaf_nodes = np.flatnonzero(self._lefts == 0)
        self._values = np.pad(statistics.values, [(0, 1), (0, 0)])

    def values(self, leaves: Array, rules: StoppingRules) -> Array:
        """Return the values at which the rules stop rows on the way to their leaves; 0 for -1."""
        stops = (self._depths >= rules.max_depth) | (self._n_rows < rules.min_samples_split)
        above = first_tests(self._lefts, stops.view(np.uint8))
        nodes = np.append(np.where(above < 0, self._leaf_nodes, above), -1)
        return self._values.take(nodes.take(leaves), axis=0)
