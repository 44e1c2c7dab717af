"""Drift on real tables: false alarms, power, time, and what the summary costs a fit."""

import os
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.stats
from command import make_parser
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from timing import print_header, print_row, processor_timed

import rforest
from rforest._estimators.access import features_of, forest_of
from rforest._forest.grow import table
from rforest._model.summary import TableSummary
from rforest.inspection import drift

TABLES = [
    "adult",
    "bank_marketing",
    "california_housing",
    "diamonds",
    "higgs_7500",
    "tables/hotel_rates",
    "tables/lecture_ratings",
    "tables/loans",
]
TRAINING_ROWS, BATCH_ROWS = (30, 300, 3000), (1, 10, 100, 1000, 4000)
N_SPLITS = 25

Change = Callable[[pd.Series, np.random.Generator], pd.Series]
#: Each says whether it is for numbers.
CHANGES: dict[str, tuple[bool, Change]] = {
    "Numbers rise by 0.25 SD": (True, lambda x, _: x + x.std() / 4),
    "Numbers rise by 1 SD": (True, lambda x, _: x + x.std()),
    "Their spread doubles": (True, lambda x, _: 2 * x - x.median()),
    "10% go missing": (True, lambda x, rng: x.mask(rng.random(len(x)) < 0.1)),
    "10% get a new level": (False, lambda x, rng: x.mask(rng.random(len(x)) < 0.1, "new")),
    "Half get the commonest level": (
        False,
        lambda x, rng: x.mask(rng.random(len(x)) < 0.5, x.mode()[0]),
    ),
}


def read(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(folder / f"{name}.parquet").drop(columns="target")


def fitted(X: pd.DataFrame) -> rforest.RandomForestRegressor:
    """The summary does not depend on the trees."""
    return rforest.RandomForestRegressor(1, max_depth=1).fit(X, np.arange(len(X)))


def splits(
    folder: Path, n_training: int, n_splits: int
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    for name in TABLES:
        X = read(folder, name)
        for seed in range(n_splits):
            rows = np.random.default_rng(seed).permutation(len(X))
            yield X.iloc[rows[:n_training]], X.iloc[rows[n_training:][: BATCH_ROWS[-1]]]


def false_alarms(folder: Path) -> None:
    print_header(
        f"Alarms in {len(TABLES) * N_SPLITS} batches; training rows", *map(str, BATCH_ROWS)
    )
    for n_training in TRAINING_ROWS:
        alarms = np.zeros(len(BATCH_ROWS), int)
        for old, new in splits(folder, n_training, N_SPLITS):
            model = fitted(old)
            alarms += [bool(drift(model, new[:n], min_shift=0).drifted) for n in BATCH_ROWS]
        print_row(n_training, *alarms.tolist())


def by_scipy(old: pd.Series, new: pd.Series, n_columns: int) -> bool:
    """Test the whole columns, at the same rate of false alarms per batch."""
    if old.dtype.kind in "if":
        test = scipy.stats.ks_2samp(old.dropna(), new.dropna(), method="asymp")
    else:
        counts = pd.concat([old.value_counts(), new.value_counts()], axis=1).fillna(0)
        test = scipy.stats.chi2_contingency(counts[counts.any(axis=1)])
    return bool(test.pvalue < 1e-3 / n_columns)


def power(folder: Path) -> None:
    rng, sizes = np.random.default_rng(0), (100, 1000)
    found: dict[str, list[list[bool]]] = {name: [] for name in CHANGES}
    for old, new in splits(folder, TRAINING_ROWS[-1], 5):
        model = fitted(old)
        numbers = [
            name for name in old if old[name].dtype.kind in "if" and old[name].nunique() > 20
        ]
        levels = [name for name in old if old[name].dtype.kind == "O" and old[name].nunique() > 1]
        for name, (is_numeric, change) in CHANGES.items():
            if columns := numbers if is_numeric else levels:
                column = columns[rng.integers(len(columns))]
                values = change(new[column].astype(float if is_numeric else object), rng)
                moved = new.assign(**{column: values})
                ours = [column in drift(model, moved[:n]).drifted for n in sizes]
                theirs = [by_scipy(old[column], values[:n], old.shape[1]) for n in sizes]
                found[name].append(ours + theirs)
    print_header(
        "Found, %", "Cases", *(f"{who}, {n} rows" for who in ("rforest", "SciPy") for n in sizes)
    )
    for name, cases in found.items():
        print_row(name, len(cases), *(round(100 * share) for share in np.mean(cases, axis=0)))


def times(folder: Path) -> None:
    sizes = 1, 1000, 1_000_000
    print_header("ms", *(f"{n:,} rows" for n in sizes), "Summary, bytes")
    for name in "adult", "higgs_7500":
        X = read(folder, name)
        model, batches = fitted(X), [X.sample(n, replace=True, random_state=0) for n in sizes]
        runs = [partial(processor_timed, drift, model, batch) for batch in batches]
        size = len(pickle.dumps(model.__getstate__()["forest"]["summary"]))
        print_row(name, *(1e3 * min(run()[0] for _ in range(3)) for run in runs), size)


def evidently(folder: Path) -> None:
    """Its default report on fresh rows, given 3,000 training rows."""
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.presets import DataDriftPreset

    print_header("Table", "New rows", "Evidently, ms", "Columns listed", "rforest, ms", "Listed")
    for name in "adult", "higgs_7500":
        X = read(folder, name).sample(frac=1, random_state=0, ignore_index=True)
        old, model = X[:3000], fitted(X[:3000])
        for new in X[3000:3100], X[3000:7000]:
            seconds, report = processor_timed(Report([DataDriftPreset()]).run, new, old)
            ours, result = processor_timed(drift, model, new)
            theirs = int(report.dict()["metrics"][0]["value"]["count"])
            print_row(name, len(new), 1e3 * seconds, theirs, 1e3 * ours, len(result.drifted))


def cost(folder: Path) -> None:
    """Time the steps that make the summary: the difference of two whole fits would be noise."""
    cases = {"iris": load_iris(return_X_y=True), "digits": load_digits(return_X_y=True)}
    for name in "tables/titanic", "adult", "gene_lung", "sms_spam_text":
        frame = pd.read_parquet(folder / f"{name}.parquet")
        X = frame.drop(columns="target")
        cases[name] = (
            TfidfVectorizer().fit_transform(X.squeeze()) if X.shape[1] == 1 else X,
            frame.target,
        )
    print_header("Table", "Shape", "Fit, ms", "Summary, ms", "%")
    for name, (X, y) in cases.items():
        model = rforest.RandomForestClassifier(n_jobs=1)
        fit = min(processor_timed(model.fit, X, y)[0] for _ in range(5))
        extra = summary_seconds(model, X)
        print_row(name, "{:,} x {:,}".format(*X.shape), 1e3 * fit, 1e3 * extra, 100 * extra / fit)


def summary_seconds(model: rforest.RandomForestClassifier, X: object) -> float:
    schema, features = forest_of(model).schema, features_of(model, X)
    rank = partial(table.rank_table, features, schema.n_categories, 1)
    no_room = (
        table.Quantiles(*np.zeros((3, 0, 3), np.int32)),
        np.full(schema.n_features, -1, np.int32),
    )

    def seconds(room: Callable[..., object], work: Callable[[], object]) -> float:
        with patch.object(table, "_room_for_quantiles", room):
            return processor_timed(work)[0]

    with_summary = (
        table._room_for_quantiles,
        lambda: TableSummary.of(schema, features, rank().quantiles),
    )
    without = (lambda *_, **__: no_room), rank
    best = np.min([(seconds(*with_summary), seconds(*without)) for _ in range(100)], axis=0)
    return float(best[0] - best[1])


PARTS = {part.__name__: part for part in (false_alarms, power, times, evidently, cost)}

if __name__ == "__main__":
    parser = make_parser(__doc__, list(PARTS))
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("the tables are in the folder that --data names")
    for part in arguments.only:
        PARTS[part](arguments.data)
