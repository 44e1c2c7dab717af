"""A fitted imputation: each column's forests, and how they fill a table's features."""

from collections.abc import Sequence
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

    def draw(self, predictions: Array, n_lacking: Array, random: np.random.Generator) -> Array:
        """Match predictive means: take the value of a row that was predicted much the same.

        It lacked about as many partners, so that its prediction was about as far off.
        """
        sizes = np.bincount(self.n_lacking)
        counts = np.flatnonzero(sizes >= min(_FEWEST_ALIKE, sizes.max()))
        nearest = counts[abs(n_lacking[:, None] - counts).argmin(axis=1)]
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

    def draw(
        self, X: Array, gaps: Array, rows: Array, random: np.random.Generator, n_threads: int
    ) -> Array:
        """Return a plausible fill by the last forest for X, which is these rows of the table."""
        forest = self.forests[-1]
        means = forest.map_rows(X, forest.reduction("mean"), n_threads)
        if self.donors is not None:
            n_lacking = gaps[rows[:, None], self.donors.partners].sum(axis=1)
            return self.donors.draw(means[:, 0], n_lacking, random)
        shares = means.cumsum(axis=1)
        return (shares > random.random((len(X), 1)) * shares[:, -1:]).argmax(axis=1)


class Scope(NamedTuple):
    """Some of a table's columns and their features, both rising."""

    columns: Array
    features: Array
    owners: Array  # the position of each feature's column


@dataclass(frozen=True, eq=False)
class Imputation:
    """The first round's forests see the gaps. Later ones see the fills of the round before."""

    schema: Schema  # in which every category has a level for a gap
    models: dict[int, ColumnModel]  # a column without one is passed through
    scopes: dict[int, Scope]  # a column without one is predicted from all the others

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

    @cached_property
    def whole(self) -> Scope:
        return self.scope_with(np.arange(self.schema.n_columns))

    def scope_with(self, columns: Array) -> Scope:
        features = np.sort(np.concatenate([self.places[one] for one in columns]))
        owners = columns.searchsorted(self.schema.column_of_feature[features])
        return Scope(columns, features, owners)

    def scope_of(self, column: int) -> Scope:
        """Return what a column's forests take: its predictors, and the column itself."""
        return self.scopes.get(column) or self.whole

    def set_predictors(self, column: int, predictors: Array) -> None:
        self.scopes[column] = self.scope_with(np.union1d(predictors, column))

    def places_in(self, scope: Scope, column: int) -> Array:
        """Return the positions of a column's features among those of a scope."""
        return scope.features.searchsorted(self.places[column])

    def schema_to_predict(self, column: int) -> Schema:
        """Return the schema of a column's forests, which ignore its own features."""
        scope = self.scope_of(column)
        schema = self.schema.of_features(scope.features.tolist())
        ignored = dict.fromkeys(self.places_in(scope, column).tolist(), Identifiers([]))
        return Schema(schema.n_columns, schema.kinds | ignored)

    def filled(self, features: Array, gaps: Array, n_threads: int) -> Array:
        """Return the features after all rounds."""
        filling, rows = Filling(self, features, gaps, n_threads), np.arange(len(features))
        for index in range(max((len(model.forests) for model in self.models.values()), default=0)):
            features = filling.run_round(index, self.whole, rows, features, gaps)
        return features

    def drawn(
        self, features: Array, gaps: Array, random: np.random.Generator, n_threads: int
    ) -> Array:
        """Return the features with a draw in each gap.

        A draw counts as known for the row's other gaps, so that those of one row suit each other.
        """
        filling = Filling(self, features.copy(), gaps.copy(), n_threads)
        for column, model in self.models.items():
            if len(rows := np.flatnonzero(gaps[:, column])):
                seen = filling.seen_by(column, rows, len(model.forests) - 1)
                fills = model.draw(seen, filling.gaps, rows, random, n_threads)
                filling.settle(column, rows, model.values.features[fills])
        return filling.after(0)


class Filling:
    """The rows of a table, on their way through the rounds."""

    def __init__(
        self, imputation: Imputation, features: Array, gaps: Array, n_threads: int
    ) -> None:
        self._imputation, self.gaps, self._n_threads = imputation, gaps, n_threads
        self._after = [features]  # by the number of rounds

    def after(self, n_rounds: int) -> Array:
        """Return the features after some rounds, which are kept for the next call."""
        whole, after = self._imputation.whole, self._after
        for index in range(len(after) - 1, n_rounds):
            rows = np.arange(len(self.gaps))
            after.append(self.run_round(index, whole, rows, after[index], self.gaps))
        return after[n_rounds]

    def forget(self, index: int) -> None:
        """Drop what has followed from a round whose forests have changed."""
        del self._after[index + 1 :]

    def settle(self, column: int, rows: Array, features: Array) -> None:
        """Treat some fills as known from now on."""
        self.gaps[rows, column] = False
        for after in self._after:
            after[rows[:, None], self._imputation.places[column]] = features

    def seen_by(
        self, column: int, rows: Array, n_rounds: int, own: Sequence[Array] | None = None
    ) -> Array:
        """Fill a column's scope anew in some rows, and return its features after some rounds.

        If given, `own` replaces the column's features: at the start, and then after each round.
        Columns outside the scope keep their fills, so the work does not grow with their number.
        """
        scope = self._imputation.scope_of(column)
        if scope is self._imputation.whole:
            features, gaps = self.after(0)[rows], self.gaps[rows]  # whole rows are copied faster
        else:
            features = self.after(0)[rows[:, None], scope.features]
            gaps = self.gaps[rows[:, None], scope.columns]
        for index in range(n_rounds + 1):
            if own is not None:
                features[:, self._imputation.places_in(scope, column)] = own[index]
            if index < n_rounds:
                features = self.run_round(index, scope, rows, features, gaps)
        return features

    def run_round(self, index: int, scope: Scope, rows: Array, before: Array, gaps: Array) -> Array:
        """Return a scope's features in some rows after a round, given those before and its gaps."""
        imputation, after = self._imputation, before.copy()

        def read(wanted: Scope, lacking: Array) -> Array:
            """Take the features that the scope lacks from the fills of the whole table."""
            if wanted is scope:
                return before[lacking]
            # Without its last feature, the list gives no place past its end.
            places = scope.features[:-1].searchsorted(wanted.features)
            X = before[lacking[:, None], places]
            if (is_outside := scope.features[places] != wanted.features).any():
                outside = wanted.features[is_outside]
                X[:, is_outside] = self.after(index)[rows[lacking, None], outside]
            return X

        for position in np.flatnonzero(gaps.any(axis=0)):
            column, lacking = scope.columns[position], gaps[:, position].nonzero()[0]
            if (model := imputation.models.get(column)) and index < len(model.forests):
                X = read(imputation.scope_of(column), lacking)
                predictions = model.predict(model.forests[index], X, self._n_threads)
                places = imputation.places_in(scope, column)
                after[lacking[:, None], places] = model.values.features_near(predictions)
        return after
