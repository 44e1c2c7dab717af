"""The rows that `calibrate` is given, as the model or its clones predict them."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.model_selection import BaseCrossValidator, check_cv

from .._forest.types import Array
from .._input.containers import TableLike, take_rows
from .._model.new_rows import Fold, NewRows, read_new_rows, refuse_training_rows
from .._model.training_data import TrainingData
from .base import Estimator

Splits: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Array, Array]] | None


def new_rows_of(
    model: Estimator, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None, cv: Splits
) -> NewRows:
    model._validate_params()
    forest = model._fitted()
    features = model._read_features(forest, X)
    data = read_new_rows(forest, features, X, y, sample_weight, model._n_threads(features.shape[0]))
    if cv is not None:
        return NewRows(forest, data, list(_fit_folds(model, data, cv)))
    refuse_training_rows(forest, data)
    return NewRows(forest, data, [Fold(forest, features, np.arange(data.n_rows))])


def _fit_folds(model: Estimator, data: TrainingData, cv: Splits) -> Iterator[Fold]:
    X, y, rows = data.source, data.outcome.as_y(data.targets), np.arange(data.n_rows)
    for train, test in check_cv(cv, y, classifier=is_classifier(model)).split(rows, y):
        weights = None if data.weights is None else data.weights[train]
        twin = clone(model).fit(take_rows(X, rows[train]), y[train], weights)
        forest = twin._fitted()
        if forest.outcome.identity() != data.outcome.identity():
            raise ValueError("The training rows of a split in cv have other classes than classes_.")
        yield Fold(forest, twin._read_features(forest, take_rows(X, rows[test])), rows[test])
