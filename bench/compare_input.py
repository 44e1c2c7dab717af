"""What raw tables cost, against the same tables as arrays of numbers."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.tables import CONTAINERS, orders
from timing import best_time, print_header, print_row

import rforest

SIZES = (1, 100, 10_000, 200_000)


def as_numbers(frame: pd.DataFrame) -> np.ndarray:
    """Replace each column that is not numeric by the ranks of its values."""
    columns = [
        column if column.dtype.kind in "biuf" else column.factorize(sort=True)[0]
        for _, column in frame.items()
    ]
    return np.column_stack(columns).astype(float)


def read_tables(folder: Path | None) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    tables = {"orders": orders(10_000)}
    for path in sorted(folder.glob("*.parquet")) if folder else []:
        frame = pd.read_parquet(path)
        y = frame.pop("target").to_numpy()
        tables[path.stem] = frame, y
    return tables


def forest_for(y: np.ndarray, n_trees: int) -> rforest.RandomForestRegressor:
    is_numeric = y.dtype.kind in "iuf"
    kind = rforest.RandomForestRegressor if is_numeric else rforest.RandomForestClassifier
    return kind(n_trees, random_state=0)


def compare_fit_and_one_row(tables: dict, n_trees: int) -> None:
    print_header("table", "fit on numbers, s", "fit on the frame, s", "ratio")
    one_row = {}
    for name, (frame, y) in tables.items():
        numbers, plain, raw = as_numbers(frame), forest_for(y, n_trees), forest_for(y, n_trees)
        fits = [best_time(partial(m.fit, X, y), 0.5) for m, X in ((plain, numbers), (raw, frame))]
        print_row(name, *fits, fits[1] / fits[0])
        calls = [partial(plain.predict, numbers[:1])]
        calls += [partial(raw.predict, convert(frame[:1])) for convert in CONTAINERS.values()]
        one_row[name] = [best_time(call, 0.1) for call in calls]
    print_header("one row", "array, us", *(f"{name}, times that" for name in CONTAINERS))
    for name, (array, *others) in one_row.items():
        print_row(name, array * 1e6, *(seconds / array for seconds in others))


def compare_containers() -> None:
    """Predict with one stump, which leaves little but the reading."""
    frame, y = orders(max(SIZES))
    stump = rforest.DecisionTreeRegressor(max_depth=1).fit(frame, y)
    print_header("rows read", *(f"{name}, ms" for name in CONTAINERS))
    for n_rows in SIZES:
        calls = (partial(stump.predict, convert(frame[:n_rows])) for convert in CONTAINERS.values())
        print_row(f"{n_rows:,}", *(best_time(call, 0.2) * 1e3 for call in calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of Parquet files with a `target` column"
    )
    parser.add_argument("--trees", type=int, default=100)
    arguments = parser.parse_args()
    compare_fit_and_one_row(read_tables(arguments.data), arguments.trees)
    compare_containers()


if __name__ == "__main__":
    main()
