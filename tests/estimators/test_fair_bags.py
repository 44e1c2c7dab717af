"""Out-of-bag results when weights steer the bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone

import rforest
from rforest.inspection import oob_curve, oob_permutation_importance


def rare_class(n_rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    is_rare = np.arange(n_rows) % 25 == 0
    X[:, 0] += 2.5 * is_rare
    return X, np.where(is_rare, "rare", "common")


def balanced(**parameters):
    return rforest.RandomForestClassifier(class_weight="balanced", random_state=0, **parameters)


def draw_counts(model, n_rows):
    return np.array([np.bincount(rows, minlength=n_rows) for rows in model.estimators_samples_])


def test_the_score_of_a_rare_balanced_class_is_that_of_new_rows():
    model = balanced(oob_score="balanced_accuracy", min_samples_leaf=5).fit(*rare_class(20_000))
    X, y = rare_class(50_000, seed=1)
    assert not np.isnan(model.oob_decision_function_).any()
    assert_allclose(
        model.oob_score_, metrics.balanced_accuracy_score(y, model.predict(X)), atol=0.05
    )


@pytest.mark.parametrize("max_samples", [None, 0.3])
def test_heavy_rows_sit_out_but_keep_their_share_of_the_draws(max_samples):
    X, y = rare_class(1000)
    model = balanced(n_estimators=300, oob_score=True, max_samples=max_samples, max_depth=1).fit(
        X, y
    )
    counts, share = draw_counts(model, 1000), max_samples or 1
    assert (counts.sum(axis=1) == 1000 * share).all()
    assert_allclose((counts[:, y == "rare"] == 0).mean(), np.exp(-share), atol=0.04)
    assert_allclose(counts[:, y == "rare"].sum() / counts.sum(), 0.5, atol=0.03)


def test_bags_change_only_where_they_would_be_unfair():
    X, y = rare_class(500)
    for weights, is_fair in (np.linspace(0, 1, 500), True), (np.where(y == "rare", 9, 1), False):
        model = rforest.RandomForestClassifier(60, max_depth=1, random_state=0)
        plain = draw_counts(model.fit(X, y, weights), 500)
        scored = draw_counts(model.set_params(oob_score=True).fit(X, y, weights), 500)
        assert np.array_equal(plain, scored) == is_fair


def test_a_tree_gets_rows_even_if_all_would_sit_out():
    weights = np.zeros(40)
    weights[7] = 1
    model = rforest.RandomForestRegressor(20, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="every tree drew 1 of"):
        model.fit(np.eye(40), np.arange(40.0), weights)
    assert_array_equal(model.predict(np.eye(40)), 7)


def test_fair_bags_survive_saving_threads_and_a_warm_start(tmp_path):
    X, y = rare_class(500)
    model = balanced(n_estimators=40, oob_score=True).set_params(class_weight={"rare": 30})
    rforest.save(model.fit(X, y), tmp_path / "model")
    grown = clone(model).set_params(n_estimators=30, n_jobs=2, warm_start=True).fit(X, y)
    for other in rforest.load(tmp_path / "model"), grown.set_params(n_estimators=40).fit(X, y):
        assert_array_equal(draw_counts(other, 500), draw_counts(model, 500))
        assert oob_curve(other, X, y)[-1] == model.oob_score_


@pytest.mark.parametrize("tool", [oob_curve, oob_permutation_importance])
def test_tools_refuse_unfair_bags_by_name(tool):
    X, y = rare_class(500)
    with pytest.raises(ValueError, match=r"rows 0, 25, .* of class 'rare'.*oob_score=True"):
        tool(balanced(n_estimators=10).fit(X, y), X, y)
    weights = np.where(np.arange(500) == 17, 50, 1)
    with pytest.raises(ValueError, match=r"row 17 in .*oob_score=True"):
        tool(rforest.RandomForestRegressor(10).fit(X, X[:, 0], weights), X, X[:, 0])
    with pytest.raises(ValueError, match="Every tree drew every row"):
        tool(balanced(n_estimators=3, replace=False, max_samples=1.0).fit(X, y), X, y)


def test_a_lost_row_of_negligible_weight_is_no_reason_to_refuse():
    X, _ = rare_class(3000)
    weights = np.where(np.arange(3000) == 17, 10, 1)
    model = rforest.RandomForestRegressor(10, max_depth=4, random_state=0).fit(X, X[:, 0], weights)
    assert oob_curve(model, X, X[:, 0])[-1] > 0.9


def test_oob_score_takes_scorers_and_their_names():
    X, y = rare_class(500)
    for scoring in "roc_auc", metrics.get_scorer("roc_auc"):
        model = balanced(oob_score=scoring).fit(X, y)
        assert model.oob_score_ == metrics.roc_auc_score(y, model.oob_decision_function_[:, 1])
    with pytest.raises(ValueError, match="oob_score"):
        balanced(oob_score="roc").fit(X, y)
