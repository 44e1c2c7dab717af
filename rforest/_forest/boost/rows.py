"""The training rows of a boosted forest, in the units in which its penalty is measured."""

import math
from functools import cached_property

import numpy as np
from scipy.stats import rankdata

from ..sampling import with_mean_one
from ..settings import Criterion
from ..targets import Targets
from ..types import Array

_LEAST_SHARE = 1e-15  # of a class without weight, whose log odds must still be finite


class TrainingRows:
    """Weights have a mean of 1, and numbers are centred and scaled. So neither unit matters."""

    def __init__(self, targets: Targets, weights: Array | None, unit_of_row: Array | None) -> None:
        n_rows = len(targets.values)
        self.weights = np.ones(n_rows) if weights is None else with_mean_one(weights)
        self.with_weight = np.flatnonzero(self.weights)
        self.unit_of_row = np.arange(n_rows, dtype=np.int32) if unit_of_row is None else unit_of_row
        self.by_unit = self.unit_of_row.argsort(kind="stable").astype(np.int32)
        self.unit_starts = np.r_[0, np.bincount(self.unit_of_row).cumsum()].astype(np.int32)
        self.n_units = len(self.unit_starts) - 1

        #: A margin, times the scale and plus the offset, is in the user's units.
        self.scale, self.offset = 1.0, 0.0
        #: The margins of a model without splits.
        self.baseline = self._log_odds(targets) if targets.n_classes else np.zeros(1)
        self.targets = targets if targets.n_classes else self._standardise(targets.values)

    def along(self, direction: Array) -> Array:
        """Return each row's number, or a direction's entry for its class: centred, as (rows, 1)."""
        if not self.targets.n_classes:
            return self.targets.values
        entries = np.r_[0, direction][-self.targets.n_classes[0] :][self.targets.values]
        return entries - np.average(entries[:, 0], weights=self.weights)

    @cached_property
    def centred_ranks(self) -> Array:
        """Per row and margin: the rank of its number, or a flag for its class, less the mean."""
        counts, values = self.with_weight, self.targets.values
        if self.targets.n_classes:
            ranks = values[counts] == np.arange(self.targets.n_classes[0])[-len(self.baseline) :]
        else:
            ranks = rankdata(values[counts], axis=0)
        centred = np.zeros((len(values), len(self.baseline)))
        centred[counts] = ranks - ranks.mean(axis=0)
        return centred

    def _log_odds(self, targets: Targets) -> Array:
        totals = np.bincount(targets.values[:, 0], self.weights, targets.n_classes[0])
        logs = np.array([math.log(max(share, _LEAST_SHARE)) for share in totals / totals.sum()])
        return np.diff(logs) if len(logs) == 2 else logs

    def _standardise(self, numbers: Array) -> Targets:
        """Differences from one row are averaged, so that equal numbers give themselves."""
        origin = numbers[self.weights.argmax(), 0]
        differences = np.where(self.weights[:, None] > 0, numbers - origin, 0)
        self.scale = math.ldexp(0.5, math.frexp(np.abs(differences).max())[1])
        differences /= self.scale
        mean = np.average(differences[:, 0], weights=self.weights)
        self.offset = float(origin + mean * self.scale)
        return Targets.of_numbers(differences - mean, Criterion.SQUARED_ERROR)
