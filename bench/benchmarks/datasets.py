"""Generated and packaged data, and a reader for Parquet files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import datasets
from sklearn.model_selection import train_test_split


class Data(NamedTuple):
    X: Any
    X_test: Any
    y: Any
    y_test: Any

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"


def split(X: Any, y: Any) -> Data:
    return Data(*train_test_split(X, y, test_size=0.2, random_state=0))


def noisy(n_rows: int, n_columns: int = 20) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=n_rows)


def regression(n_rows: int, n_outputs: int = 1) -> Data:
    X, y = noisy(n_rows)
    return split(X, y if n_outputs == 1 else y[:, None] + X[:, -n_outputs:])


def binary(n_rows: int, n_outputs: int = 1) -> Data:
    X, X_test, y, y_test = regression(n_rows, n_outputs)
    return Data(X, X_test, (y > 0).astype(int), (y_test > 0).astype(int))


def counts(n_rows: int) -> Data:
    X, y = noisy(n_rows)
    return split(X, np.random.default_rng(1).poisson(np.exp(y / 3)).astype(float))


def classes(n_rows: int, n_classes: int = 26) -> Data:
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    return split(rng.normal(size=(n_classes, 16))[y] + rng.normal(size=(n_rows, 16)), y)


def few_levels(n_rows: int, n_levels: int = 5) -> Data:
    rng = np.random.default_rng(0)
    X = rng.integers(n_levels, size=(n_rows, 30))
    signal = rng.normal(size=(8, n_levels))[np.arange(8), X[:, :8]].sum(axis=1)
    return split(
        X.astype(float), (signal + rng.normal(size=n_rows) > np.median(signal)).astype(int)
    )


def wide() -> Data:
    """100 rows to train on, and enough to test on for the score to mean something."""
    X = np.random.default_rng(0).normal(size=(1100, 5000))
    y = np.arange(1100) % 2
    X[:, :50] += 0.7 * y[:, None]
    return Data(X[:100], X[100:], y[:100], y[100:])


def words(n_rows: int, n_columns: int = 10_000, per_row: int = 20) -> Data:
    """Sparse counts with a long tail, as text has."""
    rng = np.random.default_rng(0)
    columns = (n_columns ** rng.random(n_rows * per_row)).astype(np.int32)
    rows = np.arange(n_rows, dtype=np.int32).repeat(per_row)
    X = scipy.sparse.csr_array((rng.random(len(rows)), (rows, columns)), (n_rows, n_columns))
    signal = X @ rng.normal(size=n_columns)
    return split(X, (signal > np.median(signal)).astype(int))


def with_gaps(data: Data) -> Data:
    rng = np.random.default_rng(0)
    X, X_test = (np.where(rng.random(part.shape) < 0.1, np.nan, part) for part in data[:2])
    return data._replace(X=X, X_test=X_test)


def as_frames(data: Data) -> Data:
    X, X_test = (pd.DataFrame(part).add_prefix("x") for part in data[:2])
    return data._replace(X=X, X_test=X_test)


BUILT_IN = {
    "digits": lambda: split(*datasets.load_digits(return_X_y=True)),
    "3000_rows": lambda: regression(3750),
    "26_classes": lambda: classes(25_000),
    "few_levels": lambda: few_levels(100_000),
    "100x5000": wide,
    "million_rows": lambda: binary(1_250_000),
}


def read_parquet(path: Path) -> Data | None:
    """Return a dense set with one `target`, categories as codes and gaps filled; else None."""
    frame = pd.read_parquet(path)
    if "target" not in frame or any(pd.api.types.is_string_dtype(t) for t in frame.dtypes):
        return None
    y = frame.pop("target")
    is_class = y.dtype == "category" or (y.dtype.kind != "f" and y.nunique() <= 100)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.codes
    X = frame.to_numpy(float)
    X = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)
    return split(X, y.factorize(sort=True)[0] if is_class else y.to_numpy(float))
