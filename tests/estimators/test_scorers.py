"""A scorer that the user wrote sees the user's own rows, and their out-of-bag predictions."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from samples import small
from sklearn import metrics
from sklearn.pipeline import make_pipeline

import rforest
from rforest.inspection import oob_curve, oob_permutation_importance
from rforest.model_selection import OutOfBagSearch

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"town": RNG.choice([*"abc"], 90), "size": RNG.random(90)})
Y = FRAME["size"].to_numpy() + RNG.normal(size=90)

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def error_in_town_a(model, X, y):
    towns = [row["town"] for row in X] if isinstance(X, list) else np.asarray(X["town"])
    return -np.abs(model.predict(X) - y)[np.equal(towns, "a")].mean()


@pytest.mark.parametrize(
    "X",
    [FRAME, pl.from_pandas(FRAME), pa.table(FRAME), FRAME.to_dict("records")],
    ids=["pandas", "polars", "arrow", "records"],
)
def test_a_scorer_reads_columns_by_name(X):
    model = small(rforest.RandomForestRegressor, n_estimators=4, oob_score=error_in_town_a)
    errors = np.abs(model.fit(X, Y).oob_prediction_ - Y)[FRAME["town"] == "a"]
    assert np.isnan(errors).any()
    expected = pytest.approx(-np.nanmean(errors))
    assert model.oob_score_ == expected
    assert oob_curve(model, X, Y, error_in_town_a)[-1] == expected
    assert OutOfBagSearch(model, {}, scoring=error_in_town_a).fit(X, Y).best_score_ == expected


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (lambda model, X, y: model.predict(X.assign(size=0)).mean(), "only for the very X"),
        ("roc_auc", "needs decision_function or predict_proba"),
    ],
)
def test_what_out_of_bag_predictions_cannot_answer_is_refused(scoring, message):
    with pytest.raises(ValueError, match=message):
        small(rforest.RandomForestRegressor, oob_score=scoring).fit(FRAME, Y)


WEIGHTS = np.where(Y > 1, 9.0, np.arange(90) % 3)


def unweighted_error(y_true, y_pred):
    return np.abs(np.ravel(y_true) - y_pred).mean()


@pytest.mark.parametrize(
    ("scoring", "metric", "sign"),
    [
        (True, metrics.r2_score, 1),
        ("neg_mean_absolute_error", lambda *a, **k: -metrics.mean_absolute_error(*a, **k), 1),
        (metrics.mean_squared_error, metrics.mean_squared_error, -1),
    ],
)
def test_every_tool_uses_the_models_score_and_its_weights(scoring, metric, sign):
    model = rforest.RandomForestRegressor(40, oob_score=scoring, random_state=0)
    y = np.where(WEIGHTS > 0, 5 * FRAME["size"] + Y, -999)
    model.fit(FRAME, y, WEIGHTS)
    expected = metric(y, model.oob_prediction_, sample_weight=WEIGHTS)
    assert model.oob_score_ == pytest.approx(expected)
    assert oob_curve(model, FRAME, y)[-1] == pytest.approx(expected)
    assert oob_permutation_importance(model, FRAME, y, random_state=0).importances_mean[1] > 0
    search = OutOfBagSearch(model, {}).fit(FRAME, y, WEIGHTS)
    assert search.best_score_ == pytest.approx(sign * expected)
    on_new_rows = sign * metric(y, model.predict(FRAME), sample_weight=WEIGHTS)
    assert search.score(FRAME, y, WEIGHTS) == pytest.approx(on_new_rows)


def test_class_weights_do_not_weigh_the_score():
    model = rforest.RandomForestClassifier(40, class_weight={True: 5}, oob_score=True)
    is_right = model.fit(FRAME, Y > 1, WEIGHTS).oob_decision_function_.argmax(axis=1) == (Y > 1)
    assert model.oob_score_ == pytest.approx(np.average(is_right, weights=WEIGHTS))
    assert oob_curve(model, FRAME, Y > 1)[-1] == model.oob_score_


def test_a_scorer_without_weights_skips_the_rows_that_have_none():
    model = rforest.RandomForestRegressor(40, oob_score=True, random_state=0)
    errors = np.abs(model.fit(FRAME, Y, WEIGHTS).oob_prediction_ - Y)
    scoring = metrics.make_scorer(unweighted_error, greater_is_better=False)
    with pytest.warns(UserWarning, match="unweighted_error takes no sample_weight"):
        search = OutOfBagSearch(model, {}, scoring=scoring).fit(FRAME, Y, WEIGHTS)
    assert search.best_score_ == pytest.approx(-errors[WEIGHTS > 0].mean())


def test_a_scorer_may_ask_for_quantiles():
    def pinball(model, X, y):
        return -metrics.mean_pinball_loss(y, model.predict(X, quantiles=0.8), alpha=0.8)

    model = rforest.RandomForestQuantileRegressor(70, oob_score=pinball, random_state=0)
    quantiles = model.fit(FRAME, Y).oob_quantiles(FRAME, Y, 0.8)
    assert model.oob_score_ == -metrics.mean_pinball_loss(Y, quantiles, alpha=0.8)
    assert oob_curve(model, FRAME, Y)[-1] == model.oob_score_
    assert OutOfBagSearch(model, {}).fit(FRAME, Y).best_score_ == model.oob_score_


def test_a_scorer_may_ask_for_survival_curves():
    def brier(model, X, y):
        assert len(model.unique_times_) == 90
        surviving = model.predict_survival_function(X, times=[1.5])[:, 0]
        return -np.square(surviving - (y["time"] > 1.5)).mean()

    y = np.rec.fromarrays([np.ones(90, bool), np.exp(Y)], names=["event", "time"])
    model = rforest.RandomSurvivalForest(70, random_state=0).fit(FRAME, y)
    each = np.array(
        [
            copy_with(model, [tree]).predict_survival_function(FRAME, times=1.5)[:, 0]
            for tree in model
        ]
    )
    left_out = np.array([~np.isin(np.arange(90), rows) for rows in model.estimators_samples_])
    expected = -np.square(np.average(each, 0, left_out) - (y["time"] > 1.5)).mean()
    assert oob_curve(model, FRAME, y, brier)[-1] == pytest.approx(expected)
    assert oob_permutation_importance(model, FRAME, y, brier).importances.any()
    search = OutOfBagSearch(model, {"max_depth": [None]}, scoring=brier).fit(FRAME, y)
    assert search.best_score_ == pytest.approx(expected)


def copy_with(model, trees):
    model = copy.copy(model)
    model.estimators_ = trees
    return model


def test_the_search_routes_metadata_as_its_forest_and_scorer_ask():
    X, forest = FRAME[["size"]], rforest.RandomForestRegressor(40, random_state=0)
    expected = OutOfBagSearch(forest, {}).fit(X, Y, WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(OutOfBagSearch(forest, {})).fit(X, Y, sample_weight=WEIGHTS)
        assert pipeline[-1].best_score_ == expected.best_score_
        assert pipeline.score(X, Y, sample_weight=WEIGHTS) == expected.score(X, Y, WEIGHTS)
        forest.set_fit_request(sample_weight="w")
        scoring = metrics.get_scorer("r2").set_score_request(sample_weight=False)
        search = OutOfBagSearch(forest, {}, scoring=scoring).fit(X, Y, w=WEIGHTS)
    assert np.array_equal(search.predict(X), expected.predict(X))
    assert search.best_score_ == metrics.r2_score(Y, search.best_estimator_.oob_prediction_)
