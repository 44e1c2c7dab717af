"""Time rforest beside its peers, with equal parameters and threads, input handling included."""

import json
import logging
import pickle
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from benchmarks.cases import forest_for
from benchmarks.datasets import GENERATED, Data
from benchmarks.real_data import PACKAGED, UNTUNED, sets_in
from command import make_parser
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from timing import best_time, print_header, print_row, timed

import rforest

PEERS = {"sklearn": "sklearn.ensemble", "intelex": "sklearnex.ensemble", "ydf": "ydf"}
FIT_BUDGET, PREDICT_BUDGET = 1.5, 0.25  # seconds; a slower call runs once
N_LOADS = 3
FIRST_CALL = "first predict"

#: For each library, the seconds that each method takes, and the test score.
Results = dict[str, dict[str, float]]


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


def make_model(library: str, data: Data, n_trees: int, n_threads: int) -> BaseEstimator | Ydf:
    if library == "ydf":
        return Ydf(data.is_regression, n_trees, n_threads)
    module = rforest if library == "rforest" else import_module(PEERS[library])
    return forest_for(data, module, n_estimators=n_trees, n_jobs=n_threads)


def time_first_call(model: BaseEstimator, X: np.ndarray) -> float:
    content = pickle.dumps(model)
    return min(timed(pickle.loads(content).predict, X)[0] for _ in range(N_LOADS))


def measure(library: str, data: Data, n_trees: int, n_threads: int) -> dict[str, float]:
    model = make_model(library, data, n_trees, n_threads)
    check = BackendCheck() if library == "intelex" else None
    result = {"fit": best_time(lambda: model.fit(data.X, data.y), FIT_BUDGET)}
    metric = r2_score if data.is_regression else accuracy_score
    result["score"] = float(metric(data.y_test, model.predict(data.X_test)))
    result["predict"] = best_time(lambda: model.predict(data.X_test), PREDICT_BUDGET)
    if not data.is_regression:
        result["predict_proba"] = best_time(
            lambda: model.predict_proba(data.X_test), PREDICT_BUDGET
        )
    if library == "rforest":
        result[FIRST_CALL] = time_first_call(model, data.X_test)
    if check:
        check.confirm()
    return result


def speedup(results: Results, method: str, peers: list[str]) -> float:
    """Return the fastest peer's time over ours. Our first call competes with their best."""
    theirs = "predict" if method == FIRST_CALL else method
    return min(results[peer][theirs] for peer in peers) / results["rforest"][method]


def print_predictions(table: dict[str, Results], peers: list[str]) -> None:
    print_header("predict, ms", "rforest", *peers, "ratio", "rforest's first call", "its ratio")
    for name, row in table.items():
        warm = *(1e3 * result["predict"] for result in row.values()), speedup(row, "predict", peers)
        print_row(name, *warm, 1e3 * row["rforest"][FIRST_CALL], speedup(row, FIRST_CALL, peers))
    print_header("test score", "rforest", *peers)
    for name, row in table.items():
        print_row(name, *(f"{result['score']:.3f}" for result in row.values()))


def print_summary(table: dict[str, Results], peers: list[str]) -> None:
    groups = {peer: [peer] for peer in peers} | ({"the fastest": peers} if len(peers) > 1 else {})
    print_header("times faster at", "than", "geometric mean", "least")
    for method in ("fit", "predict", "predict_proba", FIRST_CALL):
        rows = [row for row in table.values() if method in row["rforest"]]
        for name, group in groups.items():
            if ratios := [speedup(row, method, group) for row in rows]:
                print_row(method, name, geometric_mean(ratios), min(ratios))


def choose_sets(folder: Path | None, names: list[str] | None) -> dict[str, Callable[[], Data]]:
    default = sets_in(folder) if folder else PACKAGED
    known = GENERATED | PACKAGED | UNTUNED | default
    names = list(UNTUNED) if names == ["untuned"] else names
    if not default:
        raise SystemExit(f"There is no Parquet file with a 'target' column in {folder}.")
    if unknown := [name for name in names or () if name not in known]:
        raise SystemExit(f"The sets {unknown} are not among {list(known)}.")
    return {name: known[name] for name in names or default}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--sets",
        nargs="+",
        help=f"files' names; packaged sets, the default without --data ({', '.join(PACKAGED)}); "
        f"generated ones ({', '.join(GENERATED)}); or 'untuned', for more packaged sets",
    )
    installed = [name for name, module in PEERS.items() if find_spec(module.split(".")[0])]
    parser.add_argument("--peers", nargs="+", choices=installed, default=installed)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--json", type=Path, help="also write the results here, for chart.py")
    options = parser.parse_args()
    sets, peers = choose_sets(options.data, options.sets), options.peers

    print(f"{options.trees} trees, {options.threads} thread(s), {options.dtype}, {rforest.BUILD}")
    print("Ratios are against the fastest peer.")
    print_header("fit, s", "rows", "columns", "rforest", *peers, "ratio")
    table: dict[str, Results] = {}
    for name, read in sets.items():
        data = read()
        X, X_test = (np.ascontiguousarray(part, options.dtype) for part in data[:2])
        data = data._replace(X=X, X_test=X_test)
        row = table[name] = {
            library: measure(library, data, options.trees, options.threads)
            for library in ("rforest", *peers)
        }
        fits = (result["fit"] for result in row.values())
        print_row(name, *X.shape, *fits, speedup(row, "fit", peers))
        if options.json:
            options.json.write_text(json.dumps(table))
    print_predictions(table, peers)
    print_summary(table, peers)


if __name__ == "__main__":
    main()
