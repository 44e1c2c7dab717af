"""The encodings that stand in for levels, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import column

from rforest import RandomForestRegressor
from rforest._core.encoding.encoder import Encoder, make_encodings
from rforest._core.tree import layout
from rforest._estimators.access import forest_of
from rforest._forest.grow.categories import read_level_rows
from rforest._forest.grow.encodings import EncodingPlan, LevelCounts
from rforest._forest.sampling import Sampling
from rforest._forest.settings import Criterion
from rforest._forest.structure import Structure
from rforest._forest.targets import Targets

SEED = 5


def encoded(level, y, groups=None):
    targets = Targets.of_numbers(column(y), Criterion.SQUARED_ERROR)
    sampling = Sampling(len(y), len(y), groups=groups)
    return read_level_rows(
        column(level).astype(float), np.int32([max(level) + 1]), targets, sampling, None, None
    )


def learn(rows, weights):
    """Return the target encoding of each row, and that of each level for new rows."""
    encoder = Encoder(rows)
    of_row, encodings = encoder.encode(weights, SEED)[0], encoder.encodings
    assert (np.diff(encodings.values.ravel()[: encodings.n_values[0]]) > 0).all()
    return of_row, encodings.of_level[: rows.plan.starts[1]]


def folds_of(rows):
    encoder = Encoder(rows)
    encoder.sum_levels(np.ones(len(rows.units)), SEED)
    return encoder.folds


@pytest.mark.parametrize("n_levels", [40, 100, 300, 66_000])
def test_an_encoding_is_the_shrunk_mean_of_the_other_folds(n_levels):
    rng = np.random.default_rng(0)
    level = np.arange(n_levels).repeat(4)
    y = (rng.normal(size=(n_levels, 1)) + rng.normal(size=(n_levels, 4))).round(3)
    rows = encoded(level, y.ravel())
    of_row, of_level = learn(rows, np.ones(y.size))

    within = y.var(axis=1, ddof=1).mean()
    prior = within / (y.mean(axis=1).var(ddof=1) - within / 4)
    folds = folds_of(rows).reshape(y.shape)
    others = folds[:, :, None] != folds[:, None, :]
    expected = (others * (y - y.mean())[:, None]).sum(axis=2) / (others.sum(axis=2) + prior)
    final = (y - y.mean()).sum(axis=1) / (4 + prior)
    unit = of_level[1:] @ final / (final @ final)  # encodings have a unit and a sign of their own
    assert_allclose(of_row / unit, expected.ravel(), atol=1e-5)
    assert_allclose(of_level / unit, np.r_[0, final], atol=1e-5)


def test_rows_out_of_bag_leave_no_trace():
    rng = np.random.default_rng(0)
    level, y = rng.integers(60, size=400), rng.normal(size=400)
    weights = rng.poisson(size=400).astype(float)
    other = y.copy()
    other[weights == 0] = rng.permutation(y[weights == 0])
    for found, expected in zip(
        *(learn(encoded(level, t), weights) for t in (y, other)), strict=True
    ):
        assert_array_equal(found, expected)


def test_a_group_does_not_learn_from_itself():
    rng = np.random.default_rng(0)
    group = np.arange(100).repeat(30)
    level = np.minimum(group, 90)  # only the last level has several groups
    of_row, _ = learn(encoded(level, rng.normal(size=100)[group], group), np.ones(3000))
    assert not of_row[level < 90].any()
    assert of_row[level == 90].any()


def test_sums_of_parts_add_up():
    rng = np.random.default_rng(0)
    rows = encoded(rng.integers(200, size=2500), rng.normal(size=2500))
    weights, in_first, encoder = rng.random(2500), rng.random(2500) < 0.3, Encoder(rows)
    whole, first, second = (encoder.sum_levels(weights * w, SEED) for w in (1, in_first, ~in_first))
    assert_allclose(first + second, whole, atol=1e-12)


@pytest.mark.parametrize(
    ("n_levels", "n_rows", "encoded"), [(8, 100, []), (8, 1000, [0]), (9, 100, [0])]
)
def test_encodings_follow_the_numbers_of_levels_and_rows(n_levels, n_rows, encoded):
    counts = LevelCounts(*np.array([[n_levels, 0], [n_rows, 0], [n_rows, 0]]))
    plan = EncodingPlan.choose(np.int32([n_levels, -1]), counts, 1)
    assert plan.encoded.tolist() == encoded


def test_splits_on_levels_send_them_where_the_cuts_sent_their_encodings():
    rng = np.random.default_rng(0)
    rows = encoded(rng.integers(70, size=400), rng.normal(size=400))
    encodings = make_encodings(rows.plan, Encoder(rows).sum_levels(np.ones(400), SEED), SEED)
    of_level = encodings.of_level.reshape(2, 71)
    encoding = rng.integers(2, size=300)
    thresholds = of_level[encoding, rng.integers(71, size=300)] + np.float32(
        rng.choice([0, 1e-3], 300)
    )
    branches = np.zeros(300, layout.BRANCH)
    branches["left"], branches["feature"], branches["threshold"] = 1, 1 + encoding, thresholds
    structure = rows.plan.split_on_levels(Structure(branches, np.ones(3, "u4")), encodings)
    branches = structure.branches
    left = layout.levels_going_left(branches, structure.categories, 70)
    assert_array_equal(left, of_level[encoding] <= thresholds[:, None])
    assert_array_equal(branches["missing_right"], ~left[:, 0])
    assert not branches["feature"].any()


def test_the_gains_of_encodings_go_to_their_feature():
    rng = np.random.default_rng(0)
    X = np.c_[np.zeros(400), rng.integers(70, size=400), np.zeros(400)]
    model = RandomForestRegressor(1, bootstrap=False, categorical_features=[1], random_state=0)
    model.fit(X, X[:, 1] % 7)
    tree = forest_of(model).trees[0]
    assert tree.used_features().tolist() == [1]
    assert_allclose(tree.gains / tree.scale**2, [np.var(X[:, 1] % 7)])
