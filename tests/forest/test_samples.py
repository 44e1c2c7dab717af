"""The targets that leaves keep."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rforest import DecisionTreeRegressor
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


def read_list(samples, k):
    """Return a list's targets and weights, reading its bytes as docs/model-format.md says."""
    numbers, number, shift = [], 0, 0
    for byte in samples.stream[samples.starts[k] : samples.starts[k + 1]].tolist():
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(number)
            number = shift = 0
    rest = iter(numbers)
    items = [(n // 4, 4 + next(rest) if n % 4 == 3 else n % 4 + 1) for n in rest]
    steps, counts = np.transpose(items)
    table, entries = samples.table, steps.cumsum()
    return table.values[entries], counts * (1 if table.weights is None else table.weights[entries])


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
    for k, (output, leaf) in enumerate(np.ndindex(2, n_leaves)):
        values, found = read_list(samples, k)
        distinct, index = np.unique(Y[leaves == leaf, output], return_inverse=True)
        assert_array_equal(np.unique(values), distinct)
        sums = np.bincount(distinct.searchsorted(values), found)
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
