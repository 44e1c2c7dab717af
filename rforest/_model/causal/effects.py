"""A forest whose leaves hold the moments of a centred outcome and treatment, and give effects."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..._forest.moments import Moment, explained_variances, influence_factors, moments_of, slopes
from ..._forest.predict.ensemble import Ensemble, Reduction
from ..._forest.settings import Criterion, Terms
from ..._forest.statistics import node_statistics
from ..._forest.stored import is_number, require
from ..._forest.targets import Targets
from ..._forest.tree import Shape, Tree
from ..._forest.types import Array
from ..._input.labels import read_numbers
from ..._input.treatment import read_row_numbers
from ..out_of_bag import Estimates
from ..outcomes import Outcome
from ..reducers import ErrorsOfMeans, Reducer
from .ratios import centred, estimate_ratio, root_mean_square


@dataclass(frozen=True)
class Moments(Outcome, name="moments"):
    """y is read as it is. Its moments can be made only once it has been centred."""

    terms = Terms.EFFECTS
    n_outputs = 1

    @classmethod
    def read(
        cls, columns: list[Array], weights: Array | None, criterion: Criterion
    ) -> tuple[Self, Targets]:
        if len(columns) > 1:
            raise ValueError("A causal forest takes one outcome as y. Fit a forest for each.")
        y = read_row_numbers(columns[0], "y", len(columns[0]), " Pass a class as y == 'yes'.")
        return cls(), read_numbers([y], criterion)

    @property
    def leaf_layout(self) -> tuple[int, tuple[int, ...]]:
        return len(Moment), ()

    def targets_to_encode(self, targets: Targets, weights: Array | None) -> Targets:
        """All rows together have no slope, so these are their influences on it."""
        return Targets.of_numbers(targets.values[:, [Moment.YW]], Criterion.SQUARED_ERROR)


@dataclass(frozen=True, eq=False)
class LocalEffect(Reducer, name="local effect"):
    """Averages the moments over the trees, and only then solves for the slope."""

    meaning: ClassVar = "effect"
    has_plain_mean: ClassVar = False

    #: An effect is `overall + unit * slope`.
    overall: float = 0.0
    unit: float = 1.0

    @classmethod
    def with_targets(cls, y: Array, w: Array, weights: Array) -> tuple[Self, Targets]:
        """Standardise centred values, and take their overall slope out, so that no sum cancels."""
        w = centred(w, weights)
        w_unit = root_mean_square(w, weights) or 1.0
        w = w / w_unit
        slope = float(np.average(y * w, weights=weights))
        y = centred(y, weights) - slope * w
        y_unit = root_mean_square(y, weights) or 1.0
        targets = Targets.of_numbers(moments_of(y / y_unit, w, weights), Criterion.EFFECT)
        return cls(slope / w_unit, y_unit / w_unit), targets

    def stretched(self, estimates: Estimates) -> Self:
        """Undo the forest's pull towards the mean effect, as far as held-out rows show one.

        Their outcomes give the factor by which their slopes are too flat. Its excess over 1 is
        shrunk as James and Stein's is, so noise is seldom stretched.
        """
        assert estimates.units is not None
        moments, found = estimates.targets.values, slopes(estimates.values)
        centre = float(np.average(found, weights=moments[:, Moment.WW]))
        spread = moments[:, Moment.WW] * np.square(found - centre)
        if not spread.any():
            return self
        factor = estimate_ratio(moments[:, Moment.YW] * (found - centre), spread, estimates.units)
        if (excess := factor.value - 1) <= factor.error:
            return self
        added = self.unit * (excess - factor.error**2 / excess)
        return replace(self, overall=self.overall - added * centre, unit=self.unit + added)

    @property
    def name(self) -> str:
        return "local effect"

    def reduction(self, ensemble: Ensemble) -> Reduction:
        return ensemble.reduction("mean")

    def link(self, values: Array) -> Array:
        return self.overall + self.unit * slopes(values)[:, None]

    def errors(self, values: Array, errors_of: ErrorsOfMeans) -> Array:
        """By the delta method."""
        return self.unit * errors_of(influence_factors(values), 0)[:, None]

    def check_for(self, shape: Shape) -> None:
        require(shape.n_outputs == len(Moment), "the leaves hold no moments")
        require(is_number(self.overall) and is_number(self.unit), "the effects have no unit")
        require(self.unit > 0, "the unit of the effects is not positive")


def effect_importances(tree: Tree) -> Array:
    """Return how far each feature's splits part the effects of the rows that filled the tree.

    Every split shows about the same noise, and most are deep. So each counts by its share of rows.
    """
    branches, nodes = tree.branches(), node_statistics(tree)
    splits = np.flatnonzero(branches["left"])
    lefts = branches["left"][splits]
    explained = nodes.n_rows * explained_variances(nodes.values)
    gains = (explained[lefts] + explained[lefts + 1] - explained[splits]) * nodes.n_rows[splits]
    return np.bincount(branches["feature"][splits], gains.clip(0), tree.shape.n_features)
