"""The splits of a tree without its leaves' contents, and ways to join and cut them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._core.tree import layout
from ..._core.tree.topology import depths
from ..._forest.predict.ensemble import Ensemble
from ..._forest.settings import Criterion
from ..._forest.tree import CATEGORY_BITS, CATEGORY_LIST, CATEGORY_ORDER, Shape, Tree
from ..._forest.types import Array, Matrix
from ..tasks import Sized


@dataclass(frozen=True, eq=False)
class Structure(Sized):
    """Unpacked nodes, and the pool of the category sets to which they point."""

    branches: Array
    categories: Array

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> "Structure":
        """Take it from a builder's arrays."""
        return cls(arrays["branches"], arrays.get("categories", np.empty(0, np.uint32)))

    @classmethod
    def of_one_leaf(cls) -> "Structure":
        return cls.of({"branches": np.zeros(1, layout.BRANCH)})

    @property
    def lefts(self) -> Array:
        """Each node's left child; 0 in a leaf."""
        return self.branches["left"]

    @property
    def leaves(self) -> Array:
        return np.flatnonzero(self.lefts == 0)

    def find_leaves(self, matrix: Matrix, n_categories: Array) -> Array:
        """Return the node at which each row ends."""
        leaves = self.leaves
        blank = np.zeros(len(leaves))
        tree = Tree(
            shape=Shape(n_categories, 1, ()),
            criterion=Criterion.SQUARED_ERROR,
            scale=1.0,
            preorder=False,
            nodes=layout.pack(self.branches, len(n_categories)),
            categories=self.categories,
            leaf_rows=blank,
            leaf_weights=blank,
            leaf_values=blank,
        )
        return leaves[Ensemble([tree]).map_rows(matrix, lambda found: found[0], 1)]

    def graft(
        self, leaves: Sequence[int], subtrees: Sequence["Structure"]
    ) -> tuple["Structure", list[Array]]:
        """Put a subtree in place of each of some leaves. Also return where their nodes now are."""
        n_nodes, n_words = len(self.branches), len(self.categories)
        branches = np.zeros(n_nodes + sum(len(s.branches) - 1 for s in subtrees), layout.BRANCH)
        branches[:n_nodes] = self.branches
        places = []
        for leaf, subtree in zip(leaves, subtrees, strict=True):
            place = np.r_[leaf, n_nodes : n_nodes + len(subtree.branches) - 1].astype(np.intp)
            moved = subtree.branches.copy()
            moved["left"] = np.where(subtree.lefts, place[subtree.lefts], 0)
            moved["threshold"][_has_set(moved)] += n_words
            branches[place] = moved
            places.append(place)
            n_nodes += len(moved) - 1
            n_words += len(subtree.categories)
        pools = [self.categories, *(subtree.categories for subtree in subtrees)]
        return Structure(branches, np.concatenate(pools)), places

    def relink(self, root: int, splits: Array, children: Array) -> tuple["Structure", Array]:
        """Make a tree of some splits, each after its parent, with a pair of children for each.

        Children that are not among the splits become leaves. Also return each node's old number.
        """
        nodes = np.r_[root, children.ravel()].astype(np.intp)
        place = np.empty(len(self.branches), np.intp)
        place[nodes] = np.arange(len(nodes))
        branches = np.zeros(len(nodes), layout.BRANCH)
        branches[place[splits]] = self.branches[splits]
        branches["left"][place[splits]] = np.arange(1, len(nodes), 2)
        return Structure(branches, _gather_sets(branches, self.categories)), nodes

    def with_sets(self, n_categories: Array) -> "Structure":
        """Turn ordered splits of categories into sets, the only kind that can be moved here."""
        branches, pools, n_words = self.branches.copy(), [self.categories], len(self.categories)
        for node in np.flatnonzero((branches["kind"] == CATEGORY_ORDER) & (self.lefts != 0)):
            split = branches[node : node + 1]
            n_levels = n_categories[split["feature"][0]]
            [goes_left] = layout.levels_going_left(split, self.categories, n_levels)
            # A set lists the levels that part from missing values.
            listed = np.pad(goes_left != goes_left[0], (0, -len(goes_left) % 32))
            words = np.packbits(listed, bitorder="little").view("<u4")
            split["kind"], split["threshold"] = CATEGORY_BITS, n_words
            pools.append(np.r_[len(words), words].astype(np.uint32))
            n_words += len(pools[-1])
        return Structure(branches, _gather_sets(branches, np.concatenate(pools)))

    def splits_by_depth(self) -> list[Array]:
        """Return the splits of each level, from the root down."""
        splits = np.flatnonzero(self.lefts)
        levels = depths(self.lefts)[splits]
        return np.split(splits[levels.argsort(kind="stable")], np.bincount(levels).cumsum())[:-1]


def _has_set(branches: Array) -> Array:
    is_set = (branches["kind"] == CATEGORY_BITS) | (branches["kind"] == CATEGORY_LIST)
    return is_set & (branches["left"] != 0)


def _gather_sets(branches: Array, pool: Array) -> Array:
    """Return a pool of only the sets that the branches use, and point them into it."""
    has_set = _has_set(branches)
    starts = branches["threshold"][has_set].astype(np.intp)
    lengths = 1 + pool[starts].astype(np.intp)
    new_starts = lengths.cumsum() - lengths
    branches["threshold"][has_set] = new_starts
    return pool[np.arange(lengths.sum()) + (starts - new_starts).repeat(lengths)]
