"""Fit and predict on Dask arrays and frames, which are never gathered in one place."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

try:
    import dask
    import dask.array
except ImportError as error:
    raise ImportError("rforest.dask needs Dask, which the 'dask' extra installs.") from error

from ._cluster import parts
from ._estimators.base import Classifier, Estimator
from ._estimators.forest_base import Forest
from ._forest.grow.growing import MAX_SEED
from ._forest.types import Array

__all__ = ["fit", "predict"]


def fit(model: Any, X: Any, y: Any, sample_weight: Any = None, *, shuffle: bool = True) -> Any:
    """Fit a forest in place, each tree on one partition's worth of rows, and return it.

    Parameters
    ----------
    model : an rforest forest, without `oob_score` or `warm_start`
    X : Dask array or data frame
    y, sample_weight : Dask collections or ordinary arrays, with the rows of X in the same order
    shuffle : bool
        Whether to mix rows across partitions first. Turn it off only if each partition is already
        a random sample of the data.
    """
    if not isinstance(model, Forest):
        raise TypeError(f"model must be an rforest forest, not {type(model).__name__}.")
    if model.oob_score or model.warm_start:
        raise ValueError("rforest.dask.fit takes neither oob_score nor warm_start.")
    with model._fitting() as draft:
        blank = dask.delayed(clone(model).set_params(random_state=None), traverse=False)
        partitions, sizes = _training_partitions(X, y, sample_weight)
        surveys = dask.compute(*(dask.delayed(parts.survey)(blank, part) for part in partitions))
        agreed = dask.delayed(parts.agree(list(surveys)), traverse=False)

        random = check_random_state(model.random_state)
        n_shares = min(len(partitions), model.n_estimators)
        if shuffle and n_shares > 1:
            shares, sizes = _mix(blank, partitions, sizes, n_shares, random), [1] * n_shares
        else:
            shares = [partitions[share::n_shares] for share in range(n_shares)]
            sizes = [sum(sizes[share::n_shares]) for share in range(n_shares)]
        tasks = [
            dask.delayed(parts.fit_share)(blank, pieces, agreed, n_trees, random.randint(MAX_SEED))
            for pieces, n_trees in zip(
                shares, parts.share_out(model.n_estimators, sizes), strict=True
            )
        ]
        parts.merge(draft, list(dask.compute(*tasks)))
    return model


def predict(model: Any, X: Any, method: str = "predict", **arguments: Any) -> Any:
    """Return a lazy Dask array of a fitted model's predictions, partition by partition.

    `method` names any method that gives one array with a row per row, such as "predict_proba".
    It is called with the other arguments, such as `quantiles`.
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"model must be an rforest estimator, not {type(model).__name__}.")
    model._require_fitted()
    if isinstance(model, Classifier) and model.n_outputs_ > 1 and "proba" in method:
        raise ValueError(f"{method} gives a list for a multi-output model, not one array.")
    nameless = model._twin(without=frozenset({"feature_names_in_"}))
    empty = getattr(nameless, method)(np.full((1, model.n_features_in_), np.nan), **arguments)[:0]

    shared = dask.delayed(model._twin(), traverse=False)
    partitions = _partitions(X)
    sizes = X.chunks[0] if isinstance(X, dask.array.Array) else [np.nan] * len(partitions)
    blocks = [
        dask.array.from_delayed(
            dask.delayed(_predict_part)(shared, partition, method, arguments, empty),
            (size, *empty.shape[1:]),
            meta=empty,
        )
        for partition, size in zip(partitions, sizes, strict=True)
    ]
    return dask.array.concatenate(blocks)


def _predict_part(model: Any, X: Any, method: str, arguments: Any, empty: Array) -> Array:
    return getattr(model, method)(X, **arguments) if X.shape[0] else empty


def _partitions(data: Any) -> list[Any]:
    if not dask.is_dask_collection(data):
        raise TypeError(f"X must be a Dask array or data frame, not {type(data).__name__}.")
    if not isinstance(data, dask.array.Array):
        return list(data.to_delayed())
    if data.ndim == 2 and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    return list(data.to_delayed().ravel())


def _sizes(data: Any) -> list[int]:
    if isinstance(data, dask.array.Array) and not np.isnan(data.shape[0]):
        return list(data.chunks[0])
    return list(dask.compute(*(partition.shape[0] for partition in _partitions(data))))


def _cut_like(data: Any, sizes: list[int], name: str) -> list[Any]:
    """Return the partitions of `data`, cut where those of X are."""
    if data is None:
        return [None] * len(sizes)
    if not dask.is_dask_collection(data):
        data = dask.array.from_array(np.asarray(data), chunks=-1)
    own = _sizes(data)
    if sum(own) != sum(sizes):
        raise ValueError(f"X has {sum(sizes)} rows, but {name} has {sum(own)}.")
    if own != sizes:
        is_array = isinstance(data, dask.array.Array)
        data = data.copy().compute_chunk_sizes() if is_array else data.to_dask_array(lengths=own)
        data = data.rechunk({0: tuple(sizes)})
    return _partitions(data)


def _training_partitions(X: Any, y: Any, weights: Any) -> tuple[list[Any], list[int]]:
    """Return the partitions that have rows, and their sizes."""
    sizes = _sizes(X)
    if not any(sizes):
        raise ValueError("X has no rows.")
    columns = _partitions(X), _cut_like(y, sizes, "y"), _cut_like(weights, sizes, "sample_weight")
    partitions = [dask.delayed(parts.Part)(*part) for part in zip(*columns, strict=True)]
    kept = np.flatnonzero(sizes)
    return [partitions[index] for index in kept], [sizes[index] for index in kept]


def _mix(
    model: Any, partitions: list[Any], sizes: list[int], n_shares: int, random: Any
) -> list[list[Any]]:
    """Give each share a piece of every partition."""
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    dealt = [
        dask.delayed(parts.deal)(model, partition, n_shares, start, random.randint(MAX_SEED))
        for partition, start in zip(partitions, starts, strict=True)
    ]
    return [[hands[share] for hands in dealt] for share in range(n_shares)]
