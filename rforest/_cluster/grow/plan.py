"""What every task of a fit needs to know of the forest."""

from dataclasses import dataclass

from ..._forest.grow.encodings import EncodingPlan
from ..._forest.settings import Criterion, Settings
from ..._forest.targets import Targets
from ..._forest.tree import Shape
from ..._forest.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterPlan:
    settings: Settings  # for a whole tree
    shape: Shape
    scale: float  # of all the targets; see `Targets`
    percentiles: Array  # of each output, roughly
    weight_scale: float  # brings the weights that the criterion sees near 1
    encodings: EncodingPlan
    keeps_samples: bool  # of each leaf's targets, for quantiles
    n_threads: int  # in each task

    @property
    def needs_each_row(self) -> bool:
        """Whether a leaf or a split depends on more of its targets than their sums."""
        return self.keeps_samples or self.settings.criterion is Criterion.ABSOLUTE_ERROR

    @property
    def has_encodings(self) -> bool:
        """Whether trees learn orders for the levels of some categories."""
        return len(self.encodings.encoded) > 0

    def targets(self, values: Array) -> Targets:
        """Return some rows' `Targets.values` as the builder reads them."""
        if self.shape.n_classes:
            return Targets(self.shape.n_classes, None, values)
        return Targets.of_numbers(values, self.settings.criterion)
