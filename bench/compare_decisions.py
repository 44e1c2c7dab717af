"""Decision thresholds, the two tails of intervals, and calibration on the latest period."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.real_data import r_table, raw_set, read_frame
from command import make_parser
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import get_scorer, log_loss, make_scorer
from sklearn.model_selection import TimeSeriesSplit, TunedThresholdClassifierCV, train_test_split
from timing import print_header, print_row, processor_timed

import rforest

COSTS = [[0, 1], [5, 0]]
N_TEST_ROWS = 8000
CLASSIFIERS = {"random": rforest.RandomForestClassifier, "boosted": rforest.BoostedForestClassifier}
#: The table, its training rows, and the number of seeds.
TWO_CLASSES = [("adult", 500, 5), ("bank_marketing", 5000, 2), ("adult", 30_000, 1)]


def mean_cost(y: np.ndarray, predicted: np.ndarray) -> float:
    return np.array(COSTS)[y, predicted].mean()


def threshold_results(frame: pd.DataFrame, n_rows: int, kind: type, seed: int) -> list[float]:
    """Return the F1, cost and time without a threshold, with ours and with the tuner's."""
    X, y = frame.drop(columns="target"), frame["target"].factorize(sort=True)[0]
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=n_rows, test_size=N_TEST_ROWS, random_state=seed
    )
    scores, seconds = [], []
    cost = make_scorer(mean_cost, greater_is_better=False)
    for rule, scorer in ("f1", get_scorer("f1")), (COSTS, cost):
        plain = kind(random_state=seed)
        ours = clone(plain).set_params(decision_threshold=rule)
        models = plain, ours, TunedThresholdClassifierCV(plain, scoring=scorer)
        seconds.append([processor_timed(model.fit, X, y)[0] for model in models])
        scores += [abs(scorer(model, X_test, y_test)) for model in models]
    return [*scores, *seconds[0]]


def compare_thresholds(folder: Path) -> None:
    print_header(
        *("data", "rows", "forest", "F1 without", "with", "tuner's", "cost without", "with"),
        *("tuner's", "tuner's time / ours, for F1"),
    )
    for kind in CLASSIFIERS.values():  # a first fit is slower
        kind().fit(np.eye(2), [0, 1])
    for name, n_rows, n_seeds in TWO_CLASSES:
        frame = read_frame(folder, name)
        for label, kind in CLASSIFIERS.items():
            found = [threshold_results(frame, n_rows, kind, seed) for seed in range(n_seeds)]
            *scores, _, ours, theirs = np.mean(found, axis=0)
            print_row(name, n_rows, label, *scores, theirs / ours)


def skewed_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    spending = r_table("Ecdat", "MedExp", "med")
    yield "medical costs", spending
    yield "medical costs above 0", spending[spending["target"] > 0]
    yield "wages", r_table("AER", "CPS1988", "wage")
    yield "house prices", r_table("modeldata", "ames", "Sale_Price")


def tails(ends: np.ndarray, y: np.ndarray) -> list[float]:
    return [100 * np.mean(y < ends[:, 0]), 100 * np.mean(y > ends[:, 1])]


def compare_tails(_: Path) -> None:
    print_header("90% intervals", "below, %", "above, %", "negative lower ends, %")
    for name, frame in skewed_tables():
        X, X_test, y, y_test = raw_set(frame)
        model = rforest.RandomForestQuantileRegressor(min_samples_leaf=10, random_state=0)
        ends = model.fit(X, y).predict_interval(X_test)
        print_row(name, *tails(ends, y_test), 100 * np.mean(ends[:, 0] < 0))


def tables_in_time(folder: Path) -> Iterator[tuple[str, pd.DataFrame, int]]:
    """Yield tables in the order of time, each with the rows of a period."""
    yield "train riders, by year", r_table("modeldata", "Chicago", "ridership"), 365
    yield "births, by year", r_table("mosaicData", "Births", "births")[["date", "target"]], 365
    sales = r_table("ggplot2", "txhousing", "median").sort_values("date", kind="stable")
    yield "Texas house prices, by year", sales.drop(columns="volume"), 46 * 12
    yield "electricity, by four weeks", r_table("fpp2", "elecdemand", "Demand"), 48 * 28
    yield "hotel rates, by 1,000 bookings", read_frame(folder, "tables/hotel_rates"), 1000


def backtest(frame: pd.DataFrame, period: int, n_periods: int) -> Iterator[list[tuple]]:
    """Yield X and y of the whole past, of its older part, of its last period, and of the next."""
    X, y = frame.drop(columns="target"), frame["target"].to_numpy()
    for past, following in TimeSeriesSplit(n_periods, test_size=period).split(X):
        parts = past, past[:-period], past[-period:], following
        yield [(X.iloc[rows], y[rows]) for rows in parts]


def three_models(model: BaseEstimator, past: tuple, older: tuple, latest: tuple) -> list:
    """Return the model as fitted, calibrated on the latest period, and calibrated by a backtest."""
    fitted, splits = clone(model).fit(*past), TimeSeriesSplit(3, test_size=len(latest[1]))
    on_latest = clone(model).fit(*older).calibrate(*latest)
    return [fitted, on_latest, deepcopy(fitted).calibrate(*past, cv=splits)]


def interval_score(ends: np.ndarray, y: np.ndarray) -> float:
    """Winkler's, for 90% intervals: the width, and 20 times the distance of a miss."""
    return np.mean(ends[:, 1] - ends[:, 0] + 20 * np.abs(y - y.clip(*ends.T)))


def compare_forecasts(folder: Path) -> None:
    print_header(
        *("90% intervals", "error / out-of-bag error", "out of bag", "latest period", "backtest"),
        *("interval score, latest period", "backtest"),
    )
    model = rforest.RandomForestQuantileRegressor(
        min_samples_leaf=5, max_features=0.33, oob_score="neg_mean_absolute_error", random_state=0
    )
    for name, frame, period in tables_in_time(folder):
        ratios, coverages, scores = [], [], []
        for *known, (X, y) in backtest(frame, period, 8):
            models = three_models(model, *known)
            ratios.append(np.abs(models[0].predict(X) - y).mean() / -models[0].oob_score_)
            intervals = [one.predict_interval(X) for one in models]
            coverages.append([100 - sum(tails(ends, y)) for ends in intervals])
            scores.append([interval_score(ends, y) for ends in intervals])
        shown = [f"{own.mean():.0f}% ({own.min():.0f}%)" for own in np.transpose(coverages)]
        plain, *others = np.mean(scores, axis=0)
        print_row(name, np.mean(ratios), *shown, *(score / plain for score in others))


def compare_later_probabilities(folder: Path) -> None:
    print_header("log loss of the next 2,000 calls", "as fitted", "latest period", "backtest")
    calls = read_frame(folder, "bank_marketing")
    for name, model in {
        "random": rforest.RandomForestClassifier(calibration="sigmoid", random_state=0),
        "boosted": rforest.BoostedForestClassifier(random_state=0),
    }.items():
        losses = [
            [log_loss(y, one.predict_proba(X)) for one in three_models(model, *known)]
            for *known, (X, y) in backtest(calls, 2000, 8)
        ]
        print_row(name, *np.mean(losses, axis=0))


def main() -> None:
    tables = {
        "thresholds": compare_thresholds,
        "tails": compare_tails,
        "forecasts": compare_forecasts,
        "probabilities": compare_later_probabilities,
    }
    parser = make_parser(__doc__, list(tables))
    arguments = parser.parse_args()
    if arguments.data is None and arguments.only != ["tails"]:
        parser.error("all parts but tails need --data")
    for name in arguments.only:
        tables[name](arguments.data)


if __name__ == "__main__":
    main()
