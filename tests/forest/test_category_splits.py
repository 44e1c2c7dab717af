"""Splits on categories: ordered cuts, and levels that a tree does not know."""

from dataclasses import replace

import numpy as np
import pytest

from rforest import RandomForestRegressor, RandomTreesEmbedding
from rforest._core.encoding.encoder import split_levels_in_order
from rforest._core.tree import layout
from rforest._estimators.access import forest_of
from rforest._forest.predict.ensemble import Ensemble
from rforest._forest.tree import CATEGORY_KINDS, CATEGORY_ORDER

N_LEVELS = 300


def leaves_of(trees, X):
    return Ensemble(trees).map_rows(X, np.asarray, 1, rows_last=True)


def with_levels(tree, n_levels):
    return replace(tree, shape=replace(tree.shape, n_categories=np.int32([-1, n_levels])))


def ordered(tree, values, n_words_before=3):
    branches = tree.branches()
    branches["feature"] *= 2  # feature 2 holds the number for each level of feature 1
    pool, starts = np.ones(n_words_before, np.uint32), np.int64([0, len(values)])
    pool = split_levels_in_order(branches, pool, 2, np.int32([1]), starts, np.float32(values))
    return replace(with_levels(tree, N_LEVELS), nodes=layout.pack(branches, 2), categories=pool)


@pytest.fixture(scope="module")
def grown():
    """Trees grown on a number per level, those numbers, and rows with the levels' codes."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=N_LEVELS + 1).round(2)
    X = np.c_[rng.normal(size=9000), rng.integers(-1, N_LEVELS, 9000)]
    numbers = np.c_[X[:, 0], values[X[:, 1].astype(int) + 1]]
    X[X[:, 1] < 0, 1] = np.nan
    model = RandomForestRegressor(8, random_state=0).fit(numbers[:900], numbers[:900].prod(axis=1))
    return forest_of(model).ensemble.trees, values, X, numbers


@pytest.mark.parametrize("n_words_before", [0, 3, 1 << 20])
@pytest.mark.parametrize("n_rows", [1, 9000])
def test_ordered_splits_send_levels_where_their_numbers_went(grown, n_words_before, n_rows):
    trees, values, X, numbers = grown
    changed = [ordered(tree, values, n_words_before) for tree in trees]
    for tree in changed:
        assert tree.is_wide == (n_words_before == 1 << 20)
        layout.check_nodes(tree.nodes, tree.shape.n_categories, tree.categories)
    expected = leaves_of(trees, numbers[:n_rows])
    np.testing.assert_array_equal(leaves_of(changed, X[:n_rows]), expected)
    np.testing.assert_array_equal(leaves_of([t.widened() for t in changed], X[:n_rows]), expected)


def test_levels_going_left_are_those_below_the_threshold(grown):
    trees, values, _, _ = grown
    tree = ordered(trees[0], values)
    is_ordered = tree.branches()["kind"] == CATEGORY_ORDER
    splits = tree.branches()[is_ordered]
    left = tree.levels_going_left(splits)
    assert len(left) > 50
    thresholds = trees[0].branches()["threshold"][is_ordered]
    np.testing.assert_array_equal(left, values.astype(np.float32) <= thresholds[:, None])
    np.testing.assert_array_equal(left[:, 0], splits["missing_right"] == 0)


def test_a_table_that_leaves_the_pool_is_refused(grown):
    tree = ordered(grown[0][0], grown[1])
    with pytest.raises(ValueError, match="categories"):
        layout.check_nodes(tree.nodes, tree.shape.n_categories, tree.categories[:-1])


@pytest.mark.parametrize("kind", ["few levels", "many levels", "ordered"])
def test_levels_added_later_go_where_missing_values_go(grown, kind):
    trees, values, X, _ = grown
    if kind == "ordered":
        trees = [ordered(tree, values) for tree in trees]
    else:
        X = np.c_[X[:900, 0], X[:900, 1] % (6 if kind == "few levels" else N_LEVELS)]
        model = RandomForestRegressor(8, categorical_features=[1], random_state=0)
        trees = forest_of(model.fit(X, X[:, 0] + np.nan_to_num(X[:, 1]) % 3)).ensemble.trees
    longer = [with_levels(tree, 9000) for tree in trees]
    layout.check_nodes(longer[0].nodes, longer[0].shape.n_categories, longer[0].categories)
    new = np.c_[X[:, 0], np.linspace(N_LEVELS, 8999, len(X)).round()]
    missing = np.c_[X[:, 0], np.full(len(X), np.nan)]
    np.testing.assert_array_equal(leaves_of(longer, new), leaves_of(trees, missing))
    branches = longer[0].branches()
    left = longer[0].levels_going_left(branches[np.isin(branches["kind"], CATEGORY_KINDS)])
    assert len(left)
    assert (left[:, N_LEVELS + 1 :] == left[:, :1]).all()


@pytest.mark.parametrize("n_levels", [5, 70, 3000])
def test_many_rows_at_once_reach_the_leaves_that_single_rows_reach(n_levels):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=4000), rng.integers(0, n_levels, 4000)]
    X[::9] = np.nan
    y = rng.normal(size=4000)
    trees = RandomTreesEmbedding(6, max_depth=12, categorical_features=[1], random_state=0).fit(X)
    trees = forest_of(trees).ensemble.trees
    trees = (
        trees
        + forest_of(
            RandomForestRegressor(3, categorical_features=[1], random_state=0).fit(X, y)
        ).ensemble.trees
    )
    rows = np.r_[X[:300], [[0, -1], [0, -0.0], [0, 2.0**24], [0, 1e30], [0, n_levels]]]
    one_by_one = np.hstack([leaves_of(trees, row[None]) for row in rows])
    np.testing.assert_array_equal(leaves_of(trees, rows), one_by_one)
