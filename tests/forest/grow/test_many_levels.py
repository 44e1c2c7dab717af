"""Forests learn from categories of many levels, and do not fit their noise."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, column, outputs, small
from sklearn.base import clone, is_classifier

import rforest

N = 1500  # rows to train on, and as many to test on

MODELS = {
    "squared_error": rforest.RandomForestRegressor(),
    "poisson": rforest.RandomForestRegressor(criterion="poisson"),
    "absolute_error": rforest.RandomForestRegressor(criterion="absolute_error"),
    "quantiles": rforest.RandomForestQuantileRegressor(),
    "extra_trees": rforest.ExtraTreesRegressor(),
    "no_bootstrap": rforest.RandomForestRegressor(bootstrap=False, max_features=0.7),
    "monotonic": rforest.RandomForestRegressor(monotonic_cst=[0, 1, 0]),
    "two_outputs": rforest.RandomForestRegressor(),
    "two_classes": rforest.RandomForestClassifier(),
    "five_classes": rforest.RandomForestClassifier(criterion="entropy"),
}


def table(n_levels, effect, noise=0.5, seed=0):
    """A category in column 0, and two numbers of which the first matters."""
    rng = np.random.default_rng(seed)
    level, x = rng.integers(n_levels, size=2 * N), rng.normal(size=(2 * N, 2))
    y = effect * rng.normal(size=n_levels)[level] + x[:, 0] + noise * rng.normal(size=2 * N)
    return np.c_[level, x], y


def targets_for(name, y):
    if name.endswith("classes"):
        return y.argsort().argsort() * (2 if name == "two_classes" else 5) // len(y)
    return np.c_[y, -2 * y] if name == "two_outputs" else y - y.min()


def fitted(model, X, y, **parameters):
    own = {"n_estimators": 30, "random_state": 0, "categorical_features": [0]}
    return clone(model).set_params(**own | parameters).fit(X[:N], y[:N])


def skill(model, X, y):
    truth = np.eye(y.max() + 1)[y[N:]] if is_classifier(model) else y[N:]
    return 1 - ((outputs(model, X[N:]) - truth) ** 2).mean(axis=0).sum() / truth.var(axis=0).sum()


@pytest.mark.parametrize("n_levels", [400, 3000, 10**9])
@pytest.mark.parametrize("name", ["squared_error", "absolute_error", "quantiles", "extra_trees"])
def test_identifiers_cost_little_and_are_not_important(name, n_levels):
    X, y = table(1, 0)
    without = fitted(MODELS[name], X, y)
    X[:, 0] = np.random.default_rng(1).integers(n_levels, size=len(y))
    model = fitted(MODELS[name], X, y)
    assert skill(model, X, y) > skill(without, X, y) - 0.02
    assert model.feature_importances_[0] < model.feature_importances_[1] / 4


@pytest.mark.parametrize("name", MODELS)
def test_levels_of_few_rows_beat_their_codes(name):
    leads = []
    for seed in range(6):
        X, y = table(300, 1.5, seed=seed)
        y = targets_for(name, y)
        codes = fitted(MODELS[name], X, y, categorical_features=None)
        leads.append(skill(fitted(MODELS[name], X, y), X, y) - skill(codes, X, y))
    assert np.mean(leads) > 0.1


@pytest.mark.parametrize("n_levels", [2, 4, 12, 30])
def test_a_level_that_matters_only_with_another_column_is_found(n_levels):
    X, _ = table(n_levels, 0)
    signs = np.random.default_rng(1).permutation(n_levels) % 2 * 2 - 1
    y = signs[X[:, 0].astype(int)] * np.sign(X[:, 1])
    assert skill(fitted(MODELS["squared_error"], X, y), X, y) > 0.85


@pytest.mark.parametrize("n_levels", [3, 6, 10])
def test_one_split_finds_the_best_subset_of_levels_with_many_rows(n_levels):
    X, _ = table(n_levels, 0)
    y = X[:, 0] % 2
    assert_array_equal(fitted(MODELS["squared_error"], X, y, max_depth=1).predict(X), y)


def test_unseen_levels_follow_the_many_if_none_was_missing():
    level = np.arange(N) % 50 == 0
    model = fitted(MODELS["squared_error"], column(level * 1.0), level * 1.0)
    assert model.predict([[7]]) < 0.1


def test_a_balanced_design_without_main_effects_is_learnt():
    X = np.indices((12, 12, 10)).reshape(3, -1).T[:, :2]
    y = X.sum(axis=1) % 2
    model = rforest.RandomForestRegressor(5, bootstrap=False, categorical_features=[0, 1])
    assert_array_equal(model.set_params(random_state=0).fit(X, y).predict(X), y)


@pytest.mark.parametrize("n_classes", [2, 40])
def test_levels_that_determine_the_class_are_learnt_from_four_rows_each(n_classes):
    level = np.arange(N) % (N // 4)
    y = np.random.default_rng(0).integers(n_classes, size=N)[level]
    assert fitted(MODELS["two_classes"], column(level), y).score(column(level), y) > 0.99


@pytest.mark.parametrize("n_levels", [30, 300, 1500])
def test_out_of_bag_scores_match_test_scores(n_levels):
    gaps = []
    for seed in range(20):  # one sample's gap varies by about 0.02
        X, y = table(n_levels, 0.5, noise=0.3, seed=seed)
        model = fitted(MODELS["squared_error"], X, y, n_estimators=80, oob_score=True)
        gaps.append(model.oob_score_ - skill(model, X, y))
    assert abs(np.mean(gaps)) < 0.02


def test_one_outlier_does_not_spoil_the_order_for_absolute_error():
    X, y = table(300, 1.5)
    clean = fitted(MODELS["absolute_error"], X, y)
    y[0] = 1e20
    errors = [m.predict(X[N:]) - y[N:] for m in (clean, fitted(MODELS["absolute_error"], X, y))]
    assert np.median(abs(errors[1])) < 1.1 * np.median(abs(errors[0]))


def test_unseen_levels_are_typical_where_missing_values_are_not():
    X, y = table(300, 1)
    X[::10, 0], y[::10] = np.nan, y[::10] + 5
    model = fitted(MODELS["squared_error"], X, y)
    missing, unseen = model.predict([[np.nan, 0, 0], [777, 0, 0]])
    assert missing == pytest.approx(5, abs=1.5)
    assert abs(unseen) < 1.5


def test_other_columns_stay_monotonic():
    X, y = table(300, 1)
    grid = np.array([[level, x, 0] for level in range(20) for x in np.linspace(-2, 2, 30)])
    assert (np.diff(fitted(MODELS["monotonic"], X, y).predict(grid).reshape(20, 30)) >= 0).all()


def test_the_units_of_weights_and_targets_do_not_matter():
    X, y = table(100, 1)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = small(rforest.ExtraTreesRegressor, categorical_features=[0])
    expected = model.fit(X, y, weights).predict(X)
    for unit in 2.0**-300, 2.0**300:
        assert_allclose(model.fit(X, y * unit, weights * unit**2).predict(X), expected * unit)


def test_a_level_for_each_group_is_left_out():
    X, y = table(100, 1)
    model = small(rforest.RandomForestRegressor, categorical_features=[0])
    assert model.fit(X, y, sample_groups=X[:, 0].astype(int)).feature_importances_[0] == 0


@pytest.mark.parametrize("kind", FORESTS)
def test_threads_containers_and_pickles_give_the_same_bits(kind):
    X, y = table(300, 1)
    X[::2, 0] = 0
    y = targets_for("five_classes", y)
    model = small(kind, categorical_features=[0])
    expected = outputs(model.fit(X, y), X)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), expected)
    assert_array_equal(outputs(model.set_params(n_jobs=3).fit(X, y), X), expected)
    assert_array_equal(outputs(model.fit(np.asfortranarray(X), y), X), expected)
