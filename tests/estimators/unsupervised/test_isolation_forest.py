"""The isolation forest: scores worked out from its trees, and agreement with scikit-learn's."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from samples import column, features, with_gaps
from sklearn.ensemble._iforest import _average_path_length
from sklearn.utils.fixes import parse_version

import rforest
from rforest import IsolationForest, inspection

X = features(np.random.default_rng(0), 600)


def mean_path_lengths(model, X):
    """Walk the trees in scikit-learn's form, and correct each leaf by its formula."""
    lengths = []
    for member in model.estimators_:
        tree = member.tree_
        leaves = tree.apply(X.astype(np.float32))
        depths = tree.compute_node_depths()[leaves] - 1
        lengths.append(depths + _average_path_length(tree.n_node_samples[leaves]))
    return np.mean(lengths, axis=0)


def raw_table(n_rows=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "shop": rng.choice(["north", "south"], n_rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, n_rows), "D"),
        }
    )


@pytest.mark.parametrize(
    "parameters", [{}, {"bootstrap": True}, {"max_features": 2}, {"max_samples": 0.05}]
)
def test_scores_follow_from_the_path_lengths(parameters):
    gappy = with_gaps(X)
    model = IsolationForest(n_estimators=10, random_state=0, **parameters).fit(gappy)
    expected = _average_path_length([model.max_samples_])
    assert_allclose(
        model.score_samples(gappy), -(2 ** -(mean_path_lengths(model, gappy) / expected))
    )


@pytest.mark.parametrize(
    "data",
    [X, with_gaps(X), np.c_[X, np.ones((len(X), 20))]],
    ids=["plain", "gaps", "constant columns"],
)
def test_scores_are_scikit_learns_up_to_chance(data):
    if np.isnan(data).any() and parse_version(sklearn.__version__).release < (1, 9):
        pytest.skip("rforest treats missing values as version 1.9 does")
    ours = IsolationForest(n_estimators=3000, max_samples=64, random_state=0).fit(data)
    theirs = sklearn.ensemble.IsolationForest(n_estimators=800, max_samples=64, random_state=0)
    differences = ours.score_samples(data) - theirs.fit(data).score_samples(data)
    assert abs(differences.mean()) < 0.006
    assert differences.std() < 0.012


@pytest.mark.parametrize("bootstrap", [False, True])
def test_each_tree_grows_on_the_rows_that_it_reports(bootstrap):
    model = IsolationForest(n_estimators=5, max_samples=50, bootstrap=bootstrap, random_state=0)
    for member, rows in zip(model.fit(X).estimators_, model.estimators_samples_, strict=True):
        tree = member.tree_
        reached = np.bincount(member.apply(X[rows]), minlength=tree.node_count)
        assert len(rows) == 50
        assert bootstrap or len(set(rows)) == 50
        assert_array_equal(reached, tree.weighted_n_node_samples * (tree.children_left < 0))


def test_each_tree_keeps_to_its_own_columns():
    model = IsolationForest(n_estimators=20, max_features=0.5, random_state=0).fit(X)
    used = {frozenset(tree.tree_.feature[tree.tree_.feature >= 0]) for tree in model}
    assert {len(columns) for columns in used} == {2}
    assert len(used) > 3


@pytest.mark.parametrize("bootstrap", [False, True])
def test_weights_are_the_odds_of_drawing_a_row(bootstrap):
    weights = np.repeat([0, 1, 4], 200)
    model = IsolationForest(max_samples=20, bootstrap=bootstrap, random_state=0)
    drawn = np.concatenate(model.fit(X, sample_weight=weights).estimators_samples_)
    assert_allclose(np.bincount(drawn // 200) / len(drawn), [0, 0.2, 0.8], rtol=0.15)


def test_trees_draw_no_more_rows_than_have_weight():
    model = IsolationForest(n_estimators=3).fit(X, sample_weight=np.arange(len(X)) < 100)
    assert model.max_samples_ == 100


def test_threads_warm_starts_and_sparse_input_give_the_same_bits():
    scores = IsolationForest(n_estimators=8, random_state=0).fit(X).score_samples(X)
    threaded = IsolationForest(n_estimators=8, random_state=0, n_jobs=3).fit(X)
    warm = IsolationForest(n_estimators=3, random_state=0, warm_start=True).fit(X)
    sparse = IsolationForest(n_estimators=8, random_state=0).fit(scipy.sparse.csc_array(X))
    for model in threaded, warm.set_params(n_estimators=8).fit(X), sparse:
        assert_array_equal(model.score_samples(X), scores)


def test_gathering_the_drawn_rows_changes_no_tree():
    few, many = (IsolationForest(n_estimators=n, max_samples=40, random_state=0) for n in (3, 30))
    for gathered, whole in zip(few.fit(with_gaps(X)), many.fit(with_gaps(X))[:3], strict=True):
        assert_array_equal(gathered.predict(X), whole.predict(X))


def test_a_warm_start_may_draw_another_number_of_rows():
    same = np.ones((300, 2))
    model = IsolationForest(n_estimators=3, warm_start=True).fit(same[:10])
    assert_array_equal(model.set_params(n_estimators=7).fit(same).score_samples(same), -0.5)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7, 41, 100, 300])
def test_equal_rows_are_no_outliers(n_rows):
    assert_array_equal(IsolationForest(n_estimators=37).fit_predict(np.ones((n_rows, 2))), 1)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_a_value_beyond_float32_is_an_outlier(value):
    data = np.r_[np.linspace(0, 1, 99), value]
    model = IsolationForest(random_state=0, contamination=0.01)
    assert_array_equal(model.fit_predict(column(data)), np.where(data == value, -1, 1))


def test_a_gap_in_a_constant_column_is_split_off():
    data = column(np.r_[np.nan, np.ones(99)])
    model = IsolationForest(n_estimators=20).fit(data)
    assert {member.get_n_leaves() for member in model} == {2}
    assert_array_equal(model.predict(data), np.where(np.isnan(data[:, 0]), -1, 1))


def test_shap_values_add_up_to_the_path_length_and_blame_the_odd_column():
    model = IsolationForest(n_estimators=50, random_state=0).fit(X)
    rows = np.r_[[[6.0, 0, 0, 0]], X[:5]]
    shap = inspection.shap_values(model, rows)
    assert_allclose(shap.values.sum(axis=1) + shap.base_values, mean_path_lengths(model, rows))
    assert shap.values[0].argmin() == 0


def test_the_shap_package_reads_the_trees():
    shap = pytest.importorskip("shap")
    model = IsolationForest(n_estimators=5, max_features=3, random_state=0).fit(X)
    theirs = shap.TreeExplainer(model).shap_values(X[:5])
    assert_allclose(theirs, inspection.shap_values(model, X[:5]).values, atol=1e-9)


def test_values_that_float32_would_merge_stay_apart():
    data = column(1.7e9 + np.r_[np.linspace(0, 1, 99), 20])
    assert IsolationForest(random_state=0).fit(data).score_samples(data).argmin() == 99


def test_a_fit_copies_only_the_drawn_rows():
    large = np.random.default_rng(0).random((50_000, 300), np.float32)
    tracemalloc.start()
    IsolationForest(n_estimators=4).fit(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4


def test_a_raw_table_shows_its_odd_level_and_date(tmp_path):
    table = raw_table(250)
    table.loc[0, ["shop", "amount"]] = "harbour", 4.0
    table.loc[1, ["day", "amount"]] = pd.Timestamp("1970-01-01"), 0.0
    model = IsolationForest(n_estimators=1000, random_state=0).fit(table)
    scores = model.score_samples(table)
    assert set(scores.argsort()[:2]) == {0, 1}

    rforest.save(model, tmp_path / "model")
    for copy in rforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.decision_function(table), scores - model.offset_)
        assert_array_equal(copy.estimators_samples_, model.estimators_samples_)


def test_levels_that_the_trees_did_not_draw_are_unusual():
    rng = np.random.default_rng(0)
    levels = ["rare", *rng.choice(list("abcd"), 19_999, p=[0.6, 0.25, 0.1, 0.05])]
    table = pd.DataFrame({"size": rng.normal(size=len(levels)), "kind": levels})
    rows = pd.DataFrame({"size": 0.0, "kind": ["a", "b", "c", "d", "rare", "new"]})
    scores = IsolationForest(random_state=0).fit(table).score_samples(rows)
    assert (np.diff(scores[:4]) < 0).all()
    assert scores[4:].max() < scores[2]


def test_what_has_no_meaning_is_refused_by_name():
    model = IsolationForest(n_estimators=2, bootstrap=True).fit(X)
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(ValueError, match="IsolationForest has no target"):
        inspection.oob_permutation_importance(model, X, X[:, 0])
    with pytest.raises(ValueError, match="IsolationForest cannot be exported"):
        model.to_sklearn()


def test_a_refused_fit_leaves_the_model_as_it_was():
    model = IsolationForest(n_estimators=2).fit(X)
    scores = model.score_samples(X)
    with pytest.raises(ValueError, match="none may be negative"):
        model.fit(X[:3], sample_weight=[1, 1, -1])
    with pytest.raises(ValueError, match="max_features must be <= n_features"):
        model.set_params(max_features=5).fit(X[:3])
    assert model.max_samples_ == 256
    assert_array_equal(model.score_samples(X), scores)


def test_ordinary_rows_with_many_levels_are_no_outliers():
    """The sizes have no tails, whose rows would rightly stand out."""
    rng, shares = np.random.default_rng(0), []
    for seed in range(10):
        X = pd.DataFrame({name: rng.integers(100, size=1000) for name in "abc"}).map("n{}".format)
        X["size"] = np.r_[30, rng.uniform(-2, 2, 999)]
        labels = IsolationForest(random_state=seed).fit_predict(X)
        assert labels[0] == -1
        shares.append(np.mean(labels == -1))
    assert np.mean(shares) < 0.06


def ordinary_rows(start, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": rng.normal(50, 10, 1000),
            "day": pd.date_range(start, periods=1000),
            "size": pd.Categorical.from_codes(rng.integers(5, size=1000), [*"abcde"], True),
            "hour": pd.to_timedelta(rng.integers(24, size=1000), "h"),
        }
    )


@pytest.mark.parametrize("columns", [["day"], ["size"], ["hour"], ["day", "size"]])
def test_dates_and_ordered_levels_make_no_ordinary_row_an_outlier(columns):
    old, new = (ordinary_rows(*a)[["amount", *columns]] for a in (("2020", 0), ("2023", 1)))
    model = IsolationForest(n_estimators=1000, random_state=0).fit(old)
    assert np.mean(model.predict(old) == -1) < 0.15
    assert np.mean(model.predict(new) == -1) < 0.15
    assert np.mean(model.predict(new.assign(amount=150)) == -1) > 0.8


def test_a_night_among_office_hours_is_unusual():
    rng = np.random.default_rng(0)
    days, hours = rng.integers(700, size=1000), rng.normal(13, 2, 1000).round()
    times = pd.Timestamp("2020") + pd.to_timedelta(24 * days + hours, "h")
    model = IsolationForest(random_state=0).fit(pd.DataFrame({"at": times}))
    assert model.predict([{"at": "2022-03-01T03:00"}, {"at": "2022-03-01T13:00"}]).tolist() == [
        -1,
        1,
    ]


def test_a_date_far_ahead_is_still_unusual():
    table = ordinary_rows("2020", 0)[["amount", "day"]]
    table.loc[0, "day"] = pd.Timestamp("2199-12-15")
    model = IsolationForest(n_estimators=300, max_samples=1.0, random_state=0).fit(table)
    rows = pd.DataFrame({"amount": 50, "day": ["2021-06-15", "2023-06-15", "2099-06-15"]})
    within, later, far = model.score_samples(rows)
    assert abs(later - within) < 0.04 < later - far


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_new_level_is_unusual_however_common_missing_values_are(is_ordered):
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 0, 1, 2], 1000, p=[0.7, 0.05, 0.2, 0.05])
    coupons = pd.Categorical.from_codes(codes, [*"abc"], is_ordered)
    model = IsolationForest(random_state=0).fit(
        pd.DataFrame({"x": rng.normal(size=1000), "c": coupons})
    )
    new, common, missing = model.score_samples(pd.DataFrame({"x": 0, "c": ["z", "b", None]}))
    assert new < common < missing


@pytest.mark.parametrize("kind", ["booleans", "ordered numbers"])
def test_columns_of_few_values_flag_few_ordinary_rows(kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2 if kind == "booleans" else 5, size=(2000, 3)))
    table = table.astype(bool if kind == "booleans" else pd.CategoricalDtype(range(5), True))
    table[3] = rng.normal(size=2000)
    assert np.mean(IsolationForest(random_state=0).fit_predict(table) < 0) < 0.12


@pytest.mark.parametrize("shares", [[0.9, 0.08, 0.02], [0.02, 0.08, 0.9]], ids=str)
def test_a_new_ordered_level_is_as_unusual_as_the_rarer_end(shares):
    rng, levels = np.random.default_rng(0), ["low", "mid", "high"]
    table = pd.DataFrame({"x": rng.normal(size=2000)})
    table["grade"] = pd.Categorical(rng.choice(levels, 2000, p=shares), levels, ordered=True)
    assert (IsolationForest(random_state=0).fit(table).predict(table.assign(grade="new")) < 0).all()
