"""The line of the centring, against scikit-learn's ridge and the analysis of variance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from rforest._model.causal.ridge import cross_fit, level_penalty


def test_each_fold_is_predicted_by_a_ridge_of_the_others():
    rng = np.random.default_rng(0)
    X, weights, folds = rng.normal(size=(200, 6)), rng.random(200), np.arange(200) % 5
    y = X[:, :2] + rng.normal(size=(200, 2))
    ridge, options = Ridge(3, fit_intercept=False), {"sample_weight": weights}
    expected = cross_val_predict(ridge, X, y, cv=PredefinedSplit(folds), params=options)
    found = cross_fit(sparse.csc_array(X), np.full(6, 3.0), y, weights, folds)
    assert_allclose(found, expected, atol=2e-3)


def test_the_penalty_of_levels_is_the_ratio_of_the_two_variances():
    rng = np.random.default_rng(0)
    levels, noise = rng.integers(4000, size=20_000), 2 * rng.normal(size=20_000)
    values, weights = noise + rng.normal(size=4000)[levels], np.ones(20_000)
    assert level_penalty(levels, values, weights) == pytest.approx(4, rel=0.15)
    assert level_penalty(levels, noise, weights) is None
