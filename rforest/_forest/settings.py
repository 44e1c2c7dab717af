"""Checked parameters, as the builder reads them."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag, auto

from .types import Array


class Terms(IntEnum):
    """What a row adds to a node's sums (see _core/criterion)."""

    CLASSES = 0
    NUMBERS = 1
    HAZARDS = 2
    EFFECTS = 3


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
    EFFECT = 7, Terms.EFFECTS, Gain.QUADRATIC, 2

    def __new__(cls, number: int, *_: int) -> "Criterion":
        criterion = int.__new__(cls, number)
        criterion._value_ = number
        return criterion

    def __init__(self, _number: int, terms: Terms, gain: Gain, degree: int) -> None:
        self.terms, self.gain, self.degree = terms, gain, degree


class Search(IntFlag):
    """Ways to find a node's best cut (see _core/search/choice.pxd). All are exact."""

    LIGHT = auto()
    THRESHOLDS = auto()
    CLASS_BINS = auto()
    KEPT = auto()
    TINY = auto()
    NETWORK = auto()
    BINS = auto()
    SWEEP = auto()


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
    #: If given, trees split only on these usable features (int32).
    only_features: Array | None = None
    #: Whether levels that a node lacks go to its smaller child, and not to its larger.
    absent_levels_are_rare: bool = False
    #: Benchmarks and tests switch searches off. A node that no other can take still gets `BINS`,
    #: or `SWEEP` for medians.
    searches: Search = ~Search(0)
    #: Tests make the bins of an order so few that they must be opened. 0 chooses by its size.
    most_bins: int = 0

    @property
    def preorder(self) -> bool:
        """Whether scikit-learn would number such a tree's nodes depth first."""
        return not self.max_leaf_nodes or self.ccp_alpha > 0
