"""The rows that `calibrate` is given, as the model or its clones predict them."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    StratifiedGroupKFold,
    TimeSeriesSplit,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object

from .._forest.types import Array, dense
from .._input.containers import TableLike, take_rows
from .._input.kinds import Dates
from .._input.labels import read_groups
from .._model.new_rows import Fold, NewRows, read_new_rows, refuse_training_rows
from .._model.training_data import TrainingData
from .base import Estimator

Splits: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Array, Array]] | None
_PERIODS = 4  # of rows, whose usual dates must follow each other


def new_rows_of(
    model: Estimator,
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    sample_groups: ArrayLike | None,
    cv: Splits,
) -> NewRows:
    model._validate_params()
    forest = model._fitted()
    features = model._read_features(forest, X)
    data = read_new_rows(forest, features, X, y, sample_weight, model._n_threads(features.shape[0]))
    if cv is None:
        if sample_groups is not None:
            raise ValueError("calibrate takes sample_groups only with cv, for the clones' fits.")
        refuse_training_rows(forest, data)
        return NewRows(forest, data, [Fold(forest, features, np.arange(data.n_rows))])
    if sample_groups is None and forest.summary and forest.summary.group_size > 1:
        raise ValueError(
            "The model was fitted with sample_groups, and its clones must be too. Pass "
            "sample_groups to calibrate."
        )
    data = replace(data, groups=read_groups(sample_groups, data.n_rows)[0])
    if isinstance(cv, TimeSeriesSplit):
        _warn_of_unsorted_dates(data)
    return NewRows(forest, data, list(_fit_folds(model, data, cv)))


def _warn_of_unsorted_dates(data: TrainingData) -> None:
    """This is no error, since the rows may be in the order of a time that X does not hold."""
    columns = [column for column, kind in data.schema.kinds.items() if isinstance(kind, Dates)]
    for column in columns:
        dates = dense(data.features[:, [column]])[:, 0]
        dates = dates[~np.isnan(dates)]
        if len(dates) < _PERIODS:
            return
        quartiles = [np.quantile(own, [0.25, 0.75]) for own in np.array_split(dates, _PERIODS)]
        if (np.diff(np.ravel(quartiles)) >= 0).all():
            return
    if columns:
        titles = " or ".join(map(data.schema.column_title, columns))
        warnings.warn(
            f"TimeSeriesSplit takes the rows to be in order of time, but they are not in that of "
            f"{titles}. Sort them, oldest first, or the backtest says nothing about the future.",
            stacklevel=4,
        )


def _fit_folds(model: Estimator, data: TrainingData, cv: Splits) -> Iterator[Fold]:
    X, y = data.source, data.outcome.as_y(data.targets)
    for train, test in _split(cv, y, data.groups, is_classifier(model)):
        is_later = bool(train.max(initial=-1) < test.min(initial=data.n_rows))
        if not is_later:  # a forecast may well be for the same groups
            _refuse_shared(train, test, data.groups)
        of_rows = (None if own is None else own[train] for own in (data.weights, data.groups))
        twin = clone(model).fit(take_rows(X, train), y[train], *of_rows)
        forest = twin._fitted()
        if forest.outcome.identity() != data.outcome.identity():
            raise ValueError("The training rows of a split in cv have other classes than classes_.")
        yield Fold(forest, twin._read_features(forest, take_rows(X, test)), test, is_later)


def _split(
    cv: Splits, y: Array, groups: Array | None, has_classes: bool
) -> Iterator[tuple[Array, Array]]:
    """Yield the indices of each split's training rows and test rows."""
    rows = np.arange(len(y))
    if groups is not None and isinstance(cv, Integral):
        cv = (StratifiedGroupKFold if has_classes and y.ndim == 1 else GroupKFold)(cv)
    splitter = check_cv(cv, y, classifier=has_classes)
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    for train, test in splitter.split(rows, y, groups if takes_groups else None):
        yield rows[train], rows[test]


def _refuse_shared(train: Array, test: Array, groups: Array | None) -> None:
    if np.isin(test, train).any():
        raise ValueError("A split in cv has training rows among its test rows.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ValueError(
            "A split in cv has a group among both its training rows and its test rows. Give cv a "
            "number of folds, a splitter of groups, or a TimeSeriesSplit."
        )
