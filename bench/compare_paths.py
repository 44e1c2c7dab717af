"""Each path beside scikit-learn's, the memory of a fit, and what threads and options gain."""

import multiprocessing
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.ensemble
from benchmarks import datasets
from benchmarks.cases import SHARED_WITH_SKLEARN, Case, Size, forest_for
from benchmarks.datasets import Data
from benchmarks.real_data import PACKAGED, read_set, read_texts
from benchmarks.tables import orders
from command import make_parser
from timing import best_time, peak_bytes, print_header, print_row, timed

import rforest

SIZES = Size(2500, 20), Size(25_000, 5)
METHODS = ("predict", "apply", "decision_path")
FIT_BUDGET, PREDICT_BUDGET = 0.15, 0.03  # seconds; a slower call runs once

SHALLOW = {"n_estimators": 3, "max_depth": 3}
#: Rows, columns, their type, whether it is a regression, and the parameters.
MEMORY_CASES = {
    "3 trees of depth 3, 1,000,000 x 30, float32": (10**6, 30, "float32", False, SHALLOW),
    "3 trees of depth 3, 1,000,000 x 30, float64": (10**6, 30, "float64", False, SHALLOW),
    "classifier, 16,000 x 20": (16_000, 20, "float64", False, {}),
    "regressor, 16,000 x 20": (16_000, 20, "float64", True, {"max_features": 2}),
}
THREAD_CASES = {
    "one tree": Case(datasets.binary, family="DecisionTree", size=Size(750_000, 1)),
    "digits": Case(lambda _: PACKAGED["digits"](), size=Size(1797, 100)),
    "small classifier": Case(datasets.binary, size=Size(3750, 100)),
    "small regressor": Case(datasets.regression, size=Size(1250, 100)),
    "raw table": Case(lambda n_rows: datasets.split(*orders(n_rows)), size=Size(3750, 100)),
    "larger classifier": Case(datasets.binary, size=Size(25_000, 100)),
}


def time_path(case: Case, data: Data, n_trees: int, ours: bool) -> np.ndarray:
    model = case.model(data, n_trees, ours)
    fit = best_time(partial(case.fit, model, data), FIT_BUDGET)
    calls = (partial(getattr(model, method), data.X_test) for method in METHODS)
    return np.array([fit, *(best_time(call, PREDICT_BUDGET) for call in calls)])


def compare_paths(cases: dict[str, Case]) -> None:
    print_header("times faster than scikit-learn", "rows", "trees", "fit", *METHODS)
    in_sklearn = sklearn.ensemble.RandomForestClassifier().get_params().keys()
    for name, case in cases.items():
        if not case.parameters.keys() <= in_sklearn:  # categories, before version 1.10
            continue
        for n_rows, n_trees in [case.size] if case.size else SIZES:
            data = case.data(n_rows)
            ratios = time_path(case, data, n_trees, False) / time_path(case, data, n_trees, True)
            print_row(name, len(data.y), 1 if case.is_one_tree else n_trees, *ratios)


def memory_of_fit(name: str, ours: bool) -> int:
    n_rows, n_columns, dtype, is_regression, parameters = MEMORY_CASES[name]
    X, y = datasets.noisy(n_rows, n_columns)
    X, y = X.astype(dtype), y if is_regression else (y > 0).astype(int)
    model = forest_for(Data(X, X, y, y), rforest if ours else sklearn.ensemble, **parameters)
    model.fit(X[:50], y[:50])  # loads what a first fit loads
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = peak_bytes()
    model.fit(X, y)
    return round((peak_bytes() - before) / 2**20)


def compare_memory() -> None:
    print_header("peak memory that a fit adds, MiB", "rforest", "scikit-learn", "ratio")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in MEMORY_CASES:
            ours, theirs = (pool.apply(memory_of_fit, (name, ours)) for ours in (True, False))
            print_row(name, ours, theirs, ours / theirs)


def compare_threads() -> None:
    print_header("fit, ms", "rows", "trees", "one thread", "two threads", "gain")
    for name, case in THREAD_CASES.items():
        data = case.data(case.size.n_rows)
        models = (case.model(data, case.size.n_trees).set_params(n_jobs=n) for n in (1, 2))
        one, two = (best_time(partial(case.fit, model, data), 2.0) for model in models)
        print_row(name, len(data.y), case.size.n_trees, 1e3 * one, 1e3 * two, one / two)


def compare_constant_features(folder: Path | None) -> None:
    name = "covertype" if folder else "grants"
    data = read_set(folder, name) if folder else PACKAGED[name]()
    print_header(f"skip_constant_features, on {name}", "fit, s", "test score")
    for skips in False, True:
        seconds, model = timed(forest_for(data, skip_constant_features=skips).fit, data.X, data.y)
        print_row(str(skips), seconds, f"{model.score(data.X_test, data.y_test):.3f}")


def main() -> None:
    parser = make_parser(__doc__, ["paths", "memory", "threads", "constants"])
    parser.add_argument("--paths", nargs="+", choices=SHARED_WITH_SKLEARN, metavar="PATH")
    options = parser.parse_args()
    # Few trees leave some rows in every bag, and many classes look like a regression.
    warnings.simplefilter("ignore", UserWarning)
    cases = {name: SHARED_WITH_SKLEARN[name] for name in options.paths or SHARED_WITH_SKLEARN}
    if options.data:
        texts = read_texts(options.data, "sms_spam_text")
        cases["sms_spam_text, as tf-idf"] = Case(lambda _: texts, size=Size(5574, 100))
    parts = {
        "paths": partial(compare_paths, cases),
        "memory": compare_memory,
        "threads": compare_threads,
        "constants": partial(compare_constant_features, options.data),
    }
    for part in options.only:
        parts[part]()


if __name__ == "__main__":
    main()
