"""Threads that share a tree grow the one that a single thread grows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import features, outputs, targets, with_gaps

import rforest
from rforest._forest.grow import growing, sharing


@pytest.mark.parametrize(
    ("kind", "parameters", "n_shared"),
    [
        (rforest.RandomForestClassifier, {"n_estimators": 4}, 1),
        (rforest.RandomForestRegressor, {"n_estimators": 2, "categorical_features": [4]}, 2),
        (rforest.RandomForestQuantileRegressor, {"n_estimators": 1}, 1),
        (rforest.ExtraTreesRegressor, {"n_estimators": 1, "ccp_alpha": 1e-4}, 1),
        (rforest.RandomForestRegressor, {"n_estimators": 1, "max_leaf_nodes": 50}, 0),
    ],
)
def test_left_over_trees_are_shared_and_keep_their_bits(kind, parameters, n_shared, monkeypatch):
    calls = []

    def counted(*arguments):
        calls.append(arguments[-1])
        return sharing.build_in_threads(*arguments)

    monkeypatch.setattr(growing, "build_in_threads", counted)
    rng = np.random.default_rng(0)
    n_rows = sharing.FEWEST_SHARED_ROWS
    X = with_gaps(np.c_[features(rng, n_rows), rng.integers(200, size=n_rows)])
    y = targets(rng, X, kind().criterion)
    alone, shared = (kind(random_state=0, n_jobs=n, **parameters).fit(X, y) for n in (1, 3))
    assert calls == [3] * n_shared
    assert_array_equal(outputs(shared, X), outputs(alone, X))
    assert_array_equal(shared.apply(X), alone.apply(X))
    assert_array_equal(shared.feature_importances_, alone.feature_importances_)
