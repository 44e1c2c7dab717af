"""A fitted forest, with all that its predictions depend on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._forest.gains import importances_of
from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.predict.errors import StandardErrors
from .._forest.sampling import Bag, Sampling
from .._forest.tree import Shape, Tree
from .._forest.types import Array, Matrix
from .._input.schema import Schema
from .outcomes import Classification, Outcome, shape_of
from .reducers import Reducer
from .seen_rows import SeenRows
from .summary import TableSummary
from .thresholds import decide


class KnownLeaves(NamedTuple):
    """Stands for X in a prediction from leaves that are found already, such as out-of-bag ones."""

    leaves: Array


@dataclass(eq=False)
class FittedForest:
    """Never changed once made. A single tree is a forest of one."""

    schema: Schema
    outcome: Outcome
    reducer: Reducer
    trees: list[Tree]
    bags: list[Bag]
    #: The factor on each tree's numbers. The rest of the package sees only `ensemble.trees`.
    weights: list[float]
    #: Of the table of the latest fit. A model from elsewhere, or from an early release, has none.
    summary: TableSummary | None = None
    #: Of the same table, in a model that can be calibrated on other rows.
    seen_rows: SeenRows | None = None

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.schema, self.outcome)

    @cached_property
    def ensemble(self) -> Ensemble:
        if not self.trees:
            raise ValueError("estimators_ is empty, so there is nothing to predict with.")
        return Ensemble(list(map(Tree.times, self.trees, self.weights)))

    @property
    def samplings(self) -> list[Sampling]:
        """The distinct ones of the bags, from the oldest to the newest."""
        return [*dict.fromkeys(bag.sampling for bag in self.bags if bag.sampling)]

    @cached_property
    def _standard_errors(self) -> StandardErrors:
        return StandardErrors(self.ensemble.trees, self.bags)

    def with_errors(self) -> Reduction:
        """Return the reduction to values and their standard errors, as (rows, 2, outputs)."""
        reducer, errors = self.reducer, self._standard_errors

        def reduce(leaves: Array) -> Array:
            values = reducer.reduction(self.ensemble)(leaves)
            found = reducer.errors(values, partial(errors.of_means, leaves))
            return np.stack([reducer.link(values), found], axis=1)

        return reduce

    def importances(self) -> Array:
        """Return each column's share of the decrease in impurity, averaged over the trees."""
        return self.shares_by_column(importances_of(self.shape, self.trees, self.weights))

    def shares_by_column(self, gains: Array) -> Array:
        """Turn the features' gains into the columns' shares of their total."""
        return self.schema.sum_by_column(gains / (gains.sum() or 1))

    @property
    def classification(self) -> Classification:
        """The outcome of a classifier."""
        assert isinstance(self.outcome, Classification)
        return self.outcome

    def with_rules(self, outcome: Outcome, reducer: Reducer) -> "FittedForest":
        """Return a forest that shares these trees, and what has been prepared to walk them."""
        other = replace(self, outcome=outcome, reducer=reducer)
        if "ensemble" in vars(self):
            other.ensemble = self.ensemble
        return other

    def with_threshold(self, threshold: float | None) -> "FittedForest":
        reducer = self.reducer.following({"decision_threshold": threshold})
        return self.with_rules(self.outcome, reducer)

    def predictions(self, values: Array) -> Array:
        """Turn values, after the link, into what `predict` returns."""
        return self.outcome.predictions(decide(values, self.reducer.threshold))

    def with_trees(self, trees: Sequence[Tree], bags: Sequence[Bag]) -> "FittedForest":
        """Return the forest with these trees added."""
        weights = self.weights + [1.0] * len(trees)
        return replace(self, trees=[*self.trees, *trees], bags=[*self.bags, *bags], weights=weights)

    def map_rows(
        self, X: Matrix, reduce: Reduction, n_threads: int, rows_last: bool = False
    ) -> Array:
        try:
            return self.ensemble.map_rows(X, reduce, n_threads, None, rows_last)
        except OverflowError:
            raise self.schema.too_large_error(X) from None

    def __reduce__(self) -> tuple[type["FittedForest"], tuple[Any, ...]]:
        return FittedForest, tuple(getattr(self, field.name) for field in fields(self))
