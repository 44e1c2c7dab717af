"""The splits of a tree without its leaves' contents, and ways to graft and prune them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._core.tree import layout
from .settings import Criterion
from .tree import CATEGORY_BITS, CATEGORY_KINDS, CATEGORY_LIST, CATEGORY_ORDER, Shape, Tree
from .types import Array


@dataclass(frozen=True, eq=False)
class Structure:
    """Unpacked nodes, and the pool of the sets and tables of categories to which they point."""

    branches: Array
    categories: Array

    @classmethod
    def of_one_leaf(cls) -> "Structure":
        return cls(np.zeros(1, layout.BRANCH), np.empty(0, np.uint32))

    def __sizeof__(self) -> int:
        return self.branches.nbytes + self.categories.nbytes

    @property
    def lefts(self) -> Array:
        """Each node's left child; 0 in a leaf."""
        return self.branches["left"]

    @property
    def leaves(self) -> Array:
        return np.flatnonzero(self.lefts == 0)

    def as_tree(self, n_categories: Array) -> Tree:
        """Return a tree with empty leaves. Rows can be walked down it."""
        blank = np.zeros(len(self.branches) // 2 + 1)
        return Tree(
            shape=Shape(n_categories, 1, ()),
            criterion=Criterion.SQUARED_ERROR,
            scale=1.0,
            preorder=False,
            nodes=layout.pack(self.branches, len(n_categories)),
            categories=self.categories,
            leaf_rows=blank,
            leaf_weights=blank,
        )

    def graft(
        self, leaves: Sequence[int], subtrees: Sequence["Structure"]
    ) -> tuple["Structure", list[Array]]:
        """Put a subtree in place of each of some leaves. Also return where their nodes now are.

        The subtrees must have no ordered splits of categories.
        """
        n_nodes, n_words = len(self.branches), len(self.categories)
        branches = np.zeros(n_nodes + sum(len(s.branches) - 1 for s in subtrees), layout.BRANCH)
        branches[:n_nodes] = self.branches
        places = []
        for leaf, subtree in zip(leaves, subtrees, strict=True):
            place = np.r_[leaf, n_nodes : n_nodes + len(subtree.branches) - 1].astype(np.intp)
            moved = subtree.branches.copy()
            moved["left"] = np.where(subtree.lefts, place[subtree.lefts], 0)
            kinds = moved["kind"]
            moved["threshold"][(kinds == CATEGORY_BITS) | (kinds == CATEGORY_LIST)] += n_words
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
        return Structure(branches, _compact_pool(branches, self.categories)), nodes

    def without(self, is_dropped: Array, splits: Array) -> tuple["Structure", Array]:
        """Drop some whole subtrees, whose nodes are all marked. Return what `relink` does.

        A dropped node's sibling takes its parent's place; if both go, the parent becomes a leaf.
        `splits` are all the splits, in the order in which to store those that stay.
        """
        children = self.lefts[splits, None] + np.arange(2)
        left_goes, right_goes = is_dropped[children].T
        heirs = np.arange(len(is_dropped))
        heirs[splits] = np.where(left_goes != right_goes, children[:, 0] + left_goes, splits)
        while (heirs[heirs] != heirs).any():
            heirs = heirs[heirs]
        stays = ~(left_goes | right_goes)
        return self.relink(heirs[0], splits[stays], heirs[children[stays]])


def _compact_pool(branches: Array, pool: Array) -> Array:
    """Return a pool of only the sets and tables that the branches use, and point them into it."""
    nodes = np.flatnonzero(np.isin(branches["kind"], CATEGORY_KINDS))
    is_ordered = branches["kind"][nodes] == CATEGORY_ORDER
    units = np.where(is_ordered, 1 << layout.ORDER_RANK_BITS, 1)
    starts, ranks = np.divmod(branches["threshold"][nodes].astype(np.int64), units)
    # Splits share tables. Those must be aligned, so negative starts make them come first.
    starts, own = np.unique(starts - len(pool) * is_ordered, return_inverse=True)
    lengths = 1 + pool[starts].astype(np.int64)
    lengths += -lengths % layout.ORDER_ALIGNMENT * (starts < 0)
    new_starts = lengths.cumsum() - lengths
    branches["threshold"][nodes] = new_starts[own] * units + ranks
    return pool.take(np.arange(lengths.sum()) + (starts - new_starts).repeat(lengths), mode="wrap")
