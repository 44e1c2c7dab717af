"""Shadows reuse the table's ranks, and move with their rows' groups."""

import numpy as np
import pytest

from rforest import ExtraTreesRegressor, RandomForestRegressor
from rforest._estimators.access import spec_of
from rforest._forest.grow import table as tables
from rforest._model.fitting import plan_forest, read_training_data
from rforest.feature_selection._shuffles import flip_groups, rank_in_groups, shuffle_units


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("keeps_uniques", [True, False])
def test_shuffled_ranks_grow_the_tree_that_ranking_anew_does(kind, keeps_uniques, monkeypatch):
    if not keeps_uniques:
        monkeypatch.setattr(tables, "_CELLS_TO_DROP_LEVELS", 1)
    rng, n_rows = np.random.default_rng(0), 70_000  # for codes of one, two and three bytes
    X = np.column_stack([rng.integers(n, size=n_rows) for n in (5, 3000, 2**40)]).astype(float)
    X[::9, 1] = np.nan
    rows = rng.permutation(n_rows)
    both, spec = np.c_[X, X[rows]], spec_of(kind(max_depth=8))
    data = read_training_data(spec, both, rng.normal(size=n_rows))

    def rank(matrix):
        return tables.rank_table(
            matrix, np.full(matrix.shape[1], -1, np.int32), 2, kind is ExtraTreesRegressor
        )

    found, expected = (
        plan_forest(spec, data, table).grow([0], 1)[0]
        for table in (rank(X).beside_rows(rows, both), rank(both))
    )
    assert expected.used_features().max() > 2
    np.testing.assert_array_equal(found.nodes, expected.nodes)


def test_each_group_is_paired_with_one_other_row_by_row():
    rng = np.random.default_rng(0)
    groups, weights = rng.integers(12, size=100), 1.0 * (rng.random(100) < 0.8)
    partners, is_spare = shuffle_units(groups, weights, rng)
    counts = weights > 0
    assert weights[partners[counts]].all()
    pairs = set(zip(groups[counts], groups[partners[counts]], strict=True))
    assert sorted(own for own, _ in pairs) == sorted(other for _, other in pairs) == [*range(12)]
    paired = partners[counts & ~is_spare]
    assert len(set(paired)) == len(paired) == len(set(partners[counts]))


def test_partners_are_a_run_of_rows_forwards_or_backwards_from_anywhere():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], [3, 6])
    draws = [shuffle_units(groups, None, rng) for _ in range(300)]
    runs = [[start, start + 1, start + 2] for start in (0, 3, 4, 5, 6)]
    expected = {tuple(run[::step]) for run in runs for step in (1, -1)}
    assert {tuple(partners[:3]) for partners, _ in draws} == expected
    used = {tuple(np.flatnonzero(~is_spare)[3:]) for _, is_spare in draws}
    assert used == {*map(tuple, runs[1:]), tuple(range(3, 9))}


def test_flipped_partners_rise_or_fall_with_y_in_each_group():
    rng = np.random.default_rng(0)
    groups, y = rng.permutation(np.arange(200) % 40), rng.normal(size=200)
    partners, _ = shuffle_units(groups, None, rng)
    flipped = flip_groups(partners, np.arange(200), groups, y, rng)
    np.testing.assert_array_equal(groups[flipped], groups[partners])
    theirs = y[flipped][np.lexsort((y, groups))].reshape(40, 5)
    assert {*np.sign(np.diff(theirs)).sum(axis=1)} == {-4, 4}


def test_rows_of_one_class_are_ranked_along_their_groups_hidden_time():
    rng = np.random.default_rng(0)
    groups, time = np.arange(200) % 20, rng.normal(size=200)
    X, y = rng.normal(size=(20, 3))[groups] * time[:, None], (time > 0) & (groups > 5)
    ranks = rank_in_groups(X, y, groups, rng)
    assert ranks[y].min() > ranks[~y].max()
    for group in range(20):
        times = time[groups == group][ranks[groups == group].argsort()]
        assert len({*np.sign(np.diff(times))}) == 1
