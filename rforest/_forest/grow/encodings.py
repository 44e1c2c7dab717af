"""How a forest's trees see categories, so that they do not overfit.

The best subset of many levels fits noise, and then wins splits from real signal. So each tree gives
the levels two *encodings* (see _core/encoding), which it splits as numbers. A node that draws the
feature takes one of two *variants* at random. The target encoding finds what a level does by
itself. The other finds what it does together with other features: all subsets if the node has many
rows per level, and otherwise the random encoding.

The tuning numbers were chosen by test scores, on the tables of bench/accuracy.py among others.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.encoding.encoder import FOLDS, split_levels_in_order
from ..structure import Structure
from ..threads import pinned_property
from ..types import MAX_ROWS, Array

FEW_LEVELS = 8  # the subsets of so few fit little noise, however few the rows
_MANY_ROWS_IN_TABLE = 120  # per level
_MANY_ROWS_IN_NODE = 64  # per level; the root of a bootstrap has 63% of the table's
_ROWS_TO_UNFOLD = 4.5  # of one level in one tree, allowing for unequal weights


class LevelCounts(NamedTuple):
    """Per feature, and 0 for numbers. Only rows with weight count."""

    levels: Array  # those that occur, with NaN as one more
    rows: Array
    units: Array  # as `rows`, but the rows of one group, or copies, in one level count once


class Encodings(NamedTuple):
    """One tree's encodings. Arrays per level hold one encoding after another."""

    of_level: Array  # for new rows
    ranks: Array  # per level and fold: the place in `values` of what the tree's rows get
    values: Array  # each encoding's first `n_values` cells are distinct and rising
    n_values: Array  # per encoding


@dataclass(frozen=True, eq=False)
class EncodingPlan:
    """Which features are encoded. To the builder, encoding `k` is the feature `n_features + k`."""

    n_categories: Array
    encoded: Array  # the features that have encodings
    # For each of those.
    rows_for_subsets: Array  # in a node
    rows_to_unfold: Array  # in a level

    @classmethod
    def choose(
        cls,
        n_categories: Array,
        counts: LevelCounts,
        share_drawn: float,
        adds_up_units: bool = False,
    ) -> "EncodingPlan":
        """Decide by the rows per level in a tree that draws this share of the rows.

        `adds_up_units` says that the sums of levels take each unit as one row.
        """
        has_many_rows = counts.units * min(share_drawn, 1) >= _MANY_ROWS_IN_TABLE * counts.levels
        needs_encodings = counts.levels > np.where(has_many_rows, 1, FEW_LEVELS)
        encoded = np.flatnonzero(needs_encodings).astype(np.int32)
        levels, rows_per_unit = counts.levels[encoded], counts.rows[encoded] / counts.units[encoded]
        return cls(
            n_categories,
            encoded=encoded,
            # Any order of two levels gives their only subset.
            rows_for_subsets=np.where(
                levels > 2, _MANY_ROWS_IN_NODE * levels * rows_per_unit, MAX_ROWS
            ).astype(np.int64),
            # The random encoding separates few levels, and the noise of folds smooths a forest.
            rows_to_unfold=np.where(
                levels > FEW_LEVELS,
                _ROWS_TO_UNFOLD * (1 if adds_up_units else rows_per_unit),
                np.inf,
            ),
        )

    @pinned_property
    def sources(self) -> Array:
        """The feature of each encoding: the target encodings, and then the random ones."""
        return np.tile(self.encoded, 2)

    @pinned_property
    def starts(self) -> Array:
        """Where each encoding's levels start, and where the last one's end."""
        return np.cumsum([0, *self.n_categories[self.sources] + 1], dtype=np.int64)

    @pinned_property
    def variants(self) -> Array:
        """For each encoded feature, the two to choose between in a small node, and in a large."""
        target = len(self.n_categories) + np.arange(len(self.encoded))
        by_size = [[target, target + len(self.encoded)], [target, self.encoded]]
        return np.ascontiguousarray(np.transpose(by_size, (2, 0, 1)), np.int32)

    def empty_encodings(self) -> Encodings:
        n_levels = self.starts[-1]
        return Encodings(
            of_level=np.zeros(n_levels, np.float32),
            ranks=np.zeros((n_levels, FOLDS), np.int32),
            values=np.zeros((n_levels, FOLDS), np.float32),
            n_values=np.zeros(len(self.sources), np.int64),
        )

    def split_on_levels(self, structure: Structure, encodings: Encodings) -> Structure:
        """Turn the splits of encodings into splits of their features' levels."""
        branches, n_features = structure.branches.copy(), len(self.n_categories)
        pool = split_levels_in_order(
            branches,
            structure.categories,
            n_features,
            self.sources,
            self.starts,
            encodings.of_level,
        )
        return Structure(branches, pool)
