"""An honest tree keeps the splits of some rows, and describes the others that fill it."""

import numpy as np
import oracle
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import features, targets, with_gaps

from rforest._core.data.draws import TREES_PER_BLOCK, Weigher, builder_seed
from rforest._forest.gains import importances_of
from rforest._forest.grow.categories import read_level_rows
from rforest._forest.grow.growing import ForestPlan, Grower
from rforest._forest.grow.table import rank_table
from rforest._forest.predict.ensemble import Ensemble
from rforest._forest.sampling import EACH_ONCE, Sampling, in_blocks
from rforest._forest.settings import Criterion, Settings
from rforest._forest.statistics import node_statistics
from rforest._forest.targets import Targets
from rforest._forest.threads import allow_signals
from rforest._forest.tree import CATEGORY_KINDS, CATEGORY_ORDER
from rforest._persist.trees import check_tree

N_ROWS, SEED = 800, 3
CRITERIA = oracle.CLASSIFIER_CRITERIA + oracle.REGRESSOR_CRITERIA
N_CATEGORIES = np.array([-1, -1, -1, -1, 5, 30, 40], np.int32)


def honest_sampling(n_rows=N_ROWS, weights=None, groups=None, share=0.5, n_draws=N_ROWS // 2):
    return Sampling(n_rows, n_draws, False, weights, groups, growing_share=share)


def divide(sampling, seed):
    """Return the weights of the rows that grow a tree, and of those that fill it."""
    weigher = Weigher(sampling.n_rows, sampling.unit_of_row, sampling.factors)
    growing = weigher.weigh(sampling.draw(seed))
    return growing, sampling.weigh(sampling.count(seed)) - growing


def planned(criterion, sampling, n_outputs=1, n_classes=3, layout="plain", **settings):
    """Return a plan for trees with every kind of split, and its rows and targets."""
    rng, n_categories = np.random.default_rng(0), N_CATEGORIES
    X = np.c_[features(rng, N_ROWS), rng.integers(0, N_CATEGORIES[4:], (N_ROWS, 3))]
    X = X if layout in ("raw", "sparse") else with_gaps(X)
    Y = targets(rng, X, criterion, n_outputs, n_classes).reshape(N_ROWS, -1)
    usual = {"random_thresholds": layout == "raw", "max_leaf_nodes": 0, "monotonic": None}
    settings = Settings(
        criterion=Criterion[criterion.upper()],
        features_per_tree=7,
        max_features=2,
        max_depth=99,
        min_samples_split=2,
        min_samples_leaf=1,
        min_weight_fraction_leaf=0,
        min_impurity_decrease=0,
        ccp_alpha=0,
        **usual | settings,
    )
    if criterion in oracle.CLASSIFIER_CRITERIA:
        own = Targets.of_classes(Y, (n_classes,) * n_outputs)
    else:
        own = Targets.of_numbers(Y, settings.criterion)
    order = rng.permutation(N_ROWS).astype(np.int32) if layout == "reordered" else None
    if layout == "precise":
        X[:, 0] = 1.7e9 + X[:, 0]
    if layout == "sparse":
        X = scipy.sparse.csr_array(X * (rng.random(X.shape) < 0.4))
        return ForestPlan(rank_table(X, 0 * n_categories - 1, 1), own, sampling, settings), X, Y
    levels = read_level_rows(X, n_categories, own, sampling, None, order)
    table = rank_table(X, n_categories, 1, layout == "raw", order)
    return ForestPlan(table, own, sampling, settings, level_rows=levels), X, Y


def leaves_of(tree, X):
    return Ensemble([tree]).map_rows(X, lambda leaves: leaves[0], 1)


def rows_by_node(tree, X, weights):
    lefts = tree.branches()["left"]
    passes = np.zeros((len(lefts), len(weights)), bool)
    passes[np.flatnonzero(lefts == 0)[leaves_of(tree, X)], np.arange(len(weights))] = weights != 0
    for node in np.flatnonzero(lefts)[::-1]:
        passes[node] = passes[lefts[node]] | passes[lefts[node] + 1]
    return passes


def assert_describes_filling_rows(criterion, plan, X, Y):
    [tree], w = plan.grow([SEED], 1), divide(plan.sampling, SEED)[1]
    check_tree(tree)
    passes, nodes = rows_by_node(tree, X, w), node_statistics(tree)
    assert tree.n_leaves > 10
    assert nodes.n_rows.min() > 0
    assert_array_equal(nodes.n_rows, passes.sum(axis=1))
    assert_allclose(nodes.weights, passes @ w)
    losses = [oracle.loss(criterion, Y[rows], w[rows]) for rows in passes]
    assert_allclose(nodes.impurities * nodes.weights, losses, atol=1e-10)
    gains = np.zeros(X.shape[1])
    for loss, (left, feature) in zip(losses, tree.branches()[["left", "feature"]], strict=True):
        gains[feature] += left and loss - losses[left] - losses[left + 1]
    assert_allclose(importances_of(tree.shape, [tree]), gains / gains.sum(), atol=1e-9)
    for values, rows in zip(nodes.values, passes, strict=True):
        if plan.targets.n_classes:
            expected = [np.bincount(y, w[rows], 3) / w[rows].sum() for y in Y[rows].T]
        else:
            expected = [oracle.value(criterion, y, w[rows]) for y in Y[rows].T]
        assert_allclose(values, np.ravel(expected), atol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("n_outputs", "unit"), [(1, 1.0), (2, 0.3)])
def test_every_node_describes_the_filling_rows(criterion, n_outputs, unit):
    sampling = honest_sampling(weights=unit * np.random.default_rng(1).integers(4, size=N_ROWS))
    assert_describes_filling_rows(criterion, *planned(criterion, sampling, n_outputs))


@pytest.mark.parametrize("layout", ["sparse", "raw", "precise", "reordered"])
@pytest.mark.parametrize("max_leaf_nodes", [0, 40])
def test_filling_rows_go_where_new_rows_do_in_any_table(layout, max_leaf_nodes, monkeypatch):
    if layout == "reordered":  # as a large table is, which also keeps no uniques
        monkeypatch.setattr("rforest._forest.grow.table._CELLS_TO_DROP_LEVELS", 0)
    parts = planned("poisson", honest_sampling(), layout=layout, max_leaf_nodes=max_leaf_nodes)
    assert_describes_filling_rows("poisson", *parts)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.995])
def test_a_row_skips_exactly_the_splits_that_have_an_empty_side(share):
    plan, X, _ = planned("squared_error", honest_sampling(share=share))
    [tree], (growing, filling) = plan.grow([SEED], 1), divide(plan.sampling, SEED)
    alone = Sampling(N_ROWS, None, weights=growing)
    plan = ForestPlan(plan.table, plan.targets, alone, plan.settings, level_rows=plan.level_rows)
    old = Grower(plan, allow_signals).grow(EACH_ONCE, builder_seed(SEED))
    branches, has_rows = old.branches(), rows_by_node(old, X, filling).any(axis=1)
    assert CATEGORY_ORDER in branches["kind"]
    assert len(set(branches["kind"]) & set(CATEGORY_KINDS)) > 1

    old_nodes = np.flatnonzero(branches["left"] == 0)[leaves_of(old, X)]
    new_leaf = dict(zip(old_nodes[filling > 0], leaves_of(tree, X)[filling > 0], strict=True))
    assert tree.n_leaves == len(new_leaf) < old.n_leaves
    others = np.random.default_rng(2).permuted(X, axis=0)[:200]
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
    plan, X, Y = planned(criterion, honest_sampling(), n_classes=2, monotonic=directions)
    [tree], y, w = plan.grow([SEED], 1), Y[:, 0], divide(plan.sampling, SEED)[1]
    plain = [oracle.value(criterion, y[rows], w[rows]) for rows in rows_by_node(tree, X, w)]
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


def test_the_trees_of_a_block_share_two_halves_of_the_groups():
    groups = np.arange(120) % 40
    sampling = honest_sampling(120, groups=groups, n_draws=20)
    seeds = in_blocks(list(range(10**6, 10**6 + 2 * TREES_PER_BLOCK)))
    growing, filling = np.transpose([divide(sampling, seed) for seed in seeds], (1, 0, 2))
    for part in growing, filling:
        assert_array_equal(part, part[:, groups])
        assert set(part.sum(axis=1)) == {30}
    assert len(np.unique(growing, axis=0)) == len(seeds)
    first, second = (growing + filling).reshape(2, -1, 2, 120)
    assert (first == first[0]).all()
    assert (first.sum(axis=1) == 1).all()
    assert (first != second).any()


def test_every_pair_of_rows_is_as_likely_to_grow_a_tree():
    sampling = honest_sampling(9, n_draws=4)
    growing = np.array([divide(sampling, seed)[0] for seed in range(0, 17 * 7200, 17)])
    pairs = (growing.T @ growing)[np.triu_indices(9, 1)]
    assert_allclose(pairs, 7200 / 36, atol=4.5 * np.sqrt(200))
