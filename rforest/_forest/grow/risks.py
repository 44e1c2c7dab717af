"""The leaf payload of survival trees."""

from dataclasses import replace

import numpy as np

from ..._core.reduce.survival import weigh_hazards
from ..survival import outcomes_of
from ..targets import Targets
from ..tree import Tree
from ..types import Array
from .samples import LeafSamples


class LeafRisks:
    """A leaf's value is its risk: its cumulative hazard, summed over the data's times of events.

    Its samples are its rows' outcomes, from which curves are read.
    """

    def __init__(
        self, targets: Targets, weights: Array | None, is_event_time: Array, keep_samples: bool
    ) -> None:
        outcomes = outcomes_of(targets).astype(np.float64)[:, None]
        self._samples = LeafSamples(Targets((), outcomes, None), weights)
        self._keep_samples = keep_samples
        # A hazard enters the sum once for each time of events that is not earlier than its own.
        self._n_times_left = is_event_time[::-1].cumsum(dtype=np.float64)[::-1].copy()

    def filled(self, tree: Tree, leaf_of_row: Array, weights: Array) -> Tree:
        samples = self._samples.filled(tree, leaf_of_row, weights).samples
        assert samples is not None
        return replace(
            tree,
            leaf_values=weigh_hazards(samples, self._n_times_left),
            leaf_impurities=np.empty(0),
            samples=samples if self._keep_samples else None,
        )
