"""The survival forest against scikit-survival's and comprisk's, at their defaults, on one thread.

Times and sizes are given for 100 trees. scikit-survival needs gigabytes for so many, so it grows
--peer-trees, and rforest is also scored with that number. comprisk is left out if not installed.
"""

import importlib.util
import pickle
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sksurv.ensemble
from benchmarks.real_data import as_numbers, read_frame
from benchmarks.survival import OUTCOME, censored
from command import make_parser
from sklearn.model_selection import train_test_split
from sksurv.metrics import concordance_index_censored, integrated_brier_score
from timing import print_header, print_row, timed

import rforest

REAL_SETS = ("flchain", "colon")
N_TREES = 100
SCALING_ROWS, SCALING_TREES = (10_000, 100_000, 1_000_000), 4


class Ours:
    name = "rforest"

    def __init__(self, n_trees: int) -> None:
        self.model = rforest.RandomSurvivalForest(n_trees, random_state=0)

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.model.fit(X, y)

    def risks(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict(X)

    def survival(self, X: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.model.predict_survival_function(X, times=times)


class ScikitSurvival(Ours):
    name = "scikit-survival"

    def __init__(self, n_trees: int) -> None:
        self.model = sksurv.ensemble.RandomSurvivalForest(n_trees, random_state=0)

    def survival(self, X: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.array([curve(times) for curve in self.model.predict_survival_function(X)])


class Comprisk(Ours):
    name = "comprisk"

    def __init__(self, n_trees: int) -> None:
        from comprisk import CompetingRiskForest

        self.model = CompetingRiskForest(1, random_state=0, n_jobs=1, device="cpu")
        self.fit(*censored(100))  # compiles its kernels
        self.model.set_params(n_estimators=n_trees)

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.model.fit(X, y["time"], y["event"].astype(int))

    def survival(self, X: np.ndarray, times: np.ndarray) -> np.ndarray:
        return 1 - self.model.predict_cif(X, times)[:, 0]


def data_sets(folder: Path | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield sets that all the packages take: categories are numbered, and gaps filled."""
    for name in REAL_SETS if folder else ():
        table = read_frame(folder / "survival", name)
        y = np.empty(len(table), OUTCOME)
        y["event"], y["time"] = table.pop("target_event"), table.pop("target_time")
        yield name, as_numbers(table), y
    yield "synthetic", *censored(6000)


def compare(name: str, X: np.ndarray, y: np.ndarray, peer_trees: int) -> None:
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    times = np.linspace(*np.quantile(y_test["time"], [0.05, 0.9]), 50)
    runs = [(Ours, N_TREES), (Ours, peer_trees), (ScikitSurvival, peer_trees)]
    if importlib.util.find_spec("comprisk"):
        runs.append((Comprisk, N_TREES))
    ours = None
    for kind, n_trees in dict.fromkeys(runs):
        forest = kind(n_trees)
        costs = np.array([timed(forest.fit, X, y)[0], len(pickle.dumps(forest.model)) / 1e6])
        costs *= N_TREES / n_trees
        ours = costs if ours is None else ours
        index = concordance_index_censored(y_test["event"], y_test["time"], forest.risks(X_test))[0]
        brier = integrated_brier_score(
            np.r_[y, y_test], y_test, forest.survival(X_test, times), times
        )
        print_row(name, len(X), kind.name, n_trees, *costs, *(costs / ours), index, brier)


def show_scaling() -> None:
    print_header(
        *("Rows, all times distinct", "Fit, ns per row and tree", "Model, bytes per row and tree"),
        "Allocated at the peak, bytes per row",
    )
    for n_rows in SCALING_ROWS:
        X, y = censored(n_rows)
        model = rforest.RandomSurvivalForest(SCALING_TREES, random_state=0)
        tracemalloc.start()
        seconds, peak = timed(model.fit, X, y)[0], tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        per_row = np.array([1e9 * seconds, len(pickle.dumps(model))]) / (n_rows * SCALING_TREES)
        print_row(n_rows, *per_row, peak / n_rows)


def main() -> None:
    parser = make_parser(__doc__, ["peers", "scaling"])
    parser.add_argument("--peer-trees", type=int, default=10)
    options = parser.parse_args()
    if "peers" in options.only:
        print_header(
            *("Data", "Rows", "Package", "Trees", "Fit, s", "Size, MB"),
            *("Fit, times rforest's", "Size, times rforest's", "Concordance", "Brier score"),
        )
        for data_set in data_sets(options.data):
            compare(*data_set, options.peer_trees)
    if "scaling" in options.only:
        show_scaling()


if __name__ == "__main__":
    main()
