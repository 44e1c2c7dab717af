"""Every node of random trees against brute force, with each search alone in turn."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import CLASSIFIER_CRITERIA, REGRESSOR_CRITERIA, TreeChecker, loss
from samples import features, targets, tree_for, with_gaps

from rforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from rforest._core.grow.builder import Builder
from rforest._estimators.access import forest_of
from rforest._forest.grow import growing
from rforest._forest.settings import Search

CRITERIA = CLASSIFIER_CRITERIA + REGRESSOR_CRITERIA
each_criterion = pytest.mark.parametrize("criterion", CRITERIA)


ALL = ~Search(0)
COUNTED = Search.THRESHOLDS | Search.CLASS_BINS


@pytest.fixture
def allow(monkeypatch):
    """Return a function that switches off all but some searches, and returns one that lists those
    that have been used since."""

    def use(searches, most_bins=0):
        builders = []

        def restricted(table, targets, settings, check_interrupt):
            settings = replace(settings, searches=searches, most_bins=most_bins)
            builders.append(Builder(table, targets, settings, check_interrupt))
            return builders[-1]

        def used():
            counts = np.sum([builder.count_searches() for builder in builders], axis=0)
            return Search(sum(s for s, count in zip(Search, counts, strict=True) if count))

        monkeypatch.setattr(growing, "Builder", restricted)
        return used

    return use


def nodes_of(model):
    return forest_of(model).trees[0].nodes


def random_problem(rng, criterion, n_rows, n_outputs=None):
    """Return data and parameters, with each complication switched on at random."""
    X = features(rng, n_rows)
    n_outputs, n_classes = n_outputs or rng.choice([1, 1, 3]), rng.choice([2, 2, 3, 7])
    y = targets(rng, X, criterion, n_outputs, n_classes)
    w = [None, rng.integers(0, 4, n_rows).astype(float), rng.random(n_rows) ** 2][rng.integers(3)]
    parameters = {
        "min_samples_leaf": int(rng.choice([1, 1, 4])),
        "min_weight_fraction_leaf": rng.choice([0, 0, 0.07]),
        "random_state": int(rng.integers(1000)),
    }
    if n_outputs == 1 and (criterion in REGRESSOR_CRITERIA or n_classes == 2) and rng.integers(2):
        parameters["monotonic_cst"] = [1, 0, -1, 0]
    layout = rng.choice(["dense", "gaps", "sparse"])
    X = with_gaps(X, seed=rng.integers(1000)) if layout == "gaps" else X
    return X, scipy.sparse.csr_array(X) if layout == "sparse" else X, y, w, parameters


def applies(search, criterion):
    if search is Search.SWEEP:
        return criterion not in ("misclassification", "poisson")
    return search is ALL or criterion != "absolute_error"


@pytest.mark.parametrize(
    ("criterion", "search"),
    [
        (criterion, search)
        for criterion in CRITERIA
        for search in (ALL, Search.NETWORK, Search.BINS, Search.SWEEP)
        if applies(search, criterion)
    ],
)
def test_every_split_is_the_best(allow, criterion, search):
    used = allow(search, most_bins=5 * (search is Search.BINS))
    rng = np.random.default_rng([CRITERIA.index(criterion), search])
    for n_outputs in (1, 3, 3, None, None, None, None):
        X, given, y, w, parameters = random_problem(rng, criterion, 45, n_outputs)
        TreeChecker(tree_for(criterion, **parameters).fit(given, y, w), X, y, w).check()
    assert search is ALL or search in used()


def estimated_problem(rng, criterion, n_rows, n_classes, n_copies=1):
    """Return a dense table with whole weights, which is what the searches by estimates take."""
    X = np.hstack([features(rng, n_rows) for _ in range(n_copies)])
    y = targets(rng, X, criterion, n_classes=n_classes).round(rng.choice([0, 9]))
    w = rng.integers(0, 4, n_rows) * rng.choice([1.0, 1, 1, 30])
    parameters = {
        "min_samples_leaf": int(rng.choice([1, 1, 3])),
        "min_weight_fraction_leaf": rng.choice([0, 0, 0, 0.04]),
        "random_state": int(rng.integers(1000)),
    }
    return with_gaps(X, rng.choice([0, 0, 0.1, 0.4]), rng.integers(1000)), y, w, parameters


@pytest.mark.parametrize(
    ("criterion", "n_classes", "search"),
    [
        *(("gini", n, search) for n in (2, 3, 8) for search in COUNTED | Search.LIGHT),
        ("squared_error", 0, Search.KEPT),
        ("squared_error", 0, Search.TINY),
    ],
)
def test_the_searches_by_estimates_find_the_best_splits(allow, criterion, n_classes, search):
    # Classes are counted only if some search can take the nodes that are not light.
    used = allow(search | Search.THRESHOLDS if search is Search.LIGHT else search, most_bins=6)
    rng = np.random.default_rng([n_classes, search])
    for _ in range(10):
        X, y, w, parameters = estimated_problem(rng, criterion, 70, n_classes)
        TreeChecker(tree_for(criterion, **parameters).fit(X, y, w), X, y, w).check()
    assert search in used()


@pytest.mark.parametrize("n_classes", [2, 4, 8, 12])
@pytest.mark.parametrize("n_copies", [1, 9])  # of the features, which then take several rounds
def test_light_nodes_have_the_best_splits_up_to_their_limits(allow, n_classes, n_copies):
    """The roots weigh 127 or 128, and twelve classes are too many for some nodes."""
    used = allow(Search.LIGHT | Search.THRESHOLDS)
    rng = np.random.default_rng([n_classes, n_copies])
    for case, n_rows in enumerate((32, 32, 17, 9, 5, 3)):
        X = np.hstack([features(rng, n_rows) for _ in range(n_copies)])
        X, y = with_gaps(X, 0.2 * (case % 3), case), rng.permutation(n_rows) % n_classes
        w = 1.0 + rng.multinomial(127 + case % 2 - n_rows, rng.dirichlet(np.ones(n_rows)))
        TreeChecker(tree_for("gini", random_state=case).fit(X, y, w), X, y, w).check()
    assert Search.LIGHT in used()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("leaf", [1, 3])
def test_a_tree_does_not_depend_on_the_weights_of_the_tree_before(criterion, leaf):
    """Half of the trees draw the one row whose weight is a fraction, and the others have only 1."""
    rng = np.random.default_rng(leaf)
    X, w = features(rng, 200), np.r_[0.5, np.ones(199)]
    y = targets(rng, X, criterion)
    kind = RandomForestClassifier if criterion == "gini" else RandomForestRegressor
    options = {"replace": False, "max_samples": 0.5, "max_features": None, "min_samples_leaf": leaf}
    model = kind(16, random_state=0, **options).fit(X, y, w)
    has_fraction = [0 in rows for rows in model.estimators_samples_]
    assert (False, True) in pairwise(has_fraction)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        TreeChecker(tree, X, y, w * np.bincount(rows, minlength=200)).check()


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [2**21 - 2, 2**21 + 40])
def test_small_nodes_tell_the_highest_of_millions_of_values_apart(n_rows):
    X, y = np.arange(n_rows, dtype=np.float32)[:, None], np.zeros(n_rows, int)
    y[-30::2] = 1
    model = tree_for("gini").fit(X, y)
    assert_array_equal(model.predict(X[-100:]), y[-100:])
    assert model.get_n_leaves() == 31


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_copies", [1, 9, 40])  # of the features, which then fill many vectors
def test_tiny_subtrees_have_the_best_splits(allow, splitter, n_copies):
    used = allow(Search.TINY)
    rng = np.random.default_rng(n_copies)
    for case in range(3):
        X, y, w, _ = estimated_problem(rng, "squared_error", 40, 0, n_copies)
        X = with_gaps(X, 0.2 * case, case)
        model = tree_for("squared_error", splitter=splitter, random_state=0)
        TreeChecker(model.fit(X, y, w), X, y, w).check()
    assert Search.TINY in used()


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("n_outputs", [2, 3, 9, 48])
def test_tiny_subtrees_of_several_outputs_have_the_best_splits(allow, splitter, n_outputs):
    used = allow(Search.TINY)
    rng = np.random.default_rng(n_outputs)
    for case in range(4):
        X, _, w, parameters = estimated_problem(rng, "squared_error", 40, 0, 1 + case)
        y = targets(rng, X, "squared_error", n_outputs).round(9 * (case % 2))
        y[:, 0] *= case > 1  # so that the first output does not tell whether a node is pure
        model = tree_for("squared_error", splitter=splitter, **parameters)
        TreeChecker(model.fit(X, y, w), X, y, w).check()
    assert Search.TINY in used()


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("options", [{}, {"max_features": 2}, {"min_samples_leaf": 2}], ids=str)
def test_tiny_subtrees_change_no_forest_with_encoded_levels(allow, kind, options):
    """A node searches one encoding of a column, which may be constant where the other varies."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 30, 1500), rng.integers(0, 3, 1500), rng.integers(0, 2, 1500)]
    y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(size=len(X))
    model = kind(4, categorical_features=[0], random_state=0, **options)
    forests = []
    for searches in (~Search.TINY, ALL):
        used = allow(searches)
        forests.append(np.concatenate([tree.nodes for tree in forest_of(model.fit(X, y)).trees]))
    assert_array_equal(*forests)
    assert Search.TINY in used()


@pytest.mark.parametrize("max_features", [1, 2, 1.0])
@pytest.mark.parametrize("share_missing", [0, 0.3])
def test_tiny_subtrees_draw_the_same_cuts_between_times(allow, max_features, share_missing):
    """Seconds since 1970 need float64, which the lanes do not hold."""
    rng = np.random.default_rng(0)
    X = np.c_[1.7e9 + rng.integers(0, 5000, (600, 2)), rng.normal(size=(600, 3))]
    X, y = with_gaps(X, share_missing, 0), rng.normal(size=len(X))
    model = tree_for("squared_error", splitter="random", max_features=max_features, random_state=0)
    trees = []
    for searches in (~Search.TINY, ALL):
        used = allow(searches)
        trees.append(nodes_of(model.fit(X, y)))
    assert_array_equal(*trees)
    assert Search.TINY in used()


@pytest.mark.parametrize("min_samples_leaf", [1, 3])  # which gives terms of one word, and of two
@pytest.mark.parametrize("n_values", [2, 9, 256, 257, 700])
def test_bins_that_are_filled_from_the_table_give_the_tree_of_sorting(
    allow, n_values, min_samples_leaf
):
    rng = np.random.default_rng(n_values)
    for n_features in 1, 2, 5, 7:  # which gives groups of every size
        X = rng.permuted(np.tile(np.arange(2001) % n_values, (n_features, 1)), axis=1).T
        y = np.abs(X - n_values / 3).sum(axis=1) + rng.normal(size=len(X))
        w = rng.integers(1, 3, len(X))
        trees = []
        for search in Search.BINS, Search.NETWORK:
            allow(search)
            model = tree_for("squared_error", min_samples_leaf=min_samples_leaf, random_state=0)
            trees.append(nodes_of(model.fit(X, y, w)))
        assert_array_equal(*trees)


def test_a_heavy_root_leaves_its_tiny_subtree_precise():
    X = np.c_[np.eye(20, 2), np.arange(20) == 19]
    for seed in range(20):
        y, winner = X[:, 2].copy(), seed % 2
        y[:2] = np.random.default_rng(seed).uniform(1e-5, 2e-5)
        y[winner] *= 1 + 1e-9
        model = tree_for("squared_error", max_depth=2, random_state=seed)
        assert model.fit(X, y, np.full(20, 100.0)).tree_.feature[1] == winner


@pytest.mark.parametrize("search", [Search.KEPT, Search.TINY])
def test_gains_closer_than_float32_can_tell_are_told_apart(allow, search):
    """Each column sets one row apart, and the rows' targets differ in their tenth digit."""
    used = allow(search)
    for winner in range(5):
        X, y = np.eye(20, 5), np.r_[np.ones(5), np.zeros(15)]
        y[winner] += 1e-10
        model = tree_for("squared_error", max_depth=1, random_state=0).fit(X, y)
        assert model.tree_.feature[0] == winner
    assert used() == search


@each_criterion
def test_splits_of_large_nodes_are_the_best(criterion):
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for _ in range(3):
        X, given, y, w, parameters = random_problem(rng, criterion, 700)
        model = tree_for(criterion, max_depth=2, **parameters).fit(given, y, w)
        TreeChecker(model, X, y, w).check()


@each_criterion
def test_random_thresholds_are_legal_and_described_rightly(criterion):
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for _ in range(8):
        X, given, y, w, parameters = random_problem(rng, criterion, 90)
        model = tree_for(criterion, splitter="random", **parameters).fit(given, y, w)
        TreeChecker(model, X, y, w).check()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_bounds_never_hide_a_cut(allow, criterion):
    """Sums are exact, so a tree searched with bounds must equal one searched without."""
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for _ in range(25):
        _, given, y, w, parameters = random_problem(rng, criterion, 1500)
        y = rng.permutation(y) if rng.integers(2) else y  # noise makes the closest calls
        grown = []
        for most_bins in (1024, 5):
            allow(Search.BINS, most_bins)
            grown.append(nodes_of(tree_for(criterion, **parameters).fit(given, y, w)))
        assert_array_equal(*grown)


@pytest.mark.parametrize("n_classes", [2, 3, 26, 140])
@pytest.mark.parametrize("n_rows", [900, 5000, 45_000])  # the last is too heavy for 16 bits
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_counts_give_the_tree_that_terms_give(allow, n_classes, n_rows, splitter):
    rng = np.random.default_rng([n_classes, n_rows])
    for case in range(2 if n_rows > 5000 else 8):
        X, y, w, parameters = estimated_problem(rng, "gini", n_rows, n_classes, n_copies=2)
        y = rng.permutation(y) if case % 2 else y
        y = y * (rng.random(n_rows) < rng.choice([0.01, 1, 1]))  # one class may be nearly all
        model = tree_for("gini", splitter=splitter, max_features=6, max_depth=12, **parameters)
        grown = []
        for searches, most_bins in (Search.BINS, 0), (ALL, 0), (COUNTED, 6):
            allow(searches, most_bins)
            grown.append(nodes_of(model.fit(X, y, w)))
            assert_array_equal(grown[-1], grown[0], f"case {case}, {searches!r}")


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_many_classes(criterion):
    rng = np.random.default_rng(0)
    X = features(rng, 150)
    y = targets(rng, X, criterion, n_classes=60)
    TreeChecker(tree_for(criterion, max_depth=4).fit(X, y), X, y).check()


def test_a_crowded_bin_is_opened_in_pieces():
    """After the first split, one far row squeezes 20,000 keys into a few bins."""
    x = np.arange(200_000.0)
    is_near = (x < 20_000) | (x == x[-1])
    y = np.where(is_near, x > 12_345, 9.0) + np.random.default_rng(0).normal(0, 1e-3, len(x))
    model = tree_for("squared_error", max_depth=2).fit(np.c_[x, is_near], y)
    assert 12_345.5 in model.tree_.threshold


@pytest.mark.parametrize("criterion", [c for c in CRITERIA if c != "absolute_error"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_category_subsets_are_the_best_of_all(criterion, splitter):
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for gaps in (0, 0.2):
        codes = rng.permutation(120) % 6
        X = np.c_[rng.normal(size=6)[codes], rng.integers(0, 4, 120)]
        y = targets(rng, X, criterion, n_classes=2) + (criterion == "poisson")
        X = with_gaps(np.c_[codes, X[:, 1]], gaps)
        w = rng.random(120)
        model = tree_for(criterion, splitter=splitter, categorical_features=[0]).fit(X, y, w)
        TreeChecker(model, X, y, w).check()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_counts_as_weights_equal_repeated_rows(criterion):
    rng = np.random.default_rng(0)
    X = features(rng, 400)
    y, counts = targets(rng, X, "gini", n_classes=2), rng.integers(0, 4, 400)
    weighted = tree_for(criterion, random_state=0).fit(X, y, counts)
    repeated = tree_for(criterion, random_state=0).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_array_equal(weighted.tree_.threshold, repeated.tree_.threshold)
    assert_allclose(weighted.tree_.value, repeated.tree_.value, atol=1e-15)


@each_criterion
def test_splits_of_very_sparse_columns_are_the_best(criterion):
    """Fuller columns are stored whole."""
    rng = np.random.default_rng(CRITERIA.index(criterion))
    X = rng.integers(-2, 4, (90, 25)) * (rng.random((90, 25)) < 0.05)
    X = np.c_[X, rng.integers(0, 6, 90)].astype(float)
    y, w = targets(rng, X, criterion), rng.integers(0, 3, 90).astype(float)
    TreeChecker(tree_for(criterion).fit(scipy.sparse.csr_array(X), y, w), X, y, w).check()


def test_ties_go_to_the_lowest_cut():
    model = tree_for("gini", max_depth=1).fit([[0], [1], [2], [3]], [0, 1, 1, 0])
    assert model.tree_.threshold[0] == 0.5


def test_misclassification_does_not_peel_rows_off_one_by_one():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 3))
    y = rng.random(5000) < 0.4 * X[:, 0]
    assert tree_for("misclassification", random_state=0).fit(X, y).get_depth() < 200


def test_negative_weights_get_the_best_legal_cut():
    rng = np.random.default_rng(0)
    x = rng.permutation(900).astype(float)
    y, w = np.sin(x / 90) + rng.normal(size=900), rng.uniform(-0.3, 1, 900)
    order = np.argsort(x)
    weight, total = np.cumsum(w[order]), np.cumsum((w * y)[order])
    left, right = weight[:-1], weight[-1] - weight[:-1]
    merit = total[:-1] ** 2 / left + (total[-1] - total[:-1]) ** 2 / right
    best = np.where((left > 0) & (right > 0), merit, -np.inf).argmax()
    model = tree_for("squared_error", max_depth=1).fit(x[:, None], y, w)
    assert model.tree_.threshold[0] == best + 0.5


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("gini", 9), ("entropy", 3), ("squared_error", 0)]
)
def test_switching_a_search_off_changes_no_tree(allow, criterion, n_classes):
    """Nodes of all sizes, so that every sorting network and unread columns take part."""
    rng = np.random.default_rng(n_classes)
    X = np.hstack([features(rng, 6000), features(rng, 6000), rng.integers(0, 200, (6000, 1))])
    y, counts = targets(rng, X, criterion, n_classes=n_classes), rng.poisson(1, 6000)
    for leaf in (1, 3):
        model = tree_for(criterion, max_features=6, min_samples_leaf=leaf, random_state=0)
        used = allow(ALL)
        expected = nodes_of(model.fit(X, y, counts))
        for searches in (Search.NETWORK, *(~search for search in used())):
            allow(searches)
            assert_array_equal(nodes_of(model.fit(X, y, counts)), expected, repr(searches))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("skips", [False, True])
def test_shortcuts_change_no_tree_of_a_mixed_table(allow, criterion, splitter, skips):
    """Counts, kept orders and tiny subtrees hand nodes over to each other, and to the rest."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        n_rows = rng.choice([30, 200, 900])
        X = np.hstack([features(rng, n_rows) for _ in range(rng.choice([1, 2, 10]))])
        y = targets(rng, X, criterion, rng.choice([1, 1, 1, 2]), rng.choice([2, 3, 8]))
        y = y.round(rng.choice([0, 9]))
        X[:, 1] = rng.integers(0, rng.choice([2, 7, 40]), n_rows)
        X = with_gaps(X, rng.choice([0, 0, 0.1]), seed)
        w = rng.poisson(1, n_rows) + (rng.random(n_rows) if seed % 5 == 0 else 0)
        model = tree_for(
            criterion,
            splitter=splitter,
            categorical_features=[1] if rng.integers(2) else None,
            max_features=rng.choice([0.3, 0.5, 1.0]),
            skip_constant_features=skips,
            max_depth=rng.choice([None, None, 6]),
            min_samples_leaf=rng.choice([1, 1, 2]),
            random_state=seed,
        )
        grown = []
        for searches in (ALL, Search.BINS):
            allow(searches)
            grown.append(nodes_of(model.fit(X, y, w)))
        assert_array_equal(*grown, f"seed {seed}")


@each_criterion
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_leaves_have_their_least_size_whether_or_not_weights_count_rows(criterion, splitter):
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for n_rows, n_classes in (40, 2), (250, 2), (250, 5):
        X = with_gaps(np.hstack([features(rng, n_rows), features(rng, n_rows)]), 0.05)
        y, w = targets(rng, X, criterion, n_classes=n_classes), rng.random(n_rows) < 0.8
        model = tree_for(criterion, splitter=splitter, min_samples_leaf=7, random_state=0)
        for weights in 1.0 * w, 2.0 * w:
            TreeChecker(model.fit(X, y, weights), X, y, weights).check()


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("total", [65_535, 65_536])
def test_entropy_is_right_at_the_end_of_its_table(n_classes, total):
    rng = np.random.default_rng(n_classes)
    X = features(rng, 100)
    y, w = targets(rng, X, "entropy", 1, n_classes), 1.0 * rng.multinomial(total, [0.01] * 100)
    TreeChecker(tree_for("entropy").fit(X, y, w), X, y, w).check()


@each_criterion
def test_the_best_of_the_random_thresholds_is_chosen(criterion):
    """A feature's cut does not depend on the others, so a tree that sees only it shows it."""
    rng = np.random.default_rng(CRITERIA.index(criterion))
    for seed, n_rows in enumerate([9, 14, 60, 60, 500]):
        X = features(rng, n_rows)
        y, w = targets(rng, X, criterion, n_classes=2), np.ones(n_rows)

        def loss_after_cut(given, seed=seed, y=y, w=w):
            model = tree_for(criterion, splitter="random", max_depth=1, random_state=seed)
            leaves = model.fit(given, y).apply(given)
            sides = [leaves == leaf for leaf in np.unique(leaves)]
            return sum(loss(criterion, y[side, None], w[side]) for side in sides)

        alone = [loss_after_cut(X * is_seen) for is_seen in np.eye(X.shape[1])]
        assert loss_after_cut(X) == pytest.approx(min(alone))


def test_a_column_of_three_byte_codes_gets_the_best_cut():
    rng = np.random.default_rng(0)
    x = rng.permutation(70_001).astype(float)
    y = np.sin(x / 9000) + rng.normal(size=len(x))
    excess = np.cumsum(y[np.argsort(x)] - y.mean())[:-1]
    left = np.arange(1, len(x))
    best = (excess**2 / (left * (len(x) - left))).argmax()
    model = tree_for("squared_error", max_depth=1).fit(x[:, None], y)
    assert model.tree_.threshold[0] == best + 0.5


@pytest.mark.parametrize(
    ("criterion", "n_outputs", "n_classes"),
    [("gini", 1, 2), ("gini", 1, 14), ("gini", 3, 2), ("gini", 2, 9), ("squared_error", 2, 0)],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_no_rare_word_with_the_best_cut_is_skipped(criterion, n_outputs, n_classes, is_weighted):
    rng = np.random.default_rng([n_outputs, n_classes])
    is_stored = rng.random((300, 30)) < np.geomspace(0.004, 0.07, 30)
    X = is_stored * rng.integers(-3, 9, is_stored.shape).astype(float)
    y = rng.exponential(size=(300, n_outputs)).squeeze()
    y = (y * n_classes / 3).astype(int) % n_classes if n_classes else y
    w = rng.random(300) ** 2 if is_weighted else None
    model = tree_for(criterion, max_depth=25, random_state=0).fit(scipy.sparse.csr_array(X), y, w)
    TreeChecker(model, X, y, w).check()


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_sweeps_of_many_outputs_give_the_tree_that_bins_give(allow, criterion):
    rng = np.random.default_rng(0)
    for n_outputs in (9, 17, 33):
        _, given, _, w, parameters = random_problem(rng, criterion, 600, n_outputs)
        y = rng.integers(2, size=(600, n_outputs))  # many cuts tie
        if criterion == "squared_error":  # and these nearly tie, far below the rounding
            y = y + 1e-11 * rng.random(y.shape)
        trees = []
        for search in (Search.SWEEP, Search.BINS):
            used = allow(search)
            trees.append(nodes_of(tree_for(criterion, **parameters).fit(given, y, w)))
            assert search in used()
        assert_array_equal(*trees)
