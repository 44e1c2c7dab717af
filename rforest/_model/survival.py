"""Times until an event, of which some are censored, and the risks that leaves hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._forest.grow.risks import LeafRisks
from .._forest.settings import Criterion, Terms
from .._forest.stored import is_array, is_rising, require
from .._forest.survival import concordance, events_by_time, log_rank_scores, time_ranks
from .._forest.targets import Targets
from .._forest.types import Array
from .._input import containers
from .._input.cells import with_nan_for_missing
from .._input.labels import check_length
from .outcomes import Outcome
from .reducers import Aggregation
from .training_data import TrainingData

_FORMS = "a structured array or a frame, with an event indicator and then a time for each row"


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


def check_weights(weights: Array | None) -> Array | None:
    if weights is not None and weights.min() < 0:
        raise ValueError("A survival forest takes no negative weights: they give no hazards.")
    return weights


def read_events(columns: list[Array]) -> tuple[Array, Array]:
    """Return whether each row had its event, and the time of that or of its censoring."""
    if len(columns) == 1 and columns[0].dtype.names:
        columns = [columns[0][name] for name in columns[0].dtype.names]
    if len(columns) != 2:
        raise ValueError(f"y must be {_FORMS}; it has {len(columns)} column(s).")
    if columns[1].dtype.kind == "b" and columns[0].dtype.kind != "b":
        columns = columns[::-1]
    events, times = _numbers(columns[0], "event indicator"), _numbers(columns[1], "time")
    if (is_wrong := (events != 0) & (events != 1)).any():
        row = is_wrong.argmax()
        raise ValueError(
            f"y must be {_FORMS}, but the indicator in row {row} is {events[row]:g}. It must be "
            "True or 1 for an event, and False or 0 for a censored time."
        )
    if (is_wrong := (times < 0) | np.isinf(times)).any():
        row = is_wrong.argmax()
        raise ValueError(
            f"The time in row {row} of y is {times[row]:g}; times must be finite and not negative."
        )
    return events == 1, times


def read_times(times: ArrayLike) -> Array:
    """Return the times at which curves are asked for."""
    values = np.atleast_1d(containers.as_array(times))
    if values.ndim != 1 or values.dtype.kind not in "fiu" or np.isnan(values).any():
        raise ValueError(f"times must be a number or a list of numbers, without NaN: {times!r}.")
    return values.astype(np.float64)


def _numbers(column: Array, what: str) -> Array:
    column = with_nan_for_missing(column)
    if column.dtype.kind not in "bfiu":
        raise ValueError(
            f"y must be {_FORMS}, but its {what} has type {column.dtype}. Convert it: "
            "a status to True or False, and a duration to a number of days, for example."
        )
    numbers = column.astype(np.float64)
    if (is_nan := np.isnan(numbers)).any():
        raise ValueError(f"The {what} in row {is_nan.argmax()} of y is missing; drop such rows.")
    return numbers
