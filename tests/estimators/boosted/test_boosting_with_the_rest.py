"""Boosted forests with raw tables, threads, files and tools, and what they refuse."""

import io
import itertools
import math
import pickle

import numpy as np
import pytest
import scipy.sparse
from isolation import assert_stops_on_sigint, posix_only
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_predicts_the_same
from samples import BOOSTED, FORESTS, features, outputs, with_gaps
from sklearn.utils.estimator_checks import parametrize_with_checks
from stored_models import frame

import rforest
from rforest import BoostedForestClassifier, BoostedForestRegressor, inspection
from rforest.model_selection import OutOfBagSearch

each_task = pytest.mark.parametrize("n_classes", [0, 2, 3])


def numbers(n_classes, n_rows=400):
    rng = np.random.default_rng(0)
    X = features(rng, n_rows)
    y = X[:, 0] + X[:, 1] * X[:, 3] + 0.3 * rng.normal(size=n_rows)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def raw_table(n_classes, n_rows=400):
    rows = np.arange(n_rows)
    y = rows * 37 % 101 // 34 + rows % 3
    return frame(rows), y % n_classes if n_classes else y


def fitted(n_classes, X, y, **parameters):
    return BOOSTED[n_classes == 0](**{"max_iter": 6, "random_state": 0} | parameters).fit(X, y)


def margins(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@parametrize_with_checks([kind(max_iter=20) for kind in BOOSTED])
def test_estimator_checks(estimator, check):
    check(estimator)


@each_task
def test_threads_change_no_bit(n_classes):
    X, y = raw_table(n_classes, 30_000)
    X = X[["number", "many", "few", "moment"]]
    rows, kind = np.arange(len(y)), BOOSTED[n_classes == 0]
    one, many = (
        kind(max_iter=3, n_jobs=n_jobs, random_state=0).fit(X, y, rows % 4, rows // 3)
        for n_jobs in (1, 64)
    )
    assert_array_equal(outputs(many, X), outputs(one, X))
    assert_array_equal(many.stopping_loss_, one.stopping_loss_)


@each_task
def test_a_record_is_predicted_as_its_row(n_classes):
    X, y = raw_table(n_classes)
    model = fitted(n_classes, X, y)
    assert model.n_iter_ == 6
    assert_array_equal(outputs(model, X[:9].to_dict("records")), outputs(model, X)[:9])


@each_task
def test_sparse_input_and_gaps_are_learnt_from(n_classes):
    X, y = numbers(n_classes, 1500)
    for given in scipy.sparse.csr_array(X), scipy.sparse.csc_array(X), with_gaps(X, 0.03):
        model = fitted(n_classes, given[:1000], y[:1000], max_iter=40)
        assert model.score(given[1000:], y[1000:]) > 0.75
    assert_array_equal(outputs(model, scipy.sparse.csr_array(X)), outputs(model, X))


@each_task
@pytest.mark.parametrize("has_signal", [True, False])
def test_files_and_pickles_keep_everything(n_classes, has_signal):
    X, y = raw_table(n_classes)
    X = X if has_signal else X[["gaps"]]
    model, file = fitted(n_classes, X, y), io.BytesIO()
    assert (model.n_iter_ > 0) == has_signal
    rforest.save(model, file)
    for copy in rforest.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(outputs(copy, X), outputs(model, X))
        for name in "n_iter_", "train_loss_", "stopping_loss_", "feature_importances_":
            assert_array_equal(getattr(copy, name), getattr(model, name))


@each_task
def test_the_forest_of_another_kind_is_not_loaded(n_classes):
    X, y = numbers(n_classes)
    model = fitted(n_classes, X, y, max_iter=1)
    state = model.__getstate__()
    state["forest"] = FORESTS[n_classes == 0](7).fit(X, y).__getstate__()["forest"]
    with pytest.raises(ValueError, match="no boosted forest"):
        type(model)().__setstate__(state)


def test_staged_predictions_name_a_cell_that_is_too_large():
    with pytest.raises(ValueError, match="infinity"):
        fitted(0, *numbers(0)).staged_predict(np.full((1, 4), np.inf))


@each_task
def test_shap_values_add_up_to_the_log_odds(n_classes):
    X, y = raw_table(n_classes)
    model = fitted(n_classes, X, y)
    why = inspection.shap_values(model, X[:20])
    assert_allclose(why.values.sum(axis=1) + why.base_values, margins(model, X[:20]), atol=1e-12)


@each_task
def test_shap_values_are_those_of_all_coalitions(n_classes):
    X, y = numbers(n_classes)
    model, background, expected = fitted(n_classes, X, y), X[1:9], [0] * 4
    for known in itertools.product([False, True], repeat=4):
        worth = margins(model, np.where(known, X[0], background)).mean(axis=0)
        for player, plays in enumerate(known):
            share = 1 / 4 / math.comb(3, sum(known) - plays)
            expected[player] += (share if plays else -share) * worth
    found = inspection.shap_values(model, X[:1], background=background).values[0]
    assert_allclose(found, expected, atol=1e-12)


@each_task
def test_partial_dependence_is_the_mean_prediction(n_classes):
    X, y = raw_table(n_classes)
    model = fitted(n_classes, X, y)
    curve = inspection.partial_dependence(model, X, "few")
    expected = [outputs(model, X.assign(few=level)).mean(axis=0) for level in curve.grid_values[0]]
    assert_allclose(curve.average, np.reshape(expected, (3, -1)).T[n_classes == 2 :])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_it_goes_to_onnx(n_classes):
    X, y = raw_table(n_classes)
    model = fitted(n_classes, X, y)
    assert_predicts_the_same(model, model.to_onnx(), X)


def test_progress_counts_stages(capsys):
    fitted(0, *numbers(0), verbose=1)
    assert "6/6" in capsys.readouterr().err


@pytest.mark.slow
@posix_only
def test_ctrl_c_stops_a_fit():
    def body():
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((20_000, 20))
        model = rforest.BoostedForestRegressor(max_iter=10**6, early_stopping=False, n_jobs=2)
        print("started", flush=True)
        try:
            model.fit(X, X[:, 0])
        except KeyboardInterrupt:
            print("fitted" if hasattr(model, "n_iter_") else "stopped", flush=True)

    assert_stops_on_sigint(body)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"y": np.zeros(400)}, "only one class"),
        ({}, {"y": np.eye(400, 2)}, "one column of y"),
        ({}, {"sample_weight": np.arange(400) - 1}, "boosted forest cannot take negative"),
        ({"class_weight": {0: -1, 1: 5, 2: 5}}, {}, "boosted forest cannot take negative"),
        ({}, {"sample_groups": np.zeros(400)}, "only one group"),
        ({"monotonic_cst": [1, 0, 0, 0]}, {}, "not supported with multiclass"),
        ({"min_samples_leaf": 0.05}, {}, "min_samples_leaf"),
        ({"learning_rate": 0}, {}, "learning_rate"),
        ({"l2_regularization": np.nan}, {}, "l2_regularization"),
    ],
)
def test_a_fit_names_what_it_cannot_take(parameters, arguments, message):
    X, y = numbers(3)
    with pytest.raises(ValueError, match=message):
        BoostedForestClassifier(**parameters).fit(X, **{"y": y} | arguments)


def test_targets_that_would_overflow_are_refused():
    with pytest.raises(ValueError, match="scale it down"):
        BoostedForestRegressor().fit([[0], [1]], [0, 1e305])


@pytest.mark.parametrize(
    "tool",
    [
        inspection.oob_curve,
        inspection.oob_permutation_importance,
        lambda model, X, y: inspection.proximity(model, X),
        lambda model, X, y: inspection.export_text(model),
        lambda model, X, y: rforest.plot.tree(model),
        lambda model, X, y: OutOfBagSearch(model).fit(X, y),
        lambda model, X, y: rforest.dask.fit(model, X, y),
    ],
)
def test_other_tools_refuse_it_by_name(tool):
    X, y = numbers(2)
    with pytest.raises((TypeError, ValueError), match="BoostedForestClassifier"):
        tool(fitted(2, X, y), X, y)
