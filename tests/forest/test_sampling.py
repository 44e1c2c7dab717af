"""Which rows and columns each tree gets, and how the trees are combined."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, data_for, small
from sklearn.base import is_classifier

import rforest
from rforest._estimators.access import forest_of


@pytest.mark.parametrize("n_rows", [1, 2, 64, 65, 1500])
@pytest.mark.parametrize("weighted", [False, True])
def test_seeds_and_rows_are_the_ones_that_scikit_learn_draws(n_rows, weighted):
    rng = np.random.default_rng(0)
    weights = rng.random(n_rows) ** 9 * (np.arange(n_rows) % 3 != 1) if weighted else None
    model = small(rforest.RandomForestRegressor, random_state=7)
    model.fit(rng.random((n_rows, 1)), rng.random(n_rows), weights)
    seeds = np.random.RandomState(7)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert tree.random_state == seeds.randint(2**31 - 1)
        odds = weights / weights.sum() if weighted else None
        assert_array_equal(
            rows, np.random.RandomState(tree.random_state).choice(n_rows, n_rows, p=odds)
        )
        assert tree.tree_.n_node_samples[0] == len(set(rows))


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(("max_samples", "n_drawn"), [(None, 632), (0.25, 250), (1000, 1000)])
def test_rows_without_replacement(kind, max_samples, n_drawn):
    model = small(kind, bootstrap=True, replace=False, max_samples=max_samples)
    model.fit(*data_for(model, 1000))
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        assert len(set(rows)) == len(rows) == tree.tree_.n_node_samples[0] == n_drawn


def test_weights_still_count_without_replacement():
    model = small(rforest.RandomForestRegressor, replace=False, max_samples=1.0)
    assert_allclose(model.fit(np.zeros((3, 1)), [0, 4, 99], [3, 1, 0]).predict([[0]]), 1)


@pytest.mark.parametrize("unit", [1e-3, 1, 5e4])
@pytest.mark.parametrize("class_weight", [None, {0: 100, 1: 300, 2: 100}])
def test_a_fraction_is_of_the_rows_whatever_they_weigh(unit, class_weight):
    model = small(rforest.RandomForestClassifier, max_samples=0.5, class_weight=class_weight)
    model.fit(*data_for(model, 120), np.full(120, unit))
    assert {len(rows) for rows in model.estimators_samples_} == {60}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"replace": False, "max_samples": 121}, "only 120 rows"),
        ({"replace": False, "bootstrap": False}, "needs bootstrap=True"),
        ({"max_samples": 1e30}, "the limit is"),
        ({"aggregation": "vote"}, "aggregation"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_impossible_settings_are_refused(parameters, message):
    model = rforest.RandomForestRegressor(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(*data_for(model))


@pytest.mark.parametrize("replace", [True, False])
def test_groups_are_drawn_whole_and_do_not_leak(replace):
    rng = np.random.default_rng(0)
    patient = rng.permutation(2000) % 400
    X, y = rng.random((400, 3))[patient], rng.random(400)[patient]
    X += rng.normal(0, 1e-3, X.shape)
    model = rforest.RandomForestRegressor(50, oob_score=True, replace=replace, random_state=0)
    assert model.fit(X, y).oob_score_ > 0.8
    assert model.fit(X, y, sample_groups=[f"p{p}" for p in patient]).oob_score_ < 0.1
    for rows in model.estimators_samples_:
        counts = np.bincount(rows, minlength=2000)
        assert not np.ptp(counts[patient.argsort()].reshape(400, 5), axis=1).any()
        assert counts.sum() == 5 * (400 if replace else 252)


@pytest.mark.parametrize("kind", [FORESTS[0], FORESTS[1]])
def test_nodes_can_draw_past_constant_features(kind):
    """With two live columns of ten and two draws, the better one is then always in the draw."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((100, 2)), np.zeros((100, 8))]
    model = kind(40, max_features=2, max_depth=1, random_state=0)
    for skips in False, True:
        model.set_params(skip_constant_features=skips).fit(X, X[:, 0] > 0.5)
        assert all(tree.tree_.feature[0] == 0 for tree in model) == skips
        assert model[0].skip_constant_features == skips


def test_calendar_parts_do_not_lower_the_other_columns_chance_of_a_draw():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((300, 3)), columns=list("abc"))
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=300), "D")
    model = rforest.RandomForestRegressor(2000, max_features=1, max_depth=1, random_state=0)
    n_features = forest_of(model.fit(X, X["a"])).schema.n_features
    assert n_features > 4
    assert 0.2 < np.mean([tree.feature_importances_[0] for tree in model]) < 0.42
    assert model.set_params(max_features=4).fit(X, X["a"])[0].max_features_ == n_features


def test_each_tree_keeps_to_its_own_columns():
    rng = np.random.default_rng(0)
    X, y = rng.random((200, 12)), rng.random(200)
    model = rforest.RandomForestRegressor(40, max_features_per_tree=4, max_features="sqrt").fit(
        X, y
    )
    used = [np.flatnonzero(tree.feature_importances_) for tree in model]
    assert {len(columns) for columns in used} == {4}
    assert len({tuple(columns) for columns in used}) > 20
    assert model[0].max_features_ == 2


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("n_estimators", [6, 7])
def test_votes_and_medians_are_those_of_the_trees(kind, n_outputs, n_estimators):
    model = small(kind, max_depth=3, n_estimators=n_estimators, n_jobs=2)
    X, y = data_for(model, 9000, n_outputs)
    model.fit(X[:200], y[:200])
    each = model.predict_trees(X)
    assert_array_equal(each, np.stack([tree.predict(X) for tree in model], axis=1))
    if is_classifier(model):
        shares = np.eye(3)[each].mean(axis=1)
        found = np.array(model.set_params(aggregation="vote").predict_proba(X))
        assert_allclose(found, shares if n_outputs == 1 else shares.swapaxes(0, 1))
        assert_array_equal(model.predict(X), shares.argmax(axis=-1))
    else:
        assert_allclose(model.predict(X), each.mean(axis=1), atol=1e-14)
        model.set_params(aggregation="median")
        assert_allclose(model.predict(X), np.median(each, axis=1), atol=1e-14)
