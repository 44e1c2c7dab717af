"""Rows that the user has held out of a fit, on which a forest is calibrated anew."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.targets import Targets
from .._forest.types import Array, Matrix
from .._input import labels
from .._input.containers import TableLike, take_rows
from .fitted import FittedForest
from .out_of_bag import Estimates, HeldOut, some_with_weight
from .training_data import TrainingData


class Fold(NamedTuple):
    """Some of the rows, with a forest that has not seen them."""

    forest: FittedForest
    features: Matrix
    rows: Array
    is_later: bool = False  # whether these rows come after all that the forest has seen


@dataclass(eq=False)
class NewRows(HeldOut):
    """The folds' forests stand in for the one that learns. A single fold may have that itself."""

    forest: FittedForest
    data: TrainingData
    folds: list[Fold]

    def __post_init__(self) -> None:
        rows = [fold.rows for fold in self.folds]
        self._rows = np.concatenate([np.zeros(0, np.intp), *rows])
        self._starts = np.cumsum([0, *map(len, rows)])
        weights = self.data.weights
        self._weights = np.ones(len(self._rows)) if weights is None else weights[self._rows]
        if not self._weights.any():
            raise ValueError("cv holds out no rows with weight.")
        for output, classes in enumerate(self.forest.outcome.classes):
            codes = self.data.targets.codes[self._rows, output]
            if lacking := classes[np.bincount(codes, self._weights, len(classes)) == 0].tolist():
                raise ValueError(
                    f"calibrate needs held-out rows of every class, and {lacking} have none with "
                    "weight."
                )

    @cached_property
    def estimates(self) -> Estimates:
        data, rows = self.data, self._rows
        values = self._reduce(self.forest.reducer.reduction, np.arange(len(rows)))
        is_whole = np.array_equal(rows, np.arange(data.n_rows))
        X = data.source if is_whole else take_rows(data.source, rows)
        weights = None if data.weights is None else self._weights
        return Estimates(values, data.targets.of_rows(rows), weights, X=X)

    def sample(self, reader: Callable[[Ensemble], Reduction], most_rows: int) -> Estimates:
        chosen = some_with_weight(self._weights, most_rows)
        targets = self.data.targets.of_rows(self._rows[chosen])
        is_backtest = all(fold.is_later for fold in self.folds)
        periods = self._starts.searchsorted(chosen, "right") if is_backtest else None
        values = self._reduce(reader, chosen)
        return Estimates(values, targets, self._weights[chosen], periods=periods)

    def _reduce(self, reader: Callable[[Ensemble], Reduction], chosen: Array) -> Array:
        """The rows are chosen by their rising places among those of all folds."""
        by_fold, values = np.split(chosen, chosen.searchsorted(self._starts[1:-1])), []
        for (forest, X, rows, _), start, own in zip(
            self.folds, self._starts, by_fold, strict=False
        ):
            if len(own):
                X = X if len(own) == len(rows) else X[own - start]
                values.append(forest.map_rows(X, reader(forest.ensemble), self.data.n_threads))
        return np.concatenate(values)


def read_new_rows(
    forest: FittedForest,
    features: Matrix,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    n_threads: int,
) -> TrainingData:
    """Check the rows, of which X has been encoded already."""
    columns, n_rows, outcome = labels.target_columns(y), features.shape[0], forest.outcome
    labels.check_length(len(columns[0]), n_rows)
    if len(columns) != outcome.n_outputs:
        raise ValueError(f"y has {len(columns)} outputs, and the model has {outcome.n_outputs}.")
    weights = labels.read_weights(sample_weight, n_rows)
    if weights is not None and weights.min() < 0:
        raise ValueError("calibrate cannot take negative weights.")
    found, targets = outcome.read(columns, weights, forest.ensemble.trees[0].criterion)
    if outcome.classes:
        each = zip(outcome.classes, found.classes, targets.codes.T, strict=True)
        codes = np.column_stack([_recode(*output) for output in each])
        targets = Targets.of_classes(codes, tuple(map(len, outcome.classes)))
    return TrainingData(forest.schema, outcome, features, targets, weights, X, n_threads=n_threads)


def refuse_training_rows(forest: FittedForest, data: TrainingData) -> None:
    """A fingerprint also knows a table whose rows all repeat, or one of an earlier warm start."""
    fits = {own.fingerprint for own in forest.samplings if own.n_rows == data.n_rows}
    has_some = forest.seen_rows and forest.seen_rows.are_among(data)
    if has_some or (fits and fits & data.fingerprints()):
        raise ValueError(
            "X has training rows, which the trees know by heart. Give calibrate only rows that fit "
            "has not seen, or splits in cv."
        )


def _recode(classes: Array, found: Array, codes: Array) -> Array:
    """Turn indices of the labels that were `found` into those of the model's classes."""
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in index_of]:
        raise ValueError(f"y has the label {unknown[0]!r}, which is not in classes_.")
    return np.array([index_of[label] for label in found.tolist()], np.int32)[codes]
