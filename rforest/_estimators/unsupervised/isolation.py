"""Liu, Ting and Zhou's isolation forest."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import ClassVar, NoReturn

import numpy as np
import sklearn.ensemble
from numpy.typing import ArrayLike

from ..._forest.grow.backends import count_threads, grow_trees
from ..._forest.grow.gathering import gather_rows
from ..._forest.grow.growing import ForestPlan
from ..._forest.grow.path_lengths import PathLengths, expected_path_lengths
from ..._forest.grow.table import rank_table
from ..._forest.sampling import Sampling
from ..._forest.settings import Settings
from ..._forest.types import Array, Matrix
from ..._input.containers import Table, TableLike
from ..._input.kinds import Dates, Kind, Ordered
from ..._input.schema import Schema
from ..._input.times import DAY
from ..._persist.storage import is_count, is_number, require
from ..docs import documented
from ..parameters import Seed, count_features
from ..training_data import TrainingData
from ..trees import ExtraTreeRegressor
from .base import UnsupervisedForest

_AUTO_SAMPLES = 256  # the paper's choice
_NEUTRAL_SCORE = -0.5  # of a row whose paths are as long as expected
_DECIMALS = 12  # keeps the rounding of a sum from making such a row an outlier
_FENCE = 1.5  # interquartile ranges
_ROWS_FOR_FENCE = 2000  # enough for quartiles
# Time goes on, so a date up to this long after the training data is no sign of an outlier.
_YEARS_AHEAD = 10 * 365.25 * DAY
_CYCLES = {"hour": 24, "weekday": 7}  # the calendar parts in which a value can be rare
_RARE_SHARE = 1 / 4  # of an even share
_LARGEST = np.finfo(np.float32).max


@documented
class IsolationForest(UnsupervisedForest, sklearn.ensemble.IsolationForest):
    """An outlier detector: the fewer random splits set a row apart, the more unusual it is."""

    _leaf_meaning = "path length"
    _parameter_constraints = sklearn.ensemble.IsolationForest._parameter_constraints | {
        "categorical_features": ExtraTreeRegressor._parameter_constraints["categorical_features"]
    }
    _parameter_docs: ClassVar = {
        "max_samples": (
            "'auto', int or float",
            "How many rows each tree draws. A float is a share of the rows, and 'auto' is 256.",
        ),
        "contamination": (
            "'auto' or float",
            "The share of the training rows that predict calls outliers. With 'auto', they are "
            "the rows whose paths are shorter than expected; if X holds more than numbers, their "
            "scores must also lie 1.5 interquartile ranges below the training rows' lower "
            "quartile.",
        ),
        "max_features": (
            "int or float",
            "The size of each tree's own random subset of columns; a float is a share.",
        ),
        "bootstrap": ("bool", "Whether rows are drawn with replacement."),
    }
    _fitted_attributes = ("max_samples_", "offset_", "_expected_length", "_date_ranges")
    #: For each column of dates: its position, and its median and last date in the training data.
    _date_ranges: Sequence[tuple[int, float, float]] = ()

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self._store_parameters(locals())

    def score_samples(self, X: TableLike) -> Array:
        """Return each row's score, from -1 for the most unusual rows up to 0.

        It is ``-2 ** (-length / expected)``, from the mean length of the row's paths.
        """
        self._require_fitted()
        return self._scores(self._read_features(X))

    def decision_function(self, X: TableLike) -> Array:
        """Return each row's score less `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: TableLike) -> Array:
        """Return -1 for each outlier, and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def max_depth(self) -> int:
        """The depth of a balanced tree. Rows that lie deeper are ordinary, however much deeper."""
        return max(self.max_samples_ - 1, 1).bit_length()

    @property
    def max_features_per_tree(self) -> int:
        """The number of columns that `max_features` stands for."""
        return max(count_features(self.max_features, self.n_features_in_), 1)

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each tree takes as input: all, even if it splits on only some."""
        self._require_fitted()
        return [np.arange(self.n_features_in_) for _ in self.estimators_]

    @property
    def feature_importances_(self) -> NoReturn:
        """Not available, since the splits are random."""
        raise AttributeError(
            "IsolationForest splits at random, so it has no feature_importances_. "
            "rforest.inspection.shap_values tells which columns make a row unusual."
        )

    @property
    def _max_samples(self) -> int:
        """scikit-learn's name for `max_samples_`."""
        return self.max_samples_

    def _check_fitted(self) -> None:
        super()._check_fitted()
        require(is_count(self.max_samples_), "max_samples_ is no count")
        require(is_number(self.offset_), "offset_ is no number")
        length = self._expected_length
        require(is_number(length) and length >= 0, "the expected path length is out of range")
        for column, *dates in self._date_ranges:
            is_sound = len(dates) == 2 and all(map(is_number, dates)) and is_count(column + 1)
            require(is_sound and column in self._schema.kinds, "a range of dates is malformed")

    def _learn_schema(self, table: Table, earlier: Schema | None) -> Schema:
        schema = super()._learn_schema(table, earlier)
        if earlier is not None:
            return schema
        kinds = {
            column: _for_isolation(kind, table, column) for column, kind in schema.kinds.items()
        }
        return replace(schema, kinds=kinds)

    def _read_features(self, X: TableLike, check_names: bool = True) -> Matrix:
        features = super()._read_features(X, check_names)
        for column, median, last in self._date_ranges:
            dates = features[:, column]
            dates[(last < dates) & (dates <= last + _YEARS_AHEAD)] = median
        return features

    def _read_sampling(self, data: TrainingData) -> Sampling:
        n_rows, weights = data.features.shape[0], data.weights
        if weights is not None and weights.min() < 0:
            raise ValueError(
                "IsolationForest draws rows by their weights, so none may be negative."
            )
        n_drawable = n_rows if weights is None else int(np.count_nonzero(weights))
        self.max_samples_ = self._count_draws(n_drawable)
        return Sampling(n_rows, self.max_samples_, bool(self.bootstrap), weights, by_odds=True)

    def _count_draws(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(_AUTO_SAMPLES, n_rows)
        if not isinstance(self.max_samples, Integral):
            return max(int(self.max_samples * n_rows), 1)
        if int(self.max_samples) > n_rows:
            warnings.warn(
                f"max_samples={self.max_samples} is more than the {n_rows} rows that can be drawn, "
                "so max_samples will be set to n_samples for estimation.",
                stacklevel=6,
            )
        return min(int(self.max_samples), n_rows)

    def _read_settings(self, n_rows: int) -> Settings:
        if self.max_features_per_tree > self.n_features_in_:
            raise ValueError(
                f"max_features must be <= n_features, but it is {self.max_features} and X has "
                f"{self.n_features_in_} columns."
            )
        return replace(super()._read_settings(n_rows), absent_levels_are_rare=True)

    def _grow(self, data: TrainingData) -> None:
        sampling = self._read_sampling(data)
        if seeds := self._draw_seeds()[len(self.estimators_) :]:
            plan = self._plan_on_drawn_rows(data, sampling, seeds)
            grown = grow_trees(plan, seeds, self.n_jobs, bool(self.verbose))
            self._add_trees(grown, seeds, sampling, plan.settings.max_features)
        # After a warm start, trees may have drawn different numbers of rows.
        sizes = np.array([tree.leaf_weights.sum() for tree in self._ensemble().trees])
        self._expected_length = float(expected_path_lengths(sizes).mean())
        self.offset_ = self._find_offset(data, sampling)
        self._date_ranges = [
            (column, *_median_and_last(data.features[:, column]))
            for column, kind in data.schema.kinds.items()
            if isinstance(kind, Dates) and not np.isnan(data.features[:, column]).all()
        ]

    def _find_offset(self, data: TrainingData, sampling: Sampling) -> float:
        if not isinstance(self.contamination, str):
            return np.percentile(self._scores(data.matrix), 100 * self.contamination)
        if data.schema.is_numeric:
            return _NEUTRAL_SCORE
        # Cuts of levels and of calendar parts divide rows more evenly than those for which lengths
        # are expected, so every row's paths can be short. Tukey's fence tells which stand out.
        rows = np.random.default_rng(0).choice(sampling.units, _ROWS_FOR_FENCE)
        lower, upper = np.percentile(self._scores(data.matrix[rows]), [25, 75])
        return min(_NEUTRAL_SCORE, float(lower - _FENCE * (upper - lower)))

    def _plan_on_drawn_rows(
        self, data: TrainingData, sampling: Sampling, seeds: list[int]
    ) -> ForestPlan:
        rows, draws = gather_rows(sampling, seeds)
        settings = self._read_settings(sampling.n_rows)
        X, n_threads = data.features[rows], count_threads(self.n_jobs)
        try:
            table = rank_table(X, data.schema.n_categories, n_threads, may_stay_raw=True)
        except OverflowError:
            table = rank_table(_clipped(X), data.schema.n_categories, n_threads, may_stay_raw=True)
        payload = PathLengths(self.max_samples_)
        return ForestPlan(table, data.targets.of_rows(rows), draws, settings, payload=payload)

    def _scores(self, X: Matrix) -> Array:
        ensemble, n_threads = self._ensemble(), self._n_threads(X.shape[0])
        try:
            lengths = ensemble.map_rows(X, self._reduction(ensemble), n_threads)
        except OverflowError:
            lengths = ensemble.map_rows(_clipped(X), self._reduction(ensemble), n_threads)
        if self._expected_length == 0:  # trees of one row
            return np.full(len(lengths), _NEUTRAL_SCORE)
        return -np.exp2(-(lengths[:, 0] / self._expected_length).round(_DECIMALS))


def _for_isolation(kind: Kind, table: Table, column: int) -> Kind:
    if isinstance(kind, Ordered):  # a new level lies outside the order, and so is unusual
        return replace(kind, unseen_rank=kind.ranks[0] - 1)
    if not isinstance(kind, Dates):
        return kind
    # A calendar part whose values are all common sets no row apart, and only uses up splits.
    parts = dict(zip(kind.parts, kind.parts_of(kind.encode(table.column(column))).T, strict=True))
    uneven = []
    for name in parts.keys() & _CYCLES:
        counts = np.bincount(parts[name][parts[name] >= 0].astype(np.intp), minlength=_CYCLES[name])
        uneven += [name] * bool(counts.min() < _RARE_SHARE * counts.mean())
    return replace(kind, parts=tuple(name for name in kind.parts if name in uneven))


def _median_and_last(dates: Array) -> tuple[float, float]:
    """A placeholder in the far future, such as 9999-12-31, does not count as the last date."""
    median, late = np.nanpercentile(dates, [50, 90])
    return float(median), float(dates[dates <= late + _YEARS_AHEAD].max())


def _clipped(X: Matrix) -> Array:
    """Bring dense input within float32. To an outlier detector, infinity is no error."""
    return np.clip(X, -_LARGEST, _LARGEST)
