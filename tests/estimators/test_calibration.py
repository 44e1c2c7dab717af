"""Probabilities that are calibrated on out-of-bag rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import data_for, outputs, with_gaps
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import rforest
from rforest._model.calibration import _fit_rising_logistic
from rforest.inspection import oob_curve

METHODS = ["sigmoid", "isotonic"]


def forest(method, **parameters):
    return rforest.RandomForestClassifier(60, calibration=method, random_state=0, **parameters)


def logistic(n_rows, seed):
    """Return rows, labels, and the true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    truth = expit(2 * X[:, 0] + X[:, 1] - 2)
    return X, rng.random(n_rows) < truth, truth


@pytest.mark.parametrize("method", METHODS)
def test_probabilities_approach_the_true_ones(method):
    (X, y, _), (new, _, truth) = logistic(4000, 0), logistic(2000, 1)
    model = forest(None, min_samples_leaf=30, class_weight="balanced")
    before = np.abs(model.fit(X, y).predict_proba(new)[:, 1] - truth).mean()
    model.set_params(calibration=method).fit(X, y)
    assert np.abs(model.predict_proba(new)[:, 1] - truth).mean() < min(before / 2, 0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_matches_the_cross_validated_wrapper(method, n_classes):
    model = forest(method, max_depth=4)
    (X, y), (new, truth) = (data_for(model, 10_000, n_classes=n_classes, seed=s) for s in (0, 1))
    wrapper = CalibratedClassifierCV(forest(None, max_depth=4), method=method).fit(X, y)
    ours, theirs = (log_loss(truth, m.predict_proba(new)) for m in (model.fit(X, y), wrapper))
    assert ours < theirs + 0.01


@pytest.mark.parametrize("method", METHODS)
def test_weights_count_whatever_their_unit(method):
    (X, y, _), (new, _, truth) = logistic(12_000, 0), logistic(2000, 1)
    model = forest(method, min_samples_leaf=30)
    light, heavy = (
        model.fit(X, y, unit * np.where(y, 3, 1)).predict_proba(new) for unit in (2**-20, 2**20)
    )
    assert_allclose(light, heavy)
    assert np.abs(light[:, 1] - 3 * truth / (1 + 2 * truth)).mean() < 0.06


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_outputs", "n_classes"), [(1, 1), (1, 3), (2, 3)])
def test_every_way_to_predict_agrees(method, n_outputs, n_classes, tmp_path):
    model = forest(method)
    X, y = data_for(model, 300, n_outputs, n_classes)
    X = with_gaps(X)
    shares = outputs(model.fit(X, y), X)
    by_output = shares.reshape(300, n_outputs, n_classes)
    assert shares.min() > 0
    assert_allclose(by_output.sum(axis=2), 1)
    assert_array_equal(model.predict(X), by_output.argmax(axis=2).squeeze())
    rforest.save(model, tmp_path / "model")
    threaded = clone(model).set_params(n_jobs=2).fit(X, y)
    for other in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), threaded:
        assert_array_equal(outputs(other, X), shares)


def test_out_of_bag_results_are_calibrated_too():
    X, y, _ = logistic(1000, 0)
    model = forest("sigmoid", class_weight="balanced", max_depth=3, oob_score="neg_log_loss")
    shares = model.fit(X, y).oob_decision_function_
    assert_allclose(shares[:, 1].mean(), y.mean(), atol=0.005)
    assert_allclose(model.oob_score_, -log_loss(y, shares))
    assert_allclose(oob_curve(model, X, y, "neg_log_loss")[-1], model.oob_score_)


def test_what_would_drop_or_misapply_the_calibration_is_refused():
    X, y, _ = logistic(200, 0)
    model = forest("sigmoid").fit(X, y)
    with pytest.raises(ValueError, match="calibrated"):
        model.to_sklearn()
    with pytest.raises(ValueError, match="calibrated"):
        _ = model[0].tree_
    with pytest.raises(ValueError, match="learnt for aggregation='mean'"):
        model.set_params(aggregation="vote").predict(X)
    model.set_params(aggregation="mean", calibration=None).fit(X, y)
    assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bootstrap": False}, "needs bootstrap=True"),
        ({"replace": False, "max_samples": 1.0}, "every tree drew every row"),
        ({"calibration": "platt"}, "calibration"),
    ],
)
def test_a_calibration_that_cannot_be_learnt_leaves_the_model_as_it_was(parameters, message):
    X, y, _ = logistic(200, 0)
    model = forest("isotonic").fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(X, y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("seed", range(5))
def test_a_sigmoid_never_reverses_the_forests_order(seed):
    dose, reacted = (
        np.repeat([1.0, 2.0], 100)[:, None],
        np.arange(200) % 100 < np.repeat([48, 52], 100),
    )
    model = rforest.RandomForestClassifier(
        calibration="sigmoid", monotonic_cst=[1], oob_score="roc_auc", random_state=seed
    )
    low, high = model.fit(dose, reacted).predict_proba([[1.0], [2.0]])[:, 1]
    assert low <= high
    assert model.oob_score_ < 0.55


@pytest.mark.parametrize("slope", [0.3, 3, 30])
def test_the_sigmoid_is_a_logistic_regression(slope):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=500) + 2, rng.random(500)
    y = rng.random(500) < expit(slope * (x - 2.5))
    expected = LogisticRegression(C=1e12, tol=1e-12, max_iter=1000).fit(x[:, None], y, weights)
    found = _fit_rising_logistic(x, 1.0 * y, weights / weights.sum())
    assert_allclose(found, [expected.coef_[0, 0], expected.intercept_[0]], rtol=1e-4)


def test_isotonic_curves_do_not_flatter_their_own_rows():
    gaps = []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3400, 6))
        y = (X + rng.gumbel(size=X.shape)).argmax(axis=1)
        model = rforest.RandomForestClassifier(
            calibration="isotonic", oob_score="neg_log_loss", random_state=seed
        )
        model.fit(X[:400], y[:400])
        gaps.append(model.oob_score_ + log_loss(y[400:], model.predict_proba(X[400:])))
    assert abs(np.mean(gaps)) < 0.05
