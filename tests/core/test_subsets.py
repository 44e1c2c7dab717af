"""Draws without replacement."""

from collections import Counter

import pytest
from scipy.stats import chisquare

from rforest._core.data.draws import draw_subset


def test_every_subset_is_equally_likely():
    counts = Counter(frozenset(draw_subset(seed, 6, 3).tolist()) for seed in range(4000))
    assert {len(subset) for subset in counts} == {3}
    assert len(counts) == 20
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_all_can_be_drawn_but_no_more():
    assert sorted(draw_subset(0, 100, 100)) == list(range(100))
    with pytest.raises(ValueError, match="cannot draw 101 of 100"):
        draw_subset(0, 100, 101)
