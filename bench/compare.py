"""Time rforest beside its peers, with equal parameters and threads, input handling included."""

import argparse
import json
import logging
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import sklearn.ensemble
from benchmarks.datasets import BUILT_IN, Data, read_parquet
from sklearn.metrics import accuracy_score, r2_score
from timing import best_time, print_header, print_row

import rforest

MODULES = {"rforest": "rforest", "sklearn": "sklearn", "intelex": "sklearnex", "ydf": "ydf"}


class Ydf:
    """Yggdrasil Decision Forests with scikit-learn's defaults: no limits, and no out-of-bag."""

    def __init__(self, is_regression: bool, n_trees: int, n_threads: int) -> None:
        self.is_regression, self.n_trees, self.n_threads = is_regression, n_trees, n_threads

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import ydf

        self.model = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.is_regression else ydf.Task.CLASSIFICATION,
            num_trees=self.n_trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=X.shape[1] if self.is_regression else int(X.shape[1] ** 0.5),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.n_threads,
        ).train({"x": X, "y": y}, verbose=0)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict({"x": X}, num_threads=self.n_threads)

    def predict(self, X: np.ndarray) -> np.ndarray:
        values = self.predict_proba(X)
        if self.is_regression:
            return values
        best = values.argmax(axis=1) if values.ndim == 2 else (values > 0.5).astype(int)
        return np.array(self.model.label_classes(), int)[best]


class BackendCheck(logging.Handler):
    """intelex hands what it cannot do to scikit-learn, and says so only in its log."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []
        logger = logging.getLogger("sklearnex")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())

    def confirm(self) -> None:
        calls = [m for m in self.messages if ".fit:" in m or ".predict" in m]
        if not calls or not all("running accelerated version" in m for m in calls):
            raise RuntimeError(f"intelex did not run its own backend: {set(calls)}")


def make_model(library: str, data: Data, n_trees: int, n_threads: int) -> Any:
    if library == "ydf":
        return Ydf(data.is_regression, n_trees, n_threads)
    if library == "intelex":
        import sklearnex.ensemble as module
    else:
        module = rforest if library == "rforest" else sklearn.ensemble
    kind = module.RandomForestRegressor if data.is_regression else module.RandomForestClassifier
    return kind(n_trees, n_jobs=n_threads, random_state=0)


def measure(library: str, data: Data, n_trees: int, n_threads: int) -> dict[str, float]:
    model = make_model(library, data, n_trees, n_threads)
    check = BackendCheck() if library == "intelex" else None
    result = {"fit": best_time(lambda: model.fit(data.X, data.y), 2)}
    result["predict"] = best_time(lambda: model.predict(data.X_test))
    if not data.is_regression:
        result["predict_proba"] = best_time(lambda: model.predict_proba(data.X_test), 0.5)
    metric = r2_score if data.is_regression else accuracy_score
    result["score"] = metric(data.y_test, model.predict(data.X_test))
    if check:
        check.confirm()
    return result


def data_sets(options: argparse.Namespace) -> Iterator[tuple[str, Data]]:
    readers = dict(BUILT_IN)
    if options.data:
        paths = sorted(options.data.glob("*.parquet"))
        if not paths:
            raise SystemExit(f"There are no Parquet files in {options.data}.")
        readers |= {path.stem: lambda path=path: read_parquet(path) for path in paths}
    default = [name for name in readers if (name not in BUILT_IN) == bool(options.data)]
    for name in options.sets or [name for name in default if name != "million_rows"]:
        if data := readers[name]():
            X, X_test = (np.ascontiguousarray(part, options.dtype) for part in data[:2])
            yield name, data._replace(X=X, X_test=X_test)


def speedup(results: dict[str, dict[str, float]], method: str) -> float:
    """Return the fastest peer's time over ours."""
    peers = [times[method] for library, times in results.items() if library != "rforest"]
    return min(peers) / results["rforest"][method]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of Parquet files with a 'target' column"
    )
    parser.add_argument("--sets", nargs="+", help=f"files' names, or of {', '.join(BUILT_IN)}")
    parser.add_argument(
        "--peers", nargs="+", choices=list(MODULES)[1:], help="default: all installed"
    )
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--json", type=Path, help="also write the results here, for chart.py")
    options = parser.parse_args()
    peers = options.peers or [name for name in list(MODULES)[1:] if find_spec(MODULES[name])]
    libraries = ["rforest", *peers]

    print(f"{options.trees} trees, {options.threads} thread(s), {options.dtype}, {rforest.BUILD}")
    print(f"Each cell: {' / '.join(libraries)}. Ratios are against the fastest peer.")
    print_header("data", "fit, s", "ratio", "predict, ms", "ratio", "test score")
    table = {}
    for name, data in data_sets(options):
        row = table[name] = {n: measure(n, data, options.trees, options.threads) for n in libraries}
        print_row(
            name,
            " / ".join(f"{result['fit']:.3g}" for result in row.values()),
            f"{speedup(row, 'fit'):.1f}",
            " / ".join(f"{1e3 * result['predict']:.4g}" for result in row.values()),
            f"{speedup(row, 'predict'):.1f}",
            " / ".join(f"{result['score']:.3f}" for result in row.values()),
        )
        if options.json:
            options.json.write_text(json.dumps(table))
    for method in ("fit", "predict", "predict_proba"):
        if ratios := [speedup(row, method) for row in table.values() if method in row["rforest"]]:
            print(
                f"{method}: geometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x"
            )


if __name__ == "__main__":
    main()
