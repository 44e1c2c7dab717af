"""The isolation forest beside scikit-learn's and coniferest's: 100 trees of 256 rows, a thread."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import coniferest.isoforest
import numpy as np
import sklearn.ensemble
from benchmarks.outliers import with_outliers
from benchmarks.real_data import read_frame
from command import make_parser
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score
from timing import best_time, print_header, print_row

import rforest

REAL_SETS = ("kdd04_bio", "magic_gamma", "higgs_7500")
N_SEEDS = 8  # the ROC AUC of a single forest varies by about 0.01
BUDGET = 0.5
FORESTS: dict[str, Callable[[int], BaseEstimator]] = {
    "rforest": lambda seed: rforest.IsolationForest(random_state=seed),
    "scikit-learn": lambda seed: sklearn.ensemble.IsolationForest(random_state=seed),
    "coniferest": lambda seed: coniferest.isoforest.IsolationForest(n_jobs=1, random_seed=seed),
}


def data_sets(folder: Path | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each set's name, its rows, and which of them belong to its rarest class."""
    yield "synthetic", *with_outliers(100_000)
    for name in REAL_SETS if folder else ():
        table = read_frame(folder, name)
        labels = table.pop("target")
        X = np.ascontiguousarray(table, np.float64)
        yield name, X, (labels == labels.value_counts().idxmin()).to_numpy()


def fit_and_score(model: BaseEstimator, X: np.ndarray) -> np.ndarray:
    return model.fit(X).score_samples(X)


def compare(name: str, X: np.ndarray, is_outlier: np.ndarray) -> None:
    totals = {}
    for package, make in FORESTS.items():
        fit = best_time(partial(make(0).fit, X), BUDGET)
        totals[package] = best_time(partial(fit_and_score, make(0), X), BUDGET)
        areas = [roc_auc_score(is_outlier, -fit_and_score(make(s), X)) for s in range(N_SEEDS)]
        times = 1e3 * fit, 1e3 * totals[package], totals[package] / totals["rforest"]
        print_row(name, len(X), package, *times, np.mean(areas), np.std(areas, ddof=1))


def main() -> None:
    folder = make_parser(__doc__).parse_args().data
    print_header(
        *("Data", "Rows", "Package", "Fit, ms", "Fit and score, ms", "Times rforest's"),
        *("ROC AUC", "Its SD over seeds"),
    )
    for data_set in data_sets(folder):
        compare(*data_set)


if __name__ == "__main__":
    main()
