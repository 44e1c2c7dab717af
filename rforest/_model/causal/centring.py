"""What X alone says of a row's outcome or treatment, learnt from the other units.

Errors in these two multiply into a bias of every effect. A forest flattens trends and the means of
levels, and is noisy where there are none. So it is blended with a straight line, by weights that
may also stretch both.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._forest.gains import importances_of
from ..._forest.settings import Criterion
from ..._forest.targets import Targets
from ..._forest.types import Array
from ..fitted import FittedForest
from ..outcomes import Regression
from ..reducers import Aggregation
from ..samplers import Sampler
from ..spec import ForestSpec, Growth
from .design import may_confound
from .ratios import centred, root_mean_square
from .ridge import cross_fit, flags_of, level_penalty, level_slopes
from .rows import Rows

# On the simulations of bench/compare_causal.py, extra-trees erred 5 to 20% less than others.
# With 128 trees, the error of the effects was under 1% lower on average.
_N_TREES, _LEAF_ROWS = 96, 5
_SLIGHT_PENALTY = 0.1  # in rows
_MOST_PAIRS = 5000  # of a category and a number; a look at more would outlast the forests


def expected_values(spec: ForestSpec, rows: Rows, values: Array) -> tuple[Array, FittedForest]:
    """Return what to expect in each row, and the forest."""
    found, forest = _smooth(spec, rows, values[:, None])
    return found[:, 0], forest


def main_features(forest: FittedForest) -> Array:
    """Return the features whose importance is at least the mean."""
    usable = forest.shape.usable_features
    importances = importances_of(forest.shape, forest.trees)[usable]
    return usable[importances >= min(np.mean(importances), np.max(importances))]


def outcome_residuals(
    spec: ForestSpec, rows: Rows, y: Array, treatment: Array, surprise: Array, drivers: Array | None
) -> Array:
    """Return y, less what X says of it. The `surprise` is the treatment, less the propensity.

    What is learnt is y without the overall effect. Otherwise the other rows' treatments would show
    in a row's residual, which biases the effect if they depend on its own, as in matched pairs.
    The same smoothing of the treatment tells what the residuals would be under another effect.

    Only the error that follows the treatment's `drivers` biases an effect. A forest of those
    features alone sees it more sharply, and takes it out whole.
    """
    instrument = rows.weights * centred(surprise, rows.weights)
    instrument /= abs(instrument).max()
    y = centred(y, rows.weights)
    guess = (instrument * y).sum() / (instrument * treatment).sum()
    both = np.c_[y - guess * treatment, treatment]
    left = both - _smooth(spec, rows, both)[0]
    if drivers is not None:
        scales = _spreads(left, rows.weights)
        found = scales * centred(_by_forest(spec, rows, left / scales, drivers)[0], rows.weights)
        left = (left - found) / _inflation(left, found, instrument)
    # Shrunken means of levels would leave part of the confounding, so these are taken out whole.
    if strata := _strata(rows, both):
        flags = sparse.hstack([flags_of(own) for own in strata], "csc")
        penalties = np.full(flags.shape[1], _SLIGHT_PENALTY)
        found = cross_fit(flags, penalties, left, rows.weights, rows.folds_of_line)
        # A level's rows share their errors, which raises the true variance by about this factor.
        left = (left - found) / np.sqrt(_inflation(left, found, instrument))
    more = (instrument * left[:, 0]).sum() / (instrument * left[:, 1]).sum()
    return left[:, 0] - more * left[:, 1] + (guess + more) * surprise


def _inflation(left: Array, found: Array, instrument: Array) -> float:
    """Return by what factor a row's own treatment grows in what is `left`, if `found` is taken out.

    That was learnt from other rows' residuals, which hold this row's values with the sign reversed.
    The factor cancels in the slope, but it would stay in the standard errors.
    """
    return max(1 - float((instrument * found[:, 1]).sum() / (instrument * left[:, 1]).sum()), 1)


def _strata(rows: Rows, both: Array) -> list[Array]:
    """Return the levels of the columns that may confound y and the treatment, beyond a line."""
    if not rows.levels:
        return []
    values = centred(both, rows.weights)
    values /= _spreads(values, rows.weights)
    y, w = (values - _by_numbers(rows, values)[0]).T
    return [own for own in rows.levels if may_confound(own, rows.units_of_line, y, w, rows.weights)]


def _smooth(spec: ForestSpec, rows: Rows, values: Array) -> tuple[Array, FittedForest]:
    """Predict all columns by the same weights on other rows. The blend suits the first."""
    weights = rows.weights
    means = np.average(values, 0, weights)
    scales = _spreads(values - means, weights)
    values = (values - means) / scales
    by_forest, forest = _by_forest(spec, rows, values)
    parts = [centred(part, weights) for part in (by_forest, _by_line(rows, values))]
    blend = _blend(parts[0][:, 0], parts[1][:, 0], values[:, 0], weights)
    return means + scales * (blend[0] * parts[0] + blend[1] * parts[1]), forest


def _spreads(values: Array, weights: Array) -> Array:
    return np.array([root_mean_square(own, weights) or 1.0 for own in values.T])


def _blend(first: Array, second: Array, values: Array, weights: Array) -> tuple[float, float]:
    """Return the two factors, by least squares.

    Leaving a row out tilts its estimate against its own value, so neither may be negative.
    """
    aa, ab, bb = ((weights * a * b).sum() for a, b in ([first] * 2, [first, second], [second] * 2))
    ay, by = (max((weights * part * values).sum(), 0) for part in (first, second))
    a, b, determinant = ay * bb - by * ab, by * aa - ay * ab, aa * bb - ab * ab
    if min(a, b, determinant) > 0:
        return a / determinant, b / determinant
    a, b = ay / (aa or 1), by / (bb or 1)
    return (a, 0) if a * ay > b * by else (0, b)


def _by_forest(
    spec: ForestSpec, rows: Rows, values: Array, only: Array | None = None
) -> tuple[Array, FittedForest]:
    # All features left a fifth less bias than 70% of them, but whoever asks for few wants speed.
    asked = spec.growth.max_features
    max_features = 1.0 if isinstance(asked, float) and asked > 0.5 else asked
    spec = replace(
        spec,
        sampler=Sampler(bootstrap=True, replace=False, max_samples=0.5),
        targets=Regression,
        reducer=Aggregation(),
        # A level's mean target would give away the treatments of a block that was not recognised.
        columns=replace(spec.columns, guards_categories=False),
        growth=Growth(
            splitter="random",
            min_samples_leaf=_LEAF_ROWS,
            max_features=max_features,
            only_features=only,
        ),
    )
    targets = Targets.of_numbers(values, Criterion.SQUARED_ERROR)
    grown = rows.grow(spec, Regression(values.shape[1]), targets, rows.weights, _N_TREES)
    return grown.estimates.values, grown.forest


def _by_numbers(rows: Rows, values: Array) -> tuple[Array, Array]:
    """Return what a line in the numbers predicts, and its penalties."""
    n_numbers = rows.numbers.shape[1] - 1
    penalties = np.array([_SLIGHT_PENALTY, *[n_numbers] * n_numbers])
    return cross_fit(rows.numbers, penalties, values, rows.weights, rows.folds_of_line), penalties


def _by_line(rows: Rows, values: Array) -> Array:
    """Fit the numbers, and then also the categories whose levels differ in what those leave."""
    found, penalties = _by_numbers(rows, values)
    terms = list(_terms_of_levels(rows, (values - found)[:, 0]))
    if not terms:
        return found
    X = sparse.hstack([rows.numbers, *(part for part, _ in terms)], "csc")
    penalties = np.concatenate([penalties, *(np.full(part.shape[1], own) for part, own in terms)])
    return cross_fit(X, penalties, values, rows.weights, rows.folds_of_line)


def _terms_of_levels(rows: Rows, left: Array) -> Iterator[tuple[sparse.csc_array, float]]:
    """Yield a category's means or slopes, with their penalty, where those differ between levels."""
    seeks_slopes = 0 < len(rows.levels) * (rows.numbers.shape[1] - 1) <= _MOST_PAIRS
    for levels in rows.levels:
        if penalty := level_penalty(levels, left, rows.weights):
            yield flags_of(levels), penalty
        if seeks_slopes and (slopes := level_slopes(levels, rows.numbers, left, rows.weights)):
            yield slopes
