"""Which rows to walk down which trees, when that is not all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..sampling import Bag, Sampling
from ..threads import count_worth_starting, map_in_threads
from ..types import Array

_ROWS_PER_THREAD = 1 << 16


@dataclass(frozen=True)
class Visits:
    """Chosen pairs of a tree and a row: tree by tree, with rising rows."""

    tree_starts: Array  # int64, with the end as well
    rows: Array  # int32
    nodes: Array  # int32; where each walk starts

    @classmethod
    def out_of_bag(cls, in_bag: Array, rows: slice) -> "Visits":
        """Pair rows, counted from a start at a multiple of 8, with trees that did not draw them."""
        found = [np.flatnonzero(row).astype(np.int32) for row in are_out_of_bag(in_bag, rows)]
        starts = np.cumsum([0, *map(len, found)], dtype=np.int64)
        return cls(starts, np.concatenate(found), np.zeros(starts[-1], np.int32))

    def of_tree(self, tree: int) -> slice:
        return slice(self.tree_starts[tree], self.tree_starts[tree + 1])

    def subset(self, chosen: Array, nodes: Array) -> "Visits":
        """Return the visits at the rising indices `chosen`, starting at `nodes[chosen]`."""
        starts = chosen.searchsorted(self.tree_starts).astype(np.int64)
        return Visits(starts, self.rows[chosen], nodes[chosen])

    def spread(self, leaves: Array, table: Array) -> Array:
        """Write the visits' leaves into a table of shape (trees, rows), and return that."""
        for tree, row in enumerate(table):
            row[self.rows[self.of_tree(tree)]] = leaves[self.of_tree(tree)]
        return table


def are_out_of_bag(in_bag: Array, rows: slice) -> Array:
    """Return a flag for each tree and each of some rows, which start at a multiple of 8."""
    bits = in_bag[:, rows.start // 8 : (rows.stop + 7) // 8]
    return np.unpackbits(~bits, axis=1, count=rows.stop - rows.start).view(bool)


def in_bag_bits(
    bags: Sequence[Bag],
    n_rows: int,
    n_threads: int,
    units: Array | None = None,
    places: Mapping[Sampling, Array] = {},
) -> Array:
    """Return a bit for each tree and row, set if the tree may have drawn a row of the row's unit.

    A unit is a group, or a row with its copies. For a sampling of other data, `places` has the
    result of `find_rows`.
    """

    def draw_again(bag: Bag) -> Array:
        if bag.sampling is None or bag.seed is None:
            return np.packbits(np.ones(n_rows, bool))
        drawn = bag.sampling.count(bag.seed) > 0
        if bag.sampling in places:
            drawn = np.logical_or.reduce(np.append(drawn, False)[places[bag.sampling]])
        if (
            units is not None
            and units is not bag.sampling.groups
            and units is not bag.sampling.copies
        ):
            drawn = (np.bincount(units, drawn) > 0)[units]
        return np.packbits(drawn)

    n_threads = count_worth_starting(n_threads, len(bags) * n_rows // _ROWS_PER_THREAD)
    return np.stack(map_in_threads(lambda _: draw_again, bags, n_threads))
