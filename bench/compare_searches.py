"""Time fits with each search switched off, to show whether it still pays."""

from dataclasses import replace
from statistics import geometric_mean
from unittest.mock import patch

from benchmarks.cases import forest_for
from benchmarks.datasets import Data
from command import make_parser
from compare import choose_sets
from timing import best_time, print_header, print_row

import rforest
from rforest._core.grow.builder import Builder
from rforest._forest.grow import growing
from rforest._forest.settings import Search

BUDGET = 1.0  # seconds for each fit
SWITCHES = [search for search in Search if search is not Search.BINS]  # that one is the last resort


def time_fit(data: Data, searches: Search, n_trees: int, criterion: str | None) -> float:
    def restricted(table, targets, settings, check_interrupt):
        return Builder(table, targets, replace(settings, searches=searches), check_interrupt)

    model = forest_for(data, rforest, n_estimators=n_trees, n_jobs=1)
    model.set_params(criterion=criterion or model.criterion)
    with patch.object(growing, "Builder", restricted):
        return best_time(lambda: model.fit(data.X, data.y), BUDGET)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--sets", nargs="+", help="as for compare.py")
    parser.add_argument("--trees", type=int, default=20)
    parser.add_argument("--criterion", help="in place of each set's default")
    options = parser.parse_args()

    print_header("times as long without", *(str(search.name) for search in SWITCHES))
    rows = []
    for name, read in choose_sets(options.data, options.sets).items():
        data = read()
        with_all, *without = (
            time_fit(data, ~search, options.trees, options.criterion)
            for search in (Search(0), *SWITCHES)
        )
        rows.append([seconds / with_all for seconds in without])
        print_row(name, *rows[-1])
    print_row("geometric mean", *map(geometric_mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
