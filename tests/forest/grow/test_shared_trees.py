"""Threads that share a tree grow the one that a single thread grows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import features, outputs, targets, with_gaps

import rforest
from rforest._forest.grow import growing, sharing


@pytest.mark.parametrize(
    ("kind", "parameters", "n_sharing"),
    [
        (rforest.RandomForestClassifier, {"n_estimators": 5}, [3]),
        (rforest.RandomForestClassifier, {"n_estimators": 7}, []),
        (rforest.RandomForestRegressor, {"n_estimators": 2, "categorical_features": [4]}, [2, 2]),
        (rforest.RandomForestQuantileRegressor, {"n_estimators": 1}, [3]),
        (rforest.ExtraTreesRegressor, {"n_estimators": 1, "ccp_alpha": 1e-4}, [3]),
        (rforest.RandomForestRegressor, {"n_estimators": 1, "max_leaf_nodes": 50}, []),
    ],
)
def test_left_over_trees_are_shared_and_keep_their_bits(kind, parameters, n_sharing, monkeypatch):
    calls = []

    def counted(*arguments):
        calls.append(arguments[-2])
        return sharing.build_in_threads(*arguments)

    monkeypatch.setattr(growing, "build_in_threads", counted)
    rng = np.random.default_rng(0)
    n_rows = 3 * sharing.ROWS_PER_THREAD
    X = with_gaps(np.c_[features(rng, n_rows), rng.integers(200, size=n_rows)])
    y = targets(rng, X, kind().criterion)
    alone, shared = (kind(random_state=0, n_jobs=n, **parameters).fit(X, y) for n in (1, 4))
    assert calls == n_sharing
    assert_array_equal(outputs(shared, X), outputs(alone, X))
    assert_array_equal(shared.apply(X), alone.apply(X))
    assert_array_equal(shared.feature_importances_, alone.feature_importances_)


@pytest.mark.parametrize("n_estimators", [1, 3, 100])
def test_a_fit_allocates_scratch_for_no_more_threads_than_it_repays(n_estimators, monkeypatch):
    monkeypatch.undo()
    allocations = []
    for module, name in (growing, "Builder"), (sharing, "Helper"):
        kind = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, k=kind: allocations.append(k) or k(*a))
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    rforest.RandomForestClassifier(n_estimators, n_jobs=128).fit(X, X[:, 0] > X[:, 1])
    assert n_estimators // 10 <= len(allocations) <= 1 + n_estimators // 2
