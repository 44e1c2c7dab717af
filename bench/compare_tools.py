"""Latency, first calls, memory, size and the extra tools, each beside what users have today."""

import argparse
import multiprocessing
import pickle
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import sklearn.ensemble
from benchmarks import datasets
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from timing import best_time, print_header, print_row

import rforest

TASKS = {"classifier": datasets.binary, "regressor": datasets.regression}


def forest(library: ModuleType, data: datasets.Data, **parameters: object) -> BaseEstimator:
    kind = library.RandomForestRegressor if data.is_regression else library.RandomForestClassifier
    return kind(random_state=0, **parameters)


def each_row(predict: Callable[..., object], rows: Sequence[object]) -> float:
    """Return microseconds per call, over different rows so that no path stays in cache."""
    return best_time(lambda: [predict(row) for row in rows], 0.5) / len(rows) * 1e6


def latency() -> None:
    import onnxruntime
    import skl2onnx

    print_header("one row, µs", "rforest", "ONNX Runtime", "rforest, frame", "scikit-learn, frame")
    for name, task in TASKS.items():
        data = task(6000)
        ours = forest(rforest, data).fit(data.X, data.y)
        rows = list(data.X_test[:500, None].astype(np.float32))
        options = None if data.is_regression else {"zipmap": False}
        graph = skl2onnx.to_onnx(ours.to_sklearn(), rows[0], options=options).SerializeToString()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, settings)
        onnx = each_row(lambda row, session=session: session.run(None, {"X": row}), rows)
        frames = datasets.as_frames(data)
        named = forest(rforest, data).fit(frames.X, frames.y)
        lines = [frames.X_test[row : row + 1] for row in range(30)]
        by_frame = [each_row(model.predict, lines) for model in (named, named.to_sklearn())]
        print_row(
            name,
            *(round(t, 1) for t in (each_row(ours.predict, rows), onnx)),
            *map(round, by_frame),
        )


def first_call() -> None:
    """Time a freshly loaded model's prediction, beside the best of many by the faster peer."""
    print_header("predict, ms", "first call", "later calls", "faster peer", "first, ratio")
    sets = {
        "digits": datasets.BUILT_IN["digits"](),
        "binary, 6,000 rows": datasets.binary(7500),
        "26 classes, 8,000 rows": datasets.classes(10_000),
        "regression, 3,000 rows": datasets.regression(3750),
    }
    for name, data in sets.items():
        ours, X = forest(rforest, data).fit(data.X, data.y), data.X_test.astype(np.float32)
        peers = [ours.to_sklearn()]
        if find_spec("sklearnex"):
            intelex = forest(import_module("sklearnex.ensemble"), data, n_jobs=1)
            peers.append(intelex.fit(data.X.astype(np.float32), data.y))
        content = pickle.dumps(ours)
        first = min(best_time(partial(pickle.loads(content).predict, X), 1e-9) for _ in range(5))
        later, *theirs = (best_time(partial(model.predict, X), 0.2) for model in (ours, *peers))
        print_row(name, 1e3 * first, 1e3 * later, 1e3 * min(theirs), min(theirs) / first)


def peak_of_fit(ours: bool, task: str, n_rows: int, dtype: str, parameters: dict) -> int:
    data = TASKS[task](n_rows)
    X, y = data.X.astype(dtype), data.y
    library = rforest if ours else sklearn.ensemble
    forest(library, data, **parameters).fit(X[:50], y[:50])
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # Linux: forget the peak so far
    before = high_water_mark()
    forest(library, data, **parameters).fit(X, y)
    return round((high_water_mark() - before) / 1024)


def high_water_mark() -> int:
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))


def memory() -> None:
    print_header("peak memory that fit adds, MiB", "rforest", "scikit-learn")
    shallow = {"n_estimators": 5, "max_depth": 4}
    cases = {
        "classifier, 16,000 rows": ("classifier", 20_000, "float64", {}),
        "regressor, 16,000 rows": ("regressor", 20_000, "float64", {"max_features": 2}),
        "5 trees of depth 4, 400,000 rows, float64": ("classifier", 500_000, "float64", shallow),
        "5 trees of depth 4, 400,000 rows, float32": ("classifier", 500_000, "float32", shallow),
    }
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, case in cases.items():
            print_row(name, *(pool.apply(peak_of_fit, (ours, *case)) for ours in (True, False)))


def pickles() -> None:
    print_header("pickle", "MB", "dumps, ms", "loads, ms")
    for name, task in TASKS.items():
        data = task(20_000)
        ours = forest(rforest, data).fit(data.X, data.y)
        for library, model in ("rforest", ours), ("scikit-learn", ours.to_sklearn()):
            content = pickle.dumps(model)
            dumps = best_time(partial(pickle.dumps, model), 0.3)
            loads = best_time(partial(pickle.loads, content), 0.3)
            print_row(f"{name}, {library}", len(content) / 1e6, 1e3 * dumps, 1e3 * loads)


def quantiles() -> None:
    import quantile_forest

    levels = [0.05, 0.5, 0.95]
    data = datasets.regression(6000)
    print_header("quantile forest", "fit + predict, s", "pinball loss")
    for leaf in (1, 5):
        for library, extra in (rforest, {}), (quantile_forest, {"max_samples_leaf": None}):
            model = library.RandomForestQuantileRegressor(
                min_samples_leaf=leaf, random_state=0, **extra
            )
            start = time.perf_counter()
            found = model.fit(data.X, data.y).predict(data.X_test, quantiles=levels)
            seconds = time.perf_counter() - start
            losses = [
                mean_pinball_loss(data.y_test, f, alpha=q)
                for f, q in zip(found.T, levels, strict=True)
            ]
            print_row(f"min_samples_leaf={leaf}, {library.__name__}", seconds, np.mean(losses))


def importance() -> None:
    print_header("permutation importance, s", "rforest, out of bag", "scikit-learn")
    for name, task in TASKS.items():
        data = task(5000)
        ours = forest(rforest, data).fit(data.X, data.y)
        runs = [
            (rforest.inspection.oob_permutation_importance, ours),
            (permutation_importance, ours.to_sklearn()),
        ]
        print_row(name, *(best_time(lambda f=f, m=m, d=data: f(m, d.X, d.y)) for f, m in runs))


def grid_search() -> None:
    print_header("grid search on Iris, s", "rforest", "scikit-learn")
    X, y = load_iris(return_X_y=True)
    searches = [
        GridSearchCV(library.RandomForestClassifier(), {"max_depth": [2, 4, None]})
        for library in (rforest, sklearn.ensemble)
    ]
    print_row("3 depths, 5 folds", *(best_time(lambda s=s: s.fit(X, y)) for s in searches))


PARTS = {
    part.__name__: part
    for part in (latency, first_call, memory, pickles, quantiles, importance, grid_search)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    for part in parser.parse_args().parts:
        PARTS[part]()
