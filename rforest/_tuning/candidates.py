"""From a grid of parameters to forests that are ready to grow, on data that is read once."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid

from .._estimators.access import finish_fit, seeds_of, spec_of
from .._estimators.decisions import Decision
from .._estimators.ensemble import Forest
from .._estimators.scoring import Scorer, Scoring, refuse_unscorable
from .._forest.grow.backends import count_threads
from .._forest.grow.growing import ForestPlan
from .._forest.grow.table import RankedTable
from .._forest.sampling import Bag
from .._forest.settings import Criterion, Settings
from .._forest.tree import of_one_width
from .._forest.types import Array
from .._input import labels
from .._input.containers import TableLike
from .._model.fitting import plan_forest, read_training_data, start_forest
from .._model.out_of_bag import Estimates, OutOfBag
from .._model.spec import ForestSpec, count_columns
from .._model.training_data import TrainingData
from .families import Family
from .truncation import StoppingRules

Parameters: TypeAlias = dict[str, object]
Key: TypeAlias = tuple[object, ...]
Grid: TypeAlias = Mapping[str, Sequence[object]] | Sequence[Mapping[str, Sequence[object]]]


class Given(NamedTuple):
    """The arguments of the search's `fit`."""

    X: TableLike
    y: ArrayLike
    fit_weights: ArrayLike | None
    score_weights: ArrayLike | None
    groups: ArrayLike | None


@dataclass(eq=False)
class Candidate:
    """A point of the grid, and how far it has come."""

    parameters: Parameters
    model: Forest  # not fitted
    spec: ForestSpec
    data: TrainingData
    rules: StoppingRules
    family: Family
    scorer: Scorer
    sign: int  # which makes a higher score better
    score_weights: Array | None
    n_trees: int = 0  # that `score` is from
    score: float = np.nan
    expected: float = np.inf  # a generous forecast of its score with all its trees

    @property
    def is_complete(self) -> bool:
        return self.n_trees == self.model.n_estimators

    def score_of(self, values: Array, find_leaves: Callable[[], Array]) -> float:
        """Return the score of the out-of-bag values from some of the trees."""
        data, reducer = self.data, self.spec.reducer
        found = Estimates(
            values,
            data.targets,
            data.weights,
            data.units,
            data.source,
            lambda: (self._held_out().forest, find_leaves()),
        )
        values = reducer.learnt_from(found).link_for_training_rows(found)(values)
        found = Decision(self.model, data.outcome).for_training_rows(replace(found, values=values))
        return self.sign * self.scorer(replace(found, weights=self.score_weights))

    def fitted_model(self) -> Forest:
        """Return the complete candidate."""
        model, sampling = self.model, self.family.plan(self.rules).sampling
        if sampling.was_made_fair and not self.spec.needs_out_of_bag:
            model.set_params(oob_score=True)  # without which a clone would draw other bags
        finish_fit(model, spec_of(model), self._held_out())
        return model

    def _held_out(self) -> OutOfBag:
        plan = self.family.plan(self.rules)
        trees = self.family.trees(self.n_trees, self.rules)
        bags = [Bag(plan.sampling, seed) for seed in self.family.seeds[: self.n_trees]]
        forest = start_forest(self.spec, self.data, plan.table).with_trees(
            of_one_width(trees), bags
        )
        return OutOfBag(forest, self.data, {plan.sampling.fingerprint}).learnt()


class _Reading:
    """The training data as one setting of a spec's `columns` has it."""

    def __init__(self, spec: ForestSpec, given: Given, n_threads: int) -> None:
        self.data = read_training_data(
            spec, given.X, given.y, given.fit_weights, given.groups, n_threads=n_threads
        )
        refuse_unscorable(self.data.outcome)
        self.score_weights = labels.read_weights(given.score_weights, self.data.n_rows)
        self._y = given.y
        self._by_criterion: dict[Criterion, TrainingData] = {spec.criterion: self.data}
        self._table: RankedTable | None = None

    def data_for(self, spec: ForestSpec) -> TrainingData:
        """Return the data with its targets as the spec's criterion needs them."""
        if spec.criterion not in self._by_criterion:
            columns = labels.target_columns(self._y)
            targets = spec.targets.read(columns, self.data.weights, spec.criterion)[1]
            self._by_criterion[spec.criterion] = replace(self.data, targets=targets)
        return self._by_criterion[spec.criterion]

    def plan(self, spec: ForestSpec, rules: StoppingRules) -> ForestPlan:
        growth = replace(spec.growth, **rules._asdict())
        sampler = replace(spec.sampler, is_scored=True)
        spec = replace(spec, growth=growth, sampler=sampler)
        plan = plan_forest(spec, self.data_for(spec), self._table)
        self._table = plan.table
        return plan


def make_candidates(
    estimator: Forest, grid: Grid | None, given: Given, scoring: Scoring, n_jobs: int | None
) -> list[Candidate]:
    """Check every point of the grid."""
    readings: dict[Key, _Reading] = {}

    def read(spec: ForestSpec) -> _Reading:
        if (key := _key(vars(spec.columns).values())) not in readings:
            readings[key] = _Reading(spec, given, count_threads(n_jobs))
        return readings[key]

    estimator = clone(estimator)
    if grid is None:
        grid = default_grid(estimator, read(_scorable_spec(estimator)).data.schema.n_columns)
    points = list(ParameterGrid(grid))
    if not points:
        raise ValueError("param_grid has no candidates. Pass None to search the default grid.")
    models = [copy.copy(estimator).set_params(**point) for point in points]
    specs = list(map(_scorable_spec, models))
    most_trees = max(model.n_estimators for model in models)

    seeds: dict[Key, list[int]] = {}
    families: dict[Key, Family] = {}
    candidates = []
    for point, model, spec in zip(points, models, specs, strict=True):
        reading = read(spec)
        data = reading.data_for(spec)
        settings = spec.settings(data)
        if (state := _key([model.random_state, spec.sampler.growing_share])) not in seeds:
            seeds[state] = seeds_of(copy.copy(model).set_params(n_estimators=most_trees))
        if (key := _family_key(model, spec, settings)) not in families:
            families[key] = Family(data.matrix, seeds[state], partial(reading.plan, spec), n_jobs)
        rules = StoppingRules(settings.max_depth, settings.min_samples_split)
        scorer = Scorer(model, data.outcome, scoring)
        scoring_parts = scorer, scorer.sign(data.targets), reading.score_weights
        candidates.append(Candidate(point, model, spec, data, rules, families[key], *scoring_parts))
    return candidates


def default_grid(estimator: Forest, n_columns: int) -> Grid:
    """Return a grid whose first point is the estimator as it is."""
    if is_classifier(estimator):
        counts = np.sqrt(n_columns) * np.array([0.5, 1, 2, 4])
    else:
        counts = n_columns * np.array([0.15, 1 / 3, 0.6, 1])
    own = estimator.get_params(deep=False)
    own_count = count_columns(own["max_features"], n_columns)
    others: dict[str, list[object]] = {
        "max_features": sorted(set(counts.astype(int).clip(1, n_columns).tolist()) - {own_count}),
        "min_samples_leaf": [1, 3, 8, 20],
        "max_samples": [None, 0.7],  # less would look better than it is, with more trees per row
    }
    return {
        name: [own[name], *(value for value in values if _key([value]) != _key([own[name]]))]
        for name, values in others.items()
    }


def _scorable_spec(model: Forest) -> ForestSpec:
    if not (spec := spec_of(model)).sampler.bootstrap:
        raise ValueError(
            "With bootstrap=False every tree gets every row, so none is out of bag to score it. "
            "Set bootstrap=True, or use GridSearchCV."
        )
    return spec


def _family_key(model: Forest, spec: ForestSpec, settings: Settings) -> Key:
    """Return what candidates must have in common to share trees."""
    parameters = model.get_params(deep=False) | {"max_features": settings.max_features}
    parameters |= dict.fromkeys(["n_estimators", "decision_threshold"])
    # A shallower tree's leaves hold the means of a deeper one's nodes, unless other rows fill them.
    is_plain_mean = spec.reducer.summed == "mean" and not (
        spec.payload or spec.sampler.growing_share
    )
    # Other rules spend or prune across the whole tree.
    is_local = not (settings.max_leaf_nodes or settings.ccp_alpha) and settings.monotonic is None
    if is_plain_mean and is_local:
        parameters |= dict.fromkeys(StoppingRules._fields)
    return _key(parameters.values())


def _key(values: Iterable[object]) -> Key:
    """Compare plain values by type and value, as 1 and 1.0 differ here, and others by identity."""
    return tuple((type(v), v) if isinstance(v, Real | str) else id(v) for v in values)
