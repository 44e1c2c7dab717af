"""Boosted forests against hand-worked steps, held-out rows and other models."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import BOOSTED, column, outputs
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import rforest
from rforest import BoostedForestClassifier, BoostedForestRegressor

ONE_STAGE = {"max_iter": 1, "early_stopping": False, "random_state": 0}


def friedman(n_classes=0, n_rows=600, seed=0):
    X, y = make_friedman1(n_rows, 7, noise=1, random_state=seed)
    edges = np.linspace(0, 29, n_classes + 1)[1:-1]
    return X, np.digitize(y, edges) if n_classes else y


def model_for(n_classes, **parameters):
    return BOOSTED[n_classes == 0](**{"random_state": 0} | parameters)


def loss(predicted, y, weights=None):
    metric = mean_squared_error if predicted.ndim == 1 else log_loss
    return metric(y, predicted, sample_weight=weights)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_stage_takes_a_newton_step_from_all_rows_of_each_leaf(n_classes):
    rng = np.random.default_rng(0)
    side, weights = np.arange(400) % 2, rng.uniform(0.5, 2, 400)
    y = side + rng.integers(0, 3, 400)
    y = np.minimum(y, n_classes - 1) if n_classes else 1000.0 * y
    model = model_for(n_classes, learning_rate=0.5, l2_regularization=7, **ONE_STAGE)
    model.fit(column(side), y, weights)

    weights = weights[:, None] / weights.mean()
    truth = np.eye(n_classes)[y][:, n_classes == 2 :] if n_classes else y[:, None]
    mean = (weights * truth).mean(axis=0)
    gradients = weights * (truth - mean)
    hessians = weights * mean * (1 - mean) if n_classes else weights
    steps = [gradients[side == s].sum(0) / (hessians[side == s].sum(0) + 7) for s in (0, 1)]
    baseline = {0: mean, 2: np.log(mean / abs(1 - mean)), 3: np.log(mean)}[n_classes]
    margins = (model.decision_function if n_classes else model.predict)([[0], [1]])
    assert_allclose(margins.reshape(2, -1), baseline + 0.5 * np.array(steps), 1e-12)


@pytest.mark.parametrize("size", [1, 20])
def test_the_stopping_loss_leaves_each_group_out_of_its_own_leaves(size):
    side, groups = np.arange(400) % 2, np.arange(400) // size
    y = side + np.random.default_rng(0).normal(size=400)
    model = BoostedForestRegressor(**ONE_STAGE).fit(column(side), y, sample_groups=groups)
    others = (side[:, None] == side) & (groups[:, None] != groups)
    steps = others @ (y - y.mean()) / (others.sum(axis=1) + 10)
    expected = [y.var(), np.mean((y - y.mean() - 0.25 * steps) ** 2)]
    assert_allclose(model.stopping_loss_, expected, 1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_training_loss_is_that_of_the_staged_predictions(n_classes):
    X, y = friedman(n_classes)
    X = pd.DataFrame(X).assign(level=(X[:, 3] * 60).astype(int).astype(str)).rename(columns=str)
    X["level"] = "level " + X["level"]
    weights = np.arange(len(y)) % 4
    model = model_for(n_classes, max_iter=12).fit(X, y, weights)
    staged = list(model.staged_predict_proba(X) if n_classes else model.staged_predict(X))
    assert len(staged) == model.n_iter_ == len(model.stopping_loss_) - 1 == 12
    assert_allclose(model.train_loss_[1:], [loss(one, y, weights) for one in staged], 1e-9)
    assert_allclose(staged[-1], outputs(model, X), 1e-12)


@pytest.mark.parametrize(("n_classes", "link"), [(2, expit), (4, lambda m: softmax(m, axis=1))])
def test_probabilities_follow_from_the_log_odds(n_classes, link):
    X, y = friedman(n_classes)
    labels = np.array([*"wxyz"])[y]
    model = model_for(n_classes, max_iter=10).fit(X, labels)
    found = model.predict_proba(X)
    assert_allclose(found[:, 1] if n_classes == 2 else found, link(model.decision_function(X)))
    assert_array_equal(model.predict(X), model.classes_[found.argmax(axis=1)])
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


def test_it_beats_a_random_forest_and_plain_boosting():
    (X, y), test = friedman(n_rows=2000), friedman(n_rows=5000, seed=1)
    kinds = BoostedForestRegressor, rforest.RandomForestRegressor, HistGradientBoostingRegressor
    ours, *others = (loss(k(random_state=0).fit(X, y).predict(test[0]), test[1]) for k in kinds)
    assert ours < 0.9 * min(others)


def test_ten_classes_beat_a_random_forest():
    X, y = load_digits(return_X_y=True)
    kinds = BoostedForestClassifier, rforest.RandomForestClassifier
    models = [kind(random_state=0).fit(X[::2], y[::2]) for kind in kinds]
    ours, forest = (loss(model.predict_proba(X[1::2]), y[1::2]) for model in models)
    assert ours < 0.5 * forest


def test_hundreds_of_rare_classes_do_not_overshoot():
    rng = np.random.default_rng(0)
    y = np.arange(2400) % 200
    X = rng.normal(size=(200, 6))[y] + 0.15 * rng.normal(size=(2400, 6))
    model = BoostedForestClassifier(max_iter=25, random_state=0).fit(X[:1600], y[:1600])
    assert (np.diff(model.train_loss_) < 0).all()
    assert model.score(X[1600:], y[1600:]) > 0.85


@pytest.mark.parametrize("n_classes", [0, 2])
def test_it_stops_near_the_best_stage_for_new_rows(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 6))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 1.5 * rng.normal(size=len(X))
    y = (y > 0).astype(int) if n_classes else y
    stopped = model_for(n_classes).fit(X[:2000], y[:2000])
    longer = model_for(n_classes, max_iter=100, early_stopping=False).fit(X[:2000], y[:2000])
    staged = (longer.staged_predict_proba if n_classes else longer.staged_predict)(X[2000:])
    losses = [loss(one, y[2000:]) for one in staged]
    assert loss(outputs(stopped, X[2000:]), y[2000:]) == pytest.approx(losses[stopped.n_iter_ - 1])
    assert stopped.n_iter_ < 80
    assert losses[stopped.n_iter_ - 1] < 1.015 * min(losses)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("repeats", ["none", "copies", "groups"])
def test_on_noise_it_predicts_the_mean(n_classes, repeats):
    """Each fit has a chance of a few in a hundred to be fooled."""
    n_fooled = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = np.arange(400) % (400 if repeats == "none" else 100)
        X, y = rng.normal(size=(400, 5))[rows], rng.integers(0, n_classes or 50, 400)[rows]
        X += (repeats == "groups") * 0.01 * rng.normal(size=X.shape)
        model = model_for(n_classes).fit(X, y, sample_groups=rows if repeats == "groups" else None)
        n_fooled += model.n_iter_ > 0
        mean = np.bincount(y) / len(y) if n_classes else y.mean()
        assert np.allclose(outputs(model, X), mean, 1e-12) == (model.n_iter_ == 0)
    assert n_fooled <= 3


def test_a_signal_in_heavy_tails_is_not_taken_for_noise():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 5))
        model = BoostedForestRegressor(max_iter=5, random_state=0)
        model.fit(X, np.exp(2 * X[:, 0] + rng.normal(size=2000)))
        assert np.corrcoef(model.predict(X).argsort().argsort(), X[:, 0])[0, 1] > 0.3


@pytest.mark.parametrize("n_groups", [2, 3, 6])
def test_a_few_groups_can_show_a_signal(n_groups):
    X, y = friedman(n_rows=1500)
    model = model_for(0, max_iter=25).fit(X, y, sample_groups=np.arange(1500) % n_groups)
    assert model.score(*friedman(seed=1)) > 0.75


def test_a_few_heavy_rows_do_not_hide_the_signal():
    X, y = friedman(n_rows=3000)
    weights = np.exp(4 * np.random.default_rng(0).normal(size=3000))
    assert model_for(0, max_iter=25).fit(X, y, weights).score(*friedman(seed=1)) > 0.3


def test_one_large_group_or_heavy_row_does_not_stop_the_fit():
    (X, y), rows = friedman(n_rows=2000), np.arange(2000)
    for extra in (
        {"sample_groups": np.maximum(rows - 1000, 0)},
        {"sample_weight": 1 + 4000 * (rows == 0)},
    ):
        assert model_for(0, max_iter=40).fit(X, y, **extra).score(*friedman(seed=1)) > 0.8


def test_three_balanced_positives_are_learnt_from():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = np.isin(X[:, 0].argsort().argsort(), [2900, 2950, 2990])
    model = model_for(2, class_weight="balanced").fit(X, y)
    assert roc_auc_score(X[:, 0] > 1.8, model.decision_function(X)) > 0.8


def test_the_extremes_of_a_small_table_are_fitted():
    X = column(np.arange(20.0))
    y = np.exp(X[:, 0] / 3)
    assert model_for(0).fit(X, y).score(X, y) > 0.98


def test_a_mean_that_rises_while_the_ranks_fall_is_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = np.where(X[:, 0] > 0, 10.0 * (rng.random(5000) < 0.4), 1 + 0.1 * rng.normal(size=5000))
    assert loss(model_for(0).fit(X, y).predict(X), np.where(X[:, 0] > 0, 4, 1)) < 0.6


def test_noise_stops_the_fit_within_a_few_stages(capsys):
    rng = np.random.default_rng(0)
    for _ in range(5):
        model_for(0, verbose=1).fit(rng.normal(size=(1000, 5)), rng.normal(size=1000))
        assert int(re.findall(r"(\d+)/200", capsys.readouterr().err)[-1]) < 10


def test_levels_without_an_effect_are_not_learnt():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=6000), "id": rng.integers(0, 1500, 6000)})
    y = X["x"] + rng.normal(size=6000)
    model = BoostedForestRegressor(categorical_features=["id"], random_state=0)
    assert loss(model.fit(X[:3000], y[:3000]).predict(X[3000:]), X["x"][3000:]) < 0.06


def test_the_effects_of_many_levels_are_learnt():
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(0, 300, 3000), rng.normal(size=300)
    model = BoostedForestRegressor(categorical_features=[0], random_state=0)
    model.fit(column(levels), effects[levels] + rng.normal(size=3000))
    assert loss(model.predict(column(np.arange(300))), effects) < 0.16  # 0.09 is the least


def test_an_interaction_with_many_levels_is_learnt():
    """No level has an effect on average."""
    rng = np.random.default_rng(0)
    X, tastes = np.c_[rng.integers(0, 200, 4000), rng.integers(0, 2, 4000)], rng.normal(size=200)
    truth = tastes[X[:, 0]] * (2 * X[:, 1] - 1)
    model = BoostedForestRegressor(categorical_features=[0], random_state=0)
    assert loss(model.fit(X, truth + rng.normal(size=4000)).predict(X), truth) < 0.2


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-600, 0), (2.0**600, 0), (1, 2.0**30)])
def test_the_unit_of_y_does_not_matter(scale, offset):
    X, y = friedman()
    y = np.round(64 * y) / 64
    plain, moved = (model_for(0, max_iter=15).fit(X, own) for own in (y, y * scale + offset))
    assert_allclose((moved.predict(X) - offset) / scale, plain.predict(X), atol=1e-5)


@pytest.mark.parametrize("kind", BOOSTED)
def test_only_the_ratios_of_weights_matter(kind):
    X, y = friedman(3 * is_classifier(kind()))
    X[:, 3], weights = (X[:, 3] * 40).round(), 1.0 + np.arange(len(y)) % 3
    model = kind(max_iter=8, categorical_features=[3], random_state=0)
    models = [clone(model).fit(X, y, weights * 2.0**k) for k in (0, -900, 900)]
    for model in models[1:]:
        assert_array_equal(outputs(model, X), outputs(models[0], X))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_targets_of_rows_without_weight_do_not_matter(n_classes):
    X, y = friedman(n_classes)
    X[:, 3], weights = (X[:, 3] * 40).round(), np.arange(len(y)) % 2
    other = np.where(weights, y, 0 if n_classes else 1e200)
    model = model_for(n_classes, max_iter=8, categorical_features=[3])
    first, second = (clone(model).fit(X, own, weights) for own in (y, other))
    assert_array_equal(outputs(first, X), outputs(second, X))


def test_a_table_is_small_if_few_of_its_rows_have_weight():
    X, y = friedman()
    model, weights = model_for(0, max_iter=8), np.arange(len(y)) < 100
    default = outputs(model.fit(X, y, weights), X)
    assert_array_equal(outputs(model.set_params(min_samples_leaf=1).fit(X, y, weights), X), default)


def test_class_weights_are_weights_of_rows():
    X, y = friedman(2)
    by_class = model_for(2, max_iter=8, class_weight={0: 1, 1: 4}).fit(X, y)
    by_row = model_for(2, max_iter=8).fit(X, y, 1 + 3 * y)
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    balanced = model_for(2, class_weight="balanced").fit(np.zeros((100, 1)), np.arange(100) < 5)
    assert_allclose(balanced.predict_proba([[0]]), [[0.5, 0.5]])


@pytest.mark.parametrize("n_classes", [0, 2])
def test_monotonic_constraints_hold_everywhere(n_classes):
    X, y = friedman(n_classes)
    model = model_for(n_classes, monotonic_cst=[0, 0, -1, 1, 0, 1, 0], max_iter=40).fit(X, y)
    for feature, direction in (2, -1), (3, 1), (5, 1):
        rows = X[:50].repeat(40, axis=0)
        rows[:, feature] = np.tile(np.linspace(0, 1, 40), 50)
        rises = direction * np.diff(outputs(model, rows).reshape(50, 40, -1)[..., -1])
        assert rises.min() >= 0
        assert feature != 3 or rises.sum(axis=1).mean() > 0.3


@pytest.mark.parametrize(("limit", "most"), [({"max_leaf_nodes": 5}, 5), ({"max_depth": 2}, 4)])
def test_limits_bound_every_tree(limit, most):
    model = model_for(0, max_iter=30, **limit).fit(*friedman())
    assert max(tree.n_leaves for tree in model._fitted().trees) == most


def test_importances_follow_the_share_of_variance():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    model = model_for(0).fit(X, 2 * X[:, 0] + X[:, 1])
    assert_allclose(model.feature_importances_, [0.8, 0.2, 0], atol=0.04)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 500])
def test_a_constant_target_gives_itself(n_rows):
    X = friedman(n_rows=n_rows)[0]
    for stops in True, False:
        model = model_for(0, early_stopping=stops, max_iter=3).fit(X, np.full(n_rows, 123.456))
        assert_allclose(model.predict(X), 123.456, 1e-15)
        assert_array_equal(model.feature_importances_, 0)


def test_separable_classes_stay_finite_without_a_penalty():
    y = np.arange(200) % 2
    model = model_for(2, l2_regularization=0, learning_rate=1, early_stopping=False)
    assert_allclose(model.fit(column(y), y).predict_proba([[0], [1]]), np.eye(2), atol=1e-6)
