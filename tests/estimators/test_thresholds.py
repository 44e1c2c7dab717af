"""A threshold between two classes, given as a number or chosen out of bag."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone

import rforest
from rforest.inspection import oob_curve, oob_permutation_importance
from rforest.model_selection import OutOfBagSearch

COSTS = [[0, 1], [4, 0]]


def forest(rule, n_estimators=30, **parameters):
    parameters = {"min_samples_leaf": 5, "random_state": 0} | parameters
    return rforest.RandomForestClassifier(n_estimators, decision_threshold=rule, **parameters)


def risks(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, (rng.random(n_rows) < expit(1.5 * X[:, 0] - 2)).astype(int)


def negative_cost(y, predicted, sample_weight=None):
    return -np.average(np.array(COSTS)[y, predicted], weights=sample_weight)


def f2_of_first(y, predicted, sample_weight):
    return metrics.fbeta_score(y, predicted, beta=2, pos_label=0, sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("rule", "metric"),
    [
        ("f1", metrics.f1_score),
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("matthews_corrcoef", metrics.matthews_corrcoef),
        ("jaccard", metrics.jaccard_score),
        (metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label=0), f2_of_first),
        (COSTS, negative_cost),
        (negative_cost, negative_cost),
    ],
)
def test_no_threshold_does_better_out_of_bag(rule, metric):
    X, y = risks(300)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    model = forest(rule, 20, aggregation="vote", oob_score="roc_auc").fit(X, y, weights)
    known = ~np.isnan(shares := model.oob_decision_function_[:, 1])

    def score_at(threshold):
        predicted = (shares[known] >= threshold).astype(int)
        return metric(y[known], predicted, sample_weight=weights[known])

    best = max(map(score_at, np.unique(shares[known])))
    assert score_at(model.decision_threshold_) >= best - 1e-12


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (metrics.jaccard_score, {"pos_label": "no"}),
        (metrics.jaccard_score, {"average": "micro"}),
        (metrics.f1_score, {"average": "macro"}),
        (metrics.f1_score, {"average": "macro", "labels": ["yes"]}),
        (metrics.fbeta_score, {"average": "weighted", "beta": 2}),
        (metrics.precision_score, {"average": "macro", "zero_division": 0}),
        (metrics.precision_score, {"average": "macro", "zero_division": np.nan}),
    ],
)
def test_one_call_for_all_thresholds_chooses_as_a_call_for_each(metric, options, is_weighted):
    options = {"pos_label": None} | options

    def unknown(y, predicted, sample_weight=None):
        return metric(y, predicted, sample_weight=sample_weight, **options)

    X, y = risks(300)
    labels = np.array(["no", "yes"])[y]
    weights = np.random.default_rng(1).random(len(y)) if is_weighted else None
    found, expected = (
        forest(rule, 10, aggregation="vote").fit(X, labels, weights).decision_threshold_
        for rule in (metrics.make_scorer(metric, **options), metrics.make_scorer(unknown))
    )
    assert found == expected


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"calibration": "isotonic"}], ids=str
)
def test_costs_on_new_rows_are_near_the_least_possible(options):
    (X, y), (new, truth) = risks(4000), risks(20_000, 1)
    model = forest(COSTS, 50, min_samples_leaf=30, **options).fit(X, y)
    ideal = (expit(1.5 * new[:, 0] - 2) > 0.2).astype(int)
    assert negative_cost(truth, model.predict(new)) > 1.08 * negative_cost(truth, ideal)
    # So many rows would leave the walk early, if the most likely class were asked for.
    expected = model.predict_proba(new)[:, 1] >= model.decision_threshold_
    assert_array_equal(model.predict(new), expected)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_boosted_forest_chooses_on_its_held_out_rows(class_weight, tmp_path):
    (X, y), (new, truth) = risks(4000), risks(20_000, 1)
    model = rforest.BoostedForestClassifier(
        decision_threshold=COSTS, class_weight=class_weight, random_state=0
    )
    found, ideal = model.fit(X, y).predict(new), (expit(1.5 * new[:, 0] - 2) > 0.2).astype(int)
    assert negative_cost(truth, found) > 1.08 * negative_cost(truth, ideal)
    assert_array_equal(found, model.predict_proba(new)[:, 1] >= model.decision_threshold_)
    assert_array_equal(found, [*model.staged_predict(new)][-1])
    rforest.save(model, tmp_path / "model")
    assert_array_equal(found, rforest.load(tmp_path / "model").predict(new))


@pytest.mark.parametrize("rule", [[[0, 1], [9, 0]], "jaccard"], ids=str)
def test_a_boosted_forest_without_stages_decides_by_the_shares_of_the_classes(rule):
    X, y = np.zeros((100, 1)), np.arange(100) % 4 == 0
    model = rforest.BoostedForestClassifier(decision_threshold=rule).fit(X, y)
    assert model.n_iter_ == 0
    assert model.predict(X).all()


def test_a_number_needs_no_fit_and_no_bootstrap():
    X, y = risks(300)
    labels = np.array(["no", "yes"])
    model = forest(0.2, 10, bootstrap=False, aggregation="vote").fit(X, labels[y])
    shares = model.predict_proba(X)[:, 1]
    for threshold in 0.2, 0, 0.7, 1:
        assert model.set_params(decision_threshold=threshold).decision_threshold_ == threshold
        assert_array_equal(model.predict(X), labels[(shares >= threshold).astype(int)])
    assert model.set_params(decision_threshold=None).decision_threshold_ is None
    assert_array_equal(model.predict(X), labels[(shares > 0.5).astype(int)])
    with pytest.raises(ValueError, match="no bool"):
        model.set_params(decision_threshold=True).predict(X)


@pytest.mark.parametrize("rule", ["f1", COSTS, np.array(COSTS), 0.25], ids=str)
def test_saving_and_a_warm_start_keep_the_threshold(rule, tmp_path):
    X, y = risks(300)
    model = forest(rule, calibration="sigmoid").fit(X, y)
    rforest.save(model, tmp_path / "model")
    grown = clone(model).set_params(n_estimators=20, warm_start=True, n_jobs=2).fit(X, y)
    grown.set_params(n_estimators=30).fit(X, y)
    for other in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), grown:
        assert other.decision_threshold_ == model.decision_threshold_
        assert_array_equal(other.predict(X), model.predict(X))


@pytest.mark.parametrize("score", [True, "accuracy", metrics.accuracy_score])
def test_out_of_bag_scores_follow_a_given_threshold(score):
    X, y = risks(300)
    model = forest(0.1, oob_score=score).fit(X, y)
    expected = np.mean((model.oob_decision_function_[:, 1] >= 0.1) == y)
    assert_allclose([model.oob_score_, oob_curve(model, X, y)[-1]], expected)


def test_a_chosen_threshold_does_not_flatter_the_score():
    """On noise, the best threshold of 60 rows reads about 0.56."""
    scores = []
    for seed in range(60):
        X, y = np.random.default_rng(seed).normal(size=(60, 3)), np.arange(60) % 2
        scores.append(forest("accuracy", oob_score=True).fit(X, y).oob_score_)
    assert np.mean(scores) < 0.52


def test_the_tools_and_the_search_score_as_the_fit_does():
    X, y = risks(600)
    model = forest("f1", oob_score="f1").fit(X, y)
    assert_allclose(oob_curve(model, X, y)[-1], model.oob_score_)
    assert oob_permutation_importance(model, X, y, random_state=0).importances_mean.argmax() == 0
    search = OutOfBagSearch(model, {"decision_threshold": [0.95, "f1"]}).fit(X, y)
    assert search.best_estimator_.decision_threshold_ == model.decision_threshold_
    assert_allclose(search.best_score_, model.oob_score_)


def test_groups_are_held_out_from_the_choice():
    """Trees that saw a row's group would find the classes far apart, and any threshold perfect."""
    X, y = risks(400)
    groups = np.arange(len(y)).repeat(4)
    X = X[groups] + np.random.default_rng(1).normal(0, 1e-6, (len(groups), 3))
    model = forest([[0, 1], [9, 0]], min_samples_leaf=1, oob_score=True)
    assert model.fit(X, y[groups], sample_groups=groups).oob_score_ < 0.85


def test_a_scorer_of_ones_own_may_read_the_rows():
    X, y = risks(600)

    def profit(model, rows, truth):
        return np.sum(model.predict(rows) * np.where(truth, 4 + 0 * rows[:, 0], -1))

    found, expected = (forest(rule).fit(X, y).predict(X) for rule in (profit, COSTS))
    assert np.mean(found == expected) > 0.95


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (1.5, "decision_threshold"),
        (True, "no bool"),
        ("best", "decision_threshold"),
        ("roc_auc", "score of predicted classes"),
        (metrics.zero_one_loss, "higher is better"),
        ("recall", "always predicting one class"),
        ("precision", "almost no row"),
        ("average_precision", "scores probabilities"),
        (metrics.make_scorer(metrics.f1_score, average=None), "one per class"),
        (metrics.make_scorer(metrics.jaccard_score, pos_label="a"), r"make_scorer\(jaccard_score"),
        ([1, 5], "2 x 2"),
        ([[0, 1], [np.nan, 0]], "2 x 2"),
        ([[0, 1], [5]], "2 x 2"),
        ([[1, 0], [0, 5]], "must cost more"),
    ],
)
def test_unusable_rules_are_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        forest(rule).fit(*risks(100))


def test_data_that_gives_no_threshold_is_refused():
    X, y = risks(100)
    for model, arguments, message in [
        (forest(0.3), [np.arange(100) % 3], "two classes, and y has 3"),
        (forest("f1"), [np.c_[y, y]], "2 outputs"),
        (forest("f1"), [np.array(["churn", "stay"])[y]], "pos_label"),
        (forest("f1"), [y, 1 - y], "both classes"),
        (forest("f1", bootstrap=False), [y], "needs bootstrap=True"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, *arguments)
    model = forest(None).fit(X, np.arange(100) % 3).set_params(decision_threshold=0.3)
    with pytest.raises(ValueError, match="two classes"):
        model.predict(X)


def test_scikit_learns_forest_cannot_hold_a_threshold():
    with pytest.raises(ValueError, match="decision_threshold"):
        forest(0.3).fit(*risks(100)).to_sklearn()


@pytest.mark.parametrize("kind", [rforest.RandomForestClassifier, rforest.BoostedForestClassifier])
def test_new_costs_on_a_fitted_model_wait_for_rows(kind, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.random((1200, 2))
    labels = rng.random(1200) < rows[:, 0]
    model = kind(decision_threshold=COSTS, random_state=0).fit(rows[:600], labels[:600])
    before = model.set_params(decision_threshold=[[0, 1], [4, 0]]).decision_threshold_
    model.set_params(decision_threshold=[[0, 4], [1, 0]]).predict_proba(rows)
    rforest.save(model, tmp_path / "model")
    for use in (
        lambda: model.predict(rows),
        lambda: model.decision_threshold_,
        model.to_onnx,
        getattr(model, "to_sklearn", lambda: model.staged_predict(rows)),
        lambda: rforest.load(tmp_path / "model").predict(rows),
        lambda: pickle.loads(pickle.dumps(model)).predict(rows),
    ):
        with pytest.raises(ValueError, match="Call fit or calibrate"):
            use()
    assert before < 0.5 < model.calibrate(rows[600:], labels[600:]).decision_threshold_


def test_a_rule_changes_by_its_value_and_not_by_how_it_prints():
    X, y = risks(200)
    model = forest(COSTS).fit(X, y)
    assert hasattr(model.set_params(decision_threshold=np.array(COSTS)), "decision_threshold_")
    first, second = (metrics.make_scorer(lambda y, found: np.mean(y == found)) for _ in range(2))
    model = forest(first).fit(X, y).set_params(decision_threshold=second)
    assert not hasattr(model, "decision_threshold_")
    assert "RandomForestClassifier" in model._repr_html_()


def test_the_out_of_bag_tools_do_not_drop_a_calibrated_threshold_that_is_out_of_date():
    X, y = risks(300)
    model = forest(COSTS).fit(X, y).calibrate(*risks(300, seed=1))
    assert np.isfinite(oob_curve(model, X, y)[-1])
    with pytest.raises(ValueError, match="Call fit or calibrate"):
        oob_curve(model.set_params(decision_threshold="f1"), X, y)
