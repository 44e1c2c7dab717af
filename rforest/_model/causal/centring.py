"""What X alone says of a row's outcome or treatment, learnt from the other units.

Errors in these two multiply into a bias of every effect. A forest flattens trends, and is noisy
where there are none. So it is blended with a straight line, by weights that may also stretch both.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ..._forest.explain.mean import dense
from ..._forest.settings import Criterion
from ..._forest.targets import Targets
from ..._forest.types import Array
from ..fitted import FittedForest
from ..outcomes import Regression
from ..reducers import Aggregation
from ..samplers import Sampler
from ..spec import ForestSpec, Growth
from .ratios import root_mean_square
from .rows import Rows

# On the simulations of bench/compare_causal.py, extra-trees erred 5 to 20% less than others.
_N_TREES, _LEAF_ROWS = 128, 5
_N_FOLDS = 10
_MOST_LINEAR_FEATURES = 256
_MOST_DEVIATIONS = 4  # from its mean; a value beyond would steer the line


def expected_values(spec: ForestSpec, rows: Rows, values: Array) -> tuple[Array, FittedForest]:
    """Return what to expect in each row, and the forest."""
    weights = rows.weights
    mean = np.average(values, weights=weights)
    unit = root_mean_square(values - mean, weights) or 1.0
    values = (values - mean) / unit
    by_forest, forest = _by_forest(spec, rows, values)
    parts = np.column_stack([by_forest, _by_line(rows, values)])
    parts -= np.average(parts, 0, weights)
    # Leaving a row out tilts its estimate against its own value, so no weight may be negative.
    roots = np.sqrt(weights)
    blend = nnls(roots[:, None] * parts, roots * values)[0]
    return mean + unit * (parts * blend).sum(axis=1), forest


def _by_forest(spec: ForestSpec, rows: Rows, values: Array) -> tuple[Array, FittedForest]:
    spec = replace(
        spec,
        sampler=Sampler(bootstrap=True, replace=False, max_samples=0.5),
        targets=Regression,
        reducer=Aggregation(),
        growth=Growth(
            splitter="random", min_samples_leaf=_LEAF_ROWS, max_features=spec.growth.max_features
        ),
    )
    targets = Targets.of_numbers(values[:, None], Criterion.SQUARED_ERROR)
    grown = rows.grow(spec, Regression(), targets, rows.weights, _N_TREES)
    return grown.estimates.values[:, 0], grown.forest


def _by_line(rows: Rows, values: Array) -> Array:
    """Cross-fit a ridge regression on the features that are numbers, unless those are very many."""
    features = np.flatnonzero(rows.data.schema.n_categories < 0)
    found = np.zeros(len(values))
    if not 0 < len(features) <= _MOST_LINEAR_FEATURES:
        return found
    X = np.column_stack([_standardised(rows, feature) for feature in features.tolist()])
    folds = rows.deal_folds(_N_FOLDS)
    parts = [np.flatnonzero(folds == fold) for fold in range(_N_FOLDS)]
    products = np.array([(X[p].T * rows.weights[p]) @ np.c_[X[p], values[p]] for p in parts])
    penalty = len(features) * np.eye(len(features))
    for part, others in zip(parts, products.sum(axis=0) - products, strict=True):
        found[part] = X[part] @ np.linalg.solve(others[:, :-1] + penalty, others[:, -1])
    return found


def _standardised(rows: Rows, feature: int) -> Array:
    """A missing value becomes the mean."""
    column = dense(rows.data.features[:, [feature]])[:, 0].astype(np.float64)
    weights = rows.weights * ~np.isnan(column)
    if not weights.any():
        return np.zeros(len(column))
    column = np.nan_to_num(column - np.average(np.nan_to_num(column), weights=weights))
    column /= root_mean_square(column, weights) or 1.0
    return column.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
