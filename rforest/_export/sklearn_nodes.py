"""How scikit-learn's `Tree` lays out its nodes, in each supported version."""

from typing import Any, TypeAlias

import numpy as np

from .._forest.tree import Shape
from .._forest.types import Array

TREE_LEAF, TREE_UNDEFINED = -1, -2
SklearnTree: TypeAlias = Any  # its class is private, and imported only when it is needed
MOST_CATEGORIES = 255
#: Its encoder gives unseen levels NaN. Ours gives missing values this code, which no level has.
MISSING_CODE = MOST_CATEGORIES
LEAF_KIND, BITSET_KIND, HASH_KIND = -1, 1, 2


def value_slots(shape: Shape) -> Array:
    """Return which cells of a node's padded table of (outputs, classes) are in use."""
    n_classes = np.array(shape.n_classes or (1,) * shape.n_outputs)
    return np.arange(n_classes.max()) < n_classes[:, None]


def bitset_of(flags: Array) -> Array:
    return np.packbits(np.ascontiguousarray(flags), axis=-1, bitorder="little").view(np.uint32)
