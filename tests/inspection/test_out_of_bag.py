import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, data_for, outputs, small, with_gaps
from sklearn import metrics
from sklearn.base import clone, is_classifier

import rforest
from rforest.inspection import oob_curve, oob_permutation_importance, proximity

CASES = [(FORESTS[0], "mean"), (FORESTS[0], "vote"), (FORESTS[1], "mean"), (FORESTS[1], "median")]


def oob_score(model, X, y, n_trees=None):
    each = np.stack([outputs(tree, X).reshape(len(X), -1) for tree in model])
    if model.aggregation == "vote":
        each = np.eye(each.shape[-1])[each.argmax(axis=-1)]
    for values, rows in zip(each, model.estimators_samples_, strict=True):
        values[rows] = np.nan
    known = ~np.isnan(each[:n_trees, :, 0]).all(axis=0)
    values = (np.nanmedian if model.aggregation == "median" else np.nanmean)(
        each[:n_trees, known], 0
    )
    if is_classifier(model):
        return metrics.accuracy_score(y[known], values.argmax(axis=1))
    return metrics.r2_score(y[known], values)


@pytest.mark.parametrize(("kind", "aggregation"), CASES)
@pytest.mark.parametrize("layout", ["gaps", "sparse"])
@pytest.mark.parametrize("n_noise", [0, 30])  # In a wide table, few rows meet any one column.
def test_importance_is_the_fall_in_out_of_bag_score(kind, aggregation, layout, n_noise):
    model = small(kind, aggregation=aggregation, n_jobs=2)
    X, y = data_for(model, 200)
    X = np.c_[X, np.random.default_rng(0).integers(9, size=(200, n_noise))]
    X = np.c_[with_gaps(X) if layout == "gaps" else X, np.zeros(200)]
    given = scipy.sparse.csc_array(X) if layout == "sparse" else X
    found = oob_permutation_importance(model.fit(given, y), given, y, n_repeats=2, random_state=3)
    expected, baseline = np.zeros((X.shape[1], 2)), oob_score(model, X, y)
    for feature, seed in enumerate(np.random.RandomState(3).randint(2**31 - 1, size=X.shape[1])):
        rng = np.random.default_rng(seed)
        for repeat in range(2):
            shuffled = X.copy()
            shuffled[:, feature] = rng.permutation(X[:, feature])
            expected[feature, repeat] = baseline - oob_score(model, shuffled, y)
    assert_allclose(found.importances, expected, atol=1e-12)
    assert_allclose(found.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(found.importances_std, expected.std(axis=1), atol=1e-12)


def test_columns_in_a_group_are_shuffled_together():
    model = small(rforest.RandomForestRegressor)
    X, y = data_for(model, 200)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model.fit(frame, y)
    found = oob_permutation_importance(model, frame, y, None, 1, 3, groups=[["a", 2], "b"])
    assert found.feature_names.tolist() == ["a + c", "b"]
    seeds = np.random.RandomState(3).randint(2**31 - 1, size=2)
    for columns, seed, fall in zip([[0, 2], [1]], seeds, found.importances_mean, strict=True):
        shuffled = X.copy()
        shuffled[:, columns] = X[np.random.default_rng(seed).permutation(200)][:, columns]
        assert_allclose(fall, oob_score(model, X, y) - oob_score(model, shuffled, y))
    named = oob_permutation_importance(model, frame, y, None, 1, 3, groups={"pair": [0, 2]})
    assert (named.feature_names, named.importances) == (["pair"], found.importances[0])


def test_a_date_is_one_column_and_its_calendar_parts_move_with_it():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=600), "D")
    X = pd.DataFrame({"day": days, "town": rng.choice(["Ayr", "Bath"], 600), "x": rng.random(600)})
    y = 1.0 * (days.day_of_week >= 5)
    model = rforest.RandomForestRegressor(30, random_state=0).fit(X, y)
    found = oob_permutation_importance(model, X, y, random_state=0)
    assert found.feature_names.tolist() == ["day", "town", "x"]
    assert_allclose(found.importances_mean, [2, 0, 0], atol=0.15)


@pytest.mark.parametrize("groups", ["a", 3, [["z"]], [[4]], [[-1]], [[]], [[0.5]], [[True]]])
def test_unusable_groups_are_refused(groups):
    model = small(rforest.RandomForestRegressor)
    X, y = data_for(model)
    with pytest.raises(ValueError, match="groups"):
        oob_permutation_importance(model.fit(X, y), X, y, groups=groups)


def test_importance_does_not_favour_many_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"signal": rng.choice(["a", "b"], 1000), "noise": rng.random(1000)})
    y = (X.signal == "a") ^ (rng.random(1000) < 0.25)
    model = rforest.RandomForestClassifier(categorical_features=["signal"], random_state=0).fit(
        X, y
    )
    assert model.feature_importances_.argmax() == 1
    signal, noise = oob_permutation_importance(model, X, y, random_state=0).importances_mean
    assert signal > 3 * abs(noise)


@pytest.mark.parametrize(("kind", "aggregation"), CASES)
def test_curve_is_the_score_of_each_prefix(kind, aggregation):
    model = small(kind, aggregation=aggregation)
    X, y = data_for(model)
    model.fit(X, y)
    assert_allclose(oob_curve(model, X, y), [oob_score(model, X, y, n) for n in range(1, 9)])


def test_scoring_takes_names_scorers_and_metrics():
    model = rforest.RandomForestClassifier(30, oob_score=True, random_state=0)
    X, codes = data_for(model, n_classes=2)
    y = np.array(["no", "yes"])[codes]
    shares = model.fit(X, y).oob_decision_function_
    assert oob_curve(model, X, y, "roc_auc")[-1] == metrics.roc_auc_score(y, shares[:, 1])
    for scoring in (
        None,
        metrics.accuracy_score,
        metrics.get_scorer("accuracy"),
        lambda model, X, y: model.score(X, y),
    ):
        assert oob_curve(model, X, y, scoring)[-1] == model.oob_score_


@pytest.mark.parametrize("inspect", [oob_curve, oob_permutation_importance])
@pytest.mark.parametrize("kind", FORESTS[:2])
def test_other_data_than_the_training_data_is_refused(inspect, kind):
    model = small(kind)
    X, y = data_for(model)
    inspect(model.fit(X, y), X.astype(np.float32).tolist(), list(y))
    nudged = X.copy()
    nudged[5, 0] += 1e-3
    for other in (nudged, y), (X, y[::-1]), (X[::-1], y[::-1]), (X[:50], y[:50]), (X, y + 1):
        with pytest.raises(ValueError, match="training data"):
            inspect(model, *other)
    with pytest.raises(ValueError, match="bootstrap=True"):
        inspect(clone(model).set_params(bootstrap=False).fit(X, y), X, y)


@pytest.mark.parametrize("n_neighbors", [None, 1, 5, 999])
def test_proximity_is_the_share_of_shared_leaves(n_neighbors):
    model = small(rforest.RandomForestClassifier, min_samples_leaf=4, n_jobs=2)
    X, y = data_for(model, 400)
    model.fit(X, y)
    for Y in None, data_for(model, 70, seed=1)[0]:
        expected = (model.apply(X)[:, None] == model.apply(X if Y is None else Y)).mean(axis=2)
        farthest = np.argsort(-expected, axis=1, kind="stable")[:, n_neighbors or 999 :]
        np.put_along_axis(expected, farthest, 0, axis=1)
        found = proximity(model, X, Y, n_neighbors)
        assert_array_equal(found.toarray(), expected)
        assert found.nnz == np.count_nonzero(expected)
