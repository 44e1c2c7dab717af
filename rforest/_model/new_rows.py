"""Rows that the user has held out of a fit, on which a forest is calibrated anew."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.targets import Targets
from .._forest.types import Array, Matrix
from .._input import labels
from .._input.containers import TableLike
from .fitted import FittedForest
from .out_of_bag import Estimates, HeldOut, some_with_weight
from .training_data import TrainingData


@dataclass(eq=False)
class NewRows(HeldOut):
    """Every tree has a say on every row."""

    forest: FittedForest
    data: TrainingData

    @cached_property
    def estimates(self) -> Estimates:
        forest, data = self.forest, self.data
        reduce = forest.reducer.reduction(forest.ensemble)
        values = forest.map_rows(data.features, reduce, data.n_threads)
        return Estimates(values, data.targets, data.weights, X=data.source)

    def sample(self, reader: Callable[[Ensemble], Reduction], most_rows: int) -> Estimates:
        forest, data = self.forest, self.data
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        rows = some_with_weight(weights, most_rows)
        values = forest.map_rows(data.features[rows], reader(forest.ensemble), data.n_threads)
        return Estimates(values, data.targets.of_rows(rows), weights[rows])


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
        codes = np.column_stack([_recode(*output, weights) for output in each])
        targets = Targets.of_classes(codes, tuple(map(len, outcome.classes)))
    data = TrainingData(forest.schema, outcome, features, targets, weights, X, n_threads=n_threads)
    fits = {own.fingerprint for own, _ in forest.bags if own and own.n_rows == n_rows}
    if fits and fits & data.fingerprints(n_threads):
        raise ValueError(
            "These are the training rows, which the trees know by heart. calibrate needs rows that "
            "fit has not seen."
        )
    return data


def _recode(classes: Array, found: Array, codes: Array, weights: Array | None) -> Array:
    """Turn indices of the labels that were `found` into those of the model's classes."""
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in index_of]:
        raise ValueError(f"y has the label {unknown[0]!r}, which is not in classes_.")
    codes = np.array([index_of[label] for label in found.tolist()], np.int32)[codes]
    if lacking := classes[np.bincount(codes, weights, len(classes)) == 0].tolist():
        raise ValueError(
            f"calibrate needs rows of every class, and {lacking} have none with weight. Give more."
        )
    return codes
