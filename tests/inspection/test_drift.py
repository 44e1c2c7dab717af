"""Drift counts what a direct comparison of the two tables would, and lists only what moved."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

import rforest
from rforest._estimators.access import forest_of
from rforest._forest.grow.table import rank_table
from rforest._persist.state import forest_from_state, forest_to_state
from rforest.inspection import drift
from rforest.model_selection import OutOfBagSearch

KINDS = [kind for kind in map(vars(rforest).get, rforest.__all__) if isinstance(kind, type)]
SIZES = pd.CategoricalDtype(["S", "M", "L", "XL"], ordered=True)


def customers(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "visits": rng.poisson(2, n),
            "member": rng.random(n) < 0.3,
            "town": rng.choice(["Ayr", "Bath", "Cork", None], n, p=[0.5, 0.3, 0.15, 0.05]),
            "job": [f"job_{number}" for number in rng.zipf(1.3, n)],
            "size": pd.Series(rng.choice(["S", "M", "L", None], n)).astype(SIZES),
            "day": np.datetime64("2022-01-01") + rng.integers(900, size=n).astype("m8[D]"),
            "name": np.where(rng.random(n) < 0.2, None, [f"n{seed}_{i}" for i in range(n)]),
            "note": None,
        }
    )


def fitted(X, **options):
    y = np.random.default_rng(0).normal(size=X.shape[0])
    return rforest.RandomForestRegressor(1, max_depth=2, random_state=0).fit(X, y, **options)


def figure(result, key, name):
    return result[key][result.feature_names.index(name)]


@pytest.fixture(scope="module")
def model():
    return fitted(customers(2000, 0))


@pytest.mark.parametrize("n_rows", [1, 7, 200, 3000])
@pytest.mark.parametrize("layout", ["float32", "float64", "raw", "sparse"])
def test_the_ranker_counts_every_cell(n_rows, layout):
    rng = np.random.default_rng(n_rows)
    X = np.c_[rng.normal(size=(n_rows, 4)), rng.poisson(3, (n_rows, 4)) - 2, np.ones(n_rows)]
    are_blank = rng.random(X.shape) < [0, 0.5, 0.97, 1, 0, 0.5, 0.97, 1, 0]
    X[are_blank] = 0 if layout == "sparse" else rng.choice([np.nan, -np.nan], are_blank.sum())
    cells = X.astype(np.float32)
    given = {"float64": X, "sparse": scipy.sparse.csr_array(X)}.get(layout, cells)
    _, values, counts = rank_table(given, np.full(9, -1, np.int32), 1, layout == "raw").quantiles
    assert_array_equal(counts, (cells[:, :, None] <= values).sum(axis=0))
    assert_array_equal(values[:, 0], np.fmin.reduce(cells))
    assert_array_equal(values[:, -1], np.fmax.reduce(cells))
    assert not (np.diff(values) < 0).any()
    assert np.diff(counts[0]).max() <= n_rows / 3 + 2


def test_the_figures_are_those_of_the_two_tables(model):
    old, new = customers(2000, 0), customers(500, 1)
    new["income"] *= 3
    new.loc[:49, "size"] = "XL"
    result = drift(model, new)
    assert result.feature_names == list(old)
    assert_allclose(result.missing, new.isna().mean())
    assert_allclose(result.training_missing, old.isna().mean())
    for name in "town", "job", "size":
        is_unknown = new[name].notna() & ~new[name].isin(old[name])
        assert figure(result, "unknown", name) == pytest.approx(is_unknown.mean())
    for name in "income", "visits", "day":
        is_outside = (new[name] < old[name].min()) | (new[name] > old[name].max())
        assert figure(result, "out_of_range", name) == pytest.approx(is_outside.mean())
    distance = scipy.stats.ks_2samp(old.visits, new.visits).statistic
    assert figure(result, "shift", "visits") == pytest.approx(distance)
    assert result.drifted == ["income", "size"]


@pytest.mark.parametrize("n_old", [12, 30, 2000])
def test_fresh_rows_list_nothing_at_any_size(n_old):
    model, fresh = fitted(customers(n_old, 0)), customers(20_000, 1)
    for n_new in 1, 2, 10, 300, 20_000:
        assert drift(model, fresh[:n_new], min_shift=0).drifted == []


def test_the_training_table_has_no_shift(model):
    assert_array_equal(drift(model, customers(2000, 0)).shift, 0)


def test_one_of_many_columns_is_found_and_no_other():
    old, new = np.random.default_rng(0).normal(size=(2, 200, 6000))
    new[:, 4321] += 2
    assert drift(fitted(old), new).drifted == ["x4321"]


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("income", lambda X: X.income.where(X.index % 2 == 0), "missing: 5"),
        ("visits", lambda X: X.visits + 100, "above "),
        ("visits", lambda X: X.visits.where(X.index > 99, np.inf), "above "),
        ("member", lambda X: ~X.member, "False: "),
        ("town", lambda X: X.town.replace("Cork", "Derry"), "unknown levels: 1"),
        ("town", lambda X: X.town.replace("Cork", "Ayr"), "level 'Cork': 0.0% of rows"),
        ("size", lambda X: X["size"].astype(object).replace("L", "huge"), "unknown levels: 2"),
        ("day", lambda X: X.day + pd.Timedelta(days=900), "above 2024-06-"),
        ("name", lambda X: None, "missing: 100.0%"),
        ("note", lambda X: "filled", "missing: 0.0% of rows, expected 100.0%"),
    ],
)
def test_a_change_is_named(model, name, change, words):
    new = customers(1000, 1).assign(**{name: change})
    for rows in new, new.to_dict("records"):
        result = drift(model, rows)
        assert result.drifted == [name]
        assert result.changes[name].startswith(words)
    title, _, first, *others = repr(result).splitlines()
    assert title == "1 of 9 columns drifted (rows: 1,000 new, 2,000 in training)"
    assert first.startswith(name)
    assert first.endswith(result.changes[name])
    assert len(others) == 8


def test_a_sure_but_small_change_needs_a_lower_min_shift():
    old, new = np.random.default_rng(0).normal(size=(2, 5000, 2))
    new[:50, 1] = np.nan
    model = fitted(old)
    assert drift(model, new).drifted == []
    assert drift(model, new, min_shift=0.005).drifted == ["x1"]


def test_a_group_counts_as_one_row():
    old, new = np.random.default_rng(0).normal(size=(2, 30, 5)).repeat(50, axis=1)
    assert drift(fitted(old), new).drifted
    grouped = fitted(old, sample_groups=np.arange(1500) // 50)
    assert drift(grouped, new).drifted == []
    assert len(drift(grouped, new + 5).drifted) == 5


def test_new_groups_may_bring_levels_of_their_own():
    old, new = (customers(400, seed).iloc[np.arange(3200) // 8] for seed in (0, 1))
    model = fitted(old, sample_groups=old.index)
    assert drift(pickle.loads(pickle.dumps(model)), new).drifted == []
    assert drift(model, new.replace({"Cork": "Derry"})).drifted == ["town"]
    forest = forest_of(model)
    for name in "town", "job", "size":
        is_lone = old.reset_index().groupby(name)["index"].transform("nunique") == 1
        _, lone = forest.summary.by_level(forest.schema)[list(old).index(name)]
        assert lone.sum() == is_lone.sum()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (rforest.RandomForestRegressor(1), {}),
        (rforest.BoostedForestRegressor(max_iter=1), {}),
        (rforest.CausalForest(64), {"treatment": np.arange(400) % 2, "propensity": 0.5}),
    ],
)
def test_rows_without_weight_are_not_in_the_summary(model, options):
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[200:] += 10
    model.set_params(random_state=0).fit(X, X.sum(1), sample_weight=np.arange(400) < 200, **options)
    assert_array_equal(drift(model, X[:200]).shift, 0)
    assert_array_equal(drift(model, X[200:]).out_of_range, 1)


def test_the_quantiles_of_a_periodic_column_are_spread():
    weekdays = np.arange(33 * 28.0)[:, None] % 7
    assert drift(fitted(weekdays), np.minimum(weekdays, 1)).drifted == ["x0"]


def test_infinity_that_training_had_is_in_range():
    X = np.tile([-np.inf, 0, 1, np.inf], 50)[:, None]
    assert_array_equal(drift(rforest.IsolationForest(n_estimators=1).fit(X), X).shift, 0)


def test_a_wide_sparse_table_keeps_only_its_filled_columns():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(2, 1000, 3)) * (rng.random((2, 1000, 3)) < [1, 0.03, 0.03])
    new[:300, 2] = 1

    def widened(X):
        return scipy.sparse.hstack([scipy.sparse.csr_array((1000, 5000)), X], "csr")

    model = fitted(widened(old))
    result = drift(model, widened(new))
    assert result.feature_names == ["x5000", "x5001", "x5002"]
    assert result.drifted == ["x5002"]
    assert_array_equal(result.shift, drift(model, widened(new).toarray()).shift)


def test_a_wide_frame_of_dummies_is_summarized_as_a_sparse_table():
    X = pd.DataFrame(np.eye(60, 4200, dtype=bool)).add_prefix("is_")
    X["day"] = pd.date_range("2024-01-01", periods=60)
    X["size"] = pd.Series(["S"] * 59 + ["M"], dtype=SIZES)
    model = pickle.loads(pickle.dumps(fitted(X)))
    assert drift(model, X).feature_names == ["day"]
    nothing = scipy.sparse.csr_array(np.eye(60, 4200))
    assert repr(drift(fitted(nothing), nothing)).startswith("0 of 0 columns")


@pytest.mark.parametrize("kind", [*KINDS, OutOfBagSearch])
def test_every_kind_keeps_its_summary_in_files_and_pickles(kind, tmp_path):
    X, new = customers(600, 0), customers(300, 1)
    new["day"] += pd.Timedelta(days=400)
    y, options = X.visits + np.random.default_rng(0).random(600), {}
    if kind is OutOfBagSearch:
        model = (
            kind(rforest.RandomForestRegressor(30), {"max_depth": [2]}).fit(X, y).best_estimator_
        )
    else:
        model = kind(random_state=0)
        small = {"n_estimators": 64, "max_iter": 2}
        model.set_params(**{name: small[name] for name in small.keys() & model.get_params()})
        if kind is rforest.CausalForest:
            options = {"treatment": np.arange(600) % 2, "propensity": 0.5}
        if kind is rforest.RandomSurvivalForest:
            y = np.c_[X.member, y]
        model.fit(X, y > 2 if is_classifier(model) else y, **options)
    result = drift(model, new)
    assert result.drifted == ["day"]
    assert_allclose(result.training_missing, X.isna().mean())
    rforest.save(model, tmp_path / "model.rforest")
    for again in rforest.load(tmp_path / "model.rforest"), pickle.loads(pickle.dumps(model)):
        assert repr(drift(again, new)) == repr(result)


def test_an_isolation_forest_summarizes_the_rows_that_it_drew():
    model = rforest.IsolationForest(n_estimators=4, random_state=0).fit(customers(5000, 0))
    result = drift(model, customers(5000, 1))
    assert result.n_training_samples == len(np.unique(model.estimators_samples_))
    assert result.drifted == []


def test_a_warm_start_summarizes_its_own_table():
    later = customers(500, 1).replace({"Cork": "Derry"})
    model = fitted(customers(500, 0)).set_params(warm_start=True, n_estimators=2)
    model.fit(later, later.visits)
    assert drift(model, later).drifted == []
    assert drift(model, customers(500, 2)).drifted == ["town"]


def test_the_summary_does_not_grow_with_the_rows():
    X = np.random.default_rng(0).normal(size=(20_000, 10))
    assert len(pickle.dumps(forest_of(fitted(X)).summary)) < 2000


def test_what_has_no_summary_says_so(model):
    X = np.eye(4)
    old = copy.copy(model)
    old._wrap(replace(forest_of(model), summary=None), dict(vars(old)))
    theirs = sklearn.ensemble.RandomForestRegressor(1).fit(X, X[0])
    for lacking in (
        pickle.loads(pickle.dumps(old)),
        model.estimators_[0],
        fitted(X),
        rforest.from_sklearn(theirs),
    ):
        with pytest.raises(ValueError, match="no summary of its training table"):
            drift(lacking, X)
    with pytest.raises(TypeError, match="not sklearn's RandomForestRegressor"):
        drift(theirs, X)
    with pytest.raises(TypeError, match="Pipeline"):
        drift(make_pipeline(model), X)
    with pytest.raises(ValueError, match="min_shift must be a share"):
        drift(model, X, min_shift=np.nan)
    with pytest.raises(ValueError, match="income"):
        drift(model, customers(5, 0).drop(columns="income"))


@pytest.mark.parametrize(
    "damage",
    [
        {"n_rows": 5},
        {"group_size": 0},
        {"columns": np.arange(1, 10)},
        {"quantiles": np.zeros((9, 2))},
        {"level_counts": np.ones(3, np.uint8)},
        {"lone_levels": np.ones(3, np.uint8)},
        {"counts": np.tile(np.arange(17, 0, -1, np.uint8), (9, 1))},
    ],
)
def test_a_damaged_summary_is_refused(model, damage):
    state = forest_to_state(forest_of(model))
    with pytest.raises(ValueError, match=r"summary|levels"):
        forest_from_state(state | {"summary": state["summary"] | damage})
