"""What y is: numbers, classes or nothing. An outcome turns y into targets, and values back."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .._forest.settings import Criterion, Terms
from .._forest.stored import Stored, is_count, require
from .._forest.targets import Targets, first_classes
from .._forest.tree import Shape
from .._forest.types import MAX_CLASSES, Array
from .._input import labels
from .._input.schema import Schema

_FEW_SHARES = 256  # up to here, one call of argmax is the fastest


class Outcome(Stored):
    """*Values* are what trees combine into, as (rows, entries): numbers, or class probabilities.

    These methods are those of a regression.
    """

    terms: ClassVar[Terms] = Terms.NUMBERS
    has_target: ClassVar[bool] = True

    if TYPE_CHECKING:

        @property
        def n_outputs(self) -> int: ...

    @property
    def classes(self) -> list[Array]:
        """Each output's classes; none unless this is a classification."""
        return []

    @property
    def leaf_layout(self) -> tuple[int, tuple[int, ...]]:
        """The number of outputs that a leaf has, and of each one's classes if it holds shares."""
        return int(self.n_outputs), tuple(map(len, self.classes))

    @classmethod
    def read(
        cls, columns: list[Array], weights: Array | None, criterion: Criterion
    ) -> tuple[Self, Targets]:
        """Check the columns of y."""
        raise NotImplementedError

    def identity(self) -> dict[str, object]:
        """Return, by name, what the trees of one forest must have in common."""
        classes = [own.tolist() for own in self.classes]
        return {"number of outputs": self.n_outputs, "classes": classes}

    def attributes(self) -> dict[str, object]:
        """Return the fitted attributes by which scikit-learn describes y."""
        return {"n_outputs_": self.n_outputs}

    def targets_to_encode(self, targets: Targets, weights: Array | None) -> Targets | None:
        """Return the targets whose means encode a category's levels; None to search subsets."""
        return targets

    def predictions(self, values: Array) -> Array:
        """Turn values into what `predict` returns."""
        return values[:, 0] if self.n_outputs == 1 else values

    def as_y(self, targets: Targets) -> Array:
        """Turn targets into what `score` takes."""
        return self.predictions(targets.values)

    def metric_arguments(self, values: Array, targets: Targets) -> tuple[Array, Array]:
        """Return what a metric in `oob_score` is shown. Unlike scikit-learn's, the shapes agree."""
        return self.as_y(targets), self.predictions(values)

    def perfect_values(self, targets: Targets) -> Array:
        """Return values that any metric prefers to others. A deviance would refuse a value of 0."""
        return 0.99 * targets.values + 0.01 * targets.values.mean(axis=0)

    def score(self, values: Array, targets: Targets, weights: Array | None) -> float:
        """As `sklearn.metrics.r2_score`, whose input checks would cost more than a prediction."""
        if len(values) < 2:
            return np.nan
        truth, values = targets.values * targets.scale, values * targets.scale
        weights = None if weights is None else weights / weights.max()  # against overflow
        error = np.average(np.square(truth - values), 0, weights)
        spread = np.average(np.square(truth - np.average(truth, 0, weights)), 0, weights)
        return float(np.mean(1 - np.divide(error, spread, out=1.0 * (error > 0), where=spread > 0)))


@dataclass(frozen=True)
class Regression(Outcome, name="regression"):
    n_outputs: int = 1

    @classmethod
    def read(
        cls, columns: list[Array], weights: Array | None, criterion: Criterion
    ) -> tuple[Self, Targets]:
        return cls(len(columns)), labels.read_numbers(columns, criterion)

    def check(self) -> None:
        require(is_count(self.n_outputs, MAX_CLASSES), "the number of outputs is out of range")


class Noise(Regression, name="noise"):
    """Stands in for y where there is none. No node of several rows is then pure."""

    has_target = False

    def targets_to_encode(self, targets: Targets, weights: Array | None) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Classification(Outcome, name="classification"):
    terms = Terms.CLASSES

    labels: list[Array]  # of each output, sorted

    @cached_property
    def n_outputs(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[Array]:
        return self.labels

    @classmethod
    def read(
        cls, columns: list[Array], weights: Array | None, criterion: Criterion
    ) -> tuple[Self, Targets]:
        targets, classes = labels.read_classes(columns)
        return cls(classes), targets

    def check(self) -> None:
        are_arrays = all(isinstance(own, np.ndarray) and own.ndim == 1 for own in self.labels)
        require(isinstance(self.labels, list) and self.labels and are_arrays, "classes are missing")

    def attributes(self) -> dict[str, object]:
        own = self.labels, list(map(len, self.labels))
        classes, counts = (lists[0] if self.n_outputs == 1 else lists for lists in own)
        return super().attributes() | {"classes_": classes, "n_classes_": counts}

    def relabelled(self, classes: ArrayLike | list[ArrayLike]) -> Self:
        """Return the outcome with other labels, given in the form of `classes_`."""
        given = [classes] if self.n_outputs == 1 else cast(list[ArrayLike], classes)
        new = list(map(np.asarray, given))
        is_same = [own.shape for own in new] == [own.shape for own in self.labels]
        require(is_same, "classes_ must keep one label for each class.")
        return type(self)(new)

    def by_output(self, values: Array) -> list[Array]:
        return (
            [values] if self.n_outputs == 1 else np.split(values, self._first_classes[1:], axis=1)
        )

    def probabilities(self, values: Array) -> Array | list[Array]:
        """Turn values into what `predict_proba` returns."""
        return values if self.n_outputs == 1 else self.by_output(values)

    def most_likely(self, values: Array) -> Array:
        """Return the index of each output's most likely class, as (rows, outputs)."""
        if values.size > _FEW_SHARES and all(len(own) == 2 for own in self.labels):
            return (values[:, 1::2] > values[:, ::2]).astype(np.intp)
        if self.n_outputs == 1:
            return values.argmax(axis=1, keepdims=True)
        return np.column_stack([part.argmax(axis=1) for part in self.by_output(values)])

    def labels_of(self, indices: Array) -> Array:
        """Turn class indices, with outputs on the last axis, into labels."""
        if self.n_outputs == 1:
            return self.labels[0][indices[..., 0]]
        kinds = {own.dtype.kind for own in self.labels}
        dtype = np.result_type(*self.labels) if len(kinds) == 1 else np.dtype(object)
        joined = np.concatenate([own.astype(dtype) for own in self.labels])
        return joined.take(indices + self._first_classes)

    def predictions(self, values: Array) -> Array:
        return self.labels_of(self.most_likely(values))

    def as_y(self, targets: Targets) -> Array:
        return self.labels_of(targets.codes)

    def metric_arguments(self, values: Array, targets: Targets) -> tuple[Array, Array]:
        """scikit-learn shows a metric the indices of classes, and not their labels."""
        indices = targets.codes.astype(float), self.most_likely(values)
        return super().predictions(indices[0]), super().predictions(indices[1])

    def perfect_values(self, targets: Targets) -> Array:
        return np.eye(sum(targets.n_classes))[targets.values].sum(axis=1)

    def score(self, values: Array, targets: Targets, weights: Array | None) -> float:
        is_right = (self.most_likely(values) == targets.codes).all(axis=1)
        return float(np.average(is_right, weights=weights))

    @cached_property
    def _first_classes(self) -> Array:
        return first_classes(tuple(map(len, self.labels)))


def shape_of(schema: Schema, outcome: Outcome) -> Shape:
    return Shape(schema.n_categories, *outcome.leaf_layout)
