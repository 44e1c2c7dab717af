"""The tops of a forest's trees, arranged to take many rows at once (see _core/rowsets.pxd)."""

from dataclasses import dataclass

import numpy as np

from ..._core.predict.crowns import N_EXITS, STEP, trim_trees
from ..tree import Tree
from ..types import Array

# Costs for one row, in steps down a tree.
_PER_TREE, _PER_FEATURE, _PER_HALVING = 3.0, 1.2, 0.6


@dataclass(frozen=True, eq=False)
class Crowns:
    #: The splits, tree by tree and parents first. `beyond` indexes `keys`; so does `present`, where
    #: missing values go right, and otherwise it is their number. Exits are byte offsets of sets.
    steps: Array
    step_starts: Array
    #: Per tree and Gray code: a leaf's number, or the complement of a node's.
    exits: Array
    #: The features that are tested, and each one's distinct keys, rising from 0.
    features: Array
    key_starts: Array
    keys: Array
    steps_below: float  # of a walk that goes on below a crown, on average


def rows_to_repay_crowns(trees: list[Tree]) -> float:
    """Return how many rows must be predicted to win back the time that `find_crowns` takes."""
    return 5000 + trees[0].n_nodes / 3


def find_crowns(trees: list[Tree]) -> Crowns | None:
    """Return None where walking is faster: for few trees on many features, or wide nodes."""
    if any(tree.is_wide for tree in trees):
        return None
    exits = np.zeros((len(trees), N_EXITS), np.int32)
    steps, tests = np.empty(exits.size, STEP), np.empty(exits.size, np.int64)
    step_starts, steps_saved, steps_below, walks_below = trim_trees(trees, steps, tests, exits)
    steps, tests = steps[: step_starts[-1]], tests[: step_starts[-1]]

    features = np.flatnonzero(np.bincount(tests >> 32))
    distinct, index = np.unique(np.concatenate([tests, features << 32]), return_inverse=True)
    key_starts = np.append(index[len(tests) :], len(distinct))
    halvings = np.log2(np.diff(key_starts)).sum()
    cost = _PER_TREE * len(trees) + _PER_FEATURE * len(features) + _PER_HALVING * halvings
    if cost >= steps_saved:
        return None

    steps["beyond"] = index[: len(tests)]
    zero_keys = np.repeat(key_starts[:-1], np.diff(key_starts))[steps["beyond"]]
    steps["present"] = np.where(steps["present"], zero_keys, len(distinct))
    return Crowns(
        steps=steps,
        step_starts=np.array(step_starts, np.int64),
        exits=exits,
        features=features.astype(np.int64),
        key_starts=key_starts.astype(np.int64),
        keys=distinct.astype(np.uint32),
        steps_below=steps_below / (walks_below or 1),
    )
