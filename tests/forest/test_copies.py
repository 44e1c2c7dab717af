"""Which equal rows are copies, and how trees draw them."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from rforest._forest.copies import find_copies, hash_rows
from rforest._forest.row_tags import find_rows, tag_rows
from rforest._forest.sampling import Sampling
from rforest._forest.settings import Criterion
from rforest._forest.targets import Targets

N = 1500


def copies_in(X, y):
    targets = Targets.of_numbers(np.c_[y].astype(float), Criterion.ABSOLUTE_ERROR)
    return find_copies(X, targets, np.full(X.shape[1], -1))


def test_a_hash_follows_the_values_and_not_their_storage():
    X = np.random.default_rng(0).integers(-1, 2, (500, 12)).astype(float)
    hashes = hash_rows(X)
    for same in X.astype("i1"), np.asfortranarray(X, "f4"), scipy.sparse.csc_array(X), -(-X + 0):
        assert_array_equal(hash_rows(same), hashes)
    assert len(set(hashes)) == len(np.unique(X, axis=0))
    assert np.ptp(hash_rows(np.array([[np.nan], [-np.nan]]))) == 0


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_copied", [100, N])
def test_copies_of_measurements_are_found(container, n_copied):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(N, 60)) * (rng.random((N, 60)) < 0.2), rng.normal(size=N)
    rows = np.r_[:N, :n_copied]
    assert_array_equal(copies_in(container(X[rows]), y[rows]), rows)


@pytest.mark.parametrize("n_copied", [N // 2, N])
def test_copies_are_found_although_their_features_repeat_by_nature(n_copied):
    rng = np.random.default_rng(0)
    X, y, rows = rng.integers(12, size=(N, 3)), rng.normal(size=N), np.r_[:N, :n_copied]
    assert_array_equal(copies_in(X[rows], y[rows]), rows)


@pytest.mark.parametrize("times", [2, 5])
def test_an_appended_table_of_few_values_keeps_its_own_repeats(times):
    table = np.tile(np.random.default_rng(0).integers(3, size=(N, 5)), (times, 1))
    copies = copies_in(table[:, 1:], table[:, 0])
    assert (np.bincount(copies) == times).all()
    assert len(np.unique(np.c_[copies, table], axis=0)) == N


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("n_values", "n_columns"), [(2, 2), (2, 12), (5, 5), (300, 1), (40, 2)])
def test_rows_that_are_equal_by_chance_are_no_copies(n_values, n_columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(n_values, size=(N, n_columns))
    y = rng.random(N) < 0.2 + 0.6 * (X[:, 0] % 2)
    assert copies_in(X, y) is None


def test_places_that_recur_with_other_targets_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.random((700, 4))[rng.integers(700, size=N)]
    assert copies_in(X, rng.integers(3, size=N)) is None


def test_a_few_copies_change_nothing():
    X = np.random.default_rng(0).random((N, 3))[np.r_[:N, :20]]
    assert copies_in(X, X[:, 0]) is None


@pytest.mark.parametrize("replace", [True, False])
def test_copies_are_drawn_together_and_as_often_as_other_rows(replace):
    copies = np.r_[:100, np.arange(100, 120).repeat(5)].astype(np.int32)
    sampling = Sampling(200, 120, replace).made_fair(copies)
    counts = np.array([sampling.count(seed) for seed in range(400)])
    assert (np.ptp(counts[:, 100:].reshape(400, 20, 5), axis=2) == 0).all()
    assert_allclose([counts[:, :100].mean(), counts[:, 100:].mean()], 0.6, atol=0.04)


def test_rows_are_known_again_by_their_features_or_else_their_targets():
    def tags(x, y):
        targets = Targets.of_numbers(np.c_[y].astype(float), Criterion.SQUARED_ERROR)
        return tag_rows(np.c_[x].astype(float), targets, None)

    old, new = tags([5, 7, 5, 9], [1, 2, 3, 4]), tags([9, 5, 5, 5, 8], [0, 1, 3, 4, 2])
    assert find_rows(new, old).tolist() == [[3, 0, 2, -1, -1], [-1, 0, 2, 3, 1]]
