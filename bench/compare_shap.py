"""SHAP values and partial dependence on one core, against shap, XGBoost and woodelf.

Times are in nanoseconds per row and leaf, for trees of full depth, with each tool's set-up. shap
explains the very trees that rforest does, and woodelf the first of them. XGBoost explains a random
forest of its own. shap and XGBoost take one row after another, so beyond a few rows their time is
their set-up plus the rows times the measured time per row.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shap
import sklearn.inspection
import xgboost
from benchmarks import datasets
from benchmarks.cases import forest_for
from benchmarks.datasets import Data
from benchmarks.real_data import read_set
from command import make_parser
from scipy.stats import gmean
from sklearn.base import BaseEstimator
from timing import best_time, print_header, print_row
from woodelf import WoodelfExplainer

from rforest.inspection import partial_dependence, shap_values

BUDGET = 0.1  # seconds
BATCHES = (1, 20, 500, 20_000)
N_ROWS, N_STAND_INS, N_SAMPLED = 500, 100, 20
REAL_SETS = ("california_housing", "higgs_7500", "magic_gamma")
GENERATED = {
    "regression": lambda: datasets.regression(5000),
    "binary": lambda: datasets.binary(15_000),
}

TimeForRows = Callable[[int], float]


class Case(NamedTuple):
    name: str
    data: Data
    ours: BaseEstimator
    theirs: BaseEstimator

    def rows(self, n_rows: int) -> np.ndarray:
        X = self.data.X_test
        return X[np.arange(n_rows) % len(X)].astype(np.float32)

    @property
    def n_leaves(self) -> int:
        return sum(tree.get_n_leaves() for tree in self.ours.estimators_)


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    return best_time(partial(work, *arguments, **options), BUDGET)


def by_rows(explain: Callable[[np.ndarray], object], case: Case, n_rows: int) -> TimeForRows:
    """Time a tool on one row and on `n_rows`, and return its time for any number."""
    one, some = (seconds(explain, case.rows(n)) for n in (1, n_rows))
    return lambda n: one + (some - one) * (n - 1) / (n_rows - 1)


def case_of(name: str, data: Data, n_trees: int) -> Case:
    model = forest_for(data, n_estimators=n_trees).fit(data.X.astype(np.float32), data.y)
    return Case(name, data, model, model.to_sklearn())


def read_cases(folder: Path | None, n_trees: int) -> Iterator[Case]:
    for name in REAL_SETS if folder else GENERATED:
        data = read_set(folder, name) if folder else GENERATED[name]()
        yield case_of(name, data, n_trees)


def shap_times(case: Case, n_rows: int, background: np.ndarray | None = None) -> TimeForRows:
    def explain(rows: np.ndarray) -> object:
        return shap.TreeExplainer(case.theirs, background).shap_values(rows, check_additivity=False)

    return by_rows(explain, case, n_rows)


def xgboost_times(case: Case) -> TimeForRows:
    """Return the time per leaf for any number of rows."""
    settings = {"max_depth": 0, "eta": 1, "lambda": 0, "subsample": 0.632, "nthread": 1}
    settings |= {"num_parallel_tree": len(case.ours), "tree_method": "hist"}
    if not case.data.is_regression:
        settings["colsample_bynode"] = case.data.X.shape[1] ** -0.5
    booster = xgboost.train(settings, xgboost.DMatrix(case.data.X, case.data.y, nthread=1), 1)
    n_leaves = sum(tree.count("leaf=") for tree in booster.get_dump())

    def explain(rows: np.ndarray) -> object:
        return booster.predict(xgboost.DMatrix(rows, nthread=1), pred_contribs=True)

    times = by_rows(explain, case, N_SAMPLED)
    return lambda n: times(n) / n_leaves


def woodelf_time(case: Case, n_rows: int) -> float:
    """Return the time per leaf."""
    first = copy.copy(case.theirs)
    first.estimators_, first.n_estimators = first.estimators_[:1], 1
    rows = pd.DataFrame(case.rows(n_rows)).add_prefix("x")
    found = seconds(lambda: WoodelfExplainer(first).shap_values(rows, verbose=False))
    return found / first.estimators_[0].get_n_leaves()


def compare_batches(cases: list[Case]) -> None:
    peers = ("shap", "XGBoost", "woodelf")
    print_header("Data", "Rows", "rforest", *peers, "shap / rforest", "Fastest peer / rforest")
    gains = []
    for case in cases:
        of_shap, of_xgboost = shap_times(case, N_SAMPLED), xgboost_times(case)
        for n in BATCHES:
            ours = seconds(shap_values, case.ours, case.rows(n)) / case.n_leaves
            theirs = [of_shap(n) / case.n_leaves, of_xgboost(n), woodelf_time(case, n)]
            times = (1e9 * one / n for one in (ours, *theirs))
            print_row(case.name, n, *times, theirs[0] / ours, min(theirs) / ours)
            gains += [theirs[0] / ours] * (n == N_ROWS)
    print(f"\nGeometric mean of shap / rforest on {N_ROWS} rows: {gmean(gains):.3g}")


def compare_variants(cases: list[Case]) -> None:
    print_header("Data", f"{N_ROWS} rows with", "rforest", "shap", "shap / rforest")
    for case in cases:
        background, rows = case.data.X[:N_STAND_INS].astype(np.float32), case.rows(N_ROWS)
        pairs = by_rows(shap.TreeExplainer(case.theirs).shap_interaction_values, case, 2)
        variants = {
            "a background": ({"background": background}, shap_times(case, 100, background)),
            "interactions": ({"interactions": True}, pairs),
        }
        for name, (options, theirs) in variants.items():
            ours = seconds(shap_values, case.ours, rows, **options)
            times = (1e9 * one / N_ROWS / case.n_leaves for one in (ours, theirs(N_ROWS)))
            print_row(case.name, name, *times, theirs(N_ROWS) / ours)


def compare_classes(n_trees: int) -> None:
    print_header("Classes", "rforest", "shap", "shap / rforest")
    for n_classes in 2, 10, 26, 100:
        case = case_of("", datasets.classes(6000, n_classes), n_trees)
        ours = seconds(shap_values, case.ours, case.rows(N_ROWS))
        theirs = shap_times(case, N_SAMPLED)(N_ROWS)
        print_row(
            n_classes, *(1e9 * t / N_ROWS / case.n_leaves for t in (ours, theirs)), theirs / ours
        )


def compare_dependence(cases: list[Case]) -> None:
    print_header("Data", "rforest, s", "scikit-learn's exact method, s", "scikit-learn / rforest")
    for case in cases:
        X = case.data.X.astype(np.float32)
        ours = seconds(partial_dependence, case.ours, X, 0)
        theirs = seconds(sklearn.inspection.partial_dependence, case.theirs, X, [0], method="brute")
        print_row(case.name, ours, theirs, theirs / ours)


def main() -> None:
    parser = make_parser(__doc__, ["batches", "variants", "classes", "dependence"])
    parser.add_argument("--trees", type=int, default=8)
    options = parser.parse_args()
    cases = list(read_cases(options.data, options.trees))
    parts = {
        "batches": lambda: compare_batches(cases),
        "variants": lambda: compare_variants(cases),
        "classes": lambda: compare_classes(options.trees),
        "dependence": lambda: compare_dependence(cases),
    }
    for part in options.only:
        parts[part]()


if __name__ == "__main__":
    main()
