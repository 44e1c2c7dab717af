"""The parts of Liu, Ting and Zhou's isolation forest."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np

from .._forest.grow.path_lengths import PathLengths, expected_path_lengths
from .._forest.sampling import Sampling
from .._forest.settings import Settings
from .._forest.stored import is_count, is_number, require
from .._forest.tree import Shape
from .._forest.types import Array, Matrix
from .._input.containers import as_table, is_frame
from .._input.kinds import Dates, Kind, Ordered
from .._input.schema import Schema
from .._input.table import Table
from .._input.times import DAY
from .out_of_bag import HeldOut, OutOfBag
from .reducers import Aggregation
from .samplers import Sampler
from .spec import Columns, ForestSpec, Growth, count_columns
from .training_data import TrainingData

NEUTRAL_SCORE = -0.5  # of a row whose paths are as long as expected
_AUTO_SAMPLES = 256  # the paper's choice
_DECIMALS = 12  # keeps the rounding of a sum from making an average row an outlier
# Time goes on, so a date up to this long after the training data is no sign of an outlier.
YEARS_AHEAD = 10 * 365.25 * DAY
_CYCLES = {"hour": 24, "weekday": 7}  # the calendar parts in which a value can be rare
_RARE_SHARE = 1 / 4  # of an even share


class IsolationSampler(Sampler):
    """Weights are the probabilities of drawing a row, with or without replacement."""

    draws_few_rows = True

    def sampling(self, data: TrainingData, must_be_fair: bool) -> Sampling:
        weights = data.weights
        if weights is not None and weights.min() < 0:
            raise ValueError(
                "IsolationForest draws rows by their weights, so none may be negative."
            )
        n_draws = self._count(data.n_rows if weights is None else int(np.count_nonzero(weights)))
        return Sampling(data.n_rows, n_draws, bool(self.bootstrap), weights, by_probability=True)

    def _count(self, n_rows: int) -> int:
        if self.max_samples is None:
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


class RandomGrowth(Growth):
    """Each node takes one random split of one random feature."""

    def count_features(self, schema: Schema) -> tuple[int, int]:
        return super().count_features(schema)[0], 1


class IsolationGrowth(RandomGrowth):
    def settings(self, spec: ForestSpec, schema: Schema, shape: Shape, n_rows: int) -> Settings:
        """`n_rows` are those of one tree."""
        if count_columns(self.max_features_per_tree, schema.n_columns) > schema.n_columns:
            raise ValueError(
                f"max_features must be <= n_features, but it is {self.max_features_per_tree} and X "
                f"has {schema.n_columns} columns."
            )
        settings = super().settings(spec, schema, shape, n_rows)
        return replace(settings, max_depth=balanced_depth(n_rows), absent_levels_are_rare=True)


def balanced_depth(n_rows: int) -> int:
    """Rows that lie deeper than this are ordinary, however much deeper."""
    return max(n_rows - 1, 1).bit_length()


class IsolationColumns(Columns):
    def schema(self, table: Table, earlier: Schema | None) -> Schema:
        schema = super().schema(table, earlier)
        if earlier is not None:
            return schema
        return replace(schema, kinds={c: _adapted(k, table, c) for c, k in schema.kinds.items()})


def _adapted(kind: Kind, table: Table, column: int) -> Kind:
    if isinstance(kind, Ordered):  # a new level lies beyond the rarer end, and so is unusual
        ranks, (first, last) = kind.encode(table.column(column)), kind.ranks[:1] + kind.ranks[-1:]
        is_first_rarer = np.count_nonzero(ranks == first) <= np.count_nonzero(ranks == last)
        return replace(kind, unseen_rank=first - 1 if is_first_rarer else last + 1)
    if not isinstance(kind, Dates):
        return kind
    # A calendar part whose values are all common sets no row apart, and only uses up splits.
    cells = table.column(column)
    parts = zip(kind.parts, kind.parts_of(kind.encode(cells), cells).T, strict=True)
    return replace(
        kind, parts=tuple(name for name, values in parts if _has_rare_value(name, values))
    )


def holds_only_numbers(data: TrainingData) -> bool:
    """Unlike a schema, this counts neither booleans nor a category type of numbers as numbers."""
    if any(kind.name != "empty" for kind in data.schema.kinds.values()):
        return False
    table = as_table(data.source)
    columns = map(table.column, range(table.shape[1]))
    return (
        not is_frame(data.source)
        or table.numbers is not None
        or not any(cells.is_category for cells in columns)
    )


def _has_rare_value(part: str, values: Array) -> bool:
    counts = np.bincount(values[values >= 0].astype(np.intp), minlength=_CYCLES.get(part, 0))
    return part in _CYCLES and bool(counts.min() < _RARE_SHARE * counts.mean())


def path_lengths(data: TrainingData) -> PathLengths:
    return PathLengths()


@dataclass(frozen=True, eq=False)
class MeanPathLength(Aggregation, name="mean path length"):
    meaning = "path length"

    expected_length: float = 0.0
    #: For each column of dates: its position, and its median and last date in the training data.
    date_ranges: Sequence[tuple[int, float, float]] = ()

    def learn(self, rows: HeldOut) -> Self:
        assert isinstance(rows, OutOfBag)
        # After a warm start, trees may have drawn different numbers of rows.
        sizes = np.array([tree.leaf_weights.sum() for tree in rows.forest.trees])
        X, kinds = rows.data.features, rows.data.schema.kinds
        ranges = [
            (column, *_median_and_last(X[:, column]))
            for column, kind in kinds.items()
            if isinstance(kind, Dates) and not np.isnan(X[:, column]).all()
        ]
        length = float(expected_path_lengths(sizes).mean())
        return replace(self, expected_length=length, date_ranges=ranges)

    def prepare(self, X: Matrix) -> Matrix:
        for column, median, last in self.date_ranges:
            dates = X[:, column]
            dates[(last < dates) & (dates <= last + YEARS_AHEAD)] = median
        return X

    def scores(self, lengths: Array) -> Array:
        if self.expected_length == 0:  # trees of one row
            return np.full(len(lengths), NEUTRAL_SCORE)
        # NumPy's exp2 rounds differently with AVX-512.
        return -np.float_power(2, -(lengths[:, 0] / self.expected_length).round(_DECIMALS))

    def check_for(self, shape: Shape) -> None:
        length = self.expected_length
        require(is_number(length) and length >= 0, "the expected path length is out of range")
        for column, median, last in self.date_ranges:
            is_sound = is_count(column + 1, shape.n_features) and is_number(median + last)
            require(is_sound, "a range of dates is malformed")


def _median_and_last(dates: Array) -> tuple[float, float]:
    """A placeholder in the far future, such as 9999-12-31, does not count as the last date."""
    median, late = np.nanpercentile(dates, [50, 90])
    return float(median), float(dates[dates <= late + YEARS_AHEAD].max())
