"""The targets that leaves keep."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rforest import DecisionTreeRegressor
from rforest._core.reduce import sample_lists
from rforest._estimators.access import forest_of
from rforest._forest.grow.samples import LeafSamples
from rforest._forest.samples import SampleTable
from rforest._forest.settings import Criterion
from rforest._forest.targets import Targets

N_ROWS = 4000
RNG = np.random.default_rng(0)
Y = np.c_[RNG.normal(size=N_ROWS), RNG.integers(0, 3, N_ROWS)]
COUNTS, ROW_WEIGHTS = RNG.poisson(1, N_ROWS).astype(float), RNG.random(N_ROWS)
TREE = forest_of(DecisionTreeRegressor().fit([[0]], [0])).trees[0]


def filled(weights, n_leaves, row_weights=None):
    payload = LeafSamples(Targets.of_numbers(Y, Criterion.SQUARED_ERROR), row_weights)
    leaves = np.where(weights != 0, np.arange(N_ROWS) % n_leaves, -7).astype(np.int32)
    tree = replace(TREE, leaf_rows=np.ones(n_leaves))
    return [payload.filled(tree, leaves, weights).samples for _ in range(2)], leaves


@pytest.mark.parametrize("n_leaves", [1, 150])
@pytest.mark.parametrize(
    ("weights", "row_weights", "is_shared"),
    [
        (COUNTS, None, True),
        (COUNTS * 10**7, None, True),
        (COUNTS * ROW_WEIGHTS, ROW_WEIGHTS, True),
        (COUNTS * ROW_WEIGHTS, None, False),
    ],
)
def test_leaves_keep_the_weight_of_each_target(n_leaves, weights, row_weights, is_shared):
    (samples, again), leaves = filled(weights, n_leaves, row_weights)
    assert (samples.table is again.table) == is_shared
    samples.check(2 * n_leaves)
    starts, entries, found = sample_lists.decode(samples)
    values = samples.table.values[entries]
    for k, (output, leaf) in enumerate(np.ndindex(2, n_leaves)):
        own = slice(starts[k], starts[k + 1])
        distinct, index = np.unique(Y[leaves == leaf, output], return_inverse=True)
        assert_array_equal(np.unique(values[own]), distinct)
        sums = np.bincount(distinct.searchsorted(values[own]), found[own])
        assert_allclose(sums, np.bincount(index, weights[leaves == leaf]))


def test_large_leaves_take_about_a_byte_for_a_row():
    assert filled(COUNTS, 4)[0][0].stream.nbytes < 1.1 * np.count_nonzero(COUNTS)


@pytest.mark.parametrize("damage", ["short table", "NaN", "falling", "open number", "starts"])
def test_damaged_samples_are_refused(damage):
    samples = filled(COUNTS, 4)[0][0]
    values = samples.table.values
    change = {
        "short table": {"table": SampleTable(values[:-1])},
        "NaN": {"table": SampleTable(values * np.nan)},
        "falling": {"table": SampleTable(-values)},
        "open number": {"stream": np.r_[samples.stream[:-2] | 128, samples.stream[-2:]]},
        "starts": {"starts": samples.starts[::-1].copy()},
    }[damage]
    with pytest.raises(ValueError, match="sample"):
        replace(samples, **change).check(8)
