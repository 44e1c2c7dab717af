"""The short cuts for many rows reach the leaves that a plain walk reaches."""

import pickle
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import FORESTS, data_for, outputs, small, with_gaps

import rforest
from rforest._estimators.access import forest_of
from rforest._forest.copies import hash_rows
from rforest._forest.predict import repeats
from rforest._forest.predict.ensemble import Ensemble
from rforest._forest.threads import allow_signals


def in_small_batches(method, X):
    return np.concatenate([method(X[start : start + 40]) for start in range(0, len(X), 40)])


def with_trunks(model, X):
    while len(X) < 8000:
        X = np.tile(X, (2, 1))
    model.apply(X)
    assert forest_of(model).ensemble.router.trunks.current is not None
    return model


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 40}])
def test_trunks_reach_the_leaves_that_scikit_learn_reaches(kind, gaps, limit):
    X, y = data_for(kind(), 3000)
    model = with_trunks(small(kind, n_estimators=12, **limit).fit(with_gaps(X, gaps), y), X)
    plain = model.to_sklearn()
    thresholds = model[0].tree_.threshold
    on_thresholds = np.random.default_rng(0).choice(thresholds[abs(thresholds) < 1e9], (300, 4))
    for n_rows in (70, 97, 512, 513, 1100):
        rows = np.r_[on_thresholds, X][:n_rows]
        for given in rows, with_gaps(rows, seed=1), np.asfortranarray(rows, np.float32):
            assert_array_equal(model.apply(given), plain.apply(given))
            assert_allclose(outputs(model, given), outputs(plain, given), atol=1e-12)


def test_trunks_end_at_category_splits():
    X, y = data_for(rforest.RandomForestRegressor(), 3000)
    X = np.c_[X, np.random.default_rng(1).integers(0, 5, len(X))]
    model = small(rforest.RandomForestRegressor, n_estimators=30, categorical_features=[4])
    with_trunks(model.fit(X, y), X)
    assert_array_equal(model.apply(X[:600]), in_small_batches(model.apply, X[:600]))


def test_trunks_allow_trees_that_are_one_leaf():
    X, y = data_for(rforest.RandomForestRegressor(), 1000)
    model = small(rforest.RandomForestRegressor, n_estimators=20, warm_start=True).fit(X, y)
    with_trunks(model.set_params(n_estimators=22).fit(X, np.ones(len(X))), X)
    assert model[21].get_n_leaves() == 1
    assert_array_equal(model.predict(X), in_small_batches(model.predict, X))


def test_trunks_are_not_stored():
    X, y = data_for(rforest.RandomForestClassifier(), 1000)
    model = small(rforest.RandomForestClassifier, n_estimators=20).fit(X, y)
    before = pickle.dumps(model)
    assert pickle.dumps(with_trunks(model, X)) == before


@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.RandomForestClassifier])
@pytest.mark.parametrize("n_outputs", [1, 2, 40])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sums_have_the_same_bits_however_many_rows_come_together(kind, n_outputs, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 30))
    y = (X[:600, :3] @ rng.normal(size=(3, n_outputs))).round().squeeze()
    model = small(kind, min_samples_leaf=3, n_jobs=n_jobs).fit(X[:600], y)
    assert_array_equal(outputs(model, X), in_small_batches(partial(outputs, model), X))


@pytest.mark.parametrize("n_classes", [2, 3, 12])
@pytest.mark.parametrize("n_trees", [2, 7, 30])
@pytest.mark.parametrize(
    "options", [{}, {"min_samples_leaf": 9}, {"min_samples_leaf": 9, "aggregation": "vote"}]
)
def test_the_class_is_the_likeliest_of_all_trees(n_classes, n_trees, options):
    model = small(rforest.RandomForestClassifier, n_estimators=n_trees, **options)
    X, y = data_for(model, 6000, n_classes=n_classes)
    likeliest = model.fit(X[:600], y[:600]).predict_proba(X).argmax(axis=1)
    assert_array_equal(model.predict(X), model.classes_[likeliest])


@pytest.mark.parametrize(("n_against", "share"), [(10, 1), (4, 3)])
def test_the_last_trees_can_overturn_the_class(n_against, share):
    """Negative weights give shares above 1. The first class wins a tie."""
    X, y = np.zeros((300, 1)), np.arange(300) % 2
    model = small(rforest.RandomForestClassifier, bootstrap=False, warm_start=True)
    model.set_params(n_estimators=10).fit(X, y, y)
    model.set_params(n_estimators=10 + n_against).fit(X, y, np.where(y, 1 - share, share))
    assert model[10].predict_proba(X)[0, 0] == share
    assert_array_equal(model.predict(X), 0)


def test_a_calibrated_class_rests_on_all_trees():
    model = small(rforest.RandomForestClassifier, n_estimators=30, calibration="sigmoid")
    X, y = data_for(model, 2000)
    likeliest = model.fit(X[:600], y[:600]).predict_proba(X).argmax(axis=1)
    assert_array_equal(model.predict(X), model.classes_[likeliest])


@pytest.mark.parametrize("hashes_collide", [False, True])
def test_repeated_rows_are_predicted_as_each_alone(hashes_collide, monkeypatch):
    rng = np.random.default_rng(0)
    X = with_gaps(rng.integers(5, size=(9000, 3)).astype(float))
    model = small(rforest.RandomForestRegressor, n_estimators=40).fit(X[:500], rng.normal(size=500))
    if hashes_collide:
        monkeypatch.setattr(repeats, "hash_rows", lambda rows: hash_rows(rows[:, :2]))
    assert (repeats.find_repeats(X, 40) is None) == hashes_collide
    assert_array_equal(model.predict(X), in_small_batches(model.predict, X))


@pytest.mark.parametrize("n_features", [300, 70_000])
@pytest.mark.parametrize(("n_rows", "by_columns"), [(1, False), (20, False), (1500, True)])
def test_sparse_rows_reach_the_leaves_that_scikit_learn_reaches(
    n_features, n_rows, by_columns, monkeypatch
):
    rng = np.random.default_rng(0)
    cells = np.arange(1500).repeat(6), (n_features ** rng.random(9000)).astype(np.int32)
    X = scipy.sparse.coo_array((rng.normal(size=9000).round(1), cells), (1500, n_features)).tocsr()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    model = small(rforest.RandomForestRegressor).fit(X[:800], X[:800] @ rng.normal(size=n_features))
    router = forest_of(model).ensemble.router
    expected = model.to_sklearn().apply(X[:n_rows])
    widened = Ensemble([tree.widened() for tree in forest_of(model).ensemble.trees])
    for walked in router, widened.router:
        monkeypatch.setattr(walked, "walker", Mock(wraps=walked.walker))
    assert_array_equal(model.apply(X[:n_rows]), expected)
    assert_array_equal(
        widened.map_rows(X[:n_rows], widened.node_ids, 1, rows_last=True).T, expected
    )
    for walked in router, widened.router:
        assert walked.walker.walk_sparse_rows.called == by_columns
        assert walked.walker.walk_few_rows.called != by_columns


@pytest.mark.parametrize("n_rows", [3000, 40_000])
@pytest.mark.parametrize("most_bits", [1, 16, 40])
@pytest.mark.parametrize("is_wide", [False, True])
def test_sparse_cells_that_differ_slightly_go_where_dense_ones_go(n_rows, most_bits, is_wide):
    rng = np.random.default_rng(0)
    steps = 0.5 ** rng.integers(most_bits, size=(n_rows, 200))
    values = rng.choice([-1, 1], steps.shape) * (1 + steps * rng.integers(4, size=steps.shape))
    X = np.where(rng.random(values.shape) < 0.5 / np.arange(1, 201), values, 0)
    model = small(rforest.RandomForestRegressor).fit(X[:900], rng.normal(size=900))
    trees = forest_of(model).ensemble.trees
    router = Ensemble([tree.widened() if is_wide else tree for tree in trees]).router
    expected = router.find_leaves(X, allow_signals)
    router.walker = Mock(wraps=router.walker)
    found = router.find_leaves(scipy.sparse.csr_array(X), allow_signals)
    assert router.walker.walk_sparse_rows.called
    assert_array_equal(found, expected)


@pytest.mark.parametrize("n_rows", [1, 2000])
@pytest.mark.parametrize("replace", [False, True])
def test_sparse_cells_may_come_in_any_order_and_twice(n_rows, replace):
    rng = np.random.default_rng(0)
    columns = np.concatenate([rng.choice(400, 25, replace) for _ in range(2000)])
    X = scipy.sparse.csr_array((rng.normal(size=len(columns)), columns.copy(), np.r_[0:50_001:25]))
    model = small(rforest.RandomForestRegressor).fit(X.toarray()[:500], rng.normal(size=500))
    assert_array_equal(model.apply(X[:n_rows]), model.apply(X.toarray()[:n_rows]))
    assert_array_equal(X.indices, columns)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_strides_give_the_same_predictions(dtype):
    X, y = data_for(rforest.RandomForestRegressor(), 1300)
    X = with_gaps(X).astype(dtype)
    model = with_trunks(small(rforest.RandomForestRegressor, n_estimators=20).fit(X, y), X)
    by_columns, spaced = np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2]
    repeated = np.broadcast_to(X[0], X.shape), np.broadcast_to(X[:, :1], X.shape)
    for given in X, by_columns, spaced, X[::-1], X[:, ::-1], by_columns[::-3, ::-1], *repeated:
        assert_array_equal(model.predict(given), in_small_batches(model.predict, given.copy()))


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e39])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_value_beyond_float32_is_refused_among_many_rows(value, order):
    X, y = data_for(rforest.RandomForestRegressor(), 700)
    model = small(rforest.RandomForestRegressor).fit(X, y)
    X = np.array(with_gaps(X), np.float64 if np.isfinite(value) else np.float32, order=order)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=r"infinity|too large"):
        model.predict(X)


@pytest.mark.parametrize("n_rows", [1, 8, 301, 2100])
@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 9}])
def test_decision_paths_are_scikit_learns(n_rows, limit):
    X, y = data_for(rforest.RandomForestClassifier(), 2100)
    model = small(rforest.RandomForestClassifier, **limit).fit(X, y)
    found, starts = model.decision_path(X[:n_rows])
    expected, expected_starts = model.to_sklearn().decision_path(X[:n_rows])
    assert_array_equal(starts, expected_starts)
    assert_array_equal(found.indptr, expected.indptr)
    assert_array_equal(found.indices, expected.indices)


def test_decision_paths_of_hundreds_of_nodes_are_scikit_learns():
    X, y = np.eye(300), np.arange(300.0)
    model = rforest.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == 299
    assert_array_equal(model.decision_path(X).indices, model.to_sklearn().decision_path(X).indices)
