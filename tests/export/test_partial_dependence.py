"""scikit-learn's `partial_dependence` is right on every model, or asks for brute force."""

import numpy as np
import pandas as pd
import pytest
from export_samples import fitted, flats, timestamps, visits
from numpy.testing import assert_allclose, assert_array_equal
from samples import small
from sklearn.inspection import partial_dependence

import rforest


def by_hand(model, X, name, values):
    predict = getattr(model, "predict_proba", model.predict)
    return np.array([predict(X.assign(**{name: value})).mean(axis=0) for value in values])


@pytest.mark.parametrize("name", ["RandomForestRegressor", "DecisionTreeRegressor"])
def test_plain_models_use_recursion(name):
    model, X, _ = fitted(getattr(rforest, name), max_depth=1)
    found = [partial_dependence(model, X, [1], method=m).average for m in ("recursion", "brute")]
    assert_allclose(found[0], found[1], atol=0.15)
    assert_array_equal(partial_dependence(model, X, [1]).average, found[0])


@pytest.mark.parametrize("name", ["RandomForestRegressor", "DecisionTreeRegressor"])
@pytest.mark.parametrize("columns", [[1], [1, 3]], ids=str)
def test_the_recursion_is_scikit_learns(name, columns):
    model, X, _ = fitted(getattr(rforest, name))
    ours, theirs = (
        partial_dependence(one, X, columns, grid_resolution=9)
        for one in (model, model.to_sklearn())
    )
    assert_allclose(ours.average, theirs.average, rtol=1e-6)


def visits_in_three_towns(ordered):
    """Return a full factorial table, in which recursion and brute force estimate the same."""
    X, y = visits()
    X = pd.concat([X.assign(town=town) for town in ("Oslo", "Rome", "Lima")], ignore_index=True)
    return X.assign(town=pd.Categorical(X["town"], ordered=ordered)), np.r_[y, y + 3, -y]


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("name", ["day", "price", "town"])
def test_recursion_is_the_mean_prediction_if_columns_are_independent(name, n_outputs):
    X, y = visits_in_three_towns(ordered=True)
    model = rforest.RandomForestRegressor(3, bootstrap=False, max_features=2, random_state=0)
    model.fit(X, y if n_outputs == 1 else np.c_[y, y**2])
    found = partial_dependence(model, X, [name])
    expected = by_hand(model, X, name, found.grid_values[0])
    assert_allclose(found.average, np.atleast_2d(expected.T), atol=1e-5)
    assert np.ptp(found.average) > 0.5


def test_recursion_finds_the_effect_of_each_level():
    X, y = visits_in_three_towns(ordered=False)
    found = partial_dependence(rforest.RandomForestRegressor(random_state=0).fit(X, y), X, ["town"])
    assert_allclose(found.average[0], pd.Series(y).groupby(X["town"].astype(str)).mean(), atol=0.25)


def test_recursion_tells_apart_what_float32_cannot():
    X, y = timestamps()
    found = partial_dependence(rforest.DecisionTreeRegressor().fit(X, y), X, ["time"])
    assert_allclose(found.average[0], y)


@pytest.mark.parametrize(
    ("kind", "parameters", "method"),
    [
        (rforest.RandomForestRegressor, {"aggregation": "median"}, "brute"),
        (rforest.ExtraTreesRegressor, {}, "auto"),
        (rforest.RandomForestQuantileRegressor, {}, "auto"),
        (rforest.RandomForestClassifier, {"aggregation": "vote"}, "auto"),
    ],
)
@pytest.mark.parametrize(
    ("table", "name"),
    [(flats, "street"), (visits, "price"), (visits, "day"), (timestamps, "time")],
)
def test_other_models_give_the_mean_prediction_at_each_point(kind, parameters, method, table, name):
    X, y = table()
    model = small(kind, **parameters)
    model.fit(X, y > np.quantile(y, 0.2) if hasattr(model, "predict_proba") else y)
    found = partial_dependence(model, X, [name], method=method)
    expected = by_hand(model, X, name, found.grid_values[0])
    assert_allclose(found.average[0], expected if expected.ndim == 1 else expected[:, 1])
    assert np.ptp(found.average) > 0.05


def test_a_median_asks_for_brute_force():
    model, X, _ = fitted(rforest.RandomForestRegressor, aggregation="median")
    with pytest.raises(ValueError, match="method='brute'"):
        partial_dependence(model, X, [1])
