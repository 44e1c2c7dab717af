"""Trees that grow on one row for each set of equal rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import TreeChecker
from samples import FORESTS, outputs, small, targets, tree_for, with_gaps

import rforest
from rforest._core.data.hashes import number_equal_rows
from rforest._estimators.access import forest_of
from rforest._forest.grow import growing, merging
from rforest._forest.grow.table import rank_table

CRITERIA = ["gini", "entropy", "misclassification", "squared_error", "poisson"]


@pytest.fixture
def merged(monkeypatch):
    """List for each fit whether it merges rows. Once the list holds None, no fit does."""
    found, find = [], growing.sets_to_merge

    def spy(*arguments):
        sets = None if None in found else find(*arguments)
        found.append(sets is not None)
        return sets

    monkeypatch.setattr(merging, "_WORK_TO_MERGE_A_ROW", 0)
    monkeypatch.setattr(growing, "sets_to_merge", spy)
    return found


def few_values(rng, n_rows, sizes=(3, 4, 2)):
    return rng.integers(0, sizes, (n_rows, len(sizes))).astype(float)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_splits_and_statistics_are_those_of_all_rows(merged, criterion, splitter):
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for case in range(8):
        X = few_values(rng, 250)
        y = targets(rng, X, criterion, n_classes=2).round(rng.choice([0, 9]))
        X, w = with_gaps(X, rng.choice([0, 0.1]), case), rng.integers(0, 4, 250).astype(float)
        model = tree_for(
            criterion,
            splitter=splitter,
            max_depth=rng.choice([None, 3]),
            min_weight_fraction_leaf=rng.choice([0, 0, 0.05]),
            monotonic_cst=[1, 0, -1] if case == 0 else None,
            categorical_features=[1] if case == 1 else None,
            random_state=case,
        )
        TreeChecker(model.fit(X, y, w), X, y, w).check()
    assert all(merged)


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 40}, {"ccp_alpha": 2e-4}])
def test_merging_changes_no_tree(merged, kind, limits):
    rng, model = np.random.default_rng(0), small(kind, **limits)
    X = with_gaps(few_values(rng, 9000, (30, 5, 2, 3)), 0.02)
    y = targets(rng, X / 9, model.criterion)
    grown = []
    for _ in range(2):
        trees = forest_of(model.fit(X, y)).trees
        grown.append(
            [np.concatenate([getattr(t, a) for t in trees]) for a in ("nodes", "leaf_rows")]
        )
        grown[-1] += outputs(model, X), model.feature_importances_
        merged.append(None)
    assert merged == [True, None, False, None]
    for with_merging, without in zip(*grown, strict=True):
        assert_allclose(with_merging, without, 0, 1e-12)
    assert_array_equal(grown[0][0], grown[1][0])


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("n_sets", [2, 20, 300])
def test_sets_of_one_mean_are_parted_unless_they_are_pure(merged, criterion, n_sets):
    X = np.arange(n_sets).repeat(4)[:, None]
    assert tree_for(criterion).fit(X, np.tile([1, 3], 2 * n_sets)).get_n_leaves() == n_sets
    y = np.where(X[:, 0] == 0, 0.7, 0.1)
    assert tree_for(criterion).fit(X, y, np.tile([1, 2, 3, 1], n_sets)).get_n_leaves() == 2
    assert all(merged)


@pytest.mark.parametrize(("unit", "offset"), [(1, 2.0**52), (2.0**-1030, 0), (2.0**1015, 0)])
def test_means_lose_nothing_to_the_targets_unit_or_offset(merged, unit, offset):
    rng = np.random.default_rng(0)
    X, y, w = few_values(rng, 900), rng.integers(0, 30, 900), rng.integers(1, 900, 900)
    model = tree_for("squared_error", random_state=0)
    expected = model.fit(X, y, w).tree_.threshold
    assert_array_equal(model.fit(X, y * unit + offset, w).tree_.threshold, expected)
    assert all(merged)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_set_may_outweigh_any_one_row(merged, criterion):
    rng = np.random.default_rng(0)
    X = few_values(rng, 300)
    y, w = targets(rng, X, criterion), rng.integers(1, 60_000, 300).astype(float)
    TreeChecker(tree_for(criterion).fit(X, y, w), X, y, w).check()
    assert all(merged)


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 9}, {"min_samples_split": 30}])
def test_limits_count_equal_rows_one_by_one(merged, limit):
    X = np.arange(8).repeat(30)[:, None]
    assert tree_for("squared_error", **limit).fit(X, X[:, 0]).get_n_leaves() == 8
    assert merged == [False]


def test_leaves_keep_the_targets_of_all_their_rows(merged):
    X, y = np.arange(300)[:, None] % 3, np.arange(300.0)
    model = small(rforest.RandomForestQuantileRegressor, bootstrap=False, min_samples_leaf=1)
    assert_array_equal(model.fit(X, y).predict(X[:3], quantiles=[0, 1]), np.c_[y[:3], y[-3:]])
    assert all(merged)


def test_threads_share_a_tree_of_merged_rows(merged):
    rng = np.random.default_rng(0)
    X = few_values(rng, 60_000, (40, 30, 20))
    y = targets(rng, X, "squared_error")
    alone, shared = (small(FORESTS[1], n_estimators=1, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(alone.predict(X), shared.predict(X))
    assert merged[-1]


@pytest.mark.parametrize("may_stay_raw", [False, True])
def test_rows_that_differ_in_any_one_cell_are_told_apart(may_stay_raw):
    rng = np.random.default_rng(0)
    X = np.hstack([few_values(rng, 400, [2, 3, 17, 300] * 8), np.zeros((400, 2))])
    X = np.vstack([X, X, X + np.eye(X.shape[1])[np.arange(400) % X.shape[1]]])
    table = rank_table(X[:, :-2], np.full(32, -1, np.int32), 1, may_stay_raw)
    labels = X[:, -2:].astype(np.int32)
    sets = number_equal_rows(table, labels, 800)
    assert_array_equal(sets, np.r_[:400, :800])
    assert number_equal_rows(table, labels, 799) is None
