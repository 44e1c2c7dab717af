"""Tuning, intervals and calibration out of bag, against the tools that use folds or a wrapper."""

from pathlib import Path

import numpy as np
import sklearn.ensemble
from benchmarks import datasets
from benchmarks.cases import forest_for
from benchmarks.datasets import Data
from benchmarks.real_data import read_set
from command import make_parser
from crepes import WrapRegressor
from crepes.extras import DifficultyEstimator
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from timing import print_header, print_row, timed

import rforest
from rforest.model_selection import OutOfBagSearch

N_ROWS, N_TEST_ROWS = 3000, 4000
#: No two of these candidates can share a tree, so this is the search's hardest kind of grid.
GRID = {
    "max_features": [0.2, 0.4, 0.7, 1.0],
    "min_samples_leaf": [1, 3, 8, 20],
    "max_samples": [0.4, 0.7, None],
}
REAL_SETS = (
    *("california_housing", "diamonds", "magic_gamma", "adult", "higgs_7500"),
    *("tables/hotel_rates", "tables/loans"),
)


def load_sets(folder: Path | None) -> dict[str, Data]:
    if folder is None:
        sets = {"regression": datasets.regression(20_000), "binary": datasets.binary(20_000)}
        sets["26_classes"] = datasets.classes(20_000)
    else:
        sets = {Path(name).name: read_set(folder, name) for name in REAL_SETS}
    return {
        name: Data(X[:N_ROWS], X_test[:N_TEST_ROWS], y[:N_ROWS], y_test[:N_TEST_ROWS])
        for name, (X, X_test, y, y_test) in sets.items()
    }


def compare_search(sets: dict[str, Data], whole_grid: bool) -> None:
    """Time GridSearchCV with a few trees and scale that up, unless `whole_grid` is asked for."""
    n_trees = 100 if whole_grid else 4
    print_header(
        *("48 candidates", "OutOfBagSearch, s", "GridSearchCV, s" + ", scaled" * (not whole_grid)),
        *("ratio", "test score", "GridSearchCV's"),
    )
    for name, data in list(sets.items())[: None if whole_grid else 2]:
        ours, search = timed(OutOfBagSearch(forest_for(data), GRID).fit, data.X, data.y)
        peer = GridSearchCV(forest_for(data, sklearn.ensemble, n_estimators=n_trees), GRID)
        theirs, _ = timed(peer.fit, data.X, data.y)
        if not whole_grid:  # only the time that further trees add grows with their number
            peer.set_params(estimator__n_estimators=1)
            one, _ = timed(peer.fit, data.X, data.y)
            theirs = one + (theirs - one) * 99 / (n_trees - 1)
        their_score = peer.score(data.X_test, data.y_test) if whole_grid else "not run"
        our_score = search.score(data.X_test, data.y_test)
        print_row(name, ours, theirs, round(theirs / ours), our_score, their_score)


def compare_default_grid(sets: dict[str, Data]) -> None:
    print_header("default grid", "untuned score", "tuned score", "gain", "time, in untuned fits")
    for name, (X, X_test, y, y_test) in sets.items():
        model = forest_for(sets[name])
        fit, _ = timed(model.fit, X, y)
        tuning, search = timed(OutOfBagSearch(model).fit, X, y)
        before, after = model.score(X_test, y_test), search.score(X_test, y_test)
        print_row(name, before, after, f"{after - before:+.3f}", tuning / fit)


def our_intervals(data: Data, leaf: int) -> np.ndarray:
    model = rforest.RandomForestQuantileRegressor(min_samples_leaf=leaf, random_state=0)
    return model.fit(data.X, data.y).predict_interval(data.X_test, 0.9)


def raw_quantiles(data: Data, leaf: int) -> np.ndarray:
    model = rforest.RandomForestQuantileRegressor(min_samples_leaf=leaf, random_state=0)
    return model.fit(data.X, data.y).predict(data.X_test, [0.05, 0.95])


def crepes_intervals(data: Data, leaf: int) -> np.ndarray:
    """Calibrate scikit-learn's forest out of bag, with widths that follow its trees' variance."""
    wrapper = WrapRegressor(
        forest_for(data, sklearn.ensemble, min_samples_leaf=leaf, oob_score=True)
    )
    wrapper.fit(data.X, data.y)
    difficulty = DifficultyEstimator().fit(data.X, learner=wrapper.learner, scaler=True, oob=True)
    wrapper.calibrate(data.X, data.y, de=difficulty, oob=True)
    return wrapper.predict_int(data.X_test, confidence=0.9)


def compare_intervals(sets: dict[str, Data]) -> None:
    print_header("90% intervals", "leaf", "method", "coverage", "mean width", "fit and predict, s")
    methods = {"predict_interval": our_intervals, "quantiles": raw_quantiles}
    methods["crepes"] = crepes_intervals
    for name, data in sets.items():
        for leaf in (1, 10) if data.is_regression else ():
            for method, run in methods.items():
                seconds, ends = timed(run, data, leaf)
                coverage = ((ends[:, 0] <= data.y_test) & (data.y_test <= ends[:, 1])).mean()
                print_row(name, leaf, method, coverage, np.diff(ends).mean(), seconds)


def compare_calibration(sets: dict[str, Data]) -> None:
    print_header(
        *("calibration", "method", "log loss without", "with", "CalibratedClassifierCV's"),
        *("time, in fits", "CalibratedClassifierCV's"),
    )
    for name, data in sets.items():
        for method in () if data.is_regression else ("sigmoid", "isotonic"):
            plain = forest_for(data)
            wrapper = CalibratedClassifierCV(clone(plain), method=method)
            models = plain, forest_for(data, calibration=method), wrapper
            times = [timed(model.fit, data.X, data.y)[0] for model in models]
            losses = [log_loss(data.y_test, m.predict_proba(data.X_test)) for m in models]
            print_row(name, method, *losses, times[1] / times[0], times[2] / times[0])


def main() -> None:
    parser = make_parser(__doc__, ["search", "default", "intervals", "calibration"])
    parser.add_argument("--whole-grid", action="store_true", help="run GridSearchCV in full")
    arguments = parser.parse_args()
    sets = load_sets(arguments.data)
    tables = {
        "search": lambda sets: compare_search(sets, arguments.whole_grid),
        "default": compare_default_grid,
        "intervals": compare_intervals,
        "calibration": compare_calibration,
    }
    for name in arguments.only:
        tables[name](sets)


if __name__ == "__main__":
    main()
