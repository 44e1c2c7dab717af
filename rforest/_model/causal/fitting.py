"""From a spec and a study's data to a causal forest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.treatment import read_row_numbers, read_treatment
from ..fitted import FittedForest
from ..spec import ForestSpec
from ..training_data import TrainingData
from .centring import expected_values
from .effects import LocalEffect
from .overlap import check_arms, find_chances, find_doses
from .ranking import rank_in_turn
from .rows import Rows, grow_effects
from .study import Study


class Given(NamedTuple):
    """The arguments of `fit` that no other forest has."""

    treatment: ArrayLike
    propensity: ArrayLike | None
    expected_outcome: ArrayLike | None


def fit_causal_forest(
    spec: ForestSpec,
    data: TrainingData,
    given: Given,
    n_trees: int,
    seed: int,
    n_jobs: int | None,
    verbose: bool,
) -> FittedForest:
    """`data` has y as its targets."""
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    if weights.min() < 0:
        raise ValueError("A causal forest takes no negative weights.")
    y, weights = data.targets.values[:, 0], weights / weights[weights > 0].mean()
    treatment, is_binary = read_treatment(given.treatment, weights > 0)
    rows = Rows(data, weights, _units_of(data, treatment), np.random.default_rng(seed), n_jobs)
    check_arms(rows, treatment, is_binary)

    find_propensity = find_chances if is_binary else find_doses
    propensity, variances = find_propensity(spec, rows, treatment, given.propensity)
    if given.expected_outcome is None:
        residuals = y - expected_values(spec, rows, y)[0]
    else:
        residuals = y - read_row_numbers(given.expected_outcome, "expected_outcome", len(y))

    centred = residuals, treatment - propensity
    ranks, heterogeneity = rank_in_turn(spec, rows, *centred)
    grown = grow_effects(spec, rows, *centred, weights, n_trees, verbose)
    assert isinstance(grown.forest.reducer, LocalEffect)
    reducer = grown.forest.reducer.stretched(grown.estimates)
    study = Study(
        weights=weights,
        units=rows.units,
        treatment=treatment,
        is_binary=is_binary,
        propensity=propensity,
        variances=variances,
        residuals=residuals,
        effects=reducer.link(grown.estimates.values)[:, 0],
        ranks=ranks,
        heterogeneity=heterogeneity,
    )
    return grown.forest.with_rules(study, reducer)


def _units_of(data: TrainingData, treatment: Array) -> Array:
    """Without groups, rows belong together if they are copies in X, y and the treatment."""
    if data.groups is not None:
        return data.groups
    both = Targets((), np.c_[data.targets.values, treatment], None)
    copies = replace(data, targets=both).copies
    return np.arange(data.n_rows, dtype=np.int32) if copies is None else copies
