"""What is derived from a tree's leaves."""

import numpy as np
from numpy.testing import assert_allclose

import rforest
from rforest._forest.settings import Criterion
from rforest._forest.statistics import IMPURITIES


def test_every_criterion_says_how_its_impurity_is_derived():
    assert set(IMPURITIES) == set(Criterion)


def test_one_huge_target_leaves_the_other_prices_of_pruning_alone():
    X, y = np.arange(60.0)[:, None], np.random.default_rng(0).normal(size=60)
    paths = [
        rforest.DecisionTreeRegressor().cost_complexity_pruning_path(X, np.r_[y[:-1], outlier])
        for outlier in (1e6, 1e170)
    ]
    assert len(paths[0].ccp_alphas) > 20
    for name in ("ccp_alphas", "impurities"):
        assert_allclose(paths[1][name][:-1], paths[0][name][:-1])
        assert paths[1][name][-1] == np.inf


def test_poisson_impurity_keeps_its_digits_under_a_large_offset():
    y = 1e9 + np.array([0.0, 2.0])
    between = IMPURITIES[Criterion.POISSON].between
    assert_allclose(between(y[:, None], np.full((2, 1), y.mean())), 0.5e-9, rtol=1e-6)
