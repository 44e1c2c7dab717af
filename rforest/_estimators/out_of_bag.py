"""Estimates for the training rows, from the trees that did not see them."""

import warnings
from typing import Any

import numpy as np

from .._forest.grow.backends import count_threads
from .._forest.predict.visits import in_bag_bits
from .._forest.targets import Targets
from .._forest.types import Array, Matrix
from .base import Classifier, TrainingData
from .members import checked_members
from .recipe import fingerprint_of


class OutOfBag:
    """A forest with its training data. Trees grown on other data have no say."""

    def __init__(self, forest: Any, matrix: Matrix, targets: Targets, fingerprint: int) -> None:
        bags = [
            (tree._sampling, tree.random_state)
            if tree._sampling is not None
            and (tree._sampling.fingerprint, tree._sampling.n_rows)
            == (fingerprint, matrix.shape[0])
            else None
            for tree in checked_members(forest)
        ]
        if not any(bags):
            raise ValueError(
                "Out-of-bag estimates need the training data: X and y must be the ones that "
                "rforest fitted this model on, in the same order."
            )
        self.forest = forest
        self.ensemble = forest._ensemble()
        self.matrix = matrix
        self.targets = targets
        self.truth = targets.codes if targets.n_classes else targets.values
        self.n_threads = count_threads(forest.n_jobs)
        self.in_bag = in_bag_bits(bags, matrix.shape[0], self.n_threads)

    @classmethod
    def of_given_data(cls, forest: Any, X: Any, y: Any) -> "OutOfBag":
        """Check that X and y are the forest's training data."""
        forest._require_fitted()
        if not forest.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        data: TrainingData = forest._reread_training_data(X, y)
        table = data.rank(forest._columns, count_threads(forest.n_jobs), None)
        return cls(forest, data.matrix, data.targets, fingerprint_of(table, data))

    def map_rows(self, reduce: Any) -> Array:
        return self.ensemble.map_rows(self.matrix, reduce, self.n_threads, self.in_bag)

    def values(self) -> Array:
        """Return each row's combined values; NaN if every tree saw it."""
        return self.map_rows(self.forest._reduction(self.ensemble, partial=True))

    def default_score(self, values: Array, rows: Array | slice) -> float:
        """Return the accuracy, or R^2, of the values of some rows."""
        truth = self.truth[rows]
        if isinstance(self.forest, Classifier):
            return float((self.forest._most_likely(values) == truth).all(axis=1).mean())
        return _r_squared(truth * self.targets.scale, values * self.targets.scale)


def _r_squared(truth: Array, predicted: Array) -> float:
    """As `sklearn.metrics.r2_score`, whose input checks would cost more than a walk."""
    if len(truth) < 2:
        return np.nan
    error = np.square(truth - predicted).sum(axis=0)
    spread = np.square(truth - truth.mean(axis=0)).sum(axis=0)
    return float(np.mean(1 - np.divide(error, spread, out=1.0 * (error > 0), where=spread > 0)))


def refuse_unscorable(targets: Targets) -> None:
    if targets.n_outputs > 1 and max(targets.n_classes, default=0) > 2:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates: accuracy is not defined "
            "for multiclass-multioutput targets."
        )


def set_attributes(out_of_bag: OutOfBag) -> None:
    forest, targets = out_of_bag.forest, out_of_bag.targets
    values = out_of_bag.values()
    known = ~np.isnan(values[:, 0])
    if not known.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: every tree drew {np.count_nonzero(~known)} of "
            "the rows. They are NaN, and left out of oob_score_. More trees would cover them.",
            stacklevel=4,
        )
    if isinstance(forest, Classifier):
        shares = np.zeros((len(values), max(targets.n_classes), targets.n_outputs))
        shares[~known] = np.nan
        for output, part in enumerate(forest._by_output(values)):
            shares[:, : part.shape[1], output] = part
        forest.oob_decision_function_ = shares[:, :, 0] if targets.n_outputs == 1 else shares
    else:
        forest.oob_prediction_ = forest._from_values(values)

    if not known.any():
        forest.oob_score_ = np.nan
    elif not callable(forest.oob_score):
        forest.oob_score_ = out_of_bag.default_score(values[known], known)
    elif isinstance(forest, Classifier):
        indices = forest.oob_decision_function_[known].argmax(axis=1)
        forest.oob_score_ = forest.oob_score(targets.codes[known].astype(float), indices)
    else:
        forest.oob_score_ = forest.oob_score(targets.values[known], forest.oob_prediction_[known])
