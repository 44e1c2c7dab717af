"""One huge target, or a huge offset, leaves what the other rows teach as it was."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import EXACT

import rforest

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 600, 3))
WEIGHTS = pytest.mark.parametrize(
    "weights", [None, RNG.uniform(0.2, 3, len(X))], ids=["unweighted", "weighted"]
)
SIGNS = pytest.mark.parametrize("sign", [1, -1])


def steps(rows):
    return np.digitize(rows[:, 2], [-0.7, 0, 0.7]).astype(float)


def with_outlier(y, outlier):
    return np.r_[y[:100], outlier, y[101:]]


@WEIGHTS
@SIGNS
@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.ExtraTreesRegressor])
def test_absolute_error_beside_a_huge_target(kind, sign, weights):
    model = kind(criterion="absolute_error", **EXACT)
    model.fit(X, with_outlier(X[:, 2], sign * 1e20), weights)
    assert np.median(np.abs(model.predict(NEW) - NEW[:, 2])) < 0.05


@WEIGHTS
@SIGNS
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("limit", ["ccp_alpha", "min_impurity_decrease"])
def test_pruning_beside_a_huge_target(limit, criterion, sign, weights):
    noise = np.random.default_rng(1).normal(0, 0.01, len(X))
    model = rforest.DecisionTreeRegressor(criterion=criterion, random_state=0, **{limit: 1e-3})
    model.fit(X, with_outlier(steps(X) + noise, sign * 1e170), weights)
    assert np.mean(np.abs(model.predict(NEW) - steps(NEW)) < 0.1) > 0.93  # the steps are kept
    assert model.get_n_leaves() < 30  # and the noise is not


@WEIGHTS
@SIGNS
def test_the_pruning_path_beside_a_huge_target(sign, weights):
    tree = rforest.DecisionTreeRegressor(random_state=0)
    alphas, huge_alphas = (
        tree.cost_complexity_pruning_path(
            X, with_outlier(steps(X), sign * size), weights
        ).ccp_alphas
        for size in (1e12, 1e170)
    )
    assert np.count_nonzero(alphas < 10) > 3
    assert_allclose(huge_alphas[huge_alphas < 10], alphas[alphas < 10])


@WEIGHTS
@SIGNS
@pytest.mark.parametrize("limits", [{"max_depth": 2}, {"max_leaf_nodes": 4}], ids=str)
def test_poisson_with_a_huge_offset(limits, sign, weights):
    model = rforest.RandomForestRegressor(criterion="poisson", **EXACT | limits)
    model.fit(X, 1e9 + sign * steps(X), weights)
    assert_allclose(model.predict(X) - 1e9, sign * steps(X), atol=1e-4)
    assert_allclose(model.feature_importances_, [0, 0, 1])
