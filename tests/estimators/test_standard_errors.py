"""The standard errors of honest regression forests, against what repeated studies show."""

import io

import numpy as np
import pytest
from export_samples import flats
from numpy.testing import assert_allclose, assert_array_equal

import rforest
from rforest import inspection
from rforest.model_selection import OutOfBagSearch

X, Y = flats(300)


def honest(n_estimators=64, **parameters):
    return rforest.RandomForestRegressor(n_estimators, honest=True, random_state=0, **parameters)


@pytest.mark.parametrize("case", ["plain", "groups", "copies", "weights"])
def test_a_forest_without_splits_has_the_error_of_a_mean(case):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=400), rng.uniform(0.2, 3, 400) ** (2 * (case == "weights"))
    expected = np.linalg.norm(weights * (y - np.average(y, weights=weights))) / weights.sum()
    rows = np.arange(400).repeat(3 if case in ("groups", "copies") else 1)
    features = rng.random((len(rows), 1)) if case == "groups" else rng.random((400, 1))[rows]
    model = honest(3200, min_samples_leaf=len(rows))
    model.fit(features, y[rows], weights[rows], rows if case == "groups" else None)
    assert model.predict([[0]], return_std=True)[1] == pytest.approx(expected, rel=0.2)


def test_errors_match_the_spread_of_predictions_between_training_sets():
    rng, found = np.random.default_rng(0), []
    new = rng.random((40, 2))
    for seed in range(30):
        rows = rng.random((300, 2))
        y = rows[:, 0] + rng.normal(size=300) * (0.2 + rows[:, 1])
        model = honest(320, min_samples_leaf=5).set_params(random_state=seed).fit(rows, y)
        found.append(model.predict(new, return_std=True))
    means, errors = np.transpose(found, (1, 0, 2))
    assert errors.min() > 0
    assert 0.9 < errors.mean() / means.std(axis=0, ddof=1).mean() < 1.35
    assert np.mean(abs(means - new[:, 0]) < 1.96 * errors) > 0.9


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_each_output_has_its_own_errors_in_its_own_unit(unit):
    rows, y = np.arange(200.0)[:, None], np.random.default_rng(0).normal(size=200)
    model = honest(max_depth=1).fit(rows, unit * np.c_[y, 3 * y, 0 * y])
    means, errors = model.predict(rows, return_std=True)
    expected = honest(max_depth=1).fit(rows, y).predict(rows, return_std=True)[1]
    assert_array_equal(means, model.predict(rows))
    assert_allclose(errors / unit, expected[:, None] * [1, 3, 0])


def test_threads_files_warm_starts_and_the_order_of_trees_change_no_error():
    expected = honest(80).fit(X, Y).predict(X, return_std=True)
    model, file = honest(21, n_jobs=64, warm_start=True).fit(X, Y), io.BytesIO()
    rforest.save(model.set_params(n_estimators=80).fit(X, Y), file)
    model = rforest.load(io.BytesIO(file.getvalue()))
    assert_array_equal(model.predict(X, return_std=True), expected)
    [alone] = np.transpose(model.predict(X[:1].to_dict("records"), return_std=True))
    assert_array_equal(alone, np.transpose(expected)[0])
    model.estimators_ = model.estimators_[::-1]
    assert_allclose(model.predict(X, return_std=True), expected)


def test_a_search_keeps_the_blocks_of_honest_trees():
    forest = rforest.ExtraTreesRegressor(64, bootstrap=True, random_state=0)
    grid = [{"max_depth": [1]}, {"honest": [True], "max_samples": [0.7]}]
    best = OutOfBagSearch(forest, grid).fit(X, Y).best_estimator_
    alone = forest.set_params(honest=True, max_samples=0.7).fit(X, Y)
    assert_array_equal(best.predict(X, return_std=True), alone.predict(X, return_std=True))
    assert {len(rows) for rows in alone.estimators_samples_} == {105}


def test_an_honest_forest_is_explained_and_exported_as_any_other():
    rows = X[["area"]].fillna(0).to_numpy()
    model = honest(5).fit(rows, Y)
    explained = inspection.shap_values(model, rows)
    assert_allclose(explained.base_values + explained.values.sum(axis=1), model.predict(rows))
    assert_allclose(model.to_sklearn().predict(rows), model.predict(rows))


@pytest.mark.parametrize(
    ("parameters", "n_rows", "message"),
    [
        ({"honest": False}, 50, "honest=True"),
        ({"n_estimators": 63}, 50, "at least 64 trees"),
        ({"aggregation": "median"}, 50, "median of the trees has no standard error"),
        ({"bootstrap": False}, 50, "needs bootstrap=True"),
        ({"max_samples": 26}, 50, "half of the rows"),
        ({}, 3, "at least 4 rows"),
    ],
)
def test_what_has_no_error_says_why(parameters, n_rows, message):
    with pytest.raises(ValueError, match=message):
        honest().set_params(**parameters).fit(X[:n_rows], Y[:n_rows]).predict(X, return_std=True)


def test_trees_of_several_training_sets_have_no_standard_error():
    model = honest(warm_start=True).fit(X[:150], Y[:150])
    model.set_params(n_estimators=128).fit(X[150:], Y[150:])
    with pytest.raises(ValueError, match="trees of one training set"):
        model.predict(X, return_std=True)


def test_honest_trees_that_drew_with_replacement_are_refused():
    state = honest(2).fit(X, Y).__getstate__()
    state["forest"]["samplings"][0]["replace"] = True
    with pytest.raises(ValueError, match="draw rows twice"):
        honest().__setstate__(state)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_importances_are_those_of_the_rows_that_fill_the_trees(criterion):
    rng = np.random.default_rng(0)
    rows = rng.random((300, 4))
    model = honest(5, criterion=criterion).fit(rows, rows[:, 0] + rng.random(300))
    assert_allclose(model.feature_importances_, model.to_sklearn().feature_importances_)
