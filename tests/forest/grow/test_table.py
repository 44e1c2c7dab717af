"""How the table is stored changes no tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ESTIMATORS, data_for, outputs, small, with_gaps

import rforest
from rforest._estimators.access import forest_of
from rforest._forest.grow import locality, table


def members(model):
    return getattr(model, "estimators_", [model])


def assert_same_splits(model, other):
    for tree, twin in zip(members(model), members(other), strict=True):
        assert_array_equal(forest_of(tree).trees[0].nodes, forest_of(twin).trees[0].nodes)


@pytest.fixture
def tables(monkeypatch):
    """The tables that have been ranked for growth, pilot trees' too."""
    made = []

    def rank_and_keep(*args):
        made.append(table.rank_table(*args))
        return made[-1]

    monkeypatch.setattr(locality, "rank_table", rank_and_keep)
    return made


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_reordered_rows_give_the_same_model(monkeypatch, tables, kind):
    X, y = data_for(kind(), 900)
    X[:, 2:] = with_gaps(X[:, 2:])
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    plain = small(kind).fit(X, y, weights)
    monkeypatch.setattr(locality, "_FEWEST_ROWS", 100)
    reordered = small(kind).fit(X, y, weights)

    assert tables[0].row_order is None
    assert (np.diff(tables[-1].row_order) < 0).any()
    assert tables[-1].checksum == tables[0].checksum
    assert_same_splits(reordered, plain)
    assert_allclose(outputs(reordered, X), outputs(plain, X), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("monotonic", [None, [1, 0, 0, 0, 0, 0]])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_raw_columns_give_the_same_random_thresholds(
    monkeypatch, tables, criterion, monotonic, missing
):
    model = small(rforest.ExtraTreesRegressor, criterion=criterion, monotonic_cst=monotonic)
    X, y = data_for(model, 2000)
    X = with_gaps(np.c_[X, -1e30 * X[:, 0] ** 2, 2**40 + np.arange(len(X))], missing)
    raw = small(type(model), **model.get_params()).fit(X, y)
    assert tables[0].columns["is_raw"].tolist() == [1, 0, 1, 0, 1, 0]

    monkeypatch.setattr(locality, "rank_table", lambda *args: table.rank_table(*args[:3]))
    assert_same_splits(raw, model.fit(X, y))


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("dtype", ["f4", ">f8", "f2", "?", "i8"])
@pytest.mark.parametrize("n_drawn", ["sqrt", None])
def test_an_array_of_mostly_zeros_is_stored_sparse(monkeypatch, tables, kind, dtype, n_drawn):
    rng = np.random.default_rng(0)
    X = (rng.integers(-3, 9, (150, 300)) * (rng.random((150, 300)) < 0.012)).astype(dtype)
    if X.dtype.kind == "f":
        X[::20, 7] = np.nan
    model, other = (small(kind, max_features=n_drawn) for _ in range(2))
    y = data_for(model, 150)[1]
    model.fit(X, y)
    monkeypatch.setattr(locality, "_CELLS_PER_NONZERO", 10**9)
    other.fit(X, y)
    assert [made.cell_rows is not None for made in tables] == [True, False]
    assert tables[0].checksum == tables[1].checksum
    assert_same_splits(model, other)
    assert_array_equal(outputs(model, X), outputs(other, X))
