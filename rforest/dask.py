"""Fit and predict on Dask arrays and frames, which are never gathered in one place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

try:
    import dask
    import dask.array
    import dask.dataframe
    import pandas as pd
except ImportError as error:
    raise ImportError("rforest.dask needs Dask, which the 'dask' extra installs.") from error

from . import inspection
from ._cluster.data.blocks import Block, Collection, blocks_of, check_collection
from ._cluster.data.pairing import shuffles_of
from ._cluster.data.partitions import evaluate_once
from ._cluster.data.reading import read_dataset
from ._cluster.fitting import check_spec, fit_forest
from ._cluster.tasks import shared
from ._estimators.access import finish_fit, seeds_of, snapshot, spec_of
from ._estimators.base import Estimator
from ._estimators.ensemble import Forest
from ._estimators.scoring import refuse_unscorable
from ._forest.grow.backends import count_threads
from ._forest.types import Array

__all__ = ["fit", "predict"]

_Model = TypeVar("_Model", bound=Forest)

# The attribute of the model that names the columns of a method's result.
_COLUMN_NAMES = {
    "predict_proba": "classes_",
    "predict_log_proba": "classes_",
    "shap_values": "feature_names_in_",
}


def fit(
    model: _Model,
    X: Collection,
    y: Collection | ArrayLike,
    sample_weight: Collection | ArrayLike | None = None,
) -> _Model:
    """Fit a forest in place on Dask collections. Every tree draws from all the rows.

    The parameters mean what they mean in a local fit, and the result is an ordinary model. If the
    fit fails or is interrupted, the estimator stays as it was.

    Parameters
    ----------
    model : an rforest classification, regression or quantile forest
        It must not have `warm_start`.
    X : Dask array or data frame of shape (n_samples, n_features)
        A task holds about as many rows as a partition has on average.
    y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
        Its rows are paired with those of X by the index if both have the same distinct labels,
        and otherwise by position. If neither is reliable, as after a shuffle, an error is raised.
    sample_weight : Dask collection or array-like of shape (n_samples,), or a number, optional
        As in the model's own `fit`, and paired as `y` is.

    Returns
    -------
    model
        The same object, fitted.
    """
    if not isinstance(model, Forest):
        raise TypeError(
            f"model must be an rforest forest of independent trees, not {type(model).__name__}."
        )
    spec, n_threads = spec_of(model), count_threads(model.n_jobs)
    check_spec(spec)
    data = read_dataset(spec, evaluate_once(X, y, sample_weight))
    if spec.sampler.is_scored:
        refuse_unscorable(data.outcome)
    finish_fit(model, spec, fit_forest(spec, data, seeds_of(model), n_threads, bool(model.verbose)))
    return model


def predict(
    model: Estimator, X: Collection, method: str = "predict", **arguments: object
) -> Collection:
    """Apply a fitted model to each partition, lazily.

    Parameters
    ----------
    model : a fitted rforest estimator
    X : Dask array or data frame of shape (n_samples, n_features)
    method : str
        The name of any method that returns one dense array with a row for each row of X, such as
        "predict_proba" or "predict_interval". "shap_values" gives the `values` of
        `inspection.shap_values`.
    **arguments
        Passed on to the method, such as `quantiles`, `coverage` or `background`.

    Returns
    -------
    Dask series, data frame or array
        What the method would give for all of X. A frame gives a series or a frame with its index
        and partitions. An array gives an array, as does any result of more than two dimensions.
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"model must be an rforest estimator, not {type(model).__name__}.")
    check_is_fitted(model)
    check_collection(X)
    call = _Call(snapshot(model), method, arguments)
    example = call.on(_missing_row(X))
    if not isinstance(example, np.ndarray):
        raise ValueError(f"{method} gives a {type(example).__name__} here, not one array.")
    if example.ndim <= 2 and not isinstance(X, dask.array.Array):
        meta = call.labelled(example, pd.RangeIndex(1)).iloc[:0].set_axis(X._meta.index)
        return X.map_partitions(_predict_partition, shared(call), shared(meta), meta=meta)
    if not isinstance(X, dask.array.Array) and shuffles_of(X):
        raise ValueError(
            f"{method} gives an array of {example.ndim} dimensions, which has no index, and the "
            "rows of X have no fixed order after a shuffle. Persist the frame first."
        )

    blocks, empty = blocks_of(X, optimize=True), example[:0]
    task, common = dask.delayed(_predict_block), shared(call)
    sizes = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(blocks)
    results = [
        dask.array.from_delayed(task(common, block, empty), (size, *empty.shape[1:]), meta=empty)
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return dask.array.concatenate(results)


@dataclass(frozen=True, eq=False)
class _Call:
    model: Estimator
    method: str
    arguments: dict[str, object]

    def on(self, X: Block) -> Array:
        if self.method == "shap_values":
            explain: Callable[..., Bunch] = inspection.shap_values
            return explain(self.model, X, **self.arguments)["values"]
        return getattr(self.model, self.method)(X, **self.arguments)

    def labelled(self, values: Array, index: pd.Index) -> pd.Series | pd.DataFrame:
        if values.ndim == 1:
            return pd.Series(values, index)
        names = getattr(self.model, _COLUMN_NAMES.get(self.method, ""), None)
        return pd.DataFrame(values, index, names)


def _missing_row(X: Collection) -> Block:
    """Return a row like those of X that any model takes, to show what a result looks like."""
    if isinstance(X, dask.array.Array):
        return np.full((1, *X.shape[1:]), np.nan)
    return X._meta.reset_index(drop=True).reindex([0])


def _predict_block(call: _Call, X: Block, empty: Array) -> Array:
    return call.on(X) if np.shape(X)[0] else empty


def _predict_partition(X: pd.DataFrame, call: _Call, empty: Block) -> Block:
    return call.labelled(call.on(X), X.index) if len(X) else empty
