"""The causal forest against grf's, at their defaults, on one thread and in processor time.

grf runs in R, and is left out without --rscript. With --keep, its results are stored and reused.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from benchmarks.causal import COMPLICATIONS, DESIGNS, Study, trial
from command import existing_folder, make_parser
from timing import print_header, print_row

import rforest

N_SEEDS, N_TEST_ROWS = 10, 1000
WEAK_STUDY_ROWS = 500  # so few that the test often misses the variation
N_TRIALS, TRIAL_TREES, AVERAGE_TREES = 200, 256, 128
SCALING_ROWS, SCALING_TREES = (20_000, 200_000, 2_000_000), 64
FIRST_FRESH_SEED = 30_000  # no default was chosen on those from here on
NORMAL_90, NORMAL_95 = 1.645, 1.96
PARTS = "grf", "averages", "trials", "test", "errors", "scaling"
GRF = """
files <- commandArgs(TRUE)
rows <- as.matrix(read.table(files[1]))
X_test <- as.matrix(read.table(files[2]))
invisible(loadNamespace("grf"))
seconds <- sum(system.time(
  forest <- grf::causal_forest(rows[, -(1:2)], rows[, 1], rows[, 2], num.threads = 1, seed = 1)
)[1:2])
found <- predict(forest, X_test, estimate.variance = TRUE, num.threads = 1)
average <- suppressWarnings(grf::average_treatment_effect(forest))
size <- length(serialize(forest, NULL))
numbers <- c(seconds, size, average, found$predictions, sqrt(found$variance.estimates))
write(numbers, files[3], ncolumns = 1)
"""


SCALING = """
import pickle, sys, time
import rforest
from benchmarks.causal import DESIGNS
from timing import peak_bytes
before = peak_bytes()
study, start = DESIGNS["both"].draw(0, int(sys.argv[1])), time.process_time()
model = rforest.CausalForest(int(sys.argv[2])).fit(study.X, study.y, treatment=study.treatment)
print(time.process_time() - start, peak_bytes() - before, len(pickle.dumps(model)))
"""


class Result(NamedTuple):
    seconds: float
    n_bytes: float
    average: float
    effects: np.ndarray
    reaches: np.ndarray  # from an effect to either end of its interval

    def figures(self, truth: np.ndarray) -> list[float]:
        errors = self.effects - truth
        costs = [self.seconds, self.n_bytes / 1e6]
        intervals = [100 * np.mean(abs(errors) <= self.reaches), 2 * self.reaches.mean()]
        return [*costs, np.sqrt(np.mean(errors**2)), *intervals, self.average - truth.mean()]


def run_grf(rscript: str, study: Study, X_test: np.ndarray, kept: Path) -> Result:
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            script, rows, test = (Path(folder, name) for name in ("fit.R", "rows", "test"))
            script.write_text(GRF)
            np.savetxt(rows, np.c_[study.y, study.treatment, study.X])
            np.savetxt(test, X_test)
            subprocess.run([rscript, script, rows, test, kept], check=True)
    numbers = np.loadtxt(kept)
    effects, errors = numbers[4:].reshape(2, -1)
    return Result(*numbers[:3], effects, NORMAL_95 * errors)


def run_ours(study: Study, X_test: np.ndarray, seed: int) -> Result:
    start = time.process_time()
    model = rforest.CausalForest(random_state=seed).fit(study.X, study.y, treatment=study.treatment)
    costs = time.process_time() - start, len(pickle.dumps(model))
    low, high = model.predict_interval(X_test).T
    return Result(*costs, model.average_effect().estimate, (low + high) / 2, (high - low) / 2)


def compare(rscript: str | None, keep: Path) -> None:
    print_header(
        *("Simulation", "Rows", "Package", "Fit, s", "Size, MB", "RMSE", "Covered, %", "Width"),
        "Bias of the average",
    )
    runs = [(name, design.n_rows, N_SEEDS) for name, design in DESIGNS.items()]
    for name, n_rows, n_seeds in [*runs, ("both", 5000, 2)]:
        found: dict[str, list[list[float]]] = {"rforest": []} | ({"grf": []} if rscript else {})
        for seed in range(n_seeds):
            study = DESIGNS[name].draw(seed, n_rows)
            test = DESIGNS[name].draw(1000 + seed, N_TEST_ROWS)
            found["rforest"].append(run_ours(study, test.X, seed).figures(test.effects))
            if rscript:
                result = run_grf(rscript, study, test.X, keep / f"{name}-{n_rows}-{seed}.txt")
                found["grf"].append(result.figures(test.effects))
        for package, figures in found.items():
            *others, bias = np.mean(figures, axis=0)
            print_row(name, n_rows, package, *others, f"{bias:+.2f}")


def show_averages(n_trials: int) -> None:
    print_header(
        "Simulation", "Bias", "True spread", "Standard error", "Covered, %", "Refused for overlap"
    )
    for name, design in DESIGNS.items():
        truth, found = design.draw(0, 10**6).effects.mean(), []
        for seed in range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + n_trials):
            study, model = design.draw(seed), rforest.CausalForest(AVERAGE_TREES, random_state=seed)
            with suppress(ValueError):
                average = model.fit(study.X, study.y, treatment=study.treatment).average_effect()
                is_covered = average.interval[0] <= truth <= average.interval[1]
                found.append([average.estimate - truth, average.standard_error, 100 * is_covered])
        bias, error, covered = np.mean(found, axis=0)
        spread = np.std(found, axis=0, ddof=1)[0]
        print_row(name, f"{bias:+.3f}", spread, error, f"{covered:.0f}", n_trials - len(found))


def check_trial(kind: str, seed: int, varies: bool) -> list[float]:
    """Return which intervals cover the truth, and whether the test finds that the effect varies."""
    study = trial(kind, seed, varies)
    model = rforest.CausalForest(TRIAL_TREES, random_state=seed)
    model.fit(study.X, study.y, **study.options)
    new = trial(kind, N_TRIALS + seed, varies, 100)
    low, high = model.predict_interval(new.X).T
    average, curve = model.average_effect().interval, model.gain_curve()
    middle = curve.interval[len(curve.shares) // 2]
    return [
        average[0] <= study.average <= average[1],
        np.mean((low <= new.effects) & (new.effects <= high)),
        model.heterogeneity_test().p_value < 0.05,
        middle[0] <= 0 <= middle[1],
    ]


def show_trials(n_trials: int) -> None:
    print_header(
        *("Complication", "No effect: average covered, %", "rows covered", "test rejects"),
        *("gain covered", "Varying effect: average covered", "rows covered", "test rejects"),
    )
    seeds = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + n_trials)
    for kind in COMPLICATIONS:
        none, some = (
            np.mean([check_trial(kind, seed, varies) for seed in seeds], axis=0)
            for varies in (False, True)
        )
        print_row(kind, *(f"{100 * share:.0f}" for share in (*none, *some[:3])))


def show_test(n_trials: int) -> None:
    """Each study is fitted with two seeds, to see how far the statistic moves between them."""
    print_header(
        *("Trees", "No effect: rejects, %", "Varying effect: rejects, %"),
        "Spread of the statistic between seeds",
    )
    seeds = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + n_trials)

    def statistic(n_trees: int, seed: int, varies: bool, random_state: int) -> float:
        study = trial("none", seed, varies, WEAK_STUDY_ROWS)
        model = rforest.CausalForest(n_trees, random_state=seed + random_state)
        return model.fit(study.X, study.y, **study.options).heterogeneity_test().statistic

    for n_trees in TRIAL_TREES, 2000:
        none, some, again = (
            np.array([statistic(n_trees, seed, *run) for seed in seeds])
            for run in [(False, 0), (True, 0), (True, n_trials)]
        )
        rejected = (f"{100 * np.mean(own > NORMAL_90):.0f}" for own in (none, some))
        print_row(n_trees, *rejected, np.std(some - again) / np.sqrt(2))


def show_standard_errors(n_trials: int) -> None:
    print_header("Complication", "Standard error over the true one", "Covered, %")
    for kind in COMPLICATIONS[:5]:
        X_new, found = trial(kind, N_TRIALS, False, 100).X, []
        for seed in range(n_trials // 5):
            study = trial(kind, seed, False)
            options = {name: own for name, own in study.options.items() if name != "treatment"}
            model = rforest.RandomForestRegressor(1000, honest=True, random_state=seed)
            found.append(model.fit(study.X, study.y, **options).predict(X_new, return_std=True))
        means, errors = np.transpose(found, (1, 0, 2))
        is_covered = abs(means - (X_new.b + np.sin(X_new.c)).to_numpy()) <= NORMAL_95 * errors
        print_row(kind, errors.mean() / means.std(axis=0, ddof=1).mean(), 100 * is_covered.mean())


def show_scaling() -> None:
    print_header("Rows", "Fit, s", "Peak memory, bytes per row", "Model, bytes per row")
    for n_rows in SCALING_ROWS:
        command = [sys.executable, "-c", SCALING, str(n_rows), str(SCALING_TREES)]
        printed = subprocess.check_output(command, cwd=Path(__file__).parent)
        print_row(n_rows, *np.array(printed.split(), float) / [1, n_rows, n_rows])


def main() -> None:
    parser = make_parser(__doc__, PARTS, takes_data=False)
    parser.add_argument("--rscript", help="the Rscript of an R that has grf")
    parser.add_argument("--keep", type=existing_folder, help="a folder for grf's results")
    parser.add_argument("--trials", type=int, default=N_TRIALS)
    options = parser.parse_args()
    if "grf" in options.only:
        with tempfile.TemporaryDirectory() as folder:
            compare(options.rscript, options.keep or Path(folder))
    if "averages" in options.only:
        show_averages(2 * options.trials)
    if "trials" in options.only:
        show_trials(options.trials)
    if "test" in options.only:
        show_test(options.trials)
    if "errors" in options.only:
        show_standard_errors(options.trials)
    if "scaling" in options.only:
        show_scaling()


if __name__ == "__main__":
    main()
