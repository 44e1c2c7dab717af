"""Drift on real tables: its false alarms, its power beside SciPy's tests, and its time."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats
from command import make_parser
from timing import print_header, print_row, processor_timed

import rforest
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


PARTS = {"false_alarms": false_alarms, "power": power, "times": times}

if __name__ == "__main__":
    parser = make_parser(__doc__, list(PARTS))
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("the tables are in the folder that --data names")
    for part in arguments.only:
        PARTS[part](arguments.data)
