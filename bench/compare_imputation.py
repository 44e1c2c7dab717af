"""ForestImputer beside a missForest loop and miceforest, on real tables with cells removed."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.real_data import read_frame
from command import make_parser
from scipy import stats
from timing import print_header, print_row, processor_timed

import rforest
from rforest.impute import ForestImputer

N_ROWS, SHARE_REMOVED = 8000, 0.15
MOST_KURTOSIS = 50
#: The defaults were chosen on the first three.
TABLES = (
    *("adult", "diamonds", "california_housing"),
    *("bank_marketing", "magic_gamma", "tables/hotel_rates"),
)


def read_table(folder: Path, name: str, n_rows: int = N_ROWS) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return some rows whole and with gaps, in the types that miceforest takes."""
    table = read_frame(folder, name).drop(columns="target")
    table = table.sample(n_rows, random_state=0, ignore_index=True)
    table = table.select_dtypes(exclude="datetime").rename(columns=lambda c: c.replace("-", "_"))
    numbers = table.select_dtypes("number").columns
    whole = table.astype({c: float if c in numbers else "category" for c in table})
    return whole, whole.mask(np.random.default_rng(0).random(whole.shape) < SHARE_REMOVED)


def errors(whole: pd.DataFrame, gappy: pd.DataFrame, filled: pd.DataFrame) -> pd.Series:
    """Return each column's normalised RMSE, or its share of wrong levels, in the removed cells."""

    def error(name: str) -> float:
        is_removed = gappy[name].isna() & whole[name].notna()
        truth, fills = whole[name][is_removed].to_numpy(), filled[name][is_removed].to_numpy()
        if whole[name].dtype == "category":
            return np.mean(truth != fills)
        return np.sqrt(np.mean((truth - fills) ** 2)) / whole[name].std()

    return pd.Series({name: error(name) for name in whole})


def by_type(whole: pd.DataFrame, by_column: pd.Series) -> list[float]:
    """Return the means over the columns of numbers, and over those of categories."""
    is_category = (whole.dtypes == "category").to_numpy()
    return [by_column[~is_category].mean(), by_column[is_category].mean()]


def mean_or_mode(gappy: pd.DataFrame) -> pd.DataFrame:
    usual = {c: v.mode()[0] if v.dtype == "category" else v.mean() for c, v in gappy.items()}
    return gappy.fillna(usual)


def missforest_loop(gappy: pd.DataFrame) -> pd.DataFrame:
    """Four rounds of Stekhoven and Bühlmann's method, around rforest's default forests."""
    filled = mean_or_mode(gappy)
    for name in 4 * gappy.isna().sum().sort_values().index.tolist():
        is_gap, others = gappy[name].isna(), filled.drop(columns=name)
        is_category = gappy[name].dtype == "category"
        kind = rforest.RandomForestClassifier if is_category else rforest.RandomForestRegressor
        forest = kind(random_state=0).fit(others[~is_gap], gappy[name][~is_gap])
        filled.loc[is_gap, name] = forest.predict(others[is_gap])
    # A column of whole numbers is of little use with fractions in it.
    numbers = gappy.select_dtypes("number")
    return filled.round({name: 0 for name, own in numbers.items() if not (own % 1).any()})


def mice(gappy: pd.DataFrame) -> pd.DataFrame:
    """Five rounds. Without matching of means, it gives its best guesses too."""
    import miceforest

    kernel = miceforest.ImputationKernel(gappy, mean_match_candidates=0, random_state=0)
    kernel.mice(5, num_threads=1)
    return kernel.complete_data()


def megabytes(imputer: ForestImputer) -> float:
    rforest.save(imputer, file := io.BytesIO())
    return file.tell() / 1e6


def compare_with(peer: str, folder: Path, names: list[str], n_trees: int) -> None:
    fill = {"loop": missforest_loop, "miceforest": mice}[peer]
    print_header(
        *("table", "s", f"{peer}'s", "ratio", "NRMSE", f"{peer}'s", "wrong levels", f"{peer}'s"),
        "MB",
    )
    for name in names:
        whole, gappy = read_table(folder, name)
        imputer = ForestImputer(n_trees, random_state=0)
        ours, filled = processor_timed(imputer.fit_transform, gappy)
        theirs, their_filled = processor_timed(fill, gappy)
        found = (by_type(whole, errors(whole, gappy, one)) for one in (filled, their_filled))
        numbers, levels = zip(*found, strict=True)
        print_row(name, ours, theirs, theirs / ours, *numbers, *levels, megabytes(imputer))


def check_reports(folder: Path, names: list[str]) -> None:
    """Fit on some rows, and fill as many others. Columns with far outliers would be a lottery."""
    print_header(
        *("table", "NRMSE out of bag", "in new rows", "wrong levels out of bag", "in new rows"),
        *("spread of best guesses", "of draws", "correlations of draws"),
    )
    for name in names:
        whole, gappy = read_table(folder, name, 15_000)
        imputer = ForestImputer(sample_posterior=True, random_state=0).fit(gappy[:5000])
        whole, gappy = whole[5000:], gappy[5000:]
        drawn = imputer.transform(gappy)
        guessed = imputer.set_params(sample_posterior=False).transform(gappy)
        numbers = whole.select_dtypes("number")
        is_wild = (numbers.kurt() > MOST_KURTOSIS).reindex(whole.columns, fill_value=False)
        reported = pd.Series(imputer.oob_errors_, whole.columns).mask(is_wild)
        true = errors(whole, gappy, guessed).mask(is_wild)
        pairs = zip(by_type(whole, reported), by_type(whole, true), strict=True)
        is_gap = gappy[numbers.columns].isna()
        spreads = [
            (one[numbers.columns][is_gap].std() / numbers[is_gap].std()).mask(is_wild).mean()
            for one in (guessed, drawn)
        ]
        upper = np.triu_indices(numbers.shape[1], 1)
        before, after = (
            one[numbers.columns].corr("spearman").to_numpy()[upper] for one in (whole, drawn)
        )
        kept = before @ after / (before @ before)
        print_row(name, *(error for pair in pairs for error in pair), *spreads, kept)


def check_coverage(n_tables: int = 200, n_draws: int = 5) -> None:
    """Pool a mean by Rubin's rules. The second column is more often missing where it is high."""
    print_header("30% missing", "bias, in standard errors", "coverage of 95% intervals")
    found: dict[str, list[tuple[float, float]]] = {"rows without gaps": [], "draws": []}
    for seed in range(n_tables):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 1)) + 0.7 * rng.normal(size=(300, 2))
        X[X[:, 0] + 2 * rng.logistic(size=300) > 1.85, 1] = np.nan
        present = X[~np.isnan(X[:, 1]), 1]
        found["rows without gaps"].append((present.mean(), 1.96 * stats.sem(present)))
        seeds = range(n_draws * seed, n_draws * (seed + 1))
        imputers = (ForestImputer(sample_posterior=True, random_state=one) for one in seeds)
        drawn = np.array([imputer.fit_transform(X)[:, 1] for imputer in imputers])
        between = (1 + 1 / n_draws) * drawn.mean(axis=1).var(ddof=1)
        variance = np.mean(stats.sem(drawn, axis=1) ** 2) + between
        quantile = stats.t.ppf(0.975, (n_draws - 1) * (variance / between) ** 2)
        found["draws"].append((drawn.mean(), quantile * np.sqrt(variance)))
    for name, pairs in found.items():
        means, half_widths = np.transpose(pairs)
        print_row(name, means.mean() / means.std(), np.mean(abs(means) < half_widths))


def main() -> None:
    parser = make_parser(__doc__, ["loop", "miceforest", "reports", "coverage"])
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--trees", type=int, default=ForestImputer().n_estimators)
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("--data is needed")
    for part in arguments.only:
        if part == "reports":
            check_reports(arguments.data, arguments.tables)
        elif part == "coverage":
            check_coverage()
        else:
            compare_with(part, arguments.data, arguments.tables, arguments.trees)


if __name__ == "__main__":
    main()
