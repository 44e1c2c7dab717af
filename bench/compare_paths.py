"""How many times faster than scikit-learn each path is, on a small and a large input."""

import argparse
import warnings

from benchmarks.cases import CASES, Case
from timing import best_time, print_header, print_row

SIZES = {2500: 20, 25_000: 5}  # rows, and trees


def ratios(case: Case, n_rows: int, n_trees: int, methods: list[str]) -> list[str]:
    data, times = case.data(n_rows), []
    for ours in (False, True):
        model = case.model(data, n_trees, ours)
        times.append([best_time(lambda model=model: case.fit(model, data), 0.3)])
        for method in (getattr(model, name) for name in methods):
            times[-1].append(best_time(lambda method=method: method(data.X_test), 0.05))
    return [f"{theirs / ours:.1f}" for theirs, ours in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    warnings.simplefilter("ignore")
    methods = ["predict", "apply", "decision_path"]
    print(
        f"Each cell: {' / '.join(f'{rows:,} rows, {trees} trees' for rows, trees in SIZES.items())}"
    )
    print_header("path", "fit", *methods)
    for name in parser.parse_args().cases:
        try:
            by_size = [ratios(CASES[name], *size, methods) for size in SIZES.items()]
        except (TypeError, ValueError):  # this scikit-learn lacks the path
            continue
        print_row(name, *map(" / ".join, zip(*by_size, strict=True)))


if __name__ == "__main__":
    main()
