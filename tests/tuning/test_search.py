"""OutOfBagSearch, against fitting each candidate by itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, data_for, outputs, with_gaps
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import ParameterGrid, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rforest
from rforest._forest.grow.growing import ForestPlan
from rforest._model.training_data import TrainingData
from rforest._tuning import race
from rforest.model_selection import OutOfBagSearch

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

Classifier, Regressor = FORESTS[:2]
SHARING = {"n_estimators": [12, 30], "max_depth": [2, 5, None], "min_samples_split": [2, 0.1]}


@pytest.fixture
def no_stopping(monkeypatch):
    monkeypatch.setattr(race, "_FEWEST_PER_ROW", np.inf)


@pytest.fixture
def grown_seeds(monkeypatch):
    seeds, grow = [], ForestPlan.grow

    def counted(plan, some, *arguments):
        seeds.extend(some)
        return grow(plan, some, *arguments)

    monkeypatch.setattr(ForestPlan, "grow", counted)
    return seeds


def assert_matches_single_fits(search, X, y, **arguments):
    """Check the scores of the complete candidates, and that the best is what a fit gives."""
    results = search.cv_results_
    for index in np.flatnonzero(~results["stopped_early"]):
        model = clone(search.estimator).set_params(**results["params"][index])
        model.set_params(oob_score=search.scoring or True).fit(X, y, **arguments)
        assert_allclose(results["mean_test_score"][index], model.oob_score_, rtol=1e-9)
    refitted = clone(search.best_estimator_).fit(X, y, **arguments)
    assert_array_equal(outputs(search, X), outputs(refitted, X))


@pytest.mark.usefixtures("no_stopping")
@pytest.mark.parametrize(
    ("kind", "parameters", "scoring"),
    [
        (Classifier, {}, "neg_log_loss"),
        (Classifier, {"class_weight": "balanced_subsample"}, "neg_log_loss"),
        (Classifier, {"class_weight": {0: 20, 1: 1, 2: 1}}, "neg_log_loss"),
        (Classifier, {"aggregation": "vote"}, None),
        (Classifier, {"calibration": "isotonic", "aggregation": "vote"}, "neg_log_loss"),
        (Regressor, {"max_features": 2, "min_samples_leaf": 3}, None),
        (Regressor, {"criterion": "absolute_error"}, "neg_mean_absolute_error"),
        (Regressor, {"criterion": "poisson", "replace": False}, None),
        (Regressor, {"max_leaf_nodes": 9}, None),
        (Regressor, {"ccp_alpha": 0.02}, None),
        (Regressor, {"monotonic_cst": [1, 0, 0, 0]}, None),
        (Regressor, {"aggregation": "median"}, None),
        (rforest.ExtraTreesRegressor, {"bootstrap": True}, None),
        (rforest.RandomForestQuantileRegressor, {"default_quantiles": 0.7}, None),
    ],
)
def test_shared_trees_score_as_each_candidates_own(kind, parameters, scoring):
    model = kind(random_state=0, **parameters)
    X, y = data_for(model, 200)
    X = with_gaps(X)
    search = OutOfBagSearch(model, SHARING, scoring=scoring).fit(X, y)
    assert not search.cv_results_["stopped_early"].any()
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    assert_matches_single_fits(search, X, y)


@pytest.mark.usefixtures("no_stopping")
@pytest.mark.parametrize("layout", ["levels", "sparse", "two outputs"])
def test_any_table_can_be_searched(layout):
    model = Regressor(20, random_state=0)
    X, y = data_for(model, 300, n_outputs=1 + (layout == "two outputs"))
    grid = {"max_depth": [3, None], "criterion": ["squared_error", "absolute_error"]}
    if layout == "levels":
        X = pd.DataFrame({"x": X[:, 0], "few": X[:, 1], "many": np.arange(300) % 100})
        grid = {"max_depth": [3, None], "categorical_features": [["few"], ["few", "many"]]}
    X = scipy.sparse.csr_array(X) if layout == "sparse" else X
    assert_matches_single_fits(OutOfBagSearch(model, grid).fit(X, y), X, y)


@pytest.mark.usefixtures("no_stopping")
def test_one_forest_serves_a_grid_of_prefixes_and_cuts(grown_seeds, monkeypatch):
    rankings, rank = [], TrainingData.table_for_growth
    monkeypatch.setattr(
        TrainingData, "table_for_growth", lambda *given: rankings.append(1) or rank(*given)
    )
    X, y = make_friedman1(300, random_state=0)
    OutOfBagSearch(
        Regressor(random_state=0), [SHARING, {"n_estimators": [5], "max_features": [2]}]
    ).fit(X, y)
    assert len(rankings) == 1
    assert len(grown_seeds) <= 30 + 5 + 30  # the best may be a cut, which is then grown


def test_candidates_that_are_behind_stop_but_not_those_that_only_start_slowly(grown_seeds):
    """After a few trees the large leaves lead, and after all of them the small ones."""
    X, y = make_friedman1(2000, noise=1, random_state=0)
    grid = {"min_samples_leaf": [1, 5, 20, 40, 60, 120, 240], "max_features": [1, 5, 10]}
    search = OutOfBagSearch(Regressor(random_state=0), grid).fit(X, y)
    results = search.cv_results_
    assert len(grown_seeds) == results["n_trees"].sum() < 0.4 * 100 * len(results["params"])
    assert_array_equal(results["stopped_early"], results["n_trees"] < 100)
    assert_matches_single_fits(search, X, y)
    every = [Regressor(oob_score=True, random_state=0, **point) for point in ParameterGrid(grid)]
    assert_allclose(search.best_score_, max(model.fit(X, y).oob_score_ for model in every))
    first = [model.set_params(n_estimators=8).fit(X, y).oob_score_ for model in every]
    assert np.argmax(first) != search.best_index_


def test_results_follow_grid_search(capsys):
    model = Classifier(30, random_state=0)
    X, y = data_for(model, 300, n_classes=2)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.array(["no", "yes"])[y]
    grid = [{"min_samples_leaf": [1, 20]}, {"max_features": [1], "class_weight": [{"no": 2}]}]
    search = OutOfBagSearch(model, grid, scoring="roc_auc", verbose=1).fit(X, y)
    assert "3/3" in capsys.readouterr().err
    table = pd.DataFrame(search.cv_results_)
    assert table["params"].tolist() == list(ParameterGrid(grid))
    assert table["param_min_samples_leaf"].isna().tolist() == [False, False, True]
    best = table.loc[search.best_index_]
    assert (best.params, best.mean_test_score) == (search.best_params_, search.best_score_)
    assert best.rank_test_score == 1
    assert search.best_estimator_.get_params() == model.get_params() | search.best_params_
    assert not hasattr(model, "estimators_")
    assert search.classes_.tolist() == ["no", "yes"]
    assert search.feature_names_in_.tolist() == list("abcd")
    assert search.score(X, y) == metrics.roc_auc_score(y, search.predict_proba(X)[:, 1])
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_default_grid_scores_no_lower_than_the_estimator(kind):
    model = kind(40, oob_score=True, min_samples_leaf=2, random_state=0)
    X, y = data_for(model, 3000)
    search = OutOfBagSearch(model).fit(X, y)
    assert search.cv_results_["mean_test_score"][0] == model.fit(X, y).oob_score_
    assert search.best_score_ > model.oob_score_
    assert search.best_estimator_.oob_score_ == search.best_score_
    threaded = OutOfBagSearch(model, n_jobs=2).fit(X, y)
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (search, threaded)))


@pytest.mark.parametrize("scoring", [None, "r2", metrics.r2_score])
def test_weights_count_in_the_fit_and_in_the_score(scoring):
    model = Regressor(random_state=0)
    X, y = data_for(model, 300)
    weights = np.random.default_rng(0).exponential(size=300) ** 2 * (np.arange(300) % 9 > 0)
    search = OutOfBagSearch(model, {"min_samples_leaf": [1, 9]}, scoring=scoring)
    estimates = clone(search.fit(X, y, weights).best_estimator_).fit(X, y, weights).oob_prediction_
    assert_allclose(search.best_score_, metrics.r2_score(y, estimates, sample_weight=weights))


def test_groups_do_not_leak():
    rng = np.random.default_rng(0)
    patient = np.arange(400) % 80
    X, y = rng.random((80, 3))[patient] + rng.random((400, 3)) / 1000, rng.random(80)[patient]
    search = OutOfBagSearch(Regressor(40, random_state=0), {"min_samples_leaf": [1, 60]})
    assert search.fit(X, y).best_params_ == {"min_samples_leaf": 1}
    assert search.fit(X, y, groups=patient).best_params_ == {"min_samples_leaf": 60}
    assert_matches_single_fits(search, X, y, sample_groups=patient)
    assert search.fit(X, y, sample_groups=patient).best_params_ == {"min_samples_leaf": 60}
    with pytest.raises(ValueError, match="only one"):
        search.fit(X, y, groups=patient, sample_groups=patient // 2)


def test_it_is_the_last_step_of_a_pipeline():
    model = Classifier(20)
    X, y = data_for(model, 300, n_classes=2)
    pipeline = make_pipeline(StandardScaler(), OutOfBagSearch(model, {"max_depth": [2, 4]}))
    assert is_classifier(pipeline)
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc").min() > 0.75


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": rforest.ExtraTreesRegressor()}, "bootstrap=False"),
        ({"estimator": rforest.DecisionTreeRegressor()}, "out-of-bag rows"),
        ({"estimator": sklearn.ensemble.RandomForestRegressor()}, "not sklearn's"),
        ({"estimator": make_pipeline(Regressor())}, "last step"),
        ({"param_grid": {"bootstrap": [True, False]}}, "bootstrap=False"),
        ({"param_grid": {"replace": [False], "max_samples": [1.0]}}, "every tree draws every row"),
        ({"param_grid": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"param_grid": {"max_depth": [1, -1]}}, "max_depth"),
        ({"param_grid": []}, "no candidates"),
        ({"scoring": "r3"}, "scoring"),
        ({"scoring": lambda truth, predicted: np.nan}, "NaN"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_refused_search_stays_as_it_was(changes, message):
    search = OutOfBagSearch(Regressor(10), {"max_depth": [1, 2]})
    X, y = data_for(search.estimator)
    before = search.fit(X, y).predict(X)
    with pytest.raises(ValueError, match=message):
        search.set_params(**changes).fit(X, y)
    assert_array_equal(search.predict(X), before)


@pytest.mark.parametrize("seed", range(6, 12))
def test_a_slow_starter_is_not_dropped(seed):
    """With two features a node, trees differ so much that a few of them score badly."""
    X, y = (part[:700] for part in load_digits(return_X_y=True))
    model, grid = Classifier(200, oob_score=True, random_state=seed), [2, 8, 32, 64]
    best = max(clone(model).set_params(max_features=n).fit(X, y).oob_score_ for n in grid)
    assert OutOfBagSearch(model, {"max_features": grid}).fit(X, y).best_score_ > best - 0.005
