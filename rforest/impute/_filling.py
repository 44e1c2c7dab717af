"""A fitted imputation: each column's forests, and how they fill a table's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._forest.predict.ensemble import Ensemble, followed_by
from .._forest.types import Array, dense
from .._input.kinds import Identifiers
from .._input.schema import Schema
from .._input.table import Table
from ._values import Values

_DONORS_EACH_SIDE = 5
_FEWEST_ALIKE = 50  # donors, for rows that lack so many partners to have their own


class Donors(NamedTuple):
    """Training rows, by rising out-of-bag prediction, with their true values as fills."""

    predictions: Array
    fills: Array
    partners: Array  # the columns that go missing with this one
    n_lacking: Array  # how many of those each row was predicted without

    def draw(self, predictions: Array, gaps: Array, random: np.random.Generator) -> Array:
        """Match predictive means: take the value of a row that was predicted much the same.

        It lacked about as many partners, so that its prediction was about as far off.
        """
        sizes = np.bincount(self.n_lacking)
        counts = np.flatnonzero(sizes >= min(_FEWEST_ALIKE, sizes.max()))
        nearest = counts[abs(gaps[:, self.partners].sum(axis=1)[:, None] - counts).argmin(axis=1)]
        fills = np.empty(len(predictions), self.fills.dtype)
        for count in np.unique(nearest):
            rows, donors = nearest == count, np.flatnonzero(self.n_lacking == count)
            first, end = (
                self.predictions[donors].searchsorted(predictions[rows], "left")
                - _DONORS_EACH_SIDE,
                self.predictions[donors].searchsorted(predictions[rows], "right")
                + _DONORS_EACH_SIDE,
            )
            fills[rows] = self.fills[
                donors[random.integers(first.clip(0), end.clip(max=len(donors)))]
            ]
        return fills


@dataclass(frozen=True, eq=False)
class ColumnModel:
    values: Values
    is_classified: bool
    forests: tuple[Ensemble, ...] = ()  # one for each round in which the column's error fell
    donors: Donors | None = None  # for numbers that are to be drawn

    def predict(
        self, forest: Ensemble, X: Array, n_threads: int, in_bag: Array | None = None
    ) -> Array:
        """Return each row's number, or that of its likeliest level; NaN if no tree has a say."""

        def choose(means: Array) -> Array:
            if not self.is_classified:
                return means[:, 0]
            likeliest = self.values.numbers[means.argmax(axis=1)]
            return np.where(np.isnan(means[:, 0]), np.nan, likeliest)

        return forest.map_rows(X, followed_by(forest.reduction("mean"), choose), n_threads, in_bag)

    def draw(self, X: Array, gaps: Array, random: np.random.Generator, n_threads: int) -> Array:
        """Return a plausible fill for each row, by the last forest."""
        forest = self.forests[-1]
        means = forest.map_rows(X, forest.reduction("mean"), n_threads)
        if self.donors is not None:
            return self.donors.draw(means[:, 0], gaps, random)
        shares = means.cumsum(axis=1)
        return (shares > random.random((len(X), 1)) * shares[:, -1:]).argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Imputation:
    """The first round's forests see the gaps. Later ones see the fills of the round before."""

    schema: Schema  # in which every category has a level for a gap
    models: dict[int, ColumnModel]  # a column without one is passed through

    @cached_property
    def blank(self) -> Array:
        """The features of a row that has only gaps."""
        blank = np.full(self.schema.n_features, np.nan)
        for column in self.schema.levels:
            blank[column] = self.schema.kinds[column].read(None)
        return blank

    @cached_property
    def places(self) -> list[Array]:
        """The features of each column."""
        return list(map(self.schema.features_of, range(self.schema.n_columns)))

    def read(self, table: Table) -> tuple[Array, Array]:
        """Return a new matrix of a table's features, and a flag for each of its gaps."""
        matrix = dense(self.schema.encode(table))
        features = self.schema.refuse_too_large(np.array(matrix, np.float64, order="C"))
        own, blank = features[:, : table.shape[1]], self.blank[: table.shape[1]]
        return features, np.where(np.isnan(blank), np.isnan(own), own == blank)

    def schema_to_predict(self, column: int) -> Schema:
        """Return the schema of a column's forests, which take all features but ignore its own."""
        schema = self.schema.of_features(range(self.schema.n_features))
        ignored = dict.fromkeys(self.places[column].tolist(), Identifiers([]))
        return Schema(schema.n_columns, schema.kinds | ignored)

    def filled(
        self,
        features: Array,
        gaps: Array,
        n_threads: int,
        n_rounds: int | None = None,
        known: Mapping[int, Sequence[Array]] = {},
    ) -> Array:
        """Return the features after some rounds, or after all.

        A column in `known` gets those features in all rows, round by round.
        """
        longest = max((len(model.forests) for model in self.models.values()), default=0)
        for index in range(longest if n_rounds is None else n_rounds):
            before, features = features, features.copy()
            for column, model in self.models.items():
                rows, places = np.flatnonzero(gaps[:, column]), self.places[column]
                if column in known:
                    features[:, places] = known[column][index]
                elif len(rows) and index < len(model.forests):
                    predictions = model.predict(model.forests[index], before[rows], n_threads)
                    features[np.ix_(rows, places)] = model.values.features_near(predictions)
        return features

    def drawn(
        self, features: Array, gaps: Array, random: np.random.Generator, n_threads: int
    ) -> Array:
        """Return the features with a draw in each gap.

        A draw counts as known for the row's other gaps, so that those of one row suit each other.
        """
        features, gaps = features.copy(), gaps.copy()
        for column, model in self.models.items():
            if len(rows := np.flatnonzero(gaps[:, column])):
                seen = self.filled(features[rows], gaps[rows], n_threads, len(model.forests) - 1)
                fills = model.draw(seen, gaps[rows], random, n_threads)
                features[np.ix_(rows, self.places[column])] = model.values.features[fills]
                gaps[rows, column] = False
        return features
