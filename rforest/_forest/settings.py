"""Checked parameters, as the builder reads them."""

from dataclasses import dataclass
from enum import IntEnum

from .types import Array


class Terms(IntEnum):
    """What a row adds to a node's sums (see _core/criterion)."""

    CLASSES = 0
    NUMBERS = 1
    HAZARDS = 2


class Gain(IntEnum):
    """How a split is scored from those sums."""

    QUADRATIC = 0
    LOGARITHMIC = 1
    MAJORITY = 2
    ABSOLUTE = 3


class Criterion(IntEnum):
    """A number that models store, the terms, the gain, and the degree.

    The degree is the power of the targets' unit in which the impurity is measured.
    """

    GINI = 0, Terms.CLASSES, Gain.QUADRATIC, 0
    ENTROPY = 1, Terms.CLASSES, Gain.LOGARITHMIC, 0
    MISCLASSIFICATION = 2, Terms.CLASSES, Gain.MAJORITY, 0
    SQUARED_ERROR = 3, Terms.NUMBERS, Gain.QUADRATIC, 2
    POISSON = 4, Terms.NUMBERS, Gain.LOGARITHMIC, 1
    ABSOLUTE_ERROR = 5, Terms.NUMBERS, Gain.ABSOLUTE, 1
    LOG_RANK = 6, Terms.HAZARDS, Gain.QUADRATIC, 2

    def __new__(cls, number: int, *_: int) -> "Criterion":
        criterion = int.__new__(cls, number)
        criterion._value_ = number
        return criterion

    def __init__(self, _number: int, terms: Terms, gain: Gain, degree: int) -> None:
        self.terms, self.gain, self.degree = terms, gain, degree


class Strategy(IntEnum):
    """Ways to search an order (see _core/search). Tests force each in turn."""

    AUTOMATIC = 0
    PAIRS = 1
    FEW_KEYS = 2
    NETWORK = 3
    BIN_PER_KEY = 4
    BOUNDED_BINS = 5
    SCAN = 6
    SWEEP = 7
    KEPT = 8
    TINY = 9


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    criterion: Criterion
    random_thresholds: bool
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
    #: Whether levels that a node lacks go to its smaller child, and not to its larger.
    absent_levels_are_rare: bool = False
    strategy: Strategy = Strategy.AUTOMATIC
