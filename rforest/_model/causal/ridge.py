"""Cross-fitted ridge regression on a table's numbers, and on a flag for each level of a category.

BLAS rounds differently from one processor to the next, so this uses sparse products instead.
"""

import numpy as np
from scipy import sparse

from ..._forest.types import Array, Matrix, nonzero_cells
from ..._input.schema import Schema
from .ratios import centred, means_within, root_mean_square

_MOST_DEVIATIONS = 10  # from its mean; a value beyond would steer the line
_MOST_STEPS, _TOLERANCE = 50, 1e-4
_CHANCE_DEVIATIONS = 3
_CHANCE_DEVIATIONS_OF_SLOPES = 5  # the best of many numbers reaches more


def standardised(X: Matrix, features: Array, weights: Array) -> sparse.csc_array:
    """Return a column of ones, the features, and their ranks, by which a line can bend."""
    rows, cells = [np.arange(len(weights), dtype=np.int32)], [np.ones(len(weights))]
    total = weights.sum()
    for own, nonzero in nonzero_cells(X, features):
        # A last entry stands for all the zeros.
        values, has_zeros = np.append(nonzero.astype(np.float64), 0), len(own) < len(weights)
        shares = np.append(weights[own], max(total - weights[own].sum(), 0) * has_zeros)
        is_known = ~np.isnan(values)
        values, shares = np.nan_to_num(values), shares * is_known
        distinct, places = np.unique(values, return_inverse=True)
        masses = np.bincount(places, shares)
        ranks = masses.cumsum() - masses / 2
        # One value gives no column, and two need no ranks.
        for form in [distinct, ranks][: max(int(np.count_nonzero(masses)) - 1, 0)]:
            scores = form - np.average(form, weights=masses)
            scores /= root_mean_square(scores, masses) or 1.0
            scores = scores.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)[places] * is_known
            # Zeros stay zeros. The column of ones makes up for the shift.
            rows.append(own)
            cells.append(scores[:-1] - scores[-1] * has_zeros)
    starts = np.cumsum([0, *map(len, rows)])
    starts = starts.astype(np.promote_types(np.int32, np.min_scalar_type(-starts[-1] - 1)))
    shape = len(weights), len(rows)
    return sparse.csc_array((np.concatenate(cells), np.concatenate(rows), starts), shape)


def number_levels(X: Matrix, schema: Schema) -> tuple[list[Array], list[Array]]:
    """Return each row's level, in each category and in each column that may hold codes of one.

    Those are whole numbers, such as the sites of a trial, of which most are not 0. Missing values
    are a level too, and the second list has their rows.
    """
    found, missing, n_rows, is_category = [], [], X.shape[0], schema.n_categories >= 0
    for feature, (rows, values) in enumerate(nonzero_cells(X, np.arange(X.shape[1]))):
        if is_category[feature] or (2 * len(rows) > n_rows and not (values % 1 > 0).any()):
            column = np.zeros(n_rows)
            column[rows] = values
            distinct, levels = np.unique(column, return_inverse=True)
            if 2 - is_category[feature] < len(distinct) < n_rows:
                found.append(levels.astype(np.int32))
                code = schema.kind_of(feature).read(np.nan) if is_category[feature] else np.nan
                missing.append(np.flatnonzero(np.isnan(column) | (column == code)))
    return found, missing


def flags_of(levels: Array, values: Array | None = None) -> sparse.csc_array:
    """Return a column for each level, with a 1 in its rows, or with their values."""
    cells = np.ones(len(levels)) if values is None else values
    return sparse.csc_array((cells, (np.arange(len(levels)), levels)))


def level_penalty(
    levels: Array, values: Array, weights: Array, least_deviations: float = _CHANCE_DEVIATIONS
) -> float | None:
    """Return the variance within levels over that between them, unless chance explains the latter.

    This is the penalty under which a ridge gives the best linear estimates of the levels' means.
    """
    correlation, deviations = correlation_within(levels, values, weights)
    return max(1 / correlation - 1, _TOLERANCE) if deviations > least_deviations else None


def level_slopes(
    levels: Array, numbers: sparse.csc_array, values: Array, weights: Array
) -> tuple[sparse.csc_array, float] | None:
    """Return terms for each level's own slope, and their penalty, if the slopes clearly differ.

    They are in the one number where they differ most. The first of the `numbers` is a constant.
    """
    # The levels' means would pass for slopes in a number that is constant within each.
    values = values - means_within(levels, values, weights)[levels]
    sums = flags_of(levels, weights * values).T @ numbers
    x = numbers[:, [1 + int(sums.power(2).sum(axis=0)[1:].argmax())]].toarray()[:, 0]
    penalty = level_penalty(levels, values * x, weights, _CHANCE_DEVIATIONS_OF_SLOPES)
    return None if penalty is None else (flags_of(levels, x), penalty)


def correlation_within(levels: Array, values: Array, weights: Array) -> tuple[float, float]:
    """Return the correlation of two rows of one level, and by how many errors it differs from 0."""

    def over_pairs(terms: Array) -> float:
        return float(np.square(np.bincount(levels, terms)).sum() - np.square(terms).sum())

    values = centred(values, weights)
    terms = weights * values / (root_mean_square(values, weights) or 1.0)
    products, by_chance = over_pairs(terms), np.sqrt(2 * max(over_pairs(np.square(terms)), 1))
    return products / (over_pairs(weights) or 1), products / by_chance


def cross_fit(
    X: sparse.csc_array, penalties: Array, values: Array, weights: Array, folds: Array
) -> Array:
    """Predict each column of `values`, in each fold from the other folds."""
    found, squares = np.zeros(values.shape), X.power(2).T
    for fold in range(folds.max() + 1):
        is_own = folds == fold
        others = weights * ~is_own
        diagonal = squares @ others + penalties
        for column, target in zip(found.T, values.T, strict=True):
            column[is_own] = (X @ _solve(X, penalties, diagonal, target, others))[is_own]
    return found


def _solve(
    X: sparse.csc_array, penalties: Array, diagonal: Array, values: Array, weights: Array
) -> Array:
    """Return the coefficients, by conjugate gradients that the `diagonal` preconditions."""
    transposed = X.T
    found, gradient = np.zeros(len(penalties)), transposed @ (weights * values)
    direction = gradient / diagonal
    size = first_size = (gradient * direction).sum()
    for _ in range(_MOST_STEPS):
        if size <= _TOLERANCE**2 * first_size:
            break
        change = transposed @ (weights * (X @ direction)) + penalties * direction
        step = size / (direction * change).sum()
        found, gradient = found + step * direction, gradient - step * change
        size, before = (gradient * gradient / diagonal).sum(), size
        direction = gradient / diagonal + size / before * direction
    return found
