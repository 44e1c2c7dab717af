"""How a forest's trees see categories, so that they do not overfit.

The best subset of many levels fits noise, and then wins splits from real signal. So each tree gives
the levels *keys* (see _core/levels/keys.pyx), which it cuts as numbers. A node that draws the
feature takes one of two *variants* at random. The learnt key finds what a level does by itself. The
other finds what it does together with other features: all subsets if levels have many rows, and
otherwise a blind key.

The tuning numbers were chosen by the test scores of the tables in bench/accuracy.py.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.levels.keys import make_keys
from ..._core.levels.splits import cut_levels_in_order
from ..types import Array

_FEW_LEVELS = 8  # the subsets of so few fit little noise, however few the rows
# Rows per level.
_ROWS_FOR_SUBSETS = 400
_ROWS_FOR_KEY_OF_FEW_LEVELS = 50  # with fewer, the folds differ more than the levels may
_ROWS_TO_UNFOLD = 4.5  # of one level in one tree, allowing for unequal weights

_NO_POOL = np.empty(0, np.uint32)


class LevelCounts(NamedTuple):
    """Per feature, and 0 for numbers. Only rows with weight count."""

    levels: Array  # those that occur, with missing values as one more
    rows: Array
    units: Array  # as `rows`, but the rows of one group in one level count once


class Keys(NamedTuple):
    """One tree's keys. Arrays per level hold one key after another."""

    of_level: Array  # for new rows
    ranks: Array  # per level and fold: the place in `values` of the key that the tree's rows get
    values: Array  # each key's first `n_values` cells are distinct and rising
    n_values: Array  # per key


@dataclass(frozen=True, eq=False)
class KeyPlan:
    """Which features get which keys. To the builder, key `k` is the feature `n_features + k`."""

    n_categories: Array
    usable: Array  # all features but identifiers, of which no level says anything about a new row
    learnt: Array  # the features of the first keys
    with_subsets: Array  # per learnt key; the features without subsets have a blind key too
    rows_to_unfold: Array  # per learnt key

    @classmethod
    def choose(cls, n_categories: Array, counts: LevelCounts, share_drawn: float) -> "KeyPlan":
        """Decide by the rows per level in a tree that draws this share of the rows."""
        per_level = counts.units * min(share_drawn, 1) / np.maximum(counts.levels, 1)
        needs_key = counts.levels > np.where(
            per_level < _ROWS_FOR_KEY_OF_FEW_LEVELS, _FEW_LEVELS, 2
        )
        is_identifier = needs_key & (counts.units == counts.levels)
        learnt = np.flatnonzero(needs_key & ~is_identifier).astype(np.int32)
        with_subsets = ((counts.levels <= _FEW_LEVELS) | (per_level >= _ROWS_FOR_SUBSETS))[learnt]
        rows_per_unit = counts.rows[learnt] / counts.units[learnt]
        return cls(
            n_categories,
            usable=np.flatnonzero(~is_identifier | is_identifier.all()).astype(np.int32),
            learnt=learnt,
            with_subsets=with_subsets,
            # Where subsets tell levels apart, the key need not.
            rows_to_unfold=np.where(with_subsets, np.inf, _ROWS_TO_UNFOLD * rows_per_unit),
        )

    @cached_property
    def sources(self) -> Array:
        """The feature of each key."""
        return np.concatenate([self.learnt, self.learnt[~self.with_subsets]])

    @cached_property
    def starts(self) -> Array:
        """Where each key's levels start, and where the last one's end."""
        return np.cumsum([0, *self.n_categories[self.sources] + 1], dtype=np.int64)

    @cached_property
    def variants(self) -> dict[int, Array]:
        """For each feature that has keys, those that the builder searches in its place."""
        found = {feature: [feature] for feature in self.learnt[self.with_subsets].tolist()}
        for key, feature in enumerate(self.sources.tolist(), len(self.n_categories)):
            found.setdefault(feature, []).append(key)
        return {feature: np.array(keys, np.int32) for feature, keys in found.items()}

    @cached_property
    def _feature_of(self) -> Array:
        return np.concatenate([np.arange(len(self.n_categories)), self.sources])

    def make_keys(self, sums: Array, seed: int) -> Keys:
        """Return the keys of the tree whose rows have these `KeyedRows.sums`."""
        return Keys(*make_keys(sums, self.starts, self.rows_to_unfold, seed))

    def split_on_levels(self, arrays: dict[str, Array], keys: Keys) -> None:
        """Turn the cuts on keys in a builder's arrays into splits of their features' levels."""
        arrays["categories"], used = cut_levels_in_order(
            arrays["branches"],
            arrays.get("categories", _NO_POOL),
            len(self.n_categories),
            self.sources,
            self.starts,
            keys.of_level,
        )
        if used and "gains" in arrays:
            features = self._feature_of[used]
            arrays["gains"] = np.bincount(features, arrays["gains"])[np.bincount(features) > 0]
