"""The survival forest against Kaplan-Meier, Nelson-Aalen and Harrell's index, worked out apart."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import column, features, with_gaps
from sklearn.model_selection import cross_val_score

import rforest
from rforest import RandomSurvivalForest, inspection
from rforest.model_selection import OutOfBagSearch


def outcomes(events, times):
    return np.array(list(zip(events, times, strict=True)), [("died", bool), ("days", float)])


def censored_data(n_rows=300, seed=0):
    """The first column drives the hazard. Times are whole numbers, with many ties and zeros."""
    rng = np.random.default_rng(seed)
    X = features(rng, n_rows)
    deaths, ends = rng.exponential(10 * np.exp(-1.5 * X[:, 0])), rng.exponential(20, n_rows)
    return with_gaps(X, 0.05), outcomes(deaths <= ends, np.floor(np.minimum(deaths, ends)))


def hazards(y, weights, times):
    """Return the share of the weight at risk that has its event at each time."""
    at_risk = (y["days"] >= times[:, None]) @ weights
    deaths = ((y["days"] == times[:, None]) & y["died"]) @ weights
    return deaths / np.where(at_risk > 0, at_risk, 1)


def harrell(y, risks, weights):
    died, days = y["died"], y["days"]
    outlasts = (days > days[:, None]) | ((days == days[:, None]) & ~died)
    pairs = outlasts * np.outer(died * weights, weights)
    return np.average((np.sign(risks[:, None] - risks) + 1) / 2, weights=pairs)


def one_leaf(y, weights=None):
    return RandomSurvivalForest(2, bootstrap=False).fit(np.zeros((len(y), 1)), y, weights)


X, Y = censored_data()
BY_HAND = outcomes([1, 0, 1, 1, 0, 1, 0], [0, 0, 2, 2, 2, 5, 7])


@pytest.mark.parametrize(
    ("weights", "steps"),
    [
        (None, [1 / 7, 2 / 5, 1 / 2, 0]),
        ([2, 1, 0.5, 1.5, 1, 3, 1], [2 / 10, 2 / 7, 3 / 4, 0]),
        ([0, 1, 1, 1, 1, 1, 0], [0, 2 / 4, 1, 0]),
    ],
)
def test_one_leaf_gives_the_curves_worked_by_hand(weights, steps):
    model, steps = one_leaf(BY_HAND, weights), np.array(steps)
    assert model.unique_times_.tolist() == [0, 2, 5, 7]
    assert_array_equal(model.is_event_time_, steps > 0)
    assert_allclose(model.predict_survival_function([[0]], True), [np.cumprod(1 - steps)])
    assert_allclose(model.predict_cumulative_hazard_function([[0]], True), [steps.cumsum()])
    assert_allclose(model.predict([[0]]), steps.cumsum()[steps > 0].sum())


def test_curves_are_read_at_any_times_in_any_order():
    model, times = one_leaf(BY_HAND), [5, -1, 0, 1.9, 2, 2, 100]
    survival = np.array([9, 35, 30, 30, 18, 18, 9]) / 35
    hazard = np.array([73, 0, 10, 10, 38, 38, 73]) / 70
    for predict, expected in [
        (model.predict_survival_function, survival),
        (model.predict_cumulative_hazard_function, hazard),
    ]:
        [function] = predict([[0]])
        assert_allclose(predict([[0]], times=times), [expected])
        assert_allclose(predict([[0]], times=2), [[expected[4]]])
        assert_allclose(function(times), expected)
        assert function(2) == function.y[1]
        assert function.domain == (0, 7)
    with pytest.raises(ValueError, match="times must be"):
        model.predict_survival_function([[0]], times=[1, np.nan])


@pytest.mark.parametrize(
    "parameters", [{}, {"replace": False}, {"max_depth": 1}, {"max_leaf_nodes": 6}]
)
def test_curves_are_the_means_of_the_leaves_own(parameters):
    weights = np.random.default_rng(1).choice([0, 0.3, 1, 2.5], len(X))
    model = RandomSurvivalForest(4, random_state=0, **parameters).fit(X, Y, weights)
    times, new = model.unique_times_, censored_data(20, seed=1)[0]
    steps = []
    for member, drawn in zip(model, model.estimators_samples_, strict=True):
        in_tree = np.bincount(drawn, minlength=len(X)) * (1.0 if model.replace else weights)
        leaves = member.apply(X)
        steps.append([hazards(Y, in_tree * (leaves == leaf), times) for leaf in member.apply(new)])
    hazard = np.cumsum(steps, axis=2).mean(axis=0)
    survival = np.cumprod(1 - np.array(steps), axis=2).mean(axis=0)
    assert_allclose(model.predict_cumulative_hazard_function(new, return_array=True), hazard)
    assert_allclose(model.predict_survival_function(new, return_array=True), survival, atol=1e-14)
    assert_allclose(model.predict(new), hazard[:, model.is_event_time_].sum(axis=1))


def test_every_node_takes_the_cut_that_best_parts_its_own_log_rank_scores():
    data, weights = np.nan_to_num(X), np.random.default_rng(1).uniform(0.5, 2, len(X))
    model = RandomSurvivalForest(1, max_depth=3, max_features=None, bootstrap=False)
    [member] = model.set_params(min_samples_leaf=1).fit(data, Y, weights).estimators_
    tree, is_in_node = member.tree_, member.decision_path(data).toarray().T == 1
    assert tree.node_count > 9
    for node in np.flatnonzero(tree.children_left >= 0):
        own, y, w = (array[is_in_node[node]] for array in (data, Y, weights))
        times = np.unique(y["days"])
        scores = y["died"] - hazards(y, w, times).cumsum()[times.searchsorted(y["days"])]
        lefts = [values <= cut for values in own.T for cut in np.unique(values)[:-1]]
        lefts = np.array([own[:, tree.feature[node]] <= tree.threshold[node], *lefts])
        gains = (lefts @ (w * scores)) ** 2 / (lefts @ w) / (~lefts @ w)
        assert gains[0] == pytest.approx(gains.max())


@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).choice([0, 0.5, 3], len(X))])
def test_the_score_is_harrells_index(weights):
    model = RandomSurvivalForest(2, max_depth=2, random_state=0).fit(*censored_data(seed=1))
    expected = harrell(Y, model.predict(X), np.ones(len(X)) if weights is None else weights)
    assert model.score(X, Y, weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match="no comparable pairs"):
        model.score(X[:2], outcomes([0, 1], [1, 2]))


def test_out_of_bag_results_come_from_the_trees_that_left_a_row_out():
    X, Y = censored_data(2000)
    model = RandomSurvivalForest(50, min_samples_leaf=30, oob_score=True, random_state=0).fit(X, Y)
    left_out = [np.bincount(rows, minlength=len(X)) == 0 for rows in model.estimators_samples_]
    risks = np.average([member.predict(X) for member in model], 0, left_out)
    assert_allclose(model.oob_prediction_, risks)
    assert model.oob_score_ == pytest.approx(harrell(Y, risks, np.ones(len(X))))
    assert model.oob_score_ > 0.72
    assert inspection.oob_curve(model, X, Y)[-1] == pytest.approx(model.oob_score_)

    importances = inspection.oob_permutation_importance(model, X, Y, random_state=0)
    assert importances.importances_mean[0] > 0.15 > 5 * importances.importances_mean[1:].max()
    assert model.feature_importances_.argmax() == 0
    with pytest.raises(ValueError, match="training data"):
        inspection.oob_curve(model, X, outcomes(Y["died"], Y["days"][::-1]))


def test_shap_values_add_up_to_the_risk():
    model = RandomSurvivalForest(5, random_state=0).fit(X, Y)
    shap = inspection.shap_values(model, X[:50])
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, model.predict(X[:50]), atol=1e-10)
    assert abs(shap.values).mean(axis=0).argmax() == 0


def test_a_metric_is_shown_the_events_and_times():
    model = RandomSurvivalForest(30, oob_score=lambda y, risks: y["time"] @ y["event"])
    assert model.set_params(random_state=0).fit(X, Y).oob_score_ == Y["days"] @ Y["died"]


def test_it_can_be_validated_and_tuned():
    model = RandomSurvivalForest(30, min_samples_leaf=30, random_state=0)
    assert cross_val_score(model, *censored_data(2000), cv=2).min() > 0.7
    search = OutOfBagSearch(model, {"min_samples_leaf": [10, 200]}).fit(X, Y)
    assert search.best_params_ == {"min_samples_leaf": 10}
    for method in "predict_survival_function", "predict_cumulative_hazard_function":
        found, expected = (
            getattr(one, method)(X, times=3) for one in (search, search.best_estimator_)
        )
        assert_array_equal(found, expected)


def test_named_scorers_are_refused():
    with pytest.raises(ValueError, match="'r2' is for classifiers or regressors"):
        OutOfBagSearch(RandomSurvivalForest(), scoring="r2").fit(X, Y)
    with pytest.raises(ValueError, match="'accuracy' is for classifiers or regressors"):
        inspection.oob_curve(RandomSurvivalForest(3).fit(X, Y), X, Y, "accuracy")


def test_the_forms_of_the_input_and_the_threads_change_no_bit():
    data, frame = np.nan_to_num(X), pd.DataFrame(Y)

    def curves(X, y, **parameters):
        model = RandomSurvivalForest(4, random_state=0, **parameters).fit(X, y)
        return model.predict_survival_function(X, return_array=True)

    expected = curves(data, Y)
    for y in frame, frame[["days", "died"]], frame.astype(int), frame.convert_dtypes():
        assert_array_equal(curves(data, y), expected)
    assert_array_equal(curves(scipy.sparse.csr_array(data), Y, n_jobs=3), expected)


def test_a_rows_curve_does_not_depend_on_the_other_rows():
    model = RandomSurvivalForest(20, random_state=0, n_jobs=2).fit(X, Y)
    curves = model.predict_survival_function(np.tile(X, (20, 1)), times=[1, 10])
    assert_array_equal(curves[-3:], model.predict_survival_function(X[-3:], times=[1, 10]))


def test_a_raw_table_is_learnt_and_stored(tmp_path):
    rng = np.random.default_rng(0)
    ward = rng.integers(0, 30, 900)
    table = pd.DataFrame({"ward": [f"ward {number}" for number in ward]})
    table["admitted"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, 900), "D")
    y = outcomes(rng.random(900) < 0.8, rng.exponential(np.where(ward % 2, 1, 20)))
    model = RandomSurvivalForest(10, min_samples_leaf=10, random_state=0).fit(table[:600], y[:600])
    assert model.score(table[600:], y[600:]) > 0.68

    rforest.save(model, tmp_path / "model")
    curves = model.predict_survival_function(table, times=[1, 5])
    for copy in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(table), model.predict(table))
        assert_array_equal(copy.predict_survival_function(table, times=[1, 5]), curves)


def test_a_model_takes_a_few_bytes_per_row_and_tree_with_all_times_distinct():
    rng = np.random.default_rng(0)
    y = outcomes(rng.random(4000) < 0.7, rng.random(4000))
    model = RandomSurvivalForest(20, random_state=0).fit(rng.random((4000, 3)), y)
    assert len(pickle.dumps(model)) < 10 * 4000 * 20


def test_low_memory_keeps_the_risks_and_no_curves():
    full, low = (RandomSurvivalForest(3, random_state=0, low_memory=low) for low in (False, True))
    assert_array_equal(low.fit(X, Y).predict(X), full.fit(X, Y).predict(X))
    assert len(pickle.dumps(low)) < len(pickle.dumps(full))
    with pytest.raises(NotImplementedError, match="low_memory=False"):
        low.predict_survival_function(X)


def test_trees_are_combined_only_on_the_same_times():
    whole = RandomSurvivalForest(5, random_state=0).fit(X, Y)
    warm = RandomSurvivalForest(2, random_state=0, warm_start=True).fit(X, Y)
    later = outcomes(Y["died"], Y["days"] + 1)
    with pytest.raises(ValueError, match="same times and events"):
        warm.set_params(n_estimators=5).fit(X, later)
    assert_array_equal(*(m.predict_survival_function(X, True) for m in (warm.fit(X, Y), whole)))
    whole.estimators_ += RandomSurvivalForest(1).fit(X, later).estimators_
    whole.set_params(warm_start=True, n_estimators=7)
    for use in whole.predict_survival_function, partial(whole.fit, y=Y):
        with pytest.raises(ValueError, match=r"estimators_\[5\] has other .* times"):
            use(X)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (outcomes([1, 1, 0], [1, -2, 3]), None, "time in row 1 of y is -2"),
        (outcomes([1, 1, 0], [1, 2, np.inf]), None, "time in row 2 of y is inf"),
        (outcomes([1, 1, 0], [np.nan, 2, 3]), None, "time in row 0 of y is missing"),
        (outcomes([0, 0, 0], [1, 2, 3]), None, "no events: all rows are censored"),
        (outcomes([1, 0, 0], [1, 2, 3]), [0, 1, 1], "no events: all rows with weight"),
        (outcomes([1, 0, 0], [1, 2, 3]), [1, 1, -1], "no negative weights"),
        (outcomes([1, 0], [1, 2]), None, "inconsistent numbers of samples"),
        ([1.0, 2.0, 3.0], None, "event indicator and then a time"),
        (pd.DataFrame({"status": [1, 2, 1], "days": [1, 2, 3]}), None, "indicator in row 1 is 2"),
        (pd.DataFrame({"died": [True, None, False], "days": 1}), None, "row 1 of y is missing"),
        (pd.DataFrame({"died": True, "days": pd.to_timedelta([1, 2, 3], "D")}), None, "of days"),
    ],
)
def test_bad_outcomes_are_refused_and_leave_the_model_as_it_was(y, weights, message):
    model = one_leaf(BY_HAND)
    with pytest.raises(ValueError, match=message):
        model.fit(column([1, 2, 3]), y, weights)
    assert model.unique_times_.tolist() == [0, 2, 5, 7]


def test_exports_are_refused_by_name():
    model = one_leaf(BY_HAND)
    for export in model.to_sklearn, model.to_onnx:
        with pytest.raises(ValueError, match="RandomSurvivalForest cannot be exported"):
            export()


def test_scikit_survivals_scorers_take_it():
    metrics = pytest.importorskip("sksurv.metrics")
    model, times = RandomSurvivalForest(10, random_state=0), np.arange(1.0, 15)
    scorer = metrics.as_integrated_brier_score_scorer(model, times).fit(X, Y)
    curves = model.fit(X, Y).predict_survival_function(X, times=times)
    assert scorer.score(X, Y) == pytest.approx(-metrics.integrated_brier_score(Y, Y, curves, times))
    index = metrics.concordance_index_censored(Y["died"], Y["days"], model.predict(X))[0]
    assert model.score(X, Y) == pytest.approx(index)
