"""All that tells one kind of forest from another, as one plain value."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

from .._forest.boost.stages import Boosting
from .._forest.grow.growing import LeafPayload
from .._forest.settings import Criterion, Gain, Settings
from .._forest.tree import Shape
from .._forest.types import MAX_ROWS, Array
from .._input.parameters import CategoricalFeatures, Constraints
from .._input.schema import Schema
from .._input.survey import Survey, extend_schema
from .._input.table import Table
from .outcomes import Outcome
from .reducers import Reducer
from .samplers import Sampler

if TYPE_CHECKING:
    from .training_data import TrainingData

#: Given the training data, this returns what fills the leaves with more than their values.
Payload: TypeAlias = Callable[["TrainingData"], LeafPayload]


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How the columns of X become features."""

    categorical_features: CategoricalFeatures = None
    monotonic_cst: Constraints = None
    #: A forest leaves identifiers out, and target-encodes categories. A lone tree does neither.
    guards_categories: bool = True

    def schema(self, table: Table, earlier: Schema | None) -> Schema:
        """A warm start gives the `earlier` schema."""
        if earlier is not None:
            return extend_schema(earlier, table, self.categorical_features)
        return Survey.of(table, self.categorical_features).schema(self.monotonic_cst)


@dataclass(frozen=True, kw_only=True)
class Growth:
    """scikit-learn's parameters of a tree, with their meanings and as the user gave them."""

    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_features_per_tree: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    skip_constant_features: bool = False
    only_features: Array | None = None  # see `Settings`; no estimator has this parameter

    def count_features(self, schema: Schema) -> tuple[int, int]:
        """Return how many features a tree draws, and how many of those a node draws.

        Both rise if dates have added calendar parts, so that a column keeps its chance.
        """
        per_tree = min(
            count_columns(self.max_features_per_tree, schema.n_columns), schema.n_columns
        )
        columns = per_tree, count_columns(self.max_features, per_tree)
        per_tree, per_node = (-(-n * schema.n_features // schema.n_columns) for n in columns)
        return per_tree, min(per_node, 2**31)

    def settings(self, spec: "ForestSpec", schema: Schema, shape: Shape, n_rows: int) -> Settings:
        """Turn shares into counts, for a table of so many rows."""
        per_tree, per_node = self.count_features(schema)
        min_leaf = _count_rows(self.min_samples_leaf, n_rows)
        return Settings(
            criterion=spec.criterion,
            random_thresholds=self.splitter == "random",
            features_per_tree=per_tree,
            max_features=per_node,
            max_depth=min(self.max_depth or MAX_ROWS, MAX_ROWS),
            max_leaf_nodes=min(self.max_leaf_nodes or 0, MAX_ROWS),
            min_samples_split=max(_count_rows(self.min_samples_split, n_rows), 2 * min_leaf),
            min_samples_leaf=min_leaf,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            ccp_alpha=self.ccp_alpha,
            monotonic=_directions(spec.columns.monotonic_cst, schema, shape),
            skip_constant_features=bool(self.skip_constant_features),
            only_features=self.only_features,
            balance_each_draw=spec.sampler.balances_each_draw,
        )


@dataclass(frozen=True, kw_only=True)
class ForestSpec:
    #: Which rows grow a tree, which fill its leaves, and which it holds out.
    sampler: Sampler
    #: How y is read, and so what a row adds to the sums of a node.
    targets: type[Outcome]
    #: How a split is scored from those sums.
    gain: Gain
    #: What leaves hold besides their values.
    payload: Payload | None = None
    #: How the leaves that a row reaches become its prediction.
    reducer: Reducer
    #: If given, trees are grown in stages on the gradients of a loss, and not side by side on y.
    boosting: Boosting | None = None
    #: Whether held-out rows choose a threshold between two classes.
    chooses_threshold: bool = False
    #: Whether the forest keeps `SeenRows`, which only `calibrate` needs.
    tags_rows: bool = False

    columns: Columns = field(default_factory=Columns)
    growth: Growth = field(default_factory=Growth)

    @property
    def criterion(self) -> Criterion:
        for criterion in Criterion:
            if (criterion.terms, criterion.gain) == (self.targets.terms, self.gain):
                return criterion
        raise ValueError(f"No criterion has {self.targets.__name__} targets and {self.gain!r}.")

    @property
    def needs_out_of_bag(self) -> bool:
        """Whether the fit relies on every kind of row being out of some bags."""
        return self.sampler.is_scored or self.reducer.learns_out_of_bag or self.chooses_threshold

    def settings(self, data: "TrainingData") -> Settings:
        """Return the limits for trees that grow on this data."""
        return self.growth.settings(self, data.schema, data.shape, data.n_rows)


def count_columns(setting: float | str | None, n_columns: int) -> int:
    """Read a parameter such as `max_features`."""
    if setting is None:
        return n_columns
    if isinstance(setting, Integral):
        return int(setting)
    if isinstance(setting, str):
        return max(int({"sqrt": math.sqrt, "log2": math.log2}[setting](n_columns)), 1)
    return max(int(setting * n_columns), 1)


def _count_rows(setting: float, n_rows: int) -> int:
    count = int(setting) if isinstance(setting, Integral) else math.ceil(setting * n_rows)
    return min(count, 2**31)


def _directions(monotonic_cst: Constraints, schema: Schema, shape: Shape) -> Array | None:
    if monotonic_cst is None:
        return None
    if shape.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    directions = schema.directions(monotonic_cst)
    if sum(shape.n_classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    return directions
