"""Every split of a causal tree against brute force."""

import numpy as np
import pytest
import scipy.sparse
from samples import features, with_gaps

from rforest._forest.grow.growing import ForestPlan
from rforest._forest.grow.table import rank_table
from rforest._forest.moments import influence_factors, moments_of, slopes
from rforest._forest.predict.ensemble import Ensemble
from rforest._forest.sampling import Sampling
from rforest._forest.settings import Criterion, Search, Settings
from rforest._forest.targets import Targets


def gains_of(sides, y, w, weights, least_rows):
    """Return the gain of each row of flags for the left side, or -1 if an arm is too small."""
    w = w - np.average(w, weights=weights)
    line = np.polyfit(w, y, 1, w=np.sqrt(weights))
    influences, n_left = weights * w * (y - np.polyval(line, w)), sides.sum(axis=1)
    gains = (sides @ influences) ** 2 / np.maximum(n_left * (len(y) - n_left), 1)
    for arm in w > 0, w <= 0:
        counts = (sides & arm).sum(axis=1)
        least = max(least_rows, int(np.sqrt(arm.sum()) / 2))
        gains[np.minimum(counts, arm.sum() - counts) < least] = -1
    return gains


def every_cut(X):
    sides = [x <= np.unique(x)[:, None] for x in X.T]
    return np.vstack([*sides, *(own | np.isnan(x) for own, x in zip(sides, X.T, strict=True))])


@pytest.mark.parametrize(
    ("n_rows", "least_rows", "is_binary", "is_sparse", "searches"),
    [
        (700, 5, True, False, ~Search(0)),
        (700, 3, False, False, Search.BINS),
        (200, 1, False, False, Search.NETWORK),
        (300, 2, True, True, ~Search(0)),
    ],
)
def test_a_node_takes_the_best_cut_that_leaves_both_arms_on_both_sides(
    n_rows, least_rows, is_binary, is_sparse, searches
):
    rng = np.random.default_rng(0)
    X = with_gaps(features(rng, n_rows), 0 if is_sparse else 0.05)
    w = (rng.random(n_rows) < 0.3) + rng.normal(size=n_rows) * (0.05 if is_binary else 1)
    y, weights = w * (X[:, 0] > 0) + rng.normal(size=n_rows), rng.lognormal(size=n_rows)
    settings = Settings(
        criterion=Criterion.EFFECT,
        random_thresholds=False,
        features_per_tree=4,
        max_features=4,
        max_depth=99,
        max_leaf_nodes=0,
        min_samples_split=2,
        min_samples_leaf=least_rows,
        min_weight_fraction_leaf=0,
        min_impurity_decrease=0,
        ccp_alpha=0,
        monotonic=None,
        searches=searches,
    )
    table = rank_table(scipy.sparse.csr_array(X) if is_sparse else X, np.full(4, -1, np.int32), 1)
    targets = Targets.of_numbers(moments_of(y, w, weights), Criterion.EFFECT)
    [tree] = ForestPlan(table, targets, Sampling(n_rows, None), settings).grow([0], 1)

    lefts, leaves = tree.branches()["left"], Ensemble([tree]).map_rows(X, lambda own: own[0], 1)
    passes = np.arange(len(lefts))[:, None] == np.flatnonzero(lefts == 0)[leaves]
    assert tree.n_leaves > 10
    for node in reversed(range(len(lefts))):
        if left := lefts[node]:
            passes[node] = passes[left] | passes[left + 1]
        rows = passes[node]
        given = y[rows], w[rows], weights[rows], least_rows
        best = gains_of(every_cut(X[rows]), *given).max()
        found = gains_of(passes[left, rows][None], *given)[0] if left else -1
        assert found == pytest.approx(best, rel=1e-6)


def test_slopes_and_their_derivatives_follow_from_mean_moments():
    y, w, weights = np.random.default_rng(0).lognormal(size=(3, 50))
    means = moments_of(y, w, weights).mean(axis=0, keepdims=True)
    assert slopes(means)[0] == pytest.approx(np.polyfit(w, y, 1, w=np.sqrt(weights))[0], rel=1e-5)
    steps = 1e-6 * np.eye(5)
    numerically = (slopes(means + steps) - slopes(means - steps)) / 2e-6
    assert influence_factors(means)[0] == pytest.approx(numerically, rel=1e-4)
