"""A graph follows what a model does with its trees' mean: calibration, thresholds and scores."""

import numpy as np
import pytest
from export_samples import fitted, flats, timestamps
from numpy.testing import assert_array_equal
from onnx_runs import assert_predicts_the_same, run_onnx
from samples import data_for, with_gaps
from sklearn.base import clone

import rforest


def check(model, X):
    exported = model.to_onnx()
    assert_predicts_the_same(model, exported, X, tolerance=1e-9)
    assert all(found.size == 0 for found in run_onnx(exported, X[:0]))


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("aggregation", ["mean", "vote"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_calibration(method, aggregation, n_outputs):
    parameters = {"calibration": method, "aggregation": aggregation, "min_samples_leaf": 3}
    model, X, _ = fitted(rforest.RandomForestClassifier, n_outputs, n_estimators=30, **parameters)
    check(model, np.r_[X, with_gaps(data_for(model, 500, seed=1)[0])])


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("y", [[0] * 40, [0] * 30 + [1] * 10], ids=["one class", "two"])
def test_calibration_of_trees_that_cannot_split(method, y):
    model = rforest.RandomForestClassifier(30, calibration=method, random_state=0)
    X = np.zeros((40, 1))
    labels, probabilities = run_onnx(model.fit(X, y).to_onnx(), X)
    assert_array_equal(labels, model.predict(X))
    assert probabilities == pytest.approx(model.predict_proba(X))


def test_a_calibration_for_another_aggregation_is_refused():
    model, _, _ = fitted(rforest.RandomForestClassifier, n_estimators=30, calibration="sigmoid")
    with pytest.raises(ValueError, match="learnt for aggregation='mean'"):
        model.set_params(aggregation="vote").to_onnx()


@pytest.mark.parametrize("calibration", [None, "sigmoid", "isotonic"])
@pytest.mark.parametrize("rule", [0, 0.2, 1, "balanced_accuracy"])
def test_the_label_follows_the_decision_threshold(calibration, rule):
    X, y = flats()
    model = rforest.RandomForestClassifier(30, calibration=calibration, decision_threshold=rule)
    model.set_params(random_state=0).fit(X, np.where(y > 5, "dear", "cheap"))
    query = flats(seed=1)[0]
    assert_array_equal(run_onnx(model.to_onnx(), query)[0], model.predict(query))


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        rforest.ExtraTreesClassifier(20),
        rforest.RandomForestClassifier(30, calibration="isotonic"),
        rforest.BoostedForestClassifier(max_iter=4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_calibration_and_a_threshold_from_later_rows(model, is_reversed):
    (X, y), (later, later_y), query = flats(), flats(seed=1), flats(seed=2)[0]
    model = clone(model).set_params(random_state=0).fit(X, y > 4)
    model.set_params(decision_threshold=[[0, 1], [4, 0]])
    model.calibrate(later, (later_y > 5) != is_reversed)
    labels, probabilities = run_onnx(model.to_onnx(), query)
    assert_array_equal(labels, model.predict(query))
    assert probabilities == pytest.approx(model.predict_proba(query), abs=1e-9)


def test_a_share_just_on_the_threshold_gives_the_second_class():
    X, y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(50) % 2
    model = rforest.RandomForestClassifier(20, random_state=0).fit(X[:50], y)
    for threshold in np.arange(3, 18) / 20:
        assert (model.set_params(decision_threshold=threshold).predict_proba(X) == threshold).any()
        assert_array_equal(run_onnx(model.to_onnx(), X)[0], model.predict(X))


def test_log_odds_that_leave_no_doubt():
    X = np.arange(300.0)[:, None]
    model = rforest.BoostedForestClassifier(learning_rate=1, early_stopping=False, max_iter=60)
    check(model.set_params(l2_regularization=0, random_state=0).fit(X, X[:, 0] // 100), X)


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_outliers_in_a_raw_table(contamination):
    model = rforest.IsolationForest(contamination=contamination, max_features=3, random_state=0)
    model.set_params(n_estimators=20).fit(flats()[0])
    check(model, flats(n_streets=50, seed=1)[0])


@pytest.mark.parametrize("seed", range(5))
def test_rows_just_on_the_offset_are_no_outliers(seed):
    X = np.random.default_rng(seed).integers(3, size=(300, 2)).astype(float)
    model = rforest.IsolationForest(n_estimators=20, contamination=0.15, random_state=seed).fit(X)
    assert (model.decision_function(X) == 0).any()
    check(model, X)
    model.offset_ = -0.4
    check(model, X)


@pytest.mark.parametrize("scale", [1, 1e-9], ids=["float64", "float32"])
def test_infinity_is_scored_as_the_largest_number(scale):
    X = with_gaps((timestamps()[0].to_numpy() - [1.7e9 * (scale < 1), 0]) * scale)
    model = rforest.IsolationForest(n_estimators=20, random_state=0).fit(X)
    extremes = [np.inf, -np.inf, 1e300, np.nan]
    check(model, np.array([[one, other] for one in extremes for other in extremes]))


def test_an_isolation_forest_of_one_row():
    check(rforest.IsolationForest(n_estimators=2).fit([[1.0]]), np.array([[1.0], [9]]))
