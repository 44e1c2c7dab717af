"""Which features are drawn, when growth stops, and how trees are pruned."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from samples import EXACT, column, data_for
from sklearn.utils.fixes import parse_version

import rforest
from rforest._estimators.access import forest_of
from rforest._forest.grow import table


def test_rare_values_in_the_tail_of_a_feature():
    """One cut isolates the four largest of 5000 values, and it is the best cut."""
    X = column(np.arange(5000.0))
    y = np.where(X[:, 0] >= 4996, 900.0, 0.0)
    model = rforest.RandomForestRegressor(**EXACT).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)


def test_leaf_budget_goes_to_the_largest_gain():
    """Under `max_leaf_nodes`, each split is the one that removes most squared error."""
    X = column(np.arange(120.0))
    y = np.random.default_rng(0).normal(size=120).cumsum()

    def step_fit(cuts):
        parts = np.split(y, sorted(cuts))
        return np.concatenate([np.full(len(part), part.mean()) for part in parts])

    cuts = set()
    for leaves in range(2, 9):
        unused = set(range(1, 120)) - cuts
        cuts.add(min(unused, key=lambda cut: np.sum((y - step_fit(cuts | {cut})) ** 2)))
        model = rforest.RandomForestRegressor(max_leaf_nodes=leaves, **EXACT).fit(X, y)
        assert_allclose(model.predict(X), step_fit(cuts), atol=1e-6, err_msg=str(leaves))


def test_unlimited_tree_fits_a_factorial_design():
    """A column that is constant in one branch must stay available in the others."""
    X = np.array([[a, b] for a in range(5) for b in range(6)], dtype=float)
    y = 7 * X[:, 0] - X[:, 1]
    model = rforest.RandomForestRegressor(**EXACT).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)


def test_every_row_is_equally_likely_to_be_drawn():
    """Trees of one row each average to the middle of a sorted target."""
    y = np.linspace(0, 1, 1000)
    model = rforest.RandomForestRegressor(n_estimators=100, max_samples=1, random_state=0)
    # The mean of 100 uniform draws has standard deviation 0.029.
    assert_allclose(model.fit(column(y), y).predict([[0.5]]), 0.5, atol=0.15)


def test_identical_columns_share_importance_equally():
    """Neither feature sampling nor tie-breaking favours a column for its position."""
    y = np.arange(40) % 2
    X = np.tile(column(y.astype(float)), (1, 6))
    model = rforest.RandomForestClassifier(n_estimators=600, max_features=4, random_state=0)
    # Each share is a binomial proportion with standard deviation 0.015.
    assert_allclose(model.fit(X, y).feature_importances_, 1 / 6, atol=0.08)


def test_monotonic_constraint_holds_on_unseen_rows():
    rng = np.random.default_rng(1)
    X = rng.random((200, 2))
    y = 2 * X[:, 0] + rng.normal(size=200)
    model = rforest.RandomForestRegressor(n_estimators=8, monotonic_cst=[1, 0], random_state=0).fit(
        X, y
    )
    first, second = np.meshgrid(np.linspace(0, 1, 60), np.linspace(0, 1, 9))
    curves = model.predict(np.c_[first.ravel(), second.ravel()]).reshape(first.shape)
    assert np.diff(curves, axis=1).min() >= -1e-12
    assert (curves[:, -1] - curves[:, 0]).mean() > 0.5


def test_missingness_is_the_only_signal():
    """A column with one value and gaps is not constant."""
    y = np.arange(30) % 3 == 0
    X = column(np.where(y, np.nan, 4.0))
    model = rforest.RandomForestClassifier(**EXACT).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_missing_value_first_seen_at_prediction():
    """With no gaps in training, a gap follows the child that had more rows."""
    X = column(np.arange(40.0))
    for cut, majority in [(10, 1), (30, 0)]:
        model = rforest.RandomForestClassifier(**EXACT).fit(X, (X[:, 0] >= cut).astype(int))
        assert_array_equal(model.predict([[np.nan], [0.0], [39.0]]), [majority, 0, 1])


def test_constant_features_use_up_the_quota():
    """With 2 live features of 10 and a quota of 2, the signal wins the root 51% of the time."""
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = np.c_[y, rng.random(40), np.zeros((40, 8))]
    model = rforest.RandomForestClassifier(1500, max_features=2, max_depth=1, random_state=0)
    roots = [tree.tree_.feature[0] for tree in model.fit(X, y)]
    assert_allclose(np.mean(np.equal(roots, 0)), 23 / 45, atol=0.04)


def test_splits_without_gain_are_made():
    xor = rforest.DecisionTreeClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert xor.tree_.node_count == 7


def test_random_thresholds_are_uniform_between_the_extremes():
    X = column([0.0, 0.1, 0.2, 10.0])
    model = rforest.ExtraTreesRegressor(2000, max_depth=1, random_state=0).fit(X, X[:, 0])
    cuts = np.sort([tree.tree_.threshold[0] for tree in model])
    assert_allclose(cuts, np.linspace(0, 10, 2000), atol=0.35)


@pytest.mark.parametrize(("low", "high"), [(-3e38, 3e38), (1e-30, 2e-30), (2**24 - 8, 2**24)])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_random_thresholds_are_uniform_at_the_limits_of_float32(criterion, low, high):
    X = column(np.float32([low, high]))
    model = rforest.ExtraTreesRegressor(4000, criterion=criterion, random_state=0).fit(X, [0, 1])
    shares = np.arange(9) / 8
    assert_allclose(model.predict(column(low + shares * (high - low))), shares, atol=0.03)


def test_the_random_thresholds_of_features_are_independent():
    """The higher of two even draws lies below x with a chance of x squared."""
    X = np.tile(column(np.linspace(0, 1, 101)), 2)
    model = rforest.ExtraTreesRegressor(4000, max_depth=1, random_state=0).fit(X, X[:, 0] == 1)
    cuts = np.sort([tree.tree_.threshold[0] for tree in model])
    assert_allclose(cuts**2, np.linspace(0, 1, 4000), atol=0.04)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 0.05},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.005},
        {"max_leaf_nodes": 11},
        {"ccp_alpha": 0.01},
        {"ccp_alpha": 0.01, "max_leaf_nodes": 20},
    ],
    ids=str,
)
def test_one_feature_gives_scikit_learns_tree(criterion, limit):
    if criterion == "absolute_error" and parse_version(sklearn.__version__) < parse_version("1.8"):
        pytest.skip("older scikit-learn misses the best split with weights")
    rng = np.random.default_rng(0)
    X, w = column(rng.permutation(200)), rng.random(200)
    y = np.exp(np.sin(X[:, 0] / 20) + rng.normal(size=200) / 3)
    ours, theirs = (
        library.DecisionTreeRegressor(criterion=criterion, **limit).fit(X, y, w)
        for library in (rforest, sklearn.tree)
    )
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_allclose(ours.tree_.value, theirs.tree_.value)
    assert_allclose(ours.tree_.impurity, theirs.tree_.impurity, atol=1e-12)


def test_pruning_path_is_scikit_learns_and_each_alpha_removes_a_link():
    rng = np.random.default_rng(0)
    X, y = column(rng.permutation(80)), rng.normal(size=80)
    ours = rforest.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    theirs = sklearn.tree.DecisionTreeRegressor().cost_complexity_pruning_path(X, y)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities, atol=1e-12)
    for alpha, impurity in zip(ours.ccp_alphas, ours.impurities, strict=True):
        pruned = rforest.DecisionTreeRegressor(ccp_alpha=alpha).fit(X, y)
        assert_allclose(np.mean((pruned.predict(X) - y) ** 2), impurity, atol=1e-12)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification"])
@pytest.mark.parametrize("n_classes", [2, 4, 40])
def test_importances_are_the_decrease_in_impurity(criterion, n_classes):
    model = rforest.DecisionTreeClassifier(criterion=criterion, max_leaf_nodes=30, random_state=0)
    model.fit(*data_for(model, 300, n_classes=n_classes))
    assert_allclose(
        model.feature_importances_, model.tree_.compute_feature_importances(), atol=1e-9
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [60, 80_000])
def test_a_large_table_finds_its_thresholds_in_X(monkeypatch, dtype, n_rows):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(n_rows, 2)), 1e9 + rng.random(n_rows)].astype(dtype)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = np.nansum(X - np.nanmin(X, axis=0), axis=1) + rng.normal(size=len(X))
    model = rforest.RandomForestRegressor(3, random_state=0)
    with_levels = [forest_of(tree).trees[0].nodes for tree in model.fit(X, y)]
    monkeypatch.setattr(table, "_CELLS_TO_DROP_LEVELS", 0)
    assert table.rank_table(X, np.full(3, -1, np.int32), 1, False).columns["has_no_uniques"].any()
    for tree, nodes in zip(model.fit(X, y), with_levels, strict=True):
        assert_array_equal(forest_of(tree).trees[0].nodes, nodes)


def test_a_tree_without_repeated_draws_leaves_nothing_to_the_next():
    """Only the others count their rows apart from their weights."""
    rng = np.random.default_rng(0)
    X, y = column(rng.integers(0, 5, 5000)), rng.normal(size=(5000, 8))
    model = rforest.RandomForestRegressor(100, max_samples=80, min_samples_leaf=20, random_state=0)
    for tree, rows in zip(model.fit(X, y), model.estimators_samples_, strict=True):
        n_left = np.bincount(X[np.unique(rows), 0]).cumsum()
        assert (tree.get_n_leaves() > 1) == ((n_left >= 20) & (n_left[-1] - n_left >= 20)).any()
