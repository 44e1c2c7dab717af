"""A fitted tree, as flat arrays (see docs/model-format.md)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._core.tree import layout
from .._core.tree.topology import depths, preorder_ids
from .samples import Samples
from .settings import Criterion
from .types import Array

# The kinds of split; see _core/tree/nodes.pxd.
FLOAT32_THRESHOLD, CATEGORY_BITS, CATEGORY_LIST, FLOAT64_THRESHOLD, CATEGORY_ORDER = range(5)
CATEGORY_KINDS = (CATEGORY_BITS, CATEGORY_LIST, CATEGORY_ORDER)
#: In `run_classes`, this bit says that the run goes on.
RUN_GOES_ON = 1 << 31

_NO_FLOATS = np.empty(0)
_NO_WORDS = np.empty(0, np.uint32)


@dataclass(frozen=True, eq=False)
class Shape:
    """What the trees of one forest have in common."""

    n_categories: Array  # int32 per feature; -1 for numbers
    n_outputs: int
    n_classes: tuple[int, ...]  # per output; empty for regression

    @cached_property
    def n_features(self) -> int:
        return len(self.n_categories)

    @cached_property
    def usable_features(self) -> Array:
        """All but the categories without levels, which would use up a node's draws."""
        is_usable = self.n_categories != 0
        return np.flatnonzero(is_usable | ~is_usable.any()).astype(np.int32)

    @cached_property
    def n_values(self) -> int:
        """The length of one prediction: a number per output, or a share per class."""
        return sum(self.n_classes) or self.n_outputs


def _no_floats() -> Array:
    return _NO_FLOATS


def _no_words() -> Array:
    return _NO_WORDS


@dataclass(eq=False, kw_only=True)
class Tree:
    """Never changed once made. Leaves and splits are each numbered in the order of the nodes.

    Only what cannot be derived is kept: the statistics of splits follow from their leaves.
    """

    shape: Shape
    criterion: Criterion
    scale: float  # impurities are those of the targets times this
    preorder: bool  # whether public node ids run depth first, or are the stored order

    nodes: Array
    #: The pool of category sets and tables of ranks.
    categories: Array = field(default_factory=_no_words)
    #: Per feature that is used, in rising order of feature. If none are kept, the leaves give them.
    gains: Array = field(default_factory=_no_floats)
    leaf_rows: Array  # distinct rows; this and `leaf_weights` take the narrowest exact type
    leaf_weights: Array
    #: For constrained classifiers, class 1's share before clipping.
    leaf_values: Array = field(default_factory=_no_floats)
    #: Per leaf of several rows, where values do not give it.
    leaf_impurities: Array = field(default_factory=_no_floats)
    #: Per leaf and output, where its class shares start.
    leaf_runs: Array = field(default_factory=_no_words)
    run_classes: Array = field(default_factory=_no_words)
    run_shares: Array = field(default_factory=_no_floats)
    #: Per split, where the leaves do not give them.
    node_values: Array = field(default_factory=_no_floats)
    node_impurities: Array = field(default_factory=_no_floats)
    #: For quantiles and survival: the targets of each leaf's rows.
    samples: Samples | None = None
    #: Whatever else a payload stores, by name, with the leaves on the first axis.
    leaf_arrays: Mapping[str, Array] = field(default_factory=dict)

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    @property
    def n_leaves(self) -> int:
        return len(self.leaf_rows)

    @property
    def is_wide(self) -> bool:
        return self.nodes.itemsize == 8

    def branches(self) -> Array:
        """Return the nodes unpacked."""
        return layout.unpack(self.nodes, self.shape.n_features)

    def levels_going_left(self, splits: Array) -> Array:
        """Return a row of flags for each of some `branches()` that split one feature's categories.

        Entry 0 is for missing values and unknown levels, and entry `code + 1` for each level.
        """
        n_levels = self.shape.n_categories[splits["feature"]].max(initial=0)
        return layout.levels_going_left(splits, self.categories, n_levels)

    def ordered_splits(self, branches: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield, for each table of ranks, the nodes that use it, the ranks, and their thresholds.

        A higher rank goes right. Entry 0 is for missing values and for levels past the end.
        """
        nodes = np.flatnonzero(branches["kind"] == CATEGORY_ORDER)
        places = branches["threshold"][nodes].astype(np.int64)
        starts, thresholds = np.divmod(places, 1 << layout.ORDER_RANK_BITS)
        for start in np.unique(starts):
            ranks = self.categories[start + 1 : start + 1 + self.categories[start]]
            yield nodes[starts == start], ranks, thresholds[starts == start]

    def times(self, weight: float) -> "Tree":
        """Return the tree whose numbers are these times a weight."""
        if weight == 1:
            return self
        if self.shape.n_classes or self.samples is not None:
            raise ValueError("Only a tree whose leaves hold plain numbers can have a weight.")
        return replace(
            self,
            scale=self.scale / abs(weight or 1),
            leaf_values=weight * self.leaf_values,
            node_values=weight * self.node_values,
            leaf_arrays={name: weight * array for name, array in self.leaf_arrays.items()},
        )

    def widened(self) -> "Tree":
        if self.is_wide:
            return self
        return replace(self, nodes=layout.pack(self.branches(), self.shape.n_features, wide=True))

    def public_ids(self, lefts: Array) -> Array:
        """Return the id under which users know each node."""
        return preorder_ids(lefts) if self.preorder else np.arange(len(lefts), dtype="i4")

    @cached_property
    def leaf_ids(self) -> Array:
        lefts = self.branches()["left"]
        return self.public_ids(lefts)[lefts == 0]

    @cached_property
    def routes(self) -> tuple[Array, Array]:
        """Each node's parent and depth, by public id."""
        lefts = self.branches()["left"]
        ids = self.public_ids(lefts)
        parents, node_depths = np.empty_like(ids), np.empty_like(ids)
        parents[ids] = ids[parents_of(lefts)]
        node_depths[ids] = depths(lefts)
        return parents, node_depths

    def used_features(self) -> Array:
        branches = self.branches()
        return np.flatnonzero(np.bincount(branches["feature"][branches["left"] != 0]))


def of_one_width(trees: list[Tree]) -> list[Tree]:
    return [tree.widened() for tree in trees] if any(tree.is_wide for tree in trees) else trees


def parents_of(lefts: Array) -> Array:
    """Return each node's parent. The root is its own."""
    parents = np.zeros(len(lefts), np.int32)
    splits = np.flatnonzero(lefts)
    parents[lefts[splits]] = parents[lefts[splits] + 1] = splits
    return parents
