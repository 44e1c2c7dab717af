"""What raw tables cost, against the same tables as arrays of numbers."""

from functools import partial

from benchmarks.cases import forest_for
from benchmarks.datasets import Data, split
from benchmarks.real_data import as_numbers, raw_tables
from benchmarks.tables import CONTAINERS, orders
from command import make_parser
from timing import best_time, print_header, print_row

import rforest

SIZES = (1, 100, 10_000, 200_000)


def compare_fit_and_one_row(tables: dict[str, Data], n_trees: int) -> None:
    print_header("table", "fit on numbers, s", "fit on the frame, s", "ratio")
    one_row = {}
    for name, data in tables.items():
        frame, numbers, y = data.X, as_numbers(data.X), data.y
        plain, raw = (forest_for(data, n_estimators=n_trees) for _ in range(2))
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
        print_row(n_rows, *(best_time(call, 0.2) * 1e3 for call in calls))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--trees", type=int, default=100)
    arguments = parser.parse_args()
    tables = {"orders": split(*orders(12_500))}
    tables.update(raw_tables(arguments.data) if arguments.data else ())
    compare_fit_and_one_row(tables, arguments.trees)
    compare_containers()


if __name__ == "__main__":
    main()
