"""`calibrate`: intervals, probabilities and thresholds from rows that the user gives."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import rforest
from rforest.inspection import oob_curve, shap_values

quantiles = partial(rforest.RandomForestQuantileRegressor, 30, min_samples_leaf=10, random_state=0)
forest = partial(rforest.RandomForestClassifier, 30, min_samples_leaf=30, random_state=0)
boosted = partial(rforest.BoostedForestClassifier, random_state=0)
CLASSIFIERS = {"sigmoid": forest, "isotonic": partial(forest, calibration="isotonic")}
CLASSIFIERS["boosted"] = boosted
MODELS = CLASSIFIERS | {"quantiles": quantiles}


def period(n_rows, seed, shift=0.0):
    """Return X, numbers and classes. A shift raises both, and makes the numbers noisier."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    numbers = X[:, 0] + 3 * shift + (1 + shift) * rng.normal(size=n_rows)
    return X, numbers, (rng.random(n_rows) < risk(X, shift)).astype(int)


def risk(X, shift):
    return expit(X[:, 0] - 1.5 + 1.5 * shift)


def rows_for(model, *arguments):
    X, numbers, classes = period(*arguments)
    return X, classes if is_classifier(model) else numbers


def results(model, X):
    if is_classifier(model):
        return np.c_[model.predict_proba(X), model.predict(X)]
    return model.predict_interval(X)


def tails(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean(y < low), np.mean(y > high)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_intervals_follow_a_shift_and_the_median_stays(bootstrap):
    model = quantiles(bootstrap=bootstrap).fit(*period(2000, 0)[:2])
    X, y, _ = period(5000, 2, 1)
    medians = model.predict(X)
    assert model.calibrate(*period(12_000, 1, 1)[:2]) is model
    assert_allclose(tails(model, X, y), 0.05, atol=0.015)
    assert_array_equal(model.predict(X), medians)


def test_a_backtest_allows_for_a_trend_that_the_trees_cannot_follow():
    def draw(first, n_periods):
        X, y, _ = period(2000 * n_periods, first)
        X[:, 1] = first + np.arange(len(y)) // 2000
        return X, y + 2 * X[:, 1]

    past, following = draw(0, 5), draw(5, 1)
    model = quantiles().fit(*past)
    assert tails(model, *following)[1] > 0.4
    model.calibrate(*past, cv=TimeSeriesSplit(3, test_size=2000))
    assert_allclose(tails(model, *following), 0.05, atol=0.02)


def test_a_backtest_allows_for_a_next_period_unlike_its_few():
    """Every model here has the same quantiles, so the ends follow from the periods' targets."""
    noise = np.linspace(-1, 1, 2000)
    periods = noise + np.array([[0], [0], [1], [-2]])
    X, y, rows = np.zeros((8000, 1)), periods.ravel(), np.arange(8000).reshape(4, -1)
    model, splits = quantiles(bootstrap=False).fit(X[:2000], noise), [(0, 1), (0, 2), (0, 3)]
    pooled = np.quantile(periods[1:], [0.05, 0.95])
    model.calibrate(X, y, cv=rows[splits,].tolist())
    error = np.std([0, 1, -2], ddof=1) / np.sqrt(3)
    assert_allclose(model.predict_interval(X[:1])[0], pooled + np.r_[-error, error], atol=0.01)
    model.calibrate(X, y[::-1], cv=(7999 - rows[splits,]).tolist())  # which is no backtest
    assert_allclose(model.predict_interval(X[:1])[0], pooled, atol=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_one_split_is_a_fit_on_its_training_rows_and_a_calibration_on_the_others(name):
    model = MODELS[name]()
    if is_classifier(model):
        model.set_params(decision_threshold=lambda own, X, y, **weights: own.score(X, y, **weights))
    X, y = rows_for(model, 600, 0)
    X, weights, is_old = pd.DataFrame(X), 1 + np.arange(600) % 3, np.arange(600) % 2 == 0
    model.fit(X[is_old], y[is_old], weights[is_old])
    expected = results(model.calibrate(X[~is_old], y[~is_old], weights[~is_old]), X)
    assert_allclose(results(model.calibrate(X, y, weights, cv=[(is_old, ~is_old)]), X), expected)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_folds_of_the_training_rows_undo_class_weights(name):
    X, _, y = period(4000, 0)
    model = CLASSIFIERS[name](class_weight="balanced").fit(X, y).calibrate(X, y, cv=3)
    new = period(2000, 1)[0]
    assert np.abs(model.predict_proba(new)[:, 1] - risk(new, 0)).mean() < 0.05
    with pytest.raises(ValueError, match="other classes"):
        forest().fit(X, y).calibrate(X, y, cv=[(y == 0, y == 1)])
    with pytest.raises(ValueError, match="no rows"):
        model.calibrate(X, y, cv=[])
    with pytest.raises(ValueError, match="training rows among its test rows"):
        model.calibrate(X, y, cv=[(np.arange(3000), np.arange(2000, 4000))])


@pytest.mark.parametrize("name", MODELS)
def test_clones_are_fitted_with_the_groups_and_tested_on_others(name):
    model, groups = MODELS[name](), np.arange(900) % 300
    X, y = (own[groups] for own in rows_for(model, 300, 0))
    X, is_old = X + np.random.default_rng(1).normal(0, 0.01, X.shape), groups < 150
    model.fit(X[is_old], y[is_old], sample_groups=groups[is_old])
    expected = results(model.calibrate(X[~is_old], y[~is_old]), X)
    calibrate = partial(model.calibrate, X, y, sample_groups=groups)
    assert_allclose(results(calibrate(cv=[(is_old, ~is_old)]), X), expected)
    for cv in 2, GroupKFold(2), TimeSeriesSplit(2):
        assert not np.allclose(results(calibrate(cv=cv), X), expected)
    with pytest.raises(ValueError, match="a group among both"):
        calibrate(cv=KFold(2))
    with pytest.raises(ValueError, match="Pass sample_groups"):
        model.calibrate(X, y, cv=2)


@pytest.mark.parametrize("name", MODELS)
def test_part_of_the_training_rows_is_known_again(name, tmp_path):
    model = MODELS[name]()
    (X, y), (new, truth) = rows_for(model, 3000, 0), rows_for(model, 1000, 1)
    rforest.save(model.fit(X, y, np.arange(3000) >= 500), tmp_path / "model")
    model = rforest.load(tmp_path / "model")
    mixed = np.r_[new, X[-200:]], np.r_[truth, y[-200:]]
    for rows in (X[-100:], y[-100:]), (scipy.sparse.csr_array(X[::-7]), y[::-7]), mixed:
        with pytest.raises(ValueError, match="training rows"):
            model.calibrate(*rows)
    model.calibrate(*mixed, np.arange(1200) < 1000).calibrate(X[:500], y[:500])


@pytest.mark.parametrize("density", [0.01, 0.9])
def test_wide_sparse_training_rows_are_known_when_they_are_dense(density):
    X, y = scipy.sparse.random(200, 1000, density, "csc", random_state=0), np.arange(200) % 2
    model = forest().fit(X[:150], y[:150]).calibrate(X[150:], y[150:])
    with pytest.raises(ValueError, match="training rows"):
        model.calibrate(X[:40].toarray(), y[:40])


@pytest.mark.parametrize("n_values", [3, 30, 100, 300])
def test_rows_that_are_equal_by_chance_are_taken_for_new(n_values):
    X = np.random.default_rng(0).integers(n_values, size=(6000, 2))
    y = X[:, 0] > X[:, 1]
    model = forest().fit(X[:3000], y[:3000])
    for n_rows in 100, 3000:
        assert model.calibrate(X[-n_rows:], y[-n_rows:]).score(X, y) > 0.9


def test_the_same_units_may_come_with_new_targets():
    X, _, y = period(2000, 0)
    later = np.random.default_rng(1).random(2000) < risk(X, 1)
    found = forest().fit(X, y).calibrate(X, later.astype(int)).predict_proba(X)[:, 1]
    assert_allclose(found.mean(), later.mean(), atol=0.01)


def test_few_rows_give_the_exact_ranks():
    model = quantiles().fit(*period(500, 0)[:2])
    X, y, _ = period(99, 1, 1)
    assert tails(model.calibrate(X, y), X, y) == (4 / 99, 4 / 99)


def test_positive_rows_put_no_floor_under_rows_that_the_trees_know_to_be_negative():
    X, y, _ = period(2000, 0)
    model, new = quantiles().fit(X, y + 3 * X[:, 0]), period(2000, 1)[0]
    new = new[new[:, 0] > 1]
    model.calibrate(new, 4 * new[:, 0] + new[:, 1] / 2)
    assert (model.predict_interval([[-1.5, 0]]) < 0).all()


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_probabilities_and_the_threshold_follow_a_shift(name):
    model = CLASSIFIERS[name](decision_threshold=[[0, 1], [2, 0]], class_weight="balanced")
    model.fit(*rows_for(model, 3000, 0)).calibrate(*rows_for(model, 8000, 1, -1))
    X, _ = rows_for(model, 2000, 2)
    assert np.abs(model.predict_proba(X)[:, 1] - risk(X, -1)).mean() < 0.025
    model.calibrate(*rows_for(model, 8000, 1, 1))
    assert np.abs(model.predict_proba(X)[:, 1] - risk(X, 1)).mean() < 0.08
    assert np.mean(model.predict(X) == (risk(X, 1) > 1 / 3)) > 0.85
    assert_allclose(model.decision_threshold_, 1 / 3, atol=0.1)


@pytest.mark.parametrize("name", MODELS)
def test_a_calibration_is_saved_replaces_the_last_and_ends_with_a_fit(name, tmp_path):
    model = MODELS[name]()
    if is_classifier(model):
        model.set_params(decision_threshold="f1")
    training, (X, y) = rows_for(model, 400, 0), rows_for(model, 300, 1, 1)
    before = results(model.fit(*training), X)
    after = results(model.calibrate(X, y), X)
    rforest.save(model, tmp_path / "model")
    for other in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(results(other, X), after)
    model.calibrate(*rows_for(model, 300, 2)).set_params(n_jobs=2)
    assert_allclose(results(model.calibrate(scipy.sparse.csc_array(X), y), X), after, atol=1e-4)
    assert_array_equal(results(model.fit(*training), X), before)


@pytest.mark.parametrize("name", MODELS)
def test_rows_count_by_their_weights_in_a_raw_table(name):
    def table(X):
        return pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "left", None)})

    model = MODELS[name]()
    (X, y), (new, truth) = rows_for(model, 400, 0), rows_for(model, 600, 1, 1)
    model.fit(table(X), y)
    expected = results(model.calibrate(table(new[:300]), truth[:300]), table(X))
    model.calibrate(table(new), truth, 7.0 * (np.arange(600) < 300))
    assert_allclose(results(model, table(X)), expected, atol=1e-5)


def test_a_boosted_forest_is_scaled_as_by_a_logistic_regression_and_still_explained():
    model = boosted().fit(*period(1000, 0)[::2])
    X, _, y = period(5000, 1, 1)
    margins = model.decision_function(X)[:, None]
    expected = LogisticRegression(C=1e6).fit(margins, y).predict_proba(margins)
    assert_allclose(model.calibrate(X, y).predict_proba(X), expected, atol=0.005)
    assert_allclose([*model.staged_predict_proba(X)][-1], model.predict_proba(X))
    found = shap_values(model, X[:20])
    assert_allclose(
        found["values"].sum(axis=1) + found.base_values, model.decision_function(X[:20])
    )


@pytest.mark.parametrize("kind", [forest, boosted])
def test_several_classes_take_on_their_new_shares(kind):
    def draw(seed, offsets):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3000, 3))
        chances = softmax(X + offsets, axis=1).cumsum(axis=1)
        return X, np.array(["a", "b", "c"])[(chances < rng.random((3000, 1))).sum(axis=1)]

    model, (X, y) = kind().fit(*draw(0, [2, 0, 0])), draw(1, [0, 0, 2])
    shares = np.mean(y[:, None] == model.classes_, axis=0)
    assert_allclose(model.calibrate(X, y).predict_proba(X).mean(axis=0), shares, atol=0.02)


def test_labels_follow_classes_that_were_renamed():
    (X, _, y), (new, _, truth) = period(400, 0), period(400, 1)
    expected = forest().fit(X, y).calibrate(new, truth).predict_proba(X)
    model = forest().fit(X, y)
    model.classes_ = np.array(["stay", "leave"])
    assert_array_equal(model.calibrate(new, model.classes_[truth]).predict_proba(X), expected)


@pytest.mark.parametrize("calibration", [None, "isotonic"])
def test_the_out_of_bag_tools_score_the_model_as_it_now_predicts(calibration):
    X, _, y = period(1000, 0)
    model = forest(decision_threshold="accuracy", calibration=calibration).fit(X, y)
    model.calibrate(*period(2000, 1, 2)[::2])
    assert_allclose(oob_curve(model, X, y)[-1], model.score(X, y), atol=0.06)
    assert model.score(X, y) < 0.5


@pytest.mark.parametrize("name", MODELS)
def test_unusable_rows_are_refused_and_change_nothing(name):
    model = MODELS[name]()
    training, (X, y) = rows_for(model, 200, 0), rows_for(model, 200, 1)
    with pytest.raises(NotFittedError):
        model.calibrate(X, y)
    before = results(model.fit(*training), X)
    cases = [
        ((X, y[1:]), "inconsistent numbers"),
        ((X[:, :1], y), "features"),
        ((X, np.c_[y, y]), "2 outputs"),
        ((X, np.r_[np.nan, y[1:]]), "NaN"),
        ((X, y, np.r_[-1, np.ones(199)]), "negative"),
        (training, "training rows"),
        ((X, y, None, y), "only with cv"),
    ]
    if is_classifier(model):
        cases += [((X, 2 * y), "label 2"), ((X, 0 * y), "every class"), ((X, y, y), "every class")]
    for arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            model.calibrate(*arguments)
    assert_array_equal(results(model, X), before)


@pytest.mark.filterwarnings("error")
def test_a_backtest_notices_rows_that_are_not_in_order_of_time():
    days = pd.date_range("2020-01-01", periods=200).repeat(2)
    table = pd.DataFrame({"day": days, "shop": ["a", "b"] * 200})
    sales = pd.Series(np.random.default_rng(0).random(400))
    model = rforest.RandomForestQuantileRegressor(20, random_state=0).fit(table, sales)
    model.calibrate(table, sales, cv=TimeSeriesSplit(2))
    for rows in table[::-1], table.sort_values(["shop", "day"]):
        with pytest.warns(UserWarning, match="not in that of column 'day'"):
            model.calibrate(rows, sales[rows.index], cv=TimeSeriesSplit(2))
