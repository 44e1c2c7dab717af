"""SHAP values are those of the definition, for every kind of tree, input and batch."""

import pickle
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.ensemble
from explanations import interaction_values, raw_table, shapley_values
from isolation import assert_stops_on_sigint, posix_only, run_isolated
from numpy.testing import assert_allclose, assert_array_equal
from samples import DROP_INS, EXACT, data_for, outputs, small, with_gaps
from sklearn.exceptions import NotFittedError

import rforest
from rforest._estimators.access import features_of, forest_of
from rforest._forest.statistics import node_statistics
from rforest.inspection import shap_values

Regressor, Classifier = rforest.RandomForestRegressor, rforest.RandomForestClassifier


def by_background(model, X, background):
    """The worth of a coalition, from nothing but the model's predictions."""
    rows, stand_ins = pd.DataFrame(X), pd.DataFrame(background)
    pairs = np.indices((len(rows), len(stand_ins))).reshape(2, -1)
    sources = [
        t.iloc[at].reset_index(drop=True) for t, at in zip((rows, stand_ins), pairs, strict=True)
    ]

    def worth(known):
        mixed = pd.concat([sources[j not in known].iloc[:, j] for j in range(X.shape[1])], axis=1)
        return outputs(model, mixed).reshape(len(rows), len(stand_ins), -1).mean(axis=1)

    return worth


def by_covers(model, X):
    """The worth of a coalition, from a plain descent that takes both sides of unknown columns."""
    matrix, trees = features_of(model, X), forest_of(model).ensemble.trees

    def expected(tree, branches, statistics, known, node=0):
        feature, left = branches["feature"][node], branches["left"][node]
        if not left:
            return np.tile(statistics.values[node], (len(matrix), 1))
        cells, chance = matrix[:, feature], statistics.weights[left] / statistics.weights[node]
        if forest_of(model).schema.column_of_feature[feature] not in known:
            pass
        elif tree.shape.n_categories[feature] >= 0:
            levels = np.nan_to_num(cells + 1).astype(int)
            chance = tree.levels_going_left(branches[[node]])[0, levels, None]
        else:
            cells = cells if branches["kind"][node] else cells.astype(np.float32)
            is_low, is_gap = cells <= branches["threshold"][node], np.isnan(cells)
            chance = np.where(is_gap, not branches["missing_right"][node], is_low)[:, None]
        sides = [expected(tree, branches, statistics, known, left + side) for side in (0, 1)]
        return chance * sides[0] + (1 - chance) * sides[1]

    unpacked = [(tree, tree.branches(), node_statistics(tree)) for tree in trees]
    return lambda known: np.mean([expected(*tree, known) for tree in unpacked], axis=0)


def assert_exact(model, X, background):
    for stand_ins in None, background:
        worth = by_covers(model, X) if stand_ins is None else by_background(model, X, stand_ins)
        for interactions, oracle in (False, shapley_values), (True, interaction_values):
            found = shap_values(model, X, background=stand_ins, interactions=interactions)
            expected = oracle(worth, X.shape[1])
            assert_allclose(found.values.reshape(expected.shape), expected, atol=1e-12)
            assert_allclose(found.base_values.reshape(len(X), -1), worth(()), atol=1e-12)


def assert_adds_up(model, X, **options):
    found = shap_values(model, X, **options)
    assert_allclose(found.values.sum(axis=1) + found.base_values, outputs(model, X), atol=1e-10)


def few(kind, **parameters):
    return small(kind, **{"n_estimators": 2} if hasattr(kind, "estimator") else {}, **parameters)


@pytest.mark.parametrize("kind", DROP_INS)
@pytest.mark.parametrize(("n_outputs", "n_classes"), [(1, 2), (1, 7), (2, 3), (3, 2)])
def test_values_are_those_of_the_definition(kind, n_outputs, n_classes):
    model = few(kind, min_samples_leaf=n_outputs)
    X, y = data_for(model, 70, n_outputs, n_classes)
    X = with_gaps(X)
    model.fit(X, y, sample_weight=1 + np.arange(70) % 3 / 2)
    assert_exact(model, X[:9], X[-5:])


@pytest.mark.parametrize(("n_rows", "n_stand_ins"), [(1, 1), (17, 64), (65, 67), (150, 2)])
def test_blocks_of_any_size(n_rows, n_stand_ins):
    model = few(Regressor, max_depth=6)
    X, y = data_for(model, 150)
    assert_exact(model.fit(X, y), X[:n_rows], X[-n_stand_ins:])


def test_a_raw_table_has_one_value_per_column():
    X, y = raw_table()
    model = few(Regressor, max_depth=6).fit(X, y)
    assert forest_of(model).schema.n_features > 4
    rows = X[:8].assign(shop=["a new shop", *X.shop[1:8]])
    assert_exact(model, rows, X[-6:])
    found = shap_values(model, rows)
    assert found.feature_names == list(X)
    shown = rows.assign(day=rows.day.dt.strftime("%Y-%m-%d"), town=rows.town.fillna("missing"))
    pd.testing.assert_frame_equal(pd.DataFrame(found.data.tolist(), columns=list(X)), shown)
    records = shap_values(model, rows[rows.columns[::-1]].to_dict("records"))
    assert_array_equal(records.values, found.values)
    assert_array_equal(records.data[:, :3], found.data[:, :3])


@pytest.mark.slow
def test_shap_draws_a_raw_table():
    shap = pytest.importorskip("shap")
    X, y = raw_table(60)
    explanation = shap.Explanation(**shap_values(few(Regressor).fit(X, y), X))
    labels = shap.plots.waterfall(explanation[0], show=False).figure.axes[0].get_yticklabels()
    assert f"{X.day[0].date()} = day" in [label.get_text() for label in labels]
    shap.plots.bar(explanation[0], show=False)
    shap.plots.beeswarm(explanation, show=False)
    for name in X:
        shap.plots.scatter(explanation[:, name], show=False)
    plt.close("all")


def test_cuts_that_need_float64():
    X = np.c_[1e9 + np.arange(40.0), np.arange(40) % 3]
    model = Regressor(**EXACT).fit(X, np.arange(40) % 7 + X[:, 1])
    assert forest_of(model).ensemble.trees[0].is_wide
    assert_exact(model, X[::4], X[1::8])


def test_columns_that_no_tree_uses_get_zeros():
    model = few(Regressor, max_depth=4)
    X, y = data_for(model)
    X = np.c_[np.ones(len(X)), X[:, :2], np.ones(len(X)), X[:, 2]]
    assert_exact(model.fit(X, y), X[:5], X[-3:] + 1)
    assert not shap_values(model, X, interactions=True).values[:, [0, 3]].any()


def test_votes():
    model = small(Classifier, aggregation="vote", min_samples_leaf=6)
    X, y = data_for(model)
    model.fit(X, y)
    assert_adds_up(model, X)
    expected = shapley_values(by_background(model, X[:6], X[-5:]), 4)
    assert_allclose(shap_values(model, X[:6], background=X[-5:]).values, expected, atol=1e-12)


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_shap_agrees(kind):
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 14)).astype(np.float32)
    y = X[:, :9].sum(axis=1) + X[:, 0] * X[:, 1]
    theirs = getattr(sklearn.ensemble, kind.__name__)(3, random_state=0)
    theirs.fit(X, y if kind is Regressor else np.digitize(y, [-2, 0, 2]))
    explainer, rows = shap.TreeExplainer(theirs), X[:30]
    expected, found = explainer(rows), shap.Explanation(**shap_values(theirs, rows))
    for name in "values", "base_values", "data":
        assert getattr(found, name).shape == getattr(expected, name).shape
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-9)
    pairs = shap_values(theirs, rows, interactions=True).values
    assert_allclose(pairs, explainer.shap_interaction_values(rows), atol=1e-9)
    # With a background, shap rounds its leaves to float32.
    expected = shap.TreeExplainer(theirs, X[-70:]).shap_values(rows)
    assert_allclose(shap_values(theirs, rows, background=X[-70:]).values, expected, atol=1e-6)


def test_paths_of_several_hundred_columns():
    """Row i has a 1 in column i alone, so the tree is a chain."""
    n = 400
    X, y = np.eye(n + 1, n), np.r_[np.random.default_rng(0).normal(size=n), 0]
    model = rforest.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == n
    rows = np.r_[X[::40], np.random.default_rng(1).random((20, n)) < 0.3]
    assert_adds_up(model, rows)
    assert_adds_up(model, rows, background=rows[::3])

    # A tree that is 1 if all n columns are 0 gives equal shares to the columns of a row of ones.
    model.fit(X, np.arange(n + 1) == n)
    assert_allclose(shap_values(model, X[-1:], background=np.ones((1, n))).values, 1 / n)


@pytest.mark.parametrize("n", [50, 300])
def test_fewer_points_than_exactness_needs_lose_nothing(monkeypatch, n):
    X = np.eye(n + 1, n)
    model = rforest.DecisionTreeRegressor().fit(X, np.sin(np.arange(n + 1)))
    densities = np.array([0.01, 0.1, 0.5, 0.9, 1])[:, None]
    rows = np.r_[X[::10], np.random.default_rng(0).random((5, n)) < densities]
    found = shap_values(model, rows).values
    monkeypatch.setattr("rforest._forest.explain.shapley.points_for", lambda _: n // 2 + 1)
    assert_allclose(found, shap_values(model, rows).values, rtol=0, atol=1e-13)


def test_a_tree_of_thousands_of_levels():
    X = np.arange(3000.0)[:, None]
    model = rforest.DecisionTreeClassifier().fit(X, np.arange(3000) % 2)
    assert model.get_depth() > 1000
    assert_adds_up(model, X[::100])
    assert_adds_up(model, X[::100], background=X[::701])


def test_trees_without_splits_and_huge_targets():
    X = np.arange(8.0)[:, None]
    for model in small(Regressor).fit(X, np.full(8, 2.0)), small(Classifier).fit(X, ["a"] * 8):
        for background in None, X:
            assert_adds_up(model, X, background=background)
    model = Regressor(**EXACT | {"n_estimators": 9}).fit(X, np.repeat([1e307, 1.7e308], 4))
    for background in None, X:
        assert_adds_up(model, X, background=background)


def test_sparse_input_is_read_as_dense():
    model = small(Classifier)
    X, y = data_for(model)
    sparse = scipy.sparse.csc_matrix(X)
    model.fit(sparse, y)
    for given, dense in (None, None), (sparse[:9], X[:9]):
        found = shap_values(model, sparse, background=given)
        assert_array_equal(found.values, shap_values(model, X, background=dense).values)
    assert scipy.sparse.issparse(found.data)


@pytest.mark.parametrize("options", [{}, {"interactions": True}, {"background": np.eye(12)}])
def test_a_row_has_the_same_bits_in_any_batch_and_with_any_threads(options):
    model = small(Classifier)
    X, y = data_for(model, 300, n_classes=20)
    X = np.c_[X, X[::-1], X**2]
    whole = shap_values(model.fit(X, y), X, **options).values
    assert_array_equal(shap_values(model, X[77:78], **options).values, whole[77:78])
    assert_array_equal(shap_values(model.set_params(n_jobs=3), X, **options).values, whole)


@pytest.mark.parametrize(
    ("kind", "parameters", "reason"),
    [
        (Regressor, {"aggregation": "median"}, "median"),
        (rforest.RandomForestQuantileRegressor, {}, "quantile"),
        (Classifier, {"calibration": "isotonic", "n_estimators": 30}, "calibrated"),
    ],
)
def test_what_is_no_sum_is_refused_unless_the_mean_is_asked_for(kind, parameters, reason):
    model = small(kind, **parameters)
    X, y = data_for(model)
    model.fit(X, y)
    with pytest.raises(ValueError, match=f"{reason}.*output='mean'"):
        shap_values(model, X)
    found = shap_values(model, X, output="mean")
    mean = np.mean([outputs(tree, X) for tree in model.estimators_], axis=0)
    assert_allclose(found.values.sum(axis=1) + found.base_values, mean, atol=1e-12)


def test_a_quantile_forest_that_predicts_the_mean_is_explained():
    model = small(rforest.RandomForestQuantileRegressor, default_quantiles="mean")
    X, y = data_for(model)
    assert_adds_up(model.fit(X, y), X)


def test_an_embedding_is_refused():
    X = np.eye(5)
    with pytest.raises(TypeError, match="predicts nothing"):
        shap_values(rforest.RandomTreesEmbedding(2).fit(X), X)


def test_bad_input_is_refused():
    model = small(Regressor)
    X, y = data_for(model)
    with pytest.raises(NotFittedError):
        shap_values(model, X)
    with pytest.raises(TypeError, match="tree or forest"):
        shap_values("model", X)
    model.fit(X, y)
    with pytest.raises(ValueError, match="output must be"):
        shap_values(model, X, output="median")
    for bad, message in (X[:, :3], "features"), (X[:0], "0 sample"), (X + np.inf, "infinity"):
        with pytest.raises(ValueError, match=message):
            shap_values(model, bad)
        with pytest.raises(ValueError, match=message):
            shap_values(model, X, background=bad)


def test_the_result_pickles_and_progress_is_shown(capsys):
    model = small(Regressor)
    X, y = data_for(model)
    found = shap_values(model.fit(X, y).set_params(verbose=1), X)
    assert "120/120" in capsys.readouterr().err
    assert_array_equal(pickle.loads(pickle.dumps(found)).values, found["values"])


def test_memory_beyond_the_result_does_not_grow_with_the_rows():
    model = few(Regressor, max_depth=3)
    X, y = data_for(model)
    model.fit(X, y)
    rows = np.tile(X, (5000, 1))
    tracemalloc.start()
    found = shap_values(model, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * (found.values.nbytes + found.base_values.nbytes)


def explain_without_end(with_background):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20000, 20))
    model = rforest.ExtraTreesRegressor(2, n_jobs=2).fit(X, rng.normal(size=len(X)))
    print("started", flush=True)
    try:
        background = X if with_background else None
        rforest.inspection.shap_values(model, X, background=background, interactions=True)
    except KeyboardInterrupt:
        print("stopped", flush=True)


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("with_background", [False, True])
def test_ctrl_c_stops_it(with_background):
    assert_stops_on_sigint(explain_without_end, with_background)


def print_digest():
    import hashlib

    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 21))
    model = rforest.RandomForestClassifier(3, random_state=0).fit(X, rng.integers(0, 4, 300))
    digest = hashlib.sha256()
    for background in None, X[:70]:
        for pairs in False, True:
            found = rforest.inspection.shap_values(
                model, X[:75], background=background, interactions=pairs
            )
            digest.update(found.values.tobytes() + found.base_values.tobytes())
    print(digest.hexdigest())


@pytest.mark.slow
def test_all_builds_give_the_same_bits():
    builds = rforest.available_builds()
    assert len({run_isolated(print_digest, RFOREST_BUILD=build) for build in builds}) == 1
