"""A refilled tree keeps its splits, and describes the rows that fill it."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import features, targets, with_gaps

from rforest._forest.filling import refill
from rforest._forest.grow.categories import read_level_rows
from rforest._forest.grow.growing import ForestPlan
from rforest._forest.grow.table import rank_table
from rforest._forest.predict.ensemble import Ensemble
from rforest._forest.sampling import Sampling
from rforest._forest.settings import Criterion, Settings
from rforest._forest.statistics import node_statistics
from rforest._forest.targets import Targets
from rforest._forest.tree import CATEGORY_KINDS, CATEGORY_ORDER
from rforest._persist.trees import check_tree

N_ROWS = 400
CRITERIA = oracle.CLASSIFIER_CRITERIA + oracle.REGRESSOR_CRITERIA
N_CATEGORIES = np.array([-1, -1, -1, -1, 5, 30, 40], np.int32)


def grown(criterion, n_outputs=1, n_classes=3, monotonic=None, max_leaf_nodes=0):
    """Return a tree with every kind of split, and its rows, with their targets in two forms."""
    rng = np.random.default_rng(0)
    X = with_gaps(np.c_[features(rng, N_ROWS), rng.integers(0, N_CATEGORIES[4:], (N_ROWS, 3))])
    Y = targets(rng, X, criterion, n_outputs, n_classes).reshape(N_ROWS, -1)
    settings = Settings(
        criterion=Criterion[criterion.upper()],
        random_thresholds=False,
        features_per_tree=7,
        max_features=2,
        max_depth=99,
        max_leaf_nodes=max_leaf_nodes,
        min_samples_split=2,
        min_samples_leaf=1,
        min_weight_fraction_leaf=0,
        min_impurity_decrease=0,
        ccp_alpha=0,
        monotonic=monotonic,
    )
    if criterion in oracle.CLASSIFIER_CRITERIA:
        own = Targets.of_classes(Y, (n_classes,) * n_outputs)
    else:
        own = Targets.of_numbers(Y, settings.criterion)
    sampling = Sampling(N_ROWS, None)
    keyed = read_level_rows(X, N_CATEGORIES, own, sampling, None, None)
    plan = ForestPlan(rank_table(X, N_CATEGORIES, 1), own, sampling, settings, level_rows=keyed)
    return plan.grow([0], 1)[0], X, Y, own


def leaves_of(tree, X):
    return Ensemble([tree]).map_rows(X, lambda leaves: leaves[0], 1)


def rows_by_node(tree, leaves, weights):
    lefts = tree.branches()["left"]
    passes = np.zeros((len(lefts), len(leaves)), bool)
    passes[np.flatnonzero(lefts == 0)[leaves], np.arange(len(leaves))] = weights != 0
    for node in np.flatnonzero(lefts)[::-1]:
        passes[node] = passes[lefts[node]] | passes[lefts[node] + 1]
    return passes


def some_weights(unit=1.0, share=0.3):
    rng = np.random.default_rng(1)
    return unit * rng.integers(1, 4, N_ROWS) * (rng.random(N_ROWS) < share)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("n_outputs", "unit"), [(1, 1.0), (2, 0.3)])
def test_every_node_describes_the_filling_rows(criterion, n_outputs, unit):
    old, X, Y, own = grown(criterion, n_outputs)
    w = some_weights(unit)
    tree, leaves = refill(old, leaves_of(old, X), own, w, None)
    check_tree(tree)
    passes, nodes = rows_by_node(tree, leaves, w), node_statistics(tree)
    assert_array_equal(nodes.n_rows, passes.sum(axis=1))
    assert_allclose(nodes.weights, passes @ w)
    losses = np.array([oracle.loss(criterion, Y[rows], w[rows]) for rows in passes])
    assert_allclose(nodes.impurities * nodes.weights, losses, atol=1e-10)
    for values, rows in zip(nodes.values, passes, strict=True):
        if own.n_classes:
            expected = [np.bincount(y, w[rows], 3) / w[rows].sum() for y in Y[rows].T]
        else:
            expected = [oracle.value(criterion, y, w[rows]) for y in Y[rows].T]
        assert_allclose(values, np.ravel(expected), atol=1e-12)
    splits = np.flatnonzero(tree.branches()["left"])
    lefts, used = tree.branches()["left"][splits], tree.branches()["feature"][splits]
    gains = losses[splits] - losses[lefts] - losses[lefts + 1]
    assert_allclose(tree.importances(), np.bincount(used, gains, 7) / gains.sum(), atol=1e-10)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.6])
def test_a_row_skips_exactly_the_splits_that_have_an_empty_side(share):
    old, X, _, own = grown("squared_error")
    branches, w = old.branches(), some_weights(share=share)
    assert CATEGORY_ORDER in branches["kind"]
    assert len(set(branches["kind"]) & set(CATEGORY_KINDS)) > 1
    old_leaves = leaves_of(old, X)
    tree, leaves = refill(old, np.where(w != 0, old_leaves, 10**9), own, w, None)
    assert_array_equal(leaves, np.where(w != 0, leaves_of(tree, X), -1))
    assert tree.n_leaves == len(set(old_leaves[w != 0]))

    has_rows = rows_by_node(old, old_leaves, w).any(axis=1)
    old_nodes = np.flatnonzero(branches["left"] == 0)[old_leaves]
    new_leaf = dict(zip(old_nodes[w != 0], leaves[w != 0], strict=True))
    others = np.random.default_rng(2).permuted(X, axis=0)
    for row, found in zip(others, leaves_of(tree, others), strict=True):
        node = 0
        while left := branches["left"][node]:
            x = row[branches["feature"][node]]
            if branches["kind"][node] in CATEGORY_KINDS:
                level = int(np.nan_to_num(x + 1))
                goes_left = old.levels_going_left(branches[node : node + 1])[0, level]
            else:
                goes_left = oracle.goes_left(old, branches[node], np.array(x))
            node = left + (not has_rows[left] or (has_rows[left + 1] and not goes_left))
        assert found == new_leaf[node]


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
def test_values_are_clipped_to_the_bounds_of_the_filling_rows(criterion):
    directions = np.array([1, -1, 1, 0, 0, 0, 0], np.int8)
    old, X, Y, own = grown(criterion, n_classes=2, monotonic=directions)
    y, w = Y[::-1, 0], some_weights(share=0.8)
    tree, leaves = refill(
        old, leaves_of(old, X), own.of_rows(np.arange(N_ROWS)[::-1]), w, directions
    )
    plain = [oracle.value(criterion, y[rows], w[rows]) for rows in rows_by_node(tree, leaves, w)]
    bounds = {0: (-np.inf, np.inf)}
    for node, branch in enumerate(tree.branches()):
        if left := branch["left"]:
            middle = np.clip((plain[left] + plain[left + 1]) / 2, *bounds[node])
            parts = [(bounds[node][0], middle), (middle, bounds[node][1])]
            direction = directions[branch["feature"]]
            bounds[left], bounds[left + 1] = parts[::direction] if direction else [bounds[node]] * 2
    expected = [np.clip(value, *bounds[node]) for node, value in enumerate(plain)]
    assert expected != plain
    assert_allclose(node_statistics(tree).values[:, -1], expected, atol=1e-12)


@pytest.mark.parametrize("max_leaf_nodes", [0, 30])
def test_nodes_keep_their_ids_if_no_leaf_is_empty(max_leaf_nodes):
    old, X, _, own = grown("squared_error", max_leaf_nodes=max_leaf_nodes)
    given = np.arange(N_ROWS) % old.n_leaves
    tree, leaves = refill(old, given, own, np.ones(N_ROWS), None)
    assert_array_equal(leaves, given)
    assert_array_equal(tree.leaf_ids[leaves_of(tree, X)], old.leaf_ids[leaves_of(old, X)])


def test_one_row_leaves_one_leaf():
    old, X, Y, own = grown("squared_error")
    tree, _ = refill(old, leaves_of(old, X), own, 1.0 * (np.arange(N_ROWS) == 7), None)
    check_tree(tree)
    assert_array_equal(tree.leaf_values, Y[7])


@pytest.mark.parametrize("weights", [np.zeros(N_ROWS), -np.ones(N_ROWS)])
def test_a_leaf_needs_a_positive_weight(weights):
    old, X, _, own = grown("squared_error")
    with pytest.raises(ValueError, match="positive total weight"):
        refill(old, leaves_of(old, X), own, weights, None)


def test_targets_must_suit_the_tree():
    old, X, _, _ = grown("squared_error")
    with pytest.raises(ValueError, match="other outputs or classes"):
        refill(old, leaves_of(old, X), grown("gini")[3], np.ones(N_ROWS), None)
