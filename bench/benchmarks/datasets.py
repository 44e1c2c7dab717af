"""Generated data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split

Matrix = np.ndarray | pd.DataFrame | scipy.sparse.csr_array


class Data(NamedTuple):
    X: Matrix
    X_test: Matrix
    y: np.ndarray
    y_test: np.ndarray

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"


def split(X: Matrix, y: np.ndarray, test_size: float = 0.2) -> Data:
    return Data(*train_test_split(X, y, test_size=test_size, random_state=0))


def noisy(n_rows: int, n_columns: int = 20) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(size=n_rows)


def regression(n_rows: int, n_outputs: int = 1) -> Data:
    X, y = noisy(n_rows)
    if n_outputs > 1:
        mixtures = np.random.default_rng(1).normal(size=(X.shape[1], n_outputs))
        y = y[:, None] + X @ mixtures / np.sqrt(X.shape[1])
    return split(X, y)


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


def weak_classes(n_rows: int, n_classes: int = 26) -> Data:
    """Mostly noise, among whose many equal cuts a bound rules out least."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    scores = X @ rng.normal(0, 0.1, (20, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return split(X, scores.argmax(axis=1))


def few_levels(n_rows: int, n_levels: int = 5, n_columns: int = 30) -> Data:
    rng = np.random.default_rng(0)
    X = rng.integers(n_levels, size=(n_rows, n_columns))
    signal = rng.normal(size=(8, n_levels))[np.arange(8), X[:, :8]].sum(axis=1)
    return split(
        X.astype(float), (signal + rng.normal(size=n_rows) > np.median(signal)).astype(int)
    )


def wide(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Two classes that differ a little in a hundredth of the columns."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    y = np.arange(n_rows) % 2
    X[:, : n_columns // 100] += 0.7 * y[:, None]
    return X, y


def words(n_rows: int, n_columns: int = 10_000, per_row: int = 20) -> Data:
    """Sparse counts with a long tail, as text has."""
    rng = np.random.default_rng(0)
    columns = (n_columns ** rng.random(n_rows * per_row)).astype(np.int32)
    rows = np.arange(n_rows, dtype=np.int32).repeat(per_row)
    X = scipy.sparse.csr_array((rng.random(len(rows)), (rows, columns)), (n_rows, n_columns))
    signal = X @ rng.normal(size=n_columns)
    return split(X, (signal > np.median(signal)).astype(int))


def documents(n_rows: int, n_topics: int = 20, n_columns: int = 50_000) -> Data:
    """The tf-idf of texts of some 400 words, which follow Zipf's law. A few tell the topic."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_topics, size=n_rows)
    rows = np.arange(n_rows, dtype=np.int32).repeat(rng.lognormal(5.8, 0.7, n_rows).astype(int))
    columns = (n_columns ** rng.random(len(rows))).astype(np.int32)
    own_words = rng.integers(100, n_columns, (n_topics, 500), np.int32)
    on_topic = np.flatnonzero(rng.random(len(rows)) < 0.03)
    columns[on_topic] = own_words[y[rows[on_topic]], (500 ** rng.random(len(on_topic))).astype(int)]
    columns = rng.permutation(n_columns).astype(np.int32)[columns]
    counts = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns))
    return split(TfidfTransformer().fit_transform(counts), y)


def with_gaps(data: Data) -> Data:
    rng = np.random.default_rng(0)
    X, X_test = (np.where(rng.random(part.shape) < 0.1, np.nan, part) for part in data[:2])
    return data._replace(X=X, X_test=X_test)


def as_frames(data: Data) -> Data:
    X, X_test = (pd.DataFrame(part).add_prefix("x") for part in data[:2])
    return data._replace(X=X, X_test=X_test)


GENERATED: dict[str, Callable[[], Data]] = {
    "3000_rows": lambda: regression(3750),
    "26_classes": lambda: classes(25_000),
    "weak_classes": lambda: weak_classes(12_500),
    "few_levels": lambda: few_levels(100_000),
    "binary_columns": lambda: few_levels(3125, 2, 180),
    "100x5000": lambda: split(*wide(1100, 5000), test_size=1000),
    "million_rows": lambda: binary(1_250_000),
}
