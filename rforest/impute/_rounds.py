"""Grow each column's forests, round by round, for as long as its out-of-bag error falls."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._forest.grow.backends import count_threads
from .._forest.grow.growing import MAX_SEED
from .._forest.predict.ensemble import Ensemble
from .._forest.progress import progress
from .._forest.settings import Criterion, Gain
from .._forest.targets import Targets
from .._forest.types import Array
from .._input.kinds import Categories, Identifiers
from .._input.schema import Schema
from .._input.table import Table
from .._model.fitting import fit_forest
from .._model.identifiers import are_identifiers
from .._model.out_of_bag import OutOfBag
from .._model.outcomes import Classification, Outcome, Regression
from .._model.reducers import Aggregation
from .._model.samplers import Sampler
from .._model.spec import ForestSpec, Growth
from .._model.training_data import TrainingData
from ._filling import ColumnModel, Donors, Filling, Imputation, Scope
from ._patterns import find_partners, make_versions
from ._predictors import Screen, split_rows
from ._values import Values, is_classified

# These and the imputer's defaults were chosen on the tables that docs/benchmarks.md names.
_AUTO_ROWS = 10_000  # the most that a tree draws
_SHARE_FOR_DRAWS = 0.7  # more rows make the predictions rougher, which spreads the draws too wide
# A light tree draws a share of the rows that another would, and at most a share of them all.
_LIGHT_TREES, _LIGHT_SHARE, _MOST_LIGHT_SHARE = 16, 0.5, 0.35
_MORE_RANDOM_CUTS = 2  # an extra-tree tries one cut per feature, so it draws more features
# Of a column's error: for a round to count, and for another to be tried.
_LEAST_FALL, _PROMISING_FALL = 0.003, 0.02
# A last forest's leaves get up to so many more rows, but at most one for every so many in all.
_SMALL_LEAF, _MORE_FOR_NOISE, _ROWS_PER_ROW_IN_LEAF = 2, 6, 250

_MOST_NARROW_COLUMNS = 100  # up to here, a choice of predictors saves little time
# On twelve tables of 100 to 300 columns, so many filled as well as all did, and 32 a little worse.
_AUTO_PREDICTORS = 48
_LEAST_SHARE_OF_GAPS = 0.05  # from which a forest learns what to do without a column
_MOST_DONORS = 10_000
# Names of which a few recur are of no use as fills. With many levels, each of which would be a
# class, that holds even if half of the rows repeat one.
_MAY_REPEAT, _MAY_REPEAT_OF_MANY, _MANY_LEVELS = 0.2, 0.5, 100


class _Grown(NamedTuple):
    forest: Ensemble
    fills: Array  # out of bag, as features
    error: float
    donors: Donors | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The imputer's parameters of the same names."""

    n_estimators: int
    max_features: float | str | None
    min_samples_leaf: float | None
    max_samples: float | str | None
    max_iter: int
    n_nearest_features: int | str | None
    sample_posterior: bool
    n_jobs: int | None
    verbose: int

    def share_to_draw(self, n_rows: int) -> float:
        if isinstance(self.max_samples, str):
            return min(_SHARE_FOR_DRAWS if self.sample_posterior else 1.0, _AUTO_ROWS / n_rows)
        if isinstance(self.max_samples, Integral):
            return min(self.max_samples / n_rows, 1.0)
        return self.max_samples or 1.0

    def count_predictors(self, n_columns: int) -> int:
        if isinstance(self.n_nearest_features, str):
            return _AUTO_PREDICTORS if n_columns > _MOST_NARROW_COLUMNS else n_columns
        return self.n_nearest_features or n_columns


class Rounds:
    """An imputation in the making, with its training rows."""

    def __init__(
        self,
        table: Table,
        schema: Schema,
        weights: Array | None,
        groups: Array | None,
        options: Options,
        random: np.random.Generator,
    ) -> None:
        self._weights, self._groups, self._options, self._random = weights, groups, options, random
        self._n_threads = count_threads(options.n_jobs)
        self.imputation = Imputation(_with_levels_for_gaps(table, schema, weights), {}, {})
        self._features, self._gaps = self.imputation.read(table)
        self.errors, self.n_rounds = np.full(schema.n_columns, np.nan), 0
        for column, places in enumerate(self.imputation.places):
            kind, rows = self.imputation.schema.kind_of(column), self._rows_with(column)
            if len(rows) and not isinstance(kind, Identifiers):
                values = Values.of(kind, table.column(column), self._features[:, places], rows)
                self.imputation.models[column] = ColumnModel(values, is_classified(kind))
        self._filling = Filling(self.imputation, self._features, self._gaps, self._n_threads)
        self._n_gaps = self._gaps.sum(axis=0)
        self._partners = {
            one: find_partners(self._gaps, self._n_gaps, one) for one in self.imputation.models
        }
        #: Flags the rows that had a say in the choice of predictors, and so flatter them.
        self._is_screened = np.zeros(len(self._gaps), bool)
        n_columns = len(self.imputation.models)
        if (n_predictors := options.count_predictors(n_columns)) < n_columns - 1:
            self._choose_predictors(n_predictors)
        #: For each column, the out-of-bag fills of each of its forests.
        self._fills: dict[int, list[Array]] = {one: [] for one in self.imputation.models}

    def run(self) -> None:
        """Find with light forests how many rounds each column needs, and grow its last in full."""
        models, options = self.imputation.models, self._options
        columns = list(models)
        most_rounds = options.max_iter if self._gaps[:, columns].any() else 1
        while columns and self.n_rounds < most_rounds:
            self.n_rounds += 1
            shown = self._with_progress(columns, f"Round {self.n_rounds}")
            columns = [column for column in shown if self._try_round(column)]
            # A hidden partner would be filled by a forest that has seen it, and be given away.
            columns = [column for column in columns if not len(self._partners[column])]
        # In this order, each column's last forest is grown on the very fills that it will be given.
        by_rounds = sorted(models, key=lambda column: len(models[column].forests))
        for column in self._with_progress(by_rounds, "Last forests"):
            index = len(models[column].forests) - 1
            self._keep(column, index, self._grow(column, index, is_light=False))

    def _choose_predictors(self, n_predictors: int) -> None:
        """Give each column a fixed number of predictors, so that its time has a bound."""
        schema, columns = self.imputation.schema, list(self.imputation.models)
        rows = np.arange(len(self._gaps)) if self._weights is None else self._weights.nonzero()[0]
        rows = split_rows(self._features, rows, self._groups, self._random)
        self._is_screened[rows] = True
        rows = rows[:_AUTO_ROWS]
        screen = Screen(
            schema, columns, self._features[rows], self._gaps[rows], self._weights_of(rows)
        )
        for column in self._with_progress(columns, "Predictors"):
            predictors = screen.choose(column, self._partners[column], n_predictors)
            self.imputation.set_predictors(column, predictors)
            self._partners[column] = np.intersect1d(self._partners[column], predictors)

    def _with_progress(self, columns: list[int], task: str) -> Iterator[int]:
        with progress(len(columns), task, "column", bool(self._options.verbose)) as advance:
            for column in columns:
                yield column
                advance(1)

    def _try_round(self, column: int) -> bool:
        """Give a column a further forest, unless that does no better. Tell whether to go on."""
        index, before = len(self.imputation.models[column].forests), self.errors[column]
        grown = self._grow(column, index, is_light=True)
        if not index or grown.error < (1 - _LEAST_FALL) * before:
            self._keep(column, index, grown)
        return not index or grown.error < (1 - _PROMISING_FALL) * before

    def _grow(self, column: int, index: int, is_light: bool) -> _Grown:
        """Grow a column's forest for the round of this index."""
        model, rows = self.imputation.models[column], self._rows_with(column)
        data = self._training_data(column, rows, index)
        scope, partners, origins = self.imputation.scope_of(column), self._partners[column], rows
        n_lacking = np.zeros(len(rows), int)
        if len(partners):
            gaps = self._gaps[:, scope.columns]
            own, others = scope.columns.searchsorted(column), scope.columns.searchsorted(partners)
            versions = make_versions(gaps, int(own), others, len(rows), self._random)
            data = versions.of(data, self.imputation.blank[scope.features], scope.owners)
            origins = rows[versions.origins]
            n_lacking = (gaps[origins] | versions.is_hidden)[:, others].sum(axis=1)
        growth = self._growth(column, data, is_light)
        fit = self._fit(data, scope, growth, len(rows), index, is_light)
        # No prediction needs the impurities, which are a fifth of a regressor's size.
        forest = Ensemble([replace(tree, leaf_impurities=np.empty(0)) for tree in fit.forest.trees])
        predictions = model.predict(forest, data.features, self._n_threads, fit.in_bag)
        truth, donors = self._features[origins, column], None
        if self._options.sample_posterior and not model.is_classified:
            donors = _donors(
                predictions, model.values.nearest(truth), data.weights, partners, n_lacking
            )
        fills = model.values.features_near(predictions[: len(rows)])
        # Light forests are only compared with each other, for which more rows are better.
        is_fair = is_light | ~self._is_screened[rows]
        error = _error(model, fills[:, 0], truth[: len(rows)], self._weights_of(rows), is_fair)
        return _Grown(forest, fills, error, donors)

    def _weights_of(self, rows: Array) -> Array | None:
        return None if self._weights is None else self._weights[rows]

    def _keep(self, column: int, index: int, grown: _Grown) -> None:
        model = self.imputation.models[column]
        forests = (*model.forests[:index], grown.forest)
        self.imputation.models[column] = replace(model, forests=forests, donors=grown.donors)
        self._fills[column][index:] = [grown.fills]
        self._filling.forget(index)
        self.errors[column] = grown.error

    def _rows_with(self, column: int) -> Array:
        """Return the rows that count, and have a value in a column."""
        has_value = ~self._gaps[:, column]
        return np.flatnonzero(has_value if self._weights is None else has_value * self._weights)

    def _training_data(self, column: int, rows: Array, n_rounds: int) -> TrainingData:
        """Return rows that have a value in a column, filled as they would be if they had none.

        In missForest, a row's other gaps are filled with the help of this value, and give it
        away. A forest then trusts those fills too much, and its out-of-bag error is too low.
        """
        imputation, truth = self.imputation, self._features[rows, column]
        outcome, targets = _outcome_and_targets(imputation.models[column], truth)
        own = [imputation.blank[imputation.places[column]], *self._fills[column]]
        features = self._filling.seen_by(column, rows, n_rounds, own)
        features[:, imputation.places_in(imputation.scope_of(column), column)] = np.nan
        weights, groups = self._weights_of(rows), self._groups
        groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        schema = imputation.schema_to_predict(column)
        return TrainingData(
            schema, outcome, features, targets, weights, features, groups, None, self._n_threads
        )

    def _growth(self, column: int, data: TrainingData, is_light: bool) -> Growth:
        """Light forests have extra-trees, of which a few give smoother fills, and sooner."""
        options = self._options
        leaf = _SMALL_LEAF if is_light else _leaf_size(self.errors[column], data)
        growth = Growth(
            max_features=options.max_features, min_samples_leaf=options.min_samples_leaf or leaf
        )
        if not is_light:
            return growth
        n_features = _MORE_RANDOM_CUTS * growth.count_features(data.schema)[1]
        return replace(growth, splitter="random", max_features=n_features)

    def _fit(
        self,
        data: TrainingData,
        scope: Scope,
        growth: Growth,
        n_rows: int,
        index: int,
        is_light: bool,
    ) -> OutOfBag:
        if index == 0:
            # Further gaps would disguise copies, so those are found before, and drawn as groups.
            data = replace(
                data, features=self._with_more_gaps(data.features, scope), groups=data.units
            )
        options = self._options
        n_trees, share = options.n_estimators, options.share_to_draw(n_rows)
        if is_light:
            n_trees = min(n_trees, _LIGHT_TREES)
            share = min(share * _LIGHT_SHARE, _MOST_LIGHT_SHARE)
        n_units = data.n_rows if data.groups is None else data.groups.max() + 1
        spec = ForestSpec(
            sampler=Sampler(bootstrap=True, max_samples=math.ceil(share * n_units), is_scored=True),
            targets=type(data.outcome),
            gain=Gain.QUADRATIC,
            reducer=Aggregation(),
            growth=growth,
        )
        seeds = self._random.integers(MAX_SEED, size=n_trees).tolist()
        return fit_forest(spec, data, seeds, options.n_jobs)

    def _with_more_gaps(self, features: Array, scope: Scope) -> Array:
        """Hide some cells of the columns that have few gaps: new rows may have more."""
        shortfalls = _LEAST_SHARE_OF_GAPS - self._n_gaps[scope.columns] / len(self._gaps)
        is_hidden = self._random.random((len(features), len(scope.columns))) < shortfalls
        is_hidden = is_hidden[:, scope.owners] & ~np.isnan(features)
        return np.where(is_hidden, self.imputation.blank[scope.features], features)


def _with_levels_for_gaps(table: Table, schema: Schema, weights: Array | None) -> Schema:
    """Return a schema that tells a gap from a new level, and keeps no levels of identifiers."""

    def identifies(column: int) -> bool:
        kind = schema.kind_of(column)
        codes = kind.encode(table.column(column))[slice(None) if weights is None else weights > 0]
        codes = codes[(codes != kind.read(None)) & ~np.isnan(codes)]
        counts = np.unique(codes, return_counts=True)[1]
        are_many = len(counts) > _MANY_LEVELS
        return are_identifiers(counts, _MAY_REPEAT_OF_MANY if are_many else _MAY_REPEAT)

    schema = schema.without_levels(filter(identifies, schema.levels))
    kinds = schema.kinds.items()
    categories = {i: kind.with_missing() for i, kind in kinds if isinstance(kind, Categories)}
    return replace(schema, kinds=schema.kinds | categories)


def _outcome_and_targets(model: ColumnModel, truth: Array) -> tuple[Outcome, Targets]:
    if not model.is_classified:
        return Regression(), Targets.of_numbers(truth[:, None], Criterion.SQUARED_ERROR)
    classes, codes = model.values.numbers, model.values.nearest(truth)
    return Classification([classes]), Targets.of_classes(codes[:, None], (len(classes),))


def _error(
    model: ColumnModel, fills: Array, truth: Array, weights: Array | None, is_fair: Array
) -> float:
    """Return the share of wrong levels, or the root mean squared error in standard deviations.

    It is that of the fair rows, if there are any, measured against a blind guess of a constant.
    """
    if not (is_known := ~np.isnan(fills)).any():
        return np.nan
    fills, truth, is_fair = fills[is_known], truth[is_known], is_fair[is_known]
    weights = None if weights is None else weights[is_known] / weights.max()
    rows = is_fair if is_fair.any() else slice(None)

    def means_of(losses: Array) -> tuple[float, float]:
        """Return the mean of the fair rows, and that of all."""
        fair = np.average(losses[rows], weights=None if weights is None else weights[rows])
        return float(fair), float(np.average(losses, weights=weights))

    if model.is_classified:
        levels, places = np.unique(truth, return_inverse=True)
        losses, blind = fills != truth, truth != levels[np.bincount(places, weights).argmax()]
    else:
        unit = np.ptp(truth) or 1  # the squares of tiny numbers would be 0
        fills, truth = fills / unit, truth / unit
        losses, blind = (fills - truth) ** 2, (truth - np.average(truth, weights=weights)) ** 2
    (fair_loss, loss), (fair_blind_loss, blind_loss) = means_of(losses), means_of(blind)
    # The fair rows may lack a column's rare values. All rows tell how well those are filled.
    lacking = max(blind_loss - fair_blind_loss, 0)
    fair_loss += lacking * loss / (blind_loss or 1)
    fair_blind_loss = fair_blind_loss + lacking or 1
    if model.is_classified:
        return fair_loss * (blind_loss / fair_blind_loss)
    return math.sqrt(fair_loss / fair_blind_loss)


def _leaf_size(error: float, data: TrainingData) -> int:
    """The less of a column the others explain, the more rows a leaf should average."""
    unexplained = error**2
    if data.targets.n_classes:
        totals = np.bincount(data.targets.values[:, 0], data.weights)
        unexplained = error / (1 - totals.max() / totals.sum() or 1)
    more = round(_MORE_FOR_NOISE * np.fmin(unexplained, 1) ** 2)
    return _SMALL_LEAF + min(more, data.n_rows // _ROWS_PER_ROW_IN_LEAF)


def _donors(
    predictions: Array, fills: Array, weights: Array | None, partners: Array, n_lacking: Array
) -> Donors:
    """Keep some rows at random, each as often as its weight says."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(fills))[:_MOST_DONORS]
    if weights is not None:
        rows = random.choice(len(fills), len(rows), p=weights / weights.sum())
    # A row that every tree drew has no prediction. If none has one, all are equally near.
    if (is_known := ~np.isnan(predictions[rows])).any():
        rows = rows[is_known]
    predictions = np.nan_to_num(predictions)
    rows = rows[predictions[rows].argsort(kind="stable")]
    return Donors(predictions[rows], fills[rows], partners, n_lacking[rows])
