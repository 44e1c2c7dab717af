"""From a grid of parameters to forests that are ready to grow, on data that is read once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid

from .._estimators.base import TrainingData
from .._estimators.forest_base import Forest
from .._estimators.out_of_bag import Estimates, Scorer
from .._estimators.out_of_bag.scoring import Scoring
from .._estimators.parameters import count_features
from .._forest.grow.growing import ForestPlan
from .._forest.grow.table import RankedTable
from .._forest.settings import Settings
from .._forest.types import Array
from .._input import labels
from .._input.containers import TableLike
from .cuts import Limits
from .families import Family

Parameters: TypeAlias = dict[str, object]
Key: TypeAlias = tuple[object, ...]
Grid: TypeAlias = Mapping[str, Sequence[object]] | Sequence[Mapping[str, Sequence[object]]]

#: The parameters on which it depends what features X becomes.
_READING = ("categorical_features", "monotonic_cst")


@dataclass(eq=False)
class Candidate:
    """A point of the grid, and how far it has come."""

    parameters: Parameters
    forest: Forest  # it knows the data's columns and classes, but has no trees
    data: TrainingData
    limits: Limits
    family: Family
    scorer: Scorer
    n_trees: int = 0  # that `score` is from
    score: float = np.nan
    expected: float = np.inf  # a generous forecast of its score with all its trees

    @property
    def is_complete(self) -> bool:
        return self.n_trees == self.forest.n_estimators

    def score_of(self, values: Array, find_leaves: Callable[[], Array]) -> float:
        """Return the score, by which higher is better, of the values from some of the trees."""
        forest, data = self.forest, self.data
        units = data.copies if data.groups is None else data.groups
        forest._calibrate_on(values, data.targets, data.weights)
        values = forest._cross_fitted(values, data.targets, data.weights, units)(values)
        estimates = Estimates(values, lambda: (self._with_trees(), find_leaves()))
        return self.scorer.sign * self.scorer(estimates)

    def fitted_forest(self) -> Forest:
        """Return the complete candidate as a model."""
        forest, plan = self._with_trees(), self.family.plan(self.limits)
        if plan.sampling.was_made_fair and not forest._needs_out_of_bag():
            forest.oob_score = True  # without which a clone would draw other bags
        forest._finish_fit(self.data, plan)
        forest._tell_members()
        return forest

    def _with_trees(self) -> Forest:
        forest, plan = self.forest._twin(), self.family.plan(self.limits)
        forest._reset_cache()
        forest.estimators_ = []
        trees = self.family.trees(self.n_trees, self.limits)
        seeds = self.family.seeds[: self.n_trees]
        forest._add_trees(trees, seeds, plan.sampling, plan.settings.max_features)
        return forest


class Given(NamedTuple):
    """The arguments of the search's `fit`."""

    X: TableLike
    y: ArrayLike
    fit_weights: ArrayLike | None
    score_weights: ArrayLike | None
    groups: ArrayLike | None


class _Reading:
    """The training data as one setting of the `_READING` parameters has it."""

    def __init__(self, forest: Forest, given: Given) -> None:
        self.forest, self._y = clone(forest), given.y
        self.data = self.forest._read_training_data(
            given.X, given.y, given.fit_weights, given.groups
        )
        self.score_weights = labels.read_weights(given.score_weights, self.data.features.shape[0])
        self._by_criterion = {getattr(forest, "criterion", None): self.data}
        self._table: RankedTable | None = None

    def data_for(self, forest: Forest) -> TrainingData:
        """Return the data with its targets as the forest's criterion needs them."""
        criterion = getattr(forest, "criterion", None)
        if criterion not in self._by_criterion:
            targets = forest._read_targets(labels.target_columns(self._y))
            self._by_criterion[criterion] = replace(self.data, targets=targets)
        return self._by_criterion[criterion]

    def plan(self, forest: Forest, n_jobs: int | None, limits: Limits) -> ForestPlan:
        twin = _changed(forest, oob_score=True, n_jobs=n_jobs, **limits._asdict())
        plan = twin._plan(self.data_for(forest), self._table)
        self._table = plan.table
        return plan


def make_candidates(
    estimator: Forest,
    grid: Grid | None,
    given: Given,
    scoring: Scoring,
    n_jobs: int | None,
) -> list[Candidate]:
    """Check every point of the grid."""
    readings: dict[Key, _Reading] = {}

    def read(forest: Forest) -> _Reading:
        key = _key(getattr(forest, name, None) for name in _READING)
        if key not in readings:
            readings[key] = _Reading(forest, given)
        return readings[key]

    estimator = clone(estimator)
    if grid is None:
        grid = default_grid(estimator, read(_checked(estimator, {})).data.schema.n_columns)
    points = list(ParameterGrid(grid))
    if not points:
        raise ValueError("param_grid has no candidates. Pass None to search the default grid.")
    forests = [_checked(estimator, point) for point in points]
    most_trees = max(forest.n_estimators for forest in forests)

    seeds: dict[Key, list[int]] = {}
    families: dict[Key, Family] = {}
    candidates = []
    for point, forest in zip(points, forests, strict=True):
        reading = read(forest)
        forest = _changed(reading.forest, **vars(forest))
        data = reading.data_for(forest)
        settings = forest._read_settings(data.features.shape[0])
        if (state := _key([forest.random_state])) not in seeds:
            seeds[state] = _changed(forest, n_estimators=most_trees)._draw_seeds()
        if (key := _family_key(forest, settings, data)) not in families:
            make_plan = partial(reading.plan, forest, n_jobs)
            families[key] = Family(data.matrix, seeds[state], make_plan, n_jobs)
        limits = Limits(settings.max_depth, settings.min_samples_split)
        scorer = Scorer(forest, data.targets, scoring, data.source, reading.score_weights)
        candidates.append(Candidate(point, forest, data, limits, families[key], scorer))
    return candidates


def default_grid(estimator: Forest, n_columns: int) -> Grid:
    """Return a grid whose first point is the estimator as it is."""
    if is_classifier(estimator):
        counts = np.sqrt(n_columns) * np.array([0.5, 1, 2, 4])
    else:
        counts = n_columns * np.array([0.15, 1 / 3, 0.6, 1])
    own = estimator.get_params(deep=False)
    own_count = count_features(own["max_features"], n_columns)
    others: dict[str, list[object]] = {
        "max_features": sorted(set(counts.astype(int).clip(1, n_columns).tolist()) - {own_count}),
        "min_samples_leaf": [1, 3, 8, 20],
        "max_samples": [None, 0.7],  # less would look better than it is, with more trees per row
    }
    return {
        name: [own[name], *(value for value in values if _key([value]) != _key([own[name]]))]
        for name, values in others.items()
    }


def _checked(estimator: Forest, point: Parameters) -> Forest:
    forest = estimator._twin().set_params(**point)
    forest._validate_params()
    if not forest.bootstrap:
        raise ValueError(
            "With bootstrap=False every tree gets every row, so none is out of bag to score it. "
            "Set bootstrap=True, or use GridSearchCV."
        )
    return forest


def _changed(forest: Forest, **attributes: object) -> Forest:
    twin = forest._twin()
    twin.__dict__.update(attributes)
    return twin


def _family_key(forest: Forest, settings: Settings, data: TrainingData) -> Key:
    """Return what candidates must have in common to share trees."""
    parameters = forest.get_params(deep=False) | {"max_features": settings.max_features}
    del parameters["n_estimators"]
    # A cut gives the mean of nodes' values. Other rules spend or prune across the whole tree.
    is_plain_mean = forest.aggregation == "mean" and forest._leaf_payload(data) is None
    is_local = not (settings.max_leaf_nodes or settings.ccp_alpha) and settings.monotonic is None
    if is_plain_mean and is_local:
        parameters |= dict.fromkeys(Limits._fields)
    return _key(parameters.values())


def _key(values: Iterable[object]) -> Key:
    """Compare plain values by type and value, as 1 and 1.0 differ here, and others by identity."""
    return tuple((type(v), v) if isinstance(v, Real | str) else id(v) for v in values)
