"""Checked parameters, as the builder reads them."""

from dataclasses import dataclass
from enum import IntEnum

from .types import Array


class Criterion(IntEnum):
    GINI = 0
    ENTROPY = 1
    MISCLASSIFICATION = 2
    SQUARED_ERROR = 3
    POISSON = 4
    ABSOLUTE_ERROR = 5

    @property
    def degree(self) -> int:
        """The power of the targets' unit in which this impurity is measured."""
        return 2 if self is Criterion.SQUARED_ERROR else int(self >= Criterion.POISSON)


class Strategy(IntEnum):
    """Ways to search an order. All find the same cut; tests force each in turn."""

    AUTOMATIC = 0
    BATCHES = 1
    BIN_PER_KEY = 2
    BIN_PER_ROW = 3
    BOUNDED_BINS = 4
    SWEEP = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    criterion: Criterion
    random_cuts: bool
    features_per_tree: int
    max_features: int
    max_depth: int
    max_leaf_nodes: int  # 0: no budget
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic: Array | None  # int8, per column
    balance_each_draw: bool = False
    skip_constant_features: bool = False
    strategy: Strategy = Strategy.AUTOMATIC
