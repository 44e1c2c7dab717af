"""Times until an event, of which some are censored, and the risks that leaves hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._forest.grow.risks import LeafRisks
from .._forest.settings import Criterion, Terms
from .._forest.stored import is_array, is_rising, require
from .._forest.survival import concordance, events_by_time, log_rank_scores, time_ranks
from .._forest.targets import Targets
from .._forest.types import Array
from .._input.events import check_weights, read_events
from .._input.labels import check_length
from .outcomes import Outcome
from .reducers import Aggregation
from .training_data import TrainingData


@dataclass(frozen=True, eq=False)
class Survival(Outcome, name="survival"):
    """A row's value is its risk. Nodes are split by log-rank scores."""

    terms = Terms.HAZARDS
    n_outputs = 1

    times: Array  # distinct and rising; trees hold only their ranks
    is_event_time: Array

    @classmethod
    def read(
        cls, columns: list[Array], weights: Array | None, criterion: Criterion
    ) -> tuple[Self, Targets]:
        events, times = read_events(columns)
        if weights is not None:
            check_length(len(times), len(weights))
        targets = Targets.of_survival(events, times)
        is_event_time = events_by_time(targets, check_weights(weights)) > 0
        if not is_event_time.any():
            which = "rows" if weights is None else "rows with weight"
            raise ValueError(
                f"y has no events: all {which} are censored, so no risk can be learnt."
            )
        return cls(np.unique(times), is_event_time), targets

    def check(self) -> None:
        require(is_array(self.times, "f", None) and is_rising(self.times), "the times do not rise")
        require(is_array(self.is_event_time, "b", len(self.times)), "times and events disagree")

    def identity(self) -> dict[str, object]:
        return {"times and events": (self.times.tobytes(), self.is_event_time.tobytes())}

    def attributes(self) -> dict[str, object]:
        own = {"unique_times_": self.times, "is_event_time_": self.is_event_time}
        return super().attributes() | own

    def targets_to_encode(self, targets: Targets, weights: Array | None) -> Targets:
        scores = log_rank_scores(targets, weights)
        return Targets.of_numbers(scores[:, None], Criterion.SQUARED_ERROR)

    def as_y(self, targets: Targets) -> Array:
        y = np.empty(len(targets.values), [("event", bool), ("time", np.float64)])
        y["event"], y["time"] = targets.values[:, 0], self.times[time_ranks(targets)]
        return y

    def perfect_values(self, targets: Targets) -> Array:
        return -1.0 * time_ranks(targets)[:, None]

    def score(self, values: Array, targets: Targets, weights: Array | None) -> float:
        return concordance(targets, values[:, 0], weights)


class MeanRisk(Aggregation, name="mean risk"):
    meaning = "risk"


def leaf_risks(data: TrainingData, keep_samples: bool) -> LeafRisks:
    assert isinstance(data.outcome, Survival)
    return LeafRisks(data.targets, data.weights, data.outcome.is_event_time, keep_samples)
