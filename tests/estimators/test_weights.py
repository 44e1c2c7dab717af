"""Row and class weights, of any size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import ESTIMATORS, EXACT, TREES, column, data_for, outputs, small
from sklearn.base import clone

import rforest


def test_nearly_all_weights_zero():
    """Rows of weight zero have no say, even if a plain resample would hold no others."""
    X = column(np.arange(50.0))
    y, weight = np.full(50, -500.0), np.zeros(50)
    y[[8, 31]], weight[[8, 31]] = [10.0, 12.0], 1.0
    model = rforest.RandomForestRegressor(n_estimators=60, random_state=0)
    predicted = model.fit(X, y, sample_weight=weight).predict(X)
    assert np.all((predicted >= 10 - 1e-9) & (predicted <= 12 + 1e-9)), predicted


def test_weights_spanning_many_orders_of_magnitude():
    """Exponentially decaying weights leave importances and predictions well formed."""
    rng = np.random.default_rng(2)
    X, y = rng.random((200, 4)), rng.random(200)
    model = rforest.RandomForestRegressor(
        n_estimators=10, bootstrap=False, max_features=2, random_state=0
    ).fit(X, y, sample_weight=0.5 ** np.arange(200))
    importances, predicted = model.feature_importances_, model.predict(X)
    assert np.all(importances >= 0), importances
    assert_allclose(importances.sum(), 1)
    assert np.all((predicted >= 0) & (predicted <= 1))


def test_leaf_weight_fraction_refers_to_the_rows_drawn():
    """A leaf needs 20% of the 200 rows drawn, so an even split is allowed."""
    y = np.arange(1000) % 2
    X = column(y.astype(float))
    model = rforest.RandomForestClassifier(
        n_estimators=5, max_samples=200, min_weight_fraction_leaf=0.2, random_state=0
    ).fit(X, y)
    assert_allclose(model.predict_proba([[0.0], [1.0]]), np.eye(2), atol=1e-9)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("factor", [2.0**-600, 2.0**600])
@pytest.mark.parametrize("whole", [False, True])
def test_scaling_the_weights_changes_nothing(kind, factor, whole):
    model = small(kind, min_impurity_decrease=1e-3, min_weight_fraction_leaf=0.013)
    X, y = data_for(model)
    weights = np.random.default_rng(0).uniform(1, 4, len(y))
    weights = weights.round() if whole else weights
    plain, scaled = clone(model).fit(X, y, weights), model.fit(X, y, weights * factor)
    assert_allclose(outputs(scaled, X), outputs(plain, X), atol=1e-12)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)


@pytest.mark.parametrize("kind", TREES)
def test_weights_from_1e_minus_180_to_1e180_in_one_fit(kind):
    model = small(kind)
    X, y = data_for(model)
    model.fit(X, y, np.random.default_rng(0).permutation(np.logspace(-180, 180, len(y))))
    assert_allclose(model.predict(X), y)
    assert_allclose(model.feature_importances_.sum(), 1)


def test_a_class_of_negligible_weight_is_still_split_off():
    y = np.arange(100) >= 37
    model = rforest.DecisionTreeClassifier(max_depth=1, class_weight={False: 1, True: 1e-40})
    assert model.fit(column(np.arange(100)), y).tree_.threshold[0] == 36.5


def test_balanced_weights_with_labels_that_look_like_numbers():
    y = np.repeat(["0", "1"], [90, 10])
    model = rforest.RandomForestClassifier(class_weight="balanced", **EXACT)
    assert_allclose(model.fit(np.zeros((100, 1)), y).predict_proba([[0]]), 0.5)


def test_balanced_subsample_balances_each_draw():
    y = np.repeat([0, 1, 2], [80, 15, 5])
    model = small(rforest.RandomForestClassifier, class_weight="balanced_subsample")
    for tree in model.fit(np.zeros((100, 1)), y):
        shares = tree.predict_proba([[0]])
        assert_allclose(shares[shares > 0], shares.max())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([0, 0, 0], "non-zero"),
        ([1, np.nan, 1], "NaN"),
        ([1e308, 1e308, 1], "finite sum"),
        ([1, 1], "expected"),
        ([3, -1, 1], "Negative"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        rforest.RandomForestRegressor().fit(np.eye(3), [1, 2, 3], weights)
