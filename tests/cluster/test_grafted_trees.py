"""A tree made of a top and subtrees describes all the rows, and keeps to the limits."""

import pickle

import dask.array as da
import numpy as np
import oracle
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import data_for, outputs, with_gaps
from sklearn.base import clone, is_classifier

import rforest
import rforest.dask
from rforest._cluster.grow import buckets

pytestmark = pytest.mark.usefixtures("small_buckets")

N_ROWS = 600


def forest_for(criterion, **parameters):
    is_class = criterion in oracle.CLASSIFIER_CRITERIA
    kind = rforest.RandomForestClassifier if is_class else rforest.RandomForestRegressor
    defaults = {"n_estimators": 1, "bootstrap": False, "random_state": 0}
    return kind(criterion=criterion, **defaults | parameters)


def fit(model, X, y, weights=None, n_partitions=5):
    chunks = (-(-X.shape[0] // n_partitions), -1)
    return rforest.dask.fit(model, da.from_array(X, chunks, asarray=False), y, weights)


def assert_nodes_describe_rows(member, X, y, weights):
    tree, Y = member.tree_, y.reshape(len(y), -1)
    passes = member.decision_path(X).toarray().T.astype(bool) & (weights != 0)
    assert_array_equal(tree.n_node_samples, passes.sum(axis=1))
    assert_allclose(tree.weighted_n_node_samples, passes @ weights)
    losses = np.array([oracle.loss(member.criterion, Y[rows], weights[rows]) for rows in passes])
    assert_allclose(tree.impurity * tree.weighted_n_node_samples, losses, atol=1e-9)
    for values, rows in zip(tree.value, passes, strict=True):
        for value, own in zip(values, Y[rows].T, strict=True):
            if is_classifier(member):
                expected = np.bincount(own, weights[rows], len(value)) / weights[rows].sum()
            else:
                expected = oracle.value(member.criterion, own, weights[rows])
            assert_allclose(value, expected, atol=1e-12)
    splits = np.flatnonzero(tree.children_left > 0)
    gains = (
        losses[splits] - losses[tree.children_left[splits]] - losses[tree.children_right[splits]]
    )
    by_feature = np.bincount(tree.feature[splits], gains, X.shape[1])
    assert_allclose(member.feature_importances_, by_feature / (gains.sum() or 1), atol=1e-9)


@pytest.mark.parametrize("criterion", oracle.CLASSIFIER_CRITERIA + oracle.REGRESSOR_CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_every_node_describes_the_rows_that_pass_it(criterion, n_outputs):
    model = forest_for(criterion, min_samples_leaf=4)
    X, y = data_for(model, N_ROWS, n_outputs)
    weights = np.random.default_rng(0).integers(0, 4, N_ROWS) * (1.0 if n_outputs == 1 else 0.3)
    X = with_gaps(X, 0.05)
    [member] = fit(model, X, y, weights).estimators_
    assert_nodes_describe_rows(member, X, y, weights)
    assert member.get_n_leaves() > 20
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X))


def test_negative_weights():
    model = forest_for("squared_error", max_depth=2)
    X, y = data_for(model, N_ROWS)
    weights = np.where(np.arange(N_ROWS) % 9, 1.0, -1.0)
    leaves = fit(model, X, y, weights).apply(X)[:, 0]
    expected = np.bincount(leaves, weights * y)[leaves] / np.bincount(leaves, weights)[leaves]
    assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 2},
        {"max_depth": 5},
        {"max_leaf_nodes": 6},
        {"max_leaf_nodes": 30},
        {"max_leaf_nodes": 40, "ccp_alpha": 0.004},
        {"min_samples_leaf": 0.03},
        {"min_samples_leaf": 90},
        {"min_samples_split": 70},
        {"min_samples_split": N_ROWS + 1},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.004},
        {"ccp_alpha": 0.006},
    ],
    ids=str,
)
def test_limits_refer_to_the_whole_tree(limit):
    model = forest_for("squared_error", **limit)
    ratios = []
    for seed in range(3):  # one split that just misses a limit can cost a tree half its leaves
        X, y = data_for(model, N_ROWS, seed=seed)
        [local], [member] = clone(model).fit(X, y), fit(model, X, y)
        ratios.append(member.get_n_leaves() / local.get_n_leaves())
    assert 0.5 <= np.mean(ratios) <= 1.6
    assert_nodes_describe_rows(member, X, y, np.ones(N_ROWS))

    tree = member.tree_
    sizes, is_split = tree.n_node_samples, tree.children_left > 0
    least = model.min_samples_leaf * (N_ROWS if model.min_samples_leaf < 1 else 1)
    assert sizes.min() >= max(least, model.min_weight_fraction_leaf * N_ROWS)
    assert (sizes[is_split] >= model.min_samples_split).all()
    assert member.get_depth() == (model.max_depth or member.get_depth())
    if not model.ccp_alpha:
        assert member.get_n_leaves() == (model.max_leaf_nodes or member.get_n_leaves())

    risks = tree.impurity * sizes / N_ROWS
    least_risks, n_leaves = risks.copy(), np.ones(len(risks))
    for node in np.flatnonzero(is_split)[::-1]:
        children = [tree.children_left[node], tree.children_right[node]]
        least_risks[node], n_leaves[node] = least_risks[children].sum(), n_leaves[children].sum()
        assert risks[node] - risks[children].sum() >= model.min_impurity_decrease - 1e-12
        assert risks[node] - least_risks[node] >= model.ccp_alpha * (n_leaves[node] - 1) - 1e-12


@pytest.mark.parametrize("max_leaf_nodes", [None, 30])
def test_one_partition_gives_the_nodes_of_a_local_tree_in_its_order(max_leaf_nodes):
    model = forest_for("squared_error", min_samples_leaf=10, max_leaf_nodes=max_leaf_nodes)
    X, y = data_for(model, N_ROWS)
    local = clone(model).fit(X, y)
    assert_array_equal(fit(model, X, y, n_partitions=1).apply(X), local.apply(X))


@pytest.mark.parametrize("kind", [rforest.RandomForestRegressor, rforest.ExtraTreesRegressor])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_matrix])
def test_a_full_tree_recalls_every_row_exactly(kind, container):
    model = kind(2, bootstrap=False, n_jobs=2, random_state=0)
    X, y = data_for(model, N_ROWS)
    assert_array_equal(fit(model, container(X), y).estimators_[1].predict(X), y)


def test_a_row_that_no_sample_holds_is_still_learnt_and_pure_nodes_stay_whole():
    X, y = np.arange(N_ROWS)[:, None], np.full(N_ROWS, 0.1)
    assert fit(forest_for("squared_error"), X, y).estimators_[0].get_n_leaves() == 1
    y[333] = 7
    model = fit(forest_for("squared_error", n_estimators=2), X, y)
    assert_array_equal(model.predict(X), y)


def test_rows_that_are_all_alike_are_never_gathered(monkeypatch):
    monkeypatch.setattr(buckets, "_ROWS_THAT_ALWAYS_FIT", 0)
    monkeypatch.setattr(buckets, "shuffle", None)
    y = np.arange(N_ROWS)
    model = fit(forest_for("squared_error"), np.ones((N_ROWS, 1)), y, n_partitions=6)
    assert_allclose(model.predict([[1]]), y.mean())


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_monotonic_constraints_hold_across_subtrees(criterion):
    model = forest_for(criterion, n_estimators=4, bootstrap=True, monotonic_cst=[1, -1, 0, 0])
    losses = []
    for seed in range(5):
        X, y = data_for(model, N_ROWS, n_classes=2, seed=seed)
        X[:, 1] *= -1
        model.set_params(random_state=seed)
        losses.append(clone(model).fit(X, y).score(X, y) - fit(model, X, y).score(X, y))
    assert np.mean(losses) < 0.05
    for feature, direction in enumerate([1, -1]):
        grid = X[:40].repeat(50, axis=0)
        grid[:, feature] = np.tile(np.linspace(-3, 3, 50), 40)
        curves = outputs(model, grid).reshape(40, 50, -1)[:, :, -1]
        assert (direction * np.diff(curves) >= -1e-12).all()
    assert_array_equal(fit(model, X, y * 0).predict(X), 0)


@pytest.mark.parametrize(
    ("sampling", "weight", "n_distinct"),
    [
        ({}, N_ROWS, 379),
        ({"max_samples": 0.5}, 300, 236),
        ({"max_samples": 7}, 7, 7),
        ({"max_samples": 0.5, "replace": False}, 300, 300),
    ],
)
def test_each_tree_draws_from_all_the_rows(sampling, weight, n_distinct):
    model = forest_for("squared_error", n_estimators=12, bootstrap=True, **sampling)
    trees = [member.tree_ for member in fit(model, *data_for(model, N_ROWS))]
    assert {tree.weighted_n_node_samples[0] for tree in trees} == {weight}
    distinct = [tree.n_node_samples[0] for tree in trees]
    # Two draws may hit one row, which is a seventh of the smallest sample.
    assert np.mean(distinct) == pytest.approx(n_distinct, rel=0.07)


@pytest.mark.parametrize(
    ("class_weight", "bootstrap", "tolerance"),
    [
        ("balanced", False, 1e-12),
        ("balanced", True, 0.07),
        ("balanced_subsample", True, 1e-12),
        ({0: 1, 1: 19}, False, 1e-12),
    ],
)
def test_classes_are_weighed_over_all_partitions(class_weight, bootstrap, tolerance):
    model = forest_for("gini", n_estimators=2, bootstrap=bootstrap, class_weight=class_weight)
    X, y = data_for(model, 2000)[0], np.arange(2000) < 100
    for member in fit(model, X, y.astype(int)).estimators_:
        assert_allclose(member.tree_.value[0, 0], 0.5, atol=tolerance)


def test_each_tree_keeps_to_features_of_its_own():
    model = forest_for("squared_error", n_estimators=14, max_features_per_tree=2)
    fit(model, *data_for(model, N_ROWS))
    used = {tuple(np.flatnonzero(member.feature_importances_)) for member in model.estimators_}
    assert max(map(len, used)) == 2
    assert len(used) > 2


def test_shallow_trees_do_not_share_their_splits():
    model = forest_for("squared_error", n_estimators=6, bootstrap=True, max_depth=2)
    fit(model, *data_for(model, N_ROWS))
    assert len({member.tree_.threshold.tobytes() for member in model.estimators_}) == 6


@pytest.mark.parametrize("max_depth", [2, None])
def test_quantiles_rest_on_all_the_rows_of_a_leaf(max_depth):
    model = rforest.RandomForestQuantileRegressor(
        1, bootstrap=False, max_depth=max_depth, min_samples_leaf=5, random_state=0
    )
    X, y = data_for(model, N_ROWS)
    leaves, levels = fit(model, X, y).apply(X)[:, 0], [0, 0.3141, 1]
    expected = [np.quantile(y[leaves == leaf], levels, method="inverted_cdf") for leaf in leaves]
    assert_array_equal(model.predict(X, levels), expected)
