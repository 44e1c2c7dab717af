"""The unit, offset and precision of features and targets do not matter."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from isolation import run_isolated
from numpy.testing import assert_allclose, assert_array_equal
from samples import ESTIMATORS, EXACT, TREES, column, data_for, small
from sklearn.base import clone

import rforest
from rforest._estimators.access import forest_of


def test_features_in_tiny_units():
    """The unit of a feature is irrelevant: picofarads given in farads still split."""
    X = column(np.arange(1, 41) * 1e-12)
    y = np.arange(40) >= 17
    model = rforest.RandomForestClassifier(**EXACT).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_targets_in_tiny_units():
    """The unit of the target is irrelevant: a variance near 1e-22 is not purity."""
    X = column(np.arange(40.0))
    y = np.repeat([1e-11, 4e-11, 2e-11, 3e-11], 10)
    model = rforest.RandomForestRegressor(**EXACT).fit(X, y)
    assert_allclose(model.predict(X), y, rtol=1e-9)


def test_targets_with_a_large_offset():
    """Adding a constant to the target does not move the best split."""
    X = column(np.arange(200.0))
    step = (np.arange(200) >= 70).astype(float)
    model = rforest.RandomForestRegressor(max_depth=1, **EXACT).fit(X, 1.7e9 + step)
    assert_allclose(model.predict(X) - 1.7e9, step, atol=1e-3)


def test_timestamps_one_second_apart():
    """Distinct float64 values stay distinct, though float32 would merge them."""
    X = column(1_700_000_000.0 + np.arange(60))
    y = np.arange(60) >= 25
    model = rforest.RandomForestClassifier(**EXACT).fit(X, y)
    assert_array_equal(model.predict(X), y)


@pytest.mark.slow
def test_neighbouring_floats():
    """The midpoint of neighbouring floats rounds to one of them; both sides need rows."""

    def body():
        values = [np.float32(730.25)]
        for _ in range(3):
            values.append(np.nextafter(values[-1], np.float32(np.inf)))
        X = np.repeat(np.array(values, dtype=np.float32), 5).reshape(-1, 1)
        y = np.repeat([0, 1, 2, 3], 5)
        model = rforest.RandomForestClassifier(**EXACT).fit(X, y)
        assert np.array_equal(model.predict_proba(X), np.eye(4)[y]), model.predict(X)

    run_isolated(body)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    ("offset", "step"),
    [(0, 1e-60), (0, 1e-42), (0, 1e36), (1.7e9, 1e-3), (-(2.0**52), 1), (1, 1e-12)],
)
def test_any_distinct_values_can_be_told_apart(kind, offset, step):
    X, y = column(offset + step * np.arange(50)), np.arange(50) % 3
    model = kind(random_state=0) if kind in TREES else kind(**EXACT)
    assert_array_equal(pickle.loads(pickle.dumps(model.fit(X, y))).predict(X), y)
    assert_array_equal(model.predict(scipy.sparse.csr_array(X)), y)


def test_the_limits_of_float32():
    top, tiny = np.finfo(np.float32).max, np.finfo(np.float32).smallest_subnormal
    X = column(
        np.array([-top, -tiny, 0, tiny, np.nextafter(top, 0, dtype="f4"), top, np.nan], "f4")
    )
    for kind in TREES:
        assert_array_equal(kind().fit(X, np.arange(7)).predict(X), np.arange(7))


def test_values_that_merge_by_chance_leave_a_column_ordinary():
    x = np.random.default_rng(0).normal(size=50_000)
    assert len(np.unique(x.astype(np.float32))) < len(x)
    fits = [
        rforest.DecisionTreeRegressor().fit(column(v), np.sin(9e3 * x)) for v in (x, x.astype("f4"))
    ]
    assert_array_equal(fits[0].tree_.threshold, fits[1].tree_.threshold)


def test_wide_trees_route_ordinary_columns_as_float32_does():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(200), 1.7e9 + rng.permutation(200)]
    model = rforest.DecisionTreeRegressor(random_state=0).fit(X, rng.random(200))
    assert forest_of(model).trees[0].is_wide
    cuts = forest_of(model).trees[0].branches()["threshold"]
    cuts = cuts[(cuts > 0) & (cuts < 1)]
    near = (cuts[:, None] * (1 + np.linspace(-2e-7, 2e-7, 21))).ravel()
    query = np.c_[near, rng.choice(X[:, 1], len(near))]
    rounded = np.c_[near.astype(np.float32), query[:, 1]]
    assert_array_equal(model.apply(query), model.apply(rounded))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("factor", [2.0**-900, 2.0**-40, 2.0**1010])
def test_scaling_the_target_scales_the_predictions(criterion, factor):
    model = small(
        rforest.RandomForestRegressor, criterion=criterion, max_leaf_nodes=9, oob_score=True
    )
    X, y = data_for(model.set_params(n_estimators=40))
    plain, scaled = clone(model).fit(X, y), model.fit(X, y * factor)
    assert_allclose(scaled.predict(X) / factor, plain.predict(X), rtol=1e-12)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert_allclose(scaled.oob_score_, plain.oob_score_)


def test_targets_of_wildly_different_sizes():
    y = np.repeat([1e-200, 3e-200, 1.0, 1e200], 5)
    X = column(np.arange(20))
    assert_array_equal(rforest.DecisionTreeRegressor().fit(X, y).predict(X), y)


def test_a_constant_target_gives_one_leaf():
    X, _ = data_for(rforest.DecisionTreeRegressor())
    assert rforest.DecisionTreeRegressor().fit(X, np.full(len(X), 123.456)).get_n_leaves() == 1


@pytest.mark.parametrize("n_rows", [1000, 20_000])
def test_equal_weights_give_the_plain_median(n_rows):
    """Their running sum meets half the total only up to rounding."""
    X, y = np.zeros((n_rows, 1)), np.random.default_rng(0).normal(size=n_rows)
    model = rforest.DecisionTreeRegressor(criterion="absolute_error")
    assert_allclose(model.fit(X, y, np.full(n_rows, 0.1)).predict(X[:1]), np.median(y))
