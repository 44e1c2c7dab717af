"""Draws without replacement."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from rforest._core.data.draws import list_units
from rforest._forest.sampling import Draw, Sampling


def draw_subset(seed, n, n_draws):
    return list_units(Draw(seed, n_draws, n, replace=False))


def test_every_subset_is_equally_likely():
    counts = Counter(frozenset(draw_subset(seed, 6, 3).tolist()) for seed in range(4000))
    assert {len(subset) for subset in counts} == {3}
    assert len(counts) == 20
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("groups", [None, np.arange(3000) // 2])
def test_rows_that_are_counted_are_those_that_are_listed(groups):
    weights = 1.0 * (np.arange(3000) % 6 > 1)
    sampling = Sampling(3000, 900, False, weights, groups)
    for seed in range(3):
        counts = sampling.count(seed)
        assert_array_equal(np.flatnonzero(counts), np.sort(sampling.draw_rows(seed)))
        assert (counts <= weights).all()
        assert counts.sum() == (900 if groups is None else 1800)


def test_older_models_keep_the_rows_that_numpy_drew():
    rows = Sampling(50, 20, False, subsets_by_numpy=True).draw_rows(7)
    assert_array_equal(rows, np.random.default_rng(7).choice(50, 20, False))


def test_all_can_be_drawn_but_no_more():
    assert sorted(draw_subset(0, 100, 100)) == list(range(100))
    with pytest.raises(ValueError, match="cannot draw 101 of 100"):
        draw_subset(0, 100, 101)
