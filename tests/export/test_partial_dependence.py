"""scikit-learn's `partial_dependence` is right with its default arguments, on every model."""

import numpy as np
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


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (rforest.DecisionTreeRegressor, {}),
        (rforest.RandomForestRegressor, {}),
        (rforest.RandomForestRegressor, {"aggregation": "median"}),
        (rforest.ExtraTreesRegressor, {}),
        (rforest.RandomForestQuantileRegressor, {}),
        (rforest.RandomForestClassifier, {"aggregation": "vote"}),
    ],
)
@pytest.mark.parametrize(
    ("table", "name"),
    [(flats, "street"), (visits, "price"), (visits, "day"), (timestamps, "time")],
)
def test_it_is_the_mean_prediction_at_each_point(kind, parameters, table, name):
    X, y = table()
    model = small(kind, **parameters)
    model.fit(X, y > np.quantile(y, 0.2) if hasattr(model, "predict_proba") else y)
    found = partial_dependence(model, X, [name])
    expected = by_hand(model, X, name, found.grid_values[0])
    assert_allclose(found.average[0], expected if expected.ndim == 1 else expected[:, 1])
    assert np.ptp(found.average) > 0.05


@pytest.mark.parametrize("variant", [{"aggregation": "median"}, {"n_outputs": 2}], ids=str)
def test_medians_and_several_outputs_of_plain_numbers(variant):
    model, X, _ = fitted(rforest.RandomForestRegressor, **variant)
    found, expected = (partial_dependence(model, X, [1, 3], method=m) for m in ("auto", "brute"))
    assert_allclose(found.average, expected.average)


def test_recursion_without_rows_is_refused():
    model, _, _ = fitted(rforest.RandomForestRegressor, aggregation="median")
    with pytest.raises(ValueError, match="brute"):
        model._compute_partial_dependence_recursion(np.zeros((1, 1)), np.array([0]))
