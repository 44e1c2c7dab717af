"""How the leaves that a row reaches become its prediction."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias, cast

import numpy as np

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.stored import Stored, is_number, require
from .._forest.tree import Shape
from .._forest.types import Array, Matrix

if TYPE_CHECKING:
    from .out_of_bag import Estimates, HeldOut

#: Given factors for each row, and the first of the values that they are for, this returns the
#: standard error of each row's sum of products (see _forest/predict/errors.py).
ErrorsOfMeans: TypeAlias = Callable[[Array, int], Array]


@dataclass(frozen=True, eq=False)
class Reducer(Stored):
    """A reduction of leaves to values, and then a link. The defaults claim nothing of either.

    A spec has a reducer that has yet to `learn`, and a fitted forest has one that has learnt.
    """

    #: What the values are, for plots and messages. None if they are no prediction.
    meaning: ClassVar[str | None] = "prediction"
    #: The fields that follow the estimator's parameters of the same names, without a new fit.
    parameters: ClassVar[tuple[str, ...]] = ()
    learns_out_of_bag: ClassVar[bool] = False
    #: Whether the trees add up to log odds, which are explained in place of the probabilities.
    sums_log_odds: ClassVar[bool] = False
    #: Whether the mean of the trees' values means anything before the link.
    has_plain_mean: ClassVar[bool] = True

    #: The second of two classes is predicted where its probability, after the link, is at least
    #: this. None is for the most likely class.
    threshold: float | None = field(default=None, kw_only=True)
    #: Whether the link and the threshold were learnt from other rows than the training rows.
    is_recalibrated: bool = field(default=False, kw_only=True)
    #: The held-out rows' mean probability of the second of two classes, if a link gives it.
    mean_probability: float | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        """How the trees are combined. "mean" and "vote" say that a prediction is such a sum."""
        return f"{type(self).__name__} reduction"

    @property
    def description(self) -> str:
        """The name, and what it is of if that is no prediction."""
        return (
            self.name if self.meaning == "prediction" else Stored.names.get(type(self), self.name)
        )

    @property
    def summed(self) -> str | None:
        """What the reduction adds up over the trees: "mean" for values, "vote", or nothing."""
        return None

    @property
    def predicts_largest_sum(self) -> bool:
        """Whether a row's class is the one to which the trees add most, with no step after that."""
        return self.threshold is None and self.name in ("mean", "vote")

    def prepare(self, X: Matrix) -> Matrix:
        """Return the features of new rows as the trees are to see them."""
        return X

    def reduction(self, ensemble: Ensemble) -> Reduction:
        raise NotImplementedError

    def running(self, ensemble: Ensemble) -> Reduction | None:
        """Return a quick reduction for the first tree, the first two and so on, or None."""
        return None

    def link(self, values: Array) -> Array:
        return values

    def errors(self, values: Array, errors_of: ErrorsOfMeans) -> Array:
        """Return the standard errors of the `link` of some values, from honest trees."""
        if self.name != "mean":
            raise ValueError(f"The {self.name} of the trees has no standard error; their mean has.")
        ones = np.ones((len(values), 1))
        return np.column_stack([errors_of(ones, output) for output in range(values.shape[1])])

    def learn(self, rows: "HeldOut") -> Self:
        """Return the reducer that has learnt what it needs from the grown trees and their rows."""
        return self.learnt_from(rows.estimates) if self.learns_out_of_bag else self

    def learnt_from(self, estimates: "Estimates") -> Self:
        """Return the reducer whose link is learnt from the rows' out-of-bag values."""
        return self

    def with_mean_of(self, estimates: "Estimates") -> Self:
        """Return the reducer that knows the `mean_probability` of these rows."""
        if estimates.targets.n_classes != (2,):
            return self
        known = estimates.known
        weights = None if estimates.weights is None else estimates.weights[known]
        mean = np.average(self.link(estimates.values[known])[:, 1], weights=weights)
        return replace(self, mean_probability=float(mean))

    def link_for_training_rows(self, estimates: "Estimates") -> Callable[[Array], Array]:
        """Return a link that does not flatter the rows from which it was learnt."""
        return self.link

    def following(self, parameters: Mapping[str, object]) -> Self:
        """Return a copy with an estimator's values of the `parameters`, and any given threshold."""
        other = copy.copy(self)
        vars(other).update(
            {name: parameters[name] for name in self.parameters if name in parameters}
        )
        given = parameters.get("decision_threshold", self.threshold)
        if given is None or is_number(given):  # a rule needs rows, so it waits for the next fit
            vars(other)["threshold"] = given if given is None else float(cast(float, given))
        return other

    def check(self) -> None:
        mean = self.mean_probability
        require(mean is None or (is_number(mean) and 0 <= mean <= 1), "a mean probability is wrong")

    def check_for(self, shape: Shape) -> None:
        """Raise ValueError unless this reducer, as it was loaded, suits trees of this shape."""


@dataclass(frozen=True, eq=False)
class Aggregation(Reducer, name="aggregation"):
    """The mean or median of the trees' values, or the shares of their votes."""

    parameters: ClassVar[tuple[str, ...]] = ("aggregation",)

    aggregation: str = "mean"

    @property
    def name(self) -> str:
        """A subclass with a link or a reduction of its own predicts something else."""
        is_plain = self._reduces_plainly and type(self).link is Reducer.link
        return self.aggregation if is_plain else super().name

    @property
    def summed(self) -> str | None:
        return self.aggregation if self._reduces_plainly and self.aggregation != "median" else None

    @property
    def _reduces_plainly(self) -> bool:
        return type(self).reduction is Aggregation.reduction

    def reduction(self, ensemble: Ensemble) -> Reduction:
        return ensemble.reduction(self.aggregation)

    def running(self, ensemble: Ensemble) -> Reduction | None:
        return ensemble.running_medians if self._reduces_plainly else None


class LeafIndicators(Aggregation, name="leaf indicators"):
    """For an embedding, whose leaves hold nothing of interest."""

    meaning = None
