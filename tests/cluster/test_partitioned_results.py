"""Scores, out-of-bag results and predictions on partitions."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, data_for, small
from sklearn.base import clone
from sklearn.metrics import log_loss, r2_score

import rforest
import rforest.dask

pytestmark = [
    pytest.mark.usefixtures("small_buckets"),
    pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores"),
]


def fit(model, X, y, n_partitions=4):
    return rforest.dask.fit(model, da.from_array(X, (len(X) // n_partitions, -1)), y)


@pytest.mark.parametrize("n_cells", [1 << 20, 3000])
def test_drift_is_told_from_a_sample_of_all_partitions(n_cells, monkeypatch):
    monkeypatch.setattr("rforest._cluster.fitting._SUMMARIZED_CELLS", n_cells)
    rising = np.sort(np.random.default_rng(0).normal(size=4000))
    X = pd.DataFrame({"x": rising, "side": np.where(rising > 0, "up", "down"), "y": rising})
    parts = dd.from_pandas(X, 4)
    model = rforest.dask.fit(rforest.RandomForestRegressor(1, max_depth=2), parts, parts.y)
    result = rforest.inspection.drift(model, X.assign(x=X.x + 1))
    assert result.drifted == ["x"]
    assert result.n_training_samples == pytest.approx(min(n_cells / 3, 4000), abs=150)


@pytest.mark.parametrize("kind", FORESTS)
def test_rows_sorted_by_target_score_as_in_a_local_fit(kind):
    gains = []
    for seed in range(12):
        model = kind(20, min_samples_leaf=5, max_features=2, random_state=seed)
        (X, y), test = data_for(model, 3000, seed=seed), data_for(model, 4000, seed=100 + seed)
        X, y = X[y.argsort(kind="stable")], np.sort(y)
        local = clone(model).fit(X, y)
        gains.append(fit(model, X, y, 8).score(*test) - local.score(*test))
        assert model.get_params() == local.get_params()
    assert np.mean(gains) > -0.015


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
def test_many_levels_are_learnt_from_all_rows_without_overfitting(criterion):
    assert np.mean([gain_on_many_levels(criterion, seed) for seed in range(5)]) > -0.02


def gain_on_many_levels(criterion, seed):
    """Return the score of a fit on partitions less that of a local fit."""
    has_classes = criterion == "gini"
    rng = np.random.default_rng(seed)
    towns, x = rng.integers(300, size=6000), rng.normal(size=6000)
    y = rng.normal(size=300)[towns] + x + rng.normal(size=6000) / 2
    noise = rng.integers(2000, size=6000)
    frame = pd.DataFrame({"town": towns, "noise": noise, "id": range(6000), "x": x})
    y = (y > 0).astype(int) if has_classes else y
    model = FORESTS[not has_classes](
        20,
        criterion=criterion,
        min_samples_leaf=3,
        categorical_features=["town", "noise", "id"],
        random_state=seed,
    )
    local = clone(model).fit(frame[:3000], y[:3000])
    rforest.dask.fit(model, dd.from_pandas(frame[:3000], npartitions=8), y[:3000])
    test = frame[3000:], y[3000:]
    assert model.feature_importances_[2] == 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).apply(frame), model.apply(frame))
    return model.score(*test) - local.score(*test)


def test_out_of_bag_estimates_are_in_the_order_of_the_rows():
    errors = []
    for seed in range(3):
        model = rforest.RandomForestRegressor(
            100, min_samples_leaf=5, oob_score=True, random_state=seed
        )
        (X, y), test = data_for(model, 8000, seed=seed), data_for(model, 20_000, seed=100 + seed)
        known = ~np.isnan(fit(model, X, y).oob_prediction_)
        assert known.mean() > 0.99
        assert model.oob_score_ == pytest.approx(r2_score(y[known], model.oob_prediction_[known]))
        errors.append(model.oob_score_ - model.score(*test))
    assert abs(np.mean(errors)) < 0.03


def test_a_rows_own_target_never_reaches_its_estimate():
    correlations = []
    for seed in range(6):
        model = rforest.RandomForestRegressor(30, max_depth=6, oob_score=True, random_state=seed)
        rng = np.random.default_rng(seed)
        X, y = rng.random((400, 30)), rng.normal(size=400)
        known = ~np.isnan(fit(model, X, y, 16).oob_prediction_)
        correlations.append(np.corrcoef(model.oob_prediction_[known], y[known])[0, 1])
    assert np.mean(correlations) < 0.1


def test_a_balanced_rare_class_is_out_of_bag_as_often_as_any():
    model = rforest.RandomForestClassifier(
        30, class_weight="balanced", oob_score="balanced_accuracy", random_state=0
    )
    X, y = np.random.default_rng(0).random((1000, 3)), np.arange(1000) < 20
    assert not np.isnan(fit(model, X, y).oob_decision_function_[y]).any()
    assert model.oob_score_ < 0.6


def test_the_only_row_with_weight_sits_out_of_no_tree():
    model = rforest.RandomForestRegressor(8, oob_score=True, random_state=0)
    X, y = data_for(model)
    rforest.dask.fit(model, da.from_array(X, 40), y, np.arange(len(y)) == 50)
    assert_array_equal(model.predict_trees(X), y[50])


def test_calibration_is_learnt_out_of_bag():
    model = rforest.RandomForestClassifier(20, calibration="sigmoid", random_state=0)
    (X, y), (X_test, y_test) = data_for(model, 2000), data_for(model, 4000, seed=1)
    losses = [
        log_loss(y_test, fitted.predict_proba(X_test))
        for fitted in (clone(model).fit(X, y), fit(model, X, y))
    ]
    assert_allclose(*losses, rtol=0.03)


def test_intervals_cover_what_they_claim():
    model = rforest.RandomForestQuantileRegressor(100, min_samples_leaf=5, random_state=0)
    (X, y), (X_test, y_test) = data_for(model, 12_000), data_for(model, 20_000, seed=1)
    ends = rforest.dask.predict(
        fit(model, X, y), da.from_array(X_test, 7500), "predict_interval", coverage=0.8
    ).compute()
    assert_array_equal(ends, model.predict_interval(X_test, coverage=0.8))
    assert np.mean((ends[:, 0] <= y_test) & (y_test <= ends[:, 1])) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"interactions": True}, {"background": 5}])
def test_shap_values_are_those_of_a_local_call(options):
    model = small(rforest.RandomForestClassifier, n_estimators=2)
    X, y = data_for(model, 400)
    frame = pd.DataFrame(X, columns=[*"abcd"]).astype({"b": "str"}).replace({"b": {"0.0": "no"}})
    model.set_params(categorical_features=["b"])
    parts = dd.from_pandas(frame, npartitions=3)
    rforest.dask.fit(model, parts, y)
    options = options | ({"background": frame[:5]} if "background" in options else {})
    values = rforest.dask.predict(model, parts, "shap_values", **options).compute()
    assert_array_equal(values, rforest.inspection.shap_values(model, frame, **options).values)


def test_predictions_are_lazy_arrays_of_the_right_shape_and_type():
    model = small(rforest.RandomForestClassifier)
    X, y = data_for(model)
    model.fit(X, np.array([*"abc"])[y])
    for method in ("predict", "predict_proba", "apply"):
        lazy = rforest.dask.predict(model, da.from_array(X, (50, 2)), method)
        expected = getattr(model, method)(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="decision_path gives a tuple"):
        rforest.dask.predict(model, da.from_array(X), "decision_path")


def test_a_threshold_is_chosen_on_the_rows_of_all_partitions():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    y = (rng.random(4000) < X[:, 0]).astype(int)
    model = rforest.RandomForestClassifier(
        30, min_samples_leaf=50, decision_threshold=[[0, 1], [4, 0]], random_state=0
    )
    assert_allclose(fit(model, X[y.argsort()], np.sort(y)).decision_threshold_, 0.2, atol=0.1)
    expected = model.predict_proba(X)[:, 1] >= model.decision_threshold_
    assert_array_equal(rforest.dask.predict(model, da.from_array(X, (1000, -1))), expected)


def test_rows_without_weight_are_not_summarized():
    X = pd.DataFrame({"x": np.arange(400.0), "weight": np.arange(400) // 300})
    parts, model = dd.from_pandas(X, 2), rforest.RandomForestRegressor(1, max_depth=2)
    rforest.dask.fit(model, parts, parts.x, sample_weight=parts.weight)
    assert not rforest.inspection.drift(model, X[300:]).shift.any()
