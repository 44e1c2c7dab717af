"""From a spec and a study's data to a causal forest."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._forest.sampling import with_mean_one
from ..._forest.types import Array, dense, within_float32
from ..._input.treatment import read_row_numbers, read_treatment
from ..fitted import FittedForest
from ..fitting import summarize
from ..identifiers import without_identifiers
from ..spec import ForestSpec
from ..training_data import TrainingData
from .centring import outcome_residuals
from .design import find_design
from .effects import LocalEffect
from .overlap import check_arms, find_chances, find_doses
from .ranking import rank_and_test
from .ridge import number_levels
from .rows import Rows, grow_effects
from .study import Study


class Given(NamedTuple):
    """The arguments of `fit` that no other forest has."""

    treatment: ArrayLike
    propensity: ArrayLike | None
    expected_outcome: ArrayLike | None
    row_order: Array | None  # see `index_checksums`


def fit_causal_forest(
    spec: ForestSpec,
    data: TrainingData,
    given: Given,
    n_trees: int,
    seed: int,
    n_jobs: int | None,
    verbose: bool,
) -> FittedForest:
    """`data` has y as its targets, and still has the columns that identify rows or groups."""
    weights = np.ones(data.n_rows) if data.weights is None else data.weights
    if weights.min() < 0:
        raise ValueError("A causal forest takes no negative weights.")
    y, weights = data.targets.values[:, 0], with_mean_one(weights)
    treatment, is_binary = read_treatment(given.treatment, weights > 0)
    _refuse_outcome_in_features(data, y)
    levels, missing = number_levels(data.features, data.schema)
    data = without_identifiers(data, None)
    design = find_design(data, treatment, weights, levels, missing)
    if design.n_apart and given.propensity is None:
        warnings.warn(
            f"{design.n_apart:,} rows have no block, and the blocks confound the treatment. So "
            "these rows are left out of all comparisons, and borrow their effects from the others. "
            "If they are a stratum of their own, give them a label.",
            stacklevel=3,
        )
    table, random = data.table_for_growth(spec.settings(data)), np.random.default_rng(seed)
    rows = Rows(data, table, weights, design, levels, random, n_jobs)
    check_arms(rows, treatment, is_binary)

    find_propensity = find_chances if is_binary else find_doses
    propensity, variances, drivers = find_propensity(spec, rows, treatment, given.propensity)
    # A slope leans to the rows whose dose varies most, and these weights undo that.
    rows = rows if is_binary else rows.by_precision(variances)
    if given.expected_outcome is None:
        residuals = outcome_residuals(spec, rows, y, treatment, treatment - propensity, drivers)
    else:
        residuals = y - read_row_numbers(given.expected_outcome, "expected_outcome", len(y))
        if np.ptp(y) and not residuals.any():
            raise ValueError("expected_outcome is y itself. It must be predicted from other rows.")

    in_slopes = rows.weights
    rows = replace(rows, weights=weights, levels=[])  # which frees what the centring has cached
    centred = residuals, treatment - propensity
    ranks, heterogeneity = rank_and_test(spec, rows, *centred, n_trees)
    grown = grow_effects(spec, rows, *centred, in_slopes, n_trees, verbose)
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
        index=given.row_order,
    )
    summary = summarize(replace(data, groups=rows.units), table)
    return replace(grown.forest, summary=summary).with_rules(study, reducer)


def _refuse_outcome_in_features(data: TrainingData, y: Array) -> None:
    """The centring would explain all of y, and leave an effect of 0 with a narrow interval."""
    X, y = data.features, within_float32(y).astype(np.float32)
    first = dense(X[:1]).astype(np.float32)[0]
    for feature in np.flatnonzero(first == y[0]) if y.min() < y.max() else ():
        if np.array_equal(dense(X[:, [feature]]).astype(np.float32)[:, 0], y):
            column = data.schema.column_title(int(data.schema.column_of_feature[feature]))
            raise ValueError(f"X holds the outcome itself, as {column}. Leave it out of X.")
