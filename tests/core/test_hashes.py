"""Numbering by hashes, against NumPy's by sorting."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rforest._core.data.hashes import number_distinct


@pytest.mark.parametrize("n_values", [1, 7, 10**9])
@pytest.mark.parametrize("n_keys", [0, 1, 5000])
def test_distinct_keys_are_numbered_as_they_first_occur(n_keys, n_values):
    keys = np.random.default_rng(0).integers(n_values, size=n_keys, dtype=np.uint64) << np.uint64(
        30
    )
    _, firsts, numbers, counts = np.unique(keys, True, True, True)
    order = firsts.argsort()
    expected = firsts[order], order.argsort()[numbers], counts[order]
    for found, wanted in zip(number_distinct(keys), expected, strict=True):
        assert_array_equal(found, wanted)
